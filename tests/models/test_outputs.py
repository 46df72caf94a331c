"""What a model may return, and what is refused."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from apportion import Model, ModelError

A = np.arange(50.0)
B = 100 - A
ROWS = pd.DataFrame({"a": A, "b": B}, index=np.arange(50)[::-1] * 3)
Pair = namedtuple("Pair", ["u", "v"])


def run_once(f, errors="raise", **options):
    with Model(f, **options).running() as run:
        return run(ROWS, errors=errors)


class ForeignArray:
    """Like a JAX array: not an ndarray, and read-only when converted."""

    def __init__(self, values):
        self.values = np.array(values)
        self.values.flags.writeable = False

    def __array__(self, dtype=None, copy=None):
        return self.values


@pytest.mark.parametrize(
    ("takes", "f", "expected"),
    [
        ("frame", lambda x: x["a"].to_numpy(), {"y": A}),
        ("frame", lambda x: x["a"] - x["b"], {"y": A - B}),
        ("frame", lambda x: 2 * x["a"], {"y": 2 * A}),
        ("frame", lambda x: x["a"].rename("auc"), {"auc": A}),
        ("frame", lambda x: x["a"] > 9, {"y": A > 9}),
        ("frame", lambda x: x.to_numpy(), {"y[0]": A, "y[1]": B}),
        ("frame", lambda x: pd.DataFrame(x.to_numpy()), {"y[0]": A, "y[1]": B}),
        ("frame", lambda x: x.set_axis([0.5, 24.0], axis=1), {"0.5": A, "24.0": B}),
        ("frame", lambda x: x.to_numpy()[:, None, :], {"y[0,0]": A, "y[0,1]": B}),
        ("frame", lambda x: {"u": x["b"], "c": x.to_numpy()}, {"u": B, "c[0]": A, "c[1]": B}),
        ("frame", lambda x: Pair(x["a"], x["b"]), {"u": A, "v": B}),
        ("frame", lambda x: x["a"].tolist(), {"y": A}),
        ("frame", lambda x: x.to_numpy().tolist(), {"y[0]": A, "y[1]": B}),
        ("frame", lambda x: [{"u": a} for a in x["a"]], {"u": A}),
        ("frame", lambda x: ForeignArray(x["a"].astype("float32")), {"y": A}),
        ("frame", lambda x: x.sort_values("b")["a"], {"y": A}),
        ("frame", lambda x: x.sample(frac=1, random_state=0), {"a": A, "b": B}),
        ("frame", lambda x: {"u": x["a"][::-1], "v": x["b"]}, {"u": A, "v": B}),
        ("array", lambda x: x[:, 1], {"y": B}),
        ("row", lambda row: row["a"] - row.b, {"y": A - B}),
        ("row", lambda row: int(row[-1]), {"y": B}),
        ("row", lambda row: (*row,), {"y[0]": A, "y[1]": B}),
        ("row", lambda row: (lambda b, a: a - b)(**row), {"y": A - B}),
        ("row", lambda row: np.dot(row, [1, 2]), {"y": A + 2 * B}),
        ("row", lambda row: {"u": row.b, "c": row[:]}, {"u": B, "c[0]": A, "c[1]": B}),
        ("row", lambda row: pd.Series({"u": row.a, "v": row.b}), {"u": A, "v": B}),
        ("row", lambda r: {"v": r.b, "u": r.a} if r.a % 2 else {"u": r.a, "v": r.b}, {"u": A, "v": B}),
    ],
)
def test_forms_of_output(takes, f, expected):
    assert_frame_equal(run_once(f, takes=takes), pd.DataFrame(expected, index=ROWS.index, dtype=float))


@pytest.mark.parametrize(
    ("takes", "f"),
    [
        ("frame", lambda x: np.where(x["a"] < 9, -np.inf, x["a"])),
        ("frame", lambda x: np.where(x["a"] < 9, None, x["a"])),
        ("frame", lambda x: np.ma.masked_less(x["a"].to_numpy(), 9)),
        ("frame", lambda x: x["a"].astype("Int64").mask(x["a"] < 9)),
        ("frame", lambda x: x["a"] + 1j * (x["a"] < 9)),
        ("frame", lambda x: [None if a < 9 else a for a in x["a"]]),
        ("row", lambda row: np.ma.masked if row.a < 9 else row.a),
        ("row", lambda row: (-1) ** 0.5 if row.a < 9 else row.a),
        ("row", lambda row: 10**400 if row.a < 9 else row.a),
        ("row", lambda row: None if row.a < 9 else {"y": row.a}),
    ],
)
def test_values_that_are_not_finite_and_real_become_nan(takes, f):
    np.testing.assert_array_equal(run_once(f, takes=takes)["y"], np.where(A < 9, np.nan, A))


def test_one_nan_fails_every_output_of_its_run():
    outputs = run_once(lambda row: np.nan if row.a < 9 else {"u": 1.0, "v": np.inf if row.a > 39 else 2}, takes="row")
    assert outputs.isna().sum().to_dict() == {"u": 9, "v": 19}


@pytest.mark.parametrize(
    ("takes", "f", "message"),
    [
        ("frame", lambda x: None, "lack a `return`"),
        ("frame", lambda x: 1.0, 'one number.*takes="row"'),
        ("frame", lambda x: x["a"][1:], r"shape \(3,\) for 4 runs"),
        ("frame", lambda x: x.to_numpy().T, "transposed"),
        ("frame", lambda x: np.array([x["a"]] * 4), "transposed"),
        ("frame", lambda x: (x["a"], x["b"]), "transposed"),
        ("frame", lambda x: x["a"].astype(str), "text"),
        ("frame", lambda x: np.full(len(x), "1.5"), "text"),
        ("frame", lambda x: pd.to_datetime(x["a"]), "datetime64"),
        ("frame", lambda x: (a for a in x["a"]), "generator"),
        ("frame", lambda x: {}, "no outputs"),
        ("frame", lambda x: x[[]], "no outputs"),
        ("frame", lambda x: x[["a", "a"]], "more than one output named a"),
        ("frame", lambda x: {f"n{len(x)}": x["a"]}, "changed between runs, from n4 to n8"),
        ("frame", lambda x: x.set_index("b")["a"], "cannot be matched"),
        ("frame", lambda x: x["a"].iloc[[0] * len(x)], "cannot be matched"),
        ("row", lambda row: [1.0] * (1 + (row.a > 9)), "changed between runs"),
        ("row", lambda row: [1.0, [2.0, 3.0]], "not a regular array"),
        ("row", lambda row: {}, "no outputs"),
    ],
)
@pytest.mark.parametrize("errors", ["raise", "fail"])
def test_outputs_that_are_refused(takes, f, message, errors):
    with pytest.raises(ModelError, match=message):
        run_once(f, errors, takes=takes)


@pytest.mark.filterwarnings("ignore:.*inplace")
def test_sorting_the_rows_in_place_is_refused():
    with pytest.raises(ModelError, match="reordered or dropped its rows"):
        run_once(lambda x: x.sort_values("b", inplace=True) or x["a"].to_numpy())


@pytest.mark.parametrize("takes", ["frame", "row"])
def test_a_model_may_reuse_the_array_that_it_returns(takes):
    buffer = np.empty((5, 2) if takes == "frame" else 2)

    def f(x):
        buffer[...] = x
        return buffer

    np.testing.assert_array_equal(run_once(f, takes=takes, batch_size=5), ROWS)


def test_no_default_batch_is_a_lone_row():
    with Model(lambda x: np.squeeze(x), takes="array").running() as run:
        for count in range(2, 50):
            np.testing.assert_array_equal(run(ROWS[:count]), ROWS[:count])
