"""Independent blocks of inputs, combined into one distribution."""

from dataclasses import dataclass
from typing import final

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.joints.sampler import Sampler, kept_inputs


@final
@dataclass(frozen=True, eq=False)
class Product(Sampler):
    """`parts[b]` is the distribution of the inputs `columns[b]`."""

    columns: tuple[Ints, ...]
    parts: tuple[Sampler, ...]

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

    def carry(self, rows: Floats, onto: Floats, order: Ints, start: int) -> Floats:
        result = np.array(onto)
        for columns, part, own_order, places in self._shares(order, start):
            own_start, own_rows = part.size - len(places), rows[:, columns]
            result[:, columns] = part.carry(own_rows, onto[:, columns], own_order, own_start) if own_start else own_rows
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
