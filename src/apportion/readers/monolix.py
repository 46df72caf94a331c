"""Monolix's populationParameters.txt, with the matrices in its FisherInformation folder."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from apportion.draws.rows import is_summary_label
from apportion.draws.tables import ChooseColumns, Table
from apportion.errors import InputError
from apportion.names import list_names, quote, require_unique
from apportion.readers.fields import Fields, read_fields, require_plain_marks
from apportion.readers.reported import AGREEMENT, Reported, Variability, split_covariance, square_matrix
from apportion.readers.source import Source, open_source

FILE_NAME = "populationParameters.txt"
_HEADER = re.compile(
    r"(?=.*\bparameter\b)(?=.*\bvalue\b)(.*\b(r?se_(sa|lin)|(?-i:CV))\b|\W*parameter\W+value\W*$)", re.I
)
_MATRIX_START = re.compile(r"\w+_pop,-?\d[^,]*,-?\d")
_METHODS = {"sa": "SA", "lin": "Lin"}  # Stochastic approximation is the more exact.
_SPREAD = re.compile(r"(omega|gamma)(2?)_(.+)")
_CORRELATION = re.compile(r"corr(\d?)_(.+)")
# The error model's `a` and `b` take any suffix, from their observation's name.
_RESIDUAL = re.compile(r"(?!beta_|.*_pop$)[ab].*")


def recognises(source: Source) -> bool:
    """A table in long form has the same first columns, but names each parameter many times."""
    names = [found[0] for _, text in source.head if (found := re.search(r"(?<![\w.])[^\W\d]\w*", text))]
    has_header = any(_HEADER.match(text) for _, text in source.head[:5])
    return len(set(names)) == len(names) and (has_header or _is_matrix(source))


def _is_matrix(source: Source) -> bool:
    return bool(source.head and _MATRIX_START.match(source.head[0][1]))


def estimates_in(path: Path) -> Path:
    """The file of estimates, if `path` is a results folder."""
    return path / FILE_NAME if (path / FILE_NAME).is_file() else path


def read(source: Source, choose: ChooseColumns) -> Table:
    raise InputError(f"{source} holds Monolix's estimates, not draws. Read it with `read_estimates`.")


def read_reported(source: Source, covariance: Source | None) -> Reported:
    """The estimates, with the matrix that is given or lies beside them."""
    if _is_matrix(source):
        raise InputError(f"{source} is a matrix without its estimates. Give Monolix's results folder or {FILE_NAME}.")
    rows = read_fields(source)
    start = next(
        place for place, row in enumerate(rows) if place == len(rows) - 1 or "value" in map(str.lower, row.cells)
    )
    header, rows = [cell.lower() for cell in rows[start].cells], rows[start + 1 :]
    methods = [method for method in _METHODS if f"se_{method}" in header]
    if not methods or not rows or "value" not in header or "parameter" not in header:
        raise InputError(f"{source} has no standard errors. Run Monolix's Standard Errors task, or use a bootstrap.")
    method = source.chosen(methods if source.part else methods[:1], "method")
    values, errors = _estimates(source, header, rows, f"se_{method}")

    folder = source.path.parent / "FisherInformation"
    beside = (folder / f"{kind}Estimates{_METHODS[method]}.txt" for kind in ("covariance", "correlation"))
    covariance = covariance or next((open_source(path) for path in beside if path.is_file()), None)
    notes = [f"Read Monolix's estimates, with the standard errors in `se_{method}`."]
    scales = {name: "positive" for name in errors.index if _RESIDUAL.fullmatch(name) and values[name] > 0}
    correlations = None
    if covariance is not None:
        matrix = read_fields(covariance)
        spreads, correlations = split_covariance(square_matrix(covariance, matrix, [row.cell(0) for row in matrix]))
        if differing := list(spreads.index.symmetric_difference(errors.index)):
            raise InputError(
                f"Only one of {source} and {covariance} has {list_names(differing)} as estimated. "
                "Give the files of one run."
            )
        correlations = correlations.loc[errors.index, errors.index]
        notes.append(f"Took the correlations between the estimates from {covariance}.")
        if not np.allclose(spreads, 1):
            found = {
                name: _scale(source, covariance, name, values[name], errors[name], spreads[name])
                for name in errors.index
            }
            for scale in ("log", "logit", "other"):
                if names := [name for name, own in found.items() if own == scale]:
                    words = "a transformed scale with unknown limits" if scale == "other" else f"the {scale} scale"
                    notes.append(f"That matrix has {list_names(names)} on {words}, unlike the standard errors.")
            scales |= {name: scale for name, scale in found.items() if scale in ("log", "logit")}
    files = source.files | (covariance.files if covariance else {})
    between = _variability(source, list(values.index))
    return Reported(str(source), values, errors, correlations, between, None, scales, notes, files)


def _estimates(source: Source, header: list[str], rows: Sequence[Fields], column: str) -> tuple[pd.Series, pd.Series]:
    name_at, value_at, error_at = map(header.index, ("parameter", "value", column))
    require_unique([row.cell(name_at) for row in rows], str(source))
    require_plain_marks(source, rows, (value_at, error_at))
    values, errors = {}, {}
    for row in rows:
        name = row.cell(name_at)
        # A fixed parameter has only its value. Any other row that stops before the relative error was cut.
        if not name or len(row.cells) > len(header) or (len(row.cells) == error_at + 1 < len(header)):
            raise InputError(f"The values on {source.at(row.line)} do not fit the header. Copy the file again.")
        if is_summary_label(name) and "_" not in name:
            raise InputError(f"{quote(name)} on {source.at(row.line)} is a summary, not a parameter. Remove that row.")
        values[name] = row.number(source, value_at, f"the value of {quote(name)}")
        if row.cell(error_at).lower() in ("nan", "inf", "-nan(ind)"):
            raise InputError(
                f"Monolix could not estimate the standard error of {quote(name)} ({source.at(row.line)}). "
                "Simplify the model or fix that parameter, or use a bootstrap."
            )
        if row.cell(error_at) and (error := row.number(source, error_at, f"the standard error of {quote(name)}")):
            errors[name] = error
    if not errors or min(errors.values()) < 0:
        raise InputError(f"`{column}` in {source} is empty or negative. Run Monolix's Standard Errors task again.")
    return pd.Series(values), pd.Series(errors)


def _scale(source: Source, matrix: Source, name: str, value: float, error: float, spread: float) -> str:
    """Newer versions give the matrix on each parameter's transformed scale, and the standard errors on its own."""
    slopes = {"log": value, "natural": 1.0, "logit": value * (1 - value) if 0 < value < 1 else 0.0}
    misfits = {scale: abs(spread * slope / error - 1) for scale, slope in slopes.items()}
    if min(misfits.values()) < AGREEMENT:
        return min(misfits, key=misfits.__getitem__)
    if name.endswith("_pop") or _CORRELATION.fullmatch(name):
        return "other"
    raise InputError(
        f"The standard error of {quote(name)} is {error:.6g} in {source}, but {spread:.6g} by {matrix}. "
        "Give the files of one run."
    )


def _variability(source: Source, names: list[str]) -> Variability:
    """`omega` varies between individuals and `gamma` between occasions. `omega2` and `gamma2` are variances."""
    spreads = [match for match in map(_SPREAD.fullmatch, names) if match and not match[0].endswith("_pop")]
    pairs = {}
    for found in (match for match in map(_CORRELATION.fullmatch, names) if match and not match[0].endswith("_pop")):
        level = "gamma" if found[1] == "2" else "omega"
        places = {match[3]: place for place, match in enumerate(spreads) if match[1] == level}
        fits = [(places[a], places[b]) for a in places for b in places if a != b and f"{a}_{b}" == found[2]]
        if len(fits) != 1:
            raise InputError(f"Cannot tell which two random effects of {source} {quote(found[0])} links. Rename it.")
        pairs[max(fits[0]), min(fits[0])] = found[0]
    effects = tuple(f"{'eta' if match[1] == 'omega' else 'kappa'}_{match[3]}" for match in spreads)
    deviations = not any(match[2] for match in spreads)
    return Variability(effects, tuple(match[0] for match in spreads), pairs, deviations, correlations=True)
