"""Running the sets a few at a time, and keeping only what is said of each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.errors import FailedRunsError, InputError
from apportion.methods.nested import requests
from apportion.methods.nested.components import attained, moments, quantiles, with_noise
from apportion.methods.nested.individuals import Individuals
from apportion.study.loop import Loop, Steps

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

    @property
    def prefixes(self) -> list[int]:
        """The smaller K at which the estimates are repeated, and then K itself."""
        return sorted({max(self.inner // 2**halvings, 2) for halvings in range(5)})


def simulate(loop: Loop, plan: Plan) -> Steps[dict[str, Floats]]:
    """Arrays with a row for each set, by name. Noise comes from one stream, so the chunks make no difference to it.

    moments: (prefixes, 3, outputs). sd: (2, outputs), percentiles: (2, outputs, levels) and attainment:
    (2, targets) hold values and their noise. pooled: (outputs, a few individuals). For outputs that are measured,
    observed_moments: (3, outputs), error: (outputs), and observed_pooled.
    """
    arrays, outer = dict[str, Floats](), len(plan.populations)
    rng, error_rng = loop.stream("individuals"), loop.stream("measurement")
    for span in _spans(plan, loop):
        populations = plan.populations.iloc[span]
        noise = rng.standard_normal((len(populations), plan.inner, plan.individuals.noise_size))
        rows, later = plan.individuals.rows(populations, noise), max(outer - span.stop, 0) * plan.inner
        # Where failures are dropped, a whole chunk may fail.
        outputs = yield from loop.run(rows, own=loop.failures == "stop", later=later, check=span.start > 0)
        if (failed := np.isnan(outputs).any(axis=1, keepdims=True)).all():
            continue
        _require_size(plan, len(loop.outputs))
        for name, part in _summaries(plan, loop.outputs, rows, np.where(failed, np.nan, outputs), error_rng).items():
            if name not in arrays:
                arrays[name] = np.full((outer, *part.shape[1:]), np.nan)
            arrays[name][span] = part
    if not arrays:
        raise FailedRunsError(f"The model gave no number on any of {loop.runs:,} runs. Check it and the inputs' units.")
    return arrays


def by_set(outputs: Floats, inner: int) -> Floats:
    """(runs, outputs) as (sets, outputs, individuals)."""
    return np.ascontiguousarray(outputs.reshape(-1, inner, outputs.shape[1]).swapaxes(1, 2))


def _spans(plan: Plan, loop: Loop) -> Iterator[slice]:
    """Small at first, so that a mistake and the time left show early, and the number of outputs is known."""
    start, size, outer = 0, 1, len(plan.populations)
    while start < outer:
        yield slice(start, start + size)
        most = max(CHUNK_VALUES // (plan.inner * _width(plan, len(loop.outputs))), 1)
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
