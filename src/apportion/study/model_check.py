"""What kind of model is this? Some rows are run again, in other batches, to see what else its outputs depend on.

A sound model is deterministic or stochastic. One that loses the order of its rows, scales by its batch or seeds itself
on each call looks stochastic, but gives the same outputs whenever it is given the same batch.
"""

from collections.abc import Generator
from dataclasses import dataclass, field
from math import isqrt

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats, Ints
from apportion.errors import ModelError
from apportion.models.same_model import discrete
from apportion.storage import Record

# Shares of an output's variance. An adaptive solver's answers can differ by less than the first between batches, and
# less than the second moves no index by more than its error.
STOCHASTIC, HARMLESS = 1e-5, 2e-3
MOST_ROWS = 128  # of a discrete output, where most repeats agree by chance; they show noise that is 2% of its variance
BATCH = 16  # rows in each call, and all that a continuous output needs
# With fresh noise, a row that changes in another batch is as likely to change in the same one. The chance that so many
# rows do the first and no row does the second is below 3 ** -8, or 1 in 6,000.
_CONCLUSIVE = 8
_LEAST_WITNESSES = 4  # with no runs to spare: if all change, each by its own amount, that chance is below 1 in 2,000
# A solver that steps a whole batch together errs by up to these shares of an output, and of the largest output.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 2e-3, 1e-5

_ORDER = "loses the order of its rows", "Return them in the order given, or keep the index that they came with"
_BATCH = (
    "uses the other rows of its batch, as `y / y.max()` or `x - x.mean()` does",
    "Compute each row by itself, with any scale or centre as a fixed number",
)
_RESEEDS = (
    "seeds its random numbers on each call, which repeats the same noise in every batch",
    "Seed them once, outside the function, or seed each run from its `run_id`",
)


def table_record(rows: pd.DataFrame) -> Record:
    """Rows in a form that an archive can hold, and `pd.DataFrame` restores."""
    return {str(name): own.to_numpy() if own.dtype.kind in "fib" else own.tolist() for name, own in rows.items()}


def rows_to_repeat(budget: int | None) -> int:
    """Few beside any budget: 2 of 30 runs, 5 of 100, 15 of 1,000, and then one in a hundred."""
    if budget is None:
        return MOST_ROWS
    return 2 if budget < 100 else min(max(isqrt(budget) // 2, budget // 100), MOST_ROWS)


def reserve(budget: int) -> int:
    """The runs kept back from a budget: the same rows twice and, if they are enough to tell, in another order."""
    return rows_to_repeat(budget) * (3 if rows_to_repeat(budget) > _LEAST_WITNESSES else 2)


@dataclass(eq=False)
class ModelCheck:
    """Its state is the answers so far, so that it can be saved between the rounds of an external simulator.

    Attributes:
        rows: to run again. The first `chosen` were picked for their unusual outputs, and the rest at random.
        first: their outputs the first time.
        count: how many of them make the first batch.
        spread: the outputs' standard deviations.
        room: the most runs in all.
    """

    rows: pd.DataFrame
    names: tuple[str, ...]
    first: Floats
    chosen: int
    count: int
    spread: Floats
    room: int
    answers: list[Floats] = field(default_factory=list)

    @classmethod
    def of(
        cls, rows: pd.DataFrame, names: tuple[str, ...], values: Floats, count: int, room: int, rng: np.random.Generator
    ) -> "ModelCheck":
        """For finite `values`, some of which vary. It repeats up to `count` rows, and more only on suspicion."""
        size = np.abs(values).max(axis=0).clip(np.finfo(float).tiny)  # so that squares neither overflow nor vanish
        spread = (values / size).std(axis=0) * size
        tied = bool(discrete(values).any())
        count = min(count, room // 2, len(rows), MOST_ROWS if tied else BATCH)
        count -= count % BATCH == 1  # one row alone can change the shape of an output
        unusual = _unusual(values, count // (3 if tied else 5), rng)
        rest = rng.permutation(np.setdiff1d(np.arange(len(rows)), unusual))[: count + BATCH]
        picks = np.concatenate([unusual, rest])
        return cls(rows.iloc[picks].reset_index(drop=True), names, values[picks], len(unusual), count, spread, room)

    def to_record(self) -> Record:
        return vars(self) | {"rows": table_record(self.rows)}

    @classmethod
    def from_record(cls, record: Record) -> "ModelCheck":
        fields: Record = record | {"rows": pd.DataFrame(record["rows"]), "names": tuple(record["names"])}
        return cls(**fields)

    def advance(self) -> pd.DataFrame | Floats:
        """The rows to run next or, at the end, about what share of each output's variance is noise.

        Raises:
            ModelError: if the model is neither deterministic nor stochastic.
        """
        steps = self._steps()
        try:
            picks = next(steps)
            for answer in self.answers:
                picks = steps.send(answer)
        except StopIteration as finished:
            return finished.value
        return self.rows.iloc[picks].reset_index(drop=True)

    def _steps(self) -> Generator[Ints, Floats, Floats]:
        picks, room = np.arange(self.count), self.room
        witnesses = np.zeros(len(self.names), int)  # rows that changed with the batch
        again = yield picks
        noise = self._gaps(again, self.first[picks]).mean(axis=0)
        suspect = noise > HARMLESS
        while suspect.any():
            same = yield picks
            room -= 2 * len(picks)
            suspect &= ~self._differ(same, again).any(axis=0)
            # A row that was picked for its rare value will often not have it again, so it proves nothing.
            changes = self._differ(again, self.first[picks])[picks >= self.chosen]
            witnesses += changes.sum(axis=0)
            turned, large = None, ~self._within_tolerance(again, self.first[picks])
            if suspect.any() and room >= len(picks):
                order = _reordered(len(picks))
                turned, room = (yield picks[order])[np.argsort(order)], room - len(picks)
                moved = self._differ(turned, again)
                witnesses += moved.sum(axis=0)
                large |= moved.any(axis=0)
            suspect &= large
            guilty = suspect & (witnesses >= _CONCLUSIVE + np.log(len(self.names)) // np.log(3))
            more = np.arange(picks[-1] + 1, len(self.rows))[: min(room // 2, BATCH)]
            if len(more) < 2 and len(changes) >= _LEAST_WITNESSES:
                amounts = np.sort(np.sqrt(self._gaps(again, self.first[picks])[picks >= self.chosen]), axis=0)
                guilty |= suspect & changes.all(axis=0) & (np.diff(amounts, axis=0) > 1e-9).all(axis=0)
            if guilty.any():
                raise self._refusal(int(guilty.argmax()), again, turned)
            if len(more) < 2 or not witnesses[suspect].any():
                break
            picks = more
            again = yield picks
        return noise

    def _gaps(self, one: Floats, other: Floats) -> Floats:
        """Half the squared differences, as shares of the variance; 0 where a run failed or the output is constant."""
        return np.nan_to_num(np.square((one - other) / np.where(self.spread > 0, self.spread, np.inf)) / 2)

    def _differ(self, one: Floats, other: Floats) -> Bools:
        return self._gaps(one, other) > STOCHASTIC

    def _within_tolerance(self, one: Floats, other: Floats) -> Bools:
        sizes = np.abs(self.first).max(axis=0)
        allowed = _RELATIVE_TOLERANCE * sizes + _ABSOLUTE_TOLERANCE * sizes.max()
        return (np.nan_to_num(np.abs(one - other)) <= allowed).all(axis=0)

    def _refusal(self, output: int, again: Floats, turned: Floats | None) -> ModelError:
        """`turned` has the outputs of the same batch in another order, if there were runs left for that."""
        if turned is None:
            causes = [_ORDER, _BATCH, _RESEEDS]
        elif not self._differ(turned, again)[:, output].any():
            causes = [_BATCH]
        elif self._differ(np.sort(turned, axis=0), np.sort(again, axis=0))[:, output].any():
            causes = [_RESEEDS]
        else:  # the same values, at other rows; for a discrete output, so they may be if each has its own noise
            causes = [_ORDER, _RESEEDS] if discrete(again[:, [output]])[0] else [_ORDER]
        return ModelError(
            f"The model gives other values of `{self.names[output]}` for the same rows in another batch, and the same "
            f"values in the same batch. It seems that it {', or '.join(cause for cause, _ in causes)}. "
            + " ".join(f"{remedy}." for _, remedy in causes)
        )


def _reordered(count: int) -> Ints:
    """An order in which every row moves, and stays in its batch."""
    order, rng = np.arange(count), np.random.default_rng(0)
    for start in range(0, count, BATCH):
        cycle = rng.permutation(order[start : start + BATCH])
        order[cycle] = np.roll(cycle, 1)
    return order


def _unusual(values: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Rows far from an output's median, where noise that is rare shows. Each is for the output that has the fewest."""
    distances = np.abs(values - np.median(values, axis=0))
    served, free = np.where(distances.any(axis=0), 0, np.inf), np.ones(len(values), bool)
    for _ in range(count):
        own = distances[:, served.argmin()] * free
        far = np.flatnonzero((own >= own.max() / 2) & free)
        # Not the very furthest, which would give a batch the same maximum as before.
        row = rng.choice(far[far != own.argmax()] if len(far) > 1 else far)
        free[row], served = False, served + np.maximum(distances[row] > 0, np.arange(len(served)) == served.argmin())
    return np.flatnonzero(~free)
