"""Fitting a polynomial chaos expansion: by selecting a few terms or, with few runs, by shrinking many towards 0."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws.sample import Sample
from apportion.joints.stated.marginals import Marginal
from apportion.surrogates.features import leading_components
from apportion.surrogates.polynomial_chaos import DEGREE, Expansion, Polynomials, products

Term = tuple[int, ...]

_ROUNDS = 14
_MOST_PARENTS, _MOST_TARGETS, _MOST_ORDER = 40, 8, 6
_EXACT = 1e-13  # of the variance: sums of squares lose their digits below this
_SOLVED = 1e-6  # of the variance; no other way of fitting is tried
_SELECTING_ROWS, _FOLDS, _ENOUGH_HELD_OUT = 4_000, 8, 100
_SELECTION_OPTIMISM = 3  # selected terms were chosen to suit the very runs that are then left out
_LEAST_SLACK = 0.01  # one minus a run's leverage
_PENALTY = 1.2  # times the log of the number of candidates; the best of them gains about twice that log by chance
_LEAST_PROGRESS = 0.03  # of the error, in one round of the search
_LEAST_NOVELTY = 0.02  # a term that the runs barely show, or barely tell from the others, would get a wild coefficient
_PATIENCE = 15  # terms past the best so far


@dataclass(frozen=True, eq=False)
class ChaosSurrogate:
    """An expansion as a function of the inputs' values. Its variances are exact where they are independent."""

    expansion: Expansion
    errors: Floats

    @property
    def work(self) -> int:
        return self.expansion.terms.size

    def __call__(self, rows: Floats) -> Floats:
        scores = _scores(self.expansion.polynomials.marginals, rows.reshape(-1, rows.shape[-1]))
        return self.expansion(scores).reshape(*rows.shape[:-1], -1)


def fit_chaos(
    training: Sample, held_out: Sample, rng: np.random.Generator, *, marginals: Sequence[Marginal], most: int, rows: int
) -> ChaosSurrogate:
    """At most `most` terms, selected from the first `rows` runs."""
    scores, values = _scores(marginals, training.rows[:rows]), training.values[:rows]
    expansion = sparse_fit(Polynomials.families(marginals), scores, values, most)
    errors = np.square(expansion(_scores(marginals, held_out.rows)) - held_out.values)
    return ChaosSurrogate(expansion, errors.mean(axis=0))


def _scores(marginals: Sequence[Marginal], rows: Floats) -> Floats:
    return np.array([marginal.forward(column) for marginal, column in zip(marginals, rows.T, strict=True)]).T


class LeaveOneOut(NamedTuple):
    """`residuals` are each run's had it been left out. They see the far tails, which a few held-out runs may not."""

    expansion: Expansion
    columns: Floats
    influence: Floats
    residuals: Floats
    error: float

    @classmethod
    def of(cls, expansion: Expansion, scores: Floats, values: Floats) -> "LeaveOneOut":
        columns = expansion.columns(scores)
        influence = expansion.influence(columns)
        slack = (1 - (columns * influence).sum(axis=0)).clip(_LEAST_SLACK if expansion.priors is None else 1e-9)
        residuals = (values - columns.T @ expansion.coefficients) / slack[:, None]
        optimism = _SELECTION_OPTIMISM if expansion.priors is None else 1
        return cls(expansion, columns, influence, residuals, optimism * np.square(residuals).mean())


def validated_fit(
    families: Sequence[Polynomials], scores: Floats, values: Floats, most: int
) -> tuple[LeaveOneOut, Floats]:
    """Selected or shrunk terms, whichever predict better, with their residuals on runs that had no part in them."""
    selected = sparse_fit(families, scores[:_SELECTING_ROWS], values[:_SELECTING_ROWS], most)
    fits = [LeaveOneOut.of(_refitted(selected, scores, values), scores, values)]
    # Shrinkage costs the square of the runs, and with many runs selection does as well.
    few = len(scores) <= _MOST_ROWS and len(scores) * scores.size <= _MOST_VALUES
    if few and values.shape[1] == 1 and fits[0].error > _SOLVED:
        fits += [LeaveOneOut.of(_ridge_fit(own, scores, values, most), scores, values) for own in families]
    best = min(fits, key=lambda fit: fit.error)
    selected = selected if best is fits[0] else best.expansion
    return best, np.vstack(list(_held_out_residuals(selected, scores, values, most)))


def _held_out_residuals(selected: Expansion, scores: Floats, values: Floats, most: int) -> Iterator[Floats]:
    """The terms are found again without each fold, until enough rows have been predicted."""
    if len(scores) >= _SELECTING_ROWS + _ENOUGH_HELD_OUT:
        yield values[_SELECTING_ROWS:] - selected(scores[_SELECTING_ROWS:])
        return
    for fold in np.array_split(np.arange(len(scores)), _FOLDS)[: -(-_ENOUGH_HELD_OUT * _FOLDS // len(scores))]:
        others = np.delete(scores, fold, axis=0), np.delete(values, fold, axis=0)
        if selected.priors is None:
            yield values[fold] - sparse_fit([selected.polynomials], *others, most)(scores[fold])
        else:
            yield values[fold] - _ridge_fit(selected.polynomials, *others, most)(scores[fold])


def sparse_fit(families: Sequence[Polynomials], scores: Floats, values: Floats, most: int) -> Expansion:
    """One set of at most `most` terms for all of `values`, which are (rows, outputs) with a variance near 1."""
    targets = leading_components(values - values.mean(axis=0), _MOST_TARGETS, 1_000)
    best = None
    for polynomials in families:
        search = _Search(polynomials, scores, targets, min(most, len(scores) // 2))
        if best is None or search.criterion < best.criterion:
            best = search
        if best.error < _SOLVED:
            break
    assert best is not None
    return _refitted(Expansion(best.polynomials, _padded(best.chosen), values[:0]), scores, values)


def _refitted(expansion: Expansion, scores: Floats, values: Floats) -> Expansion:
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
        self._penalty = _PENALTY * np.log(_MOST_PARENTS * len(self._features) + 2)
        self.chosen: list[Term] = [()]
        self.error, self.criterion = 1.0, 0.0
        residuals, stalls = targets, 0
        for _ in range(_ROUNDS if targets.any() and len(self._features) else 0):
            pool = list(dict.fromkeys([*self.chosen, *self._candidates(residuals)]))
            columns = self._columns(pool)
            picks, error, criterion, weights = self._select(columns)
            stalls = (
                stalls + 1 if criterion > self.criterion - max(self._penalty, _LEAST_PROGRESS * len(targets)) else 0
            )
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
        least = _LEAST_NOVELTY * np.maximum(lengths, rows)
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
            if step > best[1] + _PATIENCE or not gains.any():
                break
            picks.append(int(gains.argmax()))
        picks = picks[: best[1]]
        return picks, best[2], best[0], np.linalg.solve(gram[np.ix_(picks, picks)], moments[picks])


_MOST_ROWS, _MOST_VALUES = 256, 2**20
_STEPS = 20
_POOLING = 0.15  # how many terms' worth of evidence pulls each factor towards its input's trend over degrees
_TREND = np.arange(1.0, DEGREE + 1) ** -3
_MEAN_VARIANCE, _LEAST_NOISE, _TINY = 10.0, 1e-7, 1e-12
_FIRST_SHARE, _FIRST_NOISE = 0.5, 0.02  # of the variance: the linear terms' and the noise's, to start from
_INERTIA, _DAMPING = 0.3, 0.7  # prior terms' worth, and the power of a step, so that the interactions' scale settles


def _ridge_fit(polynomials: Polynomials, scores: Floats, values: Floats, most: int) -> Expansion:
    """The `most` terms of the largest prior variance. `values` are (rows, 1), with a variance near 1.

    A term's coefficient has a normal prior, whose variance is a product of one factor for each of its polynomials. The
    sum over all terms is then a product kernel, and the factors are learned by maximising the evidence (MacKay 1992).
    """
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
    factors, scale, noise = np.tile(_FIRST_SHARE / len(table) * _TREND, (len(table), 1)), 1.0, _FIRST_NOISE
    for _ in range(_STEPS):
        each = 1 + (table.mT * factors[:, None]) @ table
        kernel = scale * each.prod(axis=0)
        inverse = np.linalg.inv(kernel + noise * np.eye(len(values)) + _MEAN_VARIANCE)
        duals = inverse @ values
        # Each variance moves by what its terms explain, over the degrees of freedom that they use.
        joint = kernel - scale * (each.sum(axis=0) - len(each) + 1)
        stronger = (duals @ joint @ duals + _INERTIA) / (max(np.vdot(inverse, joint), 0) + _INERTIA)
        stronger = np.clip(stronger, 0.5, 2) ** _DAMPING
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
