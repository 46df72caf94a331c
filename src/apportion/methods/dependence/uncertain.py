"""How far the indices can move when some correlations are known only within ranges, from one set of runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Ints, Seed
from apportion.errors import InputError
from apportion.joints.sampler import Sampler
from apportion.methods.dependence.scenarios import Ranges, Scenario, as_copula
from apportion.methods.dependence.uncertain_result import IndexRanges
from apportion.methods.given_data.indices import delta_indices
from apportion.methods.variance.conditional_variance import Anchors, GeneratedAnchors
from apportion.methods.variance.indices import Estimation
from apportion.methods.variance.problem import MEASURES, SHAPLEY, Problem, Settings
from apportion.methods.variance.runs import Points, RunLog
from apportion.methods.variance.sampler_choice import choose_sampler
from apportion.methods.variance.sources import DrawSource, Source, StatedSource
from apportion.methods.variance.surrogate_error import Fit, SurrogateError
from apportion.models import ModelLike
from apportion.names import Patterns
from apportion.randomness import repeatable
from apportion.report.findings import NUMBERS
from apportion.results import untrusted
from apportion.study import intake
from apportion.study.loop import Loop, Steps
from apportion.study.method import method
from apportion.study.model_check import STOCHASTIC
from apportion.study.sampling import Supply

_FEWEST_RUNS, _FEWEST_PER_INPUT, _MOST_RUNS = 200, 20, 200_000
_USUAL_RUNS, _USUAL_FOR_DELTA = 12_000, 50_000  # no surrogate can stand in for delta's runs
_MOST_CORNERS, _MOST_COMBINED = 8, 24  # up to so many corners are all tried; and so many of the likeliest extremes
_PRECISION = 0.003  # of each scenario's shares; ranges of correlations move them by far more
_DRAWS_ERROR = 4  # half an interval is this times (1 - s) sqrt(s / n), for a squared correlation s from n draws

_METHOD = (
    "Each doubtful correlation was moved through its range alone, and then with the others to the combinations that "
    "promised each index's extremes. One set of runs served all {count} scenarios: a surrogate was fitted to them, and "
    "for each scenario its conditional variances were corrected with held-out runs, weighted by their density there."
)


@method()
def uncertain_correlations(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike | None = None,
    *,
    ranges: Any = None,
    outputs: Any = None,
    select: Patterns | None = None,
    measures: Sequence[str] = SHAPLEY,
    budget: int | None = None,
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[IndexRanges]:
    """How far each index can move within ranges of the correlations, which moves it, and whether the ranking survives.

    Args:
        inputs: a `Gaussian`, a `LogNormal` or a Gaussian `Copula`, with the likeliest correlations; or draws that such
            a copula describes.
        model: as in `analyze`.
        ranges: the least and the greatest correlation of up to eight pairs, as {("a", "b"): (0.2, 0.8)} or
            [("a", "b", 0.2, 0.8)]. They are on the distribution's own `scale`; for draws, Spearman's.
        outputs: in place of a model, its outputs at the draws. They serve only ranges that the draws cover.
        select: as in `analyze`.
        measures: any of those of `analyze`. The first ranks the inputs.
        budget: the most model runs, which serve every scenario; by default 12,000, or 50,000 with delta.
        rng: a seed or generator.
        progress: whether to show a progress bar; by default, on a terminal or in a notebook.
    """
    intake.require_one(model, outputs)
    measures = (measures,) if isinstance(measures, str) else tuple(dict.fromkeys(measures))
    if not measures or set(measures) - set(MEASURES):
        raise InputError(f"`measures` must be some of {', '.join(MEASURES)}; got {measures!r}.")
    supply, loop.remedy = Supply(loop, inputs, outputs), "Repair the model, or narrow the ranges."
    allowed = Ranges.of(as_copula(supply.joint), ranges)
    settings = Settings(
        measures=measures if measures != ("delta",) else ("delta", "first_full"),
        groups=None, budget=None, estimator=None, surrogate="auto", failures="stop",
        threshold=intake.THRESHOLD, fewest_rounds=True, seed=loop.seed,
    )  # fmt: skip
    problem = Problem(allowed.copula, settings, None, None, has_model=True)
    if problem.no_rosenblatt:
        raise InputError(f"{problem.no_rosenblatt} Ask for other measures.")
    least = _FEWEST_RUNS + _FEWEST_PER_INPUT * len(supply.names)
    blend = [allowed.stated, *(own for line in allowed.lines for own in line), *allowed.corners]
    source: Source
    if outputs is None:
        count = loop.allowance(least) or (_USUAL_FOR_DELTA if "delta" in measures else _USUAL_RUNS)
        source = StatedSource(allowed.copula.independent(), loop.seed)
        points = source.points(0, min(count, _MOST_RUNS, supply.most_rows))
        points = replace(points, rows=allowed.blended(points.rows, blend, loop.stream("blend")))
        points = points.completed((yield from loop.run(allowed.copula.frame(points.rows))))
    else:
        if supply.draws is not None and supply.draws.effective * min(map(allowed.worth, blend)) < least:
            raise InputError("The draws do not cover all these correlations. Give the model, or narrow the ranges.")
        sample = yield from supply.evaluated(supply.spaced(1, loop.stream("rows")), least)
        source, blend = DrawSource(sample, loop.seed), [allowed.stated]
        points = source.points(0, len(sample)).completed(sample.values[source.order])
    # With no second runs, noise is told from lack of fit by neighbouring rows, as for given outputs.
    problem = replace(problem, has_model=outputs is None and not (loop.noise > STOCHASTIC).any())
    runs = _Runs(allowed, problem, points, source, allowed.log_density(points.rows, blend), measures)
    with repeatable():
        found = _explore(runs)
    if supply.draws is not None:
        for own in found.values():
            own[1:] += np.multiply.outer(
                [-1, 1], _DRAWS_ERROR * (1 - own[0]) * np.sqrt(own[0] / supply.draws.effective)
            )
    return _result(loop, supply, runs, found)


class _Weighted(Source):
    """The rows of `base`, weighted by `ratios` to stand for a stated distribution."""

    size = effective = np.inf

    def __init__(self, base: Source, ratios: Floats) -> None:
        self._base, self._ratios, self.clusters = base, ratios, base.clusters

    def points(self, start: int, stop: int) -> Points:
        return self._base.points(start, stop)

    def segments(self, positions: Ints) -> Ints:
        return self._base.segments(positions)

    def weights(self, positions: Ints) -> Floats:
        return self._base.weights(positions) * self._ratios[positions]

    def anchors(self, sampler: Sampler, rng: np.random.Generator) -> Anchors:
        return GeneratedAnchors(sampler, self.segment_count, rng)


@dataclass(frozen=True, eq=False, kw_only=True)
class _ScenarioProblem(Problem):
    weighted: Source

    @cached_property
    def source(self) -> Source:
        return self.weighted


@dataclass(frozen=True, eq=False)
class _Runs:
    """`log_density` is that of the distribution that the `points` came from."""

    allowed: Ranges
    problem: Problem
    points: Points
    source: Source
    log_density: Floats
    measures: tuple[str, ...]

    @cached_property
    def fit(self) -> Fit | None:
        return Fit.of(self.problem, self.points)

    def indices(self, scenario: Scenario) -> Floats:
        """(3, outputs, measures, inputs), with NaN where there is no variance to share, or too heavy a tail."""
        points, fit, common = self.points, self.fit, self.problem
        found = np.full((3, points.values.shape[1], len(self.measures), points.rows.shape[1]), np.nan)
        if fit is None:
            return found
        source = _Weighted(
            self.source, np.exp(self.allowed.log_density(points.rows, [scenario]) - self.log_density) + 1e-12
        )
        problem = _ScenarioProblem(
            self.allowed.joint(scenario),
            common.settings,
            None,
            None,
            common.has_model,
            weighted=source,
            other_error=_PRECISION,
        )
        error = SurrogateError(problem, points, fit, np.zeros(1))
        estimation = Estimation(RunLog(points=points), error, choose_sampler(error))
        for place, measure in enumerate(self.measures):
            if measure == "delta":
                sample = source.sample(points, points.values[:, fit.live])
                categorical, rng = common.joint.is_categorical, np.random.default_rng(0)
                own = np.stack(
                    delta_indices(sample.rows, sample.values, sample.weights, sample.segments, categorical, rng)
                )
            else:
                own = np.stack(estimation.indices[measure])
                own[:, untrusted.uninformative(*own[1:]) | error.heavy | error.unrelated] = np.nan
            found[:, fit.live, place] = own.mT
        return found


def _explore(runs: _Runs) -> dict[Scenario, Floats]:
    """Each pair alone, and then the steps together that move an index, or a gap in the ranking, furthest each way."""
    allowed = runs.allowed
    first = [allowed.stated, *(own for line in allowed.lines for own in line)]
    found = {
        own: runs.indices(own)
        for own in dict.fromkeys(first + allowed.corners * (len(allowed.corners) <= _MOST_CORNERS))
    }
    moves = np.nan_to_num([[found[own][0] - found[allowed.stated][0] for own in line] for line in allowed.lines])
    order = np.argsort(-np.nan_to_num(found[allowed.stated][0, :, 0]), axis=-1)
    gaps = np.diff(np.take_along_axis(moves[:, :, :, 0], order[None, None], axis=-1))
    moves = np.concatenate([own.reshape(*moves.shape[:2], -1) for own in (moves, -moves, gaps)], axis=-1)
    # A step that hardly moves an index would only multiply the combinations.
    steps = np.where(moves.max(axis=1) > _PRECISION, moves.argmax(axis=1), -1)
    values = np.array([[*(own[k] for own in line), allowed.stated[k]] for k, line in enumerate(allowed.lines)])
    likeliest = steps.T[np.argsort(-moves.max(axis=1).sum(axis=0), kind="stable")]
    combined = dict.fromkeys(
        tuple(values[np.arange(len(own)), own].tolist()) for own in likeliest if (own >= 0).sum() > 1
    )
    for scenario in map(allowed.possible, [own for own in combined if own not in found][:_MOST_COMBINED]):
        found[scenario] = runs.indices(scenario)
    return found


def _result(loop: Loop, supply: Supply, runs: _Runs, found: dict[Scenario, Floats]) -> IndexRanges:
    allowed, numbers, notes = runs.allowed, np.stack(list(found.values()), axis=1).clip(0, 1), list(supply.notes)
    labels = pd.MultiIndex.from_product([range(len(found)), loop.outputs, runs.measures, supply.names])
    indices = pd.DataFrame(numbers.reshape(3, -1).T, labels, NUMBERS)
    scenarios = pd.DataFrame(
        [
            (place, pair, value, own in [allowed.stated, *line])
            for place, own in enumerate(found)
            for pair, value, line in zip(allowed.labels, allowed.correlations(own), allowed.lines, strict=True)
        ],
        columns=["scenario", "pair", "correlation", "alone"],
    )
    for pair, asked in zip(allowed.labels, allowed.limits, strict=True):
        reached = scenarios.loc[scenarios["pair"] == pair, "correlation"]
        if reached.min() > asked[0] + 0.005 or reached.max() < asked[1] - 0.005:
            notes.append(
                f"The other correlations let that of {pair} run only from {reached.min():.2f} to {reached.max():.2f}."
            )
    if supply.draws is not None:
        notes.append("The draws stand in as their own marginals, in a Gaussian copula of their rank correlations.")
    values, blank = runs.points.values, np.isnan(numbers[0]).any(axis=(0, 2, 3))
    constant = untrusted.constant(values)
    unsure = "In some scenario it is too heavy-tailed, or the runs are too few, for an informative interval. "
    reasons = [
        untrusted.constant_reason(least)
        if fixed
        else f"{unsure}Analyse {untrusted.lighter_form(least)}, use delta, or make more runs." * bool(own)
        for least, fixed, own in zip(np.fmin.reduce(values), constant, blank, strict=True)
    ]
    statuses = np.select([constant, blank], ["undefined", "withheld"], "ok").tolist()
    return IndexRanges(
        indices=indices.rename_axis(["scenario", "output", "measure", "input"]).reset_index(),
        scenarios=scenarios,
        outputs=pd.DataFrame({"output": loop.outputs, "status": statuses, "reason": reasons}),
        scale=allowed.copula.scale,
        notes=tuple(notes),
        method=_METHOD.format(count=len(found)),
        files=supply.joint.files,
        **loop.provenance,
    )
