"""Worked cases: each is a folder with draws.csv, model.py and the script that made the draws."""

from pathlib import Path

from apportion.errors import InputError

EXAMPLES = {
    "oral-dose": "One oral dose of a drug: a one-compartment model, fitted to simulated concentrations.",
}


def copy_example(name: str, folder: Path) -> tuple[Path, Path]:
    """Copy an example's draws and model into `folder`, and return their paths. No different file is overwritten."""
    from apportion.files import write_atomically  # `--help` imports this module, for the names alone

    source = Path(__file__).parent / name.replace("-", "_")
    draws, model = folder / "draws.csv", folder / "model.py"
    contents = {path: (source / path.name).read_bytes() for path in (draws, model)}
    for path, content in contents.items():
        if _holds_something_else(path, content):
            raise InputError(f"{path} exists and differs from the example's. Move it, or choose another folder.")
    for path, content in contents.items():
        write_atomically(path, content)
    return draws, model


def _holds_something_else(path: Path, content: bytes) -> bool:
    try:
        return path.read_bytes() != content
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Choose another folder.") from error
