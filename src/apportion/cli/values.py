"""The forms that options' values take."""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

_MOST_STEPS = 500


def function_in_file(text: str) -> tuple[Path, str]:
    # The last colon, since a Windows path has one of its own.
    path, _, name = text.rpartition(":")
    if not path or not name.isidentifier():
        raise ArgumentTypeError(f"expected a file and a function, as in model.py:predict, not '{text}'")
    return Path(path), name


def group(text: str) -> tuple[str, str]:
    name, _, pattern = text.partition("=")
    pattern = pattern if "=" in text else name  # a vector, by its own name
    if not name or not pattern:
        raise ArgumentTypeError(f"expected a name and its columns, as in rates=alpha,beta, not '{text}'")
    return name, pattern


def named_text(text: str) -> tuple[str, str]:
    # An output's name may have an equals sign inside its brackets.
    if not (match := re.fullmatch(r"((?:[^=\[]|\[[^\]]*\])+)=(.+)", text)):
        raise ArgumentTypeError(f"expected a name and its text, as in 'auc=mg h/L', not '{text}'")
    return match[1], match[2]


def named_function(text: str) -> tuple[str, tuple[Path, str]]:
    name, _, function = text.partition("=")
    if not name or not function:
        raise ArgumentTypeError(f"expected a name and a function, as in trial=model.py:simulate, not '{text}'")
    return name, function_in_file(function)


def amounts(text: str) -> list[float]:
    try:
        if ":" not in text:
            if re.search(r",0\d", text):  # 20,000 would be read as 20 and 0
                raise ValueError
            return [float(part) for part in text.split(",")]
        first, last, step = map(float, text.split(":"))
        if 0 <= (steps := (last - first) / step) < _MOST_STEPS:
            return [first + k * step for k in range(int(round(steps, 9)) + 1)]
    except (ValueError, ZeroDivisionError):
        pass
    raise ArgumentTypeError(
        f"expected amounts with no separator of thousands, as in 20000,30000, or a range of under {_MOST_STEPS:,} "
        f"steps, as in 0:50000:1000; not '{text}'"
    )


def level(text: str) -> tuple[str, float | str]:
    """The output that it names, if any, and a number or a quantile."""
    output, _, value = text.rpartition("=")
    try:
        return output, value if value.endswith("%") else float(value)
    except ValueError:
        raise ArgumentTypeError(f"expected a level, as in 54.25, 99% or peak=54.25, not '{text}'") from None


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
