"""Indices of sets of inputs, and the largest set that can be fixed."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, qmc
from truths import Counted, assert_holds, gaussian, linear_cost, normal_delta, normal_draws, table, words

import apportion as ap

COV = np.array([[1, 0, 0, 0], [0, 1, 0.9, 0], [0, 0.9, 1, 0], [0, 0, 0, 1]])
SLOPES = np.array([1, 2, 0, 0.1])
MEMBERS = {"panel": [0, 2], "trial": [1, 2], "lone": [1]}
SETS = {name: [f"X{j + 1}" for j in own] for name, own in MEMBERS.items()}
FIRST = {name: 1 - linear_cost(COV, SLOPES, set(range(4)) - set(own)) for name, own in MEMBERS.items()}
TOTAL = {name: linear_cost(COV, SLOPES, own) for name, own in MEMBERS.items()}
SCORES = norm.ppf(qmc.Sobol(2, rng=0).random(1_024)).T


def linear(x):
    return x @ SLOPES


@pytest.mark.parametrize("given", ["stated", "draws", "outputs"])
def test_overlapping_sets_get_their_own_rows(given):
    inputs = gaussian(COV) if given == "stated" else normal_draws(COV, 3_000)
    how = {"outputs": linear(inputs)} if given == "outputs" else {"model": linear}
    result = ap.shapley(inputs, **how, sets=SETS | {"all": "*"}, rng=0)
    assert_holds(result, "first_full", FIRST | {"all": 1}, widest=0.07)
    assert_holds(result, "total_independent", TOTAL | {"all": 1}, widest=0.07)
    assert set(result.influential()) == {"X1", "X2", "X3"}
    assert "Learning panel (X1 and X3) would remove 8" in words(result)


def test_a_finished_study_answers_for_a_new_set_with_no_runs(tmp_path):
    study, model = ap.Study(gaussian(COV), measures="first_full", sets={"old": ["X1", "X4"]}, rng=0), Counted(linear)
    before, runs = study.run(model), len(model.rows)
    study.save(tmp_path / "study.npz")
    loaded = ap.Study.load(tmp_path / "study.npz")
    assert loaded.result() == before
    after = loaded.result(sets=SETS)
    assert after.runs == runs == len(model.rows)
    assert_holds(after, "first_full", FIRST, widest=0.01)
    pd.testing.assert_frame_equal(after.indices, before.indices)


def test_sets_cut_across_groups_and_leave_out_noise():
    rng = np.random.default_rng(0)
    noisy = ap.shapley(
        gaussian(np.eye(3)),
        lambda x: x.sum(axis=1) + rng.standard_normal(len(x)),
        groups={"g": ["X1", "X2"]},
        sets={"s": ["X2", "X3"], "all": "*"},
        budget=8_000,
        rng=0,
    )
    for measure in ("first_full", "total_independent"):
        assert_holds(noisy, measure, {"s": 1 / 2, "all": 3 / 4}, widest=0.15)


def test_delta_of_a_set_that_moves_the_mean():
    result = ap.delta(gaussian(COV), linear, sets=SETS | {"all": "*"}, budget=4_000, resamples=100, rng=0)
    truth = {name: normal_delta(share**0.5 * SCORES[0], (1 - share) ** 0.5) for name, share in FIRST.items()}
    assert_holds(result, "delta", truth | {"all": 1}, widest=0.15)


def test_delta_of_a_set_sees_what_no_member_shows_alone():
    x = normal_draws(np.eye(4), 4_000)
    sets = {"product": ["X1", "X2"], "idle": ["X4", "flag"]}
    result = ap.delta(x.assign(flag=x.index % 2), outputs=np.sign(x.X1 * x.X2) + x.X3 / 2, sets=sets, rng=0)
    assert_holds(result, "delta", {"product": normal_delta(np.array([-1.0, 1.0]), 0.5), "idle": 0}, widest=0.3)
    found = table(result, "delta").set_index("input")
    assert found.estimate["product"] > 0.38 and found.estimate[["X1", "X2", "idle"]].max() < 0.05


def test_sets_survive_saving_and_a_constant_output(tmp_path):
    result = ap.analyze(gaussian(COV), lambda x: {"y": linear(x), "c": 0 * x.X1}, sets=SETS, budget=500, rng=0)
    rows = result.to_frame().query("input == 'trial'")
    assert rows.groupby("output").status.unique().map(list).to_dict() == {"c": ["undefined"], "y": ["ok"]}
    assert set(rows.measure) == {"first_full", "total_independent", "delta"}
    assert "trial" in result.to_xarray().input and result.plot(kind="sets").png()
    result.save(tmp_path)
    assert ap.load(tmp_path) == result


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sets": {"X1": ["X2"]}}, "name of its own"),
        ({"sets": {"s": ["X9"]}}, "X9"),
        ({"sets": {"g": ["X1"]}, "groups": {"g": ["X1", "X2"]}}, "both a set and a group"),
        ({"fixing_loss": 5}, "share of the variance"),
    ],
)
def test_mistakes_are_refused_before_any_run(options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.shapley(gaussian(COV), lambda x: 1 / 0, **options)


def finished(inputs, model, **options):
    study = ap.Study(inputs, measures="first_full", rng=0, **options)
    study.run(model)
    return study


def test_the_largest_fixable_set_grows_with_the_loss():
    study, variance = finished(gaussian(COV), lambda x: {"y": linear(x), "z": x.X4}), SLOPES @ COV @ SLOPES
    for loss, names, truth in ((0.001, {"X3"}, 0), (0.05, {"X3", "X4"}, 0.01), (0.25, {"X1", "X3", "X4"}, 1.01)):
        found = study.fixable(loss, "y")
        assert found.values == pytest.approx(dict.fromkeys(names, 0))
        assert found.loss.low[0] - 1e-4 <= truth / variance <= found.loss.high[0] + 1e-4 <= loss + 1e-4
    assert set(study.fixable(0.05).values) == {"X3"}


def test_an_input_that_another_gives_away_is_not_called_fixable():
    close = normal_draws([[1, 0.995, 0], [0.995, 1, 0], [0, 0, 1]], 2_000)
    result = ap.shapley(close, lambda x: x.X1 + x.X2, fixing_loss=0.05, rng=0)
    assert table(result, "total_independent").high.max() < 0.01
    assert result.details["fixed"].input.tolist() == ["X3"] and "Holding X3 at this value" in words(result)


def test_effects_that_cancel_are_fixed_together_among_many():
    cov, slopes = np.eye(14), np.array([1, -1, 3, 2, *[0.05] * 10])
    cov[0, 1] = cov[1, 0] = 0.99
    found = finished(gaussian(cov), lambda x: x @ slopes).fixable(0.01)
    assert set(found.values) == {f"X{j + 1}" for j in range(14)} - {"X3", "X4"}
    assert found.loss.estimate[0] == pytest.approx(0.045 / 13.045, rel=0.05)


def test_nothing_is_fixable_without_a_variance():
    with pytest.raises(ap.InputError, match="constant"):
        finished(gaussian(COV), lambda x: 0 * x.X1).fixable(0.1)
