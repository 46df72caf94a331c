"""Delta, PAWN and the optimal-transport index, each from one set of runs."""

from typing import Any, TypedDict, Unpack

import numpy as np

from apportion.arrays import Seed
from apportion.errors import InputError, as_budget, as_whole, require_choice, require_options
from apportion.joints.rules import Constraint
from apportion.measures.moment_independent.indices import Index
from apportion.measures.moment_independent.pawn import Pawn, Statistic
from apportion.measures.moment_independent.transport import too_heavy, transport
from apportion.models import ModelLike, as_model
from apportion.randomness import as_seed
from apportion.studies import untrusted
from apportion.studies.intake import inputs_and_outputs
from apportion.studies.moment_independent.runs import FEWEST_ROWS, Runs, Supply
from apportion.studies.moment_independent.stage import (
    DeltaEstimator,
    Method,
    Null,
    Stage,
    conclude,
    delta_index,
    measure,
    usable,
)
from apportion.studies.result import Result
from apportion.studies.settings import Failures

_MOST_SLICES = 100
_HEAVY = untrusted.heavy_reason("a few runs make most of it", "use delta")


class Options(TypedDict, total=False):
    outputs: Any
    budget: int | None
    resamples: int
    null: Null
    false_positives: float
    constraint: Constraint | None
    failures: Failures
    progress: bool | None


def delta(
    inputs: Any,
    model: ModelLike | None = None,
    *,
    estimator: DeltaEstimator = "regions",
    rng: Seed = None,
    **options: Unpack[Options],
) -> Result:
    """How far learning each input moves the whole distribution of each output, from 0 to 1 (Borgonovo 2007).

    Delta is half of E over X of the integral of |p(y) - p(y | X)|. It is 0 only if the output is independent of the
    input, includes what acts through other inputs, and is unchanged by any monotone transform of either.

    Args:
        inputs: a joint distribution, or draws: a `Draws`, a DataFrame, an array, an ArviZ or xarray object.
        model: takes a DataFrame with one row per run, as in `analyze`.
        outputs: in place of a model, its outputs at the draws.
        budget: the most rows that the model is given. By default the distinct draws, or 50,000 rows if that is fewer.
        estimator: "kernel" is that of Plischke, Borgonovo and Smith (2013), for comparison with published work. Its
            intervals leave out its bias.
        resamples: for the intervals.
        null: how to find the level that an input must exceed to count as having an effect. "permutation" is a test
            at the rate `false_positives`. "noise" is the 97.5th percentile of an independent N(0, 1) column.
        false_positives: the chance that the permutation null flags an input that the output is independent of.
        constraint: takes a DataFrame and says which rows are possible. The model is given no others.
        failures: "stop" when the model gives NaN or infinity, or "drop" such rows and report delta given success.
        rng: a seed or generator.
        progress: whether to show a progress bar; by default, on a terminal or in a notebook.
    """
    seed = as_seed(rng)
    return _study("delta", *delta_index(estimator, seed), inputs, model, seed, **options)


def pawn(
    inputs: Any,
    model: ModelLike | None = None,
    *,
    slices: int = 10,
    statistic: Statistic = "median",
    rng: Seed = None,
    **options: Unpack[Options],
) -> Result:
    """How far learning each input moves the output's cumulative distribution, from 0 to 1 (Pianosi and Wagener 2018).

    The input is cut into `slices` of equal probability. In each, the Kolmogorov-Smirnov distance from the output's
    whole distribution is taken, and the index is their `statistic`: "median", "mean" or "max". The median is 0 for an
    input that acts in fewer than half of its slices. The other arguments are `delta`'s.
    """
    slices = as_whole("slices", slices, least=2, most=_MOST_SLICES)
    require_choice("statistic", statistic, Statistic)
    description = (
        f"PAWN (Pianosi and Wagener 2018) is the {statistic} Kolmogorov-Smirnov distance over {slices} slices of the "
        "input. Each distance is located on some rows and measured on the others."
    )
    return _study("pawn", Pawn(slices, statistic), description, inputs, model, as_seed(rng), **options)


def optimal_transport(
    inputs: Any, model: ModelLike | None = None, *, rng: Seed = None, **options: Unpack[Options]
) -> Result:
    """The work of moving the output's distribution once each input is learned, from 0 to 1 (Borgonovo and others 2024).

    It is E over X of the squared 2-Wasserstein distance between P(Y) and P(Y | X), over twice the variance of Y, and
    at least half of `first_full`. Unlike delta it depends on the output's scale, and is withheld when a few runs
    make most of the variance. The arguments are `delta`'s.
    """
    description = (
        "The optimal-transport index (Borgonovo, Figalli, Plischke and Savaré 2024) is estimated from the output's "
        "quantiles in slices of the input, with a jackknife correction."
    )
    return _study("optimal_transport", transport, description, inputs, model, as_seed(rng), **options)


def _study(
    name: str,
    index: Index,
    description: str,
    inputs: Any,
    model: ModelLike | None,
    seed: int,
    /,
    *,
    outputs: Any = None,
    budget: int | None = None,
    resamples: int = 1_000,
    null: Null = "permutation",
    false_positives: float = 0.05,
    constraint: Constraint | None = None,
    failures: Failures = "stop",
    progress: bool | None = None,
    **unknown: Any,
) -> Result:
    require_options(name, unknown, Options.__annotations__)
    inputs, outputs = inputs_and_outputs(inputs, model, outputs)
    if model is None and budget is not None:
        raise InputError("`budget` plans model runs, and `outputs` makes none. Leave it out.")
    method = Method(index, description, resamples, null, false_positives, failures, seed)
    budget, supply = as_budget(budget, least=FEWEST_ROWS), Supply(inputs, constraint, seed)
    if model is None:
        made = supply.with_outputs(outputs)
    else:
        with as_model(model).running(progress) as run:
            made = supply.rows(budget).through(run, failures)
    own, notes = usable(supply, made, failures)
    stage = measure(method, own, name)
    fields: dict[str, Any] = {}
    if index is transport:
        stage, fields = _without_heavy(stage, own)
    fields |= {"runs": 0 if model is None else len(made), "failed_runs": made.failed, "given_success": made.failed > 0}
    return conclude(method, supply, own, {name: stage}, notes, {}, **fields)


def _without_heavy(stage: Stage, own: Runs) -> tuple[Stage, dict[str, Any]]:
    heavy = too_heavy(own.values, own.weights)
    statuses = np.select([np.isnan(stage.levels), heavy], ["undefined", "withheld"], "ok").tolist()
    blank = np.where(heavy, np.nan, 0)
    found = stage.indices._replace(centre=stage.indices.centre + blank, error=stage.indices.error + blank)
    return stage._replace(indices=found), {"statuses": statuses, "reasons": [_HEAVY * bool(h) for h in heavy]}
