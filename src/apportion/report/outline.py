"""What the report on a table of indices says: a table for each single output, and a few sentences for a series."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from apportion.arrays import Floats
from apportion.names import count_of
from apportion.report.findings import Findings
from apportion.report.glossary import CORRELATED, MEASURES, spoken_range, tabled
from apportion.report.interpretation import FIXING_CAUTION, condition, interpret
from apportion.report.sections import Outline, Row, Section, Table
from apportion.report.tables import Grid, set_grid
from apportion.report.views import Series, Single, arrange
from apportion.wording import agree, full_stop, inert, listing, percent, percent_bound, percent_range

MOST_LEADERS = 6
MOST_REASONS = 4
MOST_STRETCHES = 4


def interpret_series(view: Series, findings: Findings) -> list[str]:
    """Sentences on a series. Variance indices are read only where the status is "ok"."""
    grid, statuses = view.grid, np.array(view.statuses)
    trusted = np.flatnonzero((statuses == "ok") & grid.has_numbers()).tolist()
    rest = grid.only([name for name in grid.shown if not MEASURES[name].is_variance_index])
    salvaged = np.flatnonzero((statuses == "withheld") & rest.has_numbers()).tolist()
    return [
        *_influence(view, trusted, findings),
        *_leaders(view, trusted, grid.lead, findings),
        *_unexplained(view, trusted),
        *(condition(findings) if trusted else ()),
        *_reasons(view),
        *_leaders(view, salvaged, rest.lead, findings),
    ]


def stretches(rows: Iterable[int]) -> list[list[int]]:
    """Rising `rows`, split wherever one is skipped."""
    found: list[list[int]] = []
    for row in rows:
        if found and found[-1][-1] == row - 1:
            found[-1].append(row)
        else:
            found.append([row])
    return found


def _where(view: Series, rows: list[int]) -> str:
    names = view.grid.outputs
    if view.positions is None:
        return listing([names[row] for row in rows], MOST_STRETCHES)
    runs = stretches(rows)
    words = [names[run[0]] if len(run) == 1 else f"{names[run[0]]} to {names[run[-1]]}" for run in runs]
    if later := sum(len(run) for run in runs[MOST_STRETCHES:]):
        words[MOST_STRETCHES:] = [count_of(later, "later output")]
    return listing(words)


def _influence(view: Series, trusted: list[int], findings: Findings) -> Iterator[str]:
    grid = view.grid.select(trusted)
    if found := grid.names(grid.influential(findings.threshold)):
        yield f"Influential for at least one of these outputs: {listing(found, 10)}."
    elif grid.has_shares:
        yield f"No input has an estimated index above the threshold of {findings.threshold:g}."


def _leaders(view: Series, rows: list[int], measure: str, findings: Findings) -> Iterator[str]:
    grid = view.grid
    values, sizes = grid.measure(measure), grid.sizes(measure)
    signed = MEASURES[measure].scale == "signed"
    low, high = values.low, values.high
    if signed:
        low, high = np.maximum(low, -high), np.maximum(high, -low)
    led: dict[int, list[int]] = defaultdict(list)
    doubtful = []
    for row in rows:
        if np.isfinite(sizes[row]).any():
            led[leader := int(np.nanargmax(sizes[row]))].append(row)
            if not (low[row, leader] > np.delete(high[row], leader)).all():
                doubtful.append(row)

    main = sorted(led, key=lambda leader: -len(led[leader]))[:MOST_LEADERS]
    claim = f"has the {'strongest' if signed else 'largest'} {MEASURES[measure].noun}"
    for leader in [leader for leader in led if leader in main]:
        estimates = values.estimate[led[leader], leader]
        extent = spoken_range(measure, estimates.min(), estimates.max())
        trend = "" if signed else _trend(findings, [grid.outputs[row] for row in led[leader]], grid.inputs[leader])
        yield f"{grid.inputs[leader]} {claim} at {_where(view, led[leader])} ({extent}){trend}."
        claim = "leads"
    if rest := [leader for leader in led if leader not in main]:
        outputs = count_of(sum(len(led[leader]) for leader in rest), "other output")
        yield f"At {outputs}, the largest estimates belong to {listing(grid.names(rest))}."
    if doubtful:
        yield f"The intervals do not settle which input leads at {_where(view, doubtful)}."


def _trend(findings: Findings, outputs: list[str], leader: str) -> str:
    """The direction, if all these outputs clearly share it."""
    correlations = findings.directions.reindex(index=outputs, columns=[leader]).to_numpy(dtype=float)
    for verb, sign in (("rises", 1), ("falls", -1)):
        if (sign * correlations >= CORRELATED).all():
            return f", where the output {verb} as it rises"
    return ""


def _unexplained(view: Series, trusted: list[int]) -> Iterator[str]:
    shares = view.grid.unexplained[0, trusted]
    if (shares := shares[np.isfinite(shares)]).size:
        yield f"The inputs leave {percent_range(shares.min(), shares.max())} of the variance unexplained."


def _reasons(view: Series) -> Iterator[str]:
    for status in ("withheld", "undefined"):
        by_reason: dict[str, list[int]] = defaultdict(list)
        for row, reason in enumerate(view.reasons):
            if view.statuses[row] == status:
                by_reason[reason].append(row)
        commonest = sorted(by_reason, key=lambda reason: -len(by_reason[reason]))
        for reason in commonest[:MOST_REASONS]:
            yield full_stop(f"{status.capitalize()} at {_where(view, by_reason[reason])}{': ' * bool(reason)}{reason}")
        if rest := sorted(row for reason in commonest[MOST_REASONS:] for row in by_reason[reason]):
            yield f"Also {status}, for reasons listed in `outputs` of the result: {_where(view, rest)}."


MOST_ROWS = 12
UNTRUSTED_NUMBERS = "Withheld estimates are shown on request. Do not rely on them."


def outline(title: str, findings: Findings, *, withheld: bool = False) -> Outline:
    views = arrange(findings, withheld=withheld)
    sections: list[Section] = []
    tabled_grids: list[Grid] = []
    for view in views:
        cautioned = any(FIXING_CAUTION in section.sentences for section in sections)
        sections.append(_section(view, findings, cautioned, withheld))
        tabled_grids += [view.grid] * bool(sections[-1].table)
        if (sets := set_grid(findings, view.grid.outputs, withheld=withheld)).shown:
            sections.append(_sets(replace(view, grid=sets), findings))
            tabled_grids += [sets] * bool(sections[-1].table)
    sections += _fixing(findings)
    grid, outputs = views[-1].grid, list(findings.outputs["output"])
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


def _sets(view: Single | Series, findings: Findings) -> Section:
    grid, members = view.grid, dict(findings.details["sets"][["input", "members"]].to_numpy())
    phrases = {
        "first_full": "would remove {} of the variance",
        "delta": "would move the output's distribution by a delta of {}",
        "total_independent": "would leave {} of the variance",
    }
    sentences = []
    for place, name in enumerate(grid.inputs[:MOST_ROWS]):
        estimates = {measure: grid.measure(measure).estimate[:, place] for measure in phrases}
        said = {
            measure: phrases[measure].format(spoken_range(measure, np.nanmin(own), np.nanmax(own)))
            for measure, own in estimates.items()
            if np.isfinite(own).any()
        }
        rest = said.pop("total_independent", "")
        sentences += [f"Learning {name} ({members[name]}) {listing(list(said.values()))}."] * bool(said)
        sentences += [f"Learning every input outside {name} {rest}."] * bool(rest)
    table = replace(_table(view, np.inf), corner="Set") if isinstance(view, Single) else None
    return Section(f"{view.title}: sets of inputs", sentences, table)


def _fixing(findings: Findings) -> Iterator[Section]:
    if "fixed" not in findings.details:
        return
    fixed, loss = findings.details["fixed"], findings.details["fixing_loss"]
    worst, names = loss.iloc[int(loss["high"].argmax())], fixed["input"].tolist()
    title = f"What can be fixed, at a loss of at most {100 * worst['allowed']:g}% of the variance"
    sentence = (
        f"Holding {listing(names, MOST_ROWS)} at {agree(names, 'this value', 'these values')} changes "
        f"{worst['output']} by {percent(worst['estimate'])} of its variance, in mean square, and at most by "
        f"{percent_bound(worst['high'])}.{' No other output changes more.' * (len(loss) > 1)}"
        if names
        else "No input can be shown to cost so little. Allow a larger loss or, if some total indices are below it, "
        "make more runs."
    )
    yield Section(title, [sentence], fixed.rename(columns=str.capitalize))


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
