"""The file to which one analysis appends its finished batches. Each record has a checksum, and none is rewritten."""

import json
import os
import struct
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from apportion.arrays import Ints
from apportion.errors import InputError
from apportion.models.outputs import Outputs

SUFFIX = ".runs"
_VERSION = 1
_FRAME = struct.Struct("<IQI")  # bytes of the JSON header, bytes of header and arrays together, and their CRC-32
_SECONDS_BETWEEN_SYNCS = 5.0  # a write survives the process; only a sync survives the machine


class Entry(NamedTuple):
    """A finished batch.

    Attributes:
        keys: a hash of each run's inputs.
        places: each run's number in its analysis.
        seconds: the model's time since the previous entry.
        files: the SHA-256 of files that the model read, by path. Only release 0.1.0 wrote any.
    """

    keys: Ints
    places: Ints
    outputs: Outputs
    seconds: float
    files: dict[str, str]


class Journal:
    """A new file in `folder`. Analyses never share one, so they need no lock."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}{SUFFIX}"
        with storing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            self._file = self._path.open("xb", buffering=0)
        self._synced = time.monotonic()

    def append(self, entry: Entry) -> None:
        fields = {"version": _VERSION, "names": entry.outputs.names, "seconds": entry.seconds, "files": entry.files}
        header = json.dumps(fields).encode()
        arrays = entry.keys.astype("<u8"), entry.places.astype("<i8"), entry.outputs.values.astype("<f8")
        body = b"".join([header, *(array.tobytes() for array in arrays)])
        left = memoryview(_FRAME.pack(len(header), len(body), zlib.crc32(body)) + body)
        with storing(self._path.parent):
            while left:
                left = left[self._file.write(left) :]
            if time.monotonic() - self._synced > _SECONDS_BETWEEN_SYNCS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()

    def close(self) -> None:
        with storing(self._path.parent):
            with self._file:
                empty = self._file.tell() == 0
                os.fsync(self._file.fileno())
            if empty:
                self._path.unlink(missing_ok=True)


def read_entries(path: Path) -> Iterator[Entry]:
    """The entries up to the first that is torn or damaged."""
    try:
        content = memoryview(path.read_bytes())
    except FileNotFoundError:  # another analysis has just ended without a run to store
        return
    while len(content) >= _FRAME.size:
        header_size, size, checksum = _FRAME.unpack_from(content)
        body, content = content[_FRAME.size : _FRAME.size + size], content[_FRAME.size + size :]
        if not 0 < header_size <= size == len(body) or zlib.crc32(body) != checksum:
            return
        fields = json.loads(bytes(body[:header_size]))
        if fields["version"] > _VERSION:
            raise InputError(f"{path} was stored by a newer apportion. Upgrade, or store the runs in another folder.")
        width = len(fields["names"])
        count = (size - header_size) // (8 * (2 + width))
        keys, places, values = np.split(np.frombuffer(body[header_size:], "<u8"), [count, 2 * count])
        outputs = Outputs(tuple(fields["names"]), values.view("<f8").reshape(count, width))
        yield Entry(keys, places.view("<i8"), outputs, fields["seconds"], fields["files"])


@contextmanager
def storing(folder: Path) -> Iterator[None]:
    """Explain a file system's refusal."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot store runs in {folder}: {error.strerror}. Free some space or choose another folder, and run the "
            "analysis again. The runs stored so far will be used."
        ) from error
