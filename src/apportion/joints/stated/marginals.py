"""The distribution of one input, as a fast monotone map between its values and normal scores.

A distribution with no closed form is held as a table of its quantile function.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, final

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from apportion.arrays import Floats
from apportion.joints.scales import Scale

REACH = 8.2  # the normal score past which a probability rounds to 0 or 1
_TINY = np.finfo(float).tiny
_FAR_TAIL, _HEAVY_SHARE = 7.5, 0.02  # a variance with this share of it past that normal score is not converging
_COARSEST, FINEST = 256, 16_384  # pieces; the finest are 0.001 normal scores wide


def refined(quantile: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """`FINEST` even pieces, halved in turn. `quantile` is asked only where a cubic does not predict it."""
    scores = np.linspace(-REACH, REACH, _COARSEST + 1)
    values = quantile(scores)
    sound = np.isfinite(values)  # some quantile functions give up in the far tails
    values = np.interp(scores, scores[sound], values[sound])
    values[: _COARSEST // 2 + 1] = np.minimum.accumulate(values[_COARSEST // 2 :: -1])[::-1]
    values, unsure = np.maximum.accumulate(values), sound[:-1] & sound[1:]
    while len(scores) <= FINEST:
        middles, step = (scores[:-1] + scores[1:]) / 2, scores[1] - scores[0]
        padded = np.pad(values, 1, mode="reflect", reflect_type="odd")
        bend = (values[:-1] - padded[:-3] + values[1:] - padded[3:]) / 16
        guess = (values[:-1] + np.diff(values) / 2 + bend).clip(values[:-1], values[1:])
        filled = guess.copy()
        if unsure.any():
            exact = quantile(middles[unsure])
            filled[unsure] = np.where(np.isfinite(exact), exact, guess[unsure])
        filled = filled.clip(values[:-1], values[1:])
        # In normal scores, and looser where a probability has few digits left.
        tolerance = np.maximum(1e-7, 1e-13 * np.exp(middles**2 / 2))
        missed = np.abs(filled - guess) > tolerance * np.diff(values) / step + 4 * np.spacing(np.abs(guess))
        unsure = np.repeat(np.convolve(missed, np.ones(3), "same") > 0, 2)
        between = np.arange(1, len(scores))
        scores, values = np.insert(scores, between, middles), np.insert(values, between, filled)
    return scores, values


def with_gaps(quantile: Callable[[Floats], Floats], scores: Floats, values: Floats) -> tuple[Floats, Floats]:
    """A piece that rises far more than its neighbours spans a gap in the support. Bisection finds its edges."""
    rises = np.diff(values)
    steep = rises[1:-1] > 2 * np.maximum(rises[:-2], rises[2:]) + 64 * np.spacing(np.abs(values[1:-2]))
    pieces = np.flatnonzero(steep & (np.abs(scores[1:-2]) < 6)) + 1
    if not len(pieces):
        return scores, values
    low, high, level = scores[pieces], scores[pieces + 1], values[pieces] + rises[pieces] / 2
    for _ in range(30):
        middle = (low + high) / 2
        below = quantile(middle) < level
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    edges, places = np.column_stack([low, high]).ravel(), np.repeat(pieces + 1, 2)
    at_edges = quantile(edges).clip(values[places - 1], values[places])
    return np.insert(scores, places, edges), np.insert(values, places, at_edges)


class Marginal(Scale):
    """`forward` takes values to standard normal scores, and `inverse` takes them back."""

    discrete: ClassVar[bool] = False
    description: str

    @property
    @abstractmethod
    def support(self) -> tuple[float, float]:
        """The least and the greatest value."""

    def ppf(self, probability: ArrayLike) -> Floats:
        """The quantile function."""
        return self.inverse(ndtri(np.asarray(probability, float)))

    def cdf(self, value: ArrayLike) -> Floats:
        """The distribution function."""
        return ndtr(self.forward(np.asarray(value, float)))

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation, which is infinite if the tails are too heavy for one."""
        scores = np.linspace(-REACH, REACH, FINEST + 1)
        values, weights = self.inverse(scores), np.exp(-(scores**2) / 2)
        mean = float(np.average(values, weights=weights))
        terms = weights * np.square(values - mean) / weights.sum()
        heavy = terms[np.abs(scores) > _FAR_TAIL].sum() > _HEAVY_SHARE * terms.sum()
        return mean, np.inf if heavy else float(np.sqrt(terms.sum()))

    def log_slope(self, values: Floats) -> Floats:
        scores = self.forward(values)
        return -np.log(np.maximum(self.inverse(scores + 5e-4) - self.inverse(scores - 5e-4), _TINY) / 1e-3)

    def __repr__(self) -> str:
        return f"<{self.description}>"


@final
@dataclass(frozen=True, eq=False, repr=False)
class Fixed(Marginal):
    value: float
    description: str

    @property
    def support(self) -> tuple[float, float]:
        return self.value, self.value

    @cached_property
    def moments(self) -> tuple[float, float]:
        return self.value, 0.0

    def cdf(self, value: ArrayLike) -> Floats:
        return (np.asarray(value) >= self.value).astype(float)

    def forward(self, values: Floats) -> Floats:
        return np.zeros_like(values)

    def inverse(self, scaled: Floats) -> Floats:
        return np.full_like(scaled, self.value)


@final
@dataclass(frozen=True, eq=False, repr=False)
class Normal(Marginal):
    mean: float
    sd: float
    description: str

    @property
    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    @cached_property
    def moments(self) -> tuple[float, float]:
        return self.mean, self.sd

    def forward(self, values: Floats) -> Floats:
        return (values - self.mean) / self.sd

    def inverse(self, scaled: Floats) -> Floats:
        return self.mean + self.sd * scaled


@final
@dataclass(frozen=True, eq=False, repr=False)
class Lognormal(Marginal):
    log_mean: float
    log_sd: float
    description: str

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    @cached_property
    def moments(self) -> tuple[float, float]:
        mean = float(np.exp(self.log_mean + self.log_sd**2 / 2))
        return mean, mean * float(np.sqrt(np.expm1(self.log_sd**2)))

    def forward(self, values: Floats) -> Floats:
        return (np.log(np.maximum(values, _TINY)) - self.log_mean) / self.log_sd

    def inverse(self, scaled: Floats) -> Floats:
        return np.exp(self.log_mean + self.log_sd * scaled)


@final
@dataclass(frozen=True, eq=False, repr=False)
class Uniform(Marginal):
    low: float
    high: float
    description: str

    @property
    def support(self) -> tuple[float, float]:
        return self.low, self.high

    def forward(self, values: Floats) -> Floats:
        return ndtri(((values - self.low) / (self.high - self.low)).clip(0, 1)).clip(-REACH, REACH)

    def inverse(self, scaled: Floats) -> Floats:
        return np.minimum(self.low + (self.high - self.low) * ndtr(scaled), self.high)


@final
@dataclass(frozen=True, eq=False, repr=False)
class Discrete(Marginal):
    """Increasing `levels`, each with a slice of the normal distribution. With `labels`, they number categories."""

    discrete: ClassVar[bool] = True

    levels: Floats
    probabilities: Floats
    description: str
    labels: tuple[Any, ...] = ()
    ordered: bool = True

    @property
    def support(self) -> tuple[float, float]:
        return float(self.levels[0]), float(self.levels[-1])

    @cached_property
    def moments(self) -> tuple[float, float]:
        mean = float(self.probabilities @ self.levels)
        return mean, float(np.sqrt(self.probabilities @ np.square(self.levels - mean)))

    @cached_property
    def cumulative(self) -> Floats:
        """The probability below each level, and then 1."""
        sums = np.concatenate([[0], np.cumsum(self.probabilities)])
        return sums / sums[-1]

    @cached_property
    def thresholds(self) -> Floats:
        """The scores at which one level gives way to the next."""
        return ndtri(self.cumulative[1:-1]).clip(-REACH, REACH)

    def cdf(self, value: ArrayLike) -> Floats:
        return self.cumulative[np.searchsorted(self.levels, np.asarray(value, float), side="right")]

    def forward(self, values: Floats) -> Floats:
        level = np.searchsorted(self.levels[:-1], values)
        return ndtri((self.cumulative[level] + self.cumulative[level + 1]) / 2).clip(-REACH, REACH)

    def inverse(self, scaled: Floats) -> Floats:
        return self.levels[np.searchsorted(self.thresholds, scaled)]


@final
@dataclass(frozen=True, eq=False, repr=False)
class Tabulated(Marginal):
    """Piecewise linear through `values` at `scores`, which are evenly spaced but for a pair at each gap."""

    scores: Floats
    values: Floats
    bounds: tuple[float, float]
    description: str

    @classmethod
    def of(cls, quantile: Callable[[Floats], Floats], bounds: tuple[float, float], description: str) -> "Tabulated":
        """From a function of normal scores, which may be slow: it is asked only where cubics do not predict it."""
        scores, values = refined(lambda at: np.clip(quantile(at), *bounds))
        return cls(*with_gaps(quantile, scores, values), bounds, description)

    @property
    def support(self) -> tuple[float, float]:
        return self.bounds

    @cached_property
    def _rises(self) -> Floats:
        return np.diff(self.values, append=self.values[-1])

    def forward(self, values: Floats) -> Floats:
        return np.interp(values, self.values, self.scores)

    def inverse(self, scaled: Floats) -> Floats:
        if len(self.scores) > FINEST + 1:
            return np.interp(scaled, self.scores, self.values)
        place = (np.clip(scaled, -REACH, REACH) + REACH) * (FINEST / (2 * REACH))
        piece = place.astype(np.intp)
        return self.values.take(piece) + (place - piece) * self._rises.take(piece)
