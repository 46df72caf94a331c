"""The panel of one output: its indices and intervals by input, or why it has none."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from apportion.arrays import Floats
from apportion.report.figures import lettering as letters
from apportion.report.figures.canvas import COLORS, MARGIN, MARKERS, TITLE_HEIGHT, Box, ReportFigure
from apportion.report.glossary import MEASURES
from apportion.report.outline import remainder
from apportion.report.views import Single

NAME_ROOM = 1.8
AXIS_HEIGHT = 0.38
LINE_HEIGHT = 0.18
# Wider intervals run off the axis rather than squeezing everything else.
AXIS_LIMITS = (-0.25, 1.25)


def measure_style(measure: str) -> dict[str, Any]:
    """A measure looks the same in every figure."""
    place = list(MEASURES).index(measure) % len(COLORS)
    return {"color": COLORS[place], "marker": MARKERS[place], "markersize": 4.5, "linestyle": "none"}


def share_limits(numbers: Floats, at_least: float) -> tuple[float, float]:
    """Axis limits that hold 0, `at_least` and `numbers`."""
    shown = np.clip(numbers[~np.isnan(numbers)], *AXIS_LIMITS)
    low, high = shown.min(initial=0.0), shown.max(initial=at_least)
    return low - 0.02 * (high - low), high + 0.03 * (high - low)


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
    """A row for each of the `top` inputs, holding a point and an interval for each measure."""

    view: Single
    measures: list[str]
    threshold: float
    top: int
    limits: tuple[float, float]
    width: float

    @property
    def stochastic(self) -> bool:
        return bool(np.isfinite(self.view.grid.unexplained[0, 0]))

    @property
    def height(self) -> float:
        inputs = len(self.view.grid.inputs)
        rows = min(inputs, self.top) + self.stochastic
        row_height = max(0.12 + 0.075 * len(self.measures), 1.1 / rows)
        return TITLE_HEIGHT + rows * row_height + AXIS_HEIGHT + LINE_HEIGHT * (inputs > self.top)

    def draw(self, figure: ReportFigure, box: Box) -> None:
        grid = self.view.grid
        ranking = grid.ranking(self.threshold)
        shown, hidden = ranking[: self.top], ranking[self.top :]
        names = grid.names(shown) + ["(unexplained)"] * self.stochastic
        indent = MARGIN + max(letters.width(name, room=NAME_ROOM) for name in names) + 0.1
        area = box.inset(indent, TITLE_HEIGHT, MARGIN, AXIS_HEIGHT + LINE_HEIGHT * bool(hidden))
        figure.heading(box, self.view.title, self.view.status)
        axes = figure.axes_in(area)
        self._draw_rows(axes, names, gap=0.08 / area.width)

        step = 0.8 / len(self.measures)
        for place, measure in enumerate(self.measures):
            rows = np.arange(len(shown)) + step * (place - (len(self.measures) - 1) / 2)
            values = grid.measure(measure)
            numbers = np.array([values.estimate, values.low, values.high])[:, 0, shown]
            self._draw_intervals(axes, rows, numbers, measure_style(measure))
        if self.stochastic:
            style = {**measure_style("unexplained"), "color": letters.QUIET}
            self._draw_intervals(axes, np.array([float(len(shown))]), grid.unexplained, style)
        if hidden:
            note = f"Not shown: {remainder(grid, hidden)}"
            figure.write(area.left, area.top + area.height + 0.3, note, size=8, color=letters.QUIET)

    def _draw_rows(self, axes: Axes, names: list[str], gap: float) -> None:
        axes.set(xlim=self.limits, ylim=(len(names) - 0.5, -0.5), yticks=[])
        axes.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
        axes.spines["left"].set_visible(False)
        axes.axvline(0, color="#999999", linewidth=0.8)
        axes.axvline(self.threshold, color=letters.QUIET, linewidth=0.8, linestyle=":")
        for row, name in enumerate(names):
            label = axes.text(-gap, row, "", transform=axes.get_yaxis_transform(), ha="right", va="center")
            label.set(**letters.lettering(name, room=NAME_ROOM))
            if row % 2 == 0:
                axes.axhspan(row - 0.5, row + 0.5, color="#F5F5F5", linewidth=0, zorder=0)

    def _draw_intervals(self, axes: Axes, rows: Floats, numbers: Floats, style: dict[str, Any]) -> None:
        estimate, low, high = numbers
        axes.hlines(rows, 0, estimate, color=style["color"], alpha=0.22, linewidth=4.5, zorder=1)
        axes.hlines(rows, np.clip(low, *self.limits), np.clip(high, *self.limits), color=style["color"], linewidth=1.4)
        axes.plot(estimate, rows, **style, markerfacecolor=style["color"] if self.view.status == "ok" else "white")
