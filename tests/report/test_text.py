import numpy as np
import pytest
from report.report_cases import CANCELLING, additive, build, mixed, prose
from rich.cells import cell_len

from apportion.report.render import render

ALL_FIVE = CANCELLING | {"total_full": [0.011, 0.012, 0.013], "first_independent": [0.021, 0.022, 0.023]}


def test_a_row_holds_an_input_with_its_estimates_and_intervals():
    result = build({"y": CANCELLING})
    assert "* X3     0.833 [0.828, 0.838]  0.8" in render(result).splitlines()
    assert "* X1     0.008 [0.003, 0.013]  0.158 [0.153, 0.163]" in render(result).splitlines()
    assert str(result) == repr(result) == render(result)


@pytest.mark.parametrize("width", [None, 40, 130])
def test_everything_fits_the_width_and_no_measure_is_lost(width):
    result = build({"o" * 200: ALL_FIVE}, inputs=["a" * 200, "体重" * 40, "c"], notes=("word " * 60,))
    text = render(result, width=width)
    assert max(cell_len(line) for line in text.splitlines()) <= (width or 80)
    for estimate in ("0.833", "0.158", "0.012", "0.022"):
        assert estimate in text


def test_long_names_keep_what_tells_them_apart():
    names = [f"population_level_effect_{k}_on_the_clearance" for k in "AB"]
    rows = [line for line in render(build({"y": additive(0.7, 0.3)}, inputs=names)).splitlines() if line[:1] == "*"]
    assert [row.split()[1] for row in rows[:2]] == names


def test_many_inputs_are_counted():
    shares = 0.8 ** np.arange(100)[::-1] / 5
    result = build({"y": additive(*shares)})
    assert "and 88 more inputs, with no variance index above 0.014" in prose(result)
    assert render(result).split("Output y")[1].splitlines()[3].startswith("* X100 ")
    assert len(render(result).splitlines()) < 60


def test_withheld_numbers_appear_only_on_request_and_are_not_interpreted():
    assert "0.123" not in render(mixed())
    assert "0.123" not in mixed()._repr_html_()
    shown = render(mixed(), withheld=True)
    assert "0.123" in shown
    assert "Do not rely on them" in " ".join(shown.split())
    assert "56%" not in shown
    assert "0.777" not in shown
