"""What drives an event, against exact cases."""

import numpy as np
import pandas as pd
import pytest
from event_cases import COV, SLOPES, event_truth, level_of, rugged, score, stochastic
from scipy import stats
from truths import assert_agrees, gaussian, normal_draws, table

import apportion as ap
from apportion.methods.variance.events import estimation

INPUTS, LEVEL = gaussian(COV), level_of(0.01)


@pytest.fixture(autouse=True)
def coarse(monkeypatch):
    monkeypatch.setattr(estimation, "_WORK", 1e8)


def agrees(result, truth, widest, output=None):
    measures = set(result.to_frame().measure) & set(truth) - {"probability"}
    assert "shapley" in measures or "total_full" in measures
    assert_agrees(result, {name: truth[name] for name in measures}, widest=widest, output=output)
    chance = truth["probability"][0]
    assert_agrees(result, {"probability": [chance]}, widest=4 * widest * min(chance, 1 - chance), output=output)


@pytest.fixture(scope="module")
def analysed():
    return ap.analyze(INPUTS, score, above=LEVEL, budget=40, sets={"first two": ["X1", "X2"]}, rng=0)


def test_every_measure_is_the_indicators(analysed):
    rows, truth = analysed.to_frame().query("input != 'first two'").groupby("measure"), event_truth(0.01)
    assert analysed.runs <= 40
    for name, values in truth.items():
        found = rows.get_group(name)
        assert np.abs(found.estimate - values).max() < (2e-4 if name == "probability" else 0.015), name
    # Delta is E |P(event | X) - p|.
    x = np.linspace(-8, 8, 4_001)
    link = (COV @ SLOPES)[0]
    exact = np.trapezoid(np.abs(stats.norm.sf(LEVEL, link * x, np.sqrt(1 - link**2)) - 0.01) * stats.norm.pdf(x), x)
    assert rows.get_group("delta").estimate.iloc[0] == pytest.approx(exact, rel=0.08)


def test_a_set_has_the_indicators_indices(analysed):
    links = (COV @ SLOPES)[:2]
    shared = links @ np.linalg.solve(COV[:2, :2], links)
    both = stats.multivariate_normal(cov=[[1, shared], [shared, 1]]).cdf([-LEVEL, -LEVEL])
    found = table(analysed, "first_full").set_index("input").estimate["first two"]
    assert found == pytest.approx((both - 0.01**2) / (0.01 * 0.99), abs=0.015)


def test_the_report_speaks_of_the_event(analysed, tmp_path):
    analysed.save(tmp_path)
    for result in (analysed, ap.load(tmp_path)):
        text = " ".join(str(result).split())
        assert "The chance that y is above 2.3263479 is" in text and "about 1 in" in text
        assert "the chance rises as X1 and X2 rise, and falls as X3 rises" in text
    assert analysed.to_xarray()["probability"].item() == table(analysed, "probability").estimate.item()


def test_one_in_a_million_costs_no_more():
    result = ap.shapley(INPUTS, lambda x: np.exp(score(x)), above=np.exp(level_of(1e-6)), budget=60, rng=0)
    agrees(result, event_truth(1e-6), widest=0.03)


def test_each_output_has_its_own_event_and_a_usual_one_is_told_by_its_opposite():
    def model(x):
        return {"load": score(x), "ignored": x.X4, "viral": np.exp(8 * score(x))}

    result = ap.sobol(INPUTS, model, below={"load": LEVEL, "viral": "5%"}, budget=60, rng=0)
    assert list(result.outputs.output) == ["load", "viral"]
    agrees(result, event_truth(0.01) | {"probability": [0.99]}, widest=0.04, output="load")
    agrees(result, event_truth(0.05), widest=0.1, output="viral")
    assert np.log(result.outputs.level[1]) == pytest.approx(-8 * level_of(0.05), abs=0.2)
    assert "load is not below" in " ".join(str(result).split())


def test_an_event_of_two_parts_has_both_found():
    result = ap.shapley(INPUTS, lambda x: score(x) ** 2, above=level_of(0.005) ** 2, budget=170, rng=0)
    agrees(result, event_truth(0.01, two_sided=True), widest=0.04)


def test_an_output_that_is_mostly_at_the_level_itself():
    result = ap.shapley(INPUTS, lambda x: np.maximum(score(x) - level_of(0.05), 0), above=0, budget=200, rng=0)
    agrees(result, event_truth(0.05), widest=0.08)


@pytest.mark.parametrize("most", [1, 3])
def test_an_output_of_few_values(most):
    result = ap.shapley(INPUTS, lambda x: np.ceil(score(x) - level_of(0.2)).clip(0, most), above=0, budget=200, rng=0)
    agrees(result, event_truth(0.2), widest=0.2)


def test_a_stochastic_models_noise_is_no_inputs():
    result = ap.shapley(INPUTS, stochastic(0.8, 0), above=level_of(0.1), budget=500, rng=0)
    agrees(result, event_truth(0.1, 0.8), widest=0.15)


def test_draws_with_a_model_are_run_near_the_level_and_nowhere_else():
    draws = normal_draws(COV, 4_000)
    result = ap.shapley(draws, score, above=level_of(0.05), budget=60, rng=0)
    agrees(result, event_truth(0.05), widest=0.11)
    assert table(result, "probability").estimate.item() == pytest.approx((score(draws) > level_of(0.05)).mean(), 0.01)
    assert result.details["runs"].X1.isin(draws.X1).all()


def test_given_outputs_and_weights_give_the_quantile_exactly():
    draws = normal_draws(1.5 * COV, 600)
    density = stats.multivariate_normal
    weights = density(cov=COV).pdf(draws) / density(cov=1.5 * COV).pdf(draws)
    weighted = ap.as_draws(draws.assign(w=weights), weights="w")
    result = ap.shapley(weighted, outputs=score(draws), above="80%", rng=0)
    assert result.outputs.level[0] == np.quantile(score(draws), 0.8, weights=weights, method="inverted_cdf")
    agrees(result, event_truth(0.2), widest=0.16)


def test_too_few_draws_in_the_event_give_its_probability_alone():
    draws = normal_draws(COV, 200)
    result = ap.shapley(draws, outputs=score(draws), above=np.sort(score(draws))[-4], rng=0)
    chance, exact = table(result, "probability").iloc[0], stats.binomtest(3, 200).proportion_ci()
    assert chance.estimate == pytest.approx(3 / 200) and chance.low <= 1.1 * exact.low < 0.9 * exact.high <= chance.high
    assert table(result, "shapley").estimate.isna().all() and "Give more draws" in result.outputs.reason[0]


@pytest.mark.parametrize(("side", "chance", "words"), [("above", 0, "none"), ("below", 1, "all")])
@pytest.mark.parametrize("model", [lambda x: np.tanh(score(x)), lambda x: 0 * x.X1])
def test_an_event_that_never_or_always_happens_is_said_to(side, chance, words, model):
    result = ap.shapley(INPUTS, model, budget=30, rng=0, **{side: 50})
    found = table(result, "probability").iloc[0]
    assert found.estimate == chance and found.low < found.high
    assert result.outputs.status[0] == "undefined" and f"{side} 50 in {words} of the" in result.outputs.reason[0]
    assert result.plot().png()


def test_a_saved_study_goes_on_as_it_would_have(tmp_path):
    study = ap.Study(INPUTS, above=0, budget=30, rng=0)
    study.tell(rugged(LEVEL)(study.plan()))
    study.save(tmp_path / "study")
    loaded = ap.Study.load(tmp_path / "study")
    assert loaded.has_options_of(study) and not loaded.has_options_of(ap.Study(INPUTS, below=0, budget=30, rng=0))
    while (rows := study.plan()) is not None:
        pd.testing.assert_frame_equal(loaded.plan(), rows)
        for own in (study, loaded):
            own.tell(rugged(LEVEL)(rows))
    assert loaded.plan() is None


def test_runs_already_made_are_enough():
    runs = normal_draws(3 * np.eye(4), 40)
    agrees(ap.shapley(INPUTS, runs=runs, outputs=score(runs), above=LEVEL, rng=0), event_truth(0.01), widest=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"above": level}, "is a level such as") for level in ("high", "100%", np.nan, True, [1], {})),
        ({"above": 1, "below": 0}, "but not both"),
        ({"below": {"z": 1}}, "`below` names `z`, and the outputs are `y0`"),
        ({"above": 1}, "at most 6 events"),
        ({"above": 1, "fixing_loss": 0.1}, "do not go with fixing"),
        ({"above": 1, "budget": 5}, "too small"),
    ],
)
def test_what_cannot_be_answered_is_refused(options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.shapley(INPUTS, lambda x: {f"y{k}": k + x.X1 for k in range(7)}, **{"budget": 30} | options)


def test_an_unlearned_indicator_does_not_get_the_chance_of_the_chosen_runs():
    inputs = ap.Gaussian(dict.fromkeys("abc", 0.0), [[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]])
    result = ap.shapley(inputs, lambda x: (x["a"] + x["c"] > 2.5) * 1.0, above=0.5, budget=100, rng=1)
    found = result.to_frame(withheld=True).set_index("measure").loc["probability"]
    assert found["low"] <= stats.norm.sf(2.5 / 2**0.5) <= found["high"]
