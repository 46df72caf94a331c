"""Which subsets to redraw, and how their costs add up to each index.

The cost of a move is the expected conditional variance that it frees, c(J). Every index is a ratio of two weighted
sums of costs, so a design only has to give the moves and the weights.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, final

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.joints.sampler import Sampler
from apportion.study.groups import Players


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

    @abstractmethod
    def weights(self, orderings: Orderings) -> Floats:
        """(segments, orders, moves, 2, measures, players): each cost's weight in numerator and denominator."""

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

    measures = ("shapley",)
    pools_orders = True

    @property
    def orders(self) -> int:
        return 2 * min(len(self.players), self.rotations) * self.permutations

    @property
    def moves(self) -> int:
        return len(self.players)

    def orderings(self, segment_count: int, rng: np.random.Generator) -> Orderings:
        size = len(self.players)
        rotations = min(size, self.rotations)
        permutations = rng.permuted(np.tile(np.arange(size), (segment_count, self.permutations, 1)), axis=2)
        forward = permutations[..., cyclic(size)[np.arange(rotations) * size // rotations]].reshape(
            segment_count, -1, size
        )
        sequences = np.concatenate([forward, forward[..., ::-1]], axis=1)
        return Orderings(sequences, np.broadcast_to(np.arange(size), sequences.shape))

    def weights(self, orderings: Orderings) -> Floats:
        return (
            ratios([self._increments(orderings)], [(orderings.cuts == 0)[..., None].astype(np.float32)]) / self.orders
        )


@dataclass(frozen=True, eq=False)
class _Cyclic(Design):
    """Each cyclic order has three moves: of everything, of all but one player, and of one player alone."""

    @property
    def orders(self) -> int:
        return len(self.players)

    @property
    def moves(self) -> int:
        return 3

    def orderings(self, segment_count: int, rng: np.random.Generator) -> Orderings:
        size = len(self.players)
        return Orderings(
            np.tile(cyclic(size), (segment_count, 1, 1)), np.tile([0, 1, size - 1], (segment_count, size, 1))
        )

    def _weights(self, held: Ints, freed: Ints) -> Floats:
        everything, all_but_one, one = np.eye(3, dtype=np.float32)[:, :, None]
        first, total = self._one_hot(held)[..., None, :], self._one_hot(freed)[..., None, :]
        return ratios([first * (everything - all_but_one), total * one], [first * everything, total * everything])


@final
@dataclass(frozen=True, eq=False)
class FirstAndTotalDesign(_Cyclic):
    """Keep only the first player of an order, or redraw only its last."""

    measures = ("first_full", "total_independent")

    def weights(self, orderings: Orderings) -> Floats:
        return self._weights(held=orderings.sequences[..., 0], freed=orderings.sequences[..., -1])


@final
@dataclass(frozen=True, eq=False)
class RosenblattDesign(_Cyclic):
    """Keep only the last Rosenblatt variable of an order, or redraw only its first.

    `source` gives the fresh rows, where it should not be the sampler whose map is used.
    """

    source: Sampler | None = None

    measures = ("first_independent", "total_full")

    def weights(self, orderings: Orderings) -> Floats:
        return self._weights(held=orderings.sequences[..., -1], freed=orderings.sequences[..., 0])

    def move(self, sampler: Sampler, anchors: Floats, orderings: Orderings, noise: Floats) -> Floats:
        fresh = (self.source or sampler).generate(noise)
        rows = np.broadcast_to(anchors[:, :, None], fresh.shape)
        moved = np.repeat(fresh[:, :, :, None], 3, axis=3)
        for first in np.unique(orderings.sequences[:, 0]):
            here = orderings.sequences[:, 0] == first
            order, shape = orderings.sequences[here][0], fresh[here].shape
            own, onto = rows[here].reshape(-1, sampler.size), fresh[here].reshape(-1, sampler.size)
            moved[here, :, :, 1] = sampler.carry(own, onto, order, sampler.size - 1).reshape(shape)
            moved[here, :, :, 2] = sampler.carry(own, onto, order, 1).reshape(shape)
        return moved
