"""Statistics of each set of individuals. Individuals lie along the last axis, and NaN marks a failed run."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from apportion.arrays import Floats

Statistic: TypeAlias = Callable[[Floats], Floats]


class Moments(NamedTuple):
    size: Floats
    mean: Floats
    variance: Floats


def moments(values: Floats) -> Moments:
    """A set with too few successes has NaN for its mean or its variance."""
    failed = np.isnan(values)
    count = (values.shape[-1] - np.count_nonzero(failed, axis=-1)).astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = (np.where(failed, 0, values) if failed.any() else values).sum(axis=-1) / count
        deviations = values - mean[..., None]
        deviations[failed] = 0
        return Moments(count, mean, np.vecdot(deviations, deviations) / np.maximum(count - 1, 0))


def quantiles(values: Floats, levels: Floats) -> Floats:
    """Median-unbiased quantiles (Hyndman and Fan's type 8), along a new last axis."""
    ordered = np.sort(values, axis=-1)
    count = np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True)
    last = np.maximum(count - 1, 0)
    place = np.clip((count + 1 / 3) * levels - 2 / 3, 0, last)
    below = place.astype(int)
    low, high = (np.take_along_axis(ordered, index, axis=-1) for index in (below, np.minimum(below + 1, last)))
    return low + (place - below) * (high - low)


def attained(values: Floats, low: Floats, high: Floats) -> Floats:
    """1 where an output lies within its limits and 0 where it does not."""
    return np.where(np.isnan(values), np.nan, (values >= low[:, None]) & (values <= high[:, None]))


def with_noise(statistic: Statistic, values: Floats) -> tuple[Floats, Floats]:
    """A statistic of each set, and its sampling variance as the gap between the set's two halves shows it."""
    size, half = values.shape[-1], values.shape[-1] // 2
    gap = statistic(values[..., :half]) - statistic(values[..., half:])
    return statistic(values), np.square(gap) * (half * (size - half) / size**2)
