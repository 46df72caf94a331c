"""Where a budget leaves most draws unrun, a surrogate stands in for them. The result must allow for that."""

import numpy as np
import pandas as pd
import pytest

import apportion as ap

DRAWS = pd.DataFrame(np.random.default_rng(0).standard_normal((3_000, 2)), columns=["a", "b"])


def test_first_order_indices_count_the_noise_of_every_unrun_draw():
    rng = np.random.default_rng(1)
    result = ap.sobol(DRAWS, lambda x: x["a"] + 2 * rng.standard_normal(len(x)), budget=1_000, rng=0)
    found = result.to_frame().set_index(["input", "measure"]).loc["a", "first_full"]
    assert found["low"] < 1 / 5 < found["high"] < 0.35


@pytest.mark.parametrize("slope", [0, 1])
def test_an_emulators_own_rows_do_not_count_as_a_search_for_rare_events(slope):
    result = ap.shapley(DRAWS, lambda x: slope * x["a"], budget=30, fewest_rounds=True, rng=0)
    assert [note for note in result.notes if "rarer" in note] == [
        "An event rarer than about 1 in 10 may have been missed."
    ]
