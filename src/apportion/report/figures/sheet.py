"""Panels placed in one figure, under one key."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Protocol

import pandas as pd
from matplotlib.artist import Artist

from apportion.report.figures import lettering as letters
from apportion.report.figures.canvas import LINE_HEIGHT, MARGIN, Box, ReportFigure
from apportion.report.findings import Findings
from apportion.report.tables import locate
from apportion.report.views import Series, Single, Viewer

NARROW, WIDE = 7.0, 10.0
DPI = 120
KEY_ROOM = 2.0
FEW = 3  # elements of arrays in a figure that has a panel for each

Key = list[tuple[Artist, str]]


@dataclass(frozen=True)
class Request:
    """What to draw. See `Result.plot`."""

    findings: Findings
    outputs: Sequence[str] | None = None
    measures: Sequence[str] | None = None
    top: int = 12
    withheld: bool = False

    @cached_property
    def _viewer(self) -> Viewer:
        return Viewer(self.findings, withheld=self.withheld)

    @cached_property
    def views(self) -> list[Single | Series]:
        return self._viewer.arrange(self.outputs)

    def view(self, output: str) -> Single:
        return self._viewer.single(self._viewer.grid.outputs.index(output))

    def whole(self) -> Series:
        """All the outputs that were asked for, in no order."""
        return self._viewer.unordered(self._viewer.rows(self.outputs))

    def featured(self, detail: str, most: int, *, withheld: bool = False, without: Collection[str] = ()) -> list[str]:
        """The outputs to draw from a table of `details`: those asked for, or else about `most`, spread evenly."""
        names, summary = self._viewer.grid.outputs, self.findings.outputs
        if self.outputs is not None:
            summary = summary.iloc[locate(self.outputs, names, "output")]
        if detail not in self.findings.details:
            return []
        usable = summary["status"].isin(["ok", "withheld"] if withheld or self.withheld else ["ok"])
        recorded = set(self.findings.details[detail]["output"].unique()).difference(without)
        found = [name for name in summary.loc[usable, "output"] if name in recorded]
        named = [name for name in found if name in (self.outputs or ())]
        # Outputs that stand alone come first. Those of a series or a variable get whatever room is left.
        alone = {name for v in self.views if isinstance(v, Single) or not v.variable for name in v.grid.outputs}
        kept = named + _spread([name for name in found if name in alone and name not in named], most)
        return kept + _spread(
            [name for name in found if name not in alone and name not in named], min(most - len(kept), FEW)
        )

    def leading(self, output: str, table: pd.DataFrame) -> list[str]:
        """The inputs that `table` names, in the order of their rank for `output`."""
        grid = self.view(output).grid
        places = {name: place for place, name in enumerate(grid.names(grid.ranking(self.findings.threshold)))}
        return sorted(table["input"].unique(), key=lambda name: places.get(name, len(places)))


class Panel(Protocol):
    @property
    def width(self) -> float: ...

    @property
    def height(self) -> float: ...

    def draw(self, figure: ReportFigure, box: Box) -> None: ...


@dataclass(frozen=True)
class Sheet:
    """A figure that is planned and not yet drawn. Without panels, the result has nothing to show in it."""

    panels: Sequence[Panel]
    key: Sequence[tuple[Artist, str]] = ()
    caption: str = ""

    def draw(self) -> ReportFigure:
        width = max(min(sum(panel.width for panel in self.panels), WIDE), *(panel.width for panel in self.panels))
        ends = accumulate(letters.width(label, room=KEY_ROOM) + 0.5 for _, label in self.key)
        key_rows = int(max(ends) // (width - 2 * MARGIN)) + 1 if self.key else 0
        boxes = _place(self.panels, width, 0.1 * bool(key_rows) + 0.2 * key_rows)
        bottom = max(box.top + box.height for box in boxes)

        figure = ReportFigure.blank(width, bottom + LINE_HEIGHT * bool(self.caption) + 0.1, DPI)
        if self.key:
            figure.key(MARGIN, 0.12, list(self.key), room=KEY_ROOM, columns=-(-len(self.key) // key_rows))
        for panel, box in zip(self.panels, boxes, strict=True):
            panel.draw(figure, box)
        if self.caption:
            figure.write(MARGIN, bottom + 0.03, self.caption, size=8, color=letters.QUIET, room=width - 2 * MARGIN)
        return figure


def _spread(names: list[str], most: int) -> list[str]:
    """From the middles of equal parts, since the ends of a series are seldom typical."""
    count = max(min(most, len(names)), 0)
    return [names[int((k + 0.5) * len(names) / count)] for k in range(count)]


def _place(panels: Sequence[Panel], width: float, top: float) -> list[Box]:
    """Fill rows from left to right."""
    boxes: list[Box] = []
    left = 0.0
    for panel in panels:
        if left + panel.width > width + 1e-9:
            left, top = 0.0, max(box.top + box.height for box in boxes)
        boxes.append(Box(left, top, panel.width, panel.height))
        left += panel.width
    return boxes
