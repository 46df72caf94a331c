"""One column's ranks, cut into bins of about equal weight. Tied values always share a bin."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from apportion.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Axis:
    """`bins` holds each row's bin, and `masses` each bin's share of the weight. No bin is empty."""

    bins: Ints
    masses: Floats
    ordered: bool

    def __len__(self) -> int:
        return len(self.masses)

    @cached_property
    def waves(self) -> Floats:
        """Functions of the bins, the smoothest first, with mean 0, variance 1 and no correlation: (bins, bins - 1)."""
        # Rounding lets all columns without ties share one decomposition.
        sizes = np.exp2(np.round(np.log2(self.masses * len(self))))
        return _waves(tuple(sizes / sizes.sum()))


class Column:
    """An input or an output. NaN counts as one more value, above the rest."""

    def __init__(self, values: Floats, weights: Floats, *, ordered: bool = True) -> None:
        self.levels, self._level = np.unique(values, return_inverse=True)
        self.masses, self.ordered = np.bincount(self._level, weights) / weights.sum(), ordered
        self._axes: dict[int, Axis] = {}

    @property
    def constant(self) -> bool:
        return len(self.levels) == 1

    @cached_property
    def ranks(self) -> Floats:
        """Of each distinct value, from 0 to 1."""
        return np.cumsum(self.masses) - self.masses / 2

    def at_rows(self, per_level: Floats) -> Floats:
        return per_level[self._level]

    def axis(self, count: int) -> Axis:
        """About `count` bins. A value that would fill half a bin has one to itself, and so has every category."""
        if count not in self._axes:
            alone = (self.masses * count > 0.5) | (not self.ordered or len(self.levels) <= count)
            self._axes[count] = self.cut((np.diff((self.ranks * count).astype(int)) > 0) | alone[1:] | alone[:-1])
        return self._axes[count]

    def cut(self, between: np.ndarray) -> Axis:
        """Bins that end wherever `between` marks the gap between two successive values."""
        bins = np.concatenate([[0], np.cumsum(between)]).astype(np.int32)
        return Axis(bins[self._level], np.bincount(bins, self.masses), self.ordered)


@lru_cache(maxsize=64)
def _waves(sizes: tuple[float, ...]) -> Floats:
    """The modes of diffusion along the bins: cosines if the bins are equal, and still orthonormal if not."""
    masses = np.array(sizes)
    steps = np.diff(np.diag(masses**-0.5), axis=0) / np.sqrt(masses[1:] + masses[:-1])[:, None]
    return (np.linalg.eigh(steps.T @ steps)[1][:, 1:] / np.sqrt(masses)[:, None]).astype(np.float32)
