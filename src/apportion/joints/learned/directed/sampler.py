"""The directed model as a sampler: conditionals for any subset, and a Rosenblatt map for any order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import final

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.joints.learned.directed.conditioning import Conditioner, Rows
from apportion.joints.learned.directed.family import Family, Whitening
from apportion.joints.mixture import DETERMINED
from apportion.joints.quadrature import Tabulated
from apportion.joints.sampler import Sampler, kept_inputs

_SINGLE_PRECISION_SPREAD = 5e-3  # thinner sheets lose too many digits in the elimination
_BLOCK_VALUES = 2**18
_TYPICAL_STEPS = 3
_REACH = 5.5  # of an input's own spread, within which its conditional is sought
_MOST_STAGES = 24
_FEW_INPUTS = 12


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
        return 6 * self.size + _TYPICAL_STEPS * self._conditioner.work

    @property
    def exact_map(self) -> bool:
        return False

    @cached_property
    def carry_work(self) -> float:
        stages = [len(self._carried_stages(np.roll(self._places, -j), 1)) for j in range(self.size)]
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
        whitening = self._whitening(orders[~alone.all(axis=1)], values.dtype.type)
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
        for last in np.unique(orders[alone.any(axis=1), -1]):
            order, cut = np.nonzero(alone & (orders[:, -1:] == last))
            conditional = self._conditional(values[:, order].reshape(self.size, -1), self._places[last])
            drawn = conditional.quantiles(noise[order, ..., last].reshape(-1, repeats).T)
            moved[order, :, :, cut] = 0
            moved[order, :, :, cut, last] = drawn.T.reshape(len(order), anchors, repeats)
        moved *= self.units
        moved += self.offsets
        np.copyto(moved, rows[:, :, None, None], where=keeping[:, None, None])
        return moved

    def generate(self, noise: Floats) -> Floats:
        scores = np.ascontiguousarray(noise.reshape(-1, self.noise_size).T[self._sequence], self._precision)
        zeros = np.zeros_like(scores)
        drawn = self._conditioner.draw(
            Rows(zeros.copy(), zeros, scores, zeros, self._along(np.arange(self.size), scores))
        )
        return self._outside(drawn).reshape(*noise.shape[:-1], self.size)

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        places = self._places[order]
        return self._to_normal(self._inside(rows, np.float64), places, range(start, self.size)).T

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        start = self.size - scores.shape[1]
        values = self._from_normal(
            scores.T, self._places[order], range(start, self.size), self._inside(onto, np.float64)
        )
        return self._beside(values, onto, order[:start])

    def carry(self, rows: Floats, onto: Floats, orders: Ints, start: int) -> Floats:
        """Every order takes its next stage in the same solve, whose overhead would otherwise be most of the cost."""
        own, target = (self._inside(part.reshape(-1, self.size)) for part in (rows, onto))
        distinct, numbers = np.unique(orders, axis=0, return_inverse=True)
        places, repeats, numbers = self._places[distinct], onto.shape[2], numbers.repeat(rows.shape[1])
        positions, stages = np.argsort(places).T, [self._carried_stages(order, start) for order in places]
        whitening = self._whitening(distinct, own.dtype.type)

        def of(chosen: Bools) -> tuple[Bools, Bools, Ints]:
            """The columns of `own` and of `target` that follow these orders, and each one's order in the two."""
            here = chosen[numbers]
            return here, here.repeat(repeats), np.concatenate([numbers[here], numbers[here].repeat(repeats)])

        if (unstaged := np.array([not own_stages for own_stages in stages])).any():
            here, there, order = of(unstaged)
            first, second = (whitening and whitening._replace(orders=part) for part in np.split(order, [here.sum()]))
            noise = self._scores(own[:, here], first)[0].repeat(repeats, axis=1)
            kept = (positions[:, order[here.sum() :]] < start).astype(noise.dtype)
            target[:, there] = self._conditioner.draw(Rows(target.compress(there, 1), kept, noise, 0 * kept, second))
        for stage in range(max(map(len, stages))):
            low, high = np.array([[*own_stages[stage:], self.size, self.size][:2] for own_stages in stages]).T
            alone = (low == self.size - 1) & (places[:, -1] < self.inner)
            for last in np.unique(places[alone, -1]).tolist():
                here, there, _ = of(alone & (places[:, -1] == last))
                scores = self._conditional(own[:, here], last).scores(own[[last]][:, here]).repeat(repeats, axis=1)
                target[last, there] = self._conditional(target[:, there], last).quantiles(scores)[0]
            if (going := (low < self.size) & ~alone).any():
                here, there, order = of(going)
                values, at, count = (
                    np.hstack([own.compress(here, 1), target.compress(there, 1)]),
                    positions.take(order, 1),
                    here.sum(),
                )
                modes, spreads = self._conditioner.laplace(
                    values, at < low[order], whitening and whitening._replace(orders=order)
                )
                scores = ((values[:, :count] - modes[:, :count]) / spreads[:, :count]).repeat(repeats, axis=1)
                these = ((at >= low[order]) & (at < high[order]))[:, count:]
                target[:, there] = np.where(these, modes[:, count:] + spreads[:, count:] * scores, values[:, count:])
        return np.where((np.argsort(orders) < start)[:, None, None], onto, self._outside(target).reshape(onto.shape))

    def log_density(self, rows: Floats) -> Floats:
        values = self._inside(rows, np.float64)
        scores, spreads = self._scores(values, self._along(np.arange(self.size), values))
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
        return np.ascontiguousarray(
            ((rows - self.offsets) / self.units).T[self._sequence], precision or self._precision
        )

    def _outside(self, values: Floats) -> Floats:
        return values[self._places].T * self.units + self.offsets

    def _beside(self, values: Floats, onto: Floats, kept: Ints) -> Floats:
        rows = self._outside(values)
        rows[:, kept] = onto[:, kept]
        return rows

    def _first(self, places: Ints, count: int) -> Bools:
        return np.argsort(places) < count

    def _blocks(self, moves: Ints, cuts: int, anchors: int, repeats: int) -> Iterator[tuple[Ints, Ints, slice]]:
        """Orders, their cuts, and anchors, so many at a time that the arrays stay in the cache."""
        room = max(_BLOCK_VALUES // self.size, 2_048) // repeats + 1
        for start in range(0, anchors, room):
            stop = min(start + room, anchors)
            for part in np.array_split(moves, max(len(moves) * (stop - start) // room, 1)) if len(moves) else []:
                yield *np.divmod(part, cuts), slice(start, stop)

    def _whitening(self, orders: Ints, precision: type) -> Whitening | None:
        last = self.families[-1]
        return last.whitening(np.argsort(orders, axis=1)[:, last.children], precision) if len(orders) else None

    def _along(self, places: Ints, values: Floats) -> Whitening | None:
        """For rows that all follow one order."""
        whitening = self._whitening(self._sequence[places][None], values.dtype.type)
        return whitening and whitening._replace(orders=np.zeros(values.shape[1], int))

    def _scores(self, values: Floats, whitening: Whitening | None) -> tuple[Floats, Floats]:
        """Each input's noise and spread."""
        model, scores, spreads = self._conditioner, np.empty_like(values), np.empty_like(values)
        for family, part, parents in zip(self.families, model.parts, model.parents, strict=True):
            means, spreads[part], _, _ = family.at(values[parents])
            scores[part] = (values[part] - means) / spreads[part]
        if whitening:
            scores[part] = whitening.whitened(scores[part])
            spreads[part] *= whitening.colour[0].diagonal()[:, None]
        return scores, spreads

    def _conditional(self, values: Floats, place: int) -> Tabulated:
        """The distribution of one input given all the others, by quadrature over its own and its children's laws."""
        model, whitening = self._conditioner, self._along(np.arange(self.size), values)
        means, spreads = (part[0] for part in self.families[place].at(values[model.parents[place]])[:2])
        spreads = np.broadcast_to(spreads, means.shape)

        def log_density(rows: Ints, grid: Floats) -> Floats:
            logs, step = -np.square((grid - means[rows]) / spreads[rows]) / 2, max(1, _BLOCK_VALUES // grid.size)
            for family, part, parents in zip(self.families, model.parts, model.parents, strict=True):
                if place not in parents:
                    continue
                given, children = values[parents][:, None, rows], values[part][:, None, rows]
                for points in np.array_split(np.arange(len(grid)), min(-(-len(children) // step), len(grid))):
                    tried = given.repeat(len(points), axis=1)
                    tried[parents == place] = grid[points]
                    found = family.at(tried.reshape(len(parents), -1))
                    scores = (found.means.reshape(-1, *tried.shape[1:]) - children).reshape(found.means.shape)
                    scores /= found.spreads
                    if family.root is not None and whitening:
                        scores = whitening.whiten[0] @ scores
                    total = np.einsum("nr,nr->r", scores, scores) / 2 + np.log(found.spreads).sum(axis=0)
                    logs[points] -= total.reshape(len(points), -1)
            return logs

        return Tabulated.of(log_density, means - _REACH * spreads, means + _REACH * spreads)

    def _stages(self, places: Ints, start: int) -> list[int]:
        """Where runs of the order begin whose inputs can be mapped together: leaves, in runs that double in length."""
        stages, inner = [start], self.inner
        for position in range(start + 1, self.size):
            if min(places[position - 1 : position + 1]) < inner or position >= 2 * stages[-1]:
                stages.append(position)
        return stages

    def _carried_stages(self, places: Ints, start: int) -> list[int]:
        """None where the least change to the row's own noise stands in for the map.

        It does so well after a leaf, which moves the others little, and it must where the map has too many stages.
        """
        stages, after_leaf = self._stages(places, start), start == 1 and places[0] >= self.inner
        return [] if len(stages) > _MOST_STAGES or (after_leaf and self.size > _FEW_INPUTS) else stages

    def _to_normal(self, values: Floats, places: Ints, stages: Sequence[int]) -> Floats:
        scores, whitening = [], self._along(places, values)
        for start, stop in zip(stages, [*stages[1:], self.size], strict=False):
            these = places[start:stop]
            if start == self.size - 1 and these[0] < self.inner:
                scores.append(self._conditional(values, these[0]).scores(values[these]))
            else:
                modes, spreads = self._conditioner.laplace(values, self._first(places, start)[:, None], whitening)
                scores.append((values[these] - modes[these]) / spreads[these])
        return np.concatenate([values[:0], *scores])

    def _from_normal(self, scores: Floats, places: Ints, stages: Sequence[int], values: Floats) -> Floats:
        whitening = self._along(places, values)
        for start, stop in zip(stages, [*stages[1:], self.size], strict=False):
            these, own = places[start:stop], scores[start - stages[0] : stop - stages[0]]
            if start == self.size - 1 and these[0] < self.inner:
                values[these] = self._conditional(values, these[0]).quantiles(own)
            else:
                modes, spreads = self._conditioner.laplace(values, self._first(places, start)[:, None], whitening)
                values[these] = modes[these] + spreads[these] * own
        return values
