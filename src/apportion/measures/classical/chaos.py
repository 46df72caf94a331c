"""Sobol' indices of a sparse expansion, with intervals for its noise and for what it leaves out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.measures.classical import selection
from apportion.measures.classical.expansion import Expansion
from apportion.measures.classical.polynomials import Polynomials

_MOST_TERMS, _SELECTING_ROWS = 400, 4_000
_FOLDS, _ENOUGH_HELD_OUT = 8, 100
_RESAMPLES = 400


class Chaos(NamedTuple):
    """`indices` is (estimate, low, high) by (first, total, pairs) by outputs. `missed` is a share of the variance."""

    indices: Floats
    missed: Floats
    terms: int


def analyse(
    families: list[Polynomials], scores: Floats, values: Floats, owners: Ints, pairs: bool, rng: np.random.Generator
) -> Chaos:
    """`values` are standardised, and share one set of terms."""
    selected = selection.fit(families, scores[:_SELECTING_ROWS], values[:_SELECTING_ROWS], _MOST_TERMS)
    expansion = selection.refitted(selected, scores, values)
    columns = expansion.columns(scores)
    influence = np.linalg.pinv(columns @ columns.T, hermitian=True) @ columns
    # Each run's residual had it been left out. These see the runs far in the tails, which a few held-out ones may not.
    residuals = (values - columns.T @ expansion.coefficients) / (1 - (columns * influence).sum(axis=0)).clip(0.01)[
        :, None
    ]
    errors = np.square(residuals), np.square(np.vstack(list(_held_out_residuals(selected, scores, values))))
    missed = np.maximum(*(own.mean(axis=0) for own in errors))
    most_missed = np.maximum(*(own.mean(axis=0) + 2 * own.std(axis=0) / np.sqrt(len(own)) for own in errors)) + 1e-6

    def shares(coefficients: Floats) -> Floats:
        parts = replace(expansion, coefficients=coefficients).parts(owners, int(owners.max()) + 1, pairs=pairs)
        return np.vstack(parts[2:]) / np.maximum(np.square(coefficients[1:]).sum(axis=0), 1e-300)

    # Selection makes residuals too small, so they are scaled up to the held-out error.
    residuals *= np.sqrt(np.maximum(missed / np.maximum(np.square(residuals).mean(axis=0), 1e-300), 1))
    signs = rng.choice(np.array([-1, 1], np.int8), (len(scores), _RESAMPLES))
    resampled = (
        shares(own[:, None] + (influence * residual) @ signs)
        for own, residual in zip(expansion.coefficients.T, residuals.T, strict=True)
    )
    estimate = shares(expansion.coefficients)
    low, high = np.stack([np.quantile(own, [0.025, 0.975], axis=1) for own in resampled], axis=2)
    # What the expansion misses may belong wholly to any one index, or to the others; and some was fitted by chance.
    low = np.minimum(low, estimate) / (1 + most_missed) - most_missed * len(columns) / len(scores)
    high = np.maximum(high, estimate) + most_missed * (1 - estimate)
    # Where the runs do not show the expansion's whole variance, the rest is extrapolated into the tails.
    whole = np.maximum(np.square(expansion.coefficients[1:]).sum(axis=0), 1e-300)
    unseen = np.abs(1 - (columns.T @ expansion.coefficients).var(axis=0) / whole)
    reach = np.sqrt(most_missed * unseen * estimate)
    return Chaos(np.stack([estimate, low - reach, high + reach]), missed, len(expansion.terms))


def _held_out_residuals(selected: Expansion, scores: Floats, values: Floats) -> Iterator[Floats]:
    """The terms are selected again without each fold, until enough rows have been predicted."""
    if len(scores) >= _SELECTING_ROWS + _ENOUGH_HELD_OUT:
        yield values[_SELECTING_ROWS:] - selected(scores[_SELECTING_ROWS:])
        return
    for fold in np.array_split(np.arange(len(scores)), _FOLDS)[: -(-_ENOUGH_HELD_OUT * _FOLDS // len(scores))]:
        others = np.delete(scores, fold, axis=0), np.delete(values, fold, axis=0)
        yield values[fold] - selection.fit([selected.polynomials], *others, _MOST_TERMS)(scores[fold])
