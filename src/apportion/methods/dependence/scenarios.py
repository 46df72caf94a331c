"""The distributions that ranges of correlations allow, and rows that can be weighted to stand for any of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtri

from apportion.arrays import Bools, Floats, Ints
from apportion.draws.sample import mid_ranks
from apportion.errors import InputError
from apportion.joints import Fitted, Joint
from apportion.joints.stated.conversion import Links
from apportion.joints.stated.copula import Copula
from apportion.joints.stated.families import Empirical
from apportion.joints.stated.gaussian import Gaussian
from apportion.names import list_names

_MOST_PAIRS = 8  # each doubles the corners
_STEPS = 4  # along each range, since an index can peak inside it
_THINNEST = 1e-3  # the least eigenvalue of a scenario's matrix
_BENT, _CLEAR = 0.15, 4  # a correlation that a Gaussian copula would make 0, and standard errors beyond that

Scenario = tuple[float, ...]  # the latent correlation of each doubtful pair


def as_copula(joint: Joint) -> Copula:
    """Draws become their own marginals in the Gaussian copula of their rank correlations, if that describes them."""
    if isinstance(joint, Fitted):
        return _of_draws(joint)
    if isinstance(joint, Gaussian):
        own = joint.as_copula()
        return Copula(own.marginals, own.latent, scale="pearson")
    if not isinstance(joint, Copula) or joint.df is not None:
        raise InputError(
            "Only a `Gaussian`, a `LogNormal`, a Gaussian `Copula` or draws can have their correlations varied. "
            "For any other distribution, give its alternatives to `compare`."
        )
    return joint


def _of_draws(joint: Fitted) -> Copula:
    data = joint.data
    if joint.discrete:
        raise InputError(
            f"{list_names(joint.discrete)} has repeated values, so no correlation describes it. Leave it out."
        )
    scores = np.array([ndtri(mid_ranks(column, data.weights)) for column in data.rows.T])
    latent = np.cov(scores, aweights=data.weights)
    latent /= np.sqrt(np.outer(*[latent.diagonal()] * 2))
    # What the others leave of an input should depend on none of them, in its place or in its size.
    own = np.linalg.pinv(latent) @ scores
    terms = np.vstack([own, np.abs(own), np.abs(scores)])
    bends = np.abs(np.corrcoef(terms)[: 2 * len(own), 2 * len(own) :]) * np.tile(1 - np.eye(len(own)), (2, 1))
    if bends.max() > _BENT + _CLEAR / np.sqrt(data.effective):
        pair = [joint.names[k % len(own)] for k in np.unravel_index(bends.argmax(), bends.shape)]
        raise InputError(
            f"The dependence of {list_names(pair)} in the draws is curved or changes in strength, so it is no "
            "correlation that could be varied. Analyse other fits one by one, or state a `Copula`."
        )
    marginals = [Empirical(column, weights=data.weights, interpolate=True) for column in data.rows.T]
    return Copula(dict(zip(joint.names, marginals, strict=True)), 6 / np.pi * np.arcsin(latent / 2), scale="spearman")


@dataclass(frozen=True, eq=False)
class Ranges:
    """`pairs` is (pairs, 2) of the doubtful inputs' places, and `limits` is (pairs, 2) on the copula's own scale."""

    copula: Copula
    pairs: Ints
    limits: Floats

    @classmethod
    def of(cls, copula: Copula, ranges: Any) -> "Ranges":
        try:
            given = [(*pair, *ends) for pair, ends in ranges.items()] if isinstance(ranges, Mapping) else list(ranges)
            sound = all(isinstance(end, Real) for _, _, *ends in given for end in ends)
            sound = sound and all(-1 <= low < high <= 1 and a != b for a, b, low, high in given)
        except (TypeError, ValueError):
            sound = False
        if not sound or not 1 <= len(given) <= _MOST_PAIRS:
            raise InputError(
                f"`ranges` gives 1 to {_MOST_PAIRS} pairs of inputs the least and the greatest correlation that each "
                f'may have, as {{("a", "b"): (0.2, 0.8)}} or, in a study file, [["a", "b", 0.2, 0.8]]; got {ranges!r}.'
            )
        if unknown := [str(name) for own in given for name in own[:2] if name not in copula.names]:
            raise InputError(f"`ranges` names `{unknown[0]}`. The inputs are {list_names(copula.names, 20)}.")
        if len({frozenset(own[:2]) for own in given}) < len(given):
            raise InputError("`ranges` names a pair twice. Keep one.")
        pairs = np.array([[copula.names.index(name) for name in own[:2]] for own in given])
        found = cls(copula, pairs, np.array([own[2:] for own in given], float))
        if tied := [name for name in found._names(found._linked) if copula.marginals[name].discrete]:
            raise InputError(
                f"The correlations of discrete inputs ({list_names(tied)}) cannot be varied. Use `compare`."
            )
        if found._thinnest(found.stated) < _THINNEST**2:
            raise InputError("The stated correlations make some input a function of others. Weaken them a little.")
        return found

    @cached_property
    def labels(self) -> list[str]:
        return [" and ".join(self._names(pair)) for pair in self.pairs]

    @cached_property
    def stated(self) -> Scenario:
        return tuple(self.copula.latent.to_numpy()[*self.pairs.T].tolist())

    @cached_property
    def lines(self) -> list[list[Scenario]]:
        """For each pair, steps along as much of its range as is possible while the others stay as stated."""
        found = []
        for k, ends in enumerate(self._ends):
            low, high = (self.possible((*self.stated[:k], end, *self.stated[k + 1 :])) for end in ends)
            found.append([tuple(own) for own in np.linspace(low, high, _STEPS).tolist()])
        return found

    @cached_property
    def corners(self) -> list[Scenario]:
        return [self.possible(corner) for corner in product(*self._ends)]

    def possible(self, scenario: Scenario) -> Scenario:
        """The scenario or, if its correlations contradict each other, the last valid one on the way to it."""
        start, floor = np.array(self.stated), min(_THINNEST, self._thinnest(self.stated) / 2)
        if self._thinnest(scenario) >= floor:
            return scenario
        share, way = 0.0, scenario - start
        for step in 0.5 ** np.arange(1, 16):
            share += step * (self._thinnest(start + (share + step) * way) >= floor)
        return tuple((start + share * way).tolist())

    def correlations(self, scenario: Scenario) -> list[float]:
        """On the copula's own scale."""
        return [self._links.between(*self._names(pair))(own) for pair, own in zip(self.pairs, scenario, strict=True)]

    def joint(self, scenario: Scenario) -> Copula:
        return Copula(self.copula.marginals, self._matrix(scenario), scale="latent")

    def blended(self, independent: Floats, blend: list[Scenario], rng: np.random.Generator) -> Floats:
        """Rows of independent inputs, each given the correlations of one scenario of the `blend`."""
        scores, picks, rows = (
            self._scores(independent),
            rng.integers(len(blend), size=len(independent)),
            independent.copy(),
        )
        for pick, scenario in enumerate(blend):
            scores[picks == pick] = scores[picks == pick] @ np.linalg.cholesky(self._block(scenario)).T
        for column, own in zip(np.flatnonzero(self._linked), scores.T, strict=True):
            rows[:, column] = self.copula.marginals[self.copula.names[column]].inverse(own)
        return rows

    def log_density(self, rows: Floats, blend: list[Scenario]) -> Floats:
        """Up to the marginals, which every scenario shares."""
        scores = self._scores(rows)
        logs = [
            np.linalg.slogdet(block)[1] + (scores @ np.linalg.inv(block) * scores).sum(axis=1)
            for block in map(self._block, blend)
        ]
        return logsumexp(-np.array(logs) / 2, axis=0) - np.log(len(blend))

    def worth(self, scenario: Scenario) -> float:
        """How many rows of the scenario one row of the stated distribution is worth."""
        own, stated = self._block(scenario), self._block(self.stated)
        ratios = np.linalg.eigvals(np.linalg.solve(stated, own)).real
        return float(np.sqrt((ratios * (2 - ratios)).clip(0).prod()))

    @cached_property
    def _links(self) -> Links:
        return Links(self.copula.marginals, self.copula.scale, None)

    @cached_property
    def _ends(self) -> list[list[float]]:
        return [
            [float(self._links.latent(first, second, end)) for end in ends]
            for (first, second), ends in zip(map(self._names, self.pairs), self.limits, strict=True)
        ]

    @cached_property
    def _linked(self) -> Bools:
        return np.isin(self.copula.names, self.copula.dependent) | np.isin(range(len(self.copula.names)), self.pairs)

    def _names(self, places: Ints | Bools) -> list[str]:
        return np.array(self.copula.names, object)[places].tolist()

    def _matrix(self, scenario: Scenario | Floats) -> Floats:
        matrix = self.copula.latent.to_numpy(copy=True)
        matrix[*self.pairs.T] = matrix[*self.pairs.T[::-1]] = scenario
        return matrix

    def _block(self, scenario: Scenario | Floats) -> Floats:
        return self._matrix(scenario)[np.ix_(self._linked, self._linked)]

    def _thinnest(self, scenario: Scenario | Floats) -> float:
        return float(np.linalg.eigvalsh(self._block(scenario))[0])

    def _scores(self, rows: Floats) -> Floats:
        columns = zip(self._names(self._linked), rows[:, self._linked].T, strict=True)
        return np.column_stack([self.copula.marginals[name].forward(column) for name, column in columns])
