"""Finding the few terms of an expansion that the runs support.

Terms grow out of those already chosen, so degrees and orders of interaction need no setting. Each round scores every
product of a parent with one more polynomial against the residual, and selects afresh from the best.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.measures.classical.expansion import Expansion, products
from apportion.measures.classical.polynomials import DEGREE, Polynomials

Term = tuple[int, ...]

_ROUNDS = 14
_MOST_PARENTS, _MOST_TARGETS, _MOST_ORDER = 40, 8, 6
_EXACT = 1e-13  # of the variance: sums of squares lose their digits below this


def fit(families: Sequence[Polynomials], scores: Floats, values: Floats, most: int) -> Expansion:
    """One set of at most `most` terms for all of `values`, which are (rows, outputs) with a variance near 1."""
    targets = values - values.mean(axis=0)
    if targets.shape[1] > _MOST_TARGETS:
        targets = targets @ np.linalg.svd(targets[:1_000], full_matrices=False)[2][:_MOST_TARGETS].T
    best = None
    for polynomials in families:
        search = _Search(polynomials, scores, targets, min(most, len(scores) // 2))
        if best is None or search.criterion < best.criterion:
            best = search
        if best.error < 1e-6:
            break
    assert best is not None
    return refitted(Expansion(best.polynomials, _padded(best.chosen), values[:0]), scores, values)


def refitted(expansion: Expansion, scores: Floats, values: Floats) -> Expansion:
    """The same terms, with their coefficients by least squares."""
    columns = expansion.columns(scores)
    return Expansion(expansion.polynomials, expansion.terms, np.linalg.lstsq(columns @ columns.T, columns @ values)[0])


def _padded(terms: Sequence[Term]) -> Ints:
    width = max(1, *map(len, terms))
    return np.array([(*term, *[-1] * (width - len(term))) for term in terms])


class _Search:
    def __init__(self, polynomials: Polynomials, scores: Floats, targets: Floats, most: int) -> None:
        self.polynomials, self._targets, self._most = polynomials, targets, most
        self._features = polynomials.features
        self._table = polynomials.table(scores, np.append(self._features, -1))
        self._places = np.full(scores.shape[1] * DEGREE + 1, -1)
        self._places[self._features] = np.arange(len(self._features))
        self._penalty = 1.2 * np.log(_MOST_PARENTS * len(self._features) + 2)
        self.chosen: list[Term] = [()]
        self.error, self.criterion = 1.0, 0.0
        residuals, stalls = targets, 0
        for _ in range(_ROUNDS if targets.any() and len(self._features) else 0):
            pool = list(dict.fromkeys([*self.chosen, *self._candidates(residuals)]))
            columns = self._columns(pool)
            picks, error, criterion, weights = self._select(columns)
            stalls = stalls + 1 if criterion > self.criterion - max(self._penalty, 0.03 * len(targets)) else 0
            if criterion >= self.criterion:
                break
            self.chosen, self.error, self.criterion = [pool[pick] for pick in picks], error, criterion
            if stalls > 1 or error < 10 * _EXACT:
                break
            residuals = targets - columns[picks].T @ weights

    def _columns(self, terms: Sequence[Term]) -> Floats:
        return products(self._table, self._places[_padded(terms)])

    def _candidates(self, residuals: Floats) -> list[Term]:
        """Any polynomial alone; and parents times a polynomial of a degree that its input has nearly reached."""
        linear = self._features[self._features % DEGREE == 0].tolist()
        reached = np.zeros(len(self._places) // DEGREE, int)
        for feature in {feature for term in self.chosen for feature in term}:
            reached[feature // DEGREE] = max(reached[feature // DEGREE], feature % DEGREE + 1)
        factors = self._features[self._features % DEGREE < reached[self._features // DEGREE] + 2]
        leading = self.chosen[1 : _MOST_PARENTS + 1]
        # An interaction need have no main effect, so the lowest terms are always parents.
        seeds = [(f,) for f in linear[:100]] + [*combinations(linear, 2), *((f + 1,) for f in linear)] * (
            len(linear) < 11
        )
        stems = [stem for term in leading for stem in combinations(term, len(term) - 1)]
        parents = [p for p in dict.fromkeys([*leading, *stems, *seeds]) if 0 < len(p) < _MOST_ORDER]
        parents = [parent for parent in parents if self._places[list(parent)].min() >= 0]
        count = max(32, len(self.chosen))
        alone = np.square(self._table[:-1] @ residuals).sum(axis=1) / (np.vecdot(self._table, self._table)[:-1] + 1e-9)
        found: dict[tuple[int, ...], float] = {(int(self._features[k]),): alone[k] for k in np.argsort(-alone)[:count]}
        left, right = self._columns(parents).astype(np.float32), self._table[self._places[factors]].astype(np.float32)
        gains = sum(np.square((left * residual) @ right.T) for residual in residuals.T.astype(np.float32))
        gains = gains / (np.square(left) @ np.square(right).T + 1e-9)
        gains[(_padded(parents)[:, :, None] // DEGREE == factors // DEGREE).any(axis=1)] = 0
        for flat in np.argsort(-gains, axis=None)[: 3 * count]:
            parent, factor = divmod(int(flat), len(factors))
            if gains[parent, factor] > 0:
                found[tuple(sorted((*parents[parent], int(factors[factor]))))] = gains[parent, factor]
        return sorted(found, key=lambda term: -found[term])[: 3 * count // 2]

    def _select(self, columns: Floats) -> tuple[list[int], float, float, Floats]:
        """Forward selection by a pivoted Cholesky factorisation, cut where the penalised error is least."""
        gram, moments, rows = columns @ columns.T, columns @ self._targets, columns.shape[1]
        whole, size = np.square(self._targets).sum(), min(len(gram), self._most)
        factor, lengths, links = np.empty((size, len(gram))), np.diag(gram).copy(), moments.copy()
        # A term that these runs barely show, or barely tell from the others, would get a wild coefficient.
        least = 0.02 * np.maximum(lengths, rows)
        picks, error, best = [0], 1.0, (0.0, 1, 1.0)
        for step in range(size):
            pick, length = picks[-1], np.sqrt(lengths[picks[-1]])
            factor[step] = (gram[pick] - factor[:step, pick] @ factor[:step]) / length
            link = links[pick] / length
            links -= factor[step][:, None] * link
            lengths -= np.square(factor[step])
            error = max(error - link @ link / whole, _EXACT)
            best = min(best, (rows * np.log(error) + self._penalty * step * rows / (rows - step), step + 1, error))
            gains = np.where(lengths > least, np.vecdot(links, links) / np.maximum(lengths, least), 0)
            if step > best[1] + 15 or not gains.any():
                break
            picks.append(int(gains.argmax()))
        picks = picks[: best[1]]
        return picks, best[2], best[0], np.linalg.solve(gram[np.ix_(picks, picks)], moments[picks])
