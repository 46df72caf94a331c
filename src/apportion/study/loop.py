"""The one loop of every study: a method asks for rows, is given their outputs, and then finishes or asks for more.

A method is a generator, so the same code serves a model in this process, a cluster and an external simulator.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats
from apportion.errors import FailedRunsError, InputError, ModelError
from apportion.models import Model
from apportion.models.calls import Errors
from apportion.randomness import stream
from apportion.study.outputs import Failures, describe_failures, require_size

T = TypeVar("T")

DROP_THEM = 'Repair the model or, for results given that it succeeds, pass failures="drop" (--drop-failed).'


class Request(NamedTuple):
    """Rows to run. `later` counts the rows that are sure to follow, for the progress bar."""

    rows: pd.DataFrame
    errors: Errors
    later: int = 0


Steps: TypeAlias = Generator[Request, pd.DataFrame, T]


@dataclass(eq=False)
class Loop:
    """What a study may spend and has spent, and the checks that every output passes on its way to a method.

    Attributes:
        name: of the method.
        model: None where the outputs were given.
        remedy: what to advise when a run fails.
        runs: the rows passed to the model.
        failed: the rows, run or given, that have no number for some output.
        outputs: their names, once any run has succeeded.
    """

    name: str
    seed: int
    budget: int | None = None
    failures: Failures = "stop"
    model: Model | None = None
    remedy: str = DROP_THEM
    runs: int = 0
    failed: int = 0
    outputs: tuple[str, ...] = ()

    def stream(self, *stage: str | int) -> np.random.Generator:
        return stream(self.seed, *stage)

    def allowance(self, least: int, purpose: str = "") -> int | None:
        """The runs that the method may plan in all, or None with no budget. It cannot do with fewer than `least`."""
        if self.budget is not None and self.budget < least:
            raise InputError(
                f"`{self.name}` needs at least {least:,} model runs{purpose}, and the budget is {self.budget:,}. "
                "Raise `budget`, or ask for less."
            )
        return self.budget

    def run(
        self, rows: pd.DataFrame, *, own: Bools | bool = True, errors: Errors | None = None, later: int = 0
    ) -> Steps[Floats]:
        """The outputs at `rows`, as (runs, outputs) with NaN where a run failed. Call it with `yield from`.

        Args:
            own: which rows the failure policy covers. A method deals with the failure of any other itself.
            errors: whether an exception in the model stops the study or fails its batch; by default, as the policy.
            later: as in `Request`.
        """
        assert self.budget is None or self.runs + len(rows) <= self.budget, "a method passed its budget"
        return self.tell(rows, (yield Request(rows, errors or self.errors(own), later)), own)

    def tell(self, rows: pd.DataFrame, table: pd.DataFrame, own: Bools | bool) -> Floats:
        """`accept` outputs for which the model was run."""
        values = self.accept(rows, table, own)
        self.runs += len(rows)
        return values

    def errors(self, own: Bools | bool) -> Errors:
        return "raise" if self.failures == "stop" and np.any(own) else "fail"

    def accept(self, rows: pd.DataFrame, table: pd.DataFrame, own: Bools | bool = True) -> Floats:
        """Outputs, run or given, in the order of their first names. If they are refused, nothing has changed."""
        numbered = bool(table.notna().any(axis=None))
        names = self.outputs or tuple(table.columns)
        require_size(rows.shape[1], len(names))
        if not self.runs and len(names) == table.shape[1] == 1:  # one given output need not have the model's name
            table = table.set_axis(list(names), axis=1)
        if numbered and set(table.columns) != set(names):
            raise (ModelError if self.runs else InputError)(
                f"The outputs were {', '.join(names[:5])} and are now {', '.join(table.columns[:5])}. "
                "Give them the same names."
            )
        values = table.reindex(columns=names).to_numpy(float)
        failed, covered = np.isnan(values).any(axis=1), np.broadcast_to(own, len(rows))
        if failed[covered].any() and (self.failures == "stop" or failed[covered].all()):
            remedy = "Check the model and the inputs' units." if failed[covered].all() else self.remedy
            raise FailedRunsError(f"{describe_failures(rows[covered], names, values[covered])} {remedy}")
        self.outputs, self.failed = names if numbered else self.outputs, self.failed + int(failed.sum())
        return values

    @property
    def provenance(self) -> dict[str, Any]:
        """The fields of a result that say what it cost and how to repeat it."""
        return {"runs": self.runs, "failed_runs": self.failed, "seed": self.seed}


class Rounds(Generic[T]):
    """A method under way. It stands at a round of rows until it is told their outputs."""

    def __init__(self, steps: Steps[T]) -> None:
        self._steps, self._result, self.runs = steps, list[T](), 0
        self._request = self._next(steps.send, None)

    def plan(self) -> pd.DataFrame | None:
        """The rows to run next, indexed by run number, or None when the method has finished."""
        if self._request is None:
            return None
        return self._request.rows.set_axis(pd.RangeIndex(self.runs, self.runs + len(self._request.rows)))

    def tell(self, outputs: pd.DataFrame) -> None:
        self._request, self.runs = self._next(self._steps.send, outputs), self.runs + len(outputs)

    def result(self) -> T:
        return self._result[0]

    def run(self, model: Model, progress: bool | None, loop: Loop) -> T:
        with model.running(progress, None if loop.budget is None else loop.budget - loop.runs, loop.seed) as run:
            while (request := self._request) is not None:
                try:
                    outputs = run(*request)
                except ModelError as error:
                    self._next(self._steps.throw, error)  # the method can say what it was doing
                    raise
                if not request.later:
                    run.status("Learning from the runs")
                try:
                    self.tell(outputs)
                except FailedRunsError as error:
                    if run.last_error is None:
                        raise
                    raise FailedRunsError(f"{error} The last run to raise an error raised {run.last_error}") from error
        return self.result()

    def _next(self, resume: Any, value: Any) -> Request | None:
        try:
            return resume(value)
        except StopIteration as finished:
            self._result.append(finished.value)
            return None
