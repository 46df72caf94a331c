"""Every public function and command, at a small size and at ten times that.

Functions are timed in this process after a first call, so without imports; commands in a fresh one, with them.
`python benchmarks/every_job.py NAME...` times only those jobs.
"""

import ast
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from harness import Figure, fresh, seconds
from jobs import COMMANDS, FUNCTIONS, shell

import apportion as ap

MOST_GROWTH = 12
REPEATED_BELOW = 0.7  # seconds; the time of a shorter job is mostly noise unless it is the least of several
NO_WORK_OF_THEIR_OWN = {
    *("FailedRunsError", "InputError", "ModelError", "Joint", "Fitted"),
    *("Calibration", "Comparison", "Linearised", "NestedResult", "Standing"),
}


def left_out() -> set[str]:
    stub = ast.parse(Path(ap.__file__).with_suffix(".pyi").read_text())
    public = {alias.name for node in stub.body if isinstance(node, ast.ImportFrom) for alias in node.names}
    commands = re.findall(r"^    (\w+)", fresh(["-m", "apportion", "--help"]).printed, re.MULTILINE)
    assert commands
    timed = {word for name in FUNCTIONS for word in re.findall(r"\w+", name)}
    return (public - timed - NO_WORK_OF_THEIR_OWN) | (set(commands) - {*COMMANDS, "example"})


def timed(prepare, size: int, repeats: int = 1) -> float:
    """Each call has an empty folder, so that none finds the stored runs of another."""
    times = []
    while len(times) < repeats or (len(times) < 4 and times[-1] < REPEATED_BELOW):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            times.append(seconds(prepare(size)))
    return min(times)


def figures(wanted: tuple[str, ...] = ()) -> Iterator[Figure]:
    missing = sorted(left_out())
    yield Figure(f"public functions and commands that are not timed: {missing}", len(missing), at_most=0)
    commands = {f"apportion {name}": job for name, job in COMMANDS.items()}
    for name, (size, unit, prepare) in (FUNCTIONS | commands).items():
        if name in wanted or not wanted:
            small, large = timed(prepare, size, 1 if name in commands else 2), timed(prepare, 10 * size)
            yield Figure(f"{name}, {size:,} {unit}: seconds", small)
            yield Figure(f"{name}, {10 * size:,} {unit}: seconds", large)
            yield Figure(f"{name}: large over small", large / small, at_most=MOST_GROWTH)
    if "apportion example" in wanted or not wanted:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            yield Figure("apportion example deb-tgi: seconds", seconds(shell("example deb-tgi --out out")))


if __name__ == "__main__":
    for figure in figures(tuple(sys.argv[1:])):
        print(figure, flush=True)
