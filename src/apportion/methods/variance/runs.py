"""The user's own rows, in the fixed order in which a study runs them."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.draws.sample import Sample
from apportion.joints import Joint
from apportion.joints.quasi_random import QuasiNormal
from apportion.joints.sampler import Sampler
from apportion.methods.variance.conditional_variance import Generated, Pool
from apportion.randomness import stream
from apportion.surrogates.features import Coordinates, InputTransform


class Role(IntEnum):
    TRAINING = 0  # a row of the user's own distribution that the surrogate learns from
    HELD_OUT = 1  # one that it never sees
    GENERATED = 2  # a training row from the learned distribution
    REPEAT = 3  # a held-out row run again, to see whether the model is stochastic


@dataclass(frozen=True, eq=False)
class Points:
    """Runs at single rows. `positions` are places in the source's fixed order. `outputs` is None until they are run."""

    rows: Floats
    roles: Ints
    positions: Ints
    outputs: Floats | None = None

    @classmethod
    def joined(cls, *parts: "Points") -> "Points":
        rows, roles, positions = (
            np.concatenate([getattr(p, n) for p in parts]) for n in ("rows", "roles", "positions")
        )
        outputs = [part.outputs for part in parts if part.outputs is not None]
        return cls(rows, roles, positions, np.concatenate(outputs) if outputs else None)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, picks: Bools | Ints) -> "Points":
        outputs = None if self.outputs is None else self.outputs[picks]
        return Points(self.rows[picks], self.roles[picks], self.positions[picks], outputs)

    @property
    def own(self) -> Bools:
        return self.roles <= Role.HELD_OUT

    @property
    def values(self) -> Floats:
        assert self.outputs is not None
        return self.outputs

    @property
    def planned(self) -> Floats:
        return self.rows

    def completed(self, outputs: Floats) -> "Points":
        return replace(self, outputs=outputs)


@dataclass(frozen=True, eq=False)
class RedrawRuns:
    """Runs at moved rows.

    Attributes:
        design: the name of the first measure of its design.
        sequences, cuts: the orderings.
        rows: (segments, orders, anchors, 1 + repeats * moves, inputs), each anchor followed by its moves.
        wanted: which rows to run. The rest are anchors that were run before, or lie outside the support.
        outputs: NaN where a row was not run, or failed.
    """

    design: str
    sequences: Ints
    cuts: Ints
    rows: Floats
    wanted: Bools
    outputs: Floats

    @property
    def planned(self) -> Floats:
        return self.rows[self.wanted]

    def completed(self, outputs: Floats) -> "RedrawRuns":
        filled = self.outputs.copy()
        filled[self.wanted] = outputs
        return replace(self, outputs=filled)


Batch = Points | RedrawRuns


@dataclass(eq=False)
class RunLog:
    """
    Attributes:
        points: None before the first round.
        double_loop_sums: of a named estimator, whose rows are too many to keep, over `double_loop_units` units.
        skipped: generated rows that were not run, because they broke the support or the constraint.
        given_success: whether the inputs have been replaced by those on which the model succeeds.
    """

    output_names: tuple[str, ...] = ()
    points: Points | None = None
    redraw_runs: list[RedrawRuns] = field(default_factory=list)
    double_loop_sums: Floats | None = None
    double_loop_units: int = 0
    rounds: int = 0
    runs: int = 0
    failed: int = 0
    failed_generated: int = 0
    skipped: int = 0
    given_success: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def known(self) -> Points:
        assert self.points is not None
        return self.points


_HELD_OUT_EVERY = 3
_OUTLIERS = 16


class StatedSource:
    """Quasi-random rows of a stated distribution."""

    segment_count = 16
    clusters = np.arange(segment_count)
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

    def anchors(self, sampler: Sampler, rng: np.random.Generator) -> Generated:
        return Generated(sampler, self.segment_count, rng)


class DrawSource:
    """Real draws. The extremes come first, since that is where models fail and variances explode.

    The last third of each segment is held out, so that few held-out rows are a training row's neighbour in a chain.
    """

    def __init__(self, evidence: Sample, seed: int) -> None:
        self.evidence, self._seed = evidence, seed
        self.size, self.effective, self.clusters = len(evidence.rows), evidence.effective, evidence.clusters
        self.segment_count = len(evidence.clusters)
        sizes = np.bincount(evidence.segments)
        left = np.cumsum(sizes)[evidence.segments] - np.arange(self.size)
        self._held_out = left <= sizes[evidence.segments] // _HELD_OUT_EVERY

    @cached_property
    def _extreme(self) -> Ints:
        rows = self.evidence.rows
        sample = rows[self.evidence.spaced(20_000)]
        whitened = Coordinates.of(sample, InputTransform.of(sample), "raw", whiten=True)(rows)
        outliers = np.argsort(np.square(whitened).sum(axis=0))[-_OUTLIERS:]
        return np.unique(np.concatenate([rows.argmin(axis=0), rows.argmax(axis=0), outliers]))

    @cached_property
    def _strata(self) -> Ints:
        strata = 2 * self.evidence.segments + self._held_out
        strata[self._extreme] = 2 * self.segment_count
        return strata

    @cached_property
    def order(self) -> Ints:
        """The row at each position. Every stretch from the start takes from all the strata in proportion."""
        rng, progress = stream(self._seed, "order"), np.zeros(self.size)
        for stratum in range(2 * self.segment_count):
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
