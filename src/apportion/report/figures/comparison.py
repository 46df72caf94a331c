"""An output's distribution under each assumption about dependence."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd
from matplotlib.lines import Line2D

from apportion.report.figures.canvas import COLORS, MARGIN, TITLE_HEIGHT, Box, ReportFigure, name_rows, number_axis
from apportion.report.figures.lettering import width

_WIDTH, _HEIGHT, _LABELS, _KEY_LINE = 9.0, 2.7, 1.8, 0.22
_DASHES: list[Literal["-", "--", "-.", ":"]] = ["-", "--", "-.", ":"]
_KEY_COLUMNS = 4


def scenarios(outputs: Sequence[str], names: Sequence[str], distribution: pd.DataFrame) -> ReportFigure:
    """A row for each output: the central ranges, and the distribution functions."""
    height = max(_HEIGHT, 1 + 0.22 * len(names))
    below = _KEY_LINE * -(-len(names) // _KEY_COLUMNS) + 0.15
    figure = ReportFigure.blank(_WIDTH, height * len(outputs) + below)
    styles = [(COLORS[k % len(COLORS)], _DASHES[k % len(_DASHES)]) for k in range(len(names))]
    left = max(width(name, room=_LABELS) for name in names) + MARGIN + 0.15
    for place, output in enumerate(outputs):
        box = Box(0, place * height, _WIDTH, height)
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
        name_rows(ranges, names, _LABELS)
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
