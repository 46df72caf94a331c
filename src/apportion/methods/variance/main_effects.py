"""First-order indices from draws, by regressing the output on one variable: an input, or its last Rosenblatt variable.

The regression is piecewise linear, with the number of knots chosen by cross-validation over the segments. Its own
fit overstates the variance that it explains by as much as cross-validation understates it, so their mean is used.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded
from scipy.sparse import csr_array

from apportion.arrays import Floats, Ints
from apportion.draws.sample import Sample
from apportion.joints.sampler import Sampler
from apportion.threads import in_threads

_PIECES = (1, 8, 32, 128, 512)
_ROWS_PER_PIECE = 8
_OUTPUTS_AT_ONCE = 64  # each has a curve for every segment, so this bounds the memory
_SMOOTHING = 0.05  # in rows, at 32 pieces; only so that a knot with no rows near it follows its neighbours
_NEXT_GAIN = 1 / 3  # at a jump, each fourfold refinement leaves a third of what it gained
_TAIL_SHAPES = 0.35, 0.75  # a normal deviate's square stays below the first, and at 1 the variance is infinite
_CLEAR = 4.5  # standard errors
_MOST_WORK, _LEAST_MAPPED_ROWS, _REFIT_ROWS = 1e9, 4_000, 1_500  # work as in `Sampler.work`


class MainEffects(NamedTuple):
    """By input and output.

    Attributes:
        sums: (segments, 2, inputs, outputs), the explained variance and the whole.
        variance: of the estimate, from the noise in the fitted curve and map, which the segments' spread can miss.
        finer: how much more a curve finer than the draws could explain.
        tail: a further variance, where the curve's tail is so heavy that most sets of draws understate it.
    """

    sums: Floats
    variance: Floats
    finer: Floats
    tail: Floats


def first_full(sample: Sample, squares: Floats, columns: Ints) -> MainEffects:
    """It needs no sampler. The `values` of `sample` are centred, and `squares` estimate their unit variance."""
    return _collected(in_threads(lambda j: _curve(sample, sample.rows[:, j]), columns), sample.means(squares))


def first_independent(
    sample: Sample, squares: Floats, columns: Ints, whole: Sampler, folds: Sequence[Sampler]
) -> MainEffects:
    """The mean of the estimates from the map that has seen each draw and the one that has not."""
    picks = sample.spaced(max(_LEAST_MAPPED_ROWS, int(_MOST_WORK / (2 * len(columns) * whole.work))))
    sample, few = sample.only(picks), sample.only(sample.spaced(_REFIT_ROWS))

    def effect(column: int) -> Floats:
        def last(sampler: Sampler, rows: Floats) -> Floats:
            return sampler.to_normal(rows, np.roll(np.arange(whole.size), -1 - column), whole.size - 1)[:, 0]

        unseen = np.empty(len(sample))
        for fold, sampler in enumerate(folds):
            own = sample.segments % len(folds) == fold  # a network has fewer folds than other fits
            unseen[own] = last(sampler, sample.rows[own])
        found = (_curve(sample, last(whole, sample.rows)) + _curve(sample, unseen)) / 2
        refits = [_explained(few, x := last(sampler, few.rows), _knots(np.sort(x), _PIECES[1]))[0] for sampler in folds]
        found[-3] += (len(folds) - 1) * np.mean(refits, axis=1).var(axis=0)
        return found

    return _collected(in_threads(effect, columns), sample.means(squares[picks]))


def _collected(effects: Iterable[Floats], variance: Floats) -> MainEffects:
    table = np.stack(list(effects), axis=1)
    return MainEffects(np.stack(np.broadcast_arrays(table[:-3], variance[:, None]), axis=1), *table[-3:])


def _curve(sample: Sample, x: Floats) -> Floats:
    """For each output, the variance that `x` explains in each segment, and then the three allowances."""
    if sample.values.shape[1] > _OUTPUTS_AT_ONCE:
        blocks = np.array_split(sample.values, -(-sample.values.shape[1] // _OUTPUTS_AT_ONCE), axis=1)
        return np.hstack([_curve(sample.with_values(np.ascontiguousarray(block)), x) for block in blocks])
    ordered, best, score = x[order := np.argsort(x)], np.zeros(()), np.zeros(())
    total = np.average(np.square(sample.values), axis=0, weights=sample.weights)
    levels = np.count_nonzero(np.diff(ordered)) + 1
    if levels == 1:
        return np.zeros((len(sample.clusters) + 3, sample.values.shape[1]))
    finest = _left_between_neighbours(sample, order)
    for pieces in (count for count in _PIECES if count * _ROWS_PER_PIECE <= len(x)):
        knots = np.unique(x) if levels <= pieces + 1 else _knots(ordered, pieces)
        fitted, validated, curve = _explained(sample, x, knots)
        gain = validated.mean(axis=0) - score
        variance = 2 * (len(knots) - 1) * np.square((total - fitted.mean(axis=0)) / min(sample.effective, len(x)))
        finer = _NEXT_GAIN * gain * (pieces > _PIECES[1] and len(knots) < levels)
        better = (gain > 0) | (pieces == _PIECES[0])
        best, score = (
            np.where(
                better,
                np.vstack([(fitted + validated) / 2, variance, finer, _tail_variance(sample, ordered, knots, curve)]),
                best,
            ),
            score + gain * better,
        )
        if len(knots) == levels:
            return best
        left = total - best[:-3].mean(axis=0)
        if pieces > _PIECES[1] and not (better | (finest < left)).any():
            break
    best[-2] = np.where(finest < left, left, best[-2])
    return best


def _left_between_neighbours(sample: Sample, order: Ints) -> Floats:
    """An upper limit on the variance that even the finest curve would leave. Pairs within a segment may be related."""
    apart = np.flatnonzero(np.diff(sample.segments[order]))
    first, second = order[apart], order[apart + 1]
    weights = sample.weights[first] / sample.weights[first].sum()
    halves = np.square(sample.values[first] - sample.values[second]) / 2
    mean = weights @ halves
    return mean + _CLEAR * np.sqrt(np.square(weights) @ np.square(halves - mean))


def _tail_variance(sample: Sample, ordered: Floats, knots: Floats, curve: Floats) -> Floats:
    """Hill's estimator gives the shape of the squared curve's tail. Its error is carried to that tail's mean.

    A curve that only rises steeply to the end of its input's range has no such tail, so the input's must be heavy too.
    """
    count = int(np.sqrt(min(len(sample), sample.effective)))
    x = np.concatenate([ordered[: count + 1], ordered[-count - 1 :]])
    left, past = _placed(x, knots)
    ends = np.c_[(x - np.median(ordered)) / np.ptp(x), curve[left] + past[:, None] * (curve[left + 1] - curve[left])]
    squares = -np.sort(-np.square(ends), axis=0)[: count + 1] + 1e-300
    shapes, edge = np.log(squares[:-1] / squares[-1]).mean(axis=0), squares[-1, 1:]
    shape = np.minimum(shapes[0], shapes[1:]).clip(*_TAIL_SHAPES)
    slope = (1 - shape) ** -2 - (1 - _TAIL_SHAPES[0]) ** -2
    return np.square(edge / len(sample) * shape * slope) * count


def _knots(ordered: Floats, pieces: int) -> Floats:
    shares = (1 - np.cos(np.linspace(0, np.pi, pieces + 1))) / 2  # closer together in the tails
    knots = np.unique(ordered[(shares * (len(ordered) - 1)).round().astype(int)])
    return knots if len(knots) > 1 else knots + np.array([0, 1])


def _placed(x: Floats, knots: Floats) -> tuple[Ints, Floats]:
    """Each value's piece, and how far along it the value lies."""
    place = np.interp(x, knots, np.arange(len(knots)))
    left = np.minimum(place.astype(int), len(knots) - 2)
    return left, place - left


def _explained(sample: Sample, x: Floats, knots: Floats) -> tuple[Floats, Floats, Floats]:
    """Each segment's mean of y^2 - (y - m)^2, for m fitted to all rows and to the other segments; and the first m."""
    segments, size, weights = len(sample.clusters), len(knots), sample.weights / sample.weights.mean()
    left, past = _placed(x, knots)
    # Each row lies under two hat functions, so the normal equations are tridiagonal.
    hats, nodes = np.stack([1 - past, past]), sample.segments * size + left + np.array([[0], [1]])
    design = csr_array(
        ((hats * weights).T.ravel(), nodes.T.ravel(), 2 * np.arange(len(x) + 1)), (len(x), segments * size)
    )
    moments = (design.T @ sample.values).reshape(segments, size, -1)
    bands = np.stack(
        [
            np.bincount(nodes.ravel(), (weights * hats**2).ravel(), segments * size),
            np.bincount(nodes[0], weights * hats.prod(axis=0), segments * size),
        ]
    ).reshape(2, segments, size)
    steps = np.r_[np.full(size - 1, _SMOOTHING * (size - 1) / _PIECES[2]), 0]
    whole = bands.sum(axis=1) + np.stack([steps + steps[::-1], -steps])
    curve = solveh_banded(whole, moments.sum(axis=0), lower=True)
    others = (moments.sum(axis=0) - moments).reshape(segments * size, -1)
    curves = solveh_banded((whole[:, None] - bands).reshape(2, -1), others, lower=True).reshape(moments.shape)
    masses, (diagonal, beside) = np.bincount(sample.segments, weights)[:, None], bands[..., None]

    def explained(m: Floats) -> Floats:
        return (m * (2 * moments - diagonal * m - 2 * beside * np.roll(m, -1, axis=-2))).sum(axis=1) / masses

    return explained(curve), explained(curves), curve
