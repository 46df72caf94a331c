"""Delta with the inputs made independent, then as they are, and what the two say of each input."""

from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Seed
from apportion.draws.sample import Sample
from apportion.errors import (
    FailedRunsError,
    InputError,
    ModelError,
)
from apportion.methods.given_data.api import (
    FEWEST_ROWS,
    USUAL_ROWS,
    DeltaEstimator,
    Estimator,
    Null,
    Stage,
    delta_index,
    measure,
    noise_table,
)
from apportion.methods.given_data.indices import Indices
from apportion.models import ModelLike
from apportion.names import Patterns
from apportion.results import untrusted
from apportion.results.result import Result
from apportion.study.loop import Loop, Steps
from apportion.study.method import method
from apportion.study.outputs import Failures
from apportion.study.sampling import Supply

_STAGE_ONE = "Stage 1 makes the inputs independent, so it visits combinations that your distribution rules out."


@method()
def two_stage_delta(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike | None = None,
    *,
    outputs: Any = None,
    select: Patterns | None = None,
    budget: int | None = None,
    estimator: DeltaEstimator = "regions",
    resamples: int = 1_000,
    null: Null = "permutation",
    false_positives: float = 0.05,
    failures: Failures = "stop",
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """Which inputs act directly, and which only through their dependence on others (De Carlo and others 2023).

    Stage 1, `delta_independent`, is delta with the same marginals made independent. Stage 2, `delta`, keeps the
    dependence. `details["verdicts"]` calls each input "direct" (above the noise at stage 1), "indirect only" (at stage
    2 alone) or "none", and says whether dependence "raises" a direct effect, "masks" it or leaves it "unchanged".
    `details["noise"]` has each stage's noise level, and the delta of an independent N(0, 1) column.

    `budget` covers both stages, and `false_positives` is the chance that an input with no effect at either is called
    anything but "none". `outputs` at the draws save the runs of stage 2; stage 1 always needs the model. Runs that fail
    at stage 1 are reported, and count as one more value of the output unless `failures` is "drop". The other arguments
    are `delta`'s.
    """
    if model is None:
        raise InputError(
            "Stage 1 runs the model on new combinations of the inputs, so it needs the model itself. With `outputs` "
            "alone, use `delta`, which is stage 2."
        )
    index, description = delta_index(estimator, loop.seed)
    description += " Stage 1 makes the inputs independent, and stage 2 does not (De Carlo and others 2023)."
    chosen = Estimator(index, description, resamples, null, false_positives)
    budget, supply = loop.allowance(FEWEST_ROWS * (1 + (outputs is None))), Supply(loop, inputs, outputs)
    rows = supply.spaced(budget // 2 if budget else USUAL_ROWS, loop.stream("rows"))
    own, names, notes = (yield from supply.evaluated(rows, FEWEST_ROWS)), loop.outputs, supply.notes
    count = budget - len(rows) * (outputs is None) if budget else min(len(supply.draws or rows), USUAL_ROWS)
    apart = yield from _run_apart(loop, supply, supply.independent(count, loop.stream("independent rows")))
    kept = supply.successes(apart, FEWEST_ROWS) if failures == "drop" else apart
    first = measure(chosen, supply, kept, loop.stream("stage 1"), stages=2)
    second = measure(chosen, supply, own, loop.stream("stage 2"), stages=2)
    if supply.draws is not None:
        # Shuffled rows are independent, but their marginals are known only as well as the draws give them.
        error = first.indices.error * np.sqrt(1 + len(apart) / supply.draws.effective)
        first = first._replace(indices=first.indices._replace(error=error))
    if np.isnan(apart.values).any():
        fate = "They were dropped." if failures == "drop" else "There, failure counts as one more value of the output."
        notes.append(f"{_STAGE_ONE} {supply.failure(apart)} {fate}")
    if np.isfinite(first.levels + second.levels).any():
        one, two = (np.nanmax(stage.noise.interval().estimate) for stage in (first, second))
        notes.append(
            f"An independent N(0, 1) noise column reaches delta {one:.4f} at stage 1 and {two:.4f} at stage 2."
        )
    stages = {"delta_independent": first, "delta": second}
    return supply.result(
        own,
        {name: stage.indices.interval() for name, stage in stages.items()},
        details={"noise": noise_table(names, stages), "verdicts": _verdicts(names, supply.names, first, second)},
        method=chosen.paragraph(),
        given_success=failures == "drop" and loop.failed > 0,
    )


def _run_apart(loop: Loop, supply: Supply, sample: Sample) -> Steps[Sample]:
    """An exception in a batch would fail its sound rows too, so only a model of one row may raise."""
    by_row = loop.model is not None and loop.model.takes == "row"
    try:
        values = yield from loop.run(supply.frame(sample), own=False, errors="fail" if by_row else "raise")
    except ModelError as error:
        raise ModelError(f"{_STAGE_ONE} Have the model return NaN for those that it cannot run. {error}") from error
    sample = sample.with_values(untrusted.without_rounding(values))
    if np.isnan(values).any(axis=1).all():
        raise FailedRunsError(f"{_STAGE_ONE} {supply.failure(sample)} Use `delta`, which is stage 2 alone.")
    return sample


def _verdicts(outputs: tuple[str, ...], inputs: tuple[str, ...], first: Stage, second: Stage) -> pd.DataFrame:
    """An output that is constant at either stage has none."""
    verdict = np.select([first.nonzero, second.nonzero], ["direct", "indirect only"], "none")
    changes = [~first.nonzero, _exceeds(second.indices, first.indices), _exceeds(first.indices, second.indices)]
    dependence = np.select(changes, ["", "raises", "masks"], "unchanged")
    labels = pd.MultiIndex.from_product([outputs, inputs], names=["output", "input"])
    table = pd.DataFrame({"verdict": verdict.T.ravel(), "dependence": dependence.T.ravel()}, labels).reset_index()
    return table[np.isfinite(first.levels + second.levels).repeat(len(inputs))].reset_index(drop=True)


def _exceeds(one: Indices, other: Indices) -> Any:
    return one.floor - other.ceiling > np.hypot(one.reach, other.reach)
