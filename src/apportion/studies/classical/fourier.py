"""The public function for eFAST."""

import numpy as np
import pandas as pd

from apportion.arrays import Seed
from apportion.errors import InputError
from apportion.joints import Joint
from apportion.measures.classical import fourier, selection
from apportion.measures.classical.polynomials import Polynomials
from apportion.measures.classical.sequence import points
from apportion.measures.intervals import too_heavy
from apportion.models import ModelLike
from apportion.randomness import repeatable
from apportion.studies.classical.experiment import HEAVY, Experiment, Standard
from apportion.studies.result import Result

_REPEATS, _USUAL_LENGTH = 5, 257
_MOST_TRAINING, _MOST_TERMS = 2_048, 200
_MOST_NOISE = 1e-3


def efast(
    inputs: Joint, model: ModelLike, *, budget: int | None = None, rng: Seed = None, progress: bool | None = None
) -> Result:
    """`first` and `total` of independent inputs, by the extended Fourier amplitude sensitivity test.

    Each input in turn oscillates fast while the others drift, on five curves with random phases. `first` is the power
    at four harmonics of its frequency, and `total` all the power above half of it (Saltelli, Tarantola and Chan 1999).

    That estimator is biased, as it drops the higher harmonics and frequencies interfere. Up to a quarter of the runs
    train a polynomial surrogate, on which the same curves show the bias, and it is taken out. The uncorrected
    estimates are in `details["uncorrected"]`.

    `budget` is the most model runs: at least 440 for each input, and by default about 1,700. The model must be
    deterministic. The other arguments are `two_matrix`'s.
    """
    experiment = Experiment("efast", inputs, None, budget, rng)
    size = len(experiment.marginals)
    shortest = size * _REPEATS * fourier.SHORTEST
    experiment.require_budget(experiment.probe_runs + shortest + min(shortest // 3, _MOST_TRAINING))
    with experiment.running(model, progress):
        experiment.require_steady(_MOST_NOISE)
        most = (
            experiment.most_rows(1)
            if budget
            else min(experiment.most_rows(1), 4 * size * _REPEATS * _USUAL_LENGTH // 3)
        )
        training = points(min(most // 4, _MOST_TRAINING), size, experiment.stream("training"))
        length = 2 * fourier.HARMONICS * fourier.frequency((most - len(training)) // (size * _REPEATS)) + 1
        if length < fourier.SHORTEST:
            raise InputError(f"{size} inputs and {len(experiment.outputs):,} outputs are too many. Return fewer.")
        phases = experiment.stream("curves")
        curves = (fourier.curves(size, own, _REPEATS, length, phases) for own in range(size))
        scores = np.vstack([training, *(curve.reshape(-1, size) for curve in curves)])
        outputs = experiment.run(experiment.values(scores))
    standard, cut, shape = Standard(outputs), len(training), (size, _REPEATS, length, -1)
    with repeatable():
        expansion = selection.fit(
            Polynomials.families(experiment.marginals), training, standard.values[:cut], _MOST_TERMS
        )
        values, control = standard.values[cut:], expansion(scores[cut:])
    spectrum, missed = fourier.spectra(values.reshape(shape)), np.square(values - control).mean(axis=0)
    exact = expansion.parts(np.arange(size), size, pairs=False)
    found = np.stack(fourier.corrected(spectrum, fourier.spectra(control.reshape(shape)), exact, missed)).clip(0, 1)
    labels = pd.MultiIndex.from_product([experiment.outputs, ["first", "total"], experiment.joint.names])
    published = np.where(standard.live, fourier.published(spectrum), np.nan).transpose(2, 0, 1).ravel()
    uncorrected = labels.to_frame(index=False, name=["output", "measure", "input"]).assign(estimate=published)
    return experiment.result(
        {"first": found[:, 0].mT, "total": found[:, 1].mT},
        standard,
        np.where(too_heavy(np.square(standard.values[:cut])), HEAVY, ""),
        (training, outputs[:cut]),
        details={"uncorrected": uncorrected},
        method=(
            f"Sobol' indices were estimated by eFAST (Saltelli, Tarantola and Chan 1999), with {_REPEATS} curves "
            f"of {length:,} points for each input and {fourier.HARMONICS} harmonics. A sparse polynomial chaos "
            f"expansion, fitted to {cut:,} further runs, was a control variate. The 95% intervals come from a "
            "jackknife over the curves, widened by the share of the variance that the expansion misses."
        ),
    )
