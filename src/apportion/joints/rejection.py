"""Samplers that make whole rows only, and rejection sampling.

Each accepted row is a function of its own noise, so that batches make no difference.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import final

import numpy as np
from scipy.special import ndtri

from apportion.arrays import Bools, Floats, Ints
from apportion.errors import InputError
from apportion.joints.sampler import Sampler

LEAST_SHARE = 5e-4  # a tighter constraint takes over 2,000 tries for each row
_BATCH_VALUES = 2**20
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's increment


@final
@dataclass(frozen=True, eq=False)
class Generator(Sampler):
    """A sampler that makes whole rows only, by `build` from noise of shape (rows, `noise_columns`)."""

    build: Callable[[Floats], Floats]
    columns: int
    noise_columns: int

    @property
    def size(self) -> int:
        return self.columns

    @property
    def noise_size(self) -> int:
        return self.noise_columns

    @property
    def work(self) -> float:
        return 200 * self.noise_columns

    @cached_property
    def centre(self) -> Floats:
        return self.build(np.zeros((1, self.noise_columns)))[0]

    def generate(self, noise: Floats) -> Floats:
        return self.build(noise.reshape(-1, self.noise_columns)).reshape(*noise.shape[:-1], self.columns)

    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        if ((cuts > 0) & (cuts < self.columns)).any():
            raise _no_conditionals()
        fresh = self.generate(noise)[:, :, :, None]
        return np.where((cuts > 0)[:, None, None, :, None], rows[:, :, None, None], fresh)

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        raise _no_conditionals()

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        raise _no_conditionals()


def _no_conditionals() -> InputError:
    return InputError("This distribution has no exact conditionals. Use the sampler of `joint.conditionable(seed)`.")


def within(sampler: Sampler, admits: Callable[[Floats], Bools]) -> Generator:
    """Whole rows of `sampler`, given that `admits` accepts them."""

    def build(noise: Floats) -> Floats:
        rows = sampler.generate(noise)
        waiting, tried = np.flatnonzero(~admits(rows)), 1
        while len(waiting):
            if tried > 100 / LEAST_SHARE:
                raise InputError(f"The constraint refused {tried:,} rows running. It must judge each row by itself.")
            count = max(1, min(tried, _BATCH_VALUES // (len(waiting) * sampler.noise_size)))
            candidates = sampler.generate(_retries(noise[waiting], np.arange(tried, tried + count)))
            admitted = admits(candidates)
            done = np.asarray(admitted.any(axis=1))
            rows[waiting[done]] = candidates[done, admitted[done].argmax(axis=1)]
            waiting, tried = waiting[~done], tried + count
        return rows

    return Generator(build, sampler.size, sampler.noise_size)


def _retries(noise: Floats, attempts: Ints) -> Floats:
    """Fresh noise for each attempt, (rows, attempts, columns), from SplitMix64 seeded by each row's own bits."""
    columns = np.arange(noise.shape[1], dtype=np.uint64)
    seeds = _mixed(np.ascontiguousarray(noise, float).view(np.uint64) + columns * _GOLDEN).sum(axis=1)
    steps = attempts.astype(np.uint64)[:, None] * np.uint64(len(columns)) + columns
    return ndtri(((_mixed(seeds[:, None, None] + steps * _GOLDEN) >> np.uint64(12)) + 0.5) / 2.0**52)


def _mixed(bits: Ints) -> Ints:
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
