"""Delta for a set of inputs, from what a regression on the set says of the output's place and spread.

A summary of the set can only tell less than the set does, so its delta errs low. The upper limit adds what the summary
may miss: more of what its second number gained, and the part of its residuals that is only the regression's error.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from apportion import intervals
from apportion.arrays import Bools, Floats, Ints
from apportion.draws.sample import Sample, mid_ranks
from apportion.methods.given_data.cross_fitting import normal_scores
from apportion.methods.given_data.delta import Delta
from apportion.methods.given_data.indices import Ranked, estimate
from apportion.methods.variance.noise import from_neighbours
from apportion.randomness import repeatable
from apportion.surrogates.regression import fit_regression

_MOST_ROWS, _MOST_TRAINING = 50_000, 6_000
_UNSEEN = 1.75  # times what a refinement gained, or two fits differ by: what both may still miss
_STRATA, _RESAMPLES = 4, 200
_TOLERANCE = 1e-6  # of the variance; what is left then hides less than the finest bins do

SET_DELTA = (
    "A set's delta is that of its cross-fitted predictions of the output's place and spread, and its upper limit "
    "allows for what they miss."
)


def set_deltas(sample: Sample, categorical: Bools, sets: Mapping[str, Ints], rng: np.random.Generator) -> Floats:
    """(3, outputs, sets). The rows of a segment are together."""
    sample = sample.only(sample.spaced(_MOST_ROWS))
    found = np.full((3, sample.values.shape[1], len(sets)), np.nan)
    live = np.flatnonzero(np.ptp(sample.values, axis=0) > 0)
    for place, columns in enumerate(sets.values() if len(live) else ()):
        varying = columns[np.ptp(sample.rows[:, columns], axis=0) > 0]
        own = replace(sample, rows=sample.rows[:, varying if len(varying) else columns[:1]])
        with repeatable():
            parts = list(_of_set(own.with_values(sample.values[:, live]), categorical[varying], rng))
        found[:, live, place] = np.transpose(parts)
    return found


def _of_set(sample: Sample, categorical: Bools, rng: np.random.Generator) -> Iterator[Floats]:
    """Estimate, low and high for each output."""

    def delta(columns: list[Floats], output: int, *, unordered: bool = False) -> Floats:
        own = replace(sample, rows=np.column_stack(columns), values=sample.values[:, [output]])
        indices = estimate(Delta(), Ranked(own, np.full(len(columns), unordered)), _RESAMPLES, rng)
        return np.stack(indices.interval())[:, 0]

    cells, outputs = np.unique(sample.rows, axis=0, return_inverse=True)[1].ravel(), range(sample.values.shape[1])
    if sample.rows.shape[1] == 1 or cells.max() < np.sqrt(len(sample)):  # the set is one column already
        unordered = sample.rows.shape[1] > 1 or bool(categorical.any())
        yield from (delta([cells.astype(float)], output, unordered=unordered)[:, 0] for output in outputs)
        return
    targets, predicted, rival = _predictions(sample, rng)
    for output in outputs:
        score, square, value = predicted[:, :, output].T
        place, spread = (mid_ranks(part, sample.weights) for part in (score, square - np.square(score)))
        found = delta([score, value, spread, np.floor(_STRATA * spread) + place], output)
        best = found[:, found[0].argmax()]
        best[2] = found[2].max() + _UNSEEN * max(found[0, 3] - found[0, :3].max(), 0)
        residuals, gaps = ((own - predicted)[:, ::2, output] for own in (targets, rival))
        scale = residuals.var(axis=0).argmin()
        yield _with_misfit(best, sample, residuals[:, scale], _UNSEEN * float(np.square(gaps[:, scale]).mean()))


def _predictions(sample: Sample, rng: np.random.Generator) -> Floats:
    """(3, rows, 3, outputs): an output's normal score, its square, and the output standardised.

    First as they are, then as the other half of the rows predicts them, and then as their own half does.
    """
    scores = np.column_stack([normal_scores(mid_ranks(column, sample.weights)) for column in sample.values.T])
    unit = sample.values / np.abs(sample.values).max(axis=0)
    targets = np.hstack([scores, np.square(scores), unit])
    centre, spread = targets.mean(axis=0), np.maximum(targets.std(axis=0), 1e-15)
    runs = sample.with_values((targets - centre) / spread)
    found = np.stack([runs.values] * 3)
    variation = spread / np.where(np.abs(centre) > 1e-6 * spread, centre, 1e-6 * spread)
    for half in (sample.segments % 2 == 0, sample.segments % 2 == 1):
        seen = np.flatnonzero(~half)
        seen = seen[:: -(-len(seen) // _MOST_TRAINING)]
        training, held_out = (runs.only(part) for part in np.split(seen, [4 * len(seen) // 5]))
        fit = fit_regression(training, held_out, rng, variation=variation, tolerance=_TOLERANCE)
        found[1, half], found[2, ~half] = fit(sample.rows[half]), fit(sample.rows[~half])
    ranked = np.arange(len(centre)) < 2 * scores.shape[1]
    return np.where(ranked, found * spread + centre, found).reshape(3, len(sample), 3, -1)


def _with_misfit(found: Floats, sample: Sample, residuals: Floats, misfit: float) -> Floats:
    """Raise the estimate and its upper limit as a Gaussian's would rise if the regression missed nothing.

    It misses what neighbours' residuals share, and may miss `misfit`.
    """
    if (left := float(residuals.var())) < _TOLERANCE:  # the set determines the output, so only the bins hide anything
        return found[[2, 1, 2]]
    unit = sample.with_values((residuals - residuals.mean())[:, None] / max(residuals.std(), 1e-150))
    noise = from_neighbours(unit, unit.means(np.square(unit.values)))
    share = intervals.mean(noise.variance, sample.clusters).interval()
    likely, least = share.estimate[0] if noise.found[0] else 1, share.low[0] - noise.slack[0]
    factors = [
        _overlap(left * np.clip(own, 0, 1)) / _overlap(left)
        for own in (likely, 1, min(least, likely, 1 - misfit / left))
    ]
    return 1 - (1 - found) * factors


def _overlap(left: float) -> float:
    """1 - delta, for a standard normal output of whose variance a set leaves this share."""
    left = float(np.clip(left, 1e-30, 1 - 1e-9))
    nodes, weights = np.polynomial.hermite_e.hermegauss(21)
    means = np.sqrt(1 - left) * nodes
    reach = np.sqrt(left * (np.square(means) - (1 - left) * np.log(left)))
    crossings = (means + np.outer([-1, 1], reach)) / (1 - left)
    excess = np.diff(ndtr((crossings - means) / np.sqrt(left)) - ndtr(crossings), axis=0)[0]
    return float(1 - excess @ weights / weights.sum())
