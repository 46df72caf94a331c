import tracemalloc

import numpy as np
import pandas as pd
import pytest
from truths import CANCELLING, Counted, assert_agrees, gaussian, half_width, normal_draws, total

import apportion as ap


def kinked(x):
    return np.abs(x.X1) * np.abs(x.X2 + 0.5) + np.abs(x.X3)


def rough(x):
    return x.X1 + np.sin(1e4 * x.X2)


SOURCES = {"stated": lambda: gaussian(CANCELLING), "draws": lambda: normal_draws(CANCELLING, 1_000)}


@pytest.mark.parametrize("source", SOURCES)
def test_saving_between_rounds_changes_nothing(source, tmp_path):
    options = {"budget": 2_500, "measures": ["shapley"], "rng": 3}
    study, rounds = ap.Study(SOURCES[source](), **options), 0
    while (rows := study.plan()) is not None:
        study.save(tmp_path / "study.npz")
        study = ap.Study.load(tmp_path / "study.npz")
        pd.testing.assert_frame_equal(study.plan(), rows)
        study.tell(rough(rows))
        rounds += 1
    assert rounds > 1
    assert study.result() == ap.Study(SOURCES[source](), **options).run(rough)


def test_a_larger_budget_reuses_every_run():
    model = Counted(kinked)
    study = ap.Study(gaussian(CANCELLING), measures=["shapley"], budget=300, rng=0)
    first = study.run(model)
    study.extend(3_000)
    second = study.run(model)
    assert first.runs <= 300 < second.runs == len(model.rows) <= 3_000
    assert model.rows.duplicated().sum() <= 8 + 15 + 18  # the deliberate repeats, and the check of the model
    assert half_width(second) < half_width(first) / 2


@pytest.mark.parametrize("budget", [130, 777, 3_000])
@pytest.mark.parametrize("source", SOURCES)
def test_the_budget_caps_every_row(source, budget):
    model = Counted(rough)
    assert ap.shapley(SOURCES[source](), model, budget=budget, rng=0).runs == len(model.rows) <= budget


def test_fewest_rounds_plans_the_budget_at_once():
    study = ap.Study(gaussian(CANCELLING), budget=5_000, fewest_rounds=True, rng=0)
    study.tell(total(study.plan()))
    assert study.runs > 4_800
    study.tell(total(study.plan()))  # the check of the model
    assert study.plan() is None


def test_the_seed_alone_decides_the_numbers():
    draws = normal_draws(CANCELLING, 1_000).round(1)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    plain = ap.shapley(draws, total, rng=0)
    assert ap.shapley(draws, ap.Model(lambda x: x.sum(axis=1), workers=4, batch_size=97), rng=0) == plain
    assert not ap.shapley(draws, total, rng=1).to_frame().equals(plain.to_frame())
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_an_unseeded_result_records_a_seed_that_repeats_it():
    result = ap.shapley(gaussian(CANCELLING), total)
    assert ap.shapley(gaussian(CANCELLING), total, rng=result.seed) == result


def test_rounds_out_of_turn_are_refused():
    study = ap.Study(gaussian(CANCELLING), measures="shapley", rng=0)
    with pytest.raises(ap.InputError, match="needs more runs"):
        study.result()
    study.run(total)
    with pytest.raises(ap.InputError, match="is finished"):
        study.tell([1.0])
    with pytest.raises(ap.InputError, match="cannot be below"):
        study.extend(10)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: b"text"])
def test_a_damaged_study_is_refused(damage, tmp_path):
    path = tmp_path / "study.npz"
    ap.Study(gaussian(CANCELLING), rng=0).save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ap.InputError, match="damaged"):
        ap.Study.load(path)


def test_a_loaded_study_runs_no_row_that_breaks_a_rule_it_could_not_save(tmp_path):
    inputs = gaussian(np.eye(2)).where(lambda x: x.X1 > x.X2)
    ap.Study(inputs, measures=["shapley"], budget=3_000, rng=0).save(tmp_path / "study")
    model = Counted(lambda x: x.X1 + 0.6 * np.sin(40 * x.X1 * x.X2))
    ap.Study.load(tmp_path / "study").run(model)
    assert len(model.rows) > 1_200 and (model.rows.X1 > model.rows.X2).all()


@pytest.mark.slow
def test_a_design_of_gigabytes_is_never_held_at_once():
    """65 inputs at a base size of 50,000 would be 1.7 GB as one array."""
    slopes, inputs = np.linspace(0, 1, 65), gaussian(np.eye(65))
    tracemalloc.start()
    result = ap.two_matrix(inputs, lambda x: x.to_numpy() @ slopes, base=50_000, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.runs >= 50_000 * 67 and peak < 1.7e9 / 2
    assert_agrees(result, {"total": slopes**2 / (slopes @ slopes)}, widest=0.002)


PAIR = ap.Gaussian(mean={"a": 0, "b": 0}, cov=[[1, 0.5], [0.5, 1]])


@pytest.mark.parametrize("event", [False, True])
def test_a_study_never_pools_two_models(event, tmp_path):
    def model(slope, calls):
        return lambda x: calls.append(len(x)) or (slope * x.a + x.b > 2 if event else np.sin(slope * x.a) * x.b)

    study, calls = ap.Study(PAIR, measures="shapley", budget=400, rng=0), []
    study.run(model(1, calls))
    study.extend(600)
    study.save(tmp_path / "study.npz")
    for each in (study, ap.Study.load(tmp_path / "study.npz")):
        with pytest.raises(ap.ModelError, match="two models cannot share"):
            each.run(model(0.8, []))
    assert study.run(model(1, calls)).runs == sum(calls) <= 600


def test_a_stochastic_study_goes_on_with_the_same_function_or_on_the_users_word(tmp_path):
    rng = np.random.default_rng(0)

    def noisy(x):
        return x.a + rng.normal(size=len(x))

    study = ap.Study(PAIR, measures="shapley", budget=400, rng=0)
    first = study.run(noisy)
    study.extend(800)
    study.save(tmp_path / "study.npz")
    assert study.run(noisy).runs > first.runs
    loaded = ap.Study.load(tmp_path / "study.npz")
    with pytest.raises(ap.ModelError, match="unchanged=True"):
        loaded.run(noisy)
    assert loaded.run(ap.Model(noisy, unchanged=True)).runs > first.runs
