"""One output's indices in plain sentences: first the claims that its intervals support, and then their wording.

Every claim is tested on the limit that argues against it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from apportion.arrays import Bools, Floats
from apportion.intervals import Interval
from apportion.report import other_measures
from apportion.report.findings import NUMBERS, Findings
from apportion.report.glossary import CORRELATED, MEASURES, NEGLIGIBLE, SMALL, ZERO
from apportion.report.tables import Grid
from apportion.report.views import Single
from apportion.wording import agree, full_stop, listing, percent, percent_bound, percent_range, trends

_FAINTEST_LINK = 0.1  # a weaker correlation passes on under 1% of a share
FAR_LARGER = 5  # beside a share this many times as large, a SMALL one counts as about 0 too
DETERMINED = 0.75  # the R squared, on ranks, from which other inputs can stand in for one


def acts_together(first: Interval, total: Interval) -> Bools:
    return total.low > np.maximum(2 * first.high, NEGLIGIBLE)


@dataclass(frozen=True)
class Claims:
    """One output's indices by input. Methods return positions of inputs, in the order of their rank.

    `first` is what learning an input removes, `total` what it leaves as the only unknown, and `own` the first
    independent index.
    """

    grid: Grid
    threshold: float
    ranking: list[int]
    influential: list[int]
    lead: Interval
    first: Interval
    total: Interval
    own: Interval
    peak: Interval
    directions: Floats
    correlations: Floats
    of_event: bool  # whose first-order indices are small whenever it is rare

    @classmethod
    def of(cls, view: Single, findings: Findings) -> Self:
        grid = view.grid

        def by_input(*alternatives: str) -> Interval:
            values = grid.measure(next((name for name in alternatives if name in grid.measures), ""))
            return Interval(*(part[0] for part in values))

        correlations = findings.correlations.reindex(index=grid.inputs, columns=grid.inputs).to_numpy(dtype=float)
        directions = findings.directions.reindex(index=[view.output], columns=grid.inputs).to_numpy(dtype=float)
        return cls(
            grid=grid,
            threshold=findings.threshold,
            ranking=grid.ranking(findings.threshold),
            influential=grid.influential(findings.threshold),
            lead=by_input(grid.lead),
            first=by_input("first_full", "first"),
            total=by_input("total_independent", "total"),
            own=by_input("first_independent"),
            peak=grid.peak(),
            directions=directions[0],
            of_event=bool(findings.event(view.output)),
            correlations=np.where(np.eye(len(correlations), dtype=bool), 0.0, np.nan_to_num(correlations)),
        )

    def leading(self) -> list[int]:
        """The influential inputs, less those that owe this to another index while their leading one is small."""
        return [i for i in self.influential if self.lead.estimate[i] > min(SMALL, self.threshold)] or self.influential

    def borderline(self) -> list[int]:
        """Inputs that the intervals place on neither side of the threshold."""
        settled = (self.peak.low > self.threshold) | (self.peak.high <= self.threshold)
        return [i for i in self.ranking if not settled[i]]

    def indistinct_from_zero(self) -> list[int]:
        return [i for i in self.ranking if self.peak.low[i] < ZERO]

    def slight(self) -> list[int]:
        """Inputs with some effect, all of whose indices are small."""
        small = (self.peak.low >= ZERO) & (self.peak.high < min(SMALL, self.threshold / 2))
        proxies = self.proxies()
        return [i for i in self.ranking if small[i] and i not in proxies]

    def redundant(self) -> list[int]:
        """Inputs that add about nothing once the others are known."""
        small = (self.total.high < NEGLIGIBLE) | ((self.total.high < SMALL) & self._mostly_shared())
        return [i for i in self.ranking if small[i]]

    def all_stand_in(self) -> bool:
        """Whether something matters, and yet no influential input is needed once the others are known."""
        redundant = self.redundant()
        clear = bool(self._mostly_shared()[self.influential].any())
        return clear and all(i in redundant for i in self.influential)

    def proxies(self) -> list[int]:
        """Redundant inputs that nevertheless tell something about the output."""
        shared = self._mostly_shared()
        return [i for i in self.redundant() if shared[i]]

    def _mostly_shared(self) -> Bools:
        return self.peak.low > np.maximum(NEGLIGIBLE, FAR_LARGER * self.total.high)

    def carriers(self, proxy: int) -> list[int]:
        """The needed inputs that `proxy` mainly correlates with, if that is enough to account for its effect.

        An input with correlation r passes on at most about r squared of its share. Several add as amplitudes.
        """
        strength = np.where(self.total.low > ZERO, np.abs(self.correlations[proxy]), 0.0)
        strength[self.redundant()] = 0.0
        passed_on = strength**2 * np.clip(np.nan_to_num(self.peak.high), 0.0, 1.0)
        found = np.flatnonzero((strength > _FAINTEST_LINK) & (FAR_LARGER * passed_on >= passed_on.max())).tolist()
        enough = np.sqrt(passed_on[found]).sum() ** 2 >= other_measures.UNDERSTATED * self.peak.low[proxy]
        return found if enough else []

    def stand_ins(self) -> list[int]:
        """Inputs that are redundant because of each other, so that none of them is the true cause."""
        if self.all_stand_in():
            return self.influential
        redundant = self.redundant()
        matrix = self.correlations[np.ix_(redundant, redundant)] + np.eye(len(redundant))
        # The inverse's diagonal is 1 / (1 - R squared). The ridge keeps exact copies finite.
        inflation = dict(zip(redundant, np.linalg.pinv(matrix + 1e-6 * np.eye(len(matrix))).diagonal(), strict=True))
        return [i for i in self.proxies() if inflation[i] > 1 / (1 - DETERMINED) and not self.carriers(i)]

    def only_together(self) -> list[int]:
        """Influential inputs that leave far more variance when unknown than learning them alone would remove."""
        return [i for i in self.influential if acts_together(self.first, self.total)[i]]

    def monotone(self) -> list[int]:
        """Influential inputs with a clear effect of their own, most of which is a trend in one direction."""
        borrowed = set(self.proxies()) - set(self.stand_ins())
        return [
            i
            for i in self.influential
            if i not in borrowed
            and (self.first.low[i] > NEGLIGIBLE or self.of_event)
            and self.directions[i] ** 2 >= max(CORRELATED**2, self.first.estimate[i] / 2)
        ]


MOST_CARRIERS = 3
MOST_PROXY_SENTENCES = 3

FIXING_CAUTION = "That holds for one input at a time: two inputs that each add little cannot always both be fixed."


def interpret(view: Single, findings: Findings) -> list[str]:
    """Sentences on one output. Withheld estimates get their reason, and no reading of their numbers."""
    grid = view.grid
    if view.status != "ok":
        sound = replace(view, grid=grid.only(list(view.sound)))
        reason = full_stop(view.reason or view.status.capitalize())
        return [reason, *_what_stands(sound, findings), *emulated(findings, [view.output])]
    if not grid.shown:
        return ["No index could be estimated."]
    if not grid.has_shares:
        return [*other_measures.read_lead(view, findings), *condition(findings)]
    claims = Claims.of(view, findings)
    return [
        *_influence(claims),
        *condition(findings),
        *emulated(findings, [view.output]),
        *other_measures.unsettled_order(grid, claims.leading()),
        *_direction(claims, "the chance" if findings.event(view.output) else view.name),
        *_dependence(claims),
        *_together(claims, view, findings),
        *_interactions(claims),
        *_nonadditive(view, findings),
        *other_measures.pairs(view, findings),
        *_zero(claims),
        *other_measures.beyond_variance(view, findings, claims.influential),
        *_unexplained(claims, findings),
    ]


def _what_stands(view: Single, findings: Findings) -> Iterator[str]:
    """From the measures that have no estimate withheld. No input is called unimportant on those alone."""
    if not view.grid.has_shares:
        yield from other_measures.read_lead(view, findings) if view.sound else ()
    elif (claims := Claims.of(view, findings)).leading():
        yield from _influence(claims)
        yield from other_measures.unsettled_order(view.grid, claims.leading())
        yield from _direction(claims, "the chance" if findings.event(view.output) else view.name)


def emulated(findings: Findings, outputs: Sequence[str | None]) -> Iterator[str]:
    summary = findings.outputs
    missed = summary.reindex(columns=["emulator_error"])["emulator_error"][summary["output"].isin(outputs)].dropna()
    if len(missed):
        yield (
            "These numbers rest on an emulator. On runs that it has not seen, it misses up to "
            f"{percent_bound(missed.max())} of the variance, and the intervals allow for that."
        )


def condition(findings: Findings) -> Iterator[str]:
    if findings.given_success:
        yield "Failed runs were dropped, so all of this holds given that the model succeeds."


def _names(claims: Claims, inputs: list[int]) -> str:
    return listing(claims.grid.names(inputs))


def _influence(claims: Claims) -> Iterator[str]:
    grid, found, threshold = claims.grid, claims.leading(), f"{claims.threshold:g}"
    if found:
        shares = listing([f"{grid.inputs[i]} ({percent(claims.lead.estimate[i])})" for i in found], 8)
        yield f"Influential, by {MEASURES[grid.lead].noun}: {shares}."
    else:
        yield f"No input has an estimated index above the threshold of {threshold}."
    if rest := [i for i in claims.influential if i not in found]:
        yield f"Also influential, with a small share but another index above {threshold}: {_names(claims, rest)}."
    if unsure := claims.borderline():
        passes = agree(unsure, "passes", "pass")
        yield f"The intervals leave open whether {_names(claims, unsure)} {passes} the threshold of {threshold}."


def _direction(claims: Claims, output: str) -> Iterator[str]:
    monotone = claims.monotone()
    leading = np.sign(claims.directions[monotone[:1]]).sum()
    verbs = sorted((("rises", 1), ("falls", -1)), key=lambda trend: trend[1] != leading)
    signs = np.sign(claims.directions)
    if ways := trends({verb: claims.grid.names([i for i in monotone if signs[i] == sign]) for verb, sign in verbs}):
        # With dependence, this trend can be the opposite of the model's response to that input alone.
        dragged = (np.abs(claims.correlations[monotone]) >= CORRELATED).any()
        yield f"On average, {output} {ways}{' (correlated inputs change too)' * bool(dragged)}."


def _dependence(claims: Claims) -> Iterator[str]:
    if mutual := claims.stand_ins():
        yield _stand_ins(claims, mutual)
    if not claims.all_stand_in():
        by_carriers: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for proxy in claims.proxies():
            found = claims.carriers(proxy)
            by_carriers[tuple(found) if len(found) <= MOST_CARRIERS else ()].append(proxy)
        others = [i for i in by_carriers.pop((), []) if i not in mutual]
        for place, (carriers, proxies) in enumerate(by_carriers.items()):
            if place < MOST_PROXY_SENTENCES:
                yield _proxies(claims, proxies, f"correlation with {_names(claims, list(carriers))}")
            else:
                others += proxies
        if others:
            yield _proxies(claims, others, "dependence on other inputs")
    if mutual or claims.proxies():
        yield FIXING_CAUTION


def _stand_ins(claims: Claims, inputs: list[int]) -> str:
    names = _names(claims, inputs)
    who = agree(inputs, f"The other inputs stand in for {names}", f"{names} stand in for each other")
    return f"{who}, so the data cannot separate their effects: {_adds_little(claims, inputs)}."


def _proxies(claims: Claims, inputs: list[int], route: str) -> str:
    nothing_of_its_own = (claims.total.low < ZERO) & (claims.total.high < NEGLIGIBLE)
    only = "only" if nothing_of_its_own[inputs].all() else "almost only"
    acts = agree(inputs, f"acts {only} through its", f"act {only} through their")
    return f"{_names(claims, inputs)} {acts} {route}: {_adds_little(claims, inputs)}."


def _adds_little(claims: Claims, inputs: list[int]) -> str:
    most = percent_bound(claims.total.high[inputs].max())
    return f"{agree(inputs, 'it', 'each')} adds at most {most} once the other inputs are known"


def _together(claims: Claims, view: Single, findings: Findings) -> Iterator[str]:
    by_cause: dict[str, list[int]] = defaultdict(list)
    for i in claims.only_together():
        by_cause[_cause(claims, i, view, findings)].append(i)
    for cause, inputs in by_cause.items():
        alone = percent_bound(claims.first.high[inputs].max())
        left = percent_range(claims.total.estimate[inputs].min(), claims.total.estimate[inputs].max())
        yield (
            f"{_names(claims, inputs)} {agree(inputs, 'matters', 'matter')} mainly together with other inputs: "
            f"learning {agree(inputs, 'it', 'one')} alone would remove at most {alone} of the variance, yet {left} "
            f"would be left if it were the only unknown. {cause}."
        )


def _cause(claims: Claims, i: int, view: Single, findings: Findings) -> str:
    """Why an input's total far exceeds its first-order index."""
    if claims.of_event:
        return "That is usual for an event, since whether one input tips the output past the level depends on the rest"
    whole, pairs = findings.detail("nonadditive", view.output), other_measures.clear_pairs(view, findings)
    low, high = whole["low"].max(), whole["high"].max()  # NaN, which supports no claim, unless they were measured
    own = (pairs[["input", "other"]] == claims.grid.inputs[i]).any(axis=1)
    paired = pairs.loc[own & ~pairs["echo"], "estimate"].sum()
    excess, correlated = (
        claims.total.low[i] - claims.first.high[i],
        (np.abs(claims.correlations[i]) >= CORRELATED).any(),
    )
    # If the part of an input that no other explains has the effect by itself, no interaction is needed for it.
    cancels = claims.own.low[i] > claims.total.estimate[i] / 2 or high < excess / 2
    if len(whole) and paired > NEGLIGIBLE:
        return "It is both an interaction and correlated effects that cancel" if cancels else "That is an interaction"
    if cancels:
        return "The effects of correlated inputs partly cancel"
    if not correlated:
        return "That is an interaction" if low > NEGLIGIBLE else "This points to an interaction"
    if low > NEGLIGIBLE:
        return "No pair clearly accounts for that, so either correlated effects cancel or three or more inputs interact"
    return "This points to correlated effects that cancel, or to an interaction"


def _nonadditive(view: Single, findings: Findings) -> Iterator[str]:
    for estimate, low, high in findings.detail("nonadditive", view.output)[NUMBERS].dropna().to_numpy():
        if high < NEGLIGIBLE:
            yield f"The effects add up: interactions make at most {percent_bound(high)} of the variance."
        elif low < ZERO:
            yield f"Interactions cannot be told from 0, and make at most {percent_bound(high)} of the variance."
        else:
            interval = f" (interval {percent_range(low, high)})" * (percent(low) != percent(high))
            yield f"Interactions make {percent(estimate)} of the variance{interval}."
            if findings.detail("pairs", view.output)["high"].sum() < low / 2:
                yield "Pairs recover little of that, so most of it lies between three or more inputs."


def _interactions(claims: Claims) -> Iterator[str]:
    """Only the first-order indices of independent inputs add up."""
    grid = claims.grid
    if "first" not in grid.shown or len(grid.inputs) < 2 or np.isfinite(grid.unexplained).any():
        return
    if claims.first.high.sum() < 1 - NEGLIGIBLE:
        yield f"Interactions account for about {percent(1 - claims.first.estimate.sum())} of the variance."
    elif claims.first.low.sum() > 1 - SMALL:
        yield "The effects add up, with little or no interaction."


def _zero(claims: Claims) -> Iterator[str]:
    if inputs := claims.slight():
        most = percent_bound(claims.peak.high[inputs].max())
        matter = agree(inputs, "matters", "matter")
        yield f"{_names(claims, inputs)} {matter} little: no variance index exceeds {most}."
    if inputs := claims.indistinct_from_zero():
        most = claims.peak.high[inputs].max()
        bound = f" (at most {percent_bound(most)}{agree(inputs, '', ' each')})" if np.isfinite(most) else ""
        scope = ", as far as the variance goes" * bool((claims.grid.measure("delta").low[0, inputs] > ZERO).any())
        effects = agree(inputs, "effect", "effects")
        yield f"The {effects} of {_names(claims, inputs)} cannot be told from 0{bound}{scope}."


def _unexplained(claims: Claims, findings: Findings) -> Iterator[str]:
    estimate, low, high = claims.grid.unexplained[:, 0]
    if low < ZERO:
        yield f"The unexplained share of the variance cannot be told from 0 (at most {percent_bound(high)})."
    elif np.isfinite(estimate):
        interval = f" (interval {percent_range(low, high)})" if np.isfinite([low, high]).all() else ""
        yield (
            f"The inputs leave {percent(estimate)} of the variance unexplained{interval}: "
            "the output varies even when all of them are known"
            + ("." if findings.runs else ", or follows them too finely for these draws to show.")
        )
