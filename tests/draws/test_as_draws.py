from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from apportion import InputError
from apportion.draws import as_draws

CUBE = np.arange(12.0).reshape(2, 3, 2) ** 2
ROWS = CUBE.reshape(6, 2)
FRAME = pd.DataFrame({"chain": [1, 1, 1, 2, 2, 2], "draw": [1, 2, 3] * 2, "x1": ROWS[:, 0], "x2": ROWS[:, 1]})
DATASET = xr.Dataset({"x1": (("chain", "draw"), CUBE[..., 0]), "x2": (("draw", "chain"), CUBE[..., 1].T)})


class OldInferenceData(dict):
    def groups(self):
        return list(self)


TWO_CHAINS = {
    "frame": FRAME,
    "shuffled": FRAME.iloc[[4, 0, 2, 5, 1, 3]],
    "index levels": FRAME.set_index(["chain", "draw"]),
    "R posterior": FRAME.rename(columns={"chain": ".chain", "draw": ".iteration"}).assign(**{".draw": range(6)}),
    "named chains": FRAME.assign(chain=list("bbbaaa")),
    "count starts again": FRAME.drop(columns="chain"),
    "mapping": FRAME.to_dict("list"),
    "array": CUBE,
    "dataset": DATASET,
    "stacked": DATASET.stack(sample=("draw", "chain")),
    "tree": xr.DataTree.from_dict({"prior": DATASET + 1, "posterior": DATASET}),
    "group": xr.DataTree.from_dict({"prior": DATASET})["prior"],
    "InferenceData": OldInferenceData(prior=DATASET + 1, posterior=DATASET),
}


@pytest.mark.parametrize("form", TWO_CHAINS)
def test_every_form_gives_the_same_draws(form):
    draws = as_draws(TWO_CHAINS[form])
    assert draws.names == ("x1", "x2")
    assert draws.values.tolist() == ROWS.tolist()
    assert draws.chains.tolist() == [0, 0, 0, 1, 1, 1]


def test_a_matrix_is_one_chain_and_is_copied():
    draws = as_draws(ROWS)
    assert (draws.names, draws.chains.max(), draws.weights) == (("x1", "x2"), 0, None)
    assert not np.shares_memory(draws.values, ROWS)


def test_source_rows_line_outputs_up_with_moved_and_dropped_rows():
    frame = FRAME.assign(w=[1, 0, 2, 3, 4, 5]).iloc[::-1]
    draws = as_draws(frame, weights="w")
    assert draws.weights.tolist() == [1, 2, 3, 4, 5]
    assert frame["x1"].to_numpy()[draws.source_rows].tolist() == draws.values[:, 0].tolist()
    assert "Dropped 1 row of zero weight." in draws.notes


def test_array_variables_are_flattened_by_label():
    values = np.arange(24.0).reshape(2, 2, 2, 3) ** 2
    theta = xr.DataArray(values, dims=("site", "k", "chain", "draw"), coords={"site": ["n", "s"]}, name="theta")
    frame = as_draws(theta).to_frame()
    assert list(frame) == ["theta[n,0]", "theta[n,1]", "theta[s,0]", "theta[s,1]"]
    assert frame["theta[s,0]"].tolist() == values[1, 0].ravel().tolist()


def test_integers_become_floats_and_constants_stay():
    draws = as_draws(pd.DataFrame({"n": pd.array([3, 1], dtype="Int64"), "k": [7, 7]}))
    assert draws.values.dtype == np.float64
    assert draws.values.tolist() == [[3, 7], [1, 7]]
    assert "same in every draw" in draws.notes[-1]


def test_a_counter_under_another_name_is_pointed_out():
    assert "`t` as an input, though it only counts" in as_draws({"t": range(20), "a": np.arange(20) ** 2}).notes[-1]


@pytest.mark.parametrize(
    ("select", "names"),
    [
        (None, ("logP", "weight")),
        ("*", ("logP", "weight")),
        ("log*", ("logP",)),
        ("weight,lp__,Log Likelihood", ("weight", "lp__", "Log Likelihood")),
    ],
)
def test_sampler_columns_are_inputs_only_when_named(select, names):
    frame = pd.DataFrame(ROWS.reshape(3, 4), columns=["logP", "weight", "lp__", "Log Likelihood"])
    draws = as_draws(frame, select=select, weights=False)
    assert (draws.names, draws.weights) == (names, None)


def test_log_weights_do_not_overflow():
    draws = as_draws({"a": [1, 5, 2], ".log_weight": [1000, -np.inf, 1000 + np.log(4)]})
    assert draws.weights == pytest.approx([0.25, 1])


def test_resampled_rows_may_repeat_a_label():
    assert len(as_draws(FRAME.iloc[[0, 0, 4]])) == 3


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (Path("fit.csv"), "read_draws"),
        (None, "type NoneType"),
        (np.zeros((1, 1, 1, 1)), r"shape \(1, 1, 1, 1\)"),
        ([[1, 2], [3]], "differ in length"),
        ({"a": [1, 2], "b": [1]}, r"`b` has shape \(1,\)"),
        (pd.DataFrame(), "no columns"),
        (FRAME.iloc[:0], "no rows"),
        (FRAME[["chain", "draw"]], "no inputs"),
        (FRAME[["x1", "x1"]], "More than one column .* `x1`"),
        (FRAME.assign(x2=[1, 2, "high", 4, 5, 6]), "`x2` holds `high` on row 2.*select="),
        (FRAME.assign(x2=1j), "not a plain number"),
        (FRAME.assign(x2=pd.Timestamp("2020-01-01")), "not a plain number"),
        (FRAME.assign(x2=[1, 2, 3, np.inf, 5, 6]), "`x2` is infinite on row 3"),
        (np.ma.masked_equal([1, 2, 3], 2), "missing on row 1"),
        (FRAME.assign(chain=[1, 1, 1, 2, 2, None]), "`chain` is missing on row 5"),
        (FRAME.assign(draw=0.5), "rename"),
        (FRAME.assign(draw=[1, 1, 2] * 2), "row 0 and row 1.*long form"),
        (DATASET.rename(draw="step"), "named `draw`"),
        (xr.DataTree.from_dict({"prior": DATASET}), "no `posterior` group, only `prior`"),
    ],
)
def test_bad_input_names_its_cause(inputs, message):
    with pytest.raises(InputError, match=message):
        as_draws(inputs)


@pytest.mark.parametrize(("weights", "message"), [([1, -1], "is -1.0 on row 1"), ([0, 0], "Every weight")])
def test_bad_weights(weights, message):
    with pytest.raises(InputError, match=message):
        as_draws({"a": [1, 2], "w": weights}, weights="w")
