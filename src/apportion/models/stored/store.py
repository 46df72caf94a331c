"""One analysis's view of a folder of stored runs.

The folder holds a folder for each model, in that a folder for each design, and in that a journal for each attempt.
"""

import hashlib
import logging
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats, Ints
from apportion.models.calls import Picks, Reply
from apportion.models.outputs import Outputs
from apportion.models.stored.data_files import DataFiles
from apportion.models.stored.fingerprint import fingerprint
from apportion.models.stored.journal import SUFFIX, Entry, Journal, read_entries, storing
from apportion.models.stored.stock import Stock
from apportion.storage import sha256, write_atomically

# Past this, runs are stored only as fast as the model earns it, since a cheaper model is quicker to run again.
FREE_BYTES = 64 * 2**20
BYTES_PER_MODEL_SECOND = 100_000

_ALIAS = ".alias"
_log = logging.getLogger("apportion")


class Store:
    """Hands out the runs of earlier attempts at one analysis, and keeps the new ones."""

    def __init__(self, folder: Path, identity: object) -> None:
        self._root, self._identity = folder, identity
        self._fingerprint = fingerprint(identity)
        self._model = self._resolved(self._fingerprint)
        self._attempt: _Attempt | None = None

    def recall(self, rows: pd.DataFrame) -> tuple[Bools, Outputs]:
        """Begin a round: which of its rows are stored, and their outputs."""
        keys = pd.util.hash_pandas_object(rows, index=False).to_numpy() ^ _key_of(repr(rows.columns.tolist()))
        if self._attempt is None:
            # A study that is extended goes on numbering its runs, and must not be given its own earlier ones again.
            start = rows.index.start if isinstance(rows.index, pd.RangeIndex) else 0
            with storing(self._root):
                known = self._root.is_dir() and any(self._root.glob(f"*/*/*{SUFFIX}"))
                if known and not self._model.exists():
                    _log.warning(f"The runs stored in {self._root} are another model's. They are kept, but not used.")
                self._attempt = _Attempt(self._model / f"{int(keys[0]):016x}-{start}", start)
        return self._attempt.recall(keys)

    def keep(self, picks: Picks, reply: Reply, wanted: Bools) -> None:
        """Store those runs of a finished batch of this round that are `wanted`."""
        assert self._attempt is not None
        self._attempt.keep(picks, reply, wanted)

    def set_aside(self) -> Path:
        """Move this design's runs to where no analysis will use them."""
        assert self._attempt is not None
        attempt, self._attempt = self._attempt, None
        attempt.journal.close()
        with storing(self._root):
            return attempt.folder.rename(attempt.folder.with_name(f"set-aside-{uuid.uuid4().hex[:8]}"))

    def close(self) -> None:
        if self._attempt is None:
            return
        self._attempt.journal.close()
        # A model that counts its calls or fills a cache looks different afterwards, but is the same model.
        after = fingerprint(self._identity)
        if after != self._fingerprint and not self._resolved(after).exists():
            write_atomically(self._root / f"{after}{_ALIAS}", self._model.name.encode())

    def _resolved(self, name: str) -> Path:
        alias = self._root / f"{name}{_ALIAS}"
        with storing(self._root):
            target = alias.read_bytes() if alias.is_file() else b""
        return self._root / (target.decode() if target.isalnum() else name)


class _Attempt:
    def __init__(self, folder: Path, start: int) -> None:
        self.folder = folder
        entries, self._unwritten_files = _valid_entries(folder)
        self._stock = Stock(entries) if entries else None
        self._allowance = FREE_BYTES + sum(BYTES_PER_MODEL_SECOND * entry.seconds - entry.size for entry in entries)
        self._unwritten_seconds = 0.0
        self.journal = Journal(folder)
        self._data = DataFiles(self.journal.started_ns)
        self._start = start
        self._keys: Ints = np.empty(0, np.uint64)
        self._places: Ints = np.empty(0, int)

    def recall(self, keys: Ints) -> tuple[Bools, Outputs]:
        self._keys, self._places = keys, np.arange(self._start, self._start + len(keys))
        self._start += len(keys)
        if self._stock is None:
            return np.zeros(len(keys), bool), Outputs((), np.empty((0, 0)))
        found = self._stock.take(keys, self._places)
        return found >= 0, Outputs(self._stock.names, self._stock.values[found[found >= 0]])

    def keep(self, picks: Picks, reply: Reply, wanted: Bools) -> None:
        self._unwritten_files |= self._data.new_among(reply.opened)
        self._unwritten_seconds += reply.seconds
        self._allowance += BYTES_PER_MODEL_SECOND * reply.seconds
        values: Floats = reply.outputs.values
        if reply.last_error is not None:
            # An exception may have a passing cause, such as a time limit, so those runs are tried again next time.
            wanted = wanted & np.isfinite(values).any(axis=1)
        if not wanted.any() or 8 * (2 + values.shape[1]) * wanted.sum() > self._allowance:
            return
        outputs = Outputs(reply.outputs.names, values[wanted])
        keys, places = self._keys[picks][wanted], self._places[picks][wanted]
        entry = Entry(keys, places, outputs, self._unwritten_seconds, self._unwritten_files)
        self.journal.append(entry)
        self._allowance -= entry.size
        self._unwritten_seconds, self._unwritten_files = 0.0, {}


def _valid_entries(folder: Path) -> tuple[list[Entry], dict[str, str]]:
    """The entries of the journals whose data files are unchanged, and those files, on which new runs depend too."""
    current: Callable[[str], str | None] = cache(sha256)
    entries: list[Entry] = []
    files: dict[str, str] = {}
    changed: list[str] = []
    for path in sorted(folder.glob(f"*{SUFFIX}")):
        own = list(read_entries(path))
        read = [pair for entry in own for pair in entry.files.items()]
        if differing := [name for name, digest in read if current(name) != digest]:
            changed = differing
        else:
            entries += own
            files |= read
    if changed and not entries:
        _log.warning(f"{changed[0]} has changed since the model's runs were stored. They are kept, but not used.")
    return entries, files


def _key_of(text: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]))
