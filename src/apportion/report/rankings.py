"""The tables of a report: the inputs in the order of their rank, by measure or by scenario."""

import math
from collections.abc import Sequence

import numpy as np

from apportion.arrays import Floats
from apportion.names import count_of
from apportion.report.answer import amount
from apportion.report.glossary import MEASURES, REMAINING_SD, tabled
from apportion.report.sections import Row, Table
from apportion.report.tables import Grid
from apportion.report.views import Series, Single
from apportion.wording import inert

MOST_ROWS = 12


def by_measure(
    grid: Grid, measures: Sequence[str], threshold: float, *, stars: bool = True, sd: float = np.nan
) -> Table:
    """For one output, whose `sd` sets the digits of what learning leaves of it."""
    ranking = grid.ranking(threshold)
    shown, influential = ranking[:MOST_ROWS], grid.influential(threshold) * stars
    columns = {name: np.array(grid.measure(name))[:, 0] for name in measures}
    rows = [
        Row(inert(grid.inputs[i]), i in influential, [_cell(name, own, i, sd) for name, own in columns.items()])
        for i in shown
    ]
    margins = [_margin(name, own[:, shown]) for name, own in columns.items()]
    labels = [MEASURES[name].label for name in measures]
    return Table("Input", labels, rows, remainder(grid, ranking[MOST_ROWS:]), margins if all(margins) else ())


def by_scenario(views: Sequence[Single | Series], threshold: float) -> Table:
    grid = compared(views)
    ranking, numbers = grid.ranking(threshold), np.array(grid.measure(grid.lead)).swapaxes(0, 1)
    shown = ranking[:MOST_ROWS]
    rows = [Row(inert(grid.inputs[i]), False, [_cell(grid.lead, own, i) for own in numbers]) for i in shown]
    margins = [_margin(grid.lead, own[:, shown]) for own in numbers]
    labels = [inert(view.scenario) for view in views]
    return Table("Input", labels, rows, remainder(grid, ranking[MOST_ROWS:]), margins if all(margins) else ())


def along(view: Series) -> Table:
    """Each input's mean index over the outputs, and where it is largest."""
    mean = view.averaged
    lead = mean.lead
    ok = np.array(view.statuses)[:, None] == "ok"
    sizes = np.where(ok | (not MEASURES[lead].is_variance_index), view.grid.sizes(lead), np.nan)
    ranking = np.argsort(-mean.sizes(lead)[0], kind="stable").tolist()
    shown = visible(ranking, sizes)[:MOST_ROWS]
    peaks, numbers = np.nan_to_num(sizes, nan=-1).argmax(axis=0), np.array(view.grid.measure(lead))
    rows = [
        Row(
            inert(mean.inputs[i]),
            False,
            [
                _cell(lead, np.array(mean.measure(lead))[:, 0], i),
                _cell(lead, numbers[:, peaks[i]], i),
                (inert(view.points[peaks[i]]), ""),
            ],
        )
        for i in shown
    ]
    labels = [f"{MEASURES[lead].label}, mean", "Largest", "At"]
    return Table("Input", labels, rows, remainder(view.grid, [i for i in ranking if i not in shown]))


def visible(ranking: list[int], sizes: Floats) -> list[int]:
    """Of many inputs, those that would not read 0 for every output."""
    largest = np.fmax.reduce(sizes, initial=0)
    return [i for i in ranking if len(ranking) <= MOST_ROWS or largest[i] >= largest.max() / 200]


def compared(views: Sequence[Single | Series]) -> Grid:
    """A row for each scenario, with no withheld estimate. That of a series holds its means."""
    grids = [view.averaged if isinstance(view, Series) else view.grid.only(list(view.sound)) for view in views]
    inputs = list(dict.fromkeys(name for grid in grids for name in grid.inputs))
    measures = [name for name in MEASURES if any(name in grid.measures for grid in grids)]
    numbers = np.full((3, len(grids), len(inputs), len(measures)), np.nan)
    for row, grid in enumerate(grids):
        for layer, name in enumerate(measures):
            numbers[:, row, [inputs.index(own) for own in grid.inputs], layer] = np.array(grid.measure(name))[:, 0]
    return Grid([view.scenario for view in views], inputs, measures, numbers, np.full((3, len(grids)), np.nan))


def remainder(grid: Grid, hidden: list[int]) -> str:
    """What to say of the inputs that a table or a panel has no room for."""
    if not hidden:
        return ""
    shares = [name for name in grid.shown if MEASURES[name].is_variance_index]
    largest = np.fmax.reduce([grid.sizes(name)[:, hidden] for name in shares or [grid.lead]], None, initial=np.nan)
    kind = "variance index" if shares else MEASURES[grid.lead].noun
    size = " in size" * (MEASURES[grid.lead].scale == "signed")
    return f"{count_of(len(hidden), 'more input')}, with no {kind} above {tabled(grid.lead, largest)}{size}"


def _cell(measure: str, numbers: Floats, i: int, sd: float = np.nan) -> tuple[str, str]:
    """Input `i` of a column of (3, inputs)."""
    if measure == REMAINING_SD:
        estimate, low, high = (amount(value, sd, coarse=True) for value in numbers[:, i])
        if low == high:  # the interval takes the present SD as exact, and must not look surer than that
            return estimate, ""
    else:
        estimate, low, high = (tabled(measure, value) for value in numbers[:, i])
    return estimate, "" if np.isnan(numbers[1:, i]).all() else f"[{low}, {high}]"


def _margin(measure: str, numbers: Floats) -> str:
    """The farthest that any limit lies from its estimate, rounded up; nothing if one figure cannot say that."""
    if MEASURES[measure].scale in ("units", "bound") or not np.isfinite(numbers).all():
        return ""
    return f"±{math.ceil(round(np.abs(numbers[1:] - numbers[0]).max() * 1000, 6)) / 1000:.3f}"
