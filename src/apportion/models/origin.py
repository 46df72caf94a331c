"""Telling the user's own files and modules from installed ones."""

import os
import site
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

OWN_FOLDER = Path(__file__).parents[1]

_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), str(OWN_FOLDER))
_INSTALLED = tuple(str(path) + os.sep for folder in map(Path, _FOLDERS) for path in (folder, folder.resolve()))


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
