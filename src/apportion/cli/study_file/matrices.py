"""A correlation or covariance matrix: inline, or in a labelled table."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from apportion.cli.study_file.entry import Entry
from apportion.errors import InputError
from apportion.readers.fields import MISSING, Fields, read_fields
from apportion.readers.source import Source, open_source


def matrix(entry: Entry) -> Any:
    if not isinstance(entry.value, str):
        return entry.value
    with entry.blamed():
        return _read(entry.source())


def _read(path: Path) -> pd.DataFrame:
    """An empty cell takes the value across the diagonal, so one triangle is enough. If both are empty it is NaN."""
    source = open_source(path)
    header, *rows = read_fields(source)
    labels = [row.cell(0) for row in rows]
    names = header.cells[-len(rows) :]
    if not rows or len(header.cells) > len(rows) + 1 or sorted(names) != sorted(labels):
        raise InputError(f"{source} must name the same inputs along its first row and down its first column.")
    if long := [row for row in rows if len(row.cells) > len(names) + 1]:
        raise InputError(f"There are more values than names on {source.at(long[0].line)}. Correct the line.")
    values = [[_number(source, row, place) for place in range(1, len(names) + 1)] for row in rows]
    frame = pd.DataFrame(values, index=labels, columns=names)
    return frame.fillna(frame.T) if frame.index.is_unique else frame


def _number(source: Source, row: Fields, place: int) -> float:
    return np.nan if row.cell(place).lower() in MISSING else row.number(source, place, f"value {place}")
