"""The benchmark's baseline must itself be right, or beating it means nothing."""

import runpy
from pathlib import Path

import numpy as np

BASELINE = Path(__file__).parents[2] / "benchmarks" / "nearest_neighbours.py"


def test_nearest_neighbours_on_a_linear_gaussian_case_with_unequal_scales(monkeypatch):
    monkeypatch.syspath_prepend(BASELINE.parent)
    shapley_effects = runpy.run_path(str(BASELINE))["shapley_effects"]
    x = np.random.default_rng(0).multivariate_normal(np.zeros(3), [[1, -0.9, 0], [-0.9, 1, 0], [0, 0, 1]], 5_000)
    np.testing.assert_allclose(shapley_effects(x * [1, 100, 0.01], x.sum(axis=1)), [1 / 12, 1 / 12, 5 / 6], atol=0.02)
