"""eFAST: Sobol' indices from the spectrum of the output along search curves."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from apportion.arrays import Floats, Seed
from apportion.errors import InputError
from apportion.intervals import Interval, jackknife, too_heavy
from apportion.joints import Joint
from apportion.joints.quasi_random import points
from apportion.methods.independent.experiment import Experiment, Standard
from apportion.models import ModelLike
from apportion.randomness import repeatable
from apportion.results.result import Result
from apportion.study.intake import THRESHOLD
from apportion.study.loop import Loop, Steps
from apportion.study.method import method
from apportion.surrogates.chaos_fitting import sparse_fit
from apportion.surrogates.polynomial_chaos import Parts, Polynomials

HARMONICS = 4
SHORTEST = 4 * HARMONICS**2 + 1


def frequency(length: int) -> int:
    """Of the input that a curve is for."""
    return (length - 1) // (2 * HARMONICS)


def curves(size: int, own: int, repeats: int, length: int, rng: np.random.Generator) -> Floats:
    """Scores along search curves on which input `own` is fast and the others slow: (repeats, length, size)."""
    fast = frequency(length)
    top = fast // (2 * HARMONICS)
    slow = np.linspace(1, top, size - 1).astype(int) if top >= size - 1 else np.arange(size - 1) % top + 1
    frequencies = np.insert(rng.permuted(np.tile(slow, (repeats, 1)), axis=1), own, fast, axis=1)
    turns = (frequencies[:, None] * np.arange(length)[:, None] / length + rng.random((repeats, 1, size))) % 1
    return ndtri(np.abs(2 * turns - 1).clip(1e-12, 1 - 1e-12))


def spectra(outputs: Floats) -> Floats:
    """From (inputs, repeats, length, outputs): each curve's mean, mean square, first and total variance, stacked."""
    length, fast = outputs.shape[2], frequency(outputs.shape[2])
    power = 2 * np.square(np.abs(np.fft.rfft(outputs, axis=2)) / length)
    first, total = power[:, :, fast::fast][:, :, :HARMONICS].sum(axis=2), power[:, :, fast // 2 + 1 :].sum(axis=2)
    return np.stack([outputs.mean(axis=2), np.square(outputs).mean(axis=2), first, total])


def published(spectrum: Floats) -> Floats:
    """Each curve's own shares, averaged: (first and total, inputs, outputs)."""
    return (spectrum[2:] / np.maximum(spectrum[1] - np.square(spectrum[0]), 1e-300)).mean(axis=2)


def corrected(spectrum: Floats, control: Floats, exact: Parts, missed: Floats) -> Interval:
    """The shares, less the error that the same curves make on a surrogate whose variances are `exact`.

    That removes the bias from truncated harmonics and interference, but for the share `missed` by the surrogate.
    """
    gaps = spectrum - control
    moments = gaps[:2].mean(axis=1) + np.stack([exact.mean, exact.square])[:, None]
    parts = gaps[2:] + np.stack([exact.first, exact.total])[:, :, None]
    sums = np.vstack([np.ones_like(moments[:1]), moments, *parts]).swapaxes(0, 1)

    def statistic(totals: Floats) -> Floats:
        means = totals / totals[:, :1]
        return means[:, 3:] / (means[:, 2:3] - np.square(means[:, 1:2]))

    estimate, low, high = (part.reshape(2, -1, len(missed)) for part in jackknife(statistic, sums))
    return Interval(estimate, low - missed - 1e-6, high + missed + 1e-6)


_REPEATS, _USUAL_LENGTH = 5, 257
_MOST_TRAINING, _MOST_TERMS = 2_048, 200
_MOST_NOISE = 1e-3


@method()
def efast(
    loop: Loop,
    /,
    inputs: Joint,
    model: ModelLike,
    *,
    budget: int | None = None,
    threshold: float = THRESHOLD,
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """`first` and `total` of independent inputs, by the extended Fourier amplitude sensitivity test.

    Each input in turn oscillates fast while the others drift, on five curves with random phases. `first` is the power
    at four harmonics of its frequency, and `total` all the power above half of it (Saltelli, Tarantola and Chan 1999).

    That estimator is biased, as it drops the higher harmonics and frequencies interfere. Up to a quarter of the runs
    train a polynomial surrogate, on which the same curves show the bias, and it is taken out. The uncorrected
    estimates are in `details["uncorrected"]`.

    `budget` is the most model runs: at least 440 for each input, and by default about 1,700. The model must be
    deterministic. The other arguments are `two_matrix`'s.
    """
    experiment = Experiment(loop, inputs, None, threshold)
    size = len(experiment.marginals)
    shortest = size * _REPEATS * SHORTEST
    experiment.require_budget(experiment.repeat_runs + shortest + min(shortest // 3, _MOST_TRAINING))
    yield from experiment.require_steady(_MOST_NOISE)
    most = experiment.most_rows(1) if budget else min(experiment.most_rows(1), 4 * size * _REPEATS * _USUAL_LENGTH // 3)
    training = points(min(most // 4, _MOST_TRAINING), size, experiment.stream("training"))
    length = 2 * HARMONICS * frequency((most - len(training)) // (size * _REPEATS)) + 1
    if length < SHORTEST:
        raise InputError(f"{size} inputs and {len(experiment.outputs):,} outputs are too many. Return fewer.")
    phases = experiment.stream("curves")
    searches = (curves(size, own, _REPEATS, length, phases) for own in range(size))
    scores = np.vstack([training, *(curve.reshape(-1, size) for curve in searches)])
    outputs = yield from experiment.run(experiment.values(scores))
    standard, cut, shape = Standard(outputs), len(training), (size, _REPEATS, length, -1)
    with repeatable():
        expansion = sparse_fit(Polynomials.families(experiment.marginals), training, standard.values[:cut], _MOST_TERMS)
        values, control = standard.values[cut:], expansion(scores[cut:])
    spectrum, missed = spectra(values.reshape(shape)), np.square(values - control).mean(axis=0)
    exact = expansion.parts(np.arange(size), size, pairs=False)
    found = np.stack(corrected(spectrum, spectra(control.reshape(shape)), exact, missed)).clip(0, 1)
    labels = pd.MultiIndex.from_product([experiment.outputs, ["first", "total"], experiment.joint.names])
    raw = np.where(standard.live, published(spectrum), np.nan).transpose(2, 0, 1).ravel()
    uncorrected = labels.to_frame(index=False, name=["output", "measure", "input"]).assign(estimate=raw)
    return experiment.result(
        {"first": found[:, 0].mT, "total": found[:, 1].mT},
        standard,
        np.where(too_heavy(np.square(standard.values[:cut])), standard.heavy_reasons, ""),
        (training, outputs[:cut]),
        details={"uncorrected": uncorrected},
        method=(
            f"Sobol' indices were estimated by eFAST (Saltelli, Tarantola and Chan 1999), with {_REPEATS} curves "
            f"of {length:,} points for each input and {HARMONICS} harmonics. A sparse polynomial chaos "
            f"expansion, fitted to {cut:,} further runs, was a control variate. The 95% intervals come from a "
            "jackknife over the curves, widened by the share of the variance that the expansion misses."
        ),
    )
