"""The valid correlation matrix nearest to an invalid one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, final

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.joints.stated.matrices import ROUNDING, read_correlations, require_known

_UNMOVED = 1e-7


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
