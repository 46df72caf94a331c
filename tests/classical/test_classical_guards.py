"""What every classical method shares: budgets, refusals, awkward outputs, seeds and saving."""

import numpy as np
import pytest
from classical.classical_cases import linear, uniforms
from truths import CANCELLING, Counted, gaussian, normal_draws, table, total

import apportion as ap

INDEPENDENT = [ap.two_matrix, ap.efast, ap.pce, ap.morris, ap.dgsm]
every = pytest.mark.parametrize("method", [*INDEPENDENT, ap.prcc])
assuming = pytest.mark.parametrize("method", INDEPENDENT)


@every
def test_the_budget_is_nearly_spent_and_never_passed(method):
    model = Counted(linear)
    result = method(uniforms(3), model, budget=2_345, rng=0)
    assert 0.9 * 2_345 < len(model.rows) == result.runs <= 2_345


@every
def test_a_small_budget_is_kept_or_refused_before_any_run(method):
    for budget in (5, 35, 36, 45, 150, 170, 300, 1_310, 1_330):
        model = Counted(linear)
        try:
            method(uniforms(3), model, budget=budget, rng=0)
        except ap.InputError as error:
            assert "budget" in str(error) and not model.batches
        else:
            assert 5 < len(model.rows) <= budget


@assuming
def test_dependent_inputs_are_refused_until_made_independent(method):
    with pytest.raises(ap.InputError, match=r"X1.*X2.* are dependent.*joint\.independent\(\)"):
        method(gaussian(CANCELLING), total)
    with pytest.raises(ap.InputError, match=r"fit\(draws\)\.independent\(\)"):
        method(normal_draws(CANCELLING, 200), total)
    assert method(gaussian(CANCELLING).independent(), total, rng=0).outputs.status[0] == "ok"


def test_the_marginals_of_draws_can_be_used_and_are_said_to_be_taken_as_exact():
    result = ap.pce(ap.fit(normal_draws(CANCELLING, 4_000), "gaussian-copula", rng=0).independent(), total, rng=0)
    assert table(result, "first").estimate.tolist() == pytest.approx([1 / 3] * 3, abs=0.02)
    assert "taken as exact" in result.notes[-1]


@assuming
def test_failed_runs_stop_the_study_and_are_located(method):
    with pytest.raises(ap.FailedRunsError, match="`X1` is above"):
        method(uniforms(3), lambda x: linear(x).where(x["X1"] < 0.5), rng=0)


@every
def test_constant_tiny_and_huge_outputs_are_each_treated_alone(method, tmp_path):
    def model(x):
        return {"flat": 0 * x["X1"] + 192.53, "tiny": 1e-12 * linear(x), "far": 1e6 + linear(x), "last": x["X3"]}

    result = method(uniforms(3), model, rng=0)
    assert result.outputs.status.tolist() == ["undefined", "ok", "ok", "ok"]
    frame = result.to_frame()
    flat, tiny, far, last = frame[frame.measure == frame.measure[0]].estimate.to_numpy().reshape(4, 3)
    assert np.isnan(flat).all() and last.argmax() == 2
    assert tiny / tiny[0] == pytest.approx(far / far[0], abs=1e-4)
    result.save(tmp_path)
    assert ap.load(tmp_path) == result


@every
def test_one_constant_output_is_undefined(method):
    assert method(uniforms(2), lambda x: 0 * x["X1"], rng=0).outputs.status[0] == "undefined"


@pytest.mark.parametrize("method", [ap.two_matrix, ap.efast, ap.pce])
def test_many_outputs_share_a_surrogate(method):
    angles = np.linspace(0, 1.5, 40)
    result = method(uniforms(2), lambda x: x.to_numpy() @ [np.cos(angles), np.sin(angles)], rng=0)
    assert table(result, "total").estimate[::2].tolist() == pytest.approx(np.cos(angles) ** 2, abs=1e-6)


@every
def test_the_seed_alone_decides_the_numbers(method):
    def model(x):
        return np.exp(x["X1"] * x["X2"]) + x["X3"]

    result = method(uniforms(3), model, rng=0)
    assert method(uniforms(3), ap.Model(model, batch_size=77), rng=0) == result
    assert not method(uniforms(3), model, rng=1).indices.equals(result.indices)


def test_a_design_too_large_to_hold_is_refused_at_once():
    with pytest.raises(ap.InputError, match="`base` can be at most"):
        ap.two_matrix(uniforms(3), linear, base=10**9)
