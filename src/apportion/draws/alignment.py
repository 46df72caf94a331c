"""Matching outputs that were computed elsewhere to draws, whose rows reading may have sorted or dropped."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Ints
from apportion.draws.convert import flatten_posterior
from apportion.draws.draws import Draws
from apportion.draws.roles import Roles, is_label
from apportion.errors import InputError
from apportion.names import list_names

_DECISIVE = 5.0  # Standard errors by which one order must fit better than every other.
_JUDGED_OUTPUTS, _JUDGED_ROWS = 5, 20_000


def split_labels(outputs: Any, draws: Draws) -> tuple[Any, pd.DataFrame]:
    """The outputs without the columns, index levels or coordinates that label their rows, and those labels."""
    if isinstance(outputs, Draws):
        frame = outputs.to_frame()
        if outputs.origin is None:
            return frame, pd.DataFrame()
        rows = np.arange(len(frame)) if outputs.source_rows is None else outputs.source_rows
        return frame.set_axis(outputs.origin.index[rows]), outputs.origin.labels.loc[rows]
    if {"draw", "sample"} & set(getattr(outputs, "dims", ())):
        named = outputs if getattr(outputs, "name", "") not in (None, *draws.names) else outputs.rename("y")
        outputs = flatten_posterior(named, "`outputs`", _every_column, keyed=True).frame
    if not isinstance(outputs, pd.Series | pd.DataFrame):
        return outputs, pd.DataFrame()
    own = {_plain(name) for name in draws.origin.labels} if draws.origin else set()
    levels, columns = (
        [name for name in names if isinstance(name, str) and (is_label(name) or _plain(name) in own)]
        for names in (outputs.index.names, getattr(outputs, "columns", ()))
    )
    labels = {name: np.asarray(outputs[name]) for name in columns}
    labels |= {name: np.asarray(outputs.index.get_level_values(name)) for name in levels}
    return outputs.drop(columns=columns) if columns else outputs, pd.DataFrame(labels)


def _every_column(names: Sequence[str], source: str) -> Roles:
    return Roles(tuple(names), None, (), None, ())


def _plain(label: object) -> str:
    return re.sub(r"[\W_]", "", str(label).lower())


def row_index(outputs: Any, otherwise: int) -> pd.Index:
    """The labels of the outputs' rows: a pandas object's own, or else their positions."""
    parts = list(outputs.values()) if isinstance(outputs, Mapping) else [outputs]
    if indexes := [part.index for part in parts if isinstance(part, pd.Series | pd.DataFrame)]:
        return indexes[0]
    try:
        return pd.RangeIndex(len(parts[0]))
    except (TypeError, IndexError):
        return pd.RangeIndex(otherwise)


def output_rows(draws: Draws, values: Floats, index: pd.Index, labels: pd.DataFrame, *, unread: bool) -> Ints:
    """The row of `values` that belongs to each draw.

    Args:
        unread: Whether the user gave the table itself, and so has never seen the order of `draws`.
    """
    own = np.arange(len(draws))
    moved = own if draws.source_rows is None else draws.source_rows
    source = draws.origin.index if draws.origin else pd.RangeIndex(int(moved.max()) + 1)
    if draws.origin and (rows := _by_labels(draws.origin.labels.loc[moved], labels)) is not None:
        return rows
    is_positional = index.equals(pd.RangeIndex(len(index))) or not index.is_unique
    if not is_positional and index.equals(source):
        return moved
    if not is_positional and index.equals(source[moved]):
        return own
    # Outputs may follow the table that was read or the draws, by position or by label.
    orders = [moved] * (is_positional and len(index) == len(source))
    orders += [own] * (is_positional and len(index) == len(own) and not unread)
    if labels.shape[1] == 1 and len(index) == len(source) and labels.iloc[:, 0].is_unique:
        orders.append(np.argsort(pd.to_numeric(labels.iloc[:, 0], errors="coerce").to_numpy(), kind="stable")[moved])
    if index.is_unique and (not is_positional or len(index) == len(source)):
        wanted = [source[moved]] * source.is_unique + [pd.Index(own)] * (len(index) == len(own) and not unread)
        orders += [rows for part in wanted if ((rows := index.get_indexer(part)) >= 0).all()]
    if not orders:
        if len(index) in (len(own), len(source)) and not is_positional:
            raise InputError("The index of `outputs` is not that of the draws, so the two cannot be matched. Keep it.")
        read = f"{len(source):,} rows in the draws' table" if unread else f"{len(own):,} draws"
        rows_read = f", from a table of {len(source):,} rows" if len(source) != len(own) and not unread else ""
        raise InputError(f"`outputs` has {len(index):,} rows, and there are {read}{rows_read}. Give one for each.")
    orders = list({rows.tobytes(): rows for rows in (np.asarray(rows, np.intp) for rows in orders)}.values())
    return orders[0] if len(orders) == 1 else _best_fitting(draws, values, orders)


def _by_labels(own: pd.DataFrame, given: pd.DataFrame) -> Ints | None:
    """By the columns of chains and draws that both have, if those tell the rows apart."""
    own, given = own.rename(columns=_plain), given.rename(columns=_plain)
    if own.shape[1] == given.shape[1] == 1 and "chain" not in (*own, *given):
        given = given.set_axis(own.columns, axis=1)
    if not (shared := [str(name) for name in own if name in given and own[name].notna().all()]):
        return None
    wanted, offered = (
        pd.MultiIndex.from_frame(table[shared].astype(str).replace(r"\.0$", "", regex=True)) for table in (own, given)
    )
    if not offered.is_unique:
        return None
    if ((rows := offered.get_indexer(wanted)) < 0).any():
        raise InputError(
            f"`outputs` has no row for {(rows < 0).sum():,} of the draws, such as {list_names(shared)} "
            f"{', '.join(map(str, wanted[int(rows.argmin())]))}. Give outputs at every draw, under the same labels."
        )
    return rows


def _best_fitting(draws: Draws, values: Floats, orders: list[Ints]) -> Ints:
    """Outputs in a wrong order have nothing to do with the inputs, which a regression on ranks shows."""
    used = np.unique(np.linspace(0, len(draws) - 1, _JUDGED_ROWS).astype(int))
    ranks = pd.DataFrame(draws.values[used]).rank(pct=True).to_numpy() - 0.5
    basis = np.linalg.qr(np.column_stack([np.ones(len(used)), ranks, ranks**2]))[0]
    outputs = pd.DataFrame(values[:, np.unique(np.linspace(0, values.shape[1] - 1, _JUDGED_OUTPUTS).astype(int))])
    # An interaction leaves the mean alone, but shows in the spread.
    targets = pd.concat([outputs, (outputs - outputs.median()).abs()], axis=1).rank(pct=True).fillna(0.5).to_numpy()
    if not np.ptp(targets, axis=0).any():
        return orders[0]
    errors = [((part := targets[rows[used]]) - basis @ (basis.T @ part)) ** 2 for rows in orders]
    best = int(np.argmin([error.sum() for error in errors]))
    gains = [error - errors[best] for place, error in enumerate(errors) if place != best]
    if all((gain.mean(axis=0) * np.sqrt(len(used)) > _DECISIVE * gain.std(axis=0)).any() for gain in gains):
        return orders[best]
    raise InputError(
        "The draws are not in the order of the table they came from, and nothing shows which order `outputs` has. "
        "Name the outputs' columns in that table, as in `outputs='y'`, or give them its chain and draw columns. "
        "Outputs in the order of `draws.to_frame()` can be passed as `pd.Series(y, index=draws.source_rows)`."
    )
