"""What a release saved opens whole. tests/saved_cases.py wrote these files, and they are never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import saved_cases as cases

import apportion as ap

HERE = Path(__file__).parent


@pytest.fixture
def saved(tmp_path):
    shutil.unpack_archive(HERE / "version_1.zip", tmp_path)
    shutil.copytree(HERE / "version_1_result", tmp_path / "results" / "mixed")
    return tmp_path


def expected(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


def assert_agrees(result, earlier):
    """Within the release's own intervals, since estimators may have improved."""
    both = pd.DataFrame(earlier).merge(
        result.to_frame(withheld=True) if isinstance(result, ap.Result) else result.to_frame(),
        on=["input", "measure"],
        suffixes=("", "_now"),
    )
    assert len(both) == len(earlier)
    assert both.estimate_now.between(both.low - 0.02, both.high + 0.02).all(), both


def assert_holds(loaded, written):
    if isinstance(loaded, pd.DataFrame):
        for name, kind, values in zip(written["names"], written["types"], written["columns"], strict=True):
            if kind == "float":
                np.testing.assert_array_equal(loaded[name], [float("nan" if v is None else v) for v in values])
            else:
                assert [None if pd.isna(value) else value for value in loaded[name]] == values
        if "index" in written:
            assert loaded.index.get_level_values(0).tolist() == written["index"]["columns"][0]
    elif isinstance(written, dict):
        assert set(loaded) == set(written)
        for name in written:
            assert_holds(loaded[name], written[name])
    else:
        assert json.loads(json.dumps(loaded)) == written


@pytest.mark.parametrize("name", [*cases.RESULTS, "mixed"])
def test_result_holds_every_field_and_can_be_read(name, saved):
    result = ap.load(saved / "results" / name)
    written = json.loads((saved / "results" / name / "result.json").read_text())
    for field in written.keys() - {"format", "format_version", "kind"}:
        assert_holds(getattr(result, field), written[field])
    assert len(result.to_frame())
    assert str(result)
    assert result.plot().axes


@pytest.mark.parametrize("name", cases.JOINTS)
def test_joint_has_its_draws_and_its_fit(name, saved):
    joint, draws = ap.load_joint(saved / "joints" / f"{name}.npz"), ap.as_draws(cases.JOINTS[name][0])
    pd.testing.assert_frame_equal(joint.draws.to_frame(), draws.to_frame())
    np.testing.assert_array_equal(joint.draws.chains, draws.chains)
    np.testing.assert_equal(joint.draws.weights, draws.weights)
    for now, earlier in zip(cases.readings(joint), expected(saved / "joints", name)["readings"], strict=True):
        assert now == (earlier if isinstance(earlier, str) else pytest.approx(earlier, rel=1e-3, abs=1e-3))


@pytest.mark.parametrize("name", cases.STUDIES)
def test_study_goes_on_from_its_runs(name, saved):
    _, model, options, finished = cases.STUDIES[name]
    earlier, calls = expected(saved / "studies", name), []
    code = {key: options[key] for key in cases.CODE if key in options}
    study = ap.Study.load(saved / "studies" / f"{name}.npz", **code)
    rows = study.plan()
    if finished:
        assert (rows, study.runs) == (None, earlier["runs"])
        assert_agrees(study.result(), earlier["estimates"])
        study.extend(2 * earlier["runs"])
    else:
        assert [len(rows), rows.a.sum()] == pytest.approx(earlier["planned"])
    result = study.run(lambda x: calls.append(len(x)) or model(x))
    assert result.runs == earlier["runs"] + sum(calls)
    assert_agrees(result, earlier["estimates"])


@pytest.mark.parametrize("name", cases.DESIGNS)
def test_design_is_collected_to_the_end(name, saved):
    first, earlier, folder = cases.DESIGNS[name][0], expected(saved / "designs", name), saved / "designs" / name
    asked = pd.read_csv(folder / "retry.csv")
    standing = ap.collect(folder, **cases.method_of(first))
    counts = {"received": standing.received, "missing": len(standing.missing), "failed": len(standing.failed)}
    assert counts == {key: earlier[key] for key in counts}
    pd.testing.assert_frame_equal(standing.runs, asked)
    assert_agrees(cases.finished(folder, standing, first), earlier["estimates"])


@pytest.mark.parametrize("name", cases.DESIGNS)
def test_design_can_be_asked_for_again(name, saved):
    first, options = cases.DESIGNS[name]
    standing = ap.design(first, saved / "designs" / name, rng=0, **options)
    assert standing.received == expected(saved / "designs", name)["received"]


@pytest.mark.parametrize("name", cases.STORES)
def test_stored_runs_are_reused(name, saved):
    (analysis, version), calls = cases.STORES[name], []
    result = analysis(ap.Model(cases.counting(calls), store=saved / "stores" / name, version=version))
    assert 0 < sum(calls) <= 2 * result.runs**0.5 + 1  # the rows that check the store, and the model
    assert_agrees(result, expected(saved / "stores", name)["estimates"])
