"""The variance components and the population's statistics, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from scipy.special import ndtr, ndtri

import apportion as ap
from apportion.draws import Draws
from apportion.methods.nested.components import quantiles

NOISE = ap.Copula({"z": stats.norm()})


def uncertain(sd):
    return ap.Copula({"mu": stats.norm(0, sd)})


def additive(x):
    return x["mu"] + x["z"]


def row(result, measure):
    return result.to_frame().set_index("measure").loc[measure]


def agrees(found, truth, most):
    half = (found.high - found.low) / 2
    return abs(found.estimate - truth) < 1.6 * half and half < most * abs(truth)


def lognormal_truth(sd, spread):
    return np.exp(spread**2 + sd**2) * np.expm1(sd**2), np.exp(spread**2 + 2 * sd**2) * np.expm1(spread**2)


def test_inner_noise_is_not_counted_as_uncertainty():
    result = ap.nested(uncertain(0.2), NOISE, lambda x: np.exp(x["mu"] + 0.5 * x["z"]), outer=20_000, inner=5, rng=0)
    between, within = lognormal_truth(0.2, 0.5)
    assert agrees(row(result, "variance_uncertainty"), between, 0.08)
    assert agrees(row(result, "variance_variability"), within, 0.03)
    assert agrees(row(result, "variance_total"), between + within, 0.03)
    assert result.conditional["mean"].var() > 2 * between


def test_the_estimates_are_those_of_a_one_way_analysis_of_variance():
    seen = []
    result = ap.nested(uncertain(1), NOISE, lambda x: seen.append(x) or additive(x), outer=50, inner=7, rng=1)
    runs = pd.concat(seen).drop_duplicates()
    sets = additive(runs).groupby(runs["mu"].to_numpy(), sort=False)
    assert len(runs) == result.runs - 16 == 350  # some are run again, to check the model
    within = sets.var().mean()
    assert row(result, "variance_uncertainty").estimate == pytest.approx(sets.mean().var() - within / 7)
    labelled = result.conditional.join(result.outer_draws, on="outer")
    assert np.allclose(labelled["mu"], sets.mean().index)
    assert np.allclose(labelled[["mean", "variance"]], np.column_stack([sets.mean(), sets.var()]))


def test_the_risk_model_of_mc2d():
    population = ap.Copula({"c": stats.norm(10, 2), "r": stats.uniform(0.0005, 0.001)})
    intake = stats.rv_discrete(values=([0, 1, 2], [0.027, 0.373, 0.6]))
    individual = ap.Copula({"kind": intake, "s": stats.gamma(3.93, scale=1 / 0.0806)})
    counts = np.random.default_rng(0)

    def dose(x):
        return x["c"].clip(lower=0) * np.array([1, 0.2, 0.02])[x["kind"].to_numpy(int)] * x["s"]

    result = ap.nested(
        population, individual, lambda x: 1 - (1 - x["r"]) ** counts.poisson(dose(x)), outer=3_000, rng=0
    )
    assert agrees(row(result, "mean"), 0.04952, 0.02)
    assert agrees(row(result, "variance_total"), 0.006109, 0.03)
    assert agrees(row(result, "share_uncertainty"), 0.0420, 0.07)
    mean_risk = ap.population_model(individual, lambda x: 1 - np.exp(-x["r"] * dose(x)))
    table = ap.sobol(population, mean_risk, budget=600, rng=0).to_frame()
    assert table.query("measure == 'first_full'").estimate.tolist() == pytest.approx([0.316, 0.666], abs=0.006)


def test_percentiles_and_attainment_have_the_bands_of_the_population_values():
    result = ap.nested(uncertain(0.15), NOISE, additive, outer=4_000, inner=200, targets=(None, 1), rng=0)
    table, shifts = result.population.set_index("statistic"), 0.15 * ndtri([0.5, 0.025, 0.975])
    numbers = table[["estimate", "low", "high"]]
    assert numbers.loc["mean"].tolist() == pytest.approx(shifts, abs=0.02)
    assert numbers.loc["p95"].tolist() == pytest.approx(ndtri(0.95) + shifts, abs=0.04)
    assert numbers.loc["attainment"].tolist() == pytest.approx(ndtr(1 + shifts), abs=0.012)
    assert np.ptp(result.conditional["p95"].quantile([0.025, 0.975])) > 1.3 * np.ptp(shifts)
    assert table.loc["sd", "status"] == "unresolved"
    pooled = result.predictive.set_index("percentile").loc[97.5, "value"]
    assert pooled == pytest.approx(1.96 * np.hypot(1, 0.15), abs=0.015)


def test_an_unresolved_component_is_called_so_with_sizes_that_resolve_it():
    result = ap.nested(uncertain(0.1), NOISE, additive, outer=200, inner=4, rng=0)
    assert row(result, "variance_uncertainty").status == "unresolved"
    plan = result.advice.iloc[0]
    assert f"outer={plan.outer_to_resolve:,} and inner={plan.inner:,}" in " ".join(str(result).split())
    sizes = {"outer": int(plan.outer_to_resolve), "inner": int(plan.inner)}
    again = [ap.nested(uncertain(plan.assumed**0.5), NOISE, additive, rng=seed, **sizes) for seed in range(5)]
    assert all(row(each, "variance_uncertainty").status == "ok" for each in again)


def test_the_advice_is_the_known_optimum_for_normal_effects():
    result = ap.nested(uncertain(0.2), NOISE, additive, outer=4_000, inner=100, rng=0)
    assert result.advice.inner[0] == pytest.approx(1 + 1 / 0.2**2, rel=0.15)


def test_measurement_error_is_a_third_layer():
    sizes = {"outer": 2_000, "inner": 50, "rng": 0}
    plain = ap.nested(uncertain(1), NOISE, additive, **sizes)
    result = ap.nested(uncertain(1), NOISE, additive, measurement=lambda y, x, z: y + 0.5 * x["mu"] * z, **sizes)
    assert row(result, "variance_variability").equals(row(plain, "variance_variability"))
    assert agrees(row(result, "variance_measurement"), 0.25, 0.1)
    assert agrees(row(result, "variance_observed"), 2.25, 0.1)
    assert agrees(
        row(ap.nested(uncertain(1), NOISE, additive, measurement=2, **sizes), "variance_measurement"), 4, 0.02
    )


def sticky(count, seed):
    steps = np.random.default_rng(seed).standard_normal(count + 200) * np.sqrt(1 - 0.9**2)
    return pd.DataFrame({"mu": signal.lfilter([1], [1, -0.9], steps)[200:]})


def test_few_sticky_draws_widen_the_interval_whatever_outer_is():
    independent = row(ap.nested(uncertain(1), NOISE, additive, outer=8_000, inner=10, rng=0), "variance_uncertainty")
    found = row(ap.nested(sticky(2_000, 0), NOISE, additive, outer=8_000, inner=10, rng=0), "variance_uncertainty")
    assert found.high - found.low > 4 * (independent.high - independent.low)
    assert found.low < 1 < found.high


def test_weighted_draws_stand_for_their_target():
    values = 2 * np.random.default_rng(0).standard_normal((20_000, 1))
    draws = Draws(("mu",), values, np.zeros(len(values), int), np.exp(-3 * values[:, 0] ** 2 / 8))
    assert agrees(row(ap.nested(draws, NOISE, additive, outer=5_000, inner=10, rng=0), "variance_uncertainty"), 1, 0.08)


def test_a_function_a_table_and_noise_combine():
    table = pd.DataFrame({"weight": [50.0, 70, 90, 110], "sex": ["f", "f", "m", "m"]})

    def model(x):
        assert ((x["weight"] > 80) == (x["sex"] == "m")).all()
        return x["own"] + x["z"] + x["weight"] / 10

    parts = [lambda p: ap.Gaussian({"own": p["mu"]}, [[4]]), table, NOISE]
    result = ap.nested(uncertain(1), parts, model, outer=1_000, inner=50, rng=0)
    assert agrees(row(result, "variance_uncertainty"), 1, 0.15)
    assert agrees(row(result, "variance_variability"), 4 + 1 + 5, 0.02)


@pytest.mark.parametrize("seed", range(3))
def test_quantiles_skip_failures_as_numpy_does(seed):
    rng = np.random.default_rng(seed)
    values, levels = rng.standard_normal((6, 2, 30)), rng.random(5)
    values[rng.random(values.shape) < 0.3] = np.nan
    expected = np.nanquantile(values, levels, axis=-1, method="median_unbiased")
    assert np.allclose(quantiles(values, levels), np.moveaxis(expected, 0, -1))


@pytest.mark.slow
@pytest.mark.parametrize("case", ["lognormal", "few sets", "sticky draws"])
def test_intervals_cover(case):
    truth, hits = np.array((1, 1) if case == "sticky draws" else lognormal_truth(0.3, 0.6)), []
    for seed in range(300):
        if case == "sticky draws":
            result = ap.nested(sticky(4_000, seed), NOISE, additive, outer=1_000, inner=10, rng=seed)
        else:
            sizes = {"outer": 1_000, "inner": 20} if case == "lognormal" else {"outer": 100, "inner": 50}
            result = ap.nested(uncertain(0.3), NOISE, lambda x: np.exp(x["mu"] + 0.6 * x["z"]), rng=seed, **sizes)
        found = result.variances.iloc[:2]
        hits.append((found.low <= truth) & (truth <= found.high))
    print(f"{case}: uncertainty and variability covered {np.mean(hits, axis=0).round(3)}")
    assert np.mean(hits, axis=0).min() > 0.91
