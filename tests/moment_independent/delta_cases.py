"""Pairs of an input and an output whose delta is known, in closed form or by quadrature of the exact density."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal
from scipy.special import ndtr, ndtri


class Case(NamedTuple):
    """`output` takes the input and a second, independent one. Both are standard normal."""

    output: Callable[[np.ndarray, np.ndarray], np.ndarray]
    delta: float


def location_scale(mean, spread=np.ones_like) -> Case:
    x = ndtri((np.arange(2_000) + 0.5) / 2_000)
    centres, spreads = mean(x)[:, None], spread(x)[:, None]
    edges = np.linspace((centres - 5 * spreads).min(), (centres + 5 * spreads).max(), 1_500)
    masses = np.diff(ndtr((edges - centres) / spreads), axis=1)
    delta = np.abs(masses - masses.mean(axis=0)).sum(axis=1).mean() / 2
    return Case(lambda x, z: mean(x) + spread(x) * z, delta)


CASES = {
    "unused": Case(lambda x, z: z, 0.0),
    "faint": location_scale(lambda x: 0.03 * x),
    "weak": location_scale(lambda x: 0.15 * x),
    "linear": location_scale(lambda x: x),
    "tight": location_scale(lambda x: 10 * x),
    "parabola": location_scale(lambda x: 0.5 * x**2),
    "wave": location_scale(lambda x: np.sin(8 * np.pi * ndtr(x))),
    "spread only": location_scale(np.zeros_like, lambda x: np.exp(0.4 * x)),
    "two modes": location_scale(lambda x: 6.0 * (x > 0.4) + 0.5 * x),
    "sum of uniforms": Case(lambda x, z: ndtr(x) + ndtr(z), 1 / 3),
    "function of it": Case(lambda x, z: np.sin(3 * x), 1.0),
    "threshold": Case(lambda x, z: 1.0 * (ndtr(x) > 0.7), 2 * 0.7 * 0.3),
    "rare event": Case(lambda x, z: 1.0 * (ndtr(x) > 0.8) * (ndtr(z) > 0.9), 2 * 0.8 * 0.02),
    "zero-inflated": Case(lambda x, z: (ndtr(x) > 0.6) * np.exp(z), 2 * 0.6 * 0.4),
    "zero or itself": Case(lambda x, z: (z > 0) * np.exp(x), 0.5),
}


def chain(rng: np.random.Generator, rows: int, columns: int, correlation: float) -> np.ndarray:
    """Independent standard normal columns, each with this correlation between successive rows."""
    noise = rng.standard_normal((rows + 500, columns))
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=0)[500:]


def table(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values, columns=[f"x{i + 1}" for i in range(values.shape[1])])


def normal(rows: int, columns: int, seed: int = 0) -> pd.DataFrame:
    return table(np.random.default_rng(seed).standard_normal((rows, columns)))


def uniform(rows: int, columns: int, seed: int = 0) -> pd.DataFrame:
    return table(np.random.default_rng(seed).random((rows, columns)))


def gaussian_delta(correlation: float) -> float:
    return location_scale(lambda x: x * correlation / np.sqrt(1 - correlation**2)).delta


def assert_near(found: pd.DataFrame, truth, half_width: float) -> None:
    """The intervals are no wider than this, and hold the truth once widened by half, to about three standard errors."""
    half = (found.high - found.low).to_numpy() / 2
    assert half.max() <= half_width, found
    assert ((found.low - half / 2 <= truth) & (truth <= found.high + half / 2)).all(), (found, truth)
    assert np.abs(found.estimate - truth).max() <= 1.5 * half_width, (found, truth)
