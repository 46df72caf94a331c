"""Panels placed in one figure, under one key."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Protocol

import numpy as np
import pandas as pd
from matplotlib.artist import Artist

from apportion.report.figures import lettering as letters
from apportion.report.figures.canvas import LINE_HEIGHT, MARGIN, Box, ReportFigure
from apportion.report.findings import Findings
from apportion.report.tables import Grid, locate, to_grid
from apportion.report.views import Series, Single, arrange

NARROW, WIDE = 7.0, 10.0
DPI = 120
KEY_ROOM = 2.0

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
    def views(self) -> list[Single | Series]:
        return arrange(self.findings, withheld=self.withheld, outputs=self.outputs)

    @cached_property
    def _grid(self) -> Grid:
        return to_grid(self.findings, withheld=self.withheld)

    def status(self, output: str) -> str:
        return self.findings.outputs["status"].iloc[self._grid.outputs.index(output)]

    def featured(self, detail: str, most: int, *, withheld: bool = False, without: Collection[str] = ()) -> list[str]:
        """The outputs to draw from a table of `details`: those asked for, or else `most` that are spread evenly."""
        names, summary = self._grid.outputs, self.findings.outputs
        if self.outputs is not None:
            summary = summary.iloc[locate(self.outputs, names, "output")]
        if detail not in self.findings.details:
            return []
        usable = summary["status"].isin(["ok", "withheld"] if withheld or self.withheld else ["ok"])
        recorded = set(self.findings.details[detail]["output"].unique()).difference(without)
        found = [name for name in summary.loc[usable, "output"] if name in recorded]
        if self.outputs is None and len(found) > most:
            return [found[k] for k in np.linspace(0, len(found) - 1, most).round().astype(int)]
        return found

    def leading(self, output: str, table: pd.DataFrame) -> list[str]:
        """The inputs that `table` names, in the order of their rank for `output`."""
        grid = self._grid.select([self._grid.outputs.index(output)])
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
