"""The user's own rows, in the fixed order in which a study runs them."""

from functools import cached_property

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws.evidence import Evidence
from apportion.joints import Joint
from apportion.joints.sampler import Sampler
from apportion.measures.anchors import Generated, Pool, QuasiNormal
from apportion.randomness import stream
from apportion.studies.ledger import Points, Role
from apportion.surrogates.basis import Coordinates, Taming

_HELD_OUT_EVERY = 3
_OUTLIERS = 16


class StatedSource:
    """Quasi-random rows of a stated distribution."""

    replicates = 16
    clusters = np.arange(replicates)
    size = effective = np.inf

    def __init__(self, joint: Joint, seed: int) -> None:
        self._joint, self._seed = joint, seed

    def points(self, start: int, stop: int) -> Points:
        positions, sampler = np.arange(start, stop), self._joint.sampler
        lap, turn = np.divmod(positions // self.replicates, _HELD_OUT_EVERY)
        held_out = turn == _HELD_OUT_EVERY - 1
        noise = np.empty((len(positions), sampler.noise_size))
        for role, here, places in (
            (Role.HELD_OUT, held_out, lap),
            (Role.TRAINING, ~held_out, lap * (_HELD_OUT_EVERY - 1) + turn),
        ):
            sequence = QuasiNormal(sampler.noise_size, self.replicates, stream(self._seed, "points", role))
            noise[here] = sequence.take(places.max() + 2)[self.segments(positions[here]), places[here]]
        return Points(sampler.generate(noise), held_out.astype(int), positions)

    def segments(self, positions: Ints) -> Ints:
        return positions % self.replicates

    def weights(self, positions: Ints) -> Floats:
        return np.ones(len(positions))

    def anchors(self, sampler: Sampler, rng: np.random.Generator) -> Generated:
        return Generated(sampler, self.replicates, rng)


class DrawSource:
    """Real draws. The extremes come first, since that is where models fail and variances explode.

    The last third of each segment is held out, so that few held-out rows are a training row's neighbour in a chain.
    """

    def __init__(self, evidence: Evidence, seed: int) -> None:
        self.evidence, self._seed = evidence, seed
        self.size, self.effective, self.clusters = len(evidence.rows), evidence.effective, evidence.clusters
        self.replicates = len(evidence.clusters)
        sizes = np.bincount(evidence.segments)
        left = np.cumsum(sizes)[evidence.segments] - np.arange(self.size)
        self._held_out = left <= sizes[evidence.segments] // _HELD_OUT_EVERY

    @cached_property
    def _extreme(self) -> Ints:
        rows = self.evidence.rows
        sample = rows[self.evidence.spaced(20_000)]
        whitened = Coordinates.of(sample, Taming.of(sample), "raw", whiten=True)(rows)
        outliers = np.argsort(np.square(whitened).sum(axis=0))[-_OUTLIERS:]
        return np.unique(np.concatenate([rows.argmin(axis=0), rows.argmax(axis=0), outliers]))

    @cached_property
    def _strata(self) -> Ints:
        strata = 2 * self.evidence.segments + self._held_out
        strata[self._extreme] = 2 * self.replicates
        return strata

    @cached_property
    def order(self) -> Ints:
        """The row at each position. Every stretch from the start takes from all the strata in proportion."""
        rng, progress = stream(self._seed, "order"), np.zeros(self.size)
        for stratum in range(2 * self.replicates):
            members = np.flatnonzero(self._strata == stratum)
            progress[members] = rng.permutation(len(members)) / max(len(members), 1)
        return np.argsort(progress, kind="stable")

    def points(self, start: int, stop: int) -> Points:
        picks = self.order[start:stop]
        return Points(
            self.evidence.rows[picks], self._held_out[picks].astype(int), np.arange(start, start + len(picks))
        )

    def segments(self, positions: Ints) -> Ints:
        return self.evidence.segments[self.order[positions]]

    def weights(self, positions: Ints) -> Floats:
        """Each row also stands for the rows of its stratum that are not among `positions`."""
        strata, weights = self._strata[self.order[positions]], self.evidence.weights[self.order[positions]]
        return weights * np.bincount(self._strata, self.evidence.weights)[strata] / np.bincount(strata, weights)[strata]

    @cached_property
    def pool(self) -> Pool:
        return Pool(self.evidence.rows, self.evidence.weights, self.evidence.segments)

    def anchors(self, sampler: Sampler, rng: np.random.Generator) -> Pool:
        return self.pool


Source = StatedSource | DrawSource
