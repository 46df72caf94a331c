"""How much a set of draws is worth, and whether its chains agree.

Bulk effective sample size and rank-normalised split R-hat follow Vehtari and others (2021). The figures are those of
ArviZ, whose import alone would take longer than computing them.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Ints
from apportion.names import count_of, list_names, quote

RHAT_LIMIT = 1.05
# Fewer rows than this can be in order by chance.
_FEWEST_SORTED = 12
FEWEST_DRAWS = 8
_LONGEST_SERIES = 10_000
_RAREST_CATEGORY = 0.01  # Rarer ones are visited too seldom to judge a chain by.


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """The state of a set of draws.

    Attributes:
        table: For each input, `ess` (bulk effective sample size) and `rhat` (rank-normalised split R-hat).
            Both are NaN for a constant input, and `rhat` is NaN without several chains to compare.
            A categorical input has the worst figures among the indicators of its categories.
        ess: The smallest effective sample size. It allows for weights, and never exceeds `distinct`.
        distinct: The number of rows that are not copies of another.
        disagreeing: The inputs whose R-hat is above 1.05.
        notes: Sentences that report all this.
    """

    table: pd.DataFrame
    ess: float
    distinct: int
    disagreeing: tuple[str, ...]
    notes: tuple[str, ...]


def diagnose(
    frame: pd.DataFrame,
    chains: Ints,
    weights: Floats | None,
    labels: Sequence[str],
    categorical: Container[str],
    ensemble: bool,
) -> Diagnostics:
    lengths = np.bincount(chains)
    compared, rows = comparable_rows(lengths)
    distinct = int(draw_labels(frame.to_numpy()).max()) + 1
    efficiency = 1.0 if weights is None else _weight_efficiency(weights)
    ess, rhat = np.full((2, frame.shape[1]), np.nan)
    in_order = []
    for position, name in enumerate(frame.columns):
        column = np.ascontiguousarray(frame[name])
        if column.min() == column.max():
            continue
        series = indicators(column) if name in categorical else [normal_scores(column)]
        worth = min(effective_size(scores, lengths, ensemble) for scores in series)
        ess[position] = max(1.0, min(worth * efficiency, distinct))
        if compared.size:
            rhat[position] = split_rhat(series if name in categorical else [*series, spread_scores(column)], rows)
        if _is_grouped(column, chains) if name in categorical else _is_sorted(column, chains):
            in_order.append(name)

    table = pd.DataFrame({"ess": ess, "rhat": rhat}, index=frame.columns.rename("input"))
    disagreeing = tuple(table.index[rhat > RHAT_LIMIT])
    notes = [_size_note(table, len(frame), distinct)]
    if weights is not None:
        notes.append(f"Unequal weights leave {efficiency:.1%} of what the draws would otherwise be worth.")
    if disagreeing:
        worst = str(table["rhat"].idxmax())
        stray = stray_chain(frame[worst].to_numpy(), rows, RHAT_LIMIT, worst in categorical)
        culprit = "No single chain is the cause" if stray is None else f"Chain {labels[compared[stray]]} stands apart"
        notes.append(
            f"The chains disagree on {list_names(disagreeing)} (R-hat up to {np.nanmax(rhat):.2f}, for {quote(worst)}; "
            f"the limit is {RHAT_LIMIT}). {f'{culprit}. ' if len(compared) > 2 else ''}"
            "Check that warm-up was removed, and run the sampler for longer."
        )
    elif ensemble and np.isfinite(rhat).any():
        notes.append(
            f"The {len(compared):,} walkers agree (R-hat at most {np.nanmax(rhat):.3f}), but they guide each other, "
            "so that is weaker evidence of convergence than the agreement of separate runs."
        )
    elif np.isfinite(rhat).any():
        notes.append(f"The {len(compared):,} chains agree (R-hat at most {np.nanmax(rhat):.3f}).")
    if len(lengths) > 1 and len(compared) < len(lengths):
        notes.append(
            f"Of {len(lengths):,} chains, {len(lengths) - len(compared):,} could not be compared: too few draws."
        )
    if in_order:
        notes.append(
            f"The rows are sorted by {list_names(in_order)}, which looks like a stuck chain and lowers the effective "
            "sample size. Restore the order in which they were drawn or, if the draws are independent, shuffle them."
        )
    smallest = float(np.nanmin(ess)) if distinct > 1 else 1.0
    return Diagnostics(table, smallest, distinct, disagreeing, tuple(notes))


def draw_labels(values: Floats) -> Ints:
    """Number the draws as they first appear. Equal rows are copies of one, unless every input is discrete."""
    head = pd.DataFrame(values[:20_000])
    kinds = len(head.drop_duplicates())
    if kinds > 1 and ((head == head.round()).all(axis=None) or 2 * head.nunique().max() <= kinds < 0.9 * len(head)):
        return np.arange(len(values))
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values + 0.0), index=False)  # Adding 0 turns -0 into 0.
    return pd.factorize(hashes)[0]


def _weight_efficiency(weights: Floats) -> float:
    """Kish's effective sample size, as a share of the rows."""
    scaled = weights / weights.max()
    return float(scaled.mean() ** 2 / np.mean(scaled**2))


def _is_grouped(codes: Floats, chains: Ints) -> bool:
    """Whether no chain ever returns to a category that it has left."""
    starts = np.flatnonzero((np.diff(codes, prepend=-1) != 0) | (np.diff(chains, prepend=-1) != 0))
    stays = pd.MultiIndex.from_arrays([chains[starts], codes[starts]])
    others = len(codes) - np.bincount(codes.astype(int)).max()
    return bool(stays.is_unique and len(stays) > chains[-1] + 1 and others >= _FEWEST_SORTED)


def _is_sorted(column: Floats, chains: Ints) -> bool:
    steps = np.diff(column)[np.diff(chains) == 0]
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(rises, falls) == 0 and max(rises, falls) >= _FEWEST_SORTED)


def _size_note(table: pd.DataFrame, rows: int, distinct: int) -> str:
    if distinct == 1:
        return "Every draw is the same."
    worth = round(table["ess"].min())
    repeats = f" ({distinct:,} distinct)" if distinct < rows else ""
    return (
        f"The {count_of(rows, 'draw')}{repeats} are worth about {count_of(worth, 'independent draw')} "
        f"(the effective sample size, smallest for {quote(str(table['ess'].idxmin()))})."
    )


def normal_scores(column: Floats) -> Floats:
    """Blom's scores, with ties sharing their mean rank."""
    from scipy.special import ndtri  # Reading alone should not import SciPy.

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
