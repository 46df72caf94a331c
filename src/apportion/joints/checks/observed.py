"""The dependence in observed rows, beside that of a distribution."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from apportion.arrays import Bools, Floats
from apportion.draws import Draws, as_draws
from apportion.draws.draws import coded
from apportion.draws.sample import resample
from apportion.errors import InputError
from apportion.joints.checks.association import TAIL, TAILS, associations
from apportion.joints.joint import Joint
from apportion.names import list_names

LEAST_ROWS, MOST_ROWS, MOST_INPUTS = 10, 5_000, 50
_REPEATS = 399


def against_observed(
    joint: Joint, observed: Any, stated: Mapping[str, Floats], opposed: Bools, rng: np.random.Generator
) -> tuple[pd.DataFrame, int]:
    """A row for each pair and measure that `stated` defines, and how many observations were used.

    Samples of the same size from `joint` show how far chance moves each measure. The greatest standardised departure
    in each of them sets the limits, so that a correct distribution is contradicted anywhere about 1 time in 20.
    """
    names, rows = _independent_rows(joint, observed, rng)
    columns = np.array([joint.names.index(name) for name in names])
    within, (a, b) = np.ix_(columns, columns), np.triu_indices(len(names), 1)
    expected = {measure: matrix[within][a, b] for measure, matrix in stated.items()}

    def measured(values: Floats) -> Floats:
        found = associations(values, opposed[within])
        return np.concatenate([found[measure][a, b] for measure in expected])

    def simulated() -> Floats:
        return coded(joint.sample(len(rows), rng), names, {n: own for n, own in joint.categories.items() if n in names})

    pairs = {"first": np.array(names)[a], "second": np.array(names)[b]}
    table = pd.concat([pd.DataFrame({**pairs, "measure": m, "stated": own}) for m, own in expected.items()])
    table["observed"] = measured(rows)
    defined = table[["stated", "observed"]].notna().all(axis=1).to_numpy()
    table = table[defined].copy()
    seen, tails = table["observed"].to_numpy(), table["measure"].isin(TAILS).to_numpy()
    # A resample in which a column happens to be constant shows no association.
    again = np.nan_to_num([measured(rows[rng.integers(len(rows), size=len(rows))])[defined] for _ in range(_REPEATS)])
    limits = np.quantile(again, [0.025, 0.975], axis=0, method="weibull")
    limits[:, tails] = share_interval(seen[tails] * TAIL * len(rows), TAIL * len(rows))
    null = np.nan_to_num([measured(simulated())[defined] for _ in range(_REPEATS)])
    every = np.vstack([seen, null])
    departures = np.abs(every - every.mean(axis=0)) / np.maximum(every.std(axis=0), 1e-9)
    agrees = np.ones(len(seen), bool)
    for family, level in ((tails, 0.01), (~tails, 0.04)):  # counts in tails are skewed, and would hide the rest
        greatest = departures[1:, family].max(axis=1, initial=0)
        agrees[family] = departures[0, family] <= np.quantile(greatest, 1 - level, method="weibull") + 1e-3
    table = table.assign(low=limits[0], high=limits[1], agrees=agrees)
    return table.sort_index(kind="stable", ignore_index=True), len(rows)


def share_interval(count: Floats, trials: float) -> Floats:
    """Clopper and Pearson's 95% interval: (2, counts)."""
    rest = trials - count
    low = np.where(count > 0, betaincinv(count.clip(1e-9), rest + 1, 0.025), 0.0)
    return np.array([low, np.where(rest > 1e-9, betaincinv(count + 1, rest.clip(1e-9), 0.975), 1.0)])


def _independent_rows(joint: Joint, observed: Any, rng: np.random.Generator) -> tuple[list[str], Floats]:
    """A table's complete rows are taken as independent. Draws are thinned to as many as they are worth."""
    draws: Draws | None = None if isinstance(observed, pd.DataFrame) else as_draws(observed)
    frame = observed.rename(columns=str) if draws is None else draws.to_frame()
    names = [name for name in joint.names if name in frame]
    if not 2 <= len(names) <= MOST_INPUTS:
        raise InputError(
            f"`observed` needs columns for 2 to {MOST_INPUTS} of the inputs, and has {len(names)}. "
            f"The inputs are {list_names(joint.names, 20)}."
        )
    try:
        rows = coded(frame[names].dropna(), names, {n: own for n, own in joint.categories.items() if n in names})
    except (TypeError, ValueError) as error:
        raise InputError(f"`observed` does not fit the inputs: {error}") from error
    if not np.isfinite(rows).all():
        raise InputError("`observed` holds an infinite value. Remove it, or mark it missing with NaN.")
    count = int(min(len(rows), MOST_ROWS, np.inf if draws is None else draws.diagnostics.ess))
    if count < LEAST_ROWS:
        raise InputError(f"`observed` needs at least {LEAST_ROWS} complete, independent rows, and has {count}.")
    weights = np.ones(len(rows)) if draws is None or draws.weights is None else draws.weights
    return names, rows[resample(weights, count, rng)]
