"""Where batches run: in this process, in new ones, on the user's executor, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

from apportion.errors import ModelError
from apportion.models.calls import Batch, Picks, Reply, call
from apportion.models.cluster import Cluster, is_dask_client
from apportion.models.parcel import Parcel, open_and_call

# Takes batches lazily, and yields their replies in any order. Each travels with its place among the rows.
Workers: TypeAlias = Callable[[Iterator[tuple[Picks, Batch]]], Generator[tuple[Picks, Reply], None, None]]

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_WORKER_DIED = (
    "A worker process died while running the model: it crashed, or ran out of memory. "
    "Try fewer workers or a smaller `batch_size`; with one worker, the model runs in this process."
)


@contextmanager
def open_workers(f: Callable[..., Any], count: int, executor: Any) -> Iterator[Workers]:
    """Workers that call `f`. With an executor, `count` only says how many batches it can take at once."""
    if executor is None and count == 1:
        yield lambda batches: ((picks, call(f, batch)) for picks, batch in batches)
        return
    parcel = Parcel(f, remote=is_dask_client(executor))
    if executor is None or is_dask_client(executor):
        _ = parcel.packed  # fails here, with the reason, rather than in another thread
    if executor is None:
        with _processes(int(count)) as pool:
            yield partial(_share_out, lambda batch: pool.submit(open_and_call, parcel, batch), lambda: count)
    elif is_dask_client(executor):
        cluster = Cluster(executor, parcel)
        yield partial(_share_out, cluster.submit, lambda: max(count, cluster.slots()))
    else:
        slots = count if count > 1 else getattr(executor, "_max_workers", None) or os.cpu_count() or 1
        yield partial(_share_out, partial(executor.submit, open_and_call, parcel), lambda: slots)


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
