"""The data of a proposed study, as the user's function simulates them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.errors import InputError, as_whole
from apportion.joints import Joint
from apportion.models.tracebacks import describe
from apportion.study.sampling import MOST_VALUES

Simulate: TypeAlias = Callable[[pd.DataFrame, np.random.Generator], Any]

MOST_COLUMNS, _MOST_LABELS = 300, 128
_BATCH = 16_384
_USUAL_SIMULATIONS, _LEAST_SIMULATIONS = 2**19, 1_000  # the first leaves an error of about 0.25% of the EVPI
_MOST_REPEATS = 8  # data sets for each row; beyond that, the number of rows is what limits the estimate
_HOW = (
    "It is called as `simulate(x, rng)` with a DataFrame of the inputs, and must return one data set, or its "
    "summaries, for each row of `x`: an array, a DataFrame or a dict of arrays, with the rows on the first axis."
)


@dataclass(frozen=True, eq=False)
class Study:
    """`limit` is the user's on the number of data sets, and `width` counts the values in one."""

    name: str
    simulate: Simulate
    joint: Joint
    limit: int | None
    width: int = 1

    def size(self, rows: int) -> int:
        """How many data sets to simulate at so many rows."""
        usual = min(_MOST_REPEATS * rows, _USUAL_SIMULATIONS, MOST_VALUES // max(self.width, len(self.joint.names)))
        return min(max(usual, rows), self.limit or MOST_VALUES)

    def data(self, rows: Floats, rng: np.random.Generator) -> tuple[Floats, list[int]]:
        """(rows, columns), and which of the columns number labels."""
        name = self.name
        batches = [
            _batch(name, self.simulate, self.joint.frame(rows[k : k + _BATCH]), rng)
            for k in range(0, len(rows), _BATCH)
        ]
        if len(widths := sorted(set(map(len, batches)))) > 1:
            raise InputError(
                f"The study `{name}` gave {widths[0]} values to a row, and in another call {widths[-1]}. {_HOW}"
            )
        data, labelled = np.empty((len(rows), widths[0]), order="F"), []
        for j, parts in enumerate(zip(*batches, strict=True)):
            if (column := np.concatenate(parts)).dtype.kind not in "biuf":
                if pd.api.types.infer_dtype(column, skipna=False) != "string" or len(set(column)) > _MOST_LABELS:
                    raise InputError(
                        f"The study `{name}` must give real numbers, or at most {_MOST_LABELS} labels. {_HOW}"
                    )
                column = pd.factorize(column, sort=True)[0]
                labelled.append(j)
            data[:, j] = column
        if (bad := ~np.isfinite(data).all(axis=1)).any():
            raise InputError(
                f"The study `{name}` gave NaN or infinity in {bad.sum():,} of {len(data):,} data sets. Return "
                "summaries that always exist, such as counts in place of their ratio."
            )
        return data, labelled


def as_studies(studies: Any, joint: Joint, rows: Floats, simulations: int | None) -> dict[str, Study]:
    """Each is tried at `rows`, so that a mistake shows before any model run."""
    if studies is not None and not (isinstance(studies, Mapping) and all(map(callable, studies.values()))):
        raise InputError('`studies` maps each study\'s name to a function, such as {"trial": simulate}.')
    limit = None if simulations is None else as_whole("simulations", simulations, least=_LEAST_SIMULATIONS)
    found = (Study(str(name), simulate, joint, limit) for name, simulate in (studies or {}).items())
    return {own.name: replace(own, width=own.data(rows, np.random.default_rng(0))[0].shape[1]) for own in found}


def _batch(name: str, simulate: Simulate, x: pd.DataFrame, rng: np.random.Generator) -> list[Any]:
    count = len(x)
    try:
        returned = simulate(x, rng)
    except Exception as error:
        raise InputError(f"The study `{name}` raised {describe(error)}. {_HOW}") from error
    if isinstance(returned, Mapping | pd.DataFrame):
        parts = [part for _, part in returned.items()]
    else:
        several = isinstance(returned, tuple) or (isinstance(returned, list) and len(returned) != count)
        parts = list(returned) if several and np.ndim(next(iter(returned), 0)) else [returned]
    columns: list[Any] = []
    for part in parts:
        if isinstance(part, pd.Series | pd.DataFrame) and part.index.sort_values().equals(pd.RangeIndex(count)):
            part = part.sort_index()
        try:
            values = np.asarray(part)
        except ValueError as error:
            raise InputError(f"The study `{name}` gave data sets of different sizes. Summarise them. {_HOW}") from error
        if values.shape[:1] != (count,):
            raise InputError(f"The study `{name}` gave data of shape {values.shape} for {count:,} rows. {_HOW}")
        columns += list(values.reshape(count, -1).T)
    if not 0 < len(columns) <= MOST_COLUMNS:
        raise InputError(
            f"The study `{name}` gave {len(columns):,} values for each row, and from 1 to {MOST_COLUMNS} are allowed. "
            "Return what its analysis would use, such as each arm's mean or count of events."
        )
    return columns
