"""A stated Dirichlet distribution, against NumPy's sampler and its closed-form moments."""

import numpy as np
import pytest
from scipy import stats
from truths import assert_agrees, linear_truth

import apportion as ap


def covariance(counts, rest):
    means = np.array(counts) / (sum(counts) + rest)
    return (np.diag(means) - np.outer(means, means)) / (sum(counts) + rest + 1)


@pytest.mark.parametrize("counts", [(3, 5, 40), (0.01, 0.05, 2), (1e5, 2e6, 3)])
def test_rows_sum_to_one_and_have_numpys_distribution(counts):
    joint = ap.Dirichlet(dict(zip("abc", counts, strict=True)))
    rows, truth = joint.sample(4_000, 0), np.random.default_rng(1).dirichlet(counts, 4_000)
    assert np.allclose(rows.sum(axis=1), 1, atol=1e-12) and (rows > 0).all(axis=None)
    for name, own in zip("ab", truth.T, strict=False):
        assert stats.ks_2samp(rows[name].clip(1e-12), own.clip(1e-12)).pvalue > 1e-3
    assert np.allclose(joint.redraw(rows, ["b"], 1), rows, atol=1e-12)
    assert np.allclose(joint.from_normal(joint.to_normal(rows, list("bac")))[list("abc")], rows, atol=1e-5)


@pytest.mark.parametrize("rest", [0, 9])
def test_a_linear_model_has_the_indices_of_a_gaussian_with_the_same_covariance(rest):
    """A Dirichlet's conditional means are linear too."""
    counts, slopes = (2, 5, 4), [1, 3, -2, 1]
    inputs = ap.Blocks(ap.Dirichlet(dict(zip("abc", counts, strict=True)), rest), {"d": stats.norm(0, 0.3)})
    cov = np.pad(covariance(counts, rest), (0, 1)) + np.diag([0, 0, 0, 0.09])
    result = ap.shapley(inputs, lambda x: x.to_numpy() @ slopes, budget=1_000, rng=0)
    truth = linear_truth(cov, slopes)
    assert_agrees(result, {measure: np.round(values, 12) for measure, values in truth.items()}, widest=0.02)


def test_the_stated_correlations_are_the_closed_form():
    cov = covariance((2, 5), 3)
    found = ap.Dirichlet({"a": 2, "b": 5}, rest=3).known_dependence("pearson")
    assert found[0, 1] == pytest.approx(cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]))


@pytest.mark.parametrize(
    ("counts", "rest", "message"),
    [
        ([3, 4], 0, "names the inputs"),
        ({"a": 0, "b": 4}, 0, "`a`.*never seen"),
        ({"a": "3", "b": 4}, 0, "`a` must be a number"),
        ({"a": 3, "b": np.nan}, 0, "`b` must be a number"),
        ({"a": 3, "b": 4}, -1, "`rest` must be a number"),
        ({"a": 3}, 0, "always be 1"),
    ],
)
def test_bad_counts_are_refused(counts, rest, message):
    with pytest.raises(ap.InputError, match=message):
        ap.Dirichlet(counts, rest)
