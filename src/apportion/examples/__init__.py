"""Worked cases. Each is a package whose analysis.py has `main(out, seed)`."""

from importlib import import_module
from pathlib import Path

from apportion.errors import InputError

EXAMPLES = {
    "wuhan-sir": "an epidemic model, fitted to the first cases of COVID-19",
    "car-t": "the kinetics of CAR-T cells",
    "deb-tgi": "tumour growth inhibition, with a dynamic energy budget",
    "pbpk": "a physiologically based pharmacokinetic model",
    "kidney": "the value of information, in a Markov cohort model of kidney disease",
}

_SCRIPT = '''"""Runs the copy of the example that is in this folder."""

from pathlib import Path

from {package}.analysis import main

if __name__ == "__main__":
    main(Path(__file__).parent / "rerun", seed={seed})
'''


def run_example(name: str, folder: Path, seed: int = 0) -> None:
    """Carry out an example's analyses, and save their results in `folder`."""
    import_module(f"{__name__}.{_package(name)}.analysis").main(folder, seed)


def copy_example(name: str, folder: Path, seed: int = 0) -> Path:
    """Copy an example's code and data into `folder`, and return a script that runs the copy.

    Raises:
        InputError: if that would overwrite code or data that differ. Nothing is then copied.
    """
    from apportion.storage import write_atomically

    package = _package(name)
    source, script = Path(__file__).parent / package, folder / f"run_{package}.py"
    files = [path for path in sorted(source.rglob("*")) if path.is_file() and "__pycache__" not in path.parts]
    contents = {folder / package / path.relative_to(source): _standalone(path, package) for path in files}
    for path, content in contents.items():
        if _holds_something_else(path, content):
            raise InputError(f"{path} exists and differs from the example's. Move it, or choose another folder.")
    if not script.exists():
        contents[script] = _SCRIPT.format(package=package, seed=seed).encode()
    for path, content in contents.items():
        write_atomically(path, content)
    return script


def _package(name: str) -> str:
    return name.replace("-", "_")


def _standalone(path: Path, package: str) -> bytes:
    """The copy imports its own modules, so that edits to them count."""
    content = path.read_bytes()
    return content.replace(f"{__name__}.{package}".encode(), package.encode()) if path.suffix == ".py" else content


def _holds_something_else(path: Path, content: bytes) -> bool:
    try:
        return path.read_bytes() != content
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Choose another folder.") from error
