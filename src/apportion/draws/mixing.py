"""Bulk effective sample size and rank-normalised split R-hat (Vehtari and others, 2021) of one column.

ArviZ computes both from normal scores. The scores are made here, once, because ranking is most of the cost.
"""

from collections.abc import Sequence

import numpy as np
from arviz_stats.base.array import array_stats
from scipy.special import ndtri

from apportion.arrays import Floats, Ints

FEWEST_DRAWS = 8
_LONGEST_SERIES = 10_000


def normal_scores(column: Floats) -> Floats:
    """Blom's scores, with ties sharing their mean rank."""
    _, value_of_row, counts = np.unique(column, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return ndtri((ranks - 3 / 8) / (len(column) + 1 / 4))[value_of_row]


def spread_scores(column: Floats) -> Floats:
    """Normal scores of the distance from the median, which tell chains of different width apart."""
    return normal_scores(np.abs(column - np.median(column)))


def effective_size(scores: Floats, lengths: Ints) -> float:
    """Chains of unequal length are joined end to end, where any disagreement shows as long-range correlation."""
    if len(scores) < FEWEST_DRAWS:
        return float(len(scores))
    stackable = lengths.min() == lengths.max() >= FEWEST_DRAWS
    series = scores.reshape(len(lengths) if stackable else 1, -1)
    # ArviZ loops over lags in Python. Means of blocks have far fewer lags and the same variance of their mean.
    block = -(-series.shape[1] // _LONGEST_SERIES)
    means = series[:, series.shape[1] % block :].reshape(len(series), -1, block).mean(axis=2)
    if means.var() == 0:
        return float(len(scores))
    return float(array_stats.ess(means, method="mean") * scores.var() / means.var())  # type: ignore[no-untyped-call]


def comparable_rows(lengths: Ints) -> tuple[Ints, Ints]:
    """The chains long enough to compare, and for each a row of equally many positions spread over all its length."""
    compared = np.flatnonzero(lengths >= max(FEWEST_DRAWS, np.median(lengths) / 10))
    if len(compared) < 2:
        return compared[:0], np.empty((0, 0), dtype=np.intp)
    starts = np.cumsum(lengths) - lengths
    shortest = lengths[compared].min()
    return compared, starts[compared, None] + np.arange(shortest) * lengths[compared, None] // shortest


def split_rhat(scores: Sequence[Floats], rows: Ints) -> float:
    """The largest R-hat over the kinds of score; infinite where chains are each stuck at a value of their own."""
    with np.errstate(divide="ignore", invalid="ignore"):
        rhats = [array_stats.rhat(score[rows], method="split") for score in scores]  # type: ignore[no-untyped-call]
    return float(np.fmax.reduce(rhats))


def stray_chain(column: Floats, rows: Ints, limit: float) -> int | None:
    """The chain without which the others agree, if there is one."""
    if len(rows) < 3:
        return None
    centres = np.array([scores[rows].mean(axis=1) for scores in (normal_scores(column), spread_scores(column))])
    furthest = int(np.square(centres - np.median(centres, axis=1, keepdims=True)).sum(axis=0).argmax())
    others = column[np.delete(rows, furthest, axis=0)]
    flat = others.ravel()
    rhat = split_rhat([normal_scores(flat), spread_scores(flat)], np.arange(flat.size).reshape(others.shape))
    return None if rhat > limit else furthest
