"""Borgonovo's delta, as the largest excess of P(A) over its value under independence, among regions A of (X, Y)."""

from dataclasses import dataclass

import numpy as np

from apportion.arrays import Floats
from apportion.methods.given_data.cross_fitting import Axis, Column, Crossed, Reading, Split, Table, normal_scores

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


COARSEST, FINEST = 32, 256
_ATOM = 0.15  # of the weight
_OVERFIT = 0.1  # what a width pays for fitting its own rows better than others, so that none too narrow wins by luck
_CLEAR = 5.5  # standard errors: more than the best of all smoothers finds in noise


@dataclass(frozen=True)
class Delta:
    """The region is where the smoothed table of ranks holds more weight than independence would give.

    The data choose the smoothing only when they show a clear dependence, so the choice cannot flatter noise. Bins are
    then halved, up to `finest` of them, while they could hide much beside the sampling error.
    """

    finest: int = FINEST

    def __call__(self, split: Split, x: Column, y: Column) -> Reading:
        most = np.clip(2.1 * np.sqrt(split.effective), COARSEST, self.finest)
        count = COARSEST // 2 if most < 2 * COARSEST else COARSEST  # one halving must be left, to show what bins hide
        axes = x.axis(count), y.axis(count)
        table = Table(split, *axes)
        found, widths = _best(table, axes, [range(axis.widths) for axis in axes])
        if found.held_out < _CLEAR * found.error * found.reading().inflation:
            plain, _ = _best(table, axes, [range(1)] * 2)
            return plain.reading()._replace(ceiling=max(plain.fitted, plain.held_out, found.held_out))
        gain = 0.0
        while len(axes[0]) < len(x.levels) or len(axes[1]) < len(y.levels):
            # One sharp edge hides up to delta / count. Many edges hide about what the last halving showed.
            unseen = max(found.middle / count, 1.75 * gain)
            if 2 * count > most or unseen < found.error / 2:
                return found.reading(gain, unseen)
            count, before = 2 * count, found
            axes = x.axis(count), y.axis(count)
            near = [range(w, min(w + 2, axis.widths)) for w, axis in zip(widths, axes, strict=True)]
            found, widths = _best(Table(split, *axes), axes, near)
            if found.held_out < before.held_out - found.error:  # finer bins only fit the noise
                return before.reading(0.0, before.middle / (count // 2))
            gain = max(found.middle - before.middle, 0.0)
        return found.reading()


def _best(table: Table, axes: tuple[Axis, Axis], widths: list[range]) -> tuple[Crossed, tuple[int, int]]:
    """The region that holds up best on unseen rows, among these widths for the input and for the output."""
    left, right = (axis.smoothers(chosen) for axis, chosen in zip(axes, widths, strict=True))
    halfway = (left[:, None] @ table.excess).reshape(-1, len(axes[1]))
    regions: Floats = (halfway @ right > 0).astype(np.float32).reshape(-1, *table.excess.shape)
    held_out = table.held_out(regions)
    # Of widths that give one region, the narrowest is the one to refine.
    best = int(np.argmax(held_out - _OVERFIT * (table.fitted(regions) - held_out) + 1e-7 * np.arange(len(regions))))
    region, across, down = regions[best], widths[0][best % len(left)], widths[1][best // len(left)]
    _smooth_atoms(region, table.excess, table.own_excess, axes[0], across, axes[1])
    _smooth_atoms(region.mT, table.excess.mT, table.own_excess.mT, axes[1], down, axes[0])
    return table.cross(region), (across, down)


def _smooth_atoms(region: Floats, excess: Floats, own_excess: Floats, along: Axis, width: int, other: Axis) -> None:
    """Let each very common value of `other`, such as a zero, take wider smoothing than its continuous part needs."""
    if width == 0 or other.masses.min() > _ATOM / 4:
        return
    for atom in np.flatnonzero(other.masses > _ATOM):
        lines = excess[..., atom] @ along.smoothers(range(width + 1)) > 0
        held_out, fitted = ((lines * part).sum(axis=(1, 2)) for part in (own_excess[..., atom], excess[..., atom]))
        region[..., atom] = lines[np.argmax(held_out - fitted / len(excess) / 3)]
