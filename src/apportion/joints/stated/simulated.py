"""Stated distributions that can be sampled exactly, but may have no exact conditionals."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import final

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats, Ints, Seed
from apportion.draws import Draws
from apportion.errors import InputError, as_whole
from apportion.joints.joint import Joint
from apportion.joints.learned.fitted import Fitted
from apportion.joints.sampler import Sampler
from apportion.joints.stated.marginals import Marginal
from apportion.randomness import stream

SAMPLE_ROWS = 50_000


class Stated(Joint):
    """Where `obstacle` says that conditionals are not exact, they are learned from a large sample, and checked."""

    @property
    def obstacle(self) -> str:
        """What keeps the conditionals from being exact, as a noun phrase, or "" if nothing does."""
        return ""

    def draws(self) -> Draws | None:
        """Rows of this distribution built on the user's own draws, if it holds any. Their number limits a study."""
        return None

    def conditionable(self, seed: int) -> Joint:
        if not self.obstacle:
            return self
        draws = self.draws()
        if draws is None:
            rows = self._generated(SAMPLE_ROWS, stream(seed, "conditionable"))
            note = (
                f"The inputs follow {self.description}. There are no exact conditionals for {self.obstacle}, so they "
                f"were learned from {len(rows):,} of its rows, and checked as for any draws."
            )
            draws = Draws(
                self.names, rows, np.zeros(len(rows), int), notes=(*self.notes, note), categories=self.categories
            )
        else:
            draws = replace(draws, notes=(*draws.notes, f"The inputs follow {self.description}."))
        return _Sampled(self, replace(draws, files=dict(self.files)), seed)

    def sample(self, n: int, rng: Seed = None) -> pd.DataFrame:
        n = as_whole("n", n, least=0)
        return self.frame(self._generated(n, np.random.default_rng(rng)))

    def redraw(self, rows: pd.DataFrame, inputs: Sequence[str], rng: Seed = None) -> pd.DataFrame:
        if len(self._columns(inputs)) == len(self.names):
            return self.sample(len(rows), rng).set_axis(rows.index)
        joint = self._conditioned
        if isinstance(joint, _Sampled):
            joint = joint.reaching(self._values(rows))
        return Joint.redraw(joint, rows, inputs, rng)

    def to_normal(self, rows: pd.DataFrame, order: Sequence[str] | None = None) -> pd.DataFrame:
        return Joint.to_normal(self._conditioned, rows, order)

    def from_normal(self, scores: pd.DataFrame) -> pd.DataFrame:
        return Joint.from_normal(self._conditioned, scores)

    @cached_property
    def _conditioned(self) -> Joint:
        return self.conditionable(0)

    def _generated(self, count: int, rng: np.random.Generator) -> Floats:
        rows, sampler = np.empty((count, len(self.names))), self.sampler
        step = max(1, 2**21 // sampler.noise_size)
        for start in range(0, count, step):
            rows[start : start + step] = sampler.generate(
                rng.standard_normal((min(step, count - start), sampler.noise_size))
            )
        return rows


@final
class _Sampled(Fitted):
    """Learned from rows of `stated`, and kept within its support and its constraints."""

    def __init__(self, stated: Stated, draws: Draws, seed: int) -> None:
        super().__init__(draws, "auto", seed)
        self._stated, self._bounds = stated, self.evidence.bounds

    @property
    def parts(self) -> tuple[Joint, ...]:
        return (self._stated,)

    def reaching(self, rows: Floats) -> "_Sampled":
        """The same fit, with a range that takes in `rows`, which may lie beyond those it was learned from."""
        next(self.candidates())  # so that the copy has no fitting of its own to do
        wider, both = copy(self), np.vstack([self._bounds, rows])
        wider._bounds = np.stack([both.min(axis=0), both.max(axis=0)])
        return wider

    def supports(self, rows: Floats) -> Bools:
        inside = np.array(((self._bounds[0] <= rows) & (rows <= self._bounds[1])).all(axis=-1))
        inside[inside] = self._stated.supports(rows[inside])
        return inside

    def independent(self) -> Joint:  # type: ignore[override]
        return self._stated.independent()


class OfMarginals(Stated):
    """A stated distribution whose `marginals` are given outright."""

    marginals: Mapping[str, Marginal]

    @property
    def discrete(self) -> tuple[str, ...]:
        return tuple(name for name, marginal in self.marginals.items() if marginal.discrete)

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        return {name: labels for name, own in self.marginals.items() if (labels := getattr(own, "labels", ()))}

    def supports(self, rows: Floats) -> Bools:
        low, high = np.transpose([marginal.support for marginal in self.marginals.values()])
        return ((low <= rows) & (rows <= high)).all(axis=-1)


def own_draws(joint: Joint) -> Draws | None:
    """The user's draws behind any joint, extended to all of its inputs."""
    return joint.draws if isinstance(joint, Fitted) else joint.draws() if isinstance(joint, Stated) else None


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
