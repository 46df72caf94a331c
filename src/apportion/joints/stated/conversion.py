"""From a copula's latent correlations to those that they induce among the inputs, and back."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from apportion.arrays import Floats
from apportion.errors import InputError
from apportion.joints.stated.marginals import REACH, Discrete, Lognormal, Marginal, Normal, Uniform
from apportion.joints.stated.student import chi_squared, to_student

SCALES = ("spearman", "kendall", "pearson", "latent")
_TERMS = 200  # of the Hermite series, whose remainder falls as the latent correlation to this power
_GRID = np.linspace(-REACH, REACH, 2_051)
_RANKS = Uniform(0.0, 1.0, "ranks")
_SLACK = 1e-6  # of a correlation at the very edge of its range


class Link(NamedTuple):
    """A pair's correlation as a polynomial in the latent one, or in closed form."""

    kind: str
    terms: Floats

    def __call__(self, latent: float) -> float:
        if self.kind == "series":
            return float(self.terms @ latent ** np.arange(len(self.terms)))
        if self.kind == "lognormal":
            return float(np.expm1(latent * self.terms.prod()) / np.sqrt(np.expm1(self.terms**2).prod()))
        return float(np.arcsin(latent * self.terms[0]) / np.arcsin(self.terms[0]))

    def inverse(self, induced: float) -> float:
        if self.kind == "lognormal":
            return float(np.log1p(induced * np.sqrt(np.expm1(self.terms**2).prod())) / self.terms.prod())
        if self.kind == "arcsine":
            return float(np.sin(induced * np.arcsin(self.terms[0])) / self.terms[0])
        from scipy.optimize import brentq  # slow to import

        return float(brentq(lambda latent: self(latent) - induced, -1, 1))


class Links:
    """The link of each pair of `marginals` on one scale, for a Gaussian copula or, with `df`, a t copula.

    Without a closed form, each input is expanded in Hermite polynomials of its latent normal variable. The covariance
    is then the power series whose terms are products of their coefficients (Mehler's formula). A t copula is Gaussian
    given its chi-squared divisor, over which the series is averaged.
    """

    def __init__(self, marginals: Mapping[str, Marginal], scale: str, df: float | None) -> None:
        self._marginals, self._scale, self._df = marginals, scale, df
        self._expansions: dict[Marginal, tuple[Floats, Floats, Floats]] = {}
        nodes = np.zeros(1) if df is None else np.linspace(-7.5, 5.5, 27)
        self._shares = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum()
        self._divisors = np.ones(1) if df is None else np.sqrt(chi_squared(df).inverse(nodes) / df)

    def obstacle(self, name: str) -> str:
        """Why this input has no correlations on this scale, if it has none."""
        marginal = self._marginals[name]
        if marginal.support[0] == marginal.support[1]:
            return "is fixed"
        if isinstance(marginal, Discrete) and not marginal.ordered:
            return "has categories with no order (say that they are ordered, if they are)"
        if self._scale == "kendall" and marginal.discrete:
            return 'is discrete, and ties leave Kendall\'s tau ambiguous (use the scale "spearman" or "latent")'
        if self._scale == "pearson" and not np.isfinite(marginal.moments[1]):
            return 'has no finite variance (use the scale "spearman" or "kendall")'
        return ""

    def between(self, first: str, second: str) -> Link:
        pair = self._marginals[first], self._marginals[second]
        normal = self._df is None and all(isinstance(own, Normal) for own in pair)
        if self._scale == "latent" or (self._scale == "pearson" and normal):
            return Link("series", np.array([0.0, 1.0]))
        if self._scale == "kendall":
            return Link("arcsine", np.ones(1))
        if self._df is None and self._scale == "spearman" and not any(own.discrete for own in pair):
            return Link("arcsine", np.full(1, 0.5))
        log_sds = [own.log_sd for own in pair if isinstance(own, Lognormal)]
        if self._df is None and self._scale == "pearson" and len(log_sds) == 2:
            return Link("lognormal", np.array(log_sds))
        return Link("series", self._series(pair))

    def latent(self, first: str, second: str, stated: float) -> float:
        """The latent correlation that gives the `stated` one."""
        for name in (first, second):
            if obstacle := self.obstacle(name):
                raise InputError(
                    f"`{first}` and `{second}` cannot have a correlation of {stated:g}: `{name}` {obstacle}."
                )
        if self._scale == "latent":
            return stated
        link = self.between(first, second)
        low, high = link(-1.0), link(1.0)
        if not low - _SLACK <= stated <= high + _SLACK:
            raise InputError(
                f"`{first}` and `{second}` cannot have a {self._scale.capitalize()} correlation of {stated:g}: their "
                f"marginals allow only {low:.4f} to {high:.4f}. Choose a value in that range, or check its scale."
            )
        return 1.0 if stated >= high - 1e-12 else -1.0 if stated <= low + 1e-12 else link.inverse(stated)

    def _series(self, pair: Sequence[Marginal]) -> Floats:
        (cuts, steps, terms), (other_cuts, other_steps, other_terms) = map(self._expansion, pair)
        series = self._shares @ (terms * other_terms)
        if np.prod([abs(1 - self._shares @ np.square(own).sum(axis=1)) for own in (terms, other_terms)]) < 1e-14:
            return series
        # Steps leave a slow tail of terms, which matters only near -1 and 1. Two high powers make both ends exact.
        high = _coupled(cuts, steps, other_cuts, other_steps) - series.sum()
        low = -_coupled(cuts, steps, -other_cuts[::-1], other_steps[::-1]) - series @ (-1.0) ** np.arange(len(series))
        return np.concatenate([series, np.zeros(2 * _TERMS), [(high + low) / 2, (high - low) / 2]])

    def _expansion(self, marginal: Marginal) -> tuple[Floats, Floats, Floats]:
        """The standardised input, or its rank, as `steps` at the scores `cuts`; and its Hermite coefficients."""
        marginal = _RANKS if self._scale == "spearman" and not marginal.discrete else marginal
        if marginal not in self._expansions:
            cuts, steps = self._staircase(marginal)
            steps = steps / np.sqrt(_coupled(cuts, steps, cuts, steps))
            places = self._divisors[:, None] * (cuts if self._df is None else to_student(cuts, self._df))
            terms = np.empty((len(places), _TERMS))
            terms[:, 0] = ndtr(-places) @ steps
            terms[:, 0] -= self._shares @ terms[:, 0]
            before, current = np.zeros_like(places), np.exp(-(places**2) / 2) / np.sqrt(2 * np.pi)
            for k in range(1, _TERMS):
                terms[:, k] = current @ steps / np.sqrt(k)
                before, current = current, (places * current - np.sqrt(k - 1) * before) / np.sqrt(k)
            self._expansions[marginal] = cuts, steps, terms
        return self._expansions[marginal]

    def _staircase(self, marginal: Marginal) -> tuple[Floats, Floats]:
        if not isinstance(marginal, Discrete):
            return (_GRID[:-1] + _GRID[1:]) / 2, np.diff(marginal.inverse(_GRID))
        ranks = (marginal.cumulative[:-1] + marginal.cumulative[1:]) / 2
        cuts, steps = marginal.thresholds, np.diff(ranks if self._scale == "spearman" else marginal.levels)
        if len(cuts) < len(_GRID):
            return cuts, steps
        cell = np.unique(np.searchsorted(_GRID, cuts), return_inverse=True)[1]
        merged = np.maximum(np.bincount(cell, steps), 1e-300)
        return ndtri((np.bincount(cell, steps * ndtr(cuts)) / merged).clip(1e-16, 1 - 1e-16)), merged


def _coupled(cuts: Floats, steps: Floats, other_cuts: Floats, other_steps: Floats) -> float:
    """The covariance of two staircases of one normal variable. Steps at a < b contribute P(Z < a) P(Z > b)."""
    place = np.searchsorted(other_cuts, cuts)
    below = np.concatenate([[0], np.cumsum(other_steps * ndtr(other_cuts))])
    above = np.concatenate([np.cumsum((other_steps * ndtr(-other_cuts))[::-1])[::-1], [0]])
    return float(steps @ (ndtr(-cuts) * below[place] + ndtr(cuts) * above[place]))
