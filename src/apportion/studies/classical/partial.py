"""The public function for partial rank correlation."""

from typing import Any

import numpy as np

from apportion.arrays import Seed
from apportion.draws import list_names
from apportion.errors import InputError, as_budget, require_choice
from apportion.joints import Fitted, Joint
from apportion.joints.stated.simulated import own_draws
from apportion.measures.classical.partial import partial_rank_correlations
from apportion.measures.classical.sequence import block_starts, points, whole_blocks
from apportion.models import ModelLike, as_model
from apportion.randomness import as_seed, repeatable, stream
from apportion.studies.classical.experiment import MOST_VALUES
from apportion.studies.failures import describe_failures, refuse_failures
from apportion.studies.intake import as_inputs, given_outputs, inputs_and_outputs, require_size
from apportion.studies.result import Result
from apportion.studies.settings import Failures
from apportion.studies.tabulate import tabulate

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
        evidence = joint.evidence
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
