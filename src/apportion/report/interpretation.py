"""One output's indices in plain sentences."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from apportion.report import other_measures
from apportion.report.evidence import CORRELATED, NEGLIGIBLE, SMALL, ZERO, Evidence
from apportion.report.findings import Findings
from apportion.report.glossary import MEASURES
from apportion.report.views import Single
from apportion.report.wording import agree, full_stop, listing, percent, percent_bound, percent_range

MOST_CARRIERS = 3
MOST_PROXY_SENTENCES = 3

FIXING_CAUTION = "That holds for one input at a time: two inputs that each add little cannot always both be fixed."


def interpret(view: Single, findings: Findings) -> list[str]:
    """Sentences on one output. Withheld variance indices get their reason, and no reading of their numbers."""
    grid = view.grid
    if view.status != "ok":
        rest = grid.only([name for name in grid.shown if not MEASURES[name].is_variance_index])
        reading = other_measures.read_lead(replace(view, grid=rest), findings) if rest.measures else ()
        return [full_stop(view.reason or view.status.capitalize()), *reading]
    if not grid.shown:
        return ["No index could be estimated."]
    if not grid.has_shares:
        return [*other_measures.read_lead(view, findings), *condition(findings)]
    evidence = Evidence.of(view, findings)
    return [
        *_influence(evidence),
        *condition(findings),
        *other_measures.unsettled_order(grid, evidence.leading()),
        *_direction(evidence, view.output or "the output"),
        *_dependence(evidence),
        *_together(evidence),
        *_interactions(evidence),
        *other_measures.pairs(view, findings),
        *_zero(evidence),
        *other_measures.beyond_variance(view, findings, evidence.influential),
        *_unexplained(evidence),
    ]


def condition(findings: Findings) -> Iterator[str]:
    if findings.given_success:
        yield "Failed runs were dropped, so all of this holds given that the model succeeds."


def _names(evidence: Evidence, inputs: list[int]) -> str:
    return listing(evidence.grid.names(inputs))


def _influence(evidence: Evidence) -> Iterator[str]:
    grid, found, threshold = evidence.grid, evidence.leading(), f"{evidence.threshold:g}"
    if found:
        shares = listing([f"{grid.inputs[i]} ({percent(evidence.lead.estimate[i])})" for i in found], 8)
        yield f"Influential, by {MEASURES[grid.lead].noun}: {shares}."
    else:
        yield f"No input has an estimated index above the threshold of {threshold}."
    if rest := [i for i in evidence.influential if i not in found]:
        yield f"Also influential, with a small share but another index above {threshold}: {_names(evidence, rest)}."
    if unsure := evidence.borderline():
        passes = agree(unsure, "passes", "pass")
        yield f"The intervals leave open whether {_names(evidence, unsure)} {passes} the threshold of {threshold}."


def _direction(evidence: Evidence, output: str) -> Iterator[str]:
    monotone = evidence.monotone()
    leading = np.sign(evidence.directions[monotone[:1]]).sum()
    trends = [
        f"{verb} as {_names(evidence, inputs)} {agree(inputs, 'rises', 'rise')}"
        for verb, sign in sorted((("rises", 1), ("falls", -1)), key=lambda trend: trend[1] != leading)
        if (inputs := [i for i in monotone if np.sign(evidence.directions[i]) == sign])
    ]
    if trends:
        # With dependence, this trend can be the opposite of the model's response to that input alone.
        dragged = (np.abs(evidence.correlations[monotone]) >= CORRELATED).any()
        yield f"On average, {output} {', and '.join(trends)}{' (correlated inputs change too)' * bool(dragged)}."


def _dependence(evidence: Evidence) -> Iterator[str]:
    if mutual := evidence.stand_ins():
        yield _stand_ins(evidence, mutual)
    if not evidence.all_stand_in():
        by_carriers: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for proxy in evidence.proxies():
            found = evidence.carriers(proxy)
            by_carriers[tuple(found) if len(found) <= MOST_CARRIERS else ()].append(proxy)
        others = [i for i in by_carriers.pop((), []) if i not in mutual]
        for place, (carriers, proxies) in enumerate(by_carriers.items()):
            if place < MOST_PROXY_SENTENCES:
                yield _proxies(evidence, proxies, f"correlation with {_names(evidence, list(carriers))}")
            else:
                others += proxies
        if others:
            yield _proxies(evidence, others, "dependence on other inputs")
    if mutual or evidence.proxies():
        yield FIXING_CAUTION


def _stand_ins(evidence: Evidence, inputs: list[int]) -> str:
    names = _names(evidence, inputs)
    who = agree(inputs, f"The other inputs stand in for {names}", f"{names} stand in for each other")
    return f"{who}, so the data cannot separate their effects: {_adds_little(evidence, inputs)}."


def _proxies(evidence: Evidence, inputs: list[int], route: str) -> str:
    nothing_of_its_own = (evidence.total.low < ZERO) & (evidence.total.high < NEGLIGIBLE)
    only = "only" if nothing_of_its_own[inputs].all() else "almost only"
    acts = agree(inputs, f"acts {only} through its", f"act {only} through their")
    return f"{_names(evidence, inputs)} {acts} {route}: {_adds_little(evidence, inputs)}."


def _adds_little(evidence: Evidence, inputs: list[int]) -> str:
    most = percent_bound(evidence.total.high[inputs].max())
    return f"{agree(inputs, 'it', 'each')} adds at most {most} once the other inputs are known"


def _together(evidence: Evidence) -> Iterator[str]:
    if not (inputs := evidence.only_together()):
        return
    alone = percent_bound(evidence.first.high[inputs].max())
    left = percent_range(evidence.total.estimate[inputs].min(), evidence.total.estimate[inputs].max())
    # If the part of an input that no other explains has the effect by itself, no interaction is needed for it.
    if (evidence.own.low > evidence.total.estimate / 2)[inputs].all():
        cause = "The effects of correlated inputs partly cancel"
    elif (np.abs(evidence.correlations[inputs]) >= CORRELATED).any():
        cause = "This points to correlated effects that cancel, or to an interaction"
    else:
        cause = "This points to an interaction"
    yield (
        f"{_names(evidence, inputs)} {agree(inputs, 'matters', 'matter')} mainly together with other inputs: learning "
        f"{agree(inputs, 'it', 'one')} alone would remove at most {alone} of the variance, yet {left} would be left "
        f"if it were the only unknown. {cause}."
    )


def _interactions(evidence: Evidence) -> Iterator[str]:
    """Only the first-order indices of independent inputs add up."""
    grid = evidence.grid
    if "first" not in grid.shown or len(grid.inputs) < 2 or np.isfinite(grid.unexplained).any():
        return
    if evidence.first.high.sum() < 1 - NEGLIGIBLE:
        yield f"Interactions account for about {percent(1 - evidence.first.estimate.sum())} of the variance."
    elif evidence.first.low.sum() > 1 - SMALL:
        yield "The effects add up, with little or no interaction."


def _zero(evidence: Evidence) -> Iterator[str]:
    if inputs := evidence.slight():
        most = percent_bound(evidence.peak.high[inputs].max())
        matter = agree(inputs, "matters", "matter")
        yield f"{_names(evidence, inputs)} {matter} little: no variance index exceeds {most}."
    if inputs := evidence.indistinct_from_zero():
        most = evidence.peak.high[inputs].max()
        bound = f" (at most {percent_bound(most)}{agree(inputs, '', ' each')})" if np.isfinite(most) else ""
        yield f"The {agree(inputs, 'effect', 'effects')} of {_names(evidence, inputs)} cannot be told from 0{bound}."


def _unexplained(evidence: Evidence) -> Iterator[str]:
    estimate, low, high = evidence.grid.unexplained[:, 0]
    if low < ZERO:
        yield f"The unexplained share of the variance cannot be told from 0 (at most {percent_bound(high)})."
    elif np.isfinite(estimate):
        interval = f" (interval {percent_range(low, high)})" if np.isfinite([low, high]).all() else ""
        yield (
            f"The inputs leave {percent(estimate)} of the variance unexplained{interval}: "
            "the output varies even when all of them are known."
        )
