"""Finding sets of inputs that the draws show to be independent of each other."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtri

from apportion.arrays import Floats, Ints
from apportion.draws.sample import Sample, mid_ranks

_DEGREE, _TESTED_ROWS = 4, 20_000
_FALSE_LINKS = 0.01  # per data set. A false link only costs precision; the check on the output catches a missed one.


def blocks_of(evidence: Sample) -> list[Ints]:
    """Link pairs of inputs that depend on each other, and return the connected sets.

    Polynomials of the ranks see curves and funnels. Partial correlations see a relation that is spread thinly over
    many inputs, such as a fixed sum.
    """
    tested = evidence.spaced(_TESTED_ROWS)
    rows, weights, effective = evidence.rows[tested], evidence.weights[tested], min(evidence.effective, len(tested))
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
