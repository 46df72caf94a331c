"""The variance of each output's tangent plane, beside its simulated variance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Seed
from apportion.draws import Draws, list_names, match_names
from apportion.errors import FailedRunsError, InputError
from apportion.intervals import Interval
from apportion.joints import Joint
from apportion.joints.joint import own_draws
from apportion.joints.rules import Constraint
from apportion.joints.stated.families import numbers
from apportion.methods.dependence import monte_carlo
from apportion.methods.dependence.monte_carlo import (
    DEFAULT_RUNS,
    LEAST_RUNS,
    require_room,
    squared_deviations,
    table_of,
)
from apportion.models import ModelLike
from apportion.names import count_of
from apportion.randomness import repeatable
from apportion.report.findings import NUMBERS
from apportion.results import untrusted
from apportion.results.outcome import MOST_DESCRIBED, Outcome, Section
from apportion.study.intake import as_inputs
from apportion.study.loop import Loop, Steps
from apportion.study.method import method
from apportion.study.sampling import Supply
from apportion.wording import significant, trends

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TOLERANCE = 0.1  # of the variance
_MOST_SHOWN = 12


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
        from apportion.methods.dependence.figures import terms

        names = list(self.variances["output"].unique())
        names = (names if outputs is None else match_names(names, outputs))[:MOST_DESCRIBED]
        return terms({name: (self._largest(name), self._totals(name)) for name in names})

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
        if len(table) <= _MOST_SHOWN:
            return table
        rest = table.iloc[_MOST_SHOWN - 1 :]
        sums = rest[["variance", "share"]].sum(skipna=False)
        other = pd.DataFrame([{"term": count_of(len(rest), "other term"), **sums, "kind": "rest"}])
        return pd.concat([table.iloc[: _MOST_SHOWN - 1], other], ignore_index=True)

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
        rising, falling = (list(slopes.loc[sign * slopes["slope"] > 0, "input"]) for sign in (1, -1))
        ways = trends({"rises": rising, "falls": falling})
        return [f"With the other inputs held still, {output} {ways}."] if ways else []


def _reliability(totals: pd.DataFrame, verdict: str) -> list[str]:
    estimates = totals["estimate"]
    linear = f"The linearised variance is {significant(estimates['variance_linearised'])}"
    if verdict == "heavy-tailed":
        return [
            f"{linear}, but a few runs carry the simulated one, which therefore cannot be estimated. Do not rely on "
            f"these terms: raise `budget`, or lighten the tails, as with {untrusted.lighter_form(np.nan)}."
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


_STEP = 0.01  # standard deviations: small against curvature, large against a solver's noise
_MOMENT_VALUES = 4_000_000
_MOST_TERMS = 1_000_000
_METHOD = (
    "Each output was linearised by central differences, with steps of 0.01 standard deviations. Its variance is then "
    "the sum of g_i^2 Var(X_i) over inputs and of 2 g_i g_j Cov(X_i, X_j) over pairs. The model and the linearisation "
    "were also run on one Monte Carlo sample. Intervals are 95% jackknife intervals over blocks of that sample."
)


@method()
def linearised(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike,
    *,
    at: Mapping[str, float] | None = None,
    budget: int | None = None,
    constraint: Constraint | None = None,
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Linearised]:
    """The variance of each output's tangent plane, split by input and by pair, beside the simulated variance.

    With slopes g, input i contributes g_i^2 Var(X_i), and a pair 2 g_i g_j Cov(X_i, X_j), which may be negative. The
    sum is exact for a linear model. The elasticity g_i x_i / y is the percentage change in y for 1% more of input i.

    Args:
        inputs: a joint distribution, or draws. The inputs must be numbers with finite variances.
        model: as in `analyze`. It must not be random.
        at: where to take the slopes, by input; the rest are at their means.
        budget: the most model runs, 10,000 by default. The slopes take two for each input and two more, and the
            simulation the rest.
        constraint: as in `analyze`.
        rng: a seed or generator.
        progress: whether to show a progress bar; by default, on a terminal or in a notebook.
    """
    supply = Supply(loop, inputs, None, constraint)
    given = as_inputs(inputs)
    given = given if isinstance(given, Draws) else supply.joint
    loop.remedy = "Repair the model, or use `compare`, which can drop such runs."
    if given.categories:
        labelled = list_names(list(given.categories))
        raise InputError(f"A categorical input has no slope: {labelled}. Fix it in the model, or use analyze.")
    budget = loop.allowance(2 * len(given.names) + 2 + LEAST_RUNS) or DEFAULT_RUNS
    with repeatable():
        mean, cov = _moments(given, loop.stream("moments"))
    point, spreads = _point(given, mean, at), np.sqrt(np.diag(cov))
    centre, slopes = yield from _tangent(loop, given, point, spreads)
    a, b = np.nonzero(np.triu(cov))
    if len(a) * len(centre) > _MOST_TERMS:
        raise InputError(f"{len(a):,} terms for each of {len(centre):,} outputs are too many. Return fewer outputs.")
    require_room(budget, len(centre))
    sample = yield from monte_carlo.simulated(loop, supply, budget - loop.runs, loop.stream("simulation"))
    names, outputs, squares = np.array(given.names), loop.outputs, squared_deviations(sample.values)
    terms = (np.where(a == b, 1, 2) * cov[a, b])[:, None] * slopes[a] * slopes[b] + 0.0  # no negative zeros
    total, alone = terms.sum(axis=0).clip(0), terms[a == b].sum(axis=0)
    with repeatable():
        tangent = (sample.rows - point) @ slopes
    ratio = monte_carlo.ratio(sample, squared_deviations(tangent), squares)
    missed = monte_carlo.ratio(sample, squared_deviations(sample.values - tangent), squares)
    estimates = {
        "variance_linearised": _exact(total),
        "variance_linearised_independent": _exact(alone),
        "variance_simulated": monte_carlo.variance(sample),
        "ratio": ratio,
        "missed": missed,
    }
    holds = (np.abs(ratio.estimate - 1) <= TOLERANCE) & (missed.estimate <= TOLERANCE)
    kinds = [untrusted.constant(sample.values), monte_carlo.heavy(sample), holds]
    verdicts = np.select(kinds, ["constant", "heavy-tailed", "holds"], "fails")
    variances = table_of(outputs, estimates).assign(verdict=np.repeat(verdicts, len(estimates)))
    unknown = (variances["verdict"] == "heavy-tailed") & ~variances["measure"].str.contains("linearised")
    unknown |= (variances["verdict"] == "constant") & variances["measure"].isin(["ratio", "missed"])
    variances.loc[unknown, ["estimate", "low", "high"]] = np.nan
    by_term = {"input": names[a], "other": np.where(a == b, "", names[b])}
    by_input = {"input": names, "at": point, "sd": spreads}
    shown = np.where(spreads[:, None] > 0, slopes, np.nan)
    elasticities = shown * point[:, None] / np.where(np.abs(centre) > 1e-9 * np.sqrt(alone), centre, np.nan)
    return Linearised(
        variances=variances,
        terms=_long(outputs, by_term, variance=terms, share=terms / np.where(total > 1e-12 * alone, total, np.nan)),
        slopes=_long(outputs, by_input, slope=shown, elasticity=elasticities),
        notes=tuple(supply.notes),
        method=_METHOD,
        files=supply.joint.files,
        **loop.provenance,
    )


def _moments(given: Joint | Draws, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The means and the covariance: exact where they are stated, and otherwise of the draws or of a large sample."""
    size, stated = len(given.names), given.known_marginals() if isinstance(given, Joint) else {}
    mean, sd = np.transpose([stated[name].moments if name in stated else (np.nan, np.nan) for name in given.names])
    if endless := [name for name, own in zip(given.names, sd, strict=True) if np.isinf(own)]:
        raise InputError(
            f"There is no finite variance to propagate for {list_names(endless)}. Truncate, or use compare."
        )
    corr = given.known_dependence("pearson") if isinstance(given, Joint) else np.full((size, size), np.nan)
    corr[sd == 0] = corr[:, sd == 0] = 0
    if np.isnan(corr).any() or np.isnan(sd).any():
        draws = own_draws(given) if isinstance(given, Joint) else given
        if draws is None:
            assert isinstance(given, Joint)
            rows, weights = given.sample(min(_MOMENT_VALUES // size, 200_000), rng).to_numpy(float), None
        else:
            rows, weights = draws.values, draws.weights
        cov = np.atleast_2d(np.cov((rows - rows[0]).T, aweights=weights))
        spreads = np.sqrt(np.diag(cov))
        mean = np.where(np.isnan(mean), rows[0] + np.average(rows - rows[0], axis=0, weights=weights), mean)
        sd = np.where(np.isnan(sd), spreads, sd)
        corr = np.where(np.isnan(corr), cov / np.maximum(np.outer(spreads, spreads), np.finfo(float).tiny), corr)
    return mean, corr * np.outer(sd, sd)


def _point(given: Joint | Draws, mean: Floats, at: Mapping[str, float] | None) -> Floats:
    if at is not None and not hasattr(at, "items"):
        raise InputError('`at` gives values by input, such as {"cl": 5}.')
    point = mean.copy()
    for name, value in ({} if at is None else at).items():
        if name not in given.names:
            raise InputError(f"`at` names `{name}`, which is not an input. They are {list_names(given.names, 20)}.")
        point[given.names.index(name)] = numbers([value], "The values of `at`")[0]
    return point


def _tangent(loop: Loop, given: Joint | Draws, point: Floats, spreads: Floats) -> Steps[tuple[Floats, Floats]]:
    """The outputs at `point` and their slopes (inputs, outputs). No step leaves the support."""
    varying = np.flatnonzero(spreads)
    steps = np.diag(_STEP * spreads)[varying]
    rows = np.vstack([point, point, point + steps, point - steps])
    if isinstance(given, Joint):
        inside = given.supports(rows)
    else:
        inside = ((given.values.min(axis=0) <= rows) & (rows <= given.values.max(axis=0))).all(axis=1)
    if not (inside[0] and inside[2:].reshape(2, -1).any(axis=0).all()):
        raise InputError(
            "The slopes would be taken where the distribution has no rows. Give a point within it as `at`."
        )
    rows[~inside] = point
    values = yield from loop.run(pd.DataFrame(rows, columns=list(given.names)), own=False, errors="raise", check=False)
    for row in rows[np.isnan(values).any(axis=1)][:1]:
        where = ", ".join(f"{name} = {value:.6g}" for name, value in list(zip(given.names, row, strict=True))[:8])
        raise FailedRunsError(f"The model gave no number at {where}, where a slope is taken. Move the point with `at`.")
    (ahead, behind), (above, below) = np.split(rows[2:], 2), np.split(values[2:], 2)
    harmless = 1e-3 * np.abs(above - below).max(axis=0, initial=0) + 1e-12 * np.abs(values[0])
    if (np.abs(values[0] - values[1]) > harmless).any():
        raise InputError("The model gave two answers for one row, so it has no slopes. Fix its noise, or use compare.")
    slopes = np.zeros((len(point), values.shape[1]))
    slopes[varying] = (above - below) / (ahead - behind).sum(axis=1, keepdims=True)
    return values[0], slopes


def _exact(values: Floats) -> Interval:
    none = np.full_like(values, np.nan)
    return Interval(values, none, none)


def _long(outputs: tuple[str, ...], labels: Mapping[str, Any], **columns: Floats) -> pd.DataFrame:
    """Arrays of shape (labels, outputs), with each output's rows together."""
    repeated = {name: np.tile(own, len(outputs)) for name, own in labels.items()}
    table = {"output": np.repeat(outputs, len(labels["input"])), **repeated}
    return pd.DataFrame(table | {name: own.T.ravel() for name, own in columns.items()})
