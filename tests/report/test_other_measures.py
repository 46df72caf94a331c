"""The reading of measures that are no shares of the variance."""

import pandas as pd
import pytest
from report.report_cases import FAILED_CHECK, additive, build, handover, interacting, prose, two_stages

from apportion.errors import InputError


def test_delta_outlives_withheld_variance_indices(tmp_path):
    result = build({"y": additive(0.123, 0.877) | {"delta": [0.6, 0.2]}}, untrusted={"y": ("withheld", FAILED_CHECK)})
    result.save(tmp_path)
    for text in (prose(result), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "variance indices withheld" in text
        assert FAILED_CHECK in text
        assert "by delta: X1 (0.60) and X2 (0.20)." in text
        assert "0.877" not in text.split("base64")[0]
    kept = pd.read_csv(tmp_path / "indices.csv").dropna(subset="estimate")
    assert kept[["measure", "estimate", "status"]].to_numpy().tolist() == [["delta", 0.6, "ok"], ["delta", 0.2, "ok"]]


def test_delta_ranks_the_withheld_part_of_a_series():
    outputs = {name: shares | {"delta": [0.1, 0.2, 0.4]} for name, shares in handover(list("12345678")).items()}
    text = prose(build(outputs, untrusted=dict.fromkeys("678", ("withheld", FAILED_CHECK))))
    assert "X3 has the largest delta at 6 to 8 (0.40)." in text


def test_an_input_that_only_delta_notices_is_pointed_out():
    text = prose(build({"y": additive(0.99, 0.01) | {"delta": [0.7, 0.3]}}))
    assert "learning X2 would move the output's distribution, with delta at 0.30" in text


def test_a_distance_counts_only_above_the_noise_and_with_an_interval_clear_of_zero():
    noise = pd.DataFrame({"output": ["y"], "measure": "pawn", "level": 0.02})
    for margin, third in ((0.005, 0.015), (0.03, 0.025)):
        text = prose(build({"y": {"pawn": [0.5, 0.2, third]}}, margin=margin, details={"noise": noise}))
        assert "The effect of X3 cannot be told from 0: noise alone can reach 0.02." in text


def test_each_verdict_of_the_two_stages():
    text = prose(two_stages())
    assert "by delta: X1 (0.50), X3 (0.30) and X2 (0.10)." in text
    assert "X1 has a direct effect, which dependence on other inputs raises." in text
    assert "X2 has a direct effect, which dependence on other inputs masks." in text
    assert "X3 acts only through dependence" in text
    assert "X4 has no effect that can be told from 0" in text


def test_independent_inputs_are_ranked_by_their_total_and_name_their_pairs():
    text = prose(interacting())
    assert "by total index: X1 (56%), X2 (44%) and X3 (24%)." in text
    assert "Interactions account for about 24%" in text
    assert "strongest interaction is X1 with X3 (24%)." in text


@pytest.mark.parametrize(
    ("indices", "claims"),
    [
        ({"prcc": [0.3, -0.9, 0.01]}, ["rises as X1 (0.30) rises", "falls as X2 (-0.90)", "No clear trend for X3."]),
        ({"dgsm_bound": [1.7, 0.4, 0.01]}, ["X1 (1.70) and X2 (0.40) to matter", "X3 accounts for at most 2%"]),
        (
            {"mu_star": [1200, 800, 3], "mu": [-1200, 10, 3], "sigma": [5, 900, 0]},
            ["X1 (1,200) and X2 (800).", "y falls as X1 rises.", "effect of X2 varies", "X3 matters little"],
        ),
    ],
)
def test_a_measure_is_read_on_its_own_scale_and_makes_no_input_influential(indices, claims):
    result = build({"y": indices})
    assert [claim for claim in claims if claim not in prose(result)] == []
    with pytest.raises(InputError, match="Only a variance index"):
        result.influential()
