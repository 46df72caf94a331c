"""Recognising the files with a row for each parameter and its range: SALib's parameter files and PEtab's tables."""

import re
from itertools import dropwhile

from apportion.draws.tables import ChooseColumns, Table
from apportion.errors import InputError
from apportion.readers.fields import Fields, parse_number, split_fields
from apportion.readers.source import Source

_BOUNDS_HEADER = re.compile(r"(low(er)?|min(imum)?|lb)([ _]?bound)? (up(per)?|high|max(imum)?|ub)([ _]?bound)?", re.I)
_PETAB_HEADER = re.compile(r"(?=.*\bparameterId\b).*\b(lowerBound|nominalValue)\b", re.I)


def recognises(source: Source) -> bool:
    return is_petab(source) or _is_salib(source)


def read(source: Source, choose: ChooseColumns) -> Table:
    function = "read_petab" if is_petab(source) else "read_salib"
    raise InputError(f"{source} lists parameters with their ranges, not draws. Read it with `{function}`.")


def is_petab(source: Source) -> bool:
    return any(_PETAB_HEADER.match(text) for _, text in source.head[:5])


def below_header(rows: list[Fields]) -> list[Fields]:
    """SALib's files have no title or header, but people add them."""
    starts = (place + 1 for place, row in enumerate(rows[:5]) if _BOUNDS_HEADER.fullmatch(" ".join(row.cells[1:3])))
    return list(dropwhile(lambda row: len(row.cells) == 1, rows[next(starts, 0) :]))


def _is_salib(source: Source) -> bool:
    """Each row has a name of its own and two numbers. Draws would have a header, or no such names."""
    if any(len(text) > 1_000 for _, text in source.head):
        return False
    rows = below_header(split_fields(source, source.head))
    shaped = [3 <= len(row.cells) <= 5 and _has_name_and_bounds(row) for row in rows]
    return bool(rows) and shaped[0] and sum(shaped) > len(rows) / 2 and len({row.cells[0] for row in rows}) == len(rows)


def _has_name_and_bounds(row: Fields) -> bool:
    name, low, high = (parse_number(cell) for cell in row.cells[:3])
    return name is None and low is not None and high is not None and parse_number(row.cell(4) or "unif") is None
