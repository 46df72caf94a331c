"""Many outputs in a few sentences: who leads where, and what is missing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from apportion.report.findings import Findings
from apportion.report.interpretation import opening, share_name, untrusted
from apportion.report.views import Series
from apportion.report.wording import agree, count, listing, percent_range

MOST_LEADERS = 6
MOST_REASONS = 4
MOST_STRETCHES = 4


def interpret_series(view: Series, findings: Findings) -> list[str]:
    """Sentences on a series. Only outputs with the status "ok" are read."""
    trusted = np.flatnonzero((np.array(view.statuses) == "ok") & view.grid.has_numbers()).tolist()
    read = [*_influence(view, trusted, findings), *_leaders(view, trusted), *_unexplained(view, trusted)]
    return [*read, *_reasons(view)]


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
        words[MOST_STRETCHES:] = [count(later, "later output")]
    return listing(words)


def _influence(view: Series, trusted: list[int], findings: Findings) -> Iterator[str]:
    if not trusted:
        return
    grid = view.grid.select(trusted)
    if found := grid.names(grid.influential(findings.threshold)):
        subject = agree(found, "input that is influential for {} is", "inputs that are influential for {} are")
        sentence = f"the {subject.format('at least one of these outputs')} {listing(found, 10)}"
    else:
        sentence = f"no input has an estimated index above the threshold of {findings.threshold:g}"
    yield opening(sentence, findings.given_success)


def _leaders(view: Series, trusted: list[int]) -> Iterator[str]:
    if not trusted:
        return
    grid = view.grid
    lead = grid.measure(grid.measures[0])
    led: dict[int, list[int]] = defaultdict(list)
    settled = set()
    for row in trusted:
        leader = int(np.nan_to_num(lead.estimate[row], nan=-np.inf).argmax())
        led[leader].append(row)
        if (lead.low[row, leader] > np.delete(lead.high[row], leader)).all():
            settled.add(row)

    main = sorted(led, key=lambda leader: -len(led[leader]))[:MOST_LEADERS]
    claim = f"has the largest {share_name(grid.measures[0])}"
    for leader, rows in led.items():
        if leader not in main:
            continue
        shares = percent_range(lead.estimate[rows, leader].min(), lead.estimate[rows, leader].max())
        doubtful = len(set(rows) - settled)
        extent = "" if doubtful == len(rows) else f" at {doubtful:,} of these {len(rows):,}"
        doubt = f", but the intervals do not settle its lead{extent}" if doubtful else ""
        yield f"{grid.inputs[leader]} {claim} at {_where(view, rows)} ({shares}){doubt}."
        claim = "has the largest"
    if rest := [leader for leader in led if leader not in main]:
        outputs = count(sum(len(led[leader]) for leader in rest), "other output")
        yield f"At {outputs}, the largest estimates belong to {listing(grid.names(rest))}."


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
            yield untrusted(f"{status.capitalize()} at {_where(view, by_reason[reason])}", reason)
        if rest := sorted(row for reason in commonest[MOST_REASONS:] for row in by_reason[reason]):
            yield f"Also {status}, for reasons listed in `outputs` of the result: {_where(view, rest)}."
