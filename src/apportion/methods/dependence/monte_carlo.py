"""Plain Monte Carlo of a model, with intervals that allow for finite and autocorrelated draws."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from apportion import intervals
from apportion.arrays import Bools, Floats
from apportion.draws.sample import Sample
from apportion.errors import InputError
from apportion.intervals import Interval
from apportion.joints.joint import own_draws
from apportion.results import untrusted
from apportion.study.loop import Loop, Steps
from apportion.study.sampling import Supply

DEFAULT_RUNS, LEAST_RUNS, MOST_VALUES = 10_000, 200, 100_000_000


def simulated(loop: Loop, supply: Supply, count: int, rng: np.random.Generator) -> Steps[Sample]:
    """The runs that succeed, of no more rows than there are real draws."""
    draws = own_draws(supply.joint)
    count = count if draws is None else min(count, len(draws))
    require_room(count, len(supply.names))
    sample = yield from supply.evaluated(supply.resampled(count, rng), LEAST_RUNS // 2)
    require_room(count, len(loop.outputs))
    return sample


def require_room(runs: int, columns: int) -> None:
    if runs * columns > MOST_VALUES:
        raise InputError(
            f"{runs:,} runs of {columns:,} inputs or outputs are more than {MOST_VALUES:,} values. Lower `budget`."
        )


def heavy(sample: Sample) -> Bools:
    """The outputs whose variance rests on so few runs that no interval for it can be trusted."""
    return ~untrusted.constant(sample.values) & intervals.dominated(sample.values)


def mean(sample: Sample) -> Interval:
    found = intervals.mean(sample.values, sample.row_clusters)
    return Interval(found.estimate, found.estimate - found.half_width(), found.estimate + found.half_width())


def variance(sample: Sample) -> Interval:
    squares = squared_deviations(sample.values)
    return ratio(sample, squares, np.full_like(squares, 1 - 1 / len(squares)))


def ratio(sample: Sample, above: Floats, below: Floats) -> Interval:
    """Of the sums of two positive quantities of each run."""
    found = intervals.ratio(np.stack([above, below], axis=1), sample.row_clusters)
    return multiplicative(found.estimate, found.half_width())


def quantile(sample: Sample, ordered: Floats, level: float) -> Interval:
    """Woodruff's interval: that of the share of runs below the estimate, read off the `ordered` outputs."""
    value = at(ordered, np.full(ordered.shape[1], level))
    share = intervals.mean((sample.values <= value).astype(float), sample.row_clusters)
    binomial = level * (1 - level) / len(sample)  # ties can leave the clusters no spread
    reach = stdtrit(share.freedom, 0.975) * np.sqrt(np.maximum(share.variance, binomial))
    return Interval(value, at(ordered, level - reach), at(ordered, level + reach))


def at(ordered: Floats, levels: Floats) -> Floats:
    """The quantiles at these levels, of shape (..., outputs)."""
    return ordered[(levels * len(ordered)).astype(int).clip(0, len(ordered) - 1), np.arange(ordered.shape[1])]


def squared_deviations(values: Floats) -> Floats:
    shifted = values - values[0]
    return np.square(shifted - shifted.mean(axis=0))


def multiplicative(value: Floats, half_width: Floats) -> Interval:
    """The interval that is symmetric in the logarithm, and to first order has this half width."""
    with np.errstate(invalid="ignore", over="ignore"):
        factor = np.exp(np.divide(half_width, value, out=np.zeros_like(value), where=value > 0))
        return Interval(value, value / factor, value * factor)


def table_of(outputs: tuple[str, ...], estimates: dict[str, Interval]) -> pd.DataFrame:
    """output, measure, estimate, low, high; each output's rows together."""
    parts = [pd.DataFrame({"output": outputs, "measure": name, **own._asdict()}) for name, own in estimates.items()]
    return pd.concat(parts).sort_index(kind="stable", ignore_index=True)
