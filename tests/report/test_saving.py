import base64
import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from report.report_cases import FAILED_CHECK, additive, build, mixed

from apportion.errors import InputError
from apportion.report.figures.sheet import Sheet
from apportion.results.outcome import load
from apportion.results.result import Result

VERSION_1 = Path(__file__).parents[1] / "saved" / "version_1_result"


def assert_same(left, right):
    for field in dataclasses.fields(Result):
        a, b = getattr(left, field.name), getattr(right, field.name)
        if isinstance(a, pd.DataFrame):
            pd.testing.assert_frame_equal(a, b, check_exact=True)
        else:
            assert a == b


def test_folder_holds_the_four_files_and_no_withheld_number_outside_json(tmp_path):
    mixed().save(folder := tmp_path / "new" / "out")
    assert {path.name for path in folder.iterdir()} == {"indices.csv", "result.json", "indices.png", "report.html"}
    pd.testing.assert_frame_equal(pd.read_csv(folder / "indices.csv"), mixed().to_frame())
    page = (folder / "report.html").read_text(encoding="utf-8")
    figure = base64.b64encode((folder / "indices.png").read_bytes()).decode()
    for part in (
        "X1 (80%)",
        "0.800",
        FAILED_CHECK,
        figure,
        "4,000 draws",
        "<dd>7</dd>",
        "10,000 model runs",
        "numpy 2.4",
    ):
        assert part in page
    assert "0.123" not in page


def test_withheld_numbers_are_saved_on_request(tmp_path):
    mixed().save(tmp_path, withheld=True)
    assert "0.123" in (tmp_path / "indices.csv").read_text()
    assert "0.123" in (tmp_path / "report.html").read_text()


def test_load_gives_back_everything_from_strict_json(tmp_path):
    result = build(
        {"1": additive(1 / 3, 1e-300, np.nan) | {"unexplained": 0.1}, "NA": additive(0.1, 0.2, 0.7)},
        inputs=["1", "NA", ""],
        untrusted={"NA": ("withheld", "null")},
        margin=np.inf,
        seed=2**127 + 1,
        runs=np.int64(12),
    )
    result.save(tmp_path)
    json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)
    assert_same(load(tmp_path), result)
    assert load(tmp_path / "result.json") == result
    assert load(tmp_path) != dataclasses.replace(result, indices=result.indices.assign(low=0.0))


def test_version_1_stays_readable():
    assert_same(load(VERSION_1), mixed())


def test_a_drawing_failure_loses_no_numbers_and_leaves_no_stale_figure(tmp_path, monkeypatch):
    mixed().save(tmp_path)
    monkeypatch.setattr(Sheet, "draw", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        mixed().save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"indices.csv", "result.json", "report.html"}
    assert load(tmp_path) == mixed()


def test_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*result\.json"):
        load(tmp_path / "nowhere")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "version 2.*Upgrade"),
        ('"format_version": 1', '"format_version": "1"', "damaged"),
        ("apportion-result", "other", "not a result"),
        ("\n}", "", "not complete JSON"),
        ('"runs": 10000,', "", "`runs` is missing"),
        ('"given_success": false', '"given_success": "false"', "`given_success`"),
        ("[0.8, ", "[", "`indices`"),
        ("[0.8, ", '["0.8", ', "`indices`"),
        ('"withheld"', '"fine"', "unknown status"),
        ('"shapley"', '"other"', "measure"),
        ('["X1", "X2"', '["X1", "X1"', "repeats a row"),
        ('["good", "shaky", "flat"]', '["good", "shaky", "level"]', "same outputs"),
        ("[[1.0, 0.0, 0.0], ", "[", "`correlations`"),
    ],
)
def test_damaged_or_newer_files_are_refused(tmp_path, old, new, message):
    (tmp_path / "result.json").write_text((VERSION_1 / "result.json").read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        load(tmp_path)


def test_heavy_libraries_load_only_when_needed_and_pyplot_never(tmp_path):
    script = """
import sys
from apportion.results.outcome import load
result = load(sys.argv[1])
str(result), result.to_frame()
assert not {"matplotlib", "xarray", "jinja2"} & set(sys.modules)
result.save(sys.argv[2])
assert not {"matplotlib.pyplot", "xarray"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, VERSION_1, tmp_path], check=True)
