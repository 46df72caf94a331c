"""Running a model in other processes and threads."""

import importlib.util
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from apportion import Model, ModelError

ROWS = pd.DataFrame(np.random.default_rng(0).random((500, 2)), columns=["a", "b"])


def run_once(f, errors="raise", **options):
    with Model(f, **options).running() as run:
        return run(ROWS, errors=errors)


def test_workers_and_batch_size_change_nothing():
    def f(x):
        return np.sin(x["a"]) * x["b"]

    expected = f(ROWS).to_frame("y")
    for options in ({}, {"batch_size": 1}, {"batch_size": 10**6}, {"workers": 2, "batch_size": 7}):
        assert_frame_equal(run_once(f, **options), expected, check_exact=True)


def test_the_same_rows_fail_for_any_number_of_workers():
    def f(x):
        if (x["a"] > 0.99).any():
            raise RuntimeError("stiff")
        return x["a"]

    alone = run_once(f, "fail")
    assert 0 < alone["y"].isna().mean() < 0.5
    with ThreadPoolExecutor(5) as threads:
        assert_frame_equal(run_once(f, "fail", executor=threads), alone)


def test_one_pool_serves_every_round_and_then_ends():
    with Model(lambda row: os.getpid(), takes="row", workers=2).running() as run:
        processes = {int(process) for _ in range(3) for process in run(ROWS)["y"]}
    assert len(processes) <= 2
    assert os.getpid() not in processes
    assert not processes & {child.pid for child in multiprocessing.active_children()}


def test_a_standard_process_pool_takes_a_lambda_and_is_left_running():
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        assert run_once(lambda x: x["a"], executor=pool)["y"].equals(ROWS["a"])
        with pytest.raises(ModelError, match="The columns are a and b"):
            run_once(lambda x: x["c"], executor=pool)
        assert pool.submit(abs, -1).result() == 1


def test_what_cannot_be_pickled_runs_on_threads_and_is_explained_for_processes():
    lock = threading.Lock()

    def f(x):
        with lock:
            return x["a"]

    with ThreadPoolExecutor(2) as threads:
        assert run_once(f, executor=threads)["y"].equals(ROWS["a"])
    with pytest.raises(ModelError, match=r"cannot be sent to other processes.*lock"):
        run_once(f, workers=2)


def test_few_batches_are_in_flight():
    unread = []

    class CountedFuture(Future):
        def result(self, timeout=None):
            unread.append(unread[-1] - 1)
            return super().result(timeout)

    class AtOnce(Executor):
        def submit(self, function, *arguments):
            unread.append(unread[-1] + 1 if unread else 1)
            future = CountedFuture()
            future.set_result(function(*arguments))
            return future

    run_once(lambda x: x["a"], executor=AtOnce(), workers=3, batch_size=5)
    assert max(unread) == 6


def test_a_function_from_a_file_that_workers_cannot_import(tmp_path, monkeypatch):
    (tmp_path / "off_the_path.py").write_text("def helper(a): return 2 * a\ndef f(x): return helper(x['a'])\n")
    spec = importlib.util.spec_from_file_location("off_the_path", tmp_path / "off_the_path.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "off_the_path", module)
    spec.loader.exec_module(module)
    assert run_once(module.f, workers=2)["y"].equals(2 * ROWS["a"])


def test_an_error_in_a_worker_keeps_its_place_and_traceback():
    class UnpicklableError(Exception):
        def __init__(self, step, time):
            super().__init__(f"step {step} at t = {time}")

    def f(x):
        raise UnpicklableError(3, 0.5)

    with pytest.raises(ModelError, match=r"UnpicklableError: step 3 at t = 0.5 \(.*test_workers.py, line") as caught:
        run_once(f, workers=2)
    assert "raise UnpicklableError(3, 0.5)" in str(caught.value.__cause__)


def test_a_dead_worker_is_reported():
    with pytest.raises(ModelError, match="worker process died"):
        run_once(lambda x: os._exit(1), "fail", workers=2)


UNGUARDED_SCRIPT = """
import os, sys, time
import pandas as pd
import apportion as ap

import signal

# A test run in the background inherits "ignore Ctrl-C".
signal.signal(signal.SIGINT, signal.default_int_handler)

def f(row):
    os.write(1, f"{os.getpid()}\\n".encode())
    time.sleep(600)

try:
    with ap.Model(f, takes="row", workers=2).running() as run:
        run(pd.DataFrame({"a": range(100)}))
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C to a process group")
def test_ctrl_c_ends_the_workers_of_a_script_without_a_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as script:
        workers = [int(script.stdout.readline()) for _ in range(2)]
        os.killpg(script.pid, signal.SIGINT)
        _, stderr = script.communicate()
    assert (script.returncode, stderr) == (130, b"")
    for worker in workers:
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)
