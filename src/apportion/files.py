"""Hashing files, and writing them so that a crash never leaves half of one."""

import hashlib
import os
import uuid
from pathlib import Path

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
