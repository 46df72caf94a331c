"""The baseline: Shapley effects from a given sample, by nearest neighbours over all subsets of the inputs.

After Broto, Bachoc and Depecker (2020). Rows that are close in the inputs outside a subset J stand in for draws that
share those inputs, so the variance of their outputs estimates c(J) = E Var(Y | inputs outside J).
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from problems import members_of_subsets, shapley_from_costs
from scipy.spatial import KDTree


def shapley_effects(x: ArrayLike, y: ArrayLike, neighbours: int = 3) -> NDArray[np.float64]:
    """One effect per column of `x`; they sum to 1. Every row is used, and counts as one of its own neighbours."""
    inputs, outputs = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    inputs = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    d = inputs.shape[1]
    members = members_of_subsets(d)

    cost = np.zeros(2**d)
    cost[-1] = outputs.var(ddof=1)
    for subset in range(1, 2**d - 1):
        known = inputs[:, ~members[subset]]
        _, nearest = KDTree(known).query(known, k=neighbours)
        cost[subset] = outputs[nearest].var(axis=1, ddof=1).mean()
    return shapley_from_costs(cost)
