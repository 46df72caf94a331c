"""Learning a vine copula from draws."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyvinecopulib as pv
from scipy.special import ndtr, ndtri

from apportion.arrays import Floats
from apportion.draws.evidence import FOLDS, Evidence, resample
from apportion.errors import InputError
from apportion.joints.learned.em import Whitened
from apportion.joints.learned.mixture_learner import Learned
from apportion.joints.learned.selection import scale_options
from apportion.joints.mixture import Mixture
from apportion.joints.scales import Scaled
from apportion.joints.stated.vine import vine_description, vine_scores

MOST_INPUTS = 30
_FITTING_ROWS, _FITTING_VALUES = 10_000, 600_000  # the second counts rows times pairs
_VINE_ROWS = 2**14
_COMPONENTS = (2, 4, 8, 16, 24)
_CONTROLS: dict[str, Any] = {
    "family_set": [*pv.families.itau, pv.BicopFamily.tll],
    "parametric_method": "itau",
    "selection_criterion": "bic",
}


def vines(evidence: Evidence, rng: np.random.Generator) -> Iterator[Learned]:
    """A vine's conditionals are exact only along its own trees, so a mixture fitted to its rows supplies them."""
    varying = np.ptp(evidence.rows, axis=0) > 0
    size = int(varying.sum())
    if not 2 <= size <= MOST_INPUTS:
        raise InputError(f'A vine takes 2 to {MOST_INPUTS} inputs that vary, and there are {size}. Use "mixture".')
    plan = [scale_options(column, evidence, rng)[-1] for column in evidence.rows.T]
    scores = np.column_stack([option.values for option in plan])
    # The criterion counts rows, so take no more than the draws are worth.
    count = min(evidence.effective, _FITTING_ROWS, _FITTING_VALUES / (size * (size - 1) / 2))
    picks = resample(evidence.weights, int(count), rng)
    ranks = ndtr(scores[picks][:, varying])
    vine = pv.Vinecop.from_data(ranks, pv.FitControlsVinecop(**_CONTROLS))
    points = pv.utils.sobol(_VINE_ROWS, size, [int(rng.integers(2**31))])
    noise = ndtri(rng.permutation(points).clip(1e-10, 1 - 1e-10))

    def rows_of(copula: Any) -> Floats:
        rows = np.tile(scores[0], (_VINE_ROWS, 1))
        rows[:, varying] = vine_scores(copula, noise)
        return rows

    others = (rows_of(_refitted(vine, ranks[evidence.folds[picks] != fold])) for fold in range(FOLDS))
    whole, *folds = mixtures = _mixtures(rows_of(vine), others)
    scales = tuple(option.scale for option in plan)
    description = f"{vine_description(vine)}, conditioned through a mixture of {len(mixtures[0].weights)} Gaussians"
    yield Learned(Scaled(scales, whole), tuple(Scaled(scales, fold) for fold in folds), description)


def _refitted(vine: Any, ranks: Floats) -> Any:
    copy = pv.Vinecop.from_json(vine.to_json())
    copy.fit(ranks, pv.FitControlsBicop(**_CONTROLS))
    return copy


def _mixtures(rows: Floats, others: Iterator[Floats]) -> list[Mixture]:
    """A mixture that follows `rows` into their tails, and then the same one adjusted to each of `others`."""
    weights = np.ones(len(rows))
    space = Whitened(rows, weights)
    whole = space.single(weights)
    for size in _COMPONENTS:
        whole = space.improve(space.split(whole, weights, size), weights, steps=40, tolerance=1e-4)
    return [space.mixture(fit) for fit in (whole, *(space.at(own).improve(whole, weights, steps=8) for own in others))]
