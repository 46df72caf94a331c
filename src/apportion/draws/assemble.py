"""From tables whose columns have roles to checked `Draws`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.draws.chains import arrange_chains
from apportion.draws.draws import Draws
from apportion.draws.names import count_of, list_names, quote
from apportion.draws.roles import LOG_WEIGHT, Roles
from apportion.errors import InputError

_LEAVE_OUT = "If it is not an input, name the inputs with `select=` (`--inputs` on the command line)."
_FEWEST_ROWS_OF_A_COUNTER = 10


@dataclass(frozen=True)
class Table:
    """One file or object. `locate` turns a row's position into words, such as "line 7 of fit.csv"."""

    source: str
    frame: pd.DataFrame
    roles: Roles
    locate: Callable[[int], str]
    notes: tuple[str, ...] = ()


def assemble(tables: Sequence[Table]) -> Draws:
    """Check the tables and stack them, each as one or more chains of its own."""
    first = tables[0]
    names = first.roles.inputs
    values, chains, order, notes = [], [], [], []
    labels: list[str] = []
    rows_before = 0
    for table in tables:
        _require_same_columns(first, table)
        if table.frame.empty:
            raise InputError(f"There are no draws in {table.source}: it has column names but no rows.")
        numbers = np.column_stack([_finite_column(table, name) for name in names])
        arranged = arrange_chains(table.frame, table.roles, numbers, table.locate)
        values.append(numbers[arranged.order])
        chains.append(arranged.chains + len(labels))
        order.append(arranged.order + rows_before)
        rows_before += len(numbers)
        if len(tables) == 1:
            labels += arranged.labels
        else:
            labels += [
                f"{label} of {table.source}" if arranged.chains[-1] else table.source for label in arranged.labels
            ]
        notes += [*table.notes, *table.roles.notes, *arranged.notes]

    source_rows = np.concatenate(order)
    moved = (np.diff(source_rows) < 0).any()
    draws = Draws(
        names,
        np.concatenate(values),
        np.concatenate(chains),
        chain_labels=tuple(labels),
        source_rows=source_rows if moved else None,
    )
    if first.roles.weight:
        weights = _weights(tables)[source_rows]
        if weightless := int((weights == 0).sum()):
            draws = draws.take(weights > 0)
            notes.append(f"Dropped {count_of(weightless, 'row')} of zero weight.")
        draws = replace(draws, weights=weights[weights > 0])
    sources = first.source if len(tables) == 1 else count_of(len(tables), "file")
    summary = f"Read {draws.describe()} from {sources}."
    return replace(draws, notes=(summary, *dict.fromkeys(notes), *_column_notes(draws)))


def not_a_number(name: str, value: str, place: str) -> InputError:
    return InputError(
        f"Column {quote(name)} holds {quote(value)} on {place}, which is not a plain number. "
        f"Correct the value. {_LEAVE_OUT}"
    )


def _require_same_columns(first: Table, other: Table) -> None:
    for has, lacks in ((first, other), (other, first)):
        present = set(lacks.roles.numbers)
        if missing := [name for name in has.roles.numbers if name not in present]:
            raise InputError(
                f"{has.source} has {list_names(missing)}, which {lacks.source} lacks. Files read together must be "
                "chains of one fit; to use only the columns that they share, name them with `select=` (`--inputs`)."
            )


def _float_column(table: Table, name: str) -> Floats:
    column = table.frame[name]
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    numbers = np.full(len(column), np.nan)
    for row, (value, missing) in enumerate(zip(column, column.isna(), strict=True)):
        try:
            # NumPy's complex numbers would give up their imaginary part with only a warning.
            numbers[row] = np.nan if missing else float(str(value) if np.iscomplexobj(value) else value)
        except (TypeError, ValueError, OverflowError):
            raise not_a_number(name, str(value), table.locate(row)) from None
    return numbers


def _finite_column(table: Table, name: str) -> Floats:
    numbers = _float_column(table, name)
    if (bad := np.flatnonzero(~np.isfinite(numbers))).size:
        state = "missing" if np.isnan(numbers[bad[0]]) else "infinite"
        others = f", and is not finite in {count_of(bad.size - 1, 'other row')}" if bad.size > 1 else ""
        raise InputError(
            f"Column {quote(name)} is {state} on {table.locate(int(bad[0]))}{others}. "
            f"Correct or remove such rows. {_LEAVE_OUT}"
        )
    return numbers


def _weights(tables: Sequence[Table]) -> Floats:
    name = str(tables[0].roles.weight)
    logged = name == LOG_WEIGHT
    least = -np.inf if logged else 0.0
    columns = [_float_column(table, name) for table in tables]
    for table, column in zip(tables, columns, strict=True):
        if (bad := np.flatnonzero(~((column >= least) & (column < np.inf)))).size:
            raise InputError(
                f"The weight {quote(name)} is {column[bad[0]]} on {table.locate(int(bad[0]))}. Weights must be finite "
                f"and not negative. If these are logarithms of weights, name the column `{LOG_WEIGHT}`."
            )
    weights = np.concatenate(columns)
    if weights.max() == least:
        raise InputError(f"Every weight in {quote(name)} is zero. Check that this is the right column.")
    return np.exp(weights - weights.max()) if logged else weights


def _column_notes(draws: Draws) -> list[str]:
    names = np.array(draws.names, dtype=object)
    notes = []
    if constant := list(names[(draws.values == draws.values[0]).all(axis=0)]):
        notes.append(f"The same in every draw, and kept in case the model needs it: {list_names(constant)}.")
    # Not every step need be 1: a counter may start again with each chain.
    counts = (draws.values[1:] == draws.values[:-1] + 1).sum(axis=0) > 0.8 * len(draws)
    if len(draws) >= _FEWEST_ROWS_OF_A_COUNTER and (counting := list(names[counts])):
        notes.append(f"Kept {list_names(counting)} as an input, though it only counts the rows. {_LEAVE_OUT}")
    return notes
