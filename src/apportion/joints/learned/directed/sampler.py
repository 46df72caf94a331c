"""The directed model as a sampler: conditionals for any subset, and a Rosenblatt map for any order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import final

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.joints.learned.directed import rosenblatt
from apportion.joints.learned.directed.conditioning import BLOCK_VALUES, Conditioner, Rows
from apportion.joints.learned.directed.family import Family
from apportion.joints.mixture import DETERMINED
from apportion.joints.sampler import Sampler, kept_inputs

_SINGLE_PRECISION_SPREAD = 5e-3  # thinner sheets lose too many digits in the elimination
_LEAST_ROWS = 2_048  # in a block, against the overhead of NumPy's calls
_TYPICAL_STEPS = 3  # of Gauss-Newton, with the final pass
_VALUE_WORK = 6  # nanoseconds to bring one value in and out


@final
@dataclass(frozen=True, eq=False)
class Directed(Sampler):
    """The inputs, less `offsets` and over `units`, follow `families`, in which parents come before their children.

    The first `inner` families have one child each, and hold every parent. Only the last can have correlated children.
    """

    offsets: Floats
    units: Floats
    families: tuple[Family, ...]
    inner: int

    @property
    def size(self) -> int:
        return len(self.offsets)

    @property
    def noise_size(self) -> int:
        return 2 * self.size

    @cached_property
    def work(self) -> float:
        return _VALUE_WORK * self.size + _TYPICAL_STEPS * self._conditioner.work

    @property
    def exact_map(self) -> bool:
        return False

    @cached_property
    def carry_work(self) -> float:
        stages = [len(rosenblatt.stages(self._conditioner, np.roll(self._places, -j), 1)) for j in range(self.size)]
        return self.work * (1 + float(np.mean(stages)))

    @property
    def centre(self) -> Floats:
        return self.offsets

    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        (count, anchors, repeats, _), sequence = noise.shape, self._sequence
        keeping = kept_inputs(orders, cuts)
        values = self._inside(rows.reshape(-1, self.size)).reshape(self.size, count, anchors, 1)
        fresh = np.moveaxis(noise, -1, 0)[np.concatenate([sequence, sequence + self.size])].astype(values.dtype)
        # A chi-square that rises with its noise, so that mirrored noise cancels (Wilson and Hilferty 1931).
        fresh[self.size :] = np.maximum(7 / 9 + (2 / 9) ** 0.5 * fresh[self.size :], 0) ** 3 - 1
        kept = keeping[..., sequence].reshape(-1, self.size).T.astype(values.dtype)
        # One free input with children has its own, exact, method.
        alone = (cuts == self.size - 1) & (self._places[orders[:, -1:]] < self.inner)
        whitening = self._conditioner.whitening(self._places[orders[~alone.all(axis=1)]], values.dtype.type)
        numbers = np.cumsum(~alone.all(axis=1)) - 1
        moved = np.empty((count, anchors, repeats, cuts.shape[1], self.size))
        for order, cut, anchor in self._blocks(np.flatnonzero(~alone), cuts.shape[1], anchors, repeats):
            shape = (self.size, len(order), anchor.stop - anchor.start, repeats)
            own_noise = fresh[:, order, anchor].reshape(2, self.size, -1)
            own_values = values[:, order, anchor].repeat(repeats, axis=3).reshape(self.size, -1)
            own_kept = kept[:, order * cuts.shape[1] + cut].repeat(shape[2] * repeats, axis=1)
            own_whitening = whitening and whitening._replace(orders=numbers[order].repeat(shape[2] * repeats))
            drawn = self._conditioner.draw(Rows(own_values, own_kept, own_noise[0], own_noise[1], own_whitening))
            moved[order, anchor, :, cut] = drawn[self._places].T.reshape(*shape[1:], self.size)
        for last in map(int, np.unique(orders[alone.any(axis=1), -1])):
            order, cut = np.nonzero(alone & (orders[:, -1:] == last))
            conditional = self._conditioner.conditional(values[:, order].reshape(self.size, -1), self._places[last])
            drawn = conditional.quantiles(noise[order, ..., last].reshape(-1, repeats).T)
            moved[order, :, :, cut] = 0
            moved[order, :, :, cut, last] = drawn.T.reshape(len(order), anchors, repeats)
        moved *= self.units
        moved += self.offsets
        np.copyto(moved, rows[:, :, None, None], where=keeping[:, None, None])
        return moved

    def generate(self, noise: Floats) -> Floats:
        scores: Floats = np.ascontiguousarray(noise.reshape(-1, self.noise_size).T[self._sequence], self._precision)
        zeros, whitening = np.zeros_like(scores), self._conditioner.along(np.arange(self.size), scores)
        drawn = self._conditioner.draw(Rows(zeros.copy(), zeros, scores, zeros, whitening))
        return self._outside(drawn).reshape(*noise.shape[:-1], self.size)

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        return rosenblatt.to_normal(self._conditioner, self._inside(rows, np.float64), self._places[order], start).T

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        values = self._inside(onto, np.float64)
        rosenblatt.from_normal(self._conditioner, scores.T, self._places[order], values)
        return np.where(np.argsort(order) < self.size - scores.shape[1], onto, self._outside(values))

    def carry(self, rows: Floats, onto: Floats, orders: Ints, start: int) -> Floats:
        own, target = (self._inside(part.reshape(-1, self.size)) for part in (rows, onto))
        distinct, numbers = np.unique(orders, axis=0, return_inverse=True)
        rosenblatt.carry(self._conditioner, own, target, self._places[distinct], numbers.repeat(rows.shape[1]), start)
        return np.where((np.argsort(orders) < start)[:, None, None], onto, self._outside(target).reshape(onto.shape))

    def log_density(self, rows: Floats) -> Floats:
        values = self._inside(rows, np.float64)
        scores, spreads = self._conditioner.scores(values, self._conditioner.along(np.arange(self.size), values))
        units = self.units[self._sequence]
        # As in a mixture, an input that never varies, or that is a sum of others, is no part of the density.
        free = self._spreads * units > DETERMINED * np.maximum(units, 1e-3 * np.abs(self.offsets[self._sequence]))
        free |= np.concatenate([family.multiplies for family in self.families])
        return -(np.square(scores[free]) / 2 + np.log(spreads[free])).sum(axis=0) - np.log(units[free]).sum()

    @cached_property
    def _sequence(self) -> Ints:
        """The inputs as the families list them, which is how they are numbered inside."""
        return np.concatenate([family.children for family in self.families])

    @cached_property
    def _places(self) -> Ints:
        return np.argsort(self._sequence)

    @cached_property
    def _conditioner(self) -> Conditioner:
        return Conditioner(self.families, self.inner)

    @cached_property
    def _precision(self) -> type:
        return np.float32 if self._spreads.min() > _SINGLE_PRECISION_SPREAD else np.float64

    @cached_property
    def _spreads(self) -> Floats:
        """Each input's typical spread given its parents."""
        return np.concatenate([family.typical_spreads for family in self.families])

    def _inside(self, rows: Floats, precision: type | None = None) -> Floats:
        standardised = (rows - self.offsets) / self.units
        return np.ascontiguousarray(standardised.T[self._sequence], precision or self._precision)

    def _outside(self, values: Floats) -> Floats:
        return values[self._places].T * self.units + self.offsets

    def _blocks(self, moves: Ints, cuts: int, anchors: int, repeats: int) -> Iterator[tuple[Ints, Ints, slice]]:
        """Orders, their cuts, and anchors, so many at a time that the arrays stay in the cache."""
        room = max(BLOCK_VALUES // self.size, _LEAST_ROWS) // repeats + 1
        for start in range(0, anchors, room):
            stop = min(start + room, anchors)
            for part in np.array_split(moves, max(len(moves) * (stop - start) // room, 1)) if len(moves) else []:
                yield *np.divmod(part, cuts), slice(start, stop)
