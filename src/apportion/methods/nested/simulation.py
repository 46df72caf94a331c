"""Running the sets a few at a time, and keeping only what is said of each."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.errors import FailedRunsError, InputError
from apportion.methods.nested import requests
from apportion.methods.nested.components import attained, moments, quantiles, with_noise
from apportion.methods.nested.individuals import Individuals
from apportion.models import Model, Runner
from apportion.models.progress import Progress
from apportion.randomness import stream
from apportion.study.outputs import Failures, as_numbers, refuse_failures

CHUNK_VALUES = 2**21
_POOLED_VALUES = 2**21
_MOST_SUMMARIES = 1_000_000  # sets times outputs
_MOST_SET_VALUES = 50_000_000  # individuals times columns


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    populations: pd.DataFrame
    individuals: Individuals
    inner: int
    levels: Floats
    targets: requests.Targets | None
    measurement: requests.Measurement | None
    failures: Failures
    seed: int

    @property
    def prefixes(self) -> list[int]:
        """The smaller K at which the estimates are repeated, and then K itself."""
        return sorted({max(self.inner // 2**halvings, 2) for halvings in range(5)})


@dataclass(eq=False)
class Record:
    """Arrays with a row for each set, by name.

    moments: (prefixes, 3, outputs). sd: (2, outputs), percentiles: (2, outputs, levels) and attainment:
    (2, targets) hold values and their noise. pooled: (outputs, a few individuals). For outputs that are measured,
    observed_moments: (3, outputs), error: (outputs), and observed_pooled.
    """

    outputs: tuple[str, ...] = ()
    arrays: dict[str, Floats] = field(default_factory=dict)
    failed: int = 0


def simulate(plan: Plan, model: Model, progress: bool | None) -> Record:
    """Noise comes from one stream in the order of the sets, so the chunks make no difference to it."""
    record, outer = Record(), len(plan.populations)
    rng, error_rng = stream(plan.seed, "individuals"), stream(plan.seed, "measurement")
    with model.running(progress=False) as run, closing(Progress(progress)) as display:
        display.begin(outer * plan.inner)
        for span in _spans(plan, record):
            populations = plan.populations.iloc[span]
            noise = rng.standard_normal((len(populations), plan.inner, plan.individuals.noise_size))
            rows = plan.individuals.rows(populations, noise)
            outputs = _outputs(run, rows, plan.failures, record)
            display.advance(len(rows))
            if outputs is None:
                continue
            _require_size(plan, len(record.outputs))
            for name, part in _summaries(plan, record.outputs, rows, outputs, error_rng).items():
                if name not in record.arrays:
                    record.arrays[name] = np.full((outer, *part.shape[1:]), np.nan)
                record.arrays[name][span] = part
        if not record.arrays:
            cause = (
                f" The last raised {run.last_error}" if run.last_error else " Check the model and the inputs' units."
            )
            raise FailedRunsError(f"The model gave no number on any of {record.failed:,} runs.{cause}")
    return record


def by_set(outputs: Floats, inner: int) -> Floats:
    """(runs, outputs) as (sets, outputs, individuals)."""
    return np.ascontiguousarray(outputs.reshape(-1, inner, outputs.shape[1]).swapaxes(1, 2))


def _spans(plan: Plan, record: Record) -> Iterator[slice]:
    """Small at first, so that a mistake and the time left show early, and the number of outputs is known."""
    start, size, outer = 0, 1, len(plan.populations)
    while start < outer:
        yield slice(start, start + size)
        most = max(CHUNK_VALUES // (plan.inner * _width(plan, len(record.outputs))), 1)
        start, size = start + size, min(max(4 * size, outer // 16), most)


def _width(plan: Plan, outputs: int) -> int:
    return plan.populations.shape[1] + sum(len(part.names) for part in plan.individuals.parts) + 3 * outputs


def _require_size(plan: Plan, outputs: int) -> None:
    for name, size, most in (
        ("outer", len(plan.populations), _MOST_SUMMARIES // outputs),
        ("inner", plan.inner, _MOST_SET_VALUES // _width(plan, outputs)),
    ):
        if size > most:
            raise InputError(f"With {outputs:,} outputs, `{name}` can be at most {most:,}. Lower it, or return fewer.")


def _outputs(run: Runner, rows: pd.DataFrame, failures: Failures, record: Record) -> Floats | None:
    """A run that fails in one output is dropped from all. None if every run failed."""
    table = run(rows, errors="raise" if failures == "stop" else "fail")
    values = table.to_numpy(float, copy=True)
    failed = np.isnan(values).any(axis=1)
    if failed.any() and failures == "stop":
        refuse_failures(list(rows.columns), as_numbers(rows), list(table.columns), values, failures)
    record.failed += int(failed.sum())
    if failed.all():
        return None
    record.outputs, values[failed] = tuple(table.columns), np.nan
    return values


def _summaries(
    plan: Plan, names: tuple[str, ...], rows: pd.DataFrame, outputs: Floats, rng: np.random.Generator
) -> dict[str, Floats]:
    values, targets = by_set(outputs, plan.inner), requests.ranges(plan.targets, names)
    pooled = max(_POOLED_VALUES // (len(plan.populations) * len(names)), 1)
    attainment = moments(attained(values[:, targets.outputs], targets.low, targets.high))
    summaries = {
        "moments": np.stack([np.stack(moments(values[..., :k]), axis=1) for k in plan.prefixes], axis=1),
        "sd": np.stack(with_noise(lambda part: np.sqrt(moments(part).variance), values), axis=1),
        "percentiles": np.stack(with_noise(lambda v: quantiles(v, plan.levels), values), axis=1),
        "attainment": np.stack([attainment.mean, attainment.variance / np.maximum(attainment.size, 1)], axis=1),
        "pooled": values[..., :pooled],
    }
    if errors := requests.by_output(plan.measurement, names):
        noise = rng.standard_normal((len(rows), len(errors), 2))
        first, second = (
            by_set(
                np.column_stack(
                    [
                        requests.observe(error, names[output], outputs[:, output], rows, noise[:, place, repeat])
                        for place, (output, error) in enumerate(errors.items())
                    ]
                ),
                plan.inner,
            )
            for repeat in range(2)
        )
        summaries["observed_moments"] = np.stack(moments(first), axis=1)
        summaries["error"] = moments(np.square(first - second) / 2).mean
        summaries["observed_pooled"] = first[..., :pooled]
    return summaries
