"""Population statistics as a model of the population values."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, final

import numpy as np
import pandas as pd
from scipy.special import ndtri

from apportion.arrays import Floats, Seed
from apportion.errors import InputError, as_whole
from apportion.joints.quasi_random import QuasiNormal
from apportion.methods.nested import requests
from apportion.methods.nested.components import attained
from apportion.methods.nested.individuals import Individual, Individuals
from apportion.methods.nested.simulation import CHUNK_VALUES, by_set
from apportion.models import Model, ModelLike, as_model
from apportion.randomness import as_seed, stream
from apportion.results.tabulate import REPLICATE

Summary: TypeAlias = str | Callable[[Floats], float]

_USUAL_INNER, _BEYOND = 1_024, 40
_BLOCKS = 8  # each costs an analysis one more output for each statistic
# Of a percentile's weights, in its standard errors on the normal scale, and at most. Their bias stays below its error.
_BANDWIDTH, _WIDEST = 3.0, 0.25

_NAMED: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda values: values.mean(axis=-1),
    "sd": lambda values: values.std(axis=-1, ddof=1),
    "variance": lambda values: values.var(axis=-1, ddof=1),
}


def population_model(
    individual: Individual,
    model: ModelLike,
    statistics: str | Sequence[str] | Mapping[str, Summary] = "mean",
    *,
    targets: requests.Targets | None = None,
    inner: int | None = None,
    rng: Seed = 0,
) -> Model:
    """A model that takes population values and returns statistics of the population, for `analyze` or any method.

    Every population gets the same `inner` individuals, as quasi-random standardised noise. The statistics are then
    smooth functions of the population values, so sampling individuals adds nothing to the variance that is shared out,
    and a value that the population does not depend on gets none of it. Each row costs `inner` runs of `model`.

    Other individuals would give slightly other indices. An analysis measures by how much, from the same runs, by
    leaving out each eighth of them in turn, and widens its intervals for that.

    Args:
        individual: as in `nested`.
        model: as in `nested`. Its workers share the populations, and its store keeps their statistics.
        statistics: any of "mean", "sd", "variance", "median" and percentiles such as "p95" or "p2.5"; or a mapping from
            names to these or to functions of one population's values of one output. The mean of `auc` is `mean_auc`.
        targets: as in `nested`. The share of individuals within the target for `auc` is `attainment_auc`.
        inner: individuals in each population. By default 1,024, or enough to put 40 beyond each percentile.
        rng: a seed or generator, which picks the individuals.
    """
    if not isinstance(statistics, Mapping):
        given = statistics if isinstance(statistics, Sequence) and not isinstance(statistics, str) else [statistics]
        statistics = {getattr(summary, "__name__", str(summary)): summary for summary in given}
    if not statistics and targets is None:
        raise InputError('Ask for at least one statistic, such as "mean", or give `targets`.')
    requests.check_targets(targets)
    if inner is None:
        tails = [min(level, 1 - level) for level in map(_level, statistics.values()) if level]
        inner = 2 ** int(np.ceil(np.log2(max([_USUAL_INNER, *(_BEYOND / tail for tail in tails)]))))
    inner = as_whole("inner", inner, least=2, most=requests.MOST_INNER)
    functions = {name: _function(summary, inner) for name, summary in statistics.items()}
    own = as_model(model)
    alone = replace(own, workers=1, executor=None, store=None)
    simulated = _PopulationStatistics(individual, alone, functions, targets, inner, as_seed(rng))
    version = own.version and repr((own.version, list(functions), targets, inner, simulated.seed))
    return replace(own, f=simulated, takes="frame", batch_size=None, version=version)


@final
@dataclass(frozen=True, eq=False)
class _PopulationStatistics:
    individual: Individual
    model: Model
    functions: Mapping[str, Callable[[Floats], Floats]]
    targets: requests.Targets | None
    inner: int
    seed: int
    blocks: int = 0

    def with_replicates(self) -> "_PopulationStatistics":
        return replace(self, blocks=min(_BLOCKS, self.inner) * (self.inner > 2))

    def __call__(self, populations: pd.DataFrame) -> pd.DataFrame:
        individuals = Individuals.of(self.individual, populations)
        noise = QuasiNormal(individuals.noise_size, 1, stream(self.seed, "individuals")).take(self.inner)
        tables: list[pd.DataFrame] = []
        start, size = 0, 1
        with self.model.running(progress=False) as run:
            while start < len(populations):
                chunk = populations.iloc[start : start + size]
                rows = individuals.rows(chunk, np.broadcast_to(noise, (len(chunk), *noise.shape[1:])))
                outputs = run(rows)
                tables.append(self._replicated(list(outputs.columns), by_set(outputs.to_numpy(), self.inner)))
                start, size = start + size, max(CHUNK_VALUES // (self.inner * (rows.shape[1] + outputs.shape[1])), 1)
        return pd.concat(tables).set_axis(populations.index)

    def _replicated(self, names: list[str], values: Floats) -> pd.DataFrame:
        """The statistics, and then those without each block of the sequence of individuals."""
        block = np.arange(self.inner) * self.blocks // self.inner
        without = (
            self._statistics(names, values[..., block != k]).add_suffix(f"{REPLICATE}{k}") for k in range(self.blocks)
        )
        return pd.concat([self._statistics(names, values), *without], axis=1)

    def _statistics(self, names: list[str], values: Floats) -> pd.DataFrame:
        """One failed individual fails the population: a statistic of the others would be of another population."""
        failed, targets = np.isnan(values).any(axis=-1), requests.ranges(self.targets, names)
        labels = [f"{statistic}_{name}" for statistic in self.functions for name in names]
        labels += [f"attainment_{names[output]}" for output in targets.outputs]
        columns = [np.where(failed, np.nan, function(values)) for function in self.functions.values()]
        columns.append(attained(values[:, targets.outputs], targets.low, targets.high).mean(axis=-1))
        return pd.DataFrame(np.hstack(columns), columns=labels)


def _function(summary: Any, inner: int) -> Callable[[Floats], Floats]:
    if callable(summary):
        return lambda values: np.array([[summary(output) for output in population] for population in values], float)
    if isinstance(summary, str) and summary in _NAMED:
        return _NAMED[summary]
    if not (level := _level(summary)):
        raise InputError(
            f"There is no statistic {summary!r}. Choose from {', '.join(_NAMED)}, median and percentiles such as "
            '"p95", or give a function of the values of one population.'
        )
    if summary != "median" and inner < (least := requests.least_inner(level)):
        raise InputError(f"{inner:,} individuals are too few to show `{summary}`. Raise `inner` to {least:,} or more.")
    return lambda values: _smooth_quantile(values, level)


def _level(summary: Any) -> float | None:
    if summary == "median":
        return 0.5
    return float(summary[1:]) / 100 if isinstance(summary, str) and re.fullmatch(r"p\d\d?(\.\d+)?", summary) else None


def _smooth_quantile(values: Floats, level: float) -> Floats:
    """A local line through the normal quantile plot. One individual alone would lend its own slopes to the inputs."""
    count, centre = values.shape[-1], ndtri(level)
    gaps = ndtri((np.arange(count) + 0.5) / count) - centre
    error = np.sqrt(2 * np.pi * level * (1 - level) / count) * np.exp(centre**2 / 2)
    kernel = np.exp(-np.square(gaps / max(min(_BANDWIDTH * error, _WIDEST), error)) / 2)
    weights = kernel * (kernel @ gaps**2 - gaps * (kernel @ gaps))
    ordered = np.sort(values, axis=-1)
    middle = ordered[..., int(level * count), None]  # so that a value that many share comes back exactly
    return middle[..., 0] + (ordered - middle) @ (weights / weights.sum())
