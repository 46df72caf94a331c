"""An expansion for few runs: many terms, each shrunk towards 0, in place of a few selected ones.

A term's coefficient has a normal prior, whose variance is a product of one factor for each of its polynomials. The sum
over all terms is then a product kernel, and the factors are learned by maximising the evidence (MacKay 1992).
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.surrogates.polynomial_chaos import DEGREE, Expansion, Polynomials, products

Term = tuple[int, ...]

_ROUNDS = 14
_MOST_PARENTS, _MOST_TARGETS, _MOST_ORDER = 40, 8, 6
_EXACT = 1e-13  # of the variance: sums of squares lose their digits below this


def sparse_fit(families: Sequence[Polynomials], scores: Floats, values: Floats, most: int) -> Expansion:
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


_MOST_ROWS, _MOST_VALUES = 256, 2**20
_STEPS = 20
_POOLING = 0.15  # how many terms' worth of evidence pulls each factor towards its input's trend over degrees
_TREND = np.arange(1.0, DEGREE + 1) ** -3
_MEAN_VARIANCE, _LEAST_NOISE, _TINY = 10.0, 1e-7, 1e-12


def suits(scores: Floats, values: Floats) -> bool:
    """The cost grows with the square of the runs, and with many runs selection does as well."""
    return values.shape[1] == 1 and len(scores) <= _MOST_ROWS and len(scores) * scores.size <= _MOST_VALUES


def ridge_fit(polynomials: Polynomials, scores: Floats, values: Floats, most: int) -> Expansion:
    """The `most` terms of the largest prior variance. `values` are (rows, 1), with a variance near 1."""
    features, table = polynomials.features, np.zeros((scores.shape[1] * DEGREE, len(scores)))
    table[features] = polynomials.table(scores, features)
    factors, scale, noise = _learned(table.reshape(-1, DEGREE, len(scores)), values[:, 0])
    terms, variances = _likeliest(factors, features, most)
    left_out = max(float(np.prod(1 + np.bincount(features // DEGREE, factors.ravel()[features])) - variances.sum()), 0)
    variances[0] += _MEAN_VARIANCE / scale
    expansion = Expansion(polynomials, terms, values[:0], variances / (noise / scale + left_out))
    return replace(expansion, coefficients=expansion.influence(expansion.columns(scores)) @ values)


def _learned(table: Floats, values: Floats) -> tuple[Floats, float, float]:
    """Each polynomial's factor, (inputs, degrees); one for all terms; and the variance of the noise."""
    factors, scale, noise = np.tile(0.5 / len(table) * _TREND, (len(table), 1)), 1.0, 0.02
    for _ in range(_STEPS):
        each = 1 + (table.mT * factors[:, None]) @ table
        kernel = scale * each.prod(axis=0)
        inverse = np.linalg.inv(kernel + noise * np.eye(len(values)) + _MEAN_VARIANCE)
        duals = inverse @ values
        # Each variance moves by what its terms explain, over the degrees of freedom that they use.
        joint = kernel - scale * (each.sum(axis=0) - len(each) + 1)
        stronger = np.clip((duals @ joint @ duals + 0.3) / (max(np.vdot(inverse, joint), 0) + 0.3), 0.5, 2) ** 0.7
        others, weighted = kernel / each, table * duals
        explained = (factors**2 * np.vecdot(weighted @ others, weighted)).clip(0)
        freedom = (factors * np.vecdot(table @ (others * inverse), table)).clip(_TINY)
        trend = ((explained / _TREND).sum(axis=1) / freedom.sum(axis=1))[:, None] * _TREND
        factors, scale = stronger * (explained + _POOLING * trend) / (freedom + _POOLING), scale / stronger
        noise = max(noise * duals @ duals / np.trace(inverse), _LEAST_NOISE)
    return factors, scale, noise


def _likeliest(factors: Floats, features: Ints, most: int) -> tuple[Ints, Floats]:
    """The terms with the largest products of factors, the constant first; and those products."""
    terms, variances = np.empty((1, 0), int), np.ones(1)
    for j in np.argsort(-factors.max(axis=1)):
        own = features[features // DEGREE == j]
        grown = np.outer(variances, np.append(1, factors.ravel()[own])).ravel()
        kept = np.append(0, 1 + np.argsort(-grown[1:])[: most - 1])
        parents, added = np.divmod(kept, 1 + len(own))
        terms, variances = np.column_stack([terms[parents], np.append(-1, own)[added]]), grown[kept]
    return -np.sort(-terms, axis=1)[:, : (terms >= 0).sum(axis=1).max(initial=1)], variances
