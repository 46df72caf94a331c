"""The model runs of a study. Every plan and every result follows from these, the inputs and the seed."""

from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from apportion.arrays import Bools, Floats, Ints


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
class Probe:
    """Runs at moved rows.

    Attributes:
        design: the name of the first measure of its design.
        sequences, cuts: the layout.
        rows: (replicates, orders, anchors, 1 + repeats * moves, inputs), each anchor followed by its moves.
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

    def completed(self, outputs: Floats) -> "Probe":
        filled = self.outputs.copy()
        filled[self.wanted] = outputs
        return replace(self, outputs=filled)


Batch = Points | Probe


@dataclass(eq=False)
class Ledger:
    """
    Attributes:
        points: None before the first round.
        classic: the summed tally of a named estimator, whose rows are too many to keep, over `classic_units` units.
        skipped: generated rows that were not run, because they broke the support or the constraint.
        given_success: whether the inputs have been replaced by those on which the model succeeds.
    """

    output_names: tuple[str, ...] = ()
    points: Points | None = None
    probes: list[Probe] = field(default_factory=list)
    classic: Floats | None = None
    classic_units: int = 0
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
