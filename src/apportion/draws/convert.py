"""Turning the objects that users hold draws in into `Draws`: frames, mappings, arrays, xarray and ArviZ."""

import os
import re
from collections.abc import Hashable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from apportion.coordinates import Variable
from apportion.draws.assemble import assemble, require_burn_in
from apportion.draws.draws import Draws
from apportion.draws.long_form import widen
from apportion.draws.roles import Weights, assign_roles, is_label
from apportion.draws.tables import ChooseColumns, Table, divergence_notes, require_room
from apportion.errors import InputError
from apportion.names import Patterns, list_names, numbered_names, quote

if TYPE_CHECKING:
    import xarray as xr


def as_draws(inputs: object, *, select: Patterns | None = None, weights: Weights = None, burn_in: float = 0) -> Draws:
    """Draws from a DataFrame, a mapping of columns, an array, an xarray or ArviZ object, or a calibration.

    An array has shape (draw, input) or (chain, draw, input), and its inputs are named x1, x2, ...
    Columns and index levels named chain, draw or iteration put the rows in order, and are never inputs.

    Args:
        inputs: The object that holds the draws.
        select: The columns to keep (see `match_names`). By default, all but the labels and the sampler's own.
        weights: The column that holds the draws' weights, where its name does not say so. False for none.
        burn_in: How many draws to drop from the start of each chain or, if below 1, what share of them.
    """
    require_burn_in(burn_in)
    if (converged := getattr(type(inputs), "as_inputs", None)) is not None:  # a calibration
        inputs = converged(inputs)[0]
    if isinstance(inputs, Draws):
        if weights or burn_in:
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
        return flatten_posterior(inputs, source, choose)
    frame = _as_frame(inputs, source)
    row_labels = frame.index
    frame = _with_label_columns(frame)

    def locate(row: int) -> str:
        label = row_labels[row : row + 1].tolist()[0]
        place = f"row {row}" if str(label) == str(row) else f"row {row} (index {label})"
        return f"{place} of {file}" if file else place

    wide = widen(source, frame, locate, choose)
    return wide or Table(source, frame, choose(list(frame.columns), source), locate, index=row_labels)


def _as_frame(inputs: Any, source: str) -> pd.DataFrame:
    if isinstance(inputs, pd.DataFrame | pd.Series):
        return pd.DataFrame(inputs)
    if isinstance(inputs, Mapping):
        if any(hasattr(column, "ppf") for column in inputs.values()):
            raise InputError("These are marginal distributions, not draws. Join them with `Copula(marginals)`.")
        return mapping_frame(inputs, source)
    if hasattr(inputs, "columns"):  # Polars and the like, whose names an array would lose.
        return mapping_frame({name: inputs[name] for name in getattr(inputs, "column_names", inputs.columns)}, source)
    return _array_frame(inputs, source)


def mapping_frame(variables: Mapping[Any, Any], source: str, first: int = 0) -> pd.DataFrame:
    """Each variable has the axes (draw, ...) or, as NumPyro groups them, (chain, draw, ...).

    The indices in the names of elements start at `first`.
    """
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
            full_name = f"{name}[{','.join(str(index + first) for index in element)}]" if element else name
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


def flatten_posterior(
    inputs: Any, source: str, choose: ChooseColumns, group: str = "posterior", *, keyed: bool = False
) -> Table:
    """A column for each element of each variable. Only the variables that are chosen are loaded."""
    dataset = _dataset(inputs, source, group)
    # `arviz.extract` stacks chain and draw into `sample`.
    axes = [axis for axis in ("chain", "draw") if axis in dataset.dims] if "draw" in dataset.dims else ["sample"]
    if axes[0] not in dataset.dims:
        found = list_names([str(dim) for dim in dataset.dims]) or "none"
        raise InputError(
            f"The draws need a dimension named `draw` or `sample`, but {source} has {found}. Name it with `.rename`."
        )
    variables = {str(name): part.transpose(*axes, ...) for name, part in dataset.items() if set(axes) <= set(part.dims)}
    require_room(source, int(np.prod([dataset.sizes[axis] for axis in axes])), 1)
    indexes = [dataset.get_index(axis) for axis in axes]
    index = pd.MultiIndex.from_product(indexes, names=axes) if len(axes) > 1 else indexes[0]
    labels = index.to_frame(index=False)
    shapes = tuple(Variable.of(name, variable, axes) for name, variable in variables.items())
    elements = {shape.name: shape.columns(keyed=keyed) for shape in shapes}
    used = [name for name in labels if is_label(str(name))]
    roles = choose([*map(str, used), *(element for own in elements.values() for element in own)], source)
    wanted = {*roles.numbers, *roles.labels}
    elements = {name: own for name, own in elements.items() if not wanted.isdisjoint(own)}
    require_room(source, len(index), sum(map(len, elements.values())))
    blocks = [
        pd.DataFrame(variables[name].to_numpy().reshape(len(index), len(own)), columns=own, copy=False)
        for name, own in elements.items()
    ]

    def locate(row: int) -> str:
        return f"{', '.join(f'{axis} {label}' for axis, label in labels.iloc[row].items())} of {source}"

    groups, notes = _groups(inputs), []
    if others := [name for name in groups if name != group]:
        notes.append(f"Read the group `{group}`, and not {list_names(others)}.")
    if fixed := [str(name) for name in dataset.data_vars if name not in variables]:
        notes.append(f"Left out the variables that have no value per draw: {list_names(fixed)}.")
    if group == "posterior" and "sample_stats" in groups and "diverging" in inputs["sample_stats"]:
        notes += divergence_notes(source, inputs["sample_stats"]["diverging"].to_numpy())
    return Table(source, pd.concat([labels[used], *blocks], axis=1), roles, locate, tuple(notes), variables=shapes)


def from_other_groups(inputs: Any, patterns: Sequence[str]) -> "xr.Dataset | None":
    """The variables of a fit that `patterns` name, if any lies outside its posterior.

    `posterior_predictive/y` names the group too. Otherwise the first group that has the variable is taken.
    """
    groups = _groups(inputs) if hasattr(inputs, "dims") or callable(getattr(inputs, "groups", None)) else []
    if isinstance(inputs, pd.DataFrame) or "posterior" not in groups:
        return None
    usual = [group for group in ("posterior", "posterior_predictive", "predictions") if group in groups]
    found: dict[Hashable, tuple[str, Any]] = {}
    for pattern in (part.strip() for text in patterns for part in text.split(",")):
        group, _, wanted = pattern.replace("[", "[[]").rpartition("/")  # square brackets are literal
        # Draws from the prior are not at the posterior's, and data have no draws.
        for own in [group] * (group in groups) or [
            *usual,
            *(own for own in groups if not re.search("prior|warmup", own)),
        ]:
            arrays = _dataset(inputs, "the fit", own).items()
            if matches := {
                name: (own, array) for name, array in arrays if fnmatchcase(str(name), wanted) and "draw" in array.dims
            }:
                found |= matches
                break
        else:
            return None
    if all(own == "posterior" for own, _ in found.values()):
        return None
    import xarray as xr

    return xr.Dataset({name: array for name, (_, array) in found.items()})


def _groups(inputs: Any) -> list[str]:
    import xarray as xr

    if isinstance(inputs, xr.DataArray | xr.Dataset):
        return []
    return list(inputs.children if isinstance(inputs, xr.DataTree) else inputs.groups())


def _dataset(inputs: Any, source: str, group: str) -> "xr.Dataset":
    import xarray as xr

    if isinstance(inputs, xr.DataArray):
        return inputs.to_dataset(name="x" if inputs.name is None else inputs.name)
    if isinstance(inputs, xr.Dataset):
        return inputs
    groups = _groups(inputs)
    if group in groups:
        return _dataset(inputs[group], source, "posterior")
    if isinstance(inputs, xr.DataTree) and group == "posterior" and (inputs.data_vars or not groups):
        return inputs.to_dataset()
    raise InputError(
        f"There is no `{group}` group, only {list_names(groups) or 'an empty object'}, in {source}. To analyse another "
        "group, pass that group itself or, for a file, name it with `part=`."
    )
