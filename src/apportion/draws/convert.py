"""Turning the objects that users hold draws in into `Draws`."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from apportion.draws.assemble import assemble, require_burn_in
from apportion.draws.draws import Draws
from apportion.draws.long_form import widen
from apportion.draws.roles import assign_roles, is_label
from apportion.draws.table import ChooseColumns, Table
from apportion.errors import InputError
from apportion.names import Patterns, numbered_names, quote


def as_draws(
    inputs: object, *, select: Patterns | None = None, weights: str | None = None, burn_in: float = 0
) -> Draws:
    """Draws from a DataFrame, a mapping of columns, an array, an xarray or ArviZ object, or a calibration.

    An array has shape (draw, input) or (chain, draw, input), and its inputs are named x1, x2, ...
    Columns and index levels named chain, draw or iteration put the rows in order, and are never inputs.

    Args:
        inputs: The object that holds the draws.
        select: The columns to keep (see `match_names`). By default, all but the labels and the sampler's own.
        weights: The name of a column that holds the draws' weights.
        burn_in: How many draws to drop from the start of each chain or, if below 1, what share of them.
    """
    require_burn_in(burn_in)
    if (converged := getattr(type(inputs), "as_inputs", None)) is not None:  # a calibration
        inputs = converged(inputs)[0]
    if isinstance(inputs, Draws):
        if weights is not None or burn_in:
            raise InputError("These are already `Draws`. Pass `weights=` and `burn_in=` where they are first read.")
        return inputs if select is None else inputs.select(select)
    if isinstance(inputs, str | os.PathLike):
        raise InputError(f"{quote(str(inputs))} is a path, not draws. Read the file first with `read_draws(path)`.")
    return assemble([as_table(inputs, None, partial(assign_roles, select=select, weights=weights))], burn_in)


def as_table(inputs: Any, file: str | None, choose: ChooseColumns) -> Table:
    """The table in an object, which was loaded from `file` if one is named."""
    source = file or "the table"
    # Judged without importing xarray, which takes time and which most users' draws do not need.
    is_labelled = hasattr(inputs, "dims") or callable(getattr(inputs, "groups", None))
    if is_labelled and not isinstance(inputs, pd.DataFrame | pd.Series):
        from apportion.draws.labelled import flatten_posterior

        return flatten_posterior(inputs, source, choose)
    frame = _as_frame(inputs, source)
    row_labels = frame.index
    frame = _with_label_columns(frame)

    def locate(row: int) -> str:
        label = row_labels[row : row + 1].tolist()[0]
        place = f"row {row}" if str(label) == str(row) else f"row {row} (index {label})"
        return f"{place} of {file}" if file else place

    return widen(source, frame, locate, choose) or Table(source, frame, choose(list(frame.columns), source), locate)


def _as_frame(inputs: Any, source: str) -> pd.DataFrame:
    if isinstance(inputs, pd.DataFrame | pd.Series):
        return pd.DataFrame(inputs)
    if isinstance(inputs, Mapping):
        if any(hasattr(column, "ppf") for column in inputs.values()):
            raise InputError("These are marginal distributions, not draws. Join them with `Copula(marginals)`.")
        return _mapping_frame(inputs, source)
    if hasattr(inputs, "columns"):  # Polars and the like, whose names an array would lose.
        return _mapping_frame({name: inputs[name] for name in getattr(inputs, "column_names", inputs.columns)}, source)
    return _array_frame(inputs, source)


def _mapping_frame(variables: Mapping[Any, Any], source: str) -> pd.DataFrame:
    """Each variable has the axes (draw, ...) or, as NumPyro groups them, (chain, draw, ...)."""
    arrays = {str(name): _array(values) for name, values in variables.items()}
    starts = {array.shape[:2] for array in arrays.values()}
    by_chain = len(starts) == 1 and all(len(start) == 2 and start[0] < start[1] for start in starts)
    axes = 2 if by_chain else 1
    shapes = {array.shape[:axes]: name for name, array in arrays.items()}
    if len(shapes) > 1 or () in shapes:
        found = ", ".join(f"{quote(name)} has shape {arrays[name].shape}" for name in shapes.values())
        raise InputError(
            f"Each variable of {source} must have the axes (draw, ...), or each (chain, draw, ...), but {found}. "
            "Leave out those that are not draws; in an .npz file, `part=` names the one array to read."
        )
    columns = {}
    for name, array in arrays.items():
        for element in np.ndindex(array.shape[axes:]):
            full_name = f"{name}[{','.join(map(str, element))}]" if element else name
            columns[full_name] = array[(..., *element)].ravel()
    return pd.DataFrame(columns, index=_chains_and_draws(*starts.pop()) if by_chain else None)


def _chains_and_draws(chains: int, draws: int) -> pd.MultiIndex:
    return pd.MultiIndex.from_product([range(chains), range(draws)], names=["chain", "draw"])


def _array_frame(inputs: Any, source: str) -> pd.DataFrame:
    array = _array(inputs)
    if array.ndim in (1, 2):
        return pd.DataFrame(array)
    if array.ndim == 3:
        chains, draws, width = array.shape
        if chains > draws:
            raise InputError(
                f"An array has the axes (chain, draw, input), so {source} would be {chains:,} chains of "
                f"{draws:,} draws. "
                "If it is (step, walker, input), as emcee's is, swap the first two axes with `.swapaxes(0, 1)`."
            )
        return pd.DataFrame(array.reshape(chains * draws, width), index=_chains_and_draws(chains, draws))
    found = f"an array of shape {array.shape}" if array.ndim else f"an object of type {type(inputs).__name__}"
    raise InputError(
        "Draws must be a DataFrame, a mapping of columns, an xarray or ArviZ object, or an array of shape "
        f"(draw, input) or (chain, draw, input); {source} is {found}."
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
