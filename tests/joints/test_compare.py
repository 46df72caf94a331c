import numpy as np
import pytest
from scipy import stats
from truths import Counted, gaussian, normal_draws, total, words

import apportion as ap


def pair(corr):
    return gaussian([[1, corr], [corr, 1]])


def truth_of_sum(corr, stated):
    sd, ratio = np.sqrt(2 + 2 * corr), np.sqrt((1 + corr) / (1 + stated))
    percentiles = {f"p{level:g}": sd * stats.norm.ppf(level / 100) for level in (2.5, 10, 50, 97.5)}
    return {
        "mean": 0,
        "sd": sd,
        "width": 2 * percentiles["p97.5"],
        "sd_ratio": ratio,
        "width_ratio": ratio,
    } | percentiles


def with_truth(result, correlations):
    table = result.to_frame()
    truths = {name: truth_of_sum(corr, correlations["stated"]) for name, corr in correlations.items()}
    return table.assign(truth=[truths[name][measure] for name, measure in table[["scenario", "measure"]].to_numpy()])


def test_each_scenario_matches_its_closed_form(tmp_path):
    model = Counted(total)
    result = ap.compare(pair(0.5), model, alternatives={"opposed": pair(-0.8)}, percentiles=[10], budget=30_000, rng=0)
    table = with_truth(result, {"stated": 0.5, "independent": 0, "opposed": -0.8})
    assert ((table.estimate - table.truth).abs() < table.high - table.low).all()
    assert (table.high - table.low).max() < 0.35
    assert 29_000 < result.runs == len(model.rows) <= 30_000
    assert "independent, that range is narrower" in words(result)
    result.save(tmp_path)
    assert ap.load(tmp_path) == result


def test_columns_reach_the_model_in_one_order():
    stated = ap.Copula({"a": stats.norm(), "b": stats.norm(100)})
    swapped = ap.Copula(dict(reversed(stated.marginals.items())))
    model = ap.Model(lambda x: x[:, 0], takes="array")
    table = ap.compare(stated, model, alternatives={"swapped": swapped}, budget=1_500, rng=0).to_frame()
    assert table.estimate[table.measure == "mean"].abs().max() < 0.2


def test_repeated_draws_give_no_narrower_intervals():
    draws = normal_draws([[1, 0.5], [0.5, 1]], 500)
    plain, sticky = (ap.compare(own, total, rng=0).to_frame() for own in (draws, draws.loc[draws.index.repeat(10)]))
    assert (sticky.high - sticky.low)[:6].sum() > 0.9 * (plain.high - plain.low)[:6].sum()


def test_runs_that_fail_only_under_independence():
    def model(x):
        return total(x).where((x.X1 - x.X2).abs() < 2)

    with pytest.raises(ap.FailedRunsError, match="In the scenario `independent`"):
        ap.compare(pair(0.99), model, rng=0)
    result = ap.compare(pair(0.99), model, failures="drop", rng=0)
    assert list(result.scenarios.failed / 10_000) == pytest.approx([0, 2 * stats.norm.sf(2**0.5)], abs=0.015)
    assert "given that the model succeeds" in words(result)


def test_heavy_tails_keep_percentiles_but_no_moments():
    result = ap.compare(pair(0.5), lambda x: {"ratio": x.X1 / x.X2, "constant": 0 * x.X1, "flag": x.X1 > 0}, rng=0)
    found = result.to_frame().set_index(["output", "scenario", "measure"]).estimate
    assert np.isnan(found["ratio", "stated", "sd"])
    assert found["ratio", "stated", "p50"] == pytest.approx(0.5, abs=0.06)
    assert found["constant", "independent", "width"] == 0
    assert "No mean or SD" in words(result)


def test_many_outputs_are_summarised():
    result = ap.compare(pair(0.5), lambda x: x @ np.array([np.ones(8), np.arange(8)]), budget=2_000, rng=0)
    assert "greatest changes" in words(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alternatives": [pair(0)]}, "give a mapping"),
        ({"alternatives": {"stated": pair(0)}}, "another name"),
        ({"alternatives": {"more": gaussian(np.eye(3))}}, "has `X3`"),
        ({"percentiles": [100]}, "0.01 to 99.99"),
        ({"budget": 500}, "at least 800"),
        ({"failures": "skip"}, '"stop" or "drop"'),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.compare(pair(0.5), total, **options)


@pytest.mark.slow
@pytest.mark.parametrize("inputs", [lambda seed: pair(0.5), lambda seed: pair(0.5).sample(1_000, seed)])
def test_intervals_cover(inputs):
    results = [ap.compare(inputs(seed), total, budget=4_000, rng=seed) for seed in range(200)]
    tables = [with_truth(result, {"stated": 0.5, "independent": 0}) for result in results]
    covered = np.mean([table.truth.between(table.low, table.high) for table in tables], axis=0)
    assert covered.min() > 0.89
