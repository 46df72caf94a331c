"""The public functions treat the options that they share alike."""

import inspect

import matplotlib
import numpy as np
import pandas as pd
import pytest

import apportion as ap
from apportion.study.method import find, method_names

INPUTS = ap.Gaussian({"a": 0, "b": 0}, np.eye(2))


def nested(inputs, model, **options):
    return ap.nested(inputs, ap.Gaussian({"z": 0}, [[1]]), model, **options)


def total(x):
    return x.a + x.b


def broken(x):
    raise RuntimeError("no licence")


DROPPING = [ap.shapley, ap.sobol, ap.delta, ap.pawn, ap.two_stage_delta, ap.compare, ap.prcc, ap.hsic, nested]


@pytest.mark.parametrize("method", [*DROPPING, ap.linearised])
def test_a_budget_may_be_written_as_a_float(method):
    assert 0 < method(INPUTS, total, budget=1e3, rng=0).runs <= 1_000
    with pytest.raises(ap.InputError, match="`budget` must be a whole number"):
        method(INPUTS, total, budget=1_000.5)


@pytest.mark.parametrize("method", DROPPING)
def test_failures_is_stop_or_drop(method):
    with pytest.raises(ap.InputError, match='`failures` must be "stop" or "drop"'):
        method(INPUTS, total, failures="skip")


@pytest.mark.parametrize("method", [find(name).function for name in method_names()])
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


def test_an_option_has_one_type_and_one_default_wherever_it_is_taken():
    shared = [
        "outputs",
        "budget",
        "groups",
        "constraint",
        "failures",
        "threshold",
        "false_positives",
        "resamples",
        "null",
        "rng",
        "progress",
    ]
    signatures = {name: inspect.signature(find(name).function).parameters for name in method_names()}
    for option in shared:
        assert len({(own[option].annotation, own[option].default) for own in signatures.values() if option in own}) == 1
    for own in signatures.values():
        assert not [parameter for parameter in own.values() if parameter.kind == parameter.VAR_KEYWORD]
        assert "model" not in own or {"budget", "rng", "progress"} <= set(own)


@pytest.mark.parametrize("method", [ap.sobol, ap.two_matrix, ap.efast, ap.pce, ap.dgsm])
def test_the_threshold_changes_no_number(method):
    usual, other = (method(INPUTS, total, budget=2_000, rng=0, **given) for given in ({}, {"threshold": 0.6}))
    pd.testing.assert_frame_equal(usual.to_frame(), other.to_frame())
    assert (usual.threshold, other.threshold) == (0.1, 0.6)


@pytest.mark.parametrize("method", [ap.shapley, ap.delta, ap.prcc, ap.hsic, ap.two_matrix, ap.morris])
def test_an_output_that_varies_only_by_rounding_is_undefined(method):
    table = method(INPUTS, lambda x: np.sin(x.a) ** 2 + np.cos(x.a) ** 2, budget=1_000, rng=0).to_frame()
    assert (table.status == "undefined").all() and table.estimate.isna().all()


@pytest.mark.parametrize("method", [ap.shapley, ap.delta, ap.prcc, ap.hsic, ap.linearised, ap.compare])
def test_the_model_is_given_no_row_that_breaks_the_constraint(method):
    def model(x):
        assert (x.a > -1).all()
        return x.a + x.b

    assert method(INPUTS, model, budget=1_000, constraint=lambda x: x.a > -1, rng=0).runs > 0


@pytest.mark.parametrize("method", [ap.delta, ap.prcc, ap.hsic])
def test_the_real_draws_inside_a_stated_distribution_are_what_is_run(method):
    draws, seen = INPUTS.sample(300, rng=0), []
    method(ap.Blocks(draws, {"dose": 1.0}), lambda x: seen.append(x) or total(x), rng=0)
    assert pd.concat(seen)["a"].isin(draws["a"]).all()
