"""The largest set of inputs that can be held fixed together (after Sobol' 1993).

The loss is the mean squared change in an output, over its variance, when the set is held at its medians and the other
inputs vary as before. It is at least the set's `total_independent`, which lets those others make up for the set.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice, product
from operator import itemgetter

import numpy as np
import pandas as pd
from scipy.special import ndtri

from apportion import intervals
from apportion.arrays import Bools, Floats
from apportion.draws import Patterns, list_names, match_names
from apportion.draws.sample import Sample, mid_ranks, resample
from apportion.errors import InputError
from apportion.intervals import Interval
from apportion.joints import Joint
from apportion.methods.variance.indices import Estimation
from apportion.methods.variance.runs import RunLog
from apportion.methods.variance.surrogate_error import SurrogateError
from apportion.randomness import stream

_MOST_EXHAUSTIVE, _SEARCH_ROWS, _MEASURED_ROWS = 10, 1_000, 2**15
_TRIED_OF_A_SIZE = 2  # the cheapest sets, that are measured in full
_MOST_TRIALS = 3_000  # sets that each greedy search tries
_ROUNDING = 1e-10  # no surrogate is taken to miss less, nor any input to be better determined by the rest


@dataclass(frozen=True, eq=False)
class Fixable:
    """Inputs that can be fixed together.

    Attributes:
        values: each one's median, or commonest category, at which to hold it.
        loss: output, estimate, low, high (95%): the mean squared change that this makes, over the output's variance.
    """

    values: Mapping[str, object]
    loss: pd.DataFrame


def fixable(log: RunLog, estimation: Estimation | None, most_loss: float, outputs: Patterns | None = None) -> Fixable:
    """The upper limit of the loss is at most `most_loss` for each of the `outputs` that varies."""
    names = np.array(log.output_names, object)
    chosen = np.isin(names, names if outputs is None else match_names(log.output_names, outputs))
    if estimation is None or not (counted := chosen[estimation.assessment.fit.live]).any():
        raise InputError("The outputs are constant, so no loss can be measured against their variance.")
    error = estimation.assessment
    names = names[error.fit.live]
    if unsound := names[counted & (error.heavy | error.unrelated)].tolist():
        raise InputError(
            f"The variance indices of {list_names(unsound)} are withheld, so no input can be called fixable. "
            "Choose among the other outputs, with `Study.fixable`."
        )
    return _largest(estimation, most_loss, counted, names[counted].tolist())


def _largest(estimation: Estimation, most_loss: float, outputs: Bools, names: list[str]) -> Fixable:
    error = estimation.central.assessment
    problem, surrogate, owners = error.problem, error.fit.surrogate, error.problem.players.owners
    sample = error.at_many_rows(_MEASURED_ROWS)
    centre, inflation = np.array(list(_centre(problem.joint, sample))), _inflation(sample)
    rows = sample.rows[resample(sample.weights, _SEARCH_ROWS, stream(problem.settings.seed, "fixing"))]
    before = surrogate(rows)

    def reach(held: Bools, own: SurrogateError) -> Floats:
        """How far the residual may move the root of the loss. It counts at the row, and again at the fixed row."""
        return np.sqrt(np.maximum(own.lack_of_fit_bound, _ROUNDING) * (1 + inflation(held[owners]))) * held.any()

    def rough(held: Bools) -> float:
        changes = surrogate(np.where(held[owners], centre, rows)) - before
        return float((np.sqrt(np.square(changes).mean(axis=0)) + reach(held, error))[outputs].max() ** 2)

    def measured(held: Bools, of: Estimation) -> Floats:
        own = of.assessment
        unmoved, moved = map(own.fit.surrogate, (sample.rows, np.where(held[owners], centre, sample.rows)))
        parts = [sample.means(np.square(moved - unmoved)), sample.means(np.square(unmoved - own.mean))]
        loss = intervals.ratio(np.stack([parts[0], parts[1] + own.residual_variance], axis=1), sample.clusters)
        return np.square((np.sqrt(np.maximum(loss.interval(), 0)) + np.outer([0, -1, 1], reach(held, own))).clip(0))

    # The search sees few rows, so its near misses get a hearing too.
    tried = _search(rough, estimation.read, most_loss)
    hopeful = sorted((-sum(held), loss, held) for held, loss in tried.items() if loss <= 1.25 * most_loss and any(held))
    values: dict[Hashable, object] = {}
    table: Floats = np.zeros((3, len(names)))
    for *_, key in (own for _, alike in groupby(hopeful, itemgetter(0)) for own in islice(alike, _TRIED_OF_A_SIZE)):
        if (loss := estimation.allowing(partial(measured, np.array(key)))[:, outputs])[2].max() <= most_loss:
            values, table = problem.joint.frame(centre[None]).loc[:, np.array(key)[owners]].to_dict("records")[0], loss
            break
    losses = pd.DataFrame({"output": names, **Interval(*table)._asdict()})
    return Fixable({str(name): value for name, value in values.items()}, losses)


def _centre(joint: Joint, sample: Sample) -> Iterator[float]:
    stated = joint.known_marginals()
    for name, column in zip(joint.names, sample.rows.T, strict=True):
        if name in joint.categories:
            yield float(np.bincount(column.astype(int), sample.weights).argmax())
        elif name in stated:
            yield float(stated[name].ppf([0.5])[0])
        else:
            yield float(np.quantile(column, 0.5, weights=sample.weights, method="inverted_cdf"))


def _inflation(sample: Sample) -> Callable[[Bools], float]:
    """Fixing an input that others determine leaves the region that the runs cover, where a surrogate misses more.

    This is the squared Mahalanobis length of the step, for each input that is fixed: 1 if the set is independent of
    the rest.
    """
    scores = np.array([ndtri(mid_ranks(column, sample.weights)) for column in sample.rows.T])
    covariance = np.cov(scores, aweights=sample.weights) + _ROUNDING * np.eye(len(scores))
    terms = np.linalg.inv(covariance) * covariance
    return lambda held: float(held @ terms @ held / max(held.sum(), 1))


def _search(loss: Callable[[Bools], float], read: Bools, most_loss: float) -> dict[tuple[bool, ...], float]:
    """Each set tried, with its loss. Effects can cancel, so a set can cost less than a part of it.

    Many inputs are searched from both ends: by fixing the cheapest in turn, and by freeing the most needed.
    """
    tried: dict[tuple[bool, ...], float] = {}

    def cost(held: Bools) -> float:
        if (key := tuple(held.tolist())) not in tried:
            tried[key] = loss(held)
        return tried[key]

    size, flips = len(read), np.eye(len(read), dtype=bool)
    for held in product([False, True], repeat=size) if size <= _MOST_EXHAUSTIVE else ():
        cost(np.array(held))
    for start, fixing in ((read & False, True), (~read, True), (read | True, False)):
        now, choices = start, np.flatnonzero(start != fixing)
        while (cost(now) <= most_loss) == fixing and len(choices):
            # Only the changes that looked best last time are tried again.
            first = len(choices) if now is start else max(2, _MOST_TRIALS // size)
            choices[:first] = sorted(choices[:first], key=lambda j: cost(now ^ flips[j]))
            now, choices = now ^ flips[choices[0]], choices[1:]
    return tried
