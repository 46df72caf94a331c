"""The terms of a linearised variance, their sum, and the simulated variance."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from apportion.report.figures.canvas import COLORS, MARGIN, TITLE_HEIGHT, Box, ReportFigure, name_rows, number_axis
from apportion.report.figures.lettering import INK, QUIET, width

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
