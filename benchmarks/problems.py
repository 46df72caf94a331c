"""Problems with known indices, shared by the benchmarks."""

from collections.abc import Callable
from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def members_of_subsets(size: int) -> NDArray[np.bool_]:
    """Row s says which inputs belong to subset s."""
    return (np.arange(2**size)[:, None] // 2 ** np.arange(size) % 2).astype(bool)


def shapley_from_costs(cost: Floats) -> Floats:
    size = len(cost).bit_length() - 1
    members = members_of_subsets(size)
    weight_by_size = np.array([1 / (size * comb(size - 1, count)) for count in range(size)])
    effects = np.empty(size)
    for column in range(size):
        without = np.flatnonzero(~members[:, column])
        effects[column] = weight_by_size[members[without].sum(axis=1)] @ (cost[without + 2**column] - cost[without])
    return effects / cost[-1]


class Chain(NamedTuple):
    """Normal inputs whose correlation falls by `link` with each step along them, and a ramp of slopes."""

    size: int
    link: float = 0.7

    @property
    def cov(self) -> Floats:
        places = np.arange(self.size)
        return self.link ** np.abs(places[:, None] - places)

    @property
    def slopes(self) -> Floats:
        """Scaled so that the linear output has a standard deviation of one half."""
        ramp = 1.0 + np.arange(self.size)
        return ramp / np.sqrt(4 * ramp @ self.cov @ ramp)

    def draws(self, count: int, seed: int = 0) -> pd.DataFrame:
        rows = np.random.default_rng(seed).multivariate_normal(np.zeros(self.size), self.cov, count, method="cholesky")
        return pd.DataFrame(rows).add_prefix("x")

    def model(self, exponential: bool) -> Callable[[pd.DataFrame], Floats]:
        slopes = self.slopes
        return lambda x: np.exp(x.to_numpy() @ slopes) if exponential else x.to_numpy() @ slopes

    def shapley(self, exponential: bool) -> Floats:
        """From the variance of the linear output that each subset of known inputs explains."""
        cov, links = self.cov, self.cov @ self.slopes
        explained = np.array(
            [
                links[known] @ np.linalg.solve(cov[known][:, known], links[known])
                for known in members_of_subsets(self.size)
            ]
        )
        return shapley_from_costs(np.expm1(explained) if exponential else explained)
