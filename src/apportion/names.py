"""Column names: finding them by pattern, and listing them in messages."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import translate
from typing import TypeAlias

from apportion.errors import InputError
from apportion.wording import listing

Patterns: TypeAlias = str | Iterable[str]

_STAN_INDICES = re.compile(r"(?:\.[\d*?]+)+(?=$|[.:])")
_LONGEST_QUOTE = 60


def match_names(names: Sequence[str], patterns: Patterns) -> list[str]:
    """The names that any pattern matches, in their own order.

    `*` and `?` are wildcards and square brackets are literal. `theta` also takes `theta[...]`, and Stan's `theta.1`
    finds `theta[1]`. Commas outside brackets separate patterns. A pattern that matches nothing is an error.
    """
    found = {name for matches in matches_by_pattern(names, patterns) for name in matches}
    return [name for name in names if name in found]


def matches_by_pattern(names: Sequence[str], patterns: Patterns) -> list[list[str]]:
    """For each pattern, the names that it matches."""
    texts = [patterns] if isinstance(patterns, str) or not isinstance(patterns, Iterable) else list(patterns)
    if not all(isinstance(text, str) for text in texts):
        raise InputError(f"Columns are selected by name, as in 'theta*' or ['a', 'b']; got {texts!r}.")
    single: list[str] = []
    for text in texts:
        single += [text] if text in names else [part.strip() for part in rejoin_brackets(text.split(","), ",")]
    if not any(single):
        raise InputError(f"The selection is empty. Name at least one of {list_names(names)}.")
    return [_matches(names, pattern) for pattern in single if pattern]


def rejoin_brackets(parts: Iterable[str], separator: str) -> list[str]:
    """Undo the splits that fell inside brackets: `a[1` and `2]` are the one name `a[1,2]`."""
    whole: list[str] = []
    pending: list[str] = []
    depth = 0
    for part in parts:
        pending.append(part)
        depth += part.count("[") + part.count("(") - part.count("]") - part.count(")")
        if depth <= 0:
            whole.append(separator.join(pending))
            pending, depth = [], 0
    return whole + pending


def with_brackets(stan_name: str) -> str:
    """Stan's `a.1.2` as `a[1,2]`."""
    return _STAN_INDICES.sub(lambda indices: f"[{indices[0][1:].replace('.', ',')}]", stan_name)


def numbered_names(count: int) -> list[str]:
    """Names for columns that have none."""
    return [f"x{position}" for position in range(1, count + 1)]


def require_unique(names: Iterable[str], source: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column of {source} is named {list_names(repeated)}. Give each its own name.")


def quote(text: str) -> str:
    """A name or a value as messages show it."""
    return f"`{text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + '...'}`"


def list_names(names: Sequence[str], limit: int = 8) -> str:
    """Names as a phrase, "`a`, `b` and `c`", with two or more past `limit` only counted."""
    return listing([quote(name) for name in names], limit + 1)


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _matches(names: Sequence[str], pattern: str) -> list[str]:
    for spelling in (pattern, with_brackets(pattern)):
        glob = spelling.replace(", ", ",").replace("[", "[[]")
        regex = re.compile(f"{translate(glob)}|{translate(glob + '[[]*]')}")
        start = re.split("[*?,]", spelling)[0]  # Rules out most of thousands of names at little cost.
        if found := [name for name in names if name.startswith(start) and regex.match(name.replace(", ", ","))]:
            return found
    raise InputError(f"No column matches {quote(pattern)}. {suggestion(names, pattern)}")


def suggestion(names: Sequence[str], pattern: str, kind: str = "columns") -> str:
    """Sentences that give the names closest to `pattern`, and the first of them all."""
    spellings = {spelling.lower(): spelling for name in names for spelling in (name, name.partition("[")[0])}
    close = [spellings[key] for key in difflib.get_close_matches(pattern.lower(), spellings)]
    guess = f"Close matches: {list_names(close)}. " if close else ""
    return f"{guess}The {kind} are {list_names(names, limit=20)}."
