"""The posterior of a Gaussian process's hyperparameters, which few runs leave in much doubt.

It has a mode for each form: the scales of the inputs and the output, how gentle the function is, and whether it has a
ridge. Each is climbed and weighed by its Laplace evidence, and Hamiltonian Monte Carlo explores those that matter.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import softmax

from apportion.arrays import Bools, Floats, Ints
from apportion.draws.sample import resample
from apportion.surrogates.features import Coordinates, InputTransform
from apportion.surrogates.kernel import SCALARS, Inputs, Kernel, misfit

# Normal priors on the vector of `Kernel.of`, as (mean, SD), and for each input also the SD of a part that all share.
# They were set on test functions of six inputs; with more, each input is expected to matter less.
_USUAL_INPUTS = 6
_RELEVANCE, _CURVE = (-2.4, 1.7, 0.7), (-3.7, 1.2, 2.0)
_BLEND_SD, _DIRECTION_SD = 0.25, 0.2
_SMOOTH, _ROUGH, _NOISE, _KNOWN_NOISE = (0.0, 1.5), (-1.5, 2.0), (-7.0, 2.5), (-2.0, 1.5)
_SLOPE, _TIED_SLOPE, _DECAY = (-1.5, 1.5), (0.0, 1.5), (2.0, 0.7)
_LOG_OFFSET, _FREE_OFFSET = (0.0, 0.15), (1.0, 1.5)
_STRAIGHT_OFFSET = (4.0, 1e-3)  # runs that tie at the edge of a free warp would bend it without limit
_GENTLE_RELEVANCE, _GENTLE_SMOOTH, _GENTLE_SLOPE = -0.5, 2.0, 1.0  # added to the means: nearly a low polynomial

_THIN = 5  # the inputs' widest standardised direction over their narrowest, past which whitening is tried
_FIRST_STEPS, _STEPS, _FLAT = 25, 70, 0.1  # likelihoods for every form, more for the best, and a gradient that ends it
_FINALISTS, _RIDGES, _WEIGHED = 4, 2, 3  # forms that are climbed to the top, tried with a ridge, and given a Hessian
_RIDGE_START = 0.4  # the direction's length; at 0 the likelihood has no slope along it
_SPARE_FOR_A_RIDGE = 10  # runs beyond one for each input; with fewer, some direction fits any outputs
_WITHOUT_THE_RIDGE = 0.5  # the least share of the draws that do without a rough ridge
_HOPELESS = 15  # below the best log posterior
_TEMPER = 0.5  # the power of the evidence; no form is the true one, so none should win outright
_LEAPS, _WARM_UP, _FIRST_STEP, _ACCEPTANCE, _DIVERGED = 8, 4, 0.4, 0.7, 200


@dataclass(frozen=True, eq=False)
class Scales:
    """From rows to a kernel's inputs. A categorical input has an indicator for each of its `levels`."""

    numeric: Ints
    level_inputs: Ints
    levels: Floats
    base: Coordinates
    other: Coordinates

    @classmethod
    def choices(cls, rows: Floats, categorical: Sequence[int]) -> list[tuple["Scales", float]]:
        """Each with the `blend` that it starts from: logarithms, the raw inputs, and either whitened."""
        varying = np.flatnonzero(np.ptp(rows, axis=0) > 1e-12 * np.abs(rows).max(axis=0))
        found = [(j, level) for j in np.intersect1d(varying, categorical) for level in np.unique(rows[:, j])]
        level_inputs, levels = np.reshape(found, (-1, 2)).T
        parts = np.setdiff1d(varying, categorical), level_inputs.astype(int), levels
        columns = _expanded(rows, *parts)
        transform = replace(InputTransform.of(columns), levels=levels[:0], level_inputs=varying[:0])
        raw, logs = (Coordinates.of(columns, transform, view, whiten=False) for view in ("raw", "transformed"))
        plain = cls(*parts, logs, raw)
        choices = [(plain, 0.0), (plain, 1.0)] if transform.changes.any() else [(plain, 0.0)]
        for standard in (logs, raw)[: len(choices)]:
            if np.linalg.cond(standard(columns)[: max(len(parts[0]), 1)]) > _THIN:
                white = Coordinates.of(columns, transform, standard.view, whiten=True)
                choices.append((cls(*parts, white, white), 0.0))
        return choices

    def __len__(self) -> int:
        return len(self.base)

    def __call__(self, rows: Floats) -> Inputs:
        columns = _expanded(rows, self.numeric, self.level_inputs, self.levels)
        return Inputs.of(self.base(columns).astype(float), self.other(columns))


def _expanded(rows: Floats, numeric: Ints, level_inputs: Ints, levels: Floats) -> Floats:
    return np.hstack([rows[:, numeric], rows[:, level_inputs] == levels])


class Warp(NamedTuple):
    """log(side * (y - edge) + shift) for each output, where `edge` is the run farthest from its long tail."""

    side: Floats
    edge: Floats
    shift: Floats

    @classmethod
    def of(cls, values: Floats, zero: Floats | None) -> "Warp":
        """Given where the outputs' `zero` lies, this is their plain logarithm."""
        lean = np.power(values - values.mean(axis=0), 3).mean(axis=0) if zero is None else values[0] - zero
        side = np.where(lean < 0, -1.0, 1.0)
        edge = side * (side * values).min(axis=0)
        return cls(side, edge, values.std(axis=0) if zero is None else np.abs(edge - zero))

    def gaps(self, values: Floats) -> Floats:
        return self.side * (values - self.edge)

    def __call__(self, values: Floats) -> Floats:
        return np.log(self.gaps(values) + self.shift)


class Runs(NamedTuple):
    """Outputs that share a kernel. Those not `exact` lie on a floor or a ceiling, and only bound the process."""

    rows: Floats
    values: Floats
    exact: Bools

    def only(self, kept: Bools | Ints) -> "Runs":
        return Runs(self.rows[kept], self.values[kept], self.exact[kept])


@dataclass(frozen=True, eq=False)
class Form:
    """A prior. The hyperparameters are `mean + root @ z`, for a standard normal z."""

    scales: Scales
    blend: float
    warp: Warp
    logged: bool = False
    noisy: bool = False
    gentle: bool = False
    ridge: bool = False
    straight: bool = False

    @cached_property
    def _prior(self) -> tuple[Floats, Floats]:
        size = len(self.scales)
        crowding = np.log(size / _USUAL_INPUTS) / 2

        def exchangeable(own: float, shared: float = 0.0) -> Floats:
            return own * np.eye(size) + (np.sqrt(own**2 + size * shared**2) - own) / size

        offset, noise = _LOG_OFFSET if self.logged else _FREE_OFFSET, _KNOWN_NOISE if self.noisy else _NOISE
        offset = _STRAIGHT_OFFSET if self.straight else offset
        means, sds = np.transpose([_SMOOTH, _ROUGH, noise, _SLOPE, _TIED_SLOPE, _DECAY, offset])
        means[[0, 3]] += self.gentle * _GENTLE_SMOOTH, self.gentle * _GENTLE_SLOPE - crowding
        each = [_RELEVANCE[0] + self.gentle * _GENTLE_RELEVANCE - crowding, self.blend, _CURVE[0] - crowding, 0]
        spreads = _RELEVANCE[1:], (_BLEND_SD,), _CURVE[1:], (self.ridge * _DIRECTION_SD * np.exp(-crowding),)
        root = block_diag(*(exchangeable(*own) for own in spreads), np.diag(sds))
        return np.append(np.repeat(each, size), means), root

    @property
    def root(self) -> Floats:
        return self._prior[1]

    def vector(self, z: Floats) -> Floats:
        return self._prior[0] + self.root @ z


@dataclass(frozen=True, eq=False)
class Mode:
    """A place `z` in the posterior of one form."""

    form: Form
    runs: Runs
    z: Floats

    @classmethod
    def start(cls, form: Form, runs: Runs) -> "Mode":
        return cls(form, runs, np.zeros(4 * len(form.scales) + SCALARS))

    @property
    def kernel(self) -> Kernel:
        return Kernel.of(self.form.vector(self.z))

    @cached_property
    def _data(self) -> tuple[Inputs, Floats, Floats, Bools]:
        form, runs = self.form, self.runs
        return form.scales(runs.rows), form.warp.gaps(runs.values), form.warp.shift, runs.exact

    def energy(self, z: Floats) -> tuple[float, Floats]:
        """Minus the log posterior, and its gradient."""
        value, gradient = misfit(self.form.vector(z), *self._data)
        return float(value + z @ z / 2), gradient @ self.form.root + z

    @cached_property
    def height(self) -> float:
        return -self.energy(self.z)[0]

    @property
    def is_rough_ridge(self) -> bool:
        """Such a ridge can tilt until no run lies near a step, and then seem exact however its evidence is weighed."""
        return self.form.ridge and self.kernel.rough > self.kernel.smooth

    def climbed(self, steps: int = _STEPS, metric: Floats | None = None) -> "Mode":
        """`metric` is a guess at `spread`, which saves steps."""
        axes = np.eye(len(self.z)) if metric is None else metric

        def along(move: Floats) -> tuple[float, Floats]:
            value, gradient = self.energy(self.z + axes @ move)
            return min(value, 1e10), gradient @ axes

        options = {"maxfun": steps, "ftol": 1e-12, "gtol": _FLAT, "maxcor": 20}
        return replace(
            self, z=self.z + axes @ minimize(along, 0 * self.z, jac=True, method="L-BFGS-B", options=options).x
        )

    def with_ridge(self) -> "Mode":
        """Started along the linear trend, since a ridge function's gradient points along its direction everywhere."""
        linear, form = self.kernel.linear(self._data[0]), replace(self.form, ridge=True)
        size, linear, targets = linear.shape[1], linear - linear.mean(axis=0), form.warp(self.runs.values)
        slopes = np.linalg.solve(linear.T @ linear + 0.1 * np.eye(size), linear.T @ (targets - targets.mean(axis=0)))
        z, own = self.z.copy(), slice(3 * size, 4 * size)
        z[own] = _RIDGE_START * np.linalg.svd(slopes, full_matrices=False)[0][:, 0] / np.diag(form.root)[own]
        z[:size] -= 0.5  # the ridge takes over some of each input's own part
        return Mode(form, self.runs, z)

    @cached_property
    def spread(self) -> Floats:
        """A root of the covariance of Laplace's approximation, which is never wider than the prior."""
        here, hessian, step = self.energy(self.z)[1], np.eye(len(self.z)), 1e-3
        for j in np.flatnonzero(self.form.root.any(axis=0)):
            hessian[j] = (self.energy(self.z + step * hessian[j])[1] - here) / step
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        return vectors / np.sqrt(np.maximum(np.abs(values), 1))

    @property
    def evidence(self) -> float:
        return self.height + float(np.linalg.slogdet(self.spread)[1])

    def chain(self, count: int, rng: np.random.Generator) -> Iterator["Mode"]:
        """Every other state of Hamiltonian Monte Carlo, with `spread` as its metric."""
        z, (energy, gradient), step = self.z, self.energy(self.z), _FIRST_STEP
        for turn in range(-_WARM_UP, 2 * count - 1):
            start = rng.standard_normal(len(z))
            place, momentum, slope = z, start, gradient
            for _ in range(_LEAPS):
                momentum = momentum - step / 2 * slope @ self.spread
                place = place + step * self.spread @ momentum
                reached, slope = self.energy(place)
                momentum = momentum - step / 2 * slope @ self.spread
                if reached > energy + _DIVERGED:
                    break
            chance = np.exp(min(0, float(energy - reached + (start @ start - momentum @ momentum) / 2)))
            if rng.random() < chance:
                z, energy, gradient = place, reached, slope
            step *= np.exp(chance - _ACCEPTANCE)
            if turn >= 0 and turn % 2 == 0:
                yield replace(self, z=z)


def find_modes(forms: Sequence[Form], runs: Runs) -> list[Mode]:
    """Those worth weighing, the highest first."""

    def highest(modes: Sequence[Mode], most: int) -> list[Mode]:
        return sorted(modes, key=lambda mode: -mode.height)[:most]

    both = (replace(form, gentle=gentle) for form in forms for gentle in (False, True))
    modes = [Mode.start(form, runs).climbed(_FIRST_STEPS) for form in both]
    modes = highest([mode.climbed() for mode in highest(modes, _FINALISTS)], _FINALISTS)
    ridges = _RIDGES * (runs.exact.sum() >= _SPARE_FOR_A_RIDGE + len(forms[0].scales))
    plain, modes = modes[0], highest(modes + [mode.with_ridge().climbed() for mode in modes[:ridges]], _WEIGHED)
    modes = [mode for mode in modes if mode.height >= modes[0].height - _HOPELESS]
    return modes + [plain] * (modes[0].is_rough_ridge and plain not in modes)


def explore(modes: Sequence[Mode], count: int, rng: np.random.Generator) -> tuple[Mode, list[Mode]]:
    """The mode of the most evidence, and `count` draws from the posterior."""
    weights = softmax(_TEMPER * np.array([mode.evidence for mode in modes]))
    best, plain = modes[int(weights.argmax())], np.array([not mode.form.ridge for mode in modes])
    if best.is_rough_ridge and plain.any():
        weights[plain.argmax()] += _WITHOUT_THE_RIDGE / (1 - _WITHOUT_THE_RIDGE)
    counts = np.bincount(resample(weights, count, rng), minlength=len(modes)).tolist()
    draws = [own for mode, each in zip(modes, counts, strict=True) if each for own in mode.chain(each, rng)]
    return best, draws
