"""From the prior to converged chains: tempering finds the posterior, then rounds of chains sample it.

Everything here is on the scale of scores, whose prior is standard normal.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from apportion.arrays import Floats, Ints
from apportion.draws.sample import resample
from apportion.errors import InputError
from apportion.joints.learned.em import Whitened

LogLikelihood = Callable[[Floats], Floats]  # of scores; NaN where the model failed

CHAINS = 32
LEAST_BUDGET = 200_000  # for tempering, and the two shortest rounds

_GROUPS = 2  # they share no particles and no proposal, so a mode that one of them lost shows in R-hat
_JUMPS = 3  # independent offers after each nearby step, which fill one block of an ODE model
_RUNS_A_STEP = CHAINS * (1 + _JUMPS)
_MARGIN, _MOST_GROWTH = 1.2, 3  # on the length of the next round; refitting helps too, so it need not grow faster
_MOST_FITTED, _MOST_RECORDED = 16_000, 4  # rows that a proposal learns from, and of them for each draw kept
_TRIALS = 2_000  # points near the draws, enough to tell a failure rate of 1% from none

# Tempering needs more particles, and more moves at each temperature, as there are more parameters.
_PARTICLES, _PARAMETERS_FOR_MORE = 1_024, 16
_LEAST_MOVES, _PARAMETERS_A_MOVE = 3, 4
_KEPT_SHARE = 0.5  # of the effective sample size at each rise in temperature, the usual choice
_LEAST_POSSIBLE = 5  # particles for each parameter, from which a first covariance can be fitted
_LEAST_LOG_RISE = -700.0  # near the smallest float; the first rise can be 1e-20 under wide priors

_MOST_COMPONENTS, _EM_STEPS = 16, 8  # a rough fit will do, since Metropolis-Hastings corrects it
_SPARE_ROWS = 30  # a component is allowed for every d (d + this) rows, about two for each of its numbers
# A defensive mixture (Hesterberg 1995). The wider copy adds _WIDE / sqrt(d) to each variance, as a share of it.
_WIDE, _WIDE_SHARE, _PRIOR_SHARE = 4.0, 0.1, 0.01
_TARGET_ACCEPTANCE, _GAIN = 0.3, 2.5  # of nearby steps, near a random walk's optimum; and how fast their size adapts
_FIRST_STEP, _LONGEST_STEP, _STEP_JITTER = 0.5, 1.5, 0.5  # sizes vary on a log scale, so that one suits each region


class Chains(NamedTuple):
    scores: Floats  # by chain, then draw
    steps: int  # of each chain, in the round that was kept
    failure_rate: float  # of the model, near the draws


class Particles(NamedTuple):
    scores: Floats
    log_likelihood: Floats

    def take(self, rows: Any) -> "Particles":
        return Particles(self.scores[rows], self.log_likelihood[rows])


def sample(
    log_likelihood: LogLikelihood,
    size: int,
    kept: int,
    shortfall: Callable[[Floats], float],
    left: Callable[[], int],
    status: Callable[[str], None],
    rng: np.random.Generator,
) -> Chains:
    """Each round refits the proposal to the last, then holds it fixed. Only the final round's draws are kept.

    Args:
        log_likelihood: Of rows of `size` scores.
        kept: The draws to keep from each chain.
        shortfall: How many times longer the chains of these scores need to be; below 1 once they have converged.
        left: The model runs that may still be spent.
        status: Shows progress.
    """
    kernel = Kernel(log_likelihood, rng)
    populations = [
        _tempered(log_likelihood, size, kernel, lambda: left() - kept * _RUNS_A_STEP, status, rng)
        for _ in range(_GROUPS)
    ]
    starts = [each.take(rng.choice(len(each.scores), CHAINS // _GROUPS, replace=False)) for each in populations]
    chains, learned = Particles(*map(np.concatenate, zip(*starts, strict=True))), [each.scores for each in populations]
    thinning, warm = 1, False
    while True:
        proposals = [Proposal(rows, np.ones(len(rows))) for rows in learned]
        kernel.tune()
        history = np.empty((CHAINS, kept, min(thinning, _MOST_RECORDED), size))
        for draw in range(kept):
            if draw % 25 == 0:
                status(f"Sampling: {draw / kept:.0%} of a round of {kept * thinning:,} steps")
            for step in range(thinning):
                chains = kernel.step(chains, proposals, 1.0, _JUMPS)
                history[:, draw, history.shape[2] * step // thinning] = chains.scores
        scores = history[:, :, -1].reshape(-1, size)
        needed, affordable = shortfall(scores), (left() - _TRIALS) // (kept * _RUNS_A_STEP)
        if (warm and needed < 1) or affordable < thinning:
            return Chains(scores, kept * thinning, _failure_rate(log_likelihood, scores, rng))
        visited = zip(learned, history.reshape(_GROUPS, -1, size), strict=True)
        learned = [np.vstack(rows)[-_MOST_FITTED:] for rows in visited]
        thinning, warm = min(int(np.ceil(thinning * np.clip(_MARGIN * needed, 1, _MOST_GROWTH))), affordable), True


def _failure_rate(log_likelihood: LogLikelihood, scores: Floats, rng: np.random.Generator) -> float:
    """At a third of the posterior's spread from its draws. The proposals would not do: they learn to avoid failures."""
    start, first, second = scores[rng.integers(len(scores), size=(3, _TRIALS))]
    return float(np.isnan(log_likelihood(start + (first - second) / 4)).mean())


def _tempered(
    log_likelihood: LogLikelihood,
    size: int,
    kernel: "Kernel",
    left: Callable[[], int],
    status: Callable[[str], None],
    rng: np.random.Generator,
) -> Particles:
    """Sequential Monte Carlo. A population finds modes that a chain from one start would miss."""
    count, moves = _PARTICLES * (1 + size // _PARAMETERS_FOR_MORE), _LEAST_MOVES + size // _PARAMETERS_A_MOVE
    scores = rng.standard_normal((count, size))
    particles, temperature = Particles(scores, log_likelihood(scores)), 0.0
    possible = np.flatnonzero(np.isfinite(particles.log_likelihood))
    if len(possible) < _LEAST_POSSIBLE * (size + 2):
        raise InputError(
            f"Only {len(possible):,} of {count:,} draws from the priors could have given the observations: "
            "for the rest the model fails, or predicts 0 where something was observed. Check the priors and the units."
        )
    particles = particles.take(np.resize(possible, count))
    while temperature < 1:
        if left() < 2 * count * moves + _TRIALS:
            raise InputError(
                "The `budget` ran out before the sampler reached the posterior. Raise it, or narrow the priors."
            )
        status(f"Moving from the priors to the posterior: the data's weight is {temperature:.2g}")
        centred = particles.log_likelihood - particles.log_likelihood.max()
        rise = _next_rise(centred, 1 - temperature)
        temperature, weights = 1.0 if rise == 1 - temperature else temperature + rise, softmax(rise * centred)
        proposal = Proposal(particles.scores, weights / (weights @ weights))
        particles = particles.take(resample(weights, count, rng))
        for _ in range(moves):
            particles = kernel.step(particles, [proposal], temperature, 1)
            kernel.tune()
    return particles


def _next_rise(log_likelihood: Floats, most: float) -> float:
    """The rise in temperature that leaves `_KEPT_SHARE` of the effective sample size, or `most` if that leaves more."""

    def surplus(log_share: float) -> float:
        weights = softmax(most * np.exp(log_share) * log_likelihood)
        return 1 / (weights @ weights) - _KEPT_SHARE * len(weights)

    if surplus(0) >= 0:
        return most
    return most * np.exp(brentq(surplus, _LEAST_LOG_RISE, 0) if surplus(_LEAST_LOG_RISE) > 0 else _LEAST_LOG_RISE)


class Kernel:
    """Metropolis-Hastings steps of many chains at once. It counts how many of the nearby steps were accepted."""

    def __init__(self, log_likelihood: LogLikelihood, rng: np.random.Generator) -> None:
        self._log_likelihood, self._rng = log_likelihood, rng
        self._size = _FIRST_STEP
        self._tried = self._accepted = 0

    def step(self, chains: Particles, proposals: Sequence["Proposal"], temperature: float, jumps: int) -> Particles:
        """One step nearby, then `jumps` independent offers. The chains are in equal groups, one for each proposal."""
        count, size = chains.scores.shape
        offers, densities = [], []
        for proposal, rows in zip(proposals, chains.scores.reshape(len(proposals), -1, size), strict=True):
            near, fresh = proposal.near(rows, self._size, self._rng), proposal.fresh(len(rows) * jumps, self._rng)
            own = np.vstack([rows, near, fresh])
            offers.append(own.reshape(-1, len(rows), size))
            densities.append(proposal.log_density(own).reshape(-1, len(rows)))
        scores = np.hstack(offers).reshape(-1, size)
        every = Particles(scores, np.concatenate([chains.log_likelihood, self._log_likelihood(scores[count:])]))
        target = temperature * every.log_likelihood - (scores**2).sum(axis=1) / 2
        # Both kinds of offer are reversible under the proposal, so each is judged by its importance weight.
        log_weights, at = target - np.hstack(densities).ravel(), np.arange(count)
        for offered in np.arange(count, len(scores)).reshape(-1, count):
            accepted = log_weights[offered] - log_weights[at] > -self._rng.exponential(size=count)  # never if NaN
            if offered[0] == count:
                self._tried, self._accepted = self._tried + count, self._accepted + int(accepted.sum())
            at = np.where(accepted, offered, at)
        return every.take(at)

    def tune(self) -> None:
        """Adapt the size of the nearby steps, and start counting afresh."""
        if self._tried:
            excess = self._accepted / self._tried - _TARGET_ACCEPTANCE
            self._size = min(self._size * np.exp(_GAIN * excess), _LONGEST_STEP)
        self._tried = self._accepted = 0


class Proposal:
    """A mixture fitted to weighted rows, with a wider copy of it and the prior mixed in, so that no tail is missed."""

    def __init__(self, rows: Floats, weights: Floats) -> None:
        size, data = rows.shape[1], Whitened(rows, weights)
        wanted = min(_MOST_COMPONENTS, int(weights.sum() / (size * (size + _SPARE_ROWS))))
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

    def near(self, rows: Floats, size: float, rng: np.random.Generator) -> Floats:
        """A Crank-Nicolson step within a component that each row may belong to. A size of 1 forgets the row."""
        totals = self._memberships(rows)[1].cumsum(axis=1)
        parts = (totals < rng.random((len(rows), 1)) * totals[:, -1:]).sum(axis=1)
        sizes = np.minimum(size * np.exp(_STEP_JITTER * rng.standard_normal((len(rows), 1))), 1)
        means = self._means[parts]
        return means + np.sqrt(1 - sizes**2) * (rows - means) + sizes * self._noise(parts, rng)

    def _noise(self, parts: Ints, rng: np.random.Generator) -> Floats:
        return (self._roots[parts] @ rng.standard_normal((len(parts), self._means.shape[1], 1)))[:, :, 0]

    def _memberships(self, rows: Floats) -> tuple[Floats, Floats]:
        scores = (rows @ self._whiten - self._offsets).reshape(len(rows), len(self._shares), -1)
        logs = self._constants - np.einsum("nkj,nkj->nk", scores, scores) / 2
        peaks = logs.max(axis=1)
        return peaks, np.exp(logs - peaks[:, None])
