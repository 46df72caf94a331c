"""What a surrogate is, and how one is chosen for each output."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.draws.sample import Sample

_WORTH_CHANGING = 0.5  # a later kind is costlier to integrate, so it must leave no more than this share of the error
_MARGIN = 0.05  # of the predictions' range


@dataclass(frozen=True, eq=False)
class Scaling:
    """How the `live` outputs, which vary, are standardised."""

    live: Bools
    centre: Floats
    spread: Floats

    @staticmethod
    def from_runs(values: Floats, live: Bools) -> "Scaling":
        size = np.abs(values[:, live]).max(axis=0)
        unit = values[:, live] / size  # so that squares neither overflow nor vanish
        return Scaling(live, unit.mean(axis=0) * size, unit.std(axis=0) * size)

    @property
    def variation(self) -> Floats:
        """Each output's standard deviation over its mean, which tells a fitter where its zero lies."""
        return self.spread / np.where(np.abs(self.centre) > 1e-6 * self.spread, self.centre, 1e-6 * self.spread)

    def standardised(self, outputs: Floats) -> Floats:
        return (outputs[..., self.live] - self.centre) / self.spread


class Surrogate(Protocol):
    """Predicts standardised outputs."""

    @property
    def errors(self) -> Floats:
        """Each output's mean squared error on runs that it was not fitted to."""

    @property
    def work(self) -> int:
        """Roughly the operations that one prediction takes."""

    def __call__(self, rows: Floats) -> Floats:
        """From (..., inputs) to (..., outputs)."""


Fitter = Callable[[Sample, Sample, np.random.Generator], Surrogate]
"""Takes the training runs and the held-out runs, whose `values` are standardised outputs."""


@dataclass(frozen=True, eq=False)
class Chosen:
    """Output k is predicted by `members[picks[k]]`."""

    members: tuple[Surrogate, ...]
    picks: Ints

    @property
    def errors(self) -> Floats:
        return np.choose(self.picks, [member.errors for member in self.members])

    @property
    def work(self) -> int:
        return sum(member.work for member in self.members)

    def __call__(self, rows: Floats) -> Floats:
        values = [member(rows) for member in self.members]
        return values[0] if len(values) == 1 else np.choose(self.picks, values)


def choose_surrogate(
    fitters: Iterable[Fitter], training: Sample, held_out: Sample, tolerance: float, rng: np.random.Generator
) -> Chosen:
    """Try the `fitters` in order, the cheapest first, until no output's error exceeds `tolerance`."""
    members: list[Surrogate] = []
    errors, picks = np.full(training.values.shape[1], np.inf), np.zeros(training.values.shape[1], int)
    for fitter in fitters:
        members.append(fitter(training, held_out, rng))
        better = members[-1].errors < _WORTH_CHANGING * errors
        errors[better], picks[better] = members[-1].errors[better], len(members) - 1
        if errors.max() <= tolerance:
            break
    used, picks = np.unique(picks, return_inverse=True)
    return Chosen(tuple(members[k] for k in used), picks)


@dataclass(frozen=True, eq=False)
class Confined:
    """A surrogate whose predictions stop at `low` and `high`, so that a stray row cannot swamp a variance."""

    surrogate: Surrogate
    low: Floats
    high: Floats

    @classmethod
    def to(cls, surrogate: Surrogate, rows: Floats) -> "Confined":
        """The same at `rows`, but with no prediction much beyond those that it makes there."""
        values = surrogate(rows)
        margin = _MARGIN * np.ptp(values, axis=0)
        return cls(surrogate, values.min(axis=0) - margin, values.max(axis=0) + margin)

    @property
    def errors(self) -> Floats:
        return self.surrogate.errors

    @property
    def work(self) -> int:
        return self.surrogate.work

    def __call__(self, rows: Floats) -> Floats:
        values = self.surrogate(rows)
        return np.minimum(np.maximum(values, self.low, out=values), self.high, out=values)
