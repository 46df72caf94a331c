import numpy as np
import pytest
from scipy.special import ndtr
from truths import (
    CANCELLING,
    CANCELLING_TRUTH,
    assert_agrees,
    gaussian,
    half_width,
    linear_truth,
    named,
    normal_draws,
    table,
    total,
    uniform_draws,
    words,
)

import apportion as ap


def test_correlation_that_cancels_with_a_stated_distribution():
    rosenblatt = {"total_full": CANCELLING_TRUTH["first_full"], "first_independent": [19 / 120, 19 / 120, 5 / 6]}
    assert_agrees(ap.analyze(gaussian(CANCELLING), total, rng=0), CANCELLING_TRUTH | rosenblatt, widest=0.004)


def test_correlation_that_cancels_with_draws():
    assert_agrees(ap.analyze(normal_draws(CANCELLING, 4_000), total, rng=0), CANCELLING_TRUTH, widest=0.04)


def test_an_input_that_acts_only_through_correlation():
    result = ap.shapley(normal_draws([[1, 0.9], [0.9, 1]], 4_000), lambda x: x.X1, rng=0)
    truth = {"shapley": [0.595, 0.405], "first_full": [1, 0.81], "total_independent": [0.19, 0]}
    assert_agrees(result, truth, widest=0.03)
    assert "X2 acts only through its correlation with X1" in words(result)


def test_an_unused_input_cannot_be_told_from_zero():
    result = ap.shapley(uniform_draws(3, 2_000), lambda x: 2 * x.X1 + x.X2, rng=0)
    assert_agrees(result, {"shapley": [0.8, 0.2, 0]}, widest=0.04)
    assert "cannot be told from 0" in words(result)
    assert result.influential() == ["X1", "X2"]


@pytest.mark.parametrize("source", ["stated", "draws"])
def test_inputs_with_a_fixed_sum(source):
    cov = np.eye(3) - 1 / 3
    inputs = gaussian(cov) if source == "stated" else normal_draws(cov, 4_000)
    result = ap.shapley(inputs, lambda x: x.X1 + 2 * x.X2 + 3 * x.X3, rng=0)
    truth = {"shapley": [11 / 24, 1 / 12, 11 / 24], "first_full": [0.75, 0, 0.75], "total_independent": [0, 0, 0]}
    assert_agrees(result, truth, widest=0.03)


def test_a_constrained_region_is_never_left():
    draws = uniform_draws(2, 10_000).query("X1 + X2 > 1")

    def model(x):
        assert (x.X1 + x.X2 > 1).all()
        return x.X1

    result = ap.shapley(draws, model, constraint=lambda x: x.X1 + x.X2 > 1, rng=0)
    assert_agrees(result, {"shapley": [0.875, 0.125], "first_full": [1, 0.25]}, widest=0.04)


def test_a_constraint_on_a_stated_distribution():
    result = ap.shapley(gaussian(np.eye(2)), lambda x: ndtr(x.X1), constraint=lambda x: x.X1 + x.X2 > 0, rng=0)
    assert_agrees(result, {"shapley": [0.875, 0.125], "first_full": [1, 0.25]}, widest=0.02)


def test_groups_share_the_variance_as_one():
    result = ap.analyze(gaussian(CANCELLING), total, groups={"pair": ["X1", "X2"]}, rng=0)
    assert list(table(result, "shapley").input) == ["pair", "X3"]
    assert_agrees(result, {"shapley": [1 / 6, 5 / 6], "first_full": [1 / 6, 5 / 6]}, widest=0.004)
    assert table(result, "total_full").empty
    assert "groups do not have" in words(result)


def test_a_group_is_not_the_sum_of_its_members():
    # For a product of three, each input alone has 1/3, and a pair has 1/2.
    result = ap.shapley(gaussian(np.eye(3)), lambda x: x.prod(axis=1), groups={"pair": "X1,X2"}, rng=0)
    assert_agrees(result, {"shapley": [0.5, 0.5]}, widest=0.03)


def test_ishigami_with_all_five_indices():
    def ishigami(x):
        u = np.pi * (2 * ndtr(x) - 1)
        return np.sin(u.X1) * (1 + 0.1 * u.X3**4) + 7 * np.sin(u.X2) ** 2

    first, whole = [0.3139, 0.4424, 0], [0.5576, 0.4424, 0.2437]
    truth = dict.fromkeys(["first_full", "first_independent"], first)
    truth |= dict.fromkeys(["total_full", "total_independent"], whole) | {"shapley": [0.4358, 0.4424, 0.1218]}
    assert_agrees(ap.analyze(gaussian(np.eye(3)), ishigami, budget=4_000, rng=0), truth, widest=0.015)


def test_total_full_carries_what_an_input_drags_along():
    # With X2 = r X1 + s Z, Y = X1 X2 has E(Y | Z) = r, so redrawing X1 with Z held frees all the variance.
    r = 0.6
    result = ap.sobol(gaussian([[1, r], [r, 1]]), lambda x: x.X1 * x.X2, rng=0)
    truth = {
        "total_full": [1, 1],
        "first_independent": [0, 0],
        "first_full": [2 * r**2 / (1 + r**2)] * 2,
        "total_independent": [(1 - r**2) / (1 + r**2)] * 2,
    }
    assert_agrees(result, truth, widest=0.015)


def test_a_thin_ridge_between_columns_of_wildly_different_scale():
    r, scales = -0.999988, np.array([3e7, 2e-6])
    cov = np.array([[1, r], [r, 1]])
    draws = normal_draws(cov, 4_000) * scales + [-6e7, 1e-5]
    slopes = [1, 1.008]
    result = ap.shapley(draws, lambda x: x @ (slopes / scales), rng=0)
    assert_agrees(result, linear_truth(cov, slopes), widest=0.04)


def test_two_modes():
    rng = np.random.default_rng(0)
    draws = named(rng.normal(size=(4_000, 2)) + rng.choice([-5, 5], (4_000, 1)) * [1, 1])
    # Either input gives the mode away, and then only the other's own noise is left: 1 of 102.
    result = ap.shapley(draws, total, rng=0)
    assert_agrees(result, {"first_full": [101 / 102] * 2, "total_independent": [1 / 102] * 2}, widest=0.005)


def test_a_hundred_inputs():
    slopes = np.r_[3, 2, 1, np.zeros(97)]
    cov = np.eye(100)
    cov[0, 99] = cov[99, 0] = 0.6
    truth = np.r_[9 * (1 - 0.18), 4, 1, np.zeros(96), 9 * 0.18] / 14
    assert_agrees(ap.shapley(gaussian(cov), lambda x: x @ slopes, rng=0), {"shapley": truth}, widest=0.02)


def test_a_rough_model_is_still_right():
    # No surrogate learns the second term, so true runs must share it out.
    result = ap.shapley(gaussian(np.eye(3)), lambda x: x.X1 + np.sqrt(2) * np.sin(1e4 * x.X2), budget=20_000, rng=0)
    assert_agrees(result, {"shapley": [0.5, 0.5, 0], "total_independent": [0.5, 0.5, 0]}, widest=0.1)


def test_repeated_rows_add_nothing():
    draws = normal_draws(CANCELLING, 1_000)
    plain, sticky = (ap.shapley(rows, total, rng=0) for rows in (draws, draws.loc[draws.index.repeat(10)]))
    assert np.allclose(table(sticky, "shapley").estimate, table(plain, "shapley").estimate, atol=0.005)
    assert half_width(sticky) > 0.95 * half_width(plain)


def test_weights_change_the_distribution():
    draws = normal_draws(np.eye(2) * [4, 1], 8_000)
    weighted = draws.assign(**{".log_weight": -(draws.X1**2) * (1 / 2 - 1 / 8)})
    assert_agrees(ap.shapley(weighted, total, rng=0), {"shapley": [0.5, 0.5]}, widest=0.04)


@pytest.mark.parametrize("estimator", [ap.Permutations(), ap.Permutations(outer=2, inner=4), ap.AllSubsets()])
@pytest.mark.parametrize("source", ["stated", "draws"])
def test_the_estimators_of_the_literature(estimator, source):
    inputs = gaussian(CANCELLING) if source == "stated" else normal_draws(CANCELLING, 4_000)
    result = ap.shapley(inputs, total, estimator=estimator, budget=60_000, rng=0)
    assert_agrees(result, CANCELLING_TRUTH, widest=0.15)
    assert 50_000 < result.runs <= 60_000


def test_the_default_is_far_better_than_permutations():
    results = [
        ap.shapley(gaussian(CANCELLING), total, estimator=estimator, budget=10_000, rng=0)
        for estimator in (None, ap.Permutations())
    ]
    assert 20 * half_width(results[0]) < half_width(results[1])


@pytest.mark.parametrize("seed", range(4))
def test_any_linear_gaussian_problem(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 6))
    root, slopes = rng.normal(size=(size, size)) * 10.0 ** rng.uniform(-1, 1, (size, 1)), rng.normal(size=size)
    result = ap.shapley(gaussian(root @ root.T), lambda x: x @ slopes, rng=seed)
    assert_agrees(result, linear_truth(root @ root.T, slopes), widest=0.005)
    assert table(result, "shapley").estimate.sum() == pytest.approx(1)


@pytest.mark.parametrize("given", [False, True])
def test_equal_rows_of_discrete_inputs_are_separate_draws(given):
    """X2 copies the coin X1 four times in five, so their correlation is 0.6."""
    rng = np.random.default_rng(0)
    coin, die = rng.integers(2, size=4_000), rng.integers(3, size=4_000)
    draws = named(np.c_[coin, coin ^ (rng.random(4_000) < 0.2), die])
    source = {"outputs": draws.X1} if given else {"model": lambda x: x.X1}
    truth = {"first_full": [1, 0.36, 0], "total_independent": [0.64, 0, 0], "shapley": [0.82, 0.18, 0]}
    assert_agrees(ap.analyze(draws, rng=0, **source), truth, widest=0.08)


def test_sobol_of_independent_inputs_gives_second_order_indices():
    result = ap.sobol(gaussian(np.eye(3)), lambda x: x.X1 * x.X2 + x.X3, rng=0)
    assert_agrees(result, {"first_full": [0, 0, 0.5], "total_independent": [0.5, 0.5, 0.5]}, widest=0.02)
    pairs = result.details["pairs"].set_index(["input", "other"])
    assert pairs.low["X1", "X2"] <= 0.5 <= pairs.high["X1", "X2"] < pairs.low["X1", "X2"] + 0.04


def test_a_gap_between_modes_does_not_bias_the_rosenblatt_indices():
    rng = np.random.default_rng(0)
    sizes = rng.choice([-1, 1], 2_000) * rng.uniform(2, 3, 2_000)
    result = ap.sobol(named(np.c_[sizes, rng.normal(0, 12**-0.5, 2_000)]), lambda x: x.X1.abs() + x.X2, rng=0)
    assert_agrees(result, {"total_full": [0.5, 0.5], "first_independent": [0.5, 0.5]}, widest=0.1)
