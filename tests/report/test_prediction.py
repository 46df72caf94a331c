"""What a result says in the outputs' own units."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import apportion as ap
from apportion.results.tabulate import tabulate

NORMALS = ap.Gaussian(mean={"a": 0, "b": 0}, cov=np.eye(2))
ROWS = np.random.default_rng(0).normal(size=(4_000, 2))


@pytest.mark.parametrize("method", [ap.shapley, ap.delta, ap.prcc, ap.pce, ap.efast, ap.two_matrix, ap.dgsm])
def test_every_method_gives_the_range_and_the_effects(method):
    result = method(NORMALS, lambda x: 100 + 4 * x["a"] + 3 * x["b"], budget=2_000, rng=0)
    (row,) = result.outputs.itertuples()
    error = 5 * 2.67 / np.sqrt(row.range_rows)  # of a normal's 2.5% quantile
    assert row.range_rows >= 100
    assert [row.range_low, row.median, row.range_high] == pytest.approx([90.2, 100, 109.8], abs=3 * error)
    curve = result.details["effects"].query("input == 'a'")
    assert (100 + 4 * curve["x"]).between(curve["low"], curve["high"]).mean() > 0.8
    assert (curve["high"] - curve["low"]).median() < 5


def test_the_range_from_an_emulator_holds_a_stochastic_model_s_noise():
    rng = np.random.default_rng(0)
    result = ap.shapley(NORMALS, lambda x: 3 * x["a"] + 4 * rng.normal(size=len(x)), budget=80, rng=0)
    (row,) = result.outputs.itertuples()
    assert result.emulator is not None
    # Without the noise it would be 11.8 wide. An SD from 80 runs has a standard error of 8%.
    assert row.range_high - row.range_low == pytest.approx(2 * 1.96 * 5, rel=0.24)


def shares(outputs):
    return {"shapley": np.full((3, len(outputs), 2), 0.5)}


def test_the_range_follows_the_weights_and_needs_enough_rows():
    def summary(count, weights=None):
        runs = {"values": ROWS[:count, :1], "weights": weights}
        return tabulate(shares("y"), inputs=["a", "b"], outputs=["y"], **runs).outputs.iloc[0]

    tilted = summary(4_000, np.exp(0.5 * ROWS[:, 0]))
    assert [tilted["quartile_low"], tilted["range_high"]] == pytest.approx(stats.norm(0.5).ppf([0.25, 0.975]), abs=0.2)
    assert np.isnan(summary(30)["range_high"])


def test_scalars_keep_their_effects_among_a_thousand_elements():
    outputs = [f"c[{t}]" for t in range(1_000)]
    outputs[500:500] = scalars = [f"peak_{a}{b}" for a in "abcdef" for b in "uvwxyz"]
    rows = ROWS[:200]
    values = rows[:, :1] + np.arange(len(outputs))
    result = tabulate(shares(outputs), inputs=["a", "b"], outputs=outputs, rows=rows, values=values)
    recorded = set(result.details["effects"]["output"])
    assert recorded > {*scalars, "c[0]", "c[999]"}
    assert len(recorded) < 300


def heavy(x):
    return pd.DataFrame({"positive": np.exp(4 * x["a"]), "signed": np.sinh(5 * x["a"]), "rare": 1.0 * (x["b"] > 2.9)})


@pytest.mark.parametrize("method", [ap.shapley, ap.optimal_transport, ap.pce, ap.two_matrix])
def test_only_a_positive_output_is_told_to_take_its_logarithm(method):
    reasons = method(NORMALS, heavy, budget=2_000, rng=0).outputs.set_index("output")["reason"]
    assert "logarithm" in reasons["positive"]
    assert "asinh" in reasons["signed"]
    assert "logarithm" not in reasons["signed"] + reasons["rare"]
