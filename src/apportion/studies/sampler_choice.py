"""Choosing the learned distribution that the outputs accept."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from apportion.arrays import Bools
from apportion.joints import Fitted
from apportion.joints.sampler import Sampler
from apportion.measures.check import Verdict, check
from apportion.randomness import stream
from apportion.studies.assessment import Assessment
from apportion.studies.sources import DrawSource

# Shares of an output's variance.
_WORTH_A_BETTER_FIT = 0.006
MOST_BIAS = 0.03
MOST_SPREAD = 0.25


@dataclass(frozen=True, eq=False)
class Choice:
    """`folds` is empty for a stated distribution, which needs no check."""

    whole: Sampler
    folds: Sequence[Sampler]
    description: str
    verdict: Verdict
    tried: int = 1

    @property
    def rejected(self) -> Bools:
        return (self.verdict.worst > MOST_BIAS) | (self.verdict.spread > MOST_SPREAD)


def choose_sampler(assessment: Assessment) -> Choice:
    """The first fit that no output objects to, or else the one that they object to least."""
    problem, surrogate = assessment.problem, assessment.fit.surrogate
    joint, source, counted = problem.joint, problem.source, ~assessment.heavy
    if not isinstance(joint, Fitted) or not isinstance(source, DrawSource):
        each, whole = np.zeros((len(problem.players), len(counted))), np.zeros(len(counted))
        return Choice(joint.sampler, (), joint.description, Verdict(each, each, whole, whole, whole))
    choices: list[Choice] = []
    for learned in joint.candidates():
        verdict = check(source.pool, problem.players, learned.folds, surrogate, stream(problem.settings.seed, "check"))
        choices.append(Choice(learned.whole, learned.folds, learned.description, verdict))
        if not (counted & (choices[-1].rejected | (verdict.worst > _WORTH_A_BETTER_FIT))).any():
            break
    best = min(choices, key=lambda c: (c.rejected[counted].sum(), (c.verdict.typical + c.verdict.worst)[counted].sum()))
    return Choice(best.whole, best.folds, best.description, best.verdict, len(choices))
