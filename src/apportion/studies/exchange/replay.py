"""Any method as a study in rounds."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import pandas as pd

from apportion.models import Model
from apportion.studies.outcome import Outcome

# Takes a model, `rng` and any `budget`, as `partial(morris, joint)` does.
Method: TypeAlias = Callable[..., Outcome]

_WHOLE_ROUND = 2**62


class _Asked(BaseException):
    """Not an `Exception`, which would count as a failure of the model."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.rows = rows


class Replay:
    """Runs `analysis` from the start on the outputs told so far, until it asks for more rows or finishes."""

    def __init__(self, analysis: Callable[[Model], Outcome]) -> None:
        self._analysis = analysis
        self._told: list[pd.DataFrame] = []
        self._state = self._replayed([])

    def plan(self) -> pd.DataFrame | None:
        if isinstance(self._state, Outcome):
            return None
        start = sum(map(len, self._told))
        return self._state.set_axis(pd.RangeIndex(start, start + len(self._state)))

    def tell(self, outputs: pd.DataFrame) -> None:
        told = [*self._told, outputs.reset_index(drop=True)]
        self._state, self._told = self._replayed(told), told

    def result(self) -> Outcome:
        assert isinstance(self._state, Outcome)
        return self._state

    def _replayed(self, told: Sequence[pd.DataFrame]) -> Outcome | pd.DataFrame:
        answers = iter(told)

        def answer(rows: pd.DataFrame) -> pd.DataFrame:
            if (outputs := next(answers, None)) is None:
                raise _Asked(rows)
            return outputs

        try:
            return self._analysis(Model(answer, batch_size=_WHOLE_ROUND))
        except _Asked as asked:
            return asked.rows
