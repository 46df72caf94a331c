"""A polynomial chaos expansion, and the variances that its coefficients give."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtr

from apportion.arrays import Bools, Floats, Ints
from apportion.joints.stated.marginals import REACH, Discrete, Fixed, Marginal, Uniform

DEGREE = 16
_MOST_KURTOSIS = 5e4  # past this a polynomial lives in tails that no run visits; Hermite's stop at degree 6
_GRID = np.linspace(-REACH, REACH, 2_049)
_WEIGHTS = np.exp(-(_GRID**2) / 2) / np.exp(-(_GRID**2) / 2).sum()

Variable = Literal["value", "score", "probability"]


class _Recurrence(NamedTuple):
    """p[k + 1] = ((t - shifts[k]) p[k] - norms[k - 1] p[k - 1]) / norms[k]."""

    shifts: Floats
    norms: Floats


@dataclass(frozen=True, eq=False)
class Polynomials:
    """Feature `j * DEGREE + k - 1` is input j's polynomial of degree k. The last feature, -1, is the constant."""

    marginals: tuple[Marginal, ...]
    variables: tuple[Variable, ...]
    recurrences: tuple[_Recurrence, ...]

    @classmethod
    def families(cls, marginals: Sequence[Marginal]) -> list["Polynomials"]:
        """In each input's value (its normal score, if it is unbounded), and then in its probability.

        The first suits smooth trends; the second, effects that level off in the tails or span orders of magnitude.
        """
        natural = tuple(map(_natural, marginals))
        ranked = tuple("value" if isinstance(own, Discrete | Fixed) else "probability" for own in marginals)
        return [
            cls(tuple(marginals), variables, tuple(map(_recurrence, marginals, variables)))  # type: ignore[arg-type]
            for variables in dict.fromkeys([natural, ranked])
        ]

    @property
    def features(self) -> Ints:
        """Those that exist: an input with a few levels has only a few."""
        return np.concatenate([j * DEGREE + np.arange(len(own.norms)) for j, own in enumerate(self.recurrences)])

    def table(self, scores: Floats, wanted: Ints) -> Floats:
        """(wanted features, rows). `wanted` is increasing."""
        table = np.ones((len(wanted), len(scores)))
        places = {feature: place for place, feature in enumerate(wanted.tolist())}
        for j, degree in {f // DEGREE: f % DEGREE + 1 for f in places if f >= 0}.items():
            t, (shifts, norms) = _variable(self.marginals[j], self.variables[j], scores[:, j]), self.recurrences[j]
            before, current = np.zeros(1), np.ones(1)
            for k in range(degree):
                before, current = current, ((t - shifts[k]) * current - norms[k - 1] * before) / norms[k]
                if j * DEGREE + k in places:
                    table[places[j * DEGREE + k]] = current
        return table


def _natural(marginal: Marginal) -> Variable:
    if isinstance(marginal, Uniform):
        return "probability"
    return "value" if np.isfinite(marginal.support).all() else "score"


def _variable(marginal: Marginal, variable: Variable, scores: Floats) -> Floats:
    if variable != "value":
        return scores if variable == "score" else ndtr(scores)
    return (marginal.inverse(scores) - marginal.moments[0]) / (marginal.moments[1] or 1)


def _recurrence(marginal: Marginal, variable: Variable) -> _Recurrence:
    if variable != "value":
        return _standard(variable)
    if isinstance(marginal, Discrete):
        return _stieltjes((marginal.levels - marginal.moments[0]) / marginal.moments[1], marginal.probabilities)
    return _stieltjes(_variable(marginal, variable, _GRID), _WEIGHTS)


@cache
def _standard(variable: Variable) -> _Recurrence:
    return _stieltjes(_GRID if variable == "score" else ndtr(_GRID), _WEIGHTS)


def _stieltjes(nodes: Floats, weights: Floats) -> _Recurrence:
    shifts: list[float] = []
    norms: list[float] = []
    found = [np.ones_like(nodes)]
    while len(norms) < DEGREE:
        shift = weights @ (nodes * found[-1] ** 2)
        following = (nodes - shift) * found[-1] - (norms[-1] * found[-2] if norms else 0)
        if (norm := np.sqrt(weights @ following**2)) < 1e-6:
            break
        following /= norm
        if norms and (weights @ following**4 > _MOST_KURTOSIS or np.abs(found @ (weights * following)).max() > 1e-8):
            break
        shifts.append(float(shift))
        norms.append(norm)
        found.append(following)
    return _Recurrence(np.array(shifts), np.array(norms))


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
