"""Splitting lines into cells, and reading numbers as people and programs spell them."""

import csv
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from apportion.arrays import Floats
from apportion.draws.tables import not_a_number
from apportion.errors import InputError
from apportion.names import quote
from apportion.readers.source import Line, Source

MOST_BYTES = 200_000_000
MOST_COLUMNS = 200_000
_SEPARATORS = "\t;,| "  # In order of preference, when several fit equally well.
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!")
MISSING = ("", "na", "n/a", "nan", "null", "none", "missing", ".", *_SPREADSHEET_ERRORS)
TRUTH = {"true": True, "false": False}
_WORDS = dict.fromkeys(MISSING, np.nan) | {word: float(value) for word, value in TRUTH.items()}
_RESPELL = str.maketrans({",": ".", "\N{MINUS SIGN}": "-", "d": "e"})  # Fortran writes 1.5D+00.
_COULD_BE_THOUSANDS = re.compile(r"\s*[-+\N{MINUS SIGN}]?[1-9]\d{0,2},\d{3}\s*")


class Fields(NamedTuple):
    """The cells of one line, stripped, and without the empty ones at its end."""

    line: int
    cells: list[str]

    @classmethod
    def of(cls, line: int, cells: Sequence[str]) -> "Fields":
        stripped = [plain_text(cell) for cell in cells]
        while stripped and not stripped[-1]:
            stripped.pop()
        return cls(line, stripped)

    def number(self, source: Source, position: int, what: str) -> float:
        """The finite number in one cell. `what` names it for the error."""
        cell = self.cell(position)
        number = None if cell.lower() in TRUTH else parse_number(cell)
        if number is None or not math.isfinite(number):
            found = f"is {quote(cell)}, which is not a finite number" if cell else "is missing"
            raise InputError(f"On {source.at(self.line)}, {what} {found}. Correct the line.")
        return number

    def numbers(self, source: Source, positions: Iterable[int], what: str) -> list[float]:
        return [self.number(source, position, what) for position in positions]

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


def plain_text(cell: str) -> str:
    """Names that look the same must be the same, however their accents and spaces were typed."""
    return unicodedata.normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " ").strip()


def require_plain_marks(source: Source, rows: Sequence[Fields], positions: Sequence[int]) -> None:
    """Refuse numbers in these columns whose commas or points may separate thousands."""
    found = [(row.cell(at), row.line) for row in rows for at in positions if not is_word(row.cell(at))]
    reader = NumberReader(source)
    reader.convert("", [cell for cell, _ in found], [line for _, line in found])
    reader.finish()


def split_fields(source: Source, lines: Iterable[Line], separator: str | None = None) -> list[Fields]:
    """Split `lines` at `separator`, which by default is found from the start of the file."""
    rows = records(source, lines, separator or find_separator(source, source.head), strict=False)
    return [Fields.of(line, cells) for line, cells in rows]


def read_fields(source: Source, separator: str | None = None, *, whole: bool = False) -> list[Fields]:
    """Every row of a small file. With `whole`, a last line that has no end is left out."""
    return split_fields(source, source.lines(whole=whole, most=MOST_BYTES), separator)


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


def parse_number(cell: str) -> float | None:
    """The cell's value with either decimal mark, NaN if it is marked as missing, and None if it is text."""
    word = cell.strip().lower()
    if word in _WORDS:
        return _WORDS[word]
    if "_" in word or word.endswith(","):  # Python's `float` reads 1_2 as 12.
        return None
    try:
        return float(word.translate(_RESPELL))
    except ValueError:
        return None


def is_word(cell: str) -> bool:
    """Whether the cell could be the label of a category."""
    return cell.strip().lower() in (*TRUTH, "none") or parse_number(cell) is None


class NumberReader:
    """Converts a file's cells, and remembers enough to tell at the end whether its commas were decimal marks."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._first_with: dict[str, str] = {}
        self._comma_is_decimal = False

    def convert(self, name: str, cells: Sequence[str], lines: Sequence[int]) -> Floats:
        """Part of one column, whose cells come from `lines`."""
        text = "".join(cells)
        numbers = self._parse(name, cells, lines, text)
        for mark in ".,":
            if mark in text and mark not in self._first_with:
                row = next(row for row, cell in enumerate(cells) if mark in cell)
                self._first_with[mark] = f"{quote(cells[row].strip())} on {self._source.at(lines[row])}"
        if "," in text and not self._comma_is_decimal:
            self._comma_is_decimal = any("," in cell and not _COULD_BE_THOUSANDS.fullmatch(cell) for cell in cells)
        return numbers

    def finish(self) -> list[str]:
        """Refuse commas that may separate thousands, and return notes."""
        if "," not in self._first_with:
            return []
        remedy = "Save the file with decimal points and without thousands separators."
        if "." in self._first_with:
            raise InputError(
                f"Numbers have both commas ({self._first_with[',']}) and points ({self._first_with['.']}). {remedy}"
            )
        if not self._comma_is_decimal:
            raise InputError(f"The comma in {self._first_with[',']} may mark decimals or thousands. {remedy}")
        return ["Read commas in numbers as decimal marks."]

    def _parse(self, name: str, cells: Sequence[str], lines: Sequence[int], text: str) -> Floats:
        if "_" not in text:
            with suppress(ValueError):  # Ordinary numbers, several times faster.
                return np.array(cells, dtype=float)
        numbers = [None if cell.strip().lower() in TRUTH else parse_number(cell) for cell in cells]
        if None in numbers:
            row = numbers.index(None)
            raise not_a_number(name, cells[row].strip(), self._source.at(lines[row]))
        return np.array(numbers, dtype=float)
