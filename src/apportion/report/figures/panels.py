"""The panels that show indices: those of one output or a few scenarios by input, or why there are none."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from apportion.arrays import Floats
from apportion.report.figures import lettering as letters
from apportion.report.figures.canvas import (
    COLORS,
    LINE_HEIGHT,
    MARGIN,
    MARKERS,
    TITLE_HEIGHT,
    Box,
    ReportFigure,
    number_axis,
)
from apportion.report.figures.ranges import RANGE_HEIGHT, SLATE, draw_ranges
from apportion.report.glossary import MEASURES, REMAINING_SD, Scale
from apportion.report.rankings import remainder
from apportion.report.tables import Grid
from apportion.report.views import Single

MOST_LINES = 6
NAME_ROOM = 1.8
AXIS_HEIGHT = 0.52
REMARK_ROOM = 1.2
COLUMN_GAP = 0.3
GUIDE: dict[str, Any] = {"linewidth": 0.9, "linestyle": ":"}
NOISE: dict[str, Any] = {"color": "#222222", "linewidth": 0.9, "linestyle": "--"}
# Wider intervals run off the axis rather than squeezing everything else.
_REACH = {"share": (-0.25, 1.25), "distance": (-0.25, 1.25), "signed": (-1.0, 1.0)}
# Measures that can share a figure differ in their places in the palette.
_PLACES = {"first_full": 1, "first": 1, "total_independent": 2, "total_full": 4, "first_independent": 5, "delta": 3}


def measure_style(measure: str) -> dict[str, Any]:
    """A measure looks the same in every figure."""
    place = _PLACES.get(measure, 0)
    return {
        "color": SLATE if measure == REMAINING_SD else COLORS[place],
        "marker": MARKERS[place],
        "markersize": 4.5,
        "linestyle": "none",
    }


def axis_limits(numbers: Floats, scale: Scale) -> tuple[float, float]:
    """Limits that hold 0 and `numbers`."""
    if scale == "signed":
        return -1.03, 1.03
    shown = np.clip(numbers, *_REACH.get(scale, (-np.inf, np.inf)))
    shown = shown[np.isfinite(shown)]
    low, high = shown.min(initial=0.0), shown.max(initial=0.02 if scale in _REACH else 0.0)
    span = high - low or 1.0
    return low - 0.02 * span, low + 1.04 * span


@dataclass(frozen=True)
class Column:
    """One axis of a panel. The `threshold` and the level of `noise` are marked unless NaN. Bars start at `origin`."""

    view: Single
    title: str
    measures: list[str]
    limits: tuple[float, float]
    threshold: float = np.nan
    noise: float = np.nan
    origin: float = 0.0


@dataclass(frozen=True)
class MessagePanel:
    """Stands where withheld or undefined indices would have been."""

    title: str
    status: str
    reason: str
    width: float

    @property
    def lines(self) -> list[str]:
        return textwrap.wrap(self.reason, int((self.width - 2 * MARGIN) * 13), max_lines=8, placeholder=" ...")

    @property
    def height(self) -> float:
        return TITLE_HEIGHT + LINE_HEIGHT * len(self.lines) + MARGIN

    def draw(self, figure: ReportFigure, box: Box) -> None:
        figure.heading(box, self.title, self.status)
        for number, line in enumerate(self.lines):
            top = box.top + TITLE_HEIGHT + LINE_HEIGHT * number
            figure.write(box.left + MARGIN, top, line, room=box.width - 2 * MARGIN, color=letters.QUIET)


@dataclass(frozen=True)
class IndexPanel:
    """A row for each of the `top` inputs, holding a point and an interval for each measure, and then its remark.

    The inputs are ranked on `grid`. Above them stands the range of each output that is `predicted`.
    """

    title: str
    status: str
    grid: Grid
    columns: list[Column]
    threshold: float
    top: int
    width: float
    remarks: Mapping[str, str]
    predicted: Sequence[Single] = ()

    @property
    def stochastic(self) -> bool:
        shares = MEASURES[self.columns[0].measures[0]].is_variance_index
        return shares and any(np.isfinite(column.view.grid.unexplained[0, 0]) for column in self.columns)

    @property
    def above(self) -> float:
        return TITLE_HEIGHT + (RANGE_HEIGHT * len(self.predicted) + AXIS_HEIGHT + 0.1) * bool(self.predicted)

    @property
    def height(self) -> float:
        inputs = len(self.grid.inputs)
        rows = min(inputs, self.top) + self.stochastic
        row_height = max(0.14 + 0.075 * max(len(column.measures) for column in self.columns), 1.0 / rows)
        return self.above + rows * row_height + AXIS_HEIGHT + LINE_HEIGHT * (inputs > self.top)

    def draw(self, figure: ReportFigure, box: Box) -> None:
        grid = self.grid
        ranking = grid.ranking(self.threshold)
        shown, hidden = ranking[: self.top], ranking[self.top :]
        names = grid.names(shown) + ["(unexplained)"] * self.stochastic
        scenarios = [view.scenario if len(self.predicted) > 1 else "Prediction" for view in self.predicted]
        room = min(NAME_ROOM * (1 + (grid.lead in ("second", "pair"))), 0.3 * box.width)
        indent = MARGIN + max(letters.width(name, room=room) for name in names + scenarios) + 0.1
        right = MARGIN - COLUMN_GAP + REMARK_ROOM * bool(self.remarks)
        area = box.inset(indent, self.above, right, AXIS_HEIGHT + LINE_HEIGHT * bool(hidden))
        figure.heading(box, self.title, self.status)
        if self.predicted:
            strip = Box(area.left, box.top + TITLE_HEIGHT, area.width - COLUMN_GAP, RANGE_HEIGHT * len(scenarios))
            axes = draw_ranges(figure, strip, self.predicted[0], pd.concat(view.summary for view in self.predicted))
            write_rows(axes, scenarios, -0.08 / strip.width, "right", room=room)

        cells = area.split([1.0 + 0.8 * (len(column.measures) > 1) for column in self.columns])
        for column, whole in zip(self.columns, cells, strict=True):
            cell = whole.inset(0, 0, COLUMN_GAP, 0)
            axes = self._axes(figure, cell, column, len(names))
            self._draw_column(axes, column, shown)
            if self.stochastic and MEASURES[column.measures[0]].is_variance_index:
                style = {**measure_style("unexplained"), "color": letters.QUIET}
                self._draw_intervals(axes, np.array([float(len(shown))]), column.view.grid.unexplained, style)
            if column is self.columns[0]:
                write_rows(axes, names, -0.08 / cell.width, "right", room=room)
            if self.remarks and column is self.columns[-1]:
                remarks = [self.remarks.get(name, "") for name in names]
                write_rows(axes, remarks, 1 + 0.1 / cell.width, "left", room=REMARK_ROOM, color=letters.QUIET)
        if hidden:
            note = f"Not shown: {remainder(grid, hidden)}"
            top = area.top + area.height + AXIS_HEIGHT - 0.03
            figure.write(box.left + MARGIN, top, note, size=8, color=letters.QUIET, room=box.width - 2 * MARGIN)

    def _axes(self, figure: ReportFigure, cell: Box, column: Column, rows: int) -> Axes:
        axes = figure.axes_in(cell)
        axes.set(xlim=column.limits, ylim=(rows - 0.5, -0.5), yticks=[])
        number_axis(axes.xaxis, min(max(int(cell.width / 0.55), 2), 6))
        figure.name_axis(cell, column.title)
        axes.spines["left"].set_visible(False)
        left, right = column.limits
        stripes = [[(left, r - 0.5), (right, r - 0.5), (right, r + 0.5), (left, r + 0.5)] for r in range(0, rows, 2)]
        axes.add_collection(PolyCollection(stripes, color="#F5F5F5", linewidth=0, zorder=0), autolim=False)
        axes.axvline(column.origin, color="#999999", linewidth=0.8)
        if np.isfinite(column.threshold):
            axes.axvline(column.threshold, color=letters.QUIET, **GUIDE)
        if np.isfinite(column.noise):
            axes.axvline(column.noise, **NOISE)
        return axes

    def _draw_column(self, axes: Axes, column: Column, shown: list[int]) -> None:
        step = 0.76 / len(column.measures)
        for place, measure in enumerate(column.measures):
            rows = np.arange(len(shown)) + step * (place - (len(column.measures) - 1) / 2)
            numbers = np.array(column.view.grid.measure(measure))[:, 0, shown]
            doubtful = column.view.status != "ok" and measure not in (*column.view.sound, REMAINING_SD)
            style = measure_style(measure) | ({"markerfacecolor": "white"} if doubtful else {})
            self._draw_intervals(axes, rows, numbers, style, column.origin)

    def _draw_intervals(
        self, axes: Axes, rows: Floats, numbers: Floats, style: dict[str, Any], origin: float = 0
    ) -> None:
        estimate, (low, high) = numbers[0], np.clip(numbers[1:], *axes.get_xlim())
        bar = {"color": style["color"], "solid_capstyle": "butt"}
        axes.plot(*_strokes(np.full(len(rows), origin), estimate, rows), **bar, alpha=0.22, linewidth=4.5, zorder=1)
        axes.plot(*_strokes(low, high, rows), **bar, linewidth=1.4)
        axes.plot(estimate, rows, **style)


def _strokes(start: Floats, end: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """Level strokes as one broken line, which is quicker than `hlines`."""
    return np.column_stack([start, end, rows * np.nan]).ravel(), rows.repeat(3)


def write_rows(axes: Axes, texts: list[str], x: float, align: str, **style: Any) -> None:
    for row, text in enumerate(texts):
        label = axes.text(x, row, "", transform=axes.get_yaxis_transform(), ha=align, va="center")
        label.set(**letters.lettering(text, **style))
