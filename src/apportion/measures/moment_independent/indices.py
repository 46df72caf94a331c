"""Every input against every output, with intervals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from apportion.arrays import Bools, Floats, Ints
from apportion.measures.moment_independent.axes import Column
from apportion.measures.moment_independent.borgonovo import COARSEST, FINEST, Delta
from apportion.measures.moment_independent.split import Reading, Split
from apportion.randomness import repeatable

Index = Callable[[Split, Column, Column], Reading]

_QUICK_CELLS, _QUICK_VISITS, _QUICK_ROWS = 50 * FINEST**2, 10**8, 4_000


@dataclass(frozen=True, eq=False)
class Sample:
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


def estimate(index: Index, sample: Sample, resamples: int, rng: np.random.Generator) -> Indices:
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

    The arguments are `Sample`'s. With very many pairs it takes coarser bins and fewer rows, and wider intervals.
    """
    pairs = rows.shape[1] * outputs.shape[1]
    stride = -(-len(rows) // max(_QUICK_VISITS // pairs, _QUICK_ROWS))
    kept = np.argsort(segments, kind="stable")[::stride]
    sample = Sample(rows[kept], outputs[kept], weights[kept], segments[kept], np.asarray(categorical))
    finest = int(np.clip(np.sqrt(_QUICK_CELLS / pairs), 2 * COARSEST, FINEST))
    return estimate(Delta(finest), sample, 1_000, rng).bounds()
