"""From the prior to converged chains: tempering finds the posterior, then rounds of chains sample it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.smc import ess, resampling, solver

from apportion.arrays import Floats, Ints
from apportion.errors import InputError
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


CHAINS = 32
# Groups share no particles and no proposal, so a mode that one of them lost shows in R-hat.
_GROUPS = 2
_JUMPS = 3
_RUNS_A_STEP = CHAINS * (1 + _JUMPS)
_PROBES = 2_000
LEAST_BUDGET = 200_000
_MOST_FITTED, _MOST_RECORDED = 16_000, 4  # rows that a proposal learns from, and of them for each draw kept


class Sample(NamedTuple):
    scores: Floats  # by chain, then draw
    steps: int  # of each chain, in the round that was kept
    failure_rate: float  # of the model, near the draws


def sample(
    log_likelihood: LogLikelihood,
    size: int,
    kept: int,
    shortfall: Callable[[Floats], float],
    left: Callable[[], int],
    status: Callable[[str], None],
    rng: np.random.Generator,
) -> Sample:
    """Each round refits the proposal to the last, then holds it fixed. Only the final round's draws are kept.

    Args:
        log_likelihood: Of rows of `size` scores, whose prior is standard normal.
        kept: The draws to keep from each chain.
        shortfall: How many times longer the chains of these scores need to be; below 1 once they have converged.
        left: The model runs that may still be spent.
        status: Shows progress.
    """
    mover = Mover(log_likelihood, rng)
    populations = [
        _tempered(log_likelihood, size, mover, lambda: left() - kept * _RUNS_A_STEP, status, rng)
        for _ in range(_GROUPS)
    ]
    starts = [each.take(rng.choice(len(each.scores), CHAINS // _GROUPS, replace=False)) for each in populations]
    chains, learned = Points(*map(np.concatenate, zip(*starts, strict=True))), [each.scores for each in populations]
    thinning, warm = 1, False
    while True:
        proposals = [Proposal(rows, np.ones(len(rows))) for rows in learned]
        mover.tune()
        history = np.empty((CHAINS, kept, min(thinning, _MOST_RECORDED), size))
        for draw in range(kept):
            if draw % 25 == 0:
                status(f"Sampling: {draw / kept:.0%} of a round of {kept * thinning:,} steps")
            for step in range(thinning):
                chains = mover.move(chains, proposals, 1.0, _JUMPS)
                history[:, draw, history.shape[2] * step // thinning] = chains.scores
        scores = history[:, :, -1].reshape(-1, size)
        needed, affordable = shortfall(scores), (left() - _PROBES) // (kept * _RUNS_A_STEP)
        if (warm and needed < 1) or affordable < thinning:
            return Sample(scores, kept * thinning, _failure_rate(log_likelihood, scores, rng))
        visited = zip(learned, history.reshape(_GROUPS, -1, size), strict=True)
        learned = [np.vstack(rows)[-_MOST_FITTED:] for rows in visited]
        # Refitting helps too, so a round is at most three times as long as the last.
        thinning, warm = min(int(np.ceil(thinning * np.clip(1.2 * needed, 1, 3))), affordable), True


def _failure_rate(log_likelihood: LogLikelihood, scores: Floats, rng: np.random.Generator) -> float:
    """At a third of the posterior's spread from its draws. The proposals would not do: they learn to avoid failures."""
    start, first, second = scores[rng.integers(len(scores), size=(3, _PROBES))]
    return float(np.isnan(log_likelihood(start + (first - second) / 4)).mean())


def _tempered(
    log_likelihood: LogLikelihood,
    size: int,
    mover: Mover,
    left: Callable[[], int],
    status: Callable[[str], None],
    rng: np.random.Generator,
) -> Points:
    """Sequential Monte Carlo. A population finds modes that a chain from one start would miss."""
    count, moves = 1024 * (1 + size // 16), 3 + size // 4
    scores = rng.standard_normal((count, size))
    points, temperature = Points(scores, log_likelihood(scores)), 0.0
    possible = np.flatnonzero(np.isfinite(points.log_likelihood))
    if len(possible) < 5 * (size + 2):
        raise InputError(
            f"Only {len(possible):,} of {count:,} draws from the priors could have given the observations: "
            "for the rest the model fails, or predicts 0 where something was observed. Check the priors and the units."
        )
    points = points.take(np.resize(possible, count))
    while temperature < 1:
        if left() < 2 * count * moves + _PROBES:
            raise InputError(
                "The `budget` ran out before the sampler reached the posterior. Raise it, or narrow the priors."
            )
        status(f"Moving from the priors to the posterior: the data's weight is {temperature:.2g}")
        centred = points.log_likelihood - points.log_likelihood.max()
        with jax.enable_x64(True):
            rise, weights, parents = map(
                np.asarray, _reweighted(np.uint32(rng.integers(2**32)), centred, 1 - temperature)
            )
        temperature = 1.0 if rise >= (1 - temperature) * (1 - 1e-9) else temperature + float(rise)
        proposal, points = Proposal(points.scores, weights / (weights @ weights)), points.take(parents)
        for _ in range(moves):
            points = mover.move(points, [proposal], temperature, 1)
            mover.tune()
    return points


@jax.jit
def _reweighted(seed: jax.Array, log_likelihood: jax.Array, most: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The rise in temperature that halves the effective sample size, the weights it gives, and a resample by them."""

    def surplus(log_share: jax.Array) -> jax.Array:
        return ess.log_ess(most * jax.numpy.exp(log_share) * log_likelihood) - np.log(len(log_likelihood) / 2)

    # On a log scale, because the first rise can be 1e-20 under wide priors.
    rise = most * jax.numpy.exp(solver.dichotomy(surplus, -700.0, 0.0))
    weights = jax.nn.softmax(rise * log_likelihood)
    return rise, weights, resampling.systematic(jax.random.key(seed), weights, len(weights))
