"""Gaussian mixtures, with exact conditionals for any subset and a Rosenblatt map for any order."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, final

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from apportion.arrays import Floats, Ints
from apportion.joints.sampler import Sampler, kept_inputs

# Exact relations get this much spread, relative to their inputs', so that singular covariances need no special case.
THINNEST = 1e-10
DETERMINED = 1e-6  # an input with less than this share of its spread left follows an exact relation
_FURTHEST_TAIL = 1e-15  # a probability any nearer to 1 has no digits left
_REMEMBERED_VALUES = 200_000  # caps the factors that are kept, at a few megabytes
_NEWTON_STEPS = 60  # enough for bisection alone to reach double precision
_NEWTON_TOLERANCE = 1e-3  # in normal scores, before one more, quadratically convergent, step


class _Factors(NamedTuple):
    """Triangular factors for each order and component. Score j is that of input j, given those before it."""

    whiten: Floats  # inputs -> scores
    colour: Floats  # scores -> inputs
    offsets: Floats  # scores of the component's mean
    spreads: Floats  # conditional standard deviations


@final
@dataclass(frozen=True, eq=False)
class Mixture(Sampler):
    """Component k has covariance `roots[k] @ roots[k].T`. Working on roots keeps thin ridges accurate."""

    weights: Floats
    means: Floats
    roots: Floats

    @property
    def size(self) -> int:
        return self.means.shape[1]

    @property
    def noise_size(self) -> int:
        return self.size + (len(self.weights) > 1)

    @property
    def work(self) -> float:
        components = len(self.weights)
        return 20 + 4 * components + self.size * (4 + 4 * min(components, self.size))

    @cached_property
    def centre(self) -> Floats:
        return self.weights @ self.means

    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        factors = self.factors(orders)
        scores = (rows - self.centre)[:, None] @ factors.whiten - factors.offsets[:, :, None]
        fresh, free = noise[..., : self.size], 1.0 - kept_inputs(orders, cuts)
        if len(self.weights) == 1:
            return _moved(rows, fresh - scores[:, 0, :, None], free, factors.colour[:, 0])
        chosen = self._choose(scores, factors.spreads, 1 - free, ndtr(noise[..., -1]))
        return _chosen(rows, fresh, scores, free, factors.colour, chosen)

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        scores, _, spreads = self._scores(rows, order)
        if len(self.weights) == 1:
            return scores[0, start:].T
        log_weights = self._log_weights(scores[:, :start], spreads[:, :start])
        result = np.empty((self.size - start, len(rows)))
        for position in range(start, self.size):
            result[position - start] = _normal_score(_normalised(log_weights), scores[:, position])
            log_weights -= scores[:, position] ** 2 / 2 + np.log(spreads[:, position, None])
        return result.T

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        start = self.size - scores.shape[1]
        own, colour, spreads = self._scores(onto, order)
        if len(self.weights) == 1:
            return onto + (scores.T - own[0, start:]).T @ colour[0, start:]
        rows, log_weights = np.array(onto), self._log_weights(own[:, :start], spreads[:, :start])
        for position in range(start, self.size):
            column, spread = order[position], spreads[:, position, None]
            means = self.means[:, column, None] + (colour[:, None, :position, column] @ own[:, :position])[:, 0]
            rows[:, column] = _quantile(_normalised(log_weights), means, spread, scores[:, position - start])
            own[:, position] = (rows[:, column] - means) / spread
            log_weights -= own[:, position] ** 2 / 2 + np.log(spread)
        return rows

    def log_density(self, rows: Floats) -> Floats:
        scores, _, spreads = self._scores(rows, np.arange(self.size))
        # An input that the others fix, or that never varies, is no part of the density.
        sizes = np.maximum(np.linalg.norm(self.roots, axis=2), 1e-3 * np.abs(self.means))
        free = (spreads > DETERMINED * sizes).any(axis=0)
        return logsumexp(self._log_weights(scores[:, free], spreads[:, free]), axis=0)

    @cached_property
    def _remembered(self) -> dict[bytes, _Factors]:
        """Cyclic orders, and all orders of a few inputs, come up again and again."""
        return {}

    def factors(self, orders: Ints) -> _Factors:
        # Threads share the store, so each works on a copy of it.
        keys, known = [order.tobytes() for order in orders.astype(np.int16)], self._remembered.copy()
        if missing := {key: place for place, key in enumerate(keys) if key not in known}:
            room = max(2, min(max(24, 2 * self.size), _REMEMBERED_VALUES // self.roots.size))
            if len(missing) == len(keys) > room:
                return self._factorised(orders)
            known.update(zip(missing, map(_Factors, *self._factorised(orders[list(missing.values())])), strict=True))
            self._remembered.update({key: known[key] for key in missing})
            for stale in [key for key in known if key not in keys][: max(len(known) - room, 0)]:
                self._remembered.pop(stale, None)
        return _Factors(*map(np.array, zip(*(known[key] for key in keys), strict=True)))

    def _factorised(self, orders: Ints) -> _Factors:
        upper = np.linalg.qr(self.roots[:, orders].transpose(1, 0, 3, 2), mode="r")
        upper *= np.sign(np.diagonal(upper, axis1=-2, axis2=-1))[..., None]
        positions = np.argsort(orders, axis=1)
        by_input = (positions[:, :, None] * self.size + positions[:, None, :]).reshape(len(orders), 1, -1)
        by_input = by_input + np.arange(0, upper.size, self.size**2).reshape(len(orders), -1, 1)
        whiten, colour = (factor.take(by_input).reshape(upper.shape) for factor in (np.linalg.inv(upper), upper))
        offsets = ((self.means - self.centre)[:, None] @ whiten)[:, :, 0]
        return _Factors(whiten, colour, offsets, np.diagonal(colour, axis1=-2, axis2=-1))

    def _scores(self, rows: Floats, order: Ints) -> tuple[Floats, Floats, Floats]:
        """By component and position in `order`: the rows' scores, the map from scores to inputs, and the spreads."""
        whiten, colour, offsets, spreads = (part[0] for part in self.factors(order[None]))
        scores = whiten.mT[:, order] @ (rows - self.centre).T
        scores -= offsets[:, order, None]
        return scores, colour[:, order], spreads[:, order]

    def _log_weights(self, scores: Floats, spreads: Floats) -> Floats:
        prior = np.log(self.weights) - np.log(spreads).sum(axis=1)
        return prior[:, None] - np.einsum("kjn,kjn->kn", scores, scores) / 2

    def _choose(self, scores: Floats, spreads: Floats, kept: Floats, uniform: Floats) -> Ints:
        """The component of each redraw, given the kept inputs: (orders, anchors, repeats, cuts)."""
        log_weights = np.square(scores) @ (-0.5 * kept.mT)[:, None]
        log_weights += (np.log(self.weights)[:, None] - np.log(spreads) @ kept.mT)[:, :, None]
        log_weights -= log_weights.max(axis=1, keepdims=True)
        cumulative = np.exp(log_weights.swapaxes(0, 1).astype(np.float32, order="C"))
        for k in range(1, len(cumulative)):
            cumulative[k] += cumulative[k - 1]
        levels = np.moveaxis(uniform, -1, 0)[..., None].astype(np.float32) * cumulative[-1]
        counts = [(cumulative[:-1] < level).sum(axis=0, dtype=np.int16) for level in levels]
        return np.stack(counts, axis=2)


def _moved(rows: Floats, changes: Floats, free: Floats, colour: Floats) -> Floats:
    """Where one component takes `rows` when each cut's free scores change by `changes`."""
    orders, anchors, repeats, size = changes.shape
    cuts = free.shape[1]
    if size > 24 or anchors * repeats < size:
        moved = (changes[:, :, :, None] * free[:, None, None]).reshape(orders, -1, size) @ colour
        moved = moved.reshape(orders, anchors, repeats, cuts, size)
        moved += rows[:, :, None, None]
        return moved
    # NumPy is slow over short last axes, so one matrix product does the masking and the adding too.
    maps = np.empty((orders, 2 * size, cuts * size))
    maps[:, :size] = free.mT.repeat(size, axis=2) * np.tile(colour, cuts)
    maps[:, size:] = np.tile(np.eye(size), cuts)
    both = np.concatenate([changes, np.broadcast_to(rows[:, :, None], changes.shape)], axis=-1)
    return (both.reshape(orders, -1, 2 * size) @ maps).reshape(orders, anchors, repeats, cuts, size)


def _chosen(rows: Floats, fresh: Floats, scores: Floats, free: Floats, colour: Floats, chosen: Ints) -> Floats:
    """Where each redraw's own component takes it."""
    orders, components, anchors, size = scores.shape
    if components < size:  # cheaper to work out every component than to gather a matrix per row
        moved = _moved(rows, fresh - scores[:, 0, :, None], free, colour[:, 0])
        for k in range(1, components):
            here = np.flatnonzero(chosen == k)
            own = _moved(rows, fresh - scores[:, k, :, None], free, colour[:, k])
            moved.reshape(-1, size)[here] = own.reshape(-1, size).take(here, axis=0)
        return moved
    component = np.arange(orders)[:, None, None, None] * components + chosen
    own = scores.reshape(-1, size).take(component * anchors + np.arange(anchors)[:, None, None], axis=0)
    changes = (fresh[:, :, :, None] - own) * free[:, None, None]
    steps = np.einsum("...j,...ji->...i", changes, colour.reshape(-1, size, size).take(component, axis=0))
    return steps + rows[:, :, None, None]


def _normalised(log_weights: Floats) -> Floats:
    weights = np.exp(np.maximum(log_weights - log_weights.max(axis=0), -100))
    return weights / weights.sum(axis=0)


def _normal_score(weights: Floats, scores: Floats) -> Floats:
    """The mixture's distribution function as a normal score, from each component's score."""
    matters = weights > 1e-9  # most components are far away, and `ndtr` is the cost
    below = np.zeros_like(scores)
    below[matters] = ndtr(scores[matters])
    return ndtri(np.einsum("kn,kn->n", weights, below).clip(_FURTHEST_TAIL, 1 - _FURTHEST_TAIL))


def _quantile(weights: Floats, means: Floats, spreads: Floats, target: Floats) -> Floats:
    """Where one-dimensional mixtures reach the normal scores `target`, by a bracketed Newton solve."""
    target = target.clip(-7, 7)
    quantiles = means + spreads * target
    low, high = quantiles.min(axis=0), quantiles.max(axis=0)
    guess = np.einsum("kn,kn->n", weights, quantiles)
    result = guess.copy()
    open_rows: Ints = np.arange(len(target))
    for _ in range(_NEWTON_STEPS):
        scores = (guess - means) / spreads
        score = _normal_score(weights, scores)
        slope = np.einsum("kn,kn->n", weights / spreads, np.exp((score**2 - scores**2).clip(-200) / 2))
        miss = score - target
        low, high = np.where(miss < 0, guess, low), np.where(miss < 0, high, guess)
        newton = guess - miss / slope
        guess = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
        unsolved = np.abs(miss) > _NEWTON_TOLERANCE
        result[open_rows] = np.where(unsolved, guess, newton.clip(low, high))
        if not unsolved.any():
            break
        open_rows = open_rows[unsolved]
        guess, low, high, target = (part[unsolved] for part in (guess, low, high, target))
        weights, means = weights.compress(unsolved, axis=1), means.compress(unsolved, axis=1)
    return result
