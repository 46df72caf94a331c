"""Covariance matrices of random effects, and coordinates for them in which every point is a valid matrix."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from apportion.arrays import Floats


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
