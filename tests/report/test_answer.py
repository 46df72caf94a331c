"""How a report opens, on linear models whose shares, ranges and remaining SDs are known."""

import dataclasses
import re

import numpy as np
import pytest
from report.report_cases import FAILED_CHECK, additive, build, prose
from report.test_figures import assert_inside, points, words

import apportion as ap
from apportion.report.answer import amount
from apportion.results.tabulate import tabulate

SCENARIOS = {"open": [4.0, 3.0], "closed": [1.0, 2.0]}


def linear(slopes, inputs=("R0", "gamma"), means=100.0, **options):
    """Each output is its mean plus its slopes times independent standard normals."""
    matrix, rows = np.array(list(slopes.values()), float), np.random.default_rng(0).normal(size=(4_000, len(inputs)))
    shares = matrix**2 / (matrix**2).sum(axis=1, keepdims=True) + np.array([0, -0.005, 0.005])[:, None, None]
    measures = dict.fromkeys(options.pop("measures", ["shapley", "first_full", "total_independent"]), shares)
    rows = np.linalg.qr(rows - rows.mean(axis=0))[0] * np.sqrt(len(rows))  # exact moments
    values = means + rows @ matrix.T
    return tabulate(measures, inputs=inputs, outputs=list(slopes), rows=rows, values=values, **options)


def forecast():
    series = {f"cases[scenario={s},day={t}]": np.multiply(own, t) for s, own in SCENARIOS.items() for t in range(1, 9)}
    return linear(series | {f"peak[scenario={name}]": own for name, own in SCENARIOS.items()} | {"cost": [0, 20]})


def screen(result):
    return " ".join(" ".join(str(result).splitlines()[:24]).split())


def test_the_prediction_comes_first_and_then_what_learning_would_bring():
    text = screen(linear({"cases": [37.5, 30]}, means=500).labelled(units={"cases": "a day"}))
    found = re.match(r"Prediction =+ - cases has a mean of 500 a day, with a 95% range of (\d+) to (\d+)\. ", text)
    assert list(map(int, found.groups())) == pytest.approx([500 - 1.96 * 48, 500 + 1.96 * 48], abs=6)
    assert "R0 has the largest share of the variance (61%). Learning R0 would cut the SD from 48 to 30 a day." in text
    assert "Total" not in text.split("other measures")[0]


def test_a_measure_that_is_no_share_is_told_by_how_the_mean_moves():
    text = screen(linear({"y": [10, 1]}, measures=["delta"]))
    ends = re.search(r"R0's range to another, the mean goes from ([\d.]+) to ([\d.]+)\.", text).groups()
    assert list(map(float, ends)) == pytest.approx([100 - 18.4, 100 + 18.4], abs=1)  # the outer twelfths of a normal


def test_a_leader_is_named_with_its_rivals_or_not_at_all():
    assert "X2 has the largest share of the variance (52%), though X1 (48%) may" in screen(
        build({"y": additive(0.48, 0.52)}, margin=0.05)
    )
    assert "No input clearly leads" in screen(build({"y": {"delta": [0.01, 0.02]}}, margin=0.05))


def test_the_input_most_worth_learning_is_named_where_it_does_not_lead():
    text = screen(build({"y": {"shapley": [0.6, 0.4], "first_full": [0.0, 0.36], "total_independent": [0.64, 1]}}))
    assert "Learning X1 would leave the SD at 2.0. Learning X2 would do more, and cut it to 1.6." in text


def test_withheld_indices_and_the_moments_that_go_with_them_stay_out():
    result = linear({"y": [4, 3]}, statuses=["withheld"], reasons=[FAILED_CHECK])
    for shown in (False, True):
        (text,) = result.outline(shown).answer.sentences
        assert "has a median of 100" in text
        assert not re.search("mean|SD|R0", text)


def test_an_output_of_noughts_and_ones_has_a_probability_and_no_sd():
    values = 1.0 * (np.arange(1_000) < 120)[:, None]
    text = prose(tabulate({"first": np.full((3, 1, 1), 0.5)}, inputs=["a"], outputs=["dry"], values=values))
    assert "dry is 1 with a probability of 12%" in text
    assert "SD" not in text


@pytest.mark.parametrize(
    ("value", "sd", "written"), [(1234.5, 330, "1,230"), (0.0031, 50, "0.0031"), (1e6 + 0.26, 3, "1,000,000.3")]
)
def test_amounts_have_the_digits_that_the_sd_leaves(value, sd, written):
    assert amount(value, sd) == written


def test_no_headline_depends_on_the_units_of_other_outputs():
    def text(unit):
        return str(linear({f"{name}_max": [4, 3] for name in "abcdefg"} | {"cost": [0, unit]})).splitlines()

    assert [line.split() for line in text(1.0) if "cost" not in line] == [
        line.split() for line in text(1e9) if "cost" not in line
    ]


def test_an_array_of_very_different_quantities_gets_no_common_headline():
    text = screen(linear({f"summary[{name}]": [4 * 10**k, 3 * 10**k] for k, name in enumerate("abcdefg")}))
    assert all(f"summary[{name}] " in text for name in "abcdefg")
    assert "on average" not in text


def test_scenarios_stand_side_by_side_and_all_fit_the_first_screen():
    result = forecast()
    for row in ("open at day 8 100 [", "R0 (64%) 40 to 24 closed at day 8", "gamma (80%) 2.2 to 1.0", "cost 100 ["):
        assert row in screen(result)
    assert prose(result).count("Input open closed gamma 0.360 [0.355, 0.365] 0.800 [0.795, 0.805]") == 2


def test_each_series_has_its_fan_above_it_on_a_shared_scale():
    figure = forecast().plot("cases")
    fan, shares, other_fan, _ = figure.axes
    assert fan.get_position().y0 > shares.get_position().y1
    assert (fan.get_position().y0, fan.get_ylim()) == (other_fan.get_position().y0, other_fan.get_ylim())
    band = fan.collections[0].get_paths()[0].vertices
    assert [band[:, 1].min(), band[:, 1].max()] == pytest.approx([100 - 1.96 * 40, 100 + 1.96 * 40], abs=5)
    assert {round(line.get_ydata()[0], 2) for line in points(shares)} == {0.64, 0.36}
    assert_inside(figure)


@pytest.mark.parametrize("counties", [[f"C{a}{b}" for a in "ABCDE" for b in "VWXYZ"], range(1, 26)])
def test_counties_get_a_heat_map_with_one_column_for_their_own_effects(counties):
    slopes = {f"radon[{name}]": np.append(1, 3 * np.eye(25)[k]) for k, name in enumerate(counties)}
    result = linear(slopes, ["mu", *(f"z[{name}]" for name in counties)], means=np.tile([20, 30, 10, 50, 5], 5))
    assert "z[own] has the largest share of the variance on average (90%)" in screen(result)
    figure = result.plot()
    assert np.allclose(figure.axes[0].images[0].get_array(), [[0.9, 0.1]] * 25)
    assert {"z[own]", "mu", *map(str, counties)} <= set(words(figure))


def test_labels_and_units_reach_the_text_the_figures_and_the_file_but_not_the_table(tmp_path):
    plain = forecast()
    labels = {"R0": "<b>$R_$", "cases": "New cases", "day": "Days since onset"}
    result = plain.labelled(labels).labelled(units={"c*s": "per day", "gamma": "1/day"})
    assert not re.search(r"R0|(?<!New )cases", str(result))
    assert "<b>" not in result._repr_html_()
    assert {*labels.values(), "Prediction (per day)"} <= set(words(result.plot("cases")))
    assert "gamma (1/day)" in words(result.plot("cost", kind="effects"))
    assert result.to_frame().equals(plain.to_frame())
    assert result.influential("peak") == plain.influential("peak")
    dataclasses.replace(small := linear({"y": [4, 3]}).labelled({"R0": "R"}, units={"y": "m"}), details={}).save(
        tmp_path
    )
    assert (ap.load(tmp_path).labels, ap.load(tmp_path).units) == (small.labels, small.units)


def test_inputs_that_share_a_label_are_still_told_apart():
    text = prose(linear({"y": [4, 3]}).labelled({"R0": "gamma"}))
    assert "gamma (R0) (64%) and gamma (36%)" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [({"labels": {"gama": "x"}}, "Close matches: `gamma`"), ({"units": {"q": "m"}}, "`q`"), ({"units": "m"}, "text")],
)
def test_bad_labels_are_refused(options, message):
    with pytest.raises(ap.InputError, match=message):
        linear({"y": [4, 3]}).labelled(**options)


def test_effects_show_the_scalars_before_any_series():
    titles = [word for word in words(forecast().plot(kind="effects")) if re.match("peak|Output|cases", word)]
    assert titles[:3] == ["peak (open)", "peak (closed)", "Output cost"]
