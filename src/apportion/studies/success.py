"""Restricting a study to the inputs on which the model succeeds."""

from dataclasses import replace

import numpy as np

from apportion.draws import Draws
from apportion.errors import FailedRunsError, InputError
from apportion.joints import Fitted
from apportion.randomness import stream
from apportion.studies.failures import describe_failures
from apportion.studies.ledger import Ledger, Points, Role
from apportion.studies.problem import Problem
from apportion.studies.sources import DrawSource


def given_success(problem: Problem, ledger: Ledger) -> tuple[Problem, Ledger]:
    """The study whose draws are the rows that succeeded. Failure makes even independent inputs dependent."""
    known, joint, source, seed = ledger.known, problem.joint, problem.source, problem.settings.seed
    own = known[known.own]
    description = describe_failures(joint.names, own.rows, ledger.output_names, own.values)
    good = own[np.flatnonzero(np.isfinite(own.values).all(axis=1))]
    if isinstance(joint, Fitted) and isinstance(source, DrawSource):
        good = good[np.argsort(source.order[good.positions])]
        rows = joint.evidence.sources[source.order[good.positions]]
        weights = source.weights(own.positions)[good.positions]
        draws = replace(joint.draws.take(rows), weights=weights if np.ptp(weights) else None)
    else:
        good = good[stream(seed, "success").permutation(len(good))]
        draws = Draws(joint.names, good.rows, np.zeros(len(good), int), categories=joint.categories)
    try:
        fitted = Fitted(draws, joint.method if isinstance(joint, Fitted) else "auto", seed)
    except InputError as error:
        raise FailedRunsError(
            f"{description} Too few are left to analyse. Repair the model, or raise the budget."
        ) from error
    narrowed = replace(problem, joint=fitted, log_density=None, spare_density=None)
    assert isinstance(narrowed.source, DrawSource)
    good = good[fitted.evidence.sources[narrowed.source.order]]
    points = narrowed.source.points(0, len(good)).completed(good.values)
    repeats = known[(known.roles == Role.REPEAT) & np.isin(known.positions, good.positions)]
    order = np.argsort(good.positions)
    repeats = replace(repeats, positions=order[np.searchsorted(good.positions[order], repeats.positions)])
    notes = [*ledger.notes, f"{description} They were dropped."]
    if problem.log_density is not None:
        notes.append("The log density was not used, since it does not know where the model fails.")
    return narrowed, replace(ledger, points=Points.joined(points, repeats), probes=[], given_success=True, notes=notes)
