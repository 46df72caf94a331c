"""The Gaussian that a network corrects.

Networks see scores whitened by this Gaussian's exact conditionals. The whitening is done here in double precision, so
a ridge far thinner than single precision keeps its width, and an untrained network gives the Gaussian itself.
"""

from dataclasses import dataclass

import numpy as np

from apportion.arrays import Bools, Floats, Ints

# An input with less than this share of its spread left follows an exact relation, which no network should touch.
_DETERMINED = 1e-7


@dataclass(frozen=True, eq=False)
class Frames:
    """A Gaussian's triangular factors, for each of several orders. Scores have shape (orders, positions, rows)."""

    mean: Floats
    units: Floats  # each input's standard deviation
    orders: Ints
    colour: Floats  # scores -> standardised inputs
    whiten: Floats  # standardised inputs -> scores
    random: Bools  # the positions that those before them do not determine

    @classmethod
    def of(cls, mean: Floats, root: Floats, orders: Ints) -> "Frames":
        units, positions = np.linalg.norm(root, axis=1), np.argsort(orders, axis=1)
        upper = np.linalg.qr((root / units[:, None])[orders].mT, mode="r")
        spreads = np.diagonal(upper, axis1=1, axis2=2)
        upper = upper * np.sign(spreads)[:, :, None]
        colour = np.take_along_axis(upper.mT, positions[:, :, None], axis=1)
        whiten = np.take_along_axis(np.linalg.inv(upper).mT, positions[:, None], axis=2)
        return cls(mean, units, orders, colour, whiten, np.abs(spreads) > _DETERMINED)

    def __getitem__(self, chosen: Ints) -> "Frames":
        parts = self.orders[chosen], self.colour[chosen], self.whiten[chosen], self.random[chosen]
        return Frames(self.mean, self.units, *parts)

    def scores(self, rows: Floats) -> Floats:
        """The Gaussian's Rosenblatt variables of rows of shape (orders, rows, inputs)."""
        return (self.whiten / self.units) @ (rows.mT - self.mean[:, None])

    def shift(self, changes: Floats) -> Floats:
        """How far rows move when their scores change by so much: (orders, rows, inputs)."""
        return changes.mT @ (self.colour.mT * self.units)

    def context(self, cuts: Ints, scores: Floats, out: Floats) -> None:
        """Fill `out`, of shape (orders, 3 x inputs, rows), with what a network is told of the first `cuts` inputs.

        That is each input's value, or its expected value if it is not kept; how far each kept input lies from what
        the other kept ones predict, which shows a row's place across a ridge; and which inputs are kept.
        """
        size, most = len(self.mean), cuts.max(initial=0)
        known = ((np.arange(size) < cuts[:, None]) & self.random)[:, None, :most]
        residuals = self.whiten.mT[:, :, :most] * known
        residuals /= np.maximum(np.linalg.norm(residuals, axis=2, keepdims=True), 1)
        maps = np.concatenate([self.colour[:, :, :most] * known, residuals], axis=1)
        np.matmul(maps.astype(np.float32), scores[:, :most].astype(np.float32), out=out[:, : 2 * size])
        out[:, 2 * size :] = (np.argsort(self.orders, axis=1) < cuts[:, None])[:, :, None]
