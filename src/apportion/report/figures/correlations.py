"""The correlations of pairs of inputs, on each scale."""

import pandas as pd
from matplotlib.artist import Artist

from apportion.report.figures.canvas import COLORS, MARKERS, Box, ReportFigure, name_rows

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
