"""From moved rows to tallies: each replicate's numerators and denominators.

A tally has shape (replicates, 2, measures, players, outputs).
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from apportion.arrays import Floats, Ints
from apportion.joints.sampler import Sampler
from apportion.measures.anchors import Tiles
from apportion.measures.designs import Design, Layout, Moves

_CHUNK_VALUES = 2**18


class Chunk(NamedTuple):
    """Some anchors with any values that they have, and where `sampler` moved them."""

    sampler: Sampler
    anchors: Floats
    moved: Floats
    values: Floats | None


# Gives the mean cost of each move: (tiles, orders, moves, outputs).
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
    design: Moves, samplers: Sequence[Sampler], tiles: Tiles, width: int = 0
) -> Iterator[tuple[Ints, slice, Sampler, Floats]]:
    """The moved rows of some replicates and orders at a time. Replicate b uses `samplers[b % len(samplers)]`."""
    replicates, orders, anchors, repeats, _ = tiles.noise.shape
    capacity = max(1, _CHUNK_VALUES // (anchors * repeats * design.moves * max(tiles.anchors.shape[-1], width)))
    for fold, sampler in enumerate(samplers):
        own = np.arange(fold, replicates, len(samplers))
        groups = np.array_split(own, -(-len(own) // capacity))
        step = max(1, capacity // len(groups[0]))
        # Orders change slowest, so that a sampler can reuse what it works out for each.
        for start, chosen in product(range(0, orders, step), groups):
            part = slice(start, start + step)
            layout = Layout(*(_merged(array[chosen, part]) for array in tiles.layout))
            rows, noise = _merged(tiles.anchors[chosen, part]), _merged(tiles.noise[chosen, part])
            moved = design.move(sampler, rows, layout, noise)
            yield chosen, part, sampler, moved.reshape(len(chosen), -1, *moved.shape[1:])


def _merged(array: NDArray[Any]) -> NDArray[Any]:
    return array.reshape(-1, *array.shape[2:])


def moved_rows(design: Design, samplers: Sequence[Sampler], tiles: Tiles) -> Floats:
    """(replicates, orders, anchors, repeats, moves, inputs)."""
    result = np.empty((*tiles.noise.shape[:4], design.moves, tiles.anchors.shape[-1]))
    for chosen, part, _, moved in moved_chunks(design, samplers, tiles):
        result[chosen, part] = moved
    return result


def weighted(design: Design, layout: Layout, costs: Floats) -> Floats:
    """The tally of `costs`, which have shape (replicates, orders, moves, outputs)."""
    weights = design.weights(layout)
    flat = weights.reshape(len(weights), weights.shape[1] * weights.shape[2], -1)
    return (flat.mT @ costs.reshape(*flat.shape[:2], -1)).reshape(len(weights), *weights.shape[3:], -1)


def sweep(design: Design, samplers: Sequence[Sampler], tiles: Tiles, cost: Cost, outputs: int) -> Floats:
    """The tally of `cost` over `tiles`, in bounded memory."""
    tally = np.zeros((len(tiles.noise), 2, len(design.measures), len(design.players), outputs))
    for chosen, part, sampler, moved in moved_chunks(design, samplers, tiles, outputs):
        values = None if tiles.values is None else tiles.values[chosen, part]
        costs = cost(Chunk(sampler, tiles.anchors[chosen, part], moved, values))
        tally[chosen] += weighted(design, Layout(*(array[chosen, part] for array in tiles.layout)), costs)
    return tally
