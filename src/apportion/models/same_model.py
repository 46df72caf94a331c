"""Did these old outputs come from this model? Some of their rows are run again, and the outputs must agree.

That sees any cause of a change: code, data files, libraries or the environment. It can miss only a change to a few
rows, which takes a new branch or limit in the code. So `code_digest` keeps the runs of different code apart.
"""

import dis
import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Literal

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats, Ints
from apportion.models.outputs import Outputs
from apportion.models.tracebacks import is_installed, is_own, is_users

Verdict = Literal["same", "changed", "unknown"]

_LEAST_ROWS = 4
_TIED_SHARE = 0.3  # an output with one value on this share of the rows is discrete: a change leaves most rows alone
_DISCRETE_FACTOR = 3  # even beside its threshold, a change may flip only a third of the rows of such an output
_MOST_COLUMNS = 16  # that guide the choice of rows; all are compared
_ROUNDING = 1e-4  # of an output and of its SD: more than another machine or a text file loses, and no index moves
_SOLVER_NOISE = 1e-2  # of the SD, for a model that varies this little itself, as when a batch shares a solver's steps
_EPSILON = 1e-12
_REPEATS = 2  # rows that tell noise from a change, in a continuous output
_LEAST_RARE = 3  # rare events that must happen and repeat, for a discrete one


def rows_needed(old: Outputs, count: int) -> int:
    """How many rows to run again, of `count` with such outputs.

    Their square root: a change that this misses touches about 1 row in as many, which is within the sampling error.
    """
    return max(_LEAST_ROWS, int(np.ceil(count**0.5 * (_DISCRETE_FACTOR if discrete(old.values).any() else 1))))


def compare(rows: pd.DataFrame, old: Outputs, run: Callable[[Ints], Outputs], count: int, most: float) -> Verdict:
    """Whether the model behind `run` gave the outputs `old`, all finite, at `rows`. A stochastic one cannot show it.

    Args:
        run: the model's outputs now, at these positions in `rows`.
        count: how many rows to run again.
        most: the most runs in all. Where outputs differ, repeats tell a change from noise.
    """
    if count > most:
        return "unknown"
    picks = _telling_rows(rows, old.values, count)
    live = run(picks)
    if live.names and set(live.names) != set(old.names):
        return "changed"
    now, before, spread = live.ordered(old.names), old.values[picks], old.values.std(axis=0)
    allowed = _ROUNDING * np.minimum(spread, np.abs(before)) + _EPSILON * spread
    differs = _differ(now, before, allowed)
    if not differs.any():
        return "same"

    repeats, telling = np.resize(np.flatnonzero(differs.any(axis=1)), _REPEATS), True
    if not (differs.any(axis=0) & ~discrete(old.values)).any():
        # Few rows show such an output's noise, and rare events that all fail to happen again look like a change.
        repeats, column = np.arange(len(picks)), differs.sum(axis=0).argmax()
        telling = (now[:, column] != _commonest(old.values[:, column])[0]).sum() >= _LEAST_RARE
    if not telling or len(picks) + len(repeats) > most:
        return "unknown"
    again = run(picks[repeats[::-1]]).ordered(old.names)[::-1]  # in another order, so that a fixed seed shows too
    if not _differ(again, now[repeats], allowed[repeats] / 2).any():
        return "changed"
    return "unknown" if _differ(now, before, _SOLVER_NOISE * spread).any() else "same"


def _telling_rows(rows: pd.DataFrame, values: Floats, count: int) -> Ints:
    """In turn, the rows furthest from a linear fit, those at the extremes, and random ones.

    The first are the kinks and outliers of a continuous output, and for a 0/1 output the rows nearest its threshold.
    """
    rng = np.random.default_rng(0)
    y = values[:, np.argsort(~discrete(values), kind="stable")[:_MOST_COLUMNS]]
    x = rows.select_dtypes("number").to_numpy(float)
    x = np.nan_to_num((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300))
    residuals = y - y.mean(axis=0) - x @ np.linalg.lstsq(x, y - y.mean(axis=0))[0]
    far, extreme = (np.argsort(np.hstack([-part, part]), axis=0)[:count] for part in (residuals, np.hstack([y, x])))
    far = np.resize(far, (count, 2))
    turns = np.column_stack([far, np.resize(extreme, count), rng.permutation(len(y))[:count]])
    return pd.unique(turns.ravel())[:count]


def _differ(now: Floats, before: Floats, allowed: Floats) -> Bools:
    return ~np.isclose(now, before, rtol=_EPSILON, atol=allowed, equal_nan=True)


def _commonest(values: Floats) -> tuple[float, float]:
    """The value, and its share."""
    levels, counts = np.unique(values, return_counts=True)
    return levels[counts.argmax()], (counts.max() - 1) / max(len(values) - 1, 1)


def discrete(values: Floats) -> Bools:
    """Which columns have one value on many of their rows, but not on all."""
    return np.array([_TIED_SHARE < _commonest(column)[1] < 1 for column in values.T])


def code_digest(model: object) -> str:
    """A digest of the functions that the model calls, and of their constants, which is the same in every process.

    Comments, unused code and the names of classes do not count. Nor does anything that can change while the model
    runs, such as a list or a counter. An object can say what stands for it with a method `stored_as`.
    """
    digest, seen, waiting = hashlib.sha256(), {}, [model]
    while waiting:
        value = waiting.pop()
        if isinstance(value, int | float | complex | str | bytes | None):
            digest.update(f"{value!a};".encode())
        elif isinstance(value, tuple):
            waiting += value
        elif id(value) not in seen:
            seen[id(value)] = value  # holding it keeps its id from being reused
            waiting += [tuple(part.items()) if isinstance(part, Mapping) else part for part in _parts(value)]
    return digest.hexdigest()[:20]


def _parts(value: Any) -> list[Any]:
    kind = type(value)
    if isinstance(value, FunctionType):
        referred_to = (part for part in _referred_to(value) if not isinstance(part, Mapping))
        return [value.__defaults__, value.__kwdefaults__, *referred_to]
    if isinstance(value, frozenset):
        return sorted(repr(item) for item in value if isinstance(item, str | float | int))
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, type):
        return [*value.__bases__, *filter(callable, vars(value).values())] if is_users(value.__module__) else []
    if hasattr(kind, "stored_as"):
        return [value.stored_as()]
    if is_dataclass(value) and vars(kind).get("__hash__", True):  # a dataclass that can change has no hash
        return [kind, *(getattr(value, field.name, None) for field in fields(value))]
    return [kind, getattr(value, "__wrapped__", None) if callable(value) else None]


def _referred_to(f: FunctionType) -> Iterator[Any]:
    """The function's code, and the values of the names that it reads but never assigns."""
    steps = [step for code in _nested(f.__code__) for step in dis.get_instructions(code)]
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    for name, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True):
        with suppress(ValueError):  # a cell is empty until its name is given a value
            yield None if name in assigned else cell.cell_contents
    if not is_own(f.__code__.co_filename):
        yield f.__code__
    if not is_installed(f.__code__.co_filename):
        names = sorted({name for code in _nested(f.__code__) for name in code.co_names})
        for name in sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"} - assigned):
            value = f.__globals__.get(name)
            yield from map(vars(value).get, names) if isinstance(value, ModuleType) and is_users(value) else [value]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
