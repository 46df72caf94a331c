"""The usual figures of a probabilistic decision analysis."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from apportion.methods.decisions.options import PRICE, at_price
from apportion.report.figures.canvas import COLORS, MARGIN, TITLE_HEIGHT, Box, ReportFigure, name_rows, number_axis
from apportion.report.figures.lettering import INK, QUIET, lettering, width

_WIDTH, _CURVES_HEIGHT, _BAR, _BELOW, _NAMES, _KEY_LINE = 7.0, 3.1, 0.25, 0.6, 2.4, 0.2
_MOST_CURVES, _MOST_OPTIONS = 5, 6
_DASHES: list[Any] = ["-", (0, (5, 2)), (0, (6, 2, 1, 2)), (0, (1, 1.3)), (0, (3, 1, 1, 1, 1, 1)), (0, (9, 2))]
_KINDS = {"Input (EVPPI)": COLORS[0], "Set of inputs (EVPPI)": COLORS[5], "Study (EVSI)": COLORS[1]}
_FRONTIER = "#D5D5D5"
_VISIBLE = 0.005  # of the EVPI

Entries = list[tuple[Artist, str]]


@dataclass(frozen=True)
class _Panel:
    title: str
    height: float
    draw: Callable[[ReportFigure, Box], None]


def draw(values: pd.DataFrame, threshold: float | None, sets: Collection[str], kind: str, top: int) -> ReportFigure:
    curved = threshold is not None and values[PRICE].nunique() > 1
    panels = {
        "acceptability": _acceptability(values, threshold) if curved else _chances(values, threshold),
        "curves": _curves(values, threshold, sets, top) if curved else None,
        "values": _bars(values, threshold, sets, top),
    }
    shown = [panel for name, panel in panels.items() if panel is not None and kind in ("summary", name)]
    lines = [shown[:2], shown[2:]] if len(shown) == 3 else [[panel] for panel in shown]
    heights = [max(panel.height for panel in line) for line in lines]
    figure = ReportFigure.blank(_WIDTH * (1.4 if len(shown) == 3 else 1), sum(heights), dpi=150)
    for place, line in enumerate(lines):
        boxes = Box(0, sum(heights[:place]), figure.get_figwidth(), heights[place]).split([1] * len(line))
        for panel, box in zip(line, boxes, strict=True):
            figure.heading(box, f"{'ABC'[shown.index(panel)]}  " * (len(shown) > 1) + panel.title)
            panel.draw(figure, box)
    return figure


def _wide(values: pd.DataFrame, measure: str, part: str = "estimate") -> pd.DataFrame:
    """A row for each price, and a column for each option, input, set or study."""
    rows = values[values["measure"] == measure]
    names = rows["output"] + rows["input"]
    return rows.assign(name=names).pivot(index=PRICE, columns="name", values=part)[names.unique()]


def _price_axes(figure: ReportFigure, box: Box, amounts: pd.Index, threshold: float | None, label: str) -> Axes:
    area = Box(
        box.left + 0.85, box.top + TITLE_HEIGHT + 0.15, box.width - 0.85 - 2 * MARGIN, _CURVES_HEIGHT - 0.55 - _BELOW
    )
    axes = figure.axes_in(area)
    axes.set_xlim(amounts[0], amounts[-1])
    axes.axvline(threshold or 0, color=QUIET, linewidth=0.6, zorder=0)
    mark = axes.annotate(
        "", (threshold or 0, 1), (0, 2), xycoords=axes.get_xaxis_transform(), textcoords="offset points"
    )
    mark.set(ha="center", va="bottom", **lettering("threshold", size=8, color=QUIET))
    number_axis(axes.xaxis, 5)
    figure.name_axis(area, "Willingness to pay for a unit of effect")
    axes.yaxis.label.set(**lettering(label, color=QUIET))
    return axes


def _key(figure: ReportFigure, box: Box, entries: Entries) -> None:
    figure.key(box.left + 0.85, box.top + _CURVES_HEIGHT, entries, room=(box.width - 1) / 2 - 0.6, columns=2)


def _keyed_height(entries: int) -> float:
    return _CURVES_HEIGHT + _KEY_LINE * -(-entries // 2) + 0.1


def _acceptability(values: pd.DataFrame, threshold: float | None) -> _Panel:
    chances, benefits = _wide(values, "acceptability"), _wide(values, "net_benefit")
    best = benefits.idxmax(axis=1)
    ranked = (chances.max() + chances.columns.isin(best)).nlargest(_MOST_OPTIONS).index
    names = [name for name in chances if name in ranked]

    def drawn(figure: ReportFigure, box: Box) -> None:
        axes = _price_axes(figure, box, chances.index, threshold, "Probability of being the best")
        entries: Entries = []
        for name, color, dashes in zip(names, COLORS, _DASHES, strict=False):
            entries.append((axes.plot(chances[name], color=color, linestyle=dashes, clip_on=False)[0], str(name)))
        amounts, heights = _frontier(chances, benefits)
        (line,) = axes.plot(amounts, heights, color=_FRONTIER, linewidth=6, solid_capstyle="butt", zorder=1)
        axes.set_ylim(-0.02, 1.02)
        axes.set_yticks(np.linspace(0, 1, 5), ["0", "0.25", "0.5", "0.75", "1"])
        _key(figure, box, [*entries, (line, "Frontier (best mean)")])

    return _Panel("Acceptability curves and frontier", _keyed_height(len(names) + 1), drawn)


def _frontier(chances: pd.DataFrame, benefits: pd.DataFrame) -> tuple[list[float], list[float]]:
    """The best option's curve, broken exactly where the best changes. Mean net benefits are linear in the price."""
    amounts, heights, best = benefits.index.to_numpy(), chances.to_numpy(), benefits.to_numpy().argmax(axis=1)
    points = [(amounts[0], heights[0, best[0]])]
    for k in range(1, len(amounts)):
        if (old := best[k - 1]) != (new := best[k]):
            leads = (benefits.iloc[k - 1 : k + 1, new] - benefits.iloc[k - 1 : k + 1, old]).to_numpy()
            change = np.interp(0, leads, amounts[k - 1 : k + 1])
            before, after = (np.interp(change, amounts, heights[:, option]) for option in (old, new))
            points += [(change, before), (change, np.nan), (change, after)]
        points.append((amounts[k], heights[k, new]))
    return [x for x, _ in points], [y for _, y in points]


def _curves(values: pd.DataFrame, threshold: float | None, sets: Collection[str], top: int) -> _Panel:
    evpi, peaks = _wide(values, "evpi")[""], _wide(values, "evppi").max()
    names = list(peaks[peaks > _VISIBLE * evpi.max()].nlargest(min(top, _MOST_CURVES)).index)

    def drawn(figure: ReportFigure, box: Box) -> None:
        axes = _price_axes(figure, box, evpi.index, threshold, "Value for each decision")
        entries: Entries = []
        for name, color, dashes in zip(["", *names], [INK, *COLORS], _DASHES, strict=False):
            middle, low, high = (
                _wide(values, "evppi" if name else "evpi", part)[name] for part in ("estimate", "low", "high")
            )
            axes.fill_between(evpi.index, low, high, color=color, alpha=0.15, linewidth=0)
            label = f"{name} (set)" if name in sets else name or "All inputs (EVPI)"
            entries.append((axes.plot(middle, color=color, linestyle=dashes)[0], label))
        axes.set_ylim(0, None if evpi.any() else 1)
        number_axis(axes.yaxis, 5)
        _key(figure, box, entries)

    return _Panel("EVPI and EVPPI", _keyed_height(len(names) + 1), drawn)


def _bar_axes(figure: ReportFigure, box: Box, rows: pd.DataFrame, colors: Any, label: str, above: float = 0) -> Axes:
    left = max((width(name, room=_NAMES) for name in rows.index), default=0) + MARGIN + 0.15
    area = box.inset(left, TITLE_HEIGHT + above, 2 * MARGIN, _BELOW)
    axes = figure.axes_in(area)
    axes.barh(range(len(rows)), rows["estimate"], 0.65, color=colors)
    axes.hlines(range(len(rows)), rows["low"], rows["high"], color=INK, linewidth=1.1)
    name_rows(axes, list(rows.index), _NAMES)
    number_axis(axes.xaxis, 6)
    figure.name_axis(area, label)
    return axes


def _chances(values: pd.DataFrame, threshold: float | None) -> _Panel:
    order = at_price(values, "incremental_net_benefit", threshold)["estimate"].nlargest(2 * _MOST_OPTIONS).index
    rows = at_price(values, "acceptability", threshold).loc[order]

    def drawn(figure: ReportFigure, box: Box) -> None:
        _bar_axes(figure, box, rows, COLORS[2], "Probability of being the best").set_xlim(0, 1)

    return _Panel("Options, from the highest expected net benefit", TITLE_HEIGHT + _BAR * len(rows) + _BELOW, drawn)


def _bars(values: pd.DataFrame, threshold: float | None, sets: Collection[str], top: int) -> _Panel:
    evpi, evppi, evsi = (at_price(values, measure, threshold) for measure in ("evpi", "evppi", "evsi"))
    whole = evpi["estimate"].item()
    singles = evppi.drop(list(sets))
    groups = singles[singles["estimate"] > _VISIBLE * whole], evppi.loc[list(sets)], evsi
    kinds = {kind: own.nlargest(top, "estimate") for kind, own in zip(_KINDS, groups, strict=True) if len(own)}
    rows = pd.concat([evpi.set_axis(["All inputs (EVPI)"]), *kinds.values()])
    colors = ["#999999", *(_KINDS[kind] for kind, own in kinds.items() for _ in own.index)]
    hidden = len(singles) - len(kinds.get(next(iter(_KINDS)), ()))

    def drawn(figure: ReportFigure, box: Box) -> None:
        label = "Value for each decision" + f" ({hidden:,} of the inputs, worth less, not shown)" * bool(hidden)
        axes = _bar_axes(figure, box, rows, colors, label, above=0.3)
        axes.set_xlim(0, 1.03 * rows["high"].max() or 1)
        entries: Entries = [(Patch(color=_KINDS[kind]), kind) for kind in kinds]
        entries.append((Line2D([], [], color=INK, linewidth=1.1), "95% interval"))
        figure.key(box.left + MARGIN, box.top + TITLE_HEIGHT + 0.03, entries, room=2, columns=len(entries))

    price = "" if threshold is None else f" at a willingness to pay of {threshold:,.12g}"
    return _Panel(f"Value of information{price}", TITLE_HEIGHT + 0.3 + _BAR * len(rows) + _BELOW, drawn)
