"""Finding the header and the columns of a delimited file from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from apportion.errors import InputError
from apportion.names import count_of, list_names, numbered_names, rejoin_brackets
from apportion.readers.fields import Fields, split_fields
from apportion.readers.numbers import parse_number
from apportion.readers.records import find_separator
from apportion.readers.source import Source

_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # One for each position in a row; empty where the column has none.
    header: list[str]  # The cells of the header as written, if there is one.
    row_names: int | None  # The position of R's row names or pandas' index.
    first: int | None  # The number of the first line below the header, if there is one.
    notes: tuple[str, ...]


def find_layout(
    source: Source, *, whole: bool = False, separator: str | None = None, header: int | None = None
) -> Layout:
    """Tell titles, header and draws apart. Whatever could be read in two ways is an error.

    Args:
        whole: Leave out a last line that has no end.
        separator: The separator, if the format fixes it.
        header: The number of the header's line, if the format tells.
    """
    sample = [line for line in source.head if not (whole and line[0] == source.unfinished)]
    if header is not None:  # There is little left to find out, and wide rows take long to split.
        sample = sample[: sum(number <= header for number, _ in sample) + 3]
    separator = separator or find_separator(source, sample)
    rows = split_fields(source, sample, separator)
    if not rows:
        raise InputError(f"There are no draws in {source}: it holds only blank lines and comments.")
    start = _first_draw(rows) if header is None else sum(row.line <= header for row in rows)
    above, draws = rows[:start], rows[start:]
    if not draws:
        return Layout(separator, _names(above[-1], separator), above[-1].cells, None, None, ())
    width = Counter(len(row.cells) for row in draws).most_common(1)[0][0]

    notes = []
    if above:
        _require_one_header(source, above, width)
        names = _names(above[-1], separator)
        if len(above) > 1:
            notes.append(f"Skipped {count_of(len(above) - 1, 'line')} above the header of {source}.")
    elif names := _commented_names(source, draws[0].line, separator, width):
        notes.append(f"Took the column names from the comment on {source.at(draws[0].line - 1)}.")
    used = [position for position in range(width) if any(row.cell(position) for row in draws)]
    if not names:
        numbered = dict(zip(used, numbered_names(len(used)), strict=True))
        names = [numbered.get(position, "") for position in range(width)]
        notes.append(f"{source} has no column names, so its columns are called {list_names([*numbered.values()])}.")
    elif len(names) == width - 1 and _starts_with_row_names(source, draws):
        names = ["", *names]

    row_names = used[0] if used[0] < len(names) and not names[used[0]] else None
    if row_names is not None:
        notes.append("Took the unnamed first column as row names, not an input.")
    return Layout(separator, names, above[-1].cells if above else [], row_names, draws[0].line, tuple(notes))


def _filled(row: Fields) -> int:
    return sum(map(bool, row.cells))


def _is_number(cell: str) -> bool:
    return bool(cell) and parse_number(cell) is not None


def _first_draw(rows: Sequence[Fields]) -> int:
    """The position of the first row with numbers where the later rows have them."""
    later = rows[len(rows) // 2 :]
    votes = Counter(position for row in later for position, cell in enumerate(row.cells) if _is_number(cell))
    numeric = [position for position, count in votes.items() if count >= len(later) / 2]
    if not numeric:
        return 1
    for start, row in enumerate(rows):
        cells = [cell for position in numeric if (cell := row.cell(position))]
        numbers = sum(map(_is_number, cells))
        has_fractions = any(map(_FRACTION.fullmatch, cells))
        if start == 0 and not has_fractions and (numbers < len(cells) or _counts_columns(row, later)):
            continue  # A header can name columns by whole numbers, such as days.
        if numbers >= len(numeric) / 2:
            return start
    return 1


def _counts_columns(row: Fields, later: Sequence[Fields]) -> bool:
    """Whether the row is the header 0, 1, 2 that pandas writes for an array, or 1, 2, 3."""
    cells = [cell for cell in row.cells if cell]
    counting = any(cells == [str(first + step) for step in range(len(cells))] for first in (0, 1))
    return counting and any(_FRACTION.fullmatch(cell) for other in later for cell in other.cells)


def _names(header: Fields, separator: str) -> list[str]:
    return rejoin_brackets(header.cells, separator)


def _require_one_header(source: Source, above: Sequence[Fields], width: int) -> None:
    """A title is shorter than the header or set off from it. Otherwise the lower line may be units, or a bad draw."""
    if len(above) < 2:
        return
    upper, lower = above[-2:]
    if any(map(_is_number, lower.cells)):
        rivals = _filled(upper) >= _filled(lower) - 1  # The header has no name for a column of row names.
    else:
        rivals = _filled(upper) >= _filled(lower) and upper.line == lower.line - 1 and len(upper.cells) <= width
    if rivals:
        raise InputError(
            f"Both line {upper.line} ({list_names(upper.cells, 3)}) and {source.at(lower.line)} "
            f"({list_names(lower.cells, 3)}) hold text, so either could be the header. "
            "Remove the one that is not, or put # in front of it."
        )


def _commented_names(source: Source, first_line: int, separator: str, width: int) -> list[str]:
    """The names in a comment just above the draws, where `numpy.savetxt` puts its header."""
    comment = source.comments.get(first_line - 1, "")
    cells = comment.split(None if separator == " " else separator)
    names = _names(Fields.of(first_line - 1, [cell.strip().strip('"') for cell in cells]), separator)
    return names if len(names) == width and not any(map(_is_number, names)) else []


def _starts_with_row_names(source: Source, draws: Sequence[Fields]) -> bool:
    """R's `write.table` leaves the row names out of the header. A header that lacks a name looks much the same."""
    cells = [row.cells[0] for row in draws]
    first_line = dict(source.head)[draws[0].line].strip()
    only_names_quoted = first_line.startswith('"') and not first_line.endswith('"')
    return len(set(cells)) == len(cells) and (only_names_quoted or not any(map(_FRACTION.fullmatch, cells)))
