"""Partial rank correlation coefficients."""

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.measures.intervals import Interval, from_deletions

_RIDGE = 1e-11  # gives 0, not 0 / 0, where the other inputs fix the ranks of the input or the output
_MOST_SCORE = 1 - 1e-12


def partial_rank_correlations(rows: Floats, values: Floats, weights: Floats, clusters: Ints) -> Interval:
    """(outputs, inputs). The jackknife ranks afresh without each cluster, and works on Fisher's scale."""
    levels = np.array([np.unique(column, return_inverse=True)[1] for column in (*rows.T, *values.T)])
    count, size = levels.shape[1], rows.shape[1]
    levels += count * np.arange(len(levels))[:, None]

    def masses(chosen: np.ndarray) -> np.ndarray:
        own = levels[:, chosen]
        return np.bincount(own.ravel(), np.tile(weights[chosen], len(own)), levels.size).reshape(levels.shape)

    def scores(mass: Floats, kept: Floats) -> Floats:
        ranks = ((mass.cumsum(axis=1) - mass / 2) / kept.sum() - 0.5).take(levels) * np.sqrt(kept)
        links = ranks[:size] @ ranks.T
        lengths = np.sqrt(np.vecdot(ranks, ranks)).clip(1e-9)
        links /= np.outer(lengths[:size], lengths)
        inverse = np.linalg.inv(links[:, :size] + _RIDGE * np.eye(size))
        slopes = inverse @ links[:, size:]
        left = np.maximum(1 - (slopes * links[:, size:]).sum(axis=0), _RIDGE)
        found = slopes / np.sqrt(np.square(slopes) + left * np.diag(inverse)[:, None])
        return np.arctanh(found.T.clip(-_MOST_SCORE, _MOST_SCORE))

    whole = masses(np.arange(count))
    without = [scores(whole - masses(clusters == c), weights * (clusters != c)) for c in np.unique(clusters)]
    return Interval(*map(np.tanh, from_deletions(scores(whole, weights), np.array(without))))
