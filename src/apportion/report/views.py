"""How a study's outputs divide into the parts of a report: one view for each table or panel."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from apportion.arrays import Floats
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
        return Single(f"Output {name}", name, statuses[row], reasons[row], grid.select([row]), sound)

    def series(title: str, rows: list[int], positions: Floats | None = None) -> Series:
        return Series(title, [statuses[r] for r in rows], [reasons[r] for r in rows], grid.select(rows), positions)

    if len(rows) <= MOST_VIEWS_OF_A_KIND:
        return [single(row) for row in rows]

    views: list[Single | Series] = []
    if outputs is None and "ok" in statuses and len(findings.overall):
        views.append(_overall(findings, statuses.count("ok")))
    numbered = _numbered_series(grid.outputs, rows)
    for points in numbered:
        members = list(points)
        title = f"Outputs {grid.outputs[members[0]]} to {grid.outputs[members[-1]]}"
        views.append(series(title, members, np.array(list(points.values()))))
    rest = [row for row in rows if not any(row in points for points in numbered)]
    if len(rest) > MOST_VIEWS_OF_A_KIND:
        return [*views, series(count_of(len(rest), "other output" if numbered else "output"), rest)]
    return views + [single(row) for row in rest]


def _overall(findings: Findings, trusted: int) -> Single:
    total = len(findings.outputs)
    which = f"all {total:,}" if trusted == total else f"{trusted:,} of {total:,}"
    grid = Grid.of(findings.overall.assign(output="overall"), ["overall"])
    return Single(f"Overall: {which} outputs, weighted by variance", None, "ok", "", grid)


def _numbered_series(names: list[str], rows: list[int]) -> list[dict[int, float]]:
    """For each family of names that differ only in a final number, its rows and their numbers, in rising order."""
    families: dict[str, dict[int, float]] = defaultdict(dict)
    for row in rows:
        if (match := _POINT_IN_SERIES.fullmatch(names[row])) and np.isfinite(position := float(match["position"])):
            families[match["stem"]][row] = position
    found = [
        dict(sorted(points.items(), key=lambda point: point[1]))
        for points in families.values()
        if len(set(points.values())) == len(points) >= SHORTEST_SERIES
    ]
    return found if len(found) <= MOST_VIEWS_OF_A_KIND else []
