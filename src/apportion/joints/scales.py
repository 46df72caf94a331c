"""Monotone maps of single inputs, and a distribution seen through them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import final

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from apportion.arrays import Floats, Ints
from apportion.joints.sampler import Sampler, kept_inputs

_INNER = 2.0  # in normal scores; further out, draws are too sparse to show a gap
_GAP = 0.15  # in standard deviations: a piece that misses its draws by more spans a gap between modes
_ATOM_SHARE, _CHANCE_REPEATS = 0.02, 3  # rounding repeats a value a few times; a point mass holds a share of the draws


class Scale(ABC):
    @abstractmethod
    def forward(self, values: Floats) -> Floats: ...

    @abstractmethod
    def inverse(self, scaled: Floats) -> Floats: ...

    @abstractmethod
    def log_slope(self, values: Floats) -> Floats:
        """The log of the derivative of `forward`, which makes likelihoods on different scales comparable."""


@final
@dataclass(frozen=True)
class Raw(Scale):
    def forward(self, values: Floats) -> Floats:
        return values

    def inverse(self, scaled: Floats) -> Floats:
        return scaled

    def log_slope(self, values: Floats) -> Floats:
        return np.zeros_like(values)


@final
@dataclass(frozen=True)
class Log(Scale):
    def forward(self, values: Floats) -> Floats:
        return np.log(values)

    def inverse(self, scaled: Floats) -> Floats:
        return np.exp(scaled.clip(-700, 700))

    def log_slope(self, values: Floats) -> Floats:
        return -np.log(values)


@final
@dataclass(frozen=True)
class Logit(Scale):
    def forward(self, values: Floats) -> Floats:
        return logit(values)

    def inverse(self, scaled: Floats) -> Floats:
        return expit(scaled.clip(-700, 36))

    def log_slope(self, values: Floats) -> Floats:
        return -np.log(values) - np.log1p(-values)


@final
@dataclass(frozen=True, eq=False)
class NormalScores(Scale):
    """Piecewise linear through `knots`, the quantiles at the normal `scores`."""

    knots: Floats
    scores: Floats
    resolution: float

    @classmethod
    def of(cls, values: Floats, weights: Floats, pieces: int) -> "NormalScores":
        """Evenly spaced scores, and more wherever a piece would fill a gap between modes."""
        reach = -float(ndtri(0.5 / len(values)))
        order = np.argsort(values)
        ranked, levels = values[order], (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
        scores, own = np.linspace(-reach, reach, pieces + 1), ndtri(levels)
        knots = np.interp(ndtr(scores), levels, ranked)
        knots[[0, -1]] = ranked[[0, -1]]
        inner = np.flatnonzero(np.abs(own) < _INNER)
        for _ in range(pieces):
            misses = np.abs(np.interp(own[inner], scores, knots) - ranked[inner])
            if misses.max() <= _GAP * ranked[inner].std():
                break
            worst = inner[misses.argmax()]
            place = np.searchsorted(scores, own[worst])
            scores, knots = np.insert(scores, place, own[worst]), np.insert(knots, place, ranked[worst])
        return cls(knots, scores, float(np.diff(np.unique(values)).min()))

    @cached_property
    def _even(self) -> bool:
        return bool(np.ptp(np.diff(self.scores)) < 1e-9)

    def forward(self, values: Floats) -> Floats:
        return np.interp(values, self.knots, self.scores)

    def inverse(self, scaled: Floats) -> Floats:
        if not self._even:
            return np.interp(scaled, self.scores, self.knots)
        low, high = self.scores[[0, -1]]  # even spacing needs no search, which is most of the cost
        place = (scaled.clip(low, high) - low) * ((len(self.scores) - 1) / (high - low))
        piece = place.astype(np.intp)
        return self.knots.take(piece) + (place - piece) * np.diff(self.knots, append=self.knots[-1]).take(piece)

    def log_slope(self, values: Floats) -> Floats:
        piece = np.searchsorted(self.knots[1:-1], values)
        return np.log(np.diff(self.scores) / np.maximum(np.diff(self.knots), self.resolution))[piece]


@final
@dataclass(frozen=True, eq=False)
class Steps(Scale):
    """For an input with repeated values: each of its `levels` takes a slice of the normal distribution."""

    levels: Floats
    cumulative: Floats  # the probability below each level, and then 1

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Steps":
        levels, level = np.unique(values, return_inverse=True)
        cumulative = np.cumsum(np.concatenate([[0], np.bincount(level, weights)]))
        return cls(levels, cumulative / cumulative[-1])

    def within(self, values: Floats, fraction: Floats | float) -> Floats:
        """The score that lies `fraction` of the way through each value's slice."""
        level = np.searchsorted(self.levels, values).clip(max=len(self.levels) - 1)
        return ndtri((self.cumulative[level] + fraction * np.diff(self.cumulative)[level]).clip(1e-12, 1 - 1e-12))

    def forward(self, values: Floats) -> Floats:
        return self.within(values, 0.5)

    def inverse(self, scaled: Floats) -> Floats:
        return self.levels[np.searchsorted(ndtri(self.cumulative[1:-1]), scaled)]

    def log_slope(self, values: Floats) -> Floats:
        return np.zeros_like(values)


@final
@dataclass(frozen=True, eq=False)
class Scaled(Sampler):
    """Inputs that follow `latent` once each is put on its scale."""

    scales: tuple[Scale, ...]
    latent: Sampler

    @property
    def size(self) -> int:
        return self.latent.size

    @property
    def noise_size(self) -> int:
        return self.latent.noise_size

    @property
    def work(self) -> float:
        return self.latent.work + 8 * sum(scale != Raw() for scale in self.scales)

    @property
    def exact_map(self) -> bool:
        return self.latent.exact_map

    @property
    def carry_work(self) -> float:
        return self.latent.carry_work + 2 * (self.work - self.latent.work)

    @property
    def centre(self) -> Floats:
        return self._inverse(self.latent.centre[None].copy())[0]

    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        moved = self._inverse(self.latent.redraw(self._forward(rows), orders, cuts, noise))
        if self._columns:
            np.copyto(moved, rows[:, :, None, None], where=kept_inputs(orders, cuts)[:, None, None])
        return moved

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        return self.latent.to_normal(self._forward(rows), order, start)

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        rows = self._inverse(self.latent.from_normal(scores, order, self._forward(onto)))
        kept = order[: self.size - scores.shape[1]]
        rows[:, kept] = onto[:, kept]
        return rows

    def carry(self, rows: Floats, onto: Floats, orders: Ints, start: int) -> Floats:
        moved = self._inverse(self.latent.carry(self._forward(rows), self._forward(onto), orders, start))
        return np.where((np.argsort(orders, axis=1) < start)[:, None, None], onto, moved)

    def log_density(self, rows: Floats) -> Floats | None:
        latent = self.latent.log_density(self._forward(rows))
        slopes = (scale.log_slope(rows[:, columns]).sum(axis=1) for scale, columns in self._columns.items())
        return None if latent is None else sum(slopes, latent)

    @cached_property
    def _columns(self) -> dict[Scale, list[int] | slice]:
        """The columns of each scale that changes anything."""
        scales = dict.fromkeys(scale for scale in self.scales if scale != Raw())
        if len(set(self.scales)) == 1:
            return dict.fromkeys(scales, slice(None))
        return {scale: [j for j, own in enumerate(self.scales) if own == scale] for scale in scales}

    def _forward(self, rows: Floats) -> Floats:
        scaled = np.array(rows)
        for scale, columns in self._columns.items():
            scaled[..., columns] = scale.forward(rows[..., columns])
        return scaled

    def _inverse(self, scaled: Floats) -> Floats:
        """In place, since these are the largest arrays of a study."""
        for scale, columns in self._columns.items():
            scaled[..., columns] = scale.inverse(scaled[..., columns])
        return scaled


def has_atoms(column: Floats) -> bool:
    """Whether a varying input is a whole number, or has a value that is repeated far beyond chance."""
    counts = np.unique(column, return_counts=True)[1]
    whole = (column == column.round()).all() and np.abs(column).max() < 1e9
    return len(counts) > 1 and bool(whole or counts.max() > max(_CHANCE_REPEATS, _ATOM_SHARE * len(column)))
