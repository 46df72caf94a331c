"""Where a result came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from platform import python_version


@cache
def _version(package: str) -> str:
    return version(package)


def library_versions(*others: str) -> dict[str, str]:
    """The installed versions of apportion, NumPy, SciPy and any `others` that computed the numbers, and of Python."""
    packages = ("apportion", "numpy", "scipy", *others)
    return {package: _version(package) for package in packages} | {"Python": python_version()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Provenance:
    """The audit trail that every result carries.

    Attributes:
        notes: sentences on what was read, dropped, fitted and left out.
        runs: rows passed to the model.
        failed_runs: how many of them gave no number.
        seed: the `rng` that repeats these numbers, or None if nothing in them is random.
        versions: of apportion and the libraries that computed the numbers.
        method: a methods paragraph, with citations.
        files: the SHA-256 of each file that was read, by name.
    """

    notes: tuple[str, ...] = ()
    runs: int = 0
    failed_runs: int = 0
    seed: int | None = None
    versions: Mapping[str, str] = field(default_factory=library_versions)
    method: str = ""
    files: Mapping[str, str] = field(default_factory=dict)
