"""Laying a report out: as plain text, as HTML that needs no other file, and as the files of an output folder."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup, escape
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from apportion.report.glossary import cited_in
from apportion.report.sections import Exhibit, Outline, Reportable, Section, Table
from apportion.report.tables import to_csv
from apportion.storage import write_atomically
from apportion.wording import inert, shorten

DEFAULT_WIDTH = 80
NARROWEST = 40
LONG_NAME = 30
LONG_CELL = 44
GAP = "  "
_CONSOLE = Console()  # wrapping needs one; nothing is printed to it


def render(result: Reportable, *, withheld: bool = False, width: int | None = None) -> str:
    """The tables and their interpretation, in lines of at most `width` columns: 80 by default, and at least 40.

    The text holds no control characters. Print it as it is, since names may look like markup.
    """
    width = max(DEFAULT_WIDTH if width is None else width, NARROWEST)
    report = result.outline(withheld)
    blocks = [
        block for section in filter(None, [report.answer, *report.sections]) for block in _section(section, width)
    ]
    blocks.append([line for entry in report.key for line in _wrap(entry, width)])
    if report.provenance.notes:
        blocks.append(["Notes", *_bullets(report.provenance.notes, width)])
    blocks.append(_wrap(report.footer, width))
    return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks if block)


def _section(section: Section, width: int) -> Iterator[list[str]]:
    title = _wrap(section.title if section.status == "ok" else f"{section.title} ({section.status})", width)
    heading = [*title, "=" * max(map(cell_len, title))]
    table = section.layout
    first, *rest = [*(_table(table, width) if table else []), _bullets(section.sentences, width)]
    yield heading + first
    yield from rest


def _table(table: Table, width: int) -> list[list[str]]:
    """The table with every interval if that fits, with margins in their place if that does, or else in blocks."""
    headings = {place: row.name for place, row in enumerate(table.rows, 1) if not row.cells}
    table = replace(table, rows=[row for row in table.rows if row.cells])
    columns = [_column([label], [row.cells[k] for row in table.rows]) for k, label in enumerate(table.labels)]
    room = width - max((cell_len(column[0]) for column in columns), default=0) - len(GAP) - len("* ")
    names = _names(table, room)
    blocks = [names]
    for column in columns:
        if blocks[-1] is not names and cell_len(blocks[-1][0] + GAP + column[0]) > width:
            blocks.append(names)
        blocks[-1] = [line + GAP + cell for line, cell in zip(blocks[-1], column, strict=True)]
    if len(blocks) > 1 and table.margins:
        compact = (_compact(table, names, intervals) for intervals in (1, 0))
        blocks = next(([lines] for lines in compact if cell_len(lines[0]) <= width), blocks)
    for block in blocks:
        block[:] = filter(str.strip, block)
        for place, heading in headings.items():
            block.insert(place, f"  {shorten(heading, width - 2, cell_len)}")
    if table.remainder:
        blocks[-1] += [f"  {line}" for line in _wrap(f"and {table.remainder}", width - 2)]
    return blocks


def _compact(table: Table, names: list[str], intervals: int) -> list[str]:
    """The first `intervals` columns keep theirs. Under each of the others stands its margin."""
    columns = [_aligned(["", *names, "  95% within"])]
    for k, (label, margin) in enumerate(zip(table.labels, table.margins, strict=True)):
        heading = ["", *label.replace("independent", "indep.").split(" ", 1)][-2:]
        cells = [row.cells[k] if k < intervals else (row.cells[k][0], "") for row in table.rows]
        columns.append(_column(heading, [*cells, ("" if k < intervals else margin, "")]))
    return [GAP.join(parts) for parts in zip(*columns, strict=True)]


def _names(table: Table, room: int) -> list[str]:
    short = [shorten(row.name, min(room, LONG_NAME), cell_len) for row in table.rows]
    if len(set(short)) < len(short):
        short = [shorten(row.name, room, cell_len) for row in table.rows]
    marks = ["*" if row.influential else " " for row in table.rows]
    return _aligned([f"  {table.corner}", *(f"{mark} {name}" for mark, name in zip(marks, short, strict=True))])


def _column(heading: list[str], cells: list[tuple[str, str]]) -> list[str]:
    """Numbers are set to the right, and words to the left."""
    numeric = all(re.fullmatch(r"[-±\d,.e+]*|-?inf", value) for value, _ in cells)
    digits = max(len(value) for value, _ in cells) if numeric else 0
    lines = [f"{shorten(value, LONG_CELL, cell_len):>{digits}} {interval}".rstrip() for value, interval in cells]
    return _aligned([*(shorten(line, LONG_CELL, cell_len) for line in heading), *lines])


def _aligned(lines: list[str]) -> list[str]:
    widest = max(map(cell_len, lines))
    return [line + " " * (widest - cell_len(line)) for line in lines]


def _bullets(sentences: Sequence[str], width: int) -> list[str]:
    return [
        f"{'  ' if number else '- '}{line}"
        for sentence in sentences
        for number, line in enumerate(_wrap(sentence, width - 2))
    ]


def _wrap(text: str, width: int) -> list[str]:
    # Unlike textwrap, Rich knows that some characters are two columns wide.
    return [line.plain.rstrip() for line in Text(inert(text)).wrap(_CONSOLE, width)]


def fragment(outline: Outline) -> str:
    """The tables and their interpretation, for a notebook."""
    return _templates().get_template("fragment.html").render(report=outline)


def page(outline: Outline, figures: Sequence[tuple[Exhibit, bytes]]) -> str:
    """A whole page: the findings, then each exhibit with its PNG embedded, then the audit trail."""
    embedded = [(exhibit, base64.b64encode(png).decode()) for exhibit, png in figures]
    references = cited_in(outline.provenance.method)
    return _templates().get_template("page.html").render(report=outline, figures=embedded, references=references)


def _with_code(note: str) -> Markup:
    """Notes and methods put names between backticks, as error messages do."""
    return Markup(re.sub(r"(?<![^ (])`([^`]+)`(?![^ .,:;)])", r"<code>\1</code>", str(escape(inert(note)))))


@cache
def _templates() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined  # which printing text does not need

    environment = Environment(
        loader=PackageLoader("apportion.report"),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else inert(str(value)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["with_code"] = _with_code
    return environment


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
        write_atomically(folder / "report.html", page(outline, drawn).encode())
