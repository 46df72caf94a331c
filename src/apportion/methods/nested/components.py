"""The law of total variance, from each set's mean and variance. Arrays are (sets, outputs)."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.intervals import Interval, cluster_sums, jackknife, too_heavy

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


COMPONENTS = ("variance_uncertainty", "variance_variability", "variance_total", "share_uncertainty", "mean")
RESOLVING_ERRORS = 4  # a component this many standard errors above 0 is resolved nearly every time
_LEAST_CARRIERS = 10


def components(sets: Moments, clusters: Ints) -> Interval:
    """`COMPONENTS` by output. With B the variance of the means and W the mean variance, the first is B - W/K."""
    centre, unit = _scale(sets)
    means, variances = (sets.mean - centre) / unit, sets.variance / unit**2
    terms = np.stack([np.ones_like(means), means, np.square(means), variances, variances / sets.size], axis=1)

    def statistic(sums: Floats) -> Floats:
        count = sums[:, 0]
        mean, square, within, noise = (sums[:, 1:] / count[:, None]).swapaxes(0, 1)
        between = (square - np.square(mean)) * count / (count - 1) - noise
        return np.stack([between, within, between + within, between / (between + within), mean], axis=1)

    factors = np.stack([unit**2, unit**2, unit**2, np.ones_like(unit), unit])
    offsets = np.outer(np.array(COMPONENTS) == "mean", centre)
    return Interval(*(offsets + factors * part for part in jackknife(statistic, cluster_sums(terms, clusters))))


def heavy(sets: Moments) -> Bools:
    """The outputs whose variance rests on so few sets that no interval for it can be trusted."""
    centre, unit = _scale(sets)
    parts = np.square((sets.mean - centre) / unit) + sets.variance / unit**2
    return too_heavy(parts, carriers=_LEAST_CARRIERS)


class Split(NamedTuple):
    """How to estimate an uncertainty component of a given size, for each output."""

    inner: Floats
    error: Floats
    resolving_outer: Floats


def best_split(sets: Moments, size: Floats) -> Split:
    """The K that estimates the component best for any number of runs (Sun, Apley and Staum 2011).

    With A the variance of the squared deviations of the true means, M times the estimate's variance is
    A + 4 `size` W / K + 2 E[variance^2] / (K (K - 1)). `error` is the standard error, relative to `size`, that the
    same number of runs would give at that K.
    """
    deviations, variances = np.square(sets.mean - sets.mean.mean(axis=0)) / size, sets.variance / size
    count = sets.size.mean(axis=0)
    within, squared = variances.mean(axis=0), np.square(variances).mean(axis=0) * (count - 1) / (count + 1)
    noise = 4 * within / count + 2 * squared / count**2
    # Where noise dominates, the means' own tails cannot be seen, and are taken as normal.
    own = np.where(noise < 2, np.maximum(deviations.var(axis=0) - noise, 0.5), 2)
    inner = np.maximum(np.ceil(1 + np.sqrt(2 * squared / own)), 2)
    spread = own + 4 * within / inner + 2 * squared / (inner * (inner - 1))
    return Split(inner, np.sqrt(spread * inner / sets.size.sum(axis=0)), np.ceil(RESOLVING_ERRORS**2 * spread))


class Band(NamedTuple):
    """The median and the central 95% of a population statistic, and the share of its raw spread that was noise."""

    median: Floats
    low: Floats
    high: Floats
    noise: Floats
    resolved: Bools


def band(values: Floats, noise: Floats, clusters: Ints) -> Band:
    """Each set's value is shrunk towards the mean until the values vary as much as the noise-free ones would.

    Where noise could explain all their spread, the band is the widest that the runs leave possible.
    """
    usable = np.isfinite(values) & np.isfinite(noise)
    centre = np.where(usable, values, 0).sum(axis=0) / np.maximum(usable.sum(axis=0), 1)
    deviations = np.where(usable, values - centre, 0)
    terms = np.stack([np.where(usable, noise, 0), np.square(deviations)], axis=1)
    share = jackknife(lambda sums: sums[:, 0] / sums[:, 1], cluster_sums(terms, clusters))
    estimate, low, high = (np.nan_to_num(part, nan=0.0).clip(0, 1) for part in share)
    kept = np.sqrt(1 - np.where(high < 1, estimate, low))
    shrunk = np.where(usable, centre + kept * deviations, centre)
    median, lowest, highest = np.quantile(shrunk, [0.5, 0.025, 0.975], axis=0)
    return Band(median, lowest, highest, estimate, high < 1)


def _scale(sets: Moments) -> tuple[Floats, Floats]:
    unit = np.sqrt(sets.mean.var(axis=0) + sets.variance.mean(axis=0))
    return sets.mean.mean(axis=0), np.where(unit > 0, unit, 1)
