"""Surrogates as control variates for the two-matrix design.

They are trained on runs of their own, so a poor one costs precision and adds no bias.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.joints.stated.marginals import Marginal
from apportion.measures.classical import selection
from apportion.measures.classical.polynomials import Polynomials
from apportion.measures.classical.sequence import block_starts, points
from apportion.measures.classical.two_matrix import Control, row_terms, tallies
from apportion.surrogates import Surrogate, fit_surrogate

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


class _Stand(NamedTuple):
    """A surrogate on the design, (rows, runs, outputs), and its true tallies by block, (blocks, tallies, outputs)."""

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
    blocks, first = len(block_starts(len(outputs))), (part[:_POLYNOMIAL_ROWS] for part in training[:2])
    stand = _polynomial(design, blocks, Polynomials.families(marginals), *first)
    tested = outputs[:_HELD_OUT_ROWS, 0]
    errors = np.square(stand.outputs[: len(tested), 0] - tested).mean(axis=0)
    if errors.max() > _GOOD_ENOUGH and len(marginals) <= _NETWORK_INPUTS:
        rows = values_at(marginals, np.vstack([training.scores, design.base[: len(tested)]]))
        values, held_out = np.vstack([training.values, tested]), np.arange(len(rows)) >= len(training.scores)
        surrogate = fit_surrogate(rows, values, held_out, training.variation, _GOOD_ENOUGH / 10, rng)
        if (better := surrogate.errors < errors / 2).any():
            rival = _simulated(design, blocks, marginals, surrogate, rng)
            stand = _Stand(*(np.where(better, new, old) for new, old in zip(rival, stand, strict=True)))
    unbounded = not np.isfinite([marginal.support for marginal in marginals]).all()
    for k in range(outputs.shape[2]):
        yield Control(design.shaped(stand.outputs[..., k]), stand.means[..., k], unbounded)


def values_at(marginals: Sequence[Marginal], scores: Floats) -> Floats:
    return np.array([marginal.inverse(column) for marginal, column in zip(marginals, scores.T, strict=True)]).T


def _polynomial(design: Crosses, blocks: int, families: list[Polynomials], scores: Floats, values: Floats) -> _Stand:
    expansion = selection.fit(families, scores, values, _MOST_TERMS)
    side = expansion.crossed(design.base, design.other, design.owners, design.players)
    if design.both_sides:
        rest = expansion.crossed(design.other, design.base, design.owners, design.players)
    else:
        rest = expansion(design.other)[:, None]
    means = np.vstack(expansion.parts(design.owners, design.players, pairs=design.both_sides))
    return _Stand(np.hstack([side, rest]), np.broadcast_to(means, (blocks, *means.shape)))


def _simulated(
    design: Crosses, blocks: int, marginals: Sequence[Marginal], surrogate: Surrogate, rng: np.random.Generator
) -> _Stand:
    """Its true tallies come from a far larger design, a part for each block, so that the intervals hold that noise."""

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
    return _Stand(run(design), np.stack([tallies(own, row_terms(own)) / size for own in shaped], axis=2))
