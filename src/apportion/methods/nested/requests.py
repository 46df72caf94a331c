"""Checking what a nested study is asked for: its size, percentiles, targets and measurement error."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Ints
from apportion.draws import match_names
from apportion.errors import InputError, as_whole
from apportion.study.loop import Loop

Limits: TypeAlias = Sequence[float | None]
Targets: TypeAlias = Limits | Mapping[str, Limits]
ErrorModel: TypeAlias = float | Callable[[Floats, pd.DataFrame, Floats], Any]
Measurement: TypeAlias = ErrorModel | Mapping[str, ErrorModel]

LEAST_OUTER = 32
MOST_OUTER = MOST_INNER = 1_000_000
_OUTER, _INNER = 1_000, 500


def sizes(outer: Any, inner: Any, loop: Loop) -> tuple[int, int]:
    """M and K. A budget settles whichever is not given, and keeps to two sets for each individual if neither is."""
    outer = None if outer is None else as_whole("outer", outer, least=LEAST_OUTER)
    inner = None if inner is None else as_whole("inner", inner, least=2)
    if (
        budget := loop.allowance((outer or LEAST_OUTER) * (inner or 2), " for so many populations and individuals")
    ) is None:
        outer, inner = outer or _OUTER, inner or _INNER
    else:
        inner = inner or max(budget // (outer or max(int(np.sqrt(budget * _OUTER / _INNER)), LEAST_OUTER)), 2)
        outer = outer or max(budget // inner, LEAST_OUTER)
    if outer > MOST_OUTER or inner > MOST_INNER:
        raise InputError(f"`outer` and `inner` can each be at most {MOST_OUTER:,}; got {outer:,} and {inner:,}.")
    return outer, inner


def levels(percentiles: Any) -> Floats:
    """Percentiles as probabilities."""
    given = list(percentiles) if isinstance(percentiles, Sequence | np.ndarray) else [percentiles]
    if not all(isinstance(value, Real) and 0 < float(value) < 100 for value in given):
        raise InputError(f"`percentiles` lie between 0 and 100, such as (5, 50, 95); got {percentiles!r}.")
    if len(given) > 1 and max(given) < 1:
        raise InputError(
            f"`percentiles` are in percent, and {percentiles!r} look like fractions. Multiply them by 100."
        )
    return np.unique(given) / 100


def least_inner(level: float) -> int:
    """The individuals that a quantile needs: five beyond it."""
    return int(np.ceil(5 / min(level, 1 - level) - 1e-6))


class Ranges(NamedTuple):
    """The outputs that have a target, and its limits."""

    outputs: Ints
    low: Floats
    high: Floats


def check_targets(targets: Targets | None) -> None:
    for limits in _entries(targets):
        pair = isinstance(limits, Sequence) and len(limits) == 2 and any(limit is not None for limit in limits)
        if not (pair and all(limit is None or isinstance(limit, Real) for limit in limits) and np.less(*_ends(limits))):
            raise InputError(
                f"A target is (low, high), with low below high and None for no limit; got {limits!r}. For example, "
                'targets={"auc": (400, 600), "peak": (None, 30)}.'
            )


def ranges(targets: Targets | None, outputs: Sequence[str]) -> Ranges:
    chosen = by_output(targets, outputs)
    ends = np.array([_ends(limits) for limits in chosen.values()], float).reshape(-1, 2)
    return Ranges(np.array(list(chosen), int), ends[:, 0], ends[:, 1])


def check_measurement(measurement: Measurement | None) -> None:
    for error in _entries(measurement):
        if not (callable(error) or (isinstance(error, Real) and 0 <= float(error) < np.inf)):
            raise InputError(
                "`measurement` is the standard deviation of an additive error, or a function (y, x, z) of the true "
                f"output, the model's inputs and standard normal noise that gives the observed value; got {error!r}."
            )


def observe(error: ErrorModel, output: str, true: Floats, rows: pd.DataFrame, noise: Floats) -> Floats:
    """One observation of each true value."""
    if not callable(error):
        return true + error * noise
    try:
        observed = np.asarray(error(true.copy(), rows.copy(deep=False), noise), float)
    except Exception as raised:
        raise InputError(
            f"`measurement` raised {type(raised).__name__}: {raised}. It is called as (y, x, z), with the true "
            f"values of `{output}`, the model's inputs and standard normal noise."
        ) from raised
    if observed.shape != true.shape or not np.isfinite(observed[~np.isnan(true)]).all():
        raise InputError(f"`measurement` must give one finite number for each true value of `{output}`.")
    return np.where(np.isnan(true), np.nan, observed)


def by_output(setting: Any, outputs: Sequence[str]) -> dict[int, Any]:
    """A setting for every output, or a mapping from outputs' names or patterns, by the outputs' positions."""
    if not isinstance(setting, Mapping):
        return {} if setting is None else dict.fromkeys(range(len(outputs)), setting)
    places = {name: place for place, name in enumerate(outputs)}
    chosen = {places[name]: own for pattern, own in setting.items() for name in match_names(outputs, pattern)}
    return dict(sorted(chosen.items()))


def _entries(setting: Any) -> list[Any]:
    return list(setting.values()) if isinstance(setting, Mapping) else [] if setting is None else [setting]


def _ends(limits: Limits) -> tuple[float, float]:
    return -np.inf if limits[0] is None else limits[0], np.inf if limits[1] is None else limits[1]
