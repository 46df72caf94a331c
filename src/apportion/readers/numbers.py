"""Numbers as people and programs spell them."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from apportion.arrays import Floats
from apportion.draws.columns import not_a_number
from apportion.errors import InputError
from apportion.names import quote
from apportion.readers.source import Source

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "missing", ".")
TRUTH = {"true": True, "false": False}
_WORDS = dict.fromkeys(MISSING, np.nan) | {word: float(value) for word, value in TRUTH.items()}
_RESPELL = str.maketrans({",": ".", "\N{MINUS SIGN}": "-", "d": "e"})  # Fortran writes 1.5D+00.
_COULD_BE_THOUSANDS = re.compile(r"\s*[-+\N{MINUS SIGN}]?[1-9]\d{0,2},\d{3}\s*")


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
