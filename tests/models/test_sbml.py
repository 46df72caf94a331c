import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import apportion as ap

pytest.importorskip("roadrunner")

MATH = '<math xmlns="http://www.w3.org/1998/Math/MathML">{}</math>'.format
# A -> B at the local rate k, and B decays at kd = 1 / tau. A starts at twice the dose.
DOCUMENT = f"""<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model id="chain">
<listOfCompartments><compartment id="cell" size="2"/></listOfCompartments>
<listOfSpecies>
<species id="A" compartment="cell" initialConcentration="0"/><species id="B" compartment="cell" initialAmount="0"/>
</listOfSpecies>
<listOfParameters>
<parameter id="dose" value="5"/><parameter id="tau" value="10"/><parameter id="kd" constant="false"/>
</listOfParameters>
<listOfInitialAssignments><initialAssignment symbol="A">
{MATH("<apply><times/><cn>2</cn><ci>dose</ci></apply>")}</initialAssignment></listOfInitialAssignments>
<listOfRules><assignmentRule variable="kd">
{MATH("<apply><divide/><cn>1</cn><ci>tau</ci></apply>")}</assignmentRule></listOfRules>
<listOfReactions>
<reaction id="convert"><listOfReactants><speciesReference species="A"/></listOfReactants>
<listOfProducts><speciesReference species="B"/></listOfProducts>
<kineticLaw>{MATH("<apply><times/><ci>cell</ci><ci>k</ci><ci>A</ci></apply>")}
<listOfParameters><parameter id="k" value="0.5"/></listOfParameters></kineticLaw></reaction>
<reaction id="decay"><listOfReactants><speciesReference species="B"/></listOfReactants>
<kineticLaw>{MATH("<apply><times/><ci>cell</ci><ci>kd</ci><ci>B</ci></apply>")}</kineticLaw></reaction>
</listOfReactions></model></sbml>
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("sbml") / "chain.xml"
    path.write_text(DOCUMENT)
    return path


def test_local_parameters_rules_and_initial_values_follow_the_inputs(path):
    model = ap.sbml(path, [0, 3])
    assert model.parameters == {"dose": 5, "tau": 10, "convert_k": 0.5}
    x = pd.DataFrame(
        {"dose": [5, 1, 3], "tau": [10, 4, 1], "convert_k": [0.5, 2, 0.1], "B": [0, 6, 1], "cell": [2, 3, 1]}
    )
    k, kd, start = x["convert_k"], 1 / x["tau"], x["B"] / x["cell"]
    b = 2 * x["dose"] * k / (kd - k) * (np.exp(-3 * k) - np.exp(-3 * kd)) + start * np.exp(-3 * kd)
    truth = {"A[t=0]": 2 * x["dose"], "A[t=3]": 2 * x["dose"] * np.exp(-3 * k), "B[t=0]": start, "B[t=3]": b}
    pd.testing.assert_frame_equal(model(x), pd.DataFrame(truth, dtype=float), rtol=1e-5)


def test_a_run_depends_on_no_earlier_one(path):
    model = ap.sbml(path, 3, {"share": "A / (A + B)"}, fixed={"tau": 2}, ignore="sd_*")
    x = pd.DataFrame({"convert_k": [0.1, 2.0, 0.7], "sd_y": 1.0})
    first = model(x)
    model(pd.DataFrame({"tau": [99.0], "sd_y": 1.0}))
    assert pickle.loads(pickle.dumps(model))(x[::-1])[::-1].equals(first)
    assert first.iloc[0, 0] == pytest.approx(1 / (1 + 0.25 * (1 - np.exp(-1.2))), rel=1e-5)


def test_a_failed_solve_is_nan_for_that_run_alone(path, capfd):
    found = ap.sbml(path, 1_000, "A")(pd.DataFrame({"convert_k": [-50.0, 0.001]}))["A[t=1000]"]
    assert found.tolist() == pytest.approx([np.nan, 10 / np.e], nan_ok=True, rel=1e-5)
    assert capfd.readouterr() == ("", "")


def test_a_study_of_a_log_linear_output(path):
    """ln A(2) = ln(2 dose) - 2 k, whose terms have variances 0.09 and 0.04."""
    inputs = ap.Copula({"dose": ap.lognormal(median=5, log_sd=0.3), "convert_k": stats.norm(0.5, 0.1)})
    table = ap.shapley(inputs, ap.sbml(path, 2, {"y": "ln(A)"}), budget=400, rng=0).to_frame()
    assert table.query("measure == 'shapley'")["estimate"].tolist() == pytest.approx([9 / 13, 4 / 13], abs=0.01)


@pytest.mark.parametrize(
    ("name", "message"), [("kd", "by a rule"), ("A", "initial assignment"), ("k", "`convert_k`"), ("taw", "`tau`")]
)
def test_inputs_that_would_have_no_effect_are_refused(path, name, message):
    with pytest.raises(ap.ModelError, match=message):
        ap.sbml(path, 1)(pd.DataFrame({name: [1.0]}))


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (DOCUMENT[:600], [1], "not valid SBML: on line"),
        ("a,b\n1,2\n", [1], "not valid SBML"),
        (DOCUMENT, [[2, 1]], "`times` must be"),
        (DOCUMENT, [1, "C"], "no `C` to report"),
        (DOCUMENT, [1, {"y": "A +"}], "not a formula"),
    ],
    ids=range(5),
)
def test_bad_models(tmp_path, text, arguments, message):
    (tmp_path / "model.xml").write_text(text)
    with pytest.raises(ap.InputError, match=message):
        ap.sbml(tmp_path / "model.xml", *arguments)


def test_the_missing_extra_names_its_command(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "roadrunner", None)
    with pytest.raises(ap.InputError, match=r"pip install 'apportion\[sbml\]'"):
        ap.sbml(path, 1)
