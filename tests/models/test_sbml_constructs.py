"""A run gives what the edited model means, whatever ran before it. The truths are worked out by hand."""

import numpy as np
import pandas as pd
import pytest

import apportion as ap

pytest.importorskip("roadrunner")
libsbml = pytest.importorskip("libsbml")

CORE = 'xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1"'
COMP = 'xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true"'


def math(formula):
    return libsbml.writeMathMLToString(libsbml.parseL3Formula(formula)).partition("?>")[2]


def species(name, amount, inside=""):
    flags = 'hasOnlySubstanceUnits="true" boundaryCondition="false" constant="false"'
    return f'<species id="{name}" compartment="cell" initialAmount="{amount}" {flags}>{inside}</species>'


def conversion(parts="", law="k * A", fast="false"):
    """A -> n B at the rate k A, from A = 10."""
    return f"""<model id="m">
    <listOfCompartments><compartment id="cell" size="2" constant="true"/></listOfCompartments>
    <listOfSpecies>{species("A", 10)}{species("B", 0)}</listOfSpecies>
    <listOfParameters>
    <parameter id="k" value="1" constant="false"/><parameter id="q" value="2" constant="true"/></listOfParameters>
    <listOfReactions><reaction id="J" reversible="false" fast="{fast}">
    <listOfReactants><speciesReference id="used" species="A" stoichiometry="1" constant="false"/></listOfReactants>
    <listOfProducts><speciesReference id="n" species="B" stoichiometry="1" constant="false"/></listOfProducts>
    {f"<kineticLaw>{math(law)}</kineticLaw>" if law else ""}</reaction></listOfReactions>{parts}</model>"""


def initially(symbol, formula):
    assignment = f'<initialAssignment symbol="{symbol}">{math(formula)}</initialAssignment>'
    return f"<listOfInitialAssignments>{assignment}</listOfInitialAssignments>"


def rule(kind, variable, formula):
    return f'<listOfRules><{kind}Rule variable="{variable}">{math(formula)}</{kind}Rule></listOfRules>'


def event(trigger, variable, formula, delay=None):
    return f"""<listOfEvents><event useValuesFromTriggerTime="false">
    <trigger initialValue="false" persistent="true">{math(trigger)}</trigger>
    {f"<delay>{math(delay)}</delay>" if delay else ""}<listOfEventAssignments>
    <eventAssignment variable="{variable}">{math(formula)}</eventAssignment>
    </listOfEventAssignments></event></listOfEvents>"""


@pytest.fixture
def write(tmp_path):
    def written(model, packages="", name="model.xml"):
        path = tmp_path / "my models" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'<?xml version="1.0" encoding="UTF-8"?><sbml {CORE} {packages}>{model}</sbml>')
        return path

    return written


Q = np.array([0.5, 3, 1.5, 0.25, 2.5])
MADE = 10 * (1 - np.exp(-2))
B_AT_2 = {
    "yield": (initially("n", "q"), Q * MADE),
    "use": (initially("used", "q"), 10 * (1 - np.exp(-2 * Q)) / Q),
    "yield by a rule": (rule("assignment", "n", "q * exp(time)"), 20 * Q),
    "yield by a rate": (rule("rate", "n", "q"), MADE + 10 * Q * (1 - 3 * np.exp(-2))),
    "yield by an event": (event("time > 1", "n", "q"), 10 * (1 - np.exp(-1) + Q * (np.exp(-1) - np.exp(-2)))),
    "delayed from the start": (event("time >= 0", "B", "B + 100", "q"), MADE + 100 * (Q < 2)),
    "still pending at the end": (event("time > 1", "B", "B + 100", "q"), MADE + 100 * (Q < 1)),
    "triggered by the file's value only": (event("q == 2", "B", "B + 100", "1"), MADE + 0 * Q),
    "parameter set by an event": (event("time > 0", "k", "k * q"), 10 * (1 - np.exp(-2 * Q))),
}


@pytest.mark.parametrize("case", B_AT_2)
def test_each_run_follows_its_own_inputs(write, case):
    parts, truth = B_AT_2[case]
    model, rows = ap.sbml(write(conversion(parts)), 2, "B"), pd.DataFrame({"q": Q})
    assert model(rows).iloc[:, 0].to_numpy() == pytest.approx(truth, rel=1e-5)
    assert model(rows[::-1])[::-1].equals(model(rows))


def test_level_2_stoichiometry_math(write):
    path = write(conversion(rule("assignment", "n", "q")))
    document = libsbml.readSBMLFromFile(str(path))
    assert document.setLevelAndVersion(2, 4, False)
    path.write_text(text := libsbml.writeSBMLToString(document))
    assert "stoichiometryMath" in text
    assert ap.sbml(path, 2, "B")(pd.DataFrame({"q": Q})).iloc[:, 0].to_numpy() == pytest.approx(Q * MADE, rel=1e-5)


def test_not_even_the_rounding_depends_on_the_run_before(write):
    model = ap.sbml(write(conversion().replace('Units="true"', 'Units="false"')), [1, 2])
    rows = pd.DataFrame(np.random.default_rng(0).lognormal(size=(30, 4)), columns=["k", "A", "B", "cell"])
    assert model(rows[::-1])[::-1].equals(model(rows))


def joined(source):
    """Its A gives way to that of the submodel `liver`, which is in another file."""
    replaced = species("A", 99, '<comp:replacedBy comp:submodelRef="liver" comp:idRef="A"/>')
    return f"""<model id="body">
    <listOfCompartments><compartment id="cell" size="1" constant="true"/></listOfCompartments>
    <listOfSpecies>{replaced}</listOfSpecies>
    <comp:listOfSubmodels><comp:submodel comp:id="liver" comp:modelRef="organ"/></comp:listOfSubmodels></model>
    <comp:listOfExternalModelDefinitions><comp:externalModelDefinition comp:id="organ" comp:source="{source}"/>
    </comp:listOfExternalModelDefinitions>"""


def test_submodels_are_joined_before_values_are_set(write):
    write(conversion(), name="parts/organ.xml")
    model = ap.sbml(write(joined("parts/organ.xml"), COMP), 2, "A")
    assert model.initial_values["A"] == 10
    assert model(pd.DataFrame({"liver__k": Q})).iloc[:, 0].to_numpy() == pytest.approx(10 * np.exp(-2 * Q), rel=1e-5)


@pytest.mark.parametrize(
    ("formula", "value"),
    [("log(8, q)", 3), ("Log (exp(q))", 2), ("log10(100)", 2), ("log2(8)", 3), ("sign(-q)", -1), ("q**3**2", 512)],
)
def test_formulas_mean_what_they_do_in_petab(write, formula, value):
    model = ap.sbml(write(conversion()), 1, {"y": formula})
    assert model(pd.DataFrame({"q": [2.0]})).iloc[0, 0] == pytest.approx(value)


def package(name):
    return f'xmlns:{name}="http://www.sbml.org/sbml/level3/version1/{name}/version1" {name}:required="true"'


@pytest.mark.parametrize(
    ("model", "packages", "outputs", "message"),
    [
        (conversion(fast="true"), "", None, "a fast reaction, `J`"),
        (conversion(law=None), "", None, "without a rate law, `J`"),
        (conversion(law="k * delay(A, 1)"), "", None, r"a delayed value, `delay\(A, 1\)`"),
        (conversion(rule("algebraic", "", "k - q").replace(' variable=""', "")), "", None, "algebraic rule, `k - q`"),
        (conversion(), package("qual"), None, "package `qual`"),
        (conversion(), package("unheard"), None, "package `unheard`"),
        (joined("lost.xml"), COMP, None, "cannot be joined.*lost.xml"),
        (conversion(), "", {"y": "2 A"}, "not a formula"),
        (conversion(), "", {"y": "hill(A, 2)"}, "calls `hill`"),
    ],
    ids=range(9),
)
def test_what_cannot_be_honoured_is_named(write, model, packages, outputs, message):
    with pytest.raises(ap.InputError, match=message):
        ap.sbml(write(model, packages), 1, outputs)
