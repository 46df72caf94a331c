"""Names, numbers and lists as they appear in reports, messages and spreadsheets."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

NUMBER = r"\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"
_CALCULATION = re.compile(r"[(|!]|\w\s*[-+*/^&]\s*\w")
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in Persian and Indic scripts


def inert(text: str) -> str:
    """`text` with every character that could move a cursor or reorder a line written as its escape code."""
    if text.isprintable():
        return text
    return escape_unless(text, lambda c: c.isprintable() or c in _JOINERS or unicodedata.category(c) == "Zs")


def escape_unless(text: str, keep: Callable[[str], bool]) -> str:
    return "".join(c if keep(c) else c.encode("unicode_escape").decode() for c in text)


def spreadsheet_cell(text: str, *, for_simulator: bool = False) -> str:
    """`text` behind an apostrophe if a spreadsheet would otherwise run it as a formula.

    A simulator must find its own labels, so it is given those that only start with a sign, such as `+ve` or `+/-`, as
    they are. They hold no calculation.
    """
    text = text if for_simulator else inert(text)
    bare = text.lstrip()
    signed = bare.startswith(("+", "-")) and not re.fullmatch(f"[-+]{NUMBER}", text)
    is_formula = bare.startswith(("=", "@")) or (signed and (not for_simulator or _CALCULATION.search(bare)))
    return f"'{text}" if is_formula else text


def shorten(text: str, limit: float, length: Callable[[str], float] = len) -> str:
    """Cut the middle out of `text` until it fits, since names that differ mostly do so at either end."""
    if length(text) <= limit:
        return text
    kept = int(len(text) * limit / length(text))
    while True:
        short = f"{text[: kept - kept // 2]}...{text[len(text) - kept // 2 :]}"
        if kept == 0 or length(short) <= limit:
            return short
        kept -= 1


def decimal(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:z.3f}"


def significant(value: float, digits: int = 3) -> str:
    """A number of any size, such as 0.0123, 12,345 or 1.23e-07."""
    if math.isnan(value):
        return "-"
    if value == 0 or not 1e-4 <= abs(value) < 1e7:
        return f"{value:z.{digits}g}"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def percent(share: float, places: int = 1) -> str:
    """A share in words, with decimal `places` if it is under 1%. Noise can push an estimate past 0 or 1."""
    if math.isnan(share):
        return "unknown"
    share = min(max(share, 0.0), 1.0)
    return f"{share:.{places}%}" if 0.005 / 10**places <= share < 0.0095 else f"{share:.0%}"


def percent_bound(share: float) -> str:
    """An upper limit in words, rounded up so that it still holds."""
    steps = 1000 if share < 0.009 else 100
    return percent(max(math.ceil(round(min(share, 1.0) * steps, 6)), 1) / steps)


def percent_range(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys([percent(low), percent(high)]))


def listing(items: Sequence[str], most: int = 6, last: str = "and") -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    words = list(items) if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def trends(inputs: Mapping[str, Sequence[str]], most: int = 6) -> str:
    """Such as "rises as a and b rise, and falls as c rises", from the inputs of each verb; empty if there are none."""
    clauses = (f"{verb} as {listing(own, most)} {agree(own, 'rises', 'rise')}" for verb, own in inputs.items() if own)
    return ", and ".join(clauses)


def with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def agree(subjects: Sequence[object], singular: str, plural: str) -> str:
    return singular if len(subjects) == 1 else plural


def full_stop(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."
