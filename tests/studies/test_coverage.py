"""How often the 95% intervals hold the truth, over many independent sets of draws."""

import numpy as np
import pytest
from posteriors import HIERARCHICAL
from scipy.signal import lfilter
from truths import gaussian, linear_truth, named, normal_draws, table, total

import apportion as ap

pytestmark = pytest.mark.slow

REPEATS = 100
FITS, TRUTH_ERROR = 6, 0.003  # each hierarchical fit has about ten shares that matter
COV, SLOPES = np.array([[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]]), np.array([1.0, -0.4, 0.6])
LINEAR = linear_truth(COV, SLOPES)
LINEAR |= {"total_full": LINEAR["first_full"], "first_independent": LINEAR["total_independent"]}
# X1 is standard normal, X2 = X1^2 + Z, and Y = X1: X2 tells only its size, and so nothing of its mean.
CURVED = {"shapley": [1, 0], "first_full": [1, 0], "total_independent": [1, 0]}
# Y = |X1| X2 + X3 for independent normals has variance 2, of which X2 alone explains 2 / pi.
KINKED = {
    "shapley": [1 / 4 - 1 / (2 * np.pi), 1 / 4 + 1 / (2 * np.pi), 1 / 2],
    "first_full": [0, 1 / np.pi, 1 / 2],
    "total_independent": [1 / 2 - 1 / np.pi, 1 / 2, 1 / 2],
}


def linear(x):
    return x @ SLOPES


def kinked(x):
    return x.X1.abs() * x.X2 + x.X3


def autocorrelated(seed):
    steps = normal_draws(COV, 8_500, seed).to_numpy()
    return named(lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], steps, axis=0)[500:])


def metropolis(seed):
    rng, precision = np.random.default_rng(seed), np.linalg.inv(COV)
    rows = [normal_draws(COV, 1, seed + REPEATS).to_numpy()[0]]
    for step, luck in zip(rng.normal(0, 0.8, (12_000, 3)), np.log(rng.random(12_000)), strict=True):
        here, there = rows[-1], rows[-1] + step
        rows.append(there if 2 * luck < here @ precision @ here - there @ precision @ there else here)
    return named(np.array(rows))


def curved(seed):
    x, z = np.random.default_rng(seed).normal(size=(2, 3_000))
    return named(np.c_[x, x**2 + z])


def given_data(seed):
    x = normal_draws(np.eye(3), 3_000, seed)
    return ap.shapley(x, outputs=kinked(x), rng=seed)


def heavy_tailed(seed):
    rng = np.random.default_rng(seed)
    return named(np.c_[rng.standard_t(3, 8_000) / np.sqrt(3), rng.normal(size=(8_000, 2))])


THIRDS = {measure: [1 / 3] * 3 for measure in KINKED}
CASES = {
    "a t3 input": (lambda seed: ap.shapley(heavy_tailed(seed), total, rng=seed), THIRDS),
    "independent draws": (lambda seed: ap.analyze(normal_draws(COV, 1_000, seed), linear, rng=seed), LINEAR),
    "autocorrelated chain": (lambda seed: ap.analyze(autocorrelated(seed), linear, rng=seed), LINEAR),
    "Metropolis chain": (lambda seed: ap.analyze(metropolis(seed), linear, rng=seed), LINEAR),
    "curved ridge": (lambda seed: ap.shapley(curved(seed), lambda x: x.X1, rng=seed), CURVED),
    "given data": (given_data, KINKED),
    "stated, 600 runs": (lambda seed: ap.shapley(gaussian(np.eye(3)), kinked, budget=600, rng=seed), KINKED),
}


@pytest.mark.parametrize("case", CASES)
def test_every_measure_is_covered_nine_times_in_ten(case):
    study, truth = CASES[case]
    results = [study(seed) for seed in range(REPEATS)]
    for measure, values in truth.items():
        low, high = np.array([table(result, measure)[["low", "high"]] for result in results]).T.swapaxes(1, 2)
        covered = ((low <= values) & (values <= high)).mean()
        print(f"{case}, {measure}: {covered:.1%} covered, mean half-width {np.nanmean(high - low) / 2:.3f}")
        assert covered >= 0.9
        assert np.nanmean(high - low) / 2 < 0.1


@pytest.mark.parametrize("case", HIERARCHICAL)
def test_the_shares_that_matter_in_a_hierarchical_fit_are_covered_nine_times_in_ten(case):
    posterior = HIERARCHICAL[case]()
    truth = posterior.truth.unstack().loc[lambda share: share > 0.03]
    results = (ap.shapley(posterior.draws(4_000, seed), posterior.model, rng=seed) for seed in range(FITS))
    found = [result.to_frame().set_index(["measure", "input"]).loc[truth.index] for result in results]
    estimate, low, high = np.array([own[["estimate", "low", "high"]] for own in found], float).transpose(2, 0, 1)
    covered = ((low - TRUTH_ERROR <= truth.to_numpy()) & (truth.to_numpy() <= high + TRUTH_ERROR)).mean()
    worst, widest = np.abs(estimate - truth.to_numpy()).max(axis=1).mean(), (high - low).max(axis=1).mean() / 2
    print(f"{case}: {covered:.1%} of {low.size} covered, worst error {worst:.3f}, widest half-width {widest:.3f}")
    assert covered >= 0.9
    assert widest < 0.1
