"""Ranks of weighted rows."""

import numpy as np

from apportion.arrays import Floats


def mid_ranks(column: Floats, weights: Floats) -> Floats:
    """Each value's place from 0 to 1, with ties sharing theirs."""
    level = np.unique(column, return_inverse=True)[1]
    masses = np.bincount(level, weights)
    return ((np.cumsum(masses) - masses / 2) / masses.sum())[level]


def rank_correlations(left: Floats, right: Floats, weights: Floats) -> Floats:
    """Spearman's correlation of each column of `left` with each of `right`; NaN for a constant."""
    first, second = (
        np.array([mid_ranks(column, weights) - 0.5 for column in table.T]) * np.sqrt(weights) for table in (left, right)
    )
    lengths = np.outer(np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1))
    return (first @ second.T / np.where(lengths > 0, lengths, np.nan)).clip(-1, 1)
