"""Population statistics as the outputs of a sensitivity analysis."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtr, ndtri

import apportion as ap

NOISE = ap.Copula({"z": stats.norm()})
POPULATIONS = pd.DataFrame({"mu": [0.0, 1, 2], "sd": [1, 2, 0.5]})


def value(x):
    return x["mu"] + x["sd"] * x["z"]


def test_statistics_match_the_normal_distribution():
    asked = {"mean": "mean", "sd": "sd", "top": "p97.5", "size": lambda y: np.mean(y**2)}
    found = ap.population_model(NOISE, value, asked, targets=(None, 1), inner=4_096).f(POPULATIONS)
    mu, sd = POPULATIONS.to_numpy().T
    assert list(found) == ["mean_y", "sd_y", "top_y", "size_y", "attainment_y"]
    assert np.allclose(found.T, [mu, sd, mu + 1.96 * sd, mu**2 + sd**2, ndtr((1 - mu) / sd)], atol=0.012)


def test_a_function_and_standardised_noise_give_the_same_population():
    by_noise = ap.population_model(NOISE, value, "p95")
    by_function = ap.population_model(lambda p: ap.Gaussian({"v": p["mu"]}, [[p["sd"] ** 2]]), lambda x: x["v"], "p95")
    assert np.allclose(by_noise.f(POPULATIONS), by_function.f(POPULATIONS))


def test_inner_noise_is_neither_unexplained_nor_given_to_an_input():
    population = ap.Copula({"mu": stats.norm(0, 0.01), "sd": stats.uniform(5, 0.02), "idle": stats.norm()})
    table = ap.shapley(population, ap.population_model(NOISE, value, "p95"), budget=600, rng=0).to_frame()
    parts = np.array([0.01**2, (ndtri(0.95) * 0.02) ** 2 / 12, 0])
    assert table.query("measure == 'shapley'").estimate.tolist() == pytest.approx(parts / parts.sum(), abs=0.006)
    assert "unexplained" not in set(table.measure)


def test_the_spread_of_clearance_drives_the_upper_percentile_of_phenobarbital_exposure():
    """Estimates and covariance of NONMEM's phenobarbital example, with log AUC linearised."""
    theta, omega = 4.69555e-3, 2.93508e-2
    population = ap.Gaussian(
        {"theta": theta, "omega": omega}, [[4.41151e-8, -1.09343e-6], [-1.09343e-6, 1.34153e-2**2]]
    )

    def log_auc(x):
        return -x["theta"] / theta - (x["omega"] + omega) / (2 * omega**0.5) * x["z"]

    table = ap.sobol(population, ap.population_model(NOISE, log_auc, "p95"), budget=600, rng=0).to_frame()
    assert table.query("measure == 'first_full'").estimate.tolist() == pytest.approx([0.58, 0.80], abs=0.01)
    result = ap.nested(
        population, NOISE, lambda x: -x["theta"] / theta - omega**0.5 * x["z"], outer=8_000, inner=20, rng=0
    )
    assert result.to_frame().set_index("measure").estimate["share_uncertainty"] == pytest.approx(0.064, abs=0.005)


def test_one_failed_individual_fails_its_population():
    found = ap.population_model(NOISE, lambda x: value(x).where(value(x) > -1), "median").f(POPULATIONS)
    assert found["median_y"].isna().tolist() == [True, True, False]


def test_workers_change_nothing():
    tables = []
    for workers in (1, 2):
        with ap.population_model(NOISE, ap.Model(lambda x: x["mu"] * x["z"], workers=workers), "p90").running() as run:
            tables.append(run(pd.concat([POPULATIONS] * 5, ignore_index=True)))
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize(("statistic", "message"), [("mode", "no statistic 'mode'"), ("p99.9", "5,000 or more")])
def test_a_statistic_that_cannot_be_had_is_refused(statistic, message):
    with pytest.raises(ap.InputError, match=message):
        ap.population_model(NOISE, value, statistic, inner=1_024)


SPREADS = ap.Copula({"mu": stats.norm(0, 0.02), "sd1": stats.uniform(0.25, 0.1), "sd2": stats.uniform(0.25, 0.1)})


def upper_tail(method, seed, **options):
    """The totals of two symmetric inputs for a 99th percentile, beside those of its closed form."""
    person = ap.Copula({"e1": stats.norm(), "e2": stats.norm()})
    model = ap.population_model(person, lambda x: x.mu + x.sd1 * x.e1 + x.sd2 * x.e2, "p99", rng=seed, **options)
    result = method(SPREADS, model, budget=600, rng=seed)
    assert result.outputs["output"].tolist() == ["p99_y"]
    return result.to_frame().query("measure.str.startswith('total') and input != 'mu'")


@pytest.fixture(scope="module")
def truth():
    spreads = np.random.default_rng(0).uniform(0.25, 0.35, (2, 1_000, 1_000))
    spreads[1] = spreads[1, :, :1]
    tails = ndtri(0.99) * np.hypot(*spreads)
    return tails.var(axis=1).mean() / (tails.var() + 0.02**2)


@pytest.mark.parametrize("method", [ap.shapley, ap.pce])
def test_the_error_of_the_fixed_individuals_is_in_the_intervals(method, truth):
    table = upper_tail(method, 0)
    assert ((table.low < truth) & (truth < table.high)).all()
    assert (table.estimate - truth).abs().max() < 0.06 and (table.high - table.low).max() < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("inner", [None, 1_024])
def test_those_intervals_cover(inner, truth):
    table = pd.concat([upper_tail(ap.pce, seed, inner=inner) for seed in range(30)])
    assert ((table.low < truth) & (truth < table.high)).mean() >= 0.9
