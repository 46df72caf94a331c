"""The optimal-transport index: E W2(P(Y), P(Y | X))^2 over twice the variance of Y."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from apportion.arrays import Floats
from apportion.methods.given_data.cross_fitting import Axis, Column, Reading, Split

_FEWEST, _MOST = 16, 128  # slices of the input


def transport(split: Split, x: Column, y: Column) -> Reading:
    """Slices are halved while the input clearly matters and the last halving showed something."""
    count, before, gain = _FEWEST, None, 0.0
    while True:
        slices, grid = x.axis(count), _grid(y, 4 * count)
        tables = split.by_segment(slices, grid.axis)
        whole = tables.sum(axis=0)
        plain = float(_index(whole, grid.values))
        scores = split.pseudovalues(plain, np.array([_index(whole - table, grid.values) for table in tables]))
        value, error = split.summary(scores)
        gain = 0.0 if before is None else max(value - before, 0.0)
        exact = len(slices) == len(x.levels)
        settled = value < 4 * error or (before is not None and gain < error / 4)
        if settled or 2 * count > min(_MOST, 1.1 * np.sqrt(split.effective)):
            # The jackknife removes a bias of order 1 / n, but only half of the 1 / sqrt(n) that ties and gaps cause.
            bias = max(plain - value, 0.0)
            hidden = 0.0 if exact else max(1.5 * gain, value / count)
            return Reading(scores - bias - 2 * grid.lost, value + gain / 2, plain + hidden + grid.lost)
        count, before = 2 * count, value


class _Grid(NamedTuple):
    axis: Axis
    values: Floats  # the standardised output's mean in each bin
    lost: float  # the share of its variance that lies within bins


@lru_cache(maxsize=4)
def _grid(y: Column, count: int) -> _Grid:
    """Bins that are narrow both in rank and in value, so that neither a peak nor a long tail is blurred."""
    values = y.levels / np.abs(y.levels).max()
    values = values - y.masses @ values
    values /= np.sqrt(y.masses @ values**2)
    places = count * (y.ranks + (values - values[0]) / (values[-1] - values[0]))
    between = (np.diff(places.astype(int)) > 0) | (len(values) <= count)
    axis = y.cut(between)
    means = np.add.reduceat(y.masses * values, np.flatnonzero(np.append(True, between))) / axis.masses
    return _Grid(axis, means, max(0.0, 1 - float(axis.masses @ means**2)))


def _index(table: Floats, values: Floats) -> Floats:
    """In one dimension the best plan pairs equal quantiles, so the index is 1 less the correlation of those pairs."""
    table = table.clip(0) / table.sum()
    shares, masses = table.sum(axis=1), table.sum(axis=0)
    values = values - masses @ values
    within = table.cumsum(axis=1) / shares.clip(1e-300)[:, None]
    integral = np.interp(within, np.append(0, masses.cumsum()), np.append(0, (masses * values).cumsum()))
    return 1 - shares @ np.diff(integral, axis=1, prepend=0) @ values / max(masses @ values**2, 1e-300)
