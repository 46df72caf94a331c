"""Borgonovo's delta, as the largest excess of P(A) over its value under independence, among regions A of (X, Y)."""

from dataclasses import dataclass

import numpy as np

from apportion.arrays import Floats
from apportion.measures.moment_independent.axes import Axis, Column
from apportion.measures.moment_independent.split import Crossed, Reading, Split, Table

COARSEST, FINEST = 32, 256
_ATOM = 0.15  # of the weight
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
        if found.held_out < _CLEAR * found.error:
            plain, _ = _best(table, axes, [range(1)] * 2)
            return plain.reading()._replace(ceiling=max(plain.fitted, plain.held_out, found.held_out))
        gain = 0.0
        while len(axes[0]) < len(x.levels) or len(axes[1]) < len(y.levels):
            # One sharp edge hides up to delta / count. Many edges hide about what the last halving showed.
            unseen = max(found.middle / count, 1.75 * gain)
            if 2 * count > most or unseen < found.error / 2:
                return found.reading(gain, unseen)
            count, before = 2 * count, found.middle
            axes = x.axis(count), y.axis(count)
            near = [range(w, min(w + 2, axis.widths)) for w, axis in zip(widths, axes, strict=True)]
            found, widths = _best(Table(split, *axes), axes, near)
            gain = max(found.middle - before, 0.0)
        return found.reading()


def _best(table: Table, axes: tuple[Axis, Axis], widths: list[range]) -> tuple[Crossed, tuple[int, int]]:
    """The region that holds up best on unseen rows, among these widths for the input and for the output."""
    left, right = (axis.smoothers(chosen) for axis, chosen in zip(axes, widths, strict=True))
    halfway = (left[:, None] @ table.excess).reshape(-1, len(axes[1]))
    regions: Floats = (halfway @ right > 0).astype(np.float32).reshape(-1, *table.excess.shape)
    held_out = table.held_out(regions)
    # Of widths that give one region, the narrowest is the one to refine.
    best = int(np.argmax(held_out + 1e-7 * np.arange(len(regions))))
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
