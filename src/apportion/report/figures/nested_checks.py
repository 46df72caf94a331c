"""Whether a nested simulation has settled in M and in K, and how its populations differ."""

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from apportion.report.figures.canvas import MARGIN, TITLE_HEIGHT, Box, ReportFigure
from apportion.report.figures.lettering import QUIET
from apportion.report.figures.nested import ROW_HEIGHT, UNCERTAINTY, VARIABILITY, WIDTH, blank, label_axes

_MOST_POINTS = 2_000


def checks(name: str, convergence: pd.DataFrame, conditional: pd.DataFrame) -> ReportFigure:
    figure, width = blank(ROW_HEIGHT + 0.45), WIDTH / 3
    figure.heading(Box(0, 0, WIDTH, ROW_HEIGHT), name)
    panels = [
        figure.axes_in(Box(place * width, 0, width, ROW_HEIGHT).inset(0.85, TITLE_HEIGHT + 0.1, MARGIN, 0.5))
        for place in range(3)
    ]
    uncertainty = convergence[convergence["measure"] == "variance_uncertainty"]
    for axes, varied, label in zip(panels, ["outer", "inner"], ["Populations (M)", "Individuals (K)"], strict=False):
        rows = uncertainty[uncertainty["varied"] == varied]
        axes.vlines(rows[varied], rows["low"], rows["high"], color=UNCERTAINTY)
        axes.plot(rows[varied], rows["estimate"], color=UNCERTAINTY, marker="o", markersize=4)
        if varied == "inner":
            axes.plot(rows[varied], rows["uncorrected"], color=QUIET, linestyle=":", marker="x", markersize=4)
        axes.axhline(0, color=QUIET, linewidth=0.5)
        axes.set_xscale("log")
        axes.set_xticks(rows[varied], [f"{size:,}" if size < 1e4 else f"{size / 1e3:.0f}k" for size in rows[varied]])
        axes.minorticks_off()
        label_axes(axes, label, "Variance from uncertainty")
    sets = conditional.iloc[:: -(-len(conditional) // _MOST_POINTS)]
    panels[2].plot(sets["mean"], np.sqrt(sets["variance"]), ".", color=VARIABILITY, markersize=3, alpha=0.4)
    panels[2].locator_params(axis="x", nbins=4)
    label_axes(panels[2], "Mean of a population", "SD within it")
    estimate = Line2D([], [], color=UNCERTAINTY, marker="o", markersize=4)
    raw = Line2D([], [], color=QUIET, linestyle=":", marker="x", markersize=4)
    entries = [(estimate, "Estimate, with its 95% interval"), (raw, "Variance of the means, with inner noise left in")]
    figure.key(0.85, ROW_HEIGHT + 0.1, list(entries), room=3.5, columns=2)
    return figure
