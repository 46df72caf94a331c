"""Problems whose indices are known in closed form, and assertions against them."""

from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
from scipy.stats import norm

import apportion as ap

CANCELLING = np.array([[1, -0.9, 0], [-0.9, 1, 0], [0, 0, 1]])
CANCELLING_TRUTH = {
    "shapley": [1 / 12, 1 / 12, 5 / 6],
    "first_full": [1 / 120, 1 / 120, 5 / 6],
    "total_independent": [19 / 120, 19 / 120, 5 / 6],
}


def named(values):
    return pd.DataFrame(values, columns=[f"X{j + 1}" for j in range(values.shape[1])])


def gaussian(cov):
    return ap.Gaussian({f"X{j + 1}": 0 for j in range(len(cov))}, cov)


def normal_draws(cov, count, seed=0):
    return named(np.random.default_rng(seed).multivariate_normal(np.zeros(len(cov)), cov, count))


def uniform_draws(size, count, seed=0):
    return named(np.random.default_rng(seed).random((count, size)))


def total(x):
    return x.sum(axis=1)


def linear_truth(cov, slopes):
    """The indices of slopes . X for Gaussian X, by going through every ordering."""
    cov, slopes, size = np.asarray(cov, float), np.asarray(slopes, float), len(slopes)

    def explained(known):
        known = list(known)
        links = (cov @ slopes)[known]
        return links @ np.linalg.pinv(cov[np.ix_(known, known)]) @ links / (slopes @ cov @ slopes) if known else 0.0

    shapley, orders = np.zeros(size), list(permutations(range(size)))
    for order in orders:
        shapley[list(order)] += np.diff([explained(order[:k]) for k in range(size + 1)]) / len(orders)
    return {
        "shapley": shapley,
        "first_full": [explained([j]) for j in range(size)],
        "total_independent": [1 - explained(set(range(size)) - {j}) for j in range(size)],
    }


def table(result, measure, output=None):
    frame = result.to_frame()
    return frame[(frame.measure == measure) & (output is None or frame.output == output)]


def assert_agrees(result, truth, *, widest, output=None):
    """Each estimate is within four of its standard errors of the truth, and no half-width is above `widest`."""
    for measure, values in truth.items():
        found = table(result, measure, output)
        assert len(found) == len(values), measure
        half = np.maximum(found.high - found.estimate, found.estimate - found.low)
        assert (half <= widest).all(), f"{measure} is too uncertain:\n{found}"
        assert (np.abs(found.estimate - values) <= 2 * half).all(), f"{measure} should be {values}:\n{found}"


def assert_covers(result, truth, *, output=None, slack=0.005):
    """Each interval holds the truth, however wide it is and whether or not its estimate is withheld."""
    frame = result.to_frame(withheld=True)
    for measure, values in truth.items():
        found = frame[(frame.measure == measure) & (output is None or frame.output == output)]
        assert ((found.low - slack <= values) & (values <= found.high + slack)).all(), f"{measure}, {values}:\n{found}"


def half_width(result, measure="shapley"):
    found = table(result, measure)
    return float((found.high - found.low).mean() / 2)


def words(result):
    return " ".join(repr(result).split())


class Counted:
    """A model that remembers the rows it is given."""

    def __init__(self, model):
        self.model, self.batches = model, []

    def __call__(self, x):
        self.batches.append(x.copy())
        return self.model(x)

    @property
    def rows(self):
        return pd.concat(self.batches, ignore_index=True)


def linear_cost(cov, slopes, unknown):
    """The share of the variance of slopes . X that is left when only the inputs `unknown` are."""
    unknown, slopes = list(unknown), np.asarray(slopes, float)
    left = np.linalg.inv(np.linalg.inv(cov)[np.ix_(unknown, unknown)])
    return slopes[unknown] @ left @ slopes[unknown] / (slopes @ cov @ slopes)


def linear_proportional(cov, slopes):
    """By the recursion for the ratio potential, with a cost of 0 taken as nearly that."""

    @cache
    def potential(inputs):
        if not inputs:
            return 1.0
        return max(linear_cost(cov, slopes, inputs), 1e-14) / sum(1 / potential(inputs - {j}) for j in inputs)

    shares = np.array([1 / potential(frozenset(range(len(slopes))) - {j}) for j in range(len(slopes))])
    return shares / shares.sum()


def normal_delta(means, spreads):
    """Delta, where Y is normal given the inputs, with these equally likely means and spreads."""
    grid = np.linspace(-12, 12, 4_801)
    given = norm.pdf(grid, *np.broadcast_arrays(np.c_[means], np.c_[spreads + 0 * means]))
    return 1 - np.minimum(given, given.mean(axis=0)).sum(axis=1).mean() * (grid[1] - grid[0])


def assert_holds(result, measure, truth, *, widest):
    """Each interval, made half as wide again, holds its truth, and none is wider than `widest`."""
    found = table(result, measure).set_index("input").loc[list(truth)]
    slack, values = (found.high - found.low) / 4 + 1e-4, list(truth.values())
    assert (found.high - found.low <= widest).all(), f"{measure} is too uncertain:\n{found}"
    assert ((found.low - slack <= values) & (values <= found.high + slack)).all(), f"{measure} is {truth}:\n{found}"
