"""Plain tables: finding the header from the first lines, and reading the wanted columns."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter
from sys import intern
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Ints
from apportion.draws.long_form import MOST_COLUMNS, long_columns, widen
from apportion.draws.roles import is_label, roles_by_name
from apportion.draws.rows import is_summary_label
from apportion.draws.tables import ChooseColumns, Table, not_a_number, require_room
from apportion.errors import InputError
from apportion.names import count_of, list_names, numbered_names, quote, rejoin_brackets, require_unique
from apportion.readers.fields import (
    MISSING,
    TRUTH,
    Fields,
    NumberReader,
    find_separator,
    is_word,
    parse_number,
    plain_text,
    records,
    split_fields,
)
from apportion.readers.source import Source

_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")
# Cells take ten times the memory of numbers, so only a batch of them is held at once.
_BATCH_CELLS = 10_000
_FEWEST_BATCH_ROWS = 100
# Past this width, it pays to have pandas cut the wanted cells out rather than make a string of every one.
_WIDE, _WIDE_PER_COLUMN = 200, 30


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # One for each position in a row; empty where the column has none.
    header: list[str]  # The cells of the header as written, if there is one.
    row_names: int | None  # The position of R's row names or pandas' index.
    first: int | None  # The number of the first line below the header, if there is one.
    notes: tuple[str, ...]
    first_rows: Sequence[Fields] = ()


def read_table(source: Source, choose: ChooseColumns, separator: str | None = None) -> Table:
    first = source.head[0][1].lstrip() if source.head else ""
    if first.startswith(("<?xml", "<sbml")):
        raise InputError(f"{source} is XML, not a table of draws. If it is an SBML model, load it with `sbml`.")
    if first.startswith(('{"', "{\n")):
        raise InputError(f"{source} is JSON, not a table. If it holds draws, load it with `json` and pass the mapping.")
    layout = find_layout(source, separator=separator)
    names = [name for name in layout.names if name]
    if separator is None and not layout.header and layout.separator == " " and names[:1] == ["x1"]:
        _refuse_unnamed_weights(source, layout)
    if long_columns(names) or _may_be_long(layout):
        require_unique(names, str(source))
        frame = None
        with suppress(
            *() if long_columns(names) else (InputError,)
        ):  # Columns that are not selected may hold anything.
            labels = [name for name in names if is_label(name)]
            frame, notes = read_columns(source, layout, [name for name in names if name not in labels], labels)
        if frame is not None and (wide := widen(str(source), frame, source.locator(frame.index), choose)):
            return replace(wide, notes=(*layout.notes, *notes, *wide.notes))
    roles = choose(names, str(source))
    frame, notes = read_columns(source, layout, roles.numbers, roles.texts)
    if "stepsize__" in names and "warm-up?" not in roles.unsure.values():
        notes.append("These are Stan's draws without Stan's comments, so any saved warm-up is still among them.")
    return source.table(frame, roles, [*layout.notes, *notes])


def _may_be_long(layout: Layout) -> bool:
    """Whether the first rows have a column that could number the draws, and another that could be an index."""
    names, rows = layout.names, layout.first_rows
    if len(names) > MOST_COLUMNS:
        return False
    columns = {name: {row.cell(place) for row in rows} for place, name in enumerate(names) if name}
    counting = {name for name, cells in columns.items() if is_label(name) or all(map(str.isdigit, cells))}
    counting |= {name for name, role in roles_by_name(names).items() if role == "counter?"}
    indices = {
        name
        for name, cells in columns.items()
        if 2 * len(cells) <= len(rows) or not any(map(_FRACTION.fullmatch, cells))
    }
    return any(counting - {name} for name in indices if not is_label(name))


def _refuse_unnamed_weights(source: Source, layout: Layout) -> None:
    """The first column of a getdist chain counts repeats or, from a nested sampler, rises from almost nothing."""
    first = np.array([parse_number(row.cell(0)) for row in layout.first_rows], float)
    if len(layout.names) > 2 and len(first) >= _FEWEST_BATCH_ROWS // 2 and 0 <= first.min() < first.max():
        counts_repeats = (first % 1 == 0).all() and Counter(first).most_common(1)[0][0] == first.min() == 1
        if (counts_repeats and first.max() > 2 and len(set(first)) < len(first) / 2) or (
            first.min() < 1e-30 < 1 - first.max() and np.median(first) < 1e-6
        ):
            raise InputError(
                f"{source} has no column names, and its first column looks like the weights of a getdist or "
                "MontePython chain. Put the .paramnames file beside it, or start it with a line of names."
            )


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
        notes.append(f"Took the column names from a comment in {source}.")
    used = [position for position in range(width) if any(row.cell(position) for row in draws)]
    if not names:
        numbered = dict(zip(used, numbered_names(len(used)), strict=True))
        names = [numbered.get(position, "") for position in range(width)]
        notes.append(f"{source} has no column names, so its columns are called {list_names([*numbered.values()])}.")
    elif len(names) == width - 1 and _starts_with_row_names(source, draws, separator):
        names = ["", *names]

    row_names = used[0] if used[0] < len(names) and not names[used[0]] else None
    if row_names is not None:
        notes.append("Took the unnamed first column as row names, not an input.")
    return Layout(separator, names, above[-1].cells if above else [], row_names, draws[0].line, tuple(notes), draws)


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
    """The names in a comment just above the draws, as from `numpy.savetxt`, or on the first line, as from CosmoSIS."""
    for line in (first_line - 1, 1):
        cells = source.comments.get(line, "").split(None if separator == " " else separator)
        names = _names(Fields.of(line, [cell.strip().strip('"') for cell in cells]), separator)
        if len(names) == width and not any(map(_is_number, names)) and (line == first_line - 1 or roles_by_name(names)):
            return names
    return []


def _starts_with_row_names(source: Source, draws: Sequence[Fields], separator: str) -> bool:
    """R's `write.table` leaves the row names out of the header. A header that lacks a name looks much the same."""
    cells = [row.cells[0] for row in draws]
    first_line = dict(source.head)[draws[0].line].strip()
    header = max(line for line in source.head if line[0] < draws[0].line)[1].strip()
    if header.endswith((separator, separator + '""')) and not first_line.endswith(separator):
        return False  # It is the last column that has no name.
    only_names_quoted = first_line.startswith('"') and not first_line.endswith('"')
    return len(set(cells)) == len(cells) and (only_names_quoted or not any(map(_FRACTION.fullmatch, cells)))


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
    summaries: list[int] = []
    reader = NumberReader(source)
    parts: list[list[np.ndarray]] = [[] for _ in wanted]
    all_lines: list[int] = []

    rows = _checked_rows(source, layout, wanted, whole, summaries)
    while batch := list(islice(rows, max(_FEWEST_BATCH_ROWS, _BATCH_CELLS // len(wanted)))):
        lines, cells = zip(*batch, strict=True)
        for index, (part, column) in enumerate(zip(parts, zip(*cells, strict=True), strict=False)):
            if index >= len(values) or (part[0].dtype == object if part else _only_words(column)):
                part.append(np.array([intern(plain_text(cell)) for cell in column], dtype=object))
            else:
                part.append(reader.convert(values[index], column, lines))
        all_lines.extend(lines)
        require_room(str(source), len(all_lines), len(wanted))

    numbers = np.array(all_lines, dtype=np.intp)
    columns = [np.concatenate(part) if part else np.empty(0) for part in parts]
    if row_names:
        _require_no_summary_row(source, columns.pop(), numbers)
    named: dict[str, Any] = dict(zip((*values, *labels), columns, strict=True))
    named |= {name: _words(source, name, named[name], numbers) for name in values if named[name].dtype == object}
    named |= {name: _missing_as_none(named[name]) for name in labels}
    source.row_lines = np.sort(np.array([*all_lines, *summaries], dtype=np.intp))
    notes = reader.finish()
    if summaries:
        notes.append(
            f"Dropped {count_of(len(summaries), 'row')} labelled as summaries, from {source.at(summaries[0])}."
        )
    return pd.DataFrame(named, index=numbers, copy=False), notes


def _line_length(source: Source) -> int:
    return max((len(text) for _, text in source.head), default=1)


def _checked_rows(
    source: Source, layout: Layout, wanted: list[int], whole: bool, summaries: list[int]
) -> Iterator[tuple[int, Sequence[str]]]:
    """The wanted cells of each row. The lines of those that are labelled as summaries go to `summaries`."""
    names, header = layout.names, layout.header
    width = len(names)
    unnamed = [index for index, name in enumerate(names) if not name and index != layout.row_names]
    pick = itemgetter(*wanted, 0)  # The spare cell makes it a tuple even for one column.
    last_name = header[-1] if header else None
    if layout.first is None:
        return
    is_wide = width > _WIDE + _WIDE_PER_COLUMN * len(wanted) and layout.separator != " " and not unnamed
    if is_wide and (rows := _cut_by_pandas(source, layout, wanted, whole)):
        yield from rows
        return
    label = _label_place(layout)
    for line, cells in records(source, source.lines(layout.first, whole=whole), layout.separator):
        text = "" if label is None else "".join(cells[label : label + 1]) or next(filter(None, cells))
        if text and (text[0].isalpha() or not text[-1].isdigit()) and is_summary_label(text) and text not in header:
            summaries.append(line)
            continue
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


def _label_place(layout: Layout) -> int | None:
    """Where a summary row would have its label: under the counter, or else at its start."""
    rows = layout.first_rows
    counters = [name for name, role in roles_by_name(layout.names).items() if role.startswith("counter")]
    for place in (*map(layout.names.index, counters), 0):
        cells = [row.cell(place) or next(filter(None, row.cells)) for row in rows]
        words = [cell for cell in cells if parse_number(cell) is None]
        # Among categories, or names such as P1, a word like `max` is no sign of a summary.
        if len(set(words)) == len(words) and sum(map(is_summary_label, words)) <= len(rows) / 2:
            return place
    return None


def _cut_by_pandas(source: Source, layout: Layout, wanted: list[int], whole: bool) -> list[tuple[int, list[str]]]:
    """Nothing if a line needs a closer look. pandas neither counts a row's cells nor gives its line, so we do."""
    odd_starts, lines = tuple(cell + layout.separator for cell in ("", *layout.header[:1])), []
    for line, text in source.lines(layout.first or 1, whole=whole):
        cells = np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord(layout.separator)) + 1
        if (
            cells != len(layout.names)
            or '"' in text
            or "#" in text
            or text.startswith(odd_starts)
            or is_summary_label(text[:40].partition(layout.separator)[0])
        ):
            return []
        lines.append(line)
    options: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False, "comment": "#", "usecols": wanted}
    with source.open() as file:
        for _ in range((layout.first or 1) - 1):
            file.readline()
        frame = pd.read_csv(file, sep=layout.separator, quoting=csv.QUOTE_NONE, **options)
    return list(zip(lines, frame[wanted].to_numpy().tolist(), strict=True)) if len(frame) == len(lines) else []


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
    """Among numbered rows, one with a name may not be a draw. PEST++ does call one of its own `base`."""
    text = [row for row, name in enumerate(row_names) if parse_number(name) is None and name.lower() != "base"]
    if 0 < len(text) <= len(row_names) / 2:
        raise InputError(
            f"The rows are numbered, but the one on {source.at(lines[text[0]])} is called {quote(row_names[text[0]])}. "
            "Remove it if it is not a draw, or else give it a number."
        )
