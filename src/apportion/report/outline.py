"""What the report on a table of indices says: its sections, and the sentences on a series."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from apportion.coordinates import parse
from apportion.names import count_of
from apportion.report.answer import answer, with_remaining_sd
from apportion.report.findings import Findings
from apportion.report.glossary import CORRELATED, MEASURES, REMAINING_SD, spoken_range
from apportion.report.interpretation import FIXING_CAUTION, condition, emulated, interpret
from apportion.report.other_measures import interactions_along
from apportion.report.rankings import MOST_ROWS, along, by_measure, by_scenario, compared
from apportion.report.sections import Outline, Section, Table
from apportion.report.tables import OWN, set_grid
from apportion.report.views import Series, Single, Viewer, side_by_side
from apportion.wording import agree, full_stop, listing, percent, percent_bound, percent_range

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
        *interactions_along({grid.outputs[row]: view.points[row] for row in trusted}, findings),
        *_unexplained(view, trusted),
        *(condition(findings) if trusted else ()),
        *emulated(findings, grid.outputs),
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
    names = view.points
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
    low, high = grid.size_limits(measure)
    high = np.where(np.isnan(sizes), -np.inf, high)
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


UNTRUSTED_NUMBERS = "Withheld estimates are shown on request. Do not rely on them."


def outline(title: str, findings: Findings, *, withheld: bool = False) -> Outline:
    """The prediction, then one ranking for each output or comparison, and then the rest."""
    inputs, outputs = list(filter(None, findings.indices["input"].unique())), list(findings.outputs["output"])
    facts = {
        f"{kind} ({len(names):,})": listing(list(_by_variable(names, findings)), most)
        for kind, names, most in (("Inputs", inputs, 500), ("Outputs", outputs, 30))
        if names
    }
    findings = findings.for_readers()
    first: list[Section] = []
    later: list[Section] = []
    for views in side_by_side(Viewer(findings, withheld=withheld).arrange()):
        if beside := len(views) > 1 and bool(compared(views).shown):
            first.append(_scenarios(views, findings))
        for view in views:
            if isinstance(view, Series):
                (later if beside else first).append(_series(view, findings, withheld, ranked=not beside))
            else:
                cautioned = any(FIXING_CAUTION in section.sentences for section in first + later)
                ranking, *rest = _single(view, findings, withheld, cautioned)
                (later if beside else first).append(ranking)
                later += rest
            if (sets := set_grid(findings, view.grid.outputs, withheld=withheld)).shown:
                first.append(_sets(replace(view, grid=sets), findings))
    sections = [*first, *_fixing(findings), *later]
    return Outline(title, sections, findings, _key(sections, findings), facts, findings.sampler, answer(findings))


def _by_variable(names: list[str], findings: Findings) -> Iterator[str]:
    """The names for the audit trail, with their labels. A long array is given by its ends."""
    arrays = defaultdict(list)
    for name in names:
        arrays[parse(name)[0]].append(name)
    for variable, own in arrays.items():
        whole = {variable: f"{own[0]} to {own[-1]}"} if len(own) > MOST_ROWS else dict(zip(own, own, strict=True))
        for name, text in whole.items():
            yield text if (label := findings.label(name)) == name else f"{text} ({label})"


def _single(view: Single, findings: Findings, withheld: bool, cautioned: bool) -> Iterator[Section]:
    sentences = [sentence for sentence in interpret(view, findings) if not (cautioned and sentence == FIXING_CAUTION)]
    warnings = [UNTRUSTED_NUMBERS] * (withheld and view.status == "withheld" and view.grid.has_shares)
    grid = with_remaining_sd(view)
    main = [name for name in grid.shown if name in (grid.lead, REMAINING_SD) or not grid.has_shares]
    table = partial(by_measure, grid, threshold=findings.threshold, stars=view.status == "ok")
    ranking = table(main, sd=view.summary["sd"].iloc[0]) if main else None
    yield Section(view.title, warnings + sentences, ranking, view.warning)
    if rest := [name for name in grid.shown if name not in main]:
        yield Section(f"{view.title}: other measures", warnings, table(rest), view.warning)


def _series(view: Series, findings: Findings, withheld: bool, *, ranked: bool) -> Section:
    sentences = interpret_series(view, findings)
    if own := [name for name in view.grid.inputs if name.endswith(OWN)]:
        sentences.insert(0, f"{listing(own)}: for each output, the element that has the same label.")
    if withheld and view.grid.select(np.flatnonzero(np.array(view.statuses) == "withheld")).has_shares:
        sentences.append("The withheld numbers are in the full table and the figure. Do not rely on them.")
    table = along(view) if ranked and view.variable and view.averaged.shown else None
    return Section(view.title, sentences, table)


def _scenarios(views: Sequence[Single | Series], findings: Findings) -> Section:
    grid, led = compared(views), defaultdict(list)
    for scenario, sizes in zip(grid.outputs, grid.sizes(grid.lead), strict=True):
        if np.isfinite(sizes).any():
            led[grid.inputs[int(np.nanargmax(sizes))]].append(scenario)
    mean = ", averaged over each series" * isinstance(views[0], Series)
    where = "; ".join(f"{name} in {listing(own) if len(own) < len(views) else 'each'}" for name, own in led.items())
    sentence = (
        f"The table gives each input's {MEASURES[grid.lead].noun}{mean}. The largest estimate belongs to {where}."
    )
    return Section(f"{views[0].variable}, side by side", [sentence], by_scenario(views, findings.threshold))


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
            measure: phrases[measure].format(spoken_range(measure, float(np.nanmin(own)), float(np.nanmax(own))))
            for measure, own in estimates.items()
            if np.isfinite(own).any()
        }
        rest = said.pop("total_independent", "")
        sentences += [f"Learning {name} ({members[name]}) {listing(list(said.values()))}."] * bool(said)
        sentences += [f"Learning every input outside {name} {rest}."] * bool(rest)
    table = replace(by_measure(grid, grid.shown, np.inf), corner="Set") if isinstance(view, Single) else None
    return Section(f"{view.title}: sets of inputs", sentences, table)


def _fixing(findings: Findings) -> Iterator[Section]:
    if "fixed" not in findings.details:
        return
    fixed, loss = findings.details["fixed"], findings.details["fixing_loss"]
    worst, names = loss.iloc[int(loss["high"].argmax())], fixed["input"].tolist()
    title = f"What can be fixed, at a loss of at most {100 * worst['allowed']:g}% of the variance"
    sentence = (
        f"Holding {listing(names, MOST_ROWS)} at {agree(names, 'this value', 'these values')} changes "
        f"{findings.label(worst['output'])} by {percent(worst['estimate'])} of its variance, in mean square, "
        f"and at most by {percent_bound(worst['high'])}.{' No other output changes more.' * (len(loss) > 1)}"
        if names
        else "No input can be shown to cost so little. Allow a larger loss or, if some total indices are below it, "
        "make more runs."
    )
    yield Section(title, [sentence], fixed.rename(columns=str.capitalize))


def _key(sections: list[Section], findings: Findings) -> list[str]:
    tables = [section.table for section in sections if isinstance(section.table, Table)]
    labels = {label.removesuffix(", mean") for table in tables for label in table.labels}
    stars = any(row.influential for table in tables for row in table.rows)
    return [
        f"Brackets hold 95% intervals.{f' * Influential: a variance index above {findings.threshold:g}.' * stars}",
        *(f"{measure.label}: {measure.meaning}." for measure in MEASURES.values() if measure.label in labels),
    ] * bool(tables)
