"""Draws arranged for inference: distinct rows with weights, in segments that are nearly independent."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws import Draws
from apportion.draws.diagnostics import draw_labels
from apportion.errors import InputError

FOLDS = 8
MOST_ROWS = 200_000  # more would narrow no interval enough to see
_LEAST_EFFECTIVE = 20


@dataclass(frozen=True, eq=False)
class Evidence:
    """Repeats become weights, so that no row is run twice or leaks from one fold into another.

    Attributes:
        rows: the distinct draws, in order of first appearance.
        weights: with mean 1.
        segments: consecutive stretches of equal weight, numbered from 0; a multiple of `FOLDS` of them.
        clusters: for each segment, the unit of replication: itself, or its chain where chains disagree.
        sources: where each row stands in the draws.
        effective: the effective sample size.
    """

    rows: Floats
    weights: Floats
    segments: Ints
    clusters: Ints
    sources: Ints
    effective: float

    @classmethod
    def of(cls, draws: Draws) -> "Evidence":
        diagnostics, size = draws.diagnostics, len(draws.names)
        least = max(100, 5 * size)
        if diagnostics.distinct < least:
            raise InputError(
                f"There are only {diagnostics.distinct:,} distinct draws, and {size} inputs need at least {least:,}. "
                "Run the sampler for longer, or select fewer columns as inputs."
            )
        if diagnostics.ess < _LEAST_EFFECTIVE and not diagnostics.disagreeing:
            raise InputError(
                f"The draws are worth only {diagnostics.ess:.0f} independent ones, "
                f"in `{diagnostics.table.ess.idxmin()}`. "
                "Leave that column out if it is not an input. Otherwise drop the warm-up and run the sampler for "
                "longer or, if independent draws were sorted, shuffle them."
            )
        label = draw_labels(draws.values)
        sources, weights = np.unique(label, return_index=True)[1], np.bincount(label, draws.weights).astype(float)
        stride = -(-len(sources) // MOST_ROWS)
        sources, weights = sources[::stride], weights[::stride] / weights[::stride].mean()
        effective = min(diagnostics.ess, len(sources))
        count = FOLDS * int(np.clip(effective // (10 * FOLDS), 1, 4))
        segments = ((np.cumsum(weights) - weights / 2) * count / weights.sum()).astype(int)
        if np.bincount(segments, minlength=count).min() < 3:
            raise InputError(
                f"One draw carries {weights.max() / weights.sum():.0%} of the weight, through repeats or its stated "
                "weight, which is too much for an analysis. Run the sampler for longer, or improve its proposal."
            )
        middles = np.searchsorted(segments, np.arange(count)) + np.bincount(segments) // 2
        chains = np.unique(draws.chains[sources[middles]], return_inverse=True)[1]
        clusters = chains if diagnostics.disagreeing and chains.max() else np.arange(count)
        return cls(draws.values[sources], weights, segments, clusters, sources, effective)

    @property
    def folds(self) -> Ints:
        return self.segments % FOLDS

    @cached_property
    def bounds(self) -> Floats:
        return np.stack([self.rows.min(axis=0), self.rows.max(axis=0)])

    def spaced(self, most: int) -> Ints:
        """At most `most` of the rows, evenly spaced along the chains."""
        return np.linspace(0, len(self.rows) - 1, min(most, len(self.rows))).round().astype(int)


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling, shuffled: each index appears as nearly in proportion to its weight as it can."""
    cumulative = np.cumsum(weights)
    picks = np.searchsorted(cumulative, (np.arange(count) + rng.random()) * (cumulative[-1] / count))
    return rng.permutation(picks.clip(max=len(weights) - 1))
