"""Partial rank correlation coefficients."""

from typing import Any

import numpy as np

from apportion.arrays import Floats, Seed
from apportion.draws import list_names
from apportion.draws.sample import Sample
from apportion.errors import InputError
from apportion.intervals import Interval, from_deletions
from apportion.joints.rules import Constraint
from apportion.models import ModelLike
from apportion.names import Patterns
from apportion.randomness import repeatable
from apportion.results import untrusted
from apportion.results.result import Result
from apportion.study.intake import require_one
from apportion.study.loop import Loop, Steps
from apportion.study.method import method
from apportion.study.outputs import Failures
from apportion.study.sampling import MOST_VALUES, Supply

_USUAL_RUNS = 2_048
_SPARE_RUNS = 32  # beyond two for each input
_RIDGE = 1e-11  # gives 0, not 0 / 0, where the other inputs fix the ranks of the input or the output
_MOST_SCORE = 1 - 1e-12


def partial_rank_correlations(sample: Sample) -> Interval:
    """(outputs, inputs). The jackknife ranks afresh without each cluster, and works on Fisher's scale."""
    rows, values, weights, clusters = sample.rows, sample.values, sample.weights, sample.row_clusters
    levels = np.array([np.unique(column, return_inverse=True)[1] for column in (*rows.T, *values.T)])
    count, size = levels.shape[1], rows.shape[1]
    levels += count * np.arange(len(levels))[:, None]

    def masses(chosen: np.ndarray) -> np.ndarray:
        own = levels[:, chosen]
        return np.bincount(own.ravel(), np.tile(weights[chosen], len(own)), levels.size).reshape(levels.shape)

    def scores(mass: Floats, kept: Floats) -> Floats:
        ranks = ((mass.cumsum(axis=1) - mass / 2) / kept.sum() - 0.5).take(levels) * np.sqrt(kept)
        links = ranks[:size] @ ranks.T
        lengths = np.sqrt(np.vecdot(ranks, ranks)).clip(1e-9)
        links /= np.outer(lengths[:size], lengths)
        inverse = np.linalg.inv(links[:, :size] + _RIDGE * np.eye(size))
        slopes = inverse @ links[:, size:]
        left = np.maximum(1 - (slopes * links[:, size:]).sum(axis=0), _RIDGE)
        found = slopes / np.sqrt(np.square(slopes) + left * np.diag(inverse)[:, None])
        return np.arctanh(found.T.clip(-_MOST_SCORE, _MOST_SCORE))

    whole = masses(np.arange(count))
    without = [scores(whole - masses(clusters == c), weights * (clusters != c)) for c in np.unique(clusters)]
    return Interval(*map(np.tanh, from_deletions(scores(whole, weights), np.array(without))))


@method()
def prcc(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike | None = None,
    *,
    outputs: Any = None,
    select: Patterns | None = None,
    budget: int | None = None,
    constraint: Constraint | None = None,
    failures: Failures = "stop",
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """The partial rank correlation coefficient of each input with each output, from -1 to 1.

    It is the correlation between the ranks of the input and of the output, once the linear trends of both in the ranks
    of the other inputs are removed. It gives the direction and the steadiness of a monotone effect. It is no share of
    the variance, and is near 0 for an effect that rises and then falls. The inputs may be dependent.

    `budget` is the most model runs: by default 2,048, or 20 for each input. The other arguments are `analyze`'s.
    """
    require_one(model, outputs)
    supply = Supply(loop, inputs, outputs, constraint)
    if unordered := [name for name, labels in supply.categories.items() if len(labels) > 2]:
        raise InputError(f"The categories of {list_names(unordered)} have no ranks. Use `delta` or `shapley`.")
    size = len(supply.names)
    least = 2 * size + _SPARE_RUNS
    count = min(loop.allowance(least) or max(_USUAL_RUNS, 20 * size), MOST_VALUES // (4 * size))
    sample = yield from supply.evaluated(supply.quasi_random(count, loop.stream("prcc")), least)
    with repeatable():
        found = np.where(np.ptp(sample.rows, axis=0) > 0, partial_rank_correlations(sample), np.nan)
    return supply.result(
        sample,
        {"prcc": Interval(*np.where(untrusted.constant(sample.values)[:, None], np.nan, found))},
        unordered=(),
        seed=loop.seed if supply.draws is None else None,
        method=(
            f"Partial rank correlation coefficients were computed from {len(sample):,} runs. The 95% intervals come "
            "from a jackknife over blocks of runs, ranked afresh each time, on Fisher's scale."
        ),
    )
