"""Metropolis-Hastings moves on the normal scores behind the priors, with proposals from a Gaussian mixture.

Every proposal leaves the mixture q invariant, so a move is accepted on the ratio of posterior / q. Proposals are
evaluated in batches outside JAX, so that any model will do, and BlackJAX's kernel then decides among them.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

from apportion.arrays import Floats, Ints
from apportion.joints.learned.em import Whitened

LogLikelihood = Callable[[Floats], Floats]  # of scores; NaN where the model failed

_MOST_COMPONENTS = 16
_EM_STEPS = 8
_WIDE, _WIDE_SHARE, _PRIOR_SHARE = 4.0, 0.1, 0.01


class Points(NamedTuple):
    scores: Floats
    log_likelihood: Floats

    def take(self, rows: Any) -> "Points":
        return Points(self.scores[rows], self.log_likelihood[rows])


class Proposal:
    """A mixture fitted to weighted rows, with a wider copy of it and the prior mixed in, so that no tail is missed."""

    def __init__(self, rows: Floats, weights: Floats) -> None:
        size, data = rows.shape[1], Whitened(rows, weights)
        wanted = min(_MOST_COMPONENTS, int(weights.sum() / (size * (size + 30))))
        parts = data.single(weights)
        for doubling in range(1, max(wanted, 1).bit_length()):
            parts = data.improve(data.split(parts, weights, 2**doubling), weights, _EM_STEPS)
        fitted = data.mixture(parts)
        self._shares = np.append(np.outer([1 - _WIDE_SHARE - _PRIOR_SHARE, _WIDE_SHARE], fitted.weights), _PRIOR_SHARE)
        self._means = np.vstack([fitted.means, fitted.means, np.zeros(size)])
        self._roots = np.concatenate([fitted.roots, fitted.roots * (1 + _WIDE / size**0.5) ** 0.5, [np.eye(size)]])
        self._whiten = np.linalg.inv(self._roots).reshape(-1, size).T
        self._offsets = np.linalg.solve(self._roots, self._means[:, :, None]).ravel()
        self._constants = np.log(self._shares) - np.linalg.slogdet(self._roots)[1]

    def log_density(self, rows: Floats) -> Floats:
        peaks, shares = self._memberships(rows)
        return peaks + np.log(shares.sum(axis=1))

    def fresh(self, count: int, rng: np.random.Generator) -> Floats:
        parts = rng.choice(len(self._shares), count, p=self._shares / self._shares.sum())
        return self._means[parts] + self._noise(parts, rng)

    def near(self, rows: Floats, reach: float, rng: np.random.Generator) -> Floats:
        """A Crank-Nicolson step within a component that each row may belong to. A reach of 1 forgets the row."""
        totals = self._memberships(rows)[1].cumsum(axis=1)
        parts = (totals < rng.random((len(rows), 1)) * totals[:, -1:]).sum(axis=1)
        reaches = np.minimum(reach * np.exp(0.5 * rng.standard_normal((len(rows), 1))), 1)
        means = self._means[parts]
        return means + np.sqrt(1 - reaches**2) * (rows - means) + reaches * self._noise(parts, rng)

    def _noise(self, parts: Ints, rng: np.random.Generator) -> Floats:
        return (self._roots[parts] @ rng.standard_normal((len(parts), self._means.shape[1], 1)))[:, :, 0]

    def _memberships(self, rows: Floats) -> tuple[Floats, Floats]:
        scores = (rows @ self._whiten - self._offsets).reshape(len(rows), len(self._shares), -1)
        logs = self._constants - np.einsum("nkj,nkj->nk", scores, scores) / 2
        peaks = logs.max(axis=1)
        return peaks, np.exp(logs - peaks[:, None])


class Mover:
    """Moves points, and counts how many of the nearby steps were accepted."""

    def __init__(self, log_likelihood: LogLikelihood, rng: np.random.Generator) -> None:
        self._log_likelihood, self._rng = log_likelihood, rng
        self.reach = 0.5
        self._tried = self._accepted = 0

    def move(self, points: Points, proposals: Sequence[Proposal], temperature: float, jumps: int) -> Points:
        """One step nearby, then `jumps` independent offers. The points are in equal groups, one for each proposal."""
        count, size = points.scores.shape
        offers, densities = [], []
        for proposal, rows in zip(proposals, points.scores.reshape(len(proposals), -1, size), strict=True):
            near, fresh = proposal.near(rows, self.reach, self._rng), proposal.fresh(len(rows) * jumps, self._rng)
            own = np.vstack([rows, near, fresh])
            offers.append(own.reshape(-1, len(rows), size))
            densities.append(proposal.log_density(own).reshape(-1, len(rows)))
        scores = np.hstack(offers).reshape(-1, size)
        every = Points(scores, np.concatenate([points.log_likelihood, self._log_likelihood(scores[count:])]))
        target = temperature * every.log_likelihood - (scores**2).sum(axis=1) / 2
        ratios = np.where(np.isnan(target), -np.inf, target).reshape(-1, count) - np.hstack(densities)
        with jax.enable_x64(True):
            path = np.asarray(_decide(np.uint32(self._rng.integers(2**32)), ratios))
        self._tried += count
        self._accepted += int(path[0].sum())
        return every.take(path[-1] * count + np.arange(count))

    def tune(self) -> None:
        """Aim for 30% of the nearby steps accepted, and start counting afresh."""
        if self._tried:
            self.reach = min(self.reach * np.exp(2.5 * (self._accepted / self._tried - 0.3)), 1.5)
        self._tried = self._accepted = 0


@jax.jit
def _decide(seed: Any, ratios: Any) -> jax.Array:
    """Each chain is at row 0 of its column and is offered the others in turn. Gives where it is after each offer."""
    walk = blackjax.mcmc.random_walk
    kernel = walk.build_rmh()

    def chain(keys: jax.Array, own: jax.Array) -> jax.Array:
        def offer(state: Any, place: jax.Array) -> tuple[Any, jax.Array]:
            state, _ = kernel(keys[place], state, own.__getitem__, lambda *_: place)
            return state, state.position

        places = jnp.arange(len(own))
        return jax.lax.scan(offer, walk.init(places[0], own.__getitem__), places[1:])[1]

    return jax.vmap(chain, 1, 1)(jax.random.split(jax.random.key(seed), ratios.shape), ratios)
