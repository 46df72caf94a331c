"""Many outputs in a few sentences: who leads where, and what is missing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from apportion.names import count_of
from apportion.report.claims import CORRELATED
from apportion.report.findings import Findings
from apportion.report.glossary import MEASURES
from apportion.report.interpretation import condition
from apportion.report.views import Series
from apportion.report.wording import full_stop, listing, percent_range, spoken_range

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
