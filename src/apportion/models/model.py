"""A function, and how to call it."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, get_args

from apportion.errors import InputError
from apportion.models.calls import Takes
from apportion.models.progress import Progress
from apportion.models.runner import Runner
from apportion.models.workers import open_workers


@dataclass(frozen=True)
class Model:
    """A function of the inputs, and how to call it.

    Parameters
    ----------
    f
        Returns, for each run, a number, several numbers, or a dict of them. NaN marks a run that failed.
    takes
        What `f` is given: "frame", a DataFrame with a row per run; "array", the same as an (n, d) array;
        or "row", one run, to be read by name (`row["cl"]`), by position, or by unpacking.
    workers
        The number of processes that share the runs.
    executor
        Any `concurrent.futures` executor, to use in place of new processes. It is left running.
    batch_size
        The most runs in one call. By default batches start small, and grow to at most 1 MiB of inputs.
    """

    f: Callable[..., Any]
    _: KW_ONLY
    takes: Takes = "frame"
    workers: int = 1
    executor: Executor | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if not callable(self.f):
            raise InputError(
                f"The model must be a function, not a {type(self.f).__name__}. "
                "Pass the function itself, without calling it; outputs that you already have go in `outputs=`."
            )
        if self.takes not in get_args(Takes):
            raise InputError(f'`takes` must be "frame", "array" or "row", not {self.takes!r}.')
        _require_count("workers", self.workers)
        if self.batch_size is not None:
            _require_count("batch_size", self.batch_size)
        if self.executor is not None and (isinstance(self.executor, type) or not hasattr(self.executor, "submit")):
            raise InputError(f"`executor` must be a running concurrent.futures executor, not {self.executor!r}.")

    @contextmanager
    def running(self, progress: bool | None = None) -> Iterator[Runner]:
        """Keep the workers and the progress display alive for any number of rounds of runs.

        Progress is shown on a terminal or in a notebook, unless `progress` forces it on or off.
        """
        with open_workers(self.f, self.workers, self.executor) as workers, closing(Progress(progress)) as display:
            yield Runner(workers, self.takes, self.batch_size, display)


def as_model(function_or_model: Callable[..., Any] | Model) -> Model:
    """Take a plain function to be a function of a DataFrame."""
    return function_or_model if isinstance(function_or_model, Model) else Model(function_or_model)


def _require_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"`{name}` must be a whole number of at least 1, not {value!r}.")
