"""What the neural samplers share."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import jax
import numpy as np

from apportion.arrays import Floats, Ints
from apportion.joints.learned.neural.base import Frames
from apportion.joints.learned.neural.network import Weights, tiled
from apportion.joints.sampler import Sampler


@dataclass(frozen=True, eq=False)
class Trainable(Sampler):
    """A network that corrects the Gaussian with this `mean` and the covariance `root @ root.T`."""

    mean: Floats
    root: Floats
    weights: Weights

    worthwhile: ClassVar[float]  # the least fall in held-out loss, over all inputs, that counts as learning

    @abstractmethod
    def examples(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """From (groups, rows, inputs) to (groups, what `loss` reads, rows). A group shares its set of kept inputs."""

    @staticmethod
    @abstractmethod
    def loss(weights: Weights, examples: jax.Array) -> jax.Array:
        """One for each column."""

    @property
    def size(self) -> int:
        return len(self.mean)

    @property
    def centre(self) -> Floats:
        return self.mean

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        raise NotImplementedError("A diffusion model has no Rosenblatt map of its own; see `Borrowing`.")

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        raise NotImplementedError("A diffusion model has no Rosenblatt map of its own; see `Borrowing`.")

    def _frames(self, orders: Ints) -> Frames:
        return Frames.of(self.mean, self.root, orders)

    def _run(self, compiled: Callable[[Weights, jax.Array], jax.Array], table: Floats) -> Floats:
        """From (groups, inputs, rows) to (groups, outputs, rows)."""
        return tiled(partial(compiled, self._on_device), table)

    def _random_subsets(self, count: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Orders and cuts as studies ask for them: every size alike, and a quarter from the cyclic orders."""
        orders = rng.permuted(np.tile(np.arange(self.size), (count, 1)), axis=1)
        orders[::4] = (orders[::4, :1] + np.arange(self.size)) % self.size
        return orders, rng.permutation((np.arange(count) + rng.integers(self.size)) % self.size)

    @cached_property
    def _on_device(self) -> Weights:
        return jax.device_put(self.weights)
