import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from truths import (
    CANCELLING,
    CANCELLING_TRUTH,
    assert_agrees,
    assert_covers,
    named,
    normal_draws,
    table,
    total,
    uniform_draws,
    words,
)

import apportion as ap


def test_existing_runs_alone():
    draws = normal_draws(CANCELLING, 4_000)
    result = ap.analyze(draws, outputs=total(draws), rng=0)
    assert result.runs == 0
    assert_agrees(result, CANCELLING_TRUTH, widest=0.04)


def test_inputs_and_outputs_learned_together():
    draws = normal_draws(CANCELLING, 4_000)
    assert_agrees(ap.shapley(draws, outputs=total(draws), surrogate="joint", rng=0), CANCELLING_TRUTH, widest=0.04)


def test_outputs_follow_rows_whose_chains_are_interleaved():
    draws = normal_draws(CANCELLING, 2_000)
    labelled = draws.assign(chain=np.arange(2_000) % 4, draw=np.arange(2_000) // 4)
    assert_agrees(ap.shapley(labelled, outputs=total(draws).to_numpy(), rng=0), CANCELLING_TRUTH, widest=0.06)


def test_noise_is_reported_and_given_to_no_input():
    draws = uniform_draws(3, 10_000)
    outputs = 2 * draws.X1 + draws.X2 + np.random.default_rng(1).normal(0, np.sqrt(5 / 12), len(draws))
    shares = [0.4, 0.1, 0]
    truth = {"shapley": shares, "first_full": shares, "total_independent": shares, "unexplained": [0.5]}
    result = ap.shapley(draws, outputs=outputs, rng=0)
    assert_agrees(result, truth, widest=0.07)
    assert table(result, "shapley").estimate.iloc[2] < 0.01


def test_a_column_left_out_among_many_is_unexplained():
    draws = normal_draws(np.eye(11), 10_000)
    result = ap.shapley(draws.drop(columns="X11"), outputs=2 * draws.X1 + draws.X2 + draws.X11, rng=0)
    assert_agrees(result, {"first_full": np.r_[4, 1, np.zeros(8)] / 6, "unexplained": [1 / 6]}, widest=0.2)
    assert table(result, "unexplained").estimate.item() == pytest.approx(1 / 6, abs=0.03)


def test_a_surrogate_that_predicts_poorly_gives_no_confident_ranking():
    draws = uniform_draws(8, 1_000)
    result = ap.shapley(draws, outputs=0.5 * draws.X1 + np.sin(60 * draws.X2 * draws.X3 + 40 * draws.X4), rng=0)
    shapley = table(result, "shapley").set_index("input")
    # X2, X3 and X4 share 96%. Saying nothing, or calling it unexplained with room for doubt, is honest.
    assert not (shapley.high[["X2", "X3", "X4"]] < 0.25).any(), words(result)


@pytest.mark.parametrize("labels", [["a", "b", "c"], ["z", "<b>", "=A1"]])
def test_a_categorical_input_whatever_its_labels(labels):
    rng = np.random.default_rng(0)
    draws = pd.DataFrame({"C": rng.choice(labels, 4_000), "U": rng.random(4_000)})
    result = ap.analyze(draws, lambda x: x.U + (labels[1] == x.C), rng=0)
    shares = [8 / 11, 3 / 11]
    assert_agrees(result, {"shapley": shares, "first_full": shares, "total_independent": shares}, widest=0.03)
    assert table(result, "total_full").empty


def test_a_categorical_input_that_another_depends_on():
    rng = np.random.default_rng(0)
    effects = rng.normal(size=12)
    site = rng.integers(12, size=6_000)
    draws = pd.DataFrame({"site": [f"s{k}" for k in site], "level": effects[site] + 0.7 * rng.normal(size=6_000)})
    share = effects.var() / (effects.var() + 0.49)
    result = ap.shapley(draws, lambda x: x.level, rng=0)
    assert_agrees(result, {"first_full": [share, 1], "shapley": [share / 2, 1 - share / 2]}, widest=0.04)


def test_an_integer_input_stays_whole():
    rng = np.random.default_rng(0)
    rate = rng.gamma(4, 1, 6_000)
    draws = pd.DataFrame({"rate": rate, "count": rng.poisson(rate)})

    def model(x):
        assert (x["count"] == x["count"].round()).all()
        return x["count"] + 0.05 * np.sin(1e4 * x.rate)

    assert_agrees(
        ap.shapley(draws, model, rng=0), {"first_full": [0.5, 1 - 0.05**2 / 16], "shapley": [0.25, 0.75]}, widest=0.04
    )


def test_a_dict_of_labelled_outputs_is_matched_to_its_draws():
    x = normal_draws(CANCELLING, 1_000).set_axis(range(5_000, 6_000))
    labelled = ap.shapley(x, outputs={"y": total(x)[::-1]}, rng=0)
    assert labelled == ap.shapley(x, outputs=total(x).to_numpy(), rng=0)


def test_outputs_can_be_named_among_the_columns():
    x = normal_draws(CANCELLING, 1_000)
    by_name, apart = ap.shapley(x.assign(y=total(x)), outputs="y", rng=0), ap.shapley(x, outputs=total(x), rng=0)
    assert by_name.to_frame().equals(apart.to_frame())
    assert "both an output and an input" in words(ap.shapley(x.assign(y=total(x)), outputs=total(x), rng=0))


def test_a_fine_pattern_along_one_input_is_not_taken_for_noise():
    rng = np.random.default_rng(0)
    x = named(np.c_[rng.uniform(0, 10, 4_000), rng.integers(100, size=4_000), rng.normal(size=4_000)])
    effects = rng.normal(size=100)
    parts = np.array([0.5, effects.var(), 0.09])
    y = np.sin(2 * np.pi * x.X1) + effects[x.X2.astype(int)] + 0.3 * x.X3
    assert_agrees(ap.shapley(x, outputs=y, rng=0), {"first_full": parts / parts.sum()}, widest=0.12)


def indicator_cost(share, level):
    """c(J) / V for a standard normal above `level`, when the inputs J hold `share` of its variance."""
    chance = stats.norm.sf(level)
    return 2 * special.owens_t(level, np.sqrt(share / (2 - share))) / (chance * (1 - chance))


def test_a_sharp_edge_that_is_not_yet_learned_is_not_taken_for_noise():
    x, shares, level = normal_draws(np.eye(5), 4_000), np.array([0.8, 0.1, 0.07, 0.03, 0]), stats.norm.isf(0.05)
    result = ap.shapley(x, outputs=x @ np.sqrt(shares) > level, rng=0)
    assert_covers(result, {"total_independent": indicator_cost(shares, level)})
    assert list(result.outputs.status) == ["ok"]
    assert not (table(result, "unexplained").low > 0).any()


def test_a_fine_pattern_in_two_inputs_is_not_taken_for_noise():
    x = normal_draws(np.eye(3), 3_000)
    result = ap.shapley(x, outputs=2 * np.sin(12 * x.X1) * np.sin(12 * x.X2) + x.X3, rng=0)
    assert_covers(result, {"total_independent": [0.5] * 3, "shapley": [0.25, 0.25, 0.5]})
    assert_agrees(result, {"first_full": [0, 0, 0.5]}, widest=0.04)
    assert table(result, "unexplained").empty


def test_outputs_in_another_order_are_withheld():
    x = normal_draws(CANCELLING, 1_000)
    y = total(x).to_numpy()
    result = ap.shapley(x, outputs={"sorted": np.sort(y), "aligned": y}, rng=0)
    assert list(result.outputs.status) == ["withheld", "ok"]
    assert "not in the order of the draws" in result.outputs.reason[0]
    assert table(result, "first_full", "sorted").estimate.isna().all()
