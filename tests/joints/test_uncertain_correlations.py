"""How far the indices move within ranges of the correlations."""

import numpy as np
import pytest
from scipy import stats
from truths import Counted, gaussian, linear_truth, named, normal_draws, words

import apportion as ap

COV, SLOPES = np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]]), np.array([1, 0.8, 1.2])
RANGES = {("X1", "X2"): (-0.3, 0.8), ("X2", "X3"): (-0.5, 0.5)}


def linear(x):
    return x @ SLOPES


def test_every_scenario_is_right_from_one_set_of_runs(tmp_path):
    model = Counted(lambda x: {"y": linear(x), "c": 0 * x.X1})
    result = ap.uncertain_correlations(gaussian(COV), model, ranges=RANGES, budget=500, rng=0)
    assert len(model.rows) == result.runs <= 500
    for scenario, (a, b) in result.scenarios.groupby("scenario").correlation:
        found = result.indices[(result.indices.scenario == scenario) & (result.indices.output == "y")]
        truth = np.concatenate(list(linear_truth([[1, a, 0], [a, 1, b], [0, b, 1]], SLOPES).values()))
        assert (found.high - found.low).max() < 0.01
        assert (np.abs(found.estimate - truth) < found.high - found.low + 1e-4).all()
    grid = [
        linear_truth([[1, a, 0], [a, 1, b], [0, b, 1]], SLOPES)["shapley"]
        for a in np.linspace(-0.3, 0.8, 12)
        for b in np.linspace(-0.5, 0.5, 11)
    ]
    table = result.to_frame().query("output == 'y' and measure == 'shapley'")
    assert np.allclose([table.least, table.most], [np.min(grid, axis=0), np.max(grid, axis=0)], atol=0.005)
    assert table.moved_by.tolist() == ["X2 and X3", "X2 and X3", "X1 and X2"]
    assert (result.ranking().verdict == "reverses").all() and "X1 passes X3" in words(result)
    assert set(result.to_frame().query("output == 'c'").status) == {"undefined"}
    result.save(tmp_path)
    assert ap.load(tmp_path) == result


def test_a_ranking_survives_and_the_range_is_on_the_stated_scale():
    inputs = ap.Copula({name: stats.lognorm(0.3) for name in "abc"}, {("a", "b"): 0.2}, scale="spearman")
    result = ap.uncertain_correlations(
        inputs,
        lambda x: 4 * np.log(x.a) + np.log(x.c),
        ranges=[("a", "b", 0.0, 0.7)],
        measures=["first_full", "delta"],
        budget=4_000,
        rng=0,
    )
    most = result.to_frame().query("input == 'b'").set_index("measure").most
    assert most["first_full"] == pytest.approx(16 / 17 * (2 * np.sin(0.7 * np.pi / 6)) ** 2, abs=0.005)
    assert most["delta"] == pytest.approx(0.29, abs=0.05)
    assert "a comes first in every scenario" in words(result)


def test_a_range_is_cut_to_what_the_other_correlations_allow():
    inputs = gaussian([[1, 0.9, 0.9], [0.9, 1, 0.8], [0.9, 0.8, 1]])
    result = ap.uncertain_correlations(inputs, linear, ranges={("X2", "X3"): (0, 0.9)}, budget=400, rng=0)
    assert "run only from 0.62 to 0.90" in words(result)  # 2 * 0.9^2 - 1


@pytest.mark.parametrize("with_model", [True, False])
def test_draws(with_model):
    draws = normal_draws(COV, 3_000)
    how = {"model": linear, "budget": 500} if with_model else {"outputs": linear(draws)}
    result = ap.uncertain_correlations(draws, **how, ranges={("X1", "X2"): (0.3, 0.7)}, measures="shapley", rng=0)
    table = result.to_frame()
    for latent in 2 * np.sin(np.pi / 6 * np.array([0.3, 0.7])):
        truth = linear_truth([[1, latent, 0], [latent, 1, 0], [0, 0, 1]], SLOPES)["shapley"]
        assert ((table.low < truth) & (truth < table.high) & (table.high - table.low < 0.15)).all()


def curved():
    x = normal_draws(np.eye(3), 2_000).to_numpy()
    return named(x + np.outer(x[:, 0] ** 2, [0, 1, 0]))


@pytest.mark.parametrize(
    ("inputs", "ranges", "message"),
    [
        (gaussian(COV), None, "`ranges` gives"),
        (gaussian(COV), {("X1", "X2"): (0.8, 0.2)}, "`ranges` gives"),
        (gaussian(COV), {("X1", "X2"): 0.5}, "`ranges` gives"),
        (gaussian(COV), {("X1", "X9"): (0, 0.5)}, "X9"),
        (gaussian(COV), [("X1", "X2", 0, 0.5), ("X2", "X1", 0, 0.5)], "twice"),
        (ap.LogNormal(mean={"X1": 1, "X2": 1}, cv=2), {("X1", "X2"): (-0.9, 0)}, "allow only"),
        (ap.Copula({"X1": stats.poisson(2), "X2": stats.norm()}), {("X1", "X2"): (0, 0.5)}, "discrete"),
        (curved(), RANGES, "curved"),
    ],
)
def test_mistakes_are_refused_before_any_run(inputs, ranges, message):
    with pytest.raises(ap.InputError, match=message):
        ap.uncertain_correlations(inputs, lambda x: 1 / 0, ranges=ranges)


def test_given_outputs_serve_only_the_correlations_that_the_draws_cover():
    draws = normal_draws(COV, 1_000)
    with pytest.raises(ap.InputError, match="do not cover"):
        ap.uncertain_correlations(draws, outputs=linear(draws), ranges={("X1", "X2"): (-0.8, 0.5)})
