"""A user's equations, checked, as functions of one run's numbers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf, nan
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from apportion.errors import InputError, require_whole
from apportion.names import list_names, quote, require_unique, suggestion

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


MOST_STATES, MOST_TIMES, MOST_DOSES = 200, 5_000, 2_000


class UnknownNameError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr` works on states and parameters."""


class Named(Mapping[str, Any]):
    """States or parameters, read as `p.beta` or as `p["lambda"]`."""

    def __init__(self, kind: str, values: dict[str, Any]) -> None:
        self._kind, self._values = kind, values

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            hint = suggestion(list(self._values), str(name), f"{self._kind}s") if self._values else "None is declared."
            raise UnknownNameError(f"The model has no {self._kind} {quote(str(name))}. {hint}")
        return self._values[name]

    __getattr__ = __getitem__

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


@dataclass(frozen=True)
class System:
    """Everything that decides a model's numbers. `Ode` describes the fields."""

    rhs: Callable[[Any, Any, Any], Mapping[str, Any]]
    initial: dict[str, Value]
    parameters: tuple[str, ...]
    fixed: dict[str, float]
    span: tuple[float, float]
    outputs: dict[str, Output]
    doses: tuple[Dose, ...]
    breaks: tuple[float, ...]
    stiff: bool | None
    rtol: float
    atol: float | None
    max_steps: int

    def __post_init__(self) -> None:
        if not callable(self.rhs):
            raise InputError("`rhs` must be a function of (t, y, p) that returns each state's rate of change.")
        if not 1 <= len(self.initial) <= MOST_STATES:
            raise InputError(f"A model has 1 to {MOST_STATES} states, and `initial` names {len(self.initial):,}.")
        require_unique([*self.parameters, *self.fixed], "`parameters` and `fixed`")
        if odd := [name for name, value in self.fixed.items() if not isinstance(value, Real)]:
            raise InputError(f"`fixed` holds numbers, and {list_names(odd)} is not one.")
        if not -inf < self.span[0] < self.span[1] < inf:
            raise InputError(f"`span` must run from an earlier time to a later one; got {self.span}.")
        if not (1e-13 <= self.rtol <= 0.1 and (self.atol is None or 0 < self.atol < inf)):
            raise InputError(f"`rtol` must be 1e-13 to 0.1, and `atol` above 0; got {self.rtol!r} and {self.atol!r}.")
        if self.stiff not in (None, True, False):
            raise InputError(f"`stiff` must be True, False or None; got {self.stiff!r}.")
        require_whole("max_steps", self.max_steps, least=1)
        self._check_outputs()
        self._check_doses()

    def _check_outputs(self) -> None:
        if not self.outputs:
            raise InputError('The model has no outputs. Give at least one, as in `{"peak": ap.ode.peak("I")}`.')
        for name, output in self.outputs.items():
            if not isinstance(output, Output):
                raise InputError(
                    f"The output {quote(name)} must come from `ap.ode.series`, `final`, `integral`, `peak`, "
                    f"`time_of_peak` or `time_when`; got {output!r}."
                )
            self.require_within(output.times, f"The output {quote(name)}")
        if len(self.columns) > MOST_TIMES:
            raise InputError(f"{len(self.columns):,} outputs are too many: the limit is {MOST_TIMES:,}. Ask for fewer.")

    def _check_doses(self) -> None:
        self.require_within(self.breaks, "A break")
        for dose in self.doses:
            if not isinstance(dose, Dose):
                raise InputError(f"Each of `doses` must come from `ap.ode.dose`; got {dose!r}.")
            Named("state", self.initial)[dose.state]
            self.require_within(dose.at, f"The dose into {quote(dose.state)}")
            if self.span[1] in dose.at:
                raise InputError(f"The dose into {quote(dose.state)} is at the very end of `span`. Widen `span`.")
            if any(isinstance(part, int | float) and part < 0 for part in (dose.duration, dose.lag)):
                raise InputError(f"The dose into {quote(dose.state)} needs a `duration` and a `lag` of 0 or more.")
        if (count := sum(len(dose.at) for dose in self.doses) + len(self.breaks)) > MOST_DOSES:
            raise InputError(f"{count:,} doses and breaks are too many: the limit is {MOST_DOSES:,}.")

    def require_within(self, times: Sequence[float], subject: str) -> None:
        start, end = self.span
        if outside := [time for time in times if not start <= time <= end]:
            raise InputError(
                f"{subject} is at time {outside[0]:g}, outside the time span {start:g} to {end:g}. Widen `span`."
            )

    @property
    def columns(self) -> list[str]:
        return [
            column
            for name, output in self.outputs.items()
            for column in ([label(name, time) for time in output.times] or [name])
        ]

    def of_kind(self, *kinds: str) -> list[Output]:
        return list(dict.fromkeys(output for output in self.outputs.values() if output.kind in kinds))

    def value(self, value: Value, p: Sequence[Any]) -> Any:
        named = self._parameters(p)
        return named[value] if isinstance(value, str) else value(named) if callable(value) else value

    def quantity(self, quantity: Quantity, t: Any, y: Sequence[Any], p: Sequence[Any]) -> Any:
        states = self._states(y)
        return quantity(t, states, self._parameters(p)) if callable(quantity) else states[quantity]

    def rates(self, t: Any, y: Sequence[Any], p: Sequence[Any]) -> list[Any]:
        """Of the states, and then of the integrals."""
        states = self._states(y)
        rates = self.rhs(t, states, self._parameters(p))
        if not isinstance(rates, Mapping):
            raise InputError(f"`rhs` must return a dict with the rate of each of {list_names(list(states))}.")
        for name in rates:
            states[name]
        if missing := [name for name in states if name not in rates]:
            raise InputError(f"`rhs` gives no rate for {list_names(missing)}. Return 0 for a state that stays put.")
        areas = [self.quantity(output.quantity, t, y, p) for output in self.of_kind("integral")]
        return [*(rates[name] for name in states), *areas]

    def _states(self, y: Sequence[Any]) -> Named:
        return Named("state", dict(zip(self.initial, y, strict=False)))  # The integrals follow the states.

    def _parameters(self, p: Sequence[Any]) -> Named:
        return Named("parameter", dict(zip(self.parameters, p, strict=True)) | self.fixed)
