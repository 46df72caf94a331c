"""Each kind of stated distribution through a whole study, against closed forms."""

import numpy as np
import pytest
from scipy import stats
from truths import CANCELLING, CANCELLING_TRUTH, Counted, assert_agrees, linear_truth, total, words

import apportion as ap

NAMES = ["X1", "X2", "X3"]
NORMALS = dict.fromkeys(NAMES, stats.norm())
UNIFORMS = dict.fromkeys(NAMES[:2], stats.uniform())


def test_a_lognormal_with_a_fixed_input():
    joint = ap.LogNormal(
        mean={"cl": 5, "v": 40, "dose": 50}, cv={"cl": 0.6, "v": 0.4, "dose": 0}, corr={("cl", "v"): 0.7}
    )
    logs = np.log1p([[0.36, 0.7 * 0.24, 0], [0.7 * 0.24, 0.16, 0], [0, 0, 0]])
    result = ap.analyze(joint, lambda x: np.log(x.dose * x.v**0.5 / x.cl), rng=0)
    assert_agrees(result, linear_truth(logs, [-1, 0.5, 1]), widest=0.01)


def test_a_copula_of_any_marginals():
    marginals = dict(zip(NAMES, (stats.gamma(2), stats.beta(2, 5), stats.uniform()), strict=True))
    joint = ap.Copula(marginals, 2 / np.pi * np.arcsin(CANCELLING), scale="kendall")
    result = ap.shapley(joint, lambda x: sum(stats.norm.ppf(own.cdf(x[n])) for n, own in marginals.items()), rng=0)
    assert_agrees(result, CANCELLING_TRUTH, widest=0.02)


def test_a_t_copula():
    """A multivariate t has the Gaussian's linear conditional means, and so its shares of a linear model."""
    joint = ap.Copula(dict.fromkeys(NAMES, stats.t(10)), CANCELLING, scale="latent", df=10)
    assert_agrees(ap.shapley(joint, total, rng=0), CANCELLING_TRUTH, widest=0.02)


def test_a_singular_matrix():
    joint = ap.Copula(NORMALS, 1.5 * np.eye(3) - 0.5, scale="pearson")
    truth = {"first_full": [0.75, 0, 0.75], "shapley": [11 / 24, 1 / 12, 11 / 24]}
    assert_agrees(ap.shapley(joint, lambda x: x @ [1, 2, 3], rng=0), truth, widest=0.01)


def test_blocks_with_a_category():
    joint = ap.Blocks({"c": ap.Categorical(["a", "b", "c"])}, ap.Copula({"u": stats.uniform()}))
    result = ap.shapley(joint, lambda x: x.u + (x.c == "b"), rng=0)
    assert_agrees(result, {"first_full": [8 / 11, 3 / 11], "shapley": [8 / 11, 3 / 11]}, widest=0.01)


def test_blocks_with_draws_are_only_as_sure_as_the_draws():
    draws = ap.Gaussian({"X1": 0, "X2": 0}, CANCELLING[:2, :2]).sample(1_000, 0)
    result = ap.shapley(ap.Blocks(draws, {"X3": stats.norm()}), total, rng=0)
    assert_agrees(result, CANCELLING_TRUTH, widest=0.08)
    assert "The 1,000 draws" in words(result)


def test_a_correlated_discrete_input():
    """X1 is the sign of a normal with correlation 0.8 to X2, so it explains 0.64 (2 / pi) of X2."""
    joint = ap.Copula({"X1": stats.bernoulli(0.5), "X2": stats.norm()}, 0.8, scale="latent")
    share = 0.64 * 2 / np.pi
    assert_agrees(ap.shapley(joint, lambda x: x.X2, rng=0), {"shapley": [share / 2, 1 - share / 2]}, widest=0.02)


def test_a_vine():
    joint = ap.Vine(NORMALS, [{"between": NAMES[:2], "family": "gaussian", "parameters": [-0.9]}])
    assert_agrees(ap.shapley(joint, total, rng=0), CANCELLING_TRUTH, widest=0.02)


def test_shared_drivers():
    spreads = {"weight": 0.2, "a": 0.1, "b": 0.15}
    drivers = {name: ap.lognormal(median=1, log_sd=sd) for name, sd in spreads.items()}
    joint = ap.Driven(drivers, lambda x: {"volume": x.weight * x.a, "flow": x.weight**0.75 * x.b})
    loadings = np.array([[0.2, 0.1, 0], [0.15, 0, 0.15]])
    result = ap.shapley(joint, lambda x: np.log(x.volume / x.flow), rng=0)
    assert_agrees(result, linear_truth(loadings @ loadings.T, [1, -1]), widest=0.02)


def test_a_constraint_holds_for_every_run():
    model = Counted(lambda x: x.X1)
    result = ap.shapley(ap.Copula(UNIFORMS).where(lambda x: x.X1 + x.X2 > 1), model, rng=0)
    assert_agrees(result, {"first_full": [1, 0.25], "shapley": [0.875, 0.125]}, widest=0.02)
    assert (total(model.rows) > 1).all()


def test_a_rare_constraint_gives_distinct_rows_of_the_right_distribution_in_any_batches():
    joint = ap.Copula(UNIFORMS).where(lambda x: x.X1 + x.X2 < 0.1)
    rows = joint.sample(5_000, 0)
    assert stats.kstest(rows.X1, stats.triang(0, 0, 0.1).cdf).pvalue > 1e-3
    assert rows.X1.is_unique
    assert rows[:100].equals(joint.sample(100, 0))


def test_a_constraint_on_draws_removes_those_that_break_it():
    draws = ap.Copula(UNIFORMS).sample(1_000, 0)
    kept = ap.Blocks(draws).where(lambda x: x.X1 > x.X2).conditionable(0).draws.to_frame()
    assert kept.equals(draws[draws.X1 > draws.X2].reset_index(drop=True))


def test_drivers_can_give_labels():
    joint = ap.Driven(UNIFORMS, lambda x: {"size": np.where(x.X1 < 0.2, "small", "large"), "u": x.X1})
    rows, free = joint.sample(5_000, 0), joint.independent().sample(5_000, 0)
    assert ((rows["size"] == "small") == (rows.u < 0.2)).all()
    assert (free["size"][free.u > 0.2] == "small").mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ap.Copula(UNIFORMS).where(lambda x: x.X1 + x.X2 == 1), "Only 0 of 200,000 rows"),
        (lambda: ap.Copula(UNIFORMS).where(lambda x: x.X1), "True or False"),
        (lambda: ap.Driven(UNIFORMS, lambda x: x.X1), "names no inputs"),
        (lambda: ap.Driven(UNIFORMS, lambda x: {"y": x.X9}), "raised AttributeError"),
        (lambda: ap.Driven(UNIFORMS, lambda x: {"y": np.log(x.X1 - 0.5)}), "`y` no finite value at X1 = 0"),
        (lambda: ap.Driven(UNIFORMS, lambda x: {"y": x.X1 / x.X1.sum()}), "its own drivers alone"),
        (lambda: ap.Driven(UNIFORMS, lambda x: {"y": np.random.default_rng(0).random(len(x))}), "one more driver"),
        (lambda: ap.Blocks(UNIFORMS, NORMALS), "named `X1` and `X2`"),
    ],
)
def test_bad_constructions_are_refused(make, message):
    with pytest.raises(ap.InputError, match=message):
        make()
