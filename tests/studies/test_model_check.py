"""A model that is neither deterministic nor stochastic is stopped with the cause, by every method. No sound one is."""

import contextlib
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import apportion as ap
from apportion.study.loop import Loop, Rounds

INPUTS = ap.Copula(dict.fromkeys("abc", stats.norm()))


def linear(x):
    return x["a"] + 2 * x["b"] + x["c"]


UNSOUND = {
    "sorts": (lambda x: linear(x.sort_values("c", ignore_index=True)), "order of its rows"),
    "splits": (lambda x: pd.concat([linear(x[x.a > 0]), linear(x[x.a <= 0])], ignore_index=True), "order of its rows"),
    "scales": (lambda x: (linear(x) + 20) / (linear(x) + 20).max(), "other rows of its batch"),
    "centres": (lambda x: linear(x) - linear(x).mean(), "other rows of its batch"),
    "reseeds": (lambda x: linear(x) + np.random.default_rng(1).normal(size=len(x)), "seeds its random numbers"),
    "sorts a 0/1 output": (lambda x: linear(x.sort_values("c", ignore_index=True)) > 3, "order of its rows"),
}

SOUND = {
    "deterministic": lambda x, rng: linear(x),
    "0/1": lambda x, rng: linear(x) > 4,
    "rounding by batch": lambda x, rng: linear(x) * (1 + 1e-6 * np.sin(len(x))),
    "a solver's error by batch": lambda x, rng: {
        "y": linear(x),
        "steady": 100 + 0.01 * x.a + 0.01 * np.sin(x.b.sum()),
        "decayed": 1e-7 * np.sin(x.a + x.b.sum()),
    },
    "noisy": lambda x, rng: linear(x) + rng.normal(size=len(x)),
    "rare chance": lambda x, rng: rng.random(len(x)) < special.expit(0.8 * x.a + 0.6 * x.b - 3.5),
    "steep chance": lambda x, rng: rng.random(len(x)) < special.expit(8 * x.a),
    "counts": lambda x, rng: rng.poisson(np.exp(x.a - 3)),
    "coin": lambda x, rng: x.a + rng.integers(2, size=len(x)),
    "rare jumps": lambda x, rng: x.a + rng.exponential(10, len(x)) * (rng.random(len(x)) < 0.1),
}


def nested(inputs, model, **options):
    return ap.nested(ap.Copula({"a": stats.norm()}), ap.Copula(dict.fromkeys("bc", stats.norm())), model, **options)


METHODS = [ap.shapley, ap.sobol, ap.delta, ap.two_stage_delta, ap.hsic, ap.prcc, ap.compare, nested]
METHODS += [ap.two_matrix, ap.efast, ap.pce, ap.morris, ap.dgsm]


def checked(model, budget, seed):
    """The loop after one round, as a method with no other would leave it."""
    loop = Loop("test", seed, budget)
    rows = INPUTS.sample(loop.allowance(10) or 2_000, rng=seed)
    Rounds(loop.run(rows)).run(ap.Model(model), False, loop)
    return loop


@pytest.mark.parametrize("fault", UNSOUND)
@pytest.mark.parametrize("method", METHODS)
def test_an_unsound_model_is_stopped_with_the_cause(method, fault):
    model, cause = UNSOUND[fault]
    with pytest.raises(ap.ModelError, match=cause):
        method(INPUTS, model, budget=16_000 if "0/1" in fault else 4_000, rng=0)


@pytest.mark.parametrize("method", [None, partial(ap.delta, INPUTS), partial(ap.morris, INPUTS)])
@pytest.mark.parametrize("fault", ["sorts", "scales", "reseeds"])
def test_an_unsound_simulator_stays_stopped_in_its_design(method, fault, tmp_path):
    (model, cause), again = UNSOUND[fault], {"method": method} if method else {}
    standing = ap.design(method or INPUTS, tmp_path, budget=1_000, rng=0)
    with pytest.raises(ap.ModelError, match=f"{cause}.*new folder"):
        while standing.result is None:
            runs = standing.runs
            standing = ap.collect(tmp_path, runs[["run_id"]].assign(y=np.asarray(model(runs))), **again)
    with pytest.raises(ap.ModelError, match=cause):
        ap.collect(tmp_path, **again)


@pytest.mark.parametrize("method", [ap.shapley, ap.sobol, ap.two_matrix])
@pytest.mark.parametrize("kind", ["rare chance", "counts"])
def test_rare_noise_is_credited_to_no_input(method, kind):
    model = partial(SOUND[kind], rng=np.random.default_rng(0))
    table = method(INPUTS, model, budget=30_000, rng=0).to_frame().set_index(["input", "measure"])
    assert table.loc[("", "unexplained"), "estimate"] > 0.8
    assert table.loc["c", "low"].max() < 0.01 and table.loc["c", "high"].max() < 0.2


@pytest.mark.parametrize("method", [ap.efast, ap.morris])
def test_rare_noise_stops_the_methods_that_cannot_measure_it(method):
    with pytest.raises(ap.InputError, match="different values"):
        method(INPUTS, partial(SOUND["rare chance"], rng=np.random.default_rng(0)), rng=0)


def test_a_small_budget_loses_two_runs():
    assert checked(linear, 30, 0).runs == 28  # 26, and two of them again


@pytest.mark.parametrize("seeds", [4, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_model_is_never_stopped(kind, seeds):
    for seed in range(seeds):
        for budget in (30, 100, 1_000, None):
            loop = checked(partial(SOUND[kind], rng=np.random.default_rng(seed)), budget, seed)
            assert loop.runs <= (budget or np.inf)
        assert (loop.noise > 1e-5).any() == (list(SOUND).index(kind) >= 3)


@pytest.mark.slow
@pytest.mark.parametrize("fault", UNSOUND)
def test_an_unsound_model_seldom_escapes(fault):
    escaped = {None: 0} if "0/1" in fault else {1_000: 0, None: 0}
    for seed in range(100):
        for budget in escaped:
            with contextlib.suppress(ap.ModelError):
                checked(UNSOUND[fault][0], budget, seed)
                escaped[budget] += 1
    assert max(escaped.values()) <= 2
