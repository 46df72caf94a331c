"""A diffusion model trained on random sets of kept inputs, which draws the rest in a few long steps.

The free inputs' Gaussian scores u are revealed through noise: at precision p the state is p u + sqrt(p) e. Given the
state, a DDPM predicts only the mean of u, which is why its steps must be short. This network predicts a mixture for u,
so a step can be long, and it is trained by likelihood, which weighs a thin ridge by how thin it is.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, final

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from numpy.typing import NDArray

from apportion.arrays import Bools, Floats, Ints
from apportion.joints.learned.neural import network
from apportion.joints.learned.neural.base import Frames
from apportion.joints.learned.neural.heads import Head
from apportion.joints.learned.neural.network import Weights, forward
from apportion.joints.learned.neural.trainable import Trainable
from apportion.joints.sampler import kept_inputs

_SHARPEST = 300.0  # the precision at which the last step starts


@final
@dataclass(frozen=True, eq=False)
class MaskedDiffusion(Trainable):
    """Its table holds the context and which inputs move, and then the noise or the example."""

    steps: int

    worthwhile = 0.004

    @staticmethod
    def ends(size: int, components: int) -> tuple[int, int]:
        """The widths of the network's input and output."""
        return 5 * size + 2, Head.width(size, components)

    @property
    def noise_size(self) -> int:
        return self.steps * (self.size + 1)

    @property
    def work(self) -> float:
        return self.steps * (network.work(self.weights) + 25 * self.size)

    def examples(self, rows: Floats, rng: np.random.Generator) -> Floats:
        orders, cuts = self._random_subsets(len(rows), rng)
        frames, moving = self._split(kept_inputs(orders, cuts[:, None])[:, 0])
        scores, size = frames.scores(rows), self.size
        table = self._table(frames, cuts, scores, moving, 2 * size + 1)
        table[:, 4 * size : 5 * size] = _by_input(scores, frames).clip(-30, 30)
        table[:, 5 * size : -1] = rng.standard_normal(scores.shape, np.float32)
        table[:, -1] = rng.choice(self._precisions, (len(rows), rows.shape[1]))
        return table

    @staticmethod
    def loss(weights: Weights, examples: jax.Array) -> jax.Array:
        (*context, moving, scores, noise), precision = jnp.split(examples[:-1], 6), examples[-1]
        head, mean, spread = _belief(weights, context, moving, precision * scores + precision**0.5 * noise, precision)
        return -head.gain((scores - mean) / spread, moving) / jnp.maximum(moving.sum(axis=0), 1)

    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        _, anchors, repeats, _ = noise.shape
        result = np.empty((len(orders), anchors, repeats, cuts.shape[1], self.size))
        result[:] = rows[:, :, None, None]
        order, cut = np.nonzero(cuts < self.size)
        kept = kept_inputs(orders, cuts)[order, cut]
        frames, moving = self._split(kept)
        own = frames.scores(rows[order]).repeat(repeats, axis=2)
        table = self._table(frames, cuts[order, cut], own, moving, self.noise_size)
        table[:, 4 * self.size :] = noise.astype(np.float32).reshape(len(orders), -1, self.noise_size).mT[order]
        scores = self._run(partial(_denoise, precisions=self._precisions), table)
        changes = np.take_along_axis((scores - _by_input(own, frames)) * ~kept[:, :, None], frames.orders[..., None], 1)
        result[order, :, :, cut] += frames.shift(changes).reshape(len(order), anchors, repeats, self.size)
        return result

    @property
    def _precisions(self) -> Floats:
        """Each step cuts the variance left by the same factor, but for the first ones, which decide between modes."""
        return np.expm1(np.log1p(_SHARPEST) * np.linspace(0, 1, self.steps) ** 1.3).astype(np.float32)

    def _split(self, kept: Bools) -> tuple[Frames, Bools]:
        """One order for each set of kept inputs, so that a score's meaning is fixed, and the inputs that move."""
        frames = self._frames(np.argsort(~kept, axis=1, kind="stable"))
        return frames, ~kept & _by_input(frames.random, frames)

    def _table(self, frames: Frames, cuts: Ints, own: Floats, moving: Bools, spare: int) -> Floats:
        table = network.table(len(cuts), 4 * self.size + spare, own.shape[2])
        frames.context(cuts, own, table[:, : 3 * self.size])
        table[:, 3 * self.size : 4 * self.size] = moving[:, :, None]
        return table


def _by_input(by_position: NDArray[Any], frames: Frames) -> NDArray[Any]:
    return by_position[np.arange(len(by_position))[:, None], np.argsort(frames.orders, axis=1)]


def _belief(
    weights: Weights, context: list[jax.Array], moving: jax.Array, state: jax.Array, precision: jax.Array
) -> tuple[Head, jax.Array, jax.Array]:
    """The scores given the state, in units of the mean and spread that they would have if they were Gaussian."""
    mean, spread = state / (1 + precision), jax.lax.rsqrt(1 + precision) * jnp.ones_like(state[0])
    clock = jnp.stack([3 * spread - 1, jnp.log(spread) + 1.5])
    outputs = forward(weights, jnp.concatenate([*context, moving, moving * mean, clock]))
    return Head.of(outputs, len(state)), mean, spread


@jax.jit
def _denoise(weights: Weights, table: jax.Array, precisions: jax.Array) -> jax.Array:
    size = (len(table) - len(precisions)) // (4 + len(precisions))
    *context, moving = jnp.split(table[: 4 * size], 4)
    noise = table[4 * size :].reshape(len(precisions), -1, table.shape[1])
    gains = jnp.diff(precisions, append=jnp.inf)

    def step(state: jax.Array, own: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        precision, gain, fresh = own
        head, mean, spread = _belief(weights, context, moving, state, precision)
        centre, width = head.component(ndtr(fresh[-1]))
        # The next look at the scores: a draw of them, plus that look's own noise. The last look has none.
        look = mean + spread * centre + jnp.sqrt((spread * width) ** 2 + 1 / gain) * fresh[:-1]
        return state + gain * look, look

    looks = jax.lax.scan(step, jnp.zeros_like(moving), (precisions, gains, noise))[1]
    return jnp.where(moving > 0, looks[-1], noise[0, :-1])
