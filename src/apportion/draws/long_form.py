"""Tables with a row for each value, as tidybayes, ggmcmc, `melt` and people make them."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from apportion.arrays import Ints
from apportion.draws.roles import is_label, roles_by_name
from apportion.draws.tables import ChooseColumns, Table, require_room
from apportion.errors import InputError
from apportion.names import list_names, quote

MOST_COLUMNS = 30  # A wider table is long only if its names say so.
_NAMES = ("variable", "parameter", "param")
_VAGUE_NAMES = ("name", "term", "key")  # These could also be a categorical input.
_FEWEST_DRAWS, _FEWEST_UNNAMED_DRAWS = 3, 20
_LEAST_FILLED = 0.9  # The share of rows whose index comes in this share of the draws. The gaps are then reported.


def long_columns(names: Sequence[str]) -> tuple[str, str] | None:
    """The columns that hold the variables' names and their values, if the names say that the table is in long form."""
    plain = {name.lower().removeprefix("."): name for name in names}
    counted = {"chain", "counter", "counter?"} & set(roles_by_name(names).values()) if "value" in plain else None
    variable = next((plain[name] for name in _NAMES + _VAGUE_NAMES * bool(counted) if name in plain), None)
    return (variable, plain["value"]) if variable and "value" in plain else None


def widen(source: str, frame: pd.DataFrame, locate: Callable[[int], str], choose: ChooseColumns) -> Table | None:
    """The table with one row per draw, or None if neither its names nor its shape are those of the long form.

    A column that is constant within each draw stays a column. Of the others, some are indices, as the `i` of
    `theta[i]` is, and the rest hold the values.
    """
    if not frame.columns.is_unique or frame.empty:
        return None
    named = long_columns(list(frame.columns))
    named = named if named and not _is_numeric(frame[named[0]]) else None
    if not (named or frame.shape[1] <= MOST_COLUMNS) or not (keys := _keys(source, frame, named)):
        return None
    for name in (*keys, named[0]) if named else ():
        if (missing := frame[name].isna()).any():
            raise InputError(f"Column {quote(name)} is missing on {locate(int(missing.argmax()))}. Correct that row.")
    draws = _groups(frame, keys)
    firsts = np.unique(draws, return_index=True)[1]
    if not named and not _FEWEST_DRAWS <= len(firsts) <= len(frame) / (2 * _LEAST_FILLED):
        return None
    roles = roles_by_name(list(frame.columns))
    others = [name for name in frame.columns if name not in (*keys, *(named or ())) and roles.get(name) != "row name"]
    varying = [name for name in others if not _follows(_groups(frame, [name]), draws)]
    indices = [named[0], *varying] if named else _indices(frame, draws, varying, is_counted=keys[-1] in roles)
    if not indices:
        return None
    elements = _groups(frame, indices)
    values = [named[1]] if named else [name for name in varying if not _follows(_groups(frame, [name]), elements)]
    named_by = list(frame[indices].iloc[np.unique(elements, return_index=True)[1]].itertuples(index=False))
    names = {value: [_element_name(*([] if named else [value]), *parts) for parts in named_by] for value in values}
    if len(firsts) * len(named_by) > 2 * len(frame) and len(indices) > 1:
        raise InputError(
            f"{source} is in long form, and {list_names(indices[1:])} cannot be the indices of its variables, as most "
            "draws would then lack a value. Remove the columns that do not say which draw or variable a row is."
        )
    require_room(source, len(firsts), len(named_by) * len(values))
    if (again := pd.Index(draws * len(named_by) + elements).duplicated()).any():
        row = int(again.argmax())
        raise InputError(
            f"The same draw has a second value of {quote(names[values[0]][elements[row]])} on {locate(row)}. "
            "If the table joins several runs, give each its own number in a `chain` column."
        )
    rows = np.full((len(firsts), len(named_by)), -1)
    rows[draws, elements] = np.arange(len(frame))
    shared = frame[[*keys, *(name for name in others if name not in varying)]].iloc[firsts].reset_index(drop=True)
    shared = shared.rename(columns={name: "draw" for name in keys if not is_label(name)})
    try:
        chosen = choose([*shared.columns, *(name for own in names.values() for name in own)], source)
    except InputError:
        if named:
            raise
        return None  # The selection may name an index, as a categorical input.
    wanted = {*chosen.numbers, *chosen.texts}
    columns = {
        name: frame[value].array.take(own, allow_fill=True)
        for value in values
        for name, own in zip(names[value], rows.T, strict=True)
        if name in wanted
    }
    note = f"Turned the long form into one row for each {list_names(keys)}, with names from {list_names(indices)}."
    wide = pd.concat([shared, pd.DataFrame(columns)], axis=1)
    return Table(source, wide, chosen, lambda row: f"the draw that starts on {locate(int(firsts[row]))}", (note,))


def _keys(source: str, frame: pd.DataFrame, named: tuple[str, str] | None) -> list[str]:
    """The columns that say which draw a row belongs to. R's packages write NA throughout those that do not apply."""
    roles = {name: role for name, role in roles_by_name(list(frame.columns)).items() if frame[name].notna().any()}
    keys = [name for name, role in roles.items() if role in ("chain", "counter")]
    if "counter" in roles.values():
        return keys
    counters = [name for name, role in roles.items() if role == "counter?"]
    # A column that never repeats numbers the rows, not the draws.
    if counter := next((name for name in counters if not frame[name].is_unique), None) or next(
        (name for name in frame.columns if name not in keys and _numbers_draws(frame[name])), None
    ):
        return [*keys, counter]
    if named:
        raise InputError(
            f"{source} has the columns {list_names(named)} of the long form, but none that says which "
            "values belong to one draw. Add a `draw` column or, if these two are inputs, rename them."
        )
    return []


def _numbers_draws(column: pd.Series) -> bool:
    """Whether it holds 1, 2, 3, ... or 0, 1, 2, ..., each several times."""
    if not _is_numeric(column) or (column.iloc[:5] % 1 != 0).any():
        return False
    levels = np.unique(column.to_numpy(float, na_value=np.nan))
    return bool(
        _FEWEST_UNNAMED_DRAWS <= len(levels) < len(column) and levels[0] in (0, 1) and (np.diff(levels) == 1).all()
    )


def _indices(frame: pd.DataFrame, draws: Ints, varying: list[str], *, is_counted: bool) -> list[str]:
    """The columns whose combinations come once in every draw, if there are such and they leave some values."""
    indices: list[str] = []
    numeric = [name for name in varying if _is_numeric(frame[name])]
    for name in sorted(varying, key=numeric.__contains__):
        elements = _groups(frame, [*indices, name])
        met = np.unique(draws * len(frame) + elements)
        if np.mean(np.bincount(met % len(frame))[elements] >= _LEAST_FILLED * (draws.max() + 1)) >= _LEAST_FILLED:
            indices.append(name)
            if len(met) == len(frame):
                # Without a counter's name, a grid of numbers is more likely a factorial design.
                is_long = is_counted or indices[0] not in numeric
                has_values = any(not _follows(_groups(frame, [other]), elements) for other in varying)
                return indices if is_long and has_values else []
    return []


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _follows(codes: Ints, groups: Ints) -> bool:
    return bool((codes == codes[np.unique(groups, return_index=True)[1]][groups]).all())


def _groups(frame: pd.DataFrame, names: list[str]) -> Ints:
    return frame.groupby(names, sort=False, dropna=False, observed=True).ngroup().to_numpy()


def _element_name(variable: object, *indices: str | float) -> str:
    given = [f"{index:.15g}" if isinstance(index, float) else str(index) for index in indices if pd.notna(index)]
    return f"{variable}[{','.join(given)}]" if given else str(variable)
