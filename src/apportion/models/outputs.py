"""Turning whatever a model returns into named columns of floats."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.coordinates import RUN, Variable, parse
from apportion.errors import InputError, ModelError
from apportion.wording import listing

UNNAMED = "y"
OTHER_FORMS = (
    'If it is written for one run at a time, use `ap.Model(f, takes="row")`; for an (n, d) array, '
    '`ap.Model(f, takes="array")`; for a DataFrame, `ap.Model(f, takes="frame")`. On the command line, use --takes.'
)
_GIVEN = {
    OTHER_FORMS: "",
    "The model returned": "`outputs` has",
    "The model's output": "The output",
    "the model's output": "the output",
    "the rows it was given": "the draws",
    "Return ": "Give ",
    "return `": "give `",
}


class Outputs(NamedTuple):
    """`values` has a last axis along `names`. Runs that all failed without naming any output have no names."""

    names: tuple[str, ...]
    values: Floats

    def ordered(self, names: tuple[str, ...]) -> Floats:
        """The values under the names that earlier runs gave."""
        if self.names == names:
            return self.values
        if not self.names:
            return np.full((*self.values.shape[:-1], len(names)), np.nan)
        if set(self.names) != set(names):
            raise ModelError(
                f"The model's outputs changed between runs, from {listing(names, 6)} to {listing(self.names, 6)}. "
                "Return the same outputs for every run, with NaN where there is no value."
            )
        return self.values[..., pd.Index(self.names).get_indexer(pd.Index(names))]


_FAILED_RUN = Outputs((), np.empty(0))


def from_run(returned: Any) -> Outputs:
    """Read the result of one run. A bare None or NaN fails all its outputs, however many there are."""
    if isinstance(returned, float):
        return Outputs((UNNAMED,), np.array([returned])) if math.isfinite(returned) else _FAILED_RUN
    if returned is None:
        return _FAILED_RUN
    # The commonest form after a plain number, and several times cheaper this way.
    if isinstance(returned, dict) and all(isinstance(part, float) for part in returned.values()):
        return Outputs(_names(tuple((str(name), ()) for name in returned)), np.array(list(returned.values())))
    if isinstance(returned, pd.Series) and not _counts_from_zero(returned.index):
        returned = returned.to_dict()
    if (named := _named_parts(returned)) is not None:
        return _joined([(str(name), _as_floats(part, str(name))) for name, part in named], ())
    values = _as_floats(returned, UNNAMED)
    return _FAILED_RUN if values.ndim == 0 and not np.isfinite(values) else _joined([(UNNAMED, values)], ())


def stacked(runs: Sequence[Outputs]) -> Outputs:
    """Single runs as one table."""
    names = next((run.names for run in runs if run.names), ())
    return Outputs(names, np.array([run.ordered(names) for run in runs]))


def from_batch(returned: Any, count: int, inputs: Sequence[str]) -> Outputs:
    """Read the result of one call on `count` runs, which were labelled 0 to count - 1."""
    if returned is None:
        raise ModelError("The model returned None. Does it lack a `return`?")
    if hasattr(returned, "dims") and RUN in returned.dims:
        own_name = not isinstance(returned, Mapping) and returned.name not in (
            None,
            *(parse(name)[0] for name in inputs),
        )
        returned = returned if isinstance(returned, Mapping) else {returned.name if own_name else UNNAMED: returned}
    if isinstance(returned, list) and len(returned) == count:
        return stacked([from_run(run) for run in returned])

    if isinstance(returned, pd.Series):
        # Arithmetic on one column keeps that column's name, which would pass the output off as the input.
        own_name = isinstance(returned.name, str) and returned.name not in inputs
        named = [(returned.name if own_name else UNNAMED, returned)]
    elif isinstance(returned, pd.DataFrame) and not _counts_from_zero(returned.columns):
        named = list(returned.items())
    else:
        parts = _named_parts(returned)
        named = [(UNNAMED, returned)] if parts is None else parts
    found = _joined([(str(name), _column(part, str(name), count)) for name, part in named], (count,))
    if not any(RUN in getattr(part, "dims", ()) for _, part in named):
        return found
    return found._replace(names=_unique(name for own, part in named for name in _labelled(str(own), part)))


def _labelled(name: str, part: Any) -> Sequence[str]:
    if RUN in getattr(part, "dims", ()):
        return Variable.of(name, part, [RUN]).columns(keyed=True)
    return _names(((name, np.shape(part)[1:]),))


def _named_parts(returned: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(returned, tuple) and hasattr(returned, "_asdict"):
        returned = returned._asdict()
    return list(returned.items()) if isinstance(returned, Mapping) else None


def _column(part: Any, name: str, count: int) -> Floats:
    if RUN in getattr(part, "dims", ()):
        part = (part.sortby(RUN) if RUN in part.coords else part).transpose(RUN, ...)
    values = _as_floats(part, name)
    if values.ndim == 0 and count == 1:
        return values.reshape(1)
    if values.ndim == 0 or len(values) != count:
        raise ModelError(_wrong_shape(values.shape, name, count))
    if isinstance(part, pd.Series | pd.DataFrame) and not _counts_from_zero(part.index):
        positions = pd.RangeIndex(count).get_indexer(part.index.to_flat_index())
        if not np.array_equal(np.sort(positions), np.arange(count)):
            raise ModelError(
                f"The index of the model's output `{name}` ({listing(list(map(str, part.index)), 4)}) is not that of "
                f"the rows it was given, so outputs cannot be matched to runs. Keep the index. {OTHER_FORMS}"
            )
        return values[np.argsort(positions)]
    return values


def _wrong_shape(shape: tuple[int, ...], name: str, count: int) -> str:
    if not shape:
        return f"The model returned one number as `{name}` for {count} runs; each run needs its own. {OTHER_FORMS}"
    problem = f"The model returned `{name}` with shape {shape} for {count} runs; it needs one row per run."
    if count in shape[1:]:
        return f"{problem} It looks transposed: return `y.T`, `np.column_stack(outputs)` or a dict of outputs."
    return f"{problem} Return NaN for a run that fails, rather than leaving it out. {OTHER_FORMS}"


def _counts_from_zero(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def _joined(parts: Sequence[tuple[str, Floats]], leading: tuple[int, ...]) -> Outputs:
    """Side by side, in fresh memory, since a model may reuse the array that it returned."""
    names = _names(tuple((name, values.shape[len(leading) :]) for name, values in parts))
    return Outputs(names, np.concatenate([values.reshape(*leading, -1) for _, values in parts], axis=-1))


@lru_cache(maxsize=8)
def _names(shapes: tuple[tuple[str, tuple[int, ...]], ...]) -> tuple[str, ...]:
    return _unique(
        f"{name}[{','.join(map(str, position))}]" if shape else name
        for name, shape in shapes
        for position in np.ndindex(shape)
    )


def _unique(given: Iterable[str]) -> tuple[str, ...]:
    if not (names := tuple(given)):
        raise ModelError("The model returned no outputs. Return at least one number per run.")
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ModelError(f"The model returned more than one output named {listing(repeated)}. Give each its own name.")
    return names


def _as_floats(part: Any, name: str) -> Floats:
    """None, masked values and numbers off the real line become NaN, as the root of -1 does in NumPy."""
    try:
        values = np.asarray(part)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ModelError(
            f"The model's output `{name}` is not a regular array of numbers ({error}). "
            "Return the same number of values for every run, or a dict of outputs."
        ) from error
    if values.dtype.kind in "OSUTMmV":
        values = np.array([_as_number(item, name) for item in values.flat]).reshape(values.shape)
    if values.dtype.kind == "c":
        values = np.where(values.imag == 0, values.real, np.nan)
    values = values.astype(float, copy=False)
    return np.where(np.ma.getmaskarray(part), np.nan, values) if isinstance(part, np.ma.MaskedArray) else values


def _as_number(item: Any, name: str) -> complex:
    if item is None or item is pd.NA:
        return math.nan
    if isinstance(item, str | bytes):
        raise ModelError(
            f"The model returned text ({str(item)[:40]!r}) as `{name}`. Outputs must be numbers. {OTHER_FORMS}"
        )
    if not isinstance(item, np.datetime64 | np.timedelta64):
        try:
            return complex(item)
        except OverflowError:
            return math.nan
        except (TypeError, ValueError):
            pass
    raise ModelError(
        f"The model returned a {type(item).__name__} as `{name}`. Return numbers: an array, or a dict of arrays."
    )


def as_table(outputs: Any, index: pd.Index, inputs: Sequence[str]) -> pd.DataFrame:
    """Outputs that were computed elsewhere for the rows labelled `index`, with NaN where there is no finite value."""
    names, values = from_batch(_by_position(outputs, index), len(index), inputs)
    return pd.DataFrame(np.where(np.isfinite(values), values, np.nan), columns=list(names)).reindex(
        columns=names or [UNNAMED]
    )


def given_table(outputs: Any, index: pd.Index, inputs: Sequence[str]) -> pd.DataFrame:
    """`as_table` for a user's `outputs`, whose faults are not those of a model."""
    try:
        return as_table(outputs, index, inputs)
    except ModelError as error:
        message = str(error)
        for of_a_model, of_a_table in _GIVEN.items():
            message = message.replace(of_a_model, of_a_table)
        raise InputError(message.strip()) from None


def _by_position(outputs: Any, index: pd.Index) -> Any:
    """`outputs`, with any part that is labelled by `index` put in its order."""
    if (parts := _named_parts(outputs)) is not None:
        return {name: _by_position(part, index) for name, part in parts}
    if isinstance(outputs, pd.Series | pd.DataFrame) and len(outputs) == len(index):
        if outputs.index.equals(index):
            return outputs.reset_index(drop=True)
        if index.is_unique and outputs.index.is_unique and outputs.index.isin(index).all():
            return outputs.loc[index].reset_index(drop=True)
    return outputs
