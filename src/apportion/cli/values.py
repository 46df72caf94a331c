"""The forms that options' values take."""

from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path


def function_in_file(text: str) -> tuple[Path, str]:
    # The last colon, since a Windows path has one of its own.
    path, _, name = text.rpartition(":")
    if not path or not name.isidentifier():
        raise ArgumentTypeError(f"expected a file and a function, as in model.py:predict, not '{text}'")
    return Path(path), name


def group(text: str) -> tuple[str, str]:
    name, _, pattern = text.partition("=")
    if not name or not pattern:
        raise ArgumentTypeError(f"expected a name and its columns, as in rates=alpha,beta, not '{text}'")
    return name, pattern


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        try:
            # Floats let in 1e5; digits alone are read exactly, however long a seed they make.
            number = int(text) if text.isdecimal() else float(text)
            if number >= least and number == int(number):
                return int(number)
        except (ValueError, OverflowError):
            pass
        raise ArgumentTypeError(f"expected a whole number of at least {least}, not '{text}'")

    return whole_number
