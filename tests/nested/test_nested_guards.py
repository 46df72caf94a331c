"""Bad input, failed runs, awkward outputs, seeds, memory and saving."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import apportion as ap

POPULATION, NOISE = ap.Copula({"mu": stats.norm()}), ap.Copula({"z": stats.norm()})
SMALL = {"outer": 200, "inner": 100, "rng": 0}


def additive(x):
    return x["mu"] + x["z"]


def several(x):
    return {"$y_": additive(x), "tiny": 1e-12 * additive(x), "flat": 0 * x["z"] + 192.53, "wild": np.exp(6 * x["z"])}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inner": 1}, "`inner` must be a whole number, 2"),
        ({"outer": 10**9}, "at most 1,000,000"),
        ({"budget": 1_000}, "needs at least 20,000 model runs"),
        ({"percentiles": (0.05, 0.95)}, "look like fractions"),
        ({"percentiles": (5, 100)}, "between 0 and 100"),
        ({"targets": (3, 1)}, "low below high"),
        ({"targets": {"auc": (1, 3)}}, "auc"),
        ({"measurement": -1}, "standard deviation"),
        ({"measurement": lambda y: y}, r"called as \(y, x, z\)"),
        ({"failures": "ignore"}, '"stop" or "drop"'),
        ({"individual": POPULATION}, "`mu` is named twice"),
        ({"individual": lambda p: stats.norm(p["mu"])}, "must return a joint distribution"),
        ({"individual": lambda p: ap.Gaussian({"z": 0}, [[p["mu"]]])}, "given the population values mu = -"),
        ({"individual": lambda p: ap.Gaussian({"z" if p["mu"] > 0 else "w": 0}, [[1]])}, "another form"),
        ({"individual": pd.DataFrame({"z": [1, np.nan]})}, "`z` is missing in 1 rows"),
        ({"individual": "z"}, "cannot be a str"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, message):
    arguments = {"population": POPULATION, "individual": NOISE, "model": lambda x: x.sum(axis=1), **SMALL}
    with pytest.raises(ap.InputError, match=message):
        ap.nested(**arguments | changes)


@pytest.mark.parametrize("sizes", [{}, {"outer": 100}, {"inner": 7}])
def test_a_budget_is_nearly_spent_and_never_passed(sizes):
    counted = []
    ap.nested(POPULATION, NOISE, lambda x: counted.append(len(x)) or additive(x), budget=1e4, rng=0, **sizes)
    assert 9_500 < sum(counted) <= 10_000


def test_failures_stop_or_are_dropped_on_request():
    def model(x):
        return additive(x).where(x["z"] > 0)

    with pytest.raises(ap.FailedRunsError, match="`z` is below"):
        ap.nested(POPULATION, NOISE, model, **SMALL)
    result = ap.nested(POPULATION, NOISE, model, outer=4_000, inner=8, failures="drop", rng=0)
    assert result.to_frame().estimate[:2].tolist() == pytest.approx([1, 1 - 2 / np.pi], rel=0.07)
    assert result.given_success and result.failed_runs == pytest.approx(16_000, rel=0.03)
    with pytest.raises(ap.FailedRunsError, match="any of 20,000"):
        ap.nested(POPULATION, NOISE, lambda x: x["z"] * np.nan, failures="drop", **SMALL)


def test_constant_tiny_and_heavy_outputs_are_each_treated_alone(tmp_path):
    result = ap.nested(POPULATION, NOISE, several, targets={"tiny": (0, None)}, measurement={"$y_": 1}, **SMALL)
    assert result.outputs.status.tolist() == ["ok", "ok", "undefined", "withheld"]
    shares = result.to_frame().query("measure == 'share_uncertainty'").estimate.tolist()
    assert shares[0] == pytest.approx(shares[1]) and np.isnan(shares[2:]).all()
    wild = result.population.query("output == 'wild'").set_index("statistic").estimate
    assert np.isnan(wild["mean"]) and wild["p50"] == pytest.approx(1, abs=0.5)
    result.save(tmp_path)
    assert ap.load(tmp_path) == result
    assert "new observation" in (tmp_path / "report.html").read_text()


def test_many_outputs_are_summarised_and_drawn_as_a_series():
    result = ap.nested(POPULATION, NOISE, lambda x: np.outer(x["mu"], range(1, 9)) + x[["z"]].to_numpy(), **SMALL)
    assert "in y[0] to" in " ".join(str(result).split())
    assert len(result.plot().axes) == 2 and len(result.plot(["y[0]", "y[1]"]).axes) == 4


def test_a_percentile_that_the_sets_cannot_show_is_left_out():
    result = ap.nested(POPULATION, NOISE, additive, outer=100, inner=20, rng=0)
    assert result.population.set_index("statistic").estimate[["p5", "p50"]].isna().tolist() == [True, False]
    assert "100 or more" in result.notes[-1]


def test_the_seed_alone_decides_the_numbers():
    result = ap.nested(POPULATION, NOISE, additive, **SMALL)
    assert ap.nested(POPULATION, NOISE, ap.Model(additive, batch_size=777), **SMALL) == result
    assert ap.nested(POPULATION, NOISE, additive, **SMALL | {"rng": 1}) != result


def test_memory_does_not_grow_with_the_runs():
    peaks = []
    for outer in (500, 2_000):
        tracemalloc.start()
        ap.nested(POPULATION, NOISE, additive, outer=outer, inner=5_000, rng=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
