"""Tables with a row for each value, as tidybayes, ggmcmc and `melt` make them."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from apportion.arrays import Ints
from apportion.draws.roles import is_label, is_row_name
from apportion.draws.table import ChooseColumns, Table, require_room
from apportion.errors import InputError
from apportion.names import list_names, quote

_NAMES = ("variable", "parameter", "param")
_VAGUE_NAMES = ("name", "term", "key")  # These could also be a categorical input.
_OTHER_COUNTERS = ("sample", "sim", "simulation", "run", "replicate", "id", "index")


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
