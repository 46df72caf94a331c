"""Indices under each scenario of the correlations: their ranges, what moves them, and whether the ranking survives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from apportion.names import match_names
from apportion.report.findings import NUMBERS
from apportion.report.glossary import MEASURES, NEGLIGIBLE, SMALL, spoken, spoken_range
from apportion.results.outcome import MOST_DESCRIBED, Outcome, Section
from apportion.wording import decimal, listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_KEYS = ["output", "input", "measure"]
_MOST_RANKED, _MOST_SAID = 7, 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IndexRanges(Outcome):
    """How far the indices move within ranges of the correlations. Print it for a reading in plain words.

    Attributes:
        indices: scenario, output, measure, input, estimate, low, high (95%). Scenario 0 is the stated one.
        scenarios: each `pair`'s `correlation` in each, and whether that pair `alone` may differ from the stated.
        outputs: each one's `status`, and the `reason` if some estimates are missing.
        scale: what the correlations measure.
    """

    KIND: ClassVar[str] = "index_ranges"
    TITLE: ClassVar[str] = "Uncertain correlations"
    COLUMNS: ClassVar[Mapping[str, Sequence[str]]] = {
        "indices": ["scenario", *_KEYS, *NUMBERS],
        "scenarios": ["scenario", "pair", "correlation", "alone"],
        "outputs": ["output", "status", "reason"],
    }

    indices: pd.DataFrame
    scenarios: pd.DataFrame
    outputs: pd.DataFrame
    scale: str

    def to_frame(self) -> pd.DataFrame:
        """The table: output, input, measure, estimate, low, high, least, most, moved_by, status.

        `estimate` is as stated, and `least` and `most` are the extremes over the scenarios. `low` and `high` add their
        95% errors. `moved_by` is the pair whose correlation alone moves the index most, if any clearly does.
        """
        groups = self.indices.groupby(_KEYS, sort=False)
        table = self.indices[self.indices["scenario"] == 0].set_index(_KEYS)[["estimate"]]
        ends = {
            "low": ("low", "min"),
            "high": ("high", "max"),
            "least": ("estimate", "min"),
            "most": ("estimate", "max"),
        }
        table = table.join(groups.agg(**ends).where(groups["estimate"].count() == groups.size()))
        lines = self.lines().groupby([*_KEYS, "pair"], sort=False)
        spans = (lines["estimate"].max() - lines["estimate"].min())[lines["low"].max() > lines["high"].min()]
        leading = spans.sort_values(kind="stable").reset_index("pair")["pair"].groupby(_KEYS).last()
        table = table.assign(moved_by=leading.reindex(table.index).fillna("")).reset_index()
        statuses = table["output"].map(self.outputs.set_index("output")["status"])
        return table.assign(status=statuses.where(table["least"].isna(), "ok"))

    def lines(self) -> pd.DataFrame:
        """The indices as each `pair`'s `correlation` moves alone."""
        alone = self.scenarios[self.scenarios["alone"]].drop(columns="alone")
        return alone.sort_values("correlation", kind="stable").merge(self.indices, on="scenario")

    def ranking(self) -> pd.DataFrame:
        """For each two leading inputs of each output, whether `input` stays above `other` on the first measure.

        The `verdict` is "holds" if their intervals say so in every scenario, "reverses" if they say the opposite in
        some, and otherwise "unsettled". `scenario` is the one that is worst for the order.
        """
        rows = []
        for output, own in self._lead.groupby("output", sort=False):
            value, low, high = (own.pivot(index="scenario", columns="input", values=name) for name in NUMBERS)
            for above, below in combinations(self._leading(str(output)), 2):
                holds, reverses = (low[above] > high[below]).all(), (low[below] > high[above]).any()
                verdict = "holds" if holds else "reverses" if reverses else "unsettled"
                rows.append((output, above, below, verdict, (value[below] - value[above]).idxmax()))
        return pd.DataFrame(rows, columns=["output", "input", "other", "verdict", "scenario"])

    def plot(self, outputs: str | Sequence[str] | None = None) -> "Figure":
        """For the first few outputs, or those named: the leading inputs' indices along each correlation's range."""
        from apportion.methods.dependence.figures import along_ranges

        names = list(self.outputs["output"])
        drawn = list(self._lead.dropna()["output"].unique()) or names[:1]
        names = (drawn if outputs is None else match_names(names, outputs))[:MOST_DESCRIBED]
        lines = self.lines().query("measure == @self._measure")
        return along_ranges({name: self._leading(name) for name in names}, lines, MEASURES[self._measure].label)

    def sections(self) -> list[Section]:
        table, ranking = self.to_frame().query("measure == @self._measure"), self.ranking()
        if len(self.outputs) > MOST_DESCRIBED:
            table = table.iloc[np.argsort((table["least"] - table["most"]).to_numpy(), kind="stable")]
            changed = list(ranking.loc[ranking["verdict"] == "reverses", "output"].unique())
            said = f"The ranking changes for {listing(changed)}." if changed else "No ranking clearly changes."
            return [Section(MEASURES[self._measure].label, [said, "The widest ranges come first."], _shown(table))]
        sections = []
        for output, status, reason in self.outputs[["output", "status", "reason"]].to_numpy():
            own = table[table["output"] == output].dropna().sort_values("estimate", ascending=False, kind="stable")
            said_of = [*self._moves(own), *self._order(output, ranking[ranking["output"] == output])]
            title = f"Output {output}: {MEASURES[self._measure].label}"
            sections.append(Section(title, [reason] if reason else said_of, _shown(own.drop(columns="output")), status))
        return sections

    def facts(self) -> dict[str, str]:
        ranges = self.scenarios.groupby("pair", sort=False)["correlation"].agg(["min", "max", "first"])
        said = [
            f"{pair}, {low:z.2f} to {high:z.2f} (stated {own:z.2f})" for pair, low, high, own in ranges.itertuples()
        ]
        return {f"Correlations ({self.scale})": "; ".join(said)}

    @property
    def _measure(self) -> str:
        return str(self.indices["measure"].iloc[0])

    @property
    def _lead(self) -> pd.DataFrame:
        return self.indices[self.indices["measure"] == self._measure]

    def _leading(self, output: str) -> list[str]:
        """The inputs that matter in some scenario, in their stated order."""
        own = self._lead[self._lead["output"] == output].dropna()
        peaks = own.groupby("input")["low"].max().nlargest(_MOST_RANKED)
        kept = own["input"].isin(peaks.index[(peaks > SMALL) | (np.arange(len(peaks)) < 2)]) & (own["scenario"] == 0)
        return own[kept].sort_values("estimate", ascending=False, kind="stable")["input"].tolist()

    def _moves(self, table: pd.DataFrame) -> Iterator[str]:
        spans = table["most"] - table["least"]
        moving = table.loc[spans[spans > NEGLIGIBLE].nlargest(_MOST_SAID).index]
        for name, least, most, pair in moving[["input", "least", "most", "moved_by"]].to_numpy():
            cause = f", mainly with the correlation of {pair}" if pair else ""
            yield f"The index of {name} runs from {spoken_range(self._measure, least, most)}{cause}."
        if moving.empty:
            yield f"No index moves by more than {spoken(self._measure, NEGLIGIBLE)}."

    def _order(self, output: str, ranking: pd.DataFrame) -> Iterator[str]:
        if ranking.empty:
            return
        if (ranking["verdict"] == "holds").all():
            yield f"The ranking survives: {listing(self._leading(output), _MOST_RANKED, 'then')}, in every scenario."
            return
        first = ranking[ranking["input"] == ranking["input"].iloc[0]]
        if (first["verdict"] == "holds").all():
            yield f"{first['input'].iloc[0]} comes first in every scenario."
        reversals = ranking[ranking["verdict"] == "reverses"].head(_MOST_SAID)
        for scenario, own in reversals.groupby("scenario", sort=False):
            passes = listing([f"{below} passes {above}" for above, below in own[["input", "other"]].to_numpy()])
            yield f"The order changes where {self._described(scenario)}: {passes}."
        unsettled = ranking.loc[ranking["verdict"] == "unsettled", ["input", "other"]].to_numpy()
        if pairs := [f"{above} against {below}" for above, below in unsettled]:
            yield f"In some scenario the intervals leave the order open for {listing(pairs, _MOST_SAID + 1)}."

    def _described(self, scenario: object) -> str:
        stated, own = (self.scenarios[self.scenarios["scenario"] == k].set_index("pair") for k in (0, scenario))
        changed = own.loc[own["correlation"] != stated["correlation"], "correlation"]
        return ", and ".join(f"{pair} correlate at {value:z.2f}" for pair, value in changed.items())


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    columns = [
        name for name in ("output", "input", "estimate", "least", "most", "low", "high", "moved_by") if name in table
    ]
    shown = table[columns].rename(columns={"estimate": "stated", "moved_by": "moved by"})
    for name in ("stated", "least", "most", "low", "high"):
        shown[name] = shown[name].map(decimal)
    return shown.rename(columns=lambda name: {"low": "95% from", "high": "to"}.get(name, name.capitalize()))
