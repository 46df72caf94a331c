"""How a study's outputs divide into the parts of a report: one view for each table or panel."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.coordinates import is_keyed, parse, typed
from apportion.names import count_of
from apportion.report.findings import QUANTILES, Findings
from apportion.report.glossary import VARIANCE_INDICES
from apportion.report.tables import Grid, locate, to_grid
from apportion.wording import NUMBER

MOST_VIEWS_OF_A_KIND = 6
MOST_VARIABLES = 12
SHORTEST_SERIES = 4
_WIDEST_SPAN = 1_000  # elements whose SDs differ by more are taken for different quantities, in different units
# Von Neumann's ratio is 2 for numbers in no order, give or take 2 / sqrt(count), and 0.75 for a weekly cycle of days.
_JAGGED, _LEAST_TO_TELL = 1.3, 20

# `hare[3]`, `day_3`, `t=-0.5` or `0.5`. The dash of `day-3` is no minus sign.
_POINT_IN_SERIES = re.compile(rf"(?P<stem>.*?)(?P<position>(?:(?<![^\[=])-)?{NUMBER})\]?", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class View:
    """Some outputs, with the words for them.

    Attributes:
        summary: their rows of `Findings.outputs`, with every column of the prediction.
        name: as in a sentence.
        variable: the label of the quantity that they all measure, if they do.
        scenario: what sets them apart from other views of that variable, if anything does.
    """

    title: str
    grid: Grid
    summary: pd.DataFrame
    name: str
    variable: str
    scenario: str
    unit: str

    @cached_property
    def statuses(self) -> list[str]:
        return list(self.summary["status"])

    @cached_property
    def reasons(self) -> list[str]:
        return list(self.summary["reason"].fillna(""))


@dataclass(frozen=True, kw_only=True)
class Single(View):
    sound: tuple[str, ...]  # the measures with no estimate withheld

    @property
    def output(self) -> str:
        return self.grid.outputs[0]

    @property
    def status(self) -> str:
        return self.statuses[0]

    @property
    def reason(self) -> str:
        return self.reasons[0]

    @property
    def is_event(self) -> bool:
        """Whether the output is only ever 0 or 1, or is studied as such."""
        row = self.summary.iloc[0]
        extreme = row[list(QUANTILES)].isin([0, 1]).all()
        return "event" in row or bool(extreme and np.isclose(row["sd"] ** 2, row["mean"] * (1 - row["mean"]), 0.05, 0))

    @property
    def warning(self) -> str:
        """The status as it stands beside the title, which must not cast doubt on the measures that still hold."""
        if self.status != "withheld" or not self.sound:
            return self.status
        return "some estimates withheld" if set(self.sound) & set(VARIANCE_INDICES) else "variance indices withheld"


@dataclass(frozen=True, kw_only=True)
class Series(View):
    """Outputs that are shown together. `positions` is None unless their names place them along an axis."""

    points: list[str]  # a short name for each
    positions: Floats | None = None
    axis: str = ""  # the dimension that they lie along, if it has a name
    dates: bool = False  # whether positions are days since 1970

    @property
    def averaged(self) -> Grid:
        """The mean indices of the "ok" outputs, as if of one output; without any, the means that are not withheld."""
        grid = self.grid
        if ok := [row for row, status in enumerate(self.statuses) if status == "ok"]:
            return grid.select(ok).averaged()
        return grid.only([name for name in grid.measures if name not in VARIANCE_INDICES]).averaged()


class Viewer:
    """Makes the views of one result. Outputs are given by their rows in `Findings.outputs`."""

    def __init__(self, findings: Findings, *, withheld: bool = False) -> None:
        self._findings, self.grid = findings, to_grid(findings, withheld=withheld)
        self._trusted = to_grid(findings) if withheld else self.grid
        missing = [name for name in ("mean", "sd", *QUANTILES, "range_rows") if name not in findings.outputs]
        self._summary = findings.outputs.assign(**dict.fromkeys(missing, np.nan))

    def rows(self, outputs: Sequence[str] | None) -> list[int]:
        names = self.grid.outputs
        return list(range(len(names))) if outputs is None else list(dict.fromkeys(locate(outputs, names, "output")))

    def arrange(self, outputs: Sequence[str] | None = None) -> list[Single | Series]:
        """A view for each series, for each array of many elements, and for each other output unless they are many."""
        names, rows = self.grid.outputs, self.rows(outputs)
        families = {
            family: points
            for family, points in _families(names, rows).items()
            if (family.axis or len(rows) > MOST_VIEWS_OF_A_KIND) and (family.dates or not self._jagged(points))
        }
        views: list[Single | Series] = [self._series(family, points) for family, points in families.items()]
        placed, arrays = {row for points in families.values() for row in points}, defaultdict(list)
        for row in rows:
            if row not in placed:
                arrays[parse(names[row])[0]].append(row)
        large = [own for own in arrays.values() if len(own) > MOST_VIEWS_OF_A_KIND][:MOST_VARIABLES]
        small = [own for own in arrays.values() if own not in large]
        views += [self.unordered(own) for own in large]
        rest = [row for own in small for row in own]
        if len(small) > MOST_VIEWS_OF_A_KIND or len(rest) > 2 * MOST_VARIABLES:
            return [*views, self.unordered(rest, "other output" if views else "output")]
        return views + [self.single(row) for row in rest]

    def single(self, row: int) -> Single:
        output = self.grid.outputs[row]
        name, labels = self._name(output), parse(output)[1]
        # The elements of an unnamed array are as likely to be different quantities as scenarios.
        compared = is_keyed(output) or not all(re.fullmatch(NUMBER, label) for label in labels.values())
        event = f" {self._findings.event(output)}".rstrip()
        fields = self._fields([row], name, (name if name != output else f"Output {name}") + event)
        sound = tuple(self._trusted.select([row]).complete)
        return Single(**fields, scenario=(self._place(output) + event) * bool(labels and compared), sound=sound)

    def _series(self, family: "_Family", points: dict[int, float]) -> Series:
        names, axis = [self.grid.outputs[row] for row in points], self._findings.labels.get(family.axis, family.axis)
        variable = self._findings.label(family.variable)
        scenario = self._place(names[0], [dim for dim in parse(names[0])[1] if dim != family.dim] if family.dim else [])
        name = f"{variable} ({scenario})" if scenario else variable
        bare = not family.axis and not scenario and variable == family.variable
        fields = self._fields(list(points), name, f"Outputs {names[0]} to {names[-1]}" if bare else name)
        fields["variable"] = variable or "Output"
        return Series(
            **fields,
            scenario=scenario,
            points=[self._place(own, [family.dim]) for own in names] if family.axis or scenario else names,
            positions=np.array(list(points.values())),
            axis=axis,
            dates=family.dates,
        )

    def unordered(self, rows: list[int], noun: str = "output") -> Series:
        count, names = count_of(len(rows), noun), [self.grid.outputs[row] for row in rows]
        fields = self._fields(rows, count, count)
        spreads = fields["summary"]["sd"].where(lambda sd: sd > 0)
        if variable := fields["variable"] * (not spreads.max() / _WIDEST_SPAN > spreads.min()):
            fields |= {"name": variable, "title": f"{variable} ({count})"}
        fields["variable"] = variable
        points = [self._place(name) if variable else self._name(name) for name in names]
        return Series(**fields, scenario="", points=points)

    def _fields(self, rows: list[int], name: str, title: str) -> dict[str, Any]:
        grid = self.grid.select(rows)
        kinds = {(parse(output)[0], self._findings.unit(output)) for output in grid.outputs}
        variable, unit = min(kinds)
        return {
            "title": title,
            "grid": grid.with_own_elements() if len(rows) > 1 else grid,
            "summary": self._summary.iloc[rows],
            "name": name,
            "variable": self._findings.label(variable) * (len(kinds) == 1),
            "unit": unit * all(unit == own for _, own in kinds),
        }

    def _name(self, output: str) -> str:
        variable, labels = parse(output)[0], self._findings.labels
        if output in labels or variable == output or not (is_keyed(output) or variable in labels):
            return labels.get(output, output)
        return f"{self._findings.label(variable)} ({self._place(output)})"

    def _place(self, output: str, dims: Sequence[str] | None = None) -> str:
        """Its coordinates in words, such as "lockdown, day 40"."""
        keyed = is_keyed(output)
        return ", ".join(
            f"{dim} " * bool(keyed and re.fullmatch(f"-?{NUMBER}|True|False", label)) + label
            for dim, label in parse(output)[1].items()
            if dims is None or dim in dims
        )

    def _jagged(self, points: dict[int, float]) -> bool:
        """Whether the numbers only count the outputs, as those of counties do, so that a curve would mislead."""
        means = self._summary["mean"].to_numpy(float)[list(points)]
        if len(points) < _LEAST_TO_TELL or (np.diff(list(points.values())) != 1).any() or not np.ptp(means) > 0:
            return False
        means = means / np.abs(means).max()
        return bool(np.square(np.diff(means)).mean() > _JAGGED * means.var())


V = TypeVar("V", bound=View)


def side_by_side(views: Sequence[V]) -> list[list[V]]:
    """The scenarios of each variable together, and every other view alone."""
    groups: dict[object, list[V]] = defaultdict(list)
    for place, view in enumerate(views):
        groups[(type(view), view.variable, view.unit) if view.scenario else place].append(view)
    return list(groups.values())


class _Family(NamedTuple):
    """Outputs that differ only along `dim`, which is the `axis` if it has a name, or in a number that ends a name."""

    variable: str
    others: tuple[str, ...] = ()
    dim: str = ""
    axis: str = ""
    dates: bool = False


def _families(names: list[str], rows: list[int]) -> dict[_Family, dict[int, float]]:
    """The rows of each series, with their positions, rising."""
    families: dict[_Family, dict[int, float]] = defaultdict(dict)
    for row in rows:
        if (found := _position(names[row])) is not None and np.isfinite(found[1]):
            families[found[0]][row] = found[1]
    series = {
        family: dict(sorted(points.items(), key=lambda point: point[1]))
        for family, points in families.items()
        if len(set(points.values())) == len(points) >= SHORTEST_SERIES
    }
    counts = Counter(family.variable for family in series)
    few = [variable for variable, count in counts.items() if count <= MOST_VIEWS_OF_A_KIND]
    return {family: series[family] for family in series if family.variable in few and len(few) <= MOST_VARIABLES}


@lru_cache(2**16)
def _value(label: str) -> Any:
    return typed([label])[0]


def _position(name: str) -> tuple[_Family, float] | None:
    """Along a date if the output has one, and otherwise along its last number."""
    (variable, labels), keyed = parse(name), is_keyed(name)
    values = {dim: _value(label) for dim, label in labels.items()}
    dates = [dim for dim, value in values.items() if isinstance(value, pd.Timestamp)]
    if dims := dates or [dim for dim, value in values.items() if not isinstance(value, str)]:
        dim, axis = dims[-1], dims[-1] if keyed else "date" * bool(dates)
        family = _Family(variable, tuple(labels[own] for own in labels if own != dim), dim, axis, bool(dates))
        return family, values[dim].timestamp() / 86_400 if dates else float(values[dim])
    match = None if keyed else _POINT_IN_SERIES.fullmatch(name)
    return (_Family(match["stem"].rstrip("_-=[ "), (match["stem"],)), float(match["position"])) if match else None
