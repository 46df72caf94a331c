"""Choosing a study's panels and placing them in one figure."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from apportion.errors import InputError
from apportion.report.figures.canvas import MARGIN, Box, ReportFigure
from apportion.report.figures.lettering import QUIET
from apportion.report.figures.panels import LINE_HEIGHT, IndexPanel, MessagePanel, measure_style, share_limits
from apportion.report.figures.series_panel import MOST_LINES, SeriesPanel
from apportion.report.findings import Findings
from apportion.report.glossary import MEASURES
from apportion.report.tables import locate
from apportion.report.views import Series, Single, arrange

Panel = IndexPanel | MessagePanel | SeriesPanel

NARROW, WIDE = 7.0, 10.0
DPI = 120


def plot(
    findings: Findings,
    *,
    outputs: Sequence[str] | None = None,
    measures: Sequence[str] | None = None,
    top: int = 12,
    withheld: bool = False,
) -> ReportFigure:
    """A panel for each view of the outputs. See `Result.plot`."""
    if top < 1:
        raise InputError(f"`top` is the number of inputs to draw, so it must be at least 1, not {top}.")
    views = arrange(findings, withheld=withheld, outputs=outputs)
    available = views[0].grid.measures
    chosen = available if measures is None else [available[k] for k in locate(measures, available, "measure")]

    singles = [view for view in views if isinstance(view, Single) and view.grid.has_numbers().any()]
    series = [view for view in views if isinstance(view, Series) and view.grid.has_numbers().any()]
    width = WIDE if series or len(singles) > 1 else NARROW
    single_width = width / 2 if len(singles) > 1 else width
    numbers = [np.append(view.grid.numbers, view.grid.unexplained) for view in singles]
    limits = share_limits(np.concatenate([[0.0], *numbers]), max(1.2 * min(findings.threshold, 1.0), 0.1))

    panels: list[Panel] = [IndexPanel(view, chosen, findings.threshold, top, limits, single_width) for view in singles]
    if series:
        featured = _featured(series, chosen[0], min(top, MOST_LINES))
        panels += [SeriesPanel(view, chosen[0], featured, width) for view in series]
    panels += [_message(view, width) for view in views if not view.grid.has_numbers().any()]

    key = _key(chosen, findings.threshold) if singles else []
    key_columns = len(key) if width == WIDE or len(key) <= 4 else -(-len(key) // 2)
    key_height = 0.1 + 0.2 * -(-len(key) // key_columns) if key else 0.0
    boxes = _place(panels, width, key_height)
    bottom = max(box.top + box.height for box in boxes)
    caption = _caption(findings.given_success) if singles or series else ""

    height = bottom + (LINE_HEIGHT + 0.1 if caption else 0.0)
    figure = ReportFigure(figsize=(width, height), dpi=DPI, facecolor="white")
    figure.set_layout_engine("none")
    if key:
        figure.key(MARGIN, 0.12, key, room=2.0, columns=key_columns)
    for panel, box in zip(panels, boxes, strict=True):
        panel.draw(figure, box)
    if caption:
        figure.write(MARGIN, bottom, caption, size=8, color=QUIET)
    return figure


def _featured(series: list[Series], measure: str, most: int) -> list[int]:
    """The inputs that reach the largest values in any series. They keep their colours from panel to panel."""
    estimates = np.concatenate([view.grid.measure(measure).estimate for view in series])
    return np.argsort(-np.fmax.reduce(estimates, initial=-np.inf), kind="stable")[:most].tolist()


def _message(view: Single | Series, width: float) -> MessagePanel:
    if isinstance(view, Single):
        return MessagePanel(view.title, view.status, view.reason, width)
    reasons = Counter(view.reasons)
    reason = ("" if len(reasons) == 1 else "Among the reasons: ") + reasons.most_common(1)[0][0]
    return MessagePanel(view.title, " or ".join(sorted(set(view.statuses))), reason, width)


def _key(measures: list[str], threshold: float) -> list[tuple[Artist, str]]:
    return [
        *((Line2D([], [], **measure_style(name)), MEASURES[name].label) for name in measures),
        (Line2D([], [], color=QUIET, linewidth=0.8, linestyle=":"), f"Threshold {threshold:g}"),
    ]


def _caption(given_success: bool) -> str:
    return f"Sensitivity indices with 95% intervals{', given that the model succeeds' if given_success else ''}."


def _place(panels: list[Panel], width: float, top: float) -> list[Box]:
    """Fill rows from left to right."""
    boxes: list[Box] = []
    left = 0.0
    for panel in panels:
        if left + panel.width > width:
            left, top = 0.0, max(box.top + box.height for box in boxes)
        boxes.append(Box(left, top, panel.width, panel.height))
        left += panel.width
    return boxes
