"""A polynomial chaos expansion, and the variances that its coefficients give."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.measures.classical.polynomials import DEGREE, Polynomials

_CHUNK_VALUES = 2**20


class Parts(NamedTuple):
    """The mean, the mean square, and the variances of each player and pair, with the outputs on the last axis."""

    mean: Floats
    square: Floats
    first: Floats
    total: Floats
    pairs: Floats


def products(table: Floats, terms: Ints) -> Floats:
    """(terms, rows), where each term lists its rows of `table`."""
    columns = table[terms[:, 0]]
    for factor in terms.T[1:]:
        columns *= table[factor]
    return columns


@dataclass(frozen=True, eq=False)
class Expansion:
    """`terms` lists the features that each multiplies, padded with -1. The first is the constant.

    `coefficients` is (terms, outputs). If they are shrunk, `priors` has each one's prior variance over the noise's.
    """

    polynomials: Polynomials
    terms: Ints
    coefficients: Floats
    priors: Floats | None = None

    @cached_property
    def _compact(self) -> tuple[Ints, Ints]:
        """The features in use, and the terms as positions among them."""
        features, places = np.unique(self.terms, return_inverse=True)
        return features, places.reshape(self.terms.shape)

    def columns(self, scores: Floats) -> Floats:
        features, places = self._compact
        return products(self.polynomials.table(scores, features), places)

    def influence(self, columns: Floats) -> Floats:
        """The matrix that takes the values at the rows of `columns` to the coefficients."""
        if self.priors is None:
            return np.linalg.pinv(columns @ columns.T, hermitian=True) @ columns
        weighted = self.priors[:, None] * columns
        return np.linalg.solve(columns.T @ weighted + np.eye(columns.shape[1]), weighted.T).T

    def __call__(self, scores: Floats) -> Floats:
        return np.concatenate([self.columns(scores[span]).T @ self.coefficients for span in self._spans(len(scores))])

    def members(self, owners: Ints, players: int) -> Bools:
        """Which players each term involves: (players, terms)."""
        return (self._owners(owners) == np.arange(players)[:, None, None]).any(axis=2)

    def parts(self, owners: Ints, players: int, *, pairs: bool) -> Parts:
        members, squares = self.members(owners, players), np.square(self.coefficients)
        orders = members.sum(axis=0)
        second = np.zeros((players * (players - 1) // 2 * pairs, squares.shape[1]))
        if pairs:
            low, high = np.nonzero(members[:, orders == 2].T)[1].reshape(-1, 2).T
            np.add.at(second, low * (2 * players - low - 1) // 2 + high - low - 1, squares[orders == 2])
        first = (members & (orders == 1)) @ squares
        return Parts(self.coefficients[0], squares.sum(axis=0), first, members.astype(float) @ squares, second)

    def crossed(self, base: Floats, other: Floats, owners: Ints, players: int) -> Floats:
        """At `base`, and with each player's inputs from `other`: (rows, 1 + players, outputs).

        Only the terms that involve a player are worked out again.
        """
        features, places = self._compact
        result = np.empty((len(base), 1 + players, self.coefficients.shape[1]))
        involved, term_owners = self.members(owners, players), self._owners(owners)
        for span in self._spans(len(base)):
            table = np.vstack([self.polynomials.table(scores[span], features) for scores in (base, other)])
            columns = products(table, places)
            result[span] = (columns.T @ self.coefficients)[:, None]
            for player in np.flatnonzero(involved.any(axis=1)):
                own = involved[player]
                moved = products(table, places[own] + len(features) * (term_owners[own] == player))
                result[span, 1 + player] += (moved - columns[own]).T @ self.coefficients[own]
        return result

    def _owners(self, owners: Ints) -> Ints:
        return np.where(self.terms < 0, -1, owners[self.terms // DEGREE])

    def _spans(self, count: int) -> list[slice]:
        step = _CHUNK_VALUES // len(self.terms)
        return [slice(start, start + step) for start in range(0, count, step)]
