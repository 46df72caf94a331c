"""How much a set of draws is worth, and whether its chains agree."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Ints
from apportion.names import count_of, list_names, quote

RHAT_LIMIT = 1.05
# Fewer rows than this can be in order by chance.
_FEWEST_SORTED = 12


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
    from apportion.draws import mixing  # Reading alone should not import SciPy.

    lengths = np.bincount(chains)
    compared, rows = mixing.comparable_rows(lengths)
    distinct = int(draw_labels(frame.to_numpy()).max()) + 1
    efficiency = 1.0 if weights is None else _weight_efficiency(weights)
    ess, rhat = np.full((2, frame.shape[1]), np.nan)
    in_order = []
    for position, name in enumerate(frame.columns):
        column = np.ascontiguousarray(frame[name])
        if column.min() == column.max():
            continue
        series = mixing.indicators(column) if name in categorical else [mixing.normal_scores(column)]
        worth = min(mixing.effective_size(scores, lengths, ensemble) for scores in series)
        ess[position] = max(1.0, min(worth * efficiency, distinct))
        if compared.size:
            rhat[position] = mixing.split_rhat(
                series if name in categorical else [*series, mixing.spread_scores(column)], rows
            )
        if _is_grouped(column, chains) if name in categorical else _is_sorted(column, chains):
            in_order.append(name)

    table = pd.DataFrame({"ess": ess, "rhat": rhat}, index=frame.columns.rename("input"))
    disagreeing = tuple(table.index[rhat > RHAT_LIMIT])
    notes = [_size_note(table, len(frame), distinct)]
    if weights is not None:
        notes.append(f"Unequal weights leave {efficiency:.1%} of what the draws would otherwise be worth.")
    if disagreeing:
        worst = str(table["rhat"].idxmax())
        stray = mixing.stray_chain(frame[worst].to_numpy(), rows, RHAT_LIMIT, worst in categorical)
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
