"""What every joint distribution promises, stated or learned."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import apportion as ap

CORR = np.array([[1, 0.6, -0.3], [0.6, 1, 0.1], [-0.3, 0.1, 1]])
SKEWED = {"a": stats.gamma(3), "b": ap.pert(low=0, mode=1, high=4), "c": ap.truncated(stats.norm(), low=-1)}
NORMALS = {name: stats.norm() for name in "abc"}
ROWS = 8_000


def copula(**options):
    return ap.Copula(SKEWED, CORR, scale="spearman", **options)


STATED = {
    "gaussian": lambda: ap.Gaussian({"a": 1, "b": -2, "c": 0}, 4 * CORR),
    "lognormal": lambda: ap.LogNormal(mean={"a": 5, "b": 40, "c": 1}, cv=0.3, corr=CORR),
    "copula": copula,
    "t copula": lambda: copula(df=4),
    "independent": lambda: ap.Copula(SKEWED),
    "blocks": lambda: ap.Blocks(
        {"c": stats.uniform()}, ap.Copula({"b": stats.beta(2, 3), "a": stats.norm()}, 0.7, scale="kendall", df=5)
    ),
}
SAMPLED = {
    "vine": lambda: ap.Vine(SKEWED, [{"between": ("a", "b"), "family": "clayton", "tau": 0.4}]),
    "driven": lambda: ap.Driven(NORMALS, lambda x: {"a": x.a, "b": x.a + x.b, "c": np.exp(0.2 * (x.a + x.c))}),
    "constrained": lambda: ap.Copula(NORMALS).where(lambda x: x.a + x.b > -1),
    "blocks with draws": lambda: ap.Blocks(copula().sample(ROWS, 1)[["a", "b"]], {"c": stats.norm()}),
}
LEARNED = {
    f"fitted {method}": lambda method=method: ap.fit(copula().sample(ROWS, 1), method, rng=0)
    for method in ("gaussian-copula", "mixture", "vine")
}
MAKERS = STATED | SAMPLED | LEARNED
made = cache(lambda kind: MAKERS[kind]())


@pytest.fixture(params=MAKERS)
def joint(request):
    return made(request.param)


def features(rows):
    """Bounded functions of ranks: means, spreads, and every pair's linear and curved association."""
    ranks = rows.rank(pct=True).to_numpy() - 0.5
    powers = np.hstack([np.ones((len(ranks), 1)), ranks, ranks**2])
    return (powers[:, :, None] * powers[:, None])[:, *np.triu_indices(powers.shape[1], 1)]


def test_seeds_repeat(joint):
    rows = joint.sample(50, 0)
    assert tuple(rows.columns) == joint.names
    assert rows.equals(joint.sample(50, 0))
    assert not rows.equals(joint.sample(50, 1))
    assert joint.redraw(rows, ["b"], 2).equals(joint.redraw(rows, ["b"], 2))


@pytest.mark.parametrize("free", [["a"], ["c", "b"]])
def test_kept_columns_survive_and_the_rest_stay_in_the_support(joint, free):
    rows = joint.sample(500, 0).set_axis(range(1_000, 1_500))
    redrawn = joint.redraw(rows, free, 1)
    assert redrawn.drop(columns=free).equals(rows.drop(columns=free))
    assert (redrawn[free] != rows[free]).all(axis=None)
    assert joint.supports(redrawn.to_numpy()).all()


@pytest.mark.parametrize("free", [["a"], ["c", "b"]])
def test_conditional_moments_match(joint, free):
    """Only the true conditional leaves the joint moments unchanged, while forgetting the values it replaces."""
    rows = joint.sample(ROWS, 0)
    first, second = joint.redraw(rows, free, 1), joint.redraw(rows, free, 2)
    before, after = np.split(features(pd.concat([rows, first])), 2)
    change = after - before
    assert (np.abs(change.mean(axis=0)) <= 4.5 * change.std(axis=0) / np.sqrt(ROWS) + 1e-12).all()
    memory = (rows[free] - first[free]).abs() - (second[free] - first[free]).abs()
    assert (memory.mean().abs() <= 4.5 * memory.sem()).all()


@pytest.mark.parametrize("order", ["abc", "cab"])
def test_the_rosenblatt_map_inverts_and_gives_independent_normals(joint, order):
    rows = joint.sample(ROWS // 2, 0)
    scores = joint.to_normal(rows, list(order))
    errors = (joint.from_normal(scores) - rows).abs() / rows.std()
    assert (errors.quantile(0.999) < 1e-3).all()
    assert np.abs(scores.mean()).max() < 4.5 / np.sqrt(len(rows))
    assert np.abs(scores.cov() - np.eye(3)).max(axis=None) < 4.5 * np.sqrt(2 / len(rows))


def test_independent_keeps_the_marginals_and_nothing_else(joint):
    free = joint.independent()
    rows, others = joint.sample(2_000, 0), free.sample(2_000, 1)
    assert free.names == joint.names
    assert not free.dependent
    assert min(stats.ks_2samp(rows[name], others[name]).pvalue for name in joint.names) > 1e-4
    assert np.abs(others.corr("spearman") - np.eye(3)).max(axis=None) < 4.5 / np.sqrt(2_000)


@pytest.mark.parametrize("kind", [kind for kind in MAKERS if kind != "constrained"])
def test_the_marginals_are_kept(kind):
    assert made(kind).check(rng=0).ok


@pytest.mark.parametrize("kind", MAKERS)
def test_a_saved_study_has_the_same_inputs(kind, tmp_path):
    study = ap.Study(made(kind), rng=0)
    study.save(tmp_path / "study")
    assert ap.Study.load(tmp_path / "study").plan().equals(study.plan())
