"""The words in which a user states doses and outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from math import nan
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from apportion.errors import InputError

Quantity: TypeAlias = str | Callable[[Any, Any, Any], Any]  # a state's name, or a function of (t, y, p)
Value: TypeAlias = float | str | Callable[[Any], Any]  # a number, a parameter's name, or a function of p


@dataclass(frozen=True)
class Dose:
    state: str
    amount: Value
    at: tuple[float, ...]
    duration: Value
    lag: Value


@dataclass(frozen=True)
class Output:
    kind: Literal["series", "final", "integral", "peak", "time_of_peak", "rise", "fall"]
    quantity: Quantity
    times: tuple[float, ...] = ()
    level: Value = 0.0
    never: Value = nan


def dose(state: str, amount: Value, at: ArrayLike = 0.0, *, duration: Value = 0.0, lag: Value = 0.0) -> Dose:
    """Add `amount` to `state` at each of the times `at`, plus `lag`: at once, or evenly over `duration`."""
    return Dose(state, amount, _times(at, "dose"), duration, lag)


def series(quantity: Quantity, times: ArrayLike) -> Output:
    """The quantity at each of `times`, as the columns `name[t=time]`. At the time of a bolus it is read just after."""
    moments = _times(times, "series")
    if len({label("", time) for time in moments}) < len(moments):
        raise InputError("The times of a series must differ from each other. List each once.")
    return Output("series", quantity, moments)


def final(quantity: Quantity) -> Output:
    """The quantity at the end of the time span."""
    return Output("final", quantity)


def integral(quantity: Quantity) -> Output:
    """The area under the quantity over the time span, solved for as one more state."""
    return Output("integral", quantity)


def peak(quantity: Quantity) -> Output:
    """The greatest value of the quantity over the time span, its ends included."""
    return Output("peak", quantity)


def time_of_peak(quantity: Quantity) -> Output:
    """When the quantity has its greatest value."""
    return Output("time_of_peak", quantity)


def time_when(
    quantity: Quantity, *, above: Value | None = None, below: Value | None = None, never: Value = nan
) -> Output:
    """The first time that the quantity is at or `above` a level, or at or `below` one.

    A run in which that does not happen gives `never`: by default NaN, which a study treats as a failed run.
    """
    if above is not None and below is None:
        return Output("rise", quantity, level=above, never=never)
    if below is not None and above is None:
        return Output("fall", quantity, level=below, never=never)
    raise InputError("`time_when` needs one level: give either `above=` or `below=`.")


def label(name: str, time: float) -> str:
    """The column of a series at one time."""
    return f"{name}[t={time:.10g}]"


def _times(given: ArrayLike, owner: str) -> tuple[float, ...]:
    try:
        times = np.atleast_1d(np.asarray(given, float))
    except (TypeError, ValueError):
        times = np.empty(0)
    if times.ndim != 1 or not times.size or not np.isfinite(times).all():
        raise InputError(f"The times of a {owner} must be one or more finite numbers; got {given!r}.")
    return tuple(times.tolist())
