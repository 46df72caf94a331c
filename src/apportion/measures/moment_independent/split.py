"""Finding a pattern on some rows and measuring it on the others."""

from collections.abc import Callable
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

    def tables(self, x: Axis, y: Axis, parts: Ints) -> tuple[Floats, Ints]:
        """The weight in each part, bin of `x` and bin of `y`; and the flat position of each row there."""
        cells = ((parts * len(x) + x.bins) * len(y) + y.bins).astype(np.intp)
        shape = (int(parts.max()) + 1, len(x), len(y))
        return np.bincount(cells, self.weights, shape[0] * len(x) * len(y)).reshape(shape), cells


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

    def reading(self, unseen: float = 0.0) -> Reading:
        """`unseen` is the most that the bins are thought to hide.

        A clear pattern loses as much on new rows as it gains on its own, so the truth lies midway. A pattern that is
        only noise gains on its own rows and loses nothing, and then the held-out value is right as it stands.
        """
        gap = max(self.fitted - self.held_out, 0.0)
        clarity = max(self.held_out, 0.0) ** 2 / (self.held_out**2 + gap**2 + self.error**2 + 1e-30)
        estimate = self.held_out + clarity * (gap + unseen) / 2
        # Each fold is also in the others' training rows. For pure noise that doubles the variance.
        return Reading(self.scores, estimate, self.held_out + gap + unseen, np.sqrt(2 - clarity**2))


def cross_fit(split: Split, x: Axis, y: Axis, find: Callable[[Floats], Floats]) -> Crossed:
    """Measure E g(X, Y), less its value if X and Y were independent, for a witness g that `find` chooses.

    `find` takes the folds' tables and returns, for each fold, a g that was chosen without it.
    """
    tables, cells = split.tables(x, y, split.folds)
    tables = tables.astype(np.float32)
    witness = find(tables)
    rest = 1 - tables.sum(axis=(1, 2))[:, None]
    across, down = (others(margin) / rest for margin in (tables.sum(axis=2), tables.sum(axis=1)))
    # Centred on both margins, the witness has mean 0 under independence, and its mean allows for their errors.
    witness -= witness @ down[:, :, None]
    witness -= across[:, None, :] @ witness
    scores = np.bincount(split.segments, split.weights * witness.ravel().take(cells)) / split.masses
    held_out = float(split.masses @ scores)
    on_all = witness.reshape(len(tables), -1) @ tables.sum(axis=0).ravel()
    fitted = float((on_all.sum() - held_out) / rest.sum())
    error = float(np.sqrt(split.masses @ (scores - held_out) ** 2 / (len(scores) - 1)))
    return Crossed(scores, held_out, fitted, error)


def others(per_fold: Floats) -> Floats:
    """For each fold, the sum over the other folds."""
    return per_fold.sum(axis=0) - per_fold
