"""What `value_of_information` accepts, refuses, says, draws and saves."""

import json
import re
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from truths import Counted, words

import apportion as ap

INPUTS = ap.Copula({"gain": stats.norm(0.1, 0.05), "price": stats.norm(1_500, 300), "idle": stats.norm()})
DRAWS = INPUTS.sample(400, 0)


def economics(x):
    """`new` is best from 15,000, and `best` from 40,000."""
    zero = 0 * x.gain
    costs = {"cost_old": zero, "cost_new": x.price, "cost_best": x.price + 2_000}
    return costs | {"QALY_old": zero + 5, "QALY_new": 5 + x.gain, "QALY_best": 5.05 + x.gain}


def from_table(model, **options):
    return ap.value_of_information(DRAWS, outputs=pd.DataFrame(model(DRAWS)), rng=0, **options)


@cache
def priced():
    studies = {"pilot": lambda x, rng: rng.normal(x.gain, 0.05)}
    options = {"sets": {"both": ["gain", "price"]}, "studies": studies, "simulations": 5_000, "budget": 100}
    return ap.value_of_information(
        INPUTS, economics, wtp_threshold=25_000, population=1_000, years=3, discount=0.25, rng=0, **options
    )


def test_the_report_gives_the_best_option_its_risk_and_what_to_learn():
    text = words(priced())
    wrong = stats.norm.sf(1_000 / np.hypot(1_250, 300))
    assert "The best option on present knowledge is new" in text
    assert f"The chance that another option is better is {wrong:.0%}" in text
    assert "The input most worth learning is gain" in text and "The most valuable study is pilot" in text
    changes = re.search(r"is old up to (\d+), new up to (\d+), and then best", re.sub(r",(\d)", r"\1", text))
    assert list(map(int, changes.groups())) == pytest.approx([15_000, 40_000], rel=0.002)
    assert "present knowledge is old" in words(priced().at(10_000))
    assert priced().rows("cost").estimate.tolist() == pytest.approx([0, 1_500, 3_500], abs=5)
    assert priced().rows("effect").estimate.tolist() == pytest.approx([5, 5.1, 5.15], abs=1e-3)


def test_inputs_that_matter_only_together_prompt_for_sets():
    inputs = ap.Copula(dict.fromkeys("ab", stats.norm()))
    result = ap.value_of_information(inputs, lambda x: {"no": 0 * x.a, "yes": 1e8 * x.a * x.b}, budget=64, rng=0)
    assert "is worth 31.8 million" in words(result)  # 1 / pi
    assert "No input alone is likely to change the choice" in words(result)


def test_an_option_with_no_uncertainty_has_its_exact_mean():
    assert priced().rows("net_benefit").loc["old"].tolist() == pytest.approx([125_000] * 3)


def test_a_population_is_discounted_from_its_second_year():
    table = priced().to_frame()
    values = table[table.measure.str.startswith("ev")]
    assert np.allclose(values.population_high, values.high * (1_000 + 800 + 640))
    assert table.drop(values.index).population_estimate.isna().all()


def test_it_saves_and_loads_and_a_damaged_file_is_refused(tmp_path):
    priced().save(tmp_path)
    assert ap.load(tmp_path) == priced() and str(ap.load(tmp_path)) == str(priced())
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") == 4
    document = json.loads((tmp_path / "result.json").read_text())
    for field, value in (("wtp_threshold", 123.0), ("sets", {"other": ["gain"]})):
        (tmp_path / "result.json").write_text(json.dumps(document | {field: value}))
        with pytest.raises(ap.InputError, match="damaged"):
            ap.load(tmp_path)


def test_the_frontier_follows_the_best_option_and_breaks_where_that_changes():
    *curves, frontier = priced().plot("acceptability").axes[0].lines[1:]
    x, y = map(np.array, frontier.get_data())
    assert x[np.isnan(y)] == pytest.approx([15_000, 40_000], rel=0.002)
    for curve, price in zip(curves, (5_000, 25_000, 50_000), strict=True):
        assert y[x == price] == np.interp(price, *curve.get_data())


@pytest.mark.parametrize(
    ("model", "sentence"),
    [
        (lambda x: {"only": x.gain}, "There is only one option"),
        (lambda x: {"a": x.gain, "b": x.gain + 1}, "further information is worth nothing."),
        (lambda x: {"a": x.gain, "b": x.price}, "further information is worth nothing (at most"),
        (lambda x: {"a": 0 * x.gain, "b": 0 * x.gain}, "may be a tie"),
    ],
)
@pytest.mark.parametrize("given", [True, False])
def test_with_nothing_to_decide_information_is_worth_nothing(model, sentence, given, tmp_path):
    asked = {"sets": {"all": "*"}, "studies": {"s": lambda x, rng: x.gain}, "simulations": 1_000}
    result = from_table(model, **asked) if given else ap.value_of_information(INPUTS, model, budget=64, rng=0, **asked)
    table = result.to_frame()
    assert (table[table.measure.isin(["evpi", "evppi", "evsi", "chance_wrong"])].estimate == 0).all()
    assert sentence in words(result)
    assert len(result.plot().axes) == 2


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        (["CostUsual", "CostUnusual", "EffectUsual", "EffectUnusual"], {}, ["Usual", "Unusual"]),
        (["old cost", "new cost", "old QALYs", "new QALYs"], {}, ["old", "new"]),
        (["cost[0]", "cost[1]", "effect[0]", "effect[1]"], {}, ["0", "1"]),
        (["c1", "c2", "e1", "e2"], {"costs": "c*", "effects": "e*"}, ["1", "2"]),
        (["cost_dose_10", "cost_dose_15", "qaly_dose_10", "qaly_dose_15"], {}, ["dose_10", "dose_15"]),
        (["cost_drug", "cost_drug_plus", "qaly_drug", "qaly_drug_plus"], {}, ["drug", "drug_plus"]),
    ],
)
def test_costs_and_effects_pair_by_name_in_any_order(names, options, expected):
    columns = dict(zip(names, [0 * DRAWS.gain, DRAWS.price, 0 * DRAWS.gain, DRAWS.gain], strict=True))
    outputs = pd.DataFrame(columns).iloc[:, [0, 1, 3, 2]]
    result = ap.value_of_information(DRAWS, outputs=outputs, willingness_to_pay=30_000, rng=0, **options)
    means = [0, (30_000 * DRAWS.gain - DRAWS.price).mean()]
    assert result.rows("net_benefit").estimate.to_dict() == pytest.approx(dict(zip(expected, means, strict=True)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"studies": {"s": lambda x, rng: rng.random(10)}}, r"`s` gave data of shape \(10,\) for 97 rows"),
        ({"studies": {"s": lambda x, rng: x.gain.mean()}}, r"`s` gave data of shape \(\)"),
        ({"studies": {"s": lambda x, rng: None}}, r"`s` gave data of shape \(\)"),
        ({"studies": {"s": lambda x, rng: np.zeros((2, len(x)))}}, "with the rows on the first axis"),
        ({"studies": {"s": lambda x, rng: [[0] * k for k in range(len(x))]}}, "different sizes"),
        ({"studies": {"s": lambda x, rng: np.zeros((len(x), 301))}}, "301 values for each row"),
        ({"studies": {"s": lambda x, rng: x.gain.where(x.idle > 0)}}, "NaN or infinity"),
        ({"studies": {"s": lambda x, rng: x.gian}}, "`s` raised AttributeError"),
        ({"studies": {"s": lambda x: x.gain}}, r"simulate\(x, rng\)"),
        ({"studies": [print]}, "maps each study's name"),
        ({"sets": {"gain": ["gain", "price"]}}, "a name of its own"),
        ({"sets": {"s": ["gian"]}}, "Close matches: `gain`"),
        ({"willingness_to_pay": [-1, 5]}, "from 0 up"),
        ({"willingness_to_pay": []}, "from 1 to 501"),
        ({"wtp_threshold": "high"}, "`wtp_threshold` must be a number"),
        ({"costs": "cost*"}, "need a `wtp_threshold`"),
        ({"population": 0}, "above 0"),
        ({"years": 10}, "Give that too"),
        ({"population": 10, "discount": 3.5}, "0.035 for 3.5%"),
        ({"budget": 20}, "at least 32"),
    ],
)
def test_a_mistake_in_the_arguments_shows_before_any_run(options, message):
    model = Counted(economics)
    with pytest.raises(ap.InputError, match=message):
        ap.value_of_information(INPUTS, model, **options)
    assert not model.batches


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (economics, {}, "look like costs and effects"),
        (lambda x: {"a": x.gain, "b": x.idle}, {"wtp_threshold": 1}, "named like costs"),
        (economics, {"wtp_threshold": 1, "effects": "QALY_old,QALY_new"}, "do not pair"),
    ],
)
def test_outputs_that_do_not_match_the_prices_are_refused(model, options, message):
    with pytest.raises(ap.InputError, match=message):
        from_table(model, **options)


def test_names_stay_text(tmp_path):
    names = ["<b>$x^$</b>", "=1+1", "_a\x1b[31m"]
    x = DRAWS.set_axis(names, axis=1)
    outputs = pd.DataFrame({f"cost {names[0]}": 0 * DRAWS.gain, "cost =b": DRAWS.price})
    outputs = outputs.join(pd.DataFrame({f"effect {names[0]}": 0 * DRAWS.gain, "effect =b": DRAWS.gain}))
    result = ap.value_of_information(x, outputs=outputs, willingness_to_pay=[10_000, 15_000], rng=0)
    result.save(tmp_path)
    assert "<b>" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "\x1b" not in str(result) and ",=" not in (tmp_path / "indices.csv").read_text(encoding="utf-8")


def test_design_and_collect_give_the_same_result(tmp_path):
    method = partial(ap.value_of_information, INPUTS, willingness_to_pay=20_000)
    standing = ap.design(method, tmp_path, budget=100, rng=3)
    while standing.result is None:
        results = pd.DataFrame({"run_id": standing.runs.run_id} | economics(standing.runs))
        standing = ap.collect(tmp_path, results, method=method)
    assert np.allclose(standing.result.rows("evppi"), method(economics, budget=100, rng=3).rows("evppi"))
