"""Fitted distributions in files."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from truths import named, total

import apportion as ap
from apportion.draws import as_draws
from apportion.joints.learned.packing import VERSION


def curved(count=600):
    first, noise, third = np.random.default_rng(0).standard_normal((3, count))
    return named(np.column_stack([first, first**2 + 0.3 * noise, np.exp(third)]))


def forbid_fitting(monkeypatch):
    monkeypatch.setattr("apportion.joints.joint.stream", lambda *_: pytest.fail("It was fitted again."))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "joint.npz"


def rewrite(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(arrays["header"].tobytes())
    change(header)
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.mark.parametrize(
    "method",
    [
        "auto",
        "gaussian-copula",
        "independent",
        ap.Autoregressive(width=32, depth=2, most_steps=200),
        ap.Diffusion(width=32, depth=2, most_steps=200),
        pytest.param("vine", marks=pytest.mark.slow),
        pytest.param(ap.Diffusion("repaint", steps=10, most_steps=200), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_loaded_joint_draws_the_same_rows_without_fitting(method, path, monkeypatch):
    joint = ap.fit(curved(), method, rng=3)
    joint.save(path)
    forbid_fitting(monkeypatch)
    loaded = ap.load_joint(path)
    assert (loaded.method, loaded.description) == (method, joint.description)
    pd.testing.assert_frame_equal(loaded.sample(200, rng=0), joint.sample(200, rng=0), check_exact=True)
    if not isinstance(method, str):
        assert "did not improve" not in loaded.description
        assert len(list(loaded.candidates())) == 1


def test_categories_files_chains_and_weights_are_carried(path):
    frame = curved().assign(site=lambda x: np.where(x.X1 > 0, "north", "south"))
    weights = np.random.default_rng(1).uniform(0.5, 2, 600)
    draws = replace(as_draws(frame), files={"fit.csv": "ab12"}, chains=np.arange(600) // 300, weights=weights)
    ap.fit(draws, rng=0).save(path)
    loaded = ap.load_joint(path)
    assert loaded.draws.files == {"fit.csv": "ab12"}
    assert np.array_equal(loaded.draws.chains, draws.chains) and np.array_equal(loaded.draws.weights, weights)
    assert set(loaded.sample(100, rng=0).site) == {"north", "south"}


def test_a_loaded_joint_gives_the_same_indices_and_the_same_further_fits(path):
    joint = ap.fit(curved(), "mixture", rng=0)
    joint.save(path)
    loaded = ap.load_joint(path)
    pd.testing.assert_frame_equal(*(ap.shapley(each, total, rng=0).to_frame() for each in (joint, loaded)))
    centres = [[learned.whole.centre for learned in each.candidates()] for each in (joint, loaded)]
    assert len(centres[0]) > 1 and np.array_equal(*centres)


def test_a_study_with_a_strategy_is_saved_before_any_training(path):
    study = ap.Study(curved(), sampler=ap.Diffusion("repaint", steps=7), rng=0)
    study.save(path)
    assert ap.Study.load(path)._problem.joint.method == ap.Diffusion("repaint", steps=7)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header.update(version=VERSION + 1), "saved by a newer apportion"),
        (lambda header: header.update(kind="study"), "holds a study"),
        (lambda header: header["record"]["parts"][0].__setitem__(0, "Path"), "is damaged"),
        (lambda header: header["record"]["parts"].pop(), "is damaged"),
        (lambda header: header["record"].update(learned=[3]), "is damaged"),
        (lambda header: header["record"].update(method="flow"), "There is no sampler 'flow'"),
        (lambda header: header["record"]["draws"].pop("values"), "is damaged"),
    ],
)
def test_a_file_that_save_did_not_write_is_refused(path, change, message):
    ap.fit(curved(), "gaussian-copula", rng=0).save(path)
    rewrite(path, change)
    with pytest.raises(ap.InputError, match=message):
        ap.load_joint(path)


def test_cut_off_pickled_and_missing_files_are_refused(path):
    with pytest.raises(ap.InputError, match="Cannot read"):
        ap.load_joint(path)
    ap.fit(curved(), "gaussian-copula", rng=0).save(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ap.InputError, match="is damaged"):
        ap.load_joint(path)
    np.savez(path, header=np.array([{}], object))
    with pytest.raises(ap.InputError, match="is damaged"):
        ap.load_joint(path)


def test_a_class_keeps_its_saved_name_when_it_is_renamed(path):
    joint = ap.fit(curved(), "gaussian-copula", rng=0)
    kind = type(joint.sampler)
    name, kind.__name__ = kind.__name__, "Renamed"
    try:
        joint.save(path)
    finally:
        kind.__name__ = name
    assert b'"Scaled"' in path.read_bytes() and b"Renamed" not in path.read_bytes()
    assert ap.load_joint(path).sample(20, rng=0).equals(joint.sample(20, rng=0))
