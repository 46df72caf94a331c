"""Methods that move one input at a time from each of many base points."""

import numpy as np
from scipy.special import ndtr, ndtri

from apportion.arrays import Floats, Seed
from apportion.draws import list_names
from apportion.errors import InputError, require_whole
from apportion.intervals import jackknife, too_heavy
from apportion.joints import Joint
from apportion.joints.quasi_random import block_sums, points, spread, whole_blocks
from apportion.joints.stated.marginals import Fixed, Uniform
from apportion.methods.independent.experiment import Experiment, Standard
from apportion.models import ModelLike
from apportion.results.result import Result
from apportion.study.groups import Groups
from apportion.study.intake import THRESHOLD
from apportion.study.loop import Loop, Steps
from apportion.study.method import method

_MORRIS_LEAST, _MORRIS_USUAL, _MOST_LEVELS = 8, 64, 1_000
_DGSM_LEAST, _DGSM_USUAL = 32, 256
_SCORE_STEP, _RANGE_STEP = 0.002, 0.0005  # well above the rounding of a model in single precision
_MORRIS_NOISE, _DGSM_NOISE = 1e-3, 1e-8
_ROUNDING = 1e-6
_ROUGH = (
    "Its derivatives do not describe it: it has jumps, or slopes that are steep in only a few places. Use "
    "`two_matrix` or `morris`, which take large steps."
)


@method()
def morris(
    loop: Loop,
    /,
    inputs: Joint,
    model: ModelLike,
    *,
    budget: int | None = None,
    levels: int = 4,
    groups: Groups | None = None,
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """Screen independent inputs by their elementary effects (Morris 1991), in the output's units.

    Each input takes `levels` values: evenly spaced from end to end if it is uniform, and otherwise the medians of bins
    of equal probability. An elementary effect is the change in the output when one input moves by half its levels, over
    that step as a share of the grid's span. `mu_star` is the effects' mean size, `mu` their mean, and `sigma` their
    standard deviation. Groups and categorical inputs have no direction, and so only `mu_star`.

    Each base point costs d + 1 runs. `budget` must allow 8 of them, and the default is 64. The model must be
    deterministic. The other arguments are `two_matrix`'s.
    """
    require_whole("levels", levels, least=2)
    if not levels or levels % 2 or levels > _MOST_LEVELS:
        raise InputError(f"`levels` must be even, and at most {_MOST_LEVELS:,}; got {levels}.")
    experiment = Experiment(loop, inputs, groups)
    owners, count, grid = experiment.players.owners, len(experiment.players), _grid(experiment, levels)
    experiment.require_budget(experiment.repeat_runs + _MORRIS_LEAST * (count + 1))
    yield from experiment.require_steady(_MORRIS_NOISE)
    rows = _base_rows(experiment, experiment.most_rows(count + 1), _MORRIS_USUAL)
    scores = points(rows, len(owners), experiment.stream("design"))
    start = (ndtr(scores) * levels).astype(int)
    base, moved = (np.take_along_axis(grid, at, axis=0) for at in (start, (start + levels // 2) % levels))
    standard = Standard((yield from experiment.run_crosses(base, moved, owners == np.arange(-1, count)[:, None])))
    firsts = np.unique(owners, return_index=True)[1]
    steps = np.where(start[:, firsts] < levels // 2, 1, -1) * levels / (2 * (levels - 1))
    effects = (standard.values[:, 1:] - standard.values[:, :1]) / steps[..., None]

    def statistic(sums: Floats) -> Floats:
        size, absolute, mean, square = (sums / sums[:, :1]).swapaxes(0, 1)
        return np.stack([absolute, mean, (square - np.square(mean)) * sums[:, 0] / (sums[:, 0] - size)], axis=1)

    terms = np.stack([np.ones_like(effects), np.abs(effects), effects, np.square(effects)], axis=1)
    # On a grid the blocks of a sequence can all share one error, so these blocks are random.
    terms = experiment.stream("blocks").permutation(terms)
    # Effects that cancel give 0, not rounding error, and an exact estimate still has an interval that holds it.
    found = np.stack(jackknife(statistic, block_sums(terms)), axis=1).mT.round(12)
    absolute, mean, variance = found + _ROUNDING * np.abs(found) * np.array([0, -1, 1])[:, None, None]
    categorical = experiment.joint.is_categorical
    unit = standard.sd[:, None]
    signed = np.where((np.bincount(owners) == 1) & ~categorical[firsts], unit, np.nan)
    return experiment.result(
        {"mu_star": absolute.clip(0) * unit, "mu": mean * signed, "sigma": np.sqrt(variance.clip(0)) * signed},
        standard,
        [""] * len(experiment.outputs),
        None,
        method=(
            f"Elementary effects (Morris 1991; Campolongo, Cariboni and Saltelli 2007) were taken on a grid of "
            f"{levels} levels, radially from {len(scores):,} scrambled Sobol' points. The 95% intervals come from a "
            "jackknife over random blocks of the points."
        ),
    )


@method()
def dgsm(
    loop: Loop,
    /,
    inputs: Joint,
    model: ModelLike,
    *,
    budget: int | None = None,
    groups: Groups | None = None,
    threshold: float = THRESHOLD,
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """Derivative-based measures of independent, continuous inputs (Sobol' and Kucherenko 2009).

    `dgsm` is E (dY/dX_i)^2, by finite differences. `dgsm_bound` is an upper limit on the total index, by Poincare's
    inequality: (b - a)^2 `dgsm` / (pi^2 V) for a uniform input, and E (dY/dZ_i)^2 / V for any other, with Z_i its
    normal score. A group has the sum of its members' bounds, and no `dgsm`.

    Each base point costs d + 1 runs, and every eighth takes d large steps too. An output whose large steps exceed its
    bounds has jumps, and is withheld. `budget` must allow 32 base points, and the default is 256. The model must be
    deterministic. The other arguments are `two_matrix`'s.
    """
    experiment = Experiment(loop, inputs, groups, threshold)
    marginals, size = experiment.marginals, len(experiment.marginals)
    if stepped := [name for name, own in zip(experiment.joint.names, marginals, strict=True) if own.discrete]:
        raise InputError(f"There is no derivative for discrete inputs: {list_names(stepped)}. Use `morris`.")
    experiment.require_budget(experiment.repeat_runs + _DGSM_LEAST // 8 * (9 * size + 8))
    uniform, swaps = np.array([isinstance(own, Uniform) for own in marginals]), np.eye(size + 1, size, -1, bool)
    spans = np.where(uniform, [own.support[1] - own.support[0] for own in marginals], 0)
    yield from experiment.require_steady(_DGSM_NOISE)
    rows = _base_rows(experiment, 8 * experiment.most_rows(9 * size + 8), _DGSM_USUAL)
    scores = spread(rows, uniform, experiment.stream("design"))
    base, signs = experiment.values(scores), experiment.stream("signs").choice([-1, 1], scores.shape)
    inward = np.where(np.abs(ndtr(scores) - 0.5) > 0.5 - _RANGE_STEP, -np.sign(scores), signs)
    near = np.where(uniform, base + inward * _RANGE_STEP * spans, experiment.values(scores + signs * _SCORE_STEP))
    outputs = yield from experiment.run_crosses(base, near, swaps)
    far = experiment.values(experiment.stream("far").standard_normal((len(base) // 8, size)))
    jumps = (yield from experiment.run_crosses(base[: len(far)], far, swaps[1:])) - outputs[: len(far), :1]
    standard, members = Standard(outputs), experiment.players.owners == np.arange(len(experiment.players))[:, None]
    values, changes = standard.values[:, :1], np.square(standard.values[:, 1:] - standard.values[:, :1])
    slopes = changes / np.square(np.where(near == base, np.inf, near - base))[..., None]
    limits = changes / np.square(np.where(uniform, np.pi * _RANGE_STEP, _SCORE_STEP))[:, None]

    def bounds(terms: Floats) -> Floats:
        def statistic(sums: Floats) -> Floats:
            return sums[:, 3:] / (sums[:, 2:3] - np.square(sums[:, 1:2]) / sums[:, :1])

        return np.stack(jackknife(statistic, block_sums(np.hstack([values**0, values, values**2, terms])))).clip(0)

    totals = np.square(jumps / np.where(standard.live, standard.sd, 1)) / 2
    least_totals = totals.mean(axis=0) - 3 * totals.std(axis=0) / np.sqrt(len(totals))
    rough = (least_totals > 1.5 * bounds(limits)[2] + 0.01).any(axis=0) | too_heavy(limits.sum(axis=1))
    reasons = np.select([too_heavy(np.square(values[:, 0])), rough], [standard.heavy_reasons, _ROUGH], "")
    terms = np.hstack([values**0, slopes[:, members.argmax(axis=1)]])
    squares = np.stack(jackknife(lambda sums: sums[:, 1:] / sums[:, :1], block_sums(terms))).clip(0) * standard.sd**2
    measures = {
        "dgsm_bound": bounds(members @ limits),
        "dgsm": np.where(members.sum(axis=1)[:, None] == 1, squares, np.nan),
    }
    return experiment.result(
        {name: np.where(reasons == "", numbers, np.nan).mT for name, numbers in measures.items()},
        standard,
        reasons,
        (scores, outputs[:, 0]),
        method=(
            f"Mean squared derivatives (Sobol' and Kucherenko 2009) were taken by finite differences at {len(base):,} "
            "quasi-random points, and turned into bounds on the total indices by Poincare's inequality. The 95% "
            "intervals come from a jackknife over blocks of the points."
        ),
    )


def _base_rows(experiment: Experiment, most: int, usual: int) -> int:
    return whole_blocks(most if experiment.budget else min(most, usual))


def _grid(experiment: Experiment, levels: int) -> Floats:
    """(levels, inputs)."""
    medians, columns = ndtri((np.arange(levels) + 0.5) / levels), []
    for name, own in zip(experiment.joint.names, experiment.marginals, strict=True):
        columns.append(np.linspace(*own.support, levels) if isinstance(own, Uniform) else own.inverse(medians))
        if np.ptp(columns[-1]) == 0 and not isinstance(own, Fixed):
            raise InputError(f"`{name}` has one value at all {levels} levels, so it would never move. Raise `levels`.")
    return np.transpose(columns)
