"""The ids of a design's runs."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Ints

# Every id fits a 32-bit integer, and is short enough for a spreadsheet to save in full.
_LOWEST_ID, _HIGHEST_ID = 1_000_000_000, 2**31 - 1


@dataclass(frozen=True, eq=False)
class Round:
    """Runs that were planned together.

    Their ids count up from a number that is a hash of their inputs, so another design's results do not fit them.

    Attributes:
        start: how many runs the study had made before.
        rows: the inputs.
    """

    start: int
    first_id: int
    rows: pd.DataFrame

    @classmethod
    def of(cls, rows: pd.DataFrame, earlier: Sequence["Round"]) -> "Round":
        """The round for rows that a study has planned, with ids that no earlier round has."""
        digest = hashlib.sha256(repr(rows.columns.tolist()).encode())
        digest.update(pd.util.hash_pandas_object(rows).to_numpy().astype("<u8").tobytes())
        for attempt in count():
            digest.update(str(attempt).encode())
            first = _LOWEST_ID + int.from_bytes(digest.digest()[:8]) % (_HIGHEST_ID - _LOWEST_ID - len(rows))
            if all(
                first + len(rows) <= other.first_id or other.first_id + len(other.rows) <= first for other in earlier
            ):
                break
        return cls(int(rows.index[0]), first, rows.reset_index(drop=True))

    @property
    def ids(self) -> Ints:
        return np.arange(self.first_id, self.first_id + len(self.rows))

    def has(self, ids: Ints) -> Bools:
        return (ids >= self.first_id) & (ids < self.first_id + len(self.rows))
