"""Calling the model on one batch of rows. This is the part that runs in a worker."""

import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from apportion.errors import ModelError
from apportion.models.blame import describe, explain
from apportion.models.outputs import Outputs, from_batch, from_run, stacked
from apportion.models.row import Row

Takes = Literal["frame", "array", "row"]
Errors = Literal["raise", "fail"]


class Batch(NamedTuple):
    """Rows labelled from 0, which the model is free to alter."""

    rows: pd.DataFrame
    takes: Takes
    errors: Errors


class Outcome(NamedTuple):
    """What came of a batch."""

    outputs: Outputs
    last_error: str | None
    seconds: float


def call(f: Callable[..., Any], batch: Batch) -> Outcome:
    """Pass each row of the batch to `f` exactly once."""
    started = time.perf_counter()
    rows, columns = batch.rows, batch.rows.columns.tolist()
    last_error = None

    def attempt(argument: object) -> Any:
        nonlocal last_error
        try:
            return f(argument)
        except (Exception, SystemExit) as error:
            if batch.errors == "raise":
                raise ModelError(explain(error, argument, columns)) from error
            last_error = describe(error)
            return None

    if batch.takes == "row":
        positions = {name: position for position, name in enumerate(columns)}
        outputs = stacked([from_run(attempt(Row(positions, run))) for run in rows.to_numpy(object).tolist()])
    else:
        labels = rows.index
        returned = attempt(rows if batch.takes == "frame" else np.array(rows, order="C"))
        if last_error is not None:
            outputs = Outputs((), np.empty((len(labels), 0)))
        elif not rows.index.equals(labels):
            raise ModelError(
                "The model reordered or dropped its rows in place, so outputs cannot be matched to runs. "
                "Return one output per row, in the order given."
            )
        else:
            outputs = from_batch(returned, len(labels), columns)
    return Outcome(outputs, last_error, time.perf_counter() - started)
