"""Runs that the user has already made, from any design: reading them, and finding what they leave uncovered."""

from collections.abc import Iterator
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats
from apportion.draws import Draws
from apportion.errors import InputError
from apportion.joints import Joint
from apportion.models.outputs import as_table
from apportion.names import list_names
from apportion.readers.formats import output_columns, read_runs
from apportion.study.intake import names_columns
from apportion.surrogates.emulator import as_rows
from apportion.wording import percent, significant

_FEWEST_RUNS, _FEWEST_PER_INPUT = 10, 2  # a slope for each input, and as many runs again to judge them by
_BY_CHANCE = 1e-3  # that random rows leave a gap which is reported
_LEAST_GAP = 0.02  # of the distribution
_BETWEEN_RUNS = 0.1  # the doubt of a gap with runs on both sides, which an emulator's own error mostly holds
_NARROW = 0.25  # the runs' spread along a combination of inputs, over the distribution's


def fewest_runs(inputs: int) -> int:
    return max(_FEWEST_RUNS, _FEWEST_PER_INPUT * inputs)


def read_given(joint: Joint, runs: Any, outputs: Any) -> tuple[Floats, pd.DataFrame, list[str]]:
    """The inputs at each run, its outputs, and notes. `outputs` holds them, or names columns of `runs`."""
    named, notes = outputs is None or names_columns(outputs), list[str]()
    if isinstance(runs, str | PathLike):
        runs, notes = read_runs(runs, joint.names, outputs if named else ())
        outputs = None if named else outputs
    elif isinstance(runs, Draws):
        runs = runs.to_frame()
    elif isinstance(runs, np.ndarray) and runs.shape[1:] == (len(joint.names),):
        runs = pd.DataFrame(runs, columns=list(joint.names))
    rows = as_rows(runs, joint.names, joint.categories, "The runs")
    if named:
        runs = runs.rename(columns=str)
        outputs = runs[output_columns(list(runs.columns), joint.names, outputs, "the runs")]
    if isinstance(outputs, np.ndarray | pd.Series | pd.DataFrame) and outputs.ndim and len(outputs) != len(runs):
        raise InputError(f"`outputs` has {len(outputs):,} rows, and there are {len(runs):,} runs. Give one for each.")
    table = as_table(outputs, runs.index, joint.names)
    if unused := [str(name) for name in runs.columns if name not in (*joint.names, *table.columns)]:
        notes.append(f"Left out the runs' columns that are neither inputs nor outputs: {list_names(unused)}.")
    return rows, table, notes


def require_enough(joint: Joint, rows: Floats, population: Floats) -> None:
    """Of the runs that succeeded, where no model can add to them."""
    distinct, least = len(np.unique(rows, axis=0)), fewest_runs(len(joint.names))
    if distinct < min(least, len(np.unique(population, axis=0))):
        raise InputError(
            f"There are {distinct} distinct runs with outputs, and {len(joint.names)} inputs need at least {least}. "
            "Make more, or give the model and a budget as well."
        )
    if (held := (np.ptp(rows, axis=0) == 0) & (np.ptp(population, axis=0) > 0)).any():
        raise InputError(
            f"The runs never vary {list_names([joint.names[j] for j in np.flatnonzero(held)])}, so they say nothing of "
            "what that does. Leave it out of the inputs, or give the model and a budget to add runs."
        )


class Gap(NamedTuple):
    """Rows of the distribution that no run comes near, where they are in words, and how much of them is in doubt."""

    rows: Bools
    where: str
    doubt: float = 1.0


def gaps(joint: Joint, rows: Floats, population: Floats, *, chosen: bool = False) -> list[Gap]:
    """Parts of the distribution that as many random rows would hardly have missed.

    Runs that were `chosen` for an emulator leave gaps between them on purpose, where it is sure.
    """
    least = max(_LEAST_GAP, 1 - (_BY_CHANCE / (rows.shape[1] * (len(rows) + 1))) ** (1 / len(rows)))
    found = [gap for j in range(rows.shape[1]) for gap in _along_one(joint, j, rows[:, j], population[:, j], least)]
    found = [gap for gap in found if gap.doubt == 1 or not chosen]
    return found + [gap for gap in _across(joint, rows, population) if gap.rows.mean() > least]


def describe(found: list[Gap]) -> str:
    places = [f"{gap.where} ({percent(gap.rows.mean())})" for gap in sorted(found, key=lambda gap: -gap.rows.mean())]
    return (
        f"The runs do not cover the inputs' distribution. None has {'; or '.join(places[:4])}"
        f"{'; or lies in other such gaps' * (len(places) > 4)}. The emulator can only guess there, and the intervals "
        "are widened for it. Add runs there."
    )


def _along_one(joint: Joint, j: int, made: Floats, column: Floats, least: float) -> Iterator[Gap]:
    name, made = joint.names[j], np.unique(made)
    if name in joint.categories:
        for level in np.setdiff1d(column, made):
            yield Gap(column == level, f"`{name}` at {joint.categories[name][int(level)]!r}")
        return
    places = np.where(np.isin(column, made), -1, np.searchsorted(made, column))
    for place in np.flatnonzero(np.bincount(places[places >= 0]) > least * len(column)):
        low, high = (significant(made[k]) for k in np.clip([place - 1, place], 0, len(made) - 1))
        where = f"below {high}" if place == 0 else f"above {low}" if place == len(made) else f"from {low} to {high}"
        between = 0 < place < len(made) and len(made) > 2  # two levels cannot show a curve
        yield Gap(places == place, f"`{name}` {where}", _BETWEEN_RUNS if between else 1)


def _across(joint: Joint, rows: Floats, population: Floats) -> Iterator[Gap]:
    """Runs from an old posterior can span each input's range, and yet lie on a ridge."""
    wide = [j for j, name in enumerate(joint.names) if name not in joint.categories and np.ptp(population[:, j]) > 0]
    wide = [j for j in wide if rows[:, j].std() > _NARROW * population[:, j].std()]
    if not 1 < len(wide) < len(rows) / _FEWEST_PER_INPUT:
        return
    centre, scale = population[:, wide].mean(axis=0), population[:, wide].std(axis=0)
    made, wanted = ((own[:, wide] - centre) / scale for own in (rows, population))
    direction = np.linalg.eigh(np.cov(made.T))[1][:, 0]
    made, wanted = made @ direction, wanted @ direction
    if made.std() < _NARROW * wanted.std():
        names = [joint.names[wide[k]] for k in np.flatnonzero(np.abs(direction) > np.abs(direction).max() / 2)]
        yield Gap(
            (wanted < made.min()) | (wanted > made.max()), f"{list_names(names)} off the ridge that the runs follow"
        )
