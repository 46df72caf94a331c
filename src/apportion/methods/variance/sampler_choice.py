"""Choosing the learned distribution that biases the outputs least."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from apportion.arrays import Bools
from apportion.draws.sample import Sample
from apportion.joints.sampler import Sampler
from apportion.methods.variance.exact_conditionals import ExactConditionals
from apportion.methods.variance.importance import MOST_STUCK, Importance, try_out
from apportion.methods.variance.sampler_check import SamplerBias, check
from apportion.methods.variance.surrogate_error import SurrogateError
from apportion.randomness import stream

# Shares of an output's variance.
_WORTH_A_BETTER_FIT, _WORTH_A_NETWORK = 0.006, 0.02
MOST_BIAS = 0.03
MOST_SPREAD = 0.25


@dataclass(frozen=True, eq=False)
class SamplerChoice:
    """`folds` is empty for a stated distribution, which needs no check.

    A log density gives `exact` conditionals of single inputs, unless it has `misplaced` an input. If its weights mix,
    `importance` applies them, `bias` is on the corrected draws, and `map_bias` keeps that on the sampler alone, whose
    Rosenblatt map they cannot correct.
    """

    whole: Sampler
    folds: Sequence[Sampler]
    description: str
    bias: SamplerBias
    map_bias: SamplerBias
    tried: int = 1
    exact: ExactConditionals | None = None
    misplaced: int | None = None
    importance: Importance | None = None

    @property
    def rejected(self) -> Bools:
        return fails(self.bias) | (self.misplaced is not None)


def fails(bias: SamplerBias) -> Bools:
    return (bias.largest > MOST_BIAS) | (bias.variance_gap > MOST_SPREAD)


def choose_sampler(assessment: SurrogateError) -> SamplerChoice:
    """The first fit that no output objects to, or else the one that they object to least."""
    problem, surrogate = assessment.problem, assessment.fit.surrogate
    joint, counted = problem.fitted, ~assessment.heavy
    if joint is None:
        exact = SamplerBias.none(len(problem.players), len(counted))
        return SamplerChoice(problem.joint.sampler, (), problem.joint.description, exact, exact)
    draws = joint.data
    choices: list[SamplerChoice] = []
    weighted = problem.log_density is not None
    for learned in joint.candidates():
        bias = check(draws, problem.players, learned.folds, surrogate, stream(problem.settings.seed, "check"))
        choices.append(SamplerChoice(learned.whole, learned.folds, learned.description, bias, bias))
        # A density removes a small bias more surely than another fit would.
        if not _objects(bias, counted, np.inf if weighted else _WORTH_A_BETTER_FIT):
            break
        if learned.last_quick and (weighted or not _objects(_best(choices, counted).bias, counted, _WORTH_A_NETWORK)):
            break
    best = _best(choices, counted)
    if weighted or (problem.spare_density is not None and best.rejected[counted].any()):
        corrected = _corrected(best, choices, assessment, draws)
        best = corrected if weighted or corrected.misplaced is None else best
    return replace(best, tried=len(choices))


def _objects(bias: SamplerBias, counted: Bools, most_bias: float) -> bool:
    return bool((fails(bias) | (bias.largest > most_bias))[counted].any())


def _best(choices: Sequence[SamplerChoice], counted: Bools) -> SamplerChoice:
    return min(choices, key=lambda c: (c.rejected[counted].sum(), (c.bias.mean + c.bias.largest)[counted].sum()))


def _corrected(
    best: SamplerChoice, choices: Sequence[SamplerChoice], assessment: SurrogateError, draws: Sample
) -> SamplerChoice:
    """With exact single inputs and, if a sampler has a density and its weights mix, with weights for the rest."""
    problem, rng = assessment.problem, stream(assessment.problem.settings.seed, "importance")
    exact, counted = ExactConditionals.tested(problem.density, draws, rng), ~assessment.heavy
    plain = replace(best, exact=exact, misplaced=exact.misplaced)
    weighable = [c for c in choices if c.whole.log_density(c.whole.centre[None]) is not None]
    if plain.misplaced is not None or not weighable:
        return plain
    choice = _best(weighable, counted)
    trial = try_out(problem.density, draws, choice.whole, rng)
    if trial.stuck >= MOST_STUCK or trial.misplaced is not None:
        return replace(plain, misplaced=trial.misplaced)
    importance = Importance(problem.density, trial.proposals)
    bias = check(draws, problem.players, choice.folds, assessment.fit.surrogate, rng, importance)
    weighed = replace(choice, bias=bias, exact=exact, importance=importance)
    return weighed if choice is best else _best([weighed, plain], counted)
