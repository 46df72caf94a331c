"""Which subsets to redraw, and how their costs add up to each index.

The cost of a move is the expected conditional variance that it frees, c(J). Every index is a ratio of two weighted
sums of costs, so a design only has to give the moves and the weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, final

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.joints.sampler import Sampler
from apportion.study.groups import Players

_WORTH_FOCUSING = 0.6  # of the moves; a smaller saving is not worth what the other players would gain from them
_ANCHORS_PER_ORDER = 4  # with fewer, factorising an order would cost more than its redraws


class Orderings(NamedTuple):
    """Sequences of the players, (segments, orders, players), and where to cut each, (segments, orders, moves)."""

    sequences: Ints
    cuts: Ints


@dataclass(frozen=True, eq=False)
class Redraws(ABC):
    players: Players

    pools_orders: ClassVar[bool] = False  # whether every order informs every player, so that orders can split anchors

    @property
    @abstractmethod
    def orders(self) -> int: ...

    @property
    @abstractmethod
    def moves(self) -> int: ...

    @abstractmethod
    def orderings(self, segment_count: int, rng: np.random.Generator) -> Orderings: ...

    def move(self, sampler: Sampler, anchors: Floats, orderings: Orderings, noise: Floats) -> Floats:
        """The moved rows, shaped as `Sampler.redraw` gives them. Here `orderings` has one leading axis."""
        return sampler.redraw(anchors, *self.players.expand(*orderings), noise)


@dataclass(frozen=True, eq=False)
class Design(Redraws):
    measures: ClassVar[tuple[str, ...]]
    adds_up: ClassVar[bool] = False  # whether the players' numerators sum to the denominator

    @abstractmethod
    def weights(self, orderings: Orderings) -> Floats:
        """(segments, orders, moves, 2, measures, players): each cost's weight in numerator and denominator."""

    @property
    def covers(self) -> Bools:
        """The indices that it estimates, by measure and player."""
        return np.ones((len(self.measures), len(self.players)), bool)

    def focused(self, wanted: Bools) -> Sequence["Design"]:
        """Designs that cover the `wanted` indices with as few moves as may be."""
        return [self]

    def sized(self, count: float) -> tuple["Design", int]:
        """A design, and its anchors for each order, that make about as many redraws as `count` anchors would here."""
        return self, max(1, round(count))

    def work(self, sampler: Sampler) -> float:
        """Of making each move once."""
        return self.moves * sampler.work

    def _one_hot(self, players: Ints) -> Floats:
        return np.eye(len(self.players), dtype=np.float32).take(players, axis=0)

    def _increments(self, orderings: Orderings) -> Floats:
        """A cut's cost counts for the first player that it frees, and against the last that it keeps."""
        freed, kept = (np.take_along_axis(orderings.sequences, orderings.cuts - back, axis=-1) for back in (0, 1))
        return self._one_hot(freed) - self._one_hot(kept) * (orderings.cuts > 0)[..., None]


def ratios(numerators: list[Floats], denominators: list[Floats]) -> Floats:
    parts = np.broadcast_arrays(*numerators, *denominators)
    return np.stack(parts, axis=-2).reshape(*parts[0].shape[:-1], 2, len(numerators), -1)


def cyclic(size: int) -> Ints:
    return (np.arange(size)[:, None] + np.arange(size)) % size


@final
@dataclass(frozen=True, eq=False)
class PermutationDesign(Design):
    """Shapley effects from random permutations, with the noise shared along each.

    A segment takes rotations of each permutation and their reverses, so that players meet every position alike.
    """

    rotations: int = 16
    permutations: int = 1
    focus: Ints | None = None  # the only players to estimate, from the cuts on either side of each

    measures = ("shapley",)
    pools_orders = adds_up = True

    @property
    def orders(self) -> int:
        return 2 * min(len(self.players), self.rotations) * self.permutations

    @property
    def moves(self) -> int:
        return len(self.players) if self.focus is None else 1 + 2 * len(self.focus)

    @property
    def covers(self) -> Bools:
        return super().covers if self.focus is None else np.isin(np.arange(len(self.players)), self.focus)[None]

    def focused(self, wanted: Bools) -> Sequence[Design]:
        focused = replace(self, focus=np.flatnonzero(wanted))
        return [focused if focused.moves < _WORTH_FOCUSING * self.moves else self]

    def sized(self, count: float) -> tuple[Design, int]:
        rotations = min(len(self.players), self.rotations)
        fewer = int(np.clip(rotations * count / _ANCHORS_PER_ORDER, 1, rotations))
        return replace(self, rotations=fewer), max(1, round(count * rotations / fewer))

    def orderings(self, segment_count: int, rng: np.random.Generator) -> Orderings:
        size = len(self.players)
        rotations = min(size, self.rotations)
        permutations = rng.permuted(np.tile(np.arange(size), (segment_count, self.permutations, 1)), axis=2)
        forward = permutations[..., cyclic(size)[np.arange(rotations) * size // rotations]]
        forward = forward.reshape(segment_count, -1, size)
        sequences = np.concatenate([forward, forward[..., ::-1]], axis=1)
        if self.focus is None:
            return Orderings(sequences, np.broadcast_to(np.arange(size), sequences.shape))
        places = np.argsort(sequences, axis=-1)[..., self.focus]
        # A cut after the last player would move nothing, so it is made a cut of no weight instead.
        return Orderings(sequences, np.concatenate([0 * places[..., :1], places, (places + 1) % size], axis=-1))

    def weights(self, orderings: Orderings) -> Floats:
        if self.focus is None:
            everything = (orderings.cuts == 0)[..., None].astype(np.float32)
            return ratios([self._increments(orderings)], [everything]) / self.orders
        own, moves = self._one_hot(self.focus), np.arange(self.moves)[:, None]
        unused = (orderings.cuts[..., None] == 0) & (moves > len(own))
        return ratios([np.vstack([0 * own[:1], own, -own]) * ~unused], [(moves == 0) * self.covers]) / self.orders


@dataclass(frozen=True, eq=False)
class _Cyclic(Design):
    """Each cyclic order has three moves: of everything, of all but one player, and of one player alone.

    The second gives a first-order index, and the third a total. With `only` one of those, the other is not made.
    """

    only: int | None = None
    focus: Ints | None = None  # the only players to estimate

    ends: ClassVar[tuple[int, int]]  # where in an order each measure's player stands

    @property
    def orders(self) -> int:
        return len(self.players if self.focus is None else self.focus)

    @property
    def moves(self) -> int:
        return len(self._moves)

    @property
    def _moves(self) -> list[int]:
        return [0, 1, 2] if self.only is None else [0, 1 + self.only]

    @property
    def covers(self) -> Bools:
        if self.focus is None:
            return super().covers
        return np.outer(np.arange(2) == self.only, np.isin(np.arange(len(self.players)), self.focus))

    def focused(self, wanted: Bools) -> Sequence[Design]:
        if wanted.all():
            return [self]
        return [replace(self, only=k, focus=np.flatnonzero(own)) for k, own in enumerate(wanted) if own.any()]

    def orderings(self, segment_count: int, rng: np.random.Generator) -> Orderings:
        size = len(self.players)
        sequences = cyclic(size)
        if self.focus is not None and self.only is not None:
            sequences = sequences[(self.focus - self.ends[self.only]) % size]
        cuts = np.array([0, 1, size - 1])[self._moves]
        return Orderings(np.tile(sequences, (segment_count, 1, 1)), np.tile(cuts, (segment_count, self.orders, 1)))

    def weights(self, orderings: Orderings) -> Floats:
        everything, all_but_one, one = np.eye(3, dtype=np.float32)[:, self._moves, None]
        first, total = (
            self._one_hot(orderings.sequences[..., end, None]) * own
            for end, own in zip(self.ends, self.covers, strict=True)
        )
        return ratios([first * (everything - all_but_one), total * one], [first * everything, total * everything])


@final
@dataclass(frozen=True, eq=False)
class FirstAndTotalDesign(_Cyclic):
    """Keep only the first player of an order, or redraw only its last."""

    measures = ("first_full", "total_independent")
    ends = (0, -1)


@final
@dataclass(frozen=True, eq=False)
class RosenblattDesign(_Cyclic):
    """Keep only the last Rosenblatt variable of an order, or redraw only its first.

    `source` gives the fresh rows, where it should not be the sampler whose map is used.
    """

    source: Sampler | None = None

    measures = ("first_independent", "total_full")
    ends = (-1, 0)

    def work(self, sampler: Sampler) -> float:
        return float(np.array([sampler.work, 2 * sampler.work, sampler.carry_work])[self._moves].sum())

    def move(self, sampler: Sampler, anchors: Floats, orderings: Orderings, noise: Floats) -> Floats:
        fresh = (self.source or sampler).generate(noise)
        starts = [sampler.size - 1 if move == 1 else 1 for move in self._moves[1:]]
        return np.stack(
            [fresh, *(sampler.carry(anchors, fresh, orderings.sequences, start) for start in starts)], axis=3
        )
