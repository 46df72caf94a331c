"""The errors that a user can cause. Each message names the cause and the remedy."""

from collections.abc import Collection
from numbers import Integral
from typing import Any, get_args

from apportion.wording import listing


class InputError(ValueError):
    """Bad input. The command line prints the message and exits with status 2.

    Attributes:
        runs: if it stopped an analysis, the inputs and outputs of the finished runs, which `Model(store=...)` accepts.
    """

    runs: Any = None


class ModelError(InputError):
    """The user's model raised, or returned something that is not one row of numbers per run."""


class FailedRunsError(InputError):
    """The model returned NaN or infinity on inputs that the user's own distribution allows."""


def require_whole(name: str, value: Any, *, least: int, most: int | None = None) -> None:
    """Refuse a setting that is given but is not a whole number from `least` to `most`."""
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least):
        raise InputError(f"`{name}` must be a whole number, {least} or more; got {value!r}.")
    if value is not None and most is not None and int(value) > most:
        raise InputError(f"`{name}` can be at most {most:,}; got {int(value):,}.")


def as_whole(name: str, value: Any, *, least: int, most: int | None = None) -> int:
    """A count from `least` to `most`, as an `int`. 1e4 stands for 10,000."""
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    if whole is None:
        raise InputError(f"`{name}` must be a whole number, {least} or more; got None.")
    require_whole(name, whole, least=least, most=most)
    return int(whole)


def as_budget(budget: Any, *, least: int) -> int | None:
    return None if budget is None else as_whole("budget", budget, least=least)


def require_choice(name: str, value: object, choices: Any) -> None:
    """Refuse a value that `choices`, a `Literal` type or a collection of names, does not list."""
    listed = get_args(choices) or choices
    if not isinstance(value, str) or value not in listed:
        quoted = [f'"{choice}"' for choice in listed]
        raise InputError(f"`{name}` must be {listing(quoted, len(quoted), 'or')}; got {value!r}.")


def require_options(function: str, given: Collection[str], known: Collection[str]) -> None:
    if unknown := set(given) - set(known):
        raise InputError(f"`{function}` has no option `{min(unknown)}`. It takes: {', '.join(known)}.")
