"""The rows that moves start from, in replicates that are independent of each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from apportion.arrays import Floats, Ints
from apportion.draws.evidence import resample
from apportion.joints.sampler import Sampler
from apportion.measures.designs import Design, Layout

_BITS = 30


class Tiles(NamedTuple):
    """One tile per replicate. After (replicates, orders, anchors) come inputs, (repeats, noise), and outputs."""

    layout: Layout
    anchors: Floats
    noise: Floats
    values: Floats | None = None


@dataclass(frozen=True, eq=False)
class Pool:
    """Given rows, and any `values` that go with them."""

    rows: Floats
    weights: Floats
    segments: Ints
    values: Floats | None = None

    @cached_property
    def members(self) -> Sequence[Ints]:
        return [np.flatnonzero(self.segments == segment) for segment in range(self.segments.max() + 1)]

    @property
    def per_segment(self) -> int:
        return -(-len(self.rows) // len(self.members))

    @property
    def replicates(self) -> int:
        return len(self.members)

    def natural_count(self, design: Design) -> int:
        """Anchors per order: enough to go through the pool once, but not so many that permutations become scarce."""
        return int(np.clip(-(-self.per_segment // design.orders), 8, 64)) if design.pools_orders else self.per_segment

    def means(self, values: Floats) -> Floats:
        """The weighted mean of `values` in each segment."""
        return np.array([np.average(values[rows], axis=0, weights=self.weights[rows]) for rows in self.members])

    def pick(self, count: int, rng: np.random.Generator) -> Ints:
        return np.array([rows[resample(self.weights[rows], count, rng)] for rows in self.members])

    def tiles(
        self,
        design: Design,
        count: int,
        noise_shape: tuple[int, int],
        rng: np.random.Generator,
        *,
        shared: bool = True,
        mirrored: bool = False,
    ) -> Tiles:
        """`count` anchors for each order, with noise of `noise_shape`, which is (repeats, columns).

        Orders that inform different players may be `shared` one even spread of anchors. With `mirrored`, the repeats
        are followed by their negatives.
        """
        shape, even = (len(self.members), design.orders, count), shared and not design.pools_orders
        picks = self.pick(count, rng)[:, None] if even else self.pick(design.orders * count, rng).reshape(shape)

        def spread(table: Floats) -> Floats:
            return np.broadcast_to(table[picks], (*shape, table.shape[1]))

        noise = rng.standard_normal((*picks.shape, *noise_shape))
        noise = np.concatenate([noise, -noise], axis=-2) if mirrored else noise
        noise = np.broadcast_to(noise, (*shape, *noise.shape[-2:]))
        values = None if self.values is None else spread(self.values)
        return Tiles(design.layout(shape[0], rng), spread(self.rows), noise, values)


class QuasiNormal:
    """One scrambled Sobol' sequence, with a random digital shift for each replicate, as normal scores."""

    def __init__(self, columns: int, replicates: int, rng: np.random.Generator) -> None:
        from scipy.stats import qmc  # slow to import, and needed for stated distributions alone

        self._engine = qmc.Sobol(columns, bits=_BITS, rng=rng)
        self._shifts = rng.integers(2**_BITS, size=(replicates, 1, columns), dtype=np.uint32)

    def take(self, count: int) -> Floats:
        """The next `count` points of every replicate: (replicates, count, columns)."""
        # SciPy warns unless its first request is a power of two; the shifts keep any count unbiased.
        points = np.vstack([self._engine.random(1), self._engine.random(count - 1)])
        return ndtri((((points * 2**_BITS).astype(np.uint32) ^ self._shifts) + 0.5) / 2**_BITS)


class Generated:
    """Fresh anchors from a stated distribution."""

    def __init__(self, sampler: Sampler, replicates: int, rng: np.random.Generator) -> None:
        self._sampler, self.replicates = sampler, replicates
        self._points = QuasiNormal(2 * sampler.noise_size, replicates, rng)

    def natural_count(self, design: Design) -> int:
        return 32 if design.pools_orders and len(design.players) > 3 else 512

    def tiles(self, design: Design, count: int, noise_shape: tuple[int, int], rng: np.random.Generator) -> Tiles:
        orders = design.orders if design.pools_orders else 1
        points = self._points.take(orders * count).reshape(self.replicates, orders, count, *noise_shape, 2)
        anchors, noise = self._sampler.generate(points[..., 0, :, 0]), points[..., 1]
        anchors, noise = (np.broadcast_to(a, (self.replicates, design.orders, *a.shape[2:])) for a in (anchors, noise))
        return Tiles(design.layout(self.replicates, rng), anchors, noise)
