"""The bundled example, from the checkout and once installed."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from apportion.examples import copy_example
from apportion.examples.oral_dose.make_draws import make_draws

CHECKOUT = Path(__file__).parents[2]


def test_the_example_prints_a_command_that_repeats_it(cli, folder):
    status, out, _ = cli("example oral-dose --out out")
    assert status == 0
    first = pd.read_csv("out/indices.csv")
    shapley = first[first["measure"] == "shapley"].pivot(index="input", columns="output", values="estimate")
    assert shapley.idxmax().to_dict() == {"auc": "cl", "peak": "v", "time_to_peak": "ka"}

    (folder / "out/indices.csv").unlink()
    command = next(line for line in out.splitlines() if "apportion analyze" in line)
    assert cli(" ".join(shlex.split(command, posix=os.name != "nt")[1:])).status == 0
    pd.testing.assert_frame_equal(pd.read_csv("out/indices.csv"), first)


def test_the_example_never_overwrites_a_different_file(cli, folder):
    (folder / "draws.csv").unlink()
    mine = (folder / "model.py").read_text()
    status, _, err = cli("example oral-dose --out .")
    assert status == 2
    assert "model.py exists and differs" in err
    assert (folder / "model.py").read_text() == mine
    assert not (folder / "draws.csv").exists()


def test_the_script_makes_the_shipped_draws_and_copying_can_be_repeated(tmp_path):
    for _ in range(2):
        draws, _ = copy_example("oral-dose", tmp_path)
    pd.testing.assert_frame_equal(pd.read_csv(draws), make_draws(), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_example(tmp_path, source):
    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", CHECKOUT)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    else:
        requirement = f"git+{CHECKOUT.as_uri()}"
    run(sys.executable, "-m", "venv", "fresh")
    programs = tmp_path / "fresh" / ("Scripts" if os.name == "nt" else "bin")
    run(shutil.which("python", path=programs), "-m", "pip", "install", requirement)
    run(shutil.which("apportion", path=programs), "example", "oral-dose", "--out", "out")
    assert pd.read_csv(tmp_path / "out/indices.csv")["estimate"].notna().any()
