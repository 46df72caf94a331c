"""The kernel estimator of delta (Plischke, Borgonovo and Smith 2013), for comparison with published work."""

from dataclasses import dataclass

import numpy as np

from apportion.arrays import Floats
from apportion.measures.moment_independent.axes import Column, normal_scores
from apportion.measures.moment_independent.split import Reading, Split

_POINTS, _MOST_CLASSES, _BIAS_RESAMPLES = 128, 48, 100


@dataclass(frozen=True)
class Kernel:
    """Gaussian kernel densities of the output's normal scores in classes of the input, less their bootstrap bias."""

    seed: int

    def __call__(self, split: Split, x: Column, y: Column) -> Reading:
        size, scores = split.effective, normal_scores(y.ranks)
        classes = x.axis(min(int(np.ceil(size ** (2 / (7 + np.tanh((1500 - size) / 500))))), _MOST_CLASSES))
        grid = np.linspace(scores[0] - 1, scores[-1] + 1, _POINTS)
        nearest = np.rint((scores - grid[0]) / (grid[1] - grid[0])).astype(int)
        tables, places = split.by_segment(classes, y.cut(np.diff(nearest) > 0)), grid[np.unique(nearest)]
        whole = tables.sum(axis=0)
        within = (tables.swapaxes(0, 1) @ _kernels(whole, places, grid, size)).swapaxes(0, 1)
        overall = tables.sum(axis=1) @ _kernels(whole.sum(axis=0)[None], places, grid, size)[0]

        def delta(counts: Floats) -> Floats:
            counts = counts / (counts @ split.masses)[:, None]
            joint = np.tensordot(counts, within, 1)
            return np.abs(joint - joint.sum(axis=2, keepdims=True) * (counts @ overall)[:, None]).sum(axis=(1, 2)) / 2

        count = len(tables)
        resampled = np.random.default_rng(self.seed).multinomial(count, np.full(count, 1 / count), _BIAS_RESAMPLES)
        plain = float(delta(np.ones((1, count)))[0])
        value = 2 * plain - float(delta(resampled.astype(float)).mean())
        spread = split.pseudovalues(plain, delta(1 - np.eye(count)))
        return Reading(spread - split.masses @ spread + value, value, value)


def _kernels(table: Floats, places: Floats, grid: Floats, size: float) -> Floats:
    """For each class, how Silverman's bandwidth spreads each place over the grid: (classes, places, grid)."""
    shares = table.sum(axis=1).clip(1e-12)
    variances = (table @ places**2 / shares - (table @ places / shares) ** 2).clip(0)
    widths = np.maximum(np.sqrt(variances) * (0.75 * size * shares) ** -0.2, (grid[1] - grid[0]) / 4)
    kernels = np.exp(-np.minimum(((places[:, None] - grid) / widths[:, None, None]) ** 2, 200) / 2)
    return kernels / kernels.sum(axis=2, keepdims=True)
