"""A denoising diffusion model of whole rows (Ho et al. 2020), conditioned by RePaint (Lugmayr et al. 2022)."""

from dataclasses import dataclass
from functools import partial
from typing import final

import jax
import jax.numpy as jnp
import numpy as np

from apportion.arrays import Floats, Ints
from apportion.joints.learned.neural import network
from apportion.joints.learned.neural.network import Weights, forward
from apportion.joints.learned.neural.trainable import Trainable
from apportion.joints.sampler import kept_inputs


@final
@dataclass(frozen=True, eq=False)
class RePaint(Trainable):
    """Pasting needs the inputs' own axes, so they are standardised but not whitened.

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
