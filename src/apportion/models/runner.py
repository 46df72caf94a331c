"""Running rounds of rows through a model."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.models.batches import Pace, fixed_spans, growing_spans
from apportion.models.calls import Batch, Errors, Takes
from apportion.models.outputs import UNNAMED
from apportion.models.progress import Progress
from apportion.models.workers import Workers


class Runner:
    """What `Model.running` yields: call it with each round of rows.

    `last_error` describes the last exception that `errors="fail"` turned into NaN, in any round so far.
    """

    def __init__(self, workers: Workers, takes: Takes, batch_size: int | None, progress: Progress) -> None:
        self.last_error: str | None = None
        self._workers = workers
        self._takes = takes
        self._batch_size = batch_size
        self._progress = progress
        self._pace = Pace()
        self._names: tuple[str, ...] = ()

    def __call__(self, rows: pd.DataFrame, errors: Errors = "raise") -> pd.DataFrame:
        """The outputs as floats, indexed like `rows`, with NaN wherever there is no finite value.

        An exception in the model becomes a `ModelError`, or with `errors="fail"` makes the rows of that call NaN.
        No row is passed twice. Until some run has succeeded the outputs are unknown, and the one column is "y".
        """
        values: Floats | None = None
        last_failure = -1
        self._progress.begin(len(rows))
        batches = ((span, Batch(_own_copy(rows, span), self._takes, errors)) for span in self._spans(*rows.shape))
        with closing(self._workers(batches)) as outcomes:
            for span, (outputs, error, seconds) in outcomes:
                self._names = self._names or outputs.names
                if outputs.names:
                    if values is None:
                        values = np.full((len(rows), len(self._names)), np.nan)
                    block = outputs.ordered(self._names)
                    values[span] = np.where(np.isfinite(block), block, np.nan)
                # The last by row and not by arrival, so that the workers make no difference.
                if error is not None and span.start > last_failure:
                    self.last_error, last_failure = error, span.start
                self._pace.record(len(outputs.values), seconds)
                self._progress.advance(len(outputs.values))
        names = list(self._names or [UNNAMED])
        if values is None:
            values = np.full((len(rows), len(names)), np.nan)
        return pd.DataFrame(values, index=rows.index, columns=names, copy=False)

    def status(self, text: str) -> None:
        """Show what is happening between rounds."""
        self._progress.status(text)

    def _spans(self, count: int, width: int) -> Iterator[slice]:
        if self._batch_size is not None:
            return fixed_spans(count, self._batch_size)
        return self._pace.spans(count, width) if self._takes == "row" else growing_spans(count, width)


def _own_copy(rows: pd.DataFrame, span: slice) -> pd.DataFrame:
    batch = rows.iloc[span].copy()
    batch.index = pd.RangeIndex(len(batch))
    return batch
