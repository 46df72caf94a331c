"""Choosing the learned distribution that the outputs accept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from apportion.arrays import Bools
from apportion.joints import Fitted
from apportion.joints.sampler import Sampler
from apportion.measures.check import Verdict, check
from apportion.measures.importance import MOST_STUCK, Importance, Trial, try_out
from apportion.randomness import stream
from apportion.studies.assessment import Assessment
from apportion.studies.sources import DrawSource

# Shares of an output's variance.
_WORTH_A_BETTER_FIT, _WORTH_A_NETWORK = 0.006, 0.02
MOST_BIAS = 0.03
MOST_SPREAD = 0.25


@dataclass(frozen=True, eq=False)
class Choice:
    """`folds` is empty for a stated distribution, which needs no check.

    With a log density, `trial` says how its weights fared. If they are usable, `importance` applies them, `verdict` is
    on the corrected draws, and `map_verdict` keeps that on the sampler alone, whose Rosenblatt map they cannot correct.
    """

    whole: Sampler
    folds: Sequence[Sampler]
    description: str
    verdict: Verdict
    map_verdict: Verdict
    tried: int = 1
    trial: Trial | None = None
    importance: Importance | None = None

    @property
    def rejected(self) -> Bools:
        return fails(self.verdict) | (self.trial is not None and self.importance is None)


def fails(verdict: Verdict) -> Bools:
    return (verdict.worst > MOST_BIAS) | (verdict.spread > MOST_SPREAD)


def choose_sampler(assessment: Assessment) -> Choice:
    """The first fit that no output objects to, or else the one that they object to least."""
    problem, surrogate = assessment.problem, assessment.fit.surrogate
    joint, source, counted = problem.joint, problem.source, ~assessment.heavy
    if not isinstance(joint, Fitted) or not isinstance(source, DrawSource):
        each, whole = np.zeros((len(problem.players), len(counted))), np.zeros(len(counted))
        exact = Verdict(each, each, whole, whole, whole)
        return Choice(joint.sampler, (), joint.description, exact, exact)
    choices: list[Choice] = []
    weighted = problem.log_density is not None
    for learned in joint.candidates():
        verdict = check(source.pool, problem.players, learned.folds, surrogate, stream(problem.settings.seed, "check"))
        choices.append(Choice(learned.whole, learned.folds, learned.description, verdict, verdict))
        # A density removes a small bias more surely than another fit would.
        if not _objects(verdict, counted, np.inf if weighted else _WORTH_A_BETTER_FIT):
            break
        if learned.last_quick and (
            weighted or not _objects(_best(choices, counted).verdict, counted, _WORTH_A_NETWORK)
        ):
            break
    best = _best(choices, counted)
    if weighted:
        best = _corrected(best, assessment, source)
    elif problem.spare_density is not None and best.rejected[counted].any():
        weighable = [c for c in choices if c.whole.log_density(c.whole.centre[None]) is not None]
        if weighable:
            best = _best([best, _corrected(_best(weighable, counted), assessment, source)], counted)
    return replace(best, tried=len(choices))


def _objects(verdict: Verdict, counted: Bools, most_bias: float) -> bool:
    return bool((fails(verdict) | (verdict.worst > most_bias))[counted].any())


def _best(choices: Sequence[Choice], counted: Bools) -> Choice:
    return min(choices, key=lambda c: (c.rejected[counted].sum(), (c.verdict.typical + c.verdict.worst)[counted].sum()))


def _corrected(choice: Choice, assessment: Assessment, source: DrawSource) -> Choice:
    problem, rng = assessment.problem, stream(assessment.problem.settings.seed, "importance")
    trial = try_out(problem.density, source.pool, choice.whole, rng)
    if trial.stuck >= MOST_STUCK or trial.misplaced is not None:
        return replace(choice, trial=trial)
    importance = Importance(problem.density, trial.proposals)
    verdict = check(source.pool, problem.players, choice.folds, assessment.fit.surrogate, rng, importance)
    return replace(choice, verdict=verdict, trial=trial, importance=importance)
