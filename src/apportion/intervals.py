"""Intervals from the spread between independent clusters, for ratios and for any smooth function of sums."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from apportion.arrays import Bools, Floats, Ints, effective_rows


class Interval(NamedTuple):
    estimate: Floats
    low: Floats
    high: Floats

    def widened(self, below: Floats | float, above: Floats | float) -> "Interval":
        """With the half-widths of an independent error added in quadrature."""
        estimate, low, high = self
        return Interval(
            estimate, estimate - np.hypot(estimate - low, below), estimate + np.hypot(high - estimate, above)
        )


class Ratio(NamedTuple):
    estimate: Floats
    variance: Floats
    freedom: int

    def half_width(self, extra_variance: Floats | float = 0.0) -> Floats:
        """Of the 95% interval."""
        return stdtrit(self.freedom, 0.975) * np.sqrt(self.variance + extra_variance)

    def interval(self, extra_variance: Floats | float = 0.0) -> Interval:
        half = self.half_width(extra_variance)
        return Interval(self.estimate, self.estimate - half, self.estimate + half)


def ratio(parts: Floats, clusters: Ints) -> Ratio:
    """The ratio of summed numerators and denominators, with its delete-a-cluster jackknife variance."""
    count = int(clusters.max()) + 1
    sums = np.array([parts[clusters == cluster].sum(axis=0) for cluster in range(count)])
    total = sums.sum(axis=0)
    others = total - sums
    with np.errstate(divide="ignore", invalid="ignore"):
        return Ratio(total[0] / total[1], (count - 1) * (others[:, 0] / others[:, 1]).var(axis=0), count - 1)


def mean(values: Floats, clusters: Ints) -> Ratio:
    return ratio(np.stack([values, np.ones_like(values)], axis=1), clusters)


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


def dominated(values: Floats, weights: Floats | None = None) -> Bools:
    """Which columns' variances rest on so few rows that no interval for one, or for a share of it, can be trusted."""
    unit = values / np.abs(values).max(axis=0).clip(np.finfo(float).tiny)  # so that squares neither overflow nor vanish
    squares = np.square(unit - np.average(unit, axis=0, weights=weights))
    return too_heavy(squares if weights is None else weights[:, None] * squares, weights)


def too_heavy(parts: Floats, weights: Floats | None = None, carriers: int = 20) -> Bools:
    """Which columns' sums rest on so few of their `parts` that no interval can be trusted. `parts` are weighted."""
    rows = len(parts) if weights is None else effective_rows(weights)
    return np.square(parts.sum(axis=0)) < min(carriers, rows / 12) * np.square(parts).sum(axis=0)
