"""What gets no variance index: constant or heavy-tailed outputs, and uninformative estimates. Every method agrees."""

import numpy as np

from apportion.arrays import Bools, Floats

ROUNDING = 2e-14  # an output that varies by less than this share of its size is constant
WIDEST = 0.7  # an interval that spans more of 0 to 1 cannot tell a minor input from the main one


def uninformative(low: Floats, high: Floats) -> Bools:
    """Which shares of the variance are withheld for the width of their intervals."""
    return np.clip(high, 0, 1) - np.clip(low, 0, 1) > WIDEST


def uninformative_reason(labels: str, cause: str) -> str:
    return f"Estimates whose intervals run nearly from 0 to 1 are withheld ({labels}). {cause or 'Make more runs.'}"


def constant(values: Floats) -> Bools:
    """Which columns vary by rounding at most. NaN, which marks a failed run, is passed over."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return high / 2 - low / 2 <= ROUNDING / 2 * np.abs(high)  # in halves, so that nothing overflows


def without_rounding(values: Floats) -> Floats:
    """With each constant column made exactly so, since ranks would make much of its rounding."""
    return np.where(constant(values) & ~np.isnan(values), np.fmax.reduce(values), values)


def constant_reason(value: float) -> str:
    return f"It is {value:z.6g} in every run, so there is no variation to explain."


def lighter_form(least: float) -> str:
    """A transform that shortens the tails of an output whose `least` value is this, or NaN if that is unknown."""
    return "its logarithm" if least > 0 else "asinh(y / c) for a typical size c, which keeps zeros and signs"


def heavy_reason(least: float, cause: str = "a few runs make most of it", remedy: str = "use delta") -> str:
    return (
        f"It is too heavy-tailed, or too rare an event, for its variance to be estimated: {cause}. "
        f"Analyse a form with lighter tails, such as {lighter_form(least)}, or {remedy}."
    )
