"""From a finished study to its `Result`."""

from importlib.metadata import version

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.draws.ranks import rank_correlations
from apportion.joints import Fitted
from apportion.studies.estimation import Estimate, Estimation
from apportion.studies.ledger import Ledger
from apportion.studies.problem import Problem
from apportion.studies.result import Result
from apportion.studies.sampler_choice import MOST_BIAS, fails
from apportion.studies.settings import MEASURES

_CORRELATION_ROWS = 5_000


def summarise(problem: Problem, ledger: Ledger, estimation: Estimation | None) -> Result:
    """`estimation` is None when every output is constant."""
    outputs = _outputs(problem, ledger, estimation)
    indices = _indices(problem, ledger, estimation)
    overall = indices[indices.output.isna()].drop(columns="output")
    directions, correlations = _correlations(problem, ledger)
    return Result(
        indices=indices[indices.output.notna()].reset_index(drop=True),
        overall=overall.iloc[: len(overall) * (outputs.status == "ok").any()].reset_index(drop=True),
        outputs=outputs,
        directions=directions,
        correlations=correlations,
        notes=tuple(_notes(problem, ledger, estimation)),
        sampler="none, since no output varies" if estimation is None else estimation.choice.description,
        runs=ledger.runs,
        failed_runs=ledger.failed,
        given_success=ledger.given_success,
        seed=problem.settings.seed,
        threshold=problem.settings.threshold,
        versions={package: version(package) for package in ("apportion", "numpy", "scipy")},
    )


def _indices(problem: Problem, ledger: Ledger, estimation: Estimation | None) -> pd.DataFrame:
    """The summary over outputs comes last, with no output name."""
    available = {measure for design in problem.designs for measure in design.measures}
    measures = [measure for measure in MEASURES if measure in available and measure in problem.settings.measures]
    labels = [(name, measure) for measure in measures for name in problem.players.names]
    numbers = np.full((len(ledger.output_names) + 1, len(labels) + 1, 3), np.nan)
    present = np.ones(numbers.shape[:2], bool)
    present[:, -1] = False
    if estimation is not None:
        found, live = estimation.indices(), np.append(estimation.assessment.fit.live, True)
        numbers[live, :-1] = np.concatenate([_stacked(found[measure]) for measure in measures], axis=1)
        noisy = estimation.assessment.noise.found
        numbers[live, -1] = _stacked(estimation.unexplained())
        present[live, -1] = np.append(noisy, (noisy & estimation.trusted).any())
    output, label = np.nonzero(present)
    names = pd.DataFrame([*labels, ("", "unexplained")], columns=["input", "measure"]).iloc[label]
    table = names.reset_index(drop=True).assign(
        **dict(zip(["estimate", "low", "high"], numbers[present].T, strict=True))
    )
    table.insert(0, "output", np.array([*ledger.output_names, None], object)[output])
    return table


def _stacked(estimate: Estimate) -> Floats:
    return np.stack(estimate).T


def _outputs(problem: Problem, ledger: Ledger, estimation: Estimation | None) -> pd.DataFrame:
    own = ledger.known[ledger.known.own].values
    table = pd.DataFrame(
        {
            "output": ledger.output_names,
            "status": "undefined",
            "reason": [
                f"It is {value:.6g} in all {len(own):,} runs, so it has no variance to share." for value in own[0]
            ],
            "mean": own[0],
            "sd": 0.0,
            "sampler_error": np.nan,
            "surrogate_error": np.nan,
        }
    )
    if estimation is None:
        return table
    assessment, fit = estimation.assessment, estimation.assessment.fit
    mean, variance = assessment.mean, assessment.variance.mean(axis=0)
    reasons = [_reason(problem, estimation, output) for output in range(len(mean))]
    table.loc[fit.live, "status"] = ["withheld" if reason else "ok" for reason in reasons]
    table.loc[fit.live, "reason"] = reasons
    table.loc[fit.live, "mean"] = fit.centre + fit.spread * mean
    table.loc[fit.live, "sd"] = fit.spread * np.sqrt(variance)
    table.loc[fit.live, "sampler_error"] = estimation.choice.verdict.typical
    table.loc[fit.live, "surrogate_error"] = assessment.misfit.mean(axis=0).clip(0) / variance
    return table


def _reason(problem: Problem, estimation: Estimation, output: int) -> str:
    """Why a live output is withheld, or nothing."""
    assessment, verdict = estimation.assessment, estimation.choice.verdict
    if assessment.heavy[output]:
        shares = np.sort(assessment.variance_shares[:, output])[::-1]
        count = int(np.searchsorted(np.cumsum(shares), 0.5)) + 1
        rows = "draws" if problem.learned else "runs"
        return (
            f"It is too heavy-tailed, or too rare an event, for shares of its variance to be estimated: {count} of "
            f"{len(shares):,} {rows} {'makes' if count == 1 else 'make'} {shares[:count].sum():.0%} of it. Analyse its "
            "logarithm or another bounded form of it, or use delta."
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
            f"would bias a share by about {verdict.worst[output]:.2f}"
            if verdict.worst[output] > MOST_BIAS
            else f"gets a conditional variance wrong by {verdict.spread[output]:.0%} of the total"
        )
        named = isinstance(problem.joint, Fitted) and problem.joint.method != "auto"
        remedy = 'Use the sampler "auto"' if named else "Give more draws"
        return (
            f"The distribution learned from the draws fails its check on this output: it {fault}. {remedy}, leave out "
            "columns that are computed from others, or put tightly linked inputs in one group."
        )
    if estimation.unresolved[output]:
        missed = min(1, assessment.misfit[:, output].sum() / assessment.variance[:, output].sum())
        remedy = "Raise the budget." if problem.has_model else "Give the model, or more draws."
        return f"The runs are too few to tell how {missed:.0%} of its variance depends on the inputs. {remedy}"
    return ""


def _correlations(problem: Problem, ledger: Ledger) -> tuple[pd.DataFrame, pd.DataFrame]:
    own, players = ledger.known[np.flatnonzero(ledger.known.own)[:_CORRELATION_ROWS]], problem.players
    weights = problem.source.weights(own.positions)
    members = [np.flatnonzero(players.owners == player) for player in range(len(players))]
    trends = rank_correlations(own.values, own.rows, weights)
    directions = [trends[:, columns[0]] if len(columns) == 1 else trends[:, 0] * np.nan for columns in members]
    strongest = np.nan_to_num(rank_correlations(own.rows, own.rows, weights))
    for _ in range(2):
        places = np.arange(strongest.shape[1])
        strongest = np.array([strongest[c[np.abs(strongest[c]).argmax(axis=0)], places] for c in members]).T
    return (
        pd.DataFrame(np.transpose(directions), index=ledger.output_names, columns=players.names),
        pd.DataFrame(strongest, index=players.names, columns=players.names),
    )


def _notes(problem: Problem, ledger: Ledger, estimation: Estimation | None) -> list[str]:
    joint, notes = problem.joint, list(ledger.notes)
    if isinstance(joint, Fitted):
        notes += [*joint.draws.notes, *joint.draws.diagnostics.notes]
        if len(set(joint.evidence.clusters)) < len(joint.evidence.clusters):
            notes.append("Because the chains disagree, the intervals come from the differences between whole chains.")
    notes += [problem.no_rosenblatt] * bool(problem.no_rosenblatt)
    if estimation is not None and estimation.choice.tried > 1:
        notes.append(
            f"The first distribution learned from the draws showed a bias on an output, so {estimation.choice.tried} "
            "were tried and the least biased was used."
        )
    if estimation is not None and (importance := estimation.choice.importance) is not None:
        notes.append(
            f"Conditional draws were corrected with the log density, by importance weights on {importance.proposals} "
            "proposals each, which passed the mixing test. total_full and first_independent rest on the sampler alone"
            + (", and are left out where it fails its check." if fails(estimation.choice.map_verdict).any() else ".")
        )
    if ledger.skipped:
        notes.append(
            f"{ledger.skipped:,} generated rows lay outside the range of the draws or broke the constraint, and "
            "were not run. A surrogate stood in for them, and the intervals allow for that."
        )
    if ledger.failed_generated:
        notes.append(
            f"The model failed on {ledger.failed_generated:,} generated rows, though on none of your own. A surrogate "
            "stood in for them, and the intervals allow for that. State a constraint to keep such rows from the model."
        )
    return notes
