"""Deciding which rows to run next, and when to stop."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from apportion import intervals
from apportion.arrays import Floats, Ints
from apportion.errors import InputError
from apportion.methods.variance.conditional_variance import (
    Pool,
    RedrawBatch,
    conditional_variance,
    moved_rows,
    weighted,
)
from apportion.methods.variance.designs import Design, Orderings, PermutationDesign
from apportion.methods.variance.problem import Problem
from apportion.methods.variance.runs import Batch, Points, RedrawRuns, Role, RunLog
from apportion.methods.variance.sampler_check import SamplerChoice
from apportion.methods.variance.surrogate_error import SurrogateError
from apportion.randomness import stream


def residual_runs(
    design: Design, count: int, assessment: SurrogateError, choice: SamplerChoice, rng: np.random.Generator
) -> RedrawRuns:
    """Moves from held-out rows, whose own outputs are known."""
    noise_shape = (2 if choice.folds else 1, choice.whole.noise_size)
    batch = assessment.held_out.batch(design, count, noise_shape, rng, shared=False)
    return _probe(design, batch, assessment, choice)


def double_loop_runs(
    design: Design, count: int, inner: int, assessment: SurrogateError, choice: SamplerChoice, rng: np.random.Generator
) -> RedrawRuns:
    """Moves from anchors that are run too: real draws, or plain Monte Carlo rows of a stated distribution."""
    problem, columns = assessment.problem, choice.whole.noise_size
    anchors = problem.source.anchors(choice.whole, rng)
    if isinstance(anchors, Pool):
        batch = anchors.batch(design, count, (inner - 1, columns), rng, shared=False)
    else:
        noise = rng.standard_normal((anchors.segment_count, design.orders, count, inner, columns))
        batch = RedrawBatch(
            design.orderings(anchors.segment_count, rng), choice.whole.generate(noise[..., 0, :]), noise[..., 1:, :]
        )
    return _probe(design, batch, assessment, choice)


def _probe(design: Design, batch: RedrawBatch, assessment: SurrogateError, choice: SamplerChoice) -> RedrawRuns:
    moved = moved_rows(design, choice.folds or [choice.whole], batch)
    rows = np.concatenate([batch.anchors[..., None, :], moved.reshape(*moved.shape[:3], -1, moved.shape[-1])], axis=3)
    wanted, outputs = assessment.problem.admits(rows), np.full((*rows.shape[:-1], len(assessment.fit.live)), np.nan)
    wanted[..., 0] = batch.values is None
    if batch.values is not None:
        outputs[..., 0, :] = batch.values
    return RedrawRuns(
        design.measures[0], batch.orderings.sequences, np.array(batch.orderings.cuts), rows, wanted, outputs
    )


def redraw_sums(probe: RedrawRuns, design: Design, values: Floats, problem: Problem) -> Floats:
    """The sums of `values`, which has a row for each row of the probe."""
    at_moves = values[..., 1:, :].reshape(*values.shape[:3], -1, design.moves, values.shape[-1])
    costs = conditional_variance(values[..., 0, :], at_moves, exact=not problem.learned)
    pieces = [slice(start, start + 64) for start in range(0, costs.shape[1], 64)]  # the weights are dense
    return np.sum(
        [weighted(design, Orderings(probe.sequences[:, p], probe.cuts[:, p]), costs[:, p]) for p in pieces], axis=0
    )


_FIRST_REPEATS = 8
_FIRST_POINTS, _FIRST_POINTS_FOR_DELTA = 1_056, 4_032  # no surrogate can stand in for delta's runs
_GROWTH = 4
_MOST_POINTS, _MOST_POINTS_UNASKED = 100_000, 30_000
_MOST_RUNS_UNASKED = 200_000
_CLASSIC_RUNS_UNASKED = 100_000
_MOST_ROUND_VALUES = 2**22
_MOST_PROBE_VALUES = 2**25


def least_budget(problem: Problem) -> int:
    estimator, least = problem.settings.estimator, 100 + 10 * len(problem.joint.names)
    if estimator is None:
        return least
    segment_count = problem.source.segment_count
    units = -(-(estimator.units or estimator.least_units(problem.players)) // segment_count) * segment_count
    return least + units * estimator.unit_runs(problem.players)


def require_budget(problem: Problem) -> None:
    budget, estimator, least = problem.settings.budget, problem.settings.estimator, least_budget(problem)
    if budget is not None and budget < least:
        needs = f"{len(problem.joint.names)} inputs" + ("" if estimator is None else f" with {estimator}")
        raise InputError(
            f"A budget of {budget:,} model runs is too small for {needs}. The least that would do is {least:,}."
        )
    if (
        estimator is not None
        and estimator.units is not None
        and estimator.units < estimator.least_units(problem.players)
    ):
        raise InputError(
            f"{estimator} is too few for these inputs. Use at least {estimator.least_units(problem.players)}."
        )
    if estimator is not None and problem.learned and estimator.inner < 3:
        raise InputError("With draws, `inner` must be at least 3: one real draw and two redraws.")


def first_round(problem: Problem) -> list[Batch]:
    least = _FIRST_POINTS_FOR_DELTA if problem.wants_delta else _FIRST_POINTS
    count, budget = int(np.clip(200 * len(problem.joint.names), least, 9_600)), problem.settings.budget
    if budget is not None and problem.settings.estimator is not None:
        count = min(count, max(budget // 10, 100 + 10 * len(problem.joint.names)))
        count = min(count, budget - least_budget(problem) + 100 + 10 * len(problem.joint.names))
    elif budget is not None and problem.settings.fewest_rounds:
        count = min(budget, _MOST_POINTS)
    elif budget is not None and budget < 2 * count:
        count = max(min(count, least_budget(problem)), budget // 2)
    points = problem.source.points(0, count - _FIRST_REPEATS)
    return [points, _repeated(points, np.flatnonzero(points.roles == Role.HELD_OUT)[-_FIRST_REPEATS:])]


def remaining_draws(problem: Problem, log: RunLog) -> list[Batch]:
    """When failures are dropped, the rows that succeed become the draws. These are the rows still to try."""
    done, budget = int(log.known.own.sum()), problem.settings.budget
    room = np.inf if budget is None else 0.8 * budget - log.runs
    stop = int(min(problem.source.size, _MOST_POINTS_UNASKED, done + room))
    return [problem.source.points(done, stop)] if stop > done else []


@dataclass(frozen=True, eq=False)
class Planner:
    """Plans the rounds after the first. `choose` gives the sampler, which is fitted only if a plan needs it."""

    log: RunLog
    assessment: SurrogateError
    choose: Callable[[], SamplerChoice]

    def next_round(self) -> list[Batch]:
        if self._problem.settings.estimator is not None:
            return self._classic() if self._units_left() else self._repeats()
        return self._points() or self._repeats() or self._probes() or self._for_delta()

    @property
    def _problem(self) -> Problem:
        return self.assessment.problem

    @property
    def _room(self) -> int:
        return (self._problem.settings.budget or _MOST_RUNS_UNASKED) - self.log.runs

    @property
    def _rng(self) -> np.random.Generator:
        return stream(self._problem.settings.seed, "round", self.log.rounds)

    def _worst(self, per_output: Floats) -> float:
        return float(per_output[~self.assessment.heavy].max(initial=0))

    def _points(self) -> list[Batch]:
        """More single rows, while a better surrogate or more held-out runs would narrow the intervals."""
        problem, assessment, known = self._problem, self.assessment, self.log.known
        own, count = int(known.own.sum()), int((known.roles != Role.REPEAT).sum())
        missed = self._worst(assessment.residual_variance.mean(axis=0))
        cross_error = 2 * np.sqrt(missed / len(assessment.held_out.rows))
        unsettled = missed > 2 * problem.precision or cross_error > problem.precision
        if not unsettled and not (assessment.heavy.any() and own < problem.source.size):
            return []
        most = _MOST_POINTS_UNASKED
        if problem.settings.budget is not None:
            # A poor surrogate leaves more to the probes, if the budget runs to any.
            affords_probes = problem.settings.budget / 2 > self._tile_runs(self._probe_designs()[0])
            share = 0.85 if missed < 0.02 else 0.5
            share = 0.7 if assessment.stochastic.any() else share if affords_probes else 1
            most = min(_MOST_POINTS, int(share * problem.settings.budget))
        most = min(most, count + self._room)
        if problem.learned and own == problem.source.size:
            most = min(most, 12_000) if missed > 2 * problem.precision and not assessment.stochastic.any() else 0
        target = most if most < 1.6 * _GROWTH * count else _GROWTH * count
        if own < problem.source.size and target > 1.1 * count:
            return [problem.source.points(own, own + target - count)]
        return self._generated(target - count) if target > 1.5 * count else []

    def _for_delta(self) -> list[Batch]:
        """What is left of a stated budget, where it would narrow delta's intervals."""
        problem, own = self._problem, int(self.log.known.own.sum())
        stop = int(min(problem.source.size, _MOST_POINTS, own + self._room))
        wanted = problem.wants_delta and problem.settings.budget is not None and stop > 1.25 * own
        return [problem.source.points(own, stop)] if wanted else []

    def _generated(self, count: int) -> list[Batch]:
        """Training rows from the learned distribution, once every real draw has been run."""
        if self._problem.rule_lost or ((self.log.known.roles == Role.GENERATED).any() and self.log.failed):
            return []
        sampler = self.choose().whole
        rows = sampler.generate(self._rng.standard_normal((2 * count, sampler.noise_size)))
        rows = rows[self._problem.admits(rows)][:count]
        return (
            [Points(rows, np.full(len(rows), Role.GENERATED), np.full(len(rows), -1))] if len(rows) > count / 2 else []
        )

    def _repeats(self) -> list[Batch]:
        """For a stochastic model, a second run of each held-out row."""
        known = self.log.known
        fresh = (known.roles == Role.HELD_OUT) & ~np.isin(known.positions, known.positions[known.roles == Role.REPEAT])
        picks = np.flatnonzero(fresh)[: max(self._room, 0)]
        return [_repeated(known, picks)] if self.assessment.stochastic.any() and len(picks) else []

    def _probe_designs(self) -> list[Design]:
        return [replace(d, rotations=1) if isinstance(d, PermutationDesign) else d for d in self._problem.designs]

    def _tile_runs(self, design: Design) -> int:
        return self._problem.source.segment_count * design.orders * design.moves * (2 if self._problem.learned else 1)

    def _probes(self) -> list[Batch]:
        """True runs that share out what the surrogate misses, where simply bounding it would be too wide."""
        problem, designs = self._problem, self._probe_designs()
        if problem.rule_lost:
            return []
        misfit, missed = (
            self._worst(self.assessment.lack_of_fit_bound),
            self._worst(self.assessment.residual_variance.mean(axis=0)),
        )
        if misfit < 2 * problem.precision or self._only_noise():
            return []
        kept = sum(probe.rows.size + probe.outputs.size for probe in self.log.redraw_runs)
        room = min(
            self._room, (_MOST_PROBE_VALUES - kept) // (len(problem.joint.names) + len(self.assessment.fit.live))
        )
        # In units of one anchor for each segment; a cyclic design's order sees one, and a walk's pair two.
        done = sum(
            p.rows.shape[1] * p.rows.shape[2] for p in self.log.redraw_runs if p.design == designs[0].measures[0]
        )
        wanted = (3 * missed / problem.precision) ** 2 / problem.source.segment_count
        count = int(np.ceil(wanted - done / designs[0].orders))
        while designs and sum(map(self._tile_runs, designs)) > room:
            designs.pop()
        if not designs or count < max(1, done / designs[0].orders / 2):
            return []
        count, rng = min(count, room // sum(map(self._tile_runs, designs))), self._rng
        spread = [
            (replace(d, permutations=count), 1) if isinstance(d, PermutationDesign) else (d, count) for d in designs
        ]
        return [residual_runs(design, anchors, self.assessment, self.choose(), rng) for design, anchors in spread]

    def _only_noise(self) -> bool:
        """Whether a stochastic model's misfit is lost in the doubt about its noise, which no probe would lessen."""
        assessment = self.assessment
        misfit = intervals.mean(assessment.lack_of_fit, self._problem.source.clusters)
        clear = misfit.estimate > np.maximum(2 * misfit.half_width(), 0.1 * assessment.residual_variance.mean(axis=0))
        steady = ~assessment.stochastic & (assessment.lack_of_fit_bound >= 2 * self._problem.precision)
        return not ((clear | steady) & ~assessment.heavy).any()

    def _units_left(self) -> int:
        """How many more permutations, or outer samples, each segment of a named estimator should take."""
        problem, estimator = self._problem, self._problem.settings.estimator
        assert estimator is not None
        segment_count, done = problem.source.segment_count, self.log.double_loop_units
        cost = segment_count * estimator.unit_runs(problem.players)
        if estimator.units is not None:
            return max(0, -(-estimator.units // segment_count) - done)
        room = (problem.settings.budget or _CLASSIC_RUNS_UNASKED) - self.log.runs
        room -= len(self.assessment.held_out.rows) * int(self.assessment.stochastic.any())
        return max(room // cost, -(-estimator.least_units(problem.players) // segment_count) - done, 0)

    def _classic(self) -> list[Batch]:
        problem, estimator = self._problem, self._problem.settings.estimator
        assert estimator is not None
        width = len(problem.joint.names) + len(self.assessment.fit.live)
        most = _MOST_ROUND_VALUES // (problem.source.segment_count * estimator.unit_runs(problem.players) * width)
        design, count = estimator.design(problem.players, min(self._units_left(), max(1, most)))
        return [double_loop_runs(design, count, estimator.inner, self.assessment, self.choose(), self._rng)]


def _repeated(points: Points, picks: Ints) -> Points:
    return Points(points.rows[picks], np.full(len(picks), Role.REPEAT), points.positions[picks])
