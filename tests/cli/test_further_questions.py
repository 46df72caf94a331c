"""Sets, fixing, proportional shares, interactions and uncertain correlations, from the command line."""

import pandas as pd
import pytest

import apportion as ap

STATED = """
model = "model.py:f"
budget = 400
[inputs]
kind = "gaussian"
mean = { a = 0, b = 0, c = 0 }
cov = [[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]]
"""


def estimates(folder, measure):
    table = pd.read_csv(folder / "indices.csv")
    return table[table.measure == measure].set_index("input").estimate.to_dict()


def finish(cli, folder, options=""):
    while (folder / "design" / "runs.csv").exists() and len(runs := pd.read_csv(folder / "design" / "runs.csv")):
        runs[["run_id"]].assign(y=runs.a).to_csv(folder / "results.csv", index=False)
        if (done := cli(f"collect design results.csv --out out {options}")).status != 4:
            assert done.status == 0, done.err
            return


def test_analyze_takes_sets_and_a_loss(cli, folder):
    done = cli("analyze draws.csv --model model.py:f --method proportional --set s=b,c --fixing-loss 0.01 --out out")
    assert done.status == 0 and "Holding b and c" in done.out
    assert estimates(folder / "out", "proportional") == pytest.approx({"a": 1, "b": 0, "c": 0}, abs=1e-3)
    assert estimates(folder / "out", "first_full")["s"] == pytest.approx(0.81, abs=0.03)


def test_a_finished_design_answers_for_a_new_set(cli, folder):
    (folder / "study.toml").write_text(f'method = "interactions"{STATED}')
    assert cli("design study.toml --out design").status == 0
    finish(cli, folder)
    assert list(estimates(folder / "out", "nonadditive").values()) == pytest.approx([0], abs=1e-6)
    assert cli("collect design --set s=b,c --out again").status == 0
    assert estimates(folder / "again", "first_full")["s"] == pytest.approx(0.81, abs=0.005)
    assert ap.load(folder / "again").runs == ap.load(folder / "out").runs


def test_uncertain_correlations_run_here_or_elsewhere(cli, folder):
    top = 'method = "uncertain_correlations"\nranges = [["a", "b", 0.5, 0.95]]\nmeasures = ["first_full"]'
    (folder / "study.toml").write_text(top + STATED)
    assert cli("run study.toml --out here").status == cli("design study.toml --out design").status == 0
    finish(cli, folder, "--study study.toml")
    for out in ("here", "out"):
        row = pd.read_csv(folder / out / "indices.csv").set_index("input").loc["b"]
        assert [row.least, row.most] == pytest.approx([0.25, 0.9025], abs=0.005)
