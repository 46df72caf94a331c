"""The rounds of a double-loop estimator: a few single rows to assess the outputs, then true runs at every redraw."""

import numpy as np

from apportion.errors import InputError
from apportion.methods.variance.double_loop import Estimator
from apportion.methods.variance.planning import Planner
from apportion.methods.variance.runs import Batch, RedrawRuns
from apportion.methods.variance.surrogate_error import SurrogateError

_RUNS_UNASKED = 100_000
_MOST_ROUND_VALUES = 2**22
_RUNS_PER_SINGLE_ROW = 10  # the estimator itself should get nearly all of a budget


class DoubleLoopPlanner(Planner):
    """A unit is one permutation, or one outer sample of every subset."""

    def require_budget(self) -> None:
        super().require_budget()
        estimator, least = self._estimator, self._estimator.least_units(self.problem.players)
        if estimator.units is not None and estimator.units < least:
            raise InputError(f"{estimator} is too few for these inputs. Use at least {least}.")
        if self.problem.learned and estimator.inner < 3:
            raise InputError("With draws, `inner` must be at least 3: one real draw and two redraws.")

    def next_round(self) -> list[Batch]:
        if (error := self.assess()) is None:
            return []
        if not (units := self._units_left(error)):
            return self._repeats(error)
        problem, sampler, rng = self.problem, self.choose().whole, self._rng
        most = _MOST_ROUND_VALUES // (self._unit_runs * (len(problem.joint.names) + len(error.fit.live)))
        design, count = self._estimator.design(problem.players, min(units, max(1, most)))
        anchors, noise_shape = problem.source.anchors(sampler, rng), (self._estimator.inner - 1, sampler.noise_size)
        return [self._redrawn(design, anchors.independent_batch(design, count, noise_shape, rng))]

    def _record_redraws(self, runs: RedrawRuns) -> None:
        problem, log, error = self.problem, self.log, self.assess()
        assert error is not None
        units = runs.wanted.size // self._unit_runs
        values = error.fit.standardised(runs.outputs)
        missing = np.isnan(values).any(axis=-1)
        values[missing] = error.fit.surrogate(runs.rows[missing])
        sums = units * runs.sums(self._estimator.design(problem.players, units)[0], values, exact=not problem.learned)
        log.double_loop_sums = sums if log.double_loop_sums is None else log.double_loop_sums + sums
        log.double_loop_units += units

    @property
    def _estimator(self) -> Estimator:
        assert self.problem.settings.estimator is not None
        return self.problem.settings.estimator

    @property
    def _unit_runs(self) -> int:
        """For one unit in every segment."""
        return self.problem.source.segment_count * self._estimator.unit_runs(self.problem.players)

    @property
    def _least_units(self) -> int:
        """In each segment."""
        units = self._estimator.units or self._estimator.least_units(self.problem.players)
        return -(-units // self.problem.source.segment_count)

    @property
    def _least_budget(self) -> int:
        return self._fewest_points + self._least_units * self._unit_runs

    def _first_of(self, budget: int, count: int) -> int:
        spare = budget - self._least_units * self._unit_runs
        return min(count, max(budget // _RUNS_PER_SINGLE_ROW, self._fewest_points), spare)

    def _units_left(self, error: SurrogateError) -> int:
        needed = max(0, self._least_units - self.log.double_loop_units)
        if self._estimator.units is not None:
            return needed
        room = (self.problem.settings.budget or _RUNS_UNASKED) - self.log.runs
        return max((room - len(error.held_out) * int(error.stochastic.any())) // self._unit_runs, needed)
