"""Deciding which rows to run next, and when to stop. Each round goes to the term that is least certain."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from apportion import intervals
from apportion.arrays import Floats
from apportion.errors import InputError
from apportion.methods.variance.conditional_variance import GivenAnchors, RedrawBatch
from apportion.methods.variance.designs import Design, PermutationDesign
from apportion.methods.variance.problem import Problem
from apportion.methods.variance.runs import Batch, Points, RedrawRuns, Role, RunLog
from apportion.methods.variance.sampler_choice import SamplerChoice
from apportion.methods.variance.surrogate_error import SurrogateError
from apportion.randomness import stream

_FIRST_REPEATS = 8
_FEWEST_RUNS, _FEWEST_PER_INPUT = 100, 10  # for a linear surrogate, with held-out runs in every segment
_FIRST_POINTS, _FIRST_POINTS_FOR_DELTA = 1_056, 4_032  # no surrogate can stand in for delta's runs
_FIRST_PER_INPUT, _MOST_FIRST_POINTS = 200, 9_600
_GROWTH = 4  # each round halves the standard errors
_LONGEST_STEP = 1.6 * _GROWTH  # a limit this near is reached at once, which saves a last small round
# A round must multiply its kind of rows by this much to be worth a refit, or a user's wait.
_WORTH_OWN_ROWS, _WORTH_A_SEARCH, _WORTH_GENERATED_ROWS = 1.1, 1.25, 1.5
_MOST_POINTS, _MOST_POINTS_UNASKED, _MOST_WITH_GENERATED = 100_000, 30_000, 12_000
_SEARCHED_POINTS = 10_000  # they meet a 1-in-1,000 event ten times, and one of 1 in 3,000 nineteen times in twenty
_MOST_RUNS_UNASKED = 200_000
_MOST_REDRAWN_VALUES = 2**25  # they are all kept, and saved with the study
# The share of a budget that goes to single rows. The rest is kept for redrawn rows, and for repeats.
_WITH_A_GOOD_FIT, _WITH_A_POOR_FIT, _WITH_NOISE, _WITH_FAILURES = 0.85, 0.5, 0.7, 0.8
_GOOD_FIT = 0.02  # of the variance
_SPREAD_OF_A_COST = 3  # one redraw's estimate of c_r has a standard deviation of about this many times Var r
_SMALL_BESIDE_NOISE = 0.1  # of the residual's variance


def fewest_points(inputs: int) -> int:
    return _FEWEST_RUNS + _FEWEST_PER_INPUT * inputs


@dataclass(frozen=True, eq=False)
class Planner:
    """`assess` fits the surrogate, if any output varies, and `choose` the sampler. Each waits until it is needed."""

    problem: Problem
    log: RunLog
    assess: Callable[[], SurrogateError | None]
    choose: Callable[[], SamplerChoice]
    reserve: int  # runs that the first round must leave for the checks on the model

    def require_budget(self) -> None:
        settings, least = self.problem.settings, self._least_budget
        if settings.budget is not None and settings.budget < least:
            how = "" if settings.estimator is None else f" with {settings.estimator}"
            raise InputError(
                f"A budget of {settings.budget:,} model runs is too small for {len(self.problem.joint.names)} inputs"
                f"{how}. The least that would do is {least:,}."
            )

    def first_round(self) -> list[Batch]:
        problem, budget = self.problem, self.problem.settings.budget
        least = _FIRST_POINTS_FOR_DELTA if problem.wants_delta else _FIRST_POINTS
        count = int(np.clip(_FIRST_PER_INPUT * len(problem.joint.names), least, _MOST_FIRST_POINTS))
        points = problem.source.points(
            0, (count if budget is None else self._first_of(self._room, count)) - _FIRST_REPEATS
        )
        picks = np.flatnonzero((points.roles == Role.HELD_OUT) & self.log.repeatable(points))
        return [points, points.repeated(picks[-_FIRST_REPEATS:])]

    def remaining_draws(self) -> list[Batch]:
        """When failures are dropped, the rows that succeed become the draws. These are the rows still to try."""
        source, budget, done = self.problem.source, self.problem.settings.budget, self._own
        room = np.inf if budget is None else _WITH_FAILURES * budget - self.log.runs
        stop = int(min(source.size, _MOST_POINTS_UNASKED, done + room))
        return [source.points(done, stop)] if stop > done else []

    def next_round(self) -> list[Batch]:
        if (error := self.assess()) is None:
            return self._search(_SEARCHED_POINTS)
        if self.problem.settings.budget is None:
            return self._points(error) or self._search(_SEARCHED_POINTS) or self._repeats(error) or self._redraws(error)
        most = _MOST_POINTS if self.problem.wants_delta else _SEARCHED_POINTS
        return self._points(error) or self._repeats(error) or self._redraws(error) or self._search(most)

    @property
    def spare(self) -> int:
        """The runs that the budget has left, beyond those that the study cannot do without."""
        return max(self._room - (self._least_budget - self._fewest_points), 0)

    def record(self, batch: Batch) -> None:
        """Add completed runs to the log."""
        if isinstance(batch, Points):
            self.log.points = batch if self.log.points is None else Points.joined(self.log.points, batch)
        else:
            self.log.skipped += int((~batch.wanted[..., 1:]).sum())
            self._record_redraws(batch)

    def _record_redraws(self, runs: RedrawRuns) -> None:
        self.log.redraw_runs.append(runs)

    @property
    def _fewest_points(self) -> int:
        return fewest_points(len(self.problem.joint.names))

    @property
    def _least_budget(self) -> int:
        return self._fewest_points

    def _first_of(self, budget: int, count: int) -> int:
        """The first round's runs, where `count` would be best."""
        if self.problem.settings.fewest_rounds:
            return min(max(budget - self.reserve, self._fewest_points), _MOST_POINTS)
        return min(count, max(self._fewest_points, budget // 2))

    @property
    def _own(self) -> int:
        return int(self.log.known.own.sum())

    @property
    def _room(self) -> int:
        return (self.problem.settings.budget or _MOST_RUNS_UNASKED) - self.log.runs

    @property
    def _rng(self) -> np.random.Generator:
        return stream(self.problem.settings.seed, "round", self.log.rounds)

    def _points(self, error: SurrogateError) -> list[Batch]:
        """More single rows, while a better surrogate or more held-out runs would narrow the intervals."""
        problem, own, count = self.problem, self._own, int((self.log.known.roles != Role.REPEAT).sum())
        residual = _worst(error, error.residual_variance.mean(axis=0) + error.unmet)
        # c_r lies between 0 and Var r, and the cross term is twice a covariance of r with something of unit variance.
        misfits = residual / 2 > problem.precision
        noisy_cross = 2 * np.sqrt(residual / len(error.held_out)) > problem.precision
        if not (misfits or noisy_cross or (error.heavy.any() and own < problem.source.size)):
            return []
        most = min(self._most_points(error, residual), count + self._room)
        if own == problem.source.size:
            most = min(most, _MOST_WITH_GENERATED) if misfits and not error.stochastic.any() else 0
        target = most if most < _LONGEST_STEP * count else _GROWTH * count
        if own < problem.source.size and target > _WORTH_OWN_ROWS * count:
            return [problem.source.points(own, own + target - count)]
        return self._generated(target - count) if target > _WORTH_GENERATED_ROWS * count else []

    def _most_points(self, error: SurrogateError, residual: float) -> int:
        if (budget := self.problem.settings.budget) is None:
            return _MOST_POINTS_UNASKED
        if error.stochastic.any():
            share = _WITH_NOISE
        elif budget / 2 > self._least_runs(self._redraw_designs()[0]):
            share = _WITH_A_GOOD_FIT if residual < _GOOD_FIT else _WITH_A_POOR_FIT
        else:
            share = 1
        return min(_MOST_POINTS, int(share * budget))

    def _search(self, most: int) -> list[Batch]:
        """Rows that no interval asks for. They may meet a rare event, and delta has no other source."""
        own = self._own
        stop = int(min(self.problem.source.size, most, own + self._room))
        return [self.problem.source.points(own, stop)] if stop > _WORTH_A_SEARCH * own else []

    def _generated(self, count: int) -> list[Batch]:
        """Training rows from the learned distribution, once every real draw has been run."""
        if self.problem.rule_lost or ((self.log.known.roles == Role.GENERATED).any() and self.log.failed):
            return []
        sampler = self.choose().whole
        rows = sampler.generate(self._rng.standard_normal((2 * count, sampler.noise_size)))
        rows = rows[self.problem.admits(rows)][:count]
        points = Points(rows, np.full(len(rows), Role.GENERATED), np.full(len(rows), -1))
        return [points] if len(rows) > count / 2 else []

    def _repeats(self, error: SurrogateError) -> list[Batch]:
        """For a stochastic model, a second run of each held-out row."""
        known = self.log.known
        fresh = (known.roles == Role.HELD_OUT) & ~np.isin(known.positions, known.positions[known.roles == Role.REPEAT])
        picks = np.flatnonzero(fresh & self.log.repeatable(known))[: max(self._room, 0)]
        return [known.repeated(picks)] if error.stochastic.any() and len(picks) else []

    def _redraws(self, error: SurrogateError) -> list[Batch]:
        """Runs at rows redrawn from held-out ones. They estimate c_r, where simply bounding it would be too wide."""
        problem, designs, earlier = self.problem, self._redraw_designs(), self.log.redraw_runs
        if problem.rule_lost or not self._worth_redrawing(error):
            return []
        kept = sum(runs.rows.size + runs.outputs.size for runs in earlier)
        room = min(self._room, (_MOST_REDRAWN_VALUES - kept) // (len(problem.joint.names) + len(error.fit.live)))
        # Counted in anchors for each order of each segment.
        leading = [runs for runs in earlier if runs.design == designs[0].measures[0]]
        done = sum(runs.rows.shape[1] * runs.rows.shape[2] for runs in leading) / designs[0].orders
        spread = _SPREAD_OF_A_COST * _worst(error, error.residual_variance.mean(axis=0))
        count = int(np.ceil((spread / problem.precision) ** 2 / problem.source.segment_count - done))
        while designs and sum(map(self._least_runs, designs)) > room:
            designs.pop()
        if not designs or count < max(1, done / 2):
            return []
        count, rng = min(count, room // sum(map(self._least_runs, designs))), self._rng
        anchors, noise_shape = GivenAnchors(error.held_out), (self._redraws_each, self.choose().whole.noise_size)
        sized = [
            (replace(d, permutations=count), 1) if isinstance(d, PermutationDesign) else (d, count) for d in designs
        ]
        return [self._redrawn(d, anchors.independent_batch(d, each, noise_shape, rng)) for d, each in sized]

    def _redrawn(self, design: Design, batch: RedrawBatch) -> RedrawRuns:
        choice, outputs = self.choose(), self.log.known.values.shape[1]
        return RedrawRuns.of(design, choice.folds or [choice.whole], batch, self.problem.admits, outputs)

    def _worth_redrawing(self, error: SurrogateError) -> bool:
        """Not if the lack of fit is small, or lost in the doubt about a stochastic model's noise."""
        misfit, wide = intervals.mean(error.lack_of_fit, self.problem.source.clusters), error.lack_of_fit_bound / 2
        small = _SMALL_BESIDE_NOISE * error.residual_variance.mean(axis=0)
        clear = misfit.estimate > np.maximum(2 * misfit.half_width(), small)
        steady = ~error.stochastic & (wide >= self.problem.precision)
        return _worst(error, wide) >= self.problem.precision and bool(((clear | steady) & ~error.heavy).any())

    def _redraw_designs(self) -> list[Design]:
        return [replace(d, rotations=1) if isinstance(d, PermutationDesign) else d for d in self.problem.designs]

    @property
    def _redraws_each(self) -> int:
        return 2 if self.problem.learned else 1

    def _least_runs(self, design: Design) -> int:
        """For one anchor in each order of each segment."""
        return self.problem.source.segment_count * design.orders * design.moves * self._redraws_each


def _worst(error: SurrogateError, per_output: Floats) -> float:
    return float(per_output[~error.heavy].max(initial=0))
