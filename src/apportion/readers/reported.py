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
    def parameters(self) -> list[str]:
        return list(dict.fromkeys([*self.diagonal, *self.pairs.values()]))

    @property
    def blocks(self) -> list["Variability"]:
        """Each set of effects that pairs join, as a matrix of its own. A block that repeats another comes once."""
        groups: list[set[int]] = []
        for pair in map(set, self.pairs):
            groups = [*(own for own in groups if not own & pair), pair.union(*(own for own in groups if own & pair))]
        blocks = [self._part(sorted(group)) for group in groups]
        return list({block.diagonal: block for block in blocks}.values())

    def _part(self, places: list[int]) -> "Variability":
        effects, diagonal = (tuple(own[place] for place in places) for own in (self.effects, self.diagonal))
        pairs = {(places.index(i), places.index(j)): name for (i, j), name in self.pairs.items() if i in places}
        return replace(self, effects=effects, diagonal=diagonal, pairs=pairs)

    def covariance(self, values: Mapping[str, Any]) -> Floats:
        """The matrix at one set of values, or one for each entry of their arrays."""
        spreads = self.spreads(values)
        matrix = spreads[..., None] ** 2 * np.eye(len(self.diagonal))
        for (row, column), name in self.pairs.items():
            scale = spreads[..., row] * spreads[..., column] if self.correlations else 1
            matrix[..., row, column] = matrix[..., column, row] = values[name] * scale
        return matrix

    def spreads(self, values: Mapping[str, Any]) -> Floats:
        """The effects' standard deviations, along the last axis."""
        diagonal = np.stack([values[name] for name in self.diagonal], axis=-1, dtype=float)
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
