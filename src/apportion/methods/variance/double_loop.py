"""The double-loop Shapley estimators of the literature, for comparison. They use no surrogate."""

from dataclasses import dataclass
from typing import final

import numpy as np
from scipy.special import comb

from apportion.arrays import Floats
from apportion.errors import InputError, require_whole
from apportion.methods.variance.designs import Design, Orderings, ratios
from apportion.study.groups import Players

_MOST_PLAYERS_FOR_SUBSETS = 12
_MEASURES = ("shapley", "first_full", "total_independent")


@final
@dataclass(frozen=True, kw_only=True)
class Permutations:
    """Random permutations (Song, Nelson and Staum 2016), at `permutations * outer * inner` runs per input.

    Each conditional variance is the sample variance of `inner` draws, averaged over `outer` conditioning values.
    Without `permutations`, there are as many as the budget allows.
    """

    permutations: int | None = None
    outer: int = 1
    inner: int = 3

    def __post_init__(self) -> None:
        require_whole("permutations", self.permutations, least=1)
        require_whole("outer", self.outer, least=1)
        require_whole("inner", self.inner, least=2)

    @property
    def units(self) -> int | None:
        return self.permutations

    def unit_runs(self, players: Players) -> int:
        return len(players) * self.outer * self.inner

    def least_units(self, players: Players) -> int:
        return 8 * len(players)  # so that every player comes first, and last, at least once

    def design(self, players: Players, units: int) -> tuple[Design, int]:
        """The design of one segment, and its anchors per order."""
        return _Permutations(players, units), self.outer


@final
@dataclass(frozen=True, kw_only=True)
class AllSubsets:
    """Every subset's conditional variance by double Monte Carlo, at `outer * inner` runs per subset.

    Without `outer`, there are as many as the budget allows.
    """

    outer: int | None = None
    inner: int = 3

    def __post_init__(self) -> None:
        require_whole("outer", self.outer, least=1)
        require_whole("inner", self.inner, least=2)

    @property
    def units(self) -> int | None:
        return self.outer

    def unit_runs(self, players: Players) -> int:
        if len(players) > _MOST_PLAYERS_FOR_SUBSETS:
            raise InputError(
                f"`AllSubsets` takes at most {_MOST_PLAYERS_FOR_SUBSETS} inputs or groups, and there are "
                f"{len(players)}. Use the default estimator, or `Permutations`."
            )
        return (2 ** len(players) - 1) * self.inner

    def least_units(self, players: Players) -> int:
        return 1

    def design(self, players: Players, units: int) -> tuple[Design, int]:
        """The design of one segment, and its anchors per order."""
        return _Subsets(players), units


Estimator = Permutations | AllSubsets


@dataclass(frozen=True, eq=False)
class _OneCutEach(Design):
    """Every subset has anchors and noise of its own."""

    measures = _MEASURES

    @property
    def moves(self) -> int:
        return 1


@final
@dataclass(frozen=True, eq=False)
class _Permutations(_OneCutEach):
    count: int

    @property
    def orders(self) -> int:
        return self.count * len(self.players)

    def orderings(self, segment_count: int, rng: np.random.Generator) -> Orderings:
        size = len(self.players)
        sequences = rng.permuted(np.tile(np.arange(size), (segment_count, self.count, 1)), axis=2)
        return Orderings(
            sequences.repeat(size, axis=1), np.tile(np.arange(size), (segment_count, self.count))[..., None]
        )

    def weights(self, orderings: Orderings) -> Floats:
        size = len(self.players)
        none, one, all_but_one = ((orderings.cuts == cut)[..., None].astype(np.float32) for cut in (0, 1, size - 1))
        first, last = (size * self._one_hot(orderings.sequences[..., [end]]) for end in (0, -1))
        numerators = [self._increments(orderings), first * (none - one), last * all_but_one]
        return ratios(numerators, [none, first * none, last * none]) / self.count


@final
@dataclass(frozen=True, eq=False)
class _Subsets(_OneCutEach):
    @property
    def orders(self) -> int:
        return 2 ** len(self.players) - 1

    def orderings(self, segment_count: int, rng: np.random.Generator) -> Orderings:
        kept = np.arange(self.orders)[:, None] >> np.arange(len(self.players)) & 1
        sequences, cuts = np.argsort(-kept, axis=1, kind="stable"), kept.sum(axis=1, keepdims=True)
        return Orderings(np.tile(sequences, (segment_count, 1, 1)), np.tile(cuts, (segment_count, 1, 1)))

    def weights(self, orderings: Orderings) -> Floats:
        size, cuts = len(self.players), orderings.cuts[..., None]
        kept = np.argsort(orderings.sequences, axis=-1)[..., None, :] < cuts
        shapley = np.where(kept, -1, 1) / (size * comb(size - 1, cuts - kept))
        none = (cuts == 0).astype(float)
        return ratios([shapley, none - kept * (cuts == 1), ~kept * (cuts == size - 1)], [none] * 3)
