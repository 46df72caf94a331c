"""Events from the command line, a study file and a design."""

import numpy as np
import pandas as pd
import pytest

from apportion.methods.variance.events import estimation

STUDY = """
method = "shapley"
budget = 30
model = "model.py:f"
below = { y = "10%" }

[inputs]
kind = "gaussian"
mean = { a = 0, b = 0 }
cov = [[1, 0], [0, 1]]
"""


@pytest.fixture(autouse=True)
def coarse(monkeypatch):
    monkeypatch.setattr(estimation, "_WORK", 1e8)


def probability(folder):
    return pd.read_csv(folder / "out" / "indices.csv").query("measure == 'probability'").estimate.item()


def test_a_study_file_states_a_quantile(cli, folder):
    (folder / "study.toml").write_text(STUDY)
    done = cli("run study.toml --out out")
    assert done.status == 0, done.err
    assert probability(folder) == pytest.approx(0.1, abs=0.002) and "its 10% quantile" in " ".join(done.out.split())


def test_a_design_is_collected_in_rounds(cli, folder):
    done = cli("design draws.csv --below=-1.5 --budget 30 --out design")
    for _ in range(10):
        runs = pd.read_csv(folder / "design" / "runs.csv")
        runs[["run_id"]].assign(y=runs.a).to_csv(folder / "results.csv", index=False)
        if (done := cli("collect design results.csv --out out")).status != 4:
            break
    assert done.status == 0, done.err
    assert probability(folder) == pytest.approx(np.mean(pd.read_csv(folder / "draws.csv").a < -1.5), abs=0.001)


@pytest.mark.parametrize(
    ("options", "message"),
    [("--above high", "expected a level"), ("--above 1 --above 2", "once"), ("--above z=1", "names `z`")],
)
def test_a_bad_level_is_named(cli, options, message):
    done = cli(f"analyze draws.csv --inputs b,c --outputs a {options} --out out")
    assert done.status == 2 and message in done.err
