"""One column's ranks, cut into bins of about equal weight. Tied values always share a bin."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy.special import ndtri

from apportion.arrays import Bools, Floats, Ints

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
