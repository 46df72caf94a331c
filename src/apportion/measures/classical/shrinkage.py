"""An expansion for few runs: many terms, each shrunk towards 0, in place of a few selected ones.

A term's coefficient has a normal prior, whose variance is a product of one factor for each of its polynomials. The sum
over all terms is then a product kernel, and the factors are learned by maximising the evidence (MacKay 1992).
"""

from dataclasses import replace

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.measures.classical.expansion import Expansion
from apportion.measures.classical.polynomials import DEGREE, Polynomials

_MOST_ROWS, _MOST_VALUES = 256, 2**20
_STEPS = 20
_POOLING = 0.15  # how many terms' worth of evidence pulls each factor towards its input's trend over degrees
_TREND = np.arange(1.0, DEGREE + 1) ** -3
_MEAN_VARIANCE, _LEAST_NOISE, _TINY = 10.0, 1e-7, 1e-12


def suits(scores: Floats, values: Floats) -> bool:
    """The cost grows with the square of the runs, and with many runs selection does as well."""
    return values.shape[1] == 1 and len(scores) <= _MOST_ROWS and len(scores) * scores.size <= _MOST_VALUES


def fit(polynomials: Polynomials, scores: Floats, values: Floats, most: int) -> Expansion:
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
