"""From a finished study to its `Result`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from apportion.arrays import Bools, Floats, Ints
from apportion.draws import list_names
from apportion.draws.sample import mid_ranks, resample
from apportion.joints import Fitted
from apportion.methods.given_data.indices import delta_indices
from apportion.methods.variance.conditional_variance import Pool
from apportion.methods.variance.double_loop import Permutations
from apportion.methods.variance.indices import Estimation
from apportion.methods.variance.problem import Problem
from apportion.methods.variance.runs import Points, RunLog
from apportion.methods.variance.sampler_check import MOST_BIAS, fails
from apportion.methods.variance.surrogate_error import SurrogateError
from apportion.randomness import stream
from apportion.report.findings import DETAILS
from apportion.results import untrusted
from apportion.results.result import Result
from apportion.results.tabulate import tabulate


def method_text(estimation: Estimation) -> str:
    problem, log, choice = estimation.assessment.problem, estimation.log, estimation.choice
    found, estimator = estimation.indices, problem.settings.estimator
    names = ["Shapley effects (Owen 2014)"] * ("shapley" in found)
    names += ["Sobol' indices of dependent inputs (Mara, Tarantola and Annoni 2015)"] * (set(found) != {"shapley"})
    runs = f"{log.runs:,} model runs" if problem.has_model else "the outputs at the draws, with no model runs"
    sentences = [f"{' and '.join(names)} were estimated from {runs}."]
    if isinstance(problem.joint, Fitted):
        sentences.append(
            f"The inputs were {len(problem.joint.draws):,} draws, worth about {problem.source.effective:,.0f} "
            f"independent ones. Subsets of them were redrawn given the rest (after Wang 2026) from "
            f"{choice.description}, whose conditional distributions were checked on held-out draws for each output."
        )
    else:
        sentences.append(f"The inputs followed {choice.description}.")
    if choice.importance is not None:
        sentences.append("Importance weights from the log density corrected the conditional draws.")
    if estimator is not None:
        kind = (
            "random permutations (Song, Nelson and Staum 2016)"
            if isinstance(estimator, Permutations)
            else "all subsets"
        )
        sentences.append(f"Conditional variances were sampled with true runs over {kind}.")
    else:
        sentences.append(
            "Conditional variances were computed on a regression surrogate and corrected with outputs that it had not "
            "seen, so that its error widens the intervals."
        )
    if problem.wants_delta:
        sentences.append("Delta (Borgonovo 2007) was estimated from the true outputs by cross-fitted histograms.")
    units = "stretches of the draws" if problem.learned else "independent replicates"
    sentences.append(
        f"The 95% intervals come from the spread between {problem.source.clusters.max() + 1} {units}"
        + (", widened by the measured bias of the learned distribution." if problem.learned else ".")
    )
    return " ".join(sentences)


_MOST_OUTPUTS, _MOST_INPUTS = 24, 8
_BINS, _EFFECT_ROWS = 12, 20_000
_SHOWN_ROWS, _QUANTILE_ROWS = 600, 4_000
_PROBABILITIES = np.linspace(0.005, 0.995, 45)


def details(estimation: Estimation) -> dict[str, pd.DataFrame]:
    """For the leading inputs of evenly spread outputs, so that a result stays small whatever the study's size."""
    live = int(estimation.assessment.fit.live.sum())
    outputs = np.unique(np.linspace(0, live - 1, _MOST_OUTPUTS).round().astype(int))
    weight = np.nanmax([estimate.value for estimate in estimation.indices.values()], axis=0)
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
    assert pool.values is not None
    categories = assessment.problem.joint.categories
    used = slice(None, None, -(-len(pool.rows) // _EFFECT_ROWS))
    clusters = assessment.problem.source.clusters[pool.segments[used]]
    pool = Pool(pool.rows[used], pool.weights[used], clusters, pool.values[used][:, outputs])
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


def _binned_means(pool: Pool, column: int, categorical: bool) -> tuple[Floats, Floats, Floats]:
    """The input's mean in each of its bins, the values' means there, and their intervals' half widths."""
    assert pool.values is not None
    x = pool.rows[:, column]
    levels = np.unique(x)
    by_level = categorical or len(levels) <= _BINS
    key = x if by_level else (mid_ranks(x, pool.weights) * _BINS).astype(int)
    bins, count = np.unique(key, return_inverse=True)[1], int(pool.segments.max()) + 1
    sums = np.zeros((count, bins.max() + 1, 2 + pool.values.shape[1]))
    np.add.at(sums, (pool.segments, bins), pool.weights[:, None] * np.c_[np.ones(len(x)), x, pool.values])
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


def summarise(problem: Problem, log: RunLog, estimation: Estimation | None) -> Result:
    """`estimation` is None when every output is constant."""
    own, joint, players = log.known[log.known.own], problem.joint, problem.players
    blank = np.full((3, len(log.output_names), len(players)), np.nan)
    asked = [name for design in problem.designs for name in design.measures if name in problem.settings.measures]
    measures, found = dict.fromkeys(asked, blank), _all_constant(own.values[0])
    if estimation is not None:
        live = estimation.assessment.fit.live
        numbers = {name: np.stack(estimation.indices[name]).mT for name in asked}
        noisy = estimation.assessment.noise.found
        reported = np.append(noisy, (noisy & estimation.trusted).any())
        numbers["unexplained"] = np.where(reported, np.stack(estimation.unexplained()), np.nan)
        measures = {name: _widened(values[:, :-1], live) for name, values in numbers.items()}
        overall = {name: values[:, -1] for name, values in numbers.items()}
        found = _findings(estimation, found) | {"overall": overall}
    if problem.wants_delta:
        measures["delta"] = blank if estimation is None else _delta(problem, own, estimation.assessment.fit.live)
    return tabulate(
        measures,
        inputs=players.names,
        outputs=log.output_names,
        rows=own.rows,
        values=own.values,
        weights=problem.source.weights(own.positions),
        owners=players.owners,
        unordered=[name for name in joint.categories if name in players.names],
        notes=_notes(problem, log, estimation),
        runs=log.runs,
        failed_runs=log.failed,
        given_success=log.given_success,
        seed=problem.settings.seed,
        threshold=problem.settings.threshold,
        files=joint.files,
        **found,
    )


def _widened(of_live: Floats, live: Bools) -> Floats:
    """With NaN for the constant outputs, which lie along the second axis."""
    result = np.full((len(of_live), len(live), *of_live.shape[2:]), np.nan)
    result[:, live] = of_live
    return result


def _delta(problem: Problem, own: Points, live: Bools) -> Floats:
    """From true runs alone: a surrogate that is close in variance can still be far off in distribution."""
    source = problem.source
    found = delta_indices(
        own.rows,
        own.values[:, live],
        source.weights(own.positions),
        source.segments(own.positions),
        np.isin(problem.joint.names, list(problem.joint.categories)),
        stream(problem.settings.seed, "delta"),
    )
    return _widened(np.stack(found).mT, live)


def _all_constant(values: Floats) -> dict[str, Any]:
    return {
        "statuses": ["undefined"] * len(values),
        "reasons": [untrusted.constant_reason(value) for value in values],
        "columns": {"mean": values, "sd": 0 * values, "sampler_error": np.nan, "surrogate_error": np.nan},
        "sampler": "none, since no output varies",
    }


def _findings(estimation: Estimation, constant: dict[str, Any]) -> dict[str, Any]:
    """`constant`, with what was found of the outputs that vary."""
    assessment, fit = estimation.assessment, estimation.assessment.fit
    variance = assessment.variance.mean(axis=0)
    reasons = [_reason(assessment.problem, estimation, output) for output in range(len(variance))]
    columns = {
        "mean": fit.centre + fit.spread * assessment.mean,
        "sd": fit.spread * np.sqrt(variance),
        "sampler_error": estimation.choice.bias.mean,
        "surrogate_error": assessment.lack_of_fit.mean(axis=0).clip(0) / variance,
    }

    def merged(otherwise: Any, of_live: Any, kind: type = object) -> Any:
        result: Any = np.array(np.broadcast_to(otherwise, len(fit.live)), kind)
        result[fit.live] = of_live
        return result

    return {
        "statuses": merged(constant["statuses"], ["withheld" if reason else "ok" for reason in reasons]).tolist(),
        "reasons": merged(constant["reasons"], reasons).tolist(),
        "columns": {name: merged(constant["columns"][name], values, float) for name, values in columns.items()},
        "sampler": estimation.choice.description,
        "details": details(estimation),
        "method": method_text(estimation),
    }


def _reason(problem: Problem, estimation: Estimation, output: int) -> str:
    """Why a live output is withheld, or nothing."""
    assessment, bias = estimation.assessment, estimation.choice.bias
    if assessment.heavy[output]:
        shares = np.sort(assessment.variance_shares[:, output])[::-1]
        count = int(np.searchsorted(np.cumsum(shares), 0.5)) + 1
        rows = "draws" if problem.learned else "runs"
        makes = f"{'makes' if count == 1 else 'make'} {shares[:count].sum():.0%} of it"
        return untrusted.heavy_reason(
            f"{count} of {len(shares):,} {rows} {makes}{_extreme_inputs(assessment, output)}",
            "read delta, which needs no variance but gives rare events little weight",
        )
    if (trial := estimation.choice.trial) is not None and estimation.choice.importance is None:
        if trial.misplaced is not None:
            return (
                f"The log density does not describe the draws: it gives `{problem.joint.names[trial.misplaced]}` "
                "another distribution. Give the density of exactly these columns, on their own scale, or leave it out."
            )
        return (
            f"The steps that correct the sampler with the log density do not mix: with {trial.proposals} proposals, "
            f"{trial.stuck:.0%} of them stay at their draw. Check that it is the density of exactly these columns. "
            'Otherwise use the sampler "auto", give more draws, or leave the density out.'
        )
    if estimation.choice.rejected[output]:
        fault = (
            f"would bias a share by about {bias.largest[output]:.2f}"
            if bias.largest[output] > MOST_BIAS
            else f"gets a conditional variance wrong by {bias.variance_gap[output]:.0%} of the total"
        )
        named = isinstance(problem.joint, Fitted) and problem.joint.method != "auto"
        remedy = 'Use the sampler "auto"' if named else "Give more draws"
        return (
            f"The distribution learned from the draws fails its check on this output: it {fault}. {remedy}, leave out "
            "columns that are computed from others, or put tightly linked inputs in one group."
        )
    if estimation.unresolved[output]:
        missed = min(1, assessment.lack_of_fit[:, output].sum() / assessment.variance[:, output].sum())
        remedy = "Raise the budget." if problem.has_model else "Give the model, or more draws."
        return f"The runs are too few to tell how {missed:.0%} of its variance depends on the inputs. {remedy}"
    return ""


def _extreme_inputs(assessment: SurrogateError, output: int) -> str:
    """Names the inputs that lie far out in the rows that weigh most in an output's variance."""
    pool, shares = assessment.population, assessment.variance_shares[:, output]
    carriers = shares > shares.max() / 4
    places = np.array([np.median(mid_ranks(column, pool.weights)[carriers]) for column in pool.rows.T])
    far = np.minimum(places, 1 - places) < 0.05 / len(places)
    names = [name for name, extreme in zip(assessment.problem.joint.names, far, strict=True) if extreme]
    return f", the largest at extreme values of {list_names(names)}" if names else ""


def _notes(problem: Problem, log: RunLog, estimation: Estimation | None) -> list[str]:
    notes = [*log.notes, *problem.joint.notes]
    notes += [problem.no_rosenblatt] * bool(problem.no_rosenblatt)
    if "delta" in problem.settings.measures and not problem.wants_delta:
        notes.append("delta is left out: it is defined for single inputs, not for groups.")
    own_runs = int(log.known.own.sum())
    if own_runs < min(1_000, problem.source.size):
        notes.append(f"With so few runs, an event rarer than about 1 in {own_runs // 3} may not have been seen.")
    for output in sorted(set(log.output_names) & set(problem.joint.names)) * (not problem.has_model):
        notes.append(f'`{output}` is both an output and an input. If it is no input, pass outputs="{output}".')
    if estimation is not None and estimation.choice.tried > 1:
        notes.append(
            f"The first distribution learned from the draws showed a bias on an output, so {estimation.choice.tried} "
            "were tried and the least biased was used."
        )
    if estimation is not None and (importance := estimation.choice.importance) is not None:
        notes.append(
            f"Conditional draws were corrected with the log density, by importance weights on {importance.proposals} "
            "proposals each, which passed the mixing test. total_full and first_independent rest on the sampler alone"
            + (", and are left out where it fails its check." if fails(estimation.choice.map_bias).any() else ".")
        )
    if log.skipped:
        notes.append(
            f"{log.skipped:,} generated rows lay outside the range of the draws or broke the constraint, and "
            "were not run. A surrogate stood in for them, and the intervals allow for that."
        )
    if log.failed_generated:
        notes.append(
            f"The model failed on {log.failed_generated:,} generated rows, though on none of your own. A surrogate "
            "stood in for them, and the intervals allow for that. State a constraint to keep such rows from the model."
        )
    return notes
