"""The files of an output folder that are meant for people."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from apportion.files import write_atomically
from apportion.report import html
from apportion.report.sections import Exhibit, Outline
from apportion.report.tables import to_csv


def write_reports(folder: Path, table: pd.DataFrame, outline: Outline, exhibits: Iterable[Exhibit]) -> None:
    """Write indices.csv, the first exhibit as indices.png, and report.html. If drawing fails, the text is kept."""
    write_atomically(folder / "indices.csv", to_csv(table).encode())
    # An earlier study's figure must not pass for this one's.
    with suppress(OSError):
        (folder / "indices.png").unlink()
    drawn: list[tuple[Exhibit, bytes]] = []
    try:
        from apportion.report.figures.canvas import to_png

        for exhibit in exhibits:
            drawn.append((exhibit, to_png(exhibit.draw())))
            if len(drawn) == 1:
                write_atomically(folder / "indices.png", drawn[0][1])
    finally:
        write_atomically(folder / "report.html", html.page(outline, drawn).encode())
