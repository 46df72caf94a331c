"""The other tools, each in its own environment under .venv/peers, made when it is first asked for.

python = peers.python("SALib")
if python is None:
    peers.not_measured("SALib")
else:
    cost = harness.fresh(["-c", SCRIPT], python)
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import HERE, Figure, fresh

FOLDER = HERE.parent / ".venv" / "peers"
VERSIONS = {"SALib": "1.6.0", "openturns": "1.28", "jaxgsa": "1.3.1", "scikit-learn": "1.9.1"}
NEWER_PYTHON = "APPORTION_PYTHON312"  # names a Python 3.12 that is not on PATH


def python(peer: str) -> Path | None:
    """The interpreter that can import `peer`, or None if this machine has no Python that it runs on."""
    home = FOLDER / f"{peer}-{VERSIONS[peer]}"
    interpreter, ready = home / "bin" / "python", home / "ready"
    if ready.exists() and interpreter.exists():
        return interpreter
    base = _base_python(peer)
    if base is None:
        return None
    print(f"Installing {peer} {VERSIONS[peer]} in {home}", file=sys.stderr, flush=True)
    subprocess.run([base, "-m", "venv", "--clear", home], check=True)
    packages = [f"{peer}=={VERSIONS[peer]}", "numpy"]  # OpenTURNS does not bring NumPy, which the models need
    subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *packages], check=True)
    ready.touch()
    return interpreter


def not_measured(peer: str) -> None:
    print(f"      {peer}: not measured. It needs python3.12 on PATH, or its path in {NEWER_PYTHON}.", flush=True)


def report(script: str, tool: str, jobs: list[str]) -> tuple[dict, float] | None:
    """The JSON that `script` prints last in the tool's interpreter, and its peak memory.

    For each job it holds the `estimates` by seed, and the least `seconds` outside the model.
    """
    interpreter = python(tool) if tool in VERSIONS else sys.executable
    if interpreter is None:
        not_measured(tool)
        return None
    cost = fresh([script, tool, *jobs], interpreter)
    return json.loads(cost.printed.splitlines()[-1]), cost.megabytes


def error(found: dict, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(np.array(found["estimates"]) - truth))))


def compared(label: str, job: str, reports: dict[str, dict], truth: np.ndarray) -> Iterator[Figure]:
    """One job, against each tool whose report has it."""
    ours, gains = reports["apportion"][job], []
    yield Figure(f"{label}: error", error(ours, truth))
    yield Figure(f"{label}: seconds", ours["seconds"])
    for peer, own in reports.items():
        if peer != "apportion" and job in own:
            accuracy, speed = error(own[job], truth) / error(ours, truth), own[job]["seconds"] / ours["seconds"]
            yield Figure(f"{label}: {peer}'s error over ours", accuracy)
            yield Figure(f"{label}: {peer}'s time over ours", speed)
            # Where we are the less accurate, equal error would take that many times the runs, squared.
            gains.append(max(accuracy, speed * min(accuracy, 1) ** 2))
    if gains:
        yield Figure(f"{label}: gain over the best peer, in error or in time at equal error", min(gains), at_least=2)


def _base_python(peer: str) -> str | None:
    if peer != "jaxgsa" or sys.version_info >= (3, 12):
        return sys.executable
    command = shutil.which(os.environ.get(NEWER_PYTHON, "python3.12"))
    if command is None:
        return None
    # A pyenv shim is on PATH even when its version is not selected.
    ask = [command, "-c", "import sys; print(sys.executable)"]
    found = subprocess.run(ask, capture_output=True, text=True, env=os.environ | {"PYENV_VERSION": "3.12"})
    return found.stdout.strip() or None
