"""The array-level protocol that every joint distribution follows, its products, and a sampler as it is learned."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import final

import numpy as np

from apportion.arrays import Bools, Floats, Ints


class Sampler(ABC):
    """A distribution over `size` inputs that can be conditioned in any order.

    Noise is passed in as standard normal values, so that quasi-random points and shared noise work everywhere.
    Its first `size` columns belong to the inputs; a sampler may ask for more.
    """

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    def noise_size(self) -> int:
        return self.size

    @property
    @abstractmethod
    def work(self) -> float:
        """Roughly the nanoseconds that one redrawn row takes. Studies pace themselves by it, never by the clock."""

    @property
    def carry_work(self) -> float:
        """The same for one row of `carry` with nearly every input rebuilt."""
        return 8 * self.work

    @property
    def exact_map(self) -> bool:
        """Whether `carry` follows this distribution's own Rosenblatt map, and no approximation to it."""
        return True

    @abstractmethod
    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        """For each order and each of its cuts, keep the first `cut` inputs and redraw the rest given them.

        Args:
            rows: (orders, anchors, size).
            orders: (orders, size), each a permutation of the inputs.
            cuts: (orders, cuts), from 0 (redraw everything) to `size` (keep everything).
            noise: (orders, anchors, repeats, noise_size), shared between the cuts.

        Returns:
            (orders, anchors, repeats, cuts, size).
        """

    @abstractmethod
    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        """The Rosenblatt variables of `order[start:]` as normal scores: (rows, size - start)."""

    @abstractmethod
    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        """`onto`, with the last inputs of `order` rebuilt to have these Rosenblatt variables."""

    def carry(self, rows: Floats, onto: Floats, orders: Ints, start: int) -> Floats:
        """`onto`, with each order from `start` on rebuilt to have the Rosenblatt variables that it has in `rows`.

        `rows` and `orders` are as in `redraw`, and `onto` is (orders, anchors, repeats, size).
        """
        result = np.empty_like(onto)
        for order in np.unique(orders, axis=0):
            here = (orders == order).all(axis=1)
            scores = self.to_normal(rows[here].reshape(-1, self.size), order, start).repeat(onto.shape[2], axis=0)
            result[here] = self.from_normal(scores, order, onto[here].reshape(-1, self.size)).reshape(
                -1, *onto.shape[1:]
            )
        return result

    def log_density(self, rows: Floats) -> Floats | None:
        """At rows of shape (rows, size), up to a constant; None for a sampler that has no single density."""
        return None

    def generate(self, noise: Floats) -> Floats:
        """Fresh rows, from noise of shape (..., noise_size)."""
        flat = noise.reshape(1, -1, 1, self.noise_size)
        # Nothing is kept, so any row within every scale's domain will do as the anchor.
        anchors = np.broadcast_to(self.centre, (1, flat.shape[1], self.size))
        rows = self.redraw(anchors, np.arange(self.size)[None], np.zeros((1, 1), int), flat)
        return rows.reshape(*noise.shape[:-1], self.size)

    @property
    @abstractmethod
    def centre(self) -> Floats:
        """A central row."""


def kept_inputs(orders: Ints, cuts: Ints) -> Bools:
    """Which inputs each cut of each order keeps: (orders, cuts, size)."""
    return np.argsort(orders, axis=1)[:, None, :] < cuts[:, :, None]


@final
@dataclass(frozen=True, eq=False)
class Product(Sampler):
    """`parts[b]` is the distribution of the inputs `columns[b]`."""

    columns: tuple[Ints, ...]
    parts: tuple[Sampler, ...]

    @classmethod
    def of(cls, columns: Sequence[Ints], parts: Sequence[Sampler]) -> Sampler:
        """A lone block needs no product."""
        return parts[0] if len(parts) == 1 else cls(tuple(columns), tuple(parts))

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def noise_size(self) -> int:
        return sum(part.noise_size for part in self.parts)

    @property
    def work(self) -> float:
        return 6 * self.size + sum(part.work * min(1, 2 * part.size / self.size) for part in self.parts)

    @property
    def exact_map(self) -> bool:
        return all(part.exact_map for part in self.parts)

    @property
    def centre(self) -> Floats:
        return np.concatenate([part.centre for part in self.parts])[np.argsort(np.concatenate(self.columns))]

    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        result = np.empty((*noise.shape[:3], cuts.shape[1], self.size))
        positions, kept, spare = np.argsort(orders, axis=1), kept_inputs(orders, cuts), self.size
        for columns, part in zip(self.columns, self.parts, strict=True):
            extra = np.arange(spare, spare + part.noise_size - part.size)
            spare += len(extra)
            own_rows, own_noise = rows[..., columns], noise[..., np.concatenate([columns, extra])]
            own_orders, own_cuts = np.argsort(positions[:, columns], axis=1), kept[:, :, columns].sum(axis=2)
            if cuts.shape[1] <= part.size:
                result[..., columns] = part.redraw(own_rows, own_orders, own_cuts, own_noise)
                continue
            # Most cuts fall in other blocks, so draw each of this block's own cuts once.
            every_cut = np.broadcast_to(np.arange(part.size + 1), (len(orders), part.size + 1))
            distinct = part.redraw(own_rows, own_orders, every_cut, own_noise)
            result[..., columns] = np.moveaxis(distinct[np.arange(len(orders))[:, None], :, :, own_cuts], 1, 3)
        return result

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        scores = np.empty((len(rows), self.size - start))
        for columns, part, own_order, places in self._shares(order, start):
            scores[:, places] = part.to_normal(rows[:, columns], own_order, part.size - len(places))
        return scores

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        result = np.array(onto)
        for columns, part, own_order, places in self._shares(order, self.size - scores.shape[1]):
            result[:, columns] = part.from_normal(scores[:, places], own_order, onto[:, columns])
        return result

    def carry(self, rows: Floats, onto: Floats, orders: Ints, start: int) -> Floats:
        result, positions = np.array(onto), np.argsort(orders, axis=1)
        for columns, part in zip(self.columns, self.parts, strict=True):
            own_orders, starts = np.argsort(positions[:, columns], axis=1), (positions[:, columns] < start).sum(axis=1)
            own_rows, moved = rows[..., columns], result[..., columns]
            moved[starts == 0] = own_rows[starts == 0, :, None]
            for own_start in set(starts.tolist()) - {0, part.size}:
                here = starts == own_start
                moved[here] = part.carry(own_rows[here], moved[here], own_orders[here], own_start)
            result[..., columns] = moved
        return result

    def log_density(self, rows: Floats) -> Floats | None:
        logs = [part.log_density(rows[:, columns]) for columns, part in zip(self.columns, self.parts, strict=True)]
        known = [log for log in logs if log is not None]
        return np.sum(known, axis=0) if len(known) == len(logs) else None

    def _shares(self, order: Ints, start: int) -> list[tuple[Ints, Sampler, Ints, Ints]]:
        """The blocks that reach into `order[start:]`, each with its own order and its places there."""
        shares: list[tuple[Ints, Sampler, Ints, Ints]] = []
        for columns, part in zip(self.columns, self.parts, strict=True):
            places = np.argsort(order)[columns] - start
            if places.max() >= 0:
                shares.append((columns, part, np.argsort(places), np.sort(places[places >= 0])))
        return shares


@final
@dataclass(frozen=True)
class IndependentScores(Sampler):
    """Independent standard normal inputs."""

    count: int

    @property
    def size(self) -> int:
        return self.count

    @property
    def work(self) -> float:
        return 10 + 3 * self.count

    @property
    def centre(self) -> Floats:
        return np.zeros(self.count)

    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        return np.where(kept_inputs(orders, cuts)[:, None, None], rows[:, :, None, None], noise[:, :, :, None])

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        return rows[:, order[start:]]

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        rows = np.array(onto)
        rows[:, order[self.count - scores.shape[1] :]] = scores
        return rows


@dataclass(frozen=True, eq=False)
class Learned:
    """A distribution fitted to every draw, and the same fit without each fold of them.

    After the `last_quick` one, any further fit of its method is a network, which takes far longer.
    """

    whole: Sampler
    folds: tuple[Sampler, ...]
    description: str
    last_quick: bool = False


@final
@dataclass(frozen=True, eq=False)
class Trained(Learned):
    """A neural fit. It is always a method's last, so a loaded one is never trained again in search of another."""
