"""Distributions of one input, tabulated from a density that is known up to a constant."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from apportion.arrays import Bools, Floats, Ints

POINTS = 24
_NEGLIGIBLE = 10.0  # in the log density, below its peak
_MOST_ZOOMS = 8
_FURTHEST_SCORE = 6.0


@dataclass(frozen=True, eq=False)
class Tabulated:
    """For each row, a log density that is linear between `POINTS` even steps from `low` to `high`."""

    low: Floats
    high: Floats
    logs: Floats

    @classmethod
    def of(cls, log_density: Callable[[Ints, Floats], Floats], low: Floats, high: Floats) -> "Tabulated":
        """Zoom in from these bounds until the grid spans the mass alone.

        `log_density(rows, values)` is given values of shape (POINTS, rows).
        """
        low, high, logs = low.astype(float), high.astype(float), np.empty((POINTS, len(low)))
        rows = np.arange(len(low))
        for zoom in range(_MOST_ZOOMS):
            step = (high[rows] - low[rows]) / (POINTS - 1)
            found = np.maximum(log_density(rows, low[rows] + step * np.arange(POINTS)[:, None]), -1e30)
            logs[:, rows] = found = found - found.max(axis=0)
            held = found > -_NEGLIGIBLE
            first = np.maximum(held.argmax(axis=0) - 1, 0)
            last = np.minimum(POINTS - held[::-1].argmax(axis=0), POINTS - 1)
            coarse = last - first < POINTS // 2
            if zoom == _MOST_ZOOMS - 1 or not coarse.any():
                break
            rows = rows[coarse]
            low[rows], high[rows] = (low[rows] + (end * step)[coarse] for end in (first, last))
        return cls(low, high, np.maximum(logs, -50))

    @property
    def too_coarse(self) -> Bools:
        """The rows with a peak that is narrower than half a step."""
        peaks, rows = self.logs.argmax(axis=0).clip(1, POINTS - 2), np.arange(len(self.low))
        return np.diff(self.logs, 2, axis=0)[peaks - 1, rows] < -(2**2)

    def quantiles(self, scores: Floats) -> Floats:
        """The values at normal `scores`, whose last axis holds the rows."""
        below, rises = self._cells()
        level, rows = ndtr(scores.astype(float).clip(-_FURTHEST_SCORE, _FURTHEST_SCORE)), np.arange(len(self.low))
        cell = (below[1:-1] < level[..., None, :]).sum(axis=-2)
        share = (level - below[cell, rows]) / np.maximum(below[cell + 1, rows] - below[cell, rows], 1e-300)
        within = np.log1p(share.clip(0, 1 - 1e-15) * np.expm1(rises[cell, rows])) / rises[cell, rows]
        return self.low + (cell + within) * (self.high - self.low) / (POINTS - 1)

    def scores(self, values: Floats) -> Floats:
        """The inverse of `quantiles`."""
        below, rises = self._cells()
        place = ((values - self.low) / (self.high - self.low)).clip(0, 1 - 1e-12) * (POINTS - 1)
        cell, rows = place.astype(int), np.arange(len(self.low))
        share = np.expm1((place - cell) * rises[cell, rows]) / np.expm1(rises[cell, rows])
        level = below[cell, rows] + share * (below[cell + 1, rows] - below[cell, rows])
        return ndtri(level.clip(ndtr(-_FURTHEST_SCORE), ndtr(_FURTHEST_SCORE)))

    def _cells(self) -> tuple[Floats, Floats]:
        """The probability below each point, and the rise of the log density over each cell."""
        rises = np.diff(self.logs, axis=0)
        rises[np.abs(rises) < 1e-9] = 1e-9
        below = np.zeros_like(self.logs)
        np.cumsum(np.exp(self.logs[:-1]) * np.expm1(rises) / rises, axis=0, out=below[1:])
        return below / below[-1], rises
