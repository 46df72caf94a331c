"""What every benchmark shares. Targets are ratios within one run, so they hold on any machine."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, isfinite
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Figure:
    """One measurement. Without a bound it is only reported."""

    name: str
    value: float
    at_most: float = inf
    at_least: float = -inf

    @property
    def holds(self) -> bool:
        return bool(self.at_least <= self.value <= self.at_most)

    def __str__(self) -> str:
        bounds = [("at most", self.at_most), ("at least", self.at_least)]
        target = "".join(f" ({words} {bound:g})" for words, bound in bounds if isfinite(bound))
        return f"{'' if not target else 'ok' if self.holds else 'SHORT':5} {self.name}: {self.value:.3g}{target}"


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    printed: str


def seconds(job: Callable[[], object], repeats: int = 1, clock: Callable[[], float] = time.perf_counter) -> float:
    """The least time that `job` takes, by default on the wall clock."""
    times = []
    for _ in range(repeats):
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)


def fresh(arguments: Sequence[str | Path], python: str | Path = sys.executable) -> Cost:
    """The time and peak memory of a new Python process, start-up included."""
    start = time.perf_counter()
    with subprocess.Popen([python, *arguments], cwd=HERE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed:\n{printed}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), printed)
