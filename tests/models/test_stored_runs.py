"""Resuming from stored runs, and never mixing them with another model's."""

import logging
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import apportion as ap
from apportion.models.stored import store as store_module

ROWS = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
JOINT = ap.Gaussian(mean={"a": 0, "b": 0}, cov=[[1, 0.5], [0.5, 1]])
SPOT_CHECK = 4  # rows that are run again, to see that the model is unchanged

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


def run_once(f, store, rows=ROWS, errors="raise", **options):
    with ap.Model(f, store=store, **options).running() as run:
        return run(rows, errors=errors), run.reused


def defined(source, **names):
    exec(source, names)
    return names["f"]


def age(path):
    """A file that is newer than the analysis counts as the model's scratch."""
    os.utime(path, (1e9, 1e9))


# The model logs the size of each batch to standard output, which no limit on files touches.
SCRIPT = """
import os, resource, signal, sys
import numpy as np
import apportion as ap

def f(x):
    calls = int(os.environ["CALLS"]) + 1
    os.environ["CALLS"] = str(calls)
    if calls == int(os.environ["KILL_AT"]):
        os.kill(os.getpid(), signal.SIGKILL)
    print(len(x), flush=True)
    return np.sin(3 * x["a"]) * x["b"]

if room := int(sys.argv[2]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
model = ap.Model(f, batch_size=50, store=sys.argv[1], version="1")
joint = ap.Gaussian(mean={"a": 0, "b": 0}, cov=[[1, 0.5], [0.5, 1]])
try:
    result = ap.shapley(joint, model, budget=1_500, rng=0)
except ap.InputError as error:
    sys.exit(str(error))
result.to_frame().to_csv(sys.stderr)
"""


def attempt(store, kill_at=0, room=0):
    environment = {**os.environ, "CALLS": "0", "KILL_AT": str(kill_at)}
    command = [sys.executable, "-B", "-c", SCRIPT, store, str(room)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    return done.returncode, sum(map(int, done.stdout.split())), done.stderr


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    status, runs, table = attempt(tmp_path_factory.mktemp("whole"))
    assert status == 0, table
    return runs, table


@posix
def test_a_killed_analysis_loses_and_repeats_no_finished_batch(tmp_path, undisturbed):
    attempts = [attempt(tmp_path, kill_at=3), attempt(tmp_path, kill_at=9), attempt(tmp_path)]
    statuses, runs, tables = zip(*attempts, strict=True)
    assert statuses == (-signal.SIGKILL, -signal.SIGKILL, 0)
    assert (sum(runs) - 2 * SPOT_CHECK, tables[-1]) == undisturbed


@posix
def test_a_full_disk_costs_only_the_batch_that_did_not_fit(tmp_path, undisturbed):
    status, before, message = attempt(tmp_path, room=5_000)
    assert status == 1
    assert "Free some space" in message
    assert [path.stat().st_size for path in tmp_path.rglob("*.runs")] == [5_000]  # so its last record is torn
    _, after, table = attempt(tmp_path)
    assert (before - 50 + after - SPOT_CHECK, table) == undisturbed


def test_a_journal_cut_or_damaged_anywhere_gives_only_right_numbers(tmp_path):
    def f(x):
        return x["a"] / x["b"]

    expected, _ = run_once(f, tmp_path, batch_size=20)
    (journal,) = tmp_path.rglob("*.runs")
    whole, reused = journal.read_bytes(), set()
    for place in np.random.default_rng(0).integers(len(whole), size=25):
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :]):
            for path in tmp_path.rglob("*.runs"):
                path.unlink()
            journal.write_bytes(content)
            outputs, count = run_once(f, tmp_path, batch_size=20)
            assert_frame_equal(outputs, expected, check_exact=True)
            reused.add(count)
    assert len(reused) > 5
    assert reused <= set(range(0, 200, 20))


@pytest.mark.parametrize(
    ("changed", "names", "reused"),
    [
        ("# a comment\n\ndef unused(): pass\ndef g(a): return k * a\ndef f(x): return g(x['a'])", {"k": 2}, 200),
        ("def g(a): return k * a\ndef f(x): return g(x['a'])", {"k": 3}, 0),
        ("def g(a): return k + a\ndef f(x): return g(x['a'])", {"k": 2}, 0),
        ("def g(a): return k * a\ndef f(x): return g(x['b'])", {"k": 2}, 0),
    ],
)
def test_runs_are_reused_only_while_the_code_and_its_values_are_the_same(tmp_path, caplog, changed, names, reused):
    run_once(defined("def g(a): return k * a\ndef f(x): return g(x['a'])", k=2), tmp_path)
    f = defined(changed, **names)
    with caplog.at_level(logging.WARNING):
        outputs, count = run_once(f, tmp_path)
    assert count == reused
    assert list(outputs["y"]) == list(f(ROWS))
    assert ("another model's" in caplog.text) == (not reused)


def test_a_changed_data_file_voids_the_runs_and_a_scratch_file_does_not(tmp_path):
    data, scratch = tmp_path / "dose.txt", tmp_path / "scratch.txt"

    def f(x):
        scratch.write_text(str(x["a"].sum()))
        scratch.read_text()
        return x["a"] * float(data.read_text())

    for dose, reused in ((2, 0), (2, 200), (3, 0), (2, 200)):
        data.write_text(str(dose))
        age(data)
        outputs, count = run_once(f, tmp_path / "runs")
        assert count == reused
        assert list(outputs["y"]) == list(dose * ROWS["a"])


def test_a_change_that_the_code_does_not_show_is_caught_by_running_a_few_rows(tmp_path, monkeypatch):
    def f(x):
        return x["a"] * float(os.environ["DOSE"])

    monkeypatch.setenv("DOSE", "2")
    run_once(f, tmp_path, version="1")
    monkeypatch.setenv("DOSE", "3")
    with pytest.raises(ap.ModelError, match="no longer gives the outputs"):
        run_once(f, tmp_path, version="1")
    assert list(run_once(f, tmp_path, version="1")[0]["y"]) == list(3 * ROWS["a"])


def test_another_design_takes_only_the_rows_that_it_shares(tmp_path):
    def f(x):
        return x.iloc[:, 0]

    run_once(f, tmp_path)
    for rows, reused in ((ROWS + 1e-15, 0), (ROWS.set_axis(["b", "a"], axis=1), 0), (ROWS[:50], 50)):
        outputs, count = run_once(f, tmp_path, rows)
        assert (count, list(outputs["y"])) == (reused, list(rows.iloc[:, 0]))


def test_a_stochastic_model_resumes_and_its_repeated_rows_stay_different(tmp_path):
    def f(x):
        return np.random.default_rng().random(len(x))

    rows = pd.concat([ROWS, ROWS], ignore_index=True)
    first, _ = run_once(f, tmp_path, rows)
    second, reused = run_once(f, tmp_path, rows)
    assert reused == 400
    assert second["y"].is_unique
    assert_frame_equal(first, second, check_exact=True)


def test_a_returned_nan_is_kept_but_an_exception_is_tried_again(tmp_path):
    def f(row):
        if row["a"] > 0.9:
            raise TimeoutError
        return np.nan if row["a"] > 0.8 else row["a"]

    run_once(f, tmp_path, errors="fail", takes="row", batch_size=1)
    assert run_once(f, tmp_path, errors="fail", takes="row", batch_size=1)[1] == (ROWS["a"] <= 0.9).sum()


def test_a_larger_budget_reuses_the_runs_of_a_smaller_one(tmp_path):
    seen = []

    def f(x):
        seen.append(len(x))
        return np.sin(3 * x["a"]) * x["b"]

    model = ap.Model(f, store=tmp_path, version="1")
    small = ap.shapley(JOINT, model, budget=400, rng=0)
    seen.clear()
    large = ap.shapley(JOINT, model, budget=800, rng=0)
    assert large.runs > small.runs
    assert sum(seen) <= large.runs - 0.9 * small.runs
    assert large == ap.shapley(JOINT, f, budget=800, rng=0)


def test_a_model_that_is_cheaper_to_run_than_to_store_does_not_fill_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "FREE_BYTES", 50_000)
    monkeypatch.setattr(store_module, "BYTES_PER_MODEL_SECOND", 0)
    run_once(lambda x: np.ones((len(x), 100)), tmp_path)
    assert 0 < sum(path.stat().st_size for path in tmp_path.rglob("*.runs")) < 60_000


def test_a_store_that_is_a_file(tmp_path):
    (tmp_path / "runs").touch()
    with pytest.raises(ap.InputError, match="Cannot store runs"):
        run_once(lambda x: x["a"], tmp_path / "runs")
