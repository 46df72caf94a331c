"""Putting a table's rows into chains, in draw order, from its label columns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Ints
from apportion.draws.roles import Roles
from apportion.errors import InputError
from apportion.names import quote


class Arrangement(NamedTuple):
    order: Ints
    chains: Ints  # Of the rows once in that order.
    labels: list[str]
    notes: list[str]


def arrange_chains(frame: pd.DataFrame, roles: Roles, values: Floats, locate: Callable[[int], str]) -> Arrangement:
    """Group the rows by the chain column, and sort each chain by the draw counters."""
    # R's packages write NA throughout a label that does not apply.
    given = {name: _checked_label(frame[name], locate) for name in roles.labels if frame[name].notna().any()}
    counters = [given[name].to_numpy() for name in roles.counters if name in given and given[name].dtype.kind == "f"]
    chains: Ints = np.zeros(len(frame), dtype=np.intp)
    labels, notes = ["1"], []
    if roles.chain in given:
        column = given[roles.chain]
        numbered = column.dtype.kind == "f"
        chains, found = pd.factorize(column, sort=numbered)
        labels = [str(int(label) if numbered else label) for label in found]
    elif roles.chain is None and len(counters) == 1 and _restarts(counters[0]):
        chains = np.cumsum(counters[0] == counters[0][0]) - 1
        labels = [str(chain + 1) for chain in range(chains[-1] + 1)]
        notes.append("Began a new chain wherever the count of draws starts again.")

    order = np.lexsort([*counters, chains])
    if (np.diff(order) < 0).any():
        notes.append("Put the rows in order of chain and draw.")
    if counters:
        _require_one_row_per_draw(np.column_stack([chains, *counters])[order], values, order, locate)
    return Arrangement(order, chains[order], labels, notes)


def _checked_label(column: pd.Series, locate: Callable[[int], str]) -> pd.Series:
    """The label as whole numbers, or else as text. A mixture is a sign of a row that is no draw, such as a total."""
    codes, distinct = pd.factorize(column)
    numbers = pd.to_numeric(np.asarray(distinct, dtype=object), errors="coerce").astype(float)[codes]
    is_text = np.isnan(numbers)
    mostly_text = is_text.mean() > 0.5
    bad = codes < 0 if mostly_text else (codes < 0) | ~np.isfinite(numbers) | (numbers != np.round(numbers))
    if bad.any():
        row = int(bad.argmax())
        found = "is missing" if codes[row] < 0 else f"holds {quote(str(column.iloc[row]))}"
        raise InputError(
            f"Column {quote(str(column.name))} {found} on {locate(row)}, but a column of that name numbers the chains "
            "or draws. Correct or remove the row; if the column is an input, rename it."
        )
    return column.astype(str) if mostly_text else pd.Series(numbers)


def _restarts(counter: Floats) -> bool:
    """Whether a counter runs 1, 2, 3, 1, 2, 3, as it does in chains stacked without a chain column."""
    falls = np.flatnonzero(np.diff(counter) <= 0) + 1
    return bool(falls.size and (counter[falls] == counter[0]).all() and (np.diff(falls, prepend=0) > 1).all())


def _require_one_row_per_draw(keys: Floats, values: Floats, order: Ints, locate: Callable[[int], str]) -> None:
    """Resampling repeats whole rows, which is fine. Different values under one label are not."""
    repeats = np.flatnonzero((keys[1:] == keys[:-1]).all(axis=1))
    clashes = repeats[(values[order[repeats]] != values[order[repeats + 1]]).any(axis=1)]
    if clashes.size:
        first, second = order[clashes[0] : clashes[0] + 2]
        raise InputError(
            f"The same chain and draw has different values on {locate(int(first))} and {locate(int(second))}. "
            "If the table is in long form, call the columns of names and numbers `variable` and `value`, or pivot it. "
            "If it joins several runs, give each its own number in a `chain` column."
        )
