"""The panel of many outputs: one measure along the output axis."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from apportion.arrays import Floats
from apportion.names import count_of
from apportion.report.figures import lettering as letters
from apportion.report.figures.canvas import COLORS, MARGIN, MARKERS, TITLE_HEIGHT, Box, ReportFigure, number_axis
from apportion.report.figures.panels import axis_limits
from apportion.report.glossary import MEASURES
from apportion.report.series_interpretation import stretches
from apportion.report.views import Series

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
            return 0.4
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
        if self.view.positions is not None:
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
