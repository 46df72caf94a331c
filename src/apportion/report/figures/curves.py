"""Curves with their bands: an output's mean along its leading inputs, and estimates as the rows grow."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from apportion.arrays import Floats
from apportion.report.figures import lettering as letters
from apportion.report.figures.canvas import COLORS, MARGIN, MARKERS, TITLE_HEIGHT, Box, ReportFigure, number_axis
from apportion.report.figures.panels import axis_limits
from apportion.report.figures.series_panel import MOST_LINES
from apportion.report.figures.sheet import NARROW, WIDE, Request, Sheet
from apportion.report.findings import NUMBERS
from apportion.report.glossary import MEASURES

MOST_EFFECT_OUTPUTS = 3
MOST_EFFECT_INPUTS = 4
MOST_CONVERGENCE_OUTPUTS = 4
MOST_LEVELS = 12
TICK_INDENT = 0.75
AXIS_HEIGHT = 0.55


def effects(request: Request) -> Sheet:
    panels = []
    for output in request.featured("effects", MOST_EFFECT_OUTPUTS):
        table = request.findings.detail("effects", output)
        inputs = request.leading(output, table)[: min(request.top, MOST_EFFECT_INPUTS)]
        panels.append(EffectPanel(output, request.status(output), table[table["input"].isin(inputs)], inputs))
    return Sheet(panels, caption="The output's mean at each value of an input, with 95% intervals.")


def convergence(request: Request) -> Sheet:
    outputs = request.featured("convergence", MOST_CONVERGENCE_OUTPUTS)
    tables = [request.findings.detail("convergence", output) for output in outputs]
    tables = [table[table["measure"] == table["measure"].iloc[0]] for table in tables]
    leading = [request.leading(*pair)[: min(request.top, MOST_LINES)] for pair in zip(outputs, tables, strict=True)]
    # An input keeps its colour from panel to panel, while there are colours enough.
    everyone = list(dict.fromkeys(name for inputs in leading for name in inputs))
    panels = [
        ConvergencePanel(
            output,
            request.status(output),
            table,
            {name: (everyone if len(everyone) <= len(COLORS) else inputs).index(name) for name in inputs},
            NARROW if len(outputs) == 1 else WIDE / 2,
        )
        for output, table, inputs in zip(outputs, tables, leading, strict=True)
    ]
    return Sheet(panels, caption="Estimates with 95% intervals.")


@dataclass(frozen=True)
class EffectPanel:
    """An axes for each input, all on one scale of the output, so that a steeper curve is a larger effect."""

    output: str
    status: str
    table: pd.DataFrame
    inputs: list[str]
    height: float = TITLE_HEIGHT + 1.6 + AXIS_HEIGHT

    @property
    def width(self) -> float:
        return max(WIDE * len(self.inputs) / MOST_EFFECT_INPUTS, WIDE / 2)

    def draw(self, figure: ReportFigure, box: Box) -> None:
        figure.heading(box, f"Output {self.output}", self.status)
        area = box.inset(TICK_INDENT, TITLE_HEIGHT, 0.0, AXIS_HEIGHT)
        numbers = self.table[["mean", "low", "high"]].to_numpy(dtype=float)
        finite = numbers[np.isfinite(numbers)]
        for name, cell in zip(self.inputs, area.split([1.0] * len(self.inputs)), strict=True):
            axes = figure.axes_in(cell.inset(0, 0, MARGIN + 0.1, 0))
            curve = self.table[self.table["input"] == name].sort_values("x")
            x, values = curve["x"].to_numpy(dtype=float), curve[["mean", "low", "high"]].to_numpy(dtype=float).T
            if len(x) <= MOST_LEVELS and (x % 1 == 0).all():
                # Levels may have no order, so a line between them would invent a trend.
                axes.vlines(x, values[1], values[2], color=COLORS[0], linewidth=1.4)
                axes.plot(x, values[0], "o", color=COLORS[0], markersize=4)
                axes.set_xlim(x[0] - 0.5, x[-1] + 0.5)
                axes.locator_params(axis="x", integer=True, nbins=4)
                if "label" in curve and curve["label"].notna().all():
                    _name_levels(axes, x, curve["label"].astype(str).tolist(), cell.width - MARGIN - 0.1)
            else:
                _band(axes, x, values, 0)
                number_axis(axes.xaxis, 3)
            if finite.size and (span := np.ptp(finite)) > 0:
                axes.set_ylim(finite.min() - 0.05 * span, finite.max() + 0.05 * span)
            number_axis(axes.yaxis, 4)
            if name != self.inputs[0]:
                axes.set_yticks([])
            figure.name_axis(cell.inset(0, 0, MARGIN + 0.1, 0), name)


@dataclass(frozen=True)
class ConvergencePanel:
    """A curve for each input in `styles`, which gives it a place in the palette."""

    output: str
    status: str
    table: pd.DataFrame
    styles: dict[str, int]
    width: float
    height: float = TITLE_HEIGHT + 2.0 + AXIS_HEIGHT

    def draw(self, figure: ReportFigure, box: Box) -> None:
        figure.heading(box, f"Output {self.output}", self.status)
        room = max(letters.width(name, room=1.1) for name in self.styles)
        area = box.inset(TICK_INDENT, TITLE_HEIGHT, room + 0.6, AXIS_HEIGHT)
        axes, measure = figure.axes_in(area), MEASURES[self.table["measure"].iloc[0]]
        shown = self.table[self.table["input"].isin(list(self.styles))].sort_values("runs")
        axes.set_ylim(axis_limits(shown[NUMBERS].to_numpy(dtype=float).ravel(), measure.scale))
        key = []
        for name, style in self.styles.items():
            curve = shown[shown["input"] == name]
            values = curve[NUMBERS].to_numpy(dtype=float).T.clip(*axes.get_ylim())
            key.append((_band(axes, curve["runs"].to_numpy(dtype=float), values, style), name))
        axes.set_xlim(left=0)
        number_axis(axes.xaxis, 4)
        number_axis(axes.yaxis, 5)
        axes.yaxis.label.set(**letters.lettering(measure.label, color=letters.QUIET))
        figure.name_axis(area, "Rows used")
        figure.key(area.left + area.width + 0.1, area.top, key, room=1.1)


def _name_levels(axes: Axes, x: Floats, labels: list[str], room: float) -> None:
    axes.set_xticks(x, labels=[""] * len(x))
    for place, label in zip(x, labels, strict=True):
        text = axes.text(place, -0.05, "", transform=axes.get_xaxis_transform(), ha="center", va="top")
        text.set(**letters.lettering(label, size=8, room=0.95 * room / len(x), color=letters.QUIET))


def _band(axes: Axes, x: Floats, values: Floats, style: int) -> Artist:
    axes.fill_between(x, values[1], values[2], color=COLORS[style], alpha=0.2, linewidth=0)
    return axes.plot(x, values[0], color=COLORS[style], marker=MARKERS[style], markersize=3, linewidth=1.4)[0]
