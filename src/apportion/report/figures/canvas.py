"""A figure that is laid out in inches, which is several times quicker than a layout engine, and its house style."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, MaxNLocator

from apportion.report.figures.lettering import QUIET, SIZE, lettering, width

# Okabe and Ito's palette, without its yellow. Markers or dashes repeat what colour says.
COLORS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000"]
MARKERS = ["o", "s", "D", "^", "v", "P", "X"]
WARNING = "#B34700"
MARGIN = 0.2
TITLE_HEIGHT = 0.38
TITLE_SIZE = 11.0
LINE_HEIGHT = 0.18


@dataclass(frozen=True)
class Box:
    """A rectangle in inches, measured from the top left of the figure."""

    left: float
    top: float
    width: float
    height: float

    def inset(self, left: float, top: float, right: float, bottom: float) -> "Box":
        return Box(self.left + left, self.top + top, self.width - left - right, self.height - top - bottom)

    def split(self, weights: Sequence[float]) -> list["Box"]:
        """Side by side, with widths in proportion to `weights`."""
        unit = self.width / sum(weights)
        return [
            Box(self.left + unit * sum(weights[:k]), self.top, unit * w, self.height) for k, w in enumerate(weights)
        ]


class _WholeNumbers(Formatter):
    """Each tick carries its whole value, with no offset or power of ten at the end of the axis to overlook."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:.6g}"

    def format_ticks(self, values: list[float]) -> list[str]:
        step = abs(values[1] - values[0]) if len(values) > 1 else 0.0
        exact = [0.0 if abs(value) < 1e-6 * step else float(f"{value:.12g}") for value in values]
        if 1e-3 <= max(map(abs, exact), default=0.0) < 1e6:
            return [f"{value:,.12g}" for value in exact]
        return [np.format_float_scientific(value, trim="-", exp_digits=1) if value else "0" for value in exact]


def number_axis(axis: Axis, intervals: int) -> None:
    """Few ticks, at round numbers. Ticks are most of what a figure costs to draw."""
    axis.set_major_locator(MaxNLocator(intervals, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(_WholeNumbers())


def name_rows(axes: Axes, names: Sequence[str], room: float) -> None:
    """Label the rows 0, 1, ... from the top down."""
    axes.set_yticks(range(len(names)), [""] * len(names))
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
    for row, name in enumerate(names):
        label = axes.annotate("", (0, row), (-6, 0), xycoords=axes.get_yaxis_transform(), textcoords="offset points")
        label.set(ha="right", va="center", **lettering(name, room=room))


def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi="figure", pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


class ReportFigure(Figure):
    """A Matplotlib figure that a notebook displays without pyplot."""

    @classmethod
    def blank(cls, width: float, height: float, dpi: int = 130) -> "ReportFigure":
        """White and with no layout engine, whatever the user's Matplotlib settings."""
        figure = cls(figsize=(width, height), dpi=dpi, facecolor="white")
        figure.set_layout_engine("none")
        return figure

    def png(self) -> bytes:
        return to_png(self)

    def _repr_png_(self) -> bytes:
        return self.png()

    def fractions(self, left: float, top: float) -> tuple[float, float]:
        return left / self.get_figwidth(), 1 - top / self.get_figheight()

    def write(self, left: float, top: float, text: str, **style: Any) -> None:
        self.text(*self.fractions(left, top), "", va="top").set(**lettering(text, **style))

    def heading(self, box: Box, title: str, status: str = "ok") -> None:
        room = box.width - 2 * MARGIN
        if status != "ok":
            short = lettering(title, size=TITLE_SIZE, room=room - width(status, size=TITLE_SIZE) - 0.2)["text"]
            title = f"{short} ({status})"
        color = {} if status == "ok" else {"color": WARNING}
        self.write(box.left + MARGIN, box.top + 0.1, title, size=TITLE_SIZE, room=room, **color)

    def name_axis(self, area: Box, name: str) -> None:
        """Centre `name` under the ticks of the axes in `area`."""
        label = self.text(*self.fractions(area.left + area.width / 2, area.top + area.height + 0.27), "")
        label.set(ha="center", va="top", **lettering(name, room=area.width + MARGIN, color=QUIET))

    def axes_in(self, box: Box) -> Axes:
        left, bottom = self.fractions(box.left, box.top + box.height)
        right, top = self.fractions(box.left + box.width, box.top)
        axes = self.add_axes((left, bottom, right - left, top - bottom), facecolor="white")
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color("#999999")
        axes.tick_params(labelsize=SIZE - 0.5, labelcolor=QUIET, color="#999999", length=3)
        axes.grid(False)
        return axes

    def key(self, left: float, top: float, entries: list[tuple[Artist, str]], room: float, columns: int = 1) -> None:
        """A legend. Its labels are set afterwards, because Matplotlib drops those that start with an underscore."""
        legend = self.legend(
            [handle for handle, _ in entries],
            ["-"] * len(entries),
            loc="upper left",
            bbox_to_anchor=self.fractions(left, top),
            ncols=columns,
            frameon=False,
            fontsize=SIZE,
            borderpad=0,
            borderaxespad=0,
            handletextpad=0.5,
            columnspacing=1.4,
        )
        for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
            text.set(**lettering(label, room=room))
