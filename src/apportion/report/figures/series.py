"""The panels for many outputs: curves under a fan chart where they have an order, and a heat map where not."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D

from apportion.arrays import Floats
from apportion.names import count_of
from apportion.report.figures import lettering as letters
from apportion.report.figures import ranges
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
from apportion.report.figures.panels import AXIS_HEIGHT, MOST_LINES, NAME_ROOM, axis_limits, write_rows
from apportion.report.figures.sheet import WIDE
from apportion.report.glossary import MEASURES, spoken
from apportion.report.outline import stretches
from apportion.report.rankings import remainder, visible
from apportion.report.tables import OWN
from apportion.report.views import Series
from apportion.wording import with_unit

FAN_HEIGHT, CURVE_HEIGHT, GAP = 1.45, 1.6, 0.18
FAINT = "#BBBBBB"


@dataclass(frozen=True)
class SeriesPanel:
    """A column for each of the scenarios that are `shown`, on the scales of them all, and a row for each measure.

    The `featured` inputs are in colour with their intervals, and the others faintly behind them.
    """

    scenarios: Sequence[Series]
    shown: slice
    measures: list[str]
    featured: list[str]
    fans: bool
    width: float = WIDE

    @cached_property
    def summary(self) -> pd.DataFrame:
        return pd.concat(view.summary for view in self.scenarios)

    @property
    def rows(self) -> list[str]:
        """The measures, after an empty name for the prediction."""
        return [""] * (self.fans and ranges.has_ranges(self.summary)) + self.measures

    @property
    def above(self) -> float:
        return TITLE_HEIGHT + LINE_HEIGHT * (len(self.scenarios) > 1)

    @property
    def height(self) -> float:
        return self.above + sum(GAP + (CURVE_HEIGHT if row else FAN_HEIGHT) for row in self.rows) - GAP + AXIS_HEIGHT

    def draw(self, figure: ReportFigure, box: Box) -> None:
        views, alone = self.scenarios[self.shown], len(self.scenarios) == 1
        figure.heading(box, views[0].title if alone else views[0].variable + ", continued" * bool(self.shown.start))
        room = max(letters.width(name, room=NAME_ROOM) for name in [*self.featured, "000 other inputs"])
        area = box.inset(0.95, self.above, room + 0.45, AXIS_HEIGHT)
        cells = area.split([1.0] * min(self.shown.stop - self.shown.start, len(self.scenarios)))
        key: dict[str, Artist] = {}
        for view, whole in zip(views, cells, strict=False):
            cell, top = whole.inset(0, 0, GAP, 0), area.top
            if not alone:
                figure.write(cell.left, top - LINE_HEIGHT, view.scenario, room=cell.width)
            for row in self.rows:
                height = CURVE_HEIGHT if row else FAN_HEIGHT
                axes = figure.axes_in(Box(cell.left, top, cell.width, height))
                top += height + GAP
                _mark_axis(axes, view, cell.width)
                number_axis(axes.yaxis, 4)
                if row:
                    key |= self._draw_curves(axes, view, row)
                else:
                    axes.set_ylim(ranges.limits(self.summary))
                    ranges.draw_fan(axes, _positions(view), view.summary)
                if view is views[0]:
                    name = (
                        MEASURES[row].label
                        if row
                        else with_unit("Prediction", view.unit)
                        if len(view.unit) < 10
                        else view.unit
                    )
                    name = "Share of the variance" if self.measures == ["shapley"] and row else name
                    axes.yaxis.label.set(**letters.lettering(name, room=height + GAP, color=letters.QUIET))
                axes.tick_params(labelleft=view is views[0], labelbottom=row == self.rows[-1])
                axes.xaxis.offsetText.set(visible=row == self.rows[-1], fontsize=8, color=letters.QUIET)
            figure.name_axis(cell, view.axis * (not view.dates))
        top = area.top + area.height - CURVE_HEIGHT * len(self.measures) - GAP * (len(self.measures) - 1)
        entries = [(artist, name) for name, artist in key.items()]
        figure.key(
            area.left + area.width - GAP / 3, min(top, box.top + box.height - 0.2 * len(key)), entries, room + 0.01
        )

    def _draw_curves(self, axes: Axes, view: Series, measure: str) -> dict[str, Artist]:
        grid, shares = view.grid, MEASURES[measure].is_variance_index
        x, numbers = _positions(view), np.array(grid.measure(measure))
        reach = [own for v in self.scenarios for own in (*v.grid.measure(measure), *[v.grid.unexplained] * shares)]
        axes.set_ylim(axis_limits(np.concatenate([np.ravel(own) for own in reach]), MEASURES[measure].scale))
        if MEASURES[measure].scale == "signed":
            axes.axhline(0, color="#999999", linewidth=0.8)
        key = {
            name: _draw_curve(axes, x, numbers[:, :, grid.inputs.index(name)], place)
            for place, name in enumerate(self.featured)
            if name in grid.inputs
        }
        if others := [i for i, name in enumerate(grid.inputs) if name not in self.featured]:
            lines = [np.column_stack([x, numbers[0, :, i]]) for i in others]
            axes.add_collection(LineCollection(lines, colors=FAINT, linewidths=0.6, zorder=0.9), autolim=False)
            key[count_of(len(others), "other input")] = Line2D([], [], color=FAINT, linewidth=0.8)
        if shares and np.isfinite(grid.unexplained[0]).any():
            key["(unexplained)"] = _draw_curve(axes, x, grid.unexplained, len(COLORS) - 1)
        affected, edges = np.isnan(numbers[0]).all(axis=1) | shares, _edges(x)
        for status, hatch, color in (("withheld", "///", "#E0B08C"), ("undefined", "...", "#C4C4C4")):
            rows = [row for row, found in enumerate(view.statuses) if found == status and affected[row]]
            if spans := [(edges[run[0]], edges[run[-1] + 1] - edges[run[0]]) for run in stretches(rows)]:
                style: dict[str, Any] = {"facecolor": "none", "edgecolor": color, "hatch": hatch, "linewidth": 0}
                key[status] = axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), zorder=0.5, **style)
        return key


def _positions(view: Series) -> Floats:
    assert view.positions is not None
    return view.positions


def _edges(x: Floats) -> Floats:
    """Where each output's part of the axis begins and ends."""
    middles = (x[1:] + x[:-1]) / 2
    return np.concatenate([[2 * x[0] - middles[0]], middles, [2 * x[-1] - middles[-1]]])


def _mark_axis(axes: Axes, view: Series, width: float) -> None:
    x, ticks = _positions(view), min(int(width / 0.5), 9)
    axes.set_xlim(*_edges(x)[[0, -1]])
    if view.dates:
        locator = AutoDateLocator(minticks=2, maxticks=ticks + 1)  # type: ignore[no-untyped-call]
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        axes.locator_params(axis="x", nbins=ticks, integer=bool((x % 1 == 0).all()), steps=[1, 2, 5, 10])


def _draw_curve(axes: Axes, x: Floats, numbers: Floats, place: int) -> Artist:
    estimate, (low, high), color = numbers[0], np.clip(numbers[1:], *axes.get_ylim()), COLORS[place]
    axes.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)
    # Neither a line nor a band shows an output between two gaps.
    known = np.pad(np.isfinite(estimate), 1)
    lone = known[1:-1] & ~known[:-2] & ~known[2:]
    axes.vlines(x[lone], low[lone], high[lone], color=color, linewidth=1.1)
    every = -(-len(x) // 10)
    marked = lone | (np.arange(len(x)) % every == place * every // MOST_LINES % every)
    return axes.plot(x, estimate, color=color, linewidth=1.4, marker=MARKERS[place], markersize=3.5, markevery=marked)[
        0
    ]


MOST_NAMED_ROWS = 100
TALLEST_ROW, TALLEST_MAP = 0.24, 10.0
HEADER_ROOM, WIDEST_CELL = 1.2, 0.75
_MISSING = "#E4E4E4"
_MOST_LEVEL = 6  # more columns are too narrow for level names
_LEVEL, _SLANTED = {"ha": "center", "va": "bottom"}, {"rotation": 45, "rotation_mode": "anchor", "va": "center"}


@dataclass(frozen=True)
class HeatPanel:
    """A row for each output and a column for each leading input. One variable's rows are sorted beside their ranges."""

    view: Series
    measure: str
    top: int

    @cached_property
    def columns(self) -> list[int]:
        """The `top` inputs by their largest value, in the order of their mean."""
        sizes = np.nan_to_num(self.view.grid.sizes(self.measure))
        if MEASURES[self.measure].scale == "units":
            sizes /= sizes.max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        chosen = visible(np.argsort(-sizes.max(axis=0), kind="stable").tolist(), sizes)[: self.top]
        return sorted(chosen, key=lambda i: -sizes[:, i].mean())

    @property
    def header(self) -> float:
        widest = max(letters.width(name, room=HEADER_ROOM) for name in self.view.grid.names(self.columns))
        return LINE_HEIGHT if widest < 0.9 * WIDEST_CELL and len(self.columns) <= _MOST_LEVEL else 0.2 + 0.72 * widest

    @property
    def ranged(self) -> bool:
        return bool(self.view.variable) and ranges.has_ranges(self.view.summary)

    @property
    def width(self) -> float:
        return WIDE if self.ranged or len(self.columns) > 3 else WIDE / 2

    @property
    def row_height(self) -> float:
        return min(TALLEST_ROW, TALLEST_MAP / len(self.view.points))

    @property
    def height(self) -> float:
        return TITLE_HEIGHT + self.header + self.row_height * len(self.view.points) + AXIS_HEIGHT + LINE_HEIGHT

    def draw(self, figure: ReportFigure, box: Box) -> None:
        view, grid, ranged = self.view, self.view.grid, self.ranged
        order = np.argsort(-view.summary["mean"].to_numpy(), kind="stable") if ranged else np.arange(len(view.points))
        every, size = -(-len(order) // MOST_NAMED_ROWS), float(np.clip(60 * self.row_height, 6.0, letters.SIZE))
        marks = {"ok": "", "withheld": " (withheld)", "undefined": " (undefined)"}
        names = [(view.points[row] + marks[view.statuses[row]]) * (k % every == 0) for k, row in enumerate(order)]
        indent = MARGIN + max(letters.width(name, size=size, room=NAME_ROOM) for name in names) + 0.1
        area = box.inset(indent, TITLE_HEIGHT + self.header, MARGIN + HEADER_ROOM / 2, AXIS_HEIGHT + LINE_HEIGHT)
        across = min(WIDEST_CELL * len(self.columns), area.width * (0.65 if ranged else 1))
        cells = Box(area.left + (area.width - across) * ranged, area.top, across, area.height)
        figure.heading(box, view.title)

        axes = self._draw_cells(figure, cells, order, size if every == 1 else 0)
        if ranged:
            cells = area.inset(0, 0, across + GAP, 0)
            axes = ranges.draw_ranges(figure, cells, view, view.summary.iloc[order])
        write_rows(axes, names, -0.08 / cells.width, "right", size=size, room=NAME_ROOM)
        hidden = [i for i in range(len(grid.inputs)) if i not in self.columns]
        notes = [f"{name}: the element with the row's label." for name in grid.inputs if name.endswith(OWN)]
        notes += [f"Not shown: {remainder(grid.only([self.measure]), hidden)}."] * bool(hidden)
        top, room = area.top + area.height + AXIS_HEIGHT, box.width - 2 * MARGIN
        figure.write(box.left + MARGIN, top, " ".join(notes), size=8, color=letters.QUIET, room=room)

    def _draw_cells(self, figure: ReportFigure, box: Box, order: np.ndarray, size: float) -> Axes:
        """With their values in letters of this `size`, unless it is 0."""
        measure, axes = MEASURES[self.measure], figure.axes_in(box)
        values = self.view.grid.measure(self.measure).estimate[order][:, self.columns]
        shades, signed = values, measure.scale == "signed" or self.measure == "mu"
        if relative := measure.scale in ("units", "bound"):  # outputs may differ in their units
            shades = values / np.fmax.reduce(np.abs(values), axis=1, keepdims=True, initial=np.finfo(float).tiny)
        colors = colormaps["RdBu_r" if signed else "Blues"].with_extremes(bad=_MISSING)
        axes.imshow(shades, colors, vmin=-1 * signed, vmax=1, aspect="auto", interpolation="nearest")
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
        for column, name in enumerate(self.view.grid.names(self.columns)):
            label = axes.text(column, 1 + 0.06 / box.height, "", transform=axes.get_xaxis_transform())
            label.set(**_LEVEL if self.header == LINE_HEIGHT else _SLANTED, **letters.lettering(name, room=HEADER_ROOM))
        for row, column in np.argwhere((np.abs(shades) >= 0.005) & bool(size)):
            color = "white" if abs(shades[row, column]) > 0.6 else letters.INK
            text = letters.lettering(spoken(self.measure, values[row, column]), size=size - 0.5, color=color)
            axes.text(column, row, "", ha="center", va="center_baseline").set(**text)
        note = f"{measure.noun[0].upper()}{measure.noun[1:]}{', shaded within each row' * relative}"
        figure.name_axis(box, note + ("" if size else ", from 0 (white) to 1"))
        return axes
