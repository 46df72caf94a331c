"""two_matrix, efast and pce against closed forms."""

from functools import partial

import numpy as np
import pytest
from classical.classical_cases import CASES, ISHIGAMI_PAIRS, covered, linear, normals, uniforms
from scipy import stats
from truths import Counted, assert_agrees, half_width, table

import apportion as ap
from apportion.joints.stated.families import as_marginal
from apportion.surrogates.polynomial_chaos import Polynomials

METHODS = {
    "plain": (partial(ap.two_matrix, base=2_048, surrogate=False, second_order=False), 0.06),
    "two-sided": (partial(ap.two_matrix, base=1_024, surrogate=False), 0.06),
    "controlled": (partial(ap.two_matrix, budget=3_000), 0.04),
    "efast": (partial(ap.efast, budget=8_000), 0.12),
    "pce": (partial(ap.pce, budget=1_000), 0.07),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("method", METHODS)
def test_indices_match_closed_forms(method, case):
    (function, widest), (joint, model, truth) = METHODS[method], CASES[case]
    assert_agrees(function(joint, model, rng=0), truth, widest=widest)


@pytest.mark.parametrize(("method", "tolerance"), [("two-sided", 0.02), ("controlled", 1e-4), ("pce", 1e-4)])
def test_second_order_indices(method, tolerance):
    pairs = METHODS[method][0](*CASES["ishigami"][:2], rng=0).details["pairs"]
    assert (pairs.input + pairs.other).tolist() == ["X1X2", "X1X3", "X2X3"]
    assert pairs.estimate.tolist() == pytest.approx(ISHIGAMI_PAIRS, abs=tolerance)


def test_the_surrogate_narrows_the_intervals_at_equal_runs():
    plain, controlled = (ap.two_matrix(*CASES["g"][:2], budget=3_000, surrogate=own, rng=0) for own in (False, True))
    assert half_width(controlled, "total") < half_width(plain, "total") / 3


def test_efast_removes_the_bias_of_the_published_estimator():
    result = ap.efast(normals(2), linear, rng=0)
    assert table(result, "first").estimate.tolist() == pytest.approx([0.8, 0.2], abs=1e-6)
    assert 0.65 < result.details["uncorrected"].estimate[0] < 0.78


@pytest.mark.parametrize("method", ["two-sided", "controlled", "pce"])
def test_a_group_holds_its_members_interaction(method):
    joint, model, truth = CASES["ishigami"]
    shares = [truth["total"][0], truth["total"][1]]
    result = METHODS[method][0](joint, model, groups={"pair": ["X1", "X3"]}, rng=0)
    assert_agrees(result, {"first": shares, "total": shares}, widest=0.06)


@pytest.mark.parametrize("method", ["controlled", "efast", "pce"])
def test_categorical_skewed_and_fixed_inputs(method):
    marginals = {"C": ap.Categorical({"a": 1 / 3, "b": 1 / 3, "c": 1 / 3}), "G": stats.gamma(2, scale=1 / 3)}
    joint = ap.Blocks({**marginals, "N": stats.poisson(4), "k": 2.0}, ap.Gaussian({"Z": 1}, [[1 / 9]]))
    result = METHODS[method][0](joint, lambda x: (x["C"] == "b") + x["G"] + x["N"] / 3 + x["k"] * x["Z"], rng=0)
    shares = np.array([2, 2, 4, 0, 4]) / 12
    assert_agrees(result, {"first": shares, "total": shares}, widest=0.003)


@pytest.mark.parametrize("seed", range(3))
def test_pce_recovers_a_sparse_polynomial_with_no_main_effects(seed):
    rng = np.random.default_rng(seed)
    a, b, c, d = (f"X{j + 1}" for j in rng.permutation(20)[:4])
    result = ap.pce(normals(20), lambda x: x[a] * x[b] + x[c] * (x[d] ** 2 - 1), budget=300, rng=seed)
    totals = table(result, "total").set_index("input").estimate
    assert totals[[a, b, c, d]].tolist() == pytest.approx([1 / 3, 1 / 3, 2 / 3, 2 / 3], abs=1e-5)
    assert result.outputs.terms[0] < 10


def test_pce_shrinks_many_terms_when_runs_are_few():
    joint, model, truth = CASES["g"]
    results = [ap.pce(joint, model, budget=64, rng=seed) for seed in range(3)]
    errors = [result.indices.estimate - np.concatenate(list(truth.values())) for result in results]
    assert np.sqrt(np.mean(np.square(errors))) < 0.015
    assert all("shrinkage" in result.method and covered(result, truth).all() for result in results)


def test_shrinkage_takes_categorical_and_fixed_inputs():
    joint = ap.Copula({"C": ap.Categorical(["a", "b"]), "k": 2.0, "U": stats.uniform()})
    result = ap.pce(joint, lambda x: (x["C"] == "b") / 2 + np.abs(x["k"] * x["U"] - 1), budget=48, rng=0)
    assert "shrinkage" in result.method
    assert_agrees(result, dict.fromkeys(["first", "total"], np.array([3, 0, 4]) / 7), widest=0.06)


@pytest.mark.parametrize("distribution", [stats.beta(2, 5), stats.norm(3, 2), stats.binom(6, 0.3), stats.uniform(1, 2)])
def test_polynomials_are_orthonormal(distribution):
    scores = stats.norm.ppf((np.arange(400_000) + 0.5) / 400_000)[:, None]
    for family in Polynomials.families([as_marginal(distribution, "it")]):
        values = family.table(scores, np.array([0, 1, 2, -1]))
        assert np.allclose(values @ values.T / len(scores), np.eye(4), atol=0.01)


def test_pce_takes_existing_runs_and_refuses_another_distributions():
    joint, model, truth = CASES["ishigami"]
    rows = joint.sample(300, rng=0)
    result = ap.pce(joint, rows=rows[["X3", "X2", "X1"]], outputs=model(rows), rng=0)
    assert_agrees(result, truth, widest=0.002)
    assert result.runs == 0
    with pytest.raises(ap.InputError, match="`X1` in `runs` does not follow"):
        ap.pce(joint, rows=rows / 2, outputs=model(rows))
    with pytest.raises(ap.InputError, match="`X1` and `X2` are dependent"):
        ap.pce(joint, rows=rows.assign(X2=rows["X1"]), outputs=model(rows))


def test_a_stochastic_model_gives_its_noise_to_no_input():
    noise = np.random.default_rng(0)

    def model(x):
        return linear(x) + noise.normal(0, (5 / 12) ** 0.5, len(x))

    result, shares = ap.two_matrix(uniforms(3), model, budget=40_000, rng=0), [0.4, 0.1, 0]
    assert_agrees(result, {"first": shares, "total": shares, "unexplained": [0.5]}, widest=0.04)
    assert len(result.details["pairs"]) == 3
    assert "misses 5" in ap.pce(uniforms(3), model, budget=4_000, rng=0).outputs.reason[0]
    for method in (ap.efast, ap.morris, ap.dgsm):
        with pytest.raises(ap.InputError, match="different values of `y` for the same inputs"):
            method(uniforms(3), model, rng=0)


@pytest.mark.parametrize("method", [ap.two_matrix, ap.efast, ap.pce, ap.dgsm])
def test_heavy_tails_are_withheld(method):
    result = method(normals(2), lambda x: np.exp(linear(x)), budget=1_000, rng=0)
    assert result.outputs.status[0] == "withheld" and "logarithm" in result.outputs.reason[0]
    assert result.to_frame().estimate.isna().all()


def test_without_a_budget_rounds_reuse_every_run_and_stop_when_precise():
    model = Counted(CASES["g"][1])
    result = ap.two_matrix(CASES["g"][0], model, surrogate=False, rng=0)
    assert_agrees(result, CASES["g"][2], widest=0.012)
    assert result.runs > 5_000 and model.rows.duplicated().sum() == 2 * 16  # the first repeats, and the check


def test_sobol_reduces_to_two_matrices_only_where_they_apply():
    result = ap.sobol(uniforms(3), linear, budget=2_000, rng=0)
    assert "two matrices" in result.method
    measures = ["first_full", "total_full", "first_independent", "total_independent"]
    assert_agrees(result, dict.fromkeys(measures, np.array([0.8, 0.2, 0])), widest=1e-5)
    dependent = ap.Gaussian({"X1": 0, "X2": 0, "X3": 0}, np.eye(3) / 2 + 0.5)
    others = [(dependent, {}), (uniforms(3).sample(500, rng=0), {}), (uniforms(3), {"failures": "drop"})]
    for inputs, options in others:
        assert "two matrices" not in ap.sobol(inputs, linear, budget=2_000, rng=0, **options).method


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("method", METHODS)
def test_intervals_cover(method, case):
    joint, model, truth = CASES[case]
    hits = np.array([covered(METHODS[method][0](joint, model, rng=seed), truth) for seed in range(30)])
    print(f"{method} on {case}: {hits.mean():.3f}, and {hits.mean(axis=0).min():.2f} for the worst index")
    assert hits.mean() > 0.92 and hits.mean(axis=0).min() > 0.79


@pytest.mark.slow
@pytest.mark.parametrize("budget", [40, 128])
@pytest.mark.parametrize("case", CASES)
def test_pce_intervals_cover_from_few_runs(case, budget):
    """A step is nearly always withheld at 40 runs."""
    joint, model, truth = CASES[case]
    results = (ap.pce(joint, model, budget=budget, rng=seed) for seed in range(30))
    hits = np.array([covered(result, truth) for result in results if result.outputs.status[0] == "ok"])
    print(f"{budget} runs of {case}: {hits.mean():.3f} of {len(hits)}, and {hits.mean(axis=0).min():.2f} at worst")
    assert hits.mean() > 0.92 and hits.mean(axis=0).min() > 0.79
