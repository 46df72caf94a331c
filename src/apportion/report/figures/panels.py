"""The panels that show indices: one output's by input, one measure's along a series, or why there are none."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D

from apportion.arrays import Floats
from apportion.names import count_of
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
from apportion.report.glossary import MEASURES, Scale
from apportion.report.outline import remainder, stretches
from apportion.report.views import Series, Single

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
    return {"color": COLORS[place], "marker": MARKERS[place], "markersize": 4.5, "linestyle": "none"}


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
    """One axis of a panel. The `threshold` and the level of `noise` are marked on it unless they are NaN."""

    title: str
    measures: list[str]
    limits: tuple[float, float]
    threshold: float
    noise: float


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
    """A row for each of the `top` inputs, holding a point and an interval for each measure, and then its remark."""

    view: Single
    columns: list[Column]
    threshold: float
    top: int
    width: float
    remarks: Mapping[str, str]

    @property
    def stochastic(self) -> bool:
        shares = MEASURES[self.columns[0].measures[0]].is_variance_index
        return shares and bool(np.isfinite(self.view.grid.unexplained[0, 0]))

    @property
    def height(self) -> float:
        inputs = len(self.view.grid.inputs)
        rows = min(inputs, self.top) + self.stochastic
        row_height = max(0.14 + 0.075 * max(len(column.measures) for column in self.columns), 1.0 / rows)
        return TITLE_HEIGHT + rows * row_height + AXIS_HEIGHT + LINE_HEIGHT * (inputs > self.top)

    def draw(self, figure: ReportFigure, box: Box) -> None:
        grid = self.view.grid
        ranking = grid.ranking(self.threshold)
        shown, hidden = ranking[: self.top], ranking[self.top :]
        names = grid.names(shown) + ["(unexplained)"] * self.stochastic
        room = min(NAME_ROOM * (1 + (grid.lead == "second")), 0.3 * box.width)
        indent = MARGIN + max(letters.width(name, room=room) for name in names) + 0.1
        right = MARGIN - COLUMN_GAP + REMARK_ROOM * bool(self.remarks)
        area = box.inset(indent, TITLE_HEIGHT, right, AXIS_HEIGHT + LINE_HEIGHT * bool(hidden))
        figure.heading(box, self.view.title, self.view.warning)

        cells = area.split([1.0 + 0.8 * (len(column.measures) > 1) for column in self.columns])
        for column, whole in zip(self.columns, cells, strict=True):
            cell = whole.inset(0, 0, COLUMN_GAP, 0)
            axes = self._axes(figure, cell, column, len(names))
            self._draw_column(axes, column, shown)
            if column is self.columns[0]:
                _write_rows(axes, names, -0.08 / cell.width, "right", room=room)
                if self.stochastic:
                    style = {**measure_style("unexplained"), "color": letters.QUIET}
                    self._draw_intervals(axes, np.array([float(len(shown))]), grid.unexplained, style)
            if self.remarks and column is self.columns[-1]:
                remarks = [self.remarks.get(name, "") for name in names]
                _write_rows(axes, remarks, 1 + 0.1 / cell.width, "left", room=REMARK_ROOM, color=letters.QUIET)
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
        axes.axvline(0, color="#999999", linewidth=0.8)
        if np.isfinite(column.threshold):
            axes.axvline(column.threshold, color=letters.QUIET, **GUIDE)
        if np.isfinite(column.noise):
            axes.axvline(column.noise, **NOISE)
        return axes

    def _draw_column(self, axes: Axes, column: Column, shown: list[int]) -> None:
        step = 0.76 / len(column.measures)
        for place, measure in enumerate(column.measures):
            rows = np.arange(len(shown)) + step * (place - (len(column.measures) - 1) / 2)
            numbers = np.array(self.view.grid.measure(measure))[:, 0, shown]
            doubtful = self.view.status != "ok" and measure not in self.view.sound
            style = measure_style(measure) | ({"markerfacecolor": "white"} if doubtful else {})
            self._draw_intervals(axes, rows, numbers, style)

    def _draw_intervals(self, axes: Axes, rows: Floats, numbers: Floats, style: dict[str, Any]) -> None:
        estimate, (low, high) = numbers[0], np.clip(numbers[1:], *axes.get_xlim())
        bar = {"color": style["color"], "solid_capstyle": "butt"}
        axes.plot(*_strokes(np.zeros(len(rows)), estimate, rows), **bar, alpha=0.22, linewidth=4.5, zorder=1)
        axes.plot(*_strokes(low, high, rows), **bar, linewidth=1.4)
        axes.plot(estimate, rows, **style)


def _strokes(start: Floats, end: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """Level strokes as one broken line, which is quicker than `hlines`."""
    return np.column_stack([start, end, rows * np.nan]).ravel(), rows.repeat(3)


def _write_rows(axes: Axes, texts: list[str], x: float, align: str, **style: Any) -> None:
    for row, text in enumerate(texts):
        label = axes.text(x, row, "", transform=axes.get_yaxis_transform(), ha=align, va="center")
        label.set(**letters.lettering(text, **style))


MOST_LINES = 6
MOST_NAMED_TICKS = 30
KEY_WIDTH = 1.9
TICK_ROOM = 1.0
FAINT = "#BBBBBB"


@dataclass(frozen=True)
class SeriesPanel:
    """The `featured` inputs in colour with their intervals, and the others faintly behind them."""

    view: Series
    measure: str
    featured: list[int]
    width: float

    @property
    def axis_height(self) -> float:
        if self.view.positions is not None:
            return 0.4 + 0.15 * bool(self.view.axis and not self.view.dates)
        longest = max(self.view.grid.outputs, key=len)
        return 0.35 + 0.75 * letters.width(longest, size=8, room=TICK_ROOM)

    @property
    def height(self) -> float:
        return TITLE_HEIGHT + 2.3 + self.axis_height

    @property
    def positions(self) -> Floats:
        return np.arange(float(len(self.view.statuses))) if self.view.positions is None else self.view.positions

    @property
    def edges(self) -> Floats:
        """Where each output's part of the axis begins and ends."""
        x = self.positions
        middles = (x[1:] + x[:-1]) / 2
        return np.concatenate([[2 * x[0] - middles[0]], middles, [2 * x[-1] - middles[-1]]])

    def draw(self, figure: ReportFigure, box: Box) -> None:
        grid = self.view.grid
        numbers = grid.numbers[..., grid.measures.index(self.measure)]
        area = box.inset(0.85, TITLE_HEIGHT, KEY_WIDTH, self.axis_height)
        figure.heading(box, self.view.title)
        axes = figure.axes_in(area)
        measure = MEASURES[self.measure]
        unexplained = grid.unexplained if measure.is_variance_index else grid.unexplained * np.nan
        axes.set(xlim=self.edges[[0, -1]], ylim=axis_limits(np.append(numbers, unexplained), measure.scale))
        number_axis(axes.yaxis, 6)
        axes.yaxis.label.set(**letters.lettering(measure.label, color=letters.QUIET))
        if measure.scale == "signed":
            axes.axhline(0, color="#999999", linewidth=0.8)
        self._mark_outputs(axes)

        entries = [
            (self._draw_input(axes, numbers[:, :, i], COLORS[place], MARKERS[place], place), grid.inputs[i])
            for place, i in enumerate(self.featured)
        ]
        if others := [i for i in range(len(grid.inputs)) if i not in self.featured]:
            entries.append((self._draw_others(axes, numbers[0][:, others]), count_of(len(others), "other input")))
        if np.isfinite(unexplained[0]).any():
            line = self._draw_input(axes, unexplained, COLORS[-1], MARKERS[-1], len(self.featured))
            entries.append((line, "(unexplained)"))
        entries += self._shade_untrusted(axes)
        figure.key(area.left + area.width + 0.12, area.top, entries, room=KEY_WIDTH - 0.45 - MARGIN / 2)

    def _mark_outputs(self, axes: Axes) -> None:
        if self.view.dates:
            locator = AutoDateLocator(maxticks=9)
            axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
            return
        if self.view.positions is not None:
            axes.xaxis.label.set(**letters.lettering(self.view.axis, color=letters.QUIET))
            whole = bool((self.positions % 1 == 0).all())
            axes.locator_params(axis="x", integer=whole, steps=[1, 2, 5, 10])
            return
        names = self.view.grid.outputs
        every = -(-len(names) // MOST_NAMED_TICKS)
        axes.set_xticks(self.positions[::every], labels=[""] * len(names[::every]))
        for x, name in zip(self.positions[::every], names[::every], strict=True):
            label = axes.text(x, -0.03, "", transform=axes.get_xaxis_transform(), ha="right", va="top")
            label.set(rotation=45, rotation_mode="anchor", **letters.lettering(name, size=8, room=TICK_ROOM))

    def _draw_input(self, axes: Axes, numbers: Floats, color: str, marker: str, place: int) -> Artist:
        x, estimate = self.positions, numbers[0]
        low, high = np.clip(numbers[1:], *axes.get_ylim())
        if self.view.positions is None:
            # These outputs have no order, so a line between them would invent a trend.
            x = x + 0.09 * (place - (len(self.featured) - 1) / 2)
            axes.vlines(x, low, high, color=color, linewidth=1.1)
            return axes.plot(x, estimate, color=color, marker=marker, markersize=4, linestyle="none")[0]
        axes.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)
        # Neither a line nor a band shows an output between two gaps.
        known = np.pad(np.isfinite(estimate), 1)
        lone = known[1:-1] & ~known[:-2] & ~known[2:]
        axes.vlines(x[lone], low[lone], high[lone], color=color, linewidth=1.1)
        every = -(-len(x) // 25)
        marked = lone | (np.arange(len(x)) % every == place * every // MOST_LINES % every)
        return axes.plot(x, estimate, color=color, linewidth=1.5, marker=marker, markersize=3.5, markevery=marked)[0]

    def _draw_others(self, axes: Axes, estimates: Floats) -> Artist:
        if self.view.positions is None:
            x = np.repeat(self.positions, estimates.shape[1])
            return axes.plot(x, estimates.ravel(), ".", color=FAINT, markersize=3, zorder=1)[0]
        lines = [np.column_stack([self.positions, column]) for column in estimates.T]
        axes.add_collection(LineCollection(lines, colors=FAINT, linewidths=0.6, zorder=0.9), autolim=False)
        return Line2D([], [], color=FAINT, linewidth=0.8)

    def _shade_untrusted(self, axes: Axes) -> list[tuple[Artist, str]]:
        entries: list[tuple[Artist, str]] = []
        edges = self.edges
        missing = np.isnan(self.view.grid.measure(self.measure).estimate).all(axis=1)
        affected = np.logical_or(missing, MEASURES[self.measure].is_variance_index)
        for status, hatch, color in (("withheld", "///", "#E0B08C"), ("undefined", "...", "#C4C4C4")):
            rows = [row for row, found in enumerate(self.view.statuses) if found == status and affected[row]]
            if spans := [(edges[run[0]], edges[run[-1] + 1] - edges[run[0]]) for run in stretches(rows)]:
                style: dict[str, Any] = {"facecolor": "none", "edgecolor": color, "hatch": hatch, "linewidth": 0}
                shade = axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), zorder=0.5, **style)
                entries.append((shade, status))
        return entries
