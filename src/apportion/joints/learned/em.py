"""Fitting Gaussian mixtures by expectation-maximisation, growing them one round of splits at a time."""

from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtr

from apportion.arrays import Floats
from apportion.joints.mixture import THINNEST, Mixture

# Below this share of the variance a direction is an exact relation plus rounding. It keeps its measured spread, but
# components do not compete to fit it.
_THIN = 1e-8
_WIDEST_FOR_PRODUCTS = 16  # past this, holding every product of two coordinates takes too much memory
_PRIOR_SHARE = 1 / 4  # of its parent's covariance: a half has half the width
FOLD_STEPS = 8  # a fit without one fold starts from the fit to all, which is already close


@dataclass(frozen=True, eq=False)
class Components:
    """A mixture in whitened coordinates.

    Each covariance is shrunk, by one pseudo-draw, towards a fraction of its parent's. That keeps it invertible
    without the fixed jitter that would blur a ridge.
    """

    weights: Floats
    means: Floats
    covariances: Floats
    priors: Floats

    def __len__(self) -> int:
        return len(self.weights)


class Whitened:
    """Rows in coordinates with no correlation and unit variance."""

    def __init__(self, rows: Floats, weights: Floats) -> None:
        shares = weights / weights.sum()
        self.centre = rows[0] + shares @ (rows - rows[0])
        centred = rows - self.centre
        spreads = np.sqrt(shares @ centred**2)
        spreads = np.where(spreads > 0, spreads, np.maximum(np.abs(self.centre), 1e-100) * THINNEST)
        _, lengths, axes = np.linalg.svd(np.linalg.qr(centred / spreads * np.sqrt(shares)[:, None], mode="r"))
        lengths = np.maximum(lengths, THINNEST)
        self.rank = max(1, int((lengths**2 > _THIN).sum()))
        self.lengths, self.root = lengths[: self.rank], spreads[:, None] * axes.T * lengths
        self.log_volume = float(np.log(spreads).sum() + np.log(lengths).sum() + (len(lengths) - self.rank) / 2)
        self._whiten = axes[: self.rank] / spreads / self.lengths[:, None]
        self._pairs = np.triu_indices(self.rank)
        self._hold(rows)

    def at(self, rows: Floats) -> "Whitened":
        """Other rows in the same coordinates."""
        other = copy(self)
        other._hold(rows)
        return other

    def _hold(self, rows: Floats) -> None:
        self.points = self._whiten @ (rows - self.centre).T
        # With every product of two coordinates at hand, each half of a step is one matrix product.
        self._terms: Floats | None = None
        if self.rank <= _WIDEST_FOR_PRODUCTS:
            self._terms = np.vstack([self.points[self._pairs[0]] * self.points[self._pairs[1]], self.points])

    def mixture(self, components: Components) -> Mixture:
        """The components in the rows' own coordinates."""
        thick = self.root[:, : self.rank]
        roots = np.tile(self.root, (len(components), 1, 1))
        roots[:, :, : self.rank] = thick @ np.linalg.cholesky(components.covariances)
        return Mixture(components.weights, self.centre + components.means @ thick.T, roots)

    def single(self, weights: Floats) -> Components:
        """One Gaussian."""
        return self.maximise(weights[None], np.eye(self.rank)[None] * 1e-3)

    def improve(self, components: Components, weights: Floats, steps: int, tolerance: float = 0.0) -> Components:
        """Take EM steps until the mean log likelihood gains less than `tolerance`. `weights` count draws."""
        if len(components) == 1:
            return self.maximise(weights[None], components.priors)
        previous = -np.inf
        for step in range(steps):
            memberships, log_likelihoods = self.expect(components)
            components = self.maximise(memberships * weights, components.priors)
            current = float(log_likelihoods @ weights / weights.sum())
            if step > 4 and current - previous < tolerance:
                break
            previous = current
        return components

    def expect(self, components: Components) -> tuple[Floats, Floats]:
        """Each row's membership of each component, and its log likelihood up to a constant."""
        inverse_roots = np.linalg.inv(np.linalg.cholesky(components.covariances))
        offsets = (inverse_roots @ components.means[:, :, None])[:, :, 0]
        constants = np.log(components.weights) + np.log(np.diagonal(inverse_roots, axis1=1, axis2=2)).sum(axis=1)
        if self._terms is None:
            scores = (root @ self.points - offset[:, None] for root, offset in zip(inverse_roots, offsets, strict=True))
            logs = constants[:, None] - np.array([np.einsum("jn,jn->n", z, z) for z in scores]) / 2
        else:
            quadratic = (inverse_roots.mT @ inverse_roots * (np.eye(self.rank) / 2 - 1))[:, *self._pairs]
            logs = np.hstack([quadratic, (offsets[:, None] @ inverse_roots)[:, 0]]) @ self._terms
            logs += (constants - (offsets**2).sum(axis=1) / 2)[:, None]
        peaks = logs.max(axis=0)
        logs -= peaks
        memberships = np.exp(logs.astype(np.float32).clip(-60))
        totals = memberships.sum(axis=0)
        memberships /= totals
        return memberships, peaks + np.log(totals) - self.log_volume

    def maximise(self, memberships: Floats, priors: Floats) -> Components:
        """The components that best fit weighted memberships. Those with too few draws are dropped."""
        counts = memberships.sum(axis=1)
        alive = counts >= min(self.rank + 2, counts.max())
        if not alive.all():
            memberships, counts, priors = memberships[alive], counts[alive], priors[alive]
        if self._terms is None:
            sums = memberships @ self.points.T
            squares = np.array([part @ part.T for part in (self.points * np.sqrt(own) for own in memberships)])
        else:
            moments = memberships @ self._terms.T
            sums, squares = moments[:, -self.rank :], np.empty((len(counts), self.rank, self.rank))
            squares[:, *self._pairs] = squares[:, *self._pairs[::-1]] = moments[:, : -self.rank]
        means = sums / counts[:, None]
        scatter = (
            squares - sums[:, :, None] * means[:, None] + priors + 1e-13 * counts[:, None, None] * np.eye(self.rank)
        )
        return Components(counts / counts.sum(), means, scatter / counts[:, None, None], priors)

    def split(self, components: Components, weights: Floats, total: int) -> Components:
        """Halve the least Gaussian components until there are `total`."""
        memberships = self.expect(components)[0] * weights
        trials = [self._halves(components, k, memberships[k]) for k in range(len(components))]
        chosen = np.argsort([-gain for gain, _ in trials])[: total - len(components)]
        parts, priors = [], []
        for k, (_, first) in enumerate(trials):
            parts += [memberships[k] * first, memberships[k] * (1 - first)] if k in chosen else [memberships[k]]
            priors += [components.covariances[k] * _PRIOR_SHARE] * 2 if k in chosen else [components.priors[k]]
        return self.maximise(np.array(parts), np.array(priors))

    def _halves(self, components: Components, k: int, weights: Floats) -> tuple[float, Floats]:
        """The most promising way to halve one component: its gain in likelihood, and the rows of one half."""
        members = np.flatnonzero(weights > weights.max() * 1e-3)
        root = np.linalg.cholesky(components.covariances[k])
        scores = np.linalg.solve(root, self.points[:, members] - components.means[k][:, None])
        own, squared = weights[members], np.einsum("jn,jn->n", scores, scores)
        longest = np.linalg.svd(self.lengths[:, None] * root)[2][0]
        kurtotic = np.linalg.eigh((scores * own * squared) @ scores.T)[1].T[[0, -1]]
        # Along the long axis for a curve, the flattest or the most peaked one for modes, by radius for heavy tails.
        sides = [*(np.vstack([longest, kurtotic]) @ scores > 0), squared > self.rank]
        gains = [_gain(scores, own * side) + _gain(scores, own * ~side) for side in sides]
        gains[-1] -= _radial_gain(self.rank) * own.sum()
        gains[:-1] = [gain + np.log(1 - 2 / np.pi) / 2 * own.sum() for gain in gains[:-1]]
        first = np.full(len(weights), 0.5)
        first[members] = sides[int(np.argmax(gains))]
        return max(gains), first


def _gain(scores: Floats, weights: Floats) -> float:
    """How much likelier a part of a component's scores is under a Gaussian of its own."""
    count, rank = weights.sum(), len(scores)
    if count < 2 * (rank + 2):
        return -np.inf
    mean = scores @ weights / count
    covariance = ((scores * weights) @ scores.T + np.eye(rank) * _PRIOR_SHARE) / count - np.outer(mean, mean)
    return float(-count * np.linalg.slogdet(covariance)[1] / 2 - rank * (rank + 3) / 4)


def _radial_gain(rank: int) -> float:
    """What splitting by radius gains per draw on data that are Gaussian already."""
    inner, inner_variance = chdtr(rank, rank), chdtr(rank + 2, rank)
    parts = [(inner, inner_variance), (1 - inner, 1 - inner_variance)]
    return float(-rank / 2 * sum(share * np.log(variance / share) for share, variance in parts))
