"""The frozen result of a nested simulation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from apportion.draws import match_names
from apportion.report.findings import NUMBERS
from apportion.studies.nested import reading
from apportion.studies.outcome import MOST_DESCRIBED, Exhibit, Outcome, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NestedResult(Outcome):
    """Uncertainty about a population, and variability within it. Print it for a reading in plain words.

    Attributes:
        outputs: output, status ("ok", "undefined" or "withheld"), reason.
        variances: the table of `to_frame`, with withheld estimates still in it.
        population: statistics of the population. `estimate`, `low` and `high` are the median and the central 95% of
            each over the population values. `noise` is the share of its raw variance that came from simulating few
            individuals, and was removed.
        predictive: percentiles of a new individual, or of a new observation, with all sources of spread pooled.
        distribution: like `population`, for a grid of percentiles.
        outer_draws: the population values. Row m has the label m.
        conditional: for each output and outer label, the raw statistics of that set's individuals.
        convergence: the two components from part of the sets, and from part of the individuals.
        advice: the `inner` and `outer` that estimate an uncertainty component of the `assumed` size best for the same
            runs, its relative `half_width` then, and the least `outer` that resolves it at that `inner`.
        outer: M.
        inner: K.
        given_success: whether failed runs were dropped.
    """

    KIND: ClassVar[str] = "nested"
    TITLE: ClassVar[str] = "Uncertainty and variability"
    COLUMNS: ClassVar[Mapping[str, Sequence[str]]] = {
        "outputs": ["output", "status", "reason"],
        "variances": ["output", "measure", *NUMBERS, "status"],
        "population": ["output", "statistic", *NUMBERS, "noise", "status"],
        "predictive": ["output", "of", "percentile", "value"],
        "distribution": ["output", "percentile"],
        "conditional": ["output", "outer", "mean", "variance"],
        "convergence": ["output", "varied", "outer", "inner", "measure", *NUMBERS, "uncorrected"],
        "advice": ["output", "assumed", "inner", "outer", "half_width", "outer_to_resolve"],
    }

    outputs: pd.DataFrame
    variances: pd.DataFrame
    population: pd.DataFrame
    predictive: pd.DataFrame
    distribution: pd.DataFrame
    outer_draws: pd.DataFrame
    conditional: pd.DataFrame
    convergence: pd.DataFrame
    advice: pd.DataFrame
    outer: int
    inner: int
    given_success: bool

    def to_frame(self, withheld: bool = False) -> pd.DataFrame:
        """The table: output, measure, estimate, low, high (95%), status. What is withheld is NaN unless asked for."""
        table = self.variances.copy()
        table.loc[(table["status"] == "withheld") & (not withheld), NUMBERS] = np.nan
        return table

    def plot(self, outputs: str | Sequence[str] | None = None) -> "Figure":
        """The split of the variance, and the population's distribution with its uncertainty."""
        from apportion.report.figures import nested

        names = list(self.outputs["output"])
        names = names if outputs is None else match_names(names, outputs)
        return nested.overview(names, self.to_frame(), self.population, self.distribution, self.predictive)

    def plot_convergence(self, output: str | None = None) -> "Figure":
        """For one output, by default the first: the uncertainty component against M and K, and each set's moments."""
        from apportion.report.figures import nested_checks

        names = list(self.outputs["output"])
        name = names[0] if output is None else match_names(names, output)[0]
        return nested_checks.checks(name, *(_of(table, name) for table in (self.convergence, self.conditional)))

    def sections(self) -> list[Section]:
        variances = self.to_frame()
        if len(self.outputs) > MOST_DESCRIBED:
            return [reading.many(variances, self.outputs)]
        sections = []
        for name, status, reason in self.outputs[["output", "status", "reason"]].to_numpy():
            if status == "ok":
                sections.append(reading.split(name, _of(variances, name), _of(self.advice, name), self.inner))
            else:
                sections.append(Section(name, [reason], status=status))
            if status != "undefined":
                sections.append(reading.population(name, _of(self.population, name), _of(self.predictive, name)))
        return sections

    def exhibits(self) -> list[Exhibit]:
        trusted = self.outputs.loc[self.outputs["status"] == "ok", "output"].iloc[:3]
        caption = "Estimates that drift as either size grows have not settled."
        checks = [Exhibit(f"Convergence of {name}", caption, partial(self.plot_convergence, name)) for name in trusted]
        return [Exhibit("Overview", "Bars and bands hold 95%.", self.plot), *checks]

    def facts(self) -> dict[str, str]:
        return {"Populations (M)": f"{self.outer:,}", "Individuals in each (K)": f"{self.inner:,}"}

    def _shown(self, withheld: bool) -> tuple[pd.DataFrame, list[Exhibit]]:
        return self.to_frame(withheld), self.exhibits()


def _of(table: pd.DataFrame, output: str) -> pd.DataFrame:
    return table[table["output"] == output]
