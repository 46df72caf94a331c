"""The data files behind a model's outputs."""

from collections.abc import Mapping
from pathlib import Path

from apportion.errors import ModelError
from apportion.storage import sha256


class DataFiles:
    """Picks the data from the files that a model opens. What it writes, or what is newer than the run, is scratch."""

    def __init__(self, started_ns: int) -> None:
        self._started_ns = started_ns
        self._hashes: dict[str, str] = {}
        self._written: set[str] = set()

    def new_among(self, opened: Mapping[str, bool]) -> dict[str, str]:
        """The hashes of the data files that no earlier batch read."""
        new = {}
        for path, written in opened.items():
            if written and path in self._hashes:
                self._written.add(path)
            if written or path in self._written:
                continue
            fresh = self._is_fresh(path)
            if path not in self._hashes:
                if not fresh and (digest := sha256(path)):
                    new[path] = self._hashes[path] = digest
            elif fresh and sha256(path) != self._hashes[path]:
                raise ModelError(
                    f"{path}, which the model reads, changed while the model was running. Run the analysis again."
                )
        return new

    def _is_fresh(self, path: str) -> bool:
        try:
            return Path(path).stat().st_mtime_ns > self._started_ns
        except OSError:
            return False
