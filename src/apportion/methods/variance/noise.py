"""The variance that no input explains: a stochastic model's, or that of a column left out."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from apportion import intervals
from apportion.arrays import Bools, Floats, Ints
from apportion.draws.sample import Sample, mid_ranks

_CLEAR = 1.5  # half-widths by which noise must exceed 0 to be reported
_LEAST_NOISE = 0.02  # of the variance; with outputs alone, less is simply counted as lack of fit
_ROUGHEST_DEGREE = 6
_MOST_NEIGHBOURS, _MOST_PAIRED_INPUTS = 10_000, 30
_CLEAR_PATTERN = 4.5  # standard errors, which hundreds of pairs of inputs seldom reach by chance
_UNSEEN_PATTERN = 4  # neighbours share only a part of a fine pattern
_GAINS_TO_COME = 4  # the sum of all further gains, if the error falls as slowly as the sixth root of the rows
_MOSTLY = 0.5  # of the noise; with more of it in doubt, none is claimed


class Noise(NamedTuple):
    """By segment and output. `variance` is the estimate; the noise may be less by `slack` on top of its spread."""

    variance: Floats
    slack: Floats
    found: Bools

    @classmethod
    def none(cls, residual_variance: Floats) -> "Noise":
        outputs = residual_variance.shape[1]
        return cls(np.zeros_like(residual_variance), np.zeros(outputs), np.zeros(outputs, bool))

    def doubting(self, pattern: Floats, gain: intervals.Ratio) -> "Noise":
        """Given the `pattern` that neighbours share, and the `gain` in the surrogate from four times the rows."""
        unlearned = _UNSEEN_PATTERN * pattern + _GAINS_TO_COME * np.maximum(gain.estimate - gain.half_width() / 2, 0)
        found = self.found & (unlearned < _MOSTLY * self.variance.mean(axis=0))
        return Noise(self.variance * found, (self.slack + unlearned) * found, found)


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


def shared_by_neighbours(residuals: Sample, predictions: Floats) -> Floats:
    """The largest clear covariance of residuals between rows that are close in two inputs, or in their prediction."""
    picks = residuals.spaced(_MOST_NEIGHBOURS)
    sample, found = residuals.only(picks), np.zeros(residuals.values.shape[1])
    ranks = np.array([mid_ranks(column, sample.weights) for column in sample.rows.T])
    # An input that acts only in a pattern with another still leaves its mark on the residuals' size.
    marks = np.abs(np.abs(ranks - 0.5) @ (sizes := np.abs(sample.values)) - 0.25 * sizes.sum(axis=0)).max(axis=1)
    ranks = ranks[np.argsort(-marks)[:_MOST_PAIRED_INPUTS]]

    def shared(order: Ints, values: Floats) -> Floats:
        apart = np.flatnonzero(np.diff(sample.segments[order]))  # within a segment, rows may be related anyway
        products = values[order[apart]] * values[order[apart + 1]]
        return products.mean(axis=0) * (products.sum(axis=0) > _CLEAR_PATTERN * np.linalg.norm(products, axis=0))

    for first, second in combinations(ranks, 2):
        strips = (first * len(sample) ** 0.5).astype(int)
        found = np.maximum(found, shared(np.lexsort((second, strips)), sample.values))
    own = [
        shared(np.argsort(column), values) for column, values in zip(predictions[picks].T, sample.values.T, strict=True)
    ]
    return np.maximum(found, own)
