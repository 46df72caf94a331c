"""result.json: every field of `Findings`, as strict JSON.

A table is an object of columns. A matrix has `rows`, `columns` and `values`. Among numbers, NaN is null and the
infinities are the strings "Infinity" and "-Infinity".
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from apportion.errors import InputError
from apportion.report.findings import Findings
from apportion.report.glossary import MEASURES

FILE_NAME = "result.json"
FORMAT = "apportion-result"
VERSION = 1

_NOT_FINITE = {None: math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


@dataclass(frozen=True)
class _Codec:
    """To JSON values and back. `read` raises KeyError, TypeError or ValueError on what `write` cannot have made."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _expect(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, not {type(value).__name__}")
    return value


def _write_numbers(values: Any) -> list[float | str | None]:
    return [
        value if math.isfinite(value) else None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        for value in np.asarray(values, dtype=float).tolist()
    ]


def _read_numbers(values: Any) -> list[float]:
    return [float(v if type(v) in (int, float) else _NOT_FINITE[v]) for v in _expect(list, values)]


def _read_texts(values: Any) -> list[str]:
    return [_expect(str, value) for value in _expect(list, values)]


def _plain(kind: type) -> _Codec:
    return _Codec(kind, lambda value: _expect(kind, value))


def _table(texts: list[str], numbers: list[str]) -> _Codec:
    def write(frame: pd.DataFrame) -> dict[str, Any]:
        columns: dict[str, Any] = {name: frame[name].fillna("").tolist() for name in texts}
        return columns | {name: _write_numbers(frame[name]) for name in numbers}

    def read(columns: Any) -> pd.DataFrame:
        if len({len(columns[name]) for name in texts + numbers}) > 1:
            raise ValueError("its columns differ in length")
        return pd.DataFrame(
            {name: pd.Series(_read_texts(columns[name]), dtype=str) for name in texts}
            | {name: pd.Series(_read_numbers(columns[name]), dtype=float) for name in numbers}
        )

    return _Codec(write, read)


def _write_matrix(frame: pd.DataFrame) -> dict[str, Any]:
    values = [_write_numbers(row) for row in frame.to_numpy(dtype=float)]
    return {"rows": frame.index.tolist(), "columns": frame.columns.tolist(), "values": values}


def _read_matrix(matrix: Any) -> pd.DataFrame:
    rows, columns = _read_texts(matrix["rows"]), _read_texts(matrix["columns"])
    if len(set(rows)) < len(rows) or len(set(columns)) < len(columns):
        raise ValueError("a name is repeated")
    values = np.array([_read_numbers(row) for row in matrix["values"]], dtype=float).reshape(len(rows), len(columns))
    return pd.DataFrame(values, index=rows, columns=columns)


_FIELDS = {
    "sampler": _plain(str),
    "runs": _plain(int),
    "failed_runs": _plain(int),
    "given_success": _plain(bool),
    "seed": _plain(int),
    "threshold": _Codec(lambda value: _write_numbers([value])[0], lambda value: _read_numbers([value])[0]),
    "versions": _Codec(dict, lambda found: {name: _expect(str, found[name]) for name in _expect(dict, found)}),
    "notes": _Codec(list, lambda notes: tuple(_read_texts(notes))),
    "outputs": _table(["output", "status", "reason"], ["mean", "sd", "sampler_error", "surrogate_error"]),
    "indices": _table(["output", "input", "measure"], ["estimate", "low", "high"]),
    "overall": _table(["input", "measure"], ["estimate", "low", "high"]),
    "directions": _Codec(_write_matrix, _read_matrix),
    "correlations": _Codec(_write_matrix, _read_matrix),
}


def to_document(findings: Findings) -> dict[str, Any]:
    fields = {name: codec.write(getattr(findings, name)) for name, codec in _FIELDS.items()}
    return {"format": FORMAT, "format_version": VERSION, **fields}


def encode(findings: Findings) -> bytes:
    """The file, with a field on each line."""
    lines = [f'"{name}": {json.dumps(value, allow_nan=False)}' for name, value in to_document(findings).items()]
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def read_fields(path: Path) -> dict[str, Any]:
    """The arguments of `Findings` that the file at `path` holds."""
    document = _read_document(path)
    fields = {}
    for name, codec in _FIELDS.items():
        try:
            fields[name] = codec.read(document[name])
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise _damaged(path, f"`{name}` is missing or malformed") from error
    if fault := _inconsistency(fields):
        raise _damaged(path, fault)
    return fields


def _read_document(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a folder that a result was saved to.") from error
    except (ValueError, RecursionError) as error:
        raise _damaged(path, "it is not complete JSON") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a result saved by apportion. Give a folder that a result was saved to.")
    version = document.get("format_version")
    if type(version) is not int or version < 1:
        raise _damaged(path, "it has no format version")
    if version > VERSION:
        raise InputError(
            f"{path} has format version {version}, and this apportion reads up to version {VERSION}. Upgrade apportion."
        )
    return document


def _inconsistency(fields: Mapping[str, Any]) -> str | None:
    outputs, indices = fields["outputs"], fields["indices"]
    if outputs.empty or outputs["output"].duplicated().any() or not indices["output"].isin(outputs["output"]).all():
        return "`indices` and `outputs` do not name the same outputs"
    if not outputs["status"].isin(["ok", "withheld", "undefined"]).all():
        return "an output has an unknown status"
    if not all(fields[name]["measure"].isin(list(MEASURES)).all() for name in ("indices", "overall")):
        return "it has a measure that this version of apportion does not know"
    if indices.duplicated(["output", "input", "measure"]).any():
        return "`indices` repeats a row"
    return None


def _damaged(path: Path, fault: str) -> InputError:
    return InputError(f"{path} is damaged: {fault}. Restore it from a copy, or run the study again.")
