"""Sobol' indices of an expansion, with intervals for its noise and for what it leaves out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.measures.classical import selection, shrinkage
from apportion.measures.classical.expansion import Expansion
from apportion.measures.classical.polynomials import Polynomials

_MOST_TERMS, _SELECTING_ROWS = 400, 4_000
_FOLDS, _ENOUGH_HELD_OUT = 8, 100
_RESAMPLES = 400
_EXACT = 1e-6
_SELECTION_OPTIMISM = 3  # selected terms were chosen to suit the very runs that are then left out


class Chaos(NamedTuple):
    """`indices` is (estimate, low, high) by (first, total, pairs) by outputs. `missed` is a share of the variance."""

    indices: Floats
    missed: Floats
    terms: int
    shrunk: bool


class _Fit(NamedTuple):
    """`residuals` are each run's had it been left out. They see the far tails, which a few held-out runs may not."""

    expansion: Expansion
    columns: Floats
    influence: Floats
    residuals: Floats
    error: float

    @classmethod
    def of(cls, expansion: Expansion, scores: Floats, values: Floats) -> "_Fit":
        columns = expansion.columns(scores)
        influence = expansion.influence(columns)
        slack = (1 - (columns * influence).sum(axis=0)).clip(0.01 if expansion.priors is None else 1e-9)
        residuals = (values - columns.T @ expansion.coefficients) / slack[:, None]
        optimism = _SELECTION_OPTIMISM if expansion.priors is None else 1
        return cls(expansion, columns, influence, residuals, optimism * np.square(residuals).mean())


def analyse(
    families: list[Polynomials], scores: Floats, values: Floats, owners: Ints, pairs: bool, rng: np.random.Generator
) -> Chaos:
    """`values` are standardised, and share one set of terms."""
    selected = selection.fit(families, scores[:_SELECTING_ROWS], values[:_SELECTING_ROWS], _MOST_TERMS)
    fits = [_Fit.of(selection.refitted(selected, scores, values), scores, values)]
    if shrinkage.suits(scores, values) and fits[0].error > _EXACT:
        fits += [_Fit.of(shrinkage.fit(own, scores, values, _MOST_TERMS), scores, values) for own in families]
    expansion, columns, influence, residuals, _ = min(fits, key=lambda fit: fit.error)
    selected = selected if expansion.priors is None else expansion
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
    low = np.minimum(low, estimate) / (1 + most_missed) - most_missed * np.vdot(columns, influence) / len(scores)
    high = np.maximum(high, estimate) + most_missed * (1 - estimate)
    # Where the runs do not show the expansion's whole variance, the rest is extrapolated into the tails.
    whole = np.maximum(np.square(expansion.coefficients[1:]).sum(axis=0), 1e-300)
    unseen = np.abs(1 - (columns.T @ expansion.coefficients).var(axis=0) / whole)
    reach = np.sqrt(most_missed * unseen * estimate)
    return Chaos(
        np.stack([estimate, low - reach, high + reach]), missed, len(expansion.terms), expansion.priors is not None
    )


def _held_out_residuals(selected: Expansion, scores: Floats, values: Floats) -> Iterator[Floats]:
    """The terms are found again without each fold, until enough rows have been predicted."""
    if len(scores) >= _SELECTING_ROWS + _ENOUGH_HELD_OUT:
        yield values[_SELECTING_ROWS:] - selected(scores[_SELECTING_ROWS:])
        return
    for fold in np.array_split(np.arange(len(scores)), _FOLDS)[: -(-_ENOUGH_HELD_OUT * _FOLDS // len(scores))]:
        others = np.delete(scores, fold, axis=0), np.delete(values, fold, axis=0)
        if selected.priors is None:
            yield values[fold] - selection.fit([selected.polynomials], *others, _MOST_TERMS)(scores[fold])
        else:
            yield values[fold] - shrinkage.fit(selected.polynomials, *others, _MOST_TERMS)(scores[fold])
