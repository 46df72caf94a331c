"""The errors that a user can cause. Each message names the cause and the remedy."""

from numbers import Integral


class InputError(ValueError):
    """Bad input. The command line prints the message and exits with status 2."""


class ModelError(InputError):
    """The user's model raised, or returned something that is not one row of numbers per run."""


class FailedRunsError(InputError):
    """The model returned NaN or infinity on inputs that the user's own distribution allows."""


def require_whole(name: str, value: object, *, least: int) -> None:
    """Refuse a setting that is given but is not a whole number from `least` up."""
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least):
        raise InputError(f"`{name}` must be a whole number, {least} or more; got {value!r}.")
