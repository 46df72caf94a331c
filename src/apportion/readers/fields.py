"""Small files that are read row by row: indexes, parameter lists, estimates and their matrices."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from apportion.errors import InputError
from apportion.names import quote
from apportion.readers.numbers import TRUTH, NumberReader, is_word, parse_number
from apportion.readers.records import find_separator, records
from apportion.readers.source import Line, Source

MOST_BYTES = 200_000_000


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
    if source.path.stat().st_size > MOST_BYTES:
        raise InputError(f"{source} is over {MOST_BYTES / 1e6:.0f} MB, too large for its kind. Check the name.")
    return split_fields(source, source.lines(whole=whole), separator)
