"""A digest of what a model computes: its code, and the values and helpers that the code refers to."""

import dis
import hashlib
import random
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from apportion.errors import ModelError
from apportion.models.origin import is_installed, is_users

_PLAIN = (type(None), bool, int, float, complex, str, type(...))
# Their state differs between processes and moves with every run, though the model stays the same.
_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_BOOKKEEPING = {"__builtins__", "__cached__", "__doc__", "__file__", "__firstlineno__", "__loader__", "__module__"}
_BOOKKEEPING |= {"__path__", "__slotnames__", "__spec__", "__warningregistry__", "__dataclass_fields__", "_abc_impl"}


def fingerprint(model: object) -> str:
    """The same in every process for the same model. Comments, line numbers and unused code do not count.

    An object can say what identifies it with a method `stored_as`, whose result then stands for it.
    """
    try:
        return _Walk().digest(model).hex()[:20]
    except RecursionError:
        raise ModelError(
            "The model's objects are nested too deeply to tell whether it has changed. Say so yourself, with "
            '`ap.Model(f, store=folder, version="1")`, or keep no runs (--no-store).'
        ) from None


class _Walk:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[object, bytes]] = {}  # holding each object keeps its id from being reused

    def digest(self, value: Any) -> bytes:
        if type(value) in _PLAIN:
            return f"{value!r};".encode(errors="backslashreplace")
        if id(value) not in self._seen:
            self._seen[id(value)] = value, b"cycle"
            total = hashlib.sha256(type(value).__qualname__.encode())
            for part in self._parts(value):
                total.update(hashlib.sha256(part).digest() if isinstance(part, bytes) else self.digest(part))
            self._seen[id(value)] = value, total.digest()
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return value
        if kind in (dict, MappingProxyType):
            return list(value.items())
        if isinstance(value, set | frozenset):
            return sorted(map(self.digest, value))
        if isinstance(value, bytes | bytearray):
            return [bytes(value)]
        if isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
            return [str(value.dtype), value.shape, value.tolist() if value.dtype.hasobject else value.tobytes()]
        if isinstance(value, pd.DataFrame):
            return [value.index, list(value.items())]
        if isinstance(value, pd.Series | pd.Index):
            return [value.name, value.to_numpy(), getattr(value, "index", None)]
        return [] if isinstance(value, _GENERATORS) else _code_parts(value)


def _code_parts(value: Any) -> Iterable[Any]:
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, ModuleType):
        return _members(value) if is_users(value) else _installed(value.__name__)
    if isinstance(value, type):
        return [value.__qualname__, *_class_parts(value)]
    return _object_parts(value)


def _class_parts(kind: type) -> list[Any]:
    return [kind.__bases__, *_members(kind)] if is_users(kind.__module__) else _installed(kind.__module__)


def _members(owner: object) -> list[Any]:
    return [(name, member) for name, member in vars(owner).items() if name not in _BOOKKEEPING]


def _installed(module: str) -> list[Any]:
    package = sys.modules.get(module.partition(".")[0])
    return [module, str(getattr(package, "__dict__", {}).get("__version__"))]


def _function_parts(f: FunctionType) -> Iterator[Any]:
    yield from (f.__code__, f.__defaults__, f.__kwdefaults__, f.__dict__)
    for cell in f.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not yet assigned
            yield None
    if is_installed(f.__code__.co_filename) or f.__code__.co_filename.startswith("<frozen"):
        yield _installed(f.__module__ or "")
        return
    steps = [step for code in _nested(f.__code__) for step in dis.get_instructions(code)]
    names = sorted({name for code in _nested(f.__code__) for name in code.co_names})
    for name in sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}):
        yield from _used(name, f.__globals__.get(name), names, ())
    for module in sorted({step.argval.partition(".")[0] for step in steps if step.opname == "IMPORT_NAME"} - {""}):
        yield _source(module)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _used(name: str, value: Any, names: list[str], within: tuple[ModuleType, ...]) -> Iterator[Any]:
    """Of the user's own module, only the members that the code names."""
    if not (isinstance(value, ModuleType) and is_users(value)):
        yield name, value
    elif value not in within:
        for member in names:
            if member in vars(value):
                yield from _used(member, vars(value)[member], names, (*within, value))


def _source(module: str) -> bytes | None:
    """The text of a module that a function imports only when it is called."""
    try:
        spec = find_spec(module)
    except ValueError:  # a script has no spec
        return None
    if spec is None or spec.origin is None or not spec.has_location or is_installed(spec.origin):
        return None
    return Path(spec.origin).read_bytes()


def _object_parts(value: Any) -> list[Any]:
    """What pickling would carry, without the pickle, whose bytes vary between processes."""
    kind = type(value)
    if hasattr(kind, "stored_as"):
        return [value.stored_as()]
    try:
        # Compiled and cached functions keep counters and caches beside the function that they stand for.
        if callable(value) and not is_users(kind.__module__) and hasattr(value, "__wrapped__"):
            return [kind, value.__wrapped__]
        recipe = value.__reduce_ex__(4)
        if isinstance(recipe, str):
            return [kind, recipe]
        return [kind, *(list(part) if isinstance(part, Iterator) else part for part in recipe)]
    except RecursionError:
        raise
    except Exception:  # a lock, an open file or a handle on compiled code
        return [kind, vars(value) if is_users(kind.__module__) and hasattr(value, "__dict__") else None]
