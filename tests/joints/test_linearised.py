import numpy as np
import pytest
from scipy import stats
from truths import CANCELLING, Counted, gaussian, normal_draws, total, words

import apportion as ap

DOSING = ap.LogNormal(
    mean={"cl": 5, "v": 40, "dose": 50}, cv={"cl": 0.1, "v": 0.05, "dose": 0}, corr={("cl", "v"): 0.6}
)


def totals(result, output="y"):
    return result.variances[result.variances.output == output].set_index("measure")


def test_a_linear_model_is_split_exactly():
    model = Counted(lambda x: x @ [1, 2, -3])
    result = ap.linearised(gaussian(CANCELLING), model, budget=2_000, rng=0)
    terms = result.terms.set_index(["input", "other"]).variance.to_dict()
    assert terms == pytest.approx({("X1", ""): 1, ("X2", ""): 4, ("X3", ""): 9, ("X1", "X2"): -3.6})
    found = totals(result)
    assert list(found.estimate.drop("variance_simulated")) == pytest.approx([10.4, 14, 1, 0])
    assert found.low.variance_simulated < 10.4 < found.high.variance_simulated < 12
    assert "dependence lowers it by 26%" in words(result)
    assert 1_900 < result.runs == len(model.rows) <= 2_000


def test_elasticities_and_directions():
    result = ap.linearised(DOSING, lambda x: {"auc": x.dose / x.cl, "odd": x.v**2 / x.cl**0.5}, rng=0)
    assert list(result.slopes.elasticity) == pytest.approx([-1, 0, np.nan, -0.5, 2, np.nan], abs=1e-4, nan_ok=True)
    assert "auc falls as cl rises" in words(result)
    assert set(result.variances.verdict) == {"holds"}


def test_the_point_can_be_moved():
    assert ap.linearised(DOSING, lambda x: x.cl**2, at={"cl": 3}, rng=0).slopes.slope[0] == pytest.approx(6)


def test_a_failure_shows_even_when_the_variances_agree():
    """sin(X) + k X^2 can be tuned to the variance of its tangent, 1."""
    weight = np.sqrt((1 + np.exp(-2)) / 4)
    result = ap.linearised(gaussian(np.eye(1)), lambda x: np.sin(x.X1) + weight * x.X1**2, rng=0)
    assert totals(result).estimate.ratio == pytest.approx(1, abs=0.07)
    assert "The linearisation fails" in words(result)


def test_flat_constant_and_heavy_tailed_outputs(tmp_path):
    def model(x):
        return {"flat": x.X1**2, "constant": 0 * x.X1 + 192.53, "heavy": np.exp(4 * x.X1), "tiny": 1e-12 * x.X1}

    result = ap.linearised(gaussian(np.eye(2)), model, rng=0)
    assert list(result.variances.verdict.unique()) == ["fails", "constant", "heavy-tailed", "holds"]
    assert np.isnan(totals(result, "heavy").estimate.variance_simulated)
    result.save(tmp_path)
    assert ap.load(tmp_path) == result


def test_draws_and_blocks_give_their_own_covariance():
    draws = normal_draws(CANCELLING, 1_000)
    assert totals(ap.linearised(draws, total, rng=0)).estimate.iloc[0] == pytest.approx(total(draws).var())
    shared = ap.Driven({"w": stats.norm(), "e": stats.norm()}, lambda x: {"a": x.w, "b": x.w + x.e})
    terms = ap.linearised(ap.Blocks(shared, {"c": stats.expon()}), total, rng=0).terms
    assert list(terms.variance) == pytest.approx([1, 2, 2, 1], rel=0.015)


def test_steps_stay_within_the_support():
    joint = ap.Copula({"u": stats.uniform()})
    result = ap.linearised(joint, lambda x: x.u.where(x.u >= 0), at={"u": 0}, rng=0)
    assert result.slopes.slope[0] == pytest.approx(1)


def test_many_outputs_are_summarised():
    result = ap.linearised(DOSING, lambda x: np.exp(-np.outer(x.cl / x.v, 2.0 ** np.arange(8))), budget=1_000, rng=0)
    assert "of 8 outputs" in words(result)


@pytest.mark.parametrize(
    ("inputs", "model", "options", "message"),
    [
        (ap.Copula({"c": ap.Categorical(["a", "b"])}), total, {}, "no slope: `c`"),
        (ap.Copula({"c": stats.cauchy()}), total, {}, "no finite variance to propagate for `c`"),
        (gaussian(np.eye(2)).where(lambda x: x.X1.abs() > 1), total, {}, "Give a point within it"),
        (DOSING, total, {"at": {"CL": 1}}, "`CL`, which is not an input"),
        (DOSING, total, {"budget": 10}, "at least 208"),
        (DOSING, lambda x: x.cl.where(x.cl > 5.001), {}, "no number at cl = 5"),
        (DOSING, lambda x: x.cl + np.random.default_rng(0).random(len(x)), {}, "two answers"),
    ],
)
def test_what_has_no_slopes_is_refused(inputs, model, options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.linearised(inputs, model, **options)
