"""`apportion analyze` from end to end."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

ANALYZE = "analyze draws.csv --model model.py:f --budget 4000 --sampler gaussian-copula"
SHAPLEY = {"a": 0.595, "b": 0.405, "c": 0}  # for Y = a with corr(a, b) = 0.9


def shapley(folder):
    table = pd.read_csv(folder / "indices.csv")
    return table[table["measure"] == "shapley"].set_index("input")["estimate"].to_dict()


def test_the_main_job(cli, folder):
    status, out, err = cli("analyze draws.csv --model model.py:f --out deep/out")
    assert (status, err) == (0, "")
    assert "Shapley" in out
    assert (folder / "deep/out/result.json").exists()
    assert shapley(folder / "deep/out") == pytest.approx(SHAPLEY, abs=0.04)


def test_only_the_seed_changes_the_numbers(cli, folder):
    (folder / "rows.py").write_text(
        "import apportion as ap\ndef f(row): return row['a']\nwrapped = ap.Model(lambda x: x[:, 0], takes='array')\n"
    )
    options = ["", "--seed 0 --model rows.py:f --takes row --workers 2", "--model rows.py:wrapped", "--seed 1"]
    for number, option in enumerate(options):
        assert cli(f"{ANALYZE} {option} --quiet --out {number}") == (0, "", "")
    default, rows, wrapped, reseeded = (shapley(folder / str(number)) for number in range(4))
    assert default == rows == wrapped != reseeded


def test_burn_in_and_a_log_density_reach_the_analysis(cli, folder):
    (folder / "density.py").write_text(
        "def log_p(x):\n"
        "    open('asked', 'w').close()\n"
        "    return -(x.a**2 - 1.8 * x.a * x.b + x.b**2) / 0.38 - x.c**2 / 2\n"
    )
    status, out, _ = cli(f"{ANALYZE} --burn-in 500 --log-density density.py:log_p --out out")
    assert (status, (folder / "asked").exists()) == (0, True)
    assert "1,500 draws" in out
    assert shapley(folder / "out") == pytest.approx(SHAPLEY, abs=0.04)


def test_groups(cli, folder):
    assert cli(f"{ANALYZE} --group pair=a,b --out out").status == 0
    assert shapley(folder / "out") == pytest.approx({"pair": 1, "c": 0}, abs=0.04)


def test_outputs_from_the_same_file_stay_with_their_rows(cli, folder):
    table = pd.read_csv("draws.csv")
    table.assign(deviance=table["a"], draw=np.random.default_rng(1).permutation(len(table))).to_csv(
        "draws.csv", index=False
    )
    assert cli("analyze draws.csv --outputs deviance --out out").status == 0
    assert shapley(folder / "out") == pytest.approx(SHAPLEY, abs=0.06)


def test_a_constraint_holds_for_every_run(cli, folder):
    table = pd.read_csv("draws.csv")
    table[table["a"] + table["c"] < 3].to_csv("draws.csv", index=False)
    (folder / "model.py").write_text(
        "def allowed(x): return x['a'] + x['c'] < 3\n"
        "def f(x):\n"
        "    if not allowed(x).all(): open('violated', 'w').close()\n"
        "    return x['a']\n"
    )
    assert cli(f"{ANALYZE} --constraint model.py:allowed --out out").status == 0
    assert not (folder / "violated").exists()


def test_failed_runs_stop_the_analysis_unless_dropped(cli, folder):
    (folder / "model.py").write_text("def f(x): return x['a'].where(x['c'] < 2)\n")
    status, _, err = cli(f"{ANALYZE} --out out")
    assert status == 2
    assert "fail" in err
    assert cli(f"{ANALYZE} --drop-failed --out out").status == 0


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("return x['z']", 2, "The columns are a, b and c"),
        ("return x['a'][1:]", 2, "one row per run"),
        ("raise KeyboardInterrupt", 130, "interrupted"),
    ],
)
def test_a_model_that_goes_wrong(cli, folder, body, status, message):
    (folder / "model.py").write_text(f"def f(x): {body}\n")
    finished = cli(f"{ANALYZE} --out out")
    assert finished.status == status
    assert message in finished.err


def test_a_withheld_output_gives_status_3_and_numbers_only_on_request(cli, folder):
    # A Gaussian copula cannot follow a parabola, and the model measures the distance from it.
    a, noise = np.random.default_rng(0).standard_normal((2, 2_000))
    pd.DataFrame({"a": a, "b": a**2 + 0.05 * noise}).to_csv("draws.csv", index=False)
    (folder / "model.py").write_text("def f(x): return x['b'] - x['a'] ** 2\n")
    status, out, err = cli(f"{ANALYZE} --quiet --out hidden")
    assert (status, out) == (3, "")
    assert "withheld" in err
    assert np.isnan(shapley(folder / "hidden")["a"])
    assert cli(f"{ANALYZE} --show-withheld --out shown").status == 3
    assert np.isfinite(shapley(folder / "shown")["a"])


def test_a_closed_pipe_and_an_ascii_terminal_lose_nothing(folder):
    pd.read_csv("draws.csv").rename(columns={"b": "β"}).to_csv("draws.csv", index=False)
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "apportion", *ANALYZE.split(), "--out", "out"],
        stdout=writer,
        stderr=subprocess.PIPE,
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
    assert "β" in shapley(folder / "out")
    assert {"indices.png", "report.html", "result.json"} <= {path.name for path in (folder / "out").iterdir()}
