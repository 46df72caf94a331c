"""Independence in draws: finding the blocks of inputs that show it, and imposing it on every input."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtri

from apportion.arrays import Floats, Ints
from apportion.draws import Draws
from apportion.draws.sample import FOLDS, MOST_ROWS, Sample, mid_ranks, resample
from apportion.joints.mixture import Mixture
from apportion.joints.sampler import Learned
from apportion.joints.scales import NormalScores, Scale, Scaled, Steps, has_atoms

_DEGREE = 4  # of the polynomials of the ranks: 2 sees a funnel or a bend, and 4 a wave
_TESTED_ROWS = 20_000  # enough to see a correlation of 0.04
_STRETCH, _LEAST_STRETCHES = 8, 64  # in autocorrelation times, so that a stretch keeps most of a chain's memory
_PIECES = 512  # of a quantile function, so that interpolation adds little to the draws' own error
_FALSE_LINKS = 0.01  # per data set. A false link only costs precision; the check on the output catches a missed one.


def blocks_of(sample: Sample) -> list[Ints]:
    """Link pairs of inputs that depend on each other, and return the connected sets.

    Polynomials of the ranks see curves and funnels. Partial correlations see a relation that is spread thinly over
    many inputs, such as a fixed sum.
    """
    tested = sample.spaced(_TESTED_ROWS)
    rows, weights, effective = sample.rows[tested], sample.weights[tested], min(sample.effective, len(tested))
    size, shares = rows.shape[1], weights / weights.sum()
    level = _FALSE_LINKS / size**2
    bases = np.hstack([_rank_basis(column, shares) for column in rows.T])
    association = np.square(bases.T @ bases).reshape(size, _DEGREE, size, _DEGREE).sum(axis=(1, 3))
    linked = effective * association > chdtri(_DEGREE**2, level)
    for values in (rows, np.log(np.where(rows.min(axis=0) > 0, rows, 1))):
        linked |= max(effective - size, 1) * _partial_correlations(values, shares) ** 2 > chdtri(1, level)
    count, labels = connected_components(linked, directed=False)
    return [np.flatnonzero(labels == label) for label in range(count)]


def _rank_basis(column: Floats, shares: Floats) -> Floats:
    """Orthonormal polynomials of the ranks, with zeros where the column has too few values for a degree."""
    ranks = 2 * mid_ranks(column, shares) - 1
    basis = np.linalg.qr(np.polynomial.legendre.legvander(ranks, _DEGREE) * np.sqrt(shares)[:, None])[0]
    return basis[:, 1:] * (np.arange(1, _DEGREE + 1) < len(np.unique(column)))


def _partial_correlations(values: Floats, shares: Floats) -> Floats:
    centred = (values - values[0] - shares @ (values - values[0])) * np.sqrt(shares)[:, None]
    standard = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    precision = np.linalg.inv(standard.T @ standard + 1e-10 * np.eye(values.shape[1]))
    return precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))


def unlinked(draws: Draws, sample: Sample, rng: np.random.Generator) -> Draws:
    """Each column shuffled on its own, in stretches, so that the draws are still worth as many independent ones."""
    count = max(len(sample.rows), min(len(draws), MOST_ROWS))
    rows = sample.rows[np.sort(resample(sample.weights, count, rng))]
    length = max(1, int(min(_STRETCH * (count / sample.effective - 1), count / _LEAST_STRETCHES)))
    stretches = np.arange(count) // length
    columns = [column[np.argsort(rng.permutation(stretches[-1] + 1)[stretches], kind="stable")] for column in rows.T]
    notes = (*draws.notes, "The inputs were made independent, each keeping the marginal distribution of its draws.")
    values, chains = np.column_stack(columns), np.zeros(count, int)
    return Draws(draws.names, values, chains, notes=notes, categories=draws.categories, files=draws.files)


def marginals(sample: Sample, rng: np.random.Generator) -> Iterator[Learned]:
    """Exactly independent inputs: not even a chance correlation of the draws is kept."""
    size = sample.rows.shape[1]
    scales = tuple(_quantiles(column, sample.weights) for column in sample.rows.T)
    sampler = Scaled(scales, Mixture(np.ones(1), np.zeros((1, size)), np.eye(size)[None]))
    yield Learned(sampler, (sampler,) * FOLDS, "the draws' marginals, independent")


def _quantiles(column: Floats, weights: Floats) -> Scale:
    if has_atoms(column) or column.min() == column.max():
        return Steps.of(column, weights)
    return NormalScores.of(column, weights, _PIECES)
