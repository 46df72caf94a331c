"""Where batches run: in this process, in new ones, on the user's executor, or on a Dask cluster."""

import io
import marshal
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeAlias

import cloudpickle

from apportion.errors import InputError, ModelError
from apportion.models.calls import Batch, Picks, Reply, call
from apportion.models.tracebacks import describe, is_users

# Takes batches lazily, and yields their replies in any order. Each travels with its place among the rows.
Workers: TypeAlias = Callable[[Iterator[tuple[Picks, Batch]]], Generator[tuple[Picks, Reply], None, None]]

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_WORKER_DIED = (
    "A worker process died while running the model: it crashed, or ran out of memory. "
    "Try fewer workers or a smaller `batch_size`; with one worker, the model runs in this process."
)
_SECONDS_BETWEEN_COUNTS = 2.0
_FEWEST_SLOTS = 2  # an adaptive cluster starts workers only for tasks that are waiting


@contextmanager
def open_workers(f: Callable[..., Any], count: int, executor: Any) -> Iterator[Workers]:
    """Workers that call `f`. With an executor, `count` only says how many batches it can take at once."""
    if executor is None and count == 1:
        yield lambda batches: ((picks, call(f, batch)) for picks, batch in batches)
        return
    model = PickledModel(f, remote=is_dask_client(executor))
    if executor is None or is_dask_client(executor):
        _ = model.packed  # fails here, with the reason, rather than in another thread
    if executor is None:
        with _processes(int(count)) as pool:
            yield partial(_share_out, lambda batch: pool.submit(open_and_call, model, batch), lambda: count)
    elif is_dask_client(executor):
        cluster = Cluster(executor, model)
        yield partial(_share_out, cluster.submit, lambda: max(count, cluster.slots()))
    else:
        slots = count if count > 1 else getattr(executor, "_max_workers", None) or os.cpu_count() or 1
        yield partial(_share_out, partial(executor.submit, open_and_call, model), lambda: slots)


@contextmanager
def _processes(count: int) -> Iterator[Executor]:
    """Loky's processes neither fork (unsafe beside JAX and BLAS threads) nor rerun the user's script."""
    import loky

    threads = str(max(1, loky.cpu_count() // count))
    pool = loky.ProcessPoolExecutor(
        count,
        initializer=_prepare_worker,
        initargs=(os.getpid(),),
        env={name: os.environ.get(name, threads) for name in _THREAD_SETTINGS},
    )
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def _prepare_worker(parent: int) -> None:
    # Ctrl-C reaches the workers too, and is ours to act on. Unlike SIG_IGN, a handler is not passed on to programs
    # that the model starts.
    signal.signal(signal.SIGINT, lambda *_: None)

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # where a killed analysis would leave its workers waiting for ever
        threading.Thread(target=end_with_parent, daemon=True).start()


def _share_out(
    submit: Callable[[Batch], "Future[Reply]"], slots: Callable[[], int], batches: Iterator[tuple[Picks, Batch]]
) -> Generator[tuple[Picks, Reply], None, None]:
    in_flight: dict[Future[Reply], Picks] = {}
    try:
        while True:
            # Twice the slots, so that no worker waits for its next batch.
            for picks, batch in islice(batches, max(0, 2 * slots() - len(in_flight))):
                in_flight[submit(batch)] = picks
            if not in_flight:
                return
            # On Windows, Ctrl-C cannot interrupt an endless wait.
            done = wait(in_flight, timeout=0.5, return_when=FIRST_COMPLETED).done
            # Failures last, so that the batches that finished beside them are still stored.
            for future in sorted(done, key=lambda future: future.cancelled() or future.exception() is not None):
                yield in_flight.pop(future), future.result()
    except ModelError:
        raise
    except Exception as error:
        if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
            raise ModelError(_WORKER_DIED) from error
        raise ModelError(f"The executor could not run the model ({type(error).__name__}: {error}).") from error
    finally:
        for future in in_flight:
            future.cancel()


class PickledModel:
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


def open_and_call(model: PickledModel, batch: Batch) -> Reply:
    return call(model.open(), batch)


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


def is_dask_client(executor: object) -> bool:
    return hasattr(executor, "get_executor") and hasattr(executor, "nthreads")


class Cluster:
    """Sends the model once, as a task that Dask repeats if the workers that held it are lost."""

    def __init__(self, client: Any, model: PickledModel) -> None:
        self._client = client
        # Not pure: Dask would otherwise answer a repeated batch of a stochastic model from its cache.
        self._executor = client.get_executor(pure=False)
        self._model = client.submit(_arrived, model, pure=False)
        self._slots, self._counted = 0, -float("inf")

    def submit(self, batch: Batch) -> "Future[Reply]":
        return self._executor.submit(open_and_call, self._model, batch)

    def slots(self) -> int:
        """The threads that the cluster has now; a queue's jobs come and go."""
        if time.monotonic() - self._counted > _SECONDS_BETWEEN_COUNTS:
            self._slots, self._counted = sum(self._client.nthreads().values()), time.monotonic()
        return max(self._slots, _FEWEST_SLOTS)


@contextmanager
def connected(scheduler: str) -> Iterator[Any]:
    """A client of the scheduler at an address, or of the one that wrote a scheduler file."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("Running on a cluster needs Dask. Install it: pip install 'apportion[dask]'.") from None
    where = {"scheduler_file" if scheduler.endswith(".json") else "address": scheduler}
    try:
        if "scheduler_file" in where:
            Path(scheduler).stat()  # Dask would wait for it for ever
        client = Client(**where, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler} ({error}). Start one with `dask scheduler`, and give the "
            "address that it prints."
        ) from error
    with client:
        yield client


def _arrived(model: PickledModel) -> PickledModel:
    return model
