"""What an index gives for an input that has no effect."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from apportion.arrays import Bools, Floats, Ints
from apportion.methods.given_data.cross_fitting import Column, Reading, Split
from apportion.methods.given_data.delta import COARSEST, FINEST, Delta
from apportion.randomness import repeatable

Index = Callable[[Split, Column, Column], Reading]

_QUICK_CELLS, _QUICK_VISITS, _QUICK_ROWS = 50 * FINEST**2, 10**8, 4_000


@dataclass(frozen=True, eq=False)
class Given:
    """Distinct rows and their outputs.

    Attributes:
        rows: (rows, inputs).
        outputs: (rows, outputs).
        weights: one for each row.
        segments: each row's stretch, from 0. There are 8 or more, nearly independent of each other.
        categorical: which inputs have no order.
        clusters: each segment's unit of replication, if that is not the segment itself.
    """

    rows: Floats
    outputs: Floats
    weights: Floats
    segments: Ints
    categorical: Bools
    clusters: Ints | None = None

    @cached_property
    def split(self) -> Split:
        return Split(self.weights, self.segments)

    def input(self, index: int) -> Column:
        return Column(self.rows[:, index], self.weights, ordered=not self.categorical[index])

    def output(self, index: int) -> Column:
        return Column(self.outputs[:, index], self.weights)

    def pairs(self) -> Iterator[tuple[int, int, Column, Column]]:
        """Inputs are ranked a block at a time, which bounds the memory."""
        block = max(1, 2_000_000 // len(self.rows))
        for start in range(0, self.rows.shape[1], block):
            inputs = {i: self.input(i) for i in range(start, min(start + block, self.rows.shape[1]))}
            for j in range(self.outputs.shape[1]):
                y = self.output(j)
                yield from ((i, j, x, y) for i, x in inputs.items())


class Indices(NamedTuple):
    """Each is (inputs, outputs). The index lies between `floor` and `ceiling`, but for the sampling `error`."""

    centre: Floats
    floor: Floats
    ceiling: Floats
    error: Floats
    freedom: int

    @property
    def reach(self) -> Floats:
        return stdtrit(self.freedom, 0.975) * self.error

    def bounds(self) -> tuple[Floats, Floats, Floats]:
        """The estimates, and the ends of their 95% intervals."""
        return self.centre.clip(0, 1), (self.floor - self.reach).clip(0, 1), (self.ceiling + self.reach).clip(0, 1)


def estimate(index: Index, sample: Given, resamples: int, rng: np.random.Generator) -> Indices:
    """An index of every pair: NaN for a constant output, and otherwise 0 for a fixed input."""
    split = sample.split
    clusters = np.arange(len(split.masses)) if sample.clusters is None else sample.clusters
    count = int(clusters.max()) + 1
    shares = rng.multinomial(count, np.full(count, 1 / count), resamples)[:, clusters] * split.masses
    shares = shares / shares.sum(axis=1, keepdims=True)
    numbers = np.zeros((4, sample.rows.shape[1], sample.outputs.shape[1]))
    with repeatable():
        for i, j, x, y in sample.pairs():
            if y.constant:
                numbers[:, i, j] = np.nan
            elif not x.constant:
                found = index(split, x, y)
                error = (shares @ found.scores).std() * found.inflation * np.sqrt(count / (count - 1))
                numbers[:, i, j] = found.estimate, split.masses @ found.scores, found.ceiling, error
    return Indices(numbers[0], numbers[1], numbers[2], numbers[3], count - 1)


def delta_indices(
    rows: Floats, outputs: Floats, weights: Floats, segments: Ints, categorical: Bools, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Delta as a by-product of another study: estimate, low and high, each (inputs, outputs).

    The arguments are `Given`'s. With very many pairs it takes coarser bins and fewer rows, and wider intervals.
    """
    pairs = rows.shape[1] * outputs.shape[1]
    stride = -(-len(rows) // max(_QUICK_VISITS // pairs, _QUICK_ROWS))
    kept = np.argsort(segments, kind="stable")[::stride]
    sample = Given(rows[kept], outputs[kept], weights[kept], segments[kept], np.asarray(categorical))
    finest = int(np.clip(np.sqrt(_QUICK_CELLS / pairs), 2 * COARSEST, FINEST))
    return estimate(Delta(finest), sample, 1_000, rng).bounds()


_EXCEEDANCES = 5  # permutations above the level


def noise_column(index: Index, sample: Given, resamples: int, rng: np.random.Generator) -> Indices:
    """The index of one more input, standard normal and independent of everything."""
    noise = replace(sample, rows=rng.standard_normal((len(sample.rows), 1)), categorical=np.zeros(1, bool))
    return estimate(index, noise, resamples, rng)


def null_levels(index: Index, sample: Given, rate: float, rng: np.random.Generator, *, by_ranks: bool) -> Floats:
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
