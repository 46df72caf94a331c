"""Correcting a learned distribution's conditionals with the true density, by importance weights.

Redraws share their kept inputs, so the ratio of the joint densities is the ratio of the conditionals up to a constant.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp, softmax

from apportion.arrays import Bools, Floats
from apportion.draws.sample import Sample, mid_ranks
from apportion.errors import InputError
from apportion.joints import Fitted, Joint
from apportion.joints.rules import LogDensity
from apportion.joints.sampler import Sampler
from apportion.methods.variance.double_loop import Estimator

_BATCH = 8_192
_FIRST_LOOK = 64


def require_usable(log_density: LogDensity, joint: Joint, estimator: Estimator | None) -> None:
    """Refuse, before any model run, a density that cannot serve these inputs."""
    if not isinstance(joint, Fitted):
        raise InputError(
            "`log_density` corrects a distribution learned from draws; a stated one is exact. Leave it out."
        )
    if estimator is not None:
        raise InputError("`log_density` works with the default estimator only. Leave one of the two out.")
    if joint.discrete:
        raise InputError(f"`log_density` needs continuous inputs, and `{joint.discrete[0]}` is not. Leave it out.")
    values = _called(log_density, joint.frame(joint.data.rows[joint.data.spaced(_FIRST_LOOK)]))
    if not np.isfinite(values).all():
        raise InputError(
            f"The log density is not finite at {(~np.isfinite(values)).sum()} of {len(values)} of your own draws. "
            "It must be the one that they were drawn from, on the scale of their columns."
        )


def evaluate(log_density: LogDensity, joint: Joint, rows: Floats, admitted: Bools) -> Floats:
    """Rows that are not admitted, or that have no finite density, get none."""
    values, places = np.full(len(rows), -np.inf), np.flatnonzero(admitted)
    for start in range(0, len(places), _BATCH):
        batch = places[start : start + _BATCH]
        values[batch] = _called(log_density, joint.frame(rows[batch]))
    return np.where(np.isfinite(values), values, -np.inf)


def _called(log_density: LogDensity, rows: pd.DataFrame) -> Floats:
    contract = "It is given a DataFrame of the inputs, and must return one number for each row."
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(log_density(rows), float)
    except Exception as error:
        raise InputError(f"The log density raised {type(error).__name__}: {error}. {contract}") from error
    if values.shape != (len(rows),):
        raise InputError(f"The log density gave shape {values.shape} for {len(rows):,} rows. {contract}")
    return values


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


def try_out(
    log_density: Callable[[Floats], Floats], draws: Sample, sampler: Sampler, rng: np.random.Generator
) -> Trial:
    """Test the mixing, and then that the density describes the draws."""
    real = draws.rows[draws.pick(min(draws.per_segment, _TRIAL_DRAWS // len(draws.clusters)), rng)]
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
