"""A distribution learned from draws."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import count, islice
from os import PathLike
from typing import Any, TypeAlias

import numpy as np

from apportion.arrays import Bools, Floats, Seed
from apportion.draws import Draws, as_draws
from apportion.draws.draws import Categories
from apportion.draws.sample import Sample
from apportion.errors import InputError
from apportion.joints.joint import Joint
from apportion.joints.learned.blocks import blocks_of
from apportion.joints.learned.independence import marginals, unlinked
from apportion.joints.learned.mixture_learner import Learned, gaussian_copula, mixtures
from apportion.joints.learned.neural import Autoregressive, Diffusion, DivergedError, Strategy, Trained
from apportion.joints.learned.selection import has_atoms
from apportion.joints.sampler import Sampler
from apportion.randomness import as_seed, repeatable, stream

Learner = Callable[[Sample, np.random.Generator], Iterator[Learned]]
Method: TypeAlias = str | Strategy


# Past these, a network takes minutes and seldom does better than the mixtures.
_MOST_IN_A_BLOCK, _MOST_LINKED = 20, 40


def _escalating(evidence: Sample, rng: np.random.Generator) -> Iterator[Learned]:
    """The mixtures, and then a network, which follows bends in many dimensions that they cannot."""
    yield from mixtures(evidence, rng)
    sizes = [len(block) for block in blocks_of(evidence) if len(block) > 1]
    if sizes and max(sizes) <= _MOST_IN_A_BLOCK and sum(sizes) <= _MOST_LINKED:
        with suppress(DivergedError):
            yield from Autoregressive()(evidence, rng)


def _vines(evidence: Sample, rng: np.random.Generator) -> Iterator[Learned]:
    from apportion.joints.learned.vine import vines

    return vines(evidence, rng)


# A learner yields its best fit first, and then others for a study to try if an output rejects that one.
METHODS: dict[str, Learner] = {
    "auto": _escalating,
    "mixture": mixtures,
    "autoregressive": Autoregressive(),
    "diffusion": Diffusion(),
    "gaussian-copula": gaussian_copula,
    "vine": _vines,
    "independent": marginals,
}


def known_method(method: Any) -> Method:
    if isinstance(method, Strategy) or (isinstance(method, str) and method in METHODS):
        return method
    raise InputError(
        f"There is no sampler {method!r}. Choose from: {', '.join(METHODS)}; "
        "or pass `Autoregressive(...)` or `Diffusion(...)`."
    )


class Fitted(Joint):
    """A learned distribution. It keeps its draws, so that studies can check it and allow for their number."""

    def __init__(self, draws: Draws, method: Method, seed: int) -> None:
        self.names, self.draws, self.method, self.seed = draws.names, draws, known_method(method), seed
        self.evidence = Sample.of(draws)
        self.learned: list[Learned] = []
        self._learner: Iterator[Learned] | None = None

    def candidates(self) -> Iterator[Learned]:
        """The fits of this method, the likeliest first. Each is made when it is first asked for."""
        for place in count():
            if place == len(self.learned):
                self.learned.extend(self._next_fit())
            if place == len(self.learned):
                return
            yield self.learned[place]

    def _next_fit(self) -> list[Learned]:
        if self.learned and isinstance(self.learned[-1], Trained):
            return []
        learn = METHODS[self.method] if isinstance(self.method, str) else self.method
        # A learner that is interrupted cannot carry on, so it is put back only once it has answered.
        learner, self._learner = self._learner, None
        learner = learner or islice(learn(self.evidence, stream(self.seed, "fit")), len(self.learned), None)
        with repeatable():
            fresh = list(islice(learner, 1))
        self._learner = learner
        return fresh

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

    @cached_property
    def notes(self) -> tuple[str, ...]:
        notes = (*self.draws.notes, *self.draws.diagnostics.notes)
        if len(set(self.evidence.clusters)) == len(self.evidence.clusters):
            return notes
        return (*notes, "Because the chains disagree, the intervals come from the differences between whole chains.")

    @cached_property
    def files(self) -> Mapping[str, str]:
        return self.draws.files

    def supports(self, rows: Floats) -> Bools:
        low, high = self.evidence.bounds
        return ((low <= rows) & (rows <= high)).all(axis=-1)

    @cached_property
    def dependent(self) -> tuple[str, ...]:
        """The inputs that the draws show to depend on another. Independent draws show a false link 1 time in 100."""
        if self.method == "independent":
            return ()
        linked = {j for block in blocks_of(self.evidence) if len(block) > 1 for j in block}
        return tuple(name for j, name in enumerate(self.names) if j in linked)

    def independent(self) -> "Fitted":
        if self.method == "independent":
            return self
        return Fitted(unlinked(self.draws, self.evidence, stream(self.seed, "independent")), "independent", self.seed)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit and its draws to one file, which `load_joint` opens with no training. Nothing is pickled."""
        from apportion.joints.storage import save_joint

        next(self.candidates())
        save_joint(self, path)


def fit(draws: Any, method: Method = "auto", *, rng: Seed = None) -> Fitted:
    """Learn a joint distribution from draws.

    Args:
        draws: a `Draws`, a DataFrame, an array, or an ArviZ or xarray object.
        method: "auto" starts with a mixture; a study moves on to others, then a network, if an output shows a bias.
            "mixture" is a Gaussian mixture, with each input's scale, the independent blocks and the number of
            components chosen by held-out likelihood. "autoregressive" and "diffusion" are neural networks; pass
            `Autoregressive(...)` or `Diffusion(...)` to change their settings. "vine" is a vine copula.
            "gaussian-copula" keeps only the marginals and one correlation per pair, and "independent" only the
            marginals.
        rng: a seed or generator.
    """
    joint = Fitted(as_draws(draws), method, as_seed(rng))
    next(joint.candidates())
    return joint
