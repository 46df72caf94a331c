"""Reading and checking the matrices that users state."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.errors import InputError
from apportion.joints.mixture import THINNEST
from apportion.names import list_names, numbered_names, require_unique

ROUNDING = 1e-9  # asymmetry or a negative eigenvalue, of correlations, that arithmetic alone can cause


def read_correlations(corr: Any, names: Sequence[str] | None, unlisted: float = 0.0) -> pd.DataFrame:
    """A symmetric, labelled matrix with NaN for unknown entries. Whether it is semidefinite is left open.

    Args:
        corr: a matrix, labelled or in the order of `names`; pairs, as {("a", "b"): 0.5}, {"a": {"b": 0.5}} or
            [("a", "b", 0.5)]; one number for two inputs; or an object whose `matrix` is one of these.
        names: the inputs; by default, those that `corr` names.
        unlisted: the value for pairs that `corr` leaves out.
    """
    corr = getattr(corr, "matrix", corr)
    if not (isinstance(corr, Real) or hasattr(corr, "__len__")):
        raise InputError(f'`corr` must be a matrix, or pairs such as {{("a", "b"): 0.5}}; got {corr!r}.')
    pairs, corr = _pairs(corr), labelled_square(corr, "corr")
    if names is None:
        named = [name for a, b, _ in pairs for name in (a, b)] if pairs is not None else getattr(corr, "columns", ())
        names = list(dict.fromkeys(named)) or numbered_names(2 if isinstance(corr, Real) else len(corr))
    if isinstance(corr, Real) and len(names) == 2:
        pairs = [(names[0], names[1], corr)]
    values = np.where(np.eye(len(names)), 1.0, unlisted)
    if pairs is not None:
        _fill(values, pairs, names)
    elif isinstance(corr, pd.DataFrame):
        shared = [name for name in names if name in corr.columns]
        if len(shared) < min(len(names), len(corr)):
            raise _no_input(next(label for label in corr.columns if label not in names), names)
        places = pd.Index(names).get_indexer(pd.Index(shared))
        values[np.ix_(places, places)] = as_array(corr.loc[shared, shared], "corr", (len(shared), len(shared)))
    else:
        values = as_array(corr, "corr", values.shape)
    _require_correlations(values, names)
    values = np.where(np.eye(len(names)), 1.0, (values + values.T).clip(-2, 2) / 2)
    return pd.DataFrame(values, index=list(names), columns=list(names))


def labelled_square(matrix: Any, name: str) -> Any:
    """A labelled matrix with the same text labels on both axes. Anything else is returned without labels."""
    if not isinstance(matrix, pd.DataFrame):
        return matrix
    sides = [list(map(str, axis)) for axis in matrix.axes if not isinstance(axis, pd.RangeIndex)]
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"`{name}` has {len(matrix)} rows and {matrix.shape[1]} columns. Put its labels in its index.")
    if not sides:
        return matrix.to_numpy()
    require_unique(sides[0], f"`{name}`")
    if lone := sorted(set(sides[0]) ^ set(sides[-1])):
        raise InputError(f"`{name}` has {list_names(lone)} among its rows or its columns only. Label both alike.")
    return pd.DataFrame(matrix.to_numpy(), index=sides[0], columns=sides[-1])


def as_array(values: Any, name: str, shape: tuple[int, ...]) -> Floats:
    try:
        numbers = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` must hold numbers only: {error}.") from error
    if numbers.shape != shape:
        raise InputError(f"`{name}` has shape {numbers.shape}, but {shape[0]} inputs need {shape}.")
    return numbers


def require_known(corr: pd.DataFrame) -> None:
    for a, b in np.argwhere(corr.isna().to_numpy())[:1]:
        raise InputError(
            f"The correlation of `{corr.index[a]}` and `{corr.index[b]}` is missing. "
            "Give it a number, or fill in unknown entries with complete_correlation."
        )


def require_symmetric(matrix: Floats, units: Floats | float, names: Sequence[str], name: str) -> None:
    uneven = (np.abs(matrix - matrix.T) > ROUNDING * units) | (np.isnan(matrix) != np.isnan(matrix.T))
    for a, b in np.argwhere(uneven)[:1]:
        raise InputError(
            f"`{name}` is not symmetric: it gives `{names[a]}` and `{names[b]}` both {matrix[a, b]:g} and "
            f"{matrix[b, a]:g}. Fill in both triangles alike."
        )


def contradiction(correlations: Floats, names: Sequence[str]) -> str:
    """A clause that names a few inputs whose correlations cannot hold together, or "" if all can."""
    values, vectors = np.linalg.eigh(correlations)
    if values[0] >= -ROUNDING:
        return ""

    def conflict(among: Sequence[int]) -> bool:
        return np.linalg.eigvalsh(correlations[np.ix_(among, among)])[0] < -ROUNDING

    ranked, count = list(np.argsort(-np.abs(vectors[:, 0]))), 2
    while count < len(ranked) and not conflict(ranked[:count]):
        count *= 2
    involved = ranked[:count]
    for j in reversed(ranked[:count] if count <= 64 else []):
        if conflict(rest := [k for k in involved if k != j]):
            involved = rest
    listed = list_names([names[j] for j in sorted(involved)])
    return f"the correlations of {listed} contradict each other (eigenvalue {values[0]:.3g})"


def root(correlations: Floats) -> Floats:
    """A square root of a semidefinite matrix, in which exact relations keep a spread that rounding removes."""
    values, vectors = np.linalg.eigh(correlations)
    exact = values < len(values) * np.finfo(float).eps * values[-1]
    return vectors * np.sqrt(np.where(exact, THINNEST**2, values))


def _pairs(corr: Any) -> list[tuple[str, str, Any]] | None:
    entries: list[Any] = []
    if isinstance(corr, Mapping):
        for key, value in corr.items():
            if isinstance(value, Mapping):
                entries += [(key, other, own) for other, own in value.items()]
            else:
                entries.append((*key, value) if isinstance(key, tuple) else (key, value))
    elif isinstance(corr, list | tuple) and all(
        isinstance(entry, list | tuple) and entry and isinstance(entry[0], str) for entry in corr
    ):
        entries = list(corr)
    else:
        return None
    for entry in entries:
        if len(entry) != 3 or not isinstance(entry[2], Real | None):
            raise InputError(f"Each pair in `corr` needs two inputs and a number; got {list(entry)}.")
    return [(str(a), str(b), np.nan if value is None else value) for a, b, value in entries]


def _fill(values: Floats, pairs: Sequence[tuple[str, str, Any]], names: Sequence[str]) -> None:
    places, seen = {name: j for j, name in enumerate(names)}, set()
    for a, b, value in pairs:
        for name in (a, b):
            if name not in places:
                raise _no_input(name, names)
        i, j = places[a], places[b]
        if frozenset((a, b)) in seen and not np.isclose(values[i, j], value, 0, ROUNDING, equal_nan=True):
            raise InputError(f"`corr` gives `{a}` and `{b}` both {values[i, j]:g} and {value:g}. Keep one.")
        values[i, j] = values[j, i] = value
        seen.add(frozenset((a, b)))


def _no_input(label: str, names: Sequence[str]) -> InputError:
    return InputError(f"`corr` names `{label}`, which is not an input. The inputs are {list_names(names, 20)}.")


def _require_correlations(values: Floats, names: Sequence[str]) -> None:
    for j in np.flatnonzero(~(np.abs(np.diag(values) - 1) <= ROUNDING))[:1]:
        raise InputError(
            f"`corr` gives `{names[j]}` a correlation of {values[j, j]:g} with itself. The diagonal must be 1; "
            "divide a covariance matrix by the standard deviations first."
        )
    for a, b in np.argwhere(np.abs(values) > 1 + ROUNDING)[:1]:
        raise InputError(f"The correlation of `{names[a]}` and `{names[b]}` is {values[a, b]:g}. Keep it from -1 to 1.")
    require_symmetric(values, 1.0, names, "corr")
