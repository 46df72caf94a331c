"""Sobol' indices of one output from two matrices, A and B, and their crosses.

Outputs have shape (rows, 2, 1 + players) with second order: f(A), then f(A with each player from B); and the same with
A and B exchanged. Without it they are (rows, 2 + players): f(A), the crosses of A, and f(B).
"""

from typing import NamedTuple

import numpy as np

from apportion.arrays import Floats
from apportion.measures.classical.sequence import block_starts, block_sums
from apportion.measures.intervals import Interval, jackknife

_FLOOR = 1e-6  # the polynomials are orthonormal, and a control's variances exact, to about this
_LEAST_BALANCED = 128  # rows; with fewer, fitted slopes would make the intervals too narrow


class Control(NamedTuple):
    """A surrogate's outputs on the design, and its true `tallies` for the rows of each block.

    With `unbounded` inputs, those include tails that no run has tested it in.
    """

    outputs: Floats
    means: Floats
    unbounded: bool


def row_terms(outputs: Floats) -> Floats:
    """For each row, unbiased terms of the mean, the mean square, and each player's first and total variance.

    One-sided, these are the estimators of Saltelli et al. (2010) and Jansen (1999); two-sided, of Azzini et al. (2021).
    """
    if outputs.ndim == 2:
        steps: Floats
        steps, other = outputs[:, 1:-1] - outputs[:, :1], outputs[:, -1:]
        moments = [(power[:, :-1].mean(axis=1) + power[:, -1]) / 2 for power in (outputs, np.square(outputs))]
        return np.column_stack([*moments, other * steps, np.square(steps) / 2])
    steps, moments = _steps(outputs), [power.mean(axis=(1, 2)) for power in (outputs, np.square(outputs))]
    return np.column_stack([*moments, -steps[:, 0] * steps[:, 1] / 2, np.square(steps).mean(axis=1) / 2])


def tallies(outputs: Floats, terms: Floats) -> Floats:
    """The sums in each block of the rows' `terms`, and then of those for the pairs' own variances."""
    sums = block_sums(terms)
    if outputs.ndim == 2:
        return sums
    upper = np.triu_indices(outputs.shape[2] - 1, 1)
    crosses = (block[:, 0].T @ block[:, 1] for block in np.split(_steps(outputs), block_starts(len(outputs))[1:]))
    return np.hstack([sums, [(cross + cross.T)[upper] / 2 for cross in crosses]])


def indices(outputs: Floats, control: Control | None, *, noisy: bool) -> Interval:
    """The first-order indices, then the total ones, then the pairs'. `outputs` are centred.

    If `noisy`, the last player has no inputs. Its total is the noise, which is taken from the other totals.
    """
    terms, counts = row_terms(outputs), block_sums(np.ones((len(outputs), 1)))
    sums, players = tallies(outputs, terms), (terms.shape[1] - 2) // 2
    if control is not None:
        own = row_terms(control.outputs)
        weights = _weights(terms, own)
        if outputs.ndim == 3:
            totals = weights[2 + players :]
            weights = np.append(weights, np.minimum.outer(totals, totals)[np.triu_indices(players, 1)])
        sums -= weights * (tallies(control.outputs, own) - counts * control.means)
        if len(outputs) >= _LEAST_BALANCED:
            left = terms - weights[: terms.shape[1]] * (own - control.means[:, : terms.shape[1]].mean(axis=0))
            sums[:, 2 : 2 + 2 * players] -= block_sums(_chance(outputs, control, left))

    def statistic(totals: Floats) -> Floats:
        means = totals[:, 1:] / totals[:, :1]
        shares = means[:, 2:] / (means[:, 1:2] - np.square(means[:, :1]))
        if noisy:
            shares[:, players : 2 * players - 1] -= shares[:, 2 * players - 1, None]
        return shares

    estimate, low, high = jackknife(statistic, np.hstack([counts, sums]))
    floor = _FLOOR * (estimate != 0)
    if control is not None and control.unbounded:
        mean, square = control.means[:, :2].mean(axis=0)
        unseen = abs(square - mean**2 - control.outputs.var())
        floor += np.sqrt(np.square(outputs - control.outputs).mean() * unseen * np.abs(estimate))
    return Interval(estimate, low - floor, high + floor)


def _steps(outputs: Floats) -> Floats:
    return outputs[..., 1:] - outputs[..., :1]


def _chance(outputs: Floats, control: Control, terms: Floats) -> Floats:
    """The part of each row's first and total `terms` that follows from imbalances which the control did not predict.

    Large indices gain most, since this matches the runs in their denominators to those in their numerators.
    """
    mean, square, *parts = terms.mean(axis=0)
    errors = terms[:, 2:] - np.divide(parts, max(square - mean**2, 1e-300)) * terms[:, 1:2]
    gaps = _imbalances(outputs, mean) - _imbalances(control.outputs, control.means[:, 0].mean())
    centred = gaps - gaps.mean(axis=2, keepdims=True)
    moments = centred @ errors.reshape(len(terms), 2, -1).transpose(2, 0, 1)
    slopes = np.linalg.pinv(centred @ centred.mT, 1e-10, hermitian=True) @ moments
    return (slopes.mT @ gaps).transpose(2, 1, 0).reshape(len(terms), -1)


def _imbalances(outputs: Floats, mean: float) -> Floats:
    """Terms whose true mean is 0 for any function, as all runs have one distribution: (players, terms, rows)."""
    runs = np.ascontiguousarray(outputs.T)
    if outputs.ndim == 2:
        base, other, squares = runs[0], runs[-1], np.square(runs)
        crossed = squares[1:-1]
        found = [base * other - mean**2, squares[-1] - squares[0], crossed - squares[0], crossed - crossed.mean(axis=0)]
    else:
        products, squares = runs.prod(axis=1), np.square(runs).sum(axis=1)
        found = [products[0] + products[1:] - 2 * mean**2, squares[1:] - squares[0], squares[1:] - squares.mean(axis=0)]
    return np.stack(np.broadcast_arrays(*found), axis=1)


def _weights(terms: Floats, own: Floats) -> Floats:
    """How far to trust the control in each term: not at all where it is poor, or the input does nothing."""
    own = own - own.mean(axis=0)
    slopes = np.einsum("ij,ij->j", terms, own) / np.maximum(np.einsum("ij,ij->j", own, own), 1e-300)
    return slopes.clip(0, 1)
