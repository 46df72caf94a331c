"""The directed model, against conditionals that are known exactly."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import softmax
from truths import normal_draws

import apportion as ap
from apportion.joints.quadrature import Tabulated

LEAVES = [f"x{j}" for j in range(20)]
WALK = np.minimum.outer(np.arange(1, 41), np.arange(1, 41)) / 40 + 0.3 * np.eye(40)


def shuffled(columns, rng):
    frame = pd.DataFrame(columns)
    return frame[rng.permutation(frame.columns)]


def funnel(count, seed=0):
    """Twenty effects about `mu`, with the log spread `v`."""
    rng = np.random.default_rng(seed)
    v, mu = 0.5 * rng.normal(size=count), rng.normal(size=count)
    return shuffled({"v": v, "mu": mu} | {name: mu + np.exp(v) * rng.normal(size=count) for name in LEAVES}, rng)


def sheet(count, seed=0):
    """Four free rates, and two that the data tie to them within 2%."""
    rng = np.random.default_rng(seed)
    a, b, c, d = np.exp(0.4 * rng.normal(size=(4, count)))
    e, f = np.exp(0.02 * rng.normal(size=(2, count))) * [a + b * c, c / (b + d)]
    return shuffled({"a": a, "b": b, "c": c, "d": d, "e": e, "f": f}, rng)


def off_the_sheet(x):
    return np.log([x.e / (x.a + x.b * x.c), x.f * (x.b + x.d) / x.c]) / 0.02


def walk(count, seed=0):
    """Forty correlated levels, whose mean and spread both follow `v`."""
    rng = np.random.default_rng(seed)
    v = 0.4 * rng.normal(size=(count, 1))
    levels = v**2 + np.exp(v) * rng.multivariate_normal(np.zeros(40), WALK, count) @ (np.eye(40) + 0.1)
    return shuffled({"v": v[:, 0]} | {f"x{j}": level for j, level in enumerate(levels.T)}, rng)


@cache
def fitted(maker):
    return ap.fit(maker(4_000), rng=0)


def inside(maker, count):
    joint = fitted(maker)
    rows = maker(count, 1)[list(joint.names)]
    return rows[joint.supports(rows.to_numpy())]


def conditional_moments(joint, rows, free, name, repeats=40):
    values = joint.redraw(rows.loc[rows.index.repeat(repeats)], free, rng=0)[name].to_numpy().reshape(-1, repeats)
    return values.mean(axis=1), values.var(axis=1, ddof=1)


def assert_moments(found, means, variances, repeats=40):
    """The squared error of the mean, which is the bias of a cost, is under 4% of the variance beyond its noise."""
    assert np.mean((found[0] - means) ** 2) / np.mean(variances) < 1.25 / repeats + 0.04
    assert found[1].mean() == pytest.approx(np.mean(variances), rel=0.25)


@pytest.mark.parametrize(("maker", "words"), [(funnel, "up to 2 parents"), (sheet, "up to 3"), (walk, "correlated")])
def test_auto_finds_the_structure_whatever_the_order_of_the_columns(maker, words):
    assert "a directed model" in fitted(maker).description
    assert words in fitted(maker).description


def test_auto_keeps_a_mixture_where_that_is_likelier():
    gaussian = normal_draws(0.5 + 0.5 * np.eye(6), 2_000)
    assert "directed" not in ap.fit(gaussian, rng=0).description
    modes = gaussian + 6 * np.random.default_rng(0).integers(2, size=(2_000, 1)) * np.array([1, -1, 1, 1, -1, 1])
    assert "directed" not in ap.fit(modes, rng=0).description


def test_many_skewed_inputs_of_a_gaussian_copula_keep_their_gaussian():
    draws = np.sinh(normal_draws(np.corrcoef(np.random.default_rng(0).normal(size=(34, 50))), 1_000))
    assert "a Gaussian on each input's best scale" in ap.fit(draws, rng=0).description


@pytest.mark.parametrize("kept", [3, 10, 20])
def test_a_scale_is_learned_from_the_spread_of_the_kept_effects(kept):
    rows, grid = inside(funnel, 400), np.linspace(-3, 3, 601)
    squares = (rows[LEAVES[:kept]].sub(rows.mu, axis=0) ** 2).sum(axis=1).to_numpy()[:, None]
    mass = softmax(-2 * grid**2 - kept * grid - squares * np.exp(-2 * grid) / 2, axis=1)
    found = conditional_moments(fitted(funnel), rows, ["v", *LEAVES[kept:]], "v")
    assert_moments(found, mass @ grid, mass @ grid**2 - (mass @ grid) ** 2)


@pytest.mark.parametrize("kept", [5, 30])
def test_correlated_leaves_inform_their_hub_and_each_other(kept):
    rows, grid = inside(walk, 300), np.linspace(-2, 2, 201)[:, None]
    cov = (np.eye(40) + 0.1) @ WALK @ (np.eye(40) + 0.1)
    names, precision = [f"x{j}" for j in range(40)], np.linalg.inv(cov[:kept, :kept])
    gaps = rows[names[:kept]].to_numpy() - grid[..., None] ** 2
    squares = ((gaps @ precision) * gaps).sum(axis=-1)
    mass = softmax(-(grid**2) / 0.32 - kept * grid - squares * np.exp(-2 * grid) / 2, axis=0)
    slopes = precision @ cov[:kept, -1]
    last = grid**2 + gaps @ slopes, np.exp(2 * grid) * (cov[-1, -1] - cov[-1, :kept] @ slopes)
    for name, (means, variances) in {"v": (grid, 0), "x39": last}.items():
        mean = (mass * means).sum(axis=0)
        found = conditional_moments(fitted(walk), rows, ["v", *names[kept:]], name)
        assert_moments(found, mean, (mass * (variances + (means - mean) ** 2)).sum(axis=0))


@pytest.mark.parametrize("free", ["b", "ab", "bcd", "abcd", "cef"])
def test_redraws_stay_on_a_thin_curved_sheet(free):
    scores = off_the_sheet(fitted(sheet).redraw(inside(sheet, 2_000), list(free), rng=0))
    assert np.abs(scores.mean(axis=1)).max() < 0.15
    assert np.abs(scores.std(axis=1) - 1).max() < 0.15


@pytest.mark.parametrize("maker", [funnel, sheet, walk])
def test_redraws_never_look_at_the_values_that_they_replace(maker):
    rows, rng = inside(maker, 60), np.random.default_rng(0)
    for count in (1, 2, rows.shape[1] // 2):
        free = list(rng.choice(rows.columns, count, replace=False))
        others = rows.assign(**{name: rows[name].to_numpy()[::-1] for name in free})
        assert np.allclose(*(fitted(maker).redraw(x, free, rng=0) for x in (rows, others)), atol=1e-3)


@pytest.mark.parametrize("maker", [funnel, sheet, walk])
def test_the_rosenblatt_map_of_any_order_inverts_and_gives_nearly_normal_scores(maker):
    joint, rows = fitted(maker), inside(maker, 1_500)
    scores = joint.to_normal(rows, list(np.random.default_rng(0).permutation(joint.names)))
    assert ((joint.from_normal(scores) - rows).abs() / rows.std()).quantile(0.99).max() < 1e-3
    assert np.abs(scores.mean()).max() < 0.5  # a scale is mapped about its mode, which lies below its mean
    assert np.abs(scores.corr() - np.eye(rows.shape[1])).max(axis=None) < 0.15


@pytest.mark.parametrize("maker", [funnel, walk])
def test_a_saved_model_redraws_alike(maker, tmp_path):
    joint, rows = fitted(maker), inside(maker, 50)
    joint.save(tmp_path / "joint.npz")
    free = ["v", "x1", "x7"]
    assert ap.load_joint(tmp_path / "joint.npz").redraw(rows, free, 0).equals(joint.redraw(rows, free, 0))


def test_a_hub_is_found_from_many_links_that_are_each_too_faint():
    """Each of 150 effects has a correlation of 0.05 with the hub. Together they leave it 0.73 of its variance."""
    rng = np.random.default_rng(0)
    hub = rng.normal(size=(2_000, 1))
    draws = pd.DataFrame(0.05 * hub + rng.normal(size=(2_000, 150))).add_prefix("x").assign(hub=hub[:, 0])
    joint = ap.fit(draws, rng=0)
    assert "directed" in joint.description
    spread = conditional_moments(joint, draws[:200], ["hub"], "hub")[1].mean()
    assert spread == pytest.approx(1 / (1 + 150 * 0.05**2), abs=0.08)


def test_weights_count():
    """Weighting by exp(2 v) moves v from 0 to 0.5, and leaves the effects given v as they were."""
    draws = funnel(6_000)
    rows = ap.fit(ap.as_draws(draws.assign(w=np.exp(2 * draws.v)), weights="w"), "directed", rng=0).sample(8_000, 0)
    assert rows.v.mean() == pytest.approx(0.5, abs=0.06)
    assert ((rows.x0 - rows.mu) * np.exp(-rows.v)).std() == pytest.approx(1, abs=0.06)


def test_a_slow_chain_earns_no_false_parents():
    steps = np.random.default_rng(0).normal(size=(4_300, 12))
    chain = pd.DataFrame(lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], steps, axis=0)[300:]).add_prefix("x")
    assert "up to 0 parents" in ap.fit(chain, "directed", rng=0).description


def test_effects_that_sum_to_zero_still_do():
    draws = walk(2_000).assign(last=lambda x: -x.filter(like="x").sum(axis=1))
    joint = ap.fit(ap.Draws(tuple(draws), draws.to_numpy(), np.zeros(len(draws), int)), rng=0)
    assert "directed" in joint.description
    rows = joint.redraw(draws[:200], ["v", "x3", "x8", "last"], rng=0)
    assert np.abs(rows.drop(columns="v").sum(axis=1)).max() < 1e-3


@pytest.mark.parametrize("width", [1.0, 1e-4])
def test_quadrature_finds_a_peak_of_any_width(width):
    centres, scores = np.array([-2.0, 0.123, 3.0]), np.linspace(-3, 3, 7)[:, None] + np.zeros(3)
    found = Tabulated.of(lambda rows, x: -(((x - centres[rows]) / width) ** 2) / 2, np.full(3, -9.0), np.full(3, 9.0))
    assert (found.quantiles(scores) - centres) / width == pytest.approx(scores, abs=0.02)
    assert found.scores(found.quantiles(scores)[1]) == pytest.approx(scores[1], abs=1e-6)
