"""Importance sampling of a stated distribution, by shifting the normal noise from which its rows are made.

The shifts are found by the cross-entropy method, with several of them for an event of several parts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.special import logsumexp, ndtr

from apportion.arrays import Floats
from apportion.draws.sample import Sample, resample
from apportion.joints.quasi_random import QuasiNormal
from apportion.joints.sampler import Sampler
from apportion.methods.variance.events.levels import RAREST

_SEGMENTS = 16
_PLAIN, _WIDE = 0.15, 0.1  # the shares that are not shifted: one bounds the weights, and one finds what the shifts miss
_WIDEST, _FARTHEST = 1.6, 7.0  # in SDs; a marginal's quantiles are finite within the second
_ROWS, _ELITE, _MOST_STEPS = 4_096, 0.15, 12
_SHIFTS, _ELITE_PER_VALUE = (2, 8), 5  # noise in a shift spreads the weights, so many inputs get few of them


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture of the noise as it is, the same made wider, and the same with each of the `shifts`."""

    sampler: Sampler
    shifts: Floats
    shares: Floats

    @classmethod
    def wide(cls, sampler: Sampler) -> "Proposal":
        return cls(sampler, np.zeros((0, sampler.noise_size)), np.array([0.5, 0.5]))

    def sample(self, count: int, rng: np.random.Generator) -> Sample:
        """At least `count` weighted rows. The `values` are their noise."""
        size, each = self.sampler.noise_size, max(2, -(-count // _SEGMENTS))
        points = QuasiNormal(1 + size, _SEGMENTS, rng).take(each).reshape(-1, 1 + size)
        centres = np.vstack([np.zeros((2, size)), self.shifts])
        scales = np.r_[1, min(_WIDEST, 1 + 2 / np.sqrt(size)), np.ones(len(self.shifts))]
        picks = np.searchsorted(np.cumsum(self.shares)[:-1], ndtr(points[:, 0]))
        noise = centres[picks] + scales[picks, None] * points[:, 1:]
        ratios = noise @ centres.T - np.vecdot(centres, centres) / 2 - size * np.log(scales)
        ratios += np.outer(np.vecdot(noise, noise), 1 - scales**-2) / 2
        weights = np.exp(-logsumexp(ratios, axis=1, b=self.shares))
        rows = self.sampler.generate(noise.clip(-_FARTHEST, _FARTHEST))
        return replace(Sample.independent(rows, _SEGMENTS), weights=weights / weights.mean(), values=noise)

    def towards(self, margins: Callable[[Sample], Floats], rng: np.random.Generator) -> "Proposal":
        """Shifted to where the `margins` are positive or, if that is too rare, to where they come nearest."""
        proposal = self
        for _ in range(_MOST_STEPS):
            sample = proposal.sample(_ROWS, rng)
            found = margins(sample)
            step = min(0.0, float(np.quantile(found, 1 - _ELITE)))
            weights = sample.weights * (found > step)
            if weights.mean() < RAREST / 10:
                break
            count = int(np.clip(_ELITE * _ROWS / (_ELITE_PER_VALUE * self.sampler.noise_size), *_SHIFTS))
            elite = sample.values[resample(weights, int(_ELITE * _ROWS), rng)]
            shifts = kmeans(elite, elite[:count], thresh=1e-3)[0]
            shares = (np.bincount(vq(elite, shifts)[0], minlength=len(shifts)) / len(elite) + 1 / len(shifts)) / 2
            proposal = Proposal(self.sampler, shifts, np.r_[_PLAIN, _WIDE, (1 - _PLAIN - _WIDE) * shares])
            if step == 0:
                break
        return proposal
