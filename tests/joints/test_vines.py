import numpy as np
import pytest
import pyvinecopulib as pv
from scipy import stats

import apportion as ap

NORMALS = {name: stats.norm() for name in "abcd"}


def pair(between, family="gaussian", **rest):
    return {"between": tuple(between), "family": family, **rest}


def test_a_gaussian_vine_has_the_correlations_that_its_partial_ones_imply():
    listed = [pair("cb", parameters=[0.6]), pair("ab", parameters=[-0.5]), pair("ac", given="b", parameters=[0.7])]
    joint = ap.Vine(NORMALS, listed)
    corr = joint.sample(50_000, 0).corr()
    implied = 0.7 * np.sqrt((1 - 0.36) * (1 - 0.25)) - 0.3
    assert (corr.b.c, corr.a.b, corr.a.c, corr.a.d) == pytest.approx((0.6, -0.5, implied, 0), abs=0.018)
    assert joint.dependent == ("a", "b", "c")


@pytest.mark.parametrize("between", ["ab", "ba", "db"])
def test_a_rotated_pair_keeps_its_orientation(between):
    """Rotating Clayton's copula by 90 degrees joins the first input's upper tail to the second's lower."""
    joint = ap.Vine(NORMALS, [pair(between, "clayton", tau=-0.5, rotation=90), pair("bc", "frank", tau=0.2)])
    rows = joint.sample(20_000, 0)
    first, second = (stats.norm.cdf(rows[name]) for name in between)
    assert ((first > 0.95) & (second < 0.05)).mean() == pytest.approx((2 * 0.05**-2 - 1) ** -0.5, abs=0.005)


def test_a_copula_of_pyvinecopulib_is_taken_as_it_is():
    copula = pv.Bicop.from_family(pv.BicopFamily.gumbel, 0, np.array([[2.0]]))
    rows = ap.Vine({"a": stats.expon(), "b": stats.uniform()}, copula).sample(10_000, 0)
    assert rows.a.corr(rows.b, "kendall") == pytest.approx(0.5, abs=0.02)
    with pytest.raises(ap.InputError, match="must have 4 variables"):
        ap.Vine(NORMALS, copula)


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ([pair("ab", "claiton", tau=0.5)], "Choose from: independent, gaussian"),
        ([pair("ab", rho=0.5)], "no key `rho`"),
        ([pair("az", tau=0.5)], "The inputs are"),
        ([pair("ab", "student", tau=0.5)], "takes `df` and `tau`"),
        ([pair("ab", "clayton", tau=-0.5)], "`rotation` of 90 or 270"),
        ([pair("ab", "gumbel", parameters=[0.5])], "no valid gumbel"),
        ([pair("ab", "bb1", parameters=[0.5])], "no valid bb1"),
        ([pair("ab", tau=1)], "between -1 and 1"),
        ([pair(own, tau=0.2) for own in ("ab", "bc", "ac")], "no loops"),
        ([pair("ab", tau=0.2), pair("ac", given="b", tau=0.2)], "spans `b` and `c`"),
        ({"ab": 0.5}, "must be a list"),
    ],
)
def test_bad_pairs_are_refused(listed, message):
    with pytest.raises(ap.InputError, match=message):
        ap.Vine(NORMALS, listed)


def test_a_fitted_vine_keeps_the_tails_that_a_gaussian_copula_loses():
    draws = ap.Vine(NORMALS, [pair("ab", "clayton", tau=0.5)]).sample(3_000, 0)[["a", "b"]].assign(fixed=2.0)
    tails = [ap.fit(draws, method, rng=0).check(rng=0).pairs.lower_tail[0] for method in ("vine", "gaussian-copula")]
    assert tails[0] == pytest.approx((2 * 0.05**-2 - 1) ** -0.5 / 0.05, abs=0.05)
    assert tails[1] < 0.5
