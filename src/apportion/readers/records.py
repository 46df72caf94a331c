"""Splitting lines into cells."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from apportion.errors import InputError
from apportion.readers.numbers import parse_number
from apportion.readers.source import Line, Source

MOST_COLUMNS = 200_000
_SEPARATORS = "\t;,| "  # In order of preference, when several fit equally well.


def records(
    source: Source, lines: Iterable[Line], separator: str, *, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that is not all empty. Cells may have spaces or a line end around them.

    Args:
        strict: Refuse a misplaced quotation mark.
    """
    remaining = iter(lines)
    for number, text in remaining:
        if '"' in text:
            # A quoted cell can span lines.
            cells = _quoted(source, number, chain([text], (more for _, more in remaining)), separator, strict)
        else:
            cells = text.split(None if separator == " " else separator)
        if any(map(str.strip, cells)):
            yield number, cells


def _quoted(source: Source, number: int, texts: Iterable[str], separator: str, strict: bool) -> list[str]:
    if separator == " ":
        texts = (text.replace("\t", " ").strip() for text in texts)
    try:
        return next(csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict))
    except csv.Error as error:
        raise InputError(
            f"Cannot split {source.at(number)} into columns ({error}). "
            "Check that the file is a table, and look for a quotation mark without its partner."
        ) from None


def find_separator(source: Source, sample: Sequence[Line]) -> str:
    """The separator that turns most of the cells into numbers."""
    for number, text in sample:
        if max(map(text.count, _SEPARATORS.strip(" "))) >= MOST_COLUMNS:
            raise InputError(
                f"There are more than {MOST_COLUMNS:,} columns on {source.at(number)}. "
                "Save one draw per row, with only the columns that are inputs."
            )
    texts = [text for _, text in sample]
    if len(texts) > 1 and "," not in texts[0] and all(parse_number(text) is not None for text in texts[1:]):
        return ";"  # One column, perhaps with decimal commas.
    later = sample[len(sample) // 2 :]  # Clear of titles and the header.
    shares = {}
    for separator in _SEPARATORS:
        if any(separator in text for _, text in later):
            shares[separator] = _share_of_numbers(source, later, separator)
    return max(shares, key=shares.__getitem__, default=",")


def _share_of_numbers(source: Source, lines: Sequence[Line], separator: str) -> float:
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
