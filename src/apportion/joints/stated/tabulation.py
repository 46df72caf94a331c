"""A table of a quantile function, at normal scores."""

from collections.abc import Callable

import numpy as np

from apportion.arrays import Floats

REACH = 8.2  # the normal score past which a probability rounds to 0 or 1
_COARSEST, FINEST = 256, 16_384


def refined(quantile: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """`FINEST` even pieces, halved in turn. `quantile` is asked only where a cubic does not predict it."""
    scores = np.linspace(-REACH, REACH, _COARSEST + 1)
    values = quantile(scores)
    sound = np.isfinite(values)  # some quantile functions give up in the far tails
    values = np.interp(scores, scores[sound], values[sound])
    values[: _COARSEST // 2 + 1] = np.minimum.accumulate(values[_COARSEST // 2 :: -1])[::-1]
    values, unsure = np.maximum.accumulate(values), sound[:-1] & sound[1:]
    while len(scores) <= FINEST:
        middles, step = (scores[:-1] + scores[1:]) / 2, scores[1] - scores[0]
        padded = np.pad(values, 1, mode="reflect", reflect_type="odd")
        bend = (values[:-1] - padded[:-3] + values[1:] - padded[3:]) / 16
        guess = (values[:-1] + np.diff(values) / 2 + bend).clip(values[:-1], values[1:])
        filled = guess.copy()
        if unsure.any():
            exact = quantile(middles[unsure])
            filled[unsure] = np.where(np.isfinite(exact), exact, guess[unsure])
        filled = filled.clip(values[:-1], values[1:])
        # In normal scores, and looser where a probability has few digits left.
        tolerance = np.maximum(1e-7, 1e-13 * np.exp(middles**2 / 2))
        missed = np.abs(filled - guess) > tolerance * np.diff(values) / step + 4 * np.spacing(np.abs(guess))
        unsure = np.repeat(np.convolve(missed, np.ones(3), "same") > 0, 2)
        between = np.arange(1, len(scores))
        scores, values = np.insert(scores, between, middles), np.insert(values, between, filled)
    return scores, values


def with_gaps(quantile: Callable[[Floats], Floats], scores: Floats, values: Floats) -> tuple[Floats, Floats]:
    """A piece that rises far more than its neighbours spans a gap in the support. Bisection finds its edges."""
    rises = np.diff(values)
    steep = rises[1:-1] > 2 * np.maximum(rises[:-2], rises[2:]) + 64 * np.spacing(np.abs(values[1:-2]))
    pieces = np.flatnonzero(steep & (np.abs(scores[1:-2]) < 6)) + 1
    if not len(pieces):
        return scores, values
    low, high, level = scores[pieces], scores[pieces + 1], values[pieces] + rises[pieces] / 2
    for _ in range(30):
        middle = (low + high) / 2
        below = quantile(middle) < level
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    edges, places = np.column_stack([low, high]).ravel(), np.repeat(pieces + 1, 2)
    at_edges = quantile(edges).clip(values[places - 1], values[places])
    return np.insert(scores, places, edges), np.insert(values, places, at_edges)
