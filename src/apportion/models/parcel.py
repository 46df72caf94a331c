"""Carrying a function to other processes."""

import io
import marshal
import sys
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from apportion.errors import ModelError
from apportion.models.blame import describe
from apportion.models.calls import Batch, Reply, call
from apportion.models.origin import is_users


class Parcel:
    """A function that survives any executor's pickling, even as a lambda, and is not pickled at all for threads.

    With `remote`, it is bound for processes that cannot import the user's files, so it carries their code too.
    """

    def __init__(self, f: Callable[..., Any], *, remote: bool = False) -> None:
        self._remote = remote
        self._f: Callable[..., Any] | None = f

    def __getstate__(self) -> dict[str, Any]:
        return {"_f": None, "packed": self.packed}

    @cached_property
    def packed(self) -> bytes:
        """The function as bytes."""
        home = sys.modules.get(getattr(self._f.func if isinstance(self._f, partial) else self._f, "__module__", ""))
        carried = {home} if home is not None and not _importable(home) else set()
        if self._remote:
            carried |= {module for name, module in sys.modules.copy().items() if _is_loose_file(name, module)}
        carried = {module for module in carried if module.__name__ not in cloudpickle.list_registry_pickle_by_value()}
        for module in carried:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(stream := io.BytesIO()).dump(self._f)
            return stream.getvalue()
        except Exception as error:
            raise ModelError(
                f"The model cannot be sent to other processes ({type(error).__name__}: {error}). Create that object "
                "inside the function, or use threads: `ap.Model(f, executor=ThreadPoolExecutor())`."
            ) from error
        finally:
            for module in carried:
                cloudpickle.unregister_pickle_by_value(module)

    def open(self) -> Callable[..., Any]:
        """The function. It is unpacked within a task, because an error on arrival would break the executor."""
        return self._f if self._f is not None else _unpacked(self.packed)


def open_and_call(parcel: Parcel, batch: Batch) -> Reply:
    return call(parcel.open(), batch)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the name of each function's file, which cloudpickle erases and error messages need."""

    def reducer_override(self, obj: Any) -> Any:
        return (marshal.loads, (marshal.dumps(obj),)) if isinstance(obj, CodeType) else super().reducer_override(obj)


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Callable[..., Any]:
    """Kept between batches, so that a model compiles or fills its caches once per worker."""
    try:
        return cloudpickle.loads(packed)
    except (Exception, SystemExit) as error:
        raise ModelError(
            f"A worker could not load the model: {describe(error)}. Make what it imports available to the workers."
        ) from error


def _is_loose_file(name: str, module: object) -> bool:
    """Whether this is one of the user's Python files outside any package."""
    if not isinstance(module, ModuleType) or module.__name__ != name or "." in name:
        return False
    return is_users(module) and "__path__" not in vars(module)


def _importable(module: Any) -> bool:
    """Whether a fresh process would find this module by its name, as it would not one loaded from a path."""
    if "." in module.__name__ or module.__name__ == "__main__" or getattr(module, "__file__", None) is None:
        return True
    specs = (finder.find_spec(module.__name__, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    spec = next(filter(None, specs), None)
    return spec is not None and spec.origin == module.__file__
