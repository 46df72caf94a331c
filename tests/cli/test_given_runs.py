"""`--runs`, and `runs` in a study file."""

import numpy as np
import pandas as pd
import pytest

import apportion as ap

SHARES = [0.595, 0.405, 0]  # of a, where corr(a, b) = 0.9


@pytest.fixture
def runs(folder):
    table = pd.DataFrame(np.random.default_rng(1).normal(0, 1.5, (20, 3)), columns=["c", "b", "a"])
    table = table.assign(run=range(20), y=table["a"])
    table.to_csv("runs.csv", index=False, sep=";", decimal=",")
    return table


def shares():
    return ap.load("out").to_frame().query("measure == 'shapley'")["estimate"].tolist()


def test_runs_beside_draws(cli, runs):
    done = cli("analyze draws.csv --method shapley --runs runs.csv --outputs y --out out")
    assert done.status == 0, done.err
    assert shares() == pytest.approx(SHARES, abs=0.03)


def test_a_missing_input_is_named(cli, runs):
    runs.rename(columns={"b": "B"}).to_csv("runs.csv", index=False)
    done = cli("analyze draws.csv --runs runs.csv --out out")
    assert done.status == 2
    assert "lack" in done.err
    assert "B" in done.err


def test_design_adds_to_runs(cli, runs):
    assert cli("design draws.csv --runs runs.csv --budget 6 --out plan").status == 0
    assert len(pd.read_csv("plan/runs.csv")) == 6


def test_study_file_with_a_failed_run(cli, runs, folder):
    runs.assign(y=runs["y"].mask(runs["run"] == 4)).to_csv("runs.csv", index=False)
    (folder / "study.toml").write_text(
        'method = "shapley"\ninputs = "draws.csv"\nruns = "runs.csv"\nfailures = "drop"\n'
    )
    done = cli("run study.toml --out out")
    assert done.status == 0, done.err
    assert shares() == pytest.approx(SHARES, abs=0.03)
    assert ap.load("out").failed_runs == 1
