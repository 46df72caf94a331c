"""An any-order autoregressive model: one masked network gives any input's distribution given any others."""

from dataclasses import dataclass
from typing import final

import jax
import numpy as np
from scipy.special import ndtr

from apportion.arrays import Floats, Ints
from apportion.joints.learned.neural import network
from apportion.joints.learned.neural.network import Frames, Head, Trainable, Weights, forward
from apportion.joints.sampler import kept_inputs


@final
@dataclass(frozen=True, eq=False)
class AnyOrder(Trainable):
    """The network's head is the distribution of the next input's score under the Gaussian.

    Its table holds the context, which input is next, that input's expected value, and two rows for the job in hand.
    """

    worthwhile = 0.009

    @staticmethod
    def ends(size: int, components: int) -> tuple[int, int]:
        """The widths of the network's input and output."""
        return 4 * size + 1, Head.width(1, components)

    @property
    def noise_size(self) -> int:
        return 2 * self.size

    @property
    def work(self) -> float:
        return (self.size + 1) / 2 * (network.work(self.weights) + 60 + 12 * self.size)

    def examples(self, rows: Floats, rng: np.random.Generator) -> Floats:
        orders, cuts = self._random_subsets(len(rows), rng)
        frames, groups = self._frames(orders), np.arange(len(rows))
        scores = frames.scores(rows)
        return self._table(frames, cuts, scores, scores[groups, cuts], 1.0 * frames.random[groups, cuts, None])

    @staticmethod
    def loss(weights: Weights, examples: jax.Array) -> jax.Array:
        return -_head(weights, examples).gain(examples[-2].clip(-30, 30), examples[-1])

    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        count, anchors, repeats, _ = noise.shape
        frames = self._frames(orders)
        own = frames.scores(rows).repeat(repeats, axis=2)
        flat = noise.reshape(count, anchors * repeats, self.noise_size).mT
        normal, uniform = flat[:, : self.size], ndtr(flat[:, self.size :])
        scores = own[:, None].repeat(cuts.shape[1], axis=1)
        for position in range(cuts.min(initial=self.size), self.size):
            order, cut = np.nonzero(cuts <= position)
            fresh = (part[order, orders[order, position]] for part in (normal, uniform))
            scores[order, cut, position] = self._next(_draw, frames[order], position, scores[order, cut], *fresh)
        changes = (scores - own[:, None]).transpose(0, 2, 3, 1).reshape(count, self.size, -1)
        moved = frames.shift(changes).reshape(count, anchors, repeats, cuts.shape[1], self.size)
        return rows[:, :, None, None] + moved * ~kept_inputs(orders, cuts)[:, None, None]

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        frames = self._frames(order[None])
        own = frames.scores(rows[None])
        result = np.empty((len(rows), self.size - start))
        for position in range(start, self.size):
            result[:, position - start] = self._next(_score, frames, position, own, own[:, position])[0]
        return result

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        start, frames = self.size - scores.shape[1], self._frames(order[None])
        own = frames.scores(onto[None])
        rebuilt = own.copy()
        for position in range(start, self.size):
            rebuilt[:, position] = self._next(_quantile, frames, position, rebuilt, scores[None, :, position - start])
        return onto + frames.shift(rebuilt - own)[0]

    def _next(
        self,
        job: jax.stages.Wrapped,
        frames: Frames,
        position: int,
        scores: Floats,
        first: Floats,
        second: Floats | float = 0.0,
    ) -> Floats:
        """Do `job` with the distribution at `position`. An input that is determined keeps the Gaussian's."""
        table = self._table(frames, np.full(len(scores), position), scores, first, second)
        return np.where(frames.random[:, position, None], self._run(job, table)[:, 0], first)

    def _table(self, frames: Frames, cuts: Ints, scores: Floats, first: Floats, second: Floats | float) -> Floats:
        groups, size = np.arange(len(cuts)), self.size
        table, targets = network.table(len(cuts), 4 * size + 3, scores.shape[2]), frames.orders[groups, cuts]
        frames.context(cuts, scores, table[:, : 3 * size])
        table[:, 3 * size : 4 * size] = 2 * (np.arange(size) == targets[:, None])[:, :, None]
        table[:, -3], table[:, -2], table[:, -1] = table[groups, targets], first, second
        return table


def _head(weights: Weights, table: jax.Array) -> Head:
    return Head.of(forward(weights, table[:-2]))


@jax.jit
def _draw(weights: Weights, table: jax.Array) -> jax.Array:
    mean, spread = _head(weights, table).component(table[-1])
    return mean + spread * table[-2]


@jax.jit
def _score(weights: Weights, table: jax.Array) -> jax.Array:
    return _head(weights, table).score(table[-2])


@jax.jit
def _quantile(weights: Weights, table: jax.Array) -> jax.Array:
    return _head(weights, table).quantile(table[-2])
