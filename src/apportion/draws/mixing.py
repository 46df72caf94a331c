"""Bulk effective sample size and rank-normalised split R-hat (Vehtari and others, 2021) of one column.

The figures are those of ArviZ, whose import alone would take longer than computing them.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from apportion.arrays import Floats, Ints

FEWEST_DRAWS = 8
_LONGEST_SERIES = 10_000
_RAREST_CATEGORY = 0.01  # Rarer ones are visited too seldom to judge a chain by.


def normal_scores(column: Floats) -> Floats:
    """Blom's scores, with ties sharing their mean rank."""
    _, value_of_row, counts = np.unique(column, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return ndtri((ranks - 3 / 8) / (len(column) + 1 / 4))[value_of_row]


def spread_scores(column: Floats) -> Floats:
    """Normal scores of the distance from the median, which tell chains of different width apart."""
    return normal_scores(np.abs(column - np.median(column)))


def indicators(codes: Floats) -> list[Floats]:
    """Categories have no order, so each is followed by whether a draw is in it."""
    shares = np.bincount(codes.astype(int)) / len(codes)
    return [
        (codes == code).astype(np.float32) for code in np.flatnonzero(shares >= min(_RAREST_CATEGORY, shares.max()))
    ]


def effective_size(scores: Floats, lengths: Ints, ensemble: bool = False) -> float:
    """Chains of unequal length are joined end to end, where any disagreement shows as long-range correlation."""
    if len(scores) < FEWEST_DRAWS:
        return float(len(scores))
    stackable = lengths.min() == lengths.max() >= FEWEST_DRAWS
    series = scores.reshape(len(lengths) if stackable else 1, -1)
    # Means of blocks have far fewer lags and the same variance of their mean.
    block = -(-series.shape[1] // _LONGEST_SERIES)
    means = series[:, series.shape[1] % block :].reshape(len(series), -1, block).mean(axis=2, dtype=float)
    # Whatever walkers have in common shows in the series of their mean.
    views = [means, means.mean(axis=0, keepdims=True)] if ensemble else [means]
    sizes = [_split_size(view) * scores.var() / view.var() for view in views if _halves(view).var() > 0]
    return float(min(sizes, default=len(scores)))


def _halves(chains: Floats) -> Floats:
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]])


def _split_size(chains: Floats) -> float:
    """From the autocorrelations, summed over Geyer's initial monotone sequence of pairs."""
    halves = _halves(chains)
    length, centres = halves.shape[1], halves.mean(axis=1)
    power = np.abs(np.fft.rfft(halves - centres[:, None], 2 * length)) ** 2
    covariances = np.fft.irfft(power.mean(axis=0))[:length] / length
    within, pooled = covariances[0] * length / (length - 1), covariances[0] + centres.var(ddof=1)
    correlations = np.concatenate([[1.0], 1 - (within - covariances[1:]) / pooled])
    pairs = correlations[: (length - 1) // 2 * 2].reshape(-1, 2).sum(axis=1)
    stop = int(np.argmax(np.append(pairs[:-1] <= 0, True)))
    time = 2 * np.minimum.accumulate(pairs[:stop]).sum() - 1 + max(correlations[2 * stop], 0)
    return float(halves.size / max(time, 1 / np.log10(halves.size)))


def comparable_rows(lengths: Ints) -> tuple[Ints, Ints]:
    """The chains long enough to compare, and for each a row of equally many positions spread over all its length."""
    compared = np.flatnonzero(lengths >= max(FEWEST_DRAWS, np.median(lengths) / 10))
    if len(compared) < 2:
        return compared[:0], np.empty((0, 0), dtype=np.intp)
    starts = np.cumsum(lengths) - lengths
    shortest = lengths[compared].min()
    return compared, starts[compared, None] + np.arange(shortest) * lengths[compared, None] // shortest


def split_rhat(scores: Sequence[Floats], rows: Ints) -> float:
    """The largest R-hat over the kinds of score; infinite where chains are each stuck at a value of their own."""
    rhats = []
    for score in scores:
        halves = _halves(score[rows]).astype(float, copy=False)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = halves.mean(axis=1).var(ddof=1) / halves.var(axis=1, ddof=1).mean()
        rhats.append(np.sqrt(ratio + 1 - 1 / halves.shape[1]))
    return float(np.fmax.reduce(rhats))


def stray_chain(column: Floats, rows: Ints, limit: float, categorical: bool) -> int | None:
    """The chain without which the others agree, if there is one."""
    if len(rows) < 3:
        return None

    def kinds_of_score(values: Floats) -> list[Floats]:
        return indicators(values) if categorical else [normal_scores(values), spread_scores(values)]

    centres = np.array([scores[rows].mean(axis=1) for scores in kinds_of_score(column)])
    furthest = int(np.square(centres - np.median(centres, axis=1, keepdims=True)).sum(axis=0).argmax())
    others = column[np.delete(rows, furthest, axis=0)]
    rhat = split_rhat(kinds_of_score(others.ravel()), np.arange(others.size).reshape(others.shape))
    return None if rhat > limit else furthest
