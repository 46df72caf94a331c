"""Parsing, and every way to be refused before a model is run."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from apportion.cli.parser import parse

ANALYZE = "analyze draws.csv --model model.py:f --out out"


@pytest.mark.parametrize("command", ["--help", "analyze --help", "example --help", "run --help", "analyze"])
def test_help_imports_no_scientific_library(command):
    code = (
        "import sys, lazy_loader\n"
        "before = set(sys.modules)\n"
        "from apportion.cli import main\n"
        "try: main()\n"
        "except SystemExit: print({name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    done = subprocess.run([sys.executable, "-c", code, *command.split()], capture_output=True, text=True, check=True)
    assert "usage: apportion" in done.stdout + done.stderr
    assert done.stdout.splitlines()[-1] == "{'apportion'}"


def test_version_through_python_m():
    done = subprocess.run([sys.executable, "-m", "apportion", "--version"], capture_output=True, text=True, check=True)
    assert done.stdout == f"apportion {version('apportion')}\n"


def test_a_windows_path_keeps_its_drive():
    arguments = parse(["analyze", "d.csv", "--model", r"C:\fits\lv.py:model", "--out", "o", "--budget", "1e4"])
    assert arguments.model == (Path(r"C:\fits\lv.py"), "model")
    assert arguments.budget == 10_000


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "COMMAND"),
        ("analyze draws.csv --out out", "--model --command --outputs"),
        (f"{ANALYZE} --outputs c", "not allowed with"),
        ("analyze draws.csv --outputs c --workers 2 --out out", "does not go with --outputs"),
        ("analyze draws.csv --model model.py --out out", "as in model.py:predict"),
        (r"analyze draws.csv --model C:\fits\model.py --out out", "as in model.py:predict"),
        (f"{ANALYZE} --budget 0", "at least 1"),
        (f"{ANALYZE} --budget 1.5", "whole number"),
        (f"{ANALYZE} --budget inf", "whole number"),
        (f"{ANALYZE} --seed -1", "at least 0"),
        (f"{ANALYZE} --group a=", "rates=alpha,beta"),
        (f"{ANALYZE} --group g=a --group g=b", "its own name"),
        (f"{ANALYZE} --inputs nothing", "nothing"),
        (f"{ANALYZE} --constraint model.py:allowed", "has no `allowed`"),
        ("analyze absent.csv --model model.py:f --out out", "absent.csv"),
        ("analyze draws.csv --model absent.py:f --out out", "no file absent.py"),
        ("analyze draws.csv --outputs * --out out", "leaves no inputs"),
        ("example nothing --out out", "wuhan-sir"),
        (f"{ANALYZE} --command sim", "not allowed with"),
        (f"{ANALYZE} --timeout 5", "only with --command"),
        ("analyze draws.csv --command no-such-program --out out", "there is no no-such-program"),
        (f"{ANALYZE} --burn-in -1", "burn_in"),
        (f"{ANALYZE} --log-density model.py:absent", "has no `absent`"),
        ("design draws.csv --budget 5 --out out", "too small"),
        ("analyze study.toml --outputs y --out out", "apportion run"),
        ("design study.toml --threshold 0.2 --out out", "only --budget and --seed"),
        ("collect . --out out", "no design in"),
    ],
)
def test_bad_commands(cli, command, message):
    status, out, err = cli(command)
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\ndef f(x:\n", "model.py, line 2"),
        ("\0", "Cannot load model.py" if sys.version_info >= (3, 11, 4) else "null bytes"),
        ("\n\n1 / 0\n", "model.py, line 3"),
        ("import sys\nsys.exit(0)\n", "__main__"),
        ("import no_such_package\n", "Install it"),
        ("from math import exp\ndef g(x): pass\n", "has no `f`. It defines g."),
        ("f = 3\n", "not a function"),
    ],
)
def test_bad_model_files(cli, folder, source, message):
    (folder / "model.py").write_text(source)
    status, out, err = cli(ANALYZE)
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize("out", ["draws.csv", "draws.csv/out"])
def test_an_unwritable_folder_is_found_before_any_run(cli, folder, out):
    (folder / "model.py").write_text("def f(x):\n    open('ran', 'w').close()\n    return x['a']\n")
    status, _, err = cli(f"analyze draws.csv --model model.py:f --out {out}")
    assert status == 2
    assert "Cannot write to" in err
    assert not (folder / "ran").exists()


def test_inspect(cli):
    status, out, _ = cli("inspect draws.csv --inputs a --inputs b")
    assert status == 0
    assert "2,000 draws" in out
    assert "not selected: `c`" in out
    assert "effective sample size" in out
    assert [line.split()[0] for line in out.split("\n\n")[1].splitlines()] == ["input", "a", "b"]
