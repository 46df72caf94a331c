"""The other tools, each in its own environment under .venv/peers, made when it is first asked for.

python = peers.python("SALib")
if python is None:
    peers.not_measured("SALib")
else:
    cost = harness.fresh(["-c", SCRIPT], python)
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness import HERE

FOLDER = HERE.parent / ".venv" / "peers"
VERSIONS = {"SALib": "1.6.0", "openturns": "1.28", "jaxgsa": "1.3.1"}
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
    subprocess.run([interpreter, "-m", "pip", "install", "--quiet", f"{peer}=={VERSIONS[peer]}"], check=True)
    ready.touch()
    return interpreter


def not_measured(peer: str) -> None:
    print(f"      {peer}: not measured. It needs python3.12 on PATH, or its path in {NEWER_PYTHON}.", flush=True)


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
