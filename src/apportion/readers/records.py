"""Splitting lines into cells, and finding the separator that does it."""

import csv
from collections.abc import Iterator, Sequence

from apportion.errors import InputError
from apportion.readers.numbers import parse_number
from apportion.readers.source import Source

MOST_COLUMNS = 200_000
_SEPARATORS = "\t;,| "  # In order of preference, when several fit equally well.
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 200_000
_FEWEST_SAMPLE_LINES = 12


def records(
    source: Source, lines: Sequence[int], separator: str, *, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that is not all empty."""
    text = source.lines
    texts = (text[line - 1] for line in lines)
    if separator == " ":
        texts = (line.replace("\t", " ").strip() for line in texts)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)
    start = 0  # A quoted cell can span lines.
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield lines[start], cells
            start = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Cannot split {source.at(lines[start])} into columns ({error}). "
            "Check that the file is a table, and look for a quotation mark without its partner."
        ) from None


def sample_lines(source: Source, lines: Sequence[int]) -> Sequence[int]:
    """Enough of the first lines to judge the layout by."""
    characters = 0
    for count, line in enumerate(lines[:_SAMPLE_LINES], start=1):
        text = source.lines[line - 1]
        if max(map(text.count, _SEPARATORS.strip(" "))) >= MOST_COLUMNS:
            raise InputError(
                f"There are more than {MOST_COLUMNS:,} columns on {source.at(line)}. "
                "Save one draw per row, with only the columns that are inputs."
            )
        characters += len(text)
        if characters > _SAMPLE_CHARACTERS and count >= _FEWEST_SAMPLE_LINES:
            return lines[:count]
    return lines[:_SAMPLE_LINES]


def find_separator(source: Source, sample: Sequence[int]) -> str:
    """The separator that turns most of the cells into numbers."""
    first, *rest = (source.lines[line - 1] for line in sample)
    if "," not in first and rest and all(parse_number(text) is not None for text in rest):
        return ";"  # One column, perhaps with decimal commas.
    later = sample[len(sample) // 2 :]  # Clear of titles and the header.
    shares = {}
    for separator in _SEPARATORS:
        if any(separator in source.lines[line - 1] for line in later):
            shares[separator] = _share_of_numbers(source, later, separator)
    return max(shares, key=shares.__getitem__, default=",")


def _share_of_numbers(source: Source, lines: Sequence[int], separator: str) -> float:
    try:
        rows = [
            [cell for cell in cells if cell.strip()] for _, cells in records(source, lines, separator, strict=False)
        ]
    except InputError:  # With the wrong separator, a wide row is one cell of a size that `csv` refuses.
        return -1.0
    if sum(len(row) > 1 for row in rows) <= len(rows) / 2:
        return -1.0
    cells = [cell for row in rows for cell in row]
    return sum(parse_number(cell) is not None for cell in cells) / len(cells)
