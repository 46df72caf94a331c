"""The normal scores of a multivariate t distribution, which are what a t copula's marginals transform."""

from dataclasses import dataclass
from functools import lru_cache
from typing import final

import numpy as np
from scipy.special import gammainccinv, gammaincinv, ndtr, ndtri, stdtr, stdtrit

from apportion.arrays import Floats, Ints
from apportion.joints.mixture import Mixture
from apportion.joints.sampler import Sampler
from apportion.joints.stated.marginals import REACH, Tabulated


@final
@dataclass(frozen=True, eq=False)
class StudentScores(Sampler):
    """The normal scores of a multivariate t with the shape of `gaussian`.

    Given k of its coordinates, at squared distance q, the rest are t with `df` + k degrees of freedom: the Gaussian
    conditional, stretched by the root of (`df` + q) over a chi-squared variable. That takes one more column of noise.
    """

    gaussian: Mixture
    df: float

    @property
    def size(self) -> int:
        return self.gaussian.size

    @property
    def noise_size(self) -> int:
        return self.size + 1

    @property
    def work(self) -> float:
        return 2 * self.gaussian.work + 30 * self.size

    @property
    def centre(self) -> Floats:
        return np.zeros(self.size)

    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        anchors, fresh = to_student(rows, self.df), noise[..., :-1]
        means = self.gaussian.redraw(anchors, orders, cuts, np.zeros_like(fresh[:, :, :1]))
        spreads = self.gaussian.redraw(np.zeros_like(anchors), orders, cuts, fresh)
        whitened = np.array([self.gaussian.to_normal(own, order) for own, order in zip(anchors, orders, strict=True)])
        distances = np.take_along_axis(self._distances(whitened), cuts[:, None], axis=2)
        squares = np.empty(spreads.shape[:-1])
        for cut in np.unique(cuts):
            which, place = np.nonzero(cuts == cut)
            squares[which, :, :, place] = chi_squared(self.df + int(cut)).inverse(noise[which, :, :, -1])
        return from_student(means + spreads * np.sqrt(distances[:, :, None] / squares)[..., None], self.df)

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        whitened = self.gaussian.to_normal(to_student(rows, self.df), order)
        standard = whitened * np.sqrt((self.df + np.arange(self.size)) / self._distances(whitened)[:, :-1])
        scores = np.empty((len(rows), self.size - start))
        for k in range(start, self.size):
            scores[:, k - start] = from_student(standard[:, k], self.df + k)
        return scores

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        start, anchors = self.size - scores.shape[1], to_student(onto, self.df)
        whitened = self.gaussian.to_normal(anchors, order)
        distance = self._distances(whitened)[:, start]
        for k in range(start, self.size):
            whitened[:, k] = to_student(scores[:, k - start], self.df + k) * np.sqrt(distance / (self.df + k))
            distance = distance + whitened[:, k] ** 2
        return from_student(self.gaussian.from_normal(whitened[:, start:], order, anchors), self.df)

    def _distances(self, whitened: Floats) -> Floats:
        """`df` plus the squared distance of the first 0, 1, ... coordinates."""
        return self.df + np.cumsum(np.insert(np.square(whitened), 0, 0, axis=-1), axis=-1)


def to_student(scores: Floats, df: float) -> Floats:
    """The t quantiles at these normal scores."""
    table, stretch = _student(df)
    return np.sinh(stretch * table.forward(scores))


def from_student(values: Floats, df: float) -> Floats:
    table, stretch = _student(df)
    return table.inverse(np.arcsinh(values) / stretch)


@lru_cache(512)
def _student(df: float) -> tuple[Tabulated, float]:
    """Normal scores at evenly spaced arcsinh(t): the direction that every generated row takes is the quick one."""
    stretch = float(np.arcsinh(-stdtrit(df, ndtr(-REACH))) / REACH)

    def score(places: Floats) -> Floats:
        return -np.sign(places) * ndtri(stdtr(df, -np.sinh(stretch * np.abs(places))))

    return Tabulated.of(score, (-REACH, REACH), "normal scores of t"), stretch


@lru_cache(512)
def chi_squared(df: float) -> Tabulated:
    return Tabulated.of(lambda scores: 2 * gamma_quantile(df / 2, scores), (0, np.inf), "chi-squared")


def gamma_quantile(shape: float, scores: Floats) -> Floats:
    """At normal scores, with full precision in both tails."""
    tail = ndtr(-np.abs(scores))
    return np.where(scores < 0, gammaincinv(shape, tail), gammainccinv(shape, tail))
