"""What the report on a table of indices says."""

import math

import numpy as np

from apportion.arrays import Floats
from apportion.names import count_of
from apportion.report.findings import Findings
from apportion.report.glossary import MEASURES
from apportion.report.grid import Grid
from apportion.report.interpretation import FIXING_CAUTION, interpret
from apportion.report.sections import Outline, Row, Section, Table
from apportion.report.series_interpretation import interpret_series
from apportion.report.views import Series, Single, arrange
from apportion.report.wording import inert, listing, tabled

MOST_ROWS = 12
UNTRUSTED_NUMBERS = "Withheld estimates are shown on request. Do not rely on them."


def outline(title: str, findings: Findings, *, withheld: bool = False) -> Outline:
    views = arrange(findings, withheld=withheld)
    sections: list[Section] = []
    for view in views:
        cautioned = any(FIXING_CAUTION in section.sentences for section in sections)
        sections.append(_section(view, findings, cautioned, withheld))
    grid, outputs = views[-1].grid, list(findings.outputs["output"])
    tabled_grids = [view.grid for view, section in zip(views, sections, strict=True) if section.table]
    return Outline(
        title,
        sections,
        findings,
        key=_key(tabled_grids, findings.threshold) if tabled_grids else [],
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
    shares = [name for name in grid.shown if MEASURES[name].is_variance_index]
    largest = np.fmax.reduce([grid.sizes(name)[:, hidden] for name in shares or [grid.lead]], None, initial=np.nan)
    kind = "variance index" if shares else MEASURES[grid.lead].noun
    size = " in size" * (MEASURES[grid.lead].scale == "signed")
    return f"{count_of(len(hidden), 'more input')}, with no {kind} above {tabled(grid.lead, largest)}{size}"


def _section(view: Single | Series, findings: Findings, cautioned: bool, withheld: bool) -> Section:
    if isinstance(view, Series):
        sentences = interpret_series(view, findings)
        if withheld and view.grid.select(np.flatnonzero(np.array(view.statuses) == "withheld")).has_shares:
            sentences.append("The withheld numbers are in the full table and the figure. Do not rely on them.")
        return Section(view.title, sentences)
    sentences = [sentence for sentence in interpret(view, findings) if not (cautioned and sentence == FIXING_CAUTION)]
    if withheld and view.status == "withheld" and view.grid.has_shares:
        sentences.insert(0, UNTRUSTED_NUMBERS)
    return Section(view.title, sentences, _table(view, findings.threshold) if view.grid.shown else None, view.warning)


def _table(view: Single, threshold: float) -> Table:
    grid = view.grid.only(view.grid.shown)
    ranking = grid.ranking(threshold)
    shown, hidden = ranking[:MOST_ROWS], ranking[MOST_ROWS:]
    influential = grid.influential(threshold) if view.status == "ok" else []
    rows = [
        Row(inert(grid.inputs[i]), i in influential, list(map(_cell, grid.measures, grid.numbers[:, 0, i].T)))
        for i in shown
    ]
    margins = [_margin(name, grid.numbers[:, 0, shown, k]) for k, name in enumerate(grid.measures)]
    labels = [MEASURES[name].label for name in grid.measures]
    return Table("Input", labels, rows, remainder(grid, hidden), margins if all(margins) else ())


def _cell(measure: str, numbers: Floats) -> tuple[str, str]:
    estimate, low, high = (tabled(measure, value) for value in numbers)
    return estimate, "" if np.isnan(numbers[1:]).all() else f"[{low}, {high}]"


def _margin(measure: str, numbers: Floats) -> str:
    """The farthest that any limit lies from its estimate, rounded up; nothing if one figure cannot say that."""
    if MEASURES[measure].scale in ("units", "bound") or not np.isfinite(numbers).all():
        return ""
    return f"±{math.ceil(round(np.abs(numbers[1:] - numbers[0]).max() * 1000, 6)) / 1000:.3f}"


def _key(grids: list[Grid], threshold: float) -> list[str]:
    shown = {name for grid in grids for name in grid.shown}
    star = f" * Influential: a variance index above {threshold:g}." * any(grid.has_shares for grid in grids)
    return [
        f"Brackets hold 95% intervals.{star}",
        *(f"{measure.label}: {measure.meaning}." for name, measure in MEASURES.items() if name in shown),
    ]
