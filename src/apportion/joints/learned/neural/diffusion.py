"""Two diffusion models: one trained on random sets of kept inputs, and one of whole rows, conditioned by RePaint."""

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
from apportion.joints.learned.neural.network import Frames, Head, Trainable, Weights, forward
from apportion.joints.sampler import kept_inputs

_SHARPEST = 300.0  # the precision at which the last step starts


@final
@dataclass(frozen=True, eq=False)
class MaskedDiffusion(Trainable):
    """Trained on random sets of kept inputs, it draws the rest in a few long steps.

    The free inputs' Gaussian scores u are revealed through noise: at precision p the state is p u + sqrt(p) e. Given
    the state, a DDPM predicts only the mean of u, which is why its steps must be short. This network predicts a mixture
    for u, so a step can be long, and it is trained by likelihood, which weighs a thin ridge by how thin it is.

    Its table holds the context and which inputs move, and then the noise or the example.
    """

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


@final
@dataclass(frozen=True, eq=False)
class RePaint(Trainable):
    """A denoising diffusion model of whole rows (Ho et al. 2020), conditioned by RePaint (Lugmayr et al. 2022).

    Pasting needs the inputs' own axes, so they are standardised but not whitened.
    Every step takes fresh noise. One further column of the noise passed in seeds it, for each row on its own.
    """

    steps: int
    resampling: int

    worthwhile = 0.0015

    @staticmethod
    def ends(size: int) -> tuple[int, int]:
        """The widths of the network's input and output."""
        return size + 3, size

    @property
    def noise_size(self) -> int:
        return self.size + 1

    @property
    def work(self) -> float:
        return self.steps * self.resampling * (network.work(self.weights) + 20 * self.size)

    def examples(self, rows: Floats, rng: np.random.Generator) -> Floats:
        standard = self._standard(rows).mT
        noise, times = rng.standard_normal(standard.shape), rng.random((len(rows), 1, rows.shape[1]))
        return np.concatenate([standard.clip(-30, 30), noise, _signal(times)], axis=1, dtype=np.float32)

    @staticmethod
    def loss(weights: Weights, examples: jax.Array) -> jax.Array:
        (rows, noise), signal = jnp.split(examples[:-1], 2), examples[-1]
        noisy = _noised(rows, signal, noise)
        untrained = jnp.sqrt(1 - signal) * noisy
        return ((_noise_in(weights, noisy, signal) - noise) ** 2 - (untrained - noise) ** 2).mean(axis=0)

    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        result = np.empty((*noise.shape[:3], cuts.shape[1], self.size))
        result[:] = rows[:, :, None, None]
        order, cut = np.nonzero(cuts < self.size)
        kept, own = kept_inputs(orders, cuts)[order, cut, None, None], result[order, :, :, cut]
        table = np.concatenate([self._standard(own), np.broadcast_to(kept, own.shape), noise[order]], axis=-1)
        signals = _signal(np.linspace(1, 0, self.steps + 1)).astype(np.float32)
        paint = partial(_paint, signals=signals, resampling=self.resampling)
        drawn = self._run(paint, table.reshape(len(order), own.shape[1] * own.shape[2], table.shape[-1]).mT)
        result[order, :, :, cut] = np.where(kept, own, self.mean + drawn.mT.reshape(own.shape) * self._units)
        return result

    @property
    def _units(self) -> Floats:
        return np.linalg.norm(self.root, axis=1)

    def _standard(self, rows: Floats) -> Floats:
        return (rows - self.mean) / self._units


def _signal(times: Floats) -> Floats:
    """The share of the variance that is not yet noise, under DDPM's linear schedule for any number of steps."""
    return np.exp(-0.1 * times - 9.95 * times**2)


def _noised(rows: jax.Array, signal: jax.Array, noise: jax.Array) -> jax.Array:
    return jnp.sqrt(signal) * rows + jnp.sqrt(1 - signal) * noise


def _noise_in(weights: Weights, rows: jax.Array, signal: jax.Array) -> jax.Array:
    """What independent normal inputs would give, and the network's correction to it."""
    spread = jnp.sqrt(1 - signal) * jnp.ones(rows.shape[1], rows.dtype)
    clock = jnp.stack([3 * spread - 2, jnp.log(spread + 0.02) + 1, 3 * spread**2 - 2])
    return spread * rows + forward(weights, jnp.concatenate([rows, clock]))


@jax.jit
def _paint(weights: Weights, table: jax.Array, signals: jax.Array, resampling: jax.Array) -> jax.Array:
    known, kept, start = jnp.split(table[:-1], 3)
    # Two columns make the seed, since rows would often share one value in single precision.
    seeds = jax.random.wrap_key_data(jax.lax.bitcast_convert_type(table[-2:].T, jnp.uint32), impl="threefry2x32")

    def normal(seed: jax.Array, turn: jax.Array) -> jax.Array:
        return jax.random.normal(jax.random.fold_in(seed, turn), (2, len(start)), start.dtype)

    def once(turn: jax.Array, rows: jax.Array) -> jax.Array:
        now, after = signals[turn // resampling], signals[turn // resampling + 1]
        forwards, back = jax.vmap(normal, (0, None), -1)(seeds, turn)
        lost = 1 - now / after
        mean = (rows - lost / jnp.sqrt(1 - now) * _noise_in(weights, rows, now)) / jnp.sqrt(1 - lost)
        free = mean + jnp.sqrt(lost * (1 - after) / (1 - now)) * forwards
        pasted = jnp.where(kept > 0, _noised(known, after, forwards), free)
        return jnp.where((turn + 1) % resampling > 0, _noised(pasted, 1 - lost, back), pasted)

    return jax.lax.fori_loop(0, (len(signals) - 1) * resampling, once, start)
