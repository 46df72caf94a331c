"""A value in a study file, which knows its key so that a mistake can name it."""

import difflib
from argparse import ArgumentTypeError
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from apportion.cli.user_code import load_function
from apportion.cli.values import function_in_file
from apportion.errors import InputError
from apportion.names import list_names, quote

_LONGEST_VALUE = 60


class Mistake(InputError):
    """An error that names its key already."""


@dataclass(frozen=True)
class Document:
    """A study file, with what reading it has turned up: the other files that it names, and notes for the report."""

    path: Path
    folder: Path
    sources: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Entry:
    value: Any
    key: str
    document: Document

    def mistake(self, text: str) -> Mistake:
        return Mistake(f"In {self.document.path}{self.key and f', `{self.key}`'}: {text}")

    def expected(self, allowed: str) -> Mistake:
        shown = {dict: "a table", bool: str(self.value).lower()}.get(type(self.value), repr(self.value))
        return self.mistake(f"expected {allowed}; got {shown[:_LONGEST_VALUE]}{'...' * (len(shown) > _LONGEST_VALUE)}.")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name this key in whatever the library refuses."""
        try:
            yield
        except Mistake:
            raise
        except (ValueError, TypeError, ArgumentTypeError) as error:
            raise self.mistake(str(error)) from error

    def child(self, name: str, value: Any) -> "Entry":
        return replace(self, value=value, key=f"{self.key}.{name}" if self.key else name)

    def table(self) -> dict[str, "Entry"]:
        if not isinstance(self.value, dict):
            raise self.expected("a table")
        return {name: self.child(name, value) for name, value in self.value.items()}

    def items(self) -> list["Entry"]:
        if not isinstance(self.value, list):
            raise self.expected("a list")
        return [replace(self, value=value, key=f"{self.key}[{place}]") for place, value in enumerate(self.value, 1)]

    def choice(self, name: str, options: Collection[str], default: str | None = None, others: str = "") -> str:
        """The option that this table's key `name` holds. `others` describes any that are too many to list."""
        found = self.table().get(name)
        if found is None and default is not None:
            return default
        allowed = f"one of {others or list_names(list(options), len(options))}"
        if found is None:
            raise self.mistake(f"`{name}` is missing. It is {allowed}.")
        if not isinstance(found.value, str) or found.value not in options:
            raise found.expected(f"{allowed}{close_match(str(found.value), options)}")
        return found.value

    def path(self) -> Path:
        if not isinstance(self.value, str):
            raise self.expected("the path of a file")
        return self.document.folder / Path(self.value).expanduser()

    def source(self) -> Path:
        """The path of a file that belongs in the audit trail."""
        self.document.sources.append(path := self.path())
        return path

    def function(self) -> Any:
        if not isinstance(self.value, str):
            raise self.expected('a function, as in "model.py:predict"')
        with self.blamed():
            path, name = function_in_file(self.value)
            return load_function(replace(self, value=str(path)).source(), name)


def close_match(word: str, options: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower(), options, 1)
    return f" (perhaps {quote(close[0])})" if close else ""
