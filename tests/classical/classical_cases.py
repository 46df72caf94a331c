"""Independent inputs whose indices are known in closed form."""

import numpy as np
from scipy import stats

import apportion as ap


def uniforms(size, low=0.0, high=1.0):
    return ap.Copula({f"X{j + 1}": stats.uniform(low, high - low) for j in range(size)})


def normals(size):
    return ap.Gaussian({f"X{j + 1}": 0 for j in range(size)}, np.eye(size))


def product_truth(variances):
    """Of a product of independent factors that have mean 1."""
    whole = np.prod(1 + variances) - 1
    return {"first": variances / whole, "total": variances / (1 + variances) * (whole + 1) / whole}


def ishigami(x):
    return np.sin(x["X1"]) * (1 + 0.1 * x["X3"] ** 4) + 7 * np.sin(x["X2"]) ** 2


def g_function(x):
    return ((np.abs(4 * x.to_numpy() - 2) + OFFSETS) / (1 + OFFSETS)).prod(axis=1)


def linear(x):
    return 2 * x["X1"] + x["X2"]


OFFSETS, SLOPES = np.array([0, 1, 4.5, 9, 99, 99]), np.array([0.4, 0.3, 0.2, 0.1])
_MAIN, _PAIR = np.array([(1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0]), 0.01 * np.pi**8 * 8 / 225
_WHOLE = _MAIN.sum() + _PAIR
ISHIGAMI_PAIRS = [0, _PAIR / _WHOLE, 0]
CASES = {
    "ishigami": (
        uniforms(3, -np.pi, np.pi),
        ishigami,
        {"first": _MAIN / _WHOLE, "total": (_MAIN + np.array([_PAIR, 0, _PAIR])) / _WHOLE},
    ),
    "g": (uniforms(6), g_function, product_truth(1 / (3 * (1 + OFFSETS) ** 2))),
    "lognormal": (normals(4), lambda x: np.exp(x.to_numpy() @ SLOPES), product_truth(np.expm1(SLOPES**2))),
    "step": (
        uniforms(3),
        lambda x: 1.0 * (x["X1"] + x["X2"] > 1),
        {"first": np.array([1, 1, 0]) / 3, "total": np.array([2, 2, 0]) / 3},
    ),
}


def covered(result, truth):
    table = result.to_frame().set_index("measure").loc[list(truth)]
    values = np.concatenate(list(truth.values()))
    return ((table.low <= values + 1e-9) & (values - 1e-9 <= table.high)).to_numpy()
