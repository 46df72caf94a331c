"""What workers save, what storing runs costs, and how soon the command line answers."""

import time
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from harness import Figure, fresh, seconds

import apportion as ap

JOINT = ap.Gaussian(dict.fromkeys("abcde", 0), 0.5 + 0.5 * np.eye(5))
_BAREST_HELP = "import argparse; argparse.ArgumentParser().print_help()"


def busy(duration: float) -> None:
    end = time.thread_time() + duration
    while time.thread_time() < end:
        pass


def ten_milliseconds(row: Any) -> float:
    busy(0.01)
    return row["a"] * row["b"]


def one_millisecond(row: Any) -> float:
    busy(0.001)
    return row["a"] * row["b"]


def study(runs: int, f: Any, **options: Any) -> None:
    """A whole analysis that spends exactly its budget, workers' start-up included."""
    ap.delta(JOINT, ap.Model(f, takes="row", **options), budget=runs, rng=0, progress=False)


def stored(runs: int, **options: Any) -> None:
    with TemporaryDirectory() as folder:
        study(runs, one_millisecond, store=folder, **options)


def figures() -> Iterator[Figure]:
    study(100, one_millisecond)  # imports
    one, two = (seconds(lambda n=workers: study(4_000, ten_milliseconds, workers=n)) for workers in (1, 2))
    yield Figure("4,000 runs of 10 ms, time with one worker over time with two", one / two, at_least=1.8)

    plain = seconds(lambda: study(10_000, one_millisecond), repeats=2)
    kept = seconds(lambda: stored(10_000), repeats=2)
    yield Figure("10,000 runs of 1 ms, percent added by storing them", 100 * (kept / plain - 1), at_most=5)

    programs = (["-c", "pass"], ["-c", _BAREST_HELP], ["-m", "apportion", "--help"])
    python, barest, usage = (min(fresh(arguments).seconds for _ in range(15)) for arguments in programs)
    yield Figure("`apportion --help` over the help of an empty argparse program", usage / barest, at_most=2)
    yield Figure("`apportion --help`, milliseconds beyond starting Python", 1_000 * (usage - python))
