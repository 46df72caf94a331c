"""Correcting a learned distribution's conditionals with the true density, by importance weights.

Redraws share their kept inputs, so the ratio of the joint densities is the ratio of the conditionals up to a constant.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from apportion.arrays import Floats
from apportion.draws.ranks import mid_ranks
from apportion.joints.sampler import Sampler
from apportion.measures.anchors import Pool

PROPOSALS = (4, 8, 16, 32, 64, 128, 256)
MOST_STUCK = 0.04
_TRIAL_DRAWS, _TRIAL_PROPOSALS = 4_096, 16_384
_NO_WEIGHT = -1e30


@dataclass(frozen=True, eq=False)
class Importance:
    """Two independent sets of `proposals` redraws stand in for the two exact ones that a cost needs."""

    log_density: Callable[[Floats], Floats]
    proposals: int

    def means(self, sampler: Sampler, moved: Floats, values: Floats) -> tuple[Floats, Floats]:
        """The plain and the weighted mean of each set, with the repeats' axis, third from last, cut to two."""
        sets = (*values.shape[:-3], 2, self.proposals, *values.shape[-2:])
        weights = softmax(_log_weights(self.log_density, sampler, moved).reshape(*sets[:-1], 1), axis=-3)
        return values.reshape(sets).mean(axis=-3), (values.reshape(sets) * weights).sum(axis=-3)


class Trial(NamedTuple):
    """How importance steps fare when every input is redrawn, which is the hardest move.

    Attributes:
        proposals: the fewest that mix, or the most that were tried.
        stuck: the chance that a chain at a real draw stays there, beyond the chance that an exact sampler leaves.
        misplaced: the input that the density and the draws disagree on beyond doubt, if any.
    """

    proposals: int
    stuck: float
    misplaced: int | None


def try_out(log_density: Callable[[Floats], Floats], pool: Pool, sampler: Sampler, rng: np.random.Generator) -> Trial:
    """Test the mixing, and then that the density describes the draws."""
    real = pool.rows[pool.pick(min(pool.per_segment, _TRIAL_DRAWS // pool.replicates), rng)]
    fresh = sampler.generate(rng.standard_normal((_TRIAL_PROPOSALS, sampler.noise_size)))
    own, rivals = (_log_weights(log_density, sampler, rows) for rows in (real.reshape(-1, sampler.size), fresh))
    for proposals in PROPOSALS:
        totals = logsumexp(rivals.reshape(-1, proposals), axis=1)
        stuck = float(expit(own - np.resize(totals, len(own))).mean() - 1 / (proposals + 1))
        if stuck < MOST_STUCK:
            return Trial(proposals, stuck, _misplaced(real, fresh, softmax(rivals)))
    return Trial(proposals, stuck, None)


def _log_weights(log_density: Callable[[Floats], Floats], sampler: Sampler, rows: Floats) -> Floats:
    flat = rows.reshape(-1, rows.shape[-1])
    proposed = sampler.log_density(flat)
    assert proposed is not None
    return np.maximum(log_density(flat) - proposed, _NO_WEIGHT).reshape(rows.shape[:-1])


def _misplaced(real: Floats, fresh: Floats, weights: Floats) -> int | None:
    """Compare each input's place and spread. A Jacobian left out, or another model's density, shows here."""
    both = np.vstack([*real, fresh])
    ranks = np.column_stack([mid_ranks(column, np.ones(len(both))) for column in both.T]) - 0.5
    features = np.hstack([ranks, 2 * np.abs(ranks)])
    segments = features[: -len(fresh)].reshape(*real.shape[:2], -1).mean(axis=1)
    implied = weights @ features[-len(fresh) :]
    variance = segments.var(axis=0, ddof=1) / len(real) + weights**2 @ np.square(features[-len(fresh) :] - implied)
    excess = np.abs(implied - segments.mean(axis=0)) - 4.5 * np.sqrt(variance)
    return int(excess.argmax()) % fresh.shape[1] if excess.max() > 0.003 else None
