"""Indices that rest on an emulator: small budgets, and runs that were already made."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from truths import Counted, assert_covers, gaussian, half_width, linear_truth, normal_draws, table, words

import apportion as ap

COV = np.array([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]])
JOINT, TRUTH = gaussian(COV), linear_truth(COV, [1, 2, 1])
UNIT = ap.Copula({name: stats.uniform() for name in ("X1", "X2", "X3")})


def linear(x):
    return x["X1"] + 2 * x["X2"] + x["X3"]


def curved(x):
    return np.sin(2 * np.pi * x["X1"]) + 4 * (x["X2"] - 0.5) * (x["X3"] - 0.5)


# Var sin = 1/2, and the product has a variance of 16/144.
CURVED = {
    "shapley": [9 / 11, 1 / 11, 1 / 11],
    "first_full": [9 / 11, 0, 0],
    "total_independent": [9 / 11, 2 / 11, 2 / 11],
}


@pytest.fixture(scope="module")
def forty():
    model = Counted(curved)
    return ap.shapley(UNIT, model, budget=40, rng=0), model


def test_forty_runs_give_narrow_intervals_that_cover(forty):
    result, model = forty
    assert result.runs == len(model.rows) == 40
    assert_covers(result, CURVED, slack=0.0005)
    assert half_width(result) < 0.02
    assert "rest on an emulator" in words(result)
    assert "Gaussian-process" in result.method


def test_emulator_predicts_new_rows_and_knows_its_error(forty):
    x = UNIT.sample(500, rng=1)
    found, truth = forty[0].emulator.predict(x), curved(x).to_numpy()
    assert np.sqrt(np.mean((found["estimate"] - truth) ** 2)) < 0.05 * truth.std()
    assert ((found["low"] <= truth) & (truth <= found["high"])).mean() > 0.85
    assert found["sd"].mean() < 0.1 * truth.std()
    assert np.array_equal(pickle.loads(pickle.dumps(forty[0])).emulator(x)["y"], found["estimate"])


def test_saved_result_keeps_the_runs_and_the_held_out_predictions(forty, tmp_path):
    forty[0].save(tmp_path)
    loaded = ap.load(tmp_path)
    assert loaded == forty[0]
    assert "Held-out predictions" in (tmp_path / "report.html").read_text(encoding="utf-8")
    runs, x = loaded.details["runs"], UNIT.sample(20, rng=0)
    assert np.allclose(runs["y"], curved(runs))
    assert np.allclose(ap.emulate(UNIT, runs, rng=0)(x)["y"], curved(x), atol=0.2)


def test_the_least_budget_serves_analyze():
    result = ap.analyze(JOINT, linear, budget=10, rng=0)
    assert_covers(result, TRUTH, slack=0.001)
    assert table(result, "delta").set_index("input")["estimate"].idxmax() == "X2"


def rounds(study, model=linear):
    sizes = []
    while (rows := study.plan()) is not None:
        sizes.append(len(rows))
        study.tell(model(rows))
    return sizes


@pytest.mark.parametrize(
    ("options", "most", "least"), [({}, 4, 8), ({"round_size": 20}, 2, 20), ({"fewest_rounds": True}, 1, 50)]
)
def test_rounds_are_few_and_full(options, most, least):
    sizes = rounds(ap.Study(JOINT, budget=60, rng=0, **options))
    assert sum(sizes) <= 60
    planned = [size for size in sizes if size > 2]  # the rest check the model
    assert len(planned) == most
    assert min(planned) >= least


def test_a_poor_emulator_gives_no_confident_ranking():
    result = ap.shapley(UNIT, lambda x: np.sin(40 * x["X1"] * x["X2"]) + 0.2 * x["X3"], budget=20, rng=0)
    found = result.to_frame(withheld=True).query("measure == 'shapley'")
    assert found["low"].max() < found["high"].min()
    assert result.outputs["emulator_error"].item() > 0.5


def test_noise_is_credited_to_no_input():
    rng = np.random.default_rng(0)
    result = ap.shapley(JOINT, lambda x: linear(x) + rng.normal(0, np.sqrt(8.4 / 3), len(x)), budget=100, rng=0)
    assert_covers(result, {name: 0.75 * np.array(values) for name, values in TRUTH.items()})
    noise = result.to_frame().query("measure == 'unexplained'").iloc[0]
    assert 0.08 < noise["low"] < 0.25 < noise["high"] < 0.5


def test_categories_a_fixed_input_and_a_constant_output():
    joint = ap.Copula({"X1": stats.norm(), "kind": ap.Categorical(dict.fromkeys("abcd", 0.25)), "fixed": 3.0})
    shifts = {"a": 1, "b": -1, "c": 1, "d": -1}
    result = ap.shapley(
        joint, lambda x: {"y": x["X1"] + x["kind"].map(shifts).astype(float), "c": 0 * x["X1"]}, budget=24, rng=0
    )
    assert table(result, "shapley", "y")["estimate"].tolist() == pytest.approx([0.5, 0.5, 0], abs=0.01)
    assert result.outputs["status"].tolist() == ["ok", "undefined"]


def test_no_output_varies():
    result = ap.analyze(JOINT, lambda x: 0 * x["X1"] + 2, budget=20, rng=0)
    assert result.outputs[["status", "mean"]].to_numpy().tolist() == [["undefined", 2]]


def test_a_series_shares_its_kernels():
    weights, x = np.linspace(0, 2, 8), JOINT.sample(25, rng=0)
    result = ap.shapley(JOINT, runs=x, outputs=np.outer(x["X1"], weights) + x[["X3"]].to_numpy(), rng=0)
    found = result.to_frame().query("measure == 'shapley' and input == 'X3'")
    assert found["estimate"].to_numpy() == pytest.approx(1 / (1 + weights**2), abs=0.005)


def test_given_runs_need_not_follow_the_inputs():
    x = gaussian(2 * np.eye(3)).sample(25, rng=0)
    clean = ap.shapley(JOINT, runs=x, outputs=linear(x), rng=0)
    assert_covers(clean, TRUTH, slack=0.0005)
    assert half_width(clean) < 0.005
    assert clean.runs == 0
    # Twice the same run, a failed one, and columns that are neither inputs nor outputs.
    messy = pd.concat([x.assign(y=linear(x)), x[:2].assign(y=linear(x[:2])), x[:1] + 1]).assign(
        run_id=range(28), version=7
    )
    with pytest.raises(ap.FailedRunsError, match=r"1 of 28 runs.*stand in"):
        ap.shapley(JOINT, runs=messy, outputs="y")
    result = ap.shapley(JOINT, runs=messy, outputs="y", failures="drop", rng=0)
    assert result.to_frame().equals(clean.to_frame())
    assert "counted once" in words(result)
    assert len(result.details["runs"]) == 28


def test_runs_that_leave_a_gap_widen_the_intervals_and_say_where():
    x = UNIT.sample(40, rng=0).assign(X1=lambda x: 0.6 * x["X1"])
    result = ap.shapley(UNIT, runs=x, outputs=x["X1"] + x["X2"], rng=0)
    assert "`X1` above 0.5" in words(result)
    assert result.to_frame(withheld=True).query("measure == 'shapley'").eval("high - low").min() > 0.3


def test_runs_on_a_ridge_do_not_cover_independent_inputs():
    x = gaussian([[1, 0.999, 0], [0.999, 1, 0], [0, 0, 1]]).sample(40, rng=0)
    result = ap.shapley(gaussian(np.eye(3)), runs=x, outputs=linear(x), rng=0)
    assert "off the ridge" in words(result)


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda x: x.drop(columns="X2"), {}, "no columns named `X2`"),
        (lambda x: x.assign(X2=1.0), {}, "never vary.*X2"),
        (lambda x: x.assign(X2="a"), {}, "numbers in `X2`"),
        (lambda x: x.assign(X2=x["X2"].mask(x.index == 3)), {}, "no number for `X2` in row 3"),
        (lambda x: pd.concat([x[:5]] * 4), {}, "5 distinct runs.*at least 10"),
        (lambda x: x.drop(columns="y"), {}, "no outputs"),
        (lambda x: x.drop(columns="y"), {"outputs": np.zeros(3)}, "3 rows, and there are 20 runs"),
        (lambda x: x, {"model": linear}, "give a `budget`"),
        (lambda x: x[:4], {"model": linear, "budget": 3}, "4 given runs. The least that would do is 6"),
    ],
)
def test_bad_runs_are_refused(spoil, options, message):
    x = JOINT.sample(20, rng=0)
    with pytest.raises(ap.InputError, match=message):
        ap.shapley(JOINT, runs=spoil(x.assign(y=linear(x))), **options)


@pytest.mark.parametrize("budget", [20, 200])
def test_added_runs_repeat_no_given_draw(budget):
    draws, model = normal_draws(COV, 600), Counted(linear)
    given = draws[::2]
    result = ap.shapley(draws, model, runs=given, outputs=linear(given), budget=budget, rng=0)
    assert 0 < len(model.rows) == result.runs <= budget
    assert not np.isin(model.rows["X1"], given["X1"]).any()
    assert np.isin(model.rows["X1"], draws["X1"]).all()
    assert_covers(result, TRUTH)
    assert "300 given runs and" in result.method


def test_a_saved_study_goes_on_and_passes_to_held_out_runs(tmp_path):
    whole, study = (
        ap.Study(JOINT, measures="shapley", budget=30, rng=0),
        ap.Study(JOINT, measures="shapley", budget=30, rng=0),
    )
    rounds(whole)
    while (rows := study.plan()) is not None:
        study.save(tmp_path / "study.npz")
        study = ap.Study.load(tmp_path / "study.npz")
        study.tell(linear(rows))
    assert study.result() == whole.result()
    study.extend(2_000)
    result = study.run(linear)
    assert result.emulator is None
    assert_covers(result, {"shapley": TRUTH["shapley"]})


def test_design_and_collect_choose_runs_in_turn(tmp_path):
    standing, sizes = ap.design(JOINT, tmp_path, budget=30, measures="shapley", rng=0), []
    while standing.result is None:
        sizes.append(len(standing.runs))
        standing = ap.collect(tmp_path, standing.runs[["run_id"]].assign(y=linear(standing.runs)))
    assert sum(size >= 8 for size in sizes) == 2
    assert sum(sizes) == 30
    assert_covers(standing.result, {"shapley": TRUTH["shapley"]}, slack=0.001)


def test_intervals_do_not_leap_where_held_out_runs_begin():
    below, above = (
        ap.shapley(UNIT, curved, budget=budget, sets={"pair": ["X2", "X3"]}, rng=0) for budget in (129, 140)
    )
    assert below.emulator is not None
    assert "averaged in" in above.method
    assert half_width(above) < max(2 * half_width(below), 0.001)
    assert_covers(above, {"shapley": CURVED["shapley"]}, slack=0.0005)
    pair = table(above, "first_full").set_index("input").loc["pair"]
    assert pair["estimate"] == pytest.approx(2 / 11, abs=0.003)


@pytest.mark.parametrize("inputs", [JOINT, normal_draws(COV, 2_000)], ids=["stated", "draws"])
def test_a_costly_emulator_is_integrated_through_a_regression(inputs, monkeypatch):
    monkeypatch.setattr("apportion.methods.variance.emulation._WORTH_DISTILLING", 0)
    x = gaussian(2 * np.eye(3)).sample(20, rng=0)
    result = ap.shapley(inputs, runs=x, outputs=linear(x), rng=0)
    assert_covers(result, TRUTH, slack=0.001)
    assert half_width(result) < (0.002 if inputs is JOINT else 0.04)


def test_a_factorial_design_is_informative():
    x = pd.MultiIndex.from_product([[0, 0.5, 1]] * 3, names=UNIT.names).to_frame(index=False)
    result = ap.shapley(UNIT, runs=x, outputs=linear(x), rng=0)
    assert "`X1` from" in words(result)
    assert_covers(result, {"shapley": [1 / 6, 4 / 6, 1 / 6]})
    assert 0.03 < half_width(result) < 0.1


def test_few_possible_rows_are_each_run_once():
    joint, model = ap.Copula(dict.fromkeys("ab", stats.bernoulli(0.5))), Counted(lambda x: x["a"] * (1 + x["b"]))
    result = ap.shapley(joint, model, budget=30, rng=0)
    assert len(model.rows) <= 4 + 2
    assert_covers(result, {"first_full": [9 / 11, 1 / 11]}, slack=0.001)
    assert half_width(result) < 0.05


def test_an_output_of_two_values_keeps_its_mean_and_its_shares():
    inputs = ap.Gaussian(dict.fromkeys("abc", 0.0), np.eye(3))
    result = ap.shapley(inputs, lambda x: (x["a"] + x["c"] > 0) * 1.0, budget=100, rng=2)
    found = result.to_frame().query("measure == 'shapley'")
    assert ((found["low"] - 0.002 <= [0.5, 0, 0.5]) & (found["high"] >= [0.5, 0, 0.5])).all()
    assert result.outputs["mean"].item() == pytest.approx(0.5, abs=0.1)  # two standard errors of 100 random runs
