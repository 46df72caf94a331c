"""Running batches on a Dask cluster. The client is the user's, so Dask is imported only to make one."""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from apportion.errors import InputError
from apportion.models.calls import Batch, Reply
from apportion.models.parcel import Parcel, open_and_call

_SECONDS_BETWEEN_COUNTS = 2.0
_FEWEST_SLOTS = 2  # an adaptive cluster starts workers only for tasks that are waiting


def is_dask_client(executor: object) -> bool:
    return hasattr(executor, "get_executor") and hasattr(executor, "nthreads")


class Cluster:
    """Sends the model once, as a task that Dask repeats if the workers that held it are lost."""

    def __init__(self, client: Any, parcel: Parcel) -> None:
        self._client = client
        # Not pure: Dask would otherwise answer a repeated batch of a stochastic model from its cache.
        self._executor = client.get_executor(pure=False)
        self._parcel = client.submit(_arrived, parcel, pure=False)
        self._slots, self._counted = 0, -float("inf")

    def submit(self, batch: Batch) -> "Future[Reply]":
        return self._executor.submit(open_and_call, self._parcel, batch)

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


def _arrived(parcel: Parcel) -> Parcel:
    return parcel
