"""The events that `above` and `below` ask about."""

from collections.abc import Mapping, Sequence
from math import isfinite, nan
from numbers import Real
from typing import Any, NamedTuple

from apportion.errors import InputError
from apportion.names import list_names
from apportion.results.tabulate import REPLICATE

Levels = float | str | Mapping[str, float | str]

RAREST = 1e-8  # beyond it, a model would be run at inputs that nobody meant it for
MOST_EVENTS = 6  # each has an emulator, and its part of the runs


class Event(NamedTuple):
    """`output` is None for every output. `value` is the level or, for a `quantile`, the share that lies below it."""

    output: str | None
    side: str
    value: float
    quantile: bool

    @property
    def sign(self) -> int:
        return 1 if self.side == "above" else -1

    @property
    def chance(self) -> float:
        """Of passing a quantile."""
        return 1 - self.value if self.side == "above" else self.value


def as_events(above: Levels | None, below: Levels | None) -> tuple[Event, ...]:
    events = []
    for side, levels in (("above", above), ("below", below)):
        if isinstance(levels, Mapping) and levels:
            events += [_event(str(output), side, level) for output, level in levels.items()]
        elif levels is not None:
            events.append(_event(None, side, levels))
    outputs = [event.output for event in events]
    if len(outputs) > len(set(outputs)) or (len(outputs) > 1 and None in outputs):
        raise InputError(
            "An output can have `above` or `below`, but not both. For a band, let the model return its distance from "
            "the middle."
        )
    return tuple(events)


def _event(output: str | None, side: str, level: Any) -> Event:
    quantile = isinstance(level, str) and level.strip().endswith("%")
    try:
        value = float(level.strip()[:-1]) / 100 if quantile else float(level) if isinstance(level, Real) else nan
    except ValueError:
        value = nan
    if not isfinite(value) or isinstance(level, bool) or (quantile and not RAREST <= value <= 1 - RAREST):
        raise InputError(
            f'`{side}` is a level such as 54.25, a quantile between "0%" and "100%" such as "99%", or a mapping from '
            f"outputs to those; got {level!r}."
        )
    return Event(output, side, value, quantile)


def of_outputs(events: Sequence[Event], outputs: Sequence[str]) -> dict[int, Event]:
    """The events by their outputs' places."""
    named = {event.output: event for event in events}
    for name in named.keys() - {None, *outputs}:
        raise InputError(f"`{named[name].side}` names `{name}`, and the outputs are {list_names(outputs)}.")
    asked = {k: named.get(name, named.get(None)) for k, name in enumerate(outputs) if REPLICATE not in name}
    found = {k: event._replace(output=outputs[k]) for k, event in asked.items() if event}
    if len(found) > MOST_EVENTS:
        raise InputError(
            f"A study takes at most {MOST_EVENTS} events, and there are {len(found):,}. Name the outputs, as in "
            f"{events[0].side}={{{outputs[-1]!r}: ...}}, or let the model return the peak of a series."
        )
    return found
