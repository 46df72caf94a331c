"""Borgonovo's delta, as the largest excess of P(A) over its value under independence, among regions A of (X, Y)."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from apportion.arrays import Floats
from apportion.measures.moment_independent.axes import Axis, Column
from apportion.measures.moment_independent.split import Reading, Split, cross_fit, others

COARSEST, FINEST = 32, 256
T = dict(a=0.6, b=0.15, lam=2.5, solo=10.0, floor=0.1, p=1.5)


@dataclass(frozen=True)
class Delta:
    """The bins are halved, up to `finest` of them, while they could hide much beside the sampling error."""

    finest: int = FINEST

    def __call__(self, split: Split, x: Column, y: Column) -> Reading:
        count, before = COARSEST, None
        while True:
            axes = x.axis(count), y.axis(count)
            found = cross_fit(split, *axes, partial(_regions, *axes))
            middle = (found.held_out + found.fitted) / 2
            exact = len(axes[0]) == len(x.levels) and len(axes[1]) == len(y.levels)
            # One sharp edge hides up to delta / count. Many edges hide about what the last halving showed.
            unseen = 0.0 if exact else max(middle / count, 0.0 if before is None else middle - before)
            clear = found.held_out > 4 * found.error
            wanted = clear and not exact and (before is None or unseen > found.error / 2)
            if not wanted or 2 * count > min(self.finest, 2.1 * np.sqrt(split.effective)):
                return found.reading(unseen)
            count, before = 2 * count, middle


def _regions(x: Axis, y: Axis, tables: Floats) -> Floats:
    """For each fold, where the other folds hold more weight than independence would give.

    The table is expanded in waves, and each coefficient is shrunk by the share of its neighbourhood's energy that is
    noise. The noise is read from the spread between folds, so weights and autocorrelation need no model.
    """
    whole = tables.sum(axis=0)
    across, down = x.waves - whole.sum(axis=1) @ x.waves, y.waves - whole.sum(axis=0) @ y.waves
    parts = across.T @ tables @ down
    total = others(parts)
    energy, folds = np.square(total), len(tables) - 1
    (left, left_count), (right, right_count) = _window(len(x) - 1, x.ordered), _window(len(y) - 1, y.ordered)
    noise = left @ (folds * others(np.square(parts)) - energy) @ right.T / max(folds - 1, 1)
    margin = 1 + T["lam"] / np.sqrt(np.outer(left_count, right_count))
    tiny = np.float32(1e-30)
    ratio = np.minimum(margin * noise / (left @ energy @ right.T + tiny), T["solo"] * noise / (energy + tiny))
    # Where nothing stands out, the smoothest waves decide.
    least = T["floor"] * np.outer(_prior(x), _prior(y))
    return (across @ (total * np.maximum(1 - ratio, least)) @ down.T > 0).astype(np.float32)


def _prior(axis: Axis) -> Floats:
    return np.arange(1, len(axis), dtype=np.float32) ** -(T["p"] if axis.ordered else 0.0)


@cache
def _window(size: int, ordered: bool) -> tuple[Floats, Floats]:
    """Averages over neighbouring frequencies, wider for higher ones, and the number of terms that each is worth."""
    places = np.arange(size)
    distances = (places - places[:, None]) / (T["a"] + T["b"] * places[:, None]) * ordered
    window = np.exp(-(distances**2) / 2) * (np.abs(distances) < 4)
    window = (window / window.sum(axis=1, keepdims=True)).astype(np.float32)
    return window, 1 / np.square(window).sum(axis=1)
