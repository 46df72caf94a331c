"""Saying where in the user's code an exception arose, and what would put it right."""

import traceback
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from apportion.models.origin import OWN_FOLDER, is_installed
from apportion.models.row import Row
from apportion.wording import listing

_MOST_SHOWN = 30
OTHER_FORMS = (
    'If it is written for one run at a time, use `ap.Model(f, takes="row")`; for an (n, d) array, '
    '`ap.Model(f, takes="array")`; for a DataFrame, `ap.Model(f, takes="frame")`. On the command line, use --takes.'
)

_WRONG_FORM_ERRORS = (TypeError, ValueError, IndexError, KeyError, AttributeError, pd.errors.InvalidIndexError)


def describe(error: BaseException) -> str:
    """The exception and the user's line that led to it: `KeyError: 'k' (model.py, line 3)`."""
    text = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    frame = _users_frame(error)
    return f"{text} ({frame.filename}, line {frame.lineno})" if frame else text


def explain(error: BaseException, argument: object, columns: Sequence[str]) -> str:
    """The whole message for a model that raised `error` when given `argument`."""
    lines = [f"The model raised {describe(error)}"]
    frame = _users_frame(error)
    if frame and frame.line:
        lines.append(f"    {frame.line}")
    deliberate = frame is not None and (frame.line or "").startswith(("raise ", "assert "))

    if _asks_for_a_column(error):
        lines.append(f"The columns are {listing(list(map(str, columns)), _MOST_SHOWN)}.")
    elif isinstance(argument, Row):
        lines.append(f"Its inputs were {listing([f'{name}={argument[name]!r}' for name in columns], _MOST_SHOWN)}.")
    elif isinstance(argument, np.ndarray) and argument.dtype == object and not deliberate:
        lines.append("Some inputs are labels, so the array holds objects. Use `x[:, j].astype(float)` for numbers.")
    elif isinstance(error, _WRONG_FORM_ERRORS) and not deliberate:
        form = "a DataFrame" if isinstance(argument, pd.DataFrame) else "an array"
        lines.append(f"It was given {form} with a row per run. {OTHER_FORMS}")
    if frame is None and isinstance(error, TypeError):
        lines.append('A model has one argument. For one per input, use `ap.Model(lambda row: f(**row), takes="row")`.')
    return "\n".join(lines)


def _asks_for_a_column(error: BaseException) -> bool:
    if isinstance(error, AttributeError):
        return isinstance(error.obj, pd.DataFrame | Row)
    return isinstance(error, KeyError) and bool(error.args) and isinstance(error.args[0], str)


def _users_frame(error: BaseException) -> traceback.FrameSummary | None:
    """The deepest frame outside installed libraries, or the model's own if it is itself installed."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(OWN_FOLDER)
        and not frame.filename.startswith("<frozen")
        and not frame.filename.endswith((".pyx", ".pxi"))
    ]
    for frame in reversed(frames):
        if not is_installed(frame.filename):
            return frame
    return frames[0] if frames else None
