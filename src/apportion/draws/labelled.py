"""Flattening xarray and ArviZ objects into a table."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from apportion.draws.names import list_names
from apportion.errors import InputError


def flatten_posterior(inputs: Any) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """A column for each element of each variable, indexed by chain and draw, and notes on what was left out."""
    dataset = _posterior(inputs)
    # `arviz.extract` stacks chain and draw into `sample`.
    axes = [axis for axis in ("chain", "draw") if axis in dataset.dims] if "draw" in dataset.dims else ["sample"]
    if axes[0] not in dataset.dims:
        found = list_names([str(dim) for dim in dataset.dims]) or "none"
        raise InputError(
            f"The draws need a dimension named `draw` or `sample`, but have {found}. Name it with `.rename`."
        )
    indexes = [dataset.get_index(axis) for axis in axes]
    index = pd.MultiIndex.from_product(indexes, names=axes) if len(axes) > 1 else indexes[0]

    blocks, fixed = [], []
    for name, variable in dataset.data_vars.items():
        if not set(axes) <= set(variable.dims):
            fixed.append(str(name))
            continue
        variable = variable.transpose(*axes, ...)
        elements = product(*(variable.get_index(dim).astype(str) for dim in variable.dims[len(axes) :]))
        names = [f"{name}[{','.join(element)}]" if element else str(name) for element in elements]
        blocks.append(pd.DataFrame(np.reshape(variable.to_numpy(), (len(index), len(names))), columns=names))
    frame = pd.concat(blocks, axis=1).set_axis(index) if blocks else pd.DataFrame()
    return frame, (f"Left out the variables that have no value per draw: {list_names(fixed)}.",) if fixed else ()


def _posterior(inputs: Any) -> xr.Dataset:
    if isinstance(inputs, xr.DataArray):
        return inputs.to_dataset(name="x" if inputs.name is None else inputs.name)
    if isinstance(inputs, xr.Dataset):
        return inputs
    groups = list(inputs.children if isinstance(inputs, xr.DataTree) else inputs.groups())
    if "posterior" in groups:
        return _posterior(inputs["posterior"])
    if isinstance(inputs, xr.DataTree) and (inputs.data_vars or not groups):
        return inputs.to_dataset()
    raise InputError(
        f"There is no `posterior` group, only {list_names(groups) or 'an empty object'}. "
        "To analyse another group, pass that group itself."
    )
