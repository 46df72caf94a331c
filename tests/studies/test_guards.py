"""No plausible wrong numbers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from truths import (
    CANCELLING,
    Counted,
    assert_agrees,
    assert_covers,
    gaussian,
    named,
    normal_draws,
    table,
    total,
    uniform_draws,
    words,
)

import apportion as ap
from apportion.joints.learned.mixtures import mixtures
from apportion.joints.learned.samplers import SAMPLERS, Registration
from apportion.joints.mixture import Mixture
from apportion.joints.sampler import Learned


def statuses(result):
    return list(result.outputs.status)


def use_sampler(monkeypatch, cov, then=lambda evidence, rng: ()):
    """Make "auto" offer a Gaussian with this covariance first."""
    wrong = Mixture(np.ones(1), np.zeros((1, len(cov))), np.linalg.cholesky(cov)[None])

    def learner(evidence, rng):
        yield Learned(wrong, (wrong,) * 8, "a wrong Gaussian")
        yield from then(evidence, rng)

    monkeypatch.setitem(SAMPLERS, "auto", Registration(learner))


def test_a_sampler_that_ignores_dependence_is_caught(monkeypatch):
    # It keeps the output's distribution exactly.
    use_sampler(monkeypatch, np.eye(2))
    result = ap.shapley(normal_draws([[1, 0.9], [0.9, 1]], 2_000), lambda x: x.X1, rng=0)
    assert statuses(result) == ["withheld"]
    assert table(result, "shapley").estimate.isna().all()
    assert result.to_frame(withheld=True).estimate.notna().all()
    assert "fails its check" in words(result)
    assert_agrees(result, {"first_full": [1, 0.81]}, widest=0.02)  # which needs no sampler


def test_a_blurred_ridge_is_caught_only_for_the_output_that_feels_it(monkeypatch):
    ridge = np.array([[1, -0.9999], [-0.9999, 1]])
    use_sampler(monkeypatch, ridge + 1e-3 * np.eye(2))
    result = ap.shapley(normal_draws(ridge, 2_000), lambda x: {"across": x.X1 + x.X2, "along": x.X1 - x.X2}, rng=0)
    truth = {"shapley": [0.5, 0.5], "first_full": [0, 0], "total_independent": [1, 1]}
    assert_covers(result, truth, output="across")
    assert result.outputs.sampler_error[0] > 100 * result.outputs.sampler_error[1]
    assert_agrees(result, {"shapley": [0.5, 0.5], "first_full": [0.99995] * 2}, widest=0.01, output="along")


def test_a_better_fit_is_tried_before_withholding(monkeypatch):
    use_sampler(monkeypatch, np.eye(2), then=mixtures)
    result = ap.shapley(normal_draws([[1, 0.9], [0.9, 1]], 2_000), lambda x: x.X1, rng=0)
    assert_agrees(result, {"shapley": [0.595, 0.405]}, widest=0.03)
    assert "wrong" not in result.sampler
    assert "2 were tried" in words(result)


def test_a_gaussian_copula_is_withheld_on_a_curve_that_the_default_follows():
    rng = np.random.default_rng(0)
    first = rng.normal(size=4_000)
    draws = named(np.c_[first, first**2 + 0.5 * rng.normal(size=4_000)])
    assert statuses(ap.shapley(draws, lambda x: x.X2, sampler="gaussian-copula", rng=0)) == ["withheld"]
    assert_agrees(ap.shapley(draws, lambda x: x.X2, rng=0), {"first_full": [8 / 9, 1]}, widest=0.06)


def half_failing(x):
    return total(x).where(x.X1 <= x.X2)


def test_failed_runs_stop_the_analysis_and_are_located():
    with pytest.raises(ap.FailedRunsError, match=r"\((4[6-9]|5[0-4])%\).*Where `X1` - .*`X2` is above"):
        ap.analyze(uniform_draws(2, 4_000), half_failing, rng=0)


def test_dropped_failures_give_indices_given_success():
    result = ap.shapley(uniform_draws(2, 8_000), half_failing, failures="drop", rng=0)
    assert_agrees(result, {"shapley": [0.5, 0.5], "first_full": [0.75, 0.75]}, widest=0.03)
    assert result.given_success
    assert result.failed_runs >= 3_800
    assert "given that the model succeeds" in words(result)


def test_failures_on_generated_rows_alone_are_counted_and_survived():
    draws = uniform_draws(2, 8_000).query("X1 + X2 > 1")
    rough = lambda x: (x.X1 + 0.1 * np.sin(1e4 * x.X1)).where(x.X1 + x.X2 > 1)  # noqa: E731
    result = ap.shapley(draws, rough, budget=20_000, rng=0)
    assert result.failed_runs > 0
    assert "though on none of your own" in words(result)
    assert_agrees(result, {"first_full": [1, 0.25 * (1 / 18) / (1 / 18 + 0.005)]}, widest=0.06)


def test_generated_rows_stay_within_the_range_of_the_draws():
    draws, model = uniform_draws(2, 1_000), Counted(lambda x: np.sin(1e4 * x.X1) + x.X2)
    ap.shapley(draws, model, budget=10_000, rng=0)
    assert len(model.rows) > 5_000
    assert (model.rows.min() >= draws.min()).all()
    assert (model.rows.max() <= draws.max()).all()


def test_constant_tiny_and_huge_outputs():
    def model(x):
        return {"flat": 192.53 + 0 * x.X1, "tiny": 1e-12 * (2 * x.X1 + x.X2), "huge": 1e200 * (2 * x.X1 + x.X2)}

    result = ap.analyze(gaussian(np.eye(2)), model, rng=0)
    assert statuses(result) == ["undefined", "ok", "ok"]
    for output in ("tiny", "huge"):
        assert_agrees(result, {"shapley": [0.8, 0.2]}, widest=0.004, output=output)


def test_every_output_constant():
    result = ap.analyze(uniform_draws(2, 500), lambda x: np.ones(len(x)), rng=0)
    assert statuses(result) == ["undefined"]
    assert result.to_frame().estimate.isna().all()


def test_several_outputs_have_a_summary_weighted_by_variance():
    result = ap.shapley(gaussian(np.eye(2)), lambda x: np.c_[0 * x.X1, x.X1, 10 * x.X2], rng=0)
    assert statuses(result) == ["undefined", "ok", "ok"]
    overall = result.overall.query("measure == 'shapley'").estimate
    assert list(overall) == pytest.approx([1 / 101, 100 / 101], abs=0.002)


def test_a_time_series_shares_its_runs():
    times = np.linspace(0, np.pi / 2, 50)
    result = ap.shapley(gaussian(np.eye(2)), lambda x: x.to_numpy() @ [np.cos(times), np.sin(times)], rng=0)
    assert result.runs == ap.shapley(gaussian(np.eye(2)), total, rng=0).runs
    truth = np.c_[np.cos(times) ** 2, np.sin(times) ** 2].ravel()
    assert_agrees(result, {"shapley": truth}, widest=0.006)


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_get_no_confident_interval(seed):
    result = ap.shapley(gaussian(np.eye(2)), lambda x: np.exp(2 * x.X1 + x.X2), budget=1_000, rng=seed)
    assert statuses(result) == ["withheld"]
    assert "logarithm" in words(result)


def test_chains_that_disagree_widen_the_intervals():
    draws = normal_draws(CANCELLING, 4_000).assign(chain=np.arange(4_000) // 1_000)
    apart = draws.assign(X3=draws.X3 + (draws.chain == 3))
    agreeing, disagreeing = (ap.shapley(rows, total, rng=0) for rows in (draws, apart))
    assert "chains disagree" in words(disagreeing)
    widths = [np.ptp(table(result, "shapley").iloc[2][["low", "high"]]) for result in (agreeing, disagreeing)]
    assert widths[1] > 3 * widths[0]


def test_a_stochastic_model_credits_no_input_with_its_noise():
    noise = np.random.default_rng(1)
    model = lambda x: 2 * x.X1 + x.X2 + noise.normal(0, np.sqrt(5 / 12), len(x))  # noqa: E731
    result = ap.analyze(uniform_draws(3, 8_000), model, rng=0)
    shares = [0.4, 0.1, 0]
    truth = {"first_full": shares, "total_independent": shares, "shapley": shares, "unexplained": [0.5]}
    assert_agrees(result, truth, widest=0.06)


def test_a_fitted_distribution_is_checked_like_its_draws():
    draws = normal_draws(CANCELLING, 1_000)
    direct, prefitted = ap.shapley(draws, total, rng=0), ap.shapley(ap.fit(draws, rng=0), total, rng=0)
    assert replace(prefitted, notes=direct.notes) == direct


def test_failures_of_a_lone_input_name_their_region():
    with pytest.raises(ap.FailedRunsError, match="Where `X1` is below"):
        ap.compare(normal_draws(np.eye(1), 500), lambda x: x.X1.where(x.X1 > 0), rng=0)


def rare_loss(x):
    """A loss of 30 about once in a thousand runs, which makes 48% of the variance."""
    return x.X2 + 30 * ((x.X1 > 1.85) & (x.X3 > 1.85))


@pytest.mark.parametrize("budget", [None, 30_000])
def test_a_rare_loss_that_the_first_round_misses_is_found(budget):
    model = Counted(rare_loss)
    result = ap.shapley(gaussian(np.eye(3)), model, budget=budget, rng=4)
    assert rare_loss(model.batches[0]).max() < 10
    chance = stats.norm.sf(1.85) ** 2
    shapley = table(result, "shapley").iloc[1]
    assert shapley.status == "withheld" or shapley.low < 1 / (1 + 900 * chance * (1 - chance)) < shapley.high


def test_a_result_says_how_rare_an_event_it_could_have_missed():
    assert "rarer than about 1 in 200 may" in words(ap.shapley(gaussian(np.eye(2)), total, budget=620, rng=0))
    assert "rarer than" not in words(ap.shapley(normal_draws(np.eye(2), 500), total, rng=0))


def test_an_event_that_only_training_runs_met_widens_the_intervals():
    study = ap.Study(gaussian(np.eye(3)), measures="shapley", budget=1_000, fewest_rounds=True, rng=0)
    events = study.plan().iloc[:8]  # the first rows are for training
    result = study.run(lambda x: x.X2 + 4 * x.X1.isin(events.X1))
    assert table(result, "shapley").low.iloc[1] < 1 / (1 + 16 * 0.008)
