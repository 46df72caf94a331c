import dataclasses

import numpy as np
import pytest
from report.report_cases import CANCELLING, additive, build, mixed

from apportion.errors import InputError

NUMBERS = ["estimate", "low", "high"]


@pytest.mark.parametrize(("withheld", "visible"), [(False, {"good"}), (True, {"good", "shaky"})])
def test_frame_shows_withheld_numbers_only_on_request_and_undefined_ones_never(withheld, visible):
    frame = mixed().to_frame(withheld=withheld)
    assert list(frame.columns) == ["output", "input", "measure", *NUMBERS, "status"]
    assert set(frame.dropna(subset=NUMBERS, how="all")["output"]) == visible
    assert frame.groupby("output")["status"].first().to_dict() == {
        "good": "ok",
        "shaky": "withheld",
        "flat": "undefined",
    }


def test_editing_a_table_leaves_the_result_alone():
    result = mixed()
    frame, dataset = result.to_frame(), result.to_xarray()
    frame.loc[:, "estimate"] = 5.0
    dataset["mean"][:] = 5.0
    assert result == mixed()
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.runs = 1


def test_xarray_is_labelled_whatever_the_row_order():
    result = mixed()
    result = dataclasses.replace(result, indices=result.indices.sample(frac=1, random_state=0))
    dataset = result.to_xarray()
    cell = dataset.sel(output="good", input="X2", measure="shapley")
    assert [float(cell[name]) for name in NUMBERS] == pytest.approx([0.2, 0.195, 0.205])
    assert dataset["estimate"].sel(output="shaky").isnull().all()
    assert dataset["status"].sel(output="shaky") == "withheld"
    assert result.to_xarray(withheld=True)["estimate"].sel(output="shaky", input="X1", measure="shapley") == 0.123


def test_unexplained_share_is_no_input():
    result = build({"y": additive(0.4, 0.1, 0) | {"unexplained": 0.5}}, inputs=["", "b", "c"])
    dataset = result.to_xarray()
    assert dataset["unexplained"].item() == 0.5
    assert "unexplained" not in dataset["measure"]
    assert dataset["estimate"].sel(input="", measure="shapley").item() == 0.4
    assert build({"y": additive(0.4, 0.1) | {"unexplained": 0.5}}).influential() == ["X1"]


@pytest.mark.parametrize(("threshold", "expected"), [(0.1, ["X3", "X1", "X2"]), (0.2, ["X3"]), (0.9, [])])
def test_any_variance_index_makes_an_input_influential(threshold, expected):
    assert build({"y": CANCELLING}, threshold=threshold).influential() == expected


def test_influential_covers_every_trusted_output_and_no_other():
    assert build({"a": additive(1, 0, 0), "b": additive(0.05, 0, 0.95)}).influential() == ["X1", "X3"]
    assert build({"a": additive(1, 0, 0), "b": additive(0.05, 0, 0.95)}).influential("b") == ["X3"]
    assert mixed().influential() == ["X1", "X2"]


@pytest.mark.parametrize(
    ("output", "message"),
    [("shaky", "withheld.*more draws"), ("flat", "undefined"), ("god", "no output 'god'.*'good'")],
)
def test_influential_refuses_to_guess(output, message):
    with pytest.raises(InputError, match=message):
        mixed().influential(output)


def test_a_study_with_no_indices_at_all_still_reports(tmp_path):
    result = build({"y": additive(1, 0)}, untrusted={"y": ("undefined", "It is constant.")})
    result = dataclasses.replace(result, indices=result.indices.iloc[:0])
    result.save(tmp_path)
    assert "- It is constant." in str(result)
    assert np.size(result.to_xarray()["estimate"]) == 0


def test_a_measure_that_is_no_variance_index_is_shown_but_makes_no_input_influential():
    result = build({"y": additive(0.95, 0.05) | {"delta": [0.6, 0.444]}})
    assert result.influential() == ["X1"]
    assert "0.444" in str(result)
