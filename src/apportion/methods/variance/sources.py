"""The user's own rows, in the fixed order in which a study runs them."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws.sample import Sample
from apportion.joints import Joint
from apportion.joints.quasi_random import QuasiNormal
from apportion.joints.sampler import Sampler
from apportion.methods.variance.conditional_variance import Anchors, GeneratedAnchors, GivenAnchors
from apportion.methods.variance.runs import Points, Role
from apportion.randomness import stream
from apportion.surrogates.features import Coordinates, InputTransform

_HELD_OUT_EVERY = 3
_SEQUENCES = 16  # enough for a steady interval, and few enough for each to gain from being quasi-random
_OUTLIERS, _ROWS_FOR_WHITENING = 16, 20_000


class Source(ABC):
    """Rows by their position in the order. `size` and `effective` are infinite for a stated distribution."""

    size: float
    effective: float
    clusters: Ints

    @property
    def segment_count(self) -> int:
        return len(self.clusters)

    @abstractmethod
    def points(self, start: int, stop: int) -> Points: ...

    @abstractmethod
    def segments(self, positions: Ints) -> Ints: ...

    @abstractmethod
    def weights(self, positions: Ints) -> Floats: ...

    @abstractmethod
    def anchors(self, sampler: Sampler, rng: np.random.Generator) -> Anchors:
        """Where redraws start."""

    def sample(self, points: Points, values: Floats) -> Sample:
        """`points`, weighted to stand for the whole distribution."""
        at = points.positions
        return Sample(points.rows, self.weights(at), self.segments(at), self.clusters, at, self.effective, values)


class StatedSource(Source):
    """Quasi-random rows of a stated distribution."""

    clusters = np.arange(_SEQUENCES)
    size = effective = np.inf

    def __init__(self, joint: Joint, seed: int) -> None:
        self._joint, self._seed = joint, seed

    def points(self, start: int, stop: int) -> Points:
        positions, sampler = np.arange(start, stop), self._joint.sampler
        lap, turn = np.divmod(positions // self.segment_count, _HELD_OUT_EVERY)
        held_out = turn == _HELD_OUT_EVERY - 1
        noise = np.empty((len(positions), sampler.noise_size))
        for role, here, places in (
            (Role.HELD_OUT, held_out, lap),
            (Role.TRAINING, ~held_out, lap * (_HELD_OUT_EVERY - 1) + turn),
        ):
            sequence = QuasiNormal(sampler.noise_size, self.segment_count, stream(self._seed, "points", role))
            noise[here] = sequence.take(places.max() + 2)[self.segments(positions[here]), places[here]]
        return Points(sampler.generate(noise), held_out.astype(int), positions)

    def segments(self, positions: Ints) -> Ints:
        return positions % self.segment_count

    def weights(self, positions: Ints) -> Floats:
        return np.ones(len(positions))

    def anchors(self, sampler: Sampler, rng: np.random.Generator) -> Anchors:
        return GeneratedAnchors(sampler, self.segment_count, rng)


class DrawSource(Source):
    """Real draws. The extremes come first, since that is where models fail and variances explode.

    The last third of each segment is held out, so that few held-out rows are a training row's neighbour in a chain.
    """

    def __init__(self, data: Sample, seed: int) -> None:
        self.data, self._seed = data, seed
        self.size, self.effective, self.clusters = len(data.rows), data.effective, data.clusters
        sizes = np.bincount(data.segments)
        left = np.cumsum(sizes)[data.segments] - np.arange(len(data))
        self._held_out = left <= sizes[data.segments] // _HELD_OUT_EVERY

    @cached_property
    def _extreme(self) -> Ints:
        rows = self.data.rows
        sample = rows[self.data.spaced(_ROWS_FOR_WHITENING)]
        whitened = Coordinates.of(sample, InputTransform.of(sample), "raw", whiten=True)(rows)
        outliers = np.argsort(np.square(whitened).sum(axis=0))[-_OUTLIERS:]
        return np.unique(np.concatenate([rows.argmin(axis=0), rows.argmax(axis=0), outliers]))

    @cached_property
    def _strata(self) -> Ints:
        strata = 2 * self.data.segments + self._held_out
        strata[self._extreme] = 2 * self.segment_count
        return strata

    @cached_property
    def order(self) -> Ints:
        """The row at each position. However many are run, they take from all the strata in proportion."""
        rng, progress = stream(self._seed, "order"), np.zeros(len(self.data))
        for stratum in range(2 * self.segment_count):
            members = np.flatnonzero(self._strata == stratum)
            progress[members] = rng.permutation(len(members)) / max(len(members), 1)
        return np.argsort(progress, kind="stable")

    def points(self, start: int, stop: int) -> Points:
        picks = self.order[start:stop]
        return Points(self.data.rows[picks], self._held_out[picks].astype(int), np.arange(start, start + len(picks)))

    def segments(self, positions: Ints) -> Ints:
        return self.data.segments[self.order[positions]]

    def weights(self, positions: Ints) -> Floats:
        """Each row also stands for the rows of its stratum that are not among `positions`."""
        strata, weights = self._strata[self.order[positions]], self.data.weights[self.order[positions]]
        return weights * np.bincount(self._strata, self.data.weights)[strata] / np.bincount(strata, weights)[strata]

    def anchors(self, sampler: Sampler, rng: np.random.Generator) -> Anchors:
        return GivenAnchors(self.data)
