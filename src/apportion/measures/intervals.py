"""Ratios and their uncertainty, from the spread between replicates."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from apportion.arrays import Bools, Floats, Ints


class Ratio(NamedTuple):
    estimate: Floats
    variance: Floats
    freedom: int

    def half_width(self, extra_variance: Floats | float = 0.0) -> Floats:
        """Of the 95% interval."""
        return stdtrit(self.freedom, 0.975) * np.sqrt(self.variance + extra_variance)


def ratio(tally: Floats, clusters: Ints) -> Ratio:
    """The ratio of a tally's summed numerators and denominators, with its delete-a-cluster jackknife variance."""
    count = int(clusters.max()) + 1
    sums = np.array([tally[clusters == cluster].sum(axis=0) for cluster in range(count)])
    total = sums.sum(axis=0)
    others = total - sums
    with np.errstate(divide="ignore", invalid="ignore"):
        return Ratio(total[0] / total[1], (count - 1) * (others[:, 0] / others[:, 1]).var(axis=0), count - 1)


def mean(values: Floats, clusters: Ints) -> Ratio:
    return ratio(np.stack([values, np.ones_like(values)], axis=1), clusters)


def too_heavy(parts: Floats, weights: Floats | None = None, carriers: int = 20) -> Bools:
    """Which columns' sums rest on so few of their `parts` that no interval can be trusted. `parts` are weighted."""
    rows = len(parts) if weights is None else weights.sum() ** 2 / np.square(weights).sum()
    return np.square(parts.sum(axis=0)) < min(carriers, rows / 12) * np.square(parts).sum(axis=0)
