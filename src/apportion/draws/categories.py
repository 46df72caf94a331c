"""Categorical inputs are numbered from 0 in arrays, and have their labels back wherever a user sees them."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.errors import InputError

Categories: TypeAlias = Mapping[str, Sequence[str | int | float | bool]]


def labelled(values: Floats, names: Sequence[str], categories: Categories) -> pd.DataFrame:
    """Rows as a user or a model is given them."""
    frame = pd.DataFrame(values, columns=list(names), copy=False)
    for name, labels in categories.items():
        frame[name] = pd.Series(list(labels)).take(frame[name].to_numpy().astype(int)).to_numpy()
    return frame


def coded(frame: pd.DataFrame, names: Sequence[str], categories: Categories) -> Floats:
    """The inverse of `labelled`."""
    codes = {name: pd.Index(labels).get_indexer(pd.Index(frame[name])) for name, labels in categories.items()}
    for name, column in codes.items():
        if (column < 0).any():
            unknown = frame[name].iloc[int(np.argmin(column))]
            raise InputError(f"`{name}` has no category {unknown!r}. Choose from: {list(categories[name])}.")
    return frame[list(names)].assign(**codes).to_numpy(float)
