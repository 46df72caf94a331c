"""Intervals for any smooth function of sums, from the spread between independent clusters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from apportion.arrays import Floats, Ints


class Interval(NamedTuple):
    estimate: Floats
    low: Floats
    high: Floats


def cluster_sums(values: Floats, clusters: Ints) -> Floats:
    """The sum of the rows in each cluster that has any."""
    order = np.argsort(clusters, kind="stable")
    return np.add.reduceat(values[order], np.unique(clusters[order], return_index=True)[1])


def jackknife(statistic: Callable[[Floats], Floats], sums: Floats) -> Interval:
    """`statistic` of the total of `sums`, which has a row for each cluster. It must accept a stack of totals."""
    total = sums.sum(axis=0, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return from_deletions(statistic(total)[0], statistic(total - sums))


def from_deletions(estimate: Floats, without: Floats) -> Interval:
    """The 95% interval, given the estimate without each cluster in turn.

    Estimates of variances are skewed, and a symmetric interval misses on the long side. That side is stretched by
    inverting the first term of the t statistic's Edgeworth expansion (Hall 1992).
    """
    count = len(without)
    influence = without.mean(axis=0) - without
    size = np.sqrt(np.square(influence).sum(axis=0))
    skew = ((influence / np.where(size > 0, size, 1)) ** 3).sum(axis=0) / 6
    bend, t = np.maximum(np.abs(skew), 1e-6), stdtrit(count - 1, 0.975)
    stretched = (1 - np.cbrt(1 - 6 * bend * (t + bend))) / (2 * bend)
    error = size * np.sqrt((count - 1) / count)
    below, above = (np.where(side * skew > 0, np.maximum(stretched, t), t) for side in (-1, 1))
    return Interval(estimate, estimate - below * error, estimate + above * error)
