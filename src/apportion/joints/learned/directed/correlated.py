"""Leaves that stay correlated given their hubs, as crossed effects and the steps of a random walk do.

They share their terms, so that a combination of them that the data fix is as well fitted as each one.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.joints.learned.directed.regression import THINNEST, Table, Term, solved, spread_limits

_MEAN_DEGREE, _SPREAD_DEGREE = 4, 2
_STEPS = 4
_LONGEST_STEP = 0.5  # in a coefficient of the log spread


@dataclass(frozen=True, eq=False)
class Correlated:
    """A regression of each of `children`. Over their spreads, the residuals have the covariance `root @ root.T`."""

    children: Ints
    mean_terms: tuple[Term, ...]
    spread_terms: tuple[Term, ...]
    means: Floats
    log_spreads: Floats
    limits: Floats
    root: Floats
    likelihood: float

    @property
    def size(self) -> int:
        return self.means.size + self.log_spreads.size + len(self.root) * (len(self.root) - 1) // 2

    @classmethod
    def select(cls, table: Table, hubs: list[int]) -> "Correlated":
        """Every input but the `hubs`, on those polynomials of them that help the leaves as a whole."""
        children = np.setdiff1d(np.arange(len(table.columns)), hubs)
        terms = [t for degree in range(_MEAN_DEGREE + 1) for t in combinations_with_replacement(sorted(hubs), degree)]
        features, targets = table.features(terms), table.columns[children]
        weighted, effective = features * table.shares, float(table.effective[children].mean())
        # Each term is judged by what it adds to those of lower degree.
        orthonormal = np.linalg.solve(_root(weighted @ features.T), weighted)
        slopes = orthonormal @ targets.T
        residuals = targets - solved(weighted @ features.T, weighted @ targets.T).T @ features
        inverse = np.linalg.inv(_root((residuals * table.shares) @ residuals.T))
        pulls = residuals * (inverse.T @ (inverse @ residuals))
        pulls -= (pulls @ table.shares)[:, None]
        pull_root = _root((pulls * table.shares) @ pulls.T)
        price = 2 * len(children) + 3 * np.sqrt(2 * len(children))  # Akaike's, and what chance may add
        in_mean = effective * np.square(inverse @ slopes.T).sum(axis=0) > price
        in_spread = effective * np.square(np.linalg.solve(pull_root, pulls @ orthonormal.T)).sum(axis=0) > price
        mean, spread = (
            tuple(t for t in terms if any(_divides(t, other) for other in chosen))
            for chosen in (
                [(), *(t for t, keep in zip(terms, in_mean, strict=True) if keep)],
                [(), *(t for t, keep in zip(terms, in_spread, strict=True) if keep and len(t) <= _SPREAD_DEGREE)],
            )
        )
        zeros = np.zeros((len(children), len(spread)))
        return cls(children, mean, spread, zeros, zeros, zeros[:, [0, 0]].T, zeros, -np.inf).refit(
            table, _STEPS if len(spread) > 1 else 1
        )

    def refit(self, table: Table, steps: int) -> "Correlated":
        """The same terms, with coefficients for these rows: least squares, and Fisher scoring for the spreads."""
        targets, of_mean, of_spread = table.columns[self.children], *map(table.features, self._terms)
        log_spreads, weighted_spread = self.log_spreads, of_spread * table.shares
        fitted = (log_spreads @ of_spread).clip(*self.limits[..., None])
        for _ in range(steps):
            weighted = of_mean * (table.shares * np.exp(-2 * fitted.mean(axis=0)))
            means = solved(weighted @ of_mean.T, weighted @ targets.T).T
            residuals = targets - means @ of_mean
            scores = residuals * np.exp(-fitted)
            covariance = (scores * table.shares) @ scores.T + THINNEST**2 * np.eye(len(scores))
            precision = np.linalg.inv(covariance)
            pulls = solved(weighted_spread @ of_spread.T, weighted_spread @ (scores * (precision @ scores) - 1).T)
            step = solved(precision * covariance + np.eye(len(scores)), pulls.T)
            log_spreads = log_spreads + step / max(np.abs(step).max() / _LONGEST_STEP, 1)
            limits = spread_limits(log_spreads @ of_spread)
            fitted = (log_spreads @ of_spread).clip(*limits[..., None])
        scores = residuals * np.exp(-fitted)
        root = _root((scores * table.shares) @ scores.T + THINNEST**2 * np.eye(len(scores)))
        likelihood = -float((fitted @ table.shares).sum() + np.log(root.diagonal()).sum() + len(root) / 2)
        return Correlated(self.children, *self._terms, means, log_spreads, limits, root, likelihood)

    @property
    def _terms(self) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
        return self.mean_terms, self.spread_terms


def _root(covariance: Floats) -> Floats:
    return np.linalg.cholesky(covariance + np.diag(1e-13 * covariance.diagonal() + 1e-30))


def _divides(term: Term, other: Term) -> bool:
    return all(term.count(j) <= other.count(j) for j in term)
