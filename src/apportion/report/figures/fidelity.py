"""The draws against the rows that a learned distribution generates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from apportion.arrays import Bools, Floats
from apportion.report.figures import lettering as letters
from apportion.report.figures.canvas import COLORS, MARGIN, TITLE_HEIGHT, Box, ReportFigure, number_axis
from apportion.report.figures.sheet import NARROW, WIDE, Key, Panel, Request, Sheet
from apportion.report.wording import significant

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
        DistributionPanel(name, request.findings.detail("fidelity_outputs", name), width) for name in outputs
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

    output: str
    table: pd.DataFrame
    width: float
    height: float = TITLE_HEIGHT + 2.1

    def draw(self, figure: ReportFigure, box: Box) -> None:
        figure.heading(box, f"Output {self.output}")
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
