"""Marginals from what users bring: SciPy distributions of either style, and plain numbers."""

import warnings
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from apportion.arrays import Floats
from apportion.errors import InputError
from apportion.joints.stated.marginals import Discrete, Fixed, Lognormal, Marginal, Normal, Tabulated, Uniform
from apportion.names import require_unique

MOST_LEVELS = 2**21


class _Functions(NamedTuple):
    """What both styles of SciPy distribution have, under other names."""

    lower: Callable[[Any], Any]
    upper: Callable[[Any], Any]
    mass: Callable[[Any], Any] | None
    support: tuple[float, float]
    family: str
    description: str


def as_marginals(given: Mapping[str, Any]) -> dict[str, Marginal]:
    if not hasattr(given, "items") or not len(given):
        raise InputError('The marginals name the inputs: give a mapping such as {"a": distribution, "b": 2.5}.')
    require_unique([str(name) for name, _ in given.items()], "the marginals")
    return {str(name): as_marginal(own, f"`{name}`") for name, own in given.items()}


def as_marginal(given: Any, subject: str, within: tuple[float, float] = (-np.inf, np.inf)) -> Marginal:
    """`within` spares listing the levels of a discrete distribution that is about to be truncated."""
    if isinstance(given, Marginal):
        return given
    if isinstance(given, Real) and not isinstance(given, bool):
        if not np.isfinite(float(given)):
            raise InputError(f"{subject} is {given}. A fixed input needs a finite number.")
        return fixed(float(given))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # SciPy warns of lost digits in far tails, which the table allows for
        return _from_scipy(given, _functions(given, subject), subject, within)


def fixed(value: float) -> Fixed:
    return Fixed(value, f"fixed at {value:g}")


def normal(mean: float, sd: float) -> Marginal:
    return Normal(mean, sd, f"normal(mean={mean:g}, sd={sd:g})")


def uniform(low: float, high: float) -> Marginal:
    return Uniform(low, high, f"uniform(low={low:g}, high={high:g})")


def on_levels(levels: Floats, weights: Floats, description: str) -> Marginal:
    """Increasing `levels`, with probabilities in proportion to `weights`."""
    possible = weights > 0
    if possible.sum() == 1:
        return fixed(float(levels[possible][0]))
    return Discrete(levels[possible].astype(float), weights[possible] / weights.sum(), description)


def _functions(given: Any, subject: str) -> _Functions:
    if getattr(given, "numargs", 0):
        raise InputError(f"{subject} is a family of distributions. Give its parameters too: {given.shapes}.")
    if hasattr(given, "icdf") and not isinstance(given, type):
        lower, upper, family, description = given.icdf, given.iccdf, type(given).__name__, " ".join(str(given).split())
    elif hasattr(given, "ppf") and hasattr(given, "isf") and hasattr(given, "support"):
        lower, upper = given.ppf, given.isf
        family = getattr(getattr(given, "dist", given), "name", None) or type(given).__name__
        named = [f"{key}={value}" for key, value in getattr(given, "kwds", {}).items()]
        description = f"{family}({', '.join([*map(str, getattr(given, 'args', ())), *named])})"
    else:
        raise InputError(
            f"{subject} is a {type(given).__name__}, not a distribution. Give a SciPy distribution with its "
            "parameters, one of pert, lognormal, loguniform, truncated, Categorical and Empirical, or a number."
        )
    median = np.asarray(lower(0.5), float)
    if median.size != 1:
        raise InputError(f"{subject} holds {median.size} distributions. Give each input its own.")
    if not np.isfinite(median):
        raise InputError(f"{subject} has invalid parameters: {description}. Check their ranges.")
    mass = given.pmf if hasattr(given, "pmf") and given.pmf(median) > 0 else None
    low, high = given.support()
    return _Functions(lower, upper, mass, (float(low), float(high)), family, description)


def _from_scipy(given: Any, functions: _Functions, subject: str, within: tuple[float, float]) -> Marginal:
    lower, upper, mass, support, family, description = functions
    median = float(lower(0.5))
    if mass is not None:
        listed = getattr(getattr(given, "dist", given), "xk", None)
        if listed is not None:
            return on_levels(listed + (support[0] - listed[0]), getattr(given, "dist", given).pk, description)
        return on_levels(*_levels(mass, median, support, within, subject), description)
    if family in ("norm", "Normal", "StandardNormal"):
        return Normal(median, float(upper(ndtr(-1))) - median, description)
    if family == "lognorm" and support[0] == 0:
        return Lognormal(float(np.log(median)), float(np.log(upper(ndtr(-1)) / median)), description)
    if family in ("uniform", "Uniform"):
        return Uniform(*support, description)

    def quantile(scores: Floats) -> Floats:
        values, left = np.empty(len(scores)), scores < 0
        values[left], values[~left] = _tail(lower, ndtr(scores[left])), _tail(upper, ndtr(-scores[~left]))
        return values

    return Tabulated.of(quantile, support, description)


def _tail(quantile: Callable[[Any], Any], probabilities: Floats) -> Floats:
    try:
        return quantile(probabilities)
    except (ValueError, RuntimeError, OverflowError):  # SciPy's root finders can fail in the far tails
        values, reachable = np.full(len(probabilities), np.nan), probabilities > 1e-9
        values[reachable] = quantile(probabilities[reachable])
        return values


def _levels(
    mass: Callable[[Any], Any], median: float, support: tuple[float, float], within: tuple[float, float], subject: str
) -> tuple[Floats, Floats]:
    low, high = max(support[0], within[0]), min(support[1], within[1])
    centre, span = median + np.round(np.clip(median, low, high) - median), 32
    while True:
        levels = centre + np.arange(-span, span + 1)
        levels = levels[(low <= levels) & (levels <= high)]
        masses = mass(levels)
        if not masses.sum() > 0:
            raise InputError(f"{subject} has no probability from {within[0]:g} to {within[1]:g}. Widen the limits.")
        outer = masses[np.abs(levels - centre) > span / 2].sum()
        if outer < 1e-14 * masses.sum() or (centre - span <= low and high <= centre + span):
            return levels, np.where(masses > 1e-17 * masses.max(), masses, 0)
        if len(levels) > MOST_LEVELS:
            if outer < 1e-9 * masses.sum():
                return levels, masses
            raise InputError(
                f"{subject} spreads over more than {MOST_LEVELS:,} whole numbers. "
                "Truncate it, or give a continuous distribution."
            )
        span *= 4 if span < 2**15 else 2
