"""How a report opens: each prediction in its own units, its leading input, and what learning that would bring."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from apportion.names import count_of
from apportion.report.findings import Findings
from apportion.report.glossary import MEASURES, REMAINING_SD, ZERO, spoken
from apportion.report.interpretation import condition
from apportion.report.other_measures import noise_level, probability
from apportion.report.sections import Row, Section, Table
from apportion.report.tables import Grid
from apportion.report.views import Series, Single, View, Viewer, side_by_side
from apportion.wording import inert, listing, percent, significant, with_unit

MOST_SPOKEN, MOST_TABLED = 3, 16  # outputs; either way they fit a terminal's first screen
FEW_ROWS = 400  # from fewer, the ends of a 95% range are each placed by under ten rows


def amount(value: float, sd: float, *, coarse: bool = False) -> str:
    """An output's value, to the digits that its SD leaves worth reading. Unless `coarse`, it keeps at least two."""
    if not (0 < sd < np.inf and 0 < abs(value) < np.inf):
        return significant(value)
    places = 1 - math.floor(math.log10(sd / 2 if coarse else min(abs(value), sd / 2)))
    rounded = round(float(value), places)
    return significant(rounded, min(math.floor(math.log10(abs(rounded))) + 1 + places, 15)) if rounded else "0"


def with_remaining_sd(view: Single) -> Grid:
    """Its indices, and the SD that learning each input would leave, if a sound first-order index tells that."""
    first = next((name for name in ("first_full", "first") if name in view.sound), "")
    if not first or not (sd := view.summary["sd"].iloc[0]) > 0 or view.is_event:
        return view.grid
    estimate, low, high = view.grid.measure(first)
    return view.grid.with_measure(REMAINING_SD, sd * np.sqrt(1 - np.clip([estimate, high, low], 0, 1)))


def has_moments(view: Single) -> bool:
    """Heavy tails, which may be why all its variance indices are withheld, also spoil an output's mean and SD."""
    row = view.summary.iloc[0]
    spoiled = view.status == "withheld" and not any(MEASURES[name].is_variance_index for name in view.sound)
    return view.is_event or not (spoiled or np.isnan(row["mean"]) or row["sd"] > row["range_high"] - row["range_low"])


@dataclass(frozen=True)
class _Answer:
    """For one output, from its sound measures alone."""

    view: Single
    findings: Findings

    @cached_property
    def grid(self) -> Grid:
        grid = with_remaining_sd(self.view)
        return grid.only([name for name in grid.shown if name in (*self.view.sound, REMAINING_SD)])

    @cached_property
    def leaders(self) -> list[int]:
        """The leading input and then any that may equal it; none if no effect can be told from 0."""
        grid = self.grid
        if not grid.shown:
            return []
        sizes, (low, high) = grid.sizes(grid.lead)[0], grid.size_limits(grid.lead)[:, 0]
        ranked = np.argsort(-sizes, kind="stable").tolist()
        floor = 0 if MEASURES[grid.lead].scale == "units" else ZERO
        if low[ranked[0]] <= floor or sizes[ranked[0]] <= noise_level(self.findings, self.view.output, grid.lead):
            return []
        return [i for i in ranked if i == ranked[0] or not high[i] < low[ranked[0]]]

    def number(self, column: str) -> str:
        row = self.view.summary.iloc[0]
        # A mean of 0.003 with an SD of 1 says no more than 0 does, unless the output keeps one sign.
        return self.amount(row[column], coarse=row["range_low"] < 0 < row["range_high"])

    def amount(self, value: float, *, coarse: bool = True) -> str:
        row = self.view.summary.iloc[0]
        return amount(value, np.fmin(row["sd"], row["range_high"] - row["range_low"] or np.nan), coarse=coarse)

    def value(self, i: int) -> str:
        return spoken(self.grid.lead, self.grid.measure(self.grid.lead).estimate[0, i])

    @property
    def unit(self) -> str:
        return f" {self.view.unit}" if self.view.unit and not self.view.is_event else ""

    def paragraph(self, subject: str) -> str:
        sentences = list(self._prediction(subject)) or [f"{subject}:"]
        if self.leaders:
            sentences += [self._leader(), *self._meaning()]
        elif self.grid.shown:
            sentences.append("No input clearly leads, since the largest effect cannot be told from 0.")
        if self.view.status == "withheld":
            sentences.append(f"{'Some of its' if self.view.sound else 'Its'} indices are withheld; see why below.")
        return " ".join(sentences)

    def _prediction(self, subject: str) -> Iterator[str]:
        view, ranged = self.view, self.number("median") != "-"
        spread = f"a 95% range of {self.number('range_low')} to {self.number('range_high')}"
        if self.findings.event(view.output):
            yield from probability(view, self.findings)
        elif view.status == "undefined":
            yield f"{subject} has no variation to explain."
        elif view.is_event:
            yield f"{subject} is 1 with a probability of {percent(view.summary['mean'].iloc[0], 3)}, and otherwise 0."
        elif has_moments(view):
            spread = spread if ranged else f"an SD of {self.number('sd')}"
            yield f"{subject} has a mean of {self.number('mean')}{self.unit}, with {spread}."
        elif ranged:
            yield f"{subject} has a median of {self.number('median')}{self.unit}, with {spread}."

    def _leader(self) -> str:
        grid, (i, *rivals) = self.grid, self.leaders
        most = "strongest" if MEASURES[grid.lead].scale == "signed" else "largest"
        others = listing([f"{grid.inputs[j]} ({self.value(j)})" for j in rivals], 3, "or")
        claim = f"{grid.inputs[i]} has the {most} {MEASURES[grid.lead].noun} ({self.value(i)})"
        return f"{claim}, though {others} may equal it." if rivals else f"{claim}."

    def _meaning(self) -> Iterator[str]:
        grid, i, unit = self.grid, self.leaders[0], self.unit
        curve = self.findings.detail("effects", self.view.output)
        means = curve.loc[curve["input"] == grid.inputs[i], "mean"]
        if REMAINING_SD in grid.measures:
            (left, low, high), sd = np.array(grid.measure(REMAINING_SD))[:, 0], self.number("sd")
            after = self.amount(left[i])
            change = f"cut the SD from {sd} to {after}" if after != sd else f"leave the SD at {sd}"
            yield f"Learning {grid.inputs[i]} would {change}{unit}."
            if high[best := int(left.argmin())] < low[i] and self.amount(left[best]) != after:
                yield f"Learning {grid.inputs[best]} would do more, and cut it to {self.amount(left[best])}."
        elif grid.lead == "mu_star":
            yield f"A move of {grid.inputs[i]} across its grid changes the output by about {self.value(i)}{unit}."
        elif len(means) and has_moments(self.view):
            event, ends = self.view.is_event, (means.min(), means.max())
            places = max(3, -math.floor(math.log10(ends[1]))) if event and ends[1] > 0 else 3  # for a rare one
            least, most = (percent(end, places) if event else self.amount(end, coarse=False) for end in ends)
            noun = "probability" if event else "mean"
            yield f"From one part of {grid.inputs[i]}'s range to another, the {noun} goes from {least} to {most}{unit}."

    def cells(self) -> list[tuple[str, str]]:
        """The mean with its range, the leading input, and the SD before and after that is learned."""
        view, grid, moments = self.view, self.grid, has_moments(self.view)
        ranged = self.number("median") != "-" and view.status != "undefined" and not view.is_event
        leader, left = "none clear" if grid.shown else view.status, ""
        if self.leaders:
            i, measure = self.leaders[0], MEASURES[grid.lead]
            noun = f"{measure.label} " * (not measure.is_variance_index)
            leader = f"{inert(grid.inputs[i])} ({noun}{self.value(i)}){'?' * (len(self.leaders) > 1)}"
            if REMAINING_SD in grid.measures:
                left = f"to {self.amount(grid.measure(REMAINING_SD).estimate[0, i])}"
        spread = f"[{self.number('range_low')}, {self.number('range_high')}]"
        return [
            (self.number("mean") if moments else "-", spread * ranged),
            (leader, ""),
            (self.number("sd") if moments and not view.is_event else "-", left),
        ]


def answer(findings: Findings) -> Section:
    """A paragraph for each of a few outputs or series, and otherwise a row."""
    viewer = Viewer(findings)
    views, places = viewer.arrange(), {name: row for row, name in enumerate(viewer.grid.outputs)}

    def of(view: View, row: int) -> _Answer:
        return _Answer(viewer.single(places[view.grid.outputs[row]]), findings)

    cautions = list(_cautions(findings, viewer.grid))
    if "event" in findings.outputs:
        views = [viewer.single(row) for row in places.values()]
    elif len(views) > MOST_SPOKEN or not all(view.variable for view in views):
        count = sum(1 if view.variable else len(view.grid.outputs) for view in views)
        table = _table((row for group in side_by_side(views) for row in _rows(group, of)), count)
        series = any(isinstance(view, Series) and view.variable for view in views)
        return Section("Prediction", [*filter(None, [_table_key(table, series)]), *cautions], table)
    sentences: list[str] = []
    for view in views:
        row, subject = _most_uncertain(view), view.name
        if isinstance(view, Series):
            sentences += _over_series(view)
            subject = f"At {view.points[row]}, where it is most uncertain, it"
        sentences.append(of(view, row).paragraph(subject))
    return Section("Prediction", [*sentences, *cautions])


def _rows(group: Sequence[Single | Series], of: Callable[[View, int], _Answer]) -> Iterator[Row]:
    """A variable's scenarios stand under its name. Outputs in different units each stand for themselves."""

    def row(view: View, place: int, name: str = "") -> Row:
        own = of(view, place)
        return Row(inert(name or with_unit(own.view.name, own.view.unit)), False, own.cells())

    if not group[0].variable:
        yield from (row(group[0], place) for place in range(len(group[0].grid.outputs)))
    elif len(group) == 1 and isinstance(group[0], Single):
        yield row(group[0], 0)
    else:
        yield Row(inert(with_unit(group[0].variable, group[0].unit)), False, [])
        for view in group:
            place = _most_uncertain(view)
            words = [view.scenario, view.points[place] if isinstance(view, Series) else ""]
            yield row(view, place, "  " + " at ".join(filter(None, words)))


def _most_uncertain(view: View) -> int:
    """By the width of its range, which heavy tails leave alone, among the outputs that are "ok" if any is."""
    summary = view.summary
    width = (summary["range_high"] - summary["range_low"]).fillna(summary["sd"]).fillna(0)
    return int(np.lexsort((width, summary["status"] == "ok"))[-1])


def _over_series(view: Series) -> Iterator[str]:
    grid, means = view.averaged, view.summary["mean"].where(view.summary["status"] != "withheld").to_numpy()
    clauses, unit = [], f" {view.unit}" * bool(view.unit)
    if np.fmax.reduce(means) > np.fmin.reduce(means):
        least, most = (
            f"{amount(means[k], view.summary['sd'].iloc[k])}{unit} at {view.points[k]}"
            for k in (np.nanargmin(means), np.nanargmax(means))
        )
        clauses.append(f"the mean lies between {least} and {most}")
    if grid.shown and MEASURES[grid.lead].scale != "signed":
        i = int(np.nanargmax(grid.sizes(grid.lead)[0]))
        size = spoken(grid.lead, grid.sizes(grid.lead)[0, i])
        clauses.append(f"{grid.inputs[i]} has the largest {MEASURES[grid.lead].noun} on average ({size})")
    yield f"{view.title}: {', and '.join(clauses) or count_of(len(means), 'output')}."


def _table(entries: Iterator[Row], count: int) -> Table:
    rows = list(islice(entries, MOST_TABLED))
    rows = rows if rows[-1].cells else rows[:-1]
    ranged, falls = (any(row.cells[k][1] for row in rows if row.cells) for k in (0, 2))
    labels = [f"Mean{' [95% range]' * ranged}", "Leading input", "SD falls" if falls else "SD"]
    hidden = count - sum(bool(row.cells) for row in rows)
    return Table("Output", labels, rows, count_of(hidden, "more row") if hidden else "")


def _table_key(table: Table, series: bool) -> str:
    cells = [row.cells for row in table.rows if row.cells]
    entries = {
        "The SD would fall as shown if the leading input were learned.": any(c[2][1] for c in cells),
        "A question mark means that another input may equal the leading one.": any(c[1][0][-1] == "?" for c in cells),
        "Of a series or an array, the most uncertain element is shown.": series,
    }
    return " ".join(entry for entry, applies in entries.items() if applies)


def _cautions(findings: Findings, grid: Grid) -> Iterator[str]:
    yield from condition(findings)
    summary = findings.outputs
    if "event" in summary and grid.has_shares:
        yield "The indices tell what decides whether that happens, which can differ from what drives the output's size."
    if "mu_star" in grid.measures:
        yield "Means and SDs are those of the runs on the grid, which leaves out the inputs' tails."
    elif "median" in summary and summary["median"].notna().any() and (rows := summary["range_rows"].min()) < FEW_ROWS:
        yield f"Ranges are rough, since they rest on only {rows:.0f} runs."
