"""Inputs that depend on each other because they are built from shared drivers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, final

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.draws import Draws
from apportion.draws.draws import coded
from apportion.errors import InputError
from apportion.joints.joint import SAMPLE_ROWS, Implied, own_draws, supported
from apportion.joints.rejection import Generator
from apportion.joints.sampler import Sampler
from apportion.joints.scales import has_atoms
from apportion.joints.stated.blocks import as_block
from apportion.names import list_names, require_unique
from apportion.randomness import stream

_HOW = "It is given a DataFrame of the drivers, and must return a dict or a DataFrame with a column for each input"
_MOST_LABELS = 1_000


@final
class Driven(Implied):
    """Inputs built from shared drivers, such as organ volume and blood flow from body weight.

    ```python
    Driven(
        {"weight": lognormal(median=70, cv=0.2), "a": lognormal(median=1, cv=0.1), "b": lognormal(median=1, cv=0.1)},
        lambda x: {"volume": 0.026 * x.weight * x.a, "flow": 3.5 * x.weight**0.75 * x.b},
    )
    ```

    Args:
        drivers: a joint distribution, a mapping of independent marginals, or draws. All randomness comes from these.
        build: takes a DataFrame of the drivers and returns the inputs, as a dict or a DataFrame, row by row. A driver
            is an input only if it is returned too.
    """

    def __init__(self, drivers: Any, build: Callable[[pd.DataFrame], Any]) -> None:
        self.drivers, self.build = as_block(drivers), build
        self.parts = (self.drivers,)
        rows = self.drivers.sample(SAMPLE_ROWS, stream(0, "drivers"))
        built = self._built(rows)
        self.names = tuple(built.columns)
        self.categories = {name: _labels(built[name]) for name in self.names if built[name].dtype.kind not in "iuf"}
        values = self._coded(built, rows)
        again = self._inputs(rows.iloc[100:200].reset_index(drop=True))
        changed = ~np.isclose(again, values[100:200], rtol=1e-6, atol=1e-9 * np.ptp(values, axis=0)).all(axis=0)
        if changed.any():
            raise InputError(
                f"`build` gave other values of {list_names(list(np.array(self.names)[changed]))} for the same drivers. "
                "Each row must follow from its own drivers alone: state any random term as one more driver."
            )
        self.discrete = tuple(name for name, column in zip(self.names, values.T, strict=True) if has_atoms(column))

    @cached_property
    def sampler(self) -> Sampler:
        source = supported(self.drivers)
        return Generator(
            lambda noise: self._inputs(self.drivers.frame(source.generate(noise))), len(self.names), source.noise_size
        )

    @property
    def description(self) -> str:
        return f"a function of the drivers {list_names(self.drivers.names)}"

    @property
    def obstacle(self) -> str:
        return "inputs built from drivers"

    def draws(self) -> Draws | None:
        if (draws := own_draws(self.drivers)) is None:
            return None
        return replace(draws, names=self.names, values=self._inputs(draws.to_frame()), categories=self.categories)

    def _inputs(self, drivers: pd.DataFrame) -> Floats:
        return self._coded(self._built(drivers), drivers)

    def _built(self, drivers: pd.DataFrame) -> pd.DataFrame:
        try:
            with np.errstate(all="ignore"):
                columns = self.build(drivers.copy())
        except Exception as error:
            raise InputError(f"`build` raised {type(error).__name__}: {error}. {_HOW}.") from error
        if not isinstance(columns, Mapping | pd.DataFrame) or not len(columns):
            raise InputError(f"`build` returned a {type(columns).__name__} that names no inputs. {_HOW}.")
        require_unique(map(str, columns), "what `build` returns")
        arrays = {str(name): np.asarray(column) for name, column in columns.items()}
        for name, column in arrays.items():
            if column.shape not in ((), (len(drivers),)):
                raise InputError(f"`build` gave `{name}` the shape {column.shape} for {len(drivers):,} rows. {_HOW}.")
        return pd.DataFrame(arrays, index=drivers.index)

    def _coded(self, built: pd.DataFrame, drivers: pd.DataFrame) -> Floats:
        values = coded(built, self.names, self.categories)
        for row, column in np.argwhere(~np.isfinite(values))[:1]:
            at = ", ".join(f"{name} = {value}" for name, value in drivers.iloc[row, :8].items())
            raise InputError(
                f"`build` gave `{self.names[column]}` no finite value at {at}. Truncate the drivers, or correct it."
            )
        return values


def _labels(column: pd.Series) -> tuple[Any, ...]:
    labels = column.drop_duplicates().tolist()
    if len(labels) > _MOST_LABELS or not all(isinstance(label, str | bool) for label in labels):
        raise InputError(f"`build` must give `{column.name}` real numbers, or at most {_MOST_LABELS:,} text labels.")
    return tuple(labels)
