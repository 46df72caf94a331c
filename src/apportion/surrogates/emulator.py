"""A Gaussian process with the names and units of a user's model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from apportion.arrays import Bools, Floats, evenly_spaced
from apportion.draws.draws import Categories, coded
from apportion.errors import InputError
from apportion.randomness import repeatable
from apportion.surrogates.gaussian_process import MEMBERS, GaussianProcess, fit_process
from apportion.surrogates.surrogate import Scaling

MOST_RUNS = 2_000  # a fit costs their cube; any others only test it
MOST_INPUTS = 200

_SCORES = ndtri((np.arange(40) + 0.5) / 40)
_CHUNK_VALUES = 2**22


@dataclass(frozen=True, eq=False, repr=False)
class Emulator:
    """A fast stand-in for a model, fitted to its runs. It is itself a model, so any method can be given it.

    Get one from `emulate`, `Study.emulator` or `Result.emulator`.

    Attributes:
        inputs: the names of the columns that it reads.
        outputs: the names of those that it gives.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    categories: Categories
    rows: Floats
    values: Floats
    scaling: Scaling
    process: GaussianProcess  # of the standardised outputs that vary
    fitted: Bools  # the runs that it has seen

    @classmethod
    def fit(
        cls,
        names: tuple[Sequence[str], Sequence[str]],
        categories: Categories,
        runs: tuple[Floats, Floats],
        scaling: Scaling,
        population: Floats,
        rng: np.random.Generator,
        *,
        noisy: Bools | bool = False,
        members: int = MEMBERS,
    ) -> "Emulator":
        """`names` and `runs` each hold the inputs and then the outputs. The rest are as in `fit_process`."""
        (inputs, outputs), (rows, values) = map(tuple, names), runs
        fitted = np.isin(np.arange(len(rows)), evenly_spaced(len(rows), MOST_RUNS))
        with repeatable():
            process = fit_process(
                rows[fitted],
                scaling.standardised(values[fitted]),
                rng,
                variation=scaling.variation,
                population=population,
                categorical=[inputs.index(name) for name in categories],
                noisy=np.broadcast_to(noisy, len(outputs))[scaling.live],
                members=members,
            )
        return cls(inputs, outputs, categories, rows, values, scaling, process, fitted)

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The predicted outputs, with a column for each."""
        return pd.DataFrame(self.at(self._coded(rows)), rows.index, list(self.outputs))

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        """row, output, estimate, sd, low, high: what a run at each row would give, with a 95% interval."""
        values = self._coded(rows)
        return self._table(rows.index, self.at(values), self._doubt(values))

    def held_out(self) -> pd.DataFrame:
        """`predict` at each run from the other runs, beside what was `observed` there."""
        numbers = self._held_out
        table = self._table(pd.RangeIndex(len(self.rows)), self.restored(numbers[0]), numbers[1:])
        return table.assign(observed=self.values.ravel())

    @cached_property
    def missed(self) -> Floats:
        """The mean squared error of `held_out`, for each output that varies, in units of its variance in the runs."""
        return np.square(self._held_out[0] - self.scaling.standardised(self.values)).mean(axis=0)

    def at(self, rows: Floats) -> Floats:
        """`self` on an array, in which labels are numbered."""
        with repeatable():
            return self.restored(self.process(rows))

    def __repr__(self) -> str:
        sizes = f"{len(self.inputs):,} inputs, {len(self.outputs):,} outputs and {len(self.rows):,} runs"
        return f"<Gaussian-process emulator of {sizes}>"

    @cached_property
    def _held_out(self) -> Floats:
        numbers = np.empty((4, len(self.rows), len(self.process.errors)))
        for outputs, own in self.process.split():
            median = own.left_out(np.zeros(1)).mean(axis=1)
            numbers[:, np.flatnonzero(self.fitted)[:, None], outputs] = [median, *_summary(own.left_out(_SCORES))]
        if len(unseen := self.rows[~self.fitted]):
            numbers[:, ~self.fitted] = [self.process(unseen), *self._doubt(unseen)]
        return numbers

    def _doubt(self, rows: Floats) -> Floats:
        step = max(1, _CHUNK_VALUES // (len(self.process.blocks[0].members) * len(_SCORES) * len(self.process.errors)))
        with repeatable():
            chunks = (rows[start : start + step] for start in range(0, max(len(rows), 1), step))
            return np.hstack([_summary(self.process.predictive(chunk, _SCORES)) for chunk in chunks])

    def restored(self, standard: Floats, *, spread: bool = False) -> Floats:
        """In the outputs' own units, with the constant ones put back."""
        live, centre, scale = self.scaling.live, self.scaling.centre, self.scaling.spread
        values = np.tile(self.values[0] * (not spread), (*standard.shape[:-1], 1))
        values[..., live] = centre * (not spread) + scale * standard
        return values

    def _table(self, index: pd.Index, estimate: Floats, doubt: Floats) -> pd.DataFrame:
        sd, (low, high) = self.restored(doubt[0], spread=True), self.restored(doubt[1:])
        numbers = {"estimate": estimate, "sd": sd, "low": np.minimum(low, estimate), "high": np.maximum(high, estimate)}
        labels = {"row": index.repeat(len(self.outputs)), "output": list(self.outputs) * len(index)}
        return pd.DataFrame(labels | {name: own.ravel() for name, own in numbers.items()})

    def _coded(self, rows: pd.DataFrame) -> Floats:
        return as_rows(rows, self.inputs, self.categories, "The rows")


def as_rows(table: pd.DataFrame, names: Sequence[str], categories: Categories, what: str) -> Floats:
    """A user's table as an array of these inputs. `what` it is begins any message."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"{what} must be a DataFrame with a column for each input; got {type(table).__name__}.")
    for name in names:
        if (count := list(table.columns).count(name)) != 1:
            raise InputError(f"{what} have {count or 'no'} columns named `{name}`. Give one for each input.")
        if name not in categories and table[name].dtype.kind not in "biuf":
            raise InputError(f"{what} must have numbers in `{name}`.")
    rows = coded(table, names, categories)
    for row, column in np.argwhere(~np.isfinite(rows))[:1]:
        raise InputError(
            f"{what} have no number for `{names[column]}` in row {table.index[row]}. Fill it in, or drop it."
        )
    return rows


def _summary(values: Floats) -> Floats:
    """The SD and the 95% limits of equally likely values, which lie along the second axis."""
    return np.array([values.std(axis=1), *np.quantile(values, [0.025, 0.975], axis=1, method="hazen")])
