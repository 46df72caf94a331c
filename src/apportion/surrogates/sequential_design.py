"""Choosing runs one by one, each where it takes most off an emulator's mean squared error (Sacks et al. 1989)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.surrogates.gaussian_process import GaussianProcess
from apportion.surrogates.hyperparameters import Form, Scales, Warp
from apportion.surrogates.kernel import SCALARS, Kernel

PLANNING_MEMBERS = 4  # draws of the hyperparameters

_CAUTION = 3.5  # before any outputs are known, length scales are taken to be this much shorter than is usual
_SECANT = 1.5  # standard deviations; a slope across them sees the doubt at the edge of a plateau
_RESOLUTION = 1e-4  # of the mean variance


def first_runs(candidates: Floats, made: Floats, count: int, categorical: Sequence[int] = ()) -> Ints:
    """`count` of the `candidates`, which are rows of the inputs' distribution, to join any that are already `made`."""
    rows = np.vstack([candidates, made])
    scales = Scales.choices(rows, categorical)[0][0]
    usual = Kernel.of(Form(scales, 0.5, Warp(*np.ones((3, 1)))).vector(np.zeros(4 * len(scales) + SCALARS)))
    inputs = scales(rows)
    return _greedy(replace(usual, relevance=_CAUTION * usual.relevance)(inputs, inputs), 0.0, count, len(made))


def next_runs(
    process: GaussianProcess,
    candidates: Floats,
    count: int,
    failed: Floats | None = None,
    weights: Floats | None = None,
) -> Ints:
    """`count` more of the `candidates`.

    Args:
        failed: rows that gave no outputs. They count as run, so that their neighbours are not tried next.
        weights: how much a squared error matters, by candidate and output. By default, equally.
    """
    failed = candidates[:0] if failed is None else failed
    candidates, given = np.vstack([candidates, failed]), weights
    weights = np.ones((len(candidates), len(process.errors)))
    weights[: len(candidates) - len(failed)] = 1 if given is None else given
    covariance, noise = np.zeros((len(candidates), len(candidates))), np.zeros(len(candidates))
    for outputs, _, members in process.blocks:
        members, means = members[:: -(-len(members) // PLANNING_MEMBERS)], []
        for own in members:
            inputs = own.scales(candidates)
            (mean, sd), explained = own.moments(inputs), own.explained(inputs)
            slopes = (own.values(mean + _SECANT * sd) - own.values(mean - _SECANT * sd)) / (2 * _SECANT * sd)
            sizes = np.sqrt((np.square(slopes * own.scale) * weights[:, outputs]).sum(axis=1) / len(members))
            covariance += (own.kernel(inputs, inputs) - explained.T @ explained) * np.outer(sizes, sizes)
            noise += own.kernel.nugget * np.square(sizes)
            means.append(own.values(mean) * np.sqrt(weights[:, outputs]))
        # The members' disagreement is error too.
        gaps = np.hstack(list(means - np.mean(means, axis=0)))
        covariance += gaps @ gaps.T / len(members)
    return _greedy(covariance, noise, count, len(failed))


def _greedy(covariance: Floats, noise: Floats | float, count: int, made: int) -> Ints:
    """The last `made` rows are runs already, and the rest are both the candidates and where the error counts."""
    size, picks = len(covariance) - made, list[int]()
    noise = noise + np.full(len(covariance), _RESOLUTION * np.abs(np.diag(covariance)).mean() + 1e-300)
    for turn in range(-made, min(count, size)):
        if turn >= 0:
            own = covariance[:size, :size]
            gains = np.vecdot(own, own) / (np.abs(np.diag(own)) + noise[:size])
            gains[picks] = -1
            picks.append(int(gains.argmax()))
        row = picks[-1] if turn >= 0 else turn
        covariance -= np.outer(covariance[row], covariance[row] / (abs(covariance[row, row]) + noise[row]))
    return np.array(picks, int)
