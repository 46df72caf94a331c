"""Excel and OpenDocument workbooks. A sheet is read as the table it would give if saved as CSV at full precision."""

import csv
from dataclasses import dataclass
from io import StringIO
from typing import Any, TextIO

from apportion.draws.table import ChooseColumns, Table
from apportion.errors import InputError
from apportion.readers import table
from apportion.readers.binary import decoding
from apportion.readers.source import Source

MOST_BYTES = 200_000_000  # A sheet is loaded whole, at some twenty times the size of its file.


@dataclass(eq=False)
class _Sheet(Source):
    text: str = ""

    def __str__(self) -> str:
        return f"sheet `{self.part}` of {self.path}"

    def at(self, line: int) -> str:
        return f"row {line} of {self}"

    def open(self) -> TextIO:
        return StringIO(self.text)


def recognises(source: Source) -> bool:
    return source.start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def read(source: Source, choose: ChooseColumns) -> Table:
    if source.path.stat().st_size > MOST_BYTES:
        raise InputError(f"{source} is over the limit of {MOST_BYTES / 1e6:.0f} MB for a workbook. Save it as CSV.")
    with decoding(source, "a workbook (a .zip of other files must be unpacked first)", "excel"):
        from python_calamine import CalamineWorkbook

        with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names if source.part is None else [source.chosen(book.sheet_names, "sheet")]
            loaded = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
            sheets = {name: sheet.to_python(skip_empty_area=False) for name, sheet in loaded.items()}
    # A sheet of remarks is no rival to the one with the numbers.
    numeric = [name for name, rows in sheets.items() if any(type(cell) in (int, float) for row in rows for cell in row)]
    name = source.chosen(numeric or [name for name, rows in sheets.items() if rows] or names[:1], "sheet")
    text = StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_written, row) for row in sheets[name])
    return table.read(_Sheet(source.path, name, text.getvalue()), choose, separator="\t")


def _written(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return " ".join(str(cell).split())  # One line to a row keeps the rows' numbers.
