"""Reading the wanted columns of a delimited file whose layout is known."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from sys import intern
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Ints
from apportion.draws.columns import not_a_number
from apportion.draws.table import require_room
from apportion.errors import InputError
from apportion.names import count_of, quote
from apportion.readers.fields import plain_text
from apportion.readers.layout import Layout
from apportion.readers.numbers import MISSING, TRUTH, NumberReader, is_word, parse_number
from apportion.readers.records import records
from apportion.readers.source import Line, Source
from apportion.readers.wide_rows import cut_cells, next_batch

# Cells take ten times the memory of numbers, so only a batch of them is held at once.
_BATCH_CELLS = 10_000
_FEWEST_BATCH_ROWS = 100


def read_columns(
    source: Source, layout: Layout, values: Sequence[str], labels: Sequence[str], *, whole: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """The wanted columns, indexed by line number, and notes on the reading.

    Args:
        values: Columns to read as numbers or, if they are words throughout, as text or Booleans.
        labels: Columns to read as text.
        whole: Leave out a last line that has no end.
    """
    position = {name: index for index, name in enumerate(layout.names)}
    row_names = [] if layout.row_names is None else [layout.row_names]
    wanted = [position[name] for name in (*values, *labels)] + row_names
    require_room(str(source), source.path.stat().st_size // _line_length(source), len(wanted))
    reader = NumberReader(source)
    parts: list[list[np.ndarray]] = [[] for _ in wanted]
    all_lines: list[int] = []

    rows = _checked_rows(source, layout, wanted, whole)
    while batch := list(islice(rows, max(_FEWEST_BATCH_ROWS, _BATCH_CELLS // len(wanted)))):
        lines, cells = zip(*batch, strict=True)
        for index, (part, column) in enumerate(zip(parts, zip(*cells, strict=True), strict=False)):
            if index >= len(values) or (part[0].dtype == object if part else _only_words(column)):
                part.append(np.array([intern(plain_text(cell)) for cell in column], dtype=object))
            else:
                part.append(reader.convert(values[index], column, lines))
        all_lines.extend(lines)

    numbers = np.array(all_lines, dtype=np.intp)
    columns = [np.concatenate(part) if part else np.empty(0) for part in parts]
    if row_names:
        _require_no_summary_row(source, columns.pop(), numbers)
    named: dict[str, Any] = dict(zip((*values, *labels), columns, strict=True))
    named |= {name: _words(source, name, named[name], numbers) for name in values if named[name].dtype == object}
    named |= {name: _missing_as_none(named[name]) for name in labels}
    return pd.DataFrame(named, index=numbers, copy=False), reader.finish()


def _line_length(source: Source) -> int:
    return max((len(text) for _, text in source.head), default=1)


def _checked_rows(
    source: Source, layout: Layout, wanted: Sequence[int], whole: bool
) -> Iterator[tuple[int, Sequence[str]]]:
    names, header = layout.names, layout.header
    width = len(names)
    unnamed = [index for index, name in enumerate(names) if not name and index != layout.row_names]
    pick = itemgetter(*wanted, 0)  # The spare cell makes it a tuple even for one column.
    last_name = header[-1] if header else None
    lines = source.lines(layout.first, whole=whole) if layout.first else iter(())
    batch: list[Line] = []
    if width > 200 + 30 * len(wanted) and layout.separator != " " and not unnamed:
        # From the first empty row, second header or other oddity on, every row takes the way below.
        odd_starts = tuple(cell + layout.separator for cell in ("", *header[:1]))
        while batch := next_batch(lines):
            numbers, texts = zip(*batch, strict=True)
            if any(text.startswith(odd_starts) for text in texts) or not (
                cut := cut_cells(texts, layout.separator, width, wanted)
            ):
                break
            yield from zip(numbers, cut, strict=True)
    for line, cells in records(source, chain(batch, lines), layout.separator):
        if len(cells) >= len(header) > 0 and cells[len(header) - 1].strip() == last_name:
            _require_not_header(source, line, cells, header)
        if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
            remedy = (
                "If the file was cut short, remove that line; otherwise fill in what is missing."
                if len(cells) < width
                else "Give every column a name, and quote any value that contains the separator."
            )
            raise InputError(
                f"Found {count_of(len(cells), 'value')} on {source.at(line)}, for {count_of(width, 'column')}. {remedy}"
            )
        for index in unnamed:
            if cells[index].strip():
                raise InputError(
                    f"Column {index + 1} has no name, but holds {quote(cells[index].strip())} on {source.at(line)}. "
                    "Name the column or remove it."
                )
        yield line, pick(cells)


def _require_not_header(source: Source, line: int, cells: Sequence[str], header: Sequence[str]) -> None:
    if all(cell.strip() == name for cell, name in zip(cells, header, strict=False)):
        raise InputError(
            f"The header comes again on {source.at(line)}. If several files were joined, give them separately."
        )


def _only_words(cells: Sequence[str]) -> bool:
    return all(is_word(cell) or cell.strip().lower() in MISSING for cell in cells) and any(map(is_word, cells))


def _words(source: Source, name: str, column: np.ndarray, lines: Ints) -> Any:
    """A column that began with words: Booleans, or text with None where it is missing."""
    codes, texts = pd.factorize(column)
    first = next(code for code, text in enumerate(texts) if is_word(text))
    if any(not is_word(text) and text.lower() not in MISSING for text in texts):
        raise not_a_number(name, texts[first], source.at(lines[np.argmax(codes == first)]))
    words = {text.lower() for text in texts if is_word(text)}
    if words <= TRUTH.keys():
        return pd.array([TRUTH.get(text.lower()) for text in texts], dtype="boolean").take(codes)
    # `none` is a common label beside others. Alone, it is Python's missing value.
    return np.array([text if is_word(text) and words != {"none"} else None for text in texts], dtype=object)[codes]


def _missing_as_none(cells: np.ndarray) -> np.ndarray:
    column = np.array(cells, dtype=object)
    column[pd.Index(column, dtype=object).isin(["", "NA", "NaN", "nan"])] = None
    return column


def _require_no_summary_row(source: Source, row_names: np.ndarray, lines: Ints) -> None:
    """Among numbered rows, one called `mean` or `Total` is not a draw."""
    text = [row for row, name in enumerate(row_names) if not name.isdigit() and parse_number(name) is None]
    if 0 < len(text) <= len(row_names) / 2:
        raise InputError(
            f"The rows are numbered, but the one on {source.at(lines[text[0]])} is called {quote(row_names[text[0]])}. "
            "Remove it if it is not a draw, or else give it a number."
        )
