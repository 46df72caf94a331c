import numpy as np
import pytest
from moment_independent.delta_cases import assert_near, gaussian_delta, normal

import apportion as ap

COVARIANCE = np.eye(5)
COVARIANCE[0, 3] = COVARIANCE[3, 0] = 0.9
COVARIANCE[1, 2] = COVARIANCE[2, 1] = -0.5
SLOPES = np.array([1, 1, 0.4, 0, 0])
JOINT = ap.Gaussian(mean={f"x{i}": 0 for i in range(1, 6)}, cov=COVARIANCE)


def model(x):
    return x.to_numpy() @ SLOPES


def stage(result, measure):
    return result.to_frame().query("measure == @measure")


def truth(covariance):
    return [gaussian_delta(r) for r in covariance @ SLOPES / np.sqrt(SLOPES @ covariance @ SLOPES)]


@pytest.mark.parametrize("inputs", [JOINT, JOINT.sample(30_000, 0)], ids=["stated", "draws"])
def test_both_stages_and_their_verdicts(inputs):
    result = ap.two_stage_delta(inputs, model, budget=60_000, false_positives=0.01, rng=0)
    assert 59_000 < result.runs <= 60_000
    assert_near(stage(result, "delta_independent"), truth(np.eye(5)), 0.015)
    assert_near(stage(result, "delta"), truth(COVARIANCE), 0.015)
    verdicts = result.details["verdicts"]
    assert verdicts.verdict.tolist() == ["direct", "direct", "direct", "indirect only", "none"]
    assert verdicts.dependence.tolist() == ["raises", "masks", "masks", "", ""]
    assert "x4 acts only through dependence" in str(result)


def test_independent_inputs_are_unchanged_and_the_result_survives_saving(tmp_path):
    result = ap.two_stage_delta(JOINT.independent(), model, budget=20_000, null="noise", rng=0)
    assert result.details["verdicts"].dependence.tolist()[:3] == ["unchanged"] * 3
    noise = result.details["noise"]
    assert noise.measure.tolist() == ["delta_independent", "delta"] and noise.level.max() < 0.03
    result.save(tmp_path)
    assert str(ap.load(tmp_path)) == str(result)


def test_outputs_at_the_draws_save_stage_two():
    x = JOINT.sample(3_000, 0)
    outputs = {"b": x.x2, "a": model(x)}
    result = ap.two_stage_delta(x, lambda x: {"a": model(x), "b": x.x2}, outputs=outputs, rng=0)
    assert result.runs == 3_000 + 16
    assert_near(stage(result, "delta_independent").query("output == 'a'"), truth(np.eye(5)), 0.05)
    with pytest.raises(ap.InputError, match="same names"):
        ap.two_stage_delta(x, model, outputs=outputs)
    with pytest.raises(ap.InputError, match="needs the model"):
        ap.two_stage_delta(x, outputs=outputs)


def test_stage_one_of_chains_that_favour_separate_modes_is_independent():
    x = normal(8_000, 3) + np.outer(np.random.default_rng(1).random(8_000) < np.repeat([0.28, 0.72], 4_000), [6, 6, 0])
    draws = ap.Draws(tuple(x), x.to_numpy(), np.arange(8_000) // 2_000)
    result = ap.two_stage_delta(draws, lambda x: x.x1, rng=0)
    assert stage(result, "delta_independent").estimate.iloc[1] < 0.02 and stage(result, "delta").estimate.iloc[1] > 0.45
    assert any("chains disagree" in note for note in result.notes)


def fragile(x):
    """It fails only where x1 and x4 are further apart than their correlation allows."""
    return (x.x1 + x.x2).where((x.x1 - x.x4).abs() < 2.5)


@pytest.mark.parametrize("failures", ["stop", "drop"])
def test_failures_at_stage_one_are_reported(failures):
    result = ap.two_stage_delta(JOINT, fragile, budget=20_000, failures=failures, false_positives=0.01, rng=0)
    assert result.failed_runs == pytest.approx(9_808 * 0.0771, abs=90)
    assert result.given_success == (failures == "drop")
    assert any("Stage 1" in note and f"{result.failed_runs:,} of 9,808" in note for note in result.notes)
    assert result.details["verdicts"].verdict.iloc[4] == "none"


def test_a_model_may_raise_at_stage_one_only_row_by_row():
    def strict(x):
        if np.any(abs(x["x1"] - x["x4"]) > 2.5):
            raise ValueError("implausible")
        return x["x1"] + x["x2"]

    with pytest.raises(ap.ModelError, match=r"(?s)Stage 1.*return NaN.*implausible"):
        ap.two_stage_delta(JOINT, strict, budget=2_000, rng=0)
    assert ap.two_stage_delta(JOINT, ap.Model(strict, takes="row"), budget=2_000, rng=0).failed_runs > 40


def test_a_failure_at_stage_two_stops_before_stage_one_is_run():
    sizes = []

    def broken(x):
        sizes.append(len(x))
        return x.x1.where(x.x2 < 1)

    with pytest.raises(ap.FailedRunsError, match="`x2` is above"):
        ap.two_stage_delta(JOINT, broken, budget=2_000, rng=0)
    assert 900 < sum(sizes) <= 1_000


def test_a_constant_output_has_no_verdicts():
    result = ap.two_stage_delta(JOINT, lambda x: {"flat": 0 * x.x1, "y": model(x)}, budget=2_000, rng=0)
    assert set(result.details["verdicts"].output) == {"y"}
    assert "undefined" in str(result)
