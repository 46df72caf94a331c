"""Solutions against closed forms and SciPy, with both methods."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from scipy.special import lambertw

import apportion as ap
from apportion.models.ode import steppers

ode = ap.ode
BOTH = pytest.mark.parametrize("stiff", [False, pytest.param(True, marks=pytest.mark.slow)])
HOURS = np.array([0, 0.3, 2, 7.7, 24])


def absorption(t, y, p):
    return {"gut": -p.ka * y.gut, "blood": p.ka * y.gut - p.ke * y.blood}


@cache
def oral():
    outputs = {
        "blood": ode.series("blood", HOURS),
        "last": ode.final("blood"),
        "area": ode.integral("blood"),
        "top": ode.peak("blood"),
        "when": ode.time_of_peak("blood"),
        "half": ode.time_when("gut", below=lambda p: p.dose / 2),
    }
    initial = {"gut": "dose", "blood": 0}
    return ode(absorption, initial=initial, parameters=["ka", "ke", "dose"], span=(0, 24), outputs=outputs)


def oral_truth(x):
    ka, ke, dose = (x[[name]].to_numpy() for name in ("ka", "ke", "dose"))

    def blood(t):
        return dose * ka / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))

    when = np.log(ka / ke) / (ka - ke)
    area = (dose * (1 - np.exp(-24 * ka)) - blood(24)) / ke
    return np.hstack([blood(HOURS), blood(24), area, blood(when), when, np.log(2) / ka])


def subjects(count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"ka": rng.uniform(0.6, 3, count), "ke": rng.uniform(0.05, 0.4, count), "dose": 100.0})


def test_every_kind_of_output_matches_its_closed_form_in_any_unit():
    x = subjects(300).assign(dose=np.logspace(-20, 20, 300))
    y = oral()(x)
    assert list(y.columns[:2]) == ["blood[t=0]", "blood[t=0.3]"]
    assert_allclose(y, oral_truth(x), rtol=2e-5)


def test_stiff_rows_switch_method_and_leave_the_others_alone():
    x = subjects(200)
    mixed = x.assign(ka=np.where(np.arange(200) % 9 == 0, 1e7, x["ka"]))
    y = oral()(mixed)
    assert_allclose(y, oral_truth(mixed), rtol=1e-4)
    assert_array_equal(y[mixed["ka"] < 10], oral()(x)[mixed["ka"] < 10])


def test_a_rows_numbers_depend_on_no_other_row_and_no_batch_size_compiles(monkeypatch):
    x = subjects(1_000).set_axis(np.arange(1_000)[::-1])
    whole = oral()(x)
    monkeypatch.setattr(jax, "jit", None)
    for picks in (slice(0, 0), slice(5, 6), slice(0, 129), slice(None, None, -3)):
        pd.testing.assert_frame_equal(oral()(x.iloc[picks]), whole.iloc[picks], check_exact=True)


def test_double_precision_stays_within_the_model():
    x = subjects(2)
    assert (oral()(x.assign(dose=100 + 1e-10))["top"] > oral()(x)["top"]).all()
    assert jnp.ones(1).dtype == jnp.float32


@BOTH
def test_boluses_and_infusions_add_up(stiff):
    times = np.array([0, 1, 2, 2.5, 4, 6.5, 10])
    model = ode(
        lambda t, y, p: {"a": -0.5 * y.a},
        initial={"a": 0},
        parameters=["lag", "length"],
        span=(0, 10),
        doses=[ode.dose("a", 2, at=[0, 4, 4]), ode.dose("a", 3, at=[1, 2], duration="length", lag="lag")],
        outputs={"a": ode.series("a", times), "over": ode.time_when("a", above=3.9), "top": ode.time_of_peak("a")},
        stiff=stiff,
    )
    x = pd.DataFrame({"lag": [0, 0.7, 20, 0.25, -1, 0], "length": [0.5, 2.5, 1, 0, 1, -1]})
    y = model(x).to_numpy()

    def given(start, length):
        since = times - start
        running = since.clip(0, length)
        filled = (1 - np.exp(-0.5 * running)) / (0.5 * length) if length else since >= 0
        return filled * np.exp(-0.5 * (since - running))

    for row, (lag, length) in zip(y[:4], x.to_numpy(), strict=False):
        truth = 2 * given(0, 0) + 4 * given(4, 0) + 3 * given(1 + lag, length) + 3 * given(2 + lag, length)
        assert_allclose(row[:-2], truth, rtol=2e-5)
    assert_array_equal(y[2, -2:], [4, 4])  # The bolus itself crosses the level, and is the peak.
    assert np.isnan(y[4:]).all()


@BOTH
def test_a_short_pulse_between_breaks_is_not_missed(stiff):
    model = ode(
        lambda t, y, p: {"a": jnp.where((t > 50) & (t <= 50.001), p.rate, 0)},
        initial={"a": 0},
        parameters=["rate"],
        span=(0, 100),
        breaks=[50, 50.001],
        outputs={"a": ode.final("a")},
        stiff=stiff,
    )
    assert_allclose(model(pd.DataFrame({"rate": [1e3]})), 1, rtol=1e-9)


@BOTH
def test_the_highest_of_many_peaks_and_a_level_that_is_only_grazed(stiff):
    model = ode(
        lambda t, y, p: {"x": p.growth * y.x + y.v, "v": p.growth * y.v - y.x},
        initial={"x": 0, "v": 1},
        parameters=["growth", "level"],
        span=(0, 30),
        outputs={
            "when": ode.time_of_peak("x"),
            "first": ode.time_when("x", above="level"),
            "or_end": ode.time_when("x", above="level", never=30),
        },
        stiff=stiff,
    )
    y = model(pd.DataFrame({"growth": [1e-5, -1e-5, 0, 0, 0], "level": [0.5, 0.5, 0.99995, 1.001, -1]}))
    assert_allclose(y["when"][:2], [np.pi / 2 + 8 * np.pi, np.pi / 2], atol=1e-4)
    assert_allclose(y["first"][2:], [np.arcsin(0.99995), np.nan, 0], atol=2e-4)
    assert y["or_end"][3] == 30


@BOTH
def test_failed_solves_are_rows_of_nan(stiff):
    def rhs(t, y, p):
        return {"y": p.square * y.y**2 - p.drain + 0 * jnp.sqrt(y.y) + p.wiggle * jnp.cos(1e6 * t)}

    outputs = {"early": ode.series("y", 0.1), "y": ode.final("y")}
    names = ["square", "drain", "wiggle"]
    model = ode(rhs, initial={"y": 1}, parameters=names, span=(0, 2), outputs=outputs, stiff=stiff, max_steps=2_000)
    rows = [[0.25, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1e5], [np.nan, 0, 0], [0, np.inf, 0]]
    y = model(pd.DataFrame(rows, columns=names)).to_numpy()
    assert_allclose(y[0], [1 / 0.975, 2], rtol=1e-5)
    assert np.isnan(y[1:]).all()


def test_slow_rows_are_gathered_instead_of_holding_up_every_block():
    model = ode(
        lambda t, y, p: {"x": p.w * y.v, "v": -p.w * y.x},
        initial={"x": 0, "v": 1},
        parameters=["w"],
        span=(0, 1),
        outputs={"x": ode.final("x")},
    )
    w = np.where(np.arange(2_048) % 100 == 0, 400.0, 1.0)
    model(pd.DataFrame({"w": [1.0]}))
    kernel, rounds = model._solver._kernels[0], []

    def counted(p, saved, patience):
        progress, values = kernel(p, saved, patience)
        rounds.append((np.asarray(progress)[1] - saved[1]).max())
        return progress, values

    model._solver._kernels[0] = counted
    assert_allclose(model(pd.DataFrame({"w": w}))["x"], np.sin(w), atol=1e-3)
    assert sum(rounds) < 1.5 * max(rounds)


def robertson(t, y, p):
    first, second, third = p["k"] * y["a"], 3e7 * y["b"] ** 2, 1e4 * y["b"] * y["c"]
    return {"a": third - first, "b": first - second - third, "c": second}


@pytest.mark.slow
@pytest.mark.parametrize("stiff", [True, None])
def test_robertsons_reactions_match_scipy(stiff):
    times = [1e-3, 1, 100, 1e4, 1e7]
    outputs = {name: ode.series(name, times) for name in "abc"}
    model = ode(
        robertson, initial={"a": 1, "b": 0, "c": 0}, parameters="k", span=(0, 1e7), outputs=outputs, stiff=stiff
    )

    def plain(t, y):
        return list(robertson(t, dict(zip("abc", y, strict=True)), {"k": 0.04}).values())

    truth = solve_ivp(plain, (0, 1e7), [1, 0, 0], "LSODA", t_eval=times, rtol=1e-11, atol=1e-20).y
    assert_allclose(model(pd.DataFrame({"k": [0.04]})).iloc[0], truth.ravel(), rtol=5e-5)


@pytest.mark.slow
def test_a_stiff_state_that_follows_a_forcing_is_right_between_steps():
    times = np.linspace(0.1, 20, 60)
    model = ode(
        lambda t, y, p: {"y": -p.k * (y.y - jnp.sin(t)) + jnp.cos(t)},
        initial={"y": 0},
        parameters=["k"],
        span=(0, 20),
        outputs={"y": ode.series("y", times)},
    )
    assert_allclose(model(pd.DataFrame({"k": [1, 1e3, 1e6, 1e9]})), np.tile(np.sin(times), (4, 1)), atol=2e-5)


@pytest.mark.slow
def test_saturable_elimination_of_a_dose_far_above_its_constant():
    model = ode(
        lambda t, y, p: {"c": -y.c / (p.km + y.c)},
        initial={"c": 5},
        parameters=["km"],
        span=(0, 10),
        outputs={"c": ode.series("c", [2, 4.9]), "gone": ode.time_when("c", below=1e-3)},
    )
    km = np.array([[1], [0.1], [0.01]]) / 2
    left = km * lambertw(5 / km * np.exp((5 - np.array([2, 4.9])) / km)).real
    truth = np.hstack([left, 5 - 1e-3 + km * np.log(5e3)])
    assert_allclose(model(pd.DataFrame({"km": km[:, 0]})), truth, rtol=1e-4)


@pytest.mark.parametrize("stepper", [steppers.explicit, steppers.implicit])
def test_steps_have_order_five_and_their_interpolants_order_four(stepper):
    def exact(t):
        return np.array([1 / (2 - np.sin(t)), -np.log(2 - np.sin(t))])

    def rates(t, y):
        return jnp.cos(t) * jnp.stack([y[0] * jnp.exp(y[1]), y[0]])

    t, h = np.full(2, 0.3), np.array([0.04, 0.02])
    with jax.enable_x64(True):
        step = jax.tree.map(np.asarray, jax.jit(stepper, static_argnums=0)(rates, t, exact(t), h))
    at_end = np.abs(step.y - exact(t + h)).max(axis=0)
    within = np.abs(steppers.polynomial(step.curve, 0.3) - exact(t + 0.3 * h)).max(axis=0)
    assert np.log2(at_end[0] / at_end[1]) > 5.6
    assert np.log2(within[0] / within[1]) > 4.6


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")
def test_a_gpu_gives_the_same_numbers():
    x = subjects(40_000)
    x.loc[::500, "ka"], x.loc[7, "ke"] = 1e7, np.nan
    assert_allclose(oral().replace(device="gpu")(x), oral()(x), rtol=1e-5)


@pytest.mark.parametrize("stiff", [None, True])
def test_a_short_pulse_is_found_without_a_break(stiff):
    def pulse(t, y, p):
        return {"a": jnp.where((t > p.start) & (t < p.start + 0.3), 10.0, 0.0)}

    outputs = {"given": ap.ode.final("a")}
    model = ap.ode(pulse, initial={"a": 1}, parameters=["start"], span=(0, 100), outputs=outputs, stiff=stiff)
    assert_allclose(model(pd.DataFrame({"start": np.linspace(5, 95, 64)}))["given"], 4, rtol=1e-2)
