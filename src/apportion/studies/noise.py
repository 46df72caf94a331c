"""Telling noise, which no input explains, from what the surrogate merely misses."""

from typing import NamedTuple

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.draws.ranks import mid_ranks
from apportion.measures import intervals
from apportion.measures.anchors import Pool

_ROUGHEST_DEGREE = 6
_MOST_NEIGHBOURS = 10_000


class Noise(NamedTuple):
    """By replicate and output. `variance` is the estimate; the noise may be less by `slack` on top of its spread."""

    variance: Floats
    slack: Floats
    found: Bools


def no_noise(missed: Floats) -> Noise:
    return Noise(np.zeros_like(missed), np.zeros(missed.shape[1]), np.zeros(missed.shape[1], bool))


def from_pairs(pool: Pool, partners: Floats, missed: Floats, clusters: Ints, possible: Bools) -> Noise:
    """From residuals, and `partners` that share with them all that the inputs explain but none of the noise."""
    assert pool.values is not None
    noise = pool.means(pool.values * (pool.values - partners))
    own, misfit = intervals.mean(noise, clusters), intervals.mean(missed - noise, clusters)
    found = possible & (own.estimate > 1.5 * own.half_width())
    # A misfit within its own error is taken as none, so that the error does not reach every index.
    likely = np.maximum(misfit.estimate - misfit.half_width(), 0)
    shift = misfit.estimate - np.where(likely > misfit.half_width(), misfit.estimate, likely)
    return Noise((noise + shift) * found, np.maximum(shift, 0) * found, found)


def from_neighbours(residuals: Pool, missed: Floats, clusters: Ints) -> Noise:
    """With no model to run twice, a row's nearest neighbour is its partner.

    A neighbour shares only part of the misfit. Scaling by the part that a polynomial of degree six would share assumes
    that the misfit is no rougher than that. With many inputs neighbours are far, and no noise is claimed.
    """
    from scipy.spatial import KDTree

    assert residuals.values is not None
    picks = np.arange(0, len(residuals.rows), -(-len(residuals.rows) // _MOST_NEIGHBOURS))
    pool = Pool(residuals.rows[picks], residuals.weights[picks], residuals.segments[picks], residuals.values[picks])
    ranks = np.column_stack([mid_ranks(column, pool.weights) for column in pool.rows.T])
    # Levels may have no order, so a row of another level is as far off as a random row.
    codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in pool.rows.T])
    levelled, apart = codes.max(axis=0) < len(ranks) / 4, 2 * ranks.var(axis=0)
    places = np.where(levelled, codes / 2, ranks)
    neighbours = KDTree(places).query(places, k=2, eps=0.5)[1]
    neighbours = np.where(neighbours[:, 1] == np.arange(len(places)), *neighbours.T)  # equal rows come in any order
    gaps = np.where(levelled, (codes != codes[neighbours]) * apart, np.square(ranks - ranks[neighbours]))
    closeness = max(1 - gaps.mean(axis=0).sum() / apart.sum(), 0.1)
    partners = residuals.values[picks][neighbours] / closeness**_ROUGHEST_DEGREE
    return from_pairs(pool, partners, missed, clusters, missed.mean(axis=0) > 0.02)
