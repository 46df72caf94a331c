"""How often the 95% intervals of an event hold the truth. Each case stresses one source of error."""

import numpy as np
import pytest
from event_cases import COV, event_truth, level_of, rugged, score, stochastic
from scipy.signal import lfilter
from truths import gaussian, named, normal_draws, table

import apportion as ap
from apportion.methods.variance.events import estimation

pytestmark = pytest.mark.slow

REPEATS = 20
INPUTS = gaussian(COV)


def chain(seed):
    steps = normal_draws(COV, 8_100, seed).to_numpy()
    return named(lfilter([np.sqrt(1 - 0.6**2)], [1, -0.6], steps, axis=0)[100:])


def noisy_outputs(seed):
    x = normal_draws(COV, 2_500, seed)
    return ap.shapley(x, outputs=stochastic(0.8, REPEATS + seed)(x), above=level_of(0.05), rng=seed)


def of(inputs, model, chance, budget):
    return lambda seed: ap.shapley(inputs(seed), model(seed), above=level_of(chance), budget=budget, rng=seed)


CASES = {
    "sampling": (of(lambda _: INPUTS, lambda _: score, 0.001, 30), event_truth(0.001)),
    "emulator": (
        lambda seed: ap.shapley(INPUTS, rugged(level_of(0.01)), above=0, budget=200, rng=seed),
        event_truth(0.01),
    ),
    "stochastic": (of(lambda _: INPUTS, lambda seed: stochastic(0.8, seed), 0.02, 600), event_truth(0.02, 0.8)),
    "few draws": (of(lambda seed: normal_draws(COV, 4_000, seed), lambda _: score, 0.01, 30), event_truth(0.01)),
    "chain": (of(chain, lambda _: score, 0.05, 30), event_truth(0.05)),
    "noisy outputs": (noisy_outputs, event_truth(0.05, 0.8)),
}


@pytest.mark.parametrize("name", CASES)
def test_intervals_cover(name, monkeypatch):
    monkeypatch.setattr(estimation, "_WORK", 2e8)
    study, truth = CASES[name]
    covered, halves = {}, {}
    for result in map(study, range(REPEATS)):
        for measure in truth.keys() - {"total_full", "first_independent"}:
            found, values = table(result, measure), np.round(truth[measure], 12)
            covered.setdefault(measure, []).extend((found.low <= values) & (values <= found.high))
            halves.setdefault(measure, []).append((found.high - found.low).max() / 2)
    print(name, {key: f"{np.mean(own):.2f} ±{np.nanmean(halves[key]):.2g}" for key, own in sorted(covered.items())})
    assert np.mean(halves["shapley"]) < 0.15
    # Three standard errors below 95%, for 20 independent intervals and for the 80 or so that all of them are worth.
    assert np.mean(covered["probability"]) >= 0.8 and np.concatenate(list(covered.values())).mean() >= 0.88
