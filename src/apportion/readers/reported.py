"""An estimation run as its files report it, whatever program wrote them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.errors import InputError
from apportion.names import count_of, list_names, quote, require_unique
from apportion.readers.fields import Fields
from apportion.readers.source import Source

MOST_PARAMETERS = 5_000
AGREEMENT = 0.01  # Between two files' versions of one standard error, each printed to a few digits.


@dataclass(frozen=True)
class Variability:
    """Which parameters make up one covariance matrix, such as OMEGA.

    Attributes:
        effects: The random effects' names.
        diagonal: The parameter for each one's spread. Effects may share one.
        pairs: The parameter for each (row, column) below the diagonal. The other entries are zero.
        deviations: Whether the diagonal's parameters are standard deviations, not variances.
        correlations: Whether the pairs' parameters are correlations, not covariances.
    """

    effects: tuple[str, ...]
    diagonal: tuple[str, ...]
    pairs: Mapping[tuple[int, int], str]
    deviations: bool = False
    correlations: bool = False

    @property
    def linked(self) -> list[str]:
        """The parameters of the pairs, and of the spreads that they join."""
        spreads = [self.diagonal[effect] for effect in sorted({effect for pair in self.pairs for effect in pair})]
        return list(dict.fromkeys([*spreads, *self.pairs.values()]))

    def covariance(self, values: Mapping[str, Any]) -> Floats:
        """The matrix at one set of values."""
        spreads = self._spreads(values)
        matrix = np.diag(spreads**2)
        for (row, column), name in self.pairs.items():
            scale = spreads[row] * spreads[column] if self.correlations else 1
            matrix[row, column] = matrix[column, row] = values[name] * scale
        return matrix

    def unconstrained(self, values: Mapping[str, Any]) -> dict[str, float]:
        """A coordinate on the whole real line for each pair: Fisher's z, for a lone pair.

        It is the inverse sinh of the pair's entry in the Cholesky factor, with each row scaled to end in 1.
        Raises `LinAlgError` if the matrix is not positive definite.
        """
        matrix = self.covariance(values)
        factor = np.linalg.cholesky(matrix + np.diag(np.diag(matrix) == 0))  # An effect may be fixed at zero.
        return {name: float(np.arcsinh(factor[pair] / factor[pair[0], pair[0]])) for pair, name in self.pairs.items()}

    def constrained(self, coordinates: Mapping[str, Any]) -> dict[str, Floats]:
        """The inverse of `unconstrained`, for arrays of the coordinates and the diagonal's own values."""
        spreads = self._spreads(coordinates)
        linked = sorted({effect for pair in self.pairs for effect in pair})
        factor: dict[int, Floats] = {}
        for place, row in enumerate(linked):
            own = np.zeros((len(linked), *spreads.shape[1:]))
            own[place] = 1
            for earlier, column in enumerate(linked[:place]):
                name = self.pairs.get((row, column))
                # Where the model has no covariance, the entry cancels what the earlier ones would give.
                own[earlier] = np.sinh(coordinates[name]) if name else -(own * factor[column]).sum(axis=0)
            factor[row] = own
        units = {row: own / np.linalg.norm(own, axis=0) for row, own in factor.items()}
        return {
            name: (units[row] * units[column]).sum(axis=0)
            * (1 if self.correlations else spreads[row] * spreads[column])
            for (row, column), name in self.pairs.items()
        }

    def _spreads(self, values: Mapping[str, Any]) -> Floats:
        diagonal = np.array([values[name] for name in self.diagonal], dtype=float)
        return diagonal if self.deviations else np.sqrt(diagonal)


@dataclass(frozen=True)
class Reported:
    """The estimates and their uncertainty, on the natural scale.

    Attributes:
        source: What messages call the run.
        values: The estimates of the parameters that the model has.
        errors: The standard errors of those that were not fixed.
        correlations: Between those estimates, or None if no file gives them.
        between: The covariance matrix of the individuals' random effects.
        residual: That of the residual errors.
        scales: "log" or "logit" for an estimate that is normal on that scale, and "positive" for one that is only
            known to be so.
    """

    source: str
    values: pd.Series
    errors: pd.Series
    correlations: pd.DataFrame | None
    between: Variability
    residual: Variability | None
    scales: Mapping[str, str]
    notes: Sequence[str]
    files: Mapping[str, str]

    @property
    def matrices(self) -> list[Variability]:
        return [self.between, *([self.residual] if self.residual else [])]

    def uncorrelated(self) -> "Reported":
        identity = pd.DataFrame(np.eye(len(self.errors)), self.errors.index, self.errors.index)
        return replace(self, correlations=identity, notes=[*self.notes, "Took the estimates as uncorrelated."])


def square_matrix(source: Source, rows: Sequence[Fields], names: Sequence[str]) -> pd.DataFrame:
    """A symmetric matrix whose rows each start with a name."""
    if not 0 < len(names) <= MOST_PARAMETERS:
        raise InputError(f"{source} names {len(names):,} parameters, and a matrix may have 1 to {MOST_PARAMETERS:,}.")
    require_unique(names, str(source))
    for row, name in zip(rows, names, strict=False):
        if row.cell(0) != name or len(row.cells) != len(names) + 1:
            raise InputError(
                f"Expected {quote(name)} and {count_of(len(names), 'number')} on {source.at(row.line)}, but found "
                f"{quote(row.cell(0))} and {len(row.cells) - 1:,}. The file is cut short or damaged: copy it again."
            )
    if len(rows) != len(names):
        raise InputError(
            f"The matrix in {source} has {count_of(len(rows), 'whole row')} for {count_of(len(names), 'column')}. "
            "The file is cut short, or its last line has no line end: copy it again."
        )
    values = np.array([row.numbers(source, range(1, len(names) + 1), "an entry of the matrix") for row in rows])
    if (uneven := ~np.isclose(values, values.T, rtol=1e-3, atol=0)).any():
        row, column = np.argwhere(uneven)[0]
        raise InputError(
            f"The matrix is not symmetric: {source.at(rows[row].line)} and line {rows[column].line} differ for "
            f"{list_names([names[row], names[column]])}. Use the file as it was written."
        )
    if (negative := np.diag(values) < 0).any():
        raise InputError(
            f"The diagonal is negative on {source.at(rows[int(negative.argmax())].line)}, so the estimation of the "
            "standard errors failed. Run it again, or use a bootstrap."
        )
    matrix = pd.DataFrame((values + values.T) / 2, index=list(names), columns=list(names))
    return matrix.loc[np.diag(values) > 0, np.diag(values) > 0]  # Fixed parameters have rows of zeros.


def split_covariance(covariance: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """The standard deviations and the correlations."""
    errors = pd.Series(np.sqrt(np.diag(covariance)), index=covariance.index)
    return errors, covariance / np.outer(errors, errors)
