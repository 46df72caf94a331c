"""Calling a model in this process: its errors, its batches, and the safety of the rows."""

import math
import sys

import numpy as np
import pandas as pd
import pytest

from apportion import InputError, Model, ModelError
from apportion.models import as_model
from apportion.models.runner import Pace


def rows(count=100):
    return pd.DataFrame({"cl": np.arange(float(count)), "v": 2.0})


def error_of(f, **options):
    with Model(f, **options).running() as run, pytest.raises(ModelError) as caught:
        run(rows())
    return caught.value


def test_as_model():
    model = Model(len, takes="array")
    assert as_model(model) is model
    assert as_model(len) == Model(len, takes="frame")


@pytest.mark.parametrize(
    "options", [{"f": 3}, {"takes": "rows"}, {"workers": 0}, {"workers": 1.5}, {"batch_size": -1}, {"executor": 4}]
)
def test_bad_settings(options):
    with pytest.raises(InputError, match="must be"):
        Model(**{"f": len, **options})


def test_an_error_names_the_users_line_and_not_the_librarys():
    def helper(x):
        return np.linalg.inv(np.zeros((2, 2)))

    error = error_of(lambda x: helper(x))
    assert f"LinAlgError: Singular matrix ({__file__}, line {helper.__code__.co_firstlineno + 1})" in str(error)
    assert isinstance(error.__cause__, np.linalg.LinAlgError)


@pytest.mark.parametrize("takes", ["frame", "row"])
@pytest.mark.parametrize("f", [lambda x: x["CL"], lambda x: x.CL])
def test_an_unknown_column_lists_the_known_ones(f, takes):
    assert "The columns are cl and v." in str(error_of(f, takes=takes))


def test_a_one_row_models_error_shows_the_row():
    assert "cl=7.0, v=2.0" in str(error_of(lambda row: 1 / (row.cl - 7), takes="row"))


def unpacking(x):
    cl, v = x
    return cl / v


@pytest.mark.parametrize(
    "f",
    [
        lambda row: math.exp(row["cl"]),
        lambda row: 1 if row["cl"] > 0 else 0,
        lambda x: x[:, 0],
        lambda x: x[0] + x[1],
        lambda cl, v: cl / v,
        lambda x: x.sum(),
        unpacking,
    ],
)
def test_a_function_of_another_form_is_pointed_to_model(f):
    assert 'ap.Model(f, takes="row")' in str(error_of(f))


def test_a_deliberate_error_gets_no_advice_on_form():
    def f(x):
        raise ValueError("negative rate")

    assert "takes=" not in str(error_of(f))


def test_a_model_that_exits_is_a_model_error():
    assert "SystemExit: 4" in str(error_of(lambda x: sys.exit(4)))


@pytest.mark.parametrize(("takes", "failed"), [("row", [0, 55]), ("frame", [*range(10), *range(50, 60)])])
def test_failures_cost_only_the_rows_of_their_call_and_are_not_retried(takes, failed):
    seen = []

    def f(x):
        seen.extend(np.atleast_1d(x["cl"]))
        if hit := np.intersect1d(x["cl"], [0, 55]).tolist():
            raise RuntimeError(f"stiff at {hit[0]}")
        return {"u": x["cl"], "w": x["v"]}

    with Model(f, takes=takes, batch_size=10).running() as run:
        assert run.last_error is None
        outputs = run(rows(), errors="fail")
    assert list(outputs.index[outputs.isna().all(axis=1)]) == failed
    assert list(outputs["u"].dropna()) == sorted(set(range(100)) - set(failed))
    assert seen == list(range(100))
    assert run.last_error.startswith("RuntimeError: stiff at 55.0")


def test_names_outlive_a_round_in_which_nothing_succeeds():
    with Model(lambda row: {"u": 1 / row.cl}, takes="row").running() as run:
        assert run(rows(1), errors="fail")["y"].isna().all()
        assert list(run(rows(3), errors="fail")) == ["u"]
        assert run(rows(1), errors="fail")["u"].isna().all()
        assert list(run(rows(0))) == ["u"]


def test_ctrl_c_is_not_a_failed_run():
    def f(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Model(f).running() as run:
        run(rows(), errors="fail")


def test_the_models_floating_point_warnings_reach_the_user():
    with Model(lambda x: 1 / x[:, 0], takes="array").running() as run, pytest.warns(RuntimeWarning, match="divide"):
        run(rows())


def overwrite_array(x):
    x[:] = -1
    return x[:, 0]


def overwrite_frame(x):
    x.iloc[:, :] = -1.0
    x["extra"] = 0
    return x.pop("cl")


@pytest.mark.parametrize(("takes", "f"), [("array", overwrite_array), ("frame", overwrite_frame)])
def test_a_model_cannot_alter_our_rows(takes, f):
    ours = rows()
    with Model(f, takes=takes).running() as run:
        assert (run(ours)["y"] == -1).all()
    pd.testing.assert_frame_equal(ours, rows())


def batch_sizes(count, width):
    sizes = []
    with Model(lambda x: sizes.append(len(x)) or x[:, 0], takes="array").running() as run:
        run(pd.DataFrame(np.broadcast_to(0.0, (count, width)), copy=False))
    assert sum(sizes) == count
    return sizes


def test_batches_start_small_and_stay_few():
    sizes = batch_sizes(10_000, 10)
    assert sizes[0] <= 8
    assert 16 <= len(sizes) <= 40


def test_batches_are_bounded_in_bytes():
    assert max(batch_sizes(200_000, 65)) * 65 * 8 <= 2**20


@pytest.mark.parametrize(("seconds_per_run", "fewest", "most"), [(1.0, 1_000, 1_000), (1e-6, 1, 10)])
def test_one_row_models_are_batched_by_their_speed(seconds_per_run, fewest, most):
    pace, sizes = Pace(), []
    for span in pace.spans(1_000, 3):
        sizes.append(span.stop - span.start)
        pace.record(sizes[-1], sizes[-1] * seconds_per_run)
    assert sum(sizes) == 1_000
    assert fewest <= len(sizes) <= most
