"""Probabilities that share one whole, such as a row of a transition matrix."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Real
from typing import final

import numpy as np
from scipy.special import betainc, betainccinv, betaincinv, gammaln, ndtr, ndtri

from apportion.arrays import Bools, Floats, Ints
from apportion.errors import InputError
from apportion.joints.joint import Joint, OfMarginals
from apportion.joints.sampler import Sampler, kept_inputs
from apportion.joints.stated.marginals import REACH, Marginal, Tabulated
from apportion.joints.stated.student import gamma_quantile
from apportion.names import require_unique

_TINY = np.finfo(float).tiny
_ROUNDING = 1e-6  # by which a row that was written to a file may miss a sum of 1
_LEAST_COUNT = 0.01  # below this, one draw in a thousand is too small for a float


@final
class Dirichlet(Joint):
    """Probabilities of exclusive outcomes, from their counts: `Dirichlet({"to_sick": 30, "to_dead": 6}, rest=264)`.

    Each has the mean count / total. Add any prior to the counts first, such as 1 to each.

    Args:
        counts: the concentration parameter of each input.
        rest: the count of all other outcomes, such as staying in the same state, whose probability is what the inputs
            leave. With none, the inputs sum to 1, so any one of them follows from the others.
    """

    def __init__(self, counts: Mapping[str, float], rest: float = 0.0) -> None:
        if not hasattr(counts, "items") or not len(counts):
            raise InputError('`counts` names the inputs: pass a mapping such as {"to_sick": 30, "to_dead": 6}.')
        self.names = tuple(str(name) for name, _ in counts.items())
        require_unique(self.names, "`counts`")
        self.counts = np.array([_count(name, count) for name, count in counts.items()])
        self.rest = 0.0 if isinstance(rest, Real) and rest == 0 else _count("rest", rest)
        if len(self.names) == 1 and not self.rest:
            raise InputError(f"`{self.names[0]}` alone would always be 1. Give the other outcomes' count as `rest`.")

    @cached_property
    def sampler(self) -> Sampler:
        return _Gammas(self.counts, self.rest)

    @property
    def description(self) -> str:
        return "the stated Dirichlet distribution"

    @property
    def dependent(self) -> tuple[str, ...]:
        return self.names if len(self.names) > 1 else ()

    def independent(self) -> OfMarginals:
        return OfMarginals(self.known_marginals())

    def known_marginals(self, *, before_constraints: bool = False) -> dict[str, Marginal]:
        others = self.counts.sum() - self.counts + self.rest
        return dict(zip(self.names, map(_beta, self.counts, others), strict=True))

    def known_dependence(self, measure: str) -> Floats:
        odds = np.sqrt(self.counts / (self.counts.sum() - self.counts + self.rest))
        return np.where(np.eye(len(odds)), 1.0, -np.outer(odds, odds) if measure == "pearson" else np.nan)

    def supports(self, rows: Floats) -> Bools:
        excess = rows.sum(axis=-1) - 1
        return (rows >= 0).all(axis=-1) & ((excess if self.rest else np.abs(excess)) <= _ROUNDING)


def _count(name: str, count: object) -> float:
    if isinstance(count, bool) or not isinstance(count, Real) or not _LEAST_COUNT <= float(count) < np.inf:
        raise InputError(
            f"The count of `{name}` must be a number, {_LEAST_COUNT} or more; got {count!r}. For an outcome that was "
            "never seen, add a prior such as 0.5 to every count; leave out one that cannot happen."
        )
    return float(count)


@final
@dataclass(frozen=True, eq=False)
class _Gammas(Sampler):
    """Given some of the inputs, the others and the rest share what is left in proportion to gamma variables.

    The Rosenblatt map breaks a stick: each input takes a beta share of what those before it have left.
    """

    counts: Floats
    rest: float

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def noise_size(self) -> int:
        return self.size + bool(self.rest)

    @property
    def work(self) -> float:
        return 40 * self.noise_size

    @property
    def centre(self) -> Floats:
        return self.counts / (self.counts.sum() + self.rest)

    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        counts = [*self.counts, self.rest][: self.noise_size]
        logs = np.stack([_log_gamma(count).inverse(noise[..., j]) for j, count in enumerate(counts)], axis=-1)
        gammas = np.maximum(np.exp(logs - logs.max(axis=-1, keepdims=True)), _TINY)[:, :, :, None]
        kept, anchors = kept_inputs(orders, cuts)[:, None, None], rows[:, :, None, None]
        free = np.where(kept, 0, gammas[..., : self.size])
        whole = free.sum(axis=-1, keepdims=True) + gammas[..., self.size :].sum(axis=-1, keepdims=True)
        left = 1 - np.where(kept, anchors, 0).sum(axis=-1, keepdims=True)
        return np.where(kept, anchors, np.maximum(free / np.maximum(whole, _TINY) * left, _TINY))

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        ordered, scores = rows[:, order], np.zeros((len(rows), self.size))
        shares = (ordered / np.maximum(1 - ordered.cumsum(axis=1) + ordered, _TINY)).clip(0, 1)
        for place, (own, later) in enumerate(self._sticks(order)):
            if place >= start and later:
                scores[:, place] = ndtri(betainc(own, later, shares[:, place])).clip(-REACH, REACH)
        return scores[:, start:]

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        rows, start = np.array(onto), self.size - scores.shape[1]
        left = np.maximum(1 - rows[:, order[:start]].sum(axis=1), 0)
        for j, score, (own, later) in zip(order[start:], scores.T, self._sticks(order)[start:], strict=True):
            rows[:, j] = np.maximum(left * _beta(own, later).inverse(score) if later else left, _TINY)
            left = left - rows[:, j]
        return rows

    def _sticks(self, order: Ints) -> list[tuple[float, float]]:
        """Each input's count, and that of all that follows it."""
        return [(self.counts[j], np.sort(self.counts[order[k + 1 :]]).sum() + self.rest) for k, j in enumerate(order)]


@lru_cache(512)
def _beta(own: float, others: float) -> Tabulated:
    def quantile(scores: Floats) -> Floats:
        tail = ndtr(-np.abs(scores))
        return np.where(scores < 0, betaincinv(own, others, tail), betainccinv(own, others, tail))

    return Tabulated.of(quantile, (0.0, 1.0), f"beta({own:g}, {others:g})")


@lru_cache(512)
def _log_gamma(count: float) -> Tabulated:
    """In logarithms, since a small count gives values that underflow. There the distribution function is a power."""

    def quantile(scores: Floats) -> Floats:
        values = gamma_quantile(count, scores)
        power = (np.log(ndtr(scores)) + gammaln(count + 1)) / count
        return np.where(values > np.sqrt(_TINY), np.log(np.maximum(values, _TINY)), power)

    return Tabulated.of(quantile, (-np.inf, np.inf), "log gamma")
