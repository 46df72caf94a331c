"""The costs c(J): redraw J from each anchor row, and sum what that does to the output in each segment.

Such sums have shape (segments, 2, measures, players, outputs): the indices' numerators, then their denominators.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from apportion.arrays import Floats, Ints
from apportion.draws.sample import Sample
from apportion.joints.quasi_random import QuasiNormal
from apportion.joints.sampler import Sampler
from apportion.methods.variance.designs import Design, Orderings, Redraws
from apportion.threads import Answer, in_threads

# A chunk should stay in the processor's cache, and yet have rows enough to repay a sampler's overhead for each call.
_CHUNK_VALUES, _CHUNK_ROWS = (2**18, 2**21), 8_000
# Fewer anchors would not repay factorising an order; more would leave too few different permutations.
_DRAWS_PER_PERMUTATION, _POINTS_PER_PERMUTATION = (8, 64), 32
_POINTS_PER_ORDER = 512  # a power of 2, as Sobol' points need


class RedrawBatch(NamedTuple):
    """After (segments, orders, anchors), `anchors` has inputs, `noise` has (repeats, columns) and `values` outputs."""

    orderings: Orderings
    anchors: Floats
    noise: Floats
    values: Floats


@dataclass(frozen=True, eq=False)
class GivenAnchors:
    """The rows of a sample, picked by weight, with any values that they have."""

    sample: Sample

    @property
    def segment_count(self) -> int:
        return len(self.sample.clusters)

    def per_order(self, design: Design) -> int:
        """Enough anchors to go through the rows once."""
        rows = self.sample.per_segment
        return int(np.clip(-(-rows // design.orders), *_DRAWS_PER_PERMUTATION)) if design.pools_orders else rows

    def batch(
        self,
        design: Design,
        count: int,
        noise_shape: tuple[int, int],
        rng: np.random.Generator,
        *,
        shared: bool = True,
        antithetic: bool = False,
    ) -> RedrawBatch:
        """`count` anchors for each order, with noise of `noise_shape`, which is (repeats, columns).

        Orders that inform different players may have `shared` anchors. `antithetic` adds each repeat's negative.
        """
        sample, shape = self.sample, (self.segment_count, design.orders, count)
        if shared and not design.pools_orders:
            picks = sample.pick(count, rng)[:, None]
        else:
            picks = sample.pick(design.orders * count, rng).reshape(shape)
        noise = rng.standard_normal((*picks.shape, *noise_shape))
        noise = np.concatenate([noise, -noise], axis=-2) if antithetic else noise
        parts = (np.broadcast_to(a, (*shape, *a.shape[3:])) for a in (sample.rows[picks], noise, sample.values[picks]))
        return RedrawBatch(design.orderings(shape[0], rng), *parts)

    def independent_batch(
        self, design: Design, count: int, noise_shape: tuple[int, int], rng: np.random.Generator
    ) -> RedrawBatch:
        """Plain Monte Carlo: every order has anchors and noise of its own."""
        return self.batch(design, count, noise_shape, rng, shared=False)


class GeneratedAnchors:
    """Fresh rows of a stated distribution. Each segment is a Sobol' sequence with a scrambling of its own."""

    def __init__(self, sampler: Sampler, segment_count: int, rng: np.random.Generator) -> None:
        self._sampler, self.segment_count = sampler, segment_count
        self._points = QuasiNormal(2 * sampler.noise_size, segment_count, rng)

    def per_order(self, design: Design) -> int:
        # Three players have only six permutations, and one set of rotations takes them all.
        return _POINTS_PER_PERMUTATION if design.pools_orders and len(design.players) > 3 else _POINTS_PER_ORDER

    def batch(self, design: Design, count: int, noise_shape: tuple[int, int], rng: np.random.Generator) -> RedrawBatch:
        orders, shape = design.orders if design.pools_orders else 1, (self.segment_count, design.orders)
        points = self._points.take(orders * count).reshape(self.segment_count, orders, count, *noise_shape, 2)
        anchors, noise = self._sampler.generate(points[..., 0, :, 0]), points[..., 1]
        anchors, noise = (np.broadcast_to(part, (*shape, *part.shape[2:])) for part in (anchors, noise))
        return RedrawBatch(design.orderings(self.segment_count, rng), anchors, noise, anchors[..., :0])

    def independent_batch(
        self, design: Design, count: int, noise_shape: tuple[int, int], rng: np.random.Generator
    ) -> RedrawBatch:
        noise = rng.standard_normal((self.segment_count, design.orders, count, 1 + noise_shape[0], noise_shape[1]))
        anchors = self._sampler.generate(noise[..., 0, :])
        return RedrawBatch(design.orderings(self.segment_count, rng), anchors, noise[..., 1:, :], anchors[..., :0])


Anchors = GivenAnchors | GeneratedAnchors


class Chunk(NamedTuple):
    """Some anchors with any values that they have, and where `sampler` moved them."""

    sampler: Sampler
    anchors: Floats
    moved: Floats
    values: Floats


# Gives the mean cost of each move: (segments, orders, moves, outputs).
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


def over_chunks(
    function: Callable[[Chunk], Answer],
    design: Redraws,
    samplers: Sequence[Sampler],
    batch: RedrawBatch,
    outputs: int = 0,
    *,
    threaded: bool = True,
) -> Iterator[tuple[tuple[Ints, slice], Answer]]:
    """`function` of some segments and orders at a time, with their place. Segment b uses `samplers[b % len(samplers)]`.

    A function that calls the user's code must not be `threaded`.
    """
    segments, orders, anchors, repeats, _ = batch.noise.shape
    fewest, most = (values // max(batch.anchors.shape[-1], outputs) for values in _CHUNK_VALUES)
    capacity = max(1, min(max(_CHUNK_ROWS, fewest), most) // (anchors * repeats * design.moves))
    places: list[tuple[Ints, slice]] = []
    for fold in range(len(samplers)):
        own = np.arange(fold, segments, len(samplers))
        groups = np.array_split(own, -(-len(own) // capacity))
        step = max(1, capacity // len(groups[0]))
        # Orders change slowest, so that a sampler can reuse what it works out for each.
        places += [(chosen, slice(start, start + step)) for start, chosen in product(range(0, orders, step), groups)]

    def answer(place: tuple[Ints, slice]) -> Answer:
        sampler, starts = samplers[place[0][0] % len(samplers)], batch.anchors[place]
        orderings = Orderings(*(_merged(array[place]) for array in batch.orderings))
        moved = design.move(sampler, _merged(starts), orderings, _merged(batch.noise[place]))
        return function(Chunk(sampler, starts, moved.reshape(*starts.shape[:2], *moved.shape[1:]), batch.values[place]))

    return zip(places, (in_threads if threaded else map)(answer, places), strict=True)


def _merged(array: NDArray[Any]) -> NDArray[Any]:
    return array.reshape(-1, *array.shape[2:])


def moved_rows(design: Design, samplers: Sequence[Sampler], batch: RedrawBatch) -> Floats:
    """(segments, orders, anchors, repeats, moves, inputs)."""
    result = np.empty((*batch.noise.shape[:4], design.moves, batch.anchors.shape[-1]))
    for place, moved in over_chunks(lambda chunk: chunk.moved, design, samplers, batch):
        result[place] = moved
    return result


def weighted(design: Design, orderings: Orderings, costs: Floats) -> Floats:
    """The sums of `costs`, which have shape (segments, orders, moves, outputs)."""
    weights = design.weights(orderings)
    flat = weights.reshape(len(weights), weights.shape[1] * weights.shape[2], -1)
    return (flat.mT @ costs.reshape(*flat.shape[:2], -1)).reshape(len(weights), *weights.shape[3:], -1)


def sweep(
    design: Design, samplers: Sequence[Sampler], batch: RedrawBatch, cost: Cost, outputs: int, *, threaded: bool = True
) -> Floats:
    """The sums of `cost` over `batch`, in bounded memory."""
    sums = np.zeros((len(batch.noise), 2, len(design.measures), len(design.players), outputs))
    for place, costs in over_chunks(cost, design, samplers, batch, outputs, threaded=threaded):
        sums[place[0]] += weighted(design, Orderings(*(array[place] for array in batch.orderings)), costs)
    return sums
