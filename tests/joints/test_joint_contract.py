"""What every joint distribution promises, stated or learned."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import apportion as ap
from apportion.joints.learned.samplers import SAMPLERS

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
    "dirichlet": lambda: ap.Dirichlet({"a": 3, "b": 0.7, "c": 12}, rest=2),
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
# The same rows without the library, for the kinds that state no marginals for a check to compare with.
BY_HAND = {
    "driven": lambda z: pd.DataFrame({"a": z[0], "b": 2**0.5 * z[1], "c": np.exp(0.2 * 2**0.5 * z[2])}),
    "constrained": lambda z: pd.DataFrame(z.T, columns=list("abc")).query("a + b > -1"),
    "blocks with draws": lambda z: pd.DataFrame(
        {"a": stats.gamma(3).ppf(stats.norm.cdf(z[0])), "b": 4 * stats.beta(2, 4).ppf(stats.norm.cdf(z[1])), "c": z[2]}
    ),
}


def learned(sampler):
    settings = SAMPLERS[sampler].settings
    if settings is None:
        return ap.fit(copula().sample(ROWS, 1), sampler, rng=0)
    # A network is kept only where it beats a Gaussian, so these draws bend.
    a, noise, c = np.random.default_rng(1).standard_normal((3, ROWS))
    draws = pd.DataFrame({"a": a, "b": a + 0.3 * a**2 + noise, "c": c})
    joint = ap.fit(draws, settings(width=32, depth=2, most_steps=600), rng=0)
    assert "did not improve" not in joint.description
    return joint


LEARNED = {f"fitted {sampler}": partial(learned, sampler) for sampler in SAMPLERS if sampler != "auto"}
NETWORKS = [f"fitted {sampler}" for sampler, own in SAMPLERS.items() if own.settings]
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
@pytest.mark.parametrize("kind", MAKERS)
def test_conditional_moments_match(kind, free):
    """Only the true conditional leaves the joint moments unchanged, while forgetting the values it replaces."""
    joint = made(kind)
    # A network learns each subset's conditional apart, from ROWS draws, whose noise doubles the variance.
    limit = 4.5 * np.sqrt((2 if kind in NETWORKS else 1) / ROWS)
    rows = joint.sample(ROWS, 0)
    first, second = joint.redraw(rows, free, 1), joint.redraw(rows, free, 2)
    before, after = np.split(features(pd.concat([rows, first])), 2)
    change = after - before
    assert (np.abs(change.mean(axis=0)) <= limit * change.std(axis=0) + 1e-12).all()
    memory = (rows[free] - first[free]).abs() - (second[free] - first[free]).abs()
    assert (memory.mean().abs() <= 4.5 * memory.sem()).all()


@pytest.mark.parametrize("order", ["abc", "cab"])
@pytest.mark.parametrize(  # diffusion trains a second, full-sized network for its map
    "kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind == "fitted diffusion")) for kind in MAKERS]
)
def test_the_rosenblatt_map_inverts_and_gives_independent_normals(kind, order):
    joint = made(kind)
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


@pytest.mark.parametrize("kind", [kind for kind in MAKERS if kind not in BY_HAND])
def test_the_marginals_are_kept(kind):
    check = made(kind).check(rng=0)
    assert check.marginals["kept"].notna().all() and check.ok


@pytest.mark.parametrize("kind", BY_HAND)
def test_marginals_that_are_only_implied_are_right(kind):
    rows, truth = made(kind).sample(ROWS // 2, 0), BY_HAND[kind](np.random.default_rng(1).standard_normal((3, ROWS)))
    assert min(stats.ks_2samp(rows[name], truth[name]).pvalue for name in "abc") > 1e-4


@pytest.mark.parametrize("kind", MAKERS)
def test_a_saved_study_has_the_same_inputs(kind, tmp_path):
    study = ap.Study(made(kind), rng=0)
    study.save(tmp_path / "study")
    assert ap.Study.load(tmp_path / "study").plan().equals(study.plan())


def test_the_independent_marginals_of_a_driven_joint_are_saved_with_a_study(tmp_path):
    study = ap.Study(made("driven").independent(), rng=0)
    study.save(tmp_path / "study")
    assert ap.Study.load(tmp_path / "study").plan().equals(study.plan())
