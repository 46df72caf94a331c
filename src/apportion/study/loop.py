"""The one loop of every study: a method asks for rows, is given their outputs, and then finishes or asks for more.

A method is a generator, so the same code serves a model in this process, a cluster and an external simulator.
"""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats
from apportion.errors import FailedRunsError, InputError, ModelError
from apportion.models import Model
from apportion.models.calls import Errors
from apportion.randomness import stream
from apportion.results import untrusted
from apportion.study.model_check import BATCH, MOST_ROWS, ModelCheck, reserve, rows_to_repeat
from apportion.study.outputs import Failures, describe_failures, require_size

T = TypeVar("T")

DROP_THEM = 'Repair the model or, for results given that it succeeds, pass failures="drop" (--drop-failed).'
_FILL_THEM = 'Fill them in or, for results given that there is a number, pass failures="drop" (--drop-failed).'
_LEAST_REPEATS, _MOST_REPEATS = 4, 6 * MOST_ROWS


def unchecked() -> Floats:
    return np.full(1, np.nan)


class Request(NamedTuple):
    """Rows to run. `later` counts the rows that are sure to follow, for the progress bar."""

    rows: pd.DataFrame
    errors: Errors
    later: int = 0
    batch_size: int | None = None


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
        noise: about what share of each output's variance is noise; NaN until the model is checked on that output.
        spare: the runs that the checks on the model may spend, if not all that the budget has left.
        check: the one under way.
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
    noise: Floats = field(default_factory=unchecked)
    spare: int | None = None
    check: ModelCheck | None = None

    def stream(self, *stage: str | int) -> np.random.Generator:
        return stream(self.seed, *stage)

    def allowance(self, least: int, purpose: str = "") -> int | None:
        """The runs that the method may plan in all, or None with no budget. It cannot do with fewer than `least`."""
        if self.budget is not None and self.budget < least:
            raise InputError(
                f"`{self.name}` needs at least {least:,} model runs{purpose}, and the budget is {self.budget:,}. "
                "Raise `budget`, or ask for less."
            )
        if self.budget is None:
            return None
        self.spare = min(reserve(self.budget) if self.spare is None else self.spare, self.budget - least)
        return self.budget - self.spare

    def run(
        self,
        rows: pd.DataFrame,
        *,
        own: Bools | bool = True,
        errors: Errors | None = None,
        later: int = 0,
        check: bool = True,
    ) -> Steps[Floats]:
        """The outputs at `rows`, as (runs, outputs) with NaN where a run failed. Call it with `yield from`.

        Args:
            own: which rows the failure policy covers. A method deals with the failure of any other itself.
            errors: whether an exception in the model stops the study or fails its batch; by default, as the policy.
            later: as in `Request`.
            check: whether these rows are many and varied enough to check the model on.
        """
        assert self.budget is None or self.runs + len(rows) <= self.budget, "a method passed its budget"
        values = self.tell(rows, (yield Request(rows, errors or self.errors(own), later)), own)
        if check:
            self.begin_check(rows, values)
        while (again := self.repeats()) is not None:
            self.tell_repeats((yield again._replace(later=later)))
        return values

    def tell(self, rows: pd.DataFrame, table: pd.DataFrame, own: Bools | bool) -> Floats:
        """`accept` outputs for which the model was run."""
        values = self.accept(rows, table, own, given=False)
        self.runs += len(rows)
        return values

    def begin_check(self, rows: pd.DataFrame, values: Floats) -> None:
        """Check the model on these runs, if they are the first in which some output varies, and runs can be spared."""
        good, left = np.isfinite(values).all(axis=1), _MOST_REPEATS if self.budget is None else self.budget - self.runs
        room = left if self.spare is None else min(left, self.spare)
        if room < _LEAST_REPEATS or good.sum() < _LEAST_REPEATS or not np.isnan(self.noise).any():
            return
        values = untrusted.without_rounding(values[good])
        if (np.isnan(self.noise) & (values != values[0]).any(axis=0)).any():
            count, rng = rows_to_repeat(self.budget), self.stream("check", self.runs)
            self.check = ModelCheck.of(rows.iloc[np.flatnonzero(good)], self.outputs, values, count, room, rng)

    def repeats(self) -> Request | None:
        """The rows that the check under way needs next."""
        if self.check is None:
            return None
        if isinstance(found := self.check.advance(), pd.DataFrame):
            return Request(found, "fail", batch_size=BATCH)
        self.noise, self.check = np.fmax(self.noise, np.where(self.check.spread > 0, found, np.nan)), None
        return None

    def tell_repeats(self, table: pd.DataFrame) -> None:
        assert self.check is not None
        self.check.answers.append(self._named(table))
        self.runs, self.spare = self.runs + len(table), self.spare and self.spare - len(table)

    def errors(self, own: Bools | bool) -> Errors:
        return "raise" if self.failures == "stop" and np.any(own) else "fail"

    def accept(
        self, rows: pd.DataFrame, table: pd.DataFrame, own: Bools | bool = True, *, given: bool = True
    ) -> Floats:
        """Outputs, run or given, in the order of their first names. If they are refused, nothing has changed."""
        names, values = self.outputs or tuple(table.columns), self._named(table)
        require_size(rows.shape[1], len(names))
        failed, covered = np.asarray(np.isnan(values).any(axis=1)), np.broadcast_to(own, len(rows))
        if failed[covered].any() and (self.failures == "stop" or failed[covered].all()):
            remedy = "Check the model and the inputs' units." if failed[covered].all() else self.remedy
            found = describe_failures(rows[covered], names, values[covered], given=given)
            raise FailedRunsError(f"{found} {_FILL_THEM if given and self.remedy == DROP_THEM else remedy}")
        self.outputs, self.failed = self.outputs if np.isnan(values).all() else names, self.failed + int(failed.sum())
        return values

    def _named(self, table: pd.DataFrame) -> Floats:
        names = self.outputs or tuple(table.columns)
        if not self.runs and len(names) == table.shape[1] == 1:  # one given output need not have the model's name
            return table.to_numpy(float)
        if set(table.columns) != set(names) and table.notna().any(axis=None):
            raise (ModelError if self.runs else InputError)(
                f"The outputs were {', '.join(names[:5])} and are now {', '.join(table.columns[:5])}. "
                "Give them the same names."
            )
        return table.reindex(columns=names).to_numpy(float)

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
