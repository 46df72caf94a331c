"""How observations scatter about a model's predictions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from apportion.arrays import Floats

_Function = Callable[[Floats, Floats, Floats], Floats]  # of the observed value, the prediction and the noise


class Family(NamedTuple):
    """`noise` says what the family's second parameter is, if it has one. Tails include the value itself."""

    noise: str | None
    counts: bool
    positive: bool
    log_density: _Function
    log_below: _Function
    log_above: _Function
    sample: Callable[[np.random.Generator, Floats, Floats], Floats]


def _normal(value: Floats, mean: Floats, sd: Floats) -> Floats:
    return -(((value - mean) / sd) ** 2) / 2 - np.log(sd) - np.log(2 * np.pi) / 2


def _negative_binomial(count: Floats, mean: Floats, size: Floats) -> Floats:
    ways = -special.betaln(count + 1, size) - np.log(count + size)
    return ways - size * np.log1p(mean / size) + special.xlogy(count, mean / (mean + size))


FAMILIES = {
    "normal": Family(
        "the standard deviation",
        False,
        False,
        _normal,
        lambda value, mean, sd: special.log_ndtr((value - mean) / sd),
        lambda value, mean, sd: special.log_ndtr((mean - value) / sd),
        lambda rng, mean, sd: rng.normal(mean, sd),
    ),
    "lognormal": Family(
        "the standard deviation of the logarithm",
        False,
        True,
        lambda value, median, sd: _normal(np.log(value), np.log(median), sd) - np.log(value),
        lambda value, median, sd: special.log_ndtr(np.log(value / median) / sd),
        lambda value, median, sd: special.log_ndtr(np.log(median / value) / sd),
        lambda rng, median, sd: median * np.exp(rng.normal(0, sd)),
    ),
    "poisson": Family(
        None,
        True,
        True,
        lambda count, mean, _: special.xlogy(count, mean) - mean - special.gammaln(count + 1),
        lambda count, mean, _: np.log(special.gammaincc(count + 1, mean)),
        lambda count, mean, _: np.log(special.gammainc(count, mean)),
        lambda rng, mean, _: rng.poisson(mean).astype(float),
    ),
    "negative_binomial": Family(
        "the dispersion k, in variance = mean + mean^2 / k",
        True,
        True,
        _negative_binomial,
        lambda count, mean, size: np.log(special.betainc(size, count + 1, size / (size + mean))),
        lambda count, mean, size: np.log(special.betainc(count, size, mean / (size + mean))),
        lambda rng, mean, size: rng.poisson(rng.gamma(size, mean / size)).astype(float),
    ),
}
