"""The tables behind the figures: main effects, convergence, and the sampler's fidelity to the draws."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from apportion.arrays import Floats, Ints
from apportion.draws.sample import Sample, mid_ranks, resample
from apportion.methods.variance.indices import Estimation
from apportion.randomness import stream
from apportion.report.findings import DETAILS

_MOST_OUTPUTS, _MOST_INPUTS = 24, 8
_BINS, _EFFECT_ROWS = 12, 20_000
_SHOWN_ROWS, _QUANTILE_ROWS = 600, 4_000
_PROBABILITIES = np.linspace(0.005, 0.995, 45)


def details(estimation: Estimation) -> dict[str, pd.DataFrame]:
    """For the leading inputs of evenly spread outputs, so that a result stays small whatever the study's size."""
    live = int(estimation.assessment.fit.live.sum())
    outputs = np.unique(np.linspace(0, live - 1, _MOST_OUTPUTS).round().astype(int))
    weight = np.nanmax([estimate.estimate for estimate in estimation.indices.values()], axis=0)
    leading = np.argsort(-weight, axis=0, kind="stable")[:_MOST_INPUTS].T
    records = {
        "effects": _effects(estimation, outputs, leading),
        "convergence": _convergence(estimation, outputs, leading),
    }
    tables = {name: pd.DataFrame(list(rows), columns=DETAILS[name]) for name, rows in records.items()}
    if categories := estimation.assessment.problem.joint.categories:
        places = tables["effects"][["input", "x"]].to_numpy()
        tables["effects"]["label"] = [
            str(categories[name][int(x)]) if name in categories else None for name, x in places
        ]
    return tables | (_fidelity(estimation, outputs, leading[-1]) if estimation.assessment.problem.learned else {})


def _names(estimation: Estimation) -> list[str]:
    return np.array(estimation.log.output_names, object)[estimation.assessment.fit.live].tolist()


def _effects(estimation: Estimation, outputs: Ints, leading: Ints) -> Iterator[tuple[object, ...]]:
    assessment, names = estimation.assessment, _names(estimation)
    pool, fit, players = assessment.population, assessment.fit, assessment.problem.players
    categories = assessment.problem.joint.categories
    pool = pool.only(np.arange(0, len(pool), -(-len(pool) // _EFFECT_ROWS)))
    pool = pool.with_values(pool.values[:, outputs])
    for player in np.unique(leading[outputs]).tolist():
        if len(columns := np.flatnonzero(players.owners == player)) > 1:
            continue
        places, means, halves = _binned_means(
            pool, columns[0], assessment.problem.joint.names[columns[0]] in categories
        )
        for k, output in enumerate(outputs.tolist()):
            if player in leading[output] and len(places) > 1:
                curves = fit.centre[output] + fit.spread[output] * (means[:, k] + np.outer([0, -1, 1], halves[:, k]))
                yield from ((names[output], players.names[player], *row) for row in np.c_[places, curves.T].tolist())


def _binned_means(pool: Sample, column: int, categorical: bool) -> tuple[Floats, Floats, Floats]:
    """The input's mean in each of its bins, the values' means there, and their intervals' half widths."""
    x = pool.rows[:, column]
    levels = np.unique(x)
    by_level = categorical or len(levels) <= _BINS
    key = x if by_level else (mid_ranks(x, pool.weights) * _BINS).astype(int)
    bins, count = np.unique(key, return_inverse=True)[1], int(pool.clusters.max()) + 1
    sums = np.zeros((count, bins.max() + 1, 2 + pool.values.shape[1]))
    np.add.at(sums, (pool.row_clusters, bins), pool.weights[:, None] * np.c_[np.ones(len(x)), x, pool.values])
    masses = sums[..., :1].sum(axis=0)
    means = sums.sum(axis=0) / masses
    errors = np.sqrt(count * ((sums - means * sums[..., :1]) / masses).var(axis=0, ddof=1))
    return levels if by_level else means[:, 1], means[:, 2:], stdtrit(count - 1, 0.975) * errors[:, 2:]


def _convergence(estimation: Estimation, outputs: Ints, leading: Ints) -> Iterator[tuple[object, ...]]:
    problem, names = estimation.assessment.problem, _names(estimation)
    rows = int(problem.source.size) if problem.learned else estimation.log.runs
    measure, path = estimation.convergence(outputs)
    for k, output in enumerate(outputs.tolist()):
        for player in leading[output].tolist():
            for share, estimate in path.items():
                numbers = (float(part[player, k]) for part in estimate)
                yield names[output], problem.players.names[player], measure, round(share * rows), *numbers


def _fidelity(estimation: Estimation, outputs: Ints, leading: Ints) -> dict[str, pd.DataFrame]:
    """Every set of rows goes through the surrogate, so that the curves differ by their rows alone."""
    problem, fit, sampler = estimation.assessment.problem, estimation.assessment.fit, estimation.choice.whole
    pool, rng = estimation.assessment.population, stream(problem.settings.seed, "fidelity")
    sources = {
        "draws": pool.rows[resample(pool.weights, _QUANTILE_ROWS, rng)],
        "sampler": sampler.generate(rng.standard_normal((_QUANTILE_ROWS, sampler.noise_size))),
    }
    columns = np.concatenate([np.flatnonzero(problem.players.owners == player) for player in leading])[:_MOST_INPUTS]
    shown = pd.DataFrame(np.vstack([rows[:_SHOWN_ROWS, columns] for rows in sources.values()]))
    shown = shown.set_axis([problem.joint.names[column] for column in columns], axis=1)
    shown.insert(0, "source", np.repeat(list(sources), _SHOWN_ROWS).tolist(), allow_duplicates=True)
    sources["swapped columns"] = rng.permuted(sources["draws"], axis=0)
    names = _names(estimation)
    values = {source: fit.surrogate(rows)[:, outputs] for source, rows in sources.items()}
    low, high = values["draws"].min(axis=0), values["draws"].max(axis=0)  # beyond them the surrogate is only a guess
    curves = [
        (names[output], source, probability, float(fit.centre[output] + fit.spread[output] * quantile))
        for source, own in values.items()
        for k, output in enumerate(outputs.tolist())
        for probability, quantile in zip(_PROBABILITIES.tolist(), np.quantile(own[:, k], _PROBABILITIES), strict=True)
        if low[k] <= quantile <= high[k]
    ]
    return {"fidelity_rows": shown, "fidelity_outputs": pd.DataFrame(curves, columns=DETAILS["fidelity_outputs"])}
