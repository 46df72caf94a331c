"""A distribution's check, as a result that can be saved with its report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from apportion.arrays import Seed
from apportion.joints.rules import Constraint
from apportion.joints.stated.blocks import as_block
from apportion.names import list_names
from apportion.results.outcome import Outcome, Section
from apportion.study.loop import Loop, Steps
from apportion.study.method import method

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWN = 15


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CheckReport(Outcome):
    """The tables of `Joint.check`."""

    KIND: ClassVar[str] = "check"
    TITLE: ClassVar[str] = "What the distribution implies"

    marginals: pd.DataFrame
    pairs: pd.DataFrame
    implausible: pd.DataFrame
    observed: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Each dependent pair's correlations and joint tails."""
        return self.pairs.copy()

    def sections(self) -> list[Section]:
        moved = list(self.marginals["input"][self.marginals["kept"] == "no"])
        kept = (
            f"The marginals of {list_names(moved)} differ from those stated." if moved else "No marginal has changed."
        )
        linked = "The strongest pairs come first." if len(self.pairs) else "The inputs are independent."
        sections = [
            Section("Marginals", [self.method, kept], self.marginals.drop(columns=["min", "max", "distance"])),
            Section("Dependence", [linked], _by_pair(self.pairs)),
        ]
        if len(self.implausible):
            sections.append(Section("Plausibility", ["The share of rows that break each rule."], self.implausible))
        if len(self.observed):
            finding = "show no departure from" if self.observed["agrees"].all() else "contradict"
            table = _by_pair(self.observed.sort_values("agrees", kind="stable"))
            sections.append(Section("Observed data", [f"The observed rows {finding} this dependence."], table))
        return sections

    def plot(self) -> "Figure":
        """The strongest pairs' correlations, on each scale."""
        from apportion.methods.dependence.figures import by_scale

        return by_scale(_by_pair(self.pairs.head(_MOST_DRAWN)))


def _by_pair(table: pd.DataFrame) -> pd.DataFrame:
    names = [f"{first}, {second}" for first, second in zip(table["first"], table["second"], strict=True)]
    rest = table.drop(columns=["first", "second"]).dropna(axis=1, how="all").reset_index(drop=True)
    return rest.assign(pair=names)[["pair", *rest.columns]]


@method()
def check(
    loop: Loop,
    /,
    inputs: Any,
    *,
    observed: Any = None,
    plausible: Constraint | Mapping[str, Constraint] | None = None,
    rng: Seed = None,
) -> Steps[CheckReport]:
    """What a distribution implies, as `Joint.check` finds it, in a result that can be saved with its report."""
    yield from ()  # no model is run
    found = as_block(inputs).check(observed, plausible=plausible, rng=loop.seed)
    verdicts = found.marginals["kept"].astype(object).map({True: "yes", False: "no"}).fillna("-")
    return CheckReport(
        marginals=found.marginals.assign(kept=verdicts).reset_index().rename(columns={"low": "from", "high": "to"}),
        pairs=found.pairs.sort_values("spearman", key=lambda own: -own.abs(), kind="stable", ignore_index=True),
        implausible=found.implausible.reset_index(),
        observed=found.observed.reset_index(drop=True),
        method=f"A check of {found.description}, on {found.rows:,} random rows.",
        seed=loop.seed,
    )
