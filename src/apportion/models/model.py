"""A function, and how to call it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from apportion.errors import InputError, require_choice, require_whole
from apportion.models.calls import Takes
from apportion.models.progress import Progress
from apportion.models.runner import Runner
from apportion.models.stored.store import Store
from apportion.models.workers import open_workers
from apportion.names import count_of


@dataclass(frozen=True)
class Model:
    """A function of the inputs, and how to call it.

    Attributes:
        f: Returns, for each run, a number, several numbers, or a dict of them. NaN marks a run that failed.
        takes: What `f` is given: "frame", a DataFrame with a row per run; "array", the same as an (n, d) array;
            or "row", one run, to be read by name (`row["cl"]`), by position, or by unpacking.
        workers: The number of processes that share the runs.
        executor: A Dask client or any `concurrent.futures` executor, in place of new processes. It is left running.
        batch_size: The most runs in one call. By default batches start small, and grow to at most 1 MiB of inputs.
        store: A folder that keeps every finished batch, so that an analysis that is run again goes on where it
            stopped. Runs are reused only while the model's code, the values it refers to and its files are unchanged.
        version: Your own name for this state of the model, which the store then trusts in place of reading its code.
    """

    f: Callable[..., Any]
    _: KW_ONLY
    takes: Takes = "frame"
    workers: int = 1
    executor: Any = None
    batch_size: int | None = None
    store: str | PathLike[str] | None = None
    version: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.f):
            raise InputError(
                f"The model must be a function, not a {type(self.f).__name__}. "
                "Pass the function itself, without calling it; outputs that you already have go in `outputs=`."
            )
        require_choice("takes", self.takes, Takes)
        require_whole("workers", self.workers or 0, least=1)
        require_whole("batch_size", self.batch_size, least=1)
        if self.executor is not None and (isinstance(self.executor, type) or not hasattr(self.executor, "submit")):
            raise InputError(f"`executor` must be a Dask client or a running executor, not {self.executor!r}.")
        if self.store is not None and not isinstance(self.store, str | PathLike):
            raise InputError(f"`store` must be the path of a folder, not {self.store!r}.")

    @contextmanager
    def running(self, progress: bool | None = None) -> Iterator[Runner]:
        """Keep the workers and the progress display alive for any number of rounds of runs.

        Progress is shown on a terminal or in a notebook, unless `progress` forces it on or off.
        """
        with ExitStack() as stack:
            store = None
            if self.store is not None:
                identity = (self.takes, self.f if self.version is None else str(self.version))
                store = stack.enter_context(closing(Store(Path(self.store).absolute(), identity)))
            workers = stack.enter_context(open_workers(self.f, self.workers, self.executor))
            display = stack.enter_context(closing(Progress(progress)))
            runner = Runner(workers, self.takes, self.batch_size, display, store)
            yield runner
        if runner.reused:
            logging.getLogger("apportion").info(f"Took {count_of(runner.reused, 'run')} from those in {self.store}.")


ModelLike = Callable[..., Any] | Model


def as_model(function_or_model: ModelLike) -> Model:
    """Take a plain function to be a function of a DataFrame."""
    return function_or_model if isinstance(function_or_model, Model) else Model(function_or_model)
