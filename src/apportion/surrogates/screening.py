"""Finding the few inputs that the outputs depend on, so that a surrogate need not see the rest."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy.special import ndtri

from apportion.arrays import Bools, Floats, Ints
from apportion.draws.sample import Sample, mid_ranks
from apportion.surrogates.features import leading_components, whitening
from apportion.surrogates.surrogate import Fitter, Surrogate

_FEWEST_INPUTS = 6  # with fewer, a surrogate of all of them is as quick and as good
_MOST_KEPT = 2 / 3  # of the inputs; a smaller saving would not repay a second fit
_MOST_ROWS, _MOST_TARGETS, _MOST_FEATURES, _MOST_PARTNERS = 3_000, 12, 170, 8
_ROWS_PER_FEATURE, _TRIED_ROWS = 4, 200
_CLEAR = 4.5  # standard errors, which thousands of useless terms seldom reach
_EXACT = 1e-9  # of the variance


@dataclass(frozen=True, eq=False)
class Screened:
    """A surrogate that is shown only the `columns`."""

    surrogate: Surrogate
    columns: Ints

    @property
    def errors(self) -> Floats:
        return self.surrogate.errors

    @property
    def work(self) -> int:
        return self.surrogate.work + len(self.columns)

    def __call__(self, rows: Floats) -> Floats:
        return self.surrogate(rows[..., self.columns])


def screened(fitter: Fitter, training: Sample) -> list[Fitter]:
    """`fitter` on the inputs that matter, if those are few. Held-out runs judge it like any other surrogate."""
    size = training.rows.shape[1]
    if size < _FEWEST_INPUTS or not 0 < len(columns := _relevant(training)) <= _MOST_KEPT * size:
        return []

    def fit(training: Sample, held_out: Sample, rng: np.random.Generator) -> Screened:
        training, held_out = (replace(part, rows=part.rows[:, columns]) for part in (training, held_out))
        return Screened(fitter(training, held_out, rng), columns)

    return [fit]


def inputs_read(surrogate: Surrogate, rows: Floats) -> Bools:
    """The inputs whose values change any prediction at some of these rows."""
    rows = rows[:: -(-len(rows) // _TRIED_ROWS)]
    before, shifted = surrogate(rows), np.roll(rows, 1, axis=0)
    return np.array(
        [(surrogate(np.where(own, shifted, rows)) != before).any() for own in np.eye(rows.shape[1], dtype=bool)]
    )


def _relevant(training: Sample) -> Ints:
    """By polynomials of the values or, where those fit better, of their normal scores."""
    picks = training.spaced(_MOST_ROWS)
    rows, values = training.rows[picks], training.values[picks]
    found = []
    for scale in (_standardised, _normal_scores):
        found.append(_stepwise(scale(rows), leading_components(scale(values), _MOST_TARGETS)))
        if found[-1][0] < _EXACT:
            break
    return np.sort(min(found, key=lambda pair: pair[0])[1])


def _standardised(table: Floats) -> Floats:
    centred = table - table.mean(axis=0)
    return centred / np.maximum(centred.std(axis=0), 1e-150)


def _normal_scores(table: Floats) -> Floats:
    return _standardised(np.column_stack([ndtri(mid_ranks(column, np.ones(len(table)))) for column in table.T]))


def _stepwise(rows: Floats, targets: Floats) -> tuple[float, Ints]:
    """The share of the variance that a polynomial of the chosen inputs leaves, and those inputs.

    Inputs join while the residuals clearly depend on them. Some only stood in for a curve, and leave afterwards.
    """
    chosen = np.zeros(0, int)
    while True:
        basis = _basis(rows[:, chosen], _degree(len(chosen), len(rows)))
        residuals, others = (part - basis @ (basis.T @ part) for part in (targets, rows))
        left = float(np.square(residuals).mean())
        scores = _scores(residuals, others, rows, chosen) * (left > _EXACT)
        joining = np.argsort(-scores)[: min(int((scores > _CLEAR).sum()), max(2, len(chosen)))]
        if not len(joining):
            break
        chosen = np.concatenate([chosen, joining])
        if len(chosen) > min(_MOST_FEATURES, len(rows) / _ROWS_PER_FEATURE):
            return np.inf, np.arange(rows.shape[1])
    return left, _needed(rows, targets, chosen)


def _degree(inputs: int, rows: int) -> int:
    most = min(_MOST_FEATURES, rows // _ROWS_PER_FEATURE)
    return max(degree for degree in (1, 2, 3) if degree == 1 or comb(inputs + degree, degree) <= most)


def _terms(inputs: int, degree: int) -> list[tuple[int, ...]]:
    return [term for order in range(degree + 1) for term in combinations_with_replacement(range(inputs), order)]


def _monomials(rows: Floats, degree: int) -> Floats:
    return np.array([rows[:, term].prod(axis=1) for term in _terms(rows.shape[1], degree)]).T


def _basis(rows: Floats, degree: int) -> Floats:
    features = _monomials(rows, degree)
    return features @ whitening(features.T @ features).T


def _scores(residuals: Floats, others: Floats, rows: Floats, chosen: Ints) -> Floats:
    """For each input, in standard errors, the residuals' strongest link with it, its square, or a product with it.

    `others` is what the chosen inputs leave of each. An input that acts only with unchosen ones shows in the spread.
    """
    sizes = np.abs(residuals) - np.abs(residuals).mean(axis=0)
    squares = np.square(rows) - np.square(rows).mean(axis=0)
    partners = np.column_stack([np.ones(len(rows)), rows[:, chosen[:_MOST_PARTNERS]]])
    products = (residuals[:, :, None] * partners[:, None]).reshape(len(rows), -1)
    scores = [
        (np.abs(weights.T @ terms) / np.sqrt(np.square(weights).T @ np.square(terms) + 1e-300)).max(axis=0)
        for weights, terms in ((products, others), (np.hstack([residuals, sizes]), squares), (sizes, rows))
    ]
    return np.max(scores, axis=0) * ~np.isin(np.arange(rows.shape[1]), chosen)


def _needed(rows: Floats, targets: Floats, chosen: Ints) -> Ints:
    """`chosen`, less each input in turn whose terms explain no more than noise would."""
    degree = _degree(len(chosen), len(rows))
    terms = _terms(len(chosen), degree)
    features = _monomials(rows[:, chosen], degree)
    gram, moments, total = features.T @ features, features.T @ targets, np.square(targets).sum(axis=0)
    uses = np.array([[j in term for term in terms] for j in range(len(chosen))])

    def left(kept: Bools) -> Floats:
        own = np.flatnonzero(~uses[~kept].any(axis=0))
        slopes = np.linalg.solve(
            gram[np.ix_(own, own)] + _EXACT * np.diag(gram.diagonal()[own] + 1) / 100, moments[own]
        )
        return np.maximum(total - (slopes * moments[own]).sum(axis=0), _EXACT * len(rows))

    kept = np.ones(len(chosen), bool)
    for j in reversed(range(len(chosen))):
        without, count = kept & (np.arange(len(chosen)) != j), (uses[j] & ~uses[~kept].any(axis=0)).sum()
        if len(rows) * (left(without) / left(kept) - 1).max() < (np.sqrt(count) + _CLEAR) ** 2:
            kept = without
    return chosen[kept]
