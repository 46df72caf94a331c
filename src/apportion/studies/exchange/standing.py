"""Where a study with an external simulator stands."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from apportion.draws.names import count_of
from apportion.studies.outcome import Outcome

_MOST_RANGES = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Standing:
    """What `design` and `collect` return.

    Attributes:
        result: the indices, once no more runs are needed; until then, None.
        runs: the runs to make now, with `run_id` and the inputs; empty once there is a result.
        file: the table that holds `runs`.
        missing: the ids of those among them that have no result yet.
        failed: the ids of those that have one, but without a number for some output.
        received: how many runs have a result, in all rounds.
        notes: sentences on what was read and left out.
    """

    result: Outcome | None
    runs: pd.DataFrame
    file: Path | None
    missing: tuple[int, ...]
    failed: tuple[int, ...]
    received: int
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        lines = list(self.notes)
        if self.result is not None:
            return "\n".join([*lines, f"The study is finished, with {count_of(self.received, 'run')}."])
        if self.received:
            lines.append(f"Results are in for {count_of(self.received, 'run')}.")
            if self.missing:
                lines.append(f"Still to come, {count_of(len(self.missing), 'run')}: run_id {_ranges(self.missing)}.")
        if self.failed:
            lines.append(f"Failed, {count_of(len(self.failed), 'run')}: run_id {_ranges(self.failed)}.")
        return "\n".join([*lines, f"Make the {count_of(len(self.runs), 'run')} in {self.file}."])


def _ranges(ids: tuple[int, ...]) -> str:
    known = set(ids)
    starts, ends = ([run for run in ids if run + step not in known] for step in (-1, 1))
    shown = [f"{start} to {end}" if end > start else str(start) for start, end in zip(starts, ends, strict=True)]
    return ", ".join(shown[:_MOST_RANGES]) + (" and others" if len(shown) > _MOST_RANGES else "")
