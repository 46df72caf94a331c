"""Running rounds of rows through a model, in batches."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats, Ints
from apportion.coordinates import Variable
from apportion.errors import ModelError
from apportion.models.calls import Batch, Errors, Picks, Takes
from apportion.models.outputs import UNNAMED, Outputs
from apportion.models.progress import Progress
from apportion.models.same_model import Verdict, compare
from apportion.models.store import BYTES_PER_MODEL_SECOND, FolderStore, Store, TableStore
from apportion.models.workers import Workers

FREE_MEMORY = 16 * 2**20  # for earlier rounds, in case of an error; more is earned as for a store on disk

_MOST_BYTES = 2**20  # of a batch's inputs; a model's working arrays are often hundreds of times larger
_FIRST_SIZE, _GROWTH = 4, 8  # a mistake shows at once, and four batches reach a thousand rows
_BATCHES_PER_ROUND = 16  # enough to feed a machine's workers, and to lose little if killed
_SECONDS_PER_BATCH = 0.2  # long beside the cost of sending it, and short for a progress bar


class Round:
    """Rows, and the outputs that they have so far. `start` is the first one's number in the analysis."""

    def __init__(self, rows: pd.DataFrame, start: int, names: tuple[str, ...]) -> None:
        self.rows, self.start, self.names = rows, start, names
        self.todo: Bools = np.ones(len(rows), bool)
        self._values: Floats | None = None

    def fill(self, picks: Picks, outputs: Outputs) -> None:
        self.names = self.names or outputs.names
        if outputs.names:
            self._values, block = self.values, outputs.ordered(self.names)
            self._values[picks] = np.where(np.isfinite(block), block, np.nan)
        self.todo[picks] = False

    @property
    def values(self) -> Floats:
        return np.full((len(self.rows), len(self.names)), np.nan) if self._values is None else self._values

    def finished(self) -> pd.DataFrame:
        """The inputs and outputs side by side, by run number."""
        done = np.flatnonzero(~self.todo)
        outputs = pd.DataFrame(self.values[done], index=self.start + done, columns=list(self.names))
        return pd.concat([self.rows.iloc[done].set_axis(outputs.index), outputs], axis=1)


class Runner:
    """What `Model.running` yields: call it with each round of rows.

    `last_error` describes the last exception that `errors="fail"` turned into NaN, in any round so far.
    `calls` counts the rows passed to the model, and `reused` those whose outputs came from the store.
    """

    def __init__(
        self,
        workers: Workers,
        takes: Takes,
        batch_size: int | None,
        progress: Progress,
        store: Store | None,
        budget: int | None,
        variables: tuple[Variable, ...] = (),
    ) -> None:
        self._variables = variables
        self.last_error: str | None = None
        self.calls = 0
        self._workers, self._takes, self._batch_size = workers, takes, batch_size
        self._progress, self._store = progress, store
        self._budget = np.inf if budget is None else budget
        self._pace = Pace()
        self._round_batch: int | None = None
        self._latest: Round | None = None
        self._earlier: list[Round] = []
        self._memory = float(FREE_MEMORY)

    @property
    def reused(self) -> int:
        return 0 if self._store is None else self._store.reused

    def __call__(
        self, rows: pd.DataFrame, errors: Errors = "raise", later: int = 0, batch_size: int | None = None
    ) -> pd.DataFrame:
        """The outputs as floats, indexed like `rows`, with NaN wherever there is no finite value.

        An exception in the model becomes a `ModelError`, or with `errors="fail"` makes the rows of that call NaN.
        Until some run has succeeded the outputs are unknown, and the one column is "y". `later` is `Progress.begin`'s.
        `batch_size` sets this round's batches, unless the model's own are smaller or it takes one row.
        """
        round_, self._round_batch = self._begin(rows), None if self._takes == "row" else batch_size
        if self._store is not None and len(rows):
            self._recall(self._store, round_, errors)
            if self.calls + round_.todo.sum() > self._budget:
                raise ModelError(
                    "The model has changed since its runs were stored, and finding that out left too little of "
                    "`budget` to finish. Run the analysis again: it goes on from the runs of the model as it is now."
                )
        self._run(round_, errors, keep=True, later=later)
        if not round_.names:
            return pd.DataFrame(np.nan, index=rows.index, columns=[UNNAMED])
        return pd.DataFrame(round_.values, index=rows.index, columns=list(round_.names), copy=False)

    def status(self, text: str) -> None:
        """Show what is happening between rounds."""
        self._progress.status(text)

    def run_again(self, rows: pd.DataFrame, errors: Errors = "raise") -> Outputs:
        """The model's own outputs, never the store's, for `same_model.compare`."""
        round_ = Round(rows, 0, ())
        self._run(round_, errors, keep=False)
        return Outputs(round_.names, round_.values)

    def finished(self) -> pd.DataFrame | None:
        """The runs so far, with the rest of a table that was given as the store."""
        tables = [round_.finished() for round_ in [*self._earlier, self._latest] if round_ and round_.names]
        if isinstance(self._store, TableStore) and len(unused := self._store.unused()):
            tables.append(unused)
        return pd.concat(tables) if tables else None

    def _begin(self, rows: pd.DataFrame) -> Round:
        if (last := self._latest) is None:
            self._latest = Round(rows, rows.index.start if isinstance(rows.index, pd.RangeIndex) else 0, ())
            return self._latest
        if (size := 8 * len(last.rows) * (last.rows.shape[1] + len(last.names))) <= self._memory:
            self._memory -= size
            self._earlier.append(last)
        self._latest = Round(rows, last.start + len(last.rows), last.names)
        return self._latest

    def _recall(self, store: Store, round_: Round, errors: Errors) -> None:
        tried: list[tuple[Ints, Outputs]] = []

        def compared(found: Ints, old: Outputs, count: int) -> Verdict:
            def run(positions: Ints) -> Outputs:
                tried.append((found[positions], self.run_again(round_.rows.iloc[found[positions]], errors)))
                return tried[-1][1]

            return compare(round_.rows.iloc[found], old, run, count, self._budget - self.calls)

        round_.fill(*store.recall(round_.rows, round_.start + np.arange(len(round_.rows)), compared))
        # Where the model has changed, the rows that showed it are the first of its new runs.
        for picks, outputs in tried:
            self._take(round_, picks, outputs, 0.0, keep=True)

    def _run(self, round_: Round, errors: Errors, *, keep: bool, later: int = 0) -> None:
        def batch(picks: Picks) -> Batch:
            own = round_.rows.iloc[picks].copy()
            own.index = pd.RangeIndex(len(own))
            self.calls += len(own)
            return Batch(own, self._takes, errors, self._variables)

        last_failure = -1
        self._progress.begin(int(round_.todo.sum()), later)
        batches = ((picks, batch(picks)) for picks in self._picks(round_.todo.copy(), round_.rows.shape[1]))
        with closing(self._workers(batches)) as replies:
            for picks, reply in replies:
                self._progress.advance(self._take(round_, picks, reply.outputs, reply.seconds, keep=keep))
                # The last by row and not by arrival, so that the workers make no difference.
                first = picks.start if isinstance(picks, slice) else picks[0]
                if reply.last_error is not None and first > last_failure:
                    self.last_error, last_failure = reply.last_error, first
                self._pace.record(len(reply.outputs.values), reply.seconds)
                self._memory += BYTES_PER_MODEL_SECOND * reply.seconds

    def _take(self, round_: Round, picks: Picks, outputs: Outputs, seconds: float, *, keep: bool) -> int:
        """Record the outputs of those rows that have none yet, and count them."""
        if not isinstance(picks, slice):
            picks, outputs = picks[round_.todo[picks]], Outputs(outputs.names, outputs.values[round_.todo[picks]])
        if len(outputs.values):
            round_.fill(picks, outputs)
            if keep and isinstance(self._store, FolderStore):
                self._store.keep(picks, outputs, seconds)
        return len(outputs.values)

    def _picks(self, todo: Bools, width: int) -> Iterator[Picks]:
        if todo.all():
            yield from self._spans(len(todo), width)
        elif self._takes == "row":
            left = np.flatnonzero(todo)
            yield from (left[span] for span in self._spans(len(left), width))
        else:
            # The same batches as without a store, since a batch's rows fail together and may share a solver's steps.
            for span in self._spans(len(todo), width):
                left = span.start + np.flatnonzero(todo[span])
                if len(left) == 1 and span.stop - span.start > 1:  # one row alone can change an output's shape
                    left = np.array([span.start, max(left[0], span.start + 1)])
                if len(left):
                    yield left

    def _spans(self, count: int, width: int) -> Iterator[slice]:
        if sizes := [size for size in (self._batch_size, self._round_batch) if size is not None]:
            return fixed_spans(count, min(sizes))
        return self._pace.spans(count, width) if self._takes == "row" else growing_spans(count, width)


def fixed_spans(count: int, size: int) -> Iterator[slice]:
    """Batches of the size that the user chose."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def growing_spans(count: int, width: int) -> Iterator[slice]:
    """Batches for a vectorised model, small at first so that a mistake shows at once.

    They depend on neither the clock nor the workers, because a batch's rows fail together, and may share a solver's
    steps. Sizes are powers of two, so that a compiled model sees few shapes.
    """
    largest = max(min(count // _BATCHES_PER_ROUND, _most_rows(width)), 2 * _FIRST_SIZE)
    largest = 1 << (largest.bit_length() - 1)
    start, size = 0, _FIRST_SIZE
    while start < count:
        # Never leave one row alone: `squeeze` and its like would change the shape of its output.
        stop = count if count - start <= size + 1 else start + size
        yield slice(start, stop)
        start, size = stop, min(size * _GROWTH, largest)


class Pace:
    """Batches for a one-row model, each lasting a moment. Its results cannot depend on how its rows are grouped."""

    def __init__(self) -> None:
        self._size = 1

    def record(self, runs: int, seconds: float) -> None:
        """Learn the model's speed from a finished batch."""
        self._size = max(1, int(min(runs * _GROWTH, runs * _SECONDS_PER_BATCH / max(seconds, 1e-9))))

    def spans(self, count: int, width: int) -> Iterator[slice]:
        """Each span is sized by what has been recorded when it is asked for."""
        start = 0
        while start < count:
            stop = min(start + min(self._size, _most_rows(width)), count)
            yield slice(start, stop)
            start = stop


def _most_rows(width: int) -> int:
    return max(1, _MOST_BYTES // (8 * max(width, 1)))
