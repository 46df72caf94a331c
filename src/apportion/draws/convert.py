"""Turning the objects that users hold draws in into `Draws`."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from apportion.draws.assemble import assemble
from apportion.draws.draws import Draws
from apportion.draws.names import Patterns, numbered_names, quote
from apportion.draws.roles import assign_roles, is_label
from apportion.draws.table import Table
from apportion.errors import InputError

_SOURCE = "the table"


def as_draws(inputs: object, *, select: Patterns | None = None, weights: str | None = None) -> Draws:
    """Draws from a DataFrame, a mapping of columns, an array, or an xarray or ArviZ object.

    An array has shape (draw, input) or (chain, draw, input), and its inputs are named x1, x2, ...
    Columns and index levels named chain, draw or iteration put the rows in order, and are never inputs.

    Args:
        inputs: The object that holds the draws.
        select: The columns to keep (see `match_names`). By default, all but the labels and the sampler's own.
        weights: The name of a column that holds the draws' weights.
    """
    if isinstance(inputs, Draws):
        if weights is not None:
            raise InputError("These are already `Draws`. Pass `weights=` where they are first read.")
        return inputs if select is None else inputs.select(select)
    frame, notes = _as_frame(inputs)
    row_labels = frame.index
    frame = _with_label_columns(frame)

    def locate(row: int) -> str:
        label = row_labels[row : row + 1].tolist()[0]
        return f"row {row}" if str(label) == str(row) else f"row {row} (index {label})"

    roles = assign_roles(list(frame.columns), _SOURCE, select, weights)
    return assemble([Table(_SOURCE, frame, roles, locate, notes)])


def _as_frame(inputs: Any) -> tuple[pd.DataFrame, tuple[str, ...]]:
    if isinstance(inputs, str | os.PathLike):
        raise InputError(f"{quote(str(inputs))} is a path, not draws. Read the file first with `read_draws(path)`.")
    if isinstance(inputs, pd.DataFrame | pd.Series):
        return pd.DataFrame(inputs), ()
    # Judged without importing xarray, which takes time and which most users' draws do not need.
    if hasattr(inputs, "dims") or callable(getattr(inputs, "groups", None)):
        from apportion.draws.labelled import flatten_posterior

        return flatten_posterior(inputs)
    if isinstance(inputs, Mapping):
        return _mapping_frame(inputs), ()
    if hasattr(inputs, "columns"):  # Polars and the like, whose names an array would lose.
        return _mapping_frame({name: inputs[name] for name in getattr(inputs, "column_names", inputs.columns)}), ()
    return _array_frame(inputs), ()


def _mapping_frame(columns: Mapping[Any, Any]) -> pd.DataFrame:
    arrays = {name: _array(column) for name, column in columns.items()}
    shapes = {array.shape: name for name, array in arrays.items()}
    if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
        found = ", ".join(f"{quote(str(name))} has shape {shape}" for shape, name in shapes.items())
        raise InputError(
            f"Each column must hold one number per draw, but {found}. "
            "For chains or vector variables, pass an xarray Dataset with dimensions `chain` and `draw`."
        )
    return pd.DataFrame(arrays)


def _array_frame(inputs: Any) -> pd.DataFrame:
    array = _array(inputs)
    if array.ndim in (1, 2):
        return pd.DataFrame(array)
    if array.ndim == 3:
        chains, draws, width = array.shape
        index = pd.MultiIndex.from_product([range(chains), range(draws)], names=["chain", "draw"])
        return pd.DataFrame(array.reshape(chains * draws, width), index=index)
    found = f"an array of shape {array.shape}" if array.ndim else f"an object of type {type(inputs).__name__}"
    raise InputError(
        "Draws must be a DataFrame, a mapping of columns, an xarray or ArviZ object, or an array of shape "
        f"(draw, input) or (chain, draw, input); got {found}."
    )


def _array(values: Any) -> np.ndarray:
    try:
        # A masked value must count as missing, not as whatever lies under the mask.
        return values.astype(float).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)
    except ValueError:
        raise InputError(
            "The rows or chains differ in length. For unequal chains, pass a DataFrame with a `chain` column."
        ) from None


def _with_label_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with text for column names, and with its chain and draw index levels as columns."""
    unnamed = frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    frame = frame.set_axis(numbered_names(frame.shape[1]) if unnamed else [str(name) for name in frame.columns], axis=1)
    levels = [name for name in frame.index.names if is_label(str(name)) and name not in frame.columns]
    labels = pd.DataFrame({name: frame.index.get_level_values(str(name)) for name in levels})
    return pd.concat([labels, frame.reset_index(drop=True)], axis=1) if levels else frame
