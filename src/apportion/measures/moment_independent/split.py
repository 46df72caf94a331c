"""Finding a pattern on some rows and measuring it on the others."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws.evidence import FOLDS
from apportion.measures.moment_independent.axes import Axis


class Split:
    """Weighted rows in nearly independent segments. Consecutive segments share a fold, so few neighbours are parted."""

    def __init__(self, weights: Floats, segments: Ints) -> None:
        self.weights = weights / weights.sum()
        self.segments = np.unique(segments, return_inverse=True)[1]
        self.masses = np.bincount(self.segments, self.weights)
        self.folds = (self.segments * min(FOLDS, len(self.masses)) // len(self.masses)).astype(np.int32)

    @cached_property
    def effective(self) -> float:
        return float(1 / np.square(self.weights).sum())

    def by_segment(self, x: Axis, y: Axis) -> Floats:
        """The weight in each segment, bin of `x` and bin of `y`."""
        cells = (self.segments * len(x) + x.bins) * len(y) + y.bins
        table = np.bincount(cells, self.weights, len(self.masses) * len(x) * len(y))
        return table.astype(float, copy=False).reshape(-1, len(x), len(y))

    def pseudovalues(self, whole: float, without: Floats) -> Floats:
        """The jackknife's estimate from each segment, given a statistic of all the rows and of all but that segment."""
        return (whole - (1 - self.masses) * without) / self.masses

    def summary(self, scores: Floats) -> tuple[float, float]:
        """The mean of the segments' scores, and its standard error."""
        mean = float(self.masses @ scores)
        return mean, float(np.sqrt(self.masses @ (scores - mean) ** 2 / (len(scores) - 1)))


class Reading(NamedTuple):
    """What one input and one output show.

    Attributes:
        scores: each segment's own estimate. Their weighted mean errs low, if at all.
        estimate: the best estimate.
        ceiling: an estimate that errs high.
        inflation: of the scores' standard error, for the dependence between them.
    """

    scores: Floats
    estimate: float
    ceiling: float
    inflation: float = 1.0


class Crossed(NamedTuple):
    """A witness measured on rows that it never saw (`scores`, `held_out`), and on those it was found on (`fitted`)."""

    scores: Floats
    held_out: float
    fitted: float
    error: float

    @property
    def middle(self) -> float:
        return (self.held_out + self.fitted) / 2

    def reading(self, likely: float = 0.0, unseen: float = 0.0) -> Reading:
        """The bins are thought to hide about `likely`, and at most `unseen`.

        A clear pattern loses about as much on new rows as it gains on its own, less what choosing the best pattern won
        back. Noise gains on its own rows and loses nothing, and then the held-out value is right as it stands.
        """
        gap = max(self.fitted - self.held_out, 0.0)
        clarity = max(self.held_out, 0.0) ** 2 / (self.held_out**2 + gap**2 + self.error**2 + 1e-30)
        estimate = self.held_out + clarity * (gap / 3 + likely)
        # Each fold is also in the others' training rows. For pure noise that doubles the variance.
        return Reading(self.scores, estimate, self.held_out + gap + unseen, np.sqrt(2 - clarity**2))


class Table:
    """The weight in each fold, bin of an input and bin of an output.

    A witness is a function g of the two bins, one for each fold and chosen without it. Its value is E g(X, Y), less
    what that would be if X and Y were independent.
    """

    def __init__(self, split: Split, x: Axis, y: Axis) -> None:
        self._split, shape = split, (int(split.folds.max()) + 1, len(x), len(y))
        self._cells = ((split.folds * len(x) + x.bins) * len(y) + y.bins).astype(np.intp)
        own = np.bincount(self._cells, split.weights, shape[0] * len(x) * len(y)).reshape(shape).astype(np.float32)
        shares = own.sum(axis=(1, 2), keepdims=True)
        seen = (own.sum(axis=0) - own) / (1 - shares)
        self.across, self.down = seen.sum(axis=2, keepdims=True), seen.sum(axis=1, keepdims=True)
        self.excess = seen - self.across * self.down  # over independence, in the other folds
        expected = own.sum(axis=2, keepdims=True) * self.down
        expected += self.across * (own.sum(axis=1, keepdims=True) - shares * self.down)
        self.own_excess, self._shares = own - expected, shares

    def held_out(self, witnesses: Floats) -> Floats:
        """The value of each of several witnesses, on the rows that it never saw."""
        return witnesses.reshape(len(witnesses), -1) @ self.own_excess.ravel()

    def cross(self, witness: Floats) -> Crossed:
        split, fitted = self._split, float(np.vdot(witness, self.excess * self._shares))
        # Centred on both margins, a witness has mean 0 under independence, and its spread allows for their errors.
        witness = witness - witness @ self.down.mT
        witness -= self.across.mT @ witness
        scores = np.bincount(split.segments, split.weights * witness.ravel().take(self._cells)) / split.masses
        held_out, error = split.summary(scores)
        return Crossed(scores, held_out, fitted, error)
