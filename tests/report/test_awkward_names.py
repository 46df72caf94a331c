"""Whatever users call things, their text is shown and never obeyed."""

import csv
import html

import pytest
from matplotlib.text import Text
from report.report_cases import additive, build, handover, with_details

from apportion.results.outcome import load
from apportion.wording import spreadsheet_cell

VISIBLE = ["<script>", "$x_$", "_a", "[bold]", "=SUM(A1)", "βγ"]
NAMES = [*VISIBLE, "体重", "a\x1b[2J\r\n\x00", "\u202eb", "{{ 7 * 7 }}", "😀"]
EVERYTHING = " ".join(NAMES)


@pytest.fixture(scope="module")
def result():
    shares = additive(*[1 / len(NAMES)] * len(NAMES))
    plain = build(
        {"$y_$<script>": shares, "@z\x07": shares},
        inputs=NAMES,
        untrusted={"@z\x07": ("withheld", EVERYTHING)},
        threshold=0.01,
        notes=(EVERYTHING, "Read `<script>` and a`b`."),
        sampler=EVERYTHING,
        versions={EVERYTHING: EVERYTHING},
        method=EVERYTHING,
        files={EVERYTHING: EVERYTHING},
    )
    return with_details(plain)


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    result.save(path := tmp_path_factory.mktemp("out"))
    return path


def test_terminal_text_has_no_control_characters(result):
    text = str(result)
    assert text.replace("\n", "").isprintable()
    for name in [*VISIBLE, "体重", r"a\x1b[2J\r\n\x00"]:
        assert f"* {name} " in text


def test_html_is_escaped(result, folder):
    for page in (result._repr_html_(), (folder / "report.html").read_text(encoding="utf-8")):
        assert "<script" not in page
        assert "Read <code>&lt;script&gt;</code> and a`b`." in page
        assert page.replace("\n", "").isprintable()
        assert all(html.escape(name) in page for name in [*VISIBLE, "体重", "{{ 7 * 7 }}"])


def test_csv_holds_no_formula(folder):
    with (folder / "indices.csv").open(encoding="utf-8", newline="") as file:
        names = {row[column] for row in csv.DictReader(file) for column in ("output", "input")}
    assert {"'=SUM(A1)", r"'@z\x07", "体重"} <= names
    assert all(name.isprintable() for name in names)


@pytest.mark.parametrize(
    ("name", "cell"), [("-0.5", "-0.5"), ("-1+A1", "'-1+A1"), ("+a", "'+a"), (" =1", "' =1"), ("\t=1", r"\t=1")]
)
def test_only_formulas_are_quoted(name, cell):
    assert spreadsheet_cell(name) == cell


@pytest.mark.parametrize("name", ["-a+b", "-1+A1", "+a * 2", "=1", " @x", "-SUM(A1)", "+cmd|x"])
def test_a_calculation_is_quoted_for_a_simulator_too(name):
    assert spreadsheet_cell(name, for_simulator=True) == spreadsheet_cell(name) == f"'{name}"


@pytest.mark.parametrize("label", ["-", "+/-", "-/-", "+ve", "-10%", "-1e-05", "a+b", "two\twords"])
def test_a_simulator_is_given_its_signed_labels_as_they_are(label):
    assert spreadsheet_cell(label, for_simulator=True) == label


def test_json_keeps_names_exactly(result, folder):
    loaded = load(folder)
    assert list(loaded.correlations.index) == NAMES
    assert loaded == result


def test_figure_labels_are_literal(result, caplog):
    series = build(handover([f"$c_$[{t}]" for t in range(8)]), inputs=["_a", "$x_$", "体重"]).plot()
    series.png()
    assert {"_a", "$x_$"} <= {text.get_text() for text in series.legends[-1].get_texts()}
    assert set(VISIBLE) <= {text.get_text() for text in result.plot().findobj(Text)}
    for kind in ("direct", "effects", "convergence", "fidelity"):
        assert {"<script>", "$x_$", "_a"} <= {text.get_text() for text in result.plot(kind=kind).findobj(Text)}
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
