"""Running rounds of rows through a model."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats, Ints
from apportion.errors import ModelError
from apportion.models.batches import Pace, fixed_spans, growing_spans
from apportion.models.calls import Batch, Errors, Picks, Takes
from apportion.models.outputs import UNNAMED, Outputs
from apportion.models.progress import Progress
from apportion.models.stored.spot_check import has_changed
from apportion.models.stored.store import Store
from apportion.models.workers import Workers


class Runner:
    """What `Model.running` yields: call it with each round of rows.

    `last_error` describes the last exception that `errors="fail"` turned into NaN, in any round so far.
    `reused` counts the rows whose outputs came from the store.
    """

    def __init__(
        self, workers: Workers, takes: Takes, batch_size: int | None, progress: Progress, store: Store | None
    ) -> None:
        self.last_error: str | None = None
        self.reused = 0
        self._workers = workers
        self._takes = takes
        self._batch_size = batch_size
        self._progress = progress
        self._store = store
        self._pace = Pace()
        self._names: tuple[str, ...] = ()

    def __call__(self, rows: pd.DataFrame, errors: Errors = "raise", later: int = 0) -> pd.DataFrame:
        """The outputs as floats, indexed like `rows`, with NaN wherever there is no finite value.

        An exception in the model becomes a `ModelError`, or with `errors="fail"` makes the rows of that call NaN.
        Until some run has succeeded the outputs are unknown, and the one column is "y". `later` is `Progress.begin`'s.
        """
        values: Floats | None = None
        todo = np.ones(len(rows), bool)
        if self._store is not None and len(rows):
            found, stored = self._store.recall(rows)
            if found.any():
                self._accept(self._store, rows, np.flatnonzero(found), stored, errors)
                values, todo = self._filled(values, len(rows), np.flatnonzero(found), stored), ~found

        last_failure = -1
        self._progress.begin(int(todo.sum()), later)
        batches = ((picks, self._batch(rows, picks, errors)) for picks in self._picks(todo, rows.shape[1]))
        with closing(self._workers(batches)) as replies:
            for picks, reply in replies:
                wanted = todo[picks]
                kept = Outputs(reply.outputs.names, reply.outputs.values[wanted])
                values = self._filled(values, len(rows), picks if isinstance(picks, slice) else picks[wanted], kept)
                if self._store is not None:
                    self._store.keep(picks, reply, wanted)
                # The last by row and not by arrival, so that the workers make no difference.
                first = picks.start if isinstance(picks, slice) else picks[0]
                if reply.last_error is not None and first > last_failure:
                    self.last_error, last_failure = reply.last_error, first
                self._pace.record(len(wanted), reply.seconds)
                self._progress.advance(len(kept.values))
        names = list(self._names or [UNNAMED])
        if values is None:
            values = np.full((len(rows), len(names)), np.nan)
        return pd.DataFrame(values, index=rows.index, columns=names, copy=False)

    def status(self, text: str) -> None:
        """Show what is happening between rounds."""
        self._progress.status(text)

    def _filled(self, values: Floats | None, count: int, picks: Picks, outputs: Outputs) -> Floats | None:
        self._names = self._names or outputs.names
        if outputs.names:
            if values is None:
                values = np.full((count, len(self._names)), np.nan)
            block = outputs.ordered(self._names)
            values[picks] = np.where(np.isfinite(block), block, np.nan)
        return values

    def _accept(self, store: Store, rows: pd.DataFrame, found: Ints, stored: Outputs, errors: Errors) -> None:
        """Count stored runs as reused, once the first of them have been checked against the model."""

        def run(positions: Ints) -> Outputs:
            picks = found[positions]
            ((_, reply),) = self._workers(iter([(picks, self._batch(rows, picks, errors))]))
            store.keep(picks, reply, np.zeros(len(picks), bool))
            if reply.last_error is not None and not reply.outputs.names:
                raise ModelError(f"The model now fails on runs that are stored. It raised {reply.last_error}")
            return reply.outputs

        if not self.reused:
            self.status("Checking the stored runs")
            first_batch = 1 if self._takes == "row" else next(self._spans(*rows.shape)).stop
            if has_changed(stored, run, first_batch):
                raise ModelError(
                    "The model no longer gives the outputs that are stored, though its code looks the same: something "
                    f"that it depends on has changed. The old runs were moved to {store.set_aside()}. "
                    "Run the analysis again to start afresh."
                )
        self.reused += len(found)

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
        if self._batch_size is not None:
            return fixed_spans(count, self._batch_size)
        return self._pace.spans(count, width) if self._takes == "row" else growing_spans(count, width)

    def _batch(self, rows: pd.DataFrame, picks: Picks, errors: Errors) -> Batch:
        own = rows.iloc[picks].copy()
        own.index = pd.RangeIndex(len(own))
        return Batch(own, self._takes, errors, watched=self._store is not None)
