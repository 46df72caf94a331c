"""A small perceptron, and running compiled functions on any number of rows."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from apportion.arrays import Floats

# A matrix and a bias for each layer. Rows run along the last axis, which keeps the arithmetic on them vectorised.
Weights: TypeAlias = tuple[tuple[Floats, Floats], ...]

TILE = 1_024
_FURTHEST_INPUT = 8  # inputs level off here, so that a far-out row gets no wild answer
_OUTPUT_SCALE = 0.25


def initial(sizes: Sequence[int], rng: np.random.Generator) -> Weights:
    """Weights for layers of these sizes, whose output is zero."""
    matrices = [rng.normal(0, np.sqrt(2 / before), (after, before)) for before, after in pairwise(sizes)]
    matrices[-1] *= 0
    return tuple((matrix.astype(np.float32), np.zeros(len(matrix), np.float32)) for matrix in matrices)


def forward(weights: Weights, inputs: jax.Array) -> jax.Array:
    def layer(place: int, values: jax.Array) -> jax.Array:
        matrix, bias = weights[place]
        # By default a GPU multiplies with three decimal digits, too few for a map and its inverse to agree.
        return jnp.matmul(matrix, values, precision="highest") + bias[:, None]

    hidden = inputs * jax.lax.rsqrt(1 + jnp.square(inputs / _FURTHEST_INPUT))
    for place in range(len(weights) - 1):
        hidden = jax.nn.silu(layer(place, hidden))
    return layer(-1, hidden) * _OUTPUT_SCALE


def work(weights: Weights) -> float:
    """Roughly the nanoseconds that one row takes."""
    return sum(matrix.size / 100 + len(bias) / 2 for matrix, bias in weights)


def table(groups: int, width: int, rows: int) -> Floats:
    """Room for a network's inputs, laid out in memory as `tiled` wants them."""
    return np.empty((width, groups, rows), np.float32).swapaxes(0, 1)


def tiled(compiled: Callable[[Floats], jax.Array], table: Floats) -> Floats:
    """Map (groups, inputs, rows) to (groups, outputs, rows) in tiles of one shape, which is compiled only once."""
    groups, width, rows = table.shape
    padded = np.zeros((width, max(1, -(-groups * rows // TILE)) * TILE), np.float32)
    padded[:, : groups * rows] = table.swapaxes(0, 1).reshape(width, -1)
    results = [compiled(padded[:, start : start + TILE]) for start in range(0, padded.shape[1], TILE)]
    joined = np.concatenate(jax.device_get(results), axis=1)
    return joined[:, : groups * rows].reshape(len(joined), groups, rows).swapaxes(0, 1)
