"""The record of a study: every run that it has planned or made, at single rows or at redrawn ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.joints.sampler import Sampler
from apportion.methods.variance.conditional_variance import RedrawBatch, conditional_variance, moved_rows, weighted
from apportion.methods.variance.designs import Design, Orderings
from apportion.names import count_of
from apportion.study.loop import unchecked
from apportion.study.model_check import ModelCheck

_ORDERS_AT_ONCE = 64  # a design's weights are dense
_SAME_ROW = 1e-6  # of each input's range


class Role(IntEnum):
    TRAINING = 0  # a row of the user's own distribution that the surrogate learns from
    HELD_OUT = 1  # one that it never sees
    GENERATED = 2  # a training row from the learned distribution
    REPEAT = 3  # a held-out row run again, to see whether the model is stochastic
    GIVEN = 4  # a run from any design, which the user made beforehand
    CHOSEN = 5  # a row of the user's own distribution, chosen for an emulator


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
        return self.rows[self.wanted]

    @property
    def wanted(self) -> Bools:
        """Which rows of a planned batch have no outputs yet."""
        return np.ones(len(self), bool) if self.outputs is None else np.asarray(np.isnan(self.outputs).all(axis=1))

    def completed(self, outputs: Floats) -> "Points":
        return replace(self, outputs=outputs if self.outputs is None else _filled(self.outputs, self.wanted, outputs))

    def reusing(self, earlier: "Points") -> "Points":
        """With the outputs that `earlier` runs already give."""
        found = np.where(self.roles == Role.REPEAT, -1, matches(self.rows, earlier.rows))[:, None]
        return replace(self, outputs=np.where(found >= 0, earlier.values[found[:, 0]], np.nan))

    def repeated(self, picks: Ints) -> "Points":
        """These rows, to be run again."""
        return Points(self.rows[picks], np.full(len(picks), Role.REPEAT), self.positions[picks])


@dataclass(frozen=True, eq=False)
class RedrawRuns:
    """Runs at redrawn rows, which estimate the residual's costs, or a double-loop estimator's.

    Attributes:
        design: the name of the first measure of its design.
        sequences, cuts: the design's `Orderings`.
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

    @classmethod
    def of(
        cls,
        design: Design,
        samplers: Sequence[Sampler],
        batch: RedrawBatch,
        admits: Callable[[Floats], Bools],
        outputs: int,
    ) -> "RedrawRuns":
        """The redraws that the model `admits` are wanted, and so are the anchors unless they have their values."""
        moved = moved_rows(design, samplers, batch)
        rows = np.concatenate(
            [batch.anchors[..., None, :], moved.reshape(*moved.shape[:3], -1, moved.shape[-1])], axis=3
        )
        wanted, values = admits(rows), np.full((*rows.shape[:-1], outputs), np.nan)
        wanted[..., 0] = not batch.values.size
        values[..., 0, : batch.values.shape[-1]] = batch.values
        return cls(design.measures[0], batch.orderings.sequences, np.array(batch.orderings.cuts), rows, wanted, values)

    def sums(self, design: Design, values: Floats, *, exact: bool) -> Floats:
        """The costs of `values`, which has a row for each of `rows`, summed in each segment."""
        at_moves = values[..., 1:, :].reshape(*values.shape[:3], -1, design.moves, values.shape[-1])
        costs = conditional_variance(values[..., 0, :], at_moves, exact=exact)
        pieces = [slice(start, start + _ORDERS_AT_ONCE) for start in range(0, costs.shape[1], _ORDERS_AT_ONCE)]
        return np.sum(
            [weighted(design, Orderings(self.sequences[:, p], self.cuts[:, p]), costs[:, p]) for p in pieces], axis=0
        )

    @property
    def planned(self) -> Floats:
        return self.rows[self.wanted]

    def completed(self, outputs: Floats) -> "RedrawRuns":
        return replace(self, outputs=_filled(self.outputs, self.wanted, outputs))


def _filled(table: Floats, wanted: Bools, values: Floats) -> Floats:
    filled = table.copy()
    filled[wanted] = values
    return filled


def matches(rows: Floats, among: Floats) -> Ints:
    """For each row, one of `among` that equals it but for the rounding of a file, or else -1."""
    from scipy.spatial import KDTree

    scale = np.ptp(np.vstack([rows, among]), axis=0).clip(1e-300)
    found = KDTree(among / scale).query(rows / scale, p=np.inf, distance_upper_bound=_SAME_ROW)[1]
    return np.where(found < len(among), found, -1)


def first_copies(rows: Floats) -> Ints:
    """For each row, the first that equals it."""
    _, firsts, kinds = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    return firsts[kinds]


Batch = Points | RedrawRuns


@dataclass(eq=False)
class RunLog:
    """Every run so far. With the problem, it is all that a saved study holds.

    Attributes:
        points: None before the first round that holds runs out.
        emulator_runs: any that were given, or chosen while the study rested on an emulator.
        double_loop_sums: of a named estimator, whose rows are too many to keep, over `double_loop_units` units.
        skipped: generated rows that were not run, because they broke the support or the constraint.
        noise, check: as in `Loop`.
        given_success: whether the inputs have been replaced by those on which the model succeeds.
    """

    output_names: tuple[str, ...] = ()
    points: Points | None = None
    emulator_runs: Points | None = None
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
    noise: Floats = field(default_factory=unchecked)
    check: ModelCheck | None = None

    @property
    def known(self) -> Points:
        assert self.points is not None
        return self.points

    def repeatable(self, points: Points) -> Bools:
        """Which are not among the given runs, since those are never made again."""
        if (earlier := self.emulator_runs) is None or not (given := earlier.roles == Role.GIVEN).any():
            return np.ones(len(points), bool)
        return matches(points.rows, earlier.rows[given]) < 0

    @property
    def description(self) -> str:
        """Such as "60 given runs and 20 model runs"."""
        given = 0 if self.emulator_runs is None else int((self.emulator_runs.roles == Role.GIVEN).sum())
        return " and ".join(
            count_of(count, f"{kind} run") for count, kind in ((given, "given"), (self.runs, "model")) if count
        )
