"""Everything that a study of per-input indices found, as plain tables."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from platform import python_version
from typing import Self

import pandas as pd

from apportion.coordinates import parse

_version = cache(version)


def library_versions(*others: str) -> dict[str, str]:
    """The installed versions of apportion, NumPy, SciPy and any `others` that computed the numbers, and of Python."""
    packages = ("apportion", "numpy", "scipy", *others)
    return {package: _version(package) for package in packages} | {"Python": python_version()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Provenance:
    """The audit trail that every result carries.

    Attributes:
        notes: sentences on what was read, dropped, fitted and left out.
        runs: rows passed to the model.
        failed_runs: how many of them gave no number.
        seed: the `rng` that repeats these numbers, or None if nothing in them is random.
        versions: of apportion and the libraries that computed the numbers.
        method: a methods paragraph, with citations.
        files: the SHA-256 of each file that was read, by name.
    """

    notes: tuple[str, ...] = ()
    runs: int = 0
    failed_runs: int = 0
    seed: int | None = None
    versions: Mapping[str, str] = field(default_factory=library_versions)
    method: str = ""
    files: Mapping[str, str] = field(default_factory=dict)


NUMBERS = ["estimate", "low", "high"]
# The columns of `outputs` that hold the prediction's quantiles.
QUANTILES = {"range_low": 0.025, "quartile_low": 0.25, "median": 0.5, "quartile_high": 0.75, "range_high": 0.975}

# The tables of `details` that reports read. A result may hold any others too.
# `effects` may also have a column `label`, which names the levels of a categorical input and is otherwise missing.
DETAILS = {
    "effects": ["output", "input", "x", "mean", "low", "high"],
    "convergence": ["output", "input", "measure", "runs", *NUMBERS],
    "fidelity_rows": ["source"],
    "fidelity_outputs": ["output", "source", "probability", "quantile"],
    "held_out": ["run", "output", "observed", *NUMBERS],
    "noise": ["output", "measure", "level"],
    "tests": ["output", "input", "p_value", "dependent"],
    "verdicts": ["output", "input", "verdict", "dependence"],
    "pairs": ["output", "input", "other", *NUMBERS],
    "nonadditive": ["output", *NUMBERS],
    "sets": ["output", "input", "measure", *NUMBERS, "members"],
    "fixed": ["input", "value"],
    "fixing_loss": ["output", *NUMBERS, "allowed"],
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings(Provenance):
    """What a report on indices is made from. Where inputs are grouped, an `input` is a group.

    Attributes:
        indices: output, input, measure, estimate, low, high. Withheld estimates are still in here. They are all the
            variance indices of a withheld output, unless a further column `withheld` marks which.
        outputs: output, status ("ok", "undefined" or "withheld"), reason, mean, sd, the `QUANTILES` with the
            `range_rows` that they rest on, and the method's diagnostics.
        overall: input, measure, estimate, low, high, over the outputs with status "ok", weighted by their variances.
        directions: rank correlation of each output (rows) with each input (columns); NaN for a group of several.
        correlations: rank correlation between the inputs; for groups, the strongest between their members.
        details: further tables by name, such as those in `DETAILS`.
        sampler: the distribution that conditional draws came from, in words.
        given_success: whether failed runs were dropped, so that the indices hold given that the model succeeds.
        threshold: an input is influential when any of its variance indices exceeds this.
        labels: what reports call an input, an output, a variable of either kind, or a dimension, by its name.
        units: of inputs and outputs, likewise.
    """

    indices: pd.DataFrame
    outputs: pd.DataFrame
    overall: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["input", "measure", *NUMBERS]))
    directions: pd.DataFrame = field(default_factory=pd.DataFrame)
    correlations: pd.DataFrame = field(default_factory=pd.DataFrame)
    details: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    sampler: str = ""
    given_success: bool = False
    threshold: float = 0.1
    labels: Mapping[str, str] = field(default_factory=dict, metadata={"optional": True})
    units: Mapping[str, str] = field(default_factory=dict, metadata={"optional": True})

    def label(self, name: str) -> str:
        variable = parse(name)[0]
        return self.labels.get(name, self.labels.get(variable, variable) + name[len(variable) :])

    def unit(self, name: str) -> str:
        return self.units.get(name, self.units.get(parse(name)[0], ""))

    def for_readers(self) -> Self:
        """With its inputs called by their labels. Two that share a label keep their names beside it."""
        names = self.indices["input"].unique()
        counts = Counter(map(self.label, names))
        new = {
            name: own if counts[own] == 1 else f"{own} ({name})" for name in names if (own := self.label(name)) != name
        }
        if not new:
            return self

        def renamed(table: pd.DataFrame) -> pd.DataFrame:
            columns = [column for column in ("input", "other") if column in table]
            return table.assign(**{column: table[column].map(lambda name: new.get(name, name)) for column in columns})

        details = {
            name: table.rename(columns=new) if name == "fidelity_rows" else renamed(table)
            for name, table in self.details.items()
        }
        return replace(
            self,
            indices=renamed(self.indices),
            directions=self.directions.rename(columns=new),
            correlations=self.correlations.rename(index=new, columns=new),
            details=details,
            units={**self.units, **{label: self.unit(name) for name, label in new.items()}},
        )

    def event(self, output: str | None) -> str:
        """Such as "above 54.25", if the indices of `output` are those of passing a level; otherwise nothing."""
        return "".join(self.outputs["event"][self.outputs["output"] == output]) if "event" in self.outputs else ""

    def detail(self, name: str, output: str | None) -> pd.DataFrame:
        """The rows on `output` of a table in `DETAILS`; none if this result lacks the table."""
        table = self.details[name] if name in self.details else pd.DataFrame(columns=DETAILS[name])
        return table[table["output"] == output]
