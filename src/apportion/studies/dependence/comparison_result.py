"""The frozen result of comparing assumptions about dependence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from apportion.draws import match_names
from apportion.report.findings import NUMBERS
from apportion.report.wording import listing, significant
from apportion.studies.outcome import MOST_DESCRIBED, Outcome, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATED, INDEPENDENT = "stated", "independent"
CURVE = np.arange(1, 200) / 2


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Outcome):
    """Each output's distribution under each scenario. Print it for a reading in plain words.

    Attributes:
        statistics: the table of `to_frame`.
        distribution: each output's `value` at a grid of percentiles, by scenario.
        scenarios: each one's `description`, its `runs`, and how many of them `failed`.
    """

    KIND: ClassVar[str] = "comparison"
    TITLE: ClassVar[str] = "Assumptions about dependence"
    COLUMNS: ClassVar[Mapping[str, Sequence[str]]] = {
        "statistics": ["scenario", "output", "measure", *NUMBERS],
        "distribution": ["scenario", "output", "percentile", "value"],
        "scenarios": ["scenario", "description", "runs", "failed"],
    }

    statistics: pd.DataFrame
    distribution: pd.DataFrame
    scenarios: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """The table: output, scenario, measure, estimate, low, high (95%).

        The measures are `mean`, `sd`, percentiles such as `p2.5`, the `width` from `p2.5` to `p97.5`, and `sd_ratio`
        and `width_ratio` to the stated scenario. Moments are NaN where a few runs carry the variance.
        """
        return self.statistics.copy()

    def plot(self, outputs: str | Sequence[str] | None = None) -> "Figure":
        """For the first few outputs, or those named: the ranges and the distribution functions, by scenario."""
        from apportion.report.figures import comparison

        names = list(self.statistics["output"].unique())
        names = (names if outputs is None else match_names(names, outputs))[:MOST_DESCRIBED]
        return comparison.scenarios(names, list(self.scenarios["scenario"]), self.distribution)

    def sections(self) -> list[Section]:
        if self.statistics["output"].nunique() <= MOST_DESCRIBED:
            return [_section(str(name), own) for name, own in self.statistics.groupby("output", sort=False)]
        ratios = self.statistics[self.statistics["measure"] == "width_ratio"].drop(columns="measure")
        ratios = ratios.sort_values("estimate", key=lambda own: -np.abs(np.log(own.clip(1e-300))), kind="stable")
        return [Section("Width of the central 95%, over the stated one", ["The greatest changes come first."], ratios)]

    def facts(self) -> dict[str, str]:
        return {f"Scenario {name}": text for name, text in self.scenarios[["scenario", "description"]].to_numpy()}


def _section(output: str, statistics: pd.DataFrame) -> Section:
    wide = statistics.pivot(index="scenario", columns="measure", values="estimate")
    wide = wide.loc[statistics["scenario"].unique()]
    levels = [measure for measure in statistics["measure"].unique() if measure.startswith("p")]
    labels = {"mean": "Mean", "sd": "SD"} | {level: f"{level[1:]}%" for level in levels}
    table = wide[list(labels)].rename(columns=labels).rename_axis("Scenario").reset_index()
    low, high = (significant(wide[level][STATED]) for level in ("p2.5", "p97.5"))
    sentences = [f"As stated, the central 95% runs from {low} to {high}."]
    ratios = statistics[statistics["measure"] == "width_ratio"].dropna()
    for name, ratio, least, most in ratios[["scenario", *NUMBERS]].to_numpy():
        size = f"{significant(ratio)} times as wide (95% interval {significant(least)} to {significant(most)})"
        change = "wider" if least > 1 else "narrower" if most < 1 else "not clearly different"
        sentences.append(f"In the scenario {name}, that range is {change}: {size}.")
    if heavy := list(wide.index[wide["sd"].isna()]):
        sentences.append(f"No mean or SD is given for {listing(heavy)}: a few runs carry the variance there.")
    return Section(output, sentences, table)
