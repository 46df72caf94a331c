"""The array-level protocol that every joint distribution follows."""

from abc import ABC, abstractmethod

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

    def carry(self, rows: Floats, onto: Floats, order: Ints, start: int) -> Floats:
        """`onto`, with `order[start:]` rebuilt to have the Rosenblatt variables that they have in `rows`."""
        return self.from_normal(self.to_normal(rows, order, start), order, onto)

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
