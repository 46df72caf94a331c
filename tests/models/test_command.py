"""A program as a model."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import apportion as ap

ROWS = pd.DataFrame(np.random.default_rng(0).random((12, 2)) * [1e-9, 1e9], columns=["a", "b"])
PYTHON = [sys.executable, "-S", "-E"]
HEAD = "import csv, os, subprocess, sys, time\nrows = list(csv.DictReader(sys.stdin))\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_script(body, rows=ROWS, errors="raise", **options):
    Path("sim.py").write_text(HEAD + body)
    with ap.command([*PYTHON, "sim.py"], batch_size=100, **options).running() as run:
        return run(rows, errors=errors)


def test_numbers_go_and_come_back_exactly_in_any_order_with_failures():
    outputs = run_script(
        "print('run_id,a,ratio')\n"
        "for r in rows[::-1]: print(r['run_id'], r['a'], 'NA' if r['run_id'] == '2' else float(r['a']) / float(r['b']),"
        " sep=',')"
    )
    np.testing.assert_array_equal(outputs, (ROWS["a"] / ROWS["b"]).mask(ROWS.index == 1).to_frame())
    assert list(outputs) == ["ratio"]


def test_paths_in_braces_and_a_folder_to_run_in(tmp_path):
    (tmp_path / "my code").mkdir()
    (tmp_path / "my code" / "sim.py").write_text(
        "import csv, sys\nprint('chatter')\nrows = csv.DictReader(open(sys.argv[1]))\n"
        'open(sys.argv[2][6:], \'w\').write(\'"","y"\' + \'\'.join(f\'\\n"{r["run_id"]}",{r["b"]}\' for r in rows))'
    )
    with ap.command([*PYTHON, "sim.py", "{inputs}", "--out={outputs}"], folder="my code").running() as run:
        assert list(run(ROWS)["y"]) == list(ROWS["b"])


def test_names_and_labels_never_reach_a_shell():
    hostile = "$(touch made); `touch made` {outputs}"
    rows = pd.DataFrame({hostile: [hostile, "plain"]})
    outputs = run_script(f"print('y')\nfor r in rows: print(len(r[{hostile!r}]))", rows)
    assert list(outputs["y"]) == [len(hostile), 5]
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("sys.exit('no licence \\x1b[2J')", r"ended with status 1.\nIt printed:\n    no licence  \[2J"),
        ("", "wrote no results"),
        ("print('y\\n1.5\\n2.5')", "gave 2 rows for 12 runs"),
        ("for r in rows: print(r['a'])", "no header"),
        ("print('run_id,y')\nfor r in rows: print('1,1.5')", "each run once"),
        ("print('y')\nfor r in rows: print('stiff')", "stiff"),
        ("print('b,y')\nfor r in rows[::-1]: print(r['b'] + ',1.5')", "moved apart"),
        ("print('a,b')\nfor r in rows: print(r['a'] + ',' + r['b'])", "no outputs"),
    ],
)
def test_a_program_that_goes_wrong(body, message):
    with pytest.raises(ap.ModelError, match=message):
        run_script(body)


@pytest.mark.skipif(os.name != "posix", reason="process groups")
def test_the_time_limit_ends_the_program_and_its_children():
    body = "child = subprocess.Popen(['sleep', '60'])\nopen('pid', 'w').write(str(child.pid))\ntime.sleep(60)"
    with pytest.raises(ap.ModelError, match="stopped after 2 s on a batch of 12 runs"):
        run_script(body, timeout=2)

    def alive():
        try:
            return psutil.Process(int(Path("pid").read_text())).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert any(not alive() or time.sleep(0.1) for _ in range(100))


@pytest.mark.parametrize(
    ("changed", "reused"), [("plots.py", 12), ("sim.py", 0), ("helpers.py", 0), ("constants.py", 0), ("dose", 0)]
)
def test_stored_runs_last_until_the_script_a_helper_or_a_declared_file_changes(changed, reused):
    files = {"sim.py": f"{HEAD}import helpers\nprint('y')\nfor r in rows: print(r['a'])", "dose": "1"}
    files |= {"helpers.py": "import constants", "constants.py": "", "plots.py": ""}
    for timeout in (None, 60):
        for name, text in files.items():
            Path(name).write_text(text + "\n" * (name == changed and timeout is not None))
            os.utime(name, (1e9, 1e9))
        model = ap.command([*PYTHON, "sim.py"], depends_on=["dose"], store="runs", timeout=timeout, batch_size=100)
        with model.running() as run:
            run(ROWS)
    assert run.reused == reused


def test_an_edit_to_a_script_that_the_program_sources_from_elsewhere_is_seen():
    Path("lib").mkdir()
    Path("sim.py").write_text(
        f"{HEAD}exec(open('lib/k.py').read())\nprint('y')\nfor r in rows: print(k * float(r['a']))"
    )
    for k in (2, 3):
        Path("lib/k.py").write_text(f"k = {k}")
        with ap.command([*PYTHON, "sim.py"], store="runs", batch_size=100).running() as run:
            assert list(run(ROWS)["y"]) == pytest.approx(list(k * ROWS["a"]))


@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        ("", {}, "empty"),
        ("sim 'open", {}, "quotation marks"),
        ("sim {inputs} > {outputs}", {}, "not run by a shell"),
        ("sim", {"timeout": 0}, "above 0"),
        ("sim", {"depends_on": ["absent"]}, "no such file"),
        ("no-such-program", {}, "there is no no-such-program"),
    ],
)
def test_bad_commands(words, options, message):
    with pytest.raises(ap.InputError, match=message), ap.command(words, **options).running() as run:
        run(ROWS)
