"""A directed model's Rosenblatt map, for any order.

Each input is taken as normal about its mode given those before it. The last, given all the rest, is exact. Inputs are
numbered as the model's families list them, and arrays hold inputs first and rows last.
"""

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.joints.learned.directed.conditioning import Conditioner, Rows

# Each stage is a solve. Past these, a map of every cyclic order would take longer than the rest of a study.
_MOST_STAGES, _FEW_INPUTS = 24, 12


def to_normal(model: Conditioner, values: Floats, order: Ints, start: int) -> Floats:
    scores, whitening = np.empty_like(values[start:]), model.along(order, values)
    for position, j in enumerate(order[start:].tolist(), start):
        if position == len(order) - 1 and j < model.inner:
            scores[-1] = model.conditional(values, j).scores(values[j])
        else:
            modes, spreads = model.laplace(values, np.argsort(order)[:, None] < position, whitening)
            scores[position - start] = (values[j] - modes[j]) / spreads[j]
    return scores


def from_normal(model: Conditioner, scores: Floats, order: Ints, values: Floats) -> None:
    """Rebuild, in place, the last inputs of `order`."""
    whitening = model.along(order, values)
    for position, own in enumerate(scores, len(order) - len(scores)):
        j = int(order[position])
        if position == len(order) - 1 and j < model.inner:
            values[j] = model.conditional(values, j).quantiles(own)
        else:
            modes, spreads = model.laplace(values, np.argsort(order)[:, None] < position, whitening)
            values[j] = modes[j] + spreads[j] * own


def stages(model: Conditioner, order: Ints, start: int) -> list[int]:
    """Where the runs of `order` begin that `carry` maps together: leaves, in runs that double in length.

    There are none where the least change to a row's own noise stands in for the map. It does so well after a leaf,
    which moves the others little, and it must where the map has too many stages.
    """
    found = [start]
    for position in range(start + 1, len(order)):
        if min(order[position - 1 : position + 1]) < model.inner or position >= 2 * found[-1]:
            found.append(position)
    after_leaf = start == 1 and order[0] >= model.inner
    return [] if len(found) > _MOST_STAGES or (after_leaf and len(order) > _FEW_INPUTS) else found


def carry(model: Conditioner, own: Floats, target: Floats, orders: Ints, numbers: Ints, start: int) -> None:
    """Give `target`, in place, the Rosenblatt variables that `own` has from `start` on, in the orders `numbers`.

    Every order takes its next stage in the same solve, whose overhead would otherwise be most of the cost.
    """
    size, repeats = len(own), target.shape[1] // own.shape[1]
    positions, plans = np.argsort(orders).T, [stages(model, order, start) for order in orders]
    whitening = model.whitening(orders, own.dtype.type)

    def of(chosen: Bools) -> tuple[Bools, Bools, Ints]:
        """The columns of `own` and of `target` that follow these orders, and each one's order in the two."""
        here = chosen[numbers]
        return here, here.repeat(repeats), np.concatenate([numbers[here], numbers[here].repeat(repeats)])

    if (unstaged := np.array([not plan for plan in plans])).any():
        here, there, order = of(unstaged)
        first, second = (whitening and whitening._replace(orders=part) for part in np.split(order, [here.sum()]))
        noise = model.scores(own[:, here], first)[0].repeat(repeats, axis=1)
        kept = (positions[:, order[here.sum() :]] < start).astype(noise.dtype)
        target[:, there] = model.draw(Rows(target.compress(there, 1), kept, noise, 0 * kept, second))
    for stage in range(max(map(len, plans))):
        low, high = np.array([[*plan[stage:], size, size][:2] for plan in plans]).T
        alone = (low == size - 1) & (orders[:, -1] < model.inner)
        for last in np.unique(orders[alone, -1]).tolist():
            here, there, _ = of(alone & (orders[:, -1] == last))
            scores = model.conditional(own[:, here], last).scores(own[last, here]).repeat(repeats)
            target[last, there] = model.conditional(target[:, there], last).quantiles(scores)
        if (going := (low < size) & ~alone).any():
            here, there, order = of(going)
            values = np.hstack([own.compress(here, 1), target.compress(there, 1)])
            at, count = positions.take(order, 1), here.sum()
            modes, spreads = model.laplace(values, at < low[order], whitening and whitening._replace(orders=order))
            scores = ((values[:, :count] - modes[:, :count]) / spreads[:, :count]).repeat(repeats, axis=1)
            these = ((at >= low[order]) & (at < high[order]))[:, count:]
            target[:, there] = np.where(these, modes[:, count:] + spreads[:, count:] * scores, values[:, count:])
