"""Features of the inputs, as arrays of shape (features, rows)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import Literal, Protocol

import numpy as np
from scipy.special import ndtri

from apportion.arrays import Bools, Floats, Ints
from apportion.joints.sampler import Sampler
from apportion.surrogates.network import Networks

View = Literal["raw", "transformed", "both"]

_MOST_LEVELS, _MOST_INDICATORS = 40, 150
_HEAVY_RANGE = 6  # times the central 80%; a normal sample of 200,000 spans 3.6
_MOST_DEVIATIONS = 50  # a coordinate stops here, so that its fourth power stays far inside single precision
_MOST_TARGETS = 8  # leading components that stand for many outputs


class Features(Protocol):
    @property
    def work(self) -> int:
        """Roughly the operations that one row takes."""

    def __len__(self) -> int: ...

    def __call__(self, rows: Floats) -> Floats: ...


def leading_components(values: Floats, most: int, rows: int = 2_000) -> Floats:
    """Centred `values` along their `most` principal directions, found from the first `rows`, if they have more."""
    if values.shape[1] <= most:
        return values
    return values @ np.linalg.svd(values[:rows], full_matrices=False)[2][:most].T


@dataclass(frozen=True, eq=False)
class InputTransform:
    """Logs of the positive inputs, and a log-like squeeze of the tails of any other that has heavy ones.

    An input with a few `levels` also gets an indicator of each, since their order may mean nothing.
    """

    positive: Bools
    heavy: Bools
    floors: Floats
    medians: Floats
    spans: Floats
    levels: Floats
    level_inputs: Ints

    @classmethod
    def of(cls, rows: Floats) -> "InputTransform":
        low, lower, median, upper, high = np.quantile(rows, [0, 0.1, 0.5, 0.9, 1], axis=0)
        heavy = (low <= 0) & (upper > lower) & (high - low > _HEAVY_RANGE * (upper - lower))
        # With a constant and the input itself, the indicators of all but two levels span every function of it.
        few = [j for j, column in enumerate(rows[:: -(-len(rows) // 500)].T) if len(np.unique(column)) <= _MOST_LEVELS]
        found = [(j, level) for j in few for level in np.unique(rows[:, j])[2:_MOST_LEVELS]][:_MOST_INDICATORS]
        inputs, levels = np.reshape(found, (-1, 2)).T
        return cls((low > 0) & (high > low), heavy, low / 2, median, upper - lower, levels, inputs.astype(int))

    @property
    def sources(self) -> Ints:
        """The input behind each column of the view "both"."""
        return np.concatenate([np.arange(len(self.heavy)), np.flatnonzero(self.changes), self.level_inputs])

    @property
    def changes(self) -> Bools:
        return self.positive | self.heavy

    def __call__(self, columns: Floats) -> Floats:
        if not self.changes.any():
            return columns
        transformed, positive, heavy = np.array(columns, order="C"), self.positive, self.heavy
        transformed[positive] = np.log(np.maximum(transformed[positive], self.floors[positive, None]))
        transformed[heavy] = np.arcsinh((transformed[heavy] - self.medians[heavy, None]) / self.spans[heavy, None])
        return transformed

    def view(self, columns: Floats, view: View) -> Floats:
        parts = [self(columns) if view == "transformed" else columns]
        if view == "both":
            parts.append(self(columns)[self.changes])
        if len(self.levels):
            parts.append(columns[self.level_inputs] == self.levels[:, None])
        return np.vstack(parts) if len(parts) > 1 else parts[0]


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The inputs in one view, standardised or whitened. Whitening shows thin directions, where signal often lies."""

    transform: InputTransform
    view: View
    centre: Floats
    matrix: Floats

    @classmethod
    def of(cls, rows: Floats, transform: InputTransform, view: View, *, whiten: bool) -> "Coordinates":
        columns = transform.view(rows.T, view)
        centre = columns[:, :1] + (columns - columns[:, :1]).mean(axis=1, keepdims=True)
        spreads = np.sqrt(np.square(columns - centre).mean(axis=1))
        varying = np.ptp(columns, axis=1) > 1e-14 * np.abs(centre[:, 0])
        matrix = np.eye(len(columns))[varying] / spreads[varying, None]
        if whiten and varying.any():
            standard = matrix @ (columns - centre)
            values, vectors = np.linalg.eigh(standard @ standard.T / len(rows))
            thick = values > 1e-13 * values[-1]
            matrix = (vectors[:, thick] / np.sqrt(values[thick])).T @ matrix
        return cls(transform, view, centre, matrix)

    def __len__(self) -> int:
        return len(self.matrix)

    @cached_property
    def _scales(self) -> Floats | None:
        """The diagonal, where the matrix is nothing more and large enough for that to save time."""
        diagonal = np.diag(self.matrix)
        return diagonal[:, None] if len(self) > 30 and np.array_equal(self.matrix, np.diag(diagonal)) else None

    def combined(self, slopes: Floats, rows: Floats) -> Floats:
        """`slopes @ self(rows)`, without the cost of forming every coordinate."""
        matrix = slopes @ self.matrix
        return (
            (matrix @ self.transform.view(rows.T, self.view) - matrix @ self.centre).clip(-1e4, 1e4).astype(np.float32)
        )

    def __call__(self, rows: Floats) -> Floats:
        columns = self.transform.view(rows.T, self.view)
        coordinates = self.matrix @ columns if self._scales is None else self._scales * columns
        coordinates -= self.matrix @ self.centre
        return coordinates.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=coordinates).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Every monomial of degree 1 to `degree`."""

    coordinates: Coordinates
    degree: int

    def __len__(self) -> int:
        return comb(len(self.coordinates) + self.degree, self.degree) - 1

    work = property(__len__)

    def __call__(self, rows: Floats) -> Floats:
        linear = self.coordinates(rows)
        if self.degree == 1:
            return linear
        features = np.empty((len(self), len(rows)), np.float32)
        features[: len(linear)] = linear
        starts, end = list(range(len(linear))), len(linear)
        for _ in range(1, self.degree):
            previous_end = end
            for j, start in enumerate(starts):
                np.multiply(linear[j], features[start:previous_end], out=features[end : end + previous_end - start])
                starts[j], end = end, end + previous_end - start
        return features


@dataclass(frozen=True, eq=False)
class Hinges:
    """A piecewise linear function of each coordinate alone."""

    coordinates: Coordinates
    knots: Floats

    @classmethod
    def of(cls, rows: Floats, coordinates: Coordinates, count: int) -> "Hinges":
        levels = (1 - np.cos(np.pi * np.arange(1, count + 1) / (count + 1))) / 2  # closer together in the tails
        return cls(coordinates, np.quantile(coordinates(rows), levels, axis=1).astype(np.float32))

    def __len__(self) -> int:
        return self.knots.size

    work = property(__len__)

    def __call__(self, rows: Floats) -> Floats:
        return np.abs(self.coordinates(rows) - self.knots[:, :, None]).reshape(len(self), len(rows))


@dataclass(frozen=True, eq=False)
class Hidden:
    """The last hidden layer of a trained network."""

    coordinates: Coordinates
    network: Networks

    def __len__(self) -> int:
        return self.network.layers[-1].shape[-1] - 1

    @property
    def work(self) -> int:
        return 3 * len(self)  # one for each layer

    def __call__(self, rows: Floats) -> Floats:
        return self.network.hidden(self.coordinates(rows)[None])[0]


_REDRAWS = 4


@dataclass(frozen=True, eq=False)
class Generative:
    """The mean of a few redraws of the outputs, from a distribution learned over inputs and outputs (Wang 2026).

    The noise is fixed, so it is a function of the inputs.
    """

    sampler: Sampler
    outputs: int

    def __len__(self) -> int:
        return self.outputs

    @property
    def work(self) -> int:
        return int(_REDRAWS * self.sampler.work) + len(self)

    def __call__(self, rows: Floats) -> Floats:
        inputs, sampler = rows.shape[1], self.sampler
        anchors = np.hstack([rows, np.tile(sampler.centre[inputs:], (len(rows), 1))])
        levels = np.tile(ndtri((np.arange(_REDRAWS) + 0.5) / _REDRAWS), (sampler.noise_size, 1))
        noise = np.random.default_rng(0).permuted(levels, axis=1).T
        spread = np.broadcast_to(noise, (1, len(rows), *noise.shape))
        moved = sampler.redraw(anchors[None], np.arange(sampler.size)[None], np.array([[inputs]]), spread)
        return moved[0, :, :, 0, inputs:].mean(axis=1).T.astype(np.float32)


_BINS = (24, 48, 96, 192, 384, 768)
_CLEAR = 4.5  # standard errors
_WORTHWHILE = 0.02  # of the residuals' variance
_MOST_ROWS = 30_000
_SEARCH_WORK = 50  # a binary search among the knots, against one multiplication


@dataclass(frozen=True, eq=False)
class Lookup:
    """Curves through `values`, which are (features, knots), as functions of one input.

    They hold main effects too fine for a smooth basis, such as a season within years.
    """

    column: int
    knots: Floats
    values: Floats

    def __len__(self) -> int:
        return len(self.values)

    @property
    def work(self) -> int:
        return _SEARCH_WORK * len(self)

    def __call__(self, rows: Floats) -> Floats:
        return np.array([np.interp(rows[:, self.column], self.knots, own) for own in self.values], np.float32)


def lookups(rows: Floats, residuals: Floats) -> Iterator[Lookup]:
    """One for each input along which neighbouring rows share their residuals."""
    rows, residuals = rows[:_MOST_ROWS], leading_components(residuals[:_MOST_ROWS].astype(float), _MOST_TARGETS)
    residuals = residuals - residuals.mean(axis=0)
    # Ties are shuffled, or they would keep their order along a chain and share its memory.
    mixed = np.random.default_rng(0).permutation(len(rows))
    for column in range(rows.shape[1]):
        order = mixed[np.argsort(rows[mixed, column], kind="stable")]
        own = residuals[order]
        products = own[1:] * own[:-1]
        least = np.maximum(_CLEAR * np.linalg.norm(products, axis=0), _WORTHWHILE * np.square(own).sum(axis=0))
        if (shared := products.sum(axis=0) > least).any():
            lookup = _finest(column, rows[order, column], own[:, shared])
            residuals[:, shared] -= lookup(rows).T
            yield lookup


def _finest(column: int, places: Floats, values: Floats) -> Lookup:
    """With the bins from which every other row best predicts the rest. `places` are sorted."""

    def fitted(bins: int, part: slice) -> Lookup:
        x, y = places[part], values[part]
        levels, starts = np.unique(x, return_index=True)
        if len(levels) > bins:
            starts = np.unique(np.searchsorted(x, x[np.arange(bins) * len(x) // bins]))
        sizes = np.diff(starts, append=len(x))
        return Lookup(0, np.add.reduceat(x, starts) / sizes, np.add.reduceat(y, starts).T / sizes)

    def error(bins: int) -> float:
        return float(np.square(fitted(bins, slice(0, None, 2))(places[1::2, None]).T - values[1::2]).sum())

    best = fitted(min(_BINS, key=error), slice(None))
    return Lookup(column, best.knots, best.values)


def whitening(covariance: Floats) -> Floats:
    """The map to uncorrelated coordinates of unit variance. Directions with none are left out."""
    values, vectors = np.linalg.eigh(covariance)
    thick = values > 1e-11 * values[-1]
    return (vectors[:, thick] / np.sqrt(values[thick])).T
