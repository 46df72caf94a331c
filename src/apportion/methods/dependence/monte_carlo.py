"""Plain Monte Carlo of a model, with intervals that allow for finite and autocorrelated draws."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from apportion import intervals
from apportion.arrays import Bools, Floats, Ints
from apportion.draws import Draws
from apportion.errors import FailedRunsError, InputError
from apportion.joints import Joint
from apportion.joints.joint import own_draws
from apportion.models import Runner
from apportion.results import untrusted
from apportion.study.outputs import Failures, as_numbers, describe_failures, refuse_failures, run_rows
from apportion.study.sampling import PlainRows, plain_rows

DEFAULT_RUNS, LEAST_RUNS, MOST_VALUES = 10_000, 200, 100_000_000


class Estimate(NamedTuple):
    """By output. `error` is the half width of a symmetric 95% interval, for combining estimates."""

    value: Floats
    low: Floats
    high: Floats
    error: Floats


def draw(inputs: Joint | Draws, count: int, rng: np.random.Generator) -> PlainRows:
    """No more rows than there are real draws, if the inputs rest on any."""
    draws = own_draws(inputs) if isinstance(inputs, Joint) else inputs
    count = count if draws is None else min(count, len(draws))
    require_room(count, len(inputs.names))
    return plain_rows(inputs, count, rng)


def require_room(runs: int, columns: int) -> None:
    if runs * columns > MOST_VALUES:
        raise InputError(
            f"{runs:,} runs of {columns:,} inputs or outputs are more than {MOST_VALUES:,} values. Lower `budget`."
        )


@dataclass(frozen=True, eq=False)
class Simulation:
    """The runs that succeeded: `values` is (runs, outputs). Rows in different `clusters` are independent."""

    rows: pd.DataFrame
    outputs: tuple[str, ...]
    values: Floats
    clusters: Ints
    failed: int
    failure: str

    @classmethod
    def of(cls, drawn: PlainRows, run: Runner, failures: Failures) -> "Simulation":
        table = run_rows(run, drawn.rows, failures)
        values, outputs, failure = table.to_numpy(float), tuple(table.columns), ""
        good = ~np.isnan(values).any(axis=1)
        if not good.all():
            names, rows = list(drawn.rows.columns), as_numbers(drawn.rows)
            refuse_failures(names, rows, outputs, values, failures)
            failure = describe_failures(names, rows, outputs, values)
        kept, clusters = np.unique(drawn.clusters[good], return_inverse=True)
        if failure and (good.sum() < LEAST_RUNS / 2 or len(kept) < 2):
            raise FailedRunsError(f"{failure} Too few are left. Repair the model, or raise `budget`.")
        return cls(drawn.rows[good], outputs, values[good], clusters, int((~good).sum()), failure)

    @cached_property
    def squares(self) -> Floats:
        return squared_deviations(self.values)

    @cached_property
    def constant(self) -> Bools:
        return untrusted.constant(self.values)

    @cached_property
    def heavy(self) -> Bools:
        """The outputs whose variance rests on so few runs that no interval for it can be trusted."""
        shares = self.squares / np.maximum(self.squares.sum(axis=0), np.finfo(float).tiny)
        return ~self.constant & intervals.too_heavy(shares)

    def mean(self) -> Estimate:
        found = intervals.mean(self.values, self.clusters)
        error = found.half_width()
        return Estimate(found.estimate, found.estimate - error, found.estimate + error, error)

    def variance(self, values: Floats | None = None) -> Estimate:
        """Of the outputs, or of other `values` of the same runs."""
        squares = self.squares if values is None else squared_deviations(values)
        return self.ratio(squares, np.full_like(squares, 1 - 1 / len(squares)))

    def ratio(self, above: Floats, below: Floats) -> Estimate:
        """Of the sums of two positive quantities. The interval is symmetric in its logarithm."""
        found = intervals.ratio(np.stack([above, below], axis=1), self.clusters)
        return multiplicative(found.estimate, found.half_width())

    def quantile(self, level: float) -> Estimate:
        """Woodruff's interval: that of the share of runs below the estimate, read off the distribution function."""
        value = self.at(np.full(len(self.outputs), level))
        share = intervals.mean((self.values <= value).astype(float), self.clusters)
        binomial = level * (1 - level) / len(self.values)  # ties can leave the clusters no spread
        reach = stdtrit(share.freedom, 0.975) * np.sqrt(np.maximum(share.variance, binomial))
        low, high = self.at(level - reach), self.at(level + reach)
        return Estimate(value, low, high, (high - low) / 2)

    def at(self, levels: Floats) -> Floats:
        """The quantiles at these levels, of shape (..., outputs)."""
        places = (levels * len(self.values)).astype(int).clip(0, len(self.values) - 1)
        return self._sorted[places, np.arange(len(self.outputs))]

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self.values, axis=0)


def squared_deviations(values: Floats) -> Floats:
    shifted = values - values[0]
    return np.square(shifted - shifted.mean(axis=0))


def multiplicative(value: Floats, error: Floats) -> Estimate:
    with np.errstate(invalid="ignore", over="ignore"):
        factor = np.exp(np.divide(error, value, out=np.zeros_like(value), where=value > 0))
        return Estimate(value, value / factor, value * factor, error)


def table_of(outputs: tuple[str, ...], estimates: dict[str, Estimate]) -> pd.DataFrame:
    """output, measure, estimate, low, high; each output's rows together."""
    parts = [
        pd.DataFrame({"output": outputs, "measure": measure, "estimate": own.value, "low": own.low, "high": own.high})
        for measure, own in estimates.items()
    ]
    return pd.concat(parts).sort_index(kind="stable", ignore_index=True)
