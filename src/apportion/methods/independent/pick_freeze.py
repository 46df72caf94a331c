"""The estimators of the two-matrix design, with surrogates as control variates.

The surrogates are trained on runs of their own, so a poor one costs precision and adds no bias.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws.sample import Sample
from apportion.intervals import Interval, jackknife
from apportion.joints.quasi_random import block_starts, block_sums, points
from apportion.joints.stated.marginals import Marginal
from apportion.surrogates.chaos_fitting import ChaosSurrogate, fit_chaos
from apportion.surrogates.polynomial_chaos import Expansion
from apportion.surrogates.regression import fit_regression
from apportion.surrogates.surrogate import Fitter, Surrogate, choose_surrogate

_FLOOR = 1e-6  # the polynomials are orthonormal, and a control's variances exact, to about this
_LEAST_BALANCED = 128  # rows; with fewer, fitted slopes would make the intervals too narrow


class Control(NamedTuple):
    """A surrogate's outputs on the design, and the true means of its `block_totals`.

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


def block_totals(outputs: Floats, terms: Floats) -> Floats:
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
    sums, players = block_totals(outputs, terms), (terms.shape[1] - 2) // 2
    if control is not None:
        own = row_terms(control.outputs)
        weights = _weights(terms, own)
        if outputs.ndim == 3:
            totals = weights[2 + players :]
            weights = np.append(weights, np.minimum.outer(totals, totals)[np.triu_indices(players, 1)])
        sums -= weights * (block_totals(control.outputs, own) - counts * control.means)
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


_POLYNOMIAL_ROWS, _MOST_TERMS = 2_048, 150
_NETWORK_INPUTS, _HELD_OUT_ROWS = 30, 1_024
_GOOD_ENOUGH = 1e-4  # of the variance
_SURROGATE_RUNS, _LEAST_GROWTH = 2**21, 64


@dataclass(frozen=True, eq=False)
class Crosses:
    """The design. `base` and `other` are A and B, and `owners` gives each of their columns to a player."""

    base: Floats
    other: Floats
    owners: Ints
    players: int
    both_sides: bool

    @classmethod
    def drawn(cls, count: int, owners: Ints, players: int, both_sides: bool, rng: np.random.Generator) -> "Crosses":
        scores = points(count, 2 * len(owners), rng)
        return cls(scores[:, ::2], scores[:, 1::2], owners, players, both_sides)

    def __getitem__(self, span: slice) -> "Crosses":
        return Crosses(self.base[span], self.other[span], self.owners, self.players, self.both_sides)

    @property
    def swaps(self) -> np.ndarray:
        """For each run of a row, which inputs come from B: (runs, inputs)."""
        side = self.owners == np.arange(-1, self.players)[:, None]
        return np.vstack([side, ~side if self.both_sides else ~side[:1]])

    def shaped(self, outputs: Floats) -> Floats:
        """(rows, runs) as the estimator takes them."""
        return outputs.reshape(len(outputs), 2, -1) if self.both_sides else outputs


class _Integrated(NamedTuple):
    """A surrogate on the design, (rows, runs, outputs), and its true means by block, (blocks, terms, outputs)."""

    outputs: Floats
    means: Floats


class Training(NamedTuple):
    """Scores, their standardised outputs, and each output's SD over its mean."""

    scores: Floats
    values: Floats
    variation: Floats


def controls(
    design: Crosses, outputs: Floats, training: Training, marginals: Sequence[Marginal], rng: np.random.Generator
) -> Iterator[Control]:
    """One for each of the standardised `outputs`, (rows, runs, outputs): an expansion, unless another is far better."""
    fitters: list[Fitter] = [partial(fit_chaos, marginals=marginals, most=_MOST_TERMS, rows=_POLYNOMIAL_ROWS)]
    if len(marginals) <= _NETWORK_INPUTS:
        fitters.append(partial(fit_regression, variation=training.variation, tolerance=_GOOD_ENOUGH / 10))
    fitted, tested = (
        Sample.independent(values_at(marginals, scores), 1).with_values(values)
        for scores, values in (training[:2], (design.base[:_HELD_OUT_ROWS], outputs[:_HELD_OUT_ROWS, 0]))
    )
    chosen, blocks = choose_surrogate(fitters, fitted, tested, _GOOD_ENOUGH, rng), len(block_starts(len(outputs)))
    known = [
        _exact(design, blocks, member.expansion)
        if isinstance(member, ChaosSurrogate)
        else _simulated(design, blocks, marginals, member, rng)
        for member in chosen.members
    ]
    unbounded = not np.isfinite([marginal.support for marginal in marginals]).all()
    for k, pick in enumerate(chosen.picks):
        yield Control(design.shaped(known[pick].outputs[..., k]), known[pick].means[..., k], unbounded)


def values_at(marginals: Sequence[Marginal], scores: Floats) -> Floats:
    return np.array([marginal.inverse(column) for marginal, column in zip(marginals, scores.T, strict=True)]).T


def _exact(design: Crosses, blocks: int, expansion: Expansion) -> _Integrated:
    side = expansion.crossed(design.base, design.other, design.owners, design.players)
    if design.both_sides:
        rest = expansion.crossed(design.other, design.base, design.owners, design.players)
    else:
        rest = expansion(design.other)[:, None]
    means = np.vstack(expansion.parts(design.owners, design.players, pairs=design.both_sides))
    return _Integrated(np.hstack([side, rest]), np.broadcast_to(means, (blocks, *means.shape)))


def _simulated(
    design: Crosses, blocks: int, marginals: Sequence[Marginal], surrogate: Surrogate, rng: np.random.Generator
) -> _Integrated:
    """Its true means come from a far larger design, a part for each block, so that the intervals hold that noise."""

    def run(crosses: Crosses) -> Floats:
        base, other = values_at(marginals, crosses.base), values_at(marginals, crosses.other)
        return np.stack([surrogate(np.where(swap, other, base)) for swap in crosses.swaps], axis=1).astype(float)

    # From 16 to 31 blocks of the same size, so that each of the design's blocks has one.
    most = _SURROGATE_RUNS // (len(design.swaps) * max(len(surrogate.errors) // 8, 1))
    # With this many, their error is well below that of what the surrogate misses on the design.
    enough = int(len(design.base) * max(1 / max(surrogate.errors.min(), 1e-9), _LEAST_GROWTH))
    size = 1 << max((min(most, enough) // blocks).bit_length() - 1, 0)
    outputs = run(Crosses.drawn(blocks * size, design.owners, design.players, design.both_sides, rng))
    shaped = (design.shaped(outputs[..., k]) for k in range(outputs.shape[2]))
    return _Integrated(run(design), np.stack([block_totals(own, row_terms(own)) / size for own in shaped], axis=2))
