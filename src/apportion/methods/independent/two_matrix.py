"""The two-matrix estimator of Sobol' indices."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, Literal

import numpy as np

from apportion.arrays import Floats, Seed
from apportion.errors import InputError, require_whole
from apportion.intervals import too_heavy
from apportion.joints import Joint
from apportion.joints.joint import own_draws
from apportion.joints.quasi_random import points, whole_blocks
from apportion.methods.independent.experiment import Experiment, Standard
from apportion.methods.independent.pick_freeze import Control, Crosses, Training, controls, indices
from apportion.models import ModelLike
from apportion.randomness import repeatable
from apportion.results.result import Result
from apportion.study.groups import Groups
from apportion.study.intake import THRESHOLD
from apportion.study.loop import Loop, Steps
from apportion.study.method import method
from apportion.study.model_check import HARMLESS, STOCHASTIC

_LEAST_BASE, _BASES = 32, (128, 512, 2_048, 8_192)
_LEAST_TRAINING, _MOST_TRAINING = 32, 4_096
_PRECISION = 0.01
_PLAIN = {"first": ["first"], "total": ["total"]}
_FOUR = {"first": ["first_full", "first_independent"], "total": ["total_full", "total_independent"]}


@method()
def two_matrix(
    loop: Loop,
    /,
    inputs: Joint,
    model: ModelLike,
    *,
    budget: int | None = None,
    base: int | None = None,
    second_order: bool | None = None,
    surrogate: Literal["auto"] | bool = "auto",
    groups: Groups | None = None,
    threshold: float = THRESHOLD,
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """Sobol' indices of independent inputs: `first` is Var E(Y | X_i) / V, and `total` is E Var(Y | the others) / V.

    The model is run on two quasi-random matrices of N rows, and on one with each input taken from the other. That is
    N (d + 2) runs, or N (2 d + 2) with second order, and up to 32 more to test whether the model is stochastic. If it
    is, its noise is reported as `unexplained`, at the cost of one more input.

    Args:
        inputs: a joint distribution of independent inputs.
        model: as in `analyze`.
        budget: the most model runs; N is the largest that fits. With neither this nor `base`, N grows from 128 until
            every half-width is within 0.01, or to 8,192.
        base: N.
        second_order: whether to estimate each pair's own share, in `details["pairs"]`. By default, up to 20 inputs.
        surrogate: the control variate, or False for none. Up to a third of the runs train it, and at most 4,096.
        groups: names for sets of inputs that are to count as one.
        threshold: as in `analyze`.
        rng: a seed or generator. The same one gives the same numbers for any worker count and batch size.
        progress: whether to show a progress bar; by default, on a terminal or in a notebook.
    """
    require_whole("base", base, least=_LEAST_BASE)
    if surrogate not in ("auto", True, False):
        raise InputError(f'`surrogate` must be "auto" or False here; got {surrogate!r}.')
    return _study(Experiment(loop, inputs, groups, threshold), base, second_order, bool(surrogate), _PLAIN)


def independent_sobol(loop: Loop, inputs: Any, groups: Groups | None, threshold: float) -> Steps[Result] | None:
    """What `sobol` reduces to for stated, independent inputs; None for any others, or for too small a budget."""
    if not isinstance(inputs, Joint) or own_draws(inputs) is not None or inputs.dependent:
        return None
    experiment = Experiment(loop, inputs, groups, threshold)
    if loop.budget is not None and loop.budget < experiment.repeat_runs + _BASES[0] * (2 * len(experiment.players) + 4):
        return None
    return _study(experiment, None, None, True, _FOUR)


def _study(
    experiment: Experiment,
    base: int | None,
    second_order: bool | None,
    surrogate: bool,
    labels: Mapping[str, Sequence[str]],
    noisy: bool = False,
) -> Steps[Result]:
    count, owners = len(experiment.players), experiment.players.owners
    least = base or _LEAST_BASE
    experiment.require_budget(experiment.repeat_runs + least * (count * (2 if second_order else 1) + 2))
    noisy = noisy or bool((yield from experiment.repeat_check()).max() > STOCHASTIC)
    players, pairs = count + noisy, experiment.wants_pairs(second_order)
    pairs = pairs and bool(second_order or experiment.most_rows(2 * players + 2) >= least)
    width = players * (1 + pairs) + 2
    experiment.require_budget(experiment.loop.runs + least * width)
    if (most := experiment.most_rows(width)) < least:
        raise InputError(f"With these inputs and outputs, `base` can be at most {most:,}. Return fewer outputs.")
    sizes = _sizes(most, least, width, base, experiment.budget is not None, surrogate)
    outputs, trained = np.empty((0, width, len(experiment.outputs))), np.empty((0, len(experiment.outputs)))
    for size, pilot in sizes:
        design = Crosses.drawn(size, owners, players, pairs, experiment.stream("design"))
        scores = points(max(pilot, 1), len(owners), experiment.stream("training"))[:pilot]
        if pilot > len(trained):
            trained = np.vstack([trained, (yield from experiment.run(experiment.values(scores[len(trained) :])))])
        if not noisy and (experiment.loop.noise > HARMLESS).any():
            break
        fresh = design[len(outputs) :]
        rows = experiment.values(fresh.base), experiment.values(fresh.other)
        outputs = np.concatenate([outputs, (yield from experiment.run_crosses(*rows, design.swaps))])
        standard = Standard(outputs)
        numbers = _estimates(experiment, design, standard, (scores, trained), noisy)
        heavy = too_heavy(np.square(np.vstack([standard.values[:, 0], standard.values[:, 1 + players]])))
        if not heavy.any() and np.nan_to_num(numbers[2] - numbers[1]).max() <= 2 * _PRECISION:
            break
    if not noisy and (experiment.loop.noise > HARMLESS).any():  # noise too rare for the first repeats to show
        return (yield from _study(experiment, base, second_order, surrogate, labels, noisy=True))
    found = {"first": numbers[..., :count], "total": numbers[..., players : players + count]}
    measures = {label: found[name] for name in found for label in labels[name]}
    if noisy:
        measures["unexplained"] = np.where(numbers[0, :, 2 * players - 1] > 0, numbers[..., 2 * players - 1], np.nan)
    second = numbers[..., 2 * players :][..., np.triu_indices(players * pairs, 1)[1] < count]
    return experiment.result(
        measures,
        standard,
        np.where(heavy, standard.heavy_reasons, ""),
        (design.base, outputs[:, 0]),
        details=experiment.pair_table(second),
        method=_method(size, pairs, pilot),
    )


def _sizes(most: int, least: int, width: int, base: int | None, capped: bool, surrogate: bool) -> list[tuple[int, int]]:
    """For each round, N and the runs that train the surrogate. There is room for `most` rows of `width` runs."""
    if base or not capped:
        sizes = [base] if base else sorted({whole_blocks(min(size, most)) for size in _BASES})
    else:
        sizes = [whole_blocks(max(most - surrogate * min(most // 3, _MOST_TRAINING // width), least))]
    pilots = [min(size * width // 2, _MOST_TRAINING) if base or not capped else _MOST_TRAINING for size in sizes]
    pilots = [min(pilot, (most - size) * width) if capped else pilot for size, pilot in zip(sizes, pilots, strict=True)]
    return [(size, pilot * (surrogate and pilot >= _LEAST_TRAINING)) for size, pilot in zip(sizes, pilots, strict=True)]


def _estimates(
    experiment: Experiment, design: Crosses, standard: Standard, pilot: tuple[Floats, Floats], noisy: bool
) -> Floats:
    """(estimate, low, high) by outputs by indices."""
    live, players = np.flatnonzero(standard.live), design.players
    numbers = np.full((3, len(standard.live), 2 * players + design.both_sides * players * (players - 1) // 2), np.nan)
    values, (scores, trained) = standard.values[..., live], pilot
    variates: Iterator[Control | None] = repeat(None)
    if len(scores):
        training = Training(
            scores, (trained[:, live] - standard.mean[live]) / standard.sd[live], standard.variation[live]
        )
        variates = controls(design, values, training, experiment.marginals, experiment.stream("surrogate"))
    with repeatable():
        for place, (output, control) in enumerate(zip(live, variates, strict=False)):
            numbers[:, output] = indices(design.shaped(values[..., place]), control, noisy=noisy)
    return numbers.clip(0, 1)


def _method(base: int, pairs: bool, pilot: int) -> str:
    sources = "Saltelli 2002; Azzini, Mara and Rosati 2021" if pairs else "Jansen 1999; Saltelli et al. 2010"
    control = f" A surrogate, trained on {pilot:,} further runs, was a control variate." if pilot else ""
    return (
        f"Sobol' indices were estimated from two matrices of {base:,} scrambled Sobol' points and their crosses "
        f"({sources}).{control} The 95% intervals come from a jackknife over blocks of the sequence."
    )
