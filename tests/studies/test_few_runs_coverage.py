"""How often an emulator's intervals cover, on a kink and a step that its kernel cannot follow."""

import numpy as np
import pytest
from scipy import stats

import apportion as ap

UNIT = ap.Copula({name: stats.uniform() for name in "abcd"})

# Each is g(a + b) + c, where a + b is triangular. Given are Var g and Var E(g | a), by integrating polynomials.
CASES = {
    "kink": (lambda x: 2 * np.abs(x["a"] + x["b"] - 1) + x["c"], 2 / 9, 1 / 45),
    "step": (lambda x: (x["a"] + x["b"] > 1) + x["c"], 1 / 4, 1 / 12),
    "floor": (lambda x: 2 * np.maximum(x["a"] + x["b"] - 1, 0) + x["c"], 2 / 9, 4 / 45),
}


@pytest.mark.slow
@pytest.mark.parametrize("runs", [20, 60])
@pytest.mark.parametrize("case", CASES)
def test_coverage(case, runs):
    model, both, alone = CASES[case]
    parts = {"shapley": both / 2, "first_full": alone, "total_independent": both - alone}
    covered = []
    for seed in range(10):
        table = ap.shapley(UNIT, model, budget=runs, rng=seed).to_frame(withheld=True).query("input in ['a', 'b', 'c']")
        truth = np.where(table["input"] == "c", 1 / 12, table["measure"].map(parts)) / (both + 1 / 12)
        covered.append(((table["low"] <= truth) & (truth <= table["high"])).mean())
    print(f"{case}, {runs} runs: {np.mean(covered):.0%}")
    assert np.mean(covered) > 0.8
