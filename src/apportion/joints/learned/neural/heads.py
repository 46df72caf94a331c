"""Gaussian mixtures as a network's output: their density, their distribution function, and its inverse."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc, ndtri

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
