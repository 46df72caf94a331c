import numpy as np
import pytest

import apportion as ap
from apportion.results.tabulate import tabulate

ROWS = np.random.default_rng(0).normal(size=(4_000, 3))


def triple(estimates):
    estimates = np.array(estimates, dtype=float)
    return estimates, estimates - 0.01, estimates + 0.01


@pytest.mark.parametrize("unit", [1.0, 1e-200, 1e200])
def test_outputs_are_pooled_by_variance_and_a_constant_one_is_undefined(unit):
    x = np.tile([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]], (5, 1))
    shares = {"shapley": triple([[np.nan, np.nan], [1, 0], [0, 1]])}
    values = unit * np.column_stack([0 * x[:, 0], x[:, 0], 10 * x[:, 1]])
    result = tabulate(shares, inputs=["a", "b"], outputs=["flat", "small", "large"], values=values)
    assert list(result.outputs["status"]) == ["undefined", "ok", "ok"]
    assert list(result.overall["estimate"]) == pytest.approx([1 / 101, 100 / 101])
    assert result.influential("large") == ["b"]


def test_groups_and_categories_have_no_direction():
    rows = np.column_stack([ROWS, -ROWS[:, 0]])
    result = tabulate(
        {"shapley": triple([[0.4, 0.3, 0.3]])},
        inputs=["a", "arm", "pair"],
        outputs=["y"],
        rows=rows,
        values=-rows[:, :1],
        owners=np.array([0, 1, 2, 2]),
        unordered=["arm"],
    )
    assert result.directions.loc["y"].tolist() == pytest.approx([-1, np.nan, np.nan], nan_ok=True)
    assert result.correlations.loc["a", "pair"] == pytest.approx(-1)


def test_arrays_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match="outputs by inputs"):
        tabulate({"delta": triple([[0.1], [0.2]])}, inputs=["a", "b"], outputs=["y"])


def test_only_an_uninformative_estimate_is_withheld_and_nothing_is_ranked_on_it(tmp_path):
    shapley = [[0.1, 0.9]], [[0.05, 0.1]], [[0.15, 0.95]]
    measures = {"shapley": shapley, "first_full": triple([[0.2, 0.5]])}
    tabulate(measures, inputs=["a", "b"], outputs=["y"], doubts=["Give more draws."]).save(tmp_path)
    result = ap.load(tmp_path)
    table = result.to_frame()
    assert list(table.status) == ["ok", "withheld", "ok", "ok"]
    assert list(table.estimate) == pytest.approx([0.1, np.nan, 0.2, 0.5], nan_ok=True)
    assert result.to_frame(withheld=True).estimate[1] == 0.9
    assert result.outputs.reason[0].endswith("(shapley). Give more draws.")
    for shown in (False, True):
        assert "explained alone: b (50%) and a (20%)" in " ".join(result.outline(shown).sections[0].sentences)
    with pytest.raises(ap.InputError, match="withheld"):
        result.influential()
