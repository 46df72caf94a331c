"""PAWN: the Kolmogorov-Smirnov distance between the output's distribution and that within a slice of an input."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from apportion.arrays import Floats
from apportion.methods.given_data.cross_fitting import Column, Reading, Split, Table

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
        witness = (np.sign(widest) * (np.arange(len(levels)) <= furthest)).astype(np.float32)

        def read(witness: Floats) -> Reading:
            found = table.cross(witness)
            return found.reading(unseen=(len(levels) < len(y.levels)) * found.middle / _LEVELS)

        if self.statistic == "mean":
            return read(witness)
        witness *= np.divide(1, table.across, out=np.zeros_like(table.across), where=table.across > 1e-7)
        slices = np.arange(gaps.shape[1])[:, None]
        if self.statistic == "max":
            # The slice is chosen on the other rows too, or noise would pick it.
            return read(witness * (slices == (witness * gaps).max(axis=2, keepdims=True).argmax(axis=1, keepdims=True)))
        each = sorted((read(witness * (slices == k)) for k in slices), key=lambda reading: reading.estimate)
        middle = each[(len(each) - 1) // 2 : len(each) // 2 + 1]
        return Reading(*(np.mean(parts, axis=0) for parts in zip(*middle, strict=True)))
