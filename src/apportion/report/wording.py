"""Names, numbers and lists as they appear in a report."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence

from apportion.report.glossary import MEASURES

ZERO = 0.0005  # prints as 0.000
NEGLIGIBLE, SMALL = 0.02, 0.05  # the shares of the variance that sentences call "about 0" and "little"
CORRELATED = 0.25  # a weaker rank correlation carries about a SMALL share, and goes unmentioned
NUMBER = r"\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in Persian and Indic scripts


def inert(text: str) -> str:
    """`text` with every character that could move a cursor or reorder a line written as its escape code."""
    if text.isprintable():
        return text
    return escape_unless(text, lambda c: c.isprintable() or c in _JOINERS or unicodedata.category(c) == "Zs")


def escape_unless(text: str, keep: Callable[[str], bool]) -> str:
    return "".join(c if keep(c) else c.encode("unicode_escape").decode() for c in text)


def spreadsheet_cell(text: str) -> str:
    """`text` behind an apostrophe if a spreadsheet would otherwise run it as a formula."""
    text = inert(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(f"[-+]{NUMBER}", text)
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


def tabled(measure: str, value: float) -> str:
    """A measure's value in a table."""
    return significant(value) if MEASURES[measure].scale == "units" or abs(value) >= 100 else decimal(value)


def spoken(measure: str, value: float) -> str:
    """A measure's value in a sentence. Only a share of the variance is a percentage."""
    scale = MEASURES[measure].scale
    if scale == "share":
        return percent(value)
    return significant(value) if scale == "units" or abs(value) >= 10 else f"{value:z.{2 + (abs(value) < 0.0095)}f}"


def spoken_range(measure: str, low: float, high: float) -> str:
    return " to ".join(dict.fromkeys([spoken(measure, low), spoken(measure, high)]))


def percent(share: float) -> str:
    """A share in words. Noise can push an estimate past 0 or 1, which no share can be."""
    if math.isnan(share):
        return "unknown"
    share = min(max(share, 0.0), 1.0)
    return f"{share:.1%}" if 0.0005 <= share < 0.0095 else f"{share:.0%}"


def percent_bound(share: float) -> str:
    """An upper limit in words, rounded up so that it still holds."""
    steps = 1000 if share < 0.009 else 100
    return percent(max(math.ceil(round(min(share, 1.0) * steps, 6)), 1) / steps)


def percent_range(low: float, high: float) -> str:
    return spoken_range("shapley", low, high)


def listing(items: Sequence[str], most: int = 6, last: str = "and") -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    words = list(items) if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} {last} {words[-1]}"


def agree(subjects: Sequence[object], singular: str, plural: str) -> str:
    return singular if len(subjects) == 1 else plural


def full_stop(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."
