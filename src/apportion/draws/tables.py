"""What every source of draws is turned into: a table with a row for each draw, and its columns as numbers or labels."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from apportion.arrays import Floats, Ints
from apportion.draws.roles import Roles, is_label, is_row_name
from apportion.errors import InputError
from apportion.names import count_of, list_names, quote

MOST_VALUES = 200_000_000

# Given a source's column names and what to call the source, says which columns to read.
ChooseColumns: TypeAlias = Callable[[Sequence[str], str], Roles]
LEAVE_OUT = "If it is not an input, name the inputs with `select=` (`--inputs` on the command line)."
MOST_CATEGORIES = 100
_GROUPED = re.compile(r"-?\d{1,3}([,.'\s]\d{3})+([.,]\d+)?")
_NAMES = ("variable", "parameter", "param")
_VAGUE_NAMES = ("name", "term", "key")  # These could also be a categorical input.
_OTHER_COUNTERS = ("sample", "sim", "simulation", "run", "replicate", "id", "index")


@dataclass(frozen=True)
class Table:
    """One file or object.

    Attributes:
        locate: Turns a row's position into words, such as "line 7 of fit.csv".
        files: The SHA-256 of each file that went into it.
        ensemble: Whether its chains are walkers that move by each other's positions.
        has_burn_in: Whether its program saves the burn-in among the draws, unmarked.
    """

    source: str
    frame: pd.DataFrame
    roles: Roles
    locate: Callable[[int], str]
    notes: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    ensemble: bool = False
    has_burn_in: bool = False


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
    labelled = [_holds_labels(table.frame[name]) for table in tables]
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


def _holds_labels(column: pd.Series) -> bool:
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


def long_columns(names: Sequence[str]) -> tuple[str, str] | None:
    """The columns that hold the variables' names and their values, if the table is in long form."""
    plain = {name.lower().removeprefix("."): name for name in names}
    counted = any(map(is_label, names)) or any(name in plain for name in _OTHER_COUNTERS)
    variable = next((plain[name] for name in _NAMES + _VAGUE_NAMES * counted if name in plain), None)
    return (variable, plain["value"]) if variable and "value" in plain else None


def widen(source: str, frame: pd.DataFrame, locate: Callable[[int], str], choose: ChooseColumns) -> Table | None:
    """The table with one row per draw, or None if it is not in long form.

    Of the other columns, one that is constant within each draw stays a column, and one that is not is an index,
    as the `i` of `theta[i]` is.
    """
    found = long_columns(list(frame.columns)) if frame.columns.is_unique else None
    if found is None or frame.empty or frame[found[0]].dtype.kind in "iuf":
        return None
    variable, value = found
    keys = _keys(source, frame, variable, value)
    for name in (*keys, variable):
        if (missing := frame[name].isna()).any():
            raise InputError(f"Column {quote(name)} is missing on {locate(int(missing.argmax()))}. Correct that row.")
    draws = _groups(frame, keys)
    firsts = np.unique(draws, return_index=True)[1]
    others = [name for name in frame.columns if name not in (*keys, *found) and not is_row_name(name)]
    indices = [name for name in others if ((codes := _groups(frame, [name])) != codes[firsts][draws]).any()]
    elements = _groups(frame, [variable, *indices])
    named_by = frame[[variable, *indices]].iloc[np.unique(elements, return_index=True)[1]]
    names = [_element_name(*parts) for parts in named_by.itertuples(index=False)]
    if len(firsts) * len(names) > 2 * len(frame) and indices:
        raise InputError(
            f"{source} is in long form, and {list_names(indices)} cannot be the indices of its variables, as most "
            "draws would then lack a value. Remove the columns that do not say which draw or variable a row is."
        )
    require_room(source, len(firsts), len(names))

    if (again := pd.Index(draws * len(names) + elements).duplicated()).any():
        row = int(again.argmax())
        raise InputError(
            f"The same draw has a second value of {quote(names[elements[row]])} on {locate(row)}. "
            "If the table joins several runs, give each its own number in a `chain` column."
        )
    rows = np.full((len(firsts), len(names)), -1)
    rows[draws, elements] = np.arange(len(frame))
    shared = frame[[*keys, *(name for name in others if name not in indices)]].iloc[firsts].reset_index(drop=True)
    shared = shared.rename(columns={name: "draw" for name in keys if not is_label(name)})
    roles = choose([*shared.columns, *names], source)
    wanted, values = set(roles.numbers), frame[value].array
    columns = {
        name: values.take(own, allow_fill=True) for name, own in zip(names, rows.T, strict=True) if name in wanted
    }
    note = f"Turned the long form into one row per draw, with names from {list_names([variable, *indices])}."
    wide = pd.concat([shared, pd.DataFrame(columns)], axis=1)
    return Table(source, wide, roles, lambda row: f"the draw that starts on {locate(int(firsts[row]))}", (note,))


def _keys(source: str, frame: pd.DataFrame, variable: str, value: str) -> list[str]:
    """The columns that say which draw a row belongs to. R's packages write NA throughout those that do not apply."""
    keys = [name for name in frame.columns if is_label(name) and frame[name].notna().any()]
    if any("chain" not in name.lower() for name in keys):
        return keys
    if counter := next((name for name in frame.columns if name.lower() in _OTHER_COUNTERS), None):
        return [*keys, counter]
    raise InputError(
        f"{source} has the columns {quote(variable)} and {quote(value)} of the long form, but none that says which "
        "values belong to one draw. Add a `draw` column or, if these two are inputs, rename them."
    )


def _groups(frame: pd.DataFrame, names: list[str]) -> Ints:
    return frame.groupby(names, sort=False, dropna=False, observed=True).ngroup().to_numpy()


def _element_name(variable: object, *indices: str | float) -> str:
    given = [f"{index:.15g}" if isinstance(index, float) else str(index) for index in indices if pd.notna(index)]
    return f"{variable}[{','.join(given)}]" if given else str(variable)
