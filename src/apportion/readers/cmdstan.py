"""CmdStan's CSV files: a table of one chain, with the run's settings in comments."""

import re
from dataclasses import replace
from math import inf
from typing import TypeAlias

import pandas as pd

from apportion.draws.tables import ChooseColumns, Table, divergence_notes
from apportion.errors import InputError
from apportion.names import count_of, quote, with_brackets
from apportion.readers.delimited import find_layout, read_columns
from apportion.readers.source import Line, Source

_Settings: TypeAlias = dict[str, str]

_SETTING = re.compile(r'"?\s*(\w+)\s*=\s*([^\s,;"]*)')
_DIVERGENT = "divergent__"
_APPROXIMATIONS = ("variational", "pathfinder", "laplace")
_NOT_DRAWS = {"optimize": "a point estimate", "diagnose": "a check of gradients", "log_prob": "log densities"}
# For each method, the setting that says how many draws it writes.
_DRAW_COUNTS = {"sample": "num_samples", "variational": "output_samples", "laplace": "draws"}


def recognises(source: Source) -> bool:
    return "stan_version_major" in _settings(source)


def read(source: Source, choose: ChooseColumns) -> Table:
    settings = _settings(source)
    method = settings.get("method", "sample")
    if method in _NOT_DRAWS:
        raise InputError(
            f"{source} holds {_NOT_DRAWS[method]} (CmdStan's method `{method}`), not draws. "
            "Run the method `sample`, `laplace`, `pathfinder` or `variational`."
        )
    line, text = _header(source) or (None, "")
    as_written = text.startswith("lp__,") and line == source.head[0][0] != source.unfinished
    layout = (
        find_layout(source, whole=True, separator=",", header=line) if as_written else find_layout(source, whole=True)
    )
    layout = replace(layout, names=[with_brackets(name) for name in layout.names])
    names = [name for name in layout.names if name]
    _refuse_diagnostic_file(source, names)
    roles = choose(names, str(source))
    extra = [_DIVERGENT] if _DIVERGENT in names and _DIVERGENT not in roles.numbers else []
    frame, notes = read_columns(source, layout, roles.numbers + extra, roles.labels, whole=True)
    notes += source.unfinished_notes()

    if method == "variational":
        frame = frame.iloc[1:]
        notes.append("Dropped the first row, which is the mean of the approximation and not a draw.")
    elif method == "sample" and (warmup := _warmup_rows(source, settings, frame.index, names)):
        if warmup >= len(frame):
            raise InputError(f"{source} holds only warm-up. Let the sampler finish, or leave this file out.")
        frame = frame.iloc[warmup:]
        notes.append(f"Dropped the {count_of(warmup, 'warm-up row')} saved at the start of a chain.")
    if method in _APPROXIMATIONS:
        notes.append(f"The draws come from an approximation to the posterior (CmdStan's method `{method}`).")
    announced = _row_count(source, settings, _DRAW_COUNTS.get(method, ""))
    if announced is not None and announced != len(frame):
        notes.append(
            f"{source} holds {count_of(len(frame), 'draw')}, but its settings announce {announced:,}: "
            "the run was cut short, or the file was edited."
        )
    notes += divergence_notes(
        str(source), pd.to_numeric(frame[_DIVERGENT], errors="coerce") if _DIVERGENT in frame else []
    )
    return source.table(frame, roles, [*layout.notes, *notes])


def _header(source: Source) -> Line | None:
    """Someone may have put a title above the settings, so it need not be the first line."""
    return next((line for line in source.head if "lp__" in line[1]), next(iter(source.head), None))


def _settings(source: Source) -> _Settings:
    settings: _Settings = {}
    header, _ = _header(source) or (inf, "")
    for line, comment in source.comments.items():
        if line < header and (found := _SETTING.match(comment)):
            settings.setdefault(found[1].lower(), found[2].lower())
    return settings


def _refuse_diagnostic_file(source: Source, names: list[str]) -> None:
    variables = [name for name in names if not name.endswith("__")]
    parameters = variables[: len(variables) // 3]
    if parameters and variables == [prefix + name for prefix in ("", "p_", "g_") for name in parameters]:
        raise InputError(
            f"{source} is CmdStan's `diagnostic_file`, whose values are on the unconstrained scale. "
            "Give the run's output file instead."
        )


def _row_count(source: Source, settings: _Settings, key: str) -> int | None:
    """The rows written for the iterations that a setting counts: the first, and every `thin`-th after it."""
    if key not in settings:
        return None
    iterations, thin = settings[key], settings.get("thin", "1")
    if not re.fullmatch(r"\d{1,12} [1-9]\d{0,11}", f"{iterations} {thin}"):
        raise InputError(
            f"The settings {quote(f'{key} = {iterations}')} and {quote(f'thin = {thin}')} in {source} must be whole "
            "numbers. Use the file as CmdStan wrote it."
        )
    return -(-int(iterations) // int(thin))


def _warmup_rows(source: Source, settings: _Settings, lines: pd.Index, names: list[str]) -> int:
    """By the settings if they account for every row, and otherwise by the comment that ends the warm-up."""
    # The `fixed_param` sampler, which has no step size, skips warm-up whatever the settings say.
    saved = settings.get("save_warmup") in ("1", "true") and "stepsize__" in names
    key = "num_warmup" if "num_warmup" in settings else "warmup"  # RStan's name for it.
    announced = (_row_count(source, settings, key) or 0) if saved else 0
    if len(lines) - announced == _row_count(source, settings, "num_samples"):
        return announced
    ends = [line for line, comment in source.comments.items() if "Adaptation terminated" in comment]
    return int((lines < ends[0]).sum()) if ends else announced
