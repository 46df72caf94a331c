"""Features of the inputs, as arrays of shape (features, rows)."""

from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import Literal

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.surrogates.generative import Generative
from apportion.surrogates.lookup import Lookup
from apportion.surrogates.network import Networks

View = Literal["raw", "tamed", "both"]

_MOST_LEVELS, _MOST_INDICATORS = 40, 150


@dataclass(frozen=True, eq=False)
class Taming:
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
    def of(cls, rows: Floats) -> "Taming":
        low, lower, median, upper, high = np.quantile(rows, [0, 0.1, 0.5, 0.9, 1], axis=0)
        heavy = (low <= 0) & (upper > lower) & (high - low > 6 * (upper - lower))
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
        tamed, positive, heavy = np.array(columns, order="C"), self.positive, self.heavy
        tamed[positive] = np.log(np.maximum(tamed[positive], self.floors[positive, None]))
        tamed[heavy] = np.arcsinh((tamed[heavy] - self.medians[heavy, None]) / self.spans[heavy, None])
        return tamed

    def view(self, columns: Floats, view: View) -> Floats:
        parts = [self(columns) if view == "tamed" else columns]
        if view == "both":
            parts.append(self(columns)[self.changes])
        if len(self.levels):
            parts.append(columns[self.level_inputs] == self.levels[:, None])
        return np.vstack(parts) if len(parts) > 1 else parts[0]


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The inputs in one view, standardised or whitened. Whitening shows thin directions, where signal often lies."""

    taming: Taming
    view: View
    centre: Floats
    matrix: Floats

    @classmethod
    def of(cls, rows: Floats, taming: Taming, view: View, *, whiten: bool) -> "Coordinates":
        columns = taming.view(rows.T, view)
        centre = columns[:, :1] + (columns - columns[:, :1]).mean(axis=1, keepdims=True)
        spreads = np.sqrt(np.square(columns - centre).mean(axis=1))
        varying = np.ptp(columns, axis=1) > 1e-14 * np.abs(centre[:, 0])
        matrix = np.eye(len(columns))[varying] / spreads[varying, None]
        if whiten and varying.any():
            standard = matrix @ (columns - centre)
            values, vectors = np.linalg.eigh(standard @ standard.T / len(rows))
            thick = values > 1e-13 * values[-1]
            matrix = (vectors[:, thick] / np.sqrt(values[thick])).T @ matrix
        return cls(taming, view, centre, matrix)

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
        return (matrix @ self.taming.view(rows.T, self.view) - matrix @ self.centre).clip(-1e4, 1e4).astype(np.float32)

    def __call__(self, rows: Floats) -> Floats:
        columns = self.taming.view(rows.T, self.view)
        coordinates = self.matrix @ columns if self._scales is None else self._scales * columns
        coordinates -= self.matrix @ self.centre
        return coordinates.clip(-50, 50, out=coordinates).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Every monomial of degree 1 to `degree`."""

    coordinates: Coordinates
    degree: int

    def __len__(self) -> int:
        return comb(len(self.coordinates) + self.degree, self.degree) - 1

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

    def __call__(self, rows: Floats) -> Floats:
        return np.abs(self.coordinates(rows) - self.knots[:, :, None]).reshape(len(self), len(rows))


@dataclass(frozen=True, eq=False)
class Hidden:
    """The last hidden layer of a trained network."""

    coordinates: Coordinates
    network: Networks

    def __len__(self) -> int:
        return self.network.layers[-1].shape[-1] - 1

    def __call__(self, rows: Floats) -> Floats:
        return self.network.hidden(self.coordinates(rows)[None])[0]


Features = Polynomial | Hinges | Hidden | Lookup | Generative
