"""Files: hashing them, writing them so that a crash never leaves half of one, and archives of saved objects.

An archive is JSON for the structure, with NumPy arrays beside it in one zip. Nothing is pickled.
"""

import hashlib
import io
import json
import os
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from apportion.errors import InputError


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content` in one step, making its folder if need be."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place, or free some space.") from error


def sha256(path: str | Path) -> str | None:
    """The hash of a file's content, or None if there is no such file to read."""
    try:
        if not Path(path).is_file():
            return None
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


Record = dict[str, Any]

_ARRAY = "__array__"


def write_archive(path: Path, kind: str, version: int, record: Record) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        key = f"array{len(arrays)}"
        arrays[key] = np.asarray(value)
        return {_ARRAY: key}

    header = json.dumps({"kind": kind, "version": version, "record": record}, default=set_aside)
    content = io.BytesIO()
    np.savez(content, header=np.frombuffer(header.encode(), np.uint8), allow_pickle=False, **arrays)
    write_atomically(path, content.getvalue())


@contextmanager
def read_archive(path: Path, kind: str, version: int) -> Iterator[Record]:
    """The record in `path`. A field that the caller finds missing or misshapen counts as damage too."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            header = json.loads(
                arrays["header"].tobytes(), object_hook=lambda item: arrays[item[_ARRAY]] if _ARRAY in item else item
            )
        if header["kind"] != kind:
            raise InputError(f"{path} holds a {header['kind']}, not a {kind}.")
        if header["version"] > version:
            raise InputError(f"{path} was saved by a newer apportion (format {header['version']}). Upgrade to open it.")
        yield header["record"]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is not a saved {kind}. Use a copy that `save` wrote.") from error
