"""Figures from a result's details: the direction of effects, convergence, and the checks on sampler and emulator."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from apportion.arrays import Bools, Floats
from apportion.report.figures import lettering as letters
from apportion.report.figures.canvas import COLORS, MARGIN, MARKERS, TITLE_HEIGHT, Box, ReportFigure, number_axis
from apportion.report.figures.panels import MOST_LINES, axis_limits
from apportion.report.figures.sheet import NARROW, WIDE, Key, Panel, Request, Sheet
from apportion.report.findings import NUMBERS, Findings
from apportion.report.glossary import MEASURES
from apportion.report.views import Single
from apportion.wording import significant, with_unit

MOST_EFFECT_OUTPUTS = 6
MOST_EFFECT_INPUTS = 4
MOST_CONVERGENCE_OUTPUTS = 4
MOST_LEVELS = 12
TICK_INDENT = 0.9
AXIS_HEIGHT = 0.55


def effects(request: Request) -> Sheet:
    panels = []
    for output in request.featured("effects", MOST_EFFECT_OUTPUTS):
        table = request.findings.detail("effects", output)
        inputs = request.leading(output, table)[: min(request.top, MOST_EFFECT_INPUTS)]
        panels.append(EffectPanel(request.view(output), table[table["input"].isin(inputs)], inputs, request.findings))
    what = "The event's probability" if "event" in request.findings.outputs else "The output's mean"
    return Sheet(panels, caption=f"{what} at each value of an input, with 95% intervals.")


def convergence(request: Request) -> Sheet:
    outputs = request.featured("convergence", MOST_CONVERGENCE_OUTPUTS)
    tables = [request.findings.detail("convergence", output) for output in outputs]
    tables = [table[table["measure"] == table["measure"].iloc[0]] for table in tables]
    leading = [request.leading(*pair)[: min(request.top, MOST_LINES)] for pair in zip(outputs, tables, strict=True)]
    # An input keeps its colour from panel to panel, while there are colours enough.
    everyone = list(dict.fromkeys(name for inputs in leading for name in inputs))
    panels = [
        ConvergencePanel(
            request.view(output),
            table,
            {name: (everyone if len(everyone) <= len(COLORS) else inputs).index(name) for name in inputs},
            NARROW if len(outputs) == 1 else WIDE / 2,
        )
        for output, table, inputs in zip(outputs, tables, leading, strict=True)
    ]
    return Sheet(panels, caption="Estimates with 95% intervals.")


def held_out(request: Request) -> Sheet:
    outputs = request.featured("held_out", MOST_OUTPUTS, withheld=True)
    width = WIDE / MOST_OUTPUTS if len(outputs) > 1 else WIDE / 2
    panels = [HeldOutPanel(request.view(name), request.findings.detail("held_out", name), width) for name in outputs]
    return Sheet(panels, caption="Each run, predicted from the others, with a 95% interval.")


@dataclass(frozen=True)
class HeldOutPanel:
    view: Single
    table: pd.DataFrame
    width: float

    @property
    def height(self) -> float:
        return TITLE_HEIGHT + self.width - TICK_INDENT - MARGIN + AXIS_HEIGHT

    def draw(self, figure: ReportFigure, box: Box) -> None:
        figure.heading(box, self.view.title)
        area = box.inset(TICK_INDENT, TITLE_HEIGHT, MARGIN, AXIS_HEIGHT)
        axes = figure.axes_in(area)
        observed, estimate, low, high = self.table[["observed", *NUMBERS]].to_numpy(dtype=float).T
        ends = np.array([observed.min(), observed.max()]) + np.ptp(observed) * np.array([-0.1, 0.1])
        axes.plot(ends, ends, color="#777777", linewidth=0.8)
        for own, style in (((low <= observed) & (observed <= high), 0), ((observed < low) | (high < observed), 1)):
            axes.vlines(observed[own], low[own], high[own], color=COLORS[style], linewidth=1, alpha=0.5)
            axes.plot(observed[own], estimate[own].clip(*ends), MARKERS[style], color=COLORS[style], markersize=3)
        axes.set(xlim=ends, ylim=ends)
        number_axis(axes.xaxis, 4)
        number_axis(axes.yaxis, 4)
        axes.yaxis.label.set(**letters.lettering(with_unit("Predicted", self.view.unit), color=letters.QUIET))
        figure.name_axis(area, with_unit("Observed", self.view.unit))


@dataclass(frozen=True)
class EffectPanel:
    """An axes for each input, all on one scale of the output, so that a steeper curve is a larger effect."""

    view: Single
    table: pd.DataFrame
    inputs: list[str]
    findings: Findings
    height: float = TITLE_HEIGHT + 1.6 + AXIS_HEIGHT

    @property
    def width(self) -> float:
        return max(WIDE * len(self.inputs) / MOST_EFFECT_INPUTS, WIDE / 2)

    def draw(self, figure: ReportFigure, box: Box) -> None:
        figure.heading(box, self.view.title, self.view.warning)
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
                number_axis(axes.xaxis, 4)
            if finite.size and (span := np.ptp(finite)) > 0:
                axes.set_ylim(finite.min() - 0.05 * span, finite.max() + 0.05 * span)
            number_axis(axes.yaxis, 5)
            if name != self.inputs[0]:
                axes.set_yticks([])
            else:
                axes.yaxis.label.set(
                    **letters.lettering(
                        "Probability" if self.view.is_event else with_unit("Mean", self.view.unit),
                        room=1.9,
                        color=letters.QUIET,
                    )
                )
            figure.name_axis(cell.inset(0, 0, MARGIN + 0.1, 0), with_unit(name, self.findings.unit(name)))


@dataclass(frozen=True)
class ConvergencePanel:
    """A curve for each input in `styles`, which gives it a place in the palette."""

    view: Single
    table: pd.DataFrame
    styles: dict[str, int]
    width: float
    height: float = TITLE_HEIGHT + 2.0 + AXIS_HEIGHT

    def draw(self, figure: ReportFigure, box: Box) -> None:
        figure.heading(box, self.view.title, self.view.warning)
        room = max(letters.width(name, room=1.4) for name in self.styles)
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
        figure.key(area.left + area.width + 0.1, area.top, key, room=1.4)


def _name_levels(axes: Axes, x: Floats, labels: list[str], room: float) -> None:
    axes.set_xticks(x, labels=[""] * len(x))
    for place, label in zip(x, labels, strict=True):
        text = axes.text(place, -0.05, "", transform=axes.get_xaxis_transform(), ha="center", va="top")
        text.set(**letters.lettering(label, size=8, room=0.95 * room / len(x), color=letters.QUIET))


def _band(axes: Axes, x: Floats, values: Floats, style: int) -> Artist:
    axes.fill_between(x, values[1], values[2], color=COLORS[style], alpha=0.2, linewidth=0)
    return axes.plot(x, values[0], color=COLORS[style], marker=MARKERS[style], markersize=3, linewidth=1.4)[0]


MOST_OUTPUTS = 3
MOST_INPUTS = 6
MOST_MISSED = 0.05  # of an output's variance
BINS = 20
TAIL = 0.002  # the axes leave out this much at either end, so that one far row does not squeeze the rest
INSET = 0.05  # of a cell

# The draws' wider line shows from under the sampler's.
_SOURCES: dict[str, dict[str, Any]] = {
    "draws": {"color": COLORS[0], "linewidth": 2.4},
    "sampler": {"color": COLORS[1], "linewidth": 1.2},
    "swapped columns": {"color": "#777777", "linewidth": 1.2, "linestyle": "--"},
}


def fidelity(request: Request) -> Sheet:
    details = request.findings.details
    # A poor fit may be why an output is withheld, so those outputs are shown too.
    outputs = request.featured("fidelity_outputs", MOST_OUTPUTS, withheld=True, without=_poorly_predicted(request))
    width = WIDE / min(len(outputs), MOST_OUTPUTS) if len(outputs) > 1 else NARROW
    panels: list[Panel] = [
        DistributionPanel(request.view(name).title, request.findings.detail("fidelity_outputs", name), width)
        for name in outputs
    ]
    sources = set(details["fidelity_outputs"]["source"].unique()) if outputs else set()
    if "fidelity_rows" in details and len(rows := details["fidelity_rows"]) and rows.shape[1] > 1:
        panels.append(PairsPanel(rows.iloc[:, : MOST_INPUTS + 1], WIDE if len(outputs) > 1 else NARROW))
        sources |= set(rows.iloc[:, 0])
    key: Key = [(Line2D([], [], **style), name.capitalize()) for name, style in _SOURCES.items() if name in sources]
    caption = "Swapping columns between draws shows roughly what ignoring their dependence would do."
    return Sheet(panels, key, caption * ("swapped columns" in sources))


def _poorly_predicted(request: Request) -> set[str]:
    """The curves come through a surrogate, and would not show the distribution of an output that it misses."""
    summary = request.findings.outputs
    return set(summary["output"][summary["surrogate_error"] > MOST_MISSED]) if "surrogate_error" in summary else set()


@dataclass(frozen=True)
class DistributionPanel:
    """An output's cumulative distribution under each source of rows."""

    title: str
    table: pd.DataFrame
    width: float
    height: float = TITLE_HEIGHT + 2.1

    def draw(self, figure: ReportFigure, box: Box) -> None:
        figure.heading(box, self.title)
        axes = figure.axes_in(box.inset(0.65, TITLE_HEIGHT, MARGIN + 0.1, 0.4))
        for source, style in _SOURCES.items():
            curve = self.table[self.table["source"] == source].sort_values("probability")
            x, y = curve[["quantile", "probability"]].to_numpy(dtype=float).T
            axes.plot(x, y, **style)
        # Swapped columns can spread an output so far that the other two curves would be one vertical line.
        own = self.table.loc[self.table["source"] == "draws", "quantile"]
        if 0 < (span := own.max() - own.min()) < np.inf:
            left, right = axes.get_xlim()
            axes.set_xlim(max(left, own.min() - span), min(right, own.max() + span))
        axes.set(ylim=(0, 1), yticks=[0, 0.5, 1])
        axes.yaxis.label.set(**letters.lettering("Cumulative probability", color=letters.QUIET))
        number_axis(axes.xaxis, 4)


@dataclass(frozen=True)
class PairsPanel:
    """A matrix with the marginals on its diagonal, the draws below it, and generated rows above it.

    A pair's two cells have the same inputs on the same axes, so a good sampler makes them look alike. All the cells lie
    in one Axes, which draws many times faster than one for each.
    """

    table: pd.DataFrame
    width: float

    @property
    def side(self) -> float:
        return min(1.7 * (self.table.shape[1] - 1), 7.2, self.width - 2 * MARGIN)

    @property
    def height(self) -> float:
        return TITLE_HEIGHT + self.side + 0.35

    def draw(self, figure: ReportFigure, box: Box) -> None:
        names, source = list(self.table.columns[1:]), self.table.iloc[:, 0].to_numpy()
        values = self.table.iloc[:, 1:].to_numpy(dtype=float)
        low, high = np.nanquantile(values, [TAIL, 1 - TAIL], axis=0)
        unit = (values - low) / np.where(high > low, high - low, 1.0)
        size = len(names)

        figure.heading(box, "Inputs")
        axes = figure.axes_in(Box(box.left + MARGIN, box.top + TITLE_HEIGHT, self.side, self.side))
        axes.set(xlim=(0, size), ylim=(0, size))
        axes.set_axis_off()
        rules = [ends for k in range(size + 1) for ends in ([(k, 0), (k, size)], [(0, k), (size, k)])]
        axes.add_collection(LineCollection(rules, colors="#CCCCCC", linewidths=0.6, clip_on=False))
        for name in ("draws", "sampler"):
            self._scatter(axes, unit[source == name], name)
        for k, name in enumerate(names):
            self._marginal(axes, unit[:, k], {name: source == name for name in ("draws", "sampler")}, k, size)
            room = 0.92 * self.side / size
            axes.text(k + 0.5, size - k - 0.04, "", ha="center", va="top").set(**letters.lettering(name, room=room))
            span = letters.lettering(_span(low[k], high[k]), size=7, room=room, color=letters.QUIET)
            axes.text(k + 0.5, size - k - 0.04 - 0.16 * size / self.side, "", ha="center", va="top").set(**span)
        if size > 1:
            note = "A pair's draws and its generated rows face each other across the diagonal."
            figure.write(box.left + MARGIN, box.top + TITLE_HEIGHT + self.side + 0.1, note, size=8, color=letters.QUIET)

    def _scatter(self, axes: Axes, unit: Floats, source: str) -> None:
        size = unit.shape[1]
        inside = np.where((unit >= 0) & (unit <= 1), INSET + (1 - 2 * INSET) * unit, np.nan)
        across, up = np.triu_indices(size, 1)
        column, row = (across, up) if source == "draws" else (up, across)
        x, y = column + inside[:, across], size - 1 - row + inside[:, up]
        color = _SOURCES[source]["color"]
        axes.plot(x.ravel(), y.ravel(), "o", color=color, markersize=1.6, markeredgewidth=0, alpha=0.5)

    def _marginal(self, axes: Axes, unit: Floats, sources: dict[str, Bools], k: int, size: int) -> None:
        edges = np.linspace(0, 1, BINS + 1)
        shares = {name: np.histogram(unit[rows], edges)[0] / max(rows.sum(), 1) for name, rows in sources.items()}
        tallest = max(share.max() for share in shares.values()) or 1.0
        x = k + INSET + (1 - 2 * INSET) * edges.repeat(2)
        for name, share in shares.items():
            y = size - 1 - k + INSET + 0.6 * np.pad(share.repeat(2), 1) / tallest
            axes.plot(x, y, **_SOURCES[name])


def _span(low: float, high: float) -> str:
    """With digits enough to tell the two ends apart."""
    digits = next((n for n in range(2, 9) if significant(low, n) != significant(high, n)), 2)
    return f"{significant(low, digits)} to {significant(high, digits)}"
