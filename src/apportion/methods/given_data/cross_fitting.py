"""Finding a pattern on some rows and measuring it on the others."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from apportion.arrays import Bools, Floats, Ints
from apportion.draws.sample import FOLDS

_WIDEST = 0.25


@dataclass(frozen=True, eq=False)
class Axis:
    """`bins` holds each row's bin, and `masses` each bin's share of the weight. No bin is empty.

    It has `widths` smoothers, each half as wide as the one before. The last is a third of a bin.
    """

    bins: Ints
    masses: Floats
    widths: int = 1

    def __len__(self) -> int:
        return len(self.masses)

    def smoothers(self, widths: range) -> Floats:
        """(widths, bins, bins)."""
        if self.widths == 1:
            return np.eye(len(self), dtype=np.float32)[None]
        return _smoothers(self.masses.tobytes(), widths)


class Column:
    """An input or an output. NaN counts as one more value, above the rest."""

    def __init__(self, values: Floats, weights: Floats, *, ordered: bool = True) -> None:
        self.levels, self._level = np.unique(values, return_inverse=True)
        self.masses, self._ordered = np.bincount(self._level, weights) / weights.sum(), ordered
        self._axes: dict[int, Axis] = {}
        self._offset = 0

    @property
    def constant(self) -> bool:
        return len(self.levels) == 1

    @cached_property
    def ranks(self) -> Floats:
        """Of each distinct value, from 0 to 1."""
        return _middles(self.masses)

    @cached_property
    def persistence(self) -> float:
        """About how many successive rows are worth one, by the lag-one correlation of their places or their spreads."""
        places = self.ranks[self._level] - 0.5
        series = [part - part.mean() for part in (places, np.abs(places))]
        correlation = min(0.999, max(0.0, *(part[1:] @ part[:-1] / (part @ part + 1e-9) for part in series)))
        return (1 + correlation) / (1 - correlation)

    def slid(self, offset: int) -> Self:
        """The same values, moved round the rows: as autocorrelated as before, and independent of every other column."""
        moved = copy(self)
        moved._offset = offset
        return moved

    def axis(self, count: int) -> Axis:
        """About `count` bins. A value that would fill half a bin has one to itself, and so has every category."""
        if count not in self._axes:
            alone = (self.masses * count > 0.5) | (not self._ordered or len(self.levels) <= count)
            between = (np.diff((self.ranks * count).astype(int)) > 0) | alone[1:] | alone[:-1]
            smooth = self._ordered and len(self.levels) > 2
            self._axes[count] = self.cut(between, 1 + smooth * round(np.log2(count)))
        axis = self._axes[count]
        return Axis(np.roll(axis.bins, self._offset), axis.masses, axis.widths) if self._offset else axis

    def cut(self, between: Bools, widths: int = 1) -> Axis:
        """Bins that end wherever `between` marks the gap between two successive values."""
        bins = np.concatenate([[0], np.cumsum(between)]).astype(np.int32)
        return Axis(bins[self._level], np.bincount(bins, self.masses).astype(float), widths)


def normal_scores(ranks: Floats) -> Floats:
    return ndtri(ranks.clip(1e-9, 1 - 1e-9))


def _middles(masses: Floats) -> Floats:
    return np.cumsum(masses) - masses / 2


@lru_cache(maxsize=64)
def _smoothers(masses: bytes, widths: range) -> Floats:
    ranks = _middles(np.frombuffer(masses))
    # Normal scores stretch the corners, where dependence gathers; ranks keep the tails from being too sparse.
    places = 0.3 * ranks + 0.2 * normal_scores(ranks)
    squares = np.square((places[:, None] - places) * 2.0 ** np.array(widths)[:, None, None] / _WIDEST, dtype=np.float32)
    return np.exp(-np.minimum(squares, 36) / 2) * (squares < 36)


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

    def fitted(self, witnesses: Floats) -> Floats:
        """The value of each, on the rows that it was found on."""
        return witnesses.reshape(len(witnesses), -1) @ (self.excess * self._shares).ravel()

    def cross(self, witness: Floats) -> Crossed:
        split, fitted = self._split, float(self.fitted(witness[None])[0])
        # Centred on both margins, a witness has mean 0 under independence, and its spread allows for their errors.
        witness = witness - witness @ self.down.mT
        witness -= self.across.mT @ witness
        scores = np.bincount(split.segments, split.weights * witness.ravel().take(self._cells)) / split.masses
        held_out, error = split.summary(scores)
        return Crossed(scores, held_out, fitted, error)
