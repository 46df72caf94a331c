"""From a finished study to its `Result`: the numbers, why any are withheld, the notes and the methods paragraph."""

from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats
from apportion.draws import list_names
from apportion.draws.sample import mid_ranks
from apportion.methods.given_data.indices import delta_indices
from apportion.methods.variance.details import details
from apportion.methods.variance.double_loop import Permutations
from apportion.methods.variance.further import Further, widened
from apportion.methods.variance.indices import Estimation
from apportion.methods.variance.problem import SOBOL, Problem
from apportion.methods.variance.runs import Points, RunLog
from apportion.methods.variance.sampler_choice import MOST_BIAS, fails
from apportion.methods.variance.surrogate_error import SurrogateError
from apportion.randomness import stream
from apportion.results import untrusted
from apportion.results.result import Result
from apportion.results.tabulate import tabulate


def inputs_text(estimation: Estimation, runs: str) -> str:
    """What was estimated, from which `runs` and for which inputs."""
    problem, found, choice = estimation.assessment.problem, estimation.indices, estimation.choice
    names = ["Shapley effects (Owen 2014)"] * ("shapley" in found)
    names += ["Sobol' indices of dependent inputs (Mara, Tarantola and Annoni 2015)"] * bool(set(found) & set(SOBOL))
    sentences = [f"{' and '.join(names)} were estimated from {runs}."]
    if problem.fitted is not None:
        sentences.append(
            f"The inputs were {len(problem.fitted.draws):,} draws, worth about {problem.source.effective:,.0f} "
            f"independent ones. Subsets of them were redrawn given the rest (after Wang 2026) from "
            f"{choice.description}, whose conditional distributions were checked on held-out draws for each output."
        )
    else:
        sentences.append(f"The inputs followed {choice.description}.")
    if choice.exact is not None and choice.exact.resolved.any():
        sentences.append("Single inputs' conditional distributions came from the log density, by quadrature.")
    if choice.importance is not None:
        sentences.append("Importance weights from the log density corrected the conditional draws.")
    return " ".join(sentences)


def method_text(estimation: Estimation) -> str:
    problem, log = estimation.assessment.problem, estimation.log
    runs = log.description if problem.has_model else "the outputs at the draws, with no model runs"
    sentences, estimator = [inputs_text(estimation, runs)], problem.settings.estimator
    if estimator is not None:
        kind = (
            "random permutations (Song, Nelson and Staum 2016)"
            if isinstance(estimator, Permutations)
            else "all subsets"
        )
        sentences.append(f"Conditional variances were sampled with true runs over {kind}.")
    else:
        sentences.append(estimation.surrogate_text)
    if problem.wants_delta:
        sentences.append("Delta (Borgonovo 2007) was estimated from the true outputs by cross-fitted histograms.")
    units = "stretches of the draws" if problem.learned else "independent replicates"
    sentences.append(
        f"The 95% intervals come from the spread between {problem.source.clusters.max() + 1} {units}"
        + (", widened by the measured bias of the learned distribution." if problem.learned else ".")
    )
    return " ".join(sentences)


def summarise(problem: Problem, log: RunLog, estimation: Estimation | None) -> Result:
    return tabulate(**findings(problem, log, estimation))


def findings(
    problem: Problem, log: RunLog, estimation: Estimation | None, method: str = "", real_runs: int | None = None
) -> dict[str, Any]:
    """The arguments of `tabulate`. `estimation` is None when every output is constant.

    `real_runs` is the number of rows that the model was run at, where the `log` holds an emulator's outputs.
    """
    own, joint, players = log.known[log.known.own], problem.joint, problem.players
    blank = np.full((3, len(log.output_names), len(players)), np.nan)
    asked = [name for design in problem.designs for name in design.measures if name in problem.settings.measures]
    measures, found = dict.fromkeys(asked, blank), _all_constant(own.values[0])
    further = Further() if estimation is None else Further.of(problem, estimation)
    if estimation is not None:
        live = estimation.assessment.fit.live
        shown = [*asked, "unexplained"]
        measures = {name: widened(np.stack(estimation.indices[name]).swapaxes(1, -1), live) for name in shown}
        overall = {name: np.stack(estimation.overall[name])[..., 0] for name in shown}
        found = _of_live(estimation, found) | {"overall": overall}
        found["details"] |= further.details
        found["method"] = " ".join([method or found["method"], *further.methods])
    if problem.wants_delta:
        measures["delta"] = blank if estimation is None else delta(problem, own, estimation.assessment.fit.live)
    return dict(
        measures=measures | further.measures,
        sets=pd.concat(further.rows) if further.rows else None,
        inputs=players.names,
        outputs=log.output_names,
        rows=own.rows,
        values=own.values,
        weights=problem.source.weights(own.positions),
        owners=players.owners,
        unordered=[name for name in joint.categories if name in players.names],
        notes=_notes(problem, log, estimation, real_runs or len(own)) + further.notes,
        runs=log.runs,
        failed_runs=log.failed,
        given_success=log.given_success,
        seed=problem.settings.seed,
        threshold=problem.settings.threshold,
        files=joint.files,
        **found,
    )


def delta(problem: Problem, own: Points, live: Bools) -> Floats:
    """From true runs alone: a surrogate that is close in variance can still be far off in distribution."""
    source = problem.source
    found = delta_indices(
        own.rows,
        own.values[:, live],
        source.weights(own.positions),
        source.segments(own.positions),
        problem.joint.is_categorical,
        stream(problem.settings.seed, "delta"),
    )
    return widened(np.stack(found).mT, live)


def _all_constant(values: Floats) -> dict[str, Any]:
    return {
        "statuses": ["undefined"] * len(values),
        "reasons": [untrusted.constant_reason(value) for value in values],
        "columns": {"mean": values, "sd": 0 * values, "sampler_error": np.nan, "surrogate_error": np.nan},
        "sampler": "none, since no output varies",
    }


def _of_live(estimation: Estimation, constant: dict[str, Any]) -> dict[str, Any]:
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

    pool = assessment.population
    values = np.zeros((len(pool), len(fit.live)))
    values[:, fit.live] = fit.centre + fit.spread * pool.values
    return {
        "population": pool.with_values(values),
        "categories": assessment.problem.joint.categories,
        "statuses": merged(constant["statuses"], ["withheld" if reason else "ok" for reason in reasons]).tolist(),
        "reasons": merged(constant["reasons"], reasons).tolist(),
        "doubts": merged("", [_doubt(estimation, output) for output in range(len(variance))]).tolist(),
        "columns": {name: merged(constant["columns"][name], values, float) for name, values in columns.items()},
        "sampler": estimation.choice.description,
        "details": details(estimation),
        "method": method_text(estimation),
    }


def _reason(problem: Problem, estimation: Estimation, output: int) -> str:
    """Why every variance index of a live output is withheld, or nothing."""
    assessment = estimation.assessment
    if assessment.heavy[output]:
        shares = np.sort(assessment.variance_shares[:, output])[::-1]
        count = int(np.searchsorted(np.cumsum(shares), 0.5)) + 1
        rows = "draws" if problem.learned else "runs"
        makes = f"{'makes' if count == 1 else 'make'} {shares[:count].sum():.0%} of it"
        known = estimation.log.known
        return untrusted.heavy_reason(
            float(np.nanmin(known.values[known.own][:, assessment.fit.live][:, output])),
            f"{count} of {len(shares):,} {rows} {makes}{_extreme_inputs(assessment, output)}",
            "read delta, which needs no variance but gives rare events little weight",
        )
    if (misplaced := estimation.choice.misplaced) is not None:
        return (
            f"The log density does not describe the draws: it gives `{problem.joint.names[misplaced]}` another "
            "distribution. Give the density of exactly these columns, on their own scale, or leave it out."
        )
    if assessment.unrelated[output]:
        return (
            "The inputs explain almost none of it. Most likely the outputs are not in the order of the draws: check "
            "that each row of `outputs` belongs to the same row of the inputs. If they do, give the model, or add the "
            "inputs that it depends on."
        )
    return ""


def _doubt(estimation: Estimation, output: int) -> str:
    """What most widens a live output's intervals, and what would narrow them."""
    assessment, problem, bias = estimation.assessment, estimation.assessment.problem, estimation.choice.map_bias
    missed = min(1, assessment.lack_of_fit_bound[output] / assessment.variance[:, output].mean())
    misplaced = max(bias.largest[output], bias.variance_gap[output] / 2)
    if fails(bias)[output] and 2 * misplaced > missed:
        fault = (
            f"would bias a share by about {bias.largest[output]:.2f}"
            if bias.largest[output] > MOST_BIAS
            else f"gets a conditional variance wrong by {bias.variance_gap[output]:.0%} of the total"
        )
        if problem.fitted is not None and problem.fitted.method != "auto":
            remedy = 'Use the sampler "auto".'
        else:
            remedy = "Put tightly linked inputs in one group, or leave out columns that are computed from others."
            remedy += " `log_density` would correct it." * (problem.log_density is None and not problem.joint.discrete)
        return f"The distribution learned from the draws fails its check on this output: it {fault}. {remedy}"
    if missed > untrusted.WIDEST / 2 and problem.settings.estimator is None:
        remedy = "Raise the budget." if problem.has_model else "Give the model, or more draws."
        return f"The runs are too few to tell how up to {missed:.0%} of its variance depends on the inputs. {remedy}"
    # The held-out residuals stand for the unrun draws, and may be fewer than those are worth.
    unrun = problem.has_model and assessment.points.own.sum() < problem.source.size
    few_runs = assessment.residual_variance[:, output].mean() / len(assessment.held_out) > 1 / problem.source.effective
    if problem.learned and problem.settings.estimator is None and not (unrun and few_runs):
        agree = len(set(problem.source.clusters)) == problem.source.segment_count
        return "The draws are too few. Run the sampler for longer" + ("." if agree else ", until its chains agree.")
    return "Raise the budget."


def _extreme_inputs(assessment: SurrogateError, output: int) -> str:
    """Names the inputs that lie far out in the rows that weigh most in an output's variance."""
    pool, shares = assessment.population, assessment.variance_shares[:, output]
    carriers = shares > shares.max() / 4
    places = np.array([np.median(mid_ranks(column, pool.weights)[carriers]) for column in pool.rows.T])
    far = np.minimum(places, 1 - places) < 0.05 / len(places)
    names = [name for name, extreme in zip(assessment.problem.joint.names, far, strict=True) if extreme]
    return f", the largest at extreme values of {list_names(names)}" if names else ""


def standing_notes(problem: Problem, log: RunLog) -> list[str]:
    """On what was read, and which measures are left out."""
    notes = [*log.notes, *problem.joint.notes]
    notes += [problem.no_rosenblatt] * bool(problem.no_rosenblatt)
    if "delta" in problem.settings.measures and not problem.wants_delta:
        notes.append("delta is left out: it is defined for single inputs, not for groups.")
    return notes


def _notes(problem: Problem, log: RunLog, estimation: Estimation | None, own_runs: int) -> list[str]:
    notes = standing_notes(problem, log)
    if own_runs < problem.source.size:
        rarest = int(float(f"{own_runs / 3:.2g}"))  # the rule of three
        notes.append(f"An event rarer than about 1 in {rarest:,} may have been missed.")
    for output in sorted(set(log.output_names) & set(problem.joint.names)) * (not problem.has_model):
        notes.append(f'`{output}` is both an output and an input. If it is no input, pass outputs="{output}".')
    if estimation is not None and estimation.choice.tried > 1:
        notes.append(
            f"The first distribution learned from the draws showed a bias on an output, so {estimation.choice.tried} "
            "were tried and the least biased was used."
        )
    if estimation is not None and (exact := estimation.choice.exact) and estimation.choice.misplaced is None:
        weights = estimation.choice.importance
        notes.append(
            f"The log density gave exact conditionals for {exact.resolved.sum()} of the {len(exact.resolved)} inputs, "
            "each given the rest. Larger sets "
            + (
                f"were corrected by importance weights on {weights.proposals} proposals, which passed the mixing test."
                if weights
                else "rest on the sampler alone, since it has no importance weights that mix."
            )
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
