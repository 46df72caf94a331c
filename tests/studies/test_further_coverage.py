"""How often the intervals of sets, proportional effects, interactions and uncertain correlations hold the truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm
from truths import gaussian, linear_cost, linear_proportional, named, normal_delta, normal_draws

import apportion as ap

pytestmark = pytest.mark.slow

REPEATS = 30
COV, SLOPES = np.array([[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]]), np.array([1.0, -0.4, 0.6])
PAIRED, MANY = np.kron(np.eye(6), [[1, 0.85], [0.85, 1]]), np.array([3, 1, 2, -2, 1, 1, 0.5, 2, 1, 0.3, 0.2, 1])
SETS = {"a": ["X1", "X2"], "b": ["X2", "X3"]}
SCORES = norm.ppf((np.arange(500) + 0.5) / 500)
FIRST = [1 - linear_cost(COV, SLOPES, [j]) for j in (2, 0)]
LINEAR = {
    "proportional": linear_proportional(COV, SLOPES),
    "first_full": FIRST,
    "total_independent": [linear_cost(COV, SLOPES, own) for own in ([0, 1], [1, 2])],
    "delta": [normal_delta(share**0.5 * SCORES, (1 - share) ** 0.5) for share in FIRST],
}
# |X1| X2 + X3, for independent normals: X1 and X2 divide a half in the ratio of their totals.
BENT = 1 - 2 / np.pi
KINKED = {
    "proportional": [BENT / (1 + BENT) / 2, 1 / (1 + BENT) / 2, 1 / 2],
    "first_full": [1 / 2, 1 / 2 + 1 / np.pi],
    "total_independent": [1 / 2, 1],
    "nonadditive": [BENT / 2],
    "pair": [BENT / 2, 0, 0],
}
# X1 X2 + X3, where X2 and X3 correlate at 0.9.
ECHO = np.array([[1, 0, 0], [0, 1, 0.9], [0, 0.9, 1]])
PRODUCT = {"nonadditive": [1 / 2], "pair": [1 / 2, 0.405, 0]}


def kinked(x):
    return x.X1.abs() * x.X2 + x.X3


def chain(cov, seed):
    return named(lfilter([0.6], [1, -0.8], normal_draws(cov, 4_500, seed).to_numpy(), axis=0)[500:])


CASES = {
    "linear, 1,000 draws": (lambda seed: normal_draws(COV, 1_000, seed), lambda x: x @ SLOPES, None, LINEAR),
    "linear, a chain": (lambda seed: chain(COV, seed), lambda x: x @ SLOPES, None, LINEAR),
    "kinked, stated, 600 runs": (lambda seed: gaussian(np.eye(3)), kinked, 600, KINKED),
    "kinked, an emulator of 30 runs": (lambda seed: gaussian(np.eye(3)), kinked, 30, KINKED),
    "kinked, outputs": (lambda seed: normal_draws(np.eye(3), 3_000, seed), kinked, 0, KINKED),
    "product, a chain": (lambda seed: chain(ECHO, seed), lambda x: x.X1 * x.X2 + x.X3, None, PRODUCT),
    "twelve inputs": (
        lambda seed: normal_draws(PAIRED, 2_000, seed),
        lambda x: x @ MANY,
        None,
        {"proportional": linear_proportional(PAIRED, MANY)},
    ),
}


def assert_covers(label, low, high, truth):
    covered, half = np.mean((low - 1e-9 <= truth) & (truth <= high + 1e-9)), np.mean(high - low) / 2
    print(f"{label}: {covered:.1%} covered, mean half-width {half:.3f}")
    assert covered >= 0.88 and half < 0.12


@pytest.mark.parametrize("case", CASES)
def test_sets_proportional_effects_and_interactions(case):
    inputs, model, budget, truth = CASES[case]
    tables = []
    for seed in range(REPEATS):
        given, sets = inputs(seed), SETS if "first_full" in truth else None
        how = {"outputs": model(given)} if budget == 0 else {"budget": budget}
        study = ap.Study(given, measures=list(truth), sets=sets, rng=seed, **how)
        tables.append((study.result() if budget == 0 else study.run(model)).to_frame())
    rows = pd.concat(tables)
    for measure, values in truth.items():
        own = rows[rows.measure == measure]
        own = own[own.input.isin(SETS)] if own.input.isin(SETS).any() else own
        assert_covers(f"{case}, {measure}", own.low, own.high, np.tile(values, REPEATS))


def test_each_scenario_of_uncertain_correlations():
    # exp(S), for a normal S of variance v of which an input explains u, has a first-order index (e^u - 1) / (e^v - 1).
    # The step in X3, which is independent, keeps the surrogate from being exact.
    found = []
    for seed in range(REPEATS // 2):
        result = ap.uncertain_correlations(
            gaussian(np.eye(3)),
            lambda x: np.exp(0.3 * x.X1 + 0.2 * x.X2) + (x.X3 > 0) / 2,
            ranges={("X1", "X2"): (-0.6, 0.9)},
            measures="first_full",
            budget=1_000,
            rng=seed,
        )
        found.append(result.lines().query("input == 'X2'"))
    rows = pd.concat(found)
    whole, own = 0.13 + 0.12 * rows.correlation, (0.2 + 0.3 * rows.correlation) ** 2
    truth = np.exp(whole) * np.expm1(own) / (np.exp(whole) * np.expm1(whole) + 1 / 16)
    assert_covers("uncertain correlations", rows.low, rows.high, truth)


def test_the_loss_from_fixing():
    def model(x):
        return kinked(x) + 0.3 * np.sin(2 * x.X4)

    part, losses = 0.09 * (1 - np.exp(-8)) / 2, []
    for seed in range(REPEATS):
        study = ap.Study(gaussian(np.eye(4)), measures="first_full", budget=1_000, rng=seed)
        study.run(model)
        found = study.fixable(0.3)
        assert list(found.values) == ["X4"]
        losses.append(found.loss)
    assert_covers("the loss from fixing", pd.concat(losses).low, pd.concat(losses).high, part / (2 + part))
