"""Resuming from stored runs, and never mixing them with another model's."""

import logging
import os
import signal
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import apportion as ap
from apportion.models import runner
from apportion.models import store as store_module

ROWS = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
JOINT = ap.Gaussian(mean={"a": 0, "b": 0}, cov=[[1, 0.5], [0.5, 1]])
NORMAL = pd.DataFrame(np.random.default_rng(1).normal(size=(1_000, 3)), columns=["a", "b", "c"])

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


def run_once(f, store, rows=ROWS, errors="raise", **options):
    with ap.Model(f, store=store, **options).running() as run:
        return run(rows, errors=errors), run.reused


def defined(source, **names):
    exec(source, names)
    return names["f"]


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
    assert tables[-1] == undisturbed[1]
    assert 0 < sum(runs) - undisturbed[0] < 50  # the rows that were checked, which are fewer than a batch


@posix
def test_a_full_disk_costs_only_the_batch_that_did_not_fit(tmp_path, undisturbed):
    status, before, message = attempt(tmp_path, room=5_000)
    assert status == 1
    assert "Free some space" in message
    assert [path.stat().st_size for path in tmp_path.rglob("*.runs")] == [5_000]  # so its last record is torn
    _, after, table = attempt(tmp_path)
    assert table == undisturbed[1]
    assert 0 < before - 50 + after - undisturbed[0] < 50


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
        ("def g(a): return k * a + (abs(a - 0.5) < 0.004)\ndef f(x): return g(x['a'])", {"k": 2}, 0),
    ],
)
def test_runs_are_reused_only_while_the_code_and_its_values_are_the_same(tmp_path, caplog, changed, names, reused):
    run_once(defined("def g(a): return k * a\ndef f(x): return g(x['a'])", k=2), tmp_path)
    f = defined(changed, **names)
    with caplog.at_level(logging.WARNING):
        outputs, count = run_once(f, tmp_path)
    assert count == reused
    assert list(outputs["y"]) == list(f(ROWS))
    assert ("of other code" in caplog.text) == (not reused)


def counted(f):
    """The function, and the sizes of the batches that it is given."""
    calls = []
    return lambda x: calls.append(len(x)) or f(x), calls


def test_each_state_of_a_data_file_has_its_own_runs(tmp_path):
    def f(x):
        return x["a"] * float((tmp_path / "dose.txt").read_text())

    for dose, reused in ((2, 0), (2, 200), (3, 0), (3, 200), (2, 200)):
        (tmp_path / "dose.txt").write_text(str(dose))
        outputs, count = run_once(f, tmp_path / "runs")
        assert (count, list(outputs["y"])) == (reused, list(dose * ROWS["a"]))


@pytest.mark.parametrize("edited", [[0.7, 1, 1.5], [1, 0.7, 1.47], [1, 0.7, 1.53], [1, 0.66, 1.5]])
@pytest.mark.parametrize("version", [None, "1"])
def test_an_edit_to_an_hdf5_file_shows_in_a_rare_event(tmp_path, edited, version):
    def f(x):
        with h5py.File(tmp_path / "terms.h5") as file:
            a, b, level = file["terms"]
        return a * x["a"] + b * x["b"] > level

    for terms, reused in (([1, 0.7, 1.5], 0), ([1, 0.7, 1.5], 1_000), (edited, 0)):
        with h5py.File(tmp_path / "terms.h5", "w") as file:
            file["terms"] = terms
        outputs, count = run_once(f, tmp_path / "runs", NORMAL, version=version)
        assert (count, list(outputs["y"])) == (reused, list(f(NORMAL)))


@pytest.mark.parametrize(
    "edited",
    [
        lambda x, y: np.minimum(y, 4),
        lambda x, y: y + 0.3 * (x["c"] > 2.8),
        lambda x, y: y * 1.001,
        lambda x, y: {"z": y},
        lambda x, y: y.where(x["a"] > -2.5),
    ],
)
def test_a_change_outside_the_code_shows_though_it_is_small_or_touches_few_rows(tmp_path, edited):
    steps = [lambda x, y: y]

    def f(x):
        return steps[-1](x, x["a"] + x["b"])

    run_once(f, tmp_path, NORMAL)
    steps.append(edited)
    outputs, count = run_once(f, tmp_path, NORMAL)
    assert count == 0
    assert_frame_equal(outputs, run_once(f, None, NORMAL)[0], check_exact=True)


def test_a_change_that_shows_only_in_a_later_round_stops_the_analysis_once(tmp_path):
    jump = [1]

    def attempt():
        with ap.Model(lambda x: x["a"] + jump[0] * (x["a"] > 1), store=tmp_path).running() as run:
            return run(ROWS), run(NORMAL[["a", "b"]])["y"].max()

    attempt()
    jump[0] = 2
    with pytest.raises(ap.ModelError, match="some were already used"):
        attempt()
    assert attempt()[1] == NORMAL["a"].max() + 2


def test_the_checks_never_take_the_calls_above_the_budget(tmp_path):
    slope = [1]
    f, calls = counted(lambda x: slope[0] * x["a"])

    def attempt():
        calls.clear()
        with ap.Model(f, store=tmp_path).running(budget=30) as run:
            return list(run(ROWS[:30])["y"])

    assert attempt() == attempt()
    assert sum(calls) == 6
    slope[0] = 2
    with pytest.raises(ap.ModelError, match="too little of `budget`"):
        attempt()
    assert sum(calls) == 8
    assert attempt() == list(2 * ROWS["a"][:30])
    assert sum(calls) <= 30


def test_a_solver_that_shares_its_steps_across_a_batch_is_still_the_same_model(tmp_path):
    def f(x):
        return x["a"] * (1 + 3e-3 * x["b"].mean())

    run_once(f, tmp_path)
    assert run_once(f, tmp_path)[1] == 200


def test_a_counter_is_no_part_of_the_code(tmp_path):
    calls = 0

    def f(x):
        nonlocal calls
        calls += len(x)
        return x["a"]

    run_once(f, tmp_path)
    assert run_once(f, tmp_path)[1] == 200
    assert calls == 200 + 15


@pytest.mark.parametrize(
    "draw",
    [
        lambda x, rng: x["a"] + 0.1 * rng.normal(size=len(x)),
        lambda x, rng: rng.random(len(x)) < 0.004,
        lambda x, rng: rng.random(len(x)) < 1 / (1 + np.exp(3.5 - x["a"])),
        lambda x, rng: x["a"] + 0.2 * rng.normal(size=len(x)) > 0,
        lambda x, rng: rng.poisson(0.2 * np.exp(x["a"])),
    ],
)
def test_an_unchanged_stochastic_model_keeps_its_runs_and_asks_for_the_users_word(tmp_path, draw):
    rng = np.random.default_rng(0)

    def f(x):
        return draw(x, rng)

    first, _ = run_once(f, tmp_path, NORMAL)
    for _ in range(10):
        with pytest.raises(ap.ModelError, match="unchanged=True"):
            run_once(f, tmp_path, NORMAL)
        assert_frame_equal(run_once(f, tmp_path, NORMAL, unchanged=True)[0], first, check_exact=True)


def test_the_users_word_brings_the_runs_over_to_edited_code_but_not_to_other_outputs(tmp_path):
    run_once(lambda x: x["a"].where(x["b"] < 0.9), tmp_path)
    run_once(lambda x: x["a"], tmp_path, ROWS[:8])  # which began afresh, and was stopped
    outputs, reused = run_once(lambda x: x["a"], tmp_path, unchanged=True)
    assert (reused, list(outputs["y"])) == ((ROWS["b"] < 0.9).sum(), list(ROWS["a"]))
    assert run_once(lambda x: x["a"], tmp_path)[1] == 200
    assert run_once(lambda x: x["b"], tmp_path, unchanged=True)[1] == 0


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
    first, _ = run_once(f, tmp_path, rows, version="1")
    second, reused = run_once(f, tmp_path, rows, version="1")
    assert reused == 400
    assert second["y"].is_unique
    assert_frame_equal(first, second, check_exact=True)


def test_failed_runs_are_tried_again(tmp_path):
    def f(row):
        if row["a"] > 0.9:
            raise TimeoutError
        return np.nan if row["a"] > 0.8 else row["a"]

    run_once(f, tmp_path, errors="fail", takes="row", batch_size=1)
    assert run_once(f, tmp_path, errors="fail", takes="row", batch_size=1)[1] == (ROWS["a"] <= 0.8).sum()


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
    assert sum(seen) <= large.runs - 0.8 * small.runs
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


def wave(x):
    return np.sin(3 * x["a"]) * x["b"]


@pytest.mark.parametrize("method", [ap.shapley, ap.delta, ap.prcc])
@pytest.mark.parametrize("fault", [np.nan, ValueError, KeyboardInterrupt])
def test_an_error_carries_the_finished_runs_and_a_repaired_model_goes_on_from_them(method, fault):
    seen = []

    def faulty(x):
        seen.append(len(x))
        if len(seen) != 5:
            return wave(x)
        if fault is np.nan:
            return wave(x).where(x.index > 0)
        raise fault

    with pytest.raises((ap.InputError, KeyboardInterrupt), match=r"store=error\.runs") as caught:
        method(JOINT, faulty, budget=1_000, rng=0)
    runs = caught.value.runs.dropna()
    assert len(runs) >= sum(seen[:4])
    assert list(runs["y"]) == list(wave(runs))

    repaired, calls = counted(wave)
    result = method(JOINT, ap.Model(repaired, store=caught.value.runs), budget=1_000)
    assert result == method(JOINT, wave, budget=1_000, rng=0)
    assert sum(calls) <= result.runs - len(runs) + len(runs) ** 0.5 + 2


def failed(model, *rounds):
    with pytest.raises(ZeroDivisionError) as caught, model.running() as run:
        [run(rows) for rows in rounds], 1 / 0
    return caught.value.runs


def test_a_second_error_carries_the_runs_of_the_first_even_with_labels_and_an_output_named_as_an_input():
    rows = ROWS.assign(kind=pd.Categorical(["u", "v"] * 100))
    f, calls = counted(lambda x: {"a": x["a"] + (x["kind"] == "u")})
    first = failed(ap.Model(f), rows[:100], rows[100:])
    assert list(first.columns) == ["a", "b", "kind", "a"]
    assert_frame_equal(failed(ap.Model(f, store=first), rows[:100]), first)
    assert sum(calls) == 200 + 10


def test_the_runs_of_an_error_are_not_used_for_another_model():
    runs = failed(ap.Model(wave), ROWS)
    assert list(run_once(lambda x: x["b"], runs)[0]["y"]) == list(ROWS["b"])
    with pytest.raises(ap.InputError, match="not one of this analysis's runs"):
        run_once(wave, runs, NORMAL)


def test_a_cheap_model_does_not_fill_the_memory_with_old_rounds(monkeypatch):
    monkeypatch.setattr(runner, "FREE_MEMORY", 3 * ROWS.size * 12)
    monkeypatch.setattr(runner, "BYTES_PER_MODEL_SECOND", 0)
    assert len(failed(ap.Model(wave), *[ROWS] * 10)) == 4 * len(ROWS)
