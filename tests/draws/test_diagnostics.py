import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from apportion.draws import as_draws


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def chains_of(values, lengths):
    return as_draws({"chain": np.repeat(np.arange(len(lengths)) + 1, lengths), "a": values})


def test_table_matches_arviz():
    cube = np.exp(lfilter([1], [1, -0.7], noise(4, 500, 2), axis=1)).round(1)
    table = as_draws(cube).diagnostics.table
    assert table["ess"].to_numpy() == pytest.approx(array_stats.ess(cube, chain_axis=0, draw_axis=1))
    assert table["rhat"].to_numpy() == pytest.approx(array_stats.rhat(cube, chain_axis=0, draw_axis=1))


@pytest.mark.parametrize("lengths", [[25_000] * 4, [60_000, 30_000, 9_997, 3], [100_000]])
def test_ess_of_an_autoregression(lengths):
    # With lag-one correlation r, the variance of the mean is (1 + r) / (1 - r) times that of independent draws.
    diagnostics = chains_of(lfilter([1], [1, -0.8], noise(100_000)), lengths).diagnostics
    assert diagnostics.ess == pytest.approx(100_000 / 9, rel=0.12)
    assert diagnostics.disagreeing == ()


def test_shuffled_repeats_are_worth_only_the_distinct_rows():
    diagnostics = as_draws(np.random.default_rng(1).permutation(np.repeat(noise(200, 2), 10, axis=0))).diagnostics
    assert diagnostics.ess == diagnostics.distinct == 200


def test_weights_lower_the_ess():
    # Exponential weights double the variance of a mean.
    draws = as_draws({"a": noise(20_000), "w": np.random.default_rng(1).exponential(size=20_000)}, weights="w")
    assert draws.diagnostics.ess == pytest.approx(10_000, rel=0.1)


@pytest.mark.parametrize(("shift", "scale"), [(2, 1), (0, 8), (0, 0)])
def test_the_stray_chain_is_named(shift, scale):
    values = noise(2_000)
    values[1_000:1_400] = shift + scale * values[1_000:1_400]
    diagnostics = chains_of(values, [500, 500, 400, 600]).diagnostics
    assert diagnostics.disagreeing == ("a",)
    assert "Chain 3 stands apart" in diagnostics.notes[1]


def test_no_chain_is_blamed_for_two_camps():
    diagnostics = chains_of(noise(2_000) + np.repeat([0, 3], 1_000), [500] * 4).diagnostics
    assert "No single chain" in diagnostics.notes[1]


def test_a_sorted_table_is_told_from_a_stuck_chain():
    diagnostics = as_draws(pd.DataFrame(noise(1_000, 2), columns=["a", "b"]).sort_values("b")).diagnostics
    assert diagnostics.ess < 10
    assert diagnostics.disagreeing == ()
    assert "sorted by `b`" in diagnostics.notes[-1]


def test_constant_columns_do_not_count():
    diagnostics = as_draws({"a": noise(1_000), "k": np.ones(1_000)}).diagnostics
    assert diagnostics.ess > 800
    assert diagnostics.table.loc["k"].isna().all()


@pytest.mark.parametrize(
    ("values", "lengths", "disagreeing"),
    [([1], [1], ()), ([1, 3, 2], [1, 1, 1], ()), ([4] * 20, [10, 10], ()), ([1] * 10 + [2] * 10, [10, 10], ("a",))],
)
def test_degenerate_draws(values, lengths, disagreeing):
    diagnostics = chains_of(values, lengths).diagnostics
    assert 1 <= diagnostics.ess <= diagnostics.distinct
    assert diagnostics.disagreeing == disagreeing


def test_reading_imports_neither_arviz_nor_xarray():
    code = "import sys, apportion.readers; print({'arviz_stats', 'xarray', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
