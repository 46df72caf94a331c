"""What a report says, before it is laid out as text or HTML. Every string in here is free of control characters."""

from dataclasses import dataclass

import numpy as np

from apportion.report.findings import Findings
from apportion.report.glossary import MEASURES
from apportion.report.grid import Grid
from apportion.report.interpretation import FIXING_CAUTION, interpret
from apportion.report.series_interpretation import interpret_series
from apportion.report.views import Series, Single, arrange
from apportion.report.wording import count, decimal, full_stop, inert

MOST_ROWS = 12
UNTRUSTED_NUMBERS = "These numbers were withheld and are shown on request. Do not rely on them."


@dataclass(frozen=True)
class Row:
    """An input, with the estimate and the interval of each measure."""

    name: str
    influential: bool
    cells: list[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    labels: list[str]
    rows: list[Row]
    remainder: str


@dataclass(frozen=True)
class Section:
    title: str
    status: str
    table: Table | None
    sentences: list[str]


@dataclass(frozen=True)
class Outline:
    """A whole report. `key` says how to read the tables, and is empty if there is none."""

    sections: list[Section]
    key: list[str]
    notes: list[str]
    provenance: str
    versions: str


def outline(findings: Findings, *, withheld: bool = False) -> Outline:
    views = arrange(findings, withheld=withheld)
    sections = [_section(view, findings) for view in views]
    for section in [section for section in sections if FIXING_CAUTION in section.sentences][1:]:
        section.sentences.remove(FIXING_CAUTION)
    failed = f", of which {findings.failed_runs:,} failed" if findings.failed_runs else ""
    sampler = full_stop(f"Sampler: {findings.sampler}")
    return Outline(
        sections=sections,
        key=_key(views[0].grid, findings.threshold) if any(section.table for section in sections) else [],
        notes=[inert(note) for note in findings.notes],
        provenance=inert(f"{count(findings.runs, 'model run')}{failed}. Seed {findings.seed}. {sampler}"),
        versions=inert(", ".join(f"{name} {version}" for name, version in findings.versions.items())),
    )


def remainder(grid: Grid, hidden: list[int]) -> str:
    """What to say of the inputs that a table or a panel has no room for."""
    if not hidden:
        return ""
    largest = np.fmax.reduce(grid.numbers[0][:, hidden], axis=None, initial=np.nan)
    return f"{count(len(hidden), 'more input')}, with no estimate above {decimal(largest)}"


def _section(view: Single | Series, findings: Findings) -> Section:
    if isinstance(view, Series):
        title, status, table = view.title, "ok", None
        sentences = interpret_series(view, findings)
        if view.grid.has_numbers()[np.array(view.statuses) == "withheld"].any():
            sentences.append("The withheld numbers are in the full table and the figure. Do not rely on them.")
    else:
        title, status = view.title, view.status
        table = _table(view, findings.threshold) if view.grid.has_numbers().any() else None
        sentences = interpret(view, findings)
        if table and status == "withheld":
            sentences.insert(0, UNTRUSTED_NUMBERS)
    return Section(inert(title), status, table, [inert(sentence) for sentence in sentences])


def _table(view: Single, threshold: float) -> Table:
    grid = view.grid
    ranking = grid.ranking(threshold)
    influential = grid.influential(threshold) if view.status == "ok" else []
    rows = [
        Row(inert(grid.inputs[i]), i in influential, [_cell(*numbers) for numbers in grid.numbers[:, 0, i].T])
        for i in ranking[:MOST_ROWS]
    ]
    return Table([MEASURES[name].label for name in grid.measures], rows, remainder(grid, ranking[MOST_ROWS:]))


def _cell(estimate: float, low: float, high: float) -> tuple[str, str]:
    return decimal(estimate), "" if np.isnan([low, high]).all() else f"[{decimal(low)}, {decimal(high)}]"


def _key(grid: Grid, threshold: float) -> list[str]:
    return [
        f"Brackets hold 95% intervals. * Influential: a variance index above {threshold:g}.",
        *(f"{MEASURES[name].label}: {MEASURES[name].meaning}." for name in grid.measures),
    ]
