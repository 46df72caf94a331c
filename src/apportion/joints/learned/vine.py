"""Learning a vine copula from draws."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyvinecopulib as pv
from scipy.special import ndtr, ndtri

from apportion.arrays import Floats
from apportion.draws.sample import FOLDS, Sample, resample
from apportion.errors import InputError
from apportion.joints.learned.em import FOLD_STEPS, Whitened
from apportion.joints.learned.independence import blocks_of
from apportion.joints.learned.mixtures import scale_options
from apportion.joints.mixture import Mixture
from apportion.joints.sampler import Learned, Product
from apportion.joints.scales import Scaled
from apportion.joints.stated.pair_copulas import vine_description, vine_scores

MOST_INPUTS = 30  # the pairs to select and fit grow as its square
_FITTING_ROWS, _FITTING_VALUES = 10_000, 600_000  # the second counts rows times pairs
_VINE_ROWS = 2**14  # a power of two, for Sobol' points
_COMPONENTS = (2, 4, 8, 16, 24)  # grown by splitting, to the last
_CONTROLS: dict[str, Any] = {
    "family_set": [*pv.families.itau, pv.BicopFamily.tll],
    "parametric_method": "itau",
    "selection_criterion": "bic",
}


def vines(sample: Sample, rng: np.random.Generator) -> Iterator[Learned]:
    """A vine for each independent block of inputs.

    A vine's conditionals are exact only along its own trees, so a mixture fitted to its rows supplies them.
    """
    blocks = tuple(blocks_of(sample))
    if (size := max(map(len, blocks))) > MOST_INPUTS:
        raise InputError(f'{size} inputs depend on each other, and a vine takes at most {MOST_INPUTS}. Use "mixture".')
    plan = [scale_options(column, sample, rng)[-1] for column in sample.rows.T]
    scores = np.column_stack([option.values for option in plan])
    copulas, parts = [], []
    for block in blocks:
        if len(block) == 1:
            space = Whitened(scores[:, block], sample.weights)
            parts.append([space.mixture(space.single(sample.weights))] * (FOLDS + 1))
        else:
            copulas.append(fits := _fits(ndtr(scores[:, block]), sample, rng))
            parts.append(_mixtures(fits, rng))
    scales = tuple(option.scale for option in plan)
    whole, *folds = (Scaled(scales, Product.of(blocks, own)) for own in zip(*parts, strict=True))
    description = vine_description(*(fits[0] for fits in copulas))
    yield Learned(whole, tuple(folds), f"{description}, conditioned through Gaussian mixtures")


def _fits(ranks: Floats, sample: Sample, rng: np.random.Generator) -> list[Any]:
    """The vine selected on every draw, and then its parameters without each fold."""
    pairs = ranks.shape[1] * (ranks.shape[1] - 1) / 2
    # The criterion counts rows, so take no more than the draws are worth.
    picks = resample(sample.weights, int(min(sample.effective, _FITTING_ROWS, _FITTING_VALUES / pairs)), rng)
    vine = pv.Vinecop.from_data(ranks[picks], pv.FitControlsVinecop(**_CONTROLS))
    return [vine, *(_refitted(vine, ranks[picks[sample.folds[picks] != fold]]) for fold in range(FOLDS))]


def _refitted(vine: Any, ranks: Floats) -> Any:
    copy = pv.Vinecop.from_json(vine.to_json())
    copy.fit(ranks, pv.FitControlsBicop(**_CONTROLS))
    return copy


def _mixtures(copulas: Sequence[Any], rng: np.random.Generator) -> list[Mixture]:
    """A mixture that follows the first vine into its tails, and then the same one adjusted to each of the others."""
    points = pv.utils.sobol(_VINE_ROWS, copulas[0].dim, [int(rng.integers(2**31))])
    noise, weights = ndtri(points.clip(1e-10, 1 - 1e-10)), np.ones(_VINE_ROWS)
    rows, *others = (vine_scores(copula, noise) for copula in copulas)
    space = Whitened(rows, weights)
    whole = space.single(weights)
    for size in _COMPONENTS:
        whole = space.improve(space.split(whole, weights, size), weights, steps=40, tolerance=1e-4)
    return [
        space.mixture(fit)
        for fit in (whole, *(space.at(own).improve(whole, weights, steps=FOLD_STEPS) for own in others))
    ]
