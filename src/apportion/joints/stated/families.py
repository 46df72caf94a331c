"""Marginals from what users bring: SciPy distributions of either style, plain numbers, and a few families.

Those families' parameters are easy to mistake, and so can only be given by name.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainccinv, betaincinv, log_ndtr, ndtr, ndtri_exp

from apportion.arrays import Floats
from apportion.errors import InputError
from apportion.joints.stated.marginals import REACH, Discrete, Fixed, Lognormal, Marginal, Normal, Tabulated, Uniform
from apportion.names import require_unique

MOST_LEVELS = 2**21  # of a discrete input: 16 MB for each of its tables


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
    # Of the newer kind, continuous distributions have a `pmf` too, and it never returns once they are transformed.
    counts = not hasattr(given, "icdf") or any("Discrete" in kind.__name__ for kind in type(given).__mro__)
    mass = given.pmf if counts and hasattr(given, "pmf") and given.pmf(median) > 0 else None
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


_LOGNORMAL_FORMS = "mean and cv, mean and sd, median and cv, median and gsd, or log_mean and log_sd"


def pert(*, low: float, mode: float, high: float, shape: float = 4.0) -> Marginal:
    """The beta distribution from `low` to `high` with this `mode`, and mean (low + shape mode + high) / (shape + 2)."""
    text = _described("pert", low=low, mode=mode, high=high, **({} if shape == 4 else {"shape": shape}))
    if not (low <= mode <= high and low < high and shape >= 0):
        raise InputError(f"{text} needs low <= mode <= high, with low below high, and a shape from 0 up.")
    a, b = 1 + shape * (mode - low) / (high - low), 1 + shape * (high - mode) / (high - low)

    def quantile(scores: Floats) -> Floats:
        tail = ndtr(-np.abs(scores))
        return low + (high - low) * np.where(scores < 0, betaincinv(a, b, tail), betainccinv(a, b, tail))

    return Tabulated.of(quantile, (float(low), float(high)), text)


def lognormal(
    *,
    mean: float | None = None,
    median: float | None = None,
    cv: float | None = None,
    sd: float | None = None,
    gsd: float | None = None,
    log_mean: float | None = None,
    log_sd: float | None = None,
) -> Marginal:
    """A lognormal distribution, from one centre and one spread.

    Args:
        mean: the arithmetic mean; with `cv` or `sd`.
        median: the geometric mean; with `cv`, `gsd` or `log_sd`.
        cv: the standard deviation over the mean, as a fraction: 0.3 for 30%.
        sd: the standard deviation of the input itself.
        gsd: the geometric standard deviation, exp(`log_sd`).
        log_mean: the mean of the natural logarithm.
        log_sd: the standard deviation of the natural logarithm.
    """
    centres = {k: v for k, v in {"mean": mean, "median": median, "log_mean": log_mean}.items() if v is not None}
    spreads = {k: v for k, v in {"cv": cv, "sd": sd, "gsd": gsd, "log_sd": log_sd}.items() if v is not None}
    text = _described("lognormal", **centres, **spreads)
    if len(centres) != 1 or len(spreads) != 1 or (sd is not None and mean is None):
        raise InputError(f"{text} does not define a distribution. Give {_LOGNORMAL_FORMS}.")
    [(centre_name, centre)], [(spread_name, spread)] = centres.items(), spreads.items()
    if log_mean is None and centre <= 0:
        raise InputError(f"{text} needs a positive {centre_name}. For the mean of the logarithm, give log_mean.")
    if spread < (least := int(gsd is not None)):
        raise InputError(f"{text} needs a {spread_name} of {least} or more.")
    if spread_name in ("cv", "sd"):
        sigma = float(np.sqrt(np.log1p((spread if sd is None else spread / centre) ** 2)))
    else:
        sigma = float(spread if gsd is None else np.log(spread))
    mu = float(centre if log_mean is not None else np.log(centre) - (sigma**2 / 2 if mean is not None else 0))
    if abs(mu) + sigma * max(REACH, sigma) > 700:
        raise InputError(f"{text} reaches beyond what floating point holds. Check which scale the numbers are on.")
    return Lognormal(mu, sigma, text) if sigma else fixed(float(centre if log_mean is None else np.exp(mu)))


def loguniform(*, low: float, high: float) -> Marginal:
    """The distribution whose logarithm is uniform. `low` and `high` are values of the input, not their logarithms."""
    text = _described("loguniform", low=low, high=high)
    if not 0 < low < high:
        raise InputError(
            f"{text} needs 0 < low < high. The limits are values of the input, not logarithms: "
            "for 10^-1 to 10^3, give low=0.1 and high=1000."
        )
    width = np.log(high) - np.log(low)
    return Tabulated.of(lambda scores: low * np.exp(width * ndtr(scores)), (float(low), float(high)), text)


def truncated(distribution: Any, *, low: float | None = None, high: float | None = None) -> Marginal:
    """`distribution`, given that it lies from `low` to `high`, both included. Its mean and spread change."""
    limits = {k: v for k, v in {"low": low, "high": high}.items() if v not in (None, -np.inf, np.inf)}
    text = _described("truncated", **limits)
    least, most = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    if not limits or least >= most:
        raise InputError(f"{text} needs `low`, `high` or both, with low below high.")
    parent = as_marginal(distribution, "The distribution to truncate", (least, most))
    text = f"{parent.description}, truncated to [{least:g}, {most:g}]"
    empty = InputError(f"Nothing is left of {text}. Widen the limits, or check their units.")
    if isinstance(parent, Discrete):
        if parent.labels:
            raise InputError("Categories cannot be truncated. Leave out those that cannot occur.")
        weights = parent.probabilities * ((least <= parent.levels) & (parent.levels <= most))
        if not weights.any():
            raise empty
        return on_levels(parent.levels, weights, text)
    if isinstance(parent, Fixed):
        if not least <= parent.value <= most:
            raise empty
        return parent
    bounds = max(least, parent.support[0]), min(most, parent.support[1])
    a, b = parent.forward(np.array(bounds))
    if not (bounds[0] < bounds[1] and a < b) or (isinstance(parent, Tabulated) and max(a, -b) > 6):
        raise empty

    def quantile(scores: Floats) -> Floats:
        # Each tail is worked out from its own side, in logarithms, to keep its digits.
        below = np.logaddexp(log_ndtr(a) + log_ndtr(-scores), log_ndtr(b) + log_ndtr(scores))
        above = np.logaddexp(log_ndtr(-a) + log_ndtr(-scores), log_ndtr(-b) + log_ndtr(scores))
        return parent.inverse(np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above)))

    return Tabulated.of(quantile, bounds, text)


def Categorical(probabilities: Mapping[Any, float] | Sequence[Any], *, ordered: bool = False) -> Marginal:
    """An input that takes labels: `Categorical({"fed": 0.3, "fasted": 0.7})`, or a list of equally likely ones.

    The model is given the labels. Only categories that are `ordered`, as listed, can be correlated with other inputs.
    """
    if isinstance(probabilities, str) or not hasattr(probabilities, "__len__") or not len(probabilities):
        raise InputError('Categorical needs labels with their probabilities, such as {"fed": 0.3, "fasted": 0.7}.')
    pairs = list(probabilities.items()) if hasattr(probabilities, "items") else [(k, None) for k in probabilities]
    labels = [label.item() if isinstance(label, np.generic) else label for label, _ in pairs]
    if not all(isinstance(label, str | Real) for label in labels) or len(set(labels)) < len(labels):
        raise InputError(f"Categorical needs distinct labels, each a text or a number; got {labels}.")
    shares = numbers([1 / len(pairs) if share is None else share for _, share in pairs], "The probabilities")
    if shares.min() < 0 or abs(shares.sum() - 1) > 1e-6:
        raise InputError(
            f"The probabilities of {labels} must be 0 or more and sum to 1, but they sum to {shares.sum():.7g}."
        )
    kept = tuple(label for label, share in zip(labels, shares, strict=True) if share)
    text = f"categories {', '.join(map(str, kept))}"
    return Discrete(np.arange(len(kept), dtype=float), shares[shares > 0] / shares.sum(), text, kept, ordered)


def Empirical(values: ArrayLike, *, weights: ArrayLike | None = None, interpolate: bool = False) -> Marginal:
    """The observed `values`, resampled. It takes them as the truth: their sampling error is in no interval.

    Args:
        values: finite numbers.
        weights: how much each counts; equally by default.
        interpolate: whether to spread the probability between neighbouring values, which makes the input continuous.
    """
    observed = numbers(values, "The values of Empirical")
    shares = np.ones(len(observed)) if weights is None else numbers(weights, "The weights of Empirical")
    if shares.shape != observed.shape or shares.min() < 0 or not shares.any():
        raise InputError(f"Empirical needs {len(observed):,} weights, one for each value, from 0 up and not all 0.")
    levels, level = np.unique(observed, return_inverse=True)
    steps = on_levels(levels, np.bincount(level, shares).astype(float), f"empirical, from {len(observed):,} values")
    if not interpolate or not isinstance(steps, Discrete):
        return steps
    # The least and greatest values are the ends, so that no value is repeated.
    places = np.concatenate([[0], (steps.cumulative[1:-2] + steps.cumulative[2:-1]) / 2, [1]])
    text = f"{steps.description}, interpolated"
    return Tabulated.of(lambda scores: np.interp(ndtr(scores), places, steps.levels), steps.support, text)


def numbers(values: Any, subject: str) -> Floats:
    try:
        found = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{subject} must be numbers: {error}.") from error
    if found.ndim != 1 or not len(found) or not np.isfinite(found).all():
        raise InputError(f"{subject} must be a list of finite numbers, with none missing.")
    return found


def _described(family: str, **parameters: Any) -> str:
    for name, value in parameters.items():
        if isinstance(value, bool) or not isinstance(value, Real) or not np.isfinite(float(value)):
            raise InputError(f"`{name}` of {family} must be a finite number; got {value!r}.")
    return f"{family}({', '.join(f'{name}={value:g}' for name, value in parameters.items())})"
