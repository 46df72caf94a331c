"""What the order of the rows gives away when no column says it: walkers, a nested run, and warm-up left in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.draws.diagnostics import effective_size, normal_scores
from apportion.names import count_of, quote

_MOST_WALKERS, _FEWEST_STEPS = 2_000, 8
_JUDGED_ROWS, _JUDGED_COLUMNS = 50_000, 8
_SHORTEST_CHAIN = 30
_FALSE_ALARMS = 0.002  # If tails are as heavy as Pareto's. Lighter ones give far fewer.
_FEWEST_WALKERS_IN_A_BALL = 8
_STACKED_CHAINS = (2, 3, 4, 5, 6, 8)


def _ranks(values: Floats) -> Floats:
    """Of a few columns that vary, with variance 1. Equal values keep one rank."""
    varying = np.flatnonzero((values != values[0]).any(axis=0))[:_JUDGED_COLUMNS]
    ranks = np.array([np.searchsorted(np.sort(column), column) for column in values.T[varying]], float)
    return (ranks - ranks.mean(axis=1, keepdims=True)) / ranks.std(axis=1, keepdims=True) if varying.size else ranks


def interleaved_walkers(values: Floats) -> int:
    """How many chains take turns in these rows, or 1. Each row is then nearest to the one a turn before."""
    ranks = _ranks(values[-_JUDGED_ROWS:])
    count = ranks.shape[-1]
    if (most := min(_MOST_WALKERS, count // _FEWEST_STEPS)) < 2:
        return 1
    lags = np.arange(2 * most)
    products = np.fft.irfft(np.abs(np.fft.rfft(ranks, 2 * count)) ** 2)[:, lags]
    squares = np.cumsum(ranks**2, axis=1)[:, ::-1] + np.cumsum(ranks[:, ::-1] ** 2, axis=1)[:, ::-1]
    # Half the mean squared difference at each lag. Unlike a correlation, it ignores a drift that the walkers share.
    distances = (squares[:, lags] / 2 - products) / (count - lags)
    usual = np.median(distances, axis=0)
    turn = int(usual[1 : most + 1].argmin()) + 1
    if turn == 1 or usual[turn] < 1e-9:
        return 1
    others = np.delete(distances[:, : 2 * turn], [0, turn], axis=1)
    # Quasi-random points and grids also come back after a period, but they are uneven at the other lags too.
    clear = others.mean(axis=1) - distances[:, turn] > 4 * others.std(axis=1) + 4 / np.sqrt(count)
    is_even = others.min(axis=1) - distances[:, turn] > (others.mean(axis=1) - distances[:, turn]) / 2
    return turn if np.mean(clear & is_even & (others.max(axis=1) < 1.7)) > 0.5 else 1


def is_nested_run(values: Floats, weights: Floats) -> bool:
    """Whether the weights run far more smoothly than any input, as in rows that are sorted by their likelihood."""
    if len(weights) < _SHORTEST_CHAIN or not (values != values[0]).any() or np.mean(np.diff(weights) != 0) < 0.5:
        return False
    smooth, rough = (np.mean(np.diff(_ranks(part)) ** 2, axis=1).min() for part in (weights[:, None], values))
    return bool(smooth < 0.05 * rough)


class WarmUp(NamedTuple):
    """`rows` marks the draws made before the chains had settled. With `doubt`, it is not safe to go on without them."""

    rows: Bools
    notes: tuple[str, ...] = ()
    doubt: str = ""


def find_warm_up(values: Floats, names: Sequence[str], chains: Ints) -> WarmUp:
    """The first draws of chains that start further out than their later draws could plausibly reach."""
    # A start near zero is far out only on the scale of logarithms.
    skewed = np.flatnonzero((values.min(axis=0) > 0) & (values.max(axis=0) / 10 > values.min(axis=0)))
    values = np.column_stack([values, np.log(values[:, skewed])]) if skewed.size else values
    names = [*names, *(names[column] for column in skewed.tolist())]
    found = _warm_up(values, names, chains, 0)
    if chains[-1] or found.notes or not names or len(values) < 2 * _SHORTEST_CHAIN:
        return found
    # Chains of equal length are often stacked with no label. Each must then show a start of its own.
    distances = _distances(values, ~found.rows)
    far = distances > np.quantile(distances[:: 1 + len(values) // _JUDGED_ROWS], 0.9, axis=0)
    for count in _STACKED_CHAINS:
        if not found.notes and len(values) % count == 0 and far[:: len(values) // count].all(axis=0).any():
            found = _warm_up(values, names, np.arange(len(values)) * count // len(values), count)
    return found


def _warm_up(values: Floats, names: Sequence[str], chains: Ints, fewest_outside: int) -> WarmUp:
    lengths = np.bincount(chains)
    steps = np.arange(len(chains)) - (np.cumsum(lengths) - lengths)[chains]
    found, cut = WarmUp(np.zeros(len(chains), bool)), 0
    # A fast transient can hide a slower one, so what is left is looked at again.
    while (lengths - cut).min() >= _SHORTEST_CHAIN and names:
        left = slice(None) if not cut else steps >= cut
        more, column, doubt = _transient(values[left], lengths - cut, fewest_outside)
        if not more:
            break
        cut += more
        where = "the inputs together" if column == values.shape[1] else quote(names[column])
        first = f"first {count_of(cut, 'draw')}{' of each chain' if len(lengths) > 1 else ''}"
        stacked = f" The rows look like {len(lengths)} chains, one after another." if fewest_outside else ""
        if doubt or cut > 2 / 3 * lengths.min():
            why = (
                f"In {where}, the {first} are unlike the rest, but they are no short transient. If they are warm-up, "
                "drop them with `burn_in=` (`--burn-in`). If they are another mode, or the chains still drift, run the "
                "sampler for longer. If independent draws were sorted, shuffle them."
            )
            return WarmUp(np.zeros(len(chains), bool), (why,), why)
        note = f"Analyses leave out the {first} as warm-up: they had not settled, in {where}.{stacked}"
        found = WarmUp(steps < cut, (note,))
    return found


def _transient(values: Floats, lengths: Ints, fewest_outside: int) -> tuple[int, int, bool]:
    """How many draws to drop from each chain, the column that shows it, and whether that is in doubt.

    The last two thirds of the chains are the reference. The chance of starting so far out is taken from a Pareto tail
    through the reference's upper quartile and maximum, and Fisher's method joins the chains' chances.
    """
    from scipy.special import gammaincc  # Reading alone should not import SciPy.

    starts = np.cumsum(lengths) - lengths
    progress = (np.arange(len(values)) - starts.repeat(lengths)) / lengths.repeat(lengths)
    later = progress >= 1 / 3
    distances = _distances(values, later & (progress < 2 / 3))
    furthest = distances.max(axis=0, where=later[:, None], initial=0)
    outside = (distances[starts] > furthest).sum(axis=0)
    cut, shown, doubt = _opening_ball(values, starts, lengths.min()), values.shape[1], False
    for column in np.flatnonzero((outside >= max(fewest_outside, 1)) & (furthest > 0)).tolist():
        series = distances[:, column]
        quartile = np.quantile(series[later], 0.75)
        if not 0 < quartile < furthest[column]:
            continue
        worth = effective_size(normal_scores(series[later]), np.add.reduceat(later, starts, dtype=int))
        spans = np.log(np.maximum(series[starts] / quartile, 1)) / np.log(furthest[column] / quartile)
        surprise = np.log(4) * (spans > 0) + spans * np.log(max(min(worth, later.sum()) / 4, 1))
        chance = min(gammaincc(len(starts), surprise.sum()), len(starts) * np.exp(-surprise.max()))
        if chance * distances.shape[1] > _FALSE_ALARMS:
            continue
        paths = [path for path in np.split(series, starts[1:]) if path[0] > furthest[column]]
        entries, arrivals = (
            np.array([np.argmax(np.append(path <= level, True)) for path in paths])
            for level in (furthest[column], quartile)
        )
        # A decay is not over when it reaches the bulk. Twice the time that it took to cross the tail is allowed more.
        if (own := entries.max() + 3 * np.median(arrivals - entries)) > cut:
            cut, shown = int(np.ceil(own)), column
        # One chain that stays out for long, coming no nearer, may have been in a mode of its own.
        slowest = paths[entries.argmax()]
        early, late = np.array_split(slowest[: max(entries.max(), 2)], 2)
        is_stay = entries.max() > len(slowest) / 20 and np.median(late) > 0.9 * np.median(early)
        doubt |= bool(is_stay) and len(paths) <= max(1, len(starts) / 2)
    return cut, shown, doubt


def _distances(values: Floats, middle: Bools) -> Floats:
    """From the centre of the middle draws: in each column, and last in all together, which shows leaving a ridge.

    The chains' ends are left out of the fit, so that they and their starts are alike if there is no transient.
    """
    fitted = values[middle][:: 1 + middle.sum() // _JUDGED_ROWS]
    centre = np.median(fitted, axis=0)
    scale = np.abs(fitted - centre).max(axis=0)
    scaled = np.clip((values - centre) / np.where(scale > 0, scale, np.inf), -1e50, 1e50)
    radius = np.zeros(len(values))
    if 1 < values.shape[1] <= len(fitted) / 5:
        variances, axes = np.linalg.eigh(np.cov(scaled[middle][:_JUDGED_ROWS].T))
        radius = np.linalg.norm(scaled @ (axes / np.sqrt(variances.clip(0) + 1e-10)), axis=1)
    return np.column_stack([np.abs(scaled), radius])


def _opening_ball(values: Floats, starts: Ints, length: int) -> int:
    """Walkers are started close together. Twice the steps that they take to spread out, or 0."""
    if len(starts) < _FEWEST_WALKERS_IN_A_BALL:
        return 0
    spreads = np.diff(
        np.percentile(values[starts[:, None] + np.arange(length), :_JUDGED_COLUMNS], [10, 90], axis=0), axis=0
    )[0]
    later = spreads[length // 3 :]
    tight = spreads[0] < 0.2 * later.min(axis=0)
    return int(min(2 * np.argmax(spreads >= later.min(axis=0), axis=0)[tight].max(initial=0), length // 2))
