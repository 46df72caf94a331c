import numpy as np
import pandas as pd
import pytest

from apportion import InputError
from apportion.draws import as_draws

LABELS = ["low", "high", "low", "none", "high", "low"]


def sticky(rows, stay, seed=0):
    """A chain on three states that keeps its state with probability `stay`, and otherwise picks afresh."""
    rng = np.random.default_rng(seed)
    return rng.integers(3, size=rows + 1)[np.cumsum(rng.random(rows) > stay)]


@pytest.mark.parametrize(
    "dtype", [object, "string", "category", pd.CategoricalDtype(["unused", "none", "low", "high"])]
)
def test_labels_are_numbered_by_first_appearance(dtype):
    draws = as_draws(pd.DataFrame({"c": pd.Series(LABELS, dtype=dtype), "u": np.arange(6) / 7}))
    assert draws.categories == {"c": ["low", "high", "none"]}
    assert draws.values[:, 0].tolist() == [0, 1, 0, 2, 1, 0]
    assert draws.to_frame()["c"].tolist() == LABELS


def test_booleans_and_numbered_categories_keep_their_type():
    frame = as_draws(pd.DataFrame({"on": [True, False], "site": pd.Categorical([30, 10])})).to_frame()
    assert (~frame["on"]).tolist() == [False, True]
    assert frame["site"].tolist() == [30, 10]


def test_numbering_follows_the_rows_that_are_kept_in_draw_order():
    draws = as_draws({"draw": range(6, 0, -1), "c": LABELS, "w": [1, 1, 1, 0, 1, 0]}, weights="w")
    assert draws.categories == {"c": ["high", "low"]}
    assert draws.to_frame()["c"].tolist() == ["high", "low", "high", "low"]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"run {number}" for number in range(6)], "identifiers"),
        ([f"{number}.5%" for number in range(6)], "remove units"),
        (["1.5", "1.5", "2", "oops", "2", "2"], "`oops` on row 3"),
        ([*LABELS[:5], None], "missing on row 5"),
        (pd.Categorical(range(101)), "up to 100 labels"),
    ],
)
def test_other_text_names_its_cause(column, message):
    with pytest.raises(InputError, match=message):
        as_draws(pd.DataFrame({"c": column}))


def test_the_worth_of_a_categorical_chain():
    # Every indicator has autocorrelation 0.8 ** lag, and so is worth a ninth of its length.
    frame = pd.DataFrame({"c": pd.Categorical(sticky(60_000, 0.8)), "u": np.random.default_rng(1).random(60_000)})
    assert as_draws(frame).diagnostics.table.loc["c", "ess"] == pytest.approx(60_000 / 9, rel=0.12)


def test_chains_that_differ_in_categories_but_not_in_their_mean_code_disagree():
    codes = np.concatenate([[0, 1, 2], sticky(1_497, 0), np.ones(500, int)])
    diagnostics = as_draws({"chain": np.repeat([1, 2, 3, 4], 500), "c": np.array(list("abc"))[codes]}).diagnostics
    assert diagnostics.disagreeing == ("c",)
    assert "Chain 4 stands apart" in diagnostics.notes[1]


def test_rows_grouped_by_category_are_pointed_out():
    assert "sorted by `c`" in as_draws({"c": np.repeat(list("bac"), 50)}).diagnostics.notes[-1]
