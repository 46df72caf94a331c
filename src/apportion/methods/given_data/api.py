"""Delta, PAWN and the optimal-transport index, each from one set of runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats, Seed
from apportion.errors import InputError, as_budget, as_whole, require_choice, require_options
from apportion.joints.rules import Constraint
from apportion.methods.given_data.delta import Delta, Kernel
from apportion.methods.given_data.indices import Index, Indices, estimate, noise_column, null_levels
from apportion.methods.given_data.pawn import Pawn, Statistic
from apportion.methods.given_data.transport import too_heavy, transport
from apportion.models import ModelLike, as_model
from apportion.randomness import as_seed, stream
from apportion.results import untrusted
from apportion.results.result import Result
from apportion.results.tabulate import tabulate
from apportion.study import intake
from apportion.study.intake import inputs_and_outputs
from apportion.study.outputs import Failures, describe_failures, refuse_failures
from apportion.study.sampling import FEWEST_ROWS, Runs, Supply

Null = Literal["permutation", "noise"]
DeltaEstimator = Literal["regions", "kernel"]

_MOST_RESAMPLES = 100_000


@dataclass(frozen=True)
class Method:
    """An index, in words too, and how its intervals and its noise level are found."""

    index: Index
    description: str
    resamples: int
    null: Null
    false_positives: float
    failures: Failures
    seed: int

    def __post_init__(self) -> None:
        resamples = as_whole("resamples", self.resamples, least=20, most=_MOST_RESAMPLES)
        object.__setattr__(self, "resamples", resamples)
        require_choice("null", self.null, Null)
        if not isinstance(self.false_positives, Real) or not 0.001 <= self.false_positives <= 0.5:
            raise InputError(f"`false_positives` is a probability, from 0.001 to 0.5; got {self.false_positives!r}.")
        require_choice("failures", self.failures, Failures)

    def paragraph(self) -> str:
        rule = (
            "the 97.5th bootstrap percentile of an independent N(0, 1) noise column (De Carlo and others 2023)"
            if self.null == "noise"
            else f"a permutation null, which flags an unrelated input with probability {self.false_positives:g} at most"
        )
        return (
            f"{self.description} The 95% intervals come from {self.resamples:,} resamples of blocks of consecutive "
            f"rows, and allow for the estimator's bias. An input counts as having an effect when it exceeds {rule}."
        )


class Stage(NamedTuple):
    """`noise` is the noise column's index, and `levels` what an input must exceed for each output."""

    indices: Indices
    noise: Indices
    levels: Floats

    @property
    def nonzero(self) -> Bools:
        return self.indices.centre > self.levels


def delta_index(estimator: DeltaEstimator, seed: int) -> tuple[Index, str]:
    require_choice("estimator", estimator, DeltaEstimator)
    if estimator == "kernel":
        description = "Delta (Borgonovo 2007) is by the kernel estimator of Plischke, Borgonovo and Smith (2013)."
        return Kernel(seed), description
    return Delta(), (
        "Delta (Borgonovo 2007) is estimated from ranks: the region where an input and the output occur together more "
        "often than by chance is found on some rows, and its excess probability is measured on the others."
    )


def usable(supply: Supply, runs: Runs, failures: Failures) -> tuple[Runs, list[str]]:
    """The runs on the user's own distribution that gave numbers, and a note on any others."""
    intake.require_size(supply.joint, len(runs.output_names))
    if not runs.failed:
        return runs, []
    refuse_failures(runs.names, runs.rows, runs.output_names, runs.values, failures)
    return runs.successes(), [f"{failure_note(runs)} They were dropped."]


def failure_note(runs: Runs) -> str:
    return describe_failures(runs.names, runs.rows, runs.output_names, runs.values)


def measure(method: Method, runs: Runs, label: str, stages: int = 1) -> Stage:
    """The chance of a false positive is shared between the `stages`."""
    sample, index, rng = runs.sample(), method.index, stream(method.seed, label)
    indices, noise = estimate(index, sample, method.resamples, rng), noise_column(index, sample, method.resamples, rng)
    if method.null == "noise":
        return Stage(indices, noise, (noise.centre + 1.96 * noise.error)[0].clip(0))
    rate = method.false_positives / stages
    return Stage(indices, noise, null_levels(index, sample, rate, rng, by_ranks=index is not transport))


def conclude(
    method: Method,
    supply: Supply,
    own: Runs,
    stages: Mapping[str, Stage],
    notes: list[str],
    details: Mapping[str, pd.DataFrame],
    **fields: Any,
) -> Result:
    """`stages` go by the names of their measures. The directions and correlations are those of the `own` runs."""
    noise = [
        pd.DataFrame({"output": own.output_names, "measure": name, "level": stage.levels}).assign(
            **{part: ends[0] for part, ends in zip(("estimate", "low", "high"), stage.noise.bounds(), strict=True)}
        )
        for name, stage in stages.items()
    ]
    return tabulate(
        {name: [ends.T for ends in stage.indices.bounds()] for name, stage in stages.items()},
        inputs=own.names,
        outputs=own.output_names,
        rows=own.rows,
        unordered=list(own.categories),
        values=own.values,
        weights=own.weights,
        details={"noise": pd.concat(noise, ignore_index=True), **details},
        notes=[*supply.joint.notes, *notes],
        method=method.paragraph(),
        seed=method.seed,
        files=supply.joint.files,
        **fields,
    )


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
