"""Nested simulation: uncertainty about a population in the outer loop, and its individuals in the inner."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from apportion.arrays import Seed
from apportion.methods.nested import requests
from apportion.methods.nested.individuals import Individual, Individuals
from apportion.methods.nested.result import NestedResult
from apportion.methods.nested.simulation import Plan, simulate
from apportion.methods.nested.summary import Summary
from apportion.models import ModelLike
from apportion.study.loop import Loop, Steps
from apportion.study.method import method
from apportion.study.outputs import Failures
from apportion.study.sampling import Supply

_CURVE = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)


@method()
def nested(
    loop: Loop,
    /,
    population: Any,
    individual: Individual,
    model: ModelLike,
    *,
    outer: int | None = None,
    inner: int | None = None,
    budget: int | None = None,
    percentiles: Sequence[float] = (5, 50, 95),
    targets: requests.Targets | None = None,
    measurement: requests.Measurement | None = None,
    failures: Failures = "stop",
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[NestedResult]:
    """Split each output's variance into uncertainty about the population and variability between individuals.

    M sets of population values are drawn, and K individuals under each. With B the sample variance of the M means and
    W the mean of the M sample variances, `variance_uncertainty` is B - W/K, `variance_variability` is W, and
    `variance_total` is their sum. It costs M K model runs.

    Args:
        population: what is uncertain: a joint distribution, or draws, which may be autocorrelated or weighted.
        individual: what varies between individuals: a joint distribution; a function from one row of population values
            (a Series) to one; a table whose rows are resampled whole; or a list of these, independent of each other.
            A function is called once for each outer draw. Standardised noise, combined with the population values in
            the model, is faster.
        model: as in `analyze`. It sees the population's columns and the individual's.
        outer: M, 1,000 by default.
        inner: K, 500 by default.
        budget: the most model runs. It settles `outer` or `inner` if they are not given.
        percentiles: of the population, each reported with its uncertainty.
        targets: (low, high), with None for no limit, or a mapping from outputs to such pairs. The share of individuals
            within the limits is reported with its uncertainty.
        measurement: a third layer. The standard deviation of an additive error; or a function (y, x, z) of an output's
            true values, the model's inputs and standard normal noise that gives the observed values; or a mapping from
            outputs to these.
        failures: "stop" when the model gives NaN or infinity, or "drop" such individuals.
        rng: a seed or generator. The same one gives the same numbers for any worker count and batch size.
        progress: whether to show a progress bar; by default, on a terminal or in a notebook.
    """
    asked, (outer, inner) = requests.levels(percentiles), requests.sizes(outer, inner, loop)
    requests.check_targets(targets)
    requests.check_measurement(measurement)
    supply = Supply(loop, population)
    sample = supply.resampled(outer, loop.stream("populations"))
    populations = supply.frame(sample)
    levels = [level for level in np.union1d(asked, _CURVE) if requests.least_inner(level) <= inner]
    plan = Plan(
        populations=populations,
        individuals=Individuals.of(individual, populations),
        inner=inner,
        levels=np.array(levels),
        targets=targets,
        measurement=measurement,
    )
    return Summary(loop, plan, supply, sample, (yield from simulate(loop, plan)), asked).result()
