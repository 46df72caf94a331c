"""From the prior to converged chains: tempering finds the posterior, then rounds of chains sample it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from blackjax.smc import ess, resampling, solver

from apportion.arrays import Floats
from apportion.errors import InputError
from apportion.models.calibration.moves import LogLikelihood, Mover, Points, Proposal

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
