"""What an index gives for an input that has no effect."""

from collections.abc import Hashable
from dataclasses import replace
from math import ceil

import numpy as np

from apportion.arrays import Floats
from apportion.measures.moment_independent.axes import Column
from apportion.measures.moment_independent.borgonovo import COARSEST
from apportion.measures.moment_independent.indices import Index, Indices, Sample, estimate
from apportion.randomness import repeatable

_EXCEEDANCES = 5  # permutations above the level


def noise_column(index: Index, sample: Sample, resamples: int, rng: np.random.Generator) -> Indices:
    """The index of one more input, standard normal and independent of everything."""
    noise = replace(sample, rows=rng.standard_normal((len(sample.rows), 1)), categorical=np.zeros(1, bool))
    return estimate(index, noise, resamples, rng)


def null_levels(index: Index, sample: Sample, rate: float, rng: np.random.Generator, *, by_ranks: bool) -> Floats:
    """For each output, the value that an input with no effect exceeds with a probability of at most `rate`.

    Inputs are slid round the rows, which must be in the order of their chains. Unlike a shuffle, that keeps their
    autocorrelation. The slowest input with ties and the slowest without stand for all. If the index goes `by_ranks`,
    outputs with like ties and like autocorrelation share a level too.
    """
    slowest: dict[bool, Column] = {}
    for x in map(sample.input, range(sample.rows.shape[1])):
        tied = len(x.axis(COARSEST)) < COARSEST * 3 // 4
        if not x.constant and (tied not in slowest or x.persistence > slowest[tied].persistence):
            slowest[tied] = x
    size, count = len(sample.rows), ceil(_EXCEEDANCES / rate) - 1
    offsets = rng.integers(size // 16, size - size // 16, count).tolist()

    def level(x: Column, y: Column) -> float:
        return sorted(index(sample.split, x.slid(offset), y).estimate for offset in offsets)[-_EXCEEDANCES]

    levels, known = np.full(sample.outputs.shape[1], np.nan), {}
    with repeatable():
        for j, y in enumerate(map(sample.output, range(len(levels)))):
            if not y.constant:
                kind = _kind(y) if by_ranks else j
                if kind not in known:
                    known[kind] = max([0.0, *(level(x, y) for x in slowest.values())])
                levels[j] = known[kind]
    return levels


def _kind(y: Column) -> Hashable:
    masses = y.axis(COARSEST).masses
    variety = max(1 - float(masses @ masses), 1e-12)
    return round(np.log2(len(masses))), round(4 * np.log2(variety)), round(3 * np.log2(y.persistence))
