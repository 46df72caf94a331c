import numpy as np
import pytest
from scipy import stats

import apportion as ap
from apportion.joints.saving import from_record, to_record

LEVELS = np.array([1e-6, 0.001, 0.03, 0.31, 0.52, 0.77, 0.999, 1 - 1e-6])


def marginal(given):
    return ap.Copula({"x": given}).marginals["x"]


@pytest.mark.parametrize(
    ("given", "truth"),
    [
        (ap.pert(low=1, mode=2, high=5), stats.beta(2, 4, 1, 4)),
        (ap.lognormal(median=5, gsd=1.5), stats.lognorm(np.log(1.5), scale=5)),
        (ap.lognormal(log_mean=5, log_sd=0.4), stats.lognorm(0.4, scale=np.exp(5))),
        (ap.loguniform(low=0.1, high=1e3), stats.loguniform(0.1, 1e3)),
        (ap.truncated(stats.norm(1, 2), low=0, high=3), stats.truncnorm(-0.5, 1, 1, 2)),
        (ap.truncated(stats.norm(), low=9), stats.truncnorm(9, np.inf)),
        (ap.truncated(stats.expon(), high=2), stats.truncexpon(2)),
        (stats.Normal(mu=1, sigma=3), stats.norm(1, 3)),
        (stats.truncate(stats.Normal(), lb=0), stats.halfnorm()),
        (stats.exp(stats.Normal()), stats.lognorm(1)),
        (stats.Normal() ** 2, stats.chi2(1)),
        (stats.Mixture([stats.exp(stats.Normal())] * 2), stats.lognorm(1)),
        (stats.Binomial(n=10, p=0.3), stats.binom(10, 0.3)),
        *[(own, own) for own in (stats.gamma(0.5), stats.t(3), stats.triang(0.2), stats.poisson(7.5))],
        *[(own, own) for own in (stats.binom(10, 0.3), stats.lognorm(1, loc=2), stats.weibull_min(2, scale=1e-9))],
    ],
)
def test_quantiles_and_moments_match_scipy(given, truth):
    own = marginal(given)
    assert own.ppf(LEVELS) == pytest.approx(truth.ppf(LEVELS), rel=1e-4, abs=1e-5 * truth.std())
    assert own.moments == pytest.approx((truth.mean(), truth.std()), rel=1e-3, abs=1e-6 * truth.std())


def test_a_lognormal_has_the_mean_and_spread_that_it_is_given():
    for own in (ap.lognormal(mean=5, cv=0.4), ap.lognormal(mean=5, sd=2)):
        rows = ap.Copula({"x": own}).sample(200_000, 0).x
        assert (rows.mean(), rows.std()) == pytest.approx((5, 2), abs=0.025)


def test_ambiguous_parameters_must_be_named():
    with pytest.raises(TypeError, match="positional"):
        ap.lognormal(5, 0.4)
    with pytest.raises(TypeError, match="positional"):
        ap.LogNormal({"a": 5}, 0.4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ap.loguniform(low=-1, high=10), "not logarithms"),
        (lambda: ap.lognormal(mean=5), "mean and cv"),
        (lambda: ap.lognormal(mean=-1, cv=1), "give log_mean"),
        (lambda: ap.pert(low=0, mode=3, high=2), "low <= mode <= high"),
        (lambda: ap.truncated(stats.uniform(), low=2), "Nothing is left"),
        (lambda: ap.Categorical({"a": 0.5, "b": 0.6}), "sum to 1.1"),
        (lambda: ap.Empirical([1, np.nan]), "none missing"),
        (lambda: marginal(stats.gamma), "`x` is a family"),
        (lambda: marginal(stats.norm(0, -1)), "`x` has invalid parameters"),
        (lambda: marginal(stats.norm([0, 1])), "2 distributions"),
        (lambda: marginal("normal"), "not a distribution"),
    ],
)
def test_bad_marginals_are_refused(make, message):
    with pytest.raises(ap.InputError, match=message):
        make()


def test_a_gap_in_the_support_stays_empty():
    rows = ap.Copula({"x": stats.rv_histogram(([1, 0, 2], [0, 1, 2, 3]), density=False)}).sample(200_000, 0).x
    assert not rows.between(1 + 1e-6, 2 - 1e-6).any()


def test_labels_and_observed_values_keep_their_shares_through_saving():
    joint = ap.Copula({"meal": ap.Categorical({"fed": 0.3, "fasted": 0.7}), "n": ap.Empirical([1, 1, 1, 8]), "k": 2})
    rows = joint.sample(20_000, 0)
    assert ((rows.meal == "fed").mean(), (rows.n == 8).mean()) == pytest.approx((0.3, 0.25), abs=0.015)
    assert (set(rows.n), set(rows.k)) == ({1, 8}, {2})
    assert from_record(to_record(joint)).sample(20_000, 0).equals(rows)
