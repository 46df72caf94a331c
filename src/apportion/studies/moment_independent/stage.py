"""From one set of runs to indices, and the level that noise reaches."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple

import pandas as pd

from apportion.arrays import Bools, Floats
from apportion.errors import InputError, as_whole, require_choice
from apportion.measures.moment_independent.borgonovo import Delta
from apportion.measures.moment_independent.indices import Index, Indices, estimate
from apportion.measures.moment_independent.noise import noise_column, null_levels
from apportion.measures.moment_independent.plischke import Kernel
from apportion.measures.moment_independent.transport import transport
from apportion.randomness import stream
from apportion.studies import intake
from apportion.studies.failures import describe_failures, refuse_failures
from apportion.studies.moment_independent.runs import Runs, Supply
from apportion.studies.result import Result
from apportion.studies.settings import Failures
from apportion.studies.tabulate import tabulate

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
