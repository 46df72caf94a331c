"""From moved rows to all_sums: each segment's numerators and denominators.

A sums has shape (segments, 2, measures, players, outputs).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from apportion.arrays import Floats, Ints
from apportion.draws.sample import resample
from apportion.joints.quasi_random import QuasiNormal
from apportion.joints.sampler import Sampler
from apportion.methods.variance.designs import Design, Orderings, Redraws


class RedrawBatch(NamedTuple):
    """One tile per segment. After (segments, orders, anchors) come inputs, (repeats, noise), and outputs."""

    orderings: Orderings
    anchors: Floats
    noise: Floats
    values: Floats | None = None


@dataclass(frozen=True, eq=False)
class Pool:
    """Given rows, and any `values` that go with them."""

    rows: Floats
    weights: Floats
    segments: Ints
    values: Floats | None = None

    @cached_property
    def members(self) -> Sequence[Ints]:
        return [np.flatnonzero(self.segments == segment) for segment in range(self.segments.max() + 1)]

    @property
    def per_segment(self) -> int:
        return -(-len(self.rows) // len(self.members))

    @property
    def segment_count(self) -> int:
        return len(self.members)

    def natural_count(self, design: Design) -> int:
        """Anchors per order: enough to go through the pool once, but not so many that permutations become scarce."""
        return int(np.clip(-(-self.per_segment // design.orders), 8, 64)) if design.pools_orders else self.per_segment

    def means(self, values: Floats) -> Floats:
        """The weighted mean of `values` in each segment."""
        return np.array([np.average(values[rows], axis=0, weights=self.weights[rows]) for rows in self.members])

    def pick(self, count: int, rng: np.random.Generator) -> Ints:
        return np.array([rows[resample(self.weights[rows], count, rng)] for rows in self.members])

    def batch(
        self,
        design: Design,
        count: int,
        noise_shape: tuple[int, int],
        rng: np.random.Generator,
        *,
        shared: bool = True,
        mirrored: bool = False,
    ) -> RedrawBatch:
        """`count` anchors for each order, with noise of `noise_shape`, which is (repeats, columns).

        Orders that inform different players may be `shared` one even spread of anchors. With `mirrored`, the repeats
        are followed by their negatives.
        """
        shape, even = (len(self.members), design.orders, count), shared and not design.pools_orders
        picks = self.pick(count, rng)[:, None] if even else self.pick(design.orders * count, rng).reshape(shape)

        def spread(table: Floats) -> Floats:
            return np.broadcast_to(table[picks], (*shape, table.shape[1]))

        noise = rng.standard_normal((*picks.shape, *noise_shape))
        noise = np.concatenate([noise, -noise], axis=-2) if mirrored else noise
        noise = np.broadcast_to(noise, (*shape, *noise.shape[-2:]))
        values = None if self.values is None else spread(self.values)
        return RedrawBatch(design.orderings(shape[0], rng), spread(self.rows), noise, values)


class Generated:
    """Fresh anchors from a stated distribution."""

    def __init__(self, sampler: Sampler, segment_count: int, rng: np.random.Generator) -> None:
        self._sampler, self.segment_count = sampler, segment_count
        self._points = QuasiNormal(2 * sampler.noise_size, segment_count, rng)

    def natural_count(self, design: Design) -> int:
        return 32 if design.pools_orders and len(design.players) > 3 else 512

    def batch(self, design: Design, count: int, noise_shape: tuple[int, int], rng: np.random.Generator) -> RedrawBatch:
        orders = design.orders if design.pools_orders else 1
        points = self._points.take(orders * count).reshape(self.segment_count, orders, count, *noise_shape, 2)
        anchors, noise = self._sampler.generate(points[..., 0, :, 0]), points[..., 1]
        anchors, noise = (
            np.broadcast_to(a, (self.segment_count, design.orders, *a.shape[2:])) for a in (anchors, noise)
        )
        return RedrawBatch(design.orderings(self.segment_count, rng), anchors, noise)


_CHUNK_VALUES = 2**18


class Chunk(NamedTuple):
    """Some anchors with any values that they have, and where `sampler` moved them."""

    sampler: Sampler
    anchors: Floats
    moved: Floats
    values: Floats | None


# Gives the mean cost of each move: (batch, orders, moves, outputs).
Cost = Callable[[Chunk], Floats]


def conditional_variance(at_anchors: Floats, at_moves: Floats, *, exact: bool) -> Floats:
    """The cost of each move, from values of shape (..., anchors, outputs) and (..., anchors, repeats, moves, outputs).

    With an `exact` sampler the anchor is one more draw, and this is the sample variance. Otherwise it is the product
    of two redraws' differences from the anchor, whose bias is only the squared error of the sampler's conditional mean.
    """
    *leading, anchors, repeats, moves, outputs = at_moves.shape
    changes = at_moves.reshape(*leading, anchors, repeats, -1) - np.tile(at_anchors, moves)[..., None, :]
    draws = np.moveaxis(changes, -2, 0)

    def paired(first: int, second: int) -> Floats:
        return np.einsum("...ak,...ak->...k", draws[first], draws[second]).reshape(*leading, moves, outputs) / anchors

    if not exact:
        return np.mean([paired(*pair) for pair in combinations(range(repeats), 2)], axis=0)
    if repeats == 1:
        return paired(0, 0) / 2
    spread = np.square(changes).sum(axis=-2) - np.square(changes.sum(axis=-2)) / (repeats + 1)
    return spread.mean(axis=-2).reshape(*leading, moves, outputs) / repeats


def moved_chunks(
    design: Redraws, samplers: Sequence[Sampler], batch: RedrawBatch, width: int = 0
) -> Iterator[tuple[Ints, slice, Sampler, Floats]]:
    """The moved rows of some segment_count and orders at a time. Segment b uses `samplers[b % len(samplers)]`."""
    segment_count, orders, anchors, repeats, _ = batch.noise.shape
    capacity = max(1, _CHUNK_VALUES // (anchors * repeats * design.moves * max(batch.anchors.shape[-1], width)))
    for fold, sampler in enumerate(samplers):
        own = np.arange(fold, segment_count, len(samplers))
        groups = np.array_split(own, -(-len(own) // capacity))
        step = max(1, capacity // len(groups[0]))
        # Orders change slowest, so that a sampler can reuse what it works out for each.
        for start, chosen in product(range(0, orders, step), groups):
            part = slice(start, start + step)
            orderings = Orderings(*(_merged(array[chosen, part]) for array in batch.orderings))
            rows, noise = _merged(batch.anchors[chosen, part]), _merged(batch.noise[chosen, part])
            moved = design.move(sampler, rows, orderings, noise)
            yield chosen, part, sampler, moved.reshape(len(chosen), -1, *moved.shape[1:])


def _merged(array: NDArray[Any]) -> NDArray[Any]:
    return array.reshape(-1, *array.shape[2:])


def moved_rows(design: Design, samplers: Sequence[Sampler], batch: RedrawBatch) -> Floats:
    """(segments, orders, anchors, repeats, moves, inputs)."""
    result = np.empty((*batch.noise.shape[:4], design.moves, batch.anchors.shape[-1]))
    for chosen, part, _, moved in moved_chunks(design, samplers, batch):
        result[chosen, part] = moved
    return result


def weighted(design: Design, orderings: Orderings, costs: Floats) -> Floats:
    """The sums of `costs`, which have shape (segments, orders, moves, outputs)."""
    weights = design.weights(orderings)
    flat = weights.reshape(len(weights), weights.shape[1] * weights.shape[2], -1)
    return (flat.mT @ costs.reshape(*flat.shape[:2], -1)).reshape(len(weights), *weights.shape[3:], -1)


def sweep(design: Design, samplers: Sequence[Sampler], batch: RedrawBatch, cost: Cost, outputs: int) -> Floats:
    """The sums of `cost` over `batch`, in bounded memory."""
    sums = np.zeros((len(batch.noise), 2, len(design.measures), len(design.players), outputs))
    for chosen, part, sampler, moved in moved_chunks(design, samplers, batch, outputs):
        values = None if batch.values is None else batch.values[chosen, part]
        costs = cost(Chunk(sampler, batch.anchors[chosen, part], moved, values))
        sums[chosen] += weighted(design, Orderings(*(array[chosen, part] for array in batch.orderings)), costs)
    return sums
