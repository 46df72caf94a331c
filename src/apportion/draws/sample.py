"""Weighted rows in segments that are nearly independent: what every method works on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from apportion.arrays import Bools, Floats, Ints, evenly_spaced
from apportion.draws import Draws
from apportion.draws.diagnostics import draw_labels
from apportion.errors import InputError


def mid_ranks(column: Floats, weights: Floats) -> Floats:
    """Each value's place from 0 to 1, with ties sharing theirs."""
    level = np.unique(column, return_inverse=True)[1]
    masses = np.bincount(level, weights)
    return ((np.cumsum(masses) - masses / 2) / masses.sum())[level]


def rank_correlations(left: Floats, right: Floats, weights: Floats) -> Floats:
    """Spearman's correlation of each column of `left` with each of `right`; NaN for a constant."""
    first, second = (
        np.array([mid_ranks(column, weights) - 0.5 for column in table.T]) * np.sqrt(weights) for table in (left, right)
    )
    lengths = np.outer(np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1))
    return (first @ second.T / np.where(lengths > 0, lengths, np.nan)).clip(-1, 1)


FOLDS = 8
MOST_ROWS = 200_000  # more would narrow no interval enough to see
_LEAST_EFFECTIVE = 20  # Intervals from draws that are worth fewer cover too seldom.


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of the inputs, from draws or from a distribution, with all that an interval needs to know about them.

    Attributes:
        rows: (rows, inputs), with any labels numbered.
        weights: with mean 1.
        segments: for each row, its run of consecutive rows of equal total weight, numbered from 0.
        clusters: for each segment, the unit of replication: itself, or its chain where chains disagree.
        sources: where each row stands in the draws, or among the rows that were generated.
        effective: the effective sample size of the draws; infinite for a stated distribution.
        values: (rows, outputs), with no columns until the rows are run.
    """

    rows: Floats
    weights: Floats
    segments: Ints
    clusters: Ints
    sources: Ints
    effective: float
    values: Floats

    @classmethod
    def independent(cls, rows: Floats, segments: int) -> "Sample":
        """Rows that were generated independently of each other."""
        places = np.arange(len(rows))
        parts = np.unique(places * segments // len(rows), return_inverse=True)[1]
        return cls(rows, np.ones(len(rows)), parts, np.arange(parts[-1] + 1), places, np.inf, rows[:, :0])

    @classmethod
    def of(cls, draws: Draws) -> "Sample":
        """The distinct draws. Repeats become weights, so that no row is run twice or leaks between folds."""
        diagnostics, size = draws.diagnostics, len(draws.names)
        least = max(100, 5 * size)
        if diagnostics.distinct < least:
            raise InputError(
                f"There are only {diagnostics.distinct:,} distinct draws, and {size} inputs need at least {least:,}. "
                "Run the sampler for longer, or select fewer columns as inputs."
            )
        if draws.warm_up.doubt:
            raise InputError(draws.warm_up.doubt)
        if diagnostics.ess < _LEAST_EFFECTIVE:
            cause = (
                "The chains disagree there, so the draws do not show how much of the distribution lies where. "
                "Drop the warm-up, run the sampler for longer, or analyse each mode's chains by themselves."
                if diagnostics.disagreeing
                else "Leave that column out if it is not an input. Otherwise drop the warm-up and run the sampler for "
                "longer or, if independent draws were sorted, shuffle them."
            )
            raise InputError(
                f"The draws are worth only {diagnostics.ess:.0f} independent ones, "
                f"in `{diagnostics.table.ess.idxmin()}`. {cause}"
            )
        settled = np.flatnonzero(~draws.warm_up.rows)
        label = draw_labels(draws.values[settled])
        sources = settled[np.unique(label, return_index=True)[1]]
        weights = np.bincount(label, None if draws.weights is None else draws.weights[settled]).astype(float)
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
        rows = draws.values[sources]
        return cls(rows, weights, segments, clusters, sources, effective, rows[:, :0])

    def __len__(self) -> int:
        return len(self.rows)

    def with_values(self, values: Floats) -> "Sample":
        return replace(self, values=values)

    def only(self, kept: Ints | Bools) -> "Sample":
        """These rows, with the segments and clusters that are left numbered afresh."""
        left, segments = np.unique(self.segments[kept], return_inverse=True)
        clusters = np.unique(self.clusters[left], return_inverse=True)[1]
        rows, weights, sources = self.rows[kept], self.weights[kept], self.sources[kept]
        return Sample(rows, weights, segments, clusters, sources, self.effective, self.values[kept])

    @property
    def row_clusters(self) -> Ints:
        return self.clusters[self.segments]

    @property
    def folds(self) -> Ints:
        return self.segments % FOLDS

    @cached_property
    def bounds(self) -> Floats:
        return np.stack([self.rows.min(axis=0), self.rows.max(axis=0)])

    @cached_property
    def members(self) -> list[Ints]:
        """The rows of each segment."""
        return [np.flatnonzero(self.segments == segment) for segment in range(len(self.clusters))]

    @property
    def per_segment(self) -> int:
        return -(-len(self.rows) // len(self.clusters))

    def means(self, values: Floats) -> Floats:
        """The weighted mean of `values` in each segment."""
        return np.array([np.average(values[rows], axis=0, weights=self.weights[rows]) for rows in self.members])

    def pick(self, count: int, rng: np.random.Generator) -> Ints:
        """`count` rows of each segment, by weight."""
        return np.array([rows[resample(self.weights[rows], count, rng)] for rows in self.members])

    def spaced(self, most: int) -> Ints:
        """At most `most` of the rows, evenly spaced along the chains."""
        return evenly_spaced(len(self.rows), most)


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling, shuffled: each index appears as nearly in proportion to its weight as it can."""
    cumulative = np.cumsum(weights)
    picks = np.searchsorted(cumulative, (np.arange(count) + rng.random()) * (cumulative[-1] / count))
    return rng.permutation(picks.clip(max=len(weights) - 1))
