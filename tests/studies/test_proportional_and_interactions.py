"""Proportional marginal effects, and interactions as against correlated effects that cancel."""

import numpy as np
import pytest
from scipy import stats
from truths import (
    CANCELLING,
    assert_agrees,
    assert_holds,
    gaussian,
    linear_proportional,
    normal_draws,
    table,
    total,
    uniform_draws,
    words,
)

import apportion as ap

COV = np.array([[1, 0, 0], [0, 1, 0.9], [0, 0.9, 1]])
EXACT = {(1, 2, 1): [0.1042, 0.7167, 0.1792], (1, 1, 0): [0.5, 0.5, 0]}
NAMES = ["X1", "X2", "X3"]
PAIRS = [f"{a} \N{MULTIPLICATION SIGN} {b}" for a, b in (("X1", "X2"), ("X1", "X3"), ("X2", "X3"))]


def carried_out(method, given, model):
    inputs = gaussian(COV) if given == "stated" else normal_draws(COV, 4_000)
    return method(inputs, outputs=model(inputs), rng=0) if given == "outputs" else method(inputs, model, rng=0)


@pytest.mark.parametrize("given", ["stated", "draws", "outputs"])
@pytest.mark.parametrize("slopes", EXACT)
def test_the_exact_cases(slopes, given):
    def model(x):
        return x @ np.array(slopes)

    shares, widest = dict(zip(NAMES, EXACT[slopes], strict=True)), 0.002 if given == "stated" else 0.05
    assert_holds(carried_out(ap.proportional, given, model), "proportional", shares, widest=widest)
    added = carried_out(ap.interactions, given, model)
    assert_holds(added, "nonadditive", {"": 0}, widest=1e-4)
    assert "The effects add up" in words(added)


def test_many_inputs_are_sampled():
    cov = np.kron(np.eye(6), [[1, 0.85], [0.85, 1]])
    slopes = np.array([3, 1, 2, -2, 1, 1, 0.5, 2, 1, 0.3, 1, 0])
    result = ap.proportional(gaussian(cov), lambda x: x @ slopes, budget=500, rng=0)
    assert "Markov chains" in result.method and table(result, "proportional").estimate.sum() == pytest.approx(1, 1e-3)
    assert_agrees(result, {"proportional": linear_proportional(cov, slopes)}, widest=0.02)


def test_an_interaction_is_shared_in_proportion_and_noise_goes_to_no_input():
    # The totals of X1 + X1 X2 are 2 and 1, so the variance of 2 is divided as 4/3 and 2/3. The noise adds 2 more.
    rng = np.random.default_rng(0)

    def model(x):
        return {"y": x.X1 + x.X1 * x.X2 + rng.normal(0, 2**0.5, len(x))}

    options = {"budget": 12_000, "rng": 0}
    shares = ap.proportional(gaussian(np.eye(3)), model, groups={"g": ["X2", "X3"]}, **options)
    assert_holds(shares, "proportional", {"X1": 1 / 3, "g": 1 / 6}, widest=0.2)
    assert_holds(ap.interactions(gaussian(np.eye(3)), model, **options), "nonadditive", {"": 1 / 4}, widest=0.15)


def test_copies_of_one_input_get_no_confident_share():
    result = ap.proportional(gaussian([[1, 1, 0], [1, 1, 0], [0, 0, 1]]), lambda x: x.X1 + x.X3, rng=0)
    found = result.to_frame(withheld=True).query("measure == 'proportional'")
    assert (found.high[:2] >= 0.49).all()


@pytest.mark.parametrize("given", ["stated", "draws", "outputs"])
def test_the_pair_that_interacts_is_named_and_its_echo_is_not(given):
    result = carried_out(ap.interactions, given, lambda x: x.X1 * x.X2 + x.X3)
    assert_holds(result, "nonadditive", {"": 0.5}, widest=0.1)
    assert_holds(result, "pair", dict(zip(PAIRS, [0.5, 0.5 * 0.81, 0], strict=True)), widest=0.1)
    assert "That is an interaction" in words(result) and "The strongest interaction is X1 with X2" in words(result)


def test_a_product_of_correlated_inputs_is_partly_additive():
    # With S and D the standardised sum and difference, X2 X3 - c (X2^2 + X3^2) is least at c = r / (1 + r^2).
    truth = (1 - 0.81) ** 2 / (1 + 0.81) ** 2
    result = ap.interactions(gaussian(COV), lambda x: x.X2 * x.X3, rng=0)
    assert_holds(result, "nonadditive", {"": truth}, widest=0.005)


def test_ishigami():
    inputs = ap.Copula({name: stats.uniform(-np.pi, 2 * np.pi) for name in NAMES})
    result = ap.interactions(
        inputs, lambda x: np.sin(x.X1) * (1 + 0.1 * x.X3**4) + 7 * np.sin(x.X2) ** 2, budget=1_000, rng=0
    )
    assert_holds(result, "pair", dict(zip(PAIRS, [0, 0.2437, 0], strict=True)), widest=0.1)


def test_steps_and_fine_curves_are_no_interaction():
    x = uniform_draws(2, 4_000)
    result = ap.interactions(x, lambda x: np.sin(300 * x.X1) + (x.X2 > 0.3), rng=0)
    assert table(result, "nonadditive").low.item() < 0.005


def test_three_inputs_together_and_a_pair_among_many():
    three = ap.interactions(gaussian(np.eye(3)), lambda x: x.X1 * x.X2 * x.X3, rng=0)
    assert "three or more inputs" in words(three) and table(three, "pair").high.max() < 0.03
    many = ap.interactions(normal_draws(np.eye(12), 2_000), lambda x: total(x) + 2 * x.X5 * x.X11, rng=0)
    assert_holds(many, "pair", {"X5 \N{MULTIPLICATION SIGN} X11": 1 / 4}, widest=0.12)


def test_any_report_says_whether_effects_cancel_or_interact():
    cancelling = ap.shapley(gaussian(CANCELLING), total, rng=0)
    assert "partly cancel" in words(cancelling) and "or to an interaction" not in words(cancelling)
    product = ap.shapley(gaussian([[1, 0, 0.6], [0, 1, 0], [0.6, 0, 1]]), lambda x: x.X1 * x.X2, rng=0)
    assert "That is an interaction" in words(product) and "cancel" not in words(product)
    assert set(product.to_frame().measure) == {"shapley", "first_full", "total_independent"}


def test_a_series_says_where_its_interactions_peak():
    result = ap.interactions(
        gaussian(np.eye(3)), lambda x: {f"y[{t}]": x.X3 + t * x.X1 * x.X2 for t in range(8)}, rng=0
    )
    assert "make 0% to 98% of the variance, and most at y[7], where X1 with X2 is the strongest" in words(result)


def test_an_emulator_adds_its_own_error():
    # In units of e^v, exp(S) has the variance e^v - 1 for Var S = v, and a term of variance u explains e^u - 1.
    whole, alone = np.expm1(0.3125), np.expm1([0.25, 0.0625])
    totals = whole - alone[::-1]

    def model(x):
        return np.exp(x.X1 / 2 + x.X2 / 4) + 0.05 * np.abs(x.X3)

    share = 1 / (1 + 0.0025 * (1 - 2 / np.pi) / (np.exp(0.3125) * whole))
    study = ap.Study(gaussian(np.eye(3)), measures=["proportional", "nonadditive"], budget=24, rng=0)
    result = study.run(model)
    assert result.emulator is not None and list(study.fixable(0.05).values) == ["X3"]
    assert_holds(result, "proportional", dict(zip(NAMES, share * totals / totals.sum(), strict=False)), widest=0.2)
    assert_holds(result, "nonadditive", {"": share * (1 - alone.sum() / whole)}, widest=0.1)
    assert (table(result, "nonadditive").eval("high - low") > 0.002).all()
