"""Finished runs that a later attempt at an analysis can use: a folder on disk, or the table that an error carries."""

import hashlib
import logging
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Ints
from apportion.errors import InputError, ModelError
from apportion.models.journal import SUFFIX, Entry, Journal, read_entries, storing
from apportion.models.outputs import Outputs
from apportion.models.same_model import Verdict, code_digest, rows_needed
from apportion.storage import sha256

# Past this, runs are kept only as fast as the model earns it, since a cheaper model is quicker to run again.
FREE_BYTES = 64 * 2**20
BYTES_PER_MODEL_SECOND = 100_000

_SAY_SO = "say so with `ap.Model(f, unchanged=True)` or --unchanged"
_MOST_TRIED = 3  # earlier states of the model, since trying each costs runs
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # odd, so that different places give different tags
_log = logging.getLogger("apportion")

# Given places in the round, their stored outputs, and how many of them to run again.
Compare = Callable[[Ints, Outputs, int], Verdict]


class RunIndex:
    """The runs of one model that succeeded. Each is handed out once, so a repeated row never gets the same run twice.

    A row takes the run that has its inputs and its place in the analysis, or failing that any run with its inputs.
    The first rule makes a stochastic model's numbers repeat, and the second serves a larger budget. Failed runs are
    made again, since the model may have been repaired.
    """

    def __init__(self, entries: Sequence[Entry], journals: Sequence[Path] = ()) -> None:
        self.journals, self.seconds = journals, sum(entry.seconds for entry in entries)
        self.names = next((entry.outputs.names for entry in entries if entry.outputs.names), ())
        self.values = np.concatenate([entry.outputs.ordered(self.names) for entry in entries])
        self.free = np.isfinite(self.values).all(axis=1) & bool(self.names)
        self._keys = np.concatenate([entry.keys for entry in entries])
        tags = _tags(self._keys, np.concatenate([entry.places for entry in entries]))
        self._by_tag = np.lexsort((~self.free, tags))
        self._sorted_tags = tags[self._by_tag]
        self._by_key = np.argsort(self._keys, kind="stable")

    def take(self, keys: Ints, places: Ints) -> Ints:
        """For each row, its position in `values`, or -1."""
        tags = _tags(keys, places)
        spots = np.minimum(np.searchsorted(self._sorted_tags, tags), len(self._by_tag) - 1)
        found = self._by_tag[spots]
        found[(self._sorted_tags[spots] != tags) | (self._keys[found] != keys) | ~self.free[found]] = -1
        self.free[found[found >= 0]] = False
        if (found < 0).any():
            found[found < 0] = self._take_any(keys[found < 0])
        return found

    def _take_any(self, keys: Ints) -> Ints:
        found = np.full(len(keys), -1)
        self._by_key = self._by_key[self.free[self._by_key]]
        if len(self._by_key):
            order = np.argsort(keys, kind="stable")
            wanted, held = keys[order], self._keys[self._by_key]
            turns = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)  # among rows with equal inputs
            spots = np.searchsorted(held, wanted) + turns
            there = (spots < len(held)) & (held[np.minimum(spots, len(held) - 1)] == wanted)
            found[order[there]] = self._by_key[spots[there]]
            self.free[found[found >= 0]] = False
        return found


class Store(ABC):
    """Hands out earlier runs, in each round only after `compare` has found that this model gives the same outputs.

    With `trusted`, the user's word settles what running again cannot.
    """

    def __init__(self, trusted: bool) -> None:
        self.reused = 0
        self._trusted = trusted
        self._index: RunIndex | None = None
        self._begun = self._stochastic = False
        self._checked = 0

    def recall(self, rows: pd.DataFrame, places: Ints, compare: Compare) -> tuple[Ints, Outputs]:
        """Begin a round: where its stored rows are, and their outputs."""
        self._keys, self._places = _keys(rows), places
        found = None if self._index is None else self._found(self._index)
        if not self._begun:
            self._begun, found = True, self._choose(rows, compare)
            self._adopt(self._index)
        elif found is not None and self._verdict(*found, compare) == "changed":
            raise ModelError(
                f"The model no longer gives the outputs that are stored, and some were already used. {self._discard()}"
            )
        if found is None:
            return np.empty(0, int), Outputs((), np.empty((0, 0)))
        self.reused += len(found[0])
        return found

    def _choose(self, rows: pd.DataFrame, compare: Compare) -> tuple[Ints, Outputs] | None:
        changed = False
        for index, latest in self._candidates(rows):
            # A constant output agrees with too many models to show anything.
            varies = index.free.any() and np.ptp(index.values[index.free], axis=0).any()
            found = self._found(index)
            if len(found[0]) >= min(2, len(rows)) and (varies or self._trusted):
                if self._verdict(*found, compare, settle=latest) == "same":
                    self._index = index
                    return found
                changed, self._checked = True, 0
        if changed:
            _log.warning("The model no longer gives the outputs that are stored. They are kept, but not used.")
        return None

    def _found(self, index: RunIndex) -> tuple[Ints, Outputs]:
        taken = index.take(self._keys, self._places)
        return np.flatnonzero(taken >= 0), Outputs(index.names, index.values[taken[taken >= 0]])

    def _verdict(self, found: Ints, old: Outputs, compare: Compare, settle: bool = True) -> Verdict:
        count = min(rows_needed(old, self.reused + len(found)) - self._checked, len(found)) if len(found) else 0
        # One row alone can change an output's shape, so it waits for a later round.
        if self._stochastic or (count < 2 and self._checked):
            return "same"
        self._checked += count
        verdict = compare(found, old, count)
        if verdict != "unknown" or not settle:
            return verdict
        if not self._trusted:
            raise undecided("If not, give it a new `version`, or another `store` (--store).")
        self._stochastic = True
        return "same"

    @abstractmethod
    def _candidates(self, rows: pd.DataFrame) -> Iterator[tuple[RunIndex, bool]]:
        """Runs that may be this model's, given the first round, and whether each is the latest attempt's."""

    @abstractmethod
    def _adopt(self, index: RunIndex | None) -> None:
        """Go on from these runs, or from none."""

    @abstractmethod
    def _discard(self) -> str:
        """Give up the adopted runs, and say what the user should do."""


def undecided(otherwise: str) -> ModelError:
    return ModelError(
        "Running earlier rows again cannot show whether the model has changed, as happens when it is stochastic. "
        f"The earlier runs are kept. If this is the model that made them, {_SAY_SO}. {otherwise}"
    )


class TableStore(Store):
    """The inputs and then the outputs of each run, as an error's `runs` has them. To pass it on is to vouch for it."""

    def __init__(self, table: pd.DataFrame) -> None:
        super().__init__(trusted=True)
        self._table = table

    def unused(self) -> pd.DataFrame:
        """The runs that no round has asked for yet, unless they proved to be another model's."""
        return self._table if self._index is None else self._table[self._index.free]

    def _candidates(self, rows: pd.DataFrame) -> Iterator[tuple[RunIndex, bool]]:
        table, width = self._table, rows.shape[1]
        try:
            if list(table.columns[:width]) != list(rows.columns) or table.shape[1] == width:
                raise ValueError("its columns differ")
            # A study that goes on has its earlier runs already, and must not be given them again as repeats.
            self._table = table = table[table.index >= self._places[0]]
            keys = _keys(table.iloc[:, :width].astype(rows.dtypes))
            outputs = Outputs(tuple(table.columns[width:]), table.iloc[:, width:].to_numpy(float))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The table in `store` is not one of this analysis's runs: {error}. Pass an error's `runs` as it is."
            ) from error
        if len(table):
            yield RunIndex([Entry(keys, table.index.to_numpy(), outputs, 0.0, {})]), True

    def _adopt(self, index: RunIndex | None) -> None:
        if index is None:
            self._table = self._table[:0]
            _log.warning("No run in `store` is used. They serve only the same model, inputs and `rng`.")

    def _discard(self) -> str:
        return "Run the analysis again without that `store`."


class FolderStore(Store):
    """A folder for each state of the code, in that one for each design and model, and in that a journal an attempt.

    Release 0.1.0 named the first level by a bare digest, which says nothing now unless it is that of a `version`.
    """

    def __init__(self, root: Path, f: Any, takes: str, version: str | None, unchanged: bool) -> None:
        super().__init__(trusted=unchanged or version is not None)
        files = f.file_hashes() if hasattr(type(f), "file_hashes") else ()
        self._root, self._unchanged = root, unchanged
        self._own = root / f"model-{code_digest((takes, f if version is None else version, files))}"
        self._released = "[0-9a-f]{20}"
        if version is not None:
            self._released = hashlib.sha256(f"tuple{takes!r};{version!r};".encode()).hexdigest()[:20]
        self._journal: Journal | None = None
        self._allowance, self._unwritten_seconds = float(FREE_BYTES), 0.0

    def keep(self, picks: Ints | slice, outputs: Outputs, seconds: float) -> None:
        """Store finished runs of this round."""
        assert self._journal is not None
        self._unwritten_seconds += seconds
        self._allowance += BYTES_PER_MODEL_SECOND * seconds
        if outputs.names and (size := _bytes(outputs.values)) <= self._allowance:
            self._journal.append(Entry(self._keys[picks], self._places[picks], outputs, self._unwritten_seconds, {}))
            self._allowance, self._unwritten_seconds = self._allowance - size, 0.0

    def close(self) -> None:
        journal, self._journal = self._journal, None
        if journal is not None:
            journal.close()

    def _candidates(self, rows: pd.DataFrame) -> Iterator[tuple[RunIndex, bool]]:
        # A study that is extended goes on numbering its runs, and must not be given its own earlier ones again.
        self._design = f"{int(self._keys[0]):016x}-{self._places[0]}"
        with storing(self._root):
            folders = self._folders()
        fitting = [
            folder
            for folder in folders
            if self._unchanged or folder.parent == self._own or re.fullmatch(self._released, folder.parent.name)
        ]
        if folders and not fitting:
            _log.warning(
                f"The runs in {self._root} are of other code, or another `version`. They are kept, but not used. "
                f"If the edit leaves their outputs as they were, {_SAY_SO}."
            )
        with storing(self._root):
            indexes = [index for folder in fitting[:_MOST_TRIED] if (index := _read_index(folders[folder]))]
        # With the user's word, an attempt that began afresh and was stopped must not hide the longer one before it.
        for index in sorted(indexes, key=lambda index: -len(index.values) * self._unchanged):
            yield index, index is indexes[0]

    def _folders(self) -> dict[Path, list[Path]]:
        """This design's, the latest first, with their journals."""
        folders: dict[Path, list[Path]] = {}
        for path in sorted(self._root.glob(f"*/{self._design}*/*{SUFFIX}"), key=lambda path: path.name, reverse=True):
            if path.parent.stem == self._design:
                folders.setdefault(path.parent, []).insert(0, path)
        return folders

    def _adopt(self, index: RunIndex | None) -> None:
        self._folder = self._own / f"{self._design}.{uuid.uuid4().hex[:8]}"
        if index is not None and index.journals[0].parents[1] == self._own:
            self._folder = index.journals[0].parent
        self._journal = Journal(self._folder)
        if index is not None:
            self._allowance += BYTES_PER_MODEL_SECOND * index.seconds - _bytes(index.values)
            with storing(self._root):
                for path in index.journals:
                    if path.parent != self._folder:
                        path.rename(self._folder / path.name)

    def _discard(self) -> str:
        self.close()
        with storing(self._root):
            moved = self._folder.rename(self._folder.with_name(f"set-aside-{uuid.uuid4().hex[:8]}"))
        return f"They were moved to {moved}. Run the analysis again to start afresh."


def _read_index(paths: Sequence[Path]) -> RunIndex | None:
    """Without the journals that name a file which has since changed."""
    current = cache(sha256)
    journals = {
        path: entries
        for path in paths
        if (entries := list(read_entries(path)))
        and all(current(name) == digest for entry in entries for name, digest in entry.files.items())
    }
    return RunIndex([entry for own in journals.values() for entry in own], list(journals)) if journals else None


def _bytes(values: Floats) -> int:
    return 16 * len(values) + values.nbytes


def _keys(rows: pd.DataFrame) -> Ints:
    """A hash of each run's inputs and their names."""
    names = hashlib.sha256(repr(rows.columns.tolist()).encode()).digest()[:8]
    return pd.util.hash_pandas_object(rows, index=False).to_numpy() ^ np.uint64(int.from_bytes(names))


def _tags(keys: Ints, places: Ints) -> Ints:
    return keys ^ (places.astype(np.uint64) * _SPREAD)
