import numpy as np
import pytest
from scipy import stats

import apportion as ap

NORMALS = {"a": stats.norm(), "b": stats.norm()}


def gaussian(corr, **options):
    return ap.Copula(NORMALS, corr, scale="latent", **options)


def test_latent_and_induced_correlations_are_told_apart():
    joint = ap.LogNormal(median={"a": 1, "b": 1}, cv=np.sqrt(np.e - 1), corr=-0.8, scale="latent")
    pair = joint.check(rng=0).pairs.iloc[0]
    rows = joint.sample(50_000, 1)
    assert (pair.latent, pair.pearson) == pytest.approx((-0.8, np.expm1(-0.8) / (np.e - 1)))
    assert (pair.spearman, pair.kendall) == pytest.approx(
        [rows.a.corr(rows.b, m) for m in ("spearman", "kendall")], abs=0.008
    )
    edge = stats.norm.ppf(0.05)
    both = stats.multivariate_normal(cov=[[1, 0.8], [0.8, 1]]).cdf([edge, edge]) / 0.05
    assert (pair.lower_tail, pair.upper_tail, pair.tail_limit) == pytest.approx((both, both, 0), abs=0.025)


def test_the_tail_dependence_of_a_t_copula():
    assert gaussian(0.5, df=4).check(rng=0).pairs.tail_limit[0] == pytest.approx(0.2532, abs=1e-4)


def test_a_vine_is_measured_from_its_rows():
    joint = ap.Vine(
        {"a": stats.cauchy(), "b": stats.norm()}, [{"between": ["a", "b"], "family": "clayton", "tau": 0.5}]
    )
    pair = joint.check(rng=0).pairs.iloc[0]
    assert pair.kendall == pytest.approx(0.5, abs=0.01)
    assert pair.lower_tail > 0.68 > 0.2 > pair.upper_tail
    assert np.isnan(pair.pearson)


def test_a_constraint_is_seen_to_change_the_marginals():
    check = ap.Copula(NORMALS | {"c": stats.poisson(3)}).where(lambda x: x.a < x.b).check(rng=0)
    assert list(check.marginals.kept) == [False, False, True]
    assert check.marginals.distance.a == pytest.approx(0.25, abs=0.006)
    assert "changed for `a` and `b`" in repr(check)
    assert not check.ok


def test_the_share_of_implausible_rows():
    check = gaussian(0.5).check(plausible={"order": lambda x: x.a - x.b < 2, "size": lambda x: x.a < 9}, rng=0)
    assert check.implausible.low["order"] < stats.norm.sf(2) < check.implausible.high["order"] < 0.025
    assert check.implausible.share["size"] == 0 < check.implausible.high["size"]
    assert not check.ok


def test_observed_data_agree_with_their_own_distribution():
    observed = gaussian(0.5).sample(300, 1).assign(note="text")
    observed.loc[:9, "a"] = np.nan
    check = gaussian(0.5).check(observed, rng=0)
    row = check.observed.set_index("measure").loc["pearson"]
    fisher = stats.pearsonr(observed.a[10:], observed.b[10:]).confidence_interval()
    assert check.ok
    assert check.observations == 290
    assert (row.low, row.high) == pytest.approx(fisher, abs=0.025)


@pytest.mark.parametrize(
    ("stated", "observed", "measure"),
    [
        (gaussian(0.6), gaussian(0.1).sample(100, 0), "spearman"),
        (gaussian(0), gaussian(0, df=2).sample(1_000, 0), "lower_tail"),
        (gaussian(0), gaussian(0).sample(100, 0).eval("b = a**2 + b"), "bend_in_first"),
    ],
)
def test_observed_data_contradict_other_dependence(stated, observed, measure):
    check = stated.check(observed, rng=0)
    assert measure in list(check.observed.measure[~check.observed.agrees])
    assert "contradict" in repr(check)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observed": gaussian(0).sample(50, 0)[["a"]]}, "columns for 2 to 50"),
        ({"observed": gaussian(0).sample(5, 0)}, "at least 10"),
        ({"observed": gaussian(0).sample(50, 0).assign(a="x")}, "does not fit"),
        ({"plausible": {"mine": lambda x: x.z > 0}}, "The rule `mine` raised"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ap.InputError, match=message):
        gaussian(0.5).check(**options)


@pytest.mark.slow
def test_a_correct_distribution_is_seldom_contradicted():
    joint = ap.LogNormal(mean=dict.fromkeys("abc", 1), cv=0.5, corr={("a", "b"): 0.6})
    alarms = sum(not joint.check(joint.sample(60, seed), rng=seed).observed.agrees.all() for seed in range(150))
    assert 1 <= alarms <= 15
