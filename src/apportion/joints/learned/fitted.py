"""A distribution learned from draws."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, final

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats, Seed
from apportion.draws import Draws, as_draws
from apportion.draws.categories import Categories
from apportion.draws.evidence import Evidence, resample
from apportion.errors import InputError
from apportion.joints.joint import Joint
from apportion.joints.learned.mixture_learner import Learned, gaussian_copula, mixtures
from apportion.joints.learned.selection import has_atoms
from apportion.joints.sampler import Sampler
from apportion.randomness import as_seed, repeatable, stream

Learner = Callable[[Evidence, np.random.Generator], Iterator[Learned]]

# A learner yields its best fit first, and then others for a study to try if an output rejects that one.
METHODS: dict[str, Learner] = {"auto": mixtures, "mixture": mixtures, "gaussian-copula": gaussian_copula}


@final
class Fitted(Joint):
    """A learned distribution. It keeps its draws, so that studies can check it and allow for their number."""

    def __init__(self, draws: Draws, method: str, seed: int) -> None:
        if method not in METHODS:
            raise InputError(f"There is no sampler {method!r}. Choose from: {', '.join(METHODS)}.")
        self.names, self.draws, self.method, self.seed = draws.names, draws, method, seed
        self.evidence = Evidence.of(draws)
        self._learned: list[Learned] = []

    def candidates(self) -> Iterator[Learned]:
        """The fits of this method, the likeliest first. Each is made when it is first asked for."""
        yield from self._learned
        while True:
            with repeatable():
                fresh = list(islice(self._learner, 1))
            if not fresh:
                return
            self._learned += fresh
            yield from fresh

    @cached_property
    def _learner(self) -> Iterator[Learned]:
        return METHODS[self.method](self.evidence, stream(self.seed, "fit"))

    @property
    def sampler(self) -> Sampler:
        return next(self.candidates()).whole

    @property
    def description(self) -> str:
        return next(self.candidates()).description

    @cached_property
    def discrete(self) -> tuple[str, ...]:
        return tuple(name for name, column in zip(self.names, self.evidence.rows.T, strict=True) if has_atoms(column))

    @property
    def categories(self) -> Categories:
        return self.draws.categories

    def supports(self, rows: Floats) -> Bools:
        low, high = self.evidence.bounds
        return ((low <= rows) & (rows <= high)).all(axis=-1)

    def independent(self) -> "Fitted":
        # Sliding each column along the chain by its own distance breaks the dependence and keeps the autocorrelation.
        evidence = self.evidence
        rows = evidence.rows[np.sort(resample(evidence.weights, len(evidence.rows), stream(self.seed, "independent")))]
        slid = {name: np.roll(rows[:, j], j * len(rows) // len(self.names)) for j, name in enumerate(self.names)}
        return Fitted(as_draws(pd.DataFrame(slid)), "gaussian-copula", self.seed)


def fit(draws: Any, method: str = "auto", *, rng: Seed = None) -> Fitted:
    """Learn a joint distribution from draws.

    Args:
        draws: a `Draws`, a DataFrame, an array, or an ArviZ or xarray object.
        method: "mixture" is a Gaussian mixture, with each input's scale, the independent blocks and the number of
            components chosen by held-out likelihood. "gaussian-copula" keeps only the marginals and one correlation
            per pair. "auto" chooses for you.
        rng: a seed or generator.
    """
    joint = Fitted(as_draws(draws), method, as_seed(rng))
    next(joint.candidates())
    return joint
