"""The prediction in its own units: as a row for each output, or as a fan along a series."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from apportion.arrays import Floats
from apportion.report.figures.canvas import Box, ReportFigure, number_axis
from apportion.report.figures.sheet import Key
from apportion.report.views import View
from apportion.wording import with_unit

RANGE_HEIGHT = 0.26
# Grey, since colours stand for inputs and measures.
SLATE, _INNER, _OUTER = "#2F3E4E", "#94A3B3", "#D5DCE4"
_MEDIAN: dict[str, Any] = {"color": SLATE, "linewidth": 1.5}
_MEAN: dict[str, Any] = {"color": SLATE, "marker": "o", "markersize": 3.5, "markerfacecolor": "white", "linewidth": 0}
_MOST_MEANS = 25


def has_ranges(summary: pd.DataFrame) -> bool:
    return bool(np.isfinite(_outer(summary)).any())


def range_key(summary: pd.DataFrame) -> Key:
    mean = (Line2D([], [], **_MEAN), "Mean")
    if summary["median"].isna().all():
        return [mean, (Patch(color=_OUTER), "Mean \N{PLUS-MINUS SIGN} SD")] if has_ranges(summary) else []
    bands = [(Patch(color=_INNER), "50% range"), (Patch(color=_OUTER), "95% range")]
    return [mean, (Line2D([], [], **_MEDIAN), "Median"), *bands]


def limits(summary: pd.DataFrame) -> tuple[float, float]:
    """They hold the ranges, which a heavy tail's mean may lie far outside."""
    low, high = float(np.nanmin(ends := _outer(summary))), float(np.nanmax(ends))
    margin = 0.05 * (high - low or abs(high) or 1.0)
    return 0.0 if 0 <= low < 5 * margin else low - margin, high + margin


def draw_ranges(figure: ReportFigure, box: Box, view: View, summary: pd.DataFrame) -> Axes:
    """A row for each output, from the top down."""
    axes, rows = figure.axes_in(box), np.arange(len(summary))
    for (low, high), color in ((_outer(summary), _OUTER), (_columns(summary, "quartile"), _INNER)):
        axes.hlines(rows, low, high, color=color, linewidth=min(44 * box.height / len(rows), 11), capstyle="butt")
    axes.vlines(summary["median"], rows - 0.32, rows + 0.32, **_MEDIAN)
    axes.plot(summary["mean"], rows, **_MEAN)
    axes.set(xlim=limits(summary), ylim=(len(rows) - 0.5, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    number_axis(axes.xaxis, min(int(box.width / 0.6), 7))
    figure.name_axis(box, with_unit(view.variable, view.unit))
    return axes


def draw_fan(axes: Axes, x: Floats, summary: pd.DataFrame) -> None:
    axes.fill_between(x, *_outer(summary), color=_OUTER, linewidth=0)
    axes.fill_between(x, *_columns(summary, "quartile"), color=_INNER, linewidth=0)
    axes.plot(x, summary["median"], **_MEDIAN)
    axes.plot(x, summary["mean"], markevery=-(-len(x) // _MOST_MEANS), **_MEAN)


def _columns(summary: pd.DataFrame, kind: str) -> Floats:
    return summary[[f"{kind}_low", f"{kind}_high"]].to_numpy(float).T


def _outer(summary: pd.DataFrame) -> Floats:
    """The 95% range. A result that has none has its mean and SD, which only an "ok" output can be trusted for."""
    if summary["median"].notna().any():
        return _columns(summary, "range")
    mean, sd = summary[["mean", "sd"]].where(summary["status"] != "withheld").to_numpy(float).T
    return np.array([mean - sd, mean + sd])
