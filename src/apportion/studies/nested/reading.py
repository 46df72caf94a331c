"""A nested simulation in plain words. Each function is given the rows of one output, except `many`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from apportion.draws.names import count_of
from apportion.report.findings import NUMBERS
from apportion.report.wording import percent, percent_bound, percent_range, significant
from apportion.studies.outcome import Section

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
