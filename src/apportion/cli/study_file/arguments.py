"""Reading a table as a function's arguments. Its signature says which keys are allowed, and what each may hold.

Every value knows its key, so that a mistake can name it.
"""

import difflib
import inspect
from argparse import ArgumentTypeError
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeAlias, Union, get_args, get_origin

from apportion.cli.user_code import load_function
from apportion.cli.values import function_in_file
from apportion.errors import InputError
from apportion.names import list_names, quote

Readers: TypeAlias = Mapping[str, Callable[["Entry"], Any]]

_KEYS = {"rng": "seed", "paths": "files", "path": "file", "words": "command", "f": "function"}
_NOT_IN_FILES = ("self", "progress", "executor", "folder", "fewest_rounds")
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


class Parameter(NamedTuple):
    name: str
    annotation: Any
    required: bool


class _Form(NamedTuple):
    """One way to write a value of some type."""

    description: str
    fits: Callable[[Any], bool]
    read: Callable[[Entry], Any] = lambda entry: entry.value


def parameters(function: Callable[..., Any], without: Collection[str] = ()) -> dict[str, Parameter]:
    """By their keys in a study file."""
    signature = inspect.signature(function).parameters.values()
    found = [
        Parameter(own.name, own.annotation, own.default is own.empty)
        for own in signature
        if own.kind != own.VAR_KEYWORD
    ]
    return {_KEYS.get(own.name, own.name): own for own in found if own.name not in (*_NOT_IN_FILES, *without)}


def require_keys(entry: Entry, allowed: Mapping[str, Parameter], others: Collection[str] = ()) -> None:
    """`others` are further keys that the caller reads."""
    table, keys = entry.table(), [*others, *allowed]
    listed = f"The keys allowed {'there' if entry.key else 'at the top'} are {list_names(keys, len(keys))}."
    for key in table:
        if key not in keys:
            astray = entry.key and key in ("method", "seed", "budget")
            advice = f" Move {quote(key)} above the first [table]." if astray else ""
            raise entry.mistake(f"there is no key {quote(key)}{close_match(key, keys)}. {listed}{advice}")
    if missing := [key for key, parameter in allowed.items() if parameter.required and key not in table]:
        raise entry.mistake(f"{list_names(missing)} must be given. {listed}")


def arguments(entry: Entry, allowed: Mapping[str, Parameter], readers: Readers) -> dict[str, Any]:
    """The table's values for these parameters. `readers` take the keys whose type does not say how to read them."""
    return {
        allowed[key].name: readers[key](own) if key in readers else read(own, allowed[key].annotation)
        for key, own in entry.table().items()
        if key in allowed
    }


def call(
    entry: Entry, function: Callable[..., Any], readers: Readers, others: Collection[str] = (), **fixed: Any
) -> Any:
    """Call `function` with the table's values, and those that are `fixed`."""
    allowed = parameters(function, without=fixed)
    require_keys(entry, allowed, others)
    given = arguments(entry, allowed, readers)
    with entry.blamed():
        return function(**given, **fixed)


def read(entry: Entry, annotation: Any) -> Any:
    forms = _forms(annotation)
    for form in forms:
        if form.fits(entry.value):
            return form.read(entry)
    if forms:
        raise entry.expected(" or ".join(dict.fromkeys(form.description for form in forms)))
    return entry.value  # of a type that the library checks


def _forms(annotation: Any) -> list[_Form]:
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    if any((get_origin(member) or member) is PathLike for member in members):
        members = (PathLike, *(member for member in members if member is not str))
    if complex in members:  # NumPy's ArrayLike
        return [_Form("a list of numbers", lambda value: isinstance(value, list))]
    return [form for member in members if member is not NoneType for form in _forms_of_one(member)]


def _forms_of_one(annotation: Any) -> list[_Form]:
    kind, inner = get_origin(annotation) or annotation, get_args(annotation) or (Any,)
    if kind is Literal:
        return [_Form(" or ".join(f'"{option}"' for option in inner), lambda value: value in inner)]
    if kind in _PLAIN:
        return [_PLAIN[kind]]
    if kind in (Mapping, dict):
        return [_Form("a table", _is(dict), lambda entry: {k: read(v, inner[-1]) for k, v in entry.table().items()})]
    if isinstance(kind, type) and kind.__module__ in ("builtins", "collections.abc") and issubclass(kind, Iterable):
        return [_Form("a list", _is(list), lambda entry: [read(item, inner[0]) for item in entry.items()])]
    return []


def _is(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: type(value) in kinds  # so that true is not a number


_PLAIN: dict[Any, _Form] = {
    bool: _Form("true or false", _is(bool)),
    int: _Form("a whole number", lambda value: _is(int, float)(value) and value % 1 == 0, lambda own: int(own.value)),
    float: _Form("a number", _is(int, float)),
    str: _Form("text", _is(str)),
    PathLike: _Form("a path", _is(str), Entry.path),
    Callable: _Form('a function, as in "model.py:name"', _is(str), Entry.function),
}
