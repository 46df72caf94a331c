"""The covariance function of a Gaussian process, and its likelihood.

A warped output is a linear trend, plus a curve in each input, plus a stationary process, plus noise. That process has a
smooth part (squared exponential) and a rough one (Matérn 3/2), so the runs set the smoothness.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import fdtri, gammaincinv

from apportion.arrays import Bools, Floats, Ints

SCALARS = 7  # the hyperparameters that belong to no input

_LOG_ORDERS = np.log(np.arange(1, 9))  # of a curve's terms
_CURVE_REACH = 2.0  # standard deviations; the curves level off beyond about this
_JITTER = 1e-11  # of the prior variance, so that a Cholesky factor exists
_LOG_LIMITS = (-20, 8)  # of a hyperparameter, far outside its prior; an optimiser's trial steps would overflow
# Strata of each spectrum. Runs leave only its far tail in doubt, so they crowd there.
_STRATA = np.append(0, 1 - np.geomspace(0.9, 1e-8, 48))


class Inputs(NamedTuple):
    """(rows, columns): the standardised inputs, the step from them to their other scale, and the curves' basis."""

    base: Floats
    bend: Floats
    curves: Floats

    @classmethod
    def of(cls, base: Floats, other: Floats) -> "Inputs":
        """From (columns, rows). The curves are rational Chebyshev functions, which stay bounded in the tails."""
        curves = np.empty((len(_LOG_ORDERS), *base.shape))
        curves[0] = base / np.sqrt(np.square(base) + _CURVE_REACH**2)
        twice = 2 * curves[0]
        for order in range(1, len(curves)):
            np.multiply(twice, curves[order - 1], out=curves[order])
            curves[order] -= curves[order - 2] if order > 1 else 1
        return cls(base.T, (other - base).T, curves.reshape(-1, base.shape[1]).T)

    def only(self, kept: Bools | Ints) -> "Inputs":
        return Inputs(*(part[kept] for part in self))


@dataclass(frozen=True, eq=False)
class Kernel:
    """The hyperparameters.

    Attributes:
        relevance: the inverse of each input's length scale.
        blend: how far each input is bent towards its other scale.
        curve: the prior SD of each input's curve.
        direction: a combination of the inputs along which the process also varies, as a ridge function does.
        smooth, rough, noise: variances.
        slope, tied_slope: the prior variance of a linear term is `slope + tied_slope * relevance**2`.
        decay: a curve's term of order k has k**-decay of the first one's SD.
        offset: multiplies the shift inside the output's logarithm. A large one leaves the output as it is.
    """

    relevance: Floats
    blend: Floats
    curve: Floats
    direction: Floats
    smooth: float
    rough: float
    noise: float
    slope: float
    tied_slope: float
    decay: float
    offset: float

    @classmethod
    def of(cls, vector: Floats) -> "Kernel":
        """`vector` holds the fields in order: the positive ones by their logarithms, and variances by their SDs'."""
        vector = vector.clip(*_LOG_LIMITS)
        relevance, blend, curve, direction = vector[:-SCALARS].reshape(4, -1)
        smooth, rough, noise, slope, tied = np.exp(2 * vector[-SCALARS:-2]).tolist()
        each = np.exp(relevance), blend, np.exp(curve), direction
        return cls(*each, smooth, rough, noise, slope, tied, vector[-2], np.exp(vector[-1]))

    @cached_property
    def slopes(self) -> Floats:
        return self.slope + self.tied_slope * np.square(self.relevance)

    @cached_property
    def curves(self) -> Floats:
        return np.square(np.exp(-self.decay * _LOG_ORDERS)[:, None] * self.curve).ravel()

    @cached_property
    def level(self) -> float:
        """The prior variance of the constant: as much as everything else together."""
        return float(self.smooth + self.rough + self.slopes.sum() + self.curves.sum())

    @property
    def nugget(self) -> float:
        return self.noise + _JITTER * self.level

    def linear(self, inputs: Inputs) -> Floats:
        return inputs.base + self.blend * inputs.bend

    def places(self, linear: Floats) -> Floats:
        """Where the stationary process is read."""
        return np.column_stack([linear * self.relevance, linear @ self.direction])

    def trend(self, left: Inputs, right: Inputs) -> Floats:
        linear = (self.linear(left) * self.slopes) @ self.linear(right).T
        return linear + left.curves @ (right.curves * self.curves).T + self.level

    def __call__(self, left: Inputs, right: Inputs) -> Floats:
        smooth, rough, _ = _correlations(self.places(self.linear(left)), self.places(self.linear(right)))
        return self.trend(left, right) + self.smooth * smooth + self.rough * rough

    def variance(self, inputs: Inputs) -> Floats:
        trend = np.square(self.linear(inputs)) @ self.slopes + np.square(inputs.curves) @ self.curves
        return trend + self.level + self.smooth + self.rough

    def combination(self, runs: Inputs, duals: Floats) -> "Combination":
        """The function `self(inputs, runs) @ duals`."""
        linear = self.linear(runs)
        trend = (linear * self.slopes).T @ duals, (runs.curves * self.curves).T @ duals, self.level * duals.sum(axis=0)
        return Combination(self, self.places(linear), duals, *trend)

    def prior_draws(self, count: int, rng: np.random.Generator) -> Callable[[Inputs], Floats]:
        """Functions with this covariance, from random Fourier features (Rahimi and Recht 2007)."""
        size, masses = len(self.relevance) + 1, np.diff(_STRATA)
        levels = _STRATA[:-1] + masses * rng.random(len(masses))
        radii = np.sqrt(np.concatenate([2 * gammaincinv(size / 2, levels), size * fdtri(size, 3, levels)]))
        directions = rng.standard_normal((size, len(radii)))
        frequencies = (directions * radii / np.linalg.norm(directions, axis=0)).astype(np.float32)
        spectrum = np.outer([self.smooth, self.rough], masses).ravel()
        cosines, sines, slopes, curves, constant = (
            np.sqrt(variances)[:, None] * rng.standard_normal((len(variances), count))
            for variances in (spectrum, spectrum, self.slopes, self.curves, np.array([self.level]))
        )
        cosines, sines = cosines.astype(np.float32), sines.astype(np.float32)

        def values(inputs: Inputs) -> Floats:
            linear = self.linear(inputs)
            phases = self.places(linear).astype(np.float32) @ frequencies
            waves = np.cos(phases) @ cosines + np.sin(phases) @ sines
            return waves + linear @ slopes + inputs.curves @ curves + constant

        return values


class Combination(NamedTuple):
    """A weighted sum of a kernel at the runs, with the trend's coefficients worked out."""

    kernel: Kernel
    places: Floats
    duals: Floats
    slopes: Floats
    curves: Floats
    constant: Floats

    def __call__(self, inputs: Inputs) -> Floats:
        kernel, linear = self.kernel, self.kernel.linear(inputs)
        smooth, rough, _ = _correlations(kernel.places(linear), self.places)
        smooth *= kernel.smooth / kernel.rough
        smooth += rough
        return kernel.rough * (smooth @ self.duals) + linear @ self.slopes + inputs.curves @ self.curves + self.constant


def _correlations(left: Floats, right: Floats) -> tuple[Floats, Floats, Floats]:
    """The squared exponential, the Matérn 3/2, and the latter's exponential factor."""
    halves = [-np.vecdot(own, own) / 2 for own in (left, right)]
    ones = [np.ones(len(own)) for own in (left, right)]
    exponent = np.column_stack([left, halves[0], ones[0]]) @ np.column_stack([right, ones[1], halves[1]]).T
    rough = exponent * -6
    np.sqrt(np.abs(rough, out=rough), out=rough)
    factor = np.negative(rough)
    np.exp(factor, out=factor)
    rough += 1
    rough *= factor
    return np.exp(np.minimum(exponent, 0, out=exponent), out=exponent), rough, factor


def inverse_of(factor: Floats) -> Floats:
    """Of the matrix with this lower Cholesky factor."""
    half = lapack.dpotri(factor, lower=True)[0]
    inverse = half + half.T
    np.fill_diagonal(inverse, np.diag(half))
    return inverse


def misfit(vector: Floats, inputs: Inputs, gaps: Floats, shifts: Floats, exact: Bools) -> tuple[float, Floats]:
    """Minus the log marginal likelihood of `Kernel.of(vector)`, and its gradient.

    The process is fitted to log(gaps + offset * shifts), with a column for each output. Each has a variance of its
    own, which is integrated out. Together they count as one, since outputs that share a kernel are much alike.
    """
    kernel, count = Kernel.of(vector), len(gaps)
    shifted = gaps + kernel.offset * shifts
    targets, pulls = np.log(shifted), kernel.offset * shifts / shifted
    jacobian, by_offset = count * targets[exact].mean(), count * pulls[exact].mean()
    targets -= targets.mean(axis=0)
    linear = kernel.linear(inputs)
    places = kernel.places(linear)
    smooth, rough, decayed = _correlations(places, places)
    matrix = kernel.trend(inputs, inputs) + kernel.smooth * smooth + kernel.rough * rough
    matrix.flat[:: count + 1] += kernel.nugget
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        return np.inf, 0 * vector
    weights = inverse_of(factor)
    duals = weights @ targets
    variances = np.maximum(np.vecdot(duals.T, targets.T) / count, 1e-100)
    value = count * np.log(variances).mean() / 2 + np.log(np.diag(factor)).sum() + jacobian
    scaled = duals / (variances * len(variances))
    by_offset += np.vdot(scaled, pulls - pulls.mean(axis=0))
    weights -= scaled @ duals.T  # now twice the derivative with respect to the matrix

    by_noise, pushed = np.trace(weights), weights @ linear
    by_level = weights.sum() + _JITTER * by_noise
    by_smooth, by_rough = (np.vdot(weights, own) + by_level for own in (smooth, rough))
    by_slopes = np.vecdot(pushed.T, linear.T) + by_level
    by_tied = by_slopes * kernel.tied_slope * np.square(kernel.relevance)
    by_curves = (np.vecdot((weights @ inputs.curves).T, inputs.curves.T) + by_level) * kernel.curves
    by_curves = by_curves.reshape(len(_LOG_ORDERS), -1)
    weights *= kernel.smooth * smooth + 3 * kernel.rough * decayed
    by_places = weights @ places - weights.sum(axis=1, keepdims=True) * places
    by_linear = pushed * kernel.slopes + by_places[:, :-1] * kernel.relevance + by_places[:, -1:] * kernel.direction
    gradient = [
        np.vecdot(by_places.T, places.T)[:-1] + by_tied,
        np.vecdot(by_linear.T, inputs.bend.T),
        by_curves.sum(axis=0),
        by_places[:, -1] @ linear,
        [kernel.smooth * by_smooth, kernel.rough * by_rough, kernel.noise * by_noise],
        [kernel.slope * by_slopes.sum(), by_tied.sum(), -_LOG_ORDERS @ by_curves.sum(axis=1), by_offset],
    ]
    return value, np.concatenate(gradient)
