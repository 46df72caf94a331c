"""The variance that no input explains: a stochastic model's, or that of a column left out."""

from typing import NamedTuple

import numpy as np

from apportion import intervals
from apportion.arrays import Bools, Floats
from apportion.draws.sample import Sample, mid_ranks

_CLEAR = 1.5  # half-widths by which noise must exceed 0 to be reported
_LEAST_NOISE = 0.02  # of the variance; with outputs alone, less is simply counted as lack of fit
_ROUGHEST_DEGREE = 6
_MOST_NEIGHBOURS = 10_000


class Noise(NamedTuple):
    """By segment and output. `variance` is the estimate; the noise may be less by `slack` on top of its spread."""

    variance: Floats
    slack: Floats
    found: Bools

    @classmethod
    def none(cls, residual_variance: Floats) -> "Noise":
        outputs = residual_variance.shape[1]
        return cls(np.zeros_like(residual_variance), np.zeros(outputs), np.zeros(outputs, bool))


def from_pairs(residuals: Sample, partners: Floats, residual_variance: Floats, possible: Bools) -> Noise:
    """`partners` share with the residuals all that the inputs explain, but none of the noise."""
    noise = residuals.means(residuals.values * (residuals.values - partners))
    own, misfit = (intervals.mean(part, residuals.clusters) for part in (noise, residual_variance - noise))
    found = possible & (own.estimate > _CLEAR * own.half_width())
    # A lack of fit within its own error is taken as none, so that the error does not reach every index.
    likely = np.maximum(misfit.estimate - misfit.half_width(), 0)
    shift = misfit.estimate - np.where(likely > misfit.half_width(), misfit.estimate, likely)
    return Noise((noise + shift) * found, np.maximum(shift, 0) * found, found)


def from_neighbours(residuals: Sample, residual_variance: Floats) -> Noise:
    """With no model to run twice, a row's nearest neighbour is its partner.

    A neighbour shares only part of the misfit. Scaling by the part that a polynomial of degree six would share assumes
    that the misfit is no rougher than that. With many inputs neighbours are far, and no noise is claimed.
    """
    from scipy.spatial import KDTree

    possible = residual_variance.mean(axis=0) > _LEAST_NOISE
    if not possible.any():
        return Noise.none(residual_variance)
    pool = residuals.only(np.arange(0, len(residuals), -(-len(residuals) // _MOST_NEIGHBOURS)))
    ranks = np.column_stack([mid_ranks(column, pool.weights) for column in pool.rows.T])
    # Levels may have no order, so a row of another level is as far off as a random row.
    codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in pool.rows.T])
    levelled, apart = codes.max(axis=0) < len(ranks) / 4, 2 * ranks.var(axis=0)
    places = np.where(levelled, codes / 2, ranks)
    neighbours = KDTree(places).query(places, k=2, eps=0.5)[1]
    neighbours = np.where(neighbours[:, 1] == np.arange(len(places)), *neighbours.T)  # equal rows come in any order
    gaps = np.where(levelled, (codes != codes[neighbours]) * apart, np.square(ranks - ranks[neighbours]))
    closeness = max(1 - gaps.mean(axis=0).sum() / apart.sum(), 0.1)
    return from_pairs(pool, pool.values[neighbours] / closeness**_ROUGHEST_DEGREE, residual_variance, possible)
