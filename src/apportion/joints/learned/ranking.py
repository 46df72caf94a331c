"""The quick fits of "auto", mixtures and the directed model, in the order in which a study should try them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from apportion.arrays import Floats
from apportion.draws.sample import Sample
from apportion.joints.learned.directed.learner import Search
from apportion.joints.learned.em import Whitened
from apportion.joints.sampler import Learned

_FEW_INPUTS = 4  # a mixture learns so few well, and its conditionals are exact
_MANY_INPUTS = 30  # and so many too poorly to be worth fitting, once a directed model beats the Gaussian
_MOST_FOR_MODES = 100  # up to here a mixture may still find modes, where a directed model fails its check
_SCORED_ROWS = 8_000
# Held-out nats per draw: what the slower redraws must gain, and the lead past which no other mixture will catch up.
_WORTHWHILE, _DECISIVE = 0.02, 0.1
_OUTLYING = 25  # nats below the median draw
_AS_GOOD_AS_EXACT = 0.01  # of the inputs' spread


def quick_fits(mixtures: Iterator[Learned], sample: Sample, rng: np.random.Generator) -> Iterator[Learned]:
    """`mixtures`, with a directed model before or after them if the draws have curves or funnels that it can follow."""
    size = sample.rows.shape[1]
    if size <= _FEW_INPUTS or not (search := Search(sample, rng)).curved:
        yield from mixtures
        return
    directed = search.learned()
    intact = _keeps_exact_relations(directed, sample, rng)
    if size > _MANY_INPUTS and intact and search.gain_over_gaussian() > _DECISIVE:
        yield directed
        if size <= _MOST_FOR_MODES:
            yield replace(next(mixtures), last_quick=True)
        return
    mixture = next(mixtures)
    lead = _held_out(directed, sample) - _held_out(mixture, sample) if intact else -np.inf
    if lead > _DECISIVE:
        yield from (directed, replace(mixture, last_quick=True))
        return
    if lead > _WORTHWHILE:
        yield from (directed, mixture)
    elif lead > -_DECISIVE:
        yield from (replace(mixture, last_quick=False), replace(directed, last_quick=mixture.last_quick))
    else:
        yield mixture
    yield from mixtures


def _held_out(learned: Learned, sample: Sample) -> float:
    """The mean log likelihood of the draws, each under the fit that has not seen it."""
    rows = sample.spaced(_SCORED_ROWS)
    logs: Floats = np.empty(len(rows))
    for fold, sampler in enumerate(learned.folds):
        here = sample.folds[rows] == fold
        logs[here] = sampler.log_density(sample.rows[rows[here]])
    # One far-out draw should not decide the choice.
    floor = np.median(logs) - _OUTLYING - 2 * sample.rows.shape[1] ** 0.5
    return float(np.average(np.maximum(logs, floor), weights=sample.weights[rows]))


def _keeps_exact_relations(learned: Learned, sample: Sample, rng: np.random.Generator) -> bool:
    """Where it misses a fixed sum of inputs, the likelihoods do not compare, since a mixture's leaves that sum out."""
    real = sample.rows[sample.spaced(5 * sample.rows.shape[1] + 100)]
    made = learned.whole.generate(rng.standard_normal((len(real), learned.whole.noise_size)))
    fixed, kept = (Whitened(rows, np.ones(len(rows))).lengths for rows in (real, made))
    return bool((kept[len(fixed) :] < _AS_GOOD_AS_EXACT).all())
