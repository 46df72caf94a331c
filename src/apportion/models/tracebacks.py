"""Telling the user's code from installed code, and where in it an exception arose."""

import os
import site
import sys
import sysconfig
import traceback
from pathlib import Path
from types import ModuleType

_OWN_FOLDER = Path(__file__).parents[1]

_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), str(_OWN_FOLDER))
_INSTALLED = tuple(str(path) + os.sep for folder in map(Path, _FOLDERS) for path in (folder, folder.resolve()))


def is_own(path: str) -> bool:
    """Whether a file belongs to apportion."""
    return Path(path).is_relative_to(_OWN_FOLDER)


def is_installed(path: str) -> bool:
    """Whether a file belongs to Python, to a library or to apportion."""
    return path.startswith(_INSTALLED)


def is_users(module: ModuleType | str | None) -> bool:
    """Whether a module, or the module of this name, is code that the user may edit."""
    found = sys.modules.get(module) if isinstance(module, str) else module
    if found is None or found.__name__ == "__main__":
        return True
    file = vars(found).get("__file__")
    return isinstance(file, str) and file.endswith(".py") and not is_installed(file)


def describe(error: BaseException) -> str:
    """The exception and the user's line that led to it: `KeyError: 'k' (model.py, line 3)`."""
    text = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    frame = users_frame(error)
    return f"{text} ({frame.filename}, line {frame.lineno})" if frame else text


def users_frame(error: BaseException) -> traceback.FrameSummary | None:
    """The deepest frame outside installed libraries, or the model's own if it is itself installed."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not is_own(frame.filename)
        and not frame.filename.startswith("<frozen")
        and not frame.filename.endswith((".pyx", ".pxi"))
    ]
    for frame in reversed(frames):
        if not is_installed(frame.filename):
            return frame
    return frames[0] if frames else None
