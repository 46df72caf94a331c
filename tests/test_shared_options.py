"""The public functions treat the options that they share alike."""

import matplotlib
import numpy as np
import pytest

import apportion as ap

INPUTS = ap.Gaussian({"a": 0, "b": 0}, np.eye(2))


def nested(inputs, model, **options):
    return ap.nested(inputs, ap.Gaussian({"z": 0}, [[1]]), model, **options)


def total(x):
    return x.a + x.b


def broken(x):
    raise RuntimeError("no licence")


DROPPING = [ap.shapley, ap.sobol, ap.delta, ap.pawn, ap.two_stage_delta, ap.compare, nested]


@pytest.mark.parametrize("method", [*DROPPING, ap.linearised])
def test_a_budget_may_be_written_as_a_float(method):
    assert 0 < method(INPUTS, total, budget=1e3, rng=0).runs <= 1_000
    with pytest.raises(ap.InputError, match="`budget` must be a whole number"):
        method(INPUTS, total, budget=1_000.5)


@pytest.mark.parametrize("method", DROPPING)
def test_failures_is_stop_or_drop(method):
    with pytest.raises(ap.InputError, match='`failures` must be "stop" or "drop"'):
        method(INPUTS, total, failures="skip")


@pytest.mark.parametrize("method", [ap.analyze, ap.shapley, ap.sobol, ap.delta, ap.pawn, ap.optimal_transport])
def test_an_unknown_option_is_named_with_the_function(method):
    with pytest.raises(ap.InputError, match=f"`{method.__name__}` has no option `seed`"):
        method(INPUTS, total, seed=0)


def test_every_joint_checks_the_size_of_a_sample():
    for joint in (INPUTS, INPUTS.as_copula()):
        assert len(joint.sample(1e2, rng=0)) == 100
        with pytest.raises(ap.InputError, match="`n` must be"):
            joint.sample(-1)


@pytest.mark.parametrize("method", DROPPING)
def test_a_model_that_always_raises_is_quoted_though_failures_are_dropped(method):
    with pytest.raises(ap.InputError, match="no licence"):
        method(INPUTS, broken, budget=1_000, failures="drop", rng=0)


def test_nested_uses_the_real_draws_inside_a_stated_distribution():
    draws = INPUTS.sample(150, rng=0)
    result = nested(ap.Blocks(draws, {"dose": 1.0}), total, outer=600, inner=4, rng=0)
    assert result.outer_draws["a"].isin(draws["a"]).all()
    assert any("fewer than `outer`" in note for note in result.notes)


@pytest.mark.parametrize("method", [ap.compare, ap.linearised, nested])
def test_figures_ignore_the_users_layout_engine(method):
    with matplotlib.rc_context({"figure.autolayout": True}):  # which would warn that it cannot place the axes
        assert method(INPUTS, total, budget=1_000, rng=0).plot().png().startswith(b"\x89PNG")
