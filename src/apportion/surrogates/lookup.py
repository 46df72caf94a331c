"""Main effects too fine for a smooth basis, such as a season within years or one value for each of many levels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from apportion.arrays import Floats

_BINS = (24, 48, 96, 192, 384, 768)
_CLEAR = 4.5  # standard errors
_WORTHWHILE = 0.02  # of the residuals' variance
_MOST_TARGETS = 8
_MOST_ROWS = 30_000


@dataclass(frozen=True, eq=False)
class Lookup:
    """Curves through `values`, which are (features, knots), as functions of one input."""

    column: int
    knots: Floats
    values: Floats

    def __len__(self) -> int:
        return len(self.values)

    def __call__(self, rows: Floats) -> Floats:
        return np.array([np.interp(rows[:, self.column], self.knots, own) for own in self.values], np.float32)


def lookups(rows: Floats, residuals: Floats) -> Iterator[Lookup]:
    """One for each input along which neighbouring rows share their residuals."""
    rows, residuals = rows[:_MOST_ROWS], residuals[:_MOST_ROWS].astype(float)
    if residuals.shape[1] > _MOST_TARGETS:
        residuals = residuals @ np.linalg.svd(residuals[:2_000], full_matrices=False)[2][:_MOST_TARGETS].T
    residuals = residuals - residuals.mean(axis=0)
    # Ties are shuffled, or they would keep their order along a chain and share its memory.
    mixed = np.random.default_rng(0).permutation(len(rows))
    for column in range(rows.shape[1]):
        order = mixed[np.argsort(rows[mixed, column], kind="stable")]
        own = residuals[order]
        products = own[1:] * own[:-1]
        least = np.maximum(_CLEAR * np.linalg.norm(products, axis=0), _WORTHWHILE * np.square(own).sum(axis=0))
        if (shared := products.sum(axis=0) > least).any():
            lookup = _finest(column, rows[order, column], own[:, shared])
            residuals[:, shared] -= lookup(rows).T
            yield lookup


def _finest(column: int, places: Floats, values: Floats) -> Lookup:
    """With the bins from which every other row best predicts the rest. `places` are sorted."""

    def fitted(bins: int, part: slice) -> Lookup:
        x, y = places[part], values[part]
        levels, starts = np.unique(x, return_index=True)
        if len(levels) > bins:
            starts = np.unique(np.searchsorted(x, x[np.arange(bins) * len(x) // bins]))
        sizes = np.diff(starts, append=len(x))
        return Lookup(0, np.add.reduceat(x, starts) / sizes, np.add.reduceat(y, starts).T / sizes)

    def error(bins: int) -> float:
        return float(np.square(fitted(bins, slice(0, None, 2))(places[1::2, None]).T - values[1::2]).sum())

    best = fitted(min(_BINS, key=error), slice(None))
    return Lookup(column, best.knots, best.values)
