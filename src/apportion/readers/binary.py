"""What the readers of binary formats share."""

from collections.abc import Iterator
from contextlib import contextmanager

from apportion.errors import InputError
from apportion.readers.source import Source


@contextmanager
def decoding(source: Source, kind: str, extra: str | None = None) -> Iterator[None]:
    """Turn whatever a format's library raises for a damaged file, or for not being installed, into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        package = f"'apportion[{extra}]'" if extra else "apportion"
        raise InputError(f"Reading {source}, which is {kind}, needs `{error.name}`: pip install {package}") from error
    except Exception as error:
        raise InputError(
            f"Cannot read {source} as {kind} ({str(error).strip() or type(error).__name__}). "
            "If it was cut short or is still being written, copy or save it again."
        ) from error
