"""The public function for partial rank correlation."""

from typing import Any

import numpy as np

from apportion.arrays import Floats, Ints, Seed
from apportion.draws import list_names
from apportion.errors import InputError, as_budget, require_choice
from apportion.intervals import Interval, from_deletions
from apportion.joints import Fitted, Joint
from apportion.joints.joint import own_draws
from apportion.joints.quasi_random import block_starts, points, whole_blocks
from apportion.methods.independent.experiment import MOST_VALUES
from apportion.models import ModelLike, as_model
from apportion.randomness import as_seed, repeatable, stream
from apportion.results.result import Result
from apportion.results.tabulate import tabulate
from apportion.study.intake import as_inputs, given_outputs, inputs_and_outputs, require_size
from apportion.study.outputs import Failures, describe_failures, refuse_failures

_RIDGE = 1e-11  # gives 0, not 0 / 0, where the other inputs fix the ranks of the input or the output
_MOST_SCORE = 1 - 1e-12


def partial_rank_correlations(rows: Floats, values: Floats, weights: Floats, clusters: Ints) -> Interval:
    """(outputs, inputs). The jackknife ranks afresh without each cluster, and works on Fisher's scale."""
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


_USUAL_RUNS = 2_048


def prcc(
    inputs: Any,
    model: ModelLike | None = None,
    *,
    outputs: Any = None,
    budget: int | None = None,
    failures: Failures = "stop",
    rng: Seed = None,
    progress: bool | None = None,
) -> Result:
    """The partial rank correlation coefficient of each input with each output, from -1 to 1.

    It is the correlation between the ranks of the input and of the output, once the linear trends of both in the ranks
    of the other inputs are removed. It gives the direction and the steadiness of a monotone effect. It is no share of
    the variance, and is near 0 for an effect that rises and then falls. The inputs may be dependent.

    `budget` is the most model runs: by default 2,048, or 20 for each input. The other arguments are `analyze`'s.
    """
    inputs, outputs = inputs_and_outputs(inputs, model, outputs)
    require_choice("failures", failures, Failures)
    seed, given = as_seed(rng), as_inputs(inputs)
    draws = own_draws(given) if isinstance(given, Joint) else given
    joint = given if isinstance(given, Fitted) or draws is None else Fitted(draws, "auto", seed)
    assert isinstance(joint, Joint)
    size, least = len(joint.names), 2 * len(joint.names) + 32
    budget = as_budget(budget, least=least)
    if unordered := [name for name, labels in joint.categories.items() if len(labels) > 2]:
        raise InputError(f"The categories of {list_names(unordered)} have no ranks. Use `delta` or `shapley`.")
    count = min(budget or max(_USUAL_RUNS, 20 * size), MOST_VALUES // (4 * size))
    if isinstance(joint, Fitted):
        evidence = joint.data
        picks = evidence.spaced(len(evidence.rows) if model is None else count)
        rows, weights, clusters = (
            evidence.rows[picks],
            evidence.weights[picks],
            evidence.clusters[evidence.segments[picks]],
        )
    else:
        rows = joint.sampler.generate(points(whole_blocks(count), joint.sampler.noise_size, stream(seed, "prcc")))
        weights, clusters = np.ones(len(rows)), np.searchsorted(block_starts(len(rows)), np.arange(len(rows)), "right")
    if model is None:
        names, values = given_outputs(inputs, joint, outputs)
        values = np.where(np.isfinite(values), values, np.nan)
    else:
        with as_model(model).running(progress) as run:
            table = run(joint.frame(rows), errors="raise" if failures == "stop" else "fail")
        names, values = tuple(table.columns), table.to_numpy(float)
    require_size(joint, len(names))
    refuse_failures(joint.names, rows, names, values, failures)
    kept, notes = ~np.isnan(values).any(axis=1), list(joint.notes)
    if not kept.all():
        notes.append(f"{describe_failures(joint.names, rows, names, values)} They were dropped.")
        if kept.sum() < least or len(np.unique(clusters[kept])) < 2:
            raise InputError(f"{notes[-1]} That leaves too few. Repair the model, or raise the budget.")
    with repeatable():
        found = np.stack(partial_rank_correlations(rows[kept], values[kept], weights[kept], clusters[kept]))
    return tabulate(
        {"prcc": np.where(np.ptp(rows[kept], axis=0) > 0, found, np.nan)},
        inputs=joint.names,
        outputs=names,
        rows=rows[kept],
        values=values[kept],
        weights=weights[kept],
        notes=notes,
        runs=0 if model is None else len(rows),
        failed_runs=int((~kept).sum()),
        given_success=not kept.all(),
        seed=None if draws else seed,
        files=joint.files,
        method=(
            f"Partial rank correlation coefficients were computed from {kept.sum():,} runs. The 95% intervals come "
            "from a jackknife over blocks of runs, ranked afresh each time, on Fisher's scale."
        ),
    )
