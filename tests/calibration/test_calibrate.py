"""Posteriors against closed forms and quadrature, and what is refused."""

from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import apportion as ap
from apportion.methods.calibration.observations import read_observations

TIMES, HEIGHTS = np.array([1.0, 2, 3, 4, 5]), np.array([1.2, 1.9, 3.4, 3.9, 5.3])
DESIGN = np.column_stack([np.ones(5), TIMES])
LINE = {"a": stats.norm(0, 2), "b": stats.norm(0, 2)}
COVARIANCE = np.linalg.inv(DESIGN.T @ DESIGN / 0.3**2 + np.eye(2) / 4)
MEAN = COVARIANCE @ DESIGN.T @ HEIGHTS / 0.3**2


def line(x):
    return {"y": x[["a", "b"]].to_numpy() @ DESIGN.T}


@cache
def fitted_line():
    return ap.calibrate(LINE, line, {"y": HEIGHTS}, likelihood="normal", noise=0.3, rng=0)


def assert_means(fit, truth):
    table = fit.to_frame()
    assert fit.converged
    assert (np.abs(table["mean"] - truth) < 4 * table["sd"] / np.sqrt(table["ess"])).all()


def test_a_linear_model_has_its_conjugate_posterior_and_predictions():
    fit, exact = fitted_line(), stats.norm(MEAN, np.sqrt(np.diag(COVARIANCE)))
    assert_means(fit, MEAN)
    assert_allclose(fit.samples.cov(), COVARIANCE, rtol=0.07)
    table = fit.to_frame()
    assert_allclose([exact.cdf(table["low"]), exact.sf(table["high"])], 0.025, atol=0.007)
    spread = np.sqrt(np.diag(DESIGN @ COVARIANCE @ DESIGN.T) + 0.3**2)
    assert_allclose((fit.predictive["high"] - DESIGN @ MEAN) / spread, 1.96, atol=0.17)
    assert "5 of 5 observations within" in repr(fit)


def test_the_log_density_is_the_posteriors_up_to_a_constant():
    draws, log_density = fitted_line().as_inputs()
    rows = draws.to_frame()[:50]
    assert np.ptp(log_density(rows) - stats.multivariate_normal(MEAN, COVARIANCE).logpdf(rows)) < 1e-8
    with pytest.raises(ap.InputError, match="lack `b`"):
        log_density(rows[["a"]])


def test_a_study_takes_the_result():
    table = ap.sobol(fitted_line(), lambda x: x["a"], budget=3_000, rng=0).to_frame().set_index(["measure", "input"])
    explained = COVARIANCE[0, 1] ** 2 / COVARIANCE.diagonal().prod()
    assert table.loc[("first_full", "b"), "estimate"] == pytest.approx(explained, abs=0.03)


def test_the_result_is_saved_with_its_draws_and_loaded(tmp_path):
    fit = fitted_line()
    fit.save(tmp_path)
    loaded, read = ap.load(tmp_path), ap.read_draws(tmp_path / "draws.csv")
    assert loaded == fit
    assert loaded.as_inputs()[1] is None
    assert_allclose(read.values, fit.samples, rtol=1e-7)
    assert (read.chains == fit.draws.chains).all()
    assert (tmp_path / "indices.png").stat().st_size > 5_000


def test_a_users_own_draws_are_not_replaced(tmp_path):
    (tmp_path / "draws.csv").write_text("chain,a\n1,2\n")
    with pytest.raises(ap.InputError, match="did not write it"):
        fitted_line().save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["chain,a\n1,2\n"]


def test_chains_that_disagree_are_refused_and_their_draws_not_saved(tmp_path):
    fit = fitted_line()
    stray = replace(fit, samples=fit.samples.assign(b=fit.samples["b"] + 0.2 * (fit.draws.chains == 0)))
    with pytest.raises(ap.InputError, match=r"not converged: R-hat is 1\.\d+ for `b`"):
        ap.shapley(stray, line)
    fit.save(tmp_path)
    stray.save(tmp_path)
    assert not (tmp_path / "draws.csv").exists()
    assert "not converged" in repr(stray)


@pytest.mark.parametrize(
    ("likelihood", "noise", "law"),
    [
        ("normal", 2.0, lambda mean: stats.norm(mean, 2)),
        ("lognormal", 0.5, lambda mean: stats.lognorm(0.5, scale=mean)),
        ("poisson", None, stats.poisson),
        ("negative_binomial", 3.0, lambda mean: stats.nbinom(3, 3 / (3 + mean))),
    ],
)
def test_likelihoods_and_their_censored_tails_are_scipys(likelihood, noise, law):
    (part,) = read_observations({"y": [0, 5, np.nan, 7, 30]}, likelihood=likelihood, noise=noise, floor=2, ceiling=9)
    means = np.array([[0.7], [6.0], [15.0]])
    exact, noises = law(means), np.full((3, 1), part.noise)
    density = exact.logpmf if part.family.counts else exact.logpdf
    truth = exact.logcdf(2) + density(5) + density(7) + exact.logsf(9 - part.family.counts)
    assert_allclose(part.log_likelihood(means.repeat(4, axis=1), noises), truth[:, 0], rtol=1e-9)
    repeated = part.family.sample(np.random.default_rng(0), np.full(20_000, 6.0), np.full(20_000, part.noise))
    assert_allclose([(repeated <= level).mean() for level in (4, 8)], law(6.0).cdf([4, 8]), atol=0.014)


def test_an_ode_state_is_fitted_at_its_observed_times():
    counts, priors = pd.Series([61, 33, 40, 12], index=[1, 2, 2, 4.5]), {"k": stats.gamma(2, scale=0.5)}
    fit = ap.calibrate(priors, decay(), {"n": counts}, likelihood="poisson", rng=0)
    k = np.linspace(0.1, 1.2, 2_000)
    expected = 100 * np.exp(-k[:, None] * counts.index.to_numpy())
    weights = priors["k"].pdf(k) * stats.poisson(expected).pmf(counts).prod(axis=1)
    assert_means(fit, np.average(k, weights=weights))
    rows = pd.DataFrame({"k": [*k[::200], -1]})
    assert np.ptp(fit.log_density(rows)[:-1] - np.log(weights[::200])) < 5e-3
    assert fit.log_density(rows)[-1] == -np.inf


@pytest.mark.slow
def test_separate_modes_get_their_right_shares_and_seeds_repeat():
    def fit():
        squared = ap.Model(lambda x: x[:, 0] ** 2, takes="array")
        return ap.calibrate({"x": stats.norm(0.5, 1)}, squared, {"y": 1.0}, likelihood="normal", noise=0.01, rng=1)

    first = fit()
    assert (first.samples["x"] > 0).mean() == pytest.approx(1 / (1 + np.exp(-1)), abs=0.02)
    assert first == fit()


@pytest.mark.slow
def test_a_correlated_prior_in_many_dimensions():
    size, rng = 20, np.random.default_rng(0)
    cov, design = 0.5 + 0.5 * np.eye(size), rng.standard_normal((12, size))
    prior, seen = ap.Gaussian(mean={f"x{k}": 0 for k in range(size)}, cov=cov), design @ rng.standard_normal(size)
    fit = ap.calibrate(prior, lambda x: x.to_numpy() @ design.T, {"y": seen}, likelihood="normal", noise=0.01, rng=0)
    posterior = np.linalg.inv(np.linalg.inv(cov) + design.T @ design / 0.01**2)
    assert_means(fit, posterior @ design.T @ seen / 0.01**2)
    assert_allclose(fit.samples.var(), posterior.diagonal(), rtol=0.1)


@pytest.mark.slow
def test_a_posterior_cut_off_by_failed_runs_is_refused():
    fit = ap.calibrate(
        {"x": stats.norm()}, lambda x: x["x"].where(x["x"] > 0), {"y": 0.1}, likelihood="normal", noise=0.5, rng=0
    )
    with pytest.raises(ap.InputError, match="cut off where it fails"):
        fit.as_inputs()


@pytest.mark.slow
def test_more_modes_than_the_sampler_can_hold_do_not_pass_as_converged():
    priors = {name: stats.norm() for name in "abcdef"}
    fit = ap.calibrate(
        priors,
        lambda x: np.sin(9 * x.to_numpy()),
        {"y": [0] * 6},
        likelihood="normal",
        noise=0.03,
        budget=600_000,
        rng=0,
    )
    assert not fit.converged
    assert fit.runs <= 600_000


@cache
def decay():
    outputs = {"left": ap.ode.final("n")}
    return ap.ode(lambda t, y, p: {"n": -p.k * y.n}, initial={"n": 100}, parameters=["k"], span=(0, 9), outputs=outputs)


RATE, SEEN = {"k": stats.expon()}, pd.Series([50.0], index=[1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observed": {"n": pd.Series([5], index=[12])}}, "observation of `n` is at time 12, outside the time span"),
        ({"observed": {"m": SEEN}}, "no output or state `m`"),
        ({"observed": {"n": [50]}}, "`n` needs times"),
        ({"observed": {"left": SEEN}}, "`left` is one number a run"),
        ({"observed": {"n": SEEN + 0.5}}, "`n` include 50.5, and a poisson likelihood needs whole numbers"),
        ({"observed": {"n": SEEN * 0}, "likelihood": "lognormal", "noise": 1}, "include 0.*`floor`"),
        ({"observed": {"n": SEEN * np.nan}}, "must be a number"),
        ({"observed": {"n": pd.Series([1], index=["day 1"])}}, "indexed by numbers"),
        ({"observed": SEEN}, "must be a dict"),
        ({"likelihood": "gamma"}, "need a `likelihood`"),
        ({"likelihood": {"m": "poisson"}}, "`likelihood` names `m`"),
        ({"likelihood": "normal"}, "need `noise`, the standard deviation"),
        ({"likelihood": "normal", "noise": "sd"}, "noise `sd` has no prior"),
        ({"noise": 1}, "Poisson, which has no `noise`"),
        ({"floor": 5, "ceiling": 2}, "`floor` below"),
        ({"priors": RATE | {"sd": stats.norm(9, 1)}, "likelihood": "normal", "noise": "sd"}, "`sd` allows negative"),
        ({"priors": RATE | {"kk": stats.expon()}}, "prior for `kk` is for no parameter"),
        ({"priors": {"sd": stats.expon()}, "likelihood": "normal", "noise": "sd"}, "no prior for `k`"),
        ({"priors": {"k": stats.poisson(2)}}, "`k` is discrete"),
        ({"priors": [stats.expon()]}, "must be a dict of SciPy"),
        ({"priors": {f"x{k}": stats.norm() for k in range(51)}}, "limit is 50"),
        ({"budget": 100}, "`budget`"),
        ({"model": lambda x: x["k"] * np.nan}, "failed on all"),
        ({"model": lambda x: {"n[t=2]": x["k"]}}, r"observed as `n\[t=1\]`"),
        ({"model": lambda x: {"n[t=1]": 0 * x["k"]}}, "Only 0 of"),
        ({"priors": LINE, "model": line, "observed": {"y": [1, 2]}}, "gives 5 values of `y`, and 2 were observed"),
        ({"priors": LINE, "model": line, "observed": {"y": [1] * 5}}, "negative `y`.*where `b` is low"),
    ],
)
def test_a_mistake_is_named(changes, message):
    given = {"priors": RATE, "model": decay(), "observed": {"n": SEEN}, "likelihood": "poisson", "rng": 0}
    with pytest.raises(ap.InputError, match=message):
        ap.calibrate(**given | changes)


def shipped(example):
    return ap.read_draws(*files(f"apportion.examples.{example}").glob("draws.*"))


@pytest.mark.parametrize("example", ["wuhan_sir", "car_t"])
def test_shipped_draws_have_converged(example):
    draws = shipped(example)
    assert draws.names == tuple(import_module(f"apportion.examples.{example}.calibrate").PRIORS)
    assert draws.diagnostics.table["rhat"].max() < 1.01
    assert draws.diagnostics.ess >= 1_000


def test_wuhan_draws_match_importance_sampling_along_the_ridge():
    """In the first two weeks the cases are rho I0 exp(growth t), to within the few percent who have been infected."""
    from apportion.examples.wuhan_sir.calibrate import CASES

    rng, count = np.random.default_rng(0), 400_000
    first, growth = np.exp(rng.uniform(3, 5.5, count)), rng.uniform(0.08, 0.4, count)
    rho, size = np.exp(rng.uniform(np.log(0.01), 0, count)), 5 * np.exp(rng.standard_normal(count))
    means = first[:, None] * np.exp(growth[:, None] * np.arange(15))
    likelihood = stats.nbinom.pmf(CASES.to_numpy(), size[:, None], size[:, None] / (size[:, None] + means)).prod(axis=1)
    weights = likelihood * first * (first / rho < 8_400)  # d(rho) d(I0) = first d(ln rho) d(ln first)
    x = shipped("wuhan_sir").to_frame()
    found = [np.log(x.rho), np.log(x.rho * x.I0), 6e6 * x.beta - x.rho - x.gamma, np.log(x.dispersion)]
    for draws, truth in zip(found, [np.log(rho), np.log(first), growth, np.log(size)], strict=True):
        assert abs(draws.mean() - np.average(truth, weights=weights)) < 0.15 * draws.std()
    assert (np.exp(found[1].median()), found[2].median()) == pytest.approx((64, 0.237), rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("example", ["wuhan_sir", "car_t"])
def test_the_scripts_remake_the_shipped_posteriors(example):
    fit, old = import_module(f"apportion.examples.{example}.calibrate").calibrate(), shipped(example).to_frame()
    assert fit.converged
    assert_allclose((fit.samples < old.median()).mean(), 0.5, atol=0.05)
