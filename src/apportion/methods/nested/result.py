"""The frozen result of a nested simulation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from apportion.draws import match_names
from apportion.names import count_of
from apportion.report.findings import NUMBERS
from apportion.results.outcome import MOST_DESCRIBED, Exhibit, Outcome, Section
from apportion.wording import percent, percent_bound, percent_range, significant

_SOURCES = {
    "variance_uncertainty": "Uncertainty",
    "variance_variability": "Variability",
    "variance_total": "Total",
    "variance_measurement": "Measurement error",
    "variance_observed": "Total, as observed",
}
_NOISY = 0.5


def split(name: str, variances: pd.DataFrame, advice: pd.DataFrame, inner: int) -> Section:
    rows = {str(row.measure): row for row in variances.itertuples()}
    table = variances.loc[variances["measure"].isin(_SOURCES), ["measure", *NUMBERS]].set_axis(
        ["Source", "Variance", "low", "high"], axis=1
    )
    table["Source"] = table["Source"].map(_SOURCES)
    table["SD"] = np.sqrt(table["Variance"].clip(lower=0))
    share: Any = rows["share_uncertainty"]
    if share.status == "unresolved":
        unresolved = table["Source"] == "Uncertainty"
        table.loc[unresolved, ["Variance", "SD"]] = np.nan
        table.loc[unresolved, "Source"] = "Uncertainty (unresolved)"
    plans = list(advice.itertuples())
    return Section(name, [*_split_sentences(share, plans[0] if plans else None, inner)], table)


def _split_sentences(share: Any, plan: Any, inner: int) -> Iterator[str]:
    if share.status == "unresolved":
        yield (
            "Uncertainty about the population is unresolved: these runs cannot tell it from 0. It makes at most "
            f"{percent_bound(max(share.high, share.high - share.estimate))} of the variance, and variability between "
            "individuals the rest."
        )
        if plan is not None:
            yield (
                f"If its variance is {significant(plan.assumed, 2)}, then outer={plan.outer_to_resolve:,} and "
                f"inner={plan.inner:,} would resolve it."
            )
        return
    yield (
        f"Uncertainty about the population makes {share.estimate:.1%} of the variance "
        f"({share.low:.1%} to {share.high:.1%}), and variability between individuals the rest. Better evidence can "
        "remove only the first."
    )
    gain = (share.high - share.low) / (2 * share.estimate * plan.half_width)
    if gain > 1.5 and not inner / 2 < plan.inner < 2 * inner:
        yield (
            f"For the same runs, outer={plan.outer:,} and inner={plan.inner:,} would estimate the uncertainty "
            f"best, to about {percent(plan.half_width)}.{' Percentiles need a larger inner.' * (plan.inner < 100)}"
        )


def population(name: str, statistics: pd.DataFrame, predictive: pd.DataFrame) -> Section:
    shown = statistics[statistics["estimate"].notna()]
    labels = shown["statistic"] + np.where(shown["status"] == "unresolved", " (unresolved)", "")
    table = shown[NUMBERS].set_axis(["Median", "low", "high"], axis=1)
    table.insert(0, "Statistic", labels)
    sentences = ["Brackets hold the 95% uncertainty range of each statistic, over the population values."]
    sentences += [_attainment(row) for row in shown[shown["statistic"] == "attainment"].itertuples()]
    if (shown["status"] == "unresolved").any():
        sentences.append(
            "An unresolved range is the widest that the runs leave possible; the true one may be narrower."
        )
    if ((shown["status"] == "ok") & (shown["noise"] > _NOISY)).any():
        sentences.append("Some ranges are approximate, as most of their raw spread was noise. Raise `inner`.")
    for kind, rows in predictive.groupby("of"):
        low, high = (significant(value) for value in rows.loc[rows["percentile"].isin([2.5, 97.5]), "value"])
        sources = "uncertainty and variability" if kind == "individual" else "those and measurement error"
        sentences.append(f"The 95% predictive interval for a new {kind} is {low} to {high}. It pools {sources}.")
    return Section(f"The population's {name}", sentences, table)


def _attainment(row: Any) -> str:
    low, high = f"{row.target_low:g}", f"{row.target_high:g}"
    target = f"at most {high}" if low == "-inf" else f"at least {low}" if high == "inf" else f"from {low} to {high}"
    return f"{percent(row.estimate)} of individuals ({percent_range(row.low, row.high)}) attain the target, {target}."


def many(variances: pd.DataFrame, outputs: pd.DataFrame) -> Section:
    shares = variances[variances["measure"] == "share_uncertainty"]
    table = shares[["output", *NUMBERS, "status"]].set_axis(["Output", "Share", "low", "high", "Status"], axis=1)
    sentences = ["The share is the part of the variance that is uncertainty about the population."]
    if len(resolved := shares[shares["status"] == "ok"].sort_values("estimate")):
        least, most = resolved.iloc[0], resolved.iloc[-1]
        sentences.append(
            f"It runs from {percent(least['estimate'])} in {least['output']} to {percent(most['estimate'])} in "
            f"{most['output']}."
        )
    if unresolved := int((shares["status"] == "unresolved").sum()):
        sentences.append(f"It is unresolved in {count_of(unresolved, 'output')}; `advice` has the sizes that would do.")
    for status, rows in outputs[outputs["status"] != "ok"].groupby("status"):
        first = rows.iloc[0]
        sentences.append(f"{count_of(len(rows), 'output')} {status}, such as {first['output']}. {first['reason']}")
    return Section(count_of(len(outputs), "output"), sentences, table)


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
        from apportion.methods.nested.figures import overview

        names = list(self.outputs["output"])
        names = names if outputs is None else match_names(names, outputs)
        return overview(names, self.to_frame(), self.population, self.distribution, self.predictive)

    def plot_convergence(self, output: str | None = None) -> "Figure":
        """For one output, by default the first: the uncertainty component against M and K, and each set's moments."""
        from apportion.methods.nested.figures import checks

        names = list(self.outputs["output"])
        name = names[0] if output is None else match_names(names, output)[0]
        return checks(name, *(_of(table, name) for table in (self.convergence, self.conditional)))

    def sections(self) -> list[Section]:
        variances = self.to_frame()
        if len(self.outputs) > MOST_DESCRIBED:
            return [many(variances, self.outputs)]
        sections = []
        for name, status, reason in self.outputs[["output", "status", "reason"]].to_numpy():
            if status == "ok":
                sections.append(split(name, _of(variances, name), _of(self.advice, name), self.inner))
            else:
                sections.append(Section(name, [reason], status=status))
            if status != "undefined":
                sections.append(population(name, _of(self.population, name), _of(self.predictive, name)))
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
