"""Putting together results that come in any order, in part, and more than once."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from apportion.errors import InputError
from apportion.models.run_tables import RunResults, read_results, require_same_inputs
from apportion.names import Patterns, count_of, list_names, quote
from apportion.study.external_files import Round

_SAME = 1e-9  # a file that was opened and saved again has lost its last digits


def read(results: Sequence[Any], inputs: pd.DataFrame, outputs: Patterns | None) -> tuple[list[RunResults], list[str]]:
    """The tables, and notes on reading them."""
    tables, notes = [], []
    for item in results:
        if not isinstance(item, str | PathLike | pd.DataFrame):
            raise InputError(f"Results are DataFrames or paths, each its own argument; got a {type(item).__name__}.")
        given = item if isinstance(item, pd.DataFrame) else Path(item)
        if isinstance(given, Path) and given.is_file() and not given.stat().st_size:
            notes.append(f"{given} is empty.")  # as a job leaves it that has not finished, or never will
            continue
        table = read_results(given, inputs, outputs)
        if table.ids is None:
            raise InputError(
                f"There is no `run_id` column in {table.source}, and the order of rows is not trusted. "
                "Copy that column from runs.csv."
            )
        tables.append(table)
        notes += table.notes
    return tables, list(dict.fromkeys(notes))


def merged(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One row for each run_id: its first result that has every output, or failing that its first."""
    if not tables:
        return pd.DataFrame(index=pd.Index([], dtype=np.int64))
    joined = pd.concat(tables)
    joined = joined.iloc[np.argsort(joined.isna().any(axis=1).to_numpy(), kind="stable")]
    return joined[~joined.index.duplicated()]


def news(known: pd.DataFrame, given: Sequence[RunResults]) -> pd.DataFrame:
    """What the tables `given` add to the `known` results: new runs, and successes in place of failures.

    Raises:
        InputError: if tables differ in their outputs, or give one run two sets of numbers.
    """
    if not given:
        return known.iloc[:0]
    names = list(known.columns) or list(given[0].outputs.columns)
    for table in given:
        if set(table.outputs.columns) != set(names):
            other = "the results collected before have" if len(known.columns) else f"{given[0].source} has"
            raise InputError(
                f"The outputs in {table.source} are {list_names(list(table.outputs.columns))}, but {other} "
                f"{list_names(names)}. Give the same in all, or name them with `outputs=` (`--outputs`)."
            )
    parts = [
        known.reindex(columns=names),
        *(table.outputs[names].set_axis(pd.Index(np.asarray(table.ids))) for table in given),
    ]
    ends = np.cumsum([len(part) for part in parts])

    def locate(row: int) -> str:
        part = int(np.searchsorted(ends, row, side="right"))
        return given[part - 1].locate(row - ends[part - 1]) if part else "an earlier collection"

    _require_agreement(pd.concat(parts), locate)
    best = merged(parts)
    repaired = best.index.isin(known.index[known.isna().any(axis=1)]) & best.notna().all(axis=1)
    return best[~best.index.isin(known.index) | repaired]


def _require_agreement(joined: pd.DataFrame, locate: Callable[[int], str]) -> None:
    complete = np.flatnonzero(joined.notna().all(axis=1))
    _, firsts, groups = np.unique(joined.index[complete], return_index=True, return_inverse=True)
    values, first = joined.to_numpy(float), complete[firsts[groups]]
    differing = ~np.isclose(values[complete], values[first], rtol=_SAME, atol=0)
    if differing.any():
        spot, column = np.argwhere(differing)[0]
        row, other = complete[spot], first[spot]
        raise InputError(
            f"Run {joined.index[row]} has two results: {quote(joined.columns[column])} is {values[row, column]:.12g} "
            f"on {locate(row)}, and {values[other, column]:.12g} from {locate(other)} "
            f"({count_of(int(differing.any(axis=1).sum()), 'conflict')} in all). Nothing was collected. Check that "
            "`run_id` keeps all its digits, and give only the right result. To replace results already collected, "
            "design again in a new folder: the same seed gives the same ids."
        )


def require_planned(given: Sequence[RunResults], rounds: Sequence[Round]) -> None:
    """Refuse results of runs that this design never asked for."""
    for table in given:
        assert table.ids is not None
        foreign = np.flatnonzero(~np.any([round_.has(table.ids) for round_ in rounds], axis=0))
        if len(foreign):
            raise InputError(
                f"This design has no run {table.ids[foreign[0]]}, which is on {table.locate(int(foreign[0]))} "
                f"({count_of(len(foreign), 'such row')} of {len(table.ids):,}). Nothing was collected. The results "
                "belong to another design, or `run_id` was renumbered or rounded: copy it unchanged from runs.csv."
            )


def require_echoes_match(given: Sequence[RunResults], round_: Round) -> None:
    """Refuse results that repeat other inputs than their runs had."""
    for table in given:
        assert table.ids is not None
        if len(at := np.flatnonzero(round_.has(table.ids))):
            require_same_inputs(table, at, round_.rows.iloc[table.ids[at] - round_.first_id])
