"""A real Dask cluster on loopback, and the same numbers however the model is run."""

import logging
import os
import socket
import sys

import dask
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import apportion as ap
from apportion.cli import main
from apportion.models.workers import connected
from apportion.study.external import collect, design

VALUES = np.random.default_rng(0).multivariate_normal(np.zeros(3), [[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]], 1_500)
DRAWS = pd.DataFrame(VALUES, columns=["a", "b", "c"])
OPTIONS = {"budget": 1_800, "rng": 0}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1, "distributed.worker.profile.enabled": False}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def make_model():
    return lambda x: {"y": np.abs(x["a"] - x["b"] * x["c"]), "z": x["a"]}


@pytest.fixture(scope="module")
def in_process():
    return ap.analyze(DRAWS, make_model(), **OPTIONS)


def test_identical_numbers_with_workers_on_dask_and_through_files(client, in_process, tmp_path):
    f = make_model()
    for options in ({"workers": 2}, {"executor": client, "batch_size": 300}):
        assert ap.analyze(DRAWS, ap.Model(f, **options), **OPTIONS) == in_process

    standing, rounds = design(DRAWS, tmp_path, fewest_rounds=False, **OPTIONS), 0
    while standing.result is None:
        runs = pd.read_csv(standing.file).sample(frac=1, random_state=0)
        runs[["run_id"]].assign(**f(runs)).to_csv(tmp_path / "results.csv", index=False)
        standing, rounds = collect(tmp_path, tmp_path / "results.csv"), rounds + 1
    assert rounds > 1
    assert_frame_equal(standing.result.to_frame(), in_process.to_frame(), check_exact=True)


def test_a_worker_that_is_killed_mid_run_changes_nothing(client, in_process, tmp_path):
    f, marker = make_model(), tmp_path / "killed"

    def dies_once(x):
        if len(x) > 4:
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return f(x)
            psutil.Process().kill()
        return f(x)

    before = set(client.run(os.getpid).values())
    assert ap.analyze(DRAWS, ap.Model(dies_once, executor=client), **OPTIONS) == in_process
    assert len(before & set(client.run(os.getpid).values())) == 1


def test_the_command_line_carries_the_users_files_to_the_workers(client, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    DRAWS.to_csv("draws.csv", index=False)
    (tmp_path / "far_helper.py").write_text(f"import os\ndef away(): return os.getpid() != {os.getpid()}\n")
    (tmp_path / "far_model.py").write_text(
        "import far_helper\ndef f(x):\n    assert far_helper.away()\n    return x.c\ndef broken(x): return x['d']\n"
    )
    command = f"analyze draws.csv --scheduler {client.scheduler.address} --out out --quiet --model far_model.py"
    assert main(f"{command}:f".split()) == 0
    assert ap.load("out").influential() == ["c"]
    assert main(f"{command}:broken".split()) == 2
    assert "far_model.py, line 5" in capsys.readouterr().err
    del sys.modules["far_helper"], sys.modules["far_model"]


@pytest.mark.slow
def test_a_model_that_kills_every_worker_is_reported(client):
    model = ap.Model(lambda x: os._exit(1), executor=client, batch_size=len(DRAWS))
    with pytest.raises(ap.ModelError, match="worker process died"), model.running() as run:
        run(DRAWS)


def test_a_scheduler_that_is_not_there(tmp_path):
    with socket.socket() as unanswered, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        unanswered.bind(("127.0.0.1", 0))
        for place in (f"tcp://127.0.0.1:{unanswered.getsockname()[1]}", str(tmp_path / "scheduler.json")):
            with pytest.raises(ap.InputError, match="Cannot reach a Dask scheduler"), connected(place):
                pass
