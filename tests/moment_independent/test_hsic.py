"""HSIC against its closed form for normal columns, and against OpenTURNS on shared rows."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import apportion as ap
from apportion.cli import main

NORMAL = ap.Gaussian(dict.fromkeys("abc", 0), [[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]])


def exact(correlation):
    """For two normal columns, from the Gaussian integrals of the three terms."""

    def criterion(r):
        return (9 - 4 * r**2) ** -0.5 - 2 * (9 - r**2) ** -0.5 + 1 / 3

    return criterion(np.asarray(correlation)) / criterion(1)


TRUTH = exact([1.6 / 3.2**0.5, 1.6 / 3.2**0.5, 0])


def model(x):
    return x["a"] + x["b"]


def chain(seed, memory, size=2_000):
    rows = NORMAL.sample(size + 200, rng=seed)
    values = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rows, axis=0)[200:]
    return pd.DataFrame(values, columns=rows.columns)


def test_normal_inputs_have_their_exact_index():
    result = ap.hsic(NORMAL, model, rng=0)
    table = result.to_frame()
    assert ((table.low <= TRUTH) & (table.high >= TRUTH)).all()
    assert (table.high - table.low).max() < 0.04
    assert result.details["tests"].dependent.tolist() == [True, True, False]


def test_it_agrees_with_openturns_on_shared_rows():
    """The figures are those of `HSICEstimatorGlobalSensitivity` in OpenTURNS 1.28, with its V and U statistics."""
    x = pd.DataFrame(np.random.RandomState(0).uniform(-np.pi, np.pi, (1_000, 4)), columns=list("abcd"))
    result = ap.hsic(x, outputs=np.sin(x.a) * (1 + 0.1 * x.c**4) + 7 * np.sin(x.b) ** 2, rng=0)
    plain, table = result.details["uncorrected"].estimate, result.to_frame()
    assert plain.tolist() == pytest.approx([0.16708199, 0.00686856, 0.03154822, 0.00223513], abs=1e-6)
    assert table.estimate.tolist() == pytest.approx([0.165457, 0.004692, 0.029141, 0.000093], abs=1e-3)
    assert result.details["tests"].p_value.tolist() == pytest.approx([0, 0.0084, 0, 0.39], abs=0.03)


def test_weights_count_as_repeats():
    x = NORMAL.sample(4_000, rng=1) * 1.5
    density = stats.multivariate_normal(cov=NORMAL.cov).pdf
    draws = ap.as_draws(x.assign(w=density(x) / density(x / 1.5)), weights="w")
    table = ap.hsic(draws, model, rng=0).to_frame()
    assert (abs(table.estimate - TRUTH) <= table.high - table.low).all()  # four standard errors
    assert (table.high - table.low).max() < 0.05


def test_labels_heavy_tails_and_constants():
    inputs = ap.Copula({"site": ap.Categorical({"x": 0.5, "y": 0.3, "z": 0.2}), "t": stats.cauchy(), "u": stats.norm()})
    result = ap.hsic(inputs, lambda x: {"y": x.t + 5 * (x.site == "y"), "flat": 0 * x.u}, budget=2_000, rng=0)
    assert result.details["tests"].dependent.tolist() == [True, True, False, False, False, False]
    assert result.outputs.status.tolist() == ["ok", "undefined"]
    assert any("ranks were used" in note for note in result.notes)


def test_every_route_gives_the_same_numbers(tmp_path):
    draws = NORMAL.sample(600, rng=0)
    expected = ap.hsic(draws, model, rng=0)
    method = partial(ap.hsic, draws)
    standing = ap.design(method, tmp_path / "plan", rng=0)
    while standing.result is None:
        runs = standing.runs
        standing = ap.collect(tmp_path / "plan", runs[["run_id"]].assign(y=model(runs)), method=method)
    pd.testing.assert_frame_equal(standing.result.to_frame(), expected.to_frame())

    draws.assign(y=model).to_csv(tmp_path / "draws.csv", index=False)
    (tmp_path / "study.toml").write_text('method = "hsic"\noutputs = "y"\ninputs = "draws.csv"')
    analyze = ["analyze", str(tmp_path / "draws.csv"), "--outputs", "y", "--method", "hsic"]
    for number, words in enumerate([["run", str(tmp_path / "study.toml")], analyze]):
        assert main([*words, "--out", str(tmp_path / str(number)), "--quiet"]) == 0
        pd.testing.assert_frame_equal(ap.load(tmp_path / str(number)).to_frame(), expected.to_frame())
    page = (tmp_path / "1" / "report.html").read_text(encoding="utf-8")
    assert "by HSIC" in page and "dependence measures" in page
    subprocess.run([sys.executable, "-c", f"import apportion; apportion.load({str(tmp_path / '1')!r})"], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("memory", [0, 0.8])
def test_coverage_and_false_positives(memory):
    results = [ap.hsic(x := chain(seed, memory), outputs=model(x), rng=seed) for seed in range(300)]
    covered = np.mean(
        [(table.low <= TRUTH) & (table.high >= TRUTH) for table in map(ap.Result.to_frame, results)], axis=0
    )
    flagged = np.mean([result.details["tests"].dependent[2] for result in results])
    assert covered.min() > 0.95 - 3 * (0.05 * 0.95 / 300) ** 0.5
    assert abs(flagged - 0.05) < 3 * (0.05 * 0.95 / 300) ** 0.5
