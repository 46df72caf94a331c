"""Measures of the dependence within each pair of columns. NaN marks a constant column."""

import numpy as np

from apportion.arrays import Bools, Floats
from apportion.draws.sample import mid_ranks

TAIL = 0.05
TAILS = ("lower_tail", "upper_tail")


def associations(rows: Floats, opposed: Bools) -> dict[str, Floats]:
    """A matrix for each measure. `opposed` marks the pairs in which one input's upper tail meets the other's lower.

    `lower_tail` is the chance that the second input is in its extreme 5%, given that the first is in its lowest 5%.
    `bend_in_first` is the correlation of the second's rank with the first's squared centred rank: it sees a U shape.
    """
    ranks = np.column_stack([mid_ranks(column, np.ones(len(rows))) for column in rows.T]) - 0.5
    low, high = (ranks < TAIL - 0.5).astype(float), (ranks > 0.5 - TAIL).astype(float)
    bends = _correlations(np.square(ranks), ranks)
    return {
        "pearson": _correlations(rows, rows),
        "spearman": _correlations(ranks, ranks),
        "lower_tail": np.where(opposed, _cosines(low, high), _cosines(low, low)),
        "upper_tail": np.where(opposed, _cosines(high, low), _cosines(high, high)),
        "bend_in_first": bends,
        "bend_in_second": bends.T,
    }


def kendall(rows: Floats) -> Floats:
    """Tau-b from pairs of neighbouring rows, which must be independent."""
    signs = np.sign(np.concatenate([rows[lag:] - rows[:-lag] for lag in (1, 2, 3)]))
    return _cosines(signs, signs)


def _correlations(left: Floats, right: Floats) -> Floats:
    left, right = left - left[0], right - right[0]  # so that a constant becomes exactly 0
    return _cosines(left - left.mean(axis=0), right - right.mean(axis=0))


def _cosines(left: Floats, right: Floats) -> Floats:
    lengths = np.outer(np.linalg.norm(left, axis=0), np.linalg.norm(right, axis=0))
    return left.T @ right / np.where(lengths > 0, lengths, np.nan)
