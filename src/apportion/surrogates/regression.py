"""Ridge regression on the simplest features that predict held-out runs well enough."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from apportion.arrays import Bools, Floats
from apportion.draws.sample import Sample
from apportion.joints.sampler import Sampler
from apportion.surrogates.features import (
    Coordinates,
    Features,
    Generative,
    Hidden,
    Hinges,
    InputTransform,
    Polynomial,
    View,
    leading_components,
    lookups,
)
from apportion.surrogates.network import train

_CHUNK_VALUES = 2**18  # so that the features of a chunk stay in the processor's cache
_MOST_FEATURES, _MOST_KNOTS, _MOST_LINEAR_ROWS = 300, 15, 30_000
_ROWS_PER_FEATURE = 3  # with fewer, least squares fits noise
_RIDGES = (1e-12, 1e-6, 1e-3, 3e-2, 1.0)
_CLEARLY_BETTER = 0.85  # of the error; a smaller gain is within the noise of held-out runs, and not worth the work
_ROUGH = 0.01  # of the variance; only an output that misses more is searched for fine main effects
_RAW_PREFERENCE = 1.25  # logarithms slow every prediction of a network, so they must cut the linear error this much
_THIN = 5  # the inputs' widest standardised direction over their narrowest, past which whitening is tried
_MOSTLY_LINEAR = 0.2  # of the variance left by a linear fit
_MOST_LOG_REACH = 3  # a prediction stays within a factor of 20 of the runs
_MOST_TARGETS = 24
# A network sees each row about 75 times, and its first layer is shrunk harder where more inputs could be idle.
_STEPS_PER_ROW, _STEPS, _RATE = 0.6, (600, 6_000), 0.02
_SPARSITY_PER_INPUT, _SPARSITY = 0.004, (0.02, 0.1)


@dataclass(frozen=True, eq=False)
class Regression:
    """A linear function of features, or its exponential.

    Attributes:
        basis: the features.
        coefficients: (outputs, features + 1), with the intercept last.
        limits: predictions stop here, a little beyond the runs, so that a stray row cannot swamp a variance.
        logged: outputs whose logarithm is the linear part; there the prediction is (exp(linear) - 1) / `variation`.
        variation: each output's standard deviation over its mean.
        errors: held-out mean squared error.
    """

    basis: tuple[Features, ...]
    coefficients: Floats
    limits: Floats
    logged: Bools
    variation: Floats
    errors: Floats

    @property
    def work(self) -> int:
        return sum(features.work for features in self.basis)

    def __call__(self, rows: Floats) -> Floats:
        flat = rows.reshape(-1, rows.shape[-1])
        result = np.empty((len(flat), len(self.logged)), np.float32)
        step = max(512, _CHUNK_VALUES // (self.work + flat.shape[1] + len(self.logged)))
        for start in range(0, len(flat), step):
            chunk, column, linear = flat[start : start + step], 0, self.coefficients[:, -1:]
            for features in self.basis:
                linear = linear + _combined(self.coefficients[:, column : column + len(features)], features, chunk)
                column += len(features)
            result[start : start + step] = _unlinked(linear, self.limits, self.logged, self.variation).T
        return result.reshape(*rows.shape[:-1], len(self.logged))


def _combined(slopes: Floats, features: Features, rows: Floats) -> Floats:
    if isinstance(features, Polynomial) and features.degree == 1 and 2 * len(slopes) < slopes.shape[1]:
        return features.coordinates.combined(slopes, rows)
    return slopes @ features(rows)


def _unlinked(linear: Floats, limits: Floats, logged: Bools, variation: Floats) -> Floats:
    np.minimum(np.maximum(linear, limits[:, :1], out=linear), limits[:, 1:], out=linear)
    if logged.any():
        linear[logged] = (np.exp(linear[logged]) - 1) / variation[logged, None]
    return linear


def fit_regression(
    training: Sample, held_out: Sample, rng: np.random.Generator, *, variation: Floats, tolerance: float
) -> Regression:
    """Linear terms, polynomials, hinges, lookups and then a network, until no error exceeds `tolerance`.

    The outputs share one basis, so that many cost little more than one.
    """
    regression, rows = _Ridge(training, held_out, variation), training.rows
    transform = InputTransform.of(rows)
    views: list[View] = ["raw", "transformed", "both"] if transform.changes.any() else ["raw"]
    white = {view: Coordinates.of(rows, transform, view, whiten=True) for view in views}
    standard = {view: Coordinates.of(rows, transform, view, whiten=False) for view in views[:2]}

    def loss(fit: Regression) -> float:
        return float(np.exp(np.log(np.maximum(fit.errors, tolerance)).mean()))

    def better(best: Regression, trial: Regression) -> Regression:
        rescues = (np.maximum(trial.errors, tolerance) < best.errors / 2).any() and loss(trial) < loss(best)
        return trial if rescues or loss(trial) < _CLEARLY_BETTER * loss(best) else best

    linear = {view: regression.fit((Polynomial(coordinates, 1),)) for view, coordinates in white.items()}
    best = linear["raw"]
    for view in views[1:]:
        best = better(best, linear[view])
    for basis in sorted(_bases(rows, white, standard), key=lambda basis: sum(map(len, basis))):
        if best.errors.max() > tolerance:
            best = better(best, regression.fit(basis))
    smooth, rough = best, best.errors > max(tolerance, _ROUGH)
    if rough.any() and (tables := tuple(lookups(rows, (training.values - best(rows))[:, rough]))):
        best = better(best, regression.fit((*best.basis, *tables)))
    view = min(standard, key=lambda view: loss(linear[view]) * (1 if view == "raw" else _RAW_PREFERENCE))
    # Along the inputs' own axes a network finds sparse structure; along whitened ones, a ridge.
    thin = np.linalg.cond(white[view].matrix @ np.linalg.pinv(standard[view].matrix)) > _THIN
    for coordinates in [white[view], standard[view]] if thin else [standard[view]]:
        if best.errors.max() > tolerance:
            hidden = regression.network(linear[view], coordinates, best.errors > tolerance, rng)
            plain = tuple(features for features in best.basis if not isinstance(features, Hidden))
            for basis in dict.fromkeys([linear[view].basis, smooth.basis, plain, best.basis]):
                best = better(best, regression.fit((*basis, hidden)))
    return best


def fit_generative(
    training: Sample, held_out: Sample, rng: np.random.Generator, *, variation: Floats, sampler: Sampler
) -> Regression:
    """`sampler` has learned the inputs and the standardised outputs of `training` together."""
    return _Ridge(training, held_out, variation).fit((Generative(sampler, len(variation)),))


def _bases(
    rows: Floats, white: dict[View, Coordinates], standard: dict[View, Coordinates]
) -> Iterator[tuple[Features, ...]]:
    most = min(_MOST_FEATURES, len(rows) // _ROWS_PER_FEATURE)
    for view, coordinates in white.items():
        polynomials = (Polynomial(coordinates, degree) for degree in (2, 3, 4))
        yield from ((polynomial,) for polynomial in polynomials if len(polynomial) <= most)
        if view in standard:
            count = min(
                _MOST_KNOTS, min(3 * _MOST_FEATURES, len(rows) // _ROWS_PER_FEATURE) // max(1, len(standard[view])) - 1
            )
            if count > 0:
                yield Polynomial(coordinates, 1), Hinges.of(rows, standard[view], count - 1 + count % 2)


class _Ridge:
    """Ridge regression of each output, and of its logarithm where it keeps one sign, on any basis."""

    def __init__(self, training: Sample, held_out: Sample, variation: Floats) -> None:
        self.training, self.held_out, self.variation = training, held_out, variation
        outputs = np.vstack([training.values, held_out.values])
        relative = outputs * variation
        self.loggable = (relative.min(axis=0) > -1 + 1e-9) & (np.abs(variation) > 1e-3)
        targets = np.hstack([outputs, np.log1p(relative[:, self.loggable])])
        self.targets = targets[: min(len(training), _MOST_LINEAR_ROWS)]
        self.owner = np.concatenate([np.arange(outputs.shape[1]), np.flatnonzero(self.loggable)])
        self.logged = np.arange(len(self.owner)) >= outputs.shape[1]
        low, high = targets.min(axis=0), targets.max(axis=0)
        reach = np.where(self.logged, np.minimum((high - low) / 2, _MOST_LOG_REACH), (high - low) / 2)
        self.limits = np.column_stack([low - reach, high + reach]).astype(np.float32)

    def fit(self, basis: tuple[Features, ...]) -> Regression:
        design, trial = (
            np.vstack([features(part.rows[:_MOST_LINEAR_ROWS]) for features in basis])
            for part in (self.training, self.held_out)
        )
        centre, means = design.mean(axis=1, dtype=float), self.targets.mean(axis=0)
        centred = design - centre[:, None]
        gram = centred @ centred.T
        lengths = np.sqrt(np.maximum(np.diag(gram), 1e-6))
        values, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
        vectors /= lengths[:, None]
        projections = vectors.T @ (centred @ (self.targets - means))
        errors, coefficients = np.full(len(self.owner), np.inf), np.zeros((len(self.owner), len(design) + 1))
        truth = self.held_out.values[:_MOST_LINEAR_ROWS].T[self.owner].astype(np.float32)
        variation = self.variation[self.owner]
        for ridge in _RIDGES:
            slopes = (vectors @ (projections / (np.maximum(values, 0) + ridge)[:, None])).T
            own = np.column_stack([slopes, means - slopes @ centre]).astype(np.float32)
            predicted = _unlinked(own[:, :-1] @ trial + own[:, -1:], self.limits, self.logged, variation)
            error = np.square(predicted - truth).mean(axis=1, dtype=float)
            coefficients[error < errors], errors = own[error < errors], np.minimum(error, errors)
        chosen = np.flatnonzero(~self.logged)
        wins = errors[self.logged] < _CLEARLY_BETTER * errors[~self.logged][self.loggable]
        chosen[self.owner[self.logged][wins]] = np.flatnonzero(self.logged)[wins]
        return Regression(
            basis,
            coefficients[chosen].astype(np.float32),
            self.limits[chosen],
            self.logged[chosen],
            self.variation.astype(np.float32),
            errors[chosen],
        )

    def network(self, linear: Regression, coordinates: Coordinates, wanted: Bools, rng: np.random.Generator) -> Hidden:
        """A network trained on what `linear` leaves of the `wanted` outputs."""
        rows, outputs = self.training.rows, self.training.values
        # Otherwise the logarithm would draw effort to the small values.
        logged = linear.logged & (linear.errors < _MOSTLY_LINEAR)
        targets = outputs.copy()
        targets[:, logged] = np.log1p(outputs[:, logged] * self.variation[logged])
        targets = targets[:, wanted] - targets[:, wanted].mean(axis=0)
        white = linear.basis[0](rows).astype(float)
        residuals = targets - white.T @ (white @ targets) / len(rows)
        # Where little is linear, taking it out would only make a product or a step harder to learn.
        targets = np.where(residuals.var(axis=0) < _MOSTLY_LINEAR * targets.var(axis=0), residuals, targets)
        targets /= np.maximum(targets.std(axis=0), 1e-12)
        if targets.shape[1] > _MOST_TARGETS:
            targets = leading_components(targets, _MOST_TARGETS)
            targets /= targets[:, 0].std()
        network = train(
            coordinates(rows)[None],
            targets.T[None],
            rng,
            widths=(32 if len(coordinates) <= 10 else 48, 32, 32),
            steps=int(np.clip(_STEPS_PER_ROW * len(rows), *_STEPS)),
            rate=_RATE,
            sparsity=float(np.clip(_SPARSITY_PER_INPUT * len(coordinates), *_SPARSITY)),
        )
        return Hidden(coordinates, network)
