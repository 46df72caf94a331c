"""Run the project's tasks from a fresh checkout. Each makes .venv and installs what it needs.

python tasks.py example [options]       analyse the Wuhan epidemic example, into out/wuhan-sir
python tasks.py test [pytest options]   run the tests
python tasks.py slow [pytest options]   run the long statistical and installation tests
python tasks.py lint                    check style, formatting and types
python tasks.py docs                    build the manual, into site/
python tasks.py benchmark [options]     run benchmarks/run.py
"""

# No recent syntax here: an old Python must get far enough to be told that it is too old.
import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OLDEST_PYTHON = (3, 11)
ONE_BLAS_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)


def python(*arguments: str, **env: str) -> int:
    """Run the environment's Python in the project's root, and return its exit status."""
    return subprocess.call([str(PYTHON), *arguments], cwd=ROOT, env={**os.environ, **env})


def install(dev: bool) -> None:
    """Make .venv and install the project, unless that was already done for this pyproject.toml in this place."""
    fingerprint = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / "installed.txt"
    wanted = fingerprint + (" dev" if dev else "")
    if PYTHON.exists() and stamp.exists() and stamp.read_text().startswith(wanted):
        return
    print("Installing into .venv", file=sys.stderr, flush=True)
    stamp.unlink(missing_ok=True)
    has_pip = PYTHON.exists() and PYTHON.with_stem("pip").exists()
    if not has_pip and subprocess.call([sys.executable, "-m", "venv", str(VENV)]):
        sys.exit("Could not make .venv. On Debian and Ubuntu, install python3-venv.")
    if python("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", ".[dev]" if dev else "."):
        sys.exit("The installation failed; pip's messages are above.")
    stamp.write_text(wanted)


def example(*options: str) -> int:
    install(dev=False)
    return python("-m", "apportion", "example", "wuhan-sir", "--out", "out/wuhan-sir", *options)


def test(*options: str) -> int:
    install(dev=True)
    return python("-m", "pytest", "-n", "auto", *options, **ONE_BLAS_THREAD)


def slow(*options: str) -> int:
    return test("-m", "slow", *options)


def lint(*options: str) -> int:
    if options:
        sys.exit("lint takes no options.")
    install(dev=True)
    statuses = [
        python("-m", "ruff", "check", "."),
        python("-m", "ruff", "format", "--check", "."),
        python("-m", "mypy", "src"),
    ]
    return int(any(statuses))


def docs(*options: str) -> int:
    install(dev=True)
    return python("-m", "mkdocs", "build", *options)


def benchmark(*options: str) -> int:
    install(dev=True)
    return python("benchmarks/run.py", *options)


def main(name: str = "", *options: str) -> int:
    if sys.version_info < OLDEST_PYTHON:
        needed, found = (".".join(map(str, version[:2])) for version in (OLDEST_PYTHON, sys.version_info))
        sys.exit(f"apportion needs Python {needed} or newer, and this is {found}. Run tasks.py with a newer one.")
    tasks = {task.__name__: task for task in (example, test, slow, lint, docs, benchmark)}
    if name not in tasks:
        print(__doc__)
        return 0 if name in ("-h", "--help") else 2
    try:
        return tasks[name](*options)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
