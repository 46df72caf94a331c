import dataclasses

import numpy as np
import pytest
from report.report_cases import CANCELLING, FAILED_CHECK, FIXED_SUM, PROXY, additive, build, handover, mixed, prose

FIXING = "two inputs that each add little cannot always both be fixed"


def test_names_influential_inputs_with_their_shares():
    text = prose(build({"y": additive(0.25, 0.7, 0.05)}))
    assert "Influential, by share of the variance: X2 (70%) and X1 (25%)." in text
    for unsupported in ("not settled", "leave open", "told from 0", "only through", "together", "succeeds", FIXING):
        assert unsupported not in text


def test_without_shapley_effects_shares_are_first_order():
    text = prose(build({"y": {"first_full": [0.6, 0.05], "total_independent": [0.95, 0.08]}}))
    assert "share of the variance explained alone: X1 (60%)" in text
    assert "Shapley" not in text


def test_input_that_acts_only_through_correlation():
    text = prose(build({"y": PROXY}, correlations={(0, 1): 0.89}, directions=[1, 0.89]))
    assert "X2 acts only through its correlation with X1" in text
    assert "y rises as X1 rises" in text
    assert FIXING in text
    assert "stand in" not in text


@pytest.mark.parametrize(("margin", "claim"), [(0.03, "almost only through"), (0.1, None)])
def test_wider_intervals_weaken_that_claim(margin, claim):
    text = prose(build({"y": PROXY}, correlations={(0, 1): 0.89}, margin=margin))
    assert claim in text if claim else "only through" not in text


def test_the_carrier_is_an_input_that_is_needed_not_the_closest_correlate():
    # Y = X1; X2 and X3 follow X1 loosely and each other closely.
    indices = {"shapley": [0.66, 0.17, 0.17], "first_full": [1, 0.49, 0.49], "total_independent": [0.5, 0, 0]}
    text = prose(build({"y": indices}, correlations={(0, 1): 0.68, (0, 2): 0.68, (1, 2): 0.95}))
    assert "X2 and X3 act only through their correlation with X1" in text


def test_dependence_without_correlation_names_no_carrier():
    assert "X2 acts only through its dependence on other inputs" in prose(build({"y": PROXY}))


def test_inputs_with_a_fixed_sum_stand_in_for_each_other():
    text = prose(build({"y": FIXED_SUM}, correlations=dict.fromkeys([(0, 1), (0, 2), (1, 2)], -0.48)))
    assert "X1 and X3 stand in for each other, so the data cannot separate" in text
    assert FIXING in text
    assert "only through" not in text
    assert "told from 0" not in text


def test_near_copies_stand_in_for_each_other_beside_a_needed_input():
    # Y = X1 + X2 + X3, with X1 and X2 almost equal and X3 weakly tied to them.
    indices = {"shapley": [0.4, 0.4, 0.2], "first_full": [0.82, 0.82, 0.3], "total_independent": [0, 0, 0.17]}
    text = prose(build({"y": indices}, correlations={(0, 1): 0.999, (0, 2): 0.15, (1, 2): 0.15}))
    assert "X1 and X2 stand in for each other" in text
    assert "only through" not in text


def test_every_input_that_passes_on_an_effect_is_named():
    # Y = X1 + X2, and X3 follows both.
    indices = {"shapley": [0.39, 0.39, 0.22], "first_full": [0.5, 0.5, 0.72], "total_independent": [0.22, 0.22, 0]}
    text = prose(build({"y": indices}, correlations={(0, 2): 0.6, (1, 2): 0.6}))
    assert "X3 acts only through its correlation with X1 and X2" in text


def test_loosely_tied_bystanders_neither_lead_nor_stand_in_for_each_other():
    # A hierarchy: X2 and X3 tell how widely X1 varies, and do not enter the model.
    indices = {"shapley": [0.97, 0.015, 0.015], "total_independent": [0.8, 0, 0], "total_full": [1, 0.15, 0.15]}
    text = prose(build({"y": indices}, correlations={(1, 2): 0.35}))
    assert "by share of the variance: X1 (97%)." in text
    assert "another index above 0.1: X2 and X3." in text
    assert "X2 and X3 act only through their dependence on other inputs" in text
    assert "stand in" not in text
    assert "not settled" not in text


def test_small_independent_effects_are_not_blamed_on_dependence():
    text = prose(build({"y": additive(*[0.0125] * 80)}, margin=0.001, threshold=0.01))
    assert "stand in" not in text
    assert "only through" not in text


def test_cancelling_correlation():
    text = prose(build({"y": CANCELLING}, correlations={(0, 1): -0.89}))
    assert "X1 and X2 matter mainly together" in text
    assert "at most 2% of the variance, yet 16%" in text
    assert "effects that cancel" in text


def test_interaction_of_independent_inputs():
    text = prose(build({"y": {"shapley": [0.5, 0.5], "first_full": [0, 0], "total_independent": [1, 1]}}))
    assert "This points to an interaction." in text
    assert "told from 0" not in text


def test_unused_input_cannot_be_told_from_zero():
    text = prose(build({"y": additive(0.8, 0.2, 0.001)}, margin=0.011))
    assert "The effect of X3 cannot be told from 0 (at most 2%)" in text


@pytest.mark.parametrize(("margin", "unsettled"), [(0.01, False), (0.06, True)])
def test_order_is_unsettled_when_intervals_overlap(margin, unsettled):
    text = prose(build({"y": additive(0.45, 0.55)}, margin=margin))
    assert ("The intervals of X2 and X1 overlap" in text) is unsettled


def test_inputs_on_either_side_of_the_threshold_are_left_open():
    text = prose(build({"y": additive(0.78, 0.11, 0.09, 0.02)}, margin=0.02))
    assert "leave open whether X2 and X3 pass the threshold" in text


def test_direction_is_given_only_for_a_clear_trend():
    result = build({"AUC": additive(0.5, 0.2, 0.3)}, inputs=["CL", "dose", "U"], directions=[-0.7, 0.44, 0.26])
    assert "On average, AUC falls as CL rises, and rises as dose rises." in prose(result)


def test_missing_intervals_support_no_claim():
    result = build({"y": PROXY}, correlations={(0, 1): 0.89}, directions=[1, 0.89])
    text = prose(dataclasses.replace(result, indices=result.indices.assign(low=np.nan, high=np.nan)))
    assert "leave open whether X1 and X2" in text
    for claim in ("only through", "told from 0", "On average", "nan"):
        assert claim not in text


def test_dropped_runs_and_noise_are_stated():
    result = build({"y": additive(0.4, 0.1) | {"unexplained": 0.5}}, margin=0.02, given_success=True, failed_runs=5_000)
    text = prose(result)
    assert "given that the model succeeds" in text
    assert "5,000 failed" in text
    assert "leave 50% of the variance unexplained (interval 48% to 52%)" in text


def test_untrusted_outputs_get_their_reasons():
    text = prose(mixed())
    assert FAILED_CHECK in text.split("Output shaky (withheld)")[1]
    assert "It is constant." in text.split("Output flat (undefined)")[1]


@pytest.mark.parametrize("pattern", ["hare[{}]", "{}.5", "day-{}"])
def test_series_reports_how_the_leader_changes_in_numerical_order(pattern):
    names = [pattern.format(t) for t in range(20)]
    text = prose(build(dict(sorted(handover(names).items())), margin=0.03))
    assert f"X1 has the largest share of the variance at {names[0]} to {names[9]} (52% to 90%)" in text
    assert f"X2 leads at {names[10]} to {names[19]}" in text
    assert f"do not settle which input leads at {names[9]} to {names[10]}." in text


def test_series_gives_a_leaders_direction_only_where_it_is_clear():
    text = prose(build(handover([f"c[{t}]" for t in range(8)]), directions=[-0.6, 0.1, 0]))
    assert "c[3] (56% to 90%), where the output falls as it rises." in text
    assert "c[7] (56% to 90%)." in text


def test_series_groups_equal_reasons_and_reads_no_withheld_output():
    names = [f"c[{t}]" for t in range(1_000)]
    result = build(handover(names), untrusted=dict.fromkeys(names[500:], ("withheld", FAILED_CHECK)))
    text = prose(result)
    assert "X1 has the largest share of the variance on average (70%)" in text
    assert text.count(FAILED_CHECK) == 1
    assert "Withheld at c[500] to c[999]" in text
    assert "X2 leads" not in text


def test_report_stays_short_when_every_reason_differs():
    names = [f"c[{t}]" for t in range(100)]
    result = build(handover(names), untrusted={name: ("withheld", f"Error of {name}.") for name in names})
    assert "c[4] to c[99]" in prose(result)
    assert len(str(result).splitlines()) < 20


def test_lone_output_beside_two_series_gets_its_own_table():
    hare, lynx = (handover([f"{name}[{t}]" for t in range(5)]) for name in ("hare", "lynx"))
    text = prose(build(hare | lynx | {"period": additive(0, 0, 1)}))
    assert "Outputs hare[0] to hare[4]" in text
    assert "Outputs lynx[0] to lynx[4]" in text
    assert ": X3 (100%)" in text.split("Output period")[1]
