"""Spending work only where an index needs it, and bias that only many inputs together reveal."""

import numpy as np
import pytest
from scipy.special import softmax
from truths import assert_agrees, assert_covers, linear_truth, named, normal_draws, table

import apportion as ap
from apportion import threads
from apportion.draws.sample import Sample
from apportion.methods.variance.designs import FirstAndTotalDesign, PermutationDesign
from apportion.study.groups import Players
from apportion.surrogates.screening import inputs_read, screened

CHAIN = 0.6 ** np.abs(np.subtract.outer(np.arange(12), np.arange(12)))


@pytest.mark.parametrize(
    ("function", "used"),
    [
        (lambda x: x[:, 3] + x[:, 7] * x[:, 8], [3, 7, 8]),
        (lambda x: x[:, 0] * x[:, 11], [0, 11]),
        (lambda x: np.exp(x[:, 2] - 0.1 * x[:, 9]), [2, 9]),
        (lambda x: np.c_[x[:, 1], x[:, 5] ** 2], [1, 5]),
    ],
)
def test_screening_finds_the_inputs_that_are_read_among_correlated_ones(function, used):
    rows = normal_draws(CHAIN, 2_000).to_numpy()
    runs = Sample.independent(rows, 1).with_values(function(rows).reshape(len(rows), -1))
    (fitter,) = screened(lambda *_: lambda shown: shown, runs)
    assert np.flatnonzero(inputs_read(fitter(runs, runs, None), rows)).tolist() == used


def test_no_input_is_screened_out_when_most_matter():
    rows = normal_draws(CHAIN, 2_000).to_numpy()
    assert not screened(None, Sample.independent(rows, 1).with_values(rows.sum(axis=1, keepdims=True)))


def test_ignored_inputs_have_no_total_and_keep_their_share():
    cov, slopes = CHAIN[:6, :6], np.array([0, 1, 0, 0, -2, 0])
    result = ap.shapley(normal_draws(cov, 2_000), lambda x: x @ slopes, rng=0)
    assert_agrees(result, linear_truth(cov, slopes), widest=0.05)
    assert (table(result, "total_independent").high[slopes == 0] < 1e-4).all()
    assert table(result, "shapley").estimate.sum() == pytest.approx(1)


@pytest.mark.parametrize("kind", [PermutationDesign, FirstAndTotalDesign])
@pytest.mark.parametrize("seed", range(5))
def test_a_focused_design_weighs_additive_costs_exactly(kind, seed):
    rng, design = np.random.default_rng(seed), kind(Players.of(list("abcdefghijkl"), None))
    shares, wanted = rng.dirichlet(np.ones(12)), design.covers & (rng.permutation(12) < 3)
    for part in design.focused(wanted):
        orderings = part.orderings(2, rng)
        freed = np.argsort(orderings.sequences)[:, :, None] >= orderings.cuts[..., None]
        numerators, denominators = np.einsum("som,somkej->kej", freed @ shares, part.weights(orderings))
        assert part.orders * part.moves < design.orders * design.moves
        assert np.array_equal(denominators > 0, part.covers)
        assert numerators == pytest.approx(denominators * shares, abs=1e-6)


def test_any_number_of_threads_gives_the_same_result(monkeypatch):
    x, results = normal_draws(CHAIN[:5, :5], 600), []
    for count in (1, 3):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        results.append(ap.analyze(x.assign(X2=x.X1**2 + x.X2), lambda x: x.X2 * x.X4 + x.X1, rng=0))
    assert results[0] == results[1]


def test_a_scale_that_many_effects_fix_is_not_left_free_by_a_sampler_that_misses_it():
    rng, groups = np.random.default_rng(0), 40
    log_scale = 0.25 * rng.normal(size=(3_000, 1))
    draws = named(np.c_[log_scale, np.exp(log_scale) * rng.normal(size=(3_000, groups))])
    grid = np.linspace(-1.5, 1.5, 301)
    squares = np.square(draws.to_numpy()[:, 1:]).sum(axis=1, keepdims=True)
    mass = softmax(-8 * grid**2 - groups * grid - squares * np.exp(-2 * grid) / 2, axis=1)
    left = (mass @ grid**2 - (mass @ grid) ** 2).mean() / 0.25**2
    result = ap.shapley(draws, lambda x: x.X1, sampler="gaussian-copula", rng=0)
    assert_covers(result, {"total_independent": np.r_[left, np.zeros(groups)]})
    assert table(result, "first_full").low.iloc[0] > 0.999
