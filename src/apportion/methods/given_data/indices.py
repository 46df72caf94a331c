"""An index of every input and output, with its interval, and the level that an input with no effect reaches."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from apportion.arrays import Bools, Floats, Ints
from apportion.draws.sample import Sample
from apportion.intervals import Interval
from apportion.methods.given_data.cross_fitting import Column, Reading, Split
from apportion.methods.given_data.delta import COARSEST, FINEST, Delta
from apportion.randomness import repeatable

Index = Callable[[Split, Column, Column], Reading]

_QUICK_CELLS, _QUICK_VISITS, _QUICK_ROWS = 50 * FINEST**2, 10**8, 4_000
_EXCEEDANCES = 5  # permutations above the level


@dataclass(frozen=True, eq=False)
class Ranked:
    """A sample's columns, ranked on demand. It has 8 or more segments. The `categorical` inputs have no order."""

    sample: Sample
    categorical: Bools

    @cached_property
    def split(self) -> Split:
        return Split(self.sample.weights, self.sample.segments)

    def input(self, index: int) -> Column:
        return Column(self.sample.rows[:, index], self.sample.weights, ordered=not self.categorical[index])

    def output(self, index: int) -> Column:
        return Column(self.sample.values[:, index], self.sample.weights)

    def pairs(self) -> Iterator[tuple[int, int, Column, Column]]:
        """Inputs are ranked a block at a time, which bounds the memory."""
        block = max(1, 2_000_000 // len(self.sample.rows))
        for start in range(0, self.sample.rows.shape[1], block):
            inputs = {i: self.input(i) for i in range(start, min(start + block, self.sample.rows.shape[1]))}
            for j in range(self.sample.values.shape[1]):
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

    def interval(self) -> Interval:
        """By output and input, as results have them."""
        return Interval(
            *(ends.clip(0, 1).T for ends in (self.centre, self.floor - self.reach, self.ceiling + self.reach))
        )


def estimate(index: Index, ranked: Ranked, resamples: int, rng: np.random.Generator) -> Indices:
    """An index of every pair: NaN for a constant output, and otherwise 0 for a fixed input."""
    split, clusters = ranked.split, ranked.sample.clusters
    count = int(clusters.max()) + 1
    shares = rng.multinomial(count, np.full(count, 1 / count), resamples)[:, clusters] * split.masses
    shares = shares / shares.sum(axis=1, keepdims=True)
    numbers = np.zeros((4, ranked.sample.rows.shape[1], ranked.sample.values.shape[1]))
    with repeatable():
        for i, j, x, y in ranked.pairs():
            if y.constant:
                numbers[:, i, j] = np.nan
            elif not x.constant:
                found = index(split, x, y)
                error = (shares @ found.scores).std() * found.inflation * np.sqrt(count / (count - 1))
                numbers[:, i, j] = found.estimate, split.masses @ found.scores, found.ceiling, error
    return Indices(numbers[0], numbers[1], numbers[2], numbers[3], count - 1)


def delta_indices(
    rows: Floats, outputs: Floats, weights: Floats, segments: Ints, categorical: Bools, rng: np.random.Generator
) -> tuple[Floats, ...]:
    """Delta as a by-product of another study: estimate, low and high, each (inputs, outputs).

    With very many pairs it takes coarser bins and fewer rows, and wider intervals.
    """
    pairs = rows.shape[1] * outputs.shape[1]
    stride = -(-len(rows) // max(_QUICK_VISITS // pairs, _QUICK_ROWS))
    whole = Sample(rows, weights, segments, np.arange(segments.max() + 1), np.arange(len(rows)), np.inf, outputs)
    ranked = Ranked(whole.only(np.argsort(segments, kind="stable")[::stride]), np.asarray(categorical))
    finest = int(np.clip(np.sqrt(_QUICK_CELLS / pairs), 2 * COARSEST, FINEST))
    return tuple(ends.T for ends in estimate(Delta(finest), ranked, 1_000, rng).interval())


def noise_column(index: Index, ranked: Ranked, resamples: int, rng: np.random.Generator) -> Indices:
    """The index of one more input, standard normal and independent of everything."""
    noise = replace(ranked.sample, rows=rng.standard_normal((len(ranked.sample), 1)))
    return estimate(index, Ranked(noise, np.zeros(1, bool)), resamples, rng)


def null_levels(index: Index, ranked: Ranked, rate: float, rng: np.random.Generator, *, by_ranks: bool) -> Floats:
    """For each output, the value that an input with no effect exceeds with a probability of at most `rate`.

    Inputs are slid round the rows, which must be in the order of their chains. Unlike a shuffle, that keeps their
    autocorrelation. The slowest input with ties and the slowest without stand for all. If the index goes `by_ranks`,
    outputs with like ties and like autocorrelation share a level too.
    """
    slowest: dict[bool, Column] = {}
    for x in map(ranked.input, range(ranked.sample.rows.shape[1])):
        tied = len(x.axis(COARSEST)) < COARSEST * 3 // 4
        if not x.constant and (tied not in slowest or x.persistence > slowest[tied].persistence):
            slowest[tied] = x
    size, count = len(ranked.sample.rows), ceil(_EXCEEDANCES / rate) - 1
    offsets = rng.integers(size // 16, size - size // 16, count).tolist()

    def level(x: Column, y: Column) -> float:
        return sorted(index(ranked.split, x.slid(offset), y).estimate for offset in offsets)[-_EXCEEDANCES]

    levels, known = np.full(ranked.sample.values.shape[1], np.nan), {}
    with repeatable():
        for j, y in enumerate(map(ranked.output, range(len(levels)))):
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
