"""The marginals of draws, with every link between the inputs broken."""

from collections.abc import Iterator

import numpy as np

from apportion.arrays import Floats
from apportion.draws import Draws
from apportion.draws.sample import FOLDS, Sample, resample
from apportion.joints.learned.mixture_learner import Learned
from apportion.joints.learned.selection import has_atoms
from apportion.joints.mixture import Mixture
from apportion.joints.scales import NormalScores, Scale, Scaled, Steps

_MOST_ROWS = 200_000
_STRETCH, _LEAST_STRETCHES = 8, 64  # a stretch's length is in autocorrelation times
_PIECES = 512


def unlinked(draws: Draws, evidence: Sample, rng: np.random.Generator) -> Draws:
    """Each column shuffled on its own, in stretches, so that the draws are still worth as many independent ones."""
    count = max(len(evidence.rows), min(len(draws), _MOST_ROWS))
    rows = evidence.rows[np.sort(resample(evidence.weights, count, rng))]
    length = max(1, int(min(_STRETCH * (count / evidence.effective - 1), count / _LEAST_STRETCHES)))
    stretches = np.arange(count) // length
    columns = [column[np.argsort(rng.permutation(stretches[-1] + 1)[stretches], kind="stable")] for column in rows.T]
    notes = (*draws.notes, "The inputs were made independent, each keeping the marginal distribution of its draws.")
    values, chains = np.column_stack(columns), np.zeros(count, int)
    return Draws(draws.names, values, chains, notes=notes, categories=draws.categories, files=draws.files)


def marginals(evidence: Sample, rng: np.random.Generator) -> Iterator[Learned]:
    """Exactly independent inputs: not even a chance correlation of the draws is kept."""
    size = evidence.rows.shape[1]
    scales = tuple(_quantiles(column, evidence.weights) for column in evidence.rows.T)
    sampler = Scaled(scales, Mixture(np.ones(1), np.zeros((1, size)), np.eye(size)[None]))
    yield Learned(sampler, (sampler,) * FOLDS, "the draws' marginals, independent")


def _quantiles(column: Floats, weights: Floats) -> Scale:
    if has_atoms(column) or column.min() == column.max():
        return Steps.of(column, weights)
    return NormalScores.of(column, weights, _PIECES)
