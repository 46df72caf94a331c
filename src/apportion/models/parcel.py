"""Carrying a function to other processes."""

import io
import marshal
import sys
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from types import CodeType
from typing import Any

import cloudpickle

from apportion.errors import ModelError
from apportion.models.blame import describe


class Parcel:
    """A function that survives any executor's pickling, even as a lambda, and is not pickled at all for threads."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self._f: Callable[..., Any] | None = f

    def __getstate__(self) -> dict[str, Any]:
        return {"_f": None, "packed": self.packed}

    @cached_property
    def packed(self) -> bytes:
        """The function as bytes."""
        home = sys.modules.get(getattr(self._f.func if isinstance(self._f, partial) else self._f, "__module__", ""))
        by_value = (
            home is not None
            and not _importable(home)
            and home.__name__ not in cloudpickle.list_registry_pickle_by_value()
        )
        if by_value:
            cloudpickle.register_pickle_by_value(home)
        try:
            _Pickler(stream := io.BytesIO()).dump(self._f)
            return stream.getvalue()
        except Exception as error:
            raise ModelError(
                f"The model cannot be sent to other processes ({type(error).__name__}: {error}). Create that object "
                "inside the function, or use threads: `ap.Model(f, executor=ThreadPoolExecutor())`."
            ) from error
        finally:
            if by_value:
                cloudpickle.unregister_pickle_by_value(home)

    def open(self) -> Callable[..., Any]:
        """The function. It is unpacked within a task, because an error on arrival would break the executor."""
        return self._f if self._f is not None else _unpacked(self.packed)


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


def _importable(module: Any) -> bool:
    """Whether a fresh process would find this module by its name, as it would not one loaded from a path."""
    if "." in module.__name__ or module.__name__ == "__main__" or getattr(module, "__file__", None) is None:
        return True
    specs = (finder.find_spec(module.__name__, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    spec = next(filter(None, specs), None)
    return spec is not None and spec.origin == module.__file__
