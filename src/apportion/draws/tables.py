"""What every source of draws is turned into: a table with a row for each draw, and its columns as numbers or labels."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from apportion.arrays import Bools, Floats, Ints
from apportion.coordinates import Variable
from apportion.draws.roles import Roles
from apportion.errors import InputError
from apportion.names import count_of, quote

MOST_VALUES = 200_000_000

# Given a source's column names and what to call the source, says which columns to read.
ChooseColumns: TypeAlias = Callable[[Sequence[str], str], Roles]
LEAVE_OUT = "If it is not an input, name the inputs with `select=` (`--inputs` on the command line)."
MOST_CATEGORIES = 100
_GROUPED = re.compile(r"-?\d{1,3}([,.'\s]\d{3})+([.,]\d+)?")


@dataclass(frozen=True)
class Table:
    """One file or object.

    Attributes:
        locate: Turns a row's position into words, such as "line 7 of fit.csv".
        files: The SHA-256 of each file that went into it.
        ensemble: Whether its chains are walkers that move by each other's positions.
        has_burn_in: Whether its program saves the burn-in among the draws, unmarked.
        index: The labels of all the rows that the source has, if it has labels or if rows were left out.
        rows: The places there of the rows in `frame`, if any were left out.
        variables: The labelled arrays that its columns came from.
    """

    source: str
    frame: pd.DataFrame
    roles: Roles
    locate: Callable[[int], str]
    notes: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    ensemble: bool = False
    has_burn_in: bool = False
    index: pd.Index | None = None
    rows: Ints | None = None
    variables: tuple[Variable, ...] = ()

    @property
    def source_index(self) -> pd.Index:
        return pd.RangeIndex(len(self.frame)) if self.index is None else self.index

    @property
    def source_rows(self) -> Ints:
        return np.arange(len(self.frame)) if self.rows is None else self.rows

    def only(self, kept: Bools, note: str) -> "Table":
        places = np.flatnonzero(kept)
        return replace(
            self,
            frame=self.frame.iloc[places],
            locate=lambda row: self.locate(int(places[row])),
            notes=(*self.notes, note),
            index=self.source_index,
            rows=self.source_rows[places],
        )


def require_room(source: str, rows: int, columns: int) -> None:
    """Refuse, before reading them, more values than memory is likely to hold."""
    if rows * columns > MOST_VALUES:
        raise InputError(
            f"{source} has about {rows * columns:,} values to read, and the limit is {MOST_VALUES:,}. "
            "Name the inputs with `select=` (`--inputs` on the command line), or thin the draws."
        )


def divergence_notes(source: str, diverging: ArrayLike) -> list[str]:
    """A warning if any of a Hamiltonian sampler's transitions diverged."""
    flags = np.asarray(diverging, dtype=float) > 0
    note = (
        f"In {source}, {flags.sum():,} of {flags.size:,} transitions diverged, so the draws may miss part of the "
        "posterior. They were all kept."
    )
    return [note] if flags.any() else []


def input_column(tables: Sequence[Table], name: str) -> tuple[Floats, list[Any] | None]:
    """One input through all the tables: its numbers or, if it is categorical, codes and the labels they stand for."""
    labelled = [holds_labels(table.frame[name]) for table in tables]
    if not any(labelled):
        return np.concatenate([_finite_column(table, name) for table in tables]), None
    if not all(labelled):
        text, numbers = tables[labelled.index(True)], tables[labelled.index(False)]
        raise InputError(
            f"Column {quote(name)} holds labels, such as {quote(str(text.frame[name].iloc[0]))} on {text.locate(0)}, "
            f"but {numbers.source} has numbers there. Write it alike in both. {LEAVE_OUT}"
        )
    for table in tables:
        if (missing := np.flatnonzero(table.frame[name].isna())).size:
            raise _not_finite(table, name, missing, "missing")
    column = pd.concat([table.frame[name].astype(object) for table in tables])
    codes, found = pd.factorize(column)
    labels = [_plain(label) for label in found]
    stated = all(table.frame[name].dtype in ("category", "bool", "boolean") for table in tables)
    if len(labels) > MOST_CATEGORIES or (not stated and len(labels) > max(1, len(column) / 2)):
        raise InputError(
            f"Column {quote(name)} holds {quote(str(labels[0]))} on {tables[0].locate(0)}, which is not a plain "
            f"number. With {len(labels):,} different values in {count_of(len(column), 'row')} it looks like "
            f"identifiers: a categorical input has up to {MOST_CATEGORIES} labels, which repeat. "
            f"If the values are numbers, remove units and thousands separators. {LEAVE_OUT}"
        )
    return codes.astype(float), labels


def float_column(table: Table, name: str) -> Floats:
    """The column as numbers, with NaN where one is missing."""
    column = table.frame[name]
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    numbers = np.full(len(column), np.nan)
    for row, (value, missing) in enumerate(zip(column, column.isna(), strict=True)):
        if (number := np.nan if missing else _number(value)) is None:
            raise not_a_number(name, str(value), table.locate(row))
        numbers[row] = number
    return numbers


def not_a_number(name: str, value: str, place: str) -> InputError:
    if _GROUPED.fullmatch(value):
        return InputError(
            f"Column {quote(name)} holds {quote(value)} on {place}. Save it without thousands separators."
        )
    return InputError(
        f"Column {quote(name)} holds {quote(value)} on {place}, which is not a plain number. Correct the value; "
        f"a categorical input must be text throughout. {LEAVE_OUT}"
    )


def holds_labels(column: pd.Series) -> bool:
    """Text counts only if none of it is a number: otherwise it is more likely a mistake among numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind != "string":
        return kind == "boolean"
    texts = column.dropna().unique()
    return bool(len(texts)) and all(
        text.strip() and _number(text) is None and not _GROUPED.fullmatch(text) for text in texts
    )


def _number(value: Any) -> float | None:
    if isinstance(value, str) and "_" in value:  # Python's `float` reads 1_2 as 12.
        return None
    with suppress(TypeError, ValueError, OverflowError):
        # NumPy's complex numbers would give up their imaginary part with only a warning.
        return float(str(value) if np.iscomplexobj(value) else value)
    return None


def _plain(label: object) -> str | int | float | bool:
    """Labels are saved as JSON, so dates and intervals become text."""
    value = label.item() if isinstance(label, np.generic) else label
    return value if isinstance(value, str | int | float) else str(value)


def _finite_column(table: Table, name: str) -> Floats:
    numbers = float_column(table, name)
    if (bad := np.flatnonzero(~np.isfinite(numbers))).size:
        raise _not_finite(table, name, bad, "missing" if np.isnan(numbers[bad[0]]) else "infinite")
    return numbers


def _not_finite(table: Table, name: str, rows: np.ndarray, state: str) -> InputError:
    others = f", and has no usable value in {count_of(rows.size - 1, 'other row')}" if rows.size > 1 else ""
    return InputError(
        f"Column {quote(name)} is {state} on {table.locate(int(rows[0]))}{others}. "
        f"Correct or remove such rows. {LEAVE_OUT}"
    )
