"""Choosing and fitting the surrogate: the simplest that predicts held-out runs well enough."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from apportion.arrays import Bools, Floats
from apportion.joints.sampler import Sampler
from apportion.surrogates.basis import Coordinates, Features, Hidden, Hinges, Polynomial, Taming, View
from apportion.surrogates.generative import Generative
from apportion.surrogates.lookup import Lookup, lookups
from apportion.surrogates.network import train

_CHUNK_VALUES = 2**18
_MOST_FEATURES = 300
_MOST_LINEAR_ROWS = 30_000
_RIDGES = (1e-12, 1e-6, 1e-3, 3e-2, 1.0)
_MOST_TARGETS = 24
_CLEARLY_BETTER = 0.85
_ROUGH = 0.01
_MARGIN = 0.05


@dataclass(frozen=True, eq=False)
class Surrogate:
    """Predicts standardised outputs.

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
        """Roughly the operations that one prediction takes."""
        drawing = sum(int(features.work) for features in self.basis if isinstance(features, Generative))
        return drawing + sum(len(features) * {Hidden: 3, Lookup: 50}.get(type(features), 1) for features in self.basis)

    def confined(self, rows: Floats) -> "Surrogate":
        """The same at `rows`, but with no prediction much beyond those that it makes there."""
        values = self(rows).astype(float)
        ends = np.column_stack([values.min(axis=0), values.max(axis=0)])
        ends += np.ptp(ends, axis=1, keepdims=True) * [-_MARGIN, _MARGIN]
        relative = np.sort(1 + ends[self.logged] * self.variation[self.logged, None], axis=1)
        ends[self.logged] = np.log(relative.clip(1e-30))
        return replace(self, limits=ends.clip(self.limits[:, :1], self.limits[:, 1:]).astype(np.float32))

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


def fit_surrogate(
    rows: Floats, outputs: Floats, held_out: Bools, variation: Floats, tolerance: float, rng: np.random.Generator
) -> Surrogate:
    """Fit standardised `outputs` on the rows that are not held out, until no error exceeds `tolerance`."""
    regression = _Regression(rows, outputs, held_out, variation)
    training = rows[~held_out]
    taming = Taming.of(training)
    views: list[View] = ["raw", "tamed", "both"] if taming.changes.any() else ["raw"]
    white = {view: Coordinates.of(training, taming, view, whiten=True) for view in views}
    standard = {view: Coordinates.of(training, taming, view, whiten=False) for view in views[:2]}

    def loss(surrogate: Surrogate) -> float:
        return float(np.exp(np.log(np.maximum(surrogate.errors, tolerance)).mean()))

    def better(best: Surrogate, trial: Surrogate) -> Surrogate:
        rescues = (np.maximum(trial.errors, tolerance) < best.errors / 2).any() and loss(trial) < loss(best)
        return trial if rescues or loss(trial) < _CLEARLY_BETTER * loss(best) else best

    linear = {view: regression.fit((Polynomial(coordinates, 1),)) for view, coordinates in white.items()}
    best = linear["raw"]
    for view in views[1:]:
        best = better(best, linear[view])
    for basis in sorted(_bases(training, white, standard), key=lambda basis: sum(map(len, basis))):
        if best.errors.max() > tolerance:
            best = better(best, regression.fit(basis))
    smooth, rough = best, best.errors > max(tolerance, _ROUGH)
    if rough.any() and (tables := tuple(lookups(training, (outputs[~held_out] - best(training))[:, rough]))):
        best = better(best, regression.fit((*best.basis, *tables)))
    view = min(standard, key=lambda view: loss(linear[view]) * (1 if view == "raw" else 1.25))
    # Along the inputs' own axes a network finds sparse structure; along whitened ones, a ridge.
    thin = np.linalg.cond(white[view].matrix @ np.linalg.pinv(standard[view].matrix)) > 5
    for coordinates in [white[view], standard[view]] if thin else [standard[view]]:
        if best.errors.max() > tolerance:
            hidden = regression.network(linear[view], coordinates, best.errors > tolerance, rng)
            plain = tuple(features for features in best.basis if not isinstance(features, Hidden))
            for basis in dict.fromkeys([linear[view].basis, smooth.basis, plain, best.basis]):
                best = better(best, regression.fit((*basis, hidden)))
    return best


def generative_surrogate(
    rows: Floats, outputs: Floats, held_out: Bools, variation: Floats, sampler: Sampler
) -> Surrogate:
    """`sampler` has learned the inputs and the standardised outputs together, from the rows that are not held out."""
    return _Regression(rows, outputs, held_out, variation).fit((Generative(sampler, outputs.shape[1]),))


def _bases(
    rows: Floats, white: dict[View, Coordinates], standard: dict[View, Coordinates]
) -> Iterator[tuple[Features, ...]]:
    most = min(_MOST_FEATURES, len(rows) // 3)
    for view, coordinates in white.items():
        polynomials = (Polynomial(coordinates, degree) for degree in (2, 3, 4))
        yield from ((polynomial,) for polynomial in polynomials if len(polynomial) <= most)
        if view in standard:
            count = min(15, min(3 * _MOST_FEATURES, len(rows) // 3) // max(1, len(standard[view])) - 1)
            if count > 0:
                yield Polynomial(coordinates, 1), Hinges.of(rows, standard[view], count - 1 + count % 2)


class _Regression:
    """Ridge regression of each output, and of its logarithm where it keeps one sign, on any basis."""

    def __init__(self, rows: Floats, outputs: Floats, held_out: Bools, variation: Floats) -> None:
        self.rows, self.outputs, self.held_out, self.variation = rows, outputs, held_out, variation
        relative = outputs * variation
        self.loggable = (relative.min(axis=0) > -1 + 1e-9) & (np.abs(variation) > 1e-3)
        self.targets = np.hstack([outputs, np.log1p(relative[:, self.loggable])])
        self.owner = np.concatenate([np.arange(outputs.shape[1]), np.flatnonzero(self.loggable)])
        self.logged = np.arange(len(self.owner)) >= outputs.shape[1]
        low, high = self.targets.min(axis=0), self.targets.max(axis=0)
        reach = np.where(self.logged, np.minimum((high - low) / 2, 3), (high - low) / 2)
        self.limits = np.column_stack([low - reach, high + reach]).astype(np.float32)

    def fit(self, basis: tuple[Features, ...]) -> Surrogate:
        training, testing = (np.flatnonzero(part)[:_MOST_LINEAR_ROWS] for part in (~self.held_out, self.held_out))
        design, trial = (np.vstack([features(self.rows[part]) for features in basis]) for part in (training, testing))
        centre, means = design.mean(axis=1, dtype=float), self.targets[training].mean(axis=0)
        centred = design - centre[:, None]
        gram = centred @ centred.T
        lengths = np.sqrt(np.maximum(np.diag(gram), 1e-6))
        values, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
        vectors /= lengths[:, None]
        projections = vectors.T @ (centred @ (self.targets[training] - means))
        errors, coefficients = np.full(len(self.owner), np.inf), np.zeros((len(self.owner), len(design) + 1))
        truth, variation = self.outputs[testing].T[self.owner].astype(np.float32), self.variation[self.owner]
        for ridge in _RIDGES:
            slopes = (vectors @ (projections / (np.maximum(values, 0) + ridge)[:, None])).T
            own = np.column_stack([slopes, means - slopes @ centre]).astype(np.float32)
            predicted = _unlinked(own[:, :-1] @ trial + own[:, -1:], self.limits, self.logged, variation)
            error = np.square(predicted - truth).mean(axis=1, dtype=float)
            coefficients[error < errors], errors = own[error < errors], np.minimum(error, errors)
        chosen = np.flatnonzero(~self.logged)
        wins = errors[self.logged] < _CLEARLY_BETTER * errors[~self.logged][self.loggable]
        chosen[self.owner[self.logged][wins]] = np.flatnonzero(self.logged)[wins]
        return Surrogate(
            basis,
            coefficients[chosen].astype(np.float32),
            self.limits[chosen],
            self.logged[chosen],
            self.variation.astype(np.float32),
            errors[chosen],
        )

    def network(self, linear: Surrogate, coordinates: Coordinates, wanted: Bools, rng: np.random.Generator) -> Hidden:
        """A network trained on what `linear` leaves of the `wanted` outputs."""
        rows, outputs = self.rows[~self.held_out], self.outputs[~self.held_out]
        logged = linear.logged & (linear.errors < 0.2)  # otherwise the logarithm would draw effort to the small values
        targets = outputs.copy()
        targets[:, logged] = np.log1p(outputs[:, logged] * self.variation[logged])
        targets = targets[:, wanted] - targets[:, wanted].mean(axis=0)
        white = linear.basis[0](rows).astype(float)
        residuals = targets - white.T @ (white @ targets) / len(rows)
        # Where little is linear, taking it out would only make a product or a step harder to learn.
        targets = np.where(residuals.var(axis=0) < 0.2 * targets.var(axis=0), residuals, targets)
        targets /= np.maximum(targets.std(axis=0), 1e-12)
        if targets.shape[1] > _MOST_TARGETS:
            targets = targets @ np.linalg.svd(targets[:2_000], full_matrices=False)[2][:_MOST_TARGETS].T
            targets /= targets[:, 0].std()
        network = train(
            coordinates(rows)[None],
            targets.T[None],
            rng,
            widths=(32 if len(coordinates) <= 10 else 48, 32, 32),
            steps=int(np.clip(0.6 * len(rows), 600, 6_000)),
            rate=0.02,
            sparsity=float(np.clip(0.004 * len(coordinates), 0.02, 0.1)),
        )
        return Hidden(coordinates, network)
