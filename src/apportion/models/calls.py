"""Calling the model on one batch of rows. This is the part that runs in a worker."""

import time
from collections.abc import Callable, Iterator, KeysView, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from apportion.arrays import Ints
from apportion.coordinates import Variable, to_dataset, variables_in
from apportion.errors import ModelError
from apportion.models.outputs import OTHER_FORMS, Outputs, from_batch, from_run, stacked
from apportion.models.tracebacks import describe, users_frame
from apportion.wording import listing

Takes = Literal["frame", "array", "row", "dataset"]
Errors = Literal["raise", "fail"]
Picks: TypeAlias = slice | Ints  # a batch's places among the rows of its round

_MOST_SHOWN = 30
_WRONG_FORM_ERRORS = (TypeError, ValueError, IndexError, KeyError, AttributeError, pd.errors.InvalidIndexError)


class Row:
    """One run's inputs: `row["cl"]`, `row.cl`, `row[0]`, `cl, v = row`, `f(**row)` and `np.asarray(row)` all work.

    It reads like a pandas Series, which would cost more to make than many models do to run.
    """

    __slots__ = ("_positions", "_values")

    def __init__(self, positions: Mapping[str, int], values: Sequence[Any]) -> None:
        self._positions = positions
        self._values = values

    def __getitem__(self, key: str | int | slice) -> Any:
        return self._values[self._positions[key] if isinstance(key, str) else key]

    def __getattr__(self, name: str) -> Any:
        # Copying and unpickling look up private names before the slots are filled.
        if name.startswith("_") or name not in self._positions:
            raise AttributeError(f"the row has no column {name!r}", name=name, obj=self)
        return self[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        # Beside a text label, NumPy would turn the numbers into text too.
        has_text = dtype is None and any(isinstance(value, str) for value in self._values)
        return np.array(self._values, dtype=object if has_text else dtype)

    def __repr__(self) -> str:
        return f"Row({', '.join(f'{name}={self[name]!r}' for name in self._positions)})"

    def keys(self) -> KeysView[str]:
        """The names of the inputs, in order."""
        return self._positions.keys()


class Batch(NamedTuple):
    """Rows labelled from 0, which the model is free to alter."""

    rows: pd.DataFrame
    takes: Takes
    errors: Errors
    variables: tuple[Variable, ...] = ()


class Reply(NamedTuple):
    """What came of a batch."""

    outputs: Outputs
    last_error: str | None
    seconds: float


def call(f: Callable[..., Any], batch: Batch) -> Reply:
    """Pass each row of the batch to `f` exactly once."""
    started = time.perf_counter()
    outputs, last_error = _outputs(f, batch)
    return Reply(outputs, last_error, time.perf_counter() - started)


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
                raise ModelError(str(error) if explained else _explain(error, argument, columns)) from error
            last_error = f"an error. {error}" if explained else describe(error)
            return None

    if batch.takes == "row":
        positions = {name: position for position, name in enumerate(columns)}
        outputs = stacked([from_run(attempt(Row(positions, run))) for run in rows.to_numpy(object).tolist()])
    else:
        labels = rows.index
        returned = attempt(_argument(batch))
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


def _argument(batch: Batch) -> Any:
    if batch.takes == "dataset":
        return to_dataset(batch.rows, variables_in(batch.rows.columns.tolist(), batch.variables))
    return batch.rows if batch.takes == "frame" else _as_array(batch.rows)


def _as_array(rows: pd.DataFrame) -> np.ndarray:
    """Numbers, unless some labels are text."""
    array = np.array(rows, order="C")
    mixed_numbers = array.dtype == object and all(map(pd.api.types.is_numeric_dtype, rows.dtypes))
    return array.astype(float) if mixed_numbers else array


def _explain(error: BaseException, argument: object, columns: Sequence[str]) -> str:
    """The whole message for a model that raised `error` when given `argument`."""
    lines = [f"The model raised {describe(error)}"]
    frame = users_frame(error)
    if frame and frame.line:
        lines.append(f"    {frame.line}")
    deliberate = frame is not None and (frame.line or "").startswith(("raise ", "assert "))

    if hasattr(argument, "data_vars"):
        shapes = [f"{name}({', '.join(array.dims)})" for name, array in argument.data_vars.items()]
        lines.append(f"It was given a Dataset of {listing(shapes, _MOST_SHOWN)}.")
    elif _asks_for_a_column(error):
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
