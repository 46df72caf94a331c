"""An output's distribution under each assumption about dependence."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from apportion.report.figures.canvas import (
    COLORS,
    MARGIN,
    MARKERS,
    TITLE_HEIGHT,
    Box,
    ReportFigure,
    name_rows,
    number_axis,
)
from apportion.report.figures.lettering import INK, QUIET, width
from apportion.report.findings import NUMBERS

_SCALES = ("spearman", "pearson", "kendall")


def by_scale(pairs: pd.DataFrame) -> ReportFigure:
    """`pairs` has each `pair`'s name, and a column for each scale that is defined."""
    whole = Box(0, 0, 7, 1.5 + 0.3 * max(len(pairs), 2))
    figure, area = ReportFigure.blank(whole.width, whole.height, dpi=150), whole.inset(2.2, 0.8, 0.3, 0.6)
    figure.heading(whole, "Correlations between inputs" if len(pairs) else "The inputs are independent")
    axes = figure.axes_in(area)
    axes.axvline(0, color="#999999", linewidth=0.8)
    entries: list[tuple[Artist, str]] = []
    for (scale, values), color, marker in zip(pairs.reindex(columns=_SCALES).items(), COLORS, MARKERS, strict=False):
        (marks,) = axes.plot(values, range(len(pairs)), marker, color=color, fillstyle="none")
        entries.append((marks, str(scale).capitalize()))
    axes.set_xlim(-1.05, 1.05)
    name_rows(axes, list(pairs["pair"]), room=1.9)
    figure.key(area.left, 0.5, entries, room=1, columns=len(entries))
    figure.name_axis(area, "correlation")
    return figure


_WIDTH, _BAR, _BELOW, _LABELS = 7.5, 0.25, 0.6, 2.6
_COLORS = {"input": COLORS[0], "pair": COLORS[1], "rest": "#BBBBBB"}


def terms(outputs: Mapping[str, tuple[pd.DataFrame, pd.DataFrame]]) -> ReportFigure:
    """For each output, from its largest terms and its totals: each term starts where the last one ended."""
    heights = [TITLE_HEIGHT + _BAR * (len(own) + 2) + _BELOW for own, _ in outputs.values()]
    figure = ReportFigure.blank(_WIDTH, sum(heights))
    for place, (name, (own, totals)) in enumerate(outputs.items()):
        box, verdict = Box(0, sum(heights[:place]), _WIDTH, heights[place]), str(totals["verdict"].iloc[0])
        figure.heading(box, name, {"holds": "ok", "fails": "the linearisation fails"}.get(verdict, verdict))
        labels = [*own["term"], "Linearised", "Simulated"]
        left = max(width(label, room=_LABELS) for label in labels) + MARGIN + 0.15
        area = box.inset(left, TITLE_HEIGHT, MARGIN + 0.1, _BELOW)
        axes = figure.axes_in(area)
        _bars(axes, own, totals)
        name_rows(axes, labels, _LABELS)
        figure.name_axis(area, "Variance, term by term (the line is a 95% interval)")
    return figure


def _bars(axes: Axes, own: pd.DataFrame, totals: pd.DataFrame) -> None:
    sizes, count = own["variance"].to_numpy(float), len(own)
    ends = np.cumsum(sizes)
    axes.use_sticky_edges = False
    axes.barh(range(count), sizes, 0.65, ends - sizes, color=[_COLORS[kind] for kind in own["kind"]])
    axes.vlines(ends, np.arange(count), np.arange(count) + 1, color=QUIET, linewidth=0.5)
    simulated = totals.loc["variance_simulated"]
    axes.barh(count, totals["estimate"]["variance_linearised"], 0.65, color=QUIET)
    if np.isfinite(simulated["estimate"]):
        axes.barh(count + 1, simulated["estimate"], 0.65, color=COLORS[2])
        axes.plot([simulated["low"], simulated["high"]], [count + 1] * 2, color=INK)
    axes.axvline(0, color=QUIET, linewidth=0.5)
    number_axis(axes.xaxis, 5)


_WIDE, _HEIGHT, _NAMES, _KEY_LINE = 9.0, 2.7, 1.8, 0.22
_DASHES: list[Literal["-", "--", "-.", ":"]] = ["-", "--", "-.", ":"]
_KEY_COLUMNS = 4


def scenarios(outputs: Sequence[str], names: Sequence[str], distribution: pd.DataFrame) -> ReportFigure:
    """A row for each output: the central ranges, and the distribution functions."""
    height = max(_HEIGHT, 1 + 0.22 * len(names))
    below = _KEY_LINE * -(-len(names) // _KEY_COLUMNS) + 0.15
    figure = ReportFigure.blank(_WIDE, height * len(outputs) + below)
    styles = [(COLORS[k % len(COLORS)], _DASHES[k % len(_DASHES)]) for k in range(len(names))]
    left = max(width(name, room=_NAMES) for name in names) + MARGIN + 0.15
    for place, output in enumerate(outputs):
        box = Box(0, place * height, _WIDE, height)
        figure.heading(box, output)
        first, second = box.split([1.1, 1])
        areas = first.inset(left, TITLE_HEIGHT, MARGIN, 0.55), second.inset(0.55, TITLE_HEIGHT, MARGIN + 0.1, 0.55)
        ranges, curves = map(figure.axes_in, areas)
        own = distribution[distribution["output"] == output]
        for row, (name, (color, dashes)) in enumerate(zip(names, styles, strict=True)):
            values = own[own["scenario"] == name].set_index("percentile")["value"]
            ranges.hlines([row, row], values[[2.5, 25.0]], values[[97.5, 75.0]], color=color, linewidth=[1.5, 7])
            ranges.plot(values[50.0], row, "o", color="white", markeredgecolor=color, markersize=5)
            curves.plot(values.to_numpy(), values.index / 100, color=color, linestyle=dashes)
        name_rows(ranges, names, _NAMES)
        curves.set_ylim(0, 1)
        curves.set_yticks([0, 0.5, 1], ["0", "50%", "100%"])
        for axes, area, caption in zip(
            (ranges, curves), areas, ("Median, central 50% and central 95%", "Distribution function"), strict=True
        ):
            number_axis(axes.xaxis, 6)
            figure.name_axis(area, caption)
    lines = [Line2D([], [], color=color, linestyle=dashes) for color, dashes in styles]
    figure.key(left, height * len(outputs), list(zip(lines, names, strict=True)), room=1.2, columns=_KEY_COLUMNS)
    return figure


_PANEL, _MOST_ACROSS, _KEY = 2.3, 3, 1.5


def along_ranges(leading: Mapping[str, Sequence[str]], lines: pd.DataFrame, measure: str) -> ReportFigure:
    """For each output, a panel for each doubtful pair, with a curve and its 95% band for each `leading` input."""
    pairs = list(lines.sort_values("scenario", kind="stable").query("scenario > 0")["pair"].unique())
    across = min(len(pairs), _MOST_ACROSS)
    height = TITLE_HEIGHT + _PANEL * -(-len(pairs) // across)
    figure = ReportFigure.blank(max(5.5, 2.9 * across + _KEY), height * len(leading))
    every = list(dict.fromkeys(name for inputs in leading.values() for name in inputs))
    for place, (output, inputs) in enumerate(leading.items()):
        styled = every if len(every) <= len(COLORS) else inputs  # an input keeps its colour, if there are enough
        box = Box(0, place * height, figure.get_figwidth() - _KEY, height)
        figure.heading(box, f"Output {output}: {measure}", "ok" if inputs else "no estimates")
        own, entries = lines[(lines["output"] == output) & lines["input"].isin(inputs)], {}
        for k, pair in enumerate(pairs if inputs else ()):
            row = Box(0, box.top + TITLE_HEIGHT + _PANEL * (k // across), box.width, _PANEL)
            area = row.split([1] * across)[k % across].inset(0.55, 0.05, 0.1, _BELOW)
            axes, curves = figure.axes_in(area), own[own["pair"] == pair]
            for name in inputs:
                color, marker = COLORS[styled.index(name)], MARKERS[styled.index(name)]
                x, value, low, high = curves.loc[curves["input"] == name, ["correlation", *NUMBERS]].to_numpy().T
                axes.fill_between(x, low, high, color=color, alpha=0.18, linewidth=0)
                (entries[name],) = axes.plot(x, value, color=color, marker=marker, markersize=3.5, linewidth=1.2)
            stated = curves.loc[curves["scenario"] == 0, "correlation"].iloc[0]
            entries["As stated"] = axes.axvline(stated, color=QUIET, linewidth=0.9, linestyle=":")
            axes.set_ylim(0, 1.05 * own["high"].max())
            number_axis(axes.xaxis, 4)
            number_axis(axes.yaxis, 4)
            figure.name_axis(area, f"Correlation of {pair}")
        figure.key(box.width, box.top + TITLE_HEIGHT, [(line, name) for name, line in entries.items()], room=_KEY - 0.5)
    return figure
