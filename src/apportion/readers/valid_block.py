"""Covariance matrices that are all positive definite, yet have the reported estimates and standard errors.

Normal rows of a block such as OMEGA's are often invalid, and dropping those shifts every mean. Here the correlations
are U U', where U is a lower triangle with rows of length 1, so any coordinates give a valid matrix. The coordinates are
linear in the estimates' normal scores. They start from the delta method, and are then fitted so that the rows lie as
near to the normal ones as they can while each pair keeps its mean and standard deviation.
"""

from collections.abc import Mapping
from typing import final

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from apportion.arrays import Bools, Floats
from apportion.errors import InputError
from apportion.joints.quasi_random import points
from apportion.joints.stated.marginals import Marginal
from apportion.names import list_names
from apportion.randomness import repeatable, stream
from apportion.readers.reported import Reported, Variability

_ROWS = 4_096  # quasi-random, which fixes the moments to about 1% of a standard error
_MOMENT_WEIGHT = 300.0  # against the distance from the normal rows; the misses are then under that 1%
_MOST_STEPS = 400
_FURTHEST = 12.0  # a coordinate whose correlation is within 1e-10 of the edge
_STEEPEST = 1.0  # a coordinate that moves this far for one standard error already spans most correlations
_NOTABLE = 0.1  # change in a correlation, or in a mean or standard deviation as a share of the standard error


@final
class ValidBlock:
    """One block of a matrix, given its parameters' `marginals` and the correlations between those that are estimated.

    Attributes:
        moments: The mean and the standard deviation of each pair in the rows.
        notes: What could not be kept.
    """

    def __init__(
        self, run: Reported, matrix: Variability, marginals: Mapping[str, Marginal], correlations: pd.DataFrame
    ) -> None:
        self.matrix, names = matrix, list(matrix.pairs.values())
        self._at = (slice(None), *np.transpose(list(matrix.pairs)))
        self._zeros = [(i, j) for i in range(len(matrix.diagonal)) for j in range(i) if (i, j) not in matrix.pairs]
        self._free = {name: marginals[name] for name in matrix.parameters if name in correlations}
        free, estimates = list(self._free), dict(run.values[matrix.parameters])
        roots, axes = np.linalg.eigh(correlations.loc[free, free])
        scores = (axes * np.sqrt(roots.clip(0))) @ points(_ROWS, len(free), stream(0, "estimates")).T
        scores = (scores - scores.mean(axis=1, keepdims=True)) / scores.std(axis=1, keepdims=True)
        normal = {name: np.full(_ROWS, value) for name, value in estimates.items()}
        normal |= {name: marginals[name].inverse(own) for name, own in zip(free, scores, strict=True)}
        try:
            start = self._delta_method(estimates, run.errors[free])
        except (np.linalg.LinAlgError, FloatingPointError):
            raise InputError(
                f"In {run.source}, {list_names(matrix.parameters)} make a matrix that is not positive definite, or "
                "only just. A normal approximation fails there: simplify the block, or use a bootstrap or SIR."
            ) from None
        errors = run.errors.reindex(names, fill_value=0.0).to_numpy()
        units = np.where(errors > 0, errors, run.errors[free].mean())
        with repeatable():
            self._slopes = self._fitted(start, normal, units)

        valid = self.pairs(normal)
        self.moments = {name: (own.mean(), own.std()) for name, own in valid.items()}
        misses = np.abs(np.array(list(self.moments.values())).T - [run.values[names], errors]).max(axis=0) / units
        before, after = (np.corrcoef([own[name] for name in free]) for own in (normal, normal | valid))
        self.notes = []
        if (change := np.abs(after - before).max()) > _NOTABLE:
            self.notes.append(
                f"Keeping {list_names(matrix.parameters)} a valid matrix changes the correlations between their "
                f"estimates by up to {change:.2f}."
            )
        if missed := [name for name, miss in zip(names, misses, strict=True) if miss > _NOTABLE]:
            self.notes.append(
                f"No valid matrices were found with the reported estimates and standard errors of {list_names(missed)}."
                " `table` has the means and standard deviations that are sampled. Prefer a bootstrap or SIR."
            )

    def pairs(self, normal: Mapping[str, Floats]) -> dict[str, Floats]:
        """The values of the pairs, given rows in which they are normal."""
        factor = self._factor(self._design(normal) @ self._slopes)
        factor /= np.linalg.norm(factor, axis=2, keepdims=True)
        values = (factor @ factor.swapaxes(1, 2))[self._at] * self._scales(normal)
        return dict(zip(self.matrix.pairs.values(), values.T, strict=True))

    def holds(self, rows: Mapping[str, Floats]) -> Bools:
        """Whether each row is a valid matrix, but for rounding."""
        roots = np.linalg.eigvalsh(self.matrix.covariance(rows))
        return roots[:, 0] > -1e-12 * roots[:, -1]

    def _design(self, normal: Mapping[str, Floats]) -> Floats:
        scores = [marginal.forward(normal[name]) for name, marginal in self._free.items()]
        return np.column_stack([np.ones(len(scores[0])), *scores])

    def _scales(self, rows: Mapping[str, Floats]) -> Floats:
        """What turns each correlation into its pair's value."""
        spreads = self.matrix.spreads(rows)
        return (spreads[:, self._at[1]] * spreads[:, self._at[2]]) ** (not self.matrix.correlations)

    def _factor(self, coordinates: Floats) -> Floats:
        """U, with each row scaled to end in 1. A lone pair's coordinate is Fisher's z."""
        factor = np.tile(np.eye(len(self.matrix.diagonal)), (len(coordinates), 1, 1))
        factor[self._at] = np.sinh(coordinates.clip(-_FURTHEST, _FURTHEST))
        for i, j in self._zeros:  # The entry cancels the covariance that the earlier ones would give.
            factor[:, i, j] = -(factor[:, i, :j] * factor[:, j, :j]).sum(axis=1)
        return factor

    def _delta_method(self, estimates: Mapping[str, float], errors: pd.Series) -> Floats:
        """The coordinates of the estimates, and below them their change for one standard error of each."""
        step = 1e-6
        moves = dict(zip(errors.index, np.vstack([0 * errors, step * np.diag(errors)]).T, strict=True))
        near = {name: value + moves.get(name, np.zeros(len(errors) + 1)) for name, value in estimates.items()}
        with np.errstate(invalid="raise"):
            factor = np.linalg.cholesky(self.matrix.covariance(near))
        coordinates = np.arcsinh(factor / np.diagonal(factor, axis1=1, axis2=2)[..., None])[self._at]
        slopes = (coordinates[1:] - coordinates[0]) / step
        # At the edge the slopes grow without bound, and would throw every row to one edge or the other.
        return np.vstack([coordinates[0], slopes / np.linalg.norm(slopes, axis=0).clip(min=_STEEPEST) * _STEEPEST])

    def _fitted(self, start: Floats, normal: Mapping[str, Floats], units: Floats) -> Floats:
        design, scales = self._design(normal), self._scales(normal) / units
        target = np.column_stack([normal[name] for name in self.matrix.pairs.values()]) / units
        step = np.linalg.norm(start[1:], axis=0) + 1e-9  # Each coordinate moves in units of its own spread.

        def loss_and_gradient(moves: Floats) -> tuple[float, Floats]:
            coordinates = design @ (start + step * moves.reshape(start.shape))
            factor = self._factor(coordinates)
            unit = factor / (lengths := np.linalg.norm(factor, axis=2, keepdims=True))
            values = (unit @ unit.swapaxes(1, 2))[self._at] * scales
            gaps, spread = values - target, values.std(axis=0) + 1e-12
            bias, excess = gaps.mean(axis=0), spread - target.std(axis=0)
            loss = np.square(gaps).sum() / _ROWS + _MOMENT_WEIGHT * (bias @ bias + excess @ excess)

            by_value = gaps + _MOMENT_WEIGHT * (bias + excess * (values - values.mean(axis=0)) / spread)
            by_correlation = np.zeros_like(factor)
            by_correlation[self._at] = 2 * by_value * scales / _ROWS
            by_unit = (by_correlation + by_correlation.swapaxes(1, 2)) @ unit
            by_factor = (by_unit - unit * (by_unit * unit).sum(axis=2, keepdims=True)) / lengths
            for i, j in reversed(self._zeros):
                by_factor[:, [i, j], :j] -= by_factor[:, i, j, None, None] * factor[:, [j, i], :j]
            by_coordinate = by_factor[self._at] * np.hypot(1, factor[self._at]) * (np.abs(coordinates) < _FURTHEST)
            return loss, (step * (design.T @ by_coordinate)).ravel()

        options = {"maxfun": _MOST_STEPS, "ftol": 1e-6}
        found = minimize(loss_and_gradient, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
        return start + step * found.x.reshape(start.shape)
