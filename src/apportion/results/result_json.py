"""result.json: the fields of a result as strict JSON, each written according to its declared type.

A table has `names`, `types` and `columns`, and an `index` (itself a table) if its rows have labels. Among numbers, NaN
is null and the infinities are the strings "Infinity" and "-Infinity".
"""

import dataclasses
import json
import math
from collections.abc import Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from apportion.errors import InputError

FILE_NAME = "result.json"
FORMAT = "apportion-result"
VERSION = 1

_NOT_FINITE = {None: math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_COLUMN_TYPES = {"text": str, "integer": int, "boolean": bool, "float": float}


def to_document(kind: str, result: Any) -> dict[str, Any]:
    fields = {name: _write(hint, getattr(result, name)) for name, hint in _hints(type(result)).items()}
    return {"format": FORMAT, "format_version": VERSION, "kind": kind, **fields}


def encode(document: Mapping[str, Any]) -> bytes:
    """The file, with a field on each line."""
    lines = [f'"{name}": {json.dumps(value, allow_nan=False)}' for name, value in document.items()]
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def read_document(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a folder that a result was saved to.") from error
    except (ValueError, RecursionError) as error:
        raise damaged(path, "it is not complete JSON") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a result saved by apportion. Give a folder that a result was saved to.")
    version = document.get("format_version")
    if type(version) is not int or version < 1:
        raise damaged(path, "it has no format version")
    if version > VERSION:
        raise InputError(
            f"{path} has format version {version}, and this apportion reads up to version {VERSION}. Upgrade apportion."
        )
    return document


def read_fields(cls: type, document: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """The arguments of the dataclass `cls` that `document`, read from `path`, holds."""
    fields, later = {}, {field.name for field in dataclasses.fields(cls) if field.metadata.get("optional")}
    for name, hint in _hints(cls).items():
        if name in later and name not in document:  # saved before there was such a field
            continue
        try:
            fields[name] = _read(hint, document[name])
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise damaged(path, f"`{name}` is missing or malformed") from error
    return fields


def damaged(path: Path, fault: str) -> InputError:
    return InputError(f"{path} is damaged: {fault}. Restore it from a copy, or run the study again.")


def _hints(cls: type) -> dict[str, Any]:
    hints = get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.metadata.get("saved", True)}


def _write(hint: Any, value: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return None if value is None else _write(_unless_none(arguments), value)
    if origin is tuple:
        return [_write(arguments[0], item) for item in value]
    if origin in (Mapping, dict):
        return {str(name): _write(arguments[1], item) for name, item in value.items()}
    if hint is pd.DataFrame:
        return _write_table(value)
    if hint is float:
        return _write_numbers([value])[0]
    if origin is Literal:
        return value
    if hint in (str, int, bool):
        return hint(value)
    raise TypeError(f"A field of a result cannot have the type {hint}.")


def _read(hint: Any, value: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return None if value is None else _read(_unless_none(arguments), value)
    if origin is tuple:
        return tuple(_read(arguments[0], item) for item in _expect(list, value))
    if origin in (Mapping, dict):
        return {name: _read(arguments[1], item) for name, item in _expect(dict, value).items()}
    if hint is pd.DataFrame:
        return _read_table(value)
    if hint is float:
        return _read_numbers([value])[0]
    if origin is Literal:
        return arguments[arguments.index(value)]
    return _expect(hint, value)


def _unless_none(options: tuple[Any, ...]) -> Any:
    (hint,) = (option for option in options if option is not NoneType)
    return hint


def _expect(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, not {type(value).__name__}")
    return value


def _write_numbers(values: Any) -> list[float | str | None]:
    numbers = np.asarray(values, dtype=float)
    written = numbers.astype(object)
    written[np.isnan(numbers)], written[numbers == np.inf], written[numbers == -np.inf] = _NOT_FINITE
    return written.tolist()


def _read_numbers(values: list[Any]) -> list[float]:
    return [float(value if type(value) in (int, float) else _NOT_FINITE[value]) for value in values]


def _write_table(frame: pd.DataFrame) -> dict[str, Any]:
    written = [_write_column(column.infer_objects()) for _, column in frame.items()]
    table: dict[str, Any] = {
        "names": [str(name) for name in frame.columns],
        "types": [kind for kind, _ in written],
        "columns": [values for _, values in written],
    }
    # Unnamed whole numbers only count the rows.
    if len(frame) and (frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index)):
        names = ["" if name is None else name for name in frame.index.names]
        labels = pd.DataFrame({level: frame.index.get_level_values(level) for level in range(len(names))})
        table["index"] = _write_table(labels.set_axis(names, axis=1))
    return table


def _write_column(column: "pd.Series[Any]") -> tuple[str, list[Any]]:
    if column.dtype.kind in "biu" and not column.hasnans:
        return "boolean" if column.dtype.kind == "b" else "integer", column.tolist()
    if column.dtype.kind in "biuf":
        return "float", _write_numbers(column.astype(float))
    codes, texts = column.astype("string").factorize()  # the code of a missing value is -1
    return "text", np.array([*texts, None], object)[codes].tolist()


def _read_table(table: Any) -> pd.DataFrame:
    columns = [_read_column(_COLUMN_TYPES[kind], v) for kind, v in zip(table["types"], table["columns"], strict=True)]
    if len({len(column) for column in columns}) > 1:
        raise ValueError("its columns differ in length")
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis(list(_read(tuple[str, ...], table["names"])), axis=1)
    if "index" in table:
        labels = _read_table(table["index"])
        index = pd.MultiIndex.from_frame(labels, names=[name or None for name in labels.columns])
        frame.index = index if index.nlevels > 1 else index.get_level_values(0)
    return frame


def _read_column(kind: type, values: Any) -> "pd.Series[Any]":
    if kind is float:
        return pd.Series(_read_numbers(_expect(list, values)), dtype=float)
    if not set(map(type, _expect(list, values))) <= ({str, NoneType} if kind is str else {kind}):
        raise TypeError(f"expected only {kind.__name__}")
    return pd.Series(values, dtype=kind)
