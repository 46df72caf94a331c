"""The value of information from the command line and from a study file."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import apportion as ap

CODE = """
def outcomes(x):
    return {"cost_old": 0 * x.p, "cost_new": 0 * x.p + 30, "qaly_old": 0 * x.p, "qaly_new": x.p}

def trial(x, rng):
    return rng.binomial(20, x.p)
"""
STUDY = """
method = "value_of_information"
model = "decision.py:outcomes"
budget = 100
wtp_threshold = 100
willingness_to_pay = "0:200:50"
population = 5000
sets = { others = ["q", "r"] }
studies = { trial = "decision.py:trial" }
simulations = 20000

[inputs]
counts = { p = 3, q = 2, r = 5 }
"""
EVPI = 100 * stats.beta(3, 7).expect(lambda p: p - 0.3, lb=0.3)


@pytest.fixture(autouse=True)
def code(folder, monkeypatch):
    (folder / "decision.py").write_text(CODE)
    monkeypatch.setattr(ap.ValueOfInformation, "exhibits", lambda *_: ())


def test_a_study_file(cli, folder):
    (folder / "study.toml").write_text(STUDY)
    done = cli("run study.toml --out out")
    assert done.status == 0, done.err
    result = ap.load("out")
    assert result.people == 5_000 and result.values.willingness_to_pay.unique().tolist() == [0, 50, 100, 150, 200]
    assert result.rows("evppi").estimate[["p", "others"]].tolist() == pytest.approx([EVPI, EVPI], rel=0.005)
    assert 0.7 * EVPI < result.rows("evsi").estimate["trial"] < 0.9 * EVPI  # about the root of 20 / 30


def test_a_table_of_runs(cli, folder):
    x = pd.DataFrame(np.random.default_rng(0).dirichlet([3, 2, 5], 1_000)[:, :2], columns=["p", "q"])
    x.assign(c1=0, c2=30, e1=0, e2=x.p).to_csv("psa.csv", index=False)
    done = cli(
        "analyze psa.csv --method value_of_information --outputs c?,e? --costs c? --effects e? --wtp-threshold 100 "
        "--willingness-to-pay 50,150 --set both=p,q --simulate trial=decision.py:trial --population 10 --years 2 "
        "--discount 0.25 --out out"
    )
    assert done.status == 0, done.err
    result, gains = ap.load("out"), 100 * x.p - 30
    assert result.rows("evpi").estimate.item() == pytest.approx(gains.clip(0).mean() - max(gains.mean(), 0))
    assert result.people == 18 and result.sets == {"both": ("p", "q")} and "trial" in done.out


@pytest.mark.parametrize("amounts", ["20,000", "0:100", "0:100:0", "100:0:10", "0:1e9:1", "a"])
def test_unclear_amounts_are_refused(cli, amounts):
    done = cli(f"analyze draws.csv --method value_of_information --outputs a --willingness-to-pay {amounts} --out out")
    assert done.status == 2 and "0:50000:1000" in done.err
