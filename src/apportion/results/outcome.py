"""What every kind of result can do: print, display, save, load and compare."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from apportion.errors import InputError
from apportion.report.findings import Provenance
from apportion.report.sections import Exhibit, Outline, Section
from apportion.results.folder import remove_out_of_date, saved_files
from apportion.results.result_json import FILE_NAME, damaged, encode, read_document, read_fields, to_document
from apportion.storage import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["MOST_DESCRIBED", "Exhibit", "Outcome", "Section", "load"]

MOST_DESCRIBED = 6  # outputs that get a section each

_KINDS: list[type["Outcome"]] = []


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Outcome(Provenance, ABC):
    """A frozen result with its audit trail. Print it for a reading in plain words.

    A subclass is a `@dataclass(frozen=True, eq=False, repr=False, kw_only=True)` that sets `KIND` and `TITLE` and
    defines `to_frame`, `plot` and `sections`. Its fields are saved by their declared types: `str`, `int`, `float`,
    `bool`, a `Literal`, `pd.DataFrame`, and `tuple[T, ...]`, `Mapping[str, T]` or `T | None` of any of these.
    """

    KIND: ClassVar[str]
    TITLE: ClassVar[str]
    COLUMNS: ClassVar[Mapping[str, Sequence[str]]] = {}  # those that each table needs, checked on loading

    def __init_subclass__(cls) -> None:
        if "KIND" in vars(cls):
            _KINDS.append(cls)

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The main table, which is saved as indices.csv without its index."""

    @abstractmethod
    def plot(self) -> "Figure":
        """The main figure, made without pyplot."""

    @abstractmethod
    def sections(self) -> list[Section]:
        """The findings in plain words, with their tables."""

    def exhibits(self) -> Iterable[Exhibit]:
        """The figures of report.html. The first is also saved as indices.png."""
        return [Exhibit("", "", self.plot)]

    def facts(self) -> dict[str, str]:
        """Further entries for the audit trail, such as the names of the inputs."""
        return {}

    def outline(self, withheld: bool = False) -> Outline:
        """All that the text and the HTML say."""
        return Outline(self.TITLE, self.sections(), self, facts=self.facts())

    def save(self, folder: str | PathLike[str], withheld: bool = False) -> None:
        """Write result.json, indices.csv, indices.png and report.html. They replace an earlier result's, and no others.

        result.json always holds everything, so that `load` gives this result back. The other files show withheld
        estimates only with `withheld=True`.
        """
        from apportion.report.render import write_reports

        saved_files(Path(folder))
        write_atomically(Path(folder) / FILE_NAME, encode(self._document()))
        remove_out_of_date(Path(folder))
        table, exhibits = self._shown(withheld)
        write_reports(Path(folder), table, self.outline(withheld), exhibits)

    def _shown(self, withheld: bool) -> tuple[pd.DataFrame, Iterable[Exhibit]]:
        """The table and the figures to save. A kind that withholds estimates overrides this and `outline`."""
        return self.to_frame(), self.exhibits()

    def _fault(self) -> str | None:
        """What is wrong, if fields that were read from a file do not fit together."""
        short = [name for name, columns in self.COLUMNS.items() if set(columns) - set(getattr(self, name))]
        return f"`{short[0]}` lacks a column" if short else None

    def _document(self) -> dict[str, Any]:
        return to_document(self.KIND, self)

    def __eq__(self, other: object) -> bool:
        return self._document() == other._document() if isinstance(other, Outcome) else NotImplemented

    def __repr__(self) -> str:
        from apportion.report.render import render

        return render(self)

    def _repr_html_(self) -> str:
        from apportion.report.render import fragment

        return fragment(self.outline())


def load(folder: str | PathLike[str]) -> Any:
    """Read back a result of any kind, given the folder that it was saved to or its result.json.

    Raises:
        InputError: if the file is missing, damaged, or of a newer format.
    """
    path = Path(folder) if Path(folder).is_file() else Path(folder) / FILE_NAME
    document = read_document(path)
    package = import_module("apportion")
    with suppress(InputError):
        return _outcome(document, path, [package.Result])
    # Methods are loaded on first use, and each brings its own kind of result and its own measures.
    for name in package.__all__:
        getattr(package, name)
    return _outcome(document, path, _KINDS)


def _outcome(document: dict[str, Any], path: Path, kinds: Sequence[type[Outcome]]) -> Outcome:
    classes, kind = {own.KIND: own for own in kinds}, str(document.get("kind"))
    if kind not in classes:
        raise InputError(
            f"{path} holds a kind of result, {kind!r}, that this apportion cannot read. Upgrade apportion."
        )
    outcome = classes[kind](**read_fields(classes[kind], document, path))
    if fault := outcome._fault():
        raise damaged(path, fault)
    return outcome
