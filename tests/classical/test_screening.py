"""morris, dgsm and prcc against closed forms and direct computation."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from classical.classical_cases import CASES, OFFSETS, SLOPES, covered, g_function, linear, normals, uniforms
from scipy import signal, stats
from truths import assert_agrees, half_width, normal_draws, table

import apportion as ap


def morris_truth():
    """Every elementary effect of the g-function on four levels."""
    grid = np.array(list(product(range(4), repeat=len(OFFSETS))))
    values = g_function(pd.DataFrame(grid / 3)).reshape([4] * len(OFFSETS))
    effects = np.array([1.5 * (values.take([2, 3], j) - values.take([0, 1], j)).ravel() for j in range(len(OFFSETS))])
    return {"mu_star": np.abs(effects).mean(axis=1), "mu": effects.mean(axis=1), "sigma": effects.std(axis=1)}


def dgsm_truth():
    squares = 1 + 1 / (3 * (1 + OFFSETS) ** 2)
    derivatives = 16 / (1 + OFFSETS) ** 2 * squares.prod() / squares
    return {"dgsm": derivatives, "dgsm_bound": derivatives / np.pi**2 / (squares.prod() - 1)}


def test_morris_matches_the_whole_grid():
    assert_agrees(ap.morris(*CASES["g"][:2], budget=4_000, rng=0), morris_truth(), widest=0.4)


def test_morris_gives_a_linear_model_its_slopes_over_each_range():
    joint = ap.Copula({"X1": stats.uniform(5, 10), "X2": stats.uniform(), "idle": stats.norm(), "k": 3})
    found = ap.morris(joint, lambda x: 2 * x["X1"] - x["X2"], levels=6, rng=0).to_frame().estimate
    assert found.tolist() == pytest.approx([20, 1, 0, 0, 20, -1, 0, 0, 0, 0, 0, 0], abs=1e-5)


def test_morris_moves_a_group_together_and_gives_it_no_direction():
    result = ap.morris(uniforms(3), lambda x: x.sum(axis=1), groups={"pair": ["X1", "X2"]}, rng=0)
    assert table(result, "mu_star").estimate.tolist() == pytest.approx([1, 1], abs=0.1)
    assert table(result, "mu").estimate.isna().tolist() == [True, False]
    assert "pair" in str(result)


def test_dgsm_matches_the_g_function_and_bounds_its_totals():
    result = ap.dgsm(*CASES["g"][:2], budget=8_000, rng=0)
    for measure, truth in dgsm_truth().items():
        assert table(result, measure).estimate.tolist() == pytest.approx(truth, rel=0.02)
    assert (table(result, "dgsm_bound").low > CASES["g"][2]["total"]).all()


def test_dgsm_is_accurate_from_a_number_of_points_that_is_no_power_of_two():
    found = [table(ap.dgsm(*CASES["g"][:2], budget=900, rng=seed), "dgsm").estimate for seed in range(4)]
    assert np.allclose(found, dgsm_truth()["dgsm"], rtol=0, atol=0.01)


def test_dgsm_is_in_the_inputs_units_and_its_bound_is_sharp_for_normal_scores():
    joint = ap.LogNormal(mean={"X1": 1, "X2": 100}, cv={"X1": 0.2, "X2": 0.2})
    result = ap.dgsm(joint, lambda x: linear(np.log(x)), budget=4_000, rng=0)
    assert_agrees(result, {"dgsm_bound": [0.8, 0.2], "dgsm": np.array([4, 1e-4]) * 1.04**3}, widest=0.1)
    grouped = ap.dgsm(normals(3), linear, groups={"both": ["X1", "X2"]}, rng=0)
    assert_agrees(grouped, {"dgsm_bound": [1, 0]}, widest=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_dgsm_withholds_an_output_with_a_jump(seed):
    result = ap.dgsm(uniforms(2), lambda x: 3 * x["X1"] + (x["X2"] > 0.37), rng=seed)
    assert "jumps" in result.outputs.reason[0] and result.to_frame().estimate.isna().all()


def test_inputs_that_cannot_be_stepped_are_refused():
    joint = ap.Copula({"rare": stats.bernoulli(0.05), "X2": stats.norm()})
    for method, options, message in [
        (ap.dgsm, {}, "no derivative for discrete inputs: .*rare"),
        (ap.morris, {}, "`rare` has one value at all 4 levels"),
        (ap.morris, {"levels": 5}, "must be even"),
    ]:
        with pytest.raises(ap.InputError, match=message):
            method(joint, linear, **options)


@pytest.mark.parametrize("seed", range(3))
def test_prcc_is_the_correlation_of_the_residual_ranks(seed):
    draws = normal_draws(0.5 + 0.5 * np.eye(4), 500, seed).round({"X4": 0})
    values = np.exp(draws["X1"] - draws["X2"]) + draws["X4"] ** 3
    ranks, expected = np.column_stack([draws.rank(), values.rank()]), []
    for j in range(4):
        others = np.column_stack([np.ones(500), np.delete(ranks[:, :4], j, axis=1)])
        residuals = ranks[:, [j, 4]] - others @ np.linalg.lstsq(others, ranks[:, [j, 4]])[0]
        expected.append(np.corrcoef(residuals.T)[0, 1])
    assert ap.prcc(draws, outputs=values).to_frame().estimate.tolist() == pytest.approx(expected, abs=1e-8)


def prcc_truth():
    """Of 2 X1 + X2 for three normals: Spearman's correlation is 6 asin(r / 2) / pi."""
    links = 6 / np.pi * np.arcsin(np.array([2, 1, 0]) / 5**0.5 / 2)
    return {"prcc": links / np.sqrt(1 - links @ links + links**2)}


def test_prcc_matches_normal_theory():
    assert_agrees(ap.prcc(normals(3), linear, rng=0), prcc_truth(), widest=0.06)


def test_prcc_gives_nothing_to_an_input_that_only_correlates():
    result = ap.prcc(ap.Gaussian({"X1": 0, "X2": 0}, [[1, 0.9], [0.9, 1]]), lambda x: -np.exp(x["X1"]), rng=0)
    assert result.to_frame().estimate.tolist() == pytest.approx([-1, 0], abs=1e-3)


def test_prcc_allows_for_a_sticky_chain():
    steps = np.random.default_rng(0).standard_normal((8_000, 3))
    chain = signal.lfilter([1], [1, -0.95], steps, axis=0)
    free, sticky = (ap.prcc(rows, outputs=2 * rows[:, 0] + rows[:, 1]) for rows in (steps, chain))
    assert half_width(sticky, "prcc") > 2 * half_width(free, "prcc")


def test_prcc_drops_failed_runs_only_on_request():
    def model(x):
        return linear(x).where(x["X3"] < 0.5)

    with pytest.raises(ap.FailedRunsError, match=r"`X3` is above 0\.5"):
        ap.prcc(uniforms(3), model, rng=0)
    result = ap.prcc(uniforms(3), model, failures="drop", rng=0)
    assert result.given_success and result.failed_runs == 1_024 and result.to_frame().estimate[0] > 0.99


@pytest.mark.slow
@pytest.mark.parametrize("method", ["morris", "dgsm", "prcc"])
def test_screening_intervals_cover(method):
    joint, model, truth = {
        "morris": (*CASES["g"][:2], morris_truth()),
        "dgsm": (*CASES["g"][:2], dgsm_truth()),
        "prcc": (normals(3), linear, prcc_truth()),
    }[method]
    hits = np.array([covered(getattr(ap, method)(joint, model, rng=seed), truth) for seed in range(100)])
    print(f"{method}: {hits.mean():.3f}, and {hits.mean(axis=0).min():.2f} for the worst index")
    assert hits.mean() > 0.92 and hits.mean(axis=0).min() > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("budget", [570, 1_250])
@pytest.mark.parametrize("bounded", [True, False])
def test_dgsm_intervals_cover_on_a_lattice(bounded, budget):
    slopes = SLOPES * (3 if bounded else 0.7)
    squares = np.expm1(2 * slopes) / (2 * slopes) if bounded else np.exp(2 * slopes**2)
    joint, truth = uniforms(4) if bounded else normals(4), {"dgsm": slopes**2 * squares.prod()}
    results = (ap.dgsm(joint, lambda x: np.exp(x.to_numpy() @ slopes), budget=budget, rng=seed) for seed in range(100))
    hits = np.array([covered(result, truth) for result in results if result.outputs.status[0] == "ok"])
    print(f"{budget} runs: {hits.mean():.3f} of {len(hits)}")
    assert len(hits) > 90 and hits.mean() > 0.92
