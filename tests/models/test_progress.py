"""Where progress is shown, and what it says."""

import io
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from apportion import Model
from apportion.models import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TTY_INTERACTIVE", "1")
    return Terminal()


def study(shown, f=lambda x: x["a"]):
    with Model(f).running(progress=shown) as run:
        run.status("Fitting [the] distribution")
        run(pd.DataFrame({"a": range(1_200)}))


def test_a_terminal_gets_progress_by_default_and_its_cursor_back(terminal, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", terminal)
    study(None, lambda x: print("solving") or x["a"])
    shown = terminal.getvalue()
    assert "Fitting [the] distribution" in shown
    assert "Running the model 1,200 times" in shown
    assert shown.rfind("\x1b[?25h") > shown.rfind("\x1b[?25l")
    assert "solving" in capsys.readouterr().out


def test_progress_can_be_turned_off(terminal, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal)
    study(False)
    assert terminal.getvalue() == ""


def test_a_pipe_gets_nothing_and_rich_is_not_imported():
    code = (
        "import sys, pandas, apportion\n"
        "with apportion.Model(lambda x: x).running() as run: run(pandas.DataFrame({'a': [1, 2]}))\n"
        "print('rich' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("False\n", "")


def test_forced_progress_logs_the_time_left(capsys, monkeypatch):
    clock = SimpleNamespace(now=50.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def a_second_per_run(x):
        clock.now += len(x)
        return x["a"]

    with Model(a_second_per_run, batch_size=10).running(progress=True) as run:
        run(pd.DataFrame({"a": range(1_200)}))
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 11
    assert lines[5] == "Running the model 1,200 times: 600 done, 0:10:00 left"


def test_a_notebook_gets_a_bar_that_is_cleared(monkeypatch):
    updates = []
    handle = SimpleNamespace(update=lambda content, raw: updates.append(content))
    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=object()),
        display=SimpleNamespace(display=lambda content, raw, display_id: handle),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    study(None)
    assert "Running the model 1,200 times <progress" in updates[1]["text/html"]
    assert updates[-1] == {"text/plain": ""}
