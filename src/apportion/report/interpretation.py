"""One output's indices in plain sentences."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from apportion.report.evidence import CORRELATED, NEGLIGIBLE, ZERO, Evidence
from apportion.report.findings import Findings
from apportion.report.glossary import MEASURES
from apportion.report.views import Single
from apportion.report.wording import agree, full_stop, listing, percent, percent_bound, percent_range

MOST_PROXY_SENTENCES = 3

FIXING_CAUTION = (
    "A small total independent index holds for one input at a time: two small values do not allow fixing both inputs."
)


def interpret(view: Single, findings: Findings) -> list[str]:
    """Sentences on one output. A withheld output gets its reason and no reading of its numbers."""
    if view.status != "ok":
        return [untrusted(view.status.capitalize(), view.reason)]
    if not view.grid.has_numbers().any():
        return ["No index could be estimated."]
    evidence = Evidence.of(view, findings)
    return [
        *_influence(evidence, findings.given_success),
        *_order(evidence),
        *_direction(evidence, view.output or "the output"),
        *_dependence(evidence),
        *_together(evidence),
        *_zero(evidence),
        *_unexplained(evidence),
    ]


def untrusted(heading: str, reason: str) -> str:
    return full_stop(f"{heading}: {reason}" if reason else heading)


def opening(sentence: str, given_success: bool) -> str:
    """`sentence`, which starts with a word of our own, under the condition that the indices carry."""
    return f"{sentence[0].upper()}{sentence[1:]}{', given that the model succeeds' if given_success else ''}."


def share_name(measure: str) -> str:
    return MEASURES[measure].noun


def _names(evidence: Evidence, inputs: list[int]) -> str:
    return listing(evidence.grid.names(inputs))


def _influence(evidence: Evidence, given_success: bool) -> Iterator[str]:
    if np.isnan(evidence.peak.estimate).all():
        return
    grid, found, threshold = evidence.grid, evidence.influential, f"{evidence.threshold:g}"
    if found:
        shares = listing([f"{grid.inputs[i]} ({percent(evidence.lead.estimate[i])})" for i in found], 8)
        subject = agree(found, "input, with its {}, is", "inputs, each with its {}, are")
        yield opening(f"the influential {subject.format(share_name(grid.measures[0]))} {shares}", given_success)
    else:
        yield opening(f"no input has an estimated index above the threshold of {threshold}", given_success)
    if unsure := evidence.borderline():
        passes = agree(unsure, "passes", "pass")
        yield f"The intervals leave open whether {_names(evidence, unsure)} {passes} the threshold of {threshold}."


def _order(evidence: Evidence) -> Iterator[str]:
    if tied := evidence.tied():
        yield f"The intervals of {_names(evidence, tied)} overlap, so their order is not settled."


def _direction(evidence: Evidence, output: str) -> Iterator[str]:
    monotone = evidence.monotone()
    trends = [
        f"{verb} as {_names(evidence, inputs)} {agree(inputs, 'rises', 'rise')}"
        for verb, sign in (("rises", 1), ("falls", -1))
        if (inputs := [i for i in monotone if np.sign(evidence.directions[i]) == sign])
    ]
    if trends:
        # With dependence, this trend can be the opposite of the model's response to that input alone.
        dragged = (np.abs(evidence.correlations[monotone]) >= CORRELATED).any()
        yield f"On average, {output} {', and '.join(trends)}{' (correlated inputs moving along)' if dragged else ''}."


def _dependence(evidence: Evidence) -> Iterator[str]:
    if evidence.all_stand_in():
        yield _stand_ins(evidence, evidence.influential)
    else:
        by_carriers: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for proxy in evidence.proxies():
            by_carriers[tuple(sorted(evidence.carriers(proxy)))].append(proxy)
        unaccounted = by_carriers.pop((), [])
        if mutual := evidence.correlated_among(unaccounted):
            yield _stand_ins(evidence, mutual)
        others = [i for i in unaccounted if i not in mutual]
        for place, (carriers, proxies) in enumerate(by_carriers.items()):
            if place < MOST_PROXY_SENTENCES:
                yield _proxies(evidence, proxies, f"correlation with {_names(evidence, list(carriers))}")
            else:
                others += proxies
        if others:
            yield _proxies(evidence, others, "dependence on other inputs")
    if evidence.all_stand_in() or evidence.proxies() or evidence.correlated_among(evidence.redundant()):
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
    correlated = (np.abs(evidence.correlations[inputs]) >= CORRELATED).any()
    cause = "correlated effects that cancel, or to an interaction" if correlated else "an interaction"
    yield (
        f"{_names(evidence, inputs)} {agree(inputs, 'matters', 'matter')} mainly together with other inputs: learning "
        f"{agree(inputs, 'it', 'one')} alone would remove at most {alone} of the variance, yet {left} would be left "
        f"if it were the only unknown. This points to {cause}."
    )


def _zero(evidence: Evidence) -> Iterator[str]:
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
