"""The Gaussian process's arithmetic, against finite differences, simulation and refits; and the chooser."""

from dataclasses import dataclass

import numpy as np
import pytest

from apportion.draws.sample import Sample
from apportion.surrogates.gaussian_process import fit_process
from apportion.surrogates.kernel import SCALARS, Inputs, Kernel, misfit
from apportion.surrogates.sequential_design import first_runs, next_runs
from apportion.surrogates.surrogate import choose_surrogate


def random_kernel(rng, rows):
    base = rng.standard_normal((3, rows))
    return 0.5 * rng.standard_normal(12 + SCALARS) - 0.5, Inputs.of(base, np.tanh(base))


def fitted(function, rows, rng):
    values = function(rows)[:, None]
    mean, sd = values.mean(), values.std()
    population = rng.random((500, rows.shape[1]))
    return (
        fit_process(rows, (values - mean) / sd, rng, variation=np.array([sd / mean]), population=population),
        mean,
        sd,
    )


@pytest.mark.parametrize("seed", range(3))
def test_gradient_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    vector, inputs = random_kernel(rng, 20)
    data = inputs, rng.random((20, 2)), np.array([0.5, 2]), rng.random(20) < 0.8
    steps = 1e-5 * np.eye(len(vector))
    slopes = [(misfit(vector + step, *data)[0] - misfit(vector - step, *data)[0]) / 2e-5 for step in steps]
    assert misfit(vector, *data)[1] == pytest.approx(slopes, abs=1e-5)


def test_prior_draws_have_the_kernels_covariance():
    rng = np.random.default_rng(0)
    vector, inputs = random_kernel(rng, 6)
    vector[6:9] = vector[-4:-2] = -10  # no trend, so that the stationary part shows
    kernel = Kernel.of(vector)
    values = np.hstack([kernel.prior_draws(100, rng)(inputs) for _ in range(200)])
    covariance = kernel(inputs, inputs)
    assert np.var(values[1:] - values[0], axis=1) == pytest.approx(2 * (covariance[0, 0] - covariance[0, 1:]), rel=0.06)


def test_draws_pass_through_the_runs_and_spread_as_predicted():
    rng = np.random.default_rng(0)
    rows, others = rng.random((25, 2)), rng.random((200, 2))
    process, _, _ = fitted(lambda x: 3 + np.sin(7 * x[:, 0]) * x[:, 1], rows, rng)
    draws = process.draws(240, rng)
    between = draws(others).std(axis=1).mean()
    assert draws(rows).std(axis=1).max() < between / 5
    assert between == pytest.approx(process.predictive(others, rng.standard_normal(400)).std(axis=1).mean(), rel=0.25)


def test_a_floor_is_learned_with_its_kink():
    def floored(x):
        return np.maximum(x[:, 0] + x[:, 1] ** 2 - 0.7, 0)

    rng = np.random.default_rng(0)
    (process, mean, sd), others = fitted(floored, rng.random((40, 2)), rng), rng.random((500, 2))
    assert np.abs(mean + sd * process(others)[:, 0] - floored(others)).max() < 0.02


def test_runs_are_chosen_where_there_are_none():
    rng = np.random.default_rng(0)
    candidates, made = rng.random((300, 2)), rng.random((20, 2)) * [0.4, 1]
    process, _, _ = fitted(lambda x: 3 + np.sin(6 * x).prod(axis=1), made, rng)
    for picks in (first_runs(candidates, made, 3), next_runs(process, candidates, 3)):
        assert len(set(picks)) == 3
        assert (candidates[picks, 0] > 0.45).all()


@dataclass
class Constant:
    value: float
    errors: np.ndarray
    work: int = 1

    def __call__(self, rows):
        return np.full((*rows.shape[:-1], len(self.errors)), self.value)


def test_a_later_surrogate_takes_the_outputs_whose_error_it_halves():
    sample = Sample.independent(np.zeros((4, 1)), 1).with_values(np.zeros((4, 2)))
    errors = [[0.01, 1], [0.008, 0.01], [0, 0]]
    fitters = [lambda *_, k=k: Constant(k, np.array(errors[k])) for k in range(3)]
    chosen = choose_surrogate(fitters, sample, sample, 0.01, np.random.default_rng(0))
    assert chosen(sample.rows)[0].tolist() == [0, 1]
    assert chosen.errors.tolist() == [0.01, 0.01]
