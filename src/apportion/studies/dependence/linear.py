"""The linearised variance, beside the simulated one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Seed
from apportion.draws import Draws, list_names
from apportion.errors import FailedRunsError, InputError, as_whole
from apportion.joints import Joint
from apportion.joints.stated.families import numbers
from apportion.joints.stated.known import known_dependence, known_marginals
from apportion.joints.stated.simulated import own_draws
from apportion.models import ModelLike, Runner, as_model
from apportion.randomness import as_seed, repeatable, stream
from apportion.studies.dependence.linear_result import TOLERANCE, Linearised
from apportion.studies.dependence.simulation import (
    DEFAULT_RUNS,
    LEAST_RUNS,
    Estimate,
    Simulation,
    draw,
    require_room,
    squared_deviations,
    table_of,
)
from apportion.studies.intake import as_inputs

_STEP = 0.01  # standard deviations: small against curvature, large against a solver's noise
_MOMENT_VALUES = 4_000_000
_MOST_TERMS = 1_000_000
_METHOD = (
    "Each output was linearised by central differences, with steps of 0.01 standard deviations. Its variance is then "
    "the sum of g_i^2 Var(X_i) over inputs and of 2 g_i g_j Cov(X_i, X_j) over pairs. The model and the linearisation "
    "were also run on one Monte Carlo sample. Intervals are 95% jackknife intervals over blocks of that sample."
)


def linearised(
    inputs: Any,
    model: ModelLike,
    *,
    at: Mapping[str, float] | None = None,
    budget: int | None = None,
    rng: Seed = None,
    progress: bool | None = None,
) -> Linearised:
    """The variance of each output's tangent plane, split by input and by pair, beside the simulated variance.

    With slopes g, input i contributes g_i^2 Var(X_i), and a pair 2 g_i g_j Cov(X_i, X_j), which may be negative. The
    sum is exact for a linear model. The elasticity g_i x_i / y is the percentage change in y for 1% more of input i.

    Args:
        inputs: a joint distribution, or draws. The inputs must be numbers with finite variances.
        model: as in `analyze`. It must not be random.
        at: where to take the slopes, by input; the rest are at their means.
        budget: the most model runs, 10,000 by default. The slopes take two for each input and two more, and the
            simulation the rest.
        rng: a seed or generator.
        progress: whether to show a progress bar; by default, on a terminal or in a notebook.
    """
    seed, given, runnable = as_seed(rng), as_inputs(inputs), as_model(model)
    if given.categories:
        labelled = list_names(list(given.categories))
        raise InputError(f"A categorical input has no slope: {labelled}. Fix it in the model, or use analyze.")
    budget = as_whole("budget", DEFAULT_RUNS if budget is None else budget, least=2 * len(given.names) + 2 + LEAST_RUNS)
    with repeatable():
        mean, cov = _moments(given, stream(seed, "moments"))
    point, spreads = _point(given, mean, at), np.sqrt(np.diag(cov))
    with runnable.running(progress) as run:
        centre, slopes, runs = _tangent(given, point, spreads, run)
        a, b = np.nonzero(np.triu(cov))
        if len(a) * len(centre) > _MOST_TERMS:
            raise InputError(
                f"{len(a):,} terms for each of {len(centre):,} outputs are too many. Return fewer outputs."
            )
        require_room(budget, len(centre))
        drawn = draw(given, budget - runs, stream(seed, "simulation"))
        simulation = Simulation.of(drawn, run, "stop")
    names, outputs = np.array(given.names), simulation.outputs
    terms = (np.where(a == b, 1, 2) * cov[a, b])[:, None] * slopes[a] * slopes[b] + 0.0  # no negative zeros
    total, alone = terms.sum(axis=0).clip(0), terms[a == b].sum(axis=0)
    with repeatable():
        tangent = (simulation.rows.to_numpy(float) - point) @ slopes
    ratio = simulation.ratio(squared_deviations(tangent), simulation.squares)
    missed = simulation.ratio(squared_deviations(simulation.values - tangent), simulation.squares)
    estimates = {
        "variance_linearised": _exact(total),
        "variance_linearised_independent": _exact(alone),
        "variance_simulated": simulation.variance(),
        "ratio": ratio,
        "missed": missed,
    }
    holds = (np.abs(ratio.value - 1) <= TOLERANCE) & (missed.value <= TOLERANCE)
    verdicts = np.select([simulation.constant, simulation.heavy, holds], ["constant", "heavy-tailed", "holds"], "fails")
    variances = table_of(outputs, estimates).assign(verdict=np.repeat(verdicts, len(estimates)))
    unknown = (variances["verdict"] == "heavy-tailed") & ~variances["measure"].str.contains("linearised")
    unknown |= (variances["verdict"] == "constant") & variances["measure"].isin(["ratio", "missed"])
    variances.loc[unknown, ["estimate", "low", "high"]] = np.nan
    by_term = {"input": names[a], "other": np.where(a == b, "", names[b])}
    by_input = {"input": names, "at": point, "sd": spreads}
    shown = np.where(spreads[:, None] > 0, slopes, np.nan)
    elasticities = shown * point[:, None] / np.where(np.abs(centre) > 1e-9 * np.sqrt(alone), centre, np.nan)
    return Linearised(
        variances=variances,
        terms=_long(outputs, by_term, variance=terms, share=terms / np.where(total > 1e-12 * alone, total, np.nan)),
        slopes=_long(outputs, by_input, slope=shown, elasticity=elasticities),
        notes=drawn.notes,
        runs=runs + len(drawn.rows),
        seed=seed,
        method=_METHOD,
        files=dict(drawn.files),
    )


def _moments(given: Joint | Draws, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The means and the covariance: exact where they are stated, and otherwise of the draws or of a large sample."""
    size, stated = len(given.names), known_marginals(given) if isinstance(given, Joint) else {}
    mean, sd = np.transpose([stated[name].moments if name in stated else (np.nan, np.nan) for name in given.names])
    if endless := [name for name, own in zip(given.names, sd, strict=True) if np.isinf(own)]:
        raise InputError(
            f"There is no finite variance to propagate for {list_names(endless)}. Truncate, or use compare."
        )
    corr = known_dependence(given, "pearson") if isinstance(given, Joint) else np.full((size, size), np.nan)
    corr[sd == 0] = corr[:, sd == 0] = 0
    if np.isnan(corr).any() or np.isnan(sd).any():
        draws = own_draws(given) if isinstance(given, Joint) else given
        if draws is None:
            assert isinstance(given, Joint)
            rows, weights = given.sample(min(_MOMENT_VALUES // size, 200_000), rng).to_numpy(float), None
        else:
            rows, weights = draws.values, draws.weights
        cov = np.atleast_2d(np.cov((rows - rows[0]).T, aweights=weights))
        spreads = np.sqrt(np.diag(cov))
        mean = np.where(np.isnan(mean), rows[0] + np.average(rows - rows[0], axis=0, weights=weights), mean)
        sd = np.where(np.isnan(sd), spreads, sd)
        corr = np.where(np.isnan(corr), cov / np.maximum(np.outer(spreads, spreads), np.finfo(float).tiny), corr)
    return mean, corr * np.outer(sd, sd)


def _point(given: Joint | Draws, mean: Floats, at: Mapping[str, float] | None) -> Floats:
    if at is not None and not hasattr(at, "items"):
        raise InputError('`at` gives values by input, such as {"cl": 5}.')
    point = mean.copy()
    for name, value in ({} if at is None else at).items():
        if name not in given.names:
            raise InputError(f"`at` names `{name}`, which is not an input. They are {list_names(given.names, 20)}.")
        point[given.names.index(name)] = numbers([value], "The values of `at`")[0]
    return point


def _tangent(given: Joint | Draws, point: Floats, spreads: Floats, run: Runner) -> tuple[Floats, Floats, int]:
    """The outputs at `point`, their slopes (inputs, outputs), and the runs made. No step leaves the support."""
    varying = np.flatnonzero(spreads)
    steps = np.diag(_STEP * spreads)[varying]
    rows = np.vstack([point, point, point + steps, point - steps])
    if isinstance(given, Joint):
        inside = given.supports(rows)
    else:
        inside = ((given.values.min(axis=0) <= rows) & (rows <= given.values.max(axis=0))).all(axis=1)
    if not (inside[0] and inside[2:].reshape(2, -1).any(axis=0).all()):
        raise InputError(
            "The slopes would be taken where the distribution has no rows. Give a point within it as `at`."
        )
    rows[~inside] = point
    table = run(pd.DataFrame(rows, columns=list(given.names)))
    values = table.to_numpy(float)
    for row in rows[np.isnan(values).any(axis=1)][:1]:
        where = ", ".join(f"{name} = {value:.6g}" for name, value in list(zip(given.names, row, strict=True))[:8])
        raise FailedRunsError(f"The model gave no number at {where}, where a slope is taken. Move the point with `at`.")
    (ahead, behind), (above, below) = np.split(rows[2:], 2), np.split(values[2:], 2)
    harmless = 1e-3 * np.abs(above - below).max(axis=0, initial=0) + 1e-12 * np.abs(values[0])
    if (np.abs(values[0] - values[1]) > harmless).any():
        raise InputError("The model gave two answers for one row, so it has no slopes. Fix its noise, or use compare.")
    slopes = np.zeros((len(point), values.shape[1]))
    slopes[varying] = (above - below) / (ahead - behind).sum(axis=1, keepdims=True)
    return values[0], slopes, len(rows)


def _exact(values: Floats) -> Estimate:
    none = np.full_like(values, np.nan)
    return Estimate(values, none, none, none)


def _long(outputs: tuple[str, ...], labels: Mapping[str, Any], **columns: Floats) -> pd.DataFrame:
    """Arrays of shape (labels, outputs), with each output's rows together."""
    repeated = {name: np.tile(own, len(outputs)) for name, own in labels.items()}
    table = {"output": np.repeat(outputs, len(labels["input"])), **repeated}
    return pd.DataFrame(table | {name: own.T.ravel() for name, own in columns.items()})
