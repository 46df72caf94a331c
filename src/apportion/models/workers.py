"""Where batches run: in this process, in new ones, or on the user's executor."""

import os
import signal
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeAlias

from apportion.errors import ModelError
from apportion.models.calls import Batch, Outcome, call
from apportion.models.parcel import Parcel

# Takes batches lazily, and yields their outcomes in any order. Each travels with its place among the rows.
Workers: TypeAlias = Callable[[Iterator[tuple[slice, Batch]]], Generator[tuple[slice, Outcome], None, None]]

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


@contextmanager
def open_workers(f: Callable[..., Any], count: int, executor: Executor | None) -> Iterator[Workers]:
    """Workers that call `f`. With an executor, `count` only says how many batches it can take at once."""
    if executor is None and count == 1:
        yield lambda batches: ((span, call(f, batch)) for span, batch in batches)
        return
    parcel = Parcel(f)
    if executor is not None:
        slots = count if count > 1 else getattr(executor, "_max_workers", None) or os.cpu_count() or 1
        yield lambda batches: _share_out(executor, slots, parcel, batches)
        return
    _ = parcel.packed  # fails here, with the reason, rather than in the pool's feeder thread
    with _processes(int(count)) as pool:
        yield lambda batches: _share_out(pool, count, parcel, batches)


@contextmanager
def _processes(count: int) -> Iterator[Executor]:
    """Loky's processes neither fork (unsafe beside JAX and BLAS threads) nor rerun the user's script."""
    import loky

    threads = str(max(1, loky.cpu_count() // count))
    pool = loky.ProcessPoolExecutor(
        count,
        # Ctrl-C reaches the workers too, and is ours to act on. Unlike SIG_IGN, a handler is not passed on to
        # programs that the model starts.
        initializer=signal.signal,
        initargs=(signal.SIGINT, lambda *_: None),
        env={name: os.environ.get(name, threads) for name in _THREAD_SETTINGS},
    )
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def _share_out(
    executor: Executor, slots: int, parcel: Parcel, batches: Iterator[tuple[slice, Batch]]
) -> Generator[tuple[slice, Outcome], None, None]:
    in_flight: dict[Future[Outcome], slice] = {}
    try:
        while True:
            # Twice the slots, so that no worker waits for its next batch.
            for span, batch in islice(batches, 2 * slots - len(in_flight)):
                in_flight[executor.submit(_open_and_call, parcel, batch)] = span
            if not in_flight:
                return
            # On Windows, Ctrl-C cannot interrupt an endless wait.
            for future in wait(in_flight, timeout=0.5, return_when=FIRST_COMPLETED).done:
                yield in_flight.pop(future), future.result()
    except ModelError:
        raise
    except BrokenExecutor as error:
        raise ModelError(
            "A worker process died while running the model: it crashed, or ran out of memory. "
            "Try fewer workers or a smaller `batch_size`; with one worker, the model runs in this process."
        ) from error
    except Exception as error:
        raise ModelError(f"The executor could not run the model ({type(error).__name__}: {error}).") from error
    finally:
        for future in in_flight:
            future.cancel()


def _open_and_call(parcel: Parcel, batch: Batch) -> Outcome:
    return call(parcel.open(), batch)
