"""A figure that is laid out in inches, which is several times quicker than a layout engine, and its house style."""

import io
from dataclasses import dataclass
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from apportion.report.figures.lettering import QUIET, SIZE, lettering

# Okabe and Ito's palette, without its yellow. Markers or dashes repeat what colour says.
COLORS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000"]
MARKERS = ["o", "s", "D", "^", "v", "P", "X"]
WARNING = "#B34700"
MARGIN = 0.2
TITLE_HEIGHT = 0.38
TITLE_SIZE = 11.0


@dataclass(frozen=True)
class Box:
    """A rectangle in inches, measured from the top left of the figure."""

    left: float
    top: float
    width: float
    height: float

    def inset(self, left: float, top: float, right: float, bottom: float) -> "Box":
        return Box(self.left + left, self.top + top, self.width - left - right, self.height - top - bottom)


def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi="figure", pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


class ReportFigure(Figure):
    """A Matplotlib figure that a notebook displays without pyplot."""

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
        text, color = (title, {}) if status == "ok" else (f"{title} ({status})", {"color": WARNING})
        self.write(box.left + MARGIN, box.top + 0.1, text, size=TITLE_SIZE, room=room, **color)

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
