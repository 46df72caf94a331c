"""Labelled arrays as columns, and back.

An output's name holds its coordinates, as in `cases[scenario=lockdown,date=2020-03-01]`. So they pass unchanged through
workers, stored runs, external simulators and saved files.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from apportion.storage import Record
from apportion.wording import NUMBER

if TYPE_CHECKING:
    import xarray as xr

RUN = "run"

_UNNAMED = re.compile(r"(.*_)?dim_\d+")  # what xarray and ArviZ call a dimension that the user did not name
_ELEMENT = re.compile(r"([^\[]+)\[(.+)\]", re.DOTALL)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?")


class Variable(NamedTuple):
    """One draw's shape: the labels along each dimension."""

    name: str
    coords: Mapping[str, pd.Index]
    integer: bool = False

    @classmethod
    def of(cls, name: str, array: "xr.DataArray", along: Collection[str]) -> "Variable":
        """`along` are the dimensions of its draws or runs."""
        coords = {str(dim): array.get_index(dim) for dim in array.dims if dim not in along}
        return cls(name, coords, array.dtype.kind in "iu")

    def to_record(self) -> Record:
        """Labels that are neither numbers nor dates become text, since an archive holds no objects."""
        coords = {
            dim: index.astype(str).tolist() if (labels := index.to_numpy()).dtype == object else labels
            for dim, index in self.coords.items()
        }
        return {"name": self.name, "coords": coords, "integer": self.integer}

    @classmethod
    def from_record(cls, record: Record) -> "Variable":
        return cls(record["name"], {dim: pd.Index(own) for dim, own in record["coords"].items()}, record["integer"])

    def columns(self, *, keyed: bool = False) -> list[str]:
        """A name for each element. Those of outputs are `keyed` by their dimensions, if all of these have names."""
        keyed = keyed and not any(map(_UNNAMED.fullmatch, self.coords))
        labels = ([f"{dim}=" * keyed + label for label in index.astype(str)] for dim, index in self.coords.items())
        return [f"{self.name}[{','.join(element)}]" if element else self.name for element in product(*labels)]


def parse(name: str) -> tuple[str, dict[str, str]]:
    """The variable that a column belongs to, and its label along each dimension."""
    if not (match := _ELEMENT.fullmatch(name)):
        return name, {}
    if is_keyed(name):
        return match[1], dict(part.split("=", 1) for part in re.split(r",(?=[^,=]+=)", match[2]))
    return match[1], {f"{match[1]}_dim_{axis}": label for axis, label in enumerate(match[2].split(","))}


def is_keyed(name: str) -> bool:
    return bool(re.fullmatch(r"[^\[]+\[[^,=]+=.*\]", name, re.DOTALL))


def typed(labels: Iterable[str | None]) -> pd.Index:
    """As dates or numbers, if all that are given read as such."""
    index = pd.Index(list(labels), dtype=object)
    given = index.dropna().unique()
    if all(map(_DATE.fullmatch, given)):
        with suppress(ValueError):
            return pd.to_datetime(index, format="ISO8601")
    # A code such as 007 is not a number.
    numeric = all(re.fullmatch(f"-?{NUMBER}", label) and not re.match(r"0\d", label) for label in given)
    return pd.Index(pd.to_numeric(index.to_numpy())) if numeric else index


def coordinate_table(names: Sequence[str], taken: Collection[str] = ()) -> pd.DataFrame:
    """Each name's `variable` and its label along each named dimension; no columns if there are none.

    A column whose name is `taken` gets `output_` before it.
    """
    places = [parse(name) if is_keyed(name) else (parse(name)[0], {}) for name in names]
    dims = dict.fromkeys(dim for _, place in places for dim in place)
    columns = {"variable": pd.Index([variable for variable, _ in places])} if dims else {}
    for dim in dims:
        columns[f"output_{dim}" if dim in (*taken, "variable") else dim] = typed(place.get(dim) for _, place in places)
    return pd.DataFrame(columns).set_axis(list(names)) if dims else pd.DataFrame(index=list(names))


def variables_in(columns: Sequence[str], known: Sequence[Variable] = ()) -> list[Variable]:
    """The variables that these columns make: those `known`, and the rest by their names, such as `z[1]` and `z[2]`."""
    found = [variable for variable in known if not set(columns).isdisjoint(variable.columns())]
    covered, others = {name for variable in found for name in variable.columns()}, defaultdict(list)
    for name in columns:
        if name not in covered:
            others[parse(name)[0]].append((name, parse(name)[1]))
    for variable, members in others.items():
        dims = list(members[0][1])
        if any(list(place) != dims or is_keyed(name) for name, place in members):  # no array: each stands alone
            found += [Variable(name, {}) for name, _ in members]
        else:
            found.append(Variable(variable, {dim: _axis([place[dim] for _, place in members]) for dim in dims}))
    return found


def _axis(labels: Sequence[str]) -> pd.Index:
    index = typed(unique := list(dict.fromkeys(labels)))
    if index.astype(str).tolist() != unique:
        return pd.Index(unique)
    return index if index.dtype == object else index.sort_values()


def to_dataset(rows: pd.DataFrame, variables: Sequence[Variable]) -> "xr.Dataset":
    """Along `run`. Labels with no column are left out, and any other element that has none is NaN."""
    import xarray as xr

    arrays = {}
    for variable in variables:
        shape, columns = [len(index) for index in variable.coords.values()], variable.columns()
        values = rows.reindex(columns=columns).to_numpy().reshape(len(rows), *shape)
        array = xr.DataArray(values, {RUN: np.arange(len(rows)), **variable.coords}, (RUN, *variable.coords))
        for dim in variable.coords:
            array = array.dropna(dim, how="all")
        whole = variable.integer and not array.isnull().any()
        arrays[variable.name] = array.round().astype(int) if whole else array
    return xr.Dataset(dict(zip(arrays, xr.align(*arrays.values(), join="outer"), strict=True)))
