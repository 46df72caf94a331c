"""The errors that a user can cause. Each message names the cause and the remedy."""


class InputError(ValueError):
    """Bad input. The command line prints the message and exits with status 2."""


class ModelError(InputError):
    """The user's model raised, or returned something that is not one row of numbers per run."""


class FailedRunsError(InputError):
    """The model returned NaN or infinity on inputs that the user's own distribution allows."""
