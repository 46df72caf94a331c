"""Rosenblatt maps for diffusion models, which have none of their own."""

from dataclasses import dataclass, field
from typing import final

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws.sample import Sample
from apportion.joints.learned.neural.strategies import Autoregressive
from apportion.joints.sampler import Sampler
from apportion.randomness import repeatable


@final
@dataclass(frozen=True, eq=False)
class Lender:
    """An autoregressive model of the same draws. Shapley effects need no map, so it is trained on first use."""

    evidence: Sample
    seed: int
    fits: list[Sampler] = field(default_factory=list)

    def fit(self, member: int) -> Sampler:
        """Member 0 has seen every draw, and the others are the folds."""
        if not self.fits:
            with repeatable():
                learned = next(Autoregressive()(self.evidence, np.random.default_rng(self.seed)))
            self.fits.extend([learned.whole, *learned.folds])
        return self.fits[member]


@final
@dataclass(frozen=True, eq=False)
class Borrowing(Sampler):
    """Draws from `own`, and maps with the lender's fit to the same folds."""

    own: Sampler
    lender: Lender
    member: int

    @property
    def size(self) -> int:
        return self.own.size

    @property
    def noise_size(self) -> int:
        return self.own.noise_size

    @property
    def work(self) -> float:
        return self.own.work

    @property
    def centre(self) -> Floats:
        return self.own.centre

    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        return self.own.redraw(rows, orders, cuts, noise)

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        return self.lender.fit(self.member).to_normal(rows, order, start)

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        return self.lender.fit(self.member).from_normal(scores, order, onto)

    def carry(self, rows: Floats, onto: Floats, order: Ints, start: int) -> Floats:
        return self.lender.fit(self.member).carry(rows, onto, order, start)
