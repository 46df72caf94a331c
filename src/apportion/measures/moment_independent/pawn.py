"""PAWN: the Kolmogorov-Smirnov distance between the output's distribution and that within a slice of an input."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from apportion.arrays import Floats
from apportion.measures.moment_independent.axes import Column
from apportion.measures.moment_independent.split import Reading, Split, Table

Statistic = Literal["mean", "median", "max"]

_LEVELS = 256


@dataclass(frozen=True)
class Pawn:
    """Some rows say where in each slice the distributions are furthest apart, and the others how far."""

    slices: int
    statistic: Statistic

    def __call__(self, split: Split, x: Column, y: Column) -> Reading:
        levels = y.axis(_LEVELS)
        table = Table(split, x.axis(self.slices), levels)
        gaps = table.excess.cumsum(axis=2)
        furthest = np.abs(gaps).argmax(axis=2, keepdims=True)
        widest = np.take_along_axis(gaps, furthest, axis=2)
        witness = np.sign(widest) * (np.arange(len(levels)) <= furthest) * self._emphasis(np.abs(widest), table.across)
        found = table.cross(witness.astype(np.float32))
        return found.reading(unseen=(len(levels) < len(y.levels)) * found.middle / _LEVELS)

    def _emphasis(self, gaps: Floats, masses: Floats) -> Floats | float:
        """The factor on each slice that turns a weighted mean over the slices into the statistic."""
        if self.statistic == "mean":
            return 1.0
        inverse = np.divide(1, masses, out=np.zeros_like(masses), where=masses > 1e-7)
        places, last = (gaps * inverse).argsort(axis=1).argsort(axis=1), gaps.shape[1] - 1
        chosen = places == last if self.statistic == "max" else np.abs(places - last / 2) < 1
        return inverse * chosen / chosen.sum(axis=1, keepdims=True)
