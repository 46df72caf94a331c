"""Noticing which files a model opens while it runs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import source_from_cache
from typing import Any

from apportion.models.origin import is_installed

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", "/run/systemd/")

# Each file that was opened, and whether it was ever opened for writing.
_opened: ContextVar[dict[str, bool] | None] = ContextVar("opened", default=None)


@contextmanager
def noticing(wanted: bool) -> Iterator[dict[str, bool]]:
    """Collect the files that Python opens in this thread, and whether each is written. Libraries' own are left out."""
    opened: dict[str, bool] = {}
    if wanted:
        _listen()
    token = _opened.set(opened if wanted else None)
    try:
        yield opened
    finally:
        _opened.reset(token)


def note(path: str, *, written: bool = False) -> None:
    """Declare a file that the running model uses, for reads that Python cannot see."""
    if (opened := _opened.get()) is not None:
        opened[path] = written or opened.get(path, False)


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or _opened.get() is None or isinstance(arguments[0], int):
        return
    path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100 (several times cheaper, on every `open`)
    if is_installed(path) or path.startswith(_SYSTEM_FOLDERS):
        return
    if "__pycache__" not in path:
        note(path, written=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
    elif path.endswith(".pyc"):
        note(source_from_cache(path))
