"""A function, and how to call it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

import pandas as pd

from apportion.coordinates import Variable
from apportion.errors import InputError, require_choice, require_whole
from apportion.models.calls import Takes
from apportion.models.progress import Progress
from apportion.models.runner import Runner
from apportion.models.store import FolderStore, Store, TableStore
from apportion.models.workers import open_workers
from apportion.names import count_of


@dataclass(frozen=True)
class Model:
    """A function of the inputs, and how to call it.

    Attributes:
        f: Returns, for each run, a number, several numbers, or a dict of them. NaN marks a run that failed.
        takes: What `f` is given: "frame", a DataFrame with a row per run; "array", the same as an (n, d) array;
            "row", one run, to be read by name (`row["cl"]`), by position, or by unpacking; or "dataset", an xarray
            Dataset of the draws' own variables, dimensions, coordinates and integer types, along `run`.
        workers: The number of processes that share the runs.
        executor: A Dask client or any `concurrent.futures` executor, in place of new processes. It is left running.
        batch_size: The most runs in one call. By default batches start small, and grow to at most 1 MiB of inputs.
        store: A folder that keeps every finished batch, so that an analysis that is run again goes on where it
            stopped; or the `runs` of the error that stopped it. Some are run again, and must give the same outputs.
        version: Your own name for this state of the model, which the store then trusts in place of reading its code.
        unchanged: Your word that the stored runs hold for this model, where that cannot be shown: it is stochastic,
            or its code has been edited.
    """

    f: Callable[..., Any]
    _: KW_ONLY
    takes: Takes = "frame"
    workers: int = 1
    executor: Any = None
    batch_size: int | None = None
    store: str | PathLike[str] | pd.DataFrame | None = None
    version: str | None = None
    unchanged: bool = False
    variables: tuple[Variable, ...] = field(default=(), repr=False)  # a study sets these from its draws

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
        if self.store is not None and not isinstance(self.store, str | PathLike | pd.DataFrame):
            raise InputError(f"`store` must be the path of a folder, or an error's `runs`, not {self.store!r}.")
        if not isinstance(self.unchanged, bool):
            raise InputError(f"`unchanged` must be True or False; got {self.unchanged!r}.")

    @property
    def seed(self) -> int | None:
        """That of the analysis whose `runs` are the store."""
        return self.store.attrs.get("seed") if isinstance(self.store, pd.DataFrame) else None

    @contextmanager
    def running(
        self, progress: bool | None = None, budget: int | None = None, seed: int | None = None
    ) -> Iterator[Runner]:
        """Keep the workers and the progress display alive for any number of rounds of runs.

        Progress is shown on a terminal or in a notebook, unless `progress` forces it on or off. Checking stored runs
        never takes the calls above `budget`. An exception that leaves the block gets the finished runs as its `runs`,
        with the `seed` that planned them.
        """
        with ExitStack() as stack:
            store: Store | None = None
            if isinstance(self.store, pd.DataFrame):
                store = TableStore(self.store)
            elif self.store is not None:
                version = None if self.version is None else str(self.version)
                folder = FolderStore(Path(self.store).absolute(), self.f, self.takes, version, self.unchanged)
                store = stack.enter_context(closing(folder))
            workers = stack.enter_context(open_workers(self.f, self.workers, self.executor))
            display = stack.enter_context(closing(Progress(progress)))
            runner = Runner(workers, self.takes, self.batch_size, display, store, budget, self.variables)
            try:
                yield runner
            except (Exception, KeyboardInterrupt) as error:
                runs = vars(error)["runs"] = runner.finished()
                if runs is not None and not isinstance(store, FolderStore):
                    runs.attrs["seed"] = seed
                    error.add_note(
                        f"This error's `runs` holds {count_of(len(runs), 'finished run')} (at a prompt, "
                        "`sys.last_value.runs`). To go on from them, run the analysis again with "
                        f"`ap.Model(f, store=error.runs)`{'' if seed is None else f' and `rng={seed}`'}."
                    )
                raise
        if runner.reused:
            logging.getLogger("apportion").info(f"Took {count_of(runner.reused, 'run')} from the store.")


ModelLike = Callable[..., Any] | Model


def as_model(function_or_model: ModelLike) -> Model:
    """Take a plain function to be a function of a DataFrame."""
    return function_or_model if isinstance(function_or_model, Model) else Model(function_or_model)


def replicated(model: Model) -> Model:
    """The model with its outputs' jackknife replicates, if it rests on a sample, as `population_model` does."""
    if not hasattr(type(model.f), "with_replicates"):
        return model
    return replace(
        model, f=cast(Any, model.f).with_replicates(), version=model.version and f"{model.version}, replicated"
    )
