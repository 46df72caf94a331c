"""Calling the model on one batch of rows. This is the part that runs in a worker."""

import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from apportion.arrays import Ints
from apportion.errors import ModelError
from apportion.models.blame import describe, explain
from apportion.models.outputs import Outputs, from_batch, from_run, stacked
from apportion.models.reads import noticing
from apportion.models.row import Row

Takes = Literal["frame", "array", "row"]
Errors = Literal["raise", "fail"]
Picks: TypeAlias = slice | Ints  # a batch's places among the rows of its round


class Batch(NamedTuple):
    """Rows labelled from 0, which the model is free to alter. `watched` asks which files it opens."""

    rows: pd.DataFrame
    takes: Takes
    errors: Errors
    watched: bool


class Reply(NamedTuple):
    """What came of a batch. `opened` has the files that the model opened, and whether it wrote to each."""

    outputs: Outputs
    last_error: str | None
    seconds: float
    opened: dict[str, bool]


def call(f: Callable[..., Any], batch: Batch) -> Reply:
    """Pass each row of the batch to `f` exactly once."""
    started = time.perf_counter()
    with noticing(batch.watched) as opened:
        outputs, last_error = _outputs(f, batch)
    return Reply(outputs, last_error, time.perf_counter() - started, opened)


def _outputs(f: Callable[..., Any], batch: Batch) -> tuple[Outputs, str | None]:
    rows, columns = batch.rows, batch.rows.columns.tolist()
    last_error = None

    def attempt(argument: object) -> Any:
        nonlocal last_error
        try:
            return f(argument)
        except (Exception, SystemExit) as error:
            explained = isinstance(error, ModelError)
            if batch.errors == "raise":
                raise ModelError(str(error) if explained else explain(error, argument, columns)) from error
            last_error = f"an error. {error}" if explained else describe(error)
            return None

    if batch.takes == "row":
        positions = {name: position for position, name in enumerate(columns)}
        outputs = stacked([from_run(attempt(Row(positions, run))) for run in rows.to_numpy(object).tolist()])
    else:
        labels = rows.index
        returned = attempt(rows if batch.takes == "frame" else _as_array(rows))
        if last_error is not None:
            outputs = Outputs((), np.empty((len(labels), 0)))
        elif not rows.index.equals(labels):
            raise ModelError(
                "The model reordered or dropped its rows in place, so outputs cannot be matched to runs. "
                "Return one output per row, in the order given."
            )
        else:
            outputs = from_batch(returned, len(labels), columns)
    return outputs, last_error


def _as_array(rows: pd.DataFrame) -> np.ndarray:
    """Numbers, unless some labels are text."""
    array = np.array(rows, order="C")
    mixed_numbers = array.dtype == object and all(map(pd.api.types.is_numeric_dtype, rows.dtypes))
    return array.astype(float) if mixed_numbers else array
