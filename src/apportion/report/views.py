"""How a study's outputs divide into the parts of a report: one view for each table or panel."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.coordinates import is_keyed, parse, typed
from apportion.names import count_of
from apportion.report.findings import Findings
from apportion.report.glossary import VARIANCE_INDICES
from apportion.report.tables import Grid, locate, to_grid
from apportion.wording import NUMBER

MOST_VIEWS_OF_A_KIND = 6
SHORTEST_SERIES = 4

# `hare[3]`, `day_3`, `t=-0.5` or `0.5`. The dash of `day-3` is no minus sign.
_POINT_IN_SERIES = re.compile(rf"(?P<stem>.*?)(?P<position>(?:(?<![^\[=])-)?{NUMBER})\]?", re.DOTALL)


@dataclass(frozen=True)
class Single:
    """One output, or the summary over outputs, whose `output` is None."""

    title: str
    output: str | None
    status: str
    reason: str
    grid: Grid
    sound: tuple[str, ...] = ()  # the measures with no estimate withheld

    @property
    def warning(self) -> str:
        """The status as it stands beside the title, which must not cast doubt on the measures that still hold."""
        if self.status != "withheld" or not self.sound:
            return self.status
        return "some estimates withheld" if set(self.sound) & set(VARIANCE_INDICES) else "variance indices withheld"


@dataclass(frozen=True)
class Series:
    """Outputs that are shown together. `positions` is None unless their names place them along an axis."""

    title: str
    statuses: list[str]
    reasons: list[str]
    grid: Grid
    positions: Floats | None
    axis: str = ""  # the dimension that they lie along, if it has a name
    dates: bool = False  # whether positions are days since 1970


def arrange(
    findings: Findings, *, withheld: bool = False, outputs: Sequence[str] | None = None
) -> list[Single | Series]:
    """A view for each of a few outputs; for many, the overall summary and then a view for each series."""
    grid = to_grid(findings, withheld=withheld)
    trusted = to_grid(findings) if withheld else grid
    statuses = list(findings.outputs["status"])
    reasons = list(findings.outputs["reason"].fillna(""))
    rows = list(range(len(grid.outputs))) if outputs is None else locate(outputs, grid.outputs, "output")

    def single(row: int) -> Single:
        name, sound = grid.outputs[row], tuple(trusted.select([row]).complete)
        return Single(
            f"Output {name} {findings.event(name)}".rstrip(),
            name,
            statuses[row],
            reasons[row],
            grid.select([row]),
            sound,
        )

    def series(
        title: str, rows: list[int], positions: Floats | None = None, axis: str = "", dates: bool = False
    ) -> Series:
        return Series(
            title, [statuses[r] for r in rows], [reasons[r] for r in rows], grid.select(rows), positions, axis, dates
        )

    if len(rows) <= MOST_VIEWS_OF_A_KIND:
        return [single(row) for row in rows]

    views: list[Single | Series] = []
    if outputs is None and "ok" in statuses and len(findings.overall):
        views.append(_overall(findings, statuses.count("ok")))
    numbered = _numbered_series(grid.outputs, rows)
    for family, points in numbered.items():
        members = list(points)
        title = family.name if family.axis else f"Outputs {grid.outputs[members[0]]} to {grid.outputs[members[-1]]}"
        views.append(series(title, members, np.array(list(points.values())), family.axis, family.dates))
    rest = [row for row in rows if not any(row in points for points in numbered.values())]
    if len(rest) > MOST_VIEWS_OF_A_KIND:
        return [*views, series(count_of(len(rest), "other output" if numbered else "output"), rest)]
    return views + [single(row) for row in rest]


def _overall(findings: Findings, trusted: int) -> Single:
    total = len(findings.outputs)
    which = f"all {total:,}" if trusted == total else f"{trusted:,} of {total:,}"
    grid = Grid.of(findings.overall.assign(output="overall"), ["overall"])
    return Single(f"Overall: {which} outputs, weighted by variance", None, "ok", "", grid)


class _Family(NamedTuple):
    name: str
    axis: str = ""
    dates: bool = False


def _numbered_series(names: list[str], rows: list[int]) -> dict[_Family, dict[int, float]]:
    """For each family of outputs that differ only in a date or a number, its rows and their positions, rising."""
    families: dict[_Family, dict[int, float]] = defaultdict(dict)
    for row in rows:
        if (found := _place(names[row])) is not None and np.isfinite(found[1]):
            families[found[0]][row] = found[1]
    series = {
        family: dict(sorted(points.items(), key=lambda point: point[1]))
        for family, points in families.items()
        if len(set(points.values())) == len(points) >= SHORTEST_SERIES
    }
    return series if len(series) <= MOST_VIEWS_OF_A_KIND else {}


def _place(name: str) -> tuple[_Family, float] | None:
    """Along a date if the output has one, and otherwise along its last number."""
    (variable, labels), keyed = parse(name), is_keyed(name)
    values = {dim: typed([label])[0] for dim, label in labels.items() if keyed or label[4:5] == "-"}
    dates = [dim for dim, value in values.items() if isinstance(value, pd.Timestamp)]
    if axes := dates or [dim for dim, value in values.items() if not isinstance(value, str)]:
        others = ", ".join(f"{dim} " * keyed + label for dim, label in labels.items() if dim != axes[-1])
        family = _Family(f"{variable} ({others})" if others else variable, axes[-1] if keyed else "date", bool(dates))
        return family, values[axes[-1]].timestamp() / 86_400 if dates else float(values[axes[-1]])
    match = None if keyed else _POINT_IN_SERIES.fullmatch(name)
    return (_Family(match["stem"]), float(match["position"])) if match else None
