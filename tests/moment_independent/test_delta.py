import numpy as np
import pandas as pd
import pytest
from moment_independent.delta_cases import CASES, assert_near, gaussian_delta, normal, table, uniform

import apportion as ap
from apportion.methods.given_data.indices import delta_indices

NUMBERS = ["estimate", "low", "high"]


def of(rows, outputs, **options):
    return ap.delta(rows, outputs=outputs, rng=0, **options).to_frame()


def linear(x):
    return 2 * x.x1 + x.x2


def test_every_shape_of_dependence():
    x = normal(40_000, 2)
    found = of(x[["x1"]], {name: case.output(x.x1, x.x2) for name, case in CASES.items()})
    assert_near(found, [case.delta for case in CASES.values()], 0.02)


def test_skew_and_an_outlier_change_nothing():
    x = normal(40_000, 3)
    y = linear(x)
    found = of(x, {"plain": y, "skewed": np.exp(y), "outlier": y.mask(y.index == 7, 1e10)}).set_index("output")
    assert_near(found, [0.505, 0.160, 0] * 3, 0.01)
    assert np.array_equal(found.loc["plain", NUMBERS], found.loc["skewed", NUMBERS])


def test_zeros_and_a_binary_output():
    u = uniform(40_000, 3)
    assert_near(of(u, u.x2 * (u.x1 > 0.5)), [0.5, 0.5, 0], 0.015)
    assert_near(of(u, u.x1 + u.x2 > 1), [0.25, 0.25, 0], 0.01)


@pytest.mark.parametrize("labels", ["abc", "bca", "cab"])
def test_a_category_whatever_its_labels(labels):
    u = uniform(20_000, 2)
    code = (3 * u.x1).astype(int)
    rows = pd.DataFrame({"c": np.array(list(labels))[code], "u": u.x2})
    result = ap.delta(rows, outputs=u.x2 + (code == 1), rng=0)
    assert_near(result.to_frame().head(1), 4 / 9, 0.01)
    assert result.directions["c"].isna().all()


def test_equal_rows_of_discrete_inputs_are_separate_runs():
    x = normal(20_000, 3)
    rows = (x[["x1", "x2"]] > 0) * 1.0
    # Two normals one unit apart, each against their mixture.
    assert_near(of(rows, rows.x1 + x.x3), [0.3829 / 2, 0], 0.015)


def test_repeats_narrow_no_interval_wherever_they_stand():
    x = normal(2_000, 3)
    plain = of(x, linear(x))
    for rows in (x.loc[x.index.repeat(10)], pd.concat([x] * 10).sample(frac=1, random_state=0)):
        found = of(rows.reset_index(drop=True), linear(rows).to_numpy())
        assert_near(found, [0.505, 0.160, 0], 0.05)
        assert (found.high - found.low).mean() > 0.7 * (plain.high - plain.low).mean()


def test_weights_count():
    x = normal(60_000, 2) * [1.5, 1]
    weights = np.exp(-(x.x1**2) / 2 * (1 - 1 / 1.5**2)).to_numpy()
    draws = ap.Draws(("x1", "x2"), x.to_numpy(), np.zeros(len(x), int), weights)
    assert_near(of(draws, linear(x)), [0.505, 0.160], 0.01)


def test_a_small_budget_may_pass_over_a_stretch_of_heavy_draws():
    x = normal(20_000, 2)
    draws = ap.Draws(("x1", "x2"), x.to_numpy(), np.zeros(len(x), int), np.where(x.index // 50 == 101, 50.0, 1.0))
    assert_near(ap.delta(draws, linear, budget=150, rng=0).to_frame(), [0.505, 0.160], 0.2)


def test_a_constant_output_is_undefined_and_a_tiny_one_is_not():
    x = normal(5_000, 2)
    outputs = {"constant": 0 * x.x1 + 192.53, "rounded": (100 + x.x1) - x.x1, "tiny": 1e-12 * linear(x)}
    found = of(x, outputs).set_index("output")
    assert found.loc[["constant", "rounded"], "status"].eq("undefined").all()
    assert_near(found.loc["tiny"], [0.505, 0.160], 0.03)


def test_the_kernel_estimator_is_near_for_smooth_densities():
    x = normal(20_000, 3)
    assert of(x, linear(x), estimator="kernel").estimate.tolist() == pytest.approx([0.505, 0.160, 0], abs=0.03)


@pytest.mark.parametrize("inputs", [ap.Gaussian(mean={"x1": 0, "x2": 0}, cov=np.eye(2)), normal(9_000, 2)])
def test_the_budget_caps_the_runs_and_the_seed_repeats_them(inputs):
    sizes = []

    def model(x):
        sizes.append(len(x))
        return linear(x)

    result = ap.delta(inputs, model, budget=5e3, rng=0)
    assert 4_800 < sum(sizes) == result.runs <= 5_000
    assert_near(result.to_frame(), [0.505, 0.160], 0.03)
    assert ap.delta(inputs, ap.Model(linear, batch_size=77), budget=5_000, rng=0).to_frame().equals(result.to_frame())
    assert not ap.delta(inputs, linear, budget=5_000, rng=1).to_frame().equals(result.to_frame())


def test_a_constraint_keeps_rows_from_the_model():
    def model(x):
        assert (x.x1 + x.x2 > 0).all()
        return x.x1 > 0

    joint = ap.Gaussian(mean={"x1": 0, "x2": 0}, cov=np.eye(2))
    found = ap.delta(joint, model, constraint=lambda x: x.x1 + x.x2 > 0, rng=0).to_frame()
    assert_near(found.head(1), 2 * 0.75 * 0.25, 0.01)


def test_failed_runs_stop_the_study_unless_dropped():
    u = uniform(20_000, 2)
    y = u.x1.where(u.x1 < u.x2)
    with pytest.raises(ap.FailedRunsError, match=r"50%.*`x1` - `x2`"):
        of(u, y)
    result = ap.delta(u, outputs=y, failures="drop", rng=0)
    assert result.given_success and result.failed_runs == y.isna().sum()
    # Given success, (x1, x2) is uniform on a triangle: the integral of 2 - 4 x2 (1 - x1) where that is positive.
    grid = (np.arange(2_000) + 0.5) / 2_000
    truth = ((2 * (grid[:, None] < grid) - 4 * (1 - grid[:, None]) * grid).clip(0)).mean()
    assert_near(result.to_frame().tail(1), truth, 0.025)
    with pytest.raises(ap.FailedRunsError, match="Only 50 succeeded"):
        of(u, u.x1.where(u.index < 50), failures="drop")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": None}, "either a model"),
        ({"budget": 500}, "makes none"),
        ({"outputs": None, "model": linear, "budget": 99}, "at least 100"),
        ({"resamples": 0}, "`resamples`"),
        ({"resamples": 10**7}, "at most"),
        ({"null": "bootstrap"}, "permutation"),
        ({"false_positives": 5}, "probability"),
        ({"estimator": "kde"}, "kernel"),
        ({"failures": "ignore"}, "drop"),
        ({"groups": {"g": ["x1"]}}, "no option `groups`"),
        ({"outputs": np.ones(7)}, "7"),
    ],
)
def test_bad_options_are_named(options, message):
    x = normal(500, 2)
    with pytest.raises(ap.InputError, match=message):
        ap.delta(x, **{"outputs": linear(x)} | options)


def test_the_by_product_stays_right_for_thousands_of_pairs():
    x = normal(4_000, 20).to_numpy()
    outputs = x[:, :1] + np.random.default_rng(1).standard_normal((4_000, 100))
    estimate, low, high = delta_indices(
        x, outputs, np.ones(4_000), np.arange(4_000) // 125, np.zeros(20, bool), np.random.default_rng(0)
    )
    assert estimate[0].mean() == pytest.approx(gaussian_delta(np.sqrt(0.5)), abs=0.015)
    assert (low[1:] > 0).mean() < 0.07 and high[1:].mean() < 0.05


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("study", [ap.delta, ap.pawn, ap.optimal_transport])
def test_awkward_tables_give_ordered_numbers_within_range(study, seed):
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((int(rng.integers(120, 1_500)), 4))
    shapes = [np.round, np.sign, np.exp, lambda v: v.clip(0), lambda v: 1e150 * v, lambda v: 1.0 * (v > 2)]
    rows = table(np.column_stack([z[:, 0], *(shapes[k](z[:, i]) for i, k in enumerate(rng.integers(6, size=3), 1))]))
    y = shapes[seed % 6](z @ rng.standard_normal(4))
    found = study(rows, outputs=y, null="noise", rng=seed).to_frame().query("status == 'ok'")
    assert ((found.low >= 0) & (found.low <= found.estimate) & (found.estimate <= found.high) & (found.high <= 1)).all()


@pytest.mark.parametrize("seed", [13, 34, 40])
def test_noise_that_looks_like_a_fine_pattern_keeps_a_low_upper_limit(seed):
    """In each of these, one unused input passes for a clear pattern under the narrowest smoother."""
    x = np.random.default_rng(seed).normal(size=(5_000, 20))
    found = ap.delta(table(x), outputs=x @ np.r_[1, 0.5, 0.1, 0.05, 0.03, 0.02, np.zeros(14)], null="noise", rng=0)
    assert found.to_frame().high[6:].max() < 0.08
