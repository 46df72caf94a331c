"""Passing from the emulator's indices to those that held-out runs correct, as a budget grows.

With the fewest runs that can hold some out, the correction is far noisier than a good emulator is wrong. So the two are
averaged, with a weight on the emulator that falls to nothing by four times that many runs.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from apportion.arrays import Bools, Floats
from apportion.intervals import Interval
from apportion.methods.variance.emulation import Emulation
from apportion.methods.variance.emulator_planning import EmulatorRuns
from apportion.methods.variance.indices import Estimation
from apportion.methods.variance.planning import fewest_points
from apportion.methods.variance.problem import Problem
from apportion.methods.variance.sampler_choice import SamplerChoice

_SPAN = 4


@dataclass(frozen=True, eq=False)
class Handover(Estimation):
    emulation: Emulation
    weight: float

    @classmethod
    def of(cls, held_out: Estimation) -> Estimation:
        """`held_out` itself, unless its own runs found a Gaussian process to be the best surrogate."""
        error, log, problem = held_out.assessment, held_out.log, held_out.assessment.problem
        runs, least = EmulatorRuns(problem, log), fewest_points(len(problem.joint.names))
        weight = min(1, 1 - np.log(max(log.runs, 1) / least) / np.log(_SPAN))
        plain = problem.has_model and problem.settings.estimator is None and not (log.failed or error.stochastic.any())
        if weight <= 0 or not plain or not error.fit.by_process or (emulator := runs.fit()) is None:
            return held_out
        if not np.array_equal(emulator.scaling.live, error.fit.live):
            return held_out
        return cls(log, error, held_out.choice, Emulation.of(runs, emulator, held_out.choice), float(weight))

    @property
    def surrogate_text(self) -> str:
        return (
            f"{super().surrogate_text} Where a Gaussian process of all the runs gave narrower intervals from its "
            f"posterior, its estimates and limits were averaged in, with a weight of {self.weight:.2f}."
        )

    def regrouped(self, problem: Problem, choice: SamplerChoice) -> Estimation:
        emulation = self.emulation.regrouped(problem, choice)
        assert isinstance(emulation, Emulation)
        own = Estimation(self.log, self.assessment, self.choice).regrouped(problem, choice)
        return Handover(own.log, own.assessment, choice, emulation, self.weight)

    def _intervals(self, pooled: Callable[[Floats], Floats], noisy: Bools) -> dict[str, Interval]:
        found, emulated = super()._intervals(pooled, noisy), self.emulation._intervals(pooled, noisy)
        for name in found.keys() - {"unexplained"}:
            own, other = np.stack(found[name]), np.stack(emulated[name])
            narrower = (other[2] - other[1]).max(axis=0) < (own[2] - own[1]).max(axis=0)
            found[name] = Interval(*(own + self.weight * narrower * (other - own)))
        return found
