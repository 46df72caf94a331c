"""The neural samplers, on a parabola whose conditionals are known: X2 = X1^2 + noise, and X3 apart."""

from functools import cache

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from truths import assert_agrees, named

import apportion as ap
from apportion.joints import Fitted
from apportion.joints.learned.neural import training

BLUR = 0.3
METHODS = {
    "autoregressive": ap.Autoregressive(width=32, depth=2, most_steps=1_500),
    "diffusion": ap.Diffusion(width=32, depth=2, most_steps=1_500),
    "repaint": ap.Diffusion("repaint", width=32, depth=2, adapt=False, steps=30, resampling=4, most_steps=1_500),
}
every_method = pytest.mark.parametrize("method", METHODS)
default_methods = pytest.mark.parametrize("method", ["autoregressive", "diffusion"])


def parabola(count, seed=0):
    first, noise, third = np.random.default_rng(seed).standard_normal((3, count))
    return named(np.column_stack([first, first**2 + BLUR * noise, third]))


@cache
def fitted(method):
    return ap.fit(parabola(4_000), METHODS[method], rng=0)


def rows_at(count, **values):
    return pd.DataFrame({"X1": 0.0, "X2": 0.0, "X3": 0.0} | values, index=range(count))


@default_methods
@pytest.mark.parametrize("first", [-1.2, 0.0, 0.8])
def test_the_curve_and_its_width_are_learned(method, first):
    second = fitted(method).redraw(rows_at(4_000, X1=first), ["X2"], rng=1).X2
    assert second.mean() == pytest.approx(first**2, abs=0.06)
    assert second.std() == pytest.approx(BLUR, rel=0.2)


@default_methods
def test_both_branches_are_drawn_and_the_gap_is_left_empty(method):
    first = fitted(method).redraw(rows_at(4_000, X2=2.25), ["X1"], rng=1).X1
    assert (first > 0).mean() == pytest.approx(0.5, abs=0.08)
    assert (np.abs(first.abs() - 1.5) < 0.4).mean() > 0.95


def test_repaint_follows_the_curve():
    means = [fitted("repaint").redraw(rows_at(1_000, X1=first), ["X2"], rng=1).X2.mean() for first in (-1.5, 0, 1.5)]
    assert means == pytest.approx([2.25, 0, 2.25], abs=0.45)


@every_method
def test_kept_inputs_survive_and_a_row_ignores_its_batch(method):
    sampler, rng = fitted(method).sampler, np.random.default_rng(2)
    rows, noise = parabola(700, 3).to_numpy()[None], rng.standard_normal((1, 700, 2, sampler.noise_size))
    order, cuts = np.array([[1, 2, 0]]), np.array([[0, 1, 2, 3]])
    moved = sampler.redraw(rows, order, cuts, noise)
    for cut in range(4):
        same = (moved[0, :, :, cut] == rows[0, :, None]).all(axis=(0, 1))
        assert sorted(np.flatnonzero(same)) == sorted(order[0, :cut])
    alone = sampler.redraw(rows[:, 650:], order, cuts[:, 1:2], noise[:, 650:])
    assert np.quantile(np.abs(alone - moved[:, 650:, :, 1:2]), 0.98) < 1e-3


@pytest.mark.parametrize("order", [["X1", "X2", "X3"], ["X2", "X3", "X1"]])
def test_the_rosenblatt_map_gives_independent_normals_and_inverts(order):
    joint, rows = fitted("autoregressive"), parabola(2_000, 4)
    rows = rows[joint.supports(rows.to_numpy())]
    scores = joint.to_normal(rows, order)
    assert max(stats.kstest(scores[name], "norm").statistic for name in order) < 0.05
    assert np.abs(np.corrcoef(scores.X1**2, scores.X2)[0, 1]) < 0.1  # 0.98 in the rows themselves
    assert np.quantile(np.abs(joint.from_normal(scores) - rows), 0.99) < 1e-3


@every_method
def test_no_subset_order_or_batch_compiles_anything(method, caplog):
    sampler, rng = fitted(method).sampler, np.random.default_rng(5)

    def use(orders, anchors, cuts):
        rows = parabola(orders * anchors).to_numpy()
        sequences = np.array([rng.permutation(3) for _ in range(orders)])
        noise = rng.standard_normal((orders, anchors, 2, sampler.noise_size))
        sampler.redraw(rows.reshape(orders, anchors, 3), sequences, np.tile(cuts, (orders, 1)), noise)
        if method == "autoregressive":
            sampler.carry(rows[None], rows[None, ::-1, None], sequences[:1], cuts[0])
            sampler.from_normal(sampler.to_normal(rows, sequences[0]), sequences[0], rows)

    def compilations(job):
        caplog.clear()
        with jax.log_compiles():
            job()
        return sum(record.getMessage().startswith("Compiling") for record in caplog.records)

    use(1, 5, [0])
    assert compilations(lambda: jax.jit(lambda x: x + 1)(np.ones(2))) == 1
    assert compilations(lambda: [use(1, 1, [1]), use(4, 33, [0, 1, 2, 3]), use(2, 700, [2])]) == 0


@default_methods
def test_shapley_effects_match_the_closed_form(method):
    # Y = X2 + X3 has the variance 2 + BLUR^2 + 1, and X1 knows 2 of it.
    variance = 3 + BLUR**2
    truth = {
        "shapley": np.array([1, 1 + BLUR**2, 1]) / variance,
        "first_full": np.array([2, 2 + BLUR**2, 1]) / variance,
        "total_independent": np.array([0, BLUR**2, 1]) / variance,
    }
    assert_agrees(ap.shapley(fitted(method), lambda x: x.X2 + x.X3, rng=0), truth, widest=0.06)


def test_a_seed_repeats_whatever_precision_jax_is_set_to():
    brief = ap.Autoregressive(width=32, depth=2, most_steps=150)
    first, again, other = (ap.fit(parabola(500), brief, rng=seed).sample(50, rng=0) for seed in (0, 0, 1))
    pd.testing.assert_frame_equal(first, again, check_exact=True)
    assert not np.allclose(first, other)
    single = fitted("diffusion").sample(50, rng=0)
    assert not jax.config.jax_enable_x64
    with jax.enable_x64(True):
        assert np.median(np.abs(fitted("diffusion").sample(50, rng=0) - single)) < 1e-4


def test_training_stops_by_itself_when_a_gaussian_will_do(monkeypatch):
    calls, learn = [], training._learn
    monkeypatch.setattr(training, "_learn", lambda *given: calls.append(1) or learn(*given))
    draws = named(np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 3_000))
    joint = ap.fit(draws, ap.Autoregressive(width=32, depth=2), rng=0)
    assert joint.description.startswith("a Gaussian, on which")
    assert len(calls) < 20


def test_a_diverging_run_is_retried_more_gently(monkeypatch):
    rates, attempt = [], training.Ensemble._attempt
    monkeypatch.setattr(
        training.Ensemble, "_attempt", lambda self, rate, *rest: rates.append(rate) or attempt(self, rate, *rest)
    )
    joint = ap.fit(parabola(2_000), ap.Autoregressive(width=32, depth=2, rate=3.0, most_steps=400), rng=0)
    assert len(rates) > 1 and rates[-1] < rates[0]
    assert joint.redraw(rows_at(2_000, X1=1.0), ["X2"], rng=0).X2.mean() == pytest.approx(1, abs=0.15)


def test_a_run_that_always_diverges_is_refused_each_time_it_is_asked_for():
    joint = Fitted(fitted("autoregressive").draws, ap.Autoregressive(width=32, depth=2, rate=1e9), 0)
    for _ in range(2):
        with pytest.raises(ap.InputError, match=r"diverged at each of 3 learning rates.*Lower `rate`"):
            joint.sample(1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ap.Autoregressive("spline"), 'must be "mixture" or "gaussian"'),
        (lambda: ap.Autoregressive(width=0), "`width` must be"),
        (lambda: ap.Autoregressive(rate=float("nan")), "`rate` must be"),
        (lambda: ap.Autoregressive(adapt="no"), "`adapt` must be"),
        (lambda: ap.Diffusion(steps=1), "`steps` must be"),
        (lambda: ap.Diffusion(resampling=3), "belongs to RePaint"),
        (lambda: ap.fit(parabola(200), "flow"), "There is no sampler 'flow'"),
        (lambda: ap.fit(parabola(200), ap.Diffusion), "There is no sampler"),
        (lambda: ap.fit(np.random.default_rng(0).random((600, 101)), ap.Diffusion(adapt=False)), "at most 100 inputs"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(ap.InputError, match=message):
        make()


@pytest.mark.slow
def test_a_gaussian_head_cannot_leave_the_gap_empty():
    joint = ap.fit(parabola(4_000), ap.Autoregressive("gaussian", width=32, depth=2, adapt=False), rng=0)
    assert joint.redraw(rows_at(4_000, X1=1.0), ["X2"], rng=1).X2.mean() == pytest.approx(1, abs=0.08)
    assert (joint.redraw(rows_at(4_000, X2=2.25), ["X1"], rng=1).X1.abs() < 0.7).mean() > 0.25


@pytest.mark.slow
@default_methods
def test_exact_relations_constants_and_categories_are_kept(method):
    draws = parabola(3_000).assign(total=lambda x: x.X1 + x.X2, fixed=7.0, side=lambda x: np.where(x.X1 > 0, "r", "l"))
    draws[["X1", "X2", "total"]] += [-20, -20, -40]  # negative, so that no logarithm is on offer
    rows = ap.fit(draws, method, rng=0).sample(2_000, rng=0)
    assert np.abs(rows.total - rows.X1 - rows.X2).max() < 1e-5
    assert np.allclose(rows.fixed, 7)
    assert ((rows.X1 > -20) == (rows.side == "r")).mean() > 0.95


@pytest.mark.slow
def test_diffusion_borrows_a_rosenblatt_map():
    truth = {"first_independent": np.array([0, BLUR**2, 1]) / (3 + BLUR**2)}
    assert_agrees(ap.sobol(fitted("diffusion"), lambda x: x.X2 + x.X3, rng=0), truth, widest=0.06)
