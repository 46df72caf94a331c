import dataclasses
import io

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from report.report_cases import (
    FAILED_CHECK,
    PROXY,
    additive,
    build,
    handover,
    interacting,
    mixed,
    two_stages,
    with_details,
)

from apportion.errors import InputError

DAYS = [f"{day}.0" for day in (1, 2, 4, 8, 16, 32, 64, 128)]


def words(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def points(axes):
    return [line for line in axes.lines if line.get_marker() != "None"]


def assert_inside(figure):
    drawn = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())
    assert min(drawn.x0, drawn.y0) >= 0
    assert drawn.x1 <= figure.get_figwidth()
    assert drawn.y1 <= figure.get_figheight() < 12


def test_points_and_intervals_sit_beside_their_inputs():
    (axes,) = build({"y": additive(0.3, 0.7)}).plot(measures="shapley").axes
    (line,) = points(axes)
    names = {text.get_position()[1]: text.get_text() for text in axes.texts}
    assert {names[y]: x for x, y in line.get_xydata()} == {"X1": 0.3, "X2": 0.7}
    assert any(np.allclose(line.get_xydata()[:2], [[0.695, 0], [0.705, 0]]) for line in axes.lines)


def test_untrusted_outputs_get_a_message_in_place_of_a_panel():
    figure = mixed().plot(kind="indices")
    assert len(figure.axes) == 1
    assert {"Output shaky (withheld)", FAILED_CHECK, "Output flat (undefined)"} <= set(words(figure))
    shown = mixed().plot(kind="indices", withheld=True)
    assert len(shown.axes) == 2
    assert "Output shaky (withheld)" in words(shown)


def test_series_runs_along_its_own_axis_with_a_gap_where_withheld():
    figure = build(handover(DAYS), untrusted={"8.0": ("withheld", FAILED_CHECK)}).plot()
    x, y = points(figure.axes[-1])[0].get_data()
    assert list(x) == [1, 2, 4, 8, 16, 32, 64, 128]
    assert list(np.isnan(y)) == [day == "8.0" for day in DAYS]
    assert "withheld" in words(figure)


def test_unordered_outputs_get_a_heat_map():
    (axes,) = build(handover(list("abcdefgh"))).plot().axes
    assert not axes.lines
    assert np.allclose(axes.images[0].get_array()[:, 0], np.linspace(0.9, 0.1, 8))


def test_outputs_can_be_picked_from_a_series():
    figure = build(handover(DAYS)).plot("4.0")
    assert [word for word in words(figure) if word.startswith("Output")] == ["Output 4.0"]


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
    assert_inside(result.plot())


@pytest.mark.parametrize("kind", ["direct", "effects", "convergence", "fidelity"])
def test_no_label_runs_off_a_further_figure(kind):
    names = [f"{'W' * 30}{i}" for i in range(8)]
    figure = with_details(build(dict.fromkeys(names[:2], additive(*[0.125] * 8)), inputs=names)).plot(kind=kind)
    assert_inside(figure)


def test_delta_is_drawn_where_the_variance_indices_are_withheld():
    result = build({"y": additive(0.3, 0.7) | {"delta": [0.6, 0.2]}}, untrusted={"y": ("withheld", FAILED_CHECK)})
    figure = result.plot()
    assert [list(line.get_xdata()) for axes in figure.axes for line in points(axes)] == [[0.6, 0.2]]
    assert "Output y (variance indices withheld)" in words(figure)


def test_two_stages_stand_side_by_side_with_their_verdicts():
    figure = two_stages().plot()
    first, second = (list(points(axes)[0].get_xdata()) for axes in figure.axes[1:])
    assert (first, second) == ([0.3, 0.002, 0.25, 0.001], [0.5, 0.3, 0.1, 0.004])
    remarks = [text.get_text() for text in figure.axes[2].texts]
    assert remarks == ["direct, raised", "indirect only", "direct, masked", "none"]


def test_the_strongest_pair_comes_first():
    (axes,) = interacting().plot(kind="pairs").axes
    assert axes.texts[0].get_text() == "X1 \N{MULTIPLICATION SIGN} X3"
    assert points(axes)[0].get_xdata()[0] == 0.244


def test_effects_follow_the_ranking_and_leave_out_withheld_outputs():
    figure = with_details(mixed()).plot(kind="effects")
    assert [word for word in words(figure) if word.startswith(("Output", "X"))] == ["Output good", "X1", "X2", "X3"]
    x, y = points(figure.axes[0])[0].get_data()
    assert np.allclose(y, 2 * x)


def test_levels_are_named_and_not_joined():
    result = with_details(build({"y": additive(1.0)}))
    levels = result.details["effects"].iloc[:3].assign(x=[0.0, 1.0, 2.0], label=["placebo", "$low_$", "high"])
    (axes,) = dataclasses.replace(result, details={"effects": levels}).plot(kind="effects").axes
    assert {text.get_position()[0]: text.get_text() for text in axes.texts} == {0: "placebo", 1: "$low_$", 2: "high"}
    assert points(axes)[0].get_linestyle() == "None"


def test_convergence_runs_along_the_rows_used():
    (axes,) = with_details(build({"y": additive(0.3, 0.7)})).plot(kind="convergence").axes
    assert points(axes)[0].get_xydata().tolist() == [[250, 0.7], [500, 0.7], [2_000, 0.7]]


def test_fidelity_shows_withheld_outputs_but_none_that_the_surrogate_misses():
    result = with_details(mixed())
    assert {"Output good", "Output shaky", "Draws", "Sampler", "Swapped columns"} <= set(
        words(result.plot(kind="fidelity"))
    )
    missed = dataclasses.replace(result, outputs=result.outputs.assign(surrogate_error=[0.001, 0.9, np.nan]))
    assert [word for word in words(missed.plot(kind="fidelity")) if "Output" in word] == ["Output good"]


def test_fidelity_puts_a_pairs_draws_below_the_diagonal_and_generated_rows_above():
    result = with_details(build({"y": PROXY}))
    rows = result.details["fidelity_rows"]
    rows = rows.assign(X2=np.where(rows["source"] == "draws", 1, -1) * rows["X1"])
    (axes,) = dataclasses.replace(result, details={"fidelity_rows": rows}).plot(kind="fidelity").axes
    draws, generated = (line.get_xydata()[np.isfinite(line.get_xydata()).all(axis=1)] for line in points(axes))
    assert draws.max() < 1 < generated.min()
    assert [np.corrcoef(cloud.T)[0, 1] for cloud in (draws, generated)] == pytest.approx([1, -1])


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
        ({"kind": "pie"}, "must be .*fidelity.*got 'pie'"),
        ({"kind": "fidelity"}, "learned from draws"),
        ({"kind": "pairs"}, "indices of pairs"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        mixed().plot(**arguments)
