"""Inputs that share their parents, evaluated together. Arrays here hold inputs first and rows last."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, final

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.joints.learned.directed.regression import Term
from apportion.joints.mixture import Mixture


class Moments(NamedTuple):
    """`means` and `spreads` are (children, rows); their slopes, where asked for, are (parents, children, rows).

    A spread that is constant has one column, and no slopes.
    """

    means: Floats
    spreads: Floats
    mean_slopes: Floats
    log_spread_slopes: Floats | None


class Whitening(NamedTuple):
    """Between a family's correlated scores and independent ones, in each row's own order. Rows are sorted by that."""

    whiten: Floats
    colour: Floats
    orders: Ints

    def take(self, rows: Ints) -> "Whitening":
        return self._replace(orders=self.orders[rows])

    def whitened(self, scores: Floats) -> Floats:
        """Child j's result rests only on the children up to j in the order."""
        return self._applied(self.whiten, scores)

    def coloured(self, scores: Floats) -> Floats:
        return self._applied(self.colour, scores)

    def _applied(self, matrices: Floats, scores: Floats) -> Floats:
        result, starts = np.empty_like(scores), np.flatnonzero(np.diff(self.orders, prepend=-1, append=-1))
        for start, stop in pairwise(starts):
            np.matmul(matrices[self.orders[start]], scores[..., start:stop], out=result[..., start:stop])
        return result


class _Basis(NamedTuple):
    steps: list[tuple[slice, Ints, Ints]]  # for each degree: its monomials, as a lower one times a parent
    coefficients: Floats  # (1 + parents, mean or log spread, children, monomials): the values, then each slope


@final
@dataclass(frozen=True, eq=False)
class Family:
    """Given its `parents`, each of the `children` is normal.

    Attributes:
        powers: (terms, parents), the monomials.
        means: (children, terms), their coefficients in the mean.
        log_spreads: the same for the log of the standard deviation.
        limits: (2, children), the least and the greatest log spread.
        reach: the same for the mean. Polynomials are not to be trusted beyond what the draws show.
        root: of the covariance of the children's scores; None where those are independent standard normals.
    """

    children: Ints
    parents: Ints
    powers: Ints
    means: Floats
    log_spreads: Floats
    limits: Floats
    reach: Floats
    root: Floats | None = None

    @cached_property
    def steady(self) -> bool:
        """Whether every spread is constant."""
        return not self.log_spreads[:, self.powers.any(axis=1)].any()

    @cached_property
    def curved(self) -> bool:
        return not self.steady or self.powers.sum(axis=1).max() > 1

    @property
    def multiplies(self) -> Bools:
        """Which children, if they are independent, have a product of parents in their mean."""
        return np.asarray(self.means[:, self.powers.sum(axis=1) > 1].any(axis=1)) & (self.root is None)

    @cached_property
    def typical_spreads(self) -> Floats:
        """Of each child, given the parents and the children before it."""
        return np.exp(self.limits.mean(axis=0)) * (1 if self.root is None else self.root.diagonal())

    def at(self, parents: Floats, *, slopes: bool = False) -> Moments:
        steps, coefficients = self._basis
        coefficients = coefficients[: None if slopes else 1].astype(parents.dtype)
        monomials = np.ones((coefficients.shape[-1], parents.shape[1]), parents.dtype)
        monomials[1 : len(parents) + 1] = parents
        for part, lower, factor in steps:
            np.multiply(monomials[lower], parents[factor], out=monomials[part])
        found = (coefficients.reshape(-1, len(monomials)) @ monomials).reshape(*coefficients.shape[:3], -1)
        means = _within(found[0, 0], self.reach) if self.curved else found[0, 0]
        if self.steady:
            return Moments(means, np.exp(self.limits[0, :, None], dtype=means.dtype), found[1:, 0], None)
        logs = _within(found[0, 1], self.limits)
        return Moments(means, np.exp(logs, out=logs), found[1:, 0], found[1:, 1])

    def whitening(self, positions: Ints, precision: type) -> Whitening | None:
        """For orders in which the children stand at these `positions`, (orders, children). It has no rows yet."""
        if self.root is None:
            return None
        whiten, colour, _, _ = self._scores.factors(np.argsort(positions, axis=1))
        return Whitening(whiten[:, 0].mT.astype(precision), colour[:, 0].mT.astype(precision), np.zeros(0, int))

    @cached_property
    def _scores(self) -> Mixture:
        assert self.root is not None
        return Mixture(np.ones(1), np.zeros((1, len(self.root))), self.root[None])

    @cached_property
    def _basis(self) -> _Basis:
        size = len(self.parents)
        own: list[Term] = [tuple(np.repeat(np.arange(size), row).tolist()) for row in self.powers]
        lowered = {(term, j): _without(term, j) for term in own for j in term}
        needed = {term[:stop] for term in [*own, *lowered.values()] for stop in range(len(term) + 1)}
        terms = sorted(needed | {(j,) for j in range(size)}, key=lambda term: (len(term), term))
        place = {term: k for k, term in enumerate(terms)}
        given = np.stack([self.means] if self.steady else [self.means, self.log_spreads])
        coefficients = np.zeros((1 + size, *given.shape[:2], len(terms)))
        for k, term in enumerate(own):
            coefficients[0, ..., place[term]] = given[..., k]
            for j in set(term):
                coefficients[1 + j, ..., place[lowered[term, j]]] += term.count(j) * given[..., k]
        steps = []
        for degree in range(2, len(terms[-1]) + 1):
            these = [term for term in terms if len(term) == degree]
            part = slice(place[these[0]], place[these[-1]] + 1)
            steps.append((part, np.array([place[term[:-1]] for term in these]), np.array([t[-1] for t in these])))
        return _Basis(steps, coefficients)


def _within(values: Floats, bounds: Floats) -> Floats:
    low, high = bounds[..., None].astype(values.dtype)
    return np.minimum(np.maximum(values, low, out=values), high, out=values)


def _without(term: Term, j: int) -> Term:
    place = term.index(j)
    return term[:place] + term[place + 1 :]
