"""Running and copying a worked case. What the cases find is tested with them."""

import os
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

from apportion import examples

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def toy(folder, monkeypatch):
    """A stand-in for a case, which takes no time."""
    package = folder / "installed" / "toy_case"
    (package / "data").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "data" / "dose.txt").write_text("100")
    (package / "model.py").write_text(
        "from pathlib import Path\nDOSE = (Path(__file__).parent / 'data' / 'dose.txt').read_text()\n"
    )
    (package / "analysis.py").write_text(
        "from apportion.examples.toy_case.model import DOSE\n"
        "def main(out, seed=0):\n"
        "    print('found')\n"
        "    out.mkdir(exist_ok=True)\n"
        "    (out / 'found.txt').write_text(f'{DOSE} {seed}')\n"
    )
    monkeypatch.setitem(examples.EXAMPLES, "toy-case", "a toy")
    monkeypatch.setattr(examples, "__file__", str(package.parent / "__init__.py"))
    monkeypatch.setattr(examples, "__path__", [str(package.parent)])


def test_an_edit_to_the_copy_counts_and_is_never_overwritten(toy, cli, folder):
    status, out, _ = cli("example toy-case --seed 3 --out out")
    assert (status, (folder / "out/found.txt").read_text()) == (0, "100 3")
    assert "run_toy_case.py" in out
    assert cli("example toy-case --seed 3 --out out --quiet") == (0, "", "")

    (folder / "out/toy_case/data/dose.txt").write_text("250")
    sys.path.insert(0, str(folder / "out"))  # as Python does for a script
    runpy.run_path(str(folder / "out/run_toy_case.py"), run_name="__main__")
    assert (folder / "out/rerun/found.txt").read_text() == "250 3"

    status, _, err = cli("example toy-case --out out")
    assert (status, (folder / "out/toy_case/data/dose.txt").read_text()) == (2, "250")
    assert "dose.txt exists and differs" in err


@pytest.mark.parametrize("name", examples.EXAMPLES)
def test_every_listed_example_exists(name):
    assert find_spec(f"apportion.examples.{name.replace('-', '_')}.analysis")


@pytest.mark.slow
def test_an_installed_copy_runs_an_example_and_its_copy(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", CHECKOUT)
    run(sys.executable, "-m", "venv", "fresh")
    programs = tmp_path / "fresh" / ("Scripts" if os.name == "nt" else "bin")
    run(shutil.which("python", path=programs), "-m", "pip", "install", *(tmp_path / "dist").glob("*.whl"))
    run(shutil.which("apportion", path=programs), "example", "pbpk", "--out", "out")
    run(shutil.which("python", path=programs), "out/run_pbpk.py")
    copies = list((tmp_path / "out/rerun").rglob("indices.csv"))
    assert copies
    for copy in copies:
        original = tmp_path / "out" / copy.relative_to(tmp_path / "out/rerun")
        pd.testing.assert_frame_equal(pd.read_csv(copy), pd.read_csv(original))
