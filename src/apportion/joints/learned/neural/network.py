"""What the neural samplers share: a small perceptron, the Gaussian that it corrects, and its mixture output.

Networks see scores whitened by the Gaussian's exact conditionals. The whitening is done in double precision, so a
ridge far thinner than single precision keeps its width, and an untrained network gives the Gaussian itself.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import ClassVar, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc, ndtri

from apportion.arrays import Bools, Floats, Ints
from apportion.joints.sampler import Sampler

# A matrix and a bias for each layer. Rows run along the last axis, which keeps the arithmetic on them vectorised.
Weights: TypeAlias = tuple[tuple[Floats, Floats], ...]

TILE = 1_024  # rows in one compiled call
_FURTHEST_INPUT = 8  # inputs level off here, so that a far-out row gets no wild answer
_OUTPUT_SCALE = 0.25  # so that early steps stay near the Gaussian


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


# An input with less than this share of its spread left follows an exact relation, which no network should touch.
_DETERMINED = 1e-7


@dataclass(frozen=True, eq=False)
class Frames:
    """A Gaussian's triangular factors, for each of several orders. Scores have shape (orders, positions, rows)."""

    mean: Floats
    units: Floats  # each input's standard deviation
    orders: Ints
    colour: Floats  # scores -> standardised inputs
    whiten: Floats  # standardised inputs -> scores
    random: Bools  # the positions that those before them do not determine

    @classmethod
    def of(cls, mean: Floats, root: Floats, orders: Ints) -> "Frames":
        units, positions = np.linalg.norm(root, axis=1), np.argsort(orders, axis=1)
        upper = np.linalg.qr((root / units[:, None])[orders].mT, mode="r")
        spreads = np.diagonal(upper, axis1=1, axis2=2)
        upper = upper * np.sign(spreads)[:, :, None]
        colour = np.take_along_axis(upper.mT, positions[:, :, None], axis=1)
        whiten = np.take_along_axis(np.linalg.inv(upper).mT, positions[:, None], axis=2)
        return cls(mean, units, orders, colour, whiten, np.abs(spreads) > _DETERMINED)

    def __getitem__(self, chosen: Ints) -> "Frames":
        parts = self.orders[chosen], self.colour[chosen], self.whiten[chosen], self.random[chosen]
        return Frames(self.mean, self.units, *parts)

    def scores(self, rows: Floats) -> Floats:
        """The Gaussian's Rosenblatt variables of rows of shape (orders, rows, inputs)."""
        return (self.whiten / self.units) @ (rows.mT - self.mean[:, None])

    def shift(self, changes: Floats) -> Floats:
        """How far rows move when their scores change by so much: (orders, rows, inputs)."""
        return changes.mT @ (self.colour.mT * self.units)

    def context(self, cuts: Ints, scores: Floats, out: Floats) -> None:
        """Fill `out`, of shape (orders, 3 x inputs, rows), with what a network is told of the first `cuts` inputs.

        That is each input's value, or its expected value if it is not kept; how far each kept input lies from what
        the other kept ones predict, which shows a row's place across a ridge; and which inputs are kept.
        """
        size, most = len(self.mean), cuts.max(initial=0)
        known = ((np.arange(size) < cuts[:, None]) & self.random)[:, None, :most]
        residuals = self.whiten.mT[:, :, :most] * known
        residuals /= np.maximum(np.linalg.norm(residuals, axis=2, keepdims=True), 1)
        maps = np.concatenate([self.colour[:, :, :most] * known, residuals], axis=1)
        np.matmul(maps.astype(np.float32), scores[:, :most].astype(np.float32), out=out[:, : 2 * size])
        out[:, 2 * size :] = (np.argsort(self.orders, axis=1) < cuts[:, None])[:, :, None]


_FURTHEST = 7.0  # in normal scores
_MOST_NEWTON_STEPS = 40
_NEWTON_TOLERANCE = 3e-4  # in normal scores, before one more, quadratically convergent, step


class _Search(NamedTuple):
    guess: jax.Array
    low: jax.Array
    high: jax.Array
    miss: jax.Array  # zero once solved
    steps: jax.Array


class Head(NamedTuple):
    """Fields have shape (components, inputs, rows). Within a component the inputs are independent.

    `score` and `quantile` are those of each input alone.
    """

    log_weights: jax.Array
    means: jax.Array
    log_spreads: jax.Array

    @staticmethod
    def width(size: int, components: int) -> int:
        """How many outputs `of` needs."""
        return 2 * size + components * (1 + 2 * size)

    @classmethod
    def of(cls, outputs: jax.Array, size: int = 1) -> "Head":
        """Zero outputs give very nearly a standard normal, from components that differ enough to go their own ways."""
        shift, stretch = outputs[:size], outputs[size : 2 * size]
        own = outputs[2 * size :].reshape(-1, 1 + 2 * size, outputs.shape[1])
        places = (np.arange(len(own), dtype=np.float32) + 0.5) / len(own) - 0.5
        starts = np.array([np.roll(places, j) for j in range(size)]).T[:, :, None] * 1.2 / size**0.5
        log_spreads = stretch + own[:, 1 + size :] + float(np.log1p(-starts.var()) / 2)
        means = shift + (own[:, 1 : 1 + size] + starts) * jnp.exp(stretch.clip(-9, 4))
        return cls(jax.nn.log_softmax(own[:, :1], axis=0), means, log_spreads.clip(-9, 4))

    def gain(self, values: jax.Array, counted: jax.Array) -> jax.Array:
        """The log density of the `counted` inputs of each row, less that of a standard normal."""
        scores = (values - self.means) * jnp.exp(-self.log_spreads)
        logs = (counted * ((values**2 - scores**2) / 2 - self.log_spreads)).sum(axis=1)
        return jax.nn.logsumexp(self.log_weights[:, 0] + logs, axis=0)

    def component(self, uniform: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The means and spreads of the component that `uniform` picks. Drawing thus is far quicker than `quantile`."""
        means, log_spreads, below = self.means[0], self.log_spreads[0], jnp.exp(self.log_weights[0])
        for log_weight, own_means, own_spreads in zip(*(part[1:] for part in self), strict=True):
            means = jnp.where(below < uniform, own_means, means)
            log_spreads = jnp.where(below < uniform, own_spreads, log_spreads)
            below += jnp.exp(log_weight)
        return means, jnp.exp(log_spreads)

    def score(self, values: jax.Array) -> jax.Array:
        """The distribution function, as a normal score. Single precision needs each tail summed on its own."""
        scores = (values - self.means) * jnp.exp(-self.log_spreads)
        tails, weights = erfc(jnp.abs(scores) * 0.5**0.5) / 2, jnp.exp(self.log_weights)
        below = (weights * jnp.where(scores < 0, tails, 1 - tails)).sum(axis=0)
        above = (weights * jnp.where(scores < 0, 1 - tails, tails)).sum(axis=0)
        return ndtri(jnp.maximum(jnp.minimum(below, above), 1e-30)) * jnp.sign(above - below)

    def quantile(self, target: jax.Array) -> jax.Array:
        """The inverse of `score`, by a bracketed Newton solve. A solved row stands still, whatever shares its tile."""
        target = target.clip(-_FURTHEST, _FURTHEST)
        quantiles = self.means + jnp.exp(self.log_spreads) * target

        def improve(search: _Search) -> _Search:
            score = self.score(search.guess)
            miss = score - target
            low, high = jnp.where(miss < 0, search.guess, search.low), jnp.where(miss < 0, search.high, search.guess)
            scores = (search.guess - self.means) * jnp.exp(-self.log_spreads)
            slope = jnp.exp(self.log_weights - self.log_spreads + (score**2 - scores**2) / 2).sum(axis=0)
            newton = search.guess - miss / jnp.maximum(slope, 1e-20)
            close = jnp.abs(miss) < _NEWTON_TOLERANCE
            # Newton's steps can swing to and fro across a narrow component, so they must shrink the miss to count.
            trusted = (low <= newton) & (newton <= high) & (jnp.abs(miss) < 0.7 * search.miss)
            guess = jnp.where(close | trusted, newton.clip(low, high), (low + high) / 2)
            remaining = jnp.where(close | (search.miss == 0), 0, jnp.abs(miss))
            return _Search(jnp.where(search.miss == 0, search.guess, guess), low, high, remaining, search.steps + 1)

        guess = (jnp.exp(self.log_weights) * quantiles).sum(axis=0)
        start = _Search(guess, quantiles.min(axis=0), quantiles.max(axis=0), jnp.full_like(guess, 99), jnp.array(0))
        return jax.lax.while_loop(lambda s: s.miss.any() & (s.steps < _MOST_NEWTON_STEPS), improve, start).guess


@dataclass(frozen=True, eq=False)
class Trainable(Sampler):
    """A network that corrects the Gaussian with this `mean` and the covariance `root @ root.T`."""

    mean: Floats
    root: Floats
    weights: Weights

    worthwhile: ClassVar[float]  # the least fall in held-out loss, over all inputs, that counts as learning

    @abstractmethod
    def examples(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """From (groups, rows, inputs) to (groups, what `loss` reads, rows). A group shares its set of kept inputs."""

    @staticmethod
    @abstractmethod
    def loss(weights: Weights, examples: jax.Array) -> jax.Array:
        """One for each column."""

    @property
    def size(self) -> int:
        return len(self.mean)

    @property
    def centre(self) -> Floats:
        return self.mean

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        raise NotImplementedError("A diffusion model has no Rosenblatt map of its own; see `WithRosenblattMap`.")

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        raise NotImplementedError("A diffusion model has no Rosenblatt map of its own; see `WithRosenblattMap`.")

    def _frames(self, orders: Ints) -> Frames:
        return Frames.of(self.mean, self.root, orders)

    def _run(self, compiled: Callable[[Weights, jax.Array], jax.Array], table: Floats) -> Floats:
        """From (groups, inputs, rows) to (groups, outputs, rows)."""
        return tiled(partial(compiled, self._on_device), table)

    def _random_subsets(self, count: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Orders and cuts as studies ask for them: every size alike, and a quarter from the cyclic orders."""
        orders = rng.permuted(np.tile(np.arange(self.size), (count, 1)), axis=1)
        orders[::4] = (orders[::4, :1] + np.arange(self.size)) % self.size
        return orders, rng.permutation((np.arange(count) + rng.integers(self.size)) % self.size)

    @cached_property
    def _on_device(self) -> Weights:
        return jax.device_put(self.weights)
