"""When "auto" turns to a network, and what a fit says of independence."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from truths import CANCELLING, assert_agrees, half_width, named, normal_draws, total

import apportion as ap
from apportion.joints.learned.samplers import SAMPLERS, Registration, learner_of


def waves(count, size, seed=0):
    """Each input is a sine of the one before, plus noise."""
    rows = np.random.default_rng(seed).standard_normal((count, size))
    for j in range(1, size):
        rows[:, j] = 1.5 * np.sin(2 * rows[:, j - 1]) + 0.3 * rows[:, j]
    return named(rows)


def test_a_study_that_a_mixture_serves_never_imports_jax():
    code = """
import sys, numpy as np, apportion as ap
draws = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 500)
ap.shapley(draws, lambda x: x.sum(axis=1), rng=0)
ap.Diffusion()
sys.exit("jax" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("size", "offered"), [(3, True), (21, False)])
def test_a_network_comes_last_and_only_for_blocks_it_can_learn(monkeypatch, size, offered):
    monkeypatch.setitem(SAMPLERS, "mixture", SAMPLERS["gaussian-copula"])
    monkeypatch.setitem(SAMPLERS, "autoregressive", SAMPLERS["independent"])
    descriptions = [learned.description for learned in ap.fit(waves(1_000, size), rng=0).candidates()]
    assert (
        descriptions[descriptions.index("a Gaussian copula") + 1 :] == ["the draws' marginals, independent"] * offered
    )


def test_a_network_that_diverges_leaves_auto_with_its_mixtures(monkeypatch):
    monkeypatch.setitem(SAMPLERS, "mixture", SAMPLERS["gaussian-copula"])
    diverging = learner_of(ap.Autoregressive(width=32, depth=2, rate=1e9))
    monkeypatch.setitem(SAMPLERS, "autoregressive", Registration(diverging))
    assert len(list(ap.fit(waves(500, 2), rng=0).candidates())) == 1


@pytest.mark.slow
def test_auto_answers_with_a_network_where_mixtures_are_biased():
    draws = waves(3_000, 8)

    def model(x):
        return x.X8 + x.X4 - 1.5 * np.sin(2 * x.X3) + 0.3 * x.X2

    result = ap.shapley(draws, model, rng=0)
    assert (
        ap.shapley(draws, model, sampler="mixture", rng=0).outputs.sampler_error[0]
        > 2 * result.outputs.sampler_error[0]
    )
    assert "autoregressive" in repr(result)
    # Given the rest, only X8's own noise is left.
    last = result.to_frame().query("measure == 'total_independent' and input == 'X8'").iloc[0]
    assert last.estimate == pytest.approx(0.3**2 / model(waves(400_000, 8, 1)).var(), abs=last.high - last.low)


def test_dependent_names_the_linked_inputs_even_without_correlation():
    draws = normal_draws(np.eye(3), 2_000).assign(X3=lambda x: x.X1**2 + x.X3)
    joint = ap.fit(draws, "gaussian-copula", rng=0)
    assert joint.dependent == ("X1", "X3")
    assert joint.independent().dependent == ()


def test_independent_keeps_marginals_and_categories_and_no_correlation():
    draws = np.exp(normal_draws(CANCELLING, 300)).assign(kind=lambda x: np.where(x.X1 > 2, "high", "low"), fixed=3.0)
    rows = ap.fit(draws, "gaussian-copula", rng=0).independent().sample(100_000, rng=0)
    assert max(stats.ks_2samp(rows[name], draws[name]).statistic for name in ("X1", "X2", "X3")) < 0.01
    assert (rows.kind == "high").mean() == pytest.approx((draws.kind == "high").mean(), abs=0.006)
    assert (rows.fixed == 3).all()
    # Chance alone leaves about 0.06 among 300 shuffled draws.
    ranks = rows[["X1", "X2", "X3"]].assign(kind=rows.kind == "high").corr("spearman").to_numpy()
    assert np.abs(ranks - np.eye(4)).max() < 0.013


def test_independent_draws_are_worth_no_more_than_the_chain():
    draws = normal_draws(CANCELLING, 6_000)
    chain = pd.DataFrame(signal.lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], draws, axis=0), columns=draws.columns)
    plain, slow = (ap.shapley(ap.fit(x, "gaussian-copula", rng=0).independent(), total, rng=0) for x in (draws, chain))
    assert_agrees(plain, {"shapley": [1 / 3] * 3}, widest=0.03)
    assert_agrees(slow, {"shapley": [1 / 3] * 3}, widest=0.1)
    assert half_width(slow) > 1.8 * half_width(plain)
