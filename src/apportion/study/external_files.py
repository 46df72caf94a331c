"""The files of a design.

Results and rounds are only ever added, each in a file of its own, and the study follows from them. So a collection
that is killed, or that runs beside another, loses nothing.
"""

import hashlib
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Ints
from apportion.errors import InputError
from apportion.models.run_tables import runs_csv
from apportion.storage import read_archive, write_archive, write_atomically
from apportion.study.model_check import table_record
from apportion.wording import spreadsheet_cell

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


RUNS, RETRY, SHARDS = "runs.csv", "retry.csv", "shards"

_VERSION = 2


@dataclass(frozen=True)
class Terms:
    """What a design was first asked for.

    Attributes:
        seed: only for a method that is replayed. A saved study has its own.
        checks: whether its rounds include the checks on the model, as they do from format 2 on.
    """

    budget: int | None
    shards: int
    seed: int | None
    checks: bool


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._state = path / "state"
        self.study = self._state / "study.npz"
        self._terms = self._state / "design.npz"

    def exists(self) -> bool:
        return self._terms.is_file()

    def terms(self) -> Terms:
        if not self.exists():
            raise InputError(f"There is no design in {self.path}. Give the folder that `design` wrote to.")
        with read_archive(self._terms, "design", _VERSION) as record:
            return Terms(record["budget"], record["shards"], record["seed"], record.get("checks", False))

    def set_terms(self, terms: Terms) -> None:
        write_archive(self._terms, "design", _VERSION, asdict(terms))

    def rounds(self) -> list[Round]:
        rounds = []
        for path in sorted(self._state.glob("round-*.npz")):
            with read_archive(path, "round", _VERSION) as record:
                rounds.append(Round(record["start"], record["first_id"], pd.DataFrame(record["rows"])))
        return rounds

    def add_round(self, round_: Round) -> None:
        record = {"start": round_.start, "first_id": round_.first_id, "rows": table_record(round_.rows)}
        write_archive(self._state / f"round-{round_.start:012d}.npz", "round", _VERSION, record)

    def results(self) -> tuple[list[pd.DataFrame], dict[str, str]]:
        """Each collection's results, indexed by run_id, and the hashes of the files that they came from."""
        tables = []
        files: dict[str, str] = {}
        for path in sorted(self._state.glob("results-*.npz")):
            with read_archive(path, "collection", _VERSION) as record:
                tables.append(pd.DataFrame(record["values"], index=record["ids"], columns=record["names"]))
                files = with_files(files, record["files"])
        return tables, files

    def add_results(self, results: pd.DataFrame, files: dict[str, str]) -> None:
        record = {"ids": results.index.to_numpy(), "names": list(results), "values": results.to_numpy(), "files": files}
        name = f"results-{time.time_ns():020d}-{uuid.uuid4().hex[:8]}.npz"
        write_archive(self._state / name, "collection", _VERSION, record)

    def ask_for(self, round_: Round, wanted: Bools, shards: int) -> Path:
        """Write the table of runs to make. While a round is open runs.csv stays whole, since jobs may be reading it."""
        rows = inert_rows(round_.rows)
        _write_if_changed(self.path / RUNS, runs_csv(round_.ids, rows))
        parts = np.array_split(np.arange(len(rows)), min(shards, len(rows))) if shards > 1 else []
        paths = [self.path / SHARDS / f"runs-{number}.csv" for number in range(1, len(parts) + 1)]
        for path, part in zip(paths, parts, strict=True):
            _write_if_changed(path, runs_csv(round_.ids[part], rows.iloc[part]))
        for path in set((self.path / SHARDS).glob("runs-*.csv")) - set(paths):
            path.unlink(missing_ok=True)
        if wanted.all():
            self.ask_for_nothing()
            return self.path / RUNS
        write_atomically(self.path / RETRY, runs_csv(round_.ids[wanted], rows[wanted]))
        return self.path / RETRY

    def ask_for_nothing(self) -> None:
        with suppress(OSError):
            (self.path / RETRY).unlink()


def with_files(files: dict[str, str], more: dict[str, str]) -> dict[str, str]:
    """Hashes by name, where one name may have served for each round's results."""
    files = dict(files)
    for name, digest in more.items():
        files[name if files.get(name, digest) == digest else f"{name} ({digest[:8]})"] = digest
    return files


def inert_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """With an apostrophe before any name or label that a spreadsheet would run as a formula."""

    def inert(text: object) -> object:
        return spreadsheet_cell(text, for_simulator=True) if isinstance(text, str) else text

    labels = {name: column.map(inert) for name, column in rows.items() if column.dtype.kind not in "fib"}
    return pd.DataFrame({inert(name): labels.get(name, column) for name, column in rows.items()})


def _write_if_changed(path: Path, content: bytes) -> None:
    if not (path.is_file() and path.read_bytes() == content):
        write_atomically(path, content)
