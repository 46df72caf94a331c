"""Loading the user's file."""

import sys

import pandas as pd
import pytest

from apportion import Model
from apportion.cli.user_code import load_function


@pytest.mark.parametrize("name", ["lv.py", "my-model.v2.py", "random.py"])
def test_a_file_of_any_name_imports_its_neighbours_in_workers_too(folder, name):
    (folder / "code dir").mkdir()
    (folder / "code dir" / "neighbour.py").write_text("def double(a): return 2 * a\n")
    (folder / "code dir" / name).write_text("import neighbour\ndef f(x): return neighbour.double(x['a'])\n")
    with Model(load_function(folder / "code dir" / name, "f"), workers=2).running() as run:
        assert list(run(pd.DataFrame({"a": [1, 2]}))["y"]) == [2, 4]
    assert hasattr(sys.modules["random"], "Random")


def test_a_file_runs_once_and_two_of_one_name_are_kept_apart(folder, capsys):
    (folder / "other").mkdir()
    (folder / "other" / "model.py").write_text("print('loaded')\ndef f(x): return 'other'\n")
    assert load_function(folder / "model.py", "f")({"a": 1}) == 1
    for _ in range(2):
        assert load_function(folder / "other" / "model.py", "f")(None) == "other"
    assert capsys.readouterr().out == "loaded\n"
