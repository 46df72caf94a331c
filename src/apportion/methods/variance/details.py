"""The tables behind the figures: convergence, and the sampler's fidelity to the draws."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from apportion.arrays import Ints
from apportion.draws.sample import resample
from apportion.methods.variance.indices import Estimation
from apportion.randomness import stream
from apportion.report.findings import DETAILS

_MOST_OUTPUTS, _MOST_INPUTS = 24, 8
_SHOWN_ROWS, _QUANTILE_ROWS = 600, 4_000
_PROBABILITIES = np.linspace(0.005, 0.995, 45)


def details(estimation: Estimation) -> dict[str, pd.DataFrame]:
    """For the leading inputs of evenly spread outputs, so that a result stays small whatever the study's size."""
    live = int(estimation.assessment.fit.live.sum())
    outputs = np.unique(np.linspace(0, live - 1, _MOST_OUTPUTS).round().astype(int))
    shares = (estimate for name, estimate in estimation.indices.items() if name != "unexplained")
    weight = np.nanmax([estimate.estimate for estimate in shares], axis=0)
    leading = np.argsort(-weight, axis=0, kind="stable")[:_MOST_INPUTS].T
    spread = estimation.assessment.fit.spread
    overall = np.argsort(-weight @ np.square(spread / spread.max()), kind="stable")[:_MOST_INPUTS]
    tables = {"convergence": pd.DataFrame(_convergence(estimation, outputs, leading), columns=DETAILS["convergence"])}
    return tables | (_fidelity(estimation, outputs, overall) if estimation.assessment.problem.learned else {})


def _names(estimation: Estimation) -> list[str]:
    return np.array(estimation.log.output_names, object)[estimation.assessment.fit.live].tolist()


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
