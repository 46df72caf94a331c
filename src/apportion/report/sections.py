"""What any report says, before it is laid out as text or HTML."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from apportion.names import count_of
from apportion.report.findings import NUMBERS, Provenance
from apportion.wording import full_stop, inert, significant

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PLAIN_ROWS = 40


@dataclass(frozen=True)
class Row:
    """A name, and for each column a value and its interval, which may be empty. With no cells, it heads those below."""

    name: str
    influential: bool
    cells: list[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    """Formatted rows, free of control characters.

    Attributes:
        corner: heads the names.
        remainder: counts the rows that were left out.
        margins: for each column, a "±" that covers all its intervals, and stands in for them where room is short.
    """

    corner: str
    labels: list[str]
    rows: list[Row]
    remainder: str = ""
    margins: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    """A part of a report. Its text may hold users' names as they are.

    Attributes:
        title: the heading.
        sentences: the findings, each a full sentence.
        table: shown under its own column names and without its index; the first column names the rows. Floats get four
            significant digits, and the columns `low` and `high` go in brackets beside the column before them.
        status: anything but "ok" is shown beside the title, as a warning.
    """

    title: str
    sentences: Sequence[str]
    table: pd.DataFrame | Table | None = None
    status: str = "ok"

    @property
    def layout(self) -> Table | None:
        return _plain_table(self.table) if isinstance(self.table, pd.DataFrame) else self.table


@dataclass(frozen=True)
class Exhibit:
    """A figure of report.html, which is drawn only when the page is written."""

    title: str
    caption: str
    draw: Callable[[], "Figure"]


@dataclass(frozen=True)
class Outline:
    """A whole report.

    Attributes:
        key: how to read the tables.
        facts: further entries of the audit trail, by name.
        sampler: where conditional draws came from, if anywhere.
        answer: comes before the sections, and on a page the first figure comes with it.
    """

    title: str
    sections: Sequence[Section]
    provenance: Provenance
    key: Sequence[str] = ()
    facts: dict[str, str] = field(default_factory=dict)
    sampler: str = ""
    answer: Section | None = None

    @property
    def cost(self) -> str:
        runs, failed = self.provenance.runs, self.provenance.failed_runs
        made = count_of(runs, "model run") if runs else "No model runs"
        return f"{made}, of which {failed:,} failed" if failed else made

    @property
    def footer(self) -> str:
        seed = self.provenance.seed
        parts = [self.cost, f"Seed {seed}" * (seed is not None), f"Sampler: {self.sampler}" * bool(self.sampler)]
        return " ".join(full_stop(part) for part in parts if part)


class Reportable(Protocol):
    def outline(self, withheld: bool = False) -> Outline: ...


def _plain_table(frame: pd.DataFrame) -> Table | None:
    if frame.empty:
        return None
    labels = [inert(str(label)) for label in frame.columns]
    texts = [[_plain(value) for value in column.iloc[:MOST_PLAIN_ROWS]] for _, column in frame.items()]
    limits = [k for k in range(2, len(labels) - 1) if labels[k : k + 2] == NUMBERS[1:]]
    shown = [k for k in range(1, len(labels)) if k not in limits and k - 1 not in limits]

    def cell(row: int, k: int) -> tuple[str, str]:
        interval = f"[{texts[k + 1][row]}, {texts[k + 2][row]}]" if k + 1 in limits else ""
        return texts[k][row], "" if interval == "[-, -]" else interval

    rows = [Row(name, False, [cell(row, k) for k in shown]) for row, name in enumerate(texts[0])]
    hidden = len(frame) - len(rows)
    return Table(labels[0], [labels[k] for k in shown], rows, count_of(hidden, "more row") if hidden else "")


def _plain(value: Any) -> str:
    if pd.isna(value):
        return "-"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return significant(float(value), 4) if isinstance(value, float | np.floating) else inert(str(value))
