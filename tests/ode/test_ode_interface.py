"""Mistakes in a model's statement, and its use by studies, workers and stores."""

import math
import pickle
import sys

import jax
import numpy as np
import pandas as pd
import pytest

import apportion as ap
from apportion.cli.user_code import load_function
from apportion.models.same_model import code_digest

ode = ap.ode
SCALE = 1.0


def decay(t, y, p):
    return {"amount": -SCALE * p.rate * y.amount}


def make(rhs=decay, **changes):
    given = {"initial": {"amount": "start"}, "parameters": ["rate", "start"], "span": (0, 2)}
    return ode(rhs, **given | {"outputs": {"left": ode.final("amount")}} | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rhs": lambda t, y, p: {"amount": y.amuont}}, "no state `amuont`. Close matches: `amount`"),
        ({"rhs": lambda t, y, p: {"amount": p["rat"]}}, "no parameter `rat`. Close matches: `rate`"),
        ({"rhs": lambda t, y, p: {"amount": 0, "other": 0}}, "no state `other`"),
        ({"rhs": lambda t, y, p: {}}, "no rate for `amount`"),
        ({"rhs": lambda t, y, p: [0]}, "must return a dict"),
        ({"rhs": lambda t, y, p: {"amount": np.zeros(3)}}, r"shape \(3,\)"),
        ({"rhs": lambda t, y, p: {"amount": 1 if t > 1 else 0}}, "jnp.where"),
        ({"rhs": lambda t, y, p: {"amount": np.exp(t)}}, "jnp.exp"),
        ({"rhs": lambda t, y, p: {"amount": math.exp(t)}}, "jnp.exp"),
        ({"rhs": lambda t, y: {}}, r"given \(t, y, p\)"),
        ({"initial": {"amount": "begin"}}, "no parameter `begin`"),
        ({"initial": [1]}, "must be dicts"),
        ({"initial": dict.fromkeys(map(str, range(201)), 0)}, "1 to 200 states"),
        ({"fixed": {"rate": 1}}, "named `rate`"),
        ({"fixed": {"other": "1"}}, "`other` is not one"),
        ({"span": 5}, "two times"),
        ({"span": (2, 0)}, "earlier time"),
        ({"rtol": 0}, "`rtol`"),
        ({"stiff": "yes"}, "`stiff`"),
        ({"device": "tpu"}, "`device`"),
        ({"breaks": [3]}, "A break is at time 3"),
        ({"outputs": {}}, "no outputs"),
        ({"outputs": {"y": "amount"}}, "`y` must come from"),
        ({"outputs": {"y": ode.series("mass", [1])}}, "no state `mass`"),
        ({"outputs": {"y": ode.peak("mass")}}, "no state `mass`"),
        ({"outputs": {"y": ode.time_when("amount", above="limit")}}, "no parameter `limit`"),
        ({"outputs": {"y": ode.series("amount", [1, 2.5])}}, "`y` is at time 2.5, outside the time span 0 to 2"),
        ({"doses": [ode.dose("gut", 1)]}, "no state `gut`"),
        ({"doses": [ode.dose("amount", "size")]}, "no parameter `size`"),
        ({"doses": [ode.dose("amount", 1, at=-1)]}, "time -1, outside"),
        ({"doses": [ode.dose("amount", 1, at=2)]}, "very end"),
        ({"doses": [ode.dose("amount", 1, duration=-1)]}, "0 or more"),
    ],
)
def test_a_mistake_is_named_when_the_model_is_made(changes, message):
    with pytest.raises(ap.InputError, match=message):
        make(**changes)


def test_bad_terms_are_refused():
    for times in ([], [1, 1], [np.nan], "soon"):
        with pytest.raises(ap.InputError, match="times of a series"):
            ode.series("amount", times)
    with pytest.raises(ap.InputError, match="one level"):
        ode.time_when("amount", above=1, below=0)


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="has a GPU")
def test_a_missing_gpu_is_named():
    with pytest.raises(ap.InputError, match="no GPU"):
        make(device="gpu")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (pd.DataFrame({"Rate": [1], "start": [1]}), "no column for `rate`.*Close matches: `Rate`"),
        (pd.DataFrame({"rate": [1], "start": [1], "volume": [2]}), "vary `volume`, which the model fixes"),
        (pd.DataFrame({"rate": ["fast"], "start": [1]}), "must be numbers"),
        (np.ones((1, 2)), "takes a DataFrame"),
    ],
)
def test_bad_inputs_are_named(inputs, message):
    with pytest.raises(ap.ModelError, match=message):
        make(fixed={"volume": 1})(inputs)


def test_a_study_takes_the_model_and_it_pickles_after_use():
    model = make(outputs={"log": ode.final(lambda t, y, p: jax.numpy.log(y.amount / p.start) + p.start)})
    inputs = ap.Gaussian(mean={"start": 20, "unused": 0, "rate": 0}, cov=np.eye(3))
    table = ap.shapley(inputs, model, budget=4_000, rng=0).to_frame().query("measure == 'shapley'")
    np.testing.assert_allclose(table["estimate"], [0.2, 0, 0.8], atol=0.02)

    rows, model = inputs.sample(3, rng=0), make()
    before = model(rows)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model))(rows), before, check_exact=True)


def test_the_code_digest_follows_the_equations_and_so_does_the_compiled_code(monkeypatch):
    model, row = make(), pd.DataFrame({"rate": [1], "start": [1]})
    first = code_digest(model)
    model(row)
    assert code_digest(model) == first == code_digest(make())
    others = [make(rtol=1e-7), make(lambda t, y, p: {"amount": 0}), make(doses=[ode.dose("amount", 1)])]
    assert len({first, *map(code_digest, others)}) == 4
    monkeypatch.setattr(sys.modules[__name__], "SCALE", 2.0)
    assert code_digest(model) != first
    assert model(row).iloc[0, 0] == pytest.approx(math.exp(-4), rel=1e-5)


@pytest.mark.slow
def test_workers_and_a_store_run_a_model_from_a_users_file(tmp_path):
    (tmp_path / "kinetics.py").write_text(
        "import apportion as ap\n"
        "def rhs(t, y, p): return {'a': -p.k * y.a}\n"
        "model = ap.ode(rhs, initial={'a': 1}, parameters=['k'], span=(0, 1), outputs={'a': ap.ode.final('a')})\n"
    )
    model, rows = load_function(tmp_path / "kinetics.py", "model"), pd.DataFrame({"k": np.linspace(0, 2, 50)})
    for workers, reused in ((2, 0), (1, 50)):
        with ap.Model(model, workers=workers, store=tmp_path / "runs").running() as run:
            pd.testing.assert_frame_equal(run(rows), model(rows), check_exact=True)
            assert run.reused == reused
