"""The expected gains given what would be learned, by penalised regression (Strong, Oakley and Brennan 2014).

What is learned may explain little of the gains, and still change the choice. So, unlike a surrogate, this regression is
built for noise: splines and their products, each kind shrunk by the evidence for it (MacKay 1992).
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from apportion.arrays import Floats, Ints
from apportion.draws.sample import FOLDS
from apportion.methods.decisions.prospects import Prospects

_SCORES = np.linspace(-4, 4, 257)  # bins this narrow lose 1 part in 10,000 of a smooth effect
_MOST_CURVES, _MOST_FEATURES, _ROWS_PER_FEATURE = 128, 260, 5
_MAIN_SHARE = 0.4  # of the features of several variables, for the curves of each alone
_MOST_INTERACTING, _COMPONENTS = 16, 8  # more variables than that interact through their principal components
_MOST_DEGREE = 12
_STEPS = 12
_LEAST_NOISE = 1e-10
# Prior variances stop at these multiples of the noise, so that an effect too faint to see still widens the interval.
_LINEAR_FLOOR, _CURVED_FLOOR = 8.0, 1.0
_SAMPLED_STATES = 2_048


class Expectation(NamedTuple):
    """A fitted regression of the gains.

    Attributes:
        parts: for each segment, the expected gains in each state of knowledge, (gains + 1, states), and the sums of
            the actual gains in those states, as in `Prospects.sums`.
        sampled: the expected gains in some states, which have the weights `shares`.
        errors: (folds, gains + 1, those states): changes in `sampled` as large as its sampling error.
    """

    parts: Iterator[tuple[Floats, Floats]]
    sampled: Floats
    shares: Floats
    errors: Floats


@dataclass(frozen=True, eq=False)
class _Variable:
    """A straight line, and curves that are constant within narrow bins, all orthonormal.

    The curves are those of a cubic smoothing spline in the normal score, the smoothest first (Demmler and Reinsch).

    Attributes:
        bins: of each row.
        line: at each row.
        curves: (curves, bins).
        priors: each curve's share of their prior variance.
    """

    bins: Ints
    line: Floats
    curves: Floats
    priors: Floats

    @classmethod
    def of(cls, column: Floats, mass: Floats, count: int, *, unordered: bool = False) -> "_Variable":
        ranked = np.sort(column[mass > 0])
        edges = np.unique(ranked[(ndtr(_SCORES) * len(ranked)).astype(int)] if not unordered else ranked)
        bins = np.searchsorted(edges[1:], column, side="right")
        shares = np.bincount(bins, mass).clip(1e-300)
        line = (column - ranked[len(ranked) // 2]) / (np.ptp(ranked) or 1)
        line -= line @ mass
        line /= np.sqrt(np.square(line) @ mass) or 1
        if unordered:
            shapes, count = np.eye(len(shares)), _MOST_CURVES
        else:
            scores, waves = (
                ndtri((np.cumsum(shares) - shares / 2).clip(1e-9, 1 - 1e-9)),
                np.arange(1, count + 1)[:, None],
            )
            places = (scores - scores[0]) / (np.ptp(scores) or 1)
            shapes = np.vstack([places, np.sin(np.pi * waves * places) / waves**2])
        roots = np.sqrt(shares)
        known = np.linalg.qr(np.column_stack([roots, np.bincount(bins, mass * line) / roots]))[0]
        shapes = shapes * roots
        _, sizes, curves = np.linalg.svd(shapes - shapes @ known @ known.T, full_matrices=False)
        count = min(count, int((sizes > 1e-7).sum()))
        priors = np.square(sizes[:count])
        return cls(bins, line, curves[:count] / roots * (shares > 1e-300), priors / priors.sum())

    def features(self, rows: Ints) -> Floats:
        return np.vstack([self.line[rows], self.curves[:, self.bins[rows]]])


@dataclass(frozen=True, eq=False)
class _Basis:
    """A constant, each variable's features, and products between the first `interacting` variables."""

    variables: list[_Variable]
    interacting: int
    room: int

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([1, *(1 + len(variable.priors) for variable in self.variables)])

    @cached_property
    def _products(self) -> list[Ints]:
        """For each total degree that there is room for, the features in each product, padded with the constant."""
        found, room = [], self.room - self._starts[-1]
        for degree in range(2, _MOST_DEGREE + 1):
            terms = []
            for factors in combinations_with_replacement(range(self.interacting), degree):
                used, powers = np.unique(factors, return_counts=True)
                if 1 < len(used) < 4 and (powers <= np.diff(self._starts)[used]).all():
                    terms.append(np.pad(self._starts[used] + powers - 1, (0, 3 - len(used))))
            if not terms or (room := room - len(terms)) < 0:
                break
            found.append(np.array(terms))
        return found

    def __call__(self, rows: Ints) -> Floats:
        mains = np.vstack([np.ones(len(rows)), *(variable.features(rows) for variable in self.variables)])
        return np.vstack([mains, *(mains[a] * mains[b] * mains[c] for a, b, c in map(np.transpose, self._products))])

    def priors(self) -> list[tuple[Floats, float]]:
        """For each kind of feature, in order: their relative prior variances, and the floor under their scale."""
        crowd = len(self.variables)
        kinds: list[tuple[Floats, float]] = [(np.ones(1), 1 / _LEAST_NOISE)]
        for variable in self.variables:
            kinds += [(np.ones(1), _LINEAR_FLOOR / crowd), (variable.priors, _CURVED_FLOOR / crowd)]
        kinds += [(np.full(len(terms), 1 / len(terms)), _CURVED_FLOOR / crowd) for terms in self._products]
        return [kind for kind in kinds if len(kind[0])]


def expectation(
    prospects: Prospects,
    known: Floats,
    rng: np.random.Generator,
    unordered: Collection[int] = (),
    guesses: Floats | None = None,
) -> Expectation:
    """Given the columns of `known`, of which some may be `unordered`. `guesses` are functions of them that may help."""
    sums, members = prospects.sums, prospects.members
    room = int(min(_MOST_FEATURES, prospects.effective[0] / _ROWS_PER_FEATURE))
    if known.shape[1] == 1:
        count = int(min(_MOST_CURVES, np.sqrt(prospects.effective[0]) / 2))
        return _of_one(prospects, _Variable.of(known[:, 0], sums[-1], count, unordered=bool(unordered)))
    columns = [(column, j in unordered) for j, column in enumerate(known.T)]
    interacting = len(columns) if len(columns) <= _MOST_INTERACTING else _COMPONENTS
    leading = [] if interacting == len(columns) else list(_components(known))
    columns = (
        [(own, False) for own in leading] + columns + [(own, False) for own in ([] if guesses is None else guesses.T)]
    )
    count = max(int(_MAIN_SHARE * room) // len(columns) - 1, 0)
    basis = _Basis([_Variable.of(own, sums[-1], count, unordered=flag) for own, flag in columns], interacting, room)
    sampled = rng.permutation(prospects.size)[:_SAMPLED_STATES]
    return _fitted(lambda: ((basis(own), sums[:, own]) for own in members), basis, basis(sampled), sums[-1, sampled])


def _of_one(prospects: Prospects, variable: _Variable) -> Expectation:
    """The bins stand for their rows, which is many times quicker."""
    size = variable.curves.shape[1]
    cells = prospects.segments * size + variable.bins
    sums = np.array([np.bincount(cells, own, len(prospects.clusters) * size) for own in prospects.sums])
    sums = sums.reshape(len(sums), -1, size).swapaxes(0, 1)
    shares = sums[:, -1].sum(axis=0)
    line = np.bincount(variable.bins, prospects.sums[-1] * variable.line) / shares.clip(1e-300)
    table = np.vstack([np.ones(size), line, variable.curves])
    return _fitted(lambda: ((table, own) for own in sums), _Basis([variable], 0, 0), table, shares)


def _components(known: Floats) -> Floats:
    """Observations that share a cause move together, so the leading components hold what they tell about it."""
    standard = (known - known.mean(axis=0)) / np.where(np.ptp(known, axis=0) > 0, known.std(axis=0), np.inf)
    return np.linalg.eigh(standard.T @ standard)[1][:, ::-1][:, :_COMPONENTS].T @ standard.T


def _fitted(
    segments: Callable[[], Iterator[tuple[Floats, Floats]]], basis: _Basis, sampled: Floats, shares: Floats
) -> Expectation:
    """`segments` gives each one's features, (features, states), and its sums."""
    grams, moments = [np.zeros(1)] * FOLDS, [np.zeros(1)] * FOLDS
    for segment, (features, sums) in enumerate(segments()):
        rooted, fold = features * np.sqrt(sums[-1]), segment % FOLDS
        grams[fold], moments[fold] = grams[fold] + rooted @ rooted.T, moments[fold] + sums[:-1] @ features.T
    whole, without = _solved(np.array(grams), np.array(moments), basis.priors())
    whole = np.vstack([whole, np.eye(1, len(sampled))])
    errors = np.sqrt(FOLDS - 1) * np.pad(without - whole[:-1], ((0, 0), (0, 1), (0, 0)))
    parts = ((whole @ features, sums) for features, sums in segments())
    return Expectation(parts, whole @ sampled, shares / shares.sum(), errors @ sampled)


def _solved(grams: Floats, moments: Floats, kinds: list[tuple[Floats, float]]) -> tuple[Floats, Floats]:
    """The coefficients, (gains, features), and the same without each fold.

    The noise is read from how the folds disagree, so it allows for chains, weights and quasi-random rows alike.
    """
    gram, moment = grams.sum(axis=0), moments.sum(axis=0)
    shapes, floors = np.concatenate([shape for shape, _ in kinds]), np.array([floor for _, floor in kinds])
    sizes = [len(shape) for shape, _ in kinds]
    starts, unit = np.cumsum(sizes) - sizes, np.eye(len(gram))
    live = np.diag(gram) > 1e-12
    whole, without = np.zeros_like(moment), np.zeros_like(moments)
    for k in range(len(moment)):
        scales = np.ones(len(kinds))
        for _ in range(_STEPS):
            scores = moments[:, k] - grams @ whole[k]
            scores -= grams[:, :1, 0] * scores.sum(axis=0)
            noise = max(np.mean(FOLDS * scores.var(axis=0, ddof=1)[live] / np.diag(gram)[live]), _LEAST_NOISE)
            penalties = noise / (shapes * np.repeat(np.maximum(scales, noise * floors), sizes))
            inverse = np.linalg.inv(gram + penalties * unit)
            whole[k] = inverse @ moment[k]
            freedom = np.add.reduceat(1 - penalties * np.diag(inverse), starts)
            scales = np.add.reduceat(np.square(whole[k]) / shapes, starts) / freedom.clip(1e-9)
        without[:, k] = np.linalg.solve(gram - grams + penalties * unit, (moment[k] - moments[:, k])[..., None])[..., 0]
    return whole, without
