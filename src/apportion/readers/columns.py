"""Reading the wanted columns of a delimited file whose layout is known."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Ints
from apportion.draws.names import count_of, quote
from apportion.errors import InputError
from apportion.readers.layout import Layout
from apportion.readers.numbers import NumberReader, parse_number
from apportion.readers.records import records
from apportion.readers.source import Source

# Cells take ten times the memory of numbers, so only a batch of them is held at once.
_BATCH_CELLS = 50_000
_FEWEST_BATCH_ROWS = 20


def read_columns(
    source: Source, layout: Layout, numbers: Sequence[str], labels: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The columns `numbers` as floats and `labels` as text, indexed by line number, and notes on the reading."""
    position = {name: index for index, name in enumerate(layout.names)}
    reader = NumberReader(source)
    blocks: list[Floats] = [np.empty((0, len(numbers)))]
    texts: dict[int, list[str]] = {position[name]: [] for name in labels}
    if layout.row_names is not None:
        texts[layout.row_names] = []
    all_lines: list[int] = []

    rows = _checked_rows(source, layout)
    while batch := list(islice(rows, max(_FEWEST_BATCH_ROWS, _BATCH_CELLS // len(layout.names)))):
        lines, cells = zip(*batch, strict=True)
        columns = list(zip(*cells, strict=False))  # Rows may end in any number of empty cells.
        blocks.append(np.column_stack([reader.convert(name, columns[position[name]], lines) for name in numbers]))
        for index, column in texts.items():
            column.extend(map(str.strip, columns[index]))
        all_lines.extend(lines)

    line_numbers = np.array(all_lines, dtype=np.intp)
    if layout.row_names is not None:
        _require_no_summary_row(source, texts[layout.row_names], line_numbers)
    frame = pd.DataFrame(np.concatenate(blocks), index=line_numbers, columns=list(numbers), copy=False)
    for name in labels:
        frame[name] = _missing_as_none(texts[position[name]])
    return frame, reader.finish()


def _checked_rows(source: Source, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    names = layout.names
    width = len(names)
    unnamed = [index for index, name in enumerate(names) if not name and index != layout.row_names]
    for line, cells in records(source, layout.body, layout.separator):
        if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
            remedy = (
                "If the file was cut short, remove that line; otherwise fill in what is missing."
                if len(cells) < width
                else "Give every column a name, and quote any value that contains the separator."
            )
            raise InputError(
                f"Found {count_of(len(cells), 'value')} on {source.at(line)}, for {count_of(width, 'column')}. {remedy}"
            )
        if cells == layout.header:
            raise InputError(
                f"The header comes again on {source.at(line)}. If several files were joined, give them separately."
            )
        for index in unnamed:
            if cells[index].strip():
                raise InputError(
                    f"Column {index + 1} has no name, but holds {quote(cells[index])} on {source.at(line)}. "
                    "Name the column or remove it."
                )
        yield line, cells


def _missing_as_none(cells: Sequence[str]) -> np.ndarray:
    column = np.array(cells, dtype=object)
    column[pd.Index(column, dtype=object).isin(["", "NA", "NaN", "nan"])] = None
    return column


def _require_no_summary_row(source: Source, row_names: Sequence[str], lines: Ints) -> None:
    """Among numbered rows, one called `mean` or `Total` is not a draw."""
    text = [row for row, name in enumerate(row_names) if not name.isdigit() and parse_number(name) is None]
    if 0 < len(text) <= len(row_names) / 2:
        raise InputError(
            f"The rows are numbered, but the one on {source.at(lines[text[0]])} is called {quote(row_names[text[0]])}. "
            "Remove it if it is not a draw, or else give it a number."
        )
