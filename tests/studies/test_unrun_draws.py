"""Where a budget leaves most draws unrun, a surrogate stands in for them. The result must allow for that."""

import numpy as np
import pandas as pd
import pytest

import apportion as ap
from apportion.methods.variance.summary import _doubt

DRAWS = pd.DataFrame(np.random.default_rng(0).standard_normal((3_000, 2)), columns=["a", "b"])


def test_first_order_indices_count_the_noise_of_every_unrun_draw():
    rng = np.random.default_rng(1)
    result = ap.sobol(DRAWS, lambda x: x["a"] + 2 * rng.standard_normal(len(x)), budget=1_000, rng=0)
    found = result.to_frame().set_index(["input", "measure"]).loc["a", "first_full"]
    assert found["low"] < 1 / 5 < found["high"] < 0.35


@pytest.mark.parametrize("slope", [0, 1])
def test_an_emulators_own_rows_do_not_count_as_a_search_for_rare_events(slope):
    result = ap.shapley(DRAWS, lambda x: slope * x["a"], budget=32, fewest_rounds=True, rng=0)
    assert [note for note in result.notes if "rarer" in note] == [
        "An event rarer than about 1 in 10 may have been missed."
    ]


def test_a_budget_of_one_round_still_finds_that_a_model_is_stochastic():
    rng = np.random.default_rng(0)
    result = ap.shapley(DRAWS, lambda x: x["a"] + rng.standard_normal(len(x)), budget=40, fewest_rounds=True, rng=0)
    found = result.to_frame().set_index("measure").loc["unexplained"]
    assert result.runs == 40 and result.details["runs"].duplicated(["a", "b"]).sum() == 2
    assert found["low"] < 1 / 2 < found["high"] and found["estimate"] > 0.2


def test_a_wide_interval_that_more_runs_would_narrow_is_not_blamed_on_the_draws():
    rng = np.random.default_rng(0)
    study = ap.Study(DRAWS, budget=600, rng=0)
    study.run(lambda x: x["a"] + rng.standard_normal(len(x)))
    assert _doubt(study._estimate(), 0) == "Raise the budget."
