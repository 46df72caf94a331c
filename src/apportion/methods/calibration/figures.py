"""Observations against a posterior predictive distribution."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from apportion.report.figures.canvas import COLORS, MARGIN, TITLE_HEIGHT, Box, ReportFigure, number_axis
from apportion.report.figures.lettering import INK

MOST_PANELS = 12
_PANEL_HEIGHT, _KEY_HEIGHT = 3.3, 0.4
_OUTER, _INNER = 0.16, 0.35
_MARKS = {"no": ("o", "observed"), "below": ("v", "at most"), "above": ("^", "at least")}


def predictive_figure(predictive: pd.DataFrame, status: str) -> ReportFigure:
    """A panel for each of the first 12 observed outputs."""
    groups = list(predictive.groupby("output", sort=False))[:MOST_PANELS]
    across = min(len(groups), 2)
    width, height = 6.6 if across == 1 else 4.8, _PANEL_HEIGHT * -(-len(groups) // across)
    figure = ReportFigure.blank(width * across, height + _KEY_HEIGHT)
    for place, (name, rows) in enumerate(groups):
        box = Box(place % across * width, place // across * _PANEL_HEIGHT, width, _PANEL_HEIGHT)
        area = box.inset(0.8, TITLE_HEIGHT, MARGIN, 0.5)
        figure.heading(box, str(name), status)
        figure.name_axis(area, "time" if rows["time"].notna().all() else "observation")
        _draw(figure.axes_in(area), rows)
    marks = [mark for kind, mark in _MARKS.items() if (predictive["censored"] == kind).any()]
    entries = [
        *((Line2D([], [], marker=marker, color=INK, linestyle="", markersize=4), words) for marker, words in marks),
        (Patch(color=COLORS[0], alpha=_OUTER + _INNER, linewidth=0), "model, 95%"),
        (Patch(color=COLORS[0], alpha=_OUTER, linewidth=0), "new observation, 95%"),
    ]
    figure.key(0.8, height + 0.08, list(entries), room=2.0, columns=len(entries))
    return figure


def _draw(axes: Axes, rows: pd.DataFrame) -> None:
    rows = rows.sort_values("time", kind="stable")
    timed = rows["time"].nunique() > 1
    x = rows["time"].to_numpy() if rows["time"].notna().all() else np.arange(1, len(rows) + 1)
    for low, high, alpha in (("low", "high", _OUTER), ("fitted_low", "fitted_high", _INNER)):
        if timed:
            axes.fill_between(x, rows[low], rows[high], color=COLORS[0], alpha=alpha, linewidth=0)
        else:
            axes.vlines(x, rows[low], rows[high], color=COLORS[0], alpha=alpha, linewidth=min(10, 200 / len(x)))
    axes.plot(x, rows["fitted"], "-" if timed else "_", color=COLORS[0], linewidth=1.3)
    for kind, (marker, _) in _MARKS.items():
        own = (rows["censored"] == kind).to_numpy()
        axes.plot(x[own], rows["observed"][own], marker, color=INK, markersize=4)
    number_axis(axes.xaxis, 6)
    if rows["time"].isna().all():
        axes.set(xlim=(0.5, len(x) + 0.5), xticks=x[:: -(-len(x) // 8)])
    least, most = rows["observed"].min(), rows["observed"].max()
    if rows["likelihood"].iloc[0] != "normal" and 0 < 20 * least < most:
        axes.set_yscale("log")
        axes.set_ylim(bottom=max(axes.get_ylim()[0], least / 100))
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        number_axis(axes.yaxis, 5)
