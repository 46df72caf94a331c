"""Events whose indices are known: a normal score, linear in Gaussian inputs, passes a level.

Two copies of the score that share the inputs J have as their correlation the share of its variance that J explains.
The chance that both pass the level is a bivariate normal probability, and that gives the indicator's indices.
"""

from itertools import combinations
from math import comb

import numpy as np
from scipy.special import ndtr, ndtri, owens_t

COV = np.array([[1, 0.6, 0, 0], [0.6, 1, -0.4, 0.3], [0, -0.4, 1, 0], [0, 0.3, 0, 1]])
SLOPES = np.array([1, 0.5, -0.8, 0])
SLOPES = SLOPES / np.sqrt(SLOPES @ COV @ SLOPES)


def score(x):
    return x.to_numpy() @ SLOPES


def level_of(chance):
    return float(-ndtri(chance))


def event_truth(chance, signal=1.0, cov=COV, slopes=SLOPES, *, two_sided=False):
    """The inputs explain the share `signal` of the score's variance. `two_sided` is for the score's size."""
    size, one_side = len(slopes), chance / (1 + two_sided)

    def closed(shared):
        links = np.clip(signal * shared, 0, 1 - 1e-15) * np.array([1, -1][: 1 + two_sided])
        both = ndtr(ndtri(one_side)) - 2 * owens_t(ndtri(one_side), np.sqrt((1 - links) / (1 + links)))
        return ((1 + two_sided) * both.sum() - chance**2) / (chance * (1 - chance))

    def explained(known):
        links = (cov @ slopes)[list(known)]
        return links @ np.linalg.solve(cov[np.ix_(known, known)], links) if len(known) else 0.0

    others = [[k for k in range(size) if k != j] for j in range(size)]
    subsets = [known for count in range(size + 1) for known in combinations(range(size), count)]
    worth, shapley = {known: closed(explained(known)) for known in subsets}, np.zeros(size)
    for known in subsets:
        for j in set(range(size)) - set(known):
            shapley[j] += (worth[tuple(sorted((*known, j)))] - worth[known]) / (size * comb(size - 1, len(known)))
    truth = {
        "probability": [chance],
        "shapley": shapley,
        "first_full": [worth[(j,)] for j in range(size)],
        "total_independent": [closed(1) - worth[tuple(rest)] for rest in others],
        "total_full": [closed(1) - closed(1 - explained([j])) for j in range(size)],
        "first_independent": [closed(1 - explained(rest)) for rest in others],
    }
    return truth | ({"unexplained": [1 - closed(1)]} if signal < 1 else {})


def rugged(level):
    """A model that is positive just where the score passes `level`, but is kinked and wavy everywhere."""
    return lambda x: (score(x) - level) * (1.5 + np.sin(3 * x.X1 + 2 * x.X4) + np.abs(x.X2 - x.X3))


def stochastic(signal, seed):
    rng = np.random.default_rng(seed)
    return lambda x: np.sqrt(signal) * score(x) + np.sqrt(1 - signal) * rng.standard_normal(len(x))
