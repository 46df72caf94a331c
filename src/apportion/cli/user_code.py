"""Loading a function from the user's file."""

import sys
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from apportion.errors import InputError
from apportion.models import Model
from apportion.models.tracebacks import describe
from apportion.wording import listing


def load_function(path: Path, name: str) -> Any:
    """The function or `Model` called `name` in the Python file at `path`."""
    module = _import_file(path)
    if not hasattr(module, name):
        own = [
            key
            for key, value in vars(module).items()
            if isinstance(value, Model) or (callable(value) and getattr(value, "__module__", None) == module.__name__)
        ]
        raise InputError(f"{path} has no `{name}`. It defines {listing(own) or 'no functions'}.")
    found = getattr(module, name)
    if not callable(found) and not isinstance(found, Model):
        raise InputError(f"`{name}` in {path} is a {type(found).__name__}, not a function.")
    return found


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the path of a Python file, as in model.py:predict.")
    file = path.resolve()
    # Under its own name where that is free, so that workers and its neighbours can import it too.
    name = file.stem.replace(".", "_")
    while name in sys.modules or name in sys.stdlib_module_names:
        if getattr(sys.modules.get(name), "__file__", None) == str(file):
            return sys.modules[name]
        name += "_"
    if str(file.parent) not in sys.path:
        # A file such as random.py must not hide the module that it is named after.
        sys.path.insert(0 if name == file.stem else len(sys.path), str(file.parent))

    loader = SourceFileLoader(name, str(file))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise InputError(_why_not_loaded(path, error)) from error
    return module


def _why_not_loaded(path: Path, error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        place = f"{error.filename}, line {error.lineno}" if error.filename and error.lineno else path
        return f"Cannot load {path}: there is a syntax error ({place}): {error.msg}."
    problem = f"Loading {path} raised {describe(error)}."
    if isinstance(error, SystemExit):
        return f'{problem} Put the code that runs it as a script under `if __name__ == "__main__":`.'
    if isinstance(error, ModuleNotFoundError):
        return f"{problem} Install it for the Python that runs apportion, {sys.executable}."
    return problem
