import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from apportion.cli import main


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working directory with draws.csv and model.py, whose imports are undone afterwards.

    In the draws, corr(a, b) = 0.9 and c is independent; the model returns a.
    """
    covariance = [[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]]
    values = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 2_000)
    pd.DataFrame(values, columns=["a", "b", "c"]).to_csv(tmp_path / "draws.csv", index=False)
    (tmp_path / "model.py").write_text("def f(x):\n    return x['a']\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    before = set(sys.modules)
    yield tmp_path
    for name in set(sys.modules) - before:
        if Path(getattr(sys.modules[name], "__file__", None) or "").is_relative_to(tmp_path):
            del sys.modules[name]


@pytest.fixture
def cli(folder, capsys, monkeypatch):
    """Runs a command in this process. It draws no indices, which would take most of the time."""
    monkeypatch.setattr("apportion.results.result.Result.exhibits", lambda *_: ())

    def run(command):
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        return Finished(status, *capsys.readouterr())

    return run
