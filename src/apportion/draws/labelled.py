"""Flattening xarray and ArviZ objects into a table."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from apportion.draws.roles import is_label
from apportion.draws.table import ChooseColumns, Table, divergence_notes, require_room
from apportion.errors import InputError
from apportion.names import list_names


def flatten_posterior(inputs: Any, source: str, choose: ChooseColumns, group: str = "posterior") -> Table:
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
    elements = {name: _element_names(name, variable, len(axes)) for name, variable in variables.items()}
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
    return Table(source, pd.concat([labels[used], *blocks], axis=1), roles, locate, tuple(notes))


def _element_names(name: str, variable: xr.DataArray, axes: int) -> list[str]:
    elements = product(*(variable.get_index(dim).astype(str) for dim in variable.dims[axes:]))
    return [f"{name}[{','.join(element)}]" if element else name for element in elements]


def _groups(inputs: Any) -> list[str]:
    if isinstance(inputs, xr.DataArray | xr.Dataset):
        return []
    return list(inputs.children if isinstance(inputs, xr.DataTree) else inputs.groups())


def _dataset(inputs: Any, source: str, group: str) -> xr.Dataset:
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
