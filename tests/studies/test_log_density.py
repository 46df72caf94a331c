import numpy as np
import pytest
from scipy import stats
from truths import (
    CANCELLING,
    CANCELLING_TRUTH,
    assert_agrees,
    assert_covers,
    gaussian,
    named,
    normal_draws,
    table,
    total,
    words,
)

import apportion as ap
from apportion.draws import as_draws


def curve(width, count=4_000):
    """X2 = X1^2 + width Z, with its log density."""
    rng = np.random.default_rng(0)
    first = rng.normal(size=count)
    draws = named(np.c_[first, first**2 + width * rng.normal(size=count)])
    return draws, lambda x: -(x.X1**2) / 2 - ((x.X2 - x.X1**2) / width) ** 2 / 2


def test_the_density_removes_the_bias_of_a_wrong_sampler():
    draws, density = curve(1.5)
    options = {"sampler": "gaussian-copula", "rng": 0}
    assert ap.shapley(draws, lambda x: x.X2, **options).outputs.status[0] == "withheld"
    result = ap.analyze(draws, lambda x: x.X2, log_density=density, **options)
    share = 2 / (2 + 1.5**2)
    assert_agrees(result, {"first_full": [share, 1], "shapley": [share / 2, 1 - share / 2]}, widest=0.1)
    assert_covers(result, {"total_full": [2 / 4.25, 1]})
    assert "passed the mixing test" in words(result)


def test_the_density_costs_a_good_sampler_no_precision():
    density = stats.multivariate_normal(cov=CANCELLING).logpdf
    result = ap.shapley(normal_draws(CANCELLING, 4_000), total, log_density=density, rng=0)
    assert_agrees(result, CANCELLING_TRUTH, widest=0.04)


def test_a_thin_second_mode_is_left_to_the_sampler_and_not_blamed_on_the_density():
    draws, density = curve(0.001)
    result = ap.shapley(draws, lambda x: x.X1 + x.X2, log_density=density, sampler="gaussian-copula", rng=0)
    assert "for 1 of the 2 inputs" in words(result) and "no importance weights that mix" in words(result)
    first, second = table(result, "total_independent").itertuples()
    assert not first.high < 1 / 3  # X2 leaves the sign of X1 open
    assert second.high < 0.001


@pytest.mark.slow
def test_single_inputs_are_exact_among_ninety_with_a_wrong_sampler():
    """Given the rest, X2 has the variance 0.25, and that part of it acts alone. The output's variance is 2.25."""
    draws, density = curve(0.5)
    others = named(np.random.default_rng(1).normal(size=(len(draws), 90))).iloc[:, 2:]
    study = ap.Study(
        draws.join(others),
        measures=["total_independent", "first_independent"],
        sampler="gaussian-copula",
        log_density=lambda x: density(x) - np.square(x.to_numpy()[:, 2:]).sum(axis=1) / 2,
        rng=0,
    )
    truth = np.eye(90)[1] / 9
    result = study.run(lambda x: x.X2)
    assert_agrees(result, {"total_independent": truth, "first_independent": truth}, widest=0.06)  # X2's tail is long
    assert result.to_frame().estimate.tolist() == pytest.approx([*truth, *truth], abs=0.02)


@pytest.mark.slow
def test_a_network_takes_a_density_too():
    draws, density = curve(0.5)
    result = ap.shapley(draws, lambda x: x.X2, log_density=density, sampler="autoregressive", rng=0)
    assert "exact conditionals for" in words(result)
    assert_agrees(result, {"total_independent": [0, 1 / 9]}, widest=0.06)  # X2's tail is long
    assert result.to_frame().estimate.iloc[-1] == pytest.approx(1 / 9, abs=0.02)


def test_a_density_without_its_jacobian_is_refused():
    draws = np.exp(normal_draws(np.diag([0.2, 0.001]), 4_000))
    on_the_log_scale = lambda x: -(np.log(x) ** 2 / [0.4, 0.002]).sum(axis=1)  # noqa: E731
    result = ap.shapley(draws, total, log_density=on_the_log_scale, rng=0)
    assert result.outputs.status[0] == "withheld"
    assert "gives `X1` another distribution" in words(result)
    right = ap.shapley(draws, total, log_density=lambda x: on_the_log_scale(x) - np.log(x).sum(axis=1), rng=0)
    assert right.outputs.status[0] == "ok"


def test_columns_that_others_fix_are_no_part_of_the_density():
    draws = normal_draws(np.eye(2), 2_000).assign(X3=lambda x: 1 - x.X1 - x.X2, X4=7.5)
    result = ap.shapley(draws, lambda x: x.X1, log_density=lambda x: -(x.X1**2 + x.X2**2) / 2, rng=0)
    assert_agrees(result, {"first_full": [1, 0, 0.5, 0]}, widest=0.07)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log_density": lambda x: 1 / 0}, "raised ZeroDivisionError"),
        ({"log_density": lambda x: 0.0}, "one number for each row"),
        ({"log_density": lambda x: np.log(x.X1)}, "not finite at"),
        ({"inputs": gaussian(CANCELLING)}, "a stated one is exact"),
        ({"inputs": normal_draws(CANCELLING * 50, 500).round()}, "continuous"),
    ],
)
def test_an_unusable_density_is_refused_before_any_run(arguments, message):
    with pytest.raises(ap.InputError, match=message):
        ap.Study(**{"inputs": normal_draws(CANCELLING, 500), "log_density": total} | arguments)


@pytest.mark.parametrize(("sampler", "used"), [("gaussian-copula", True), ("auto", False)])
def test_a_calibration_lends_its_density_only_to_a_sampler_that_fails(sampler, used):
    draws, density = curve(1.5)

    class Calibrated:
        def as_inputs(self):
            return as_draws(draws), density

    result = ap.shapley(Calibrated(), lambda x: x.X2, sampler=sampler, rng=0)
    assert result.outputs.status[0] == "ok"
    assert ("passed the mixing test" in words(result)) == used
