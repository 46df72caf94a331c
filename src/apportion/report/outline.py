"""What the report on a table of indices says."""

import numpy as np

from apportion.report.findings import Findings
from apportion.report.glossary import MEASURES
from apportion.report.grid import Grid
from apportion.report.interpretation import FIXING_CAUTION, interpret
from apportion.report.sections import Outline, Row, Section, Table
from apportion.report.series_interpretation import interpret_series
from apportion.report.views import Series, Single, arrange
from apportion.report.wording import count, decimal, inert, listing

MOST_ROWS = 12
UNTRUSTED_NUMBERS = "These numbers were withheld and are shown on request. Do not rely on them."


def outline(title: str, findings: Findings, *, withheld: bool = False) -> Outline:
    views = arrange(findings, withheld=withheld)
    sections: list[Section] = []
    for view in views:
        cautioned = any(FIXING_CAUTION in section.sentences for section in sections)
        sections.append(_section(view, findings, cautioned))
    grid, outputs = views[0].grid, list(findings.outputs["output"])
    return Outline(
        title,
        sections,
        findings,
        key=_key(grid, findings.threshold) if any(section.table for section in sections) else [],
        facts={
            f"{kind} ({len(names):,})": listing(names, most)
            for kind, names, most in (("Inputs", grid.inputs, 500), ("Outputs", outputs, 30))
            if names
        },
        sampler=findings.sampler,
    )


def remainder(grid: Grid, hidden: list[int]) -> str:
    """What to say of the inputs that a table or a panel has no room for."""
    if not hidden:
        return ""
    largest = np.fmax.reduce(grid.numbers[0][:, hidden], axis=None, initial=np.nan)
    return f"{count(len(hidden), 'more input')}, with no estimate above {decimal(largest)}"


def _section(view: Single | Series, findings: Findings, cautioned: bool) -> Section:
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
    return Section(title, [s for s in sentences if not (cautioned and s == FIXING_CAUTION)], table, status)


def _table(view: Single, threshold: float) -> Table:
    grid = view.grid
    ranking = grid.ranking(threshold)
    influential = grid.influential(threshold) if view.status == "ok" else []
    rows = [
        Row(inert(grid.inputs[i]), i in influential, [_cell(*numbers) for numbers in grid.numbers[:, 0, i].T])
        for i in ranking[:MOST_ROWS]
    ]
    return Table("Input", [MEASURES[name].label for name in grid.measures], rows, remainder(grid, ranking[MOST_ROWS:]))


def _cell(estimate: float, low: float, high: float) -> tuple[str, str]:
    return decimal(estimate), "" if np.isnan([low, high]).all() else f"[{decimal(low)}, {decimal(high)}]"


def _key(grid: Grid, threshold: float) -> list[str]:
    return [
        f"Brackets hold 95% intervals. * Influential: a variance index above {threshold:g}.",
        *(f"{MEASURES[name].label}: {MEASURES[name].meaning}." for name in grid.measures),
    ]
