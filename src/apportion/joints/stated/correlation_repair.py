"""Making a correlation matrix valid: the nearest one to an invalid matrix, and the completion of a partial one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, final

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from apportion.arrays import Floats, Ints
from apportion.errors import InputError, require_whole
from apportion.joints.stated.correlations import ROUNDING, contradiction, read_correlations, require_known
from apportion.joints.stated.families import numbers

_UNMOVED = 1e-7  # a smaller change is the optimiser's own error


@final
@dataclass(frozen=True, eq=False, repr=False)
class Repair:
    """A valid correlation matrix, and how it differs from the one given. Pass it wherever `corr` is asked for.

    Attributes:
        matrix: the nearest valid matrix, labelled.
        moved: `first`, `second`, `given`, `nearest` and `change` for each pair that moved, the furthest first.
        eigenvalue: the least eigenvalue of the matrix given.
        distance: the Frobenius norm of the change.
    """

    matrix: pd.DataFrame
    moved: pd.DataFrame
    eigenvalue: float
    distance: float

    @property
    def largest_move(self) -> str:
        first, second, given, nearest, _ = self.moved.iloc[0]
        return f"`{first}` and `{second}` move most, from {given:.4g} to {nearest:.4g}"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.matrix, dtype)

    def __repr__(self) -> str:
        if self.moved.empty:
            return f"The matrix is valid (least eigenvalue {self.eigenvalue:.3g}), and nothing moved."
        table = self.moved.to_string(index=False, float_format="{:.4f}".format, max_rows=20)
        return f"The matrix had the eigenvalue {self.eigenvalue:.3g}. In the nearest valid one, these moved:\n{table}"


def nearest_correlation(corr: Any, *, names: Sequence[str] | None = None) -> Repair:
    """The correlation matrix nearest to `corr` in the Frobenius norm, with what moved.

    The nearest matrix to an invalid one is singular: it makes some input an exact function of the others.

    Args:
        corr: a matrix, labelled or not, or pairs such as {("a", "b"): 0.9}; pairs left out are 0.
        names: the inputs, for a matrix without labels.
    """
    labelled = read_correlations(corr, names)
    require_known(labelled)
    given = labelled.to_numpy()
    eigenvalue = float(np.linalg.eigvalsh(given)[0])
    nearest = given if eigenvalue >= -ROUNDING else _nearest(given)
    a, b = np.nonzero(np.triu(np.abs(nearest - given) > _UNMOVED))
    columns = {"first": labelled.index[a], "second": labelled.index[b], "given": given[a, b], "nearest": nearest[a, b]}
    moved = pd.DataFrame(columns).assign(change=(nearest - given)[a, b])
    return Repair(
        pd.DataFrame(nearest, index=labelled.index, columns=labelled.columns),
        moved.sort_values("change", key=lambda change: -change.abs().round(6), kind="stable", ignore_index=True),
        eigenvalue,
        float(np.linalg.norm(nearest - given)),
    )


def _nearest(given: Floats) -> Floats:
    """By the smooth dual problem: find the shift of the diagonal whose semidefinite part has a unit diagonal."""
    from scipy.optimize import minimize  # slow to import

    def positive_part(shift: Floats) -> Floats:
        values, vectors = np.linalg.eigh(given + np.diag(shift))
        return (vectors * values.clip(0)) @ vectors.T

    def dual(shift: Floats) -> tuple[float, Floats]:
        part = positive_part(shift)
        return np.square(part).sum() / 2 - shift.sum(), np.diag(part) - 1

    options = {"ftol": 0, "gtol": 1e-10, "maxiter": 500}
    part = positive_part(minimize(dual, np.zeros(len(given)), jac=True, method="L-BFGS-B", options=options).x)
    spreads = np.sqrt(np.diag(part))
    return np.where(np.eye(len(given)), 1.0, ((part + part.T) / 2 / np.outer(spreads, spreads)).clip(-1, 1))


_MOST_STEPS = 1_000_000  # paths multiply with each link, so a dense graph is refused quickly

_Paths = tuple[float, float, int]  # the least product, the greatest, and how many paths


@final
@dataclass(frozen=True, eq=False, repr=False)
class Completion:
    """A valid correlation matrix, and how its unknown entries were filled. Pass it wherever `corr` is asked for.

    Attributes:
        matrix: labelled.
        filled: for each unknown pair, `first`, `second`, the number of `paths`, its range from `low` to `high`, and
            its `value`.
        eigenvalue: the greatest least eigenvalue within those ranges.
        repair: what a repair then moved, or None if there was none.
    """

    matrix: pd.DataFrame
    filled: pd.DataFrame
    eigenvalue: float
    repair: Repair | None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.matrix, dtype)

    def __repr__(self) -> str:
        table = self.filled.to_string(index=False, float_format="{:.4f}".format, max_rows=20)
        filled = f"These were filled in:\n{table}" if len(self.filled) else "No entry was unknown."
        return f"{filled}\n{self.repair or f'The least eigenvalue is {self.eigenvalue:.3g}.'}"


def complete_correlation(
    corr: Any,
    *,
    names: Sequence[str] | None = None,
    margin: float = 0.2,
    longest: int | None = None,
    repair: bool = False,
) -> Completion:
    """Fill in unknown correlations, by the method of the R package mvLognCorrEst. They are guesses, not evidence.

    Known correlations other than 0 link the inputs. An unknown pair may range from the least to the greatest product
    of correlations along a simple path that joins it, and is 0 if none does. Within those ranges, the values make the
    least eigenvalue of the matrix as large as it can be.

    Args:
        corr: a matrix with NaN for unknown entries, or pairs such as {("a", "b"): 0.9}; pairs left out are unknown.
        names: the inputs, for a matrix without labels or for inputs that no pair names.
        margin: with only one path, the range is its product, give or take this fraction of it.
        longest: the most links in a path. By default there is no limit, which suits about 12 densely linked inputs.
        repair: whether to take the nearest valid matrix, which may move known entries, if the ranges hold none.
    """
    if numbers([margin], "`margin`")[0] < 0:
        raise InputError(f"`margin` must be a fraction from 0 up; got {margin!r}.")
    require_whole("longest", longest, least=2)
    labelled = read_correlations(corr, names, unlisted=np.nan)
    given, labels = labelled.to_numpy(), labelled.index
    a, b = np.nonzero(np.triu(np.isnan(given)))
    reached = _paths(given, list(dict.fromkeys(a.tolist())), longest or len(given))
    low, high, paths = np.reshape(
        [reached[i].get(j, (0, 0, 0)) for i, j in np.column_stack([a, b]).tolist()], (-1, 3)
    ).T
    slack = margin * np.abs(low) * (paths == 1)
    low, high = (low - slack).clip(-1), (high + slack).clip(max=1)
    values = _most_definite(given, a, b, low, high)
    matrix = pd.DataFrame(values, index=labels, columns=labels)
    trouble = contradiction(values, list(labels))
    if trouble and not repair:
        raise InputError(
            f"No values within the ranges of the unknown entries make `corr` valid: at best, {trouble}. "
            "Correct them, raise `margin`, or set `repair` to take the nearest valid matrix."
        )
    nearest = nearest_correlation(matrix) if trouble else None
    matrix = matrix if nearest is None else nearest.matrix
    columns = {"first": labels[a], "second": labels[b], "paths": paths.astype(int), "low": low, "high": high}
    filled = pd.DataFrame(columns).assign(value=matrix.to_numpy()[a, b])
    return Completion(matrix, filled, float(np.linalg.eigvalsh(values)[0]), nearest)


def _paths(given: Floats, sources: Sequence[int], longest: int) -> dict[int, dict[int, _Paths]]:
    """From each source to each input. Paths through the same inputs to the same end are extended together."""
    links = [[(j, value) for j, value in enumerate(row) if value] for row in np.nan_to_num(given).tolist()]
    reached: dict[int, dict[int, _Paths]] = {source: {} for source in sources}
    steps = 0
    for source in sources:
        frontier: dict[tuple[int, int], _Paths] = {(1 << source, source): (1.0, 1.0, 1)}
        for _ in range(longest):
            further: dict[tuple[int, int], _Paths] = {}
            for (visited, end), (low, high, count) in frontier.items():
                if (steps := steps + len(links[end])) > _MOST_STEPS:
                    raise InputError("The known correlations give too many paths to follow. Set `longest` to 2 or 3.")
                for j, value in links[end]:
                    if not visited >> j & 1:
                        ends = (low * value, high * value) if value > 0 else (high * value, low * value)
                        _merge(further, (visited | 1 << j, j), (*ends, count))
            for (_, end), paths in further.items():
                _merge(reached[source], end, paths)
            frontier = further
    return reached


def _merge(found: dict[Any, _Paths], key: Any, paths: _Paths) -> None:
    own = found.get(key)
    found[key] = paths if own is None else (min(own[0], paths[0]), max(own[1], paths[1]), own[2] + paths[2])


def _most_definite(given: Floats, a: Ints, b: Ints, low: Floats, high: Floats) -> Floats:
    """The least eigenvalue is concave but has corners, so an ever sharper soft minimum stands in for it."""
    from scipy.optimize import minimize  # slow to import

    def with_values(values: Floats) -> Floats:
        matrix = given.copy()
        matrix[a, b] = matrix[b, a] = values
        return matrix

    def loss(values: Floats, sharpness: float) -> tuple[float, Floats]:
        eigenvalues, vectors = np.linalg.eigh(with_values(values))
        slopes = (vectors * softmax(-sharpness * eigenvalues)) @ vectors.T
        return logsumexp(-sharpness * eigenvalues) / sharpness, -2 * slopes[a, b]

    values, bounds, options = (low + high) / 2, np.column_stack([low, high]), {"ftol": 1e-13, "maxiter": 300}
    for sharpness in (1e2, 1e3, 1e4, 1e5, 1e6) if (low < high).any() else ():
        values = minimize(loss, values, (sharpness,), "L-BFGS-B", jac=True, bounds=bounds, options=options).x
    return with_values(values)
