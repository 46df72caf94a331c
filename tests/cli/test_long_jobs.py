"""The commands for models that are slow, or that run elsewhere."""

import math
import os
import shlex
import signal
import subprocess
import sys

import pandas as pd
import pytest

import apportion as ap
from apportion.cli import main

ANALYZE = "analyze draws.csv --budget 1000"

SIMULATOR = """
import csv, sys
with open(sys.argv[1]) as runs, open(sys.argv[2], "w") as results:
    results.write("run_id,y,seconds\\n")
    results.writelines(f"{run['run_id']},{run['a']},0.1\\n" for run in csv.DictReader(runs))
"""


def simulate(runs, results):
    runs = pd.read_csv(runs)
    runs[["run_id"]].assign(y=runs["a"]).to_csv(results, index=False)


def test_a_command_gives_the_numbers_of_the_same_function(cli, folder):
    (folder / "sim.py").write_text(SIMULATOR)
    command = f"{shlex.quote(sys.executable)} -S sim.py {{inputs}} {{outputs}}"
    options = "--outputs y --timeout 60 --batch-size 400 --no-store --quiet --out program"
    assert main([*ANALYZE.split(), "--command", command, *options.split()]) == 0
    assert cli(f"{ANALYZE} --model model.py:f --out function").status == 0
    assert (folder / "program/indices.csv").read_text() == (folder / "function/indices.csv").read_text()
    assert not (folder / "program/runs").exists()
    assert set(ap.load("function").files) == {"draws.csv", str(folder / "model.py")}


@pytest.mark.skipif(os.name != "posix", reason="signals")
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGTERM", 130)])
def test_by_default_a_killed_analysis_goes_on_where_it_stopped(cli, folder, name, status):
    (folder / "model.py").write_text(
        "import os\n"
        "def f(x):\n"
        "    print('rows', len(x), flush=True)\n"
        "    if len(x) < 100 and len(x) > 4 and os.path.exists('doomed'):\n"
        f"        os.kill(os.getpid(), {getattr(signal, name)})\n"
        "    return x['a']\n"
    )
    command = f"{ANALYZE} --model model.py:f --batch-size 120 --out out"
    (folder / "doomed").touch()
    killed = subprocess.run([sys.executable, "-m", "apportion", *command.split()], capture_output=True, text=True)
    assert killed.returncode == status
    assert "Traceback" not in killed.stderr
    (folder / "doomed").unlink()
    resumed = cli(command)
    before, after = (
        [int(line.split()[1]) for line in text.splitlines() if line.startswith("rows")]
        for text in (killed.stdout, resumed.out)
    )
    assert f"Took {sum(before[:-1]):,} runs" in resumed.err
    spot_check, *new = after
    assert spot_check == math.ceil(sum(before[:-1]) ** 0.5)
    assert sum(before[:-1]) + sum(new) == ap.load("out").runs


def test_design_and_collect(cli, folder):
    status, out, _ = cli("design draws.csv --budget 900 --shards 2 --group pair=a,b --out plan")
    assert status == 0
    assert "apportion collect plan results.csv" in out
    assert list(pd.read_csv("plan/runs.csv")) == ["run_id", "a", "b", "c"]

    simulate("plan/shards/runs-2.csv", "second.csv")
    (folder / "unfinished.csv").touch()
    status, _, err = cli("collect plan second.csv unfinished.csv --out out")
    assert status == 4
    assert f"Still to come, {len(pd.read_csv('plan/shards/runs-1.csv'))} runs" in err
    assert not (folder / "out/indices.csv").exists()

    simulate("plan/retry.csv", "first.csv")
    assert cli("collect plan first.csv second.csv --out out").status == 4
    simulate("plan/runs.csv", "check.csv")
    assert cli("collect plan check.csv --out out").status == 0
    assert ap.load("out").influential() == ["pair"]
    assert (folder / "out/report.html").exists()


def test_collect_needs_the_designs_constraint_again(cli, folder):
    (folder / "model.py").write_text("def allowed(x): return x['a'] < 9\n")
    assert "--constraint model.py:allowed" in cli("design draws.csv --constraint model.py:allowed --out plan").out
    assert "planned with a `constraint`" in cli("collect plan --out out").err
    assert cli("collect plan --constraint model.py:allowed --out out").status == 4


def test_a_fault_of_our_own_shows_no_traceback(cli, monkeypatch):
    monkeypatch.setattr("apportion.cli.commands.read_inputs", lambda arguments: 1 / 0)
    status, _, err = cli(f"{ANALYZE} --model model.py:f --out out")
    assert status == 1
    assert "internal error: ZeroDivisionError" in err
