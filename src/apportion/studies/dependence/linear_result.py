"""The frozen result of a linearisation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from apportion.draws import match_names
from apportion.draws.names import count_of
from apportion.report.findings import NUMBERS
from apportion.report.wording import listing, significant
from apportion.studies.outcome import MOST_DESCRIBED, Outcome, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TOLERANCE = 0.1  # of the variance
_MOST_TERMS = 12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Linearised(Outcome):
    """Each output's linearised variance, and whether to believe it. Print it for a reading in plain words.

    Attributes:
        variances: by output, `variance_linearised`; `variance_linearised_independent`, without the pairs' terms;
            `variance_simulated`; the `ratio` of the linearisation's variance to the model's on the same runs; and
            `missed`, the variance of their difference over the model's. The `verdict` is "holds" if the ratio is
            within 0.1 of 1 and `missed` is at most 0.1, and otherwise "fails", "heavy-tailed" or "constant".
        terms: the `variance` from each `input`, or from its pair with `other`, and its `share` of their sum.
        slopes: each input's value `at` the point of linearisation, its `sd`, `slope` and `elasticity`.
    """

    KIND: ClassVar[str] = "linearised"
    TITLE: ClassVar[str] = "Linearised variance"
    COLUMNS: ClassVar[Mapping[str, Sequence[str]]] = {
        "variances": ["output", "measure", *NUMBERS, "verdict"],
        "terms": ["output", "input", "other", "variance", "share"],
        "slopes": ["output", "input", "at", "sd", "slope", "elasticity"],
    }

    variances: pd.DataFrame
    terms: pd.DataFrame
    slopes: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """The variances, then the terms: output, measure, input, other, estimate, low, high (95%), share, verdict."""
        verdicts = self.variances[["output", "verdict"]].drop_duplicates()
        terms = self.terms.rename(columns={"variance": "estimate"}).assign(measure="term").merge(verdicts)
        table = pd.concat([self.variances.assign(input="", other=""), terms], ignore_index=True)
        return table[["output", "measure", "input", "other", *NUMBERS, "share", "verdict"]]

    def plot(self, outputs: str | Sequence[str] | None = None) -> "Figure":
        """For the first few outputs, or those named: the largest terms, their sum and the simulated variance."""
        from apportion.report.figures import linearised

        names = list(self.variances["output"].unique())
        names = (names if outputs is None else match_names(names, outputs))[:MOST_DESCRIBED]
        return linearised.terms({name: (self._largest(name), self._totals(name)) for name in names})

    def sections(self) -> list[Section]:
        names = list(self.variances["output"].unique())
        if len(names) <= MOST_DESCRIBED:
            return [self._section(name) for name in names]
        ratios = self.variances.loc[self.variances["measure"] == "ratio", ["output", *NUMBERS, "verdict"]]
        held = f"The linearisation holds for {(ratios['verdict'] == 'holds').sum():,} of {len(names):,} outputs."
        return [Section("Linearised over simulated variance", [held], ratios)]

    def _totals(self, output: str) -> pd.DataFrame:
        return self.variances[self.variances["output"] == output].set_index("measure")

    def _largest(self, output: str) -> pd.DataFrame:
        """The terms that matter most, with the rest as one."""
        terms = self.terms[
            (self.terms["output"] == output) & ((self.terms["variance"] != 0) | (self.terms["other"] == ""))
        ]
        terms = terms.sort_values("variance", key=lambda own: -own.abs(), kind="stable")
        elasticities = self.slopes[self.slopes["output"] == output].set_index("input")["elasticity"]
        pair = terms["other"] != ""
        table = pd.DataFrame(
            {
                "term": terms["input"].mask(pair, terms["input"] + " with " + terms["other"]),
                "variance": terms["variance"],
                "share": terms["share"],
                "elasticity": terms["input"].map(elasticities).mask(pair),
                "kind": pair.map({False: "input", True: "pair"}),
            }
        )
        if len(table) <= _MOST_TERMS:
            return table
        rest = table.iloc[_MOST_TERMS - 1 :]
        sums = rest[["variance", "share"]].sum(skipna=False)
        other = pd.DataFrame([{"term": count_of(len(rest), "other term"), **sums, "kind": "rest"}])
        return pd.concat([table.iloc[: _MOST_TERMS - 1], other], ignore_index=True)

    def _section(self, output: str) -> Section:
        totals = self._totals(output)
        verdict = str(totals["verdict"].iloc[0])
        if verdict == "constant":
            return Section(output, ["It is constant, so there is no variance to split."], status=verdict)
        sentences = [*_reliability(totals, verdict), *_dependence(totals["estimate"]), *self._directions(output)]
        table = self._largest(output).drop(columns="kind").rename(columns=str.capitalize)
        return Section(output, sentences, table, "ok" if verdict == "holds" else "not to be relied on")

    def _directions(self, output: str) -> list[str]:
        slopes = self.slopes[self.slopes["output"] == output]
        effects = (slopes["slope"] * slopes["sd"]).abs()
        slopes = slopes.loc[effects[effects > 0.1 * effects.max()].nlargest(MOST_DESCRIBED).index]
        ways = [
            f"{verb} as {listing(names)} {'rises' if len(names) == 1 else 'rise'}"
            for verb, sign in (("rises", 1), ("falls", -1))
            if (names := list(slopes.loc[sign * slopes["slope"] > 0, "input"]))
        ]
        return [f"With the other inputs held still, {output} {', and '.join(ways)}."] if ways else []


def _reliability(totals: pd.DataFrame, verdict: str) -> list[str]:
    estimates = totals["estimate"]
    linear = f"The linearised variance is {significant(estimates['variance_linearised'])}"
    if verdict == "heavy-tailed":
        return [
            f"{linear}, but a few runs carry the simulated one, which therefore cannot be estimated. Do not rely on "
            "these terms: return the output's logarithm, or raise `budget`."
        ]
    value, low, high = (significant(totals[column]["variance_simulated"]) for column in NUMBERS)
    both = f"{linear}, and the simulated one {value} (95% interval {low} to {high})."
    ratio, missed = estimates["ratio"], estimates["missed"]
    fit = f"its variance is {ratio:.0%} of the model's, and its error's variance is {missed:.0%} of the model's"
    if verdict == "holds":
        return [both, f"The linearisation holds: on the same runs {fit}."]
    return [both, f"The linearisation fails: on the same runs {fit}. Do not rely on these terms: use `analyze`."]


def _dependence(estimates: pd.Series) -> list[str]:
    total, alone = estimates["variance_linearised"], estimates["variance_linearised_independent"]
    if abs(total - alone) <= 0.005 * alone:
        return []
    change = f"{'raises' if total > alone else 'lowers'} it by {abs(total / alone - 1):.0%}"
    return [f"With independent inputs the linearised variance would be {significant(alone)}: dependence {change}."]
