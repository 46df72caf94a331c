"""Delta, PAWN and the optimal-transport index, each from one set of runs, with the level that noise reaches."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats, Seed
from apportion.draws.sample import Sample
from apportion.errors import InputError, as_whole, require_choice
from apportion.intervals import dominated
from apportion.joints.rules import Constraint
from apportion.methods.given_data.delta import Delta, Kernel
from apportion.methods.given_data.indices import Index, Indices, Ranked, estimate, noise_column, null_levels
from apportion.methods.given_data.pawn import Pawn, Statistic
from apportion.methods.given_data.sets import SET_DELTA, set_deltas
from apportion.methods.given_data.transport import transport
from apportion.models import ModelLike
from apportion.names import Patterns
from apportion.results import untrusted
from apportion.results.result import Result
from apportion.results.tabulate import set_rows
from apportion.study.groups import Groups, as_sets
from apportion.study.intake import require_one
from apportion.study.loop import Loop, Steps
from apportion.study.method import method
from apportion.study.outputs import Failures
from apportion.study.sampling import Supply

Null = Literal["permutation", "noise"]
DeltaEstimator = Literal["regions", "kernel"]

FEWEST_ROWS, USUAL_ROWS = 100, 50_000
_MOST_RESAMPLES, _MOST_SLICES = 100_000, 100


def as_false_positives(rate: Any) -> float:
    if not isinstance(rate, Real) or not 0.001 <= float(rate) <= 0.5:
        raise InputError(f"`false_positives` is a probability, from 0.001 to 0.5; got {rate!r}.")
    return float(rate)


@dataclass(frozen=True)
class Estimator:
    """An index, in words too, and how its intervals and its noise level are found."""

    index: Index
    description: str
    resamples: int
    null: Null
    false_positives: float

    def __post_init__(self) -> None:
        resamples = as_whole("resamples", self.resamples, least=20, most=_MOST_RESAMPLES)
        object.__setattr__(self, "resamples", resamples)
        require_choice("null", self.null, Null)
        as_false_positives(self.false_positives)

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


def measure(estimator: Estimator, supply: Supply, sample: Sample, rng: np.random.Generator, stages: int = 1) -> Stage:
    """The chance of a false positive is shared between the `stages`."""
    ranked = Ranked(sample, np.array([name in supply.categories for name in supply.names]))
    index, resamples = estimator.index, estimator.resamples
    indices, noise = estimate(index, ranked, resamples, rng), noise_column(index, ranked, resamples, rng)
    if estimator.null == "noise":
        return Stage(indices, noise, (noise.centre + 1.96 * noise.error)[0].clip(0))
    rate = estimator.false_positives / stages
    return Stage(indices, noise, null_levels(index, ranked, rate, rng, by_ranks=index is not transport))


def noise_table(outputs: tuple[str, ...], stages: Mapping[str, Stage]) -> pd.DataFrame:
    """`stages` go by the names of their measures."""
    tables = [
        pd.DataFrame({"output": outputs, "measure": name, "level": stage.levels}).assign(
            **{part: ends[:, 0] for part, ends in stage.noise.interval()._asdict().items()}
        )
        for name, stage in stages.items()
    ]
    return pd.concat(tables, ignore_index=True)


@method()
def delta(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike | None = None,
    *,
    outputs: Any = None,
    select: Patterns | None = None,
    budget: int | None = None,
    sets: Groups | None = None,
    estimator: DeltaEstimator = "regions",
    resamples: int = 1_000,
    null: Null = "permutation",
    false_positives: float = 0.05,
    constraint: Constraint | None = None,
    failures: Failures = "stop",
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """How far learning each input moves the whole distribution of each output, from 0 to 1 (Borgonovo 2007).

    Delta is half of E over X of the integral of |p(y) - p(y | X)|. It is 0 only if the output is independent of the
    input, includes what acts through other inputs, and is unchanged by any monotone transform of either.

    Args:
        inputs: a joint distribution, or draws: a `Draws`, a DataFrame, an array, an ArviZ or xarray object.
        model: takes a DataFrame with one row per run, as in `analyze`.
        outputs: in place of a model, its outputs at the draws.
        budget: the most rows that the model is given. By default the distinct draws, or 50,000 rows if that is fewer.
        sets: names for sets of inputs that get a delta of their own, such as {"trial": ["a", "b"]}. They may overlap.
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
    return _study(
        loop,
        Estimator(*delta_index(estimator, loop.seed), resamples, null, false_positives),
        inputs,
        outputs,
        constraint,
        sets,
    )


@method()
def pawn(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike | None = None,
    *,
    outputs: Any = None,
    select: Patterns | None = None,
    budget: int | None = None,
    slices: int = 10,
    statistic: Statistic = "median",
    resamples: int = 1_000,
    null: Null = "permutation",
    false_positives: float = 0.05,
    constraint: Constraint | None = None,
    failures: Failures = "stop",
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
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
    return _study(
        loop,
        Estimator(Pawn(slices, statistic), description, resamples, null, false_positives),
        inputs,
        outputs,
        constraint,
    )


@method()
def optimal_transport(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike | None = None,
    *,
    outputs: Any = None,
    select: Patterns | None = None,
    budget: int | None = None,
    resamples: int = 1_000,
    null: Null = "permutation",
    false_positives: float = 0.05,
    constraint: Constraint | None = None,
    failures: Failures = "stop",
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """The work of moving the output's distribution once each input is learned, from 0 to 1 (Borgonovo and others 2024).

    It is E over X of the squared 2-Wasserstein distance between P(Y) and P(Y | X), over twice the variance of Y, and
    at least half of `first_full`. Unlike delta it depends on the output's scale, and is withheld when a few runs
    make most of the variance. The arguments are `delta`'s.
    """
    description = (
        "The optimal-transport index (Borgonovo, Figalli, Plischke and Savaré 2024) is estimated from the output's "
        "quantiles in slices of the input, with a jackknife correction."
    )
    return _study(
        loop, Estimator(transport, description, resamples, null, false_positives), inputs, outputs, constraint
    )


def _study(
    loop: Loop,
    estimator: Estimator,
    inputs: Any,
    outputs: Any,
    constraint: Constraint | None,
    sets: Groups | None = None,
) -> Steps[Result]:
    require_one(loop.model, outputs)
    count, supply = loop.allowance(FEWEST_ROWS) or USUAL_ROWS, Supply(loop, inputs, outputs, constraint)
    columns = as_sets(supply.names, sets)
    sample = yield from supply.evaluated(supply.spaced(count, loop.stream("rows")), FEWEST_ROWS)
    stage = measure(estimator, supply, sample, loop.stream(loop.name))
    stage, fields = _without_heavy(stage, sample) if estimator.index is transport else (stage, {})
    details = {"noise": noise_table(loop.outputs, {loop.name: stage})}
    found, text = {loop.name: stage.indices.interval()}, estimator.paragraph() + f" {SET_DELTA}" * bool(columns)
    if columns:
        deltas = set_deltas(sample, np.isin(supply.names, list(supply.categories)), columns, loop.stream("sets"))
        fields["sets"] = set_rows({"delta": deltas}, columns, supply.names, loop.outputs)
    return supply.result(sample, found, details=details, method=text, **fields)


def _without_heavy(stage: Stage, own: Sample) -> tuple[Stage, dict[str, Any]]:
    heavy = dominated(own.values, own.weights)
    statuses = np.select([np.isnan(stage.levels), heavy], ["undefined", "withheld"], "ok").tolist()
    blank = np.where(heavy, np.nan, 0)
    found = stage.indices._replace(centre=stage.indices.centre + blank, error=stage.indices.error + blank)
    reasons = np.where(heavy, list(map(untrusted.heavy_reason, own.values.min(axis=0))), "").tolist()
    return stage._replace(indices=found), {"statuses": statuses, "reasons": reasons}
