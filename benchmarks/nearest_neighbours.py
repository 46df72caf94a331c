"""The baseline: Shapley effects from a given sample, by nearest neighbours over all subsets of the inputs.

After Broto, Bachoc and Depecker (2020). Rows that are close in the inputs outside a subset J stand in for draws that
share those inputs, so the variance of their outputs estimates c(J) = E Var(Y | inputs outside J).
"""

from math import comb

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree


def shapley_effects(x: ArrayLike, y: ArrayLike, neighbours: int = 3) -> NDArray[np.float64]:
    """One effect per column of `x`; they sum to 1. Every row is used, and counts as one of its own neighbours."""
    inputs, outputs = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    inputs = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    d = inputs.shape[1]
    subsets = np.arange(2**d)
    members = (subsets[:, None] >> np.arange(d) & 1).astype(bool)

    cost = np.zeros(2**d)
    cost[-1] = outputs.var(ddof=1)
    for subset in subsets[1:-1]:
        known = inputs[:, ~members[subset]]
        _, nearest = KDTree(known).query(known, k=neighbours)
        cost[subset] = outputs[nearest].var(axis=1, ddof=1).mean()

    weight_by_size = np.array([1 / (d * comb(d - 1, size)) for size in range(d)])
    effects = np.empty(d)
    for column in range(d):
        without = subsets[~members[:, column]]
        effects[column] = weight_by_size[members[without].sum(axis=1)] @ (cost[without | 1 << column] - cost[without])
    return effects / cost[-1]
