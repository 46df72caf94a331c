from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import apportion as ap

INVALID = {("a", "b"): 0.9, ("a", "c"): 0.9, ("b", "c"): -0.9}
NORMALS = {name: stats.norm() for name in "abcd"}
SIX = {"12": -0.6, "13": -0.75, "23": 0.95, "24": 0.75, "26": -0.6}
TEN = SIX | {"28": 0.75, "34": 0.6, "38": 0.75, "47": 0.6, "48": 0.75, "57": -0.95}


def pairs(entries):
    return {tuple(key): value for key, value in entries.items()}


def test_a_contradiction_names_its_inputs_and_offers_the_nearest_matrix():
    with pytest.raises(ap.InputError, match=r"of `a`, `b` and `c` contradict.*eigenvalue -0\.8\).*nearest valid"):
        ap.Copula(NORMALS, INVALID, scale="latent")
    with pytest.raises(ap.InputError, match=r"`a`, `b` and `c` contradict.*-0\.8\).*nearest"):
        ap.Gaussian(dict.fromkeys("abc", 0), [[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]])


def test_a_repair_is_made_on_request_and_says_what_moved():
    joint = ap.Copula(NORMALS, INVALID, scale="latent", repair=True)
    assert list(joint.repair.moved.nearest) == pytest.approx([0.5, 0.5, -0.5], abs=1e-6)
    assert "from 0.9 to 0.5" in joint.description
    rows = joint.sample(100, 0)
    assert np.abs(rows.a - rows.b - rows.c).max() < 1e-6


def test_the_nearest_matrix_of_highams_example():
    nearest = ap.nearest_correlation([[1, 1, 0], [1, 1, 1], [0, 1, 1]])
    assert np.asarray(nearest)[0] == pytest.approx([1, 0.7607, 0.1573], abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_no_valid_matrix_is_nearer(seed):
    """The projection on a convex set makes an obtuse angle with every member of it."""
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.uniform(-1, 1, (8, 8)), 1)
    given = upper + upper.T + np.eye(8)
    nearest = np.asarray(ap.nearest_correlation(given))
    assert np.linalg.eigvalsh(nearest)[0] > -1e-9
    values, vectors = np.linalg.eigh(nearest)
    for _ in range(100):
        roots = vectors * np.sqrt(values.clip(0)) + 0.01 * rng.normal(size=(8, 8))
        roots /= np.linalg.norm(roots, axis=1, keepdims=True)
        assert ((given - nearest) * (roots @ roots.T - nearest)).sum() < 1e-6


def test_a_labelled_matrix_is_aligned_by_name():
    corr = pd.DataFrame([[1, 0.2, 0.5], [0.2, 1, 0], [0.5, 0, 1]], list("cab"), list("cab")).loc[list("bca")]
    latent = ap.Copula(NORMALS, corr, scale="latent").latent
    assert (latent.a.c, latent.b.c, latent.a.b, latent.a.d) == (0.2, 0.5, 0, 0)


@pytest.mark.parametrize(
    ("corr", "options", "message"),
    [
        ({("a", "b"): 0.5}, {"scale": None}, "Say what `corr` measures"),
        ({("a", "z"): 0.5}, {}, "`z`, which is not an input"),
        ({("a", "b"): 0.5, ("b", "a"): 0.4}, {}, "both 0.5 and 0.4"),
        ({("a", "b"): 1.5}, {}, "`a` and `b` is 1.5"),
        ({("a", "b"): None}, {}, "complete_correlation"),
        (np.eye(4) + np.diag([0.5, 0, 0], 1), {}, "not symmetric: it gives `a` and `b`"),
        (2 * np.eye(4), {}, "diagonal must be 1"),
        (np.eye(3), {}, "shape"),
        (pd.DataFrame(np.eye(4)).assign(name=list("abcd")), {}, "labels in its index"),
        ({("a", "b"): 0.5}, {"df": 0}, "`df`"),
    ],
)
def test_bad_correlations_are_refused(corr, options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.Copula(NORMALS, corr, **{"scale": "latent"} | options)


def test_the_documented_attainable_ranges_of_lognormals():
    cv = dict(zip("1234", (1 / 3, 10, 0.5, 0.375), strict=True))
    ranges = ap.LogNormal(mean=dict.fromkeys(cv, 1), cv=cv).attainable()
    documented = {
        "12": (-0.1506242, 0.3025073),
        "13": (-0.8529277, 0.9942674),
        "24": (-0.1443341, 0.3146269),
        "34": (-0.8398526, 0.9968250),
    }
    for pair, ends in pairs(documented).items():
        assert tuple(ranges.loc[pair]) == pytest.approx(ends, abs=1e-7)
    with pytest.raises(ap.InputError, match=r"`1` and `2` cannot .* only -0.1506 to 0.3025"):
        ap.LogNormal(mean=dict.fromkeys(cv, 1), cv=cv, corr={("1", "2"): 0.31})


def test_attainable_pairs_can_still_be_impossible_together():
    mean, corr = {"mu": 14.95, "g": 11.7, "m": 0.0223}, {("mu", "g"): 0.95, ("m", "mu"): -0.6, ("m", "g"): -0.75}
    ap.LogNormal(mean=mean, cv={"mu": 0.05, "g": 0.05, "m": 0.3}, corr=corr)
    with pytest.raises(ap.InputError, match="on the latent scale, the correlations of `mu`, `g` and `m`"):
        ap.LogNormal(mean=mean, cv=0.5, corr=corr)


def test_a_spearman_correlation_of_a_half():
    assert ap.Copula(NORMALS, {("a", "b"): 0.5}, scale="spearman").latent.a.b == pytest.approx(0.5176, abs=1e-4)


@pytest.mark.parametrize("df", [None, 4])
@pytest.mark.parametrize(
    ("first", "scale"),
    [
        *[(stats.expon(), scale) for scale in ("pearson", "spearman", "kendall")],
        *[(stats.poisson(0.8), scale) for scale in ("pearson", "spearman")],
        (ap.lognormal(mean=1, cv=0.3), "pearson"),
    ],
)
def test_the_rows_have_the_stated_correlation(first, scale, df):
    joint = ap.Copula({"a": first, "b": ap.lognormal(mean=2, cv=0.5)}, -0.55, scale=scale, df=df)
    rows = joint.sample(100_000, 0)
    assert rows.a.corr(rows.b, scale) == pytest.approx(-0.55, abs=0.009)


@pytest.mark.parametrize(
    ("first", "scale", "message"),
    [
        (3.0, "latent", "is fixed"),
        (stats.cauchy(), "pearson", "no finite variance"),
        (stats.poisson(2), "kendall", "ties"),
        (ap.Categorical(["u", "v"]), "spearman", "no order"),
        (stats.bernoulli(0.01), "pearson", "allow only"),
    ],
)
def test_undefined_correlations_are_refused(first, scale, message):
    with pytest.raises(ap.InputError, match=message):
        ap.Copula({"a": first, "b": stats.norm()}, 0.5, scale=scale)


def test_the_documented_ranges_of_unknown_entries():
    completion = ap.complete_correlation(pairs(SIX), names=list("123456"))
    filled = completion.filled.set_index(["first", "second"])
    documented = {
        "14": (-0.534375, -0.45),
        "16": (0.36, 0.4275),
        "34": (0.3375, 0.7125),
        "36": (-0.57, -0.27),
        "46": (-0.54, -0.36),
        "15": (0, 0),
    }
    for pair, ends in pairs(documented).items():
        assert tuple(filled.loc[pair, ["low", "high"]]) == pytest.approx(ends)
    assert filled.value.between(filled.low, filled.high).all()
    latent = ap.Copula(dict.fromkeys("654321", stats.norm()), completion, scale="latent").latent
    assert [latent.loc[pair] for pair in pairs(SIX)] == list(SIX.values())


def test_a_completion_is_valid_where_mid_range_values_are_not():
    completion = ap.complete_correlation(pairs(TEN), names=list("1234567890"))
    middle = completion.matrix.copy()
    for first, second, low, high in completion.filled[["first", "second", "low", "high"]].to_numpy():
        middle.loc[first, second] = middle.loc[second, first] = (low + high) / 2
    assert np.linalg.eigvalsh(middle)[0] == pytest.approx(-0.0280, abs=1e-4)
    assert np.linalg.eigvalsh(completion.matrix)[0] == pytest.approx(0.0183, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_ranges_match_a_listing_of_every_path(seed):
    rng = np.random.default_rng(seed)
    known = {pair: rng.uniform(-0.3, 0.3) for pair in combinations("abcdef", 2) if pair != ("a", "f")}
    known["b", "c"] = 0  # a known zero is no link
    products = [
        np.prod([known[tuple(sorted(link))] for link in zip(("a", *inner), (*inner, "f"), strict=True)])
        for length in range(1, 5)
        for inner in permutations("bcde", length)
    ]
    products = [product for product in products if product]
    filled = ap.complete_correlation(known).filled.iloc[0]
    assert (filled.paths, filled.low, filled.high) == pytest.approx((len(products), min(products), max(products)))


def test_a_completion_moves_known_entries_only_on_request():
    with pytest.raises(ap.InputError, match="`a`, `b` and `c` contradict"):
        ap.complete_correlation(INVALID | {("c", "d"): 0.1})
    assert "moved" in repr(ap.complete_correlation(INVALID | {("c", "d"): 0.1}, repair=True))


def test_too_many_paths_are_refused_with_a_remedy_that_works():
    corr = np.full((25, 25), 0.3) + 0.7 * np.eye(25)
    corr[0, 1] = corr[1, 0] = np.nan
    with pytest.raises(ap.InputError, match="`longest`"):
        ap.complete_correlation(corr)
    assert ap.complete_correlation(corr, longest=2).matrix.x1.x2 == pytest.approx(0.09)
