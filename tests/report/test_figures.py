import io

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from report.report_cases import FAILED_CHECK, PROXY, additive, build, handover, mixed

from apportion.errors import InputError

DAYS = [f"{day}.0" for day in (1, 2, 4, 8, 16, 32, 64, 128)]


def words(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def points(axes):
    return [line for line in axes.lines if line.get_marker() != "None"]


def test_points_and_intervals_sit_beside_their_inputs():
    (axes,) = build({"y": additive(0.3, 0.7)}).plot(measures="shapley").axes
    (line,) = points(axes)
    names = {text.get_position()[1]: text.get_text() for text in axes.texts}
    assert {names[y]: x for x, y in line.get_xydata()} == {"X1": 0.3, "X2": 0.7}
    assert any(np.allclose(line.get_xydata()[:2], [[0.695, 0], [0.705, 0]]) for line in axes.lines)


def test_untrusted_outputs_get_a_message_in_place_of_a_panel():
    figure = mixed().plot()
    assert len(figure.axes) == 1
    assert {"Output shaky (withheld)", FAILED_CHECK, "Output flat (undefined)"} <= set(words(figure))
    shown = mixed().plot(withheld=True)
    assert len(shown.axes) == 2
    assert "Output shaky (withheld)" in words(shown)


def test_series_runs_along_its_own_axis_with_a_gap_where_withheld():
    figure = build(handover(DAYS), untrusted={"8.0": ("withheld", FAILED_CHECK)}).plot()
    x, y = points(figure.axes[-1])[0].get_data()
    assert list(x) == [1, 2, 4, 8, 16, 32, 64, 128]
    assert list(np.isnan(y)) == [day == "8.0" for day in DAYS]
    assert "withheld" in words(figure)


def test_unordered_outputs_are_not_joined_by_lines():
    axes = build(handover(list("abcdefgh"))).plot().axes[-1]
    assert {line.get_linestyle() for line in points(axes)} == {"None"}


def test_outputs_can_be_picked_from_a_series():
    figure = build(handover(DAYS)).plot("4.0")
    assert len(figure.axes) == 1
    assert "Output 4.0" in words(figure)


@pytest.mark.parametrize(
    "result",
    [
        build({"y": additive(*np.full(100, 0.01))}, inputs=[f"a_long_name_{'W' * 30}{i}" for i in range(100)]),
        build({"y": PROXY, "z" * 300: PROXY}, margin=np.inf, given_success=True),
        build(handover([f"{'W' * 30}{t}" for t in range(9)]), inputs=["W" * 50, "b", "c"]),
        build(handover([f"{'W' * 30}{c}" for c in "abcdefgh"])),
        build({"y": PROXY}, untrusted={"y": ("withheld", FAILED_CHECK * 20)}),
    ],
    ids=["many inputs", "endless intervals", "series", "named outputs", "long reason"],
)
def test_no_label_runs_off_the_figure(result):
    figure = result.plot()
    drawn = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())
    assert min(drawn.x0, drawn.y0) >= 0
    assert drawn.x1 <= figure.get_figwidth()
    assert drawn.y1 <= figure.get_figheight() < 12


def test_figure_displays_and_saves_without_changing_settings():
    with matplotlib.rc_context({"figure.autolayout": True}):
        before = dict(dict.items(matplotlib.rcParams))
        figure = mixed().plot()
        assert figure._repr_png_().startswith(b"\x89PNG")
        figure.savefig(svg := io.BytesIO(), format="svg")
        assert dict(dict.items(matplotlib.rcParams)) == before
    assert b"<svg" in svg.getvalue()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outputs": "nope"}, "no output 'nope'"),
        ({"outputs": []}, "at least one output"),
        ({"measures": "total_full"}, "no measure 'total_full'"),
        ({"top": 0}, "at least 1"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        mixed().plot(**arguments)
