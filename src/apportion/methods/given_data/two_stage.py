"""Delta with the inputs made independent, then as they are, and what the two say of each input."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Seed
from apportion.errors import (
    FailedRunsError,
    InputError,
    ModelError,
    as_budget,
)
from apportion.methods.given_data.api import (
    DeltaEstimator,
    Method,
    Null,
    Stage,
    conclude,
    delta_index,
    failure_note,
    measure,
    usable,
)
from apportion.methods.given_data.indices import Indices
from apportion.models import Model, ModelLike, Runner, as_model
from apportion.randomness import as_seed
from apportion.results.result import Result
from apportion.study.outputs import Failures
from apportion.study.sampling import FEWEST_ROWS, Runs, Supply

_STAGE_ONE = "Stage 1 makes the inputs independent, so it visits combinations that your distribution rules out."


def two_stage_delta(
    inputs: Any,
    model: ModelLike | None = None,
    *,
    outputs: Any = None,
    budget: int | None = None,
    estimator: DeltaEstimator = "regions",
    resamples: int = 1_000,
    null: Null = "permutation",
    false_positives: float = 0.05,
    failures: Failures = "stop",
    rng: Seed = None,
    progress: bool | None = None,
) -> Result:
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
    seed, runner = as_seed(rng), as_model(model)
    index, description = delta_index(estimator, seed)
    description += " Stage 1 makes the inputs independent, and stage 2 does not (De Carlo and others 2023)."
    method = Method(index, description, resamples, null, false_positives, failures, seed)
    budget, supply = as_budget(budget, least=FEWEST_ROWS * (1 + (outputs is None))), Supply(inputs, None, seed)
    with runner.running(progress) as run:
        if outputs is None:
            made = supply.rows(budget and budget // 2).through(run, failures)
        else:
            made = supply.with_outputs(outputs)
        own, notes = usable(supply, made, failures)
        spent = len(made) * (outputs is None)
        apart = _matched(_run_apart(supply.independent_rows(budget and budget - spent), runner, run), own)
        run.status("Estimating delta")
        first = measure(method, apart.successes() if failures == "drop" else apart, "stage 1", stages=2)
        second = measure(method, own, "stage 2", stages=2)
    if supply.evidence is not None:
        # Shuffled rows are independent, but their marginals are known only as well as the draws give them.
        error = first.indices.error * np.sqrt(1 + len(apart) / supply.evidence.effective)
        first = first._replace(indices=first.indices._replace(error=error))
    if apart.failed:
        fate = "They were dropped." if failures == "drop" else "There, failure counts as one more value of the output."
        notes.append(f"{_STAGE_ONE} {failure_note(apart)} {fate}")
    if np.isfinite(first.levels + second.levels).any():
        one, two = (np.nanmax(stage.noise.bounds()[0]) for stage in (first, second))
        notes.append(
            f"An independent N(0, 1) noise column reaches delta {one:.4f} at stage 1 and {two:.4f} at stage 2."
        )
    return conclude(
        method,
        supply,
        own,
        {"delta_independent": first, "delta": second},
        notes,
        {"verdicts": _verdicts(own, first, second)},
        runs=spent + len(apart),
        failed_runs=made.failed + apart.failed,
        given_success=failures == "drop" and made.failed + apart.failed > 0,
    )


def _run_apart(rows: Runs, model: Model, run: Runner) -> Runs:
    """An exception in a batch would fail its sound rows too, so only a model of one row may raise."""
    try:
        runs = rows.through(run, "drop" if model.takes == "row" else "stop")
    except ModelError as error:
        raise ModelError(f"{_STAGE_ONE} Have the model return NaN for those that it cannot run. {error}") from error
    if runs.failed == len(runs):
        raise FailedRunsError(f"{_STAGE_ONE} {failure_note(runs)} Use `delta`, which is stage 2 alone.")
    return runs


def _matched(apart: Runs, own: Runs) -> Runs:
    """Given outputs may name their columns in another order than the model does, or leave a single one unnamed."""
    if len(apart.output_names) == len(own.output_names) == 1:
        return apart
    if set(apart.output_names) != set(own.output_names):
        raise InputError(
            f"`outputs` has {', '.join(own.output_names[:5])}, but the model gives "
            f"{', '.join(apart.output_names[:5])}. Give them the same names."
        )
    order = pd.Index(apart.output_names).get_indexer(pd.Index(own.output_names))
    return replace(apart, output_names=own.output_names, values=apart.values[:, order])


def _verdicts(own: Runs, first: Stage, second: Stage) -> pd.DataFrame:
    """An output that is constant at either stage has none."""
    verdict = np.select([first.nonzero, second.nonzero], ["direct", "indirect only"], "none")
    changes = [~first.nonzero, _exceeds(second.indices, first.indices), _exceeds(first.indices, second.indices)]
    dependence = np.select(changes, ["", "raises", "masks"], "unchanged")
    labels = pd.MultiIndex.from_product([own.output_names, own.names], names=["output", "input"])
    table = pd.DataFrame({"verdict": verdict.T.ravel(), "dependence": dependence.T.ravel()}, labels).reset_index()
    return table[np.isfinite(first.levels + second.levels).repeat(len(own.names))].reset_index(drop=True)


def _exceeds(one: Indices, other: Indices) -> Any:
    return one.floor - other.ceiling > np.hypot(one.reach, other.reach)
