"""The extended Fourier amplitude sensitivity test (Saltelli, Tarantola and Chan 1999)."""

import numpy as np
from scipy.special import ndtri

from apportion.arrays import Floats
from apportion.measures.classical.expansion import Parts
from apportion.measures.intervals import Interval, jackknife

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
