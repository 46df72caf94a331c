"""Reading an SBML document with libSBML, and preparing it so that every input and output is a global parameter."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from apportion.errors import InputError
from apportion.names import quote, suggestion

MOST_BYTES = 100_000_000
OUTPUT = "apportion_output_{}"
START = "apportion_start_{}"


def read_document(libsbml: Any, path: Path) -> Any:
    """The document, with its local parameters made global."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(
                f"{path} is over the limit of {MOST_BYTES / 1e6:.0f} MB for an SBML model. Check the name."
            )
        document = libsbml.readSBMLFromString(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} as SBML in UTF-8: {error}. Check the name and the file.") from None
    problems = [document.getError(number) for number in range(document.getNumErrors())]
    # Published models often break rules that do not affect a simulation, so only an unreadable one is refused.
    broken = [problem for problem in problems if problem.isFatal() or problem.isXML()]
    if broken or document.getModel() is None:
        cause = (
            f"on line {first.getLine()}, {first.getShortMessage()}"
            if (first := next(iter(broken or problems), None))
            else "it has no model"
        )
        raise InputError(f"{path} is not valid SBML: {cause}. Export or download it again.")
    if (document.getLevel(), document.getVersion()) < (2, 2):  # These have no initial assignments.
        document.setLevelAndVersion(2, 4, False)
    options = libsbml.ConversionProperties()
    options.addOption("promoteLocalParameters", True)
    if document.convert(options) != libsbml.LIBSBML_OPERATION_SUCCESS:
        raise InputError(
            f"The local parameters of {path} cannot be given names of their own. Check that it is valid SBML."
        )
    return document


def initial_values(model: Any) -> dict[str, float]:
    """As the file gives them, which for a species may be an amount or a concentration."""
    species = {
        part.getId(): part.getInitialAmount()
        if part.isSetInitialAmount()
        else part.getInitialConcentration()
        if part.isSetInitialConcentration()
        else np.nan
        for part in model.getListOfSpecies()
    }
    sized = [part for part in model.getListOfCompartments() if part.getSpatialDimensionsAsDouble() != 0]
    return species | {part.getId(): part.getSize() if part.isSetSize() else 1.0 for part in sized}


def route_starts_through_parameters(libsbml: Any, model: Any, starts: Mapping[str, float]) -> None:
    """An initial assignment means the same whatever else is varied, and in whatever order it is set."""
    for name, value in starts.items():
        formula = START.format(name)
        _add_parameter(model, formula, value, constant=True)
        species = model.getSpecies(name)
        compartment = species and model.getCompartment(species.getCompartment())
        if compartment and compartment.getSpatialDimensionsAsDouble() != 0:
            if species.isSetInitialAmount() and not species.getHasOnlySubstanceUnits():
                formula += f" / {compartment.getId()}"
            elif species.isSetInitialConcentration() and species.getHasOnlySubstanceUnits():
                formula += f" * {compartment.getId()}"
        assignment = model.createInitialAssignment()
        assignment.setSymbol(name)
        assignment.setMath(libsbml.parseL3FormulaWithModel(formula, model))


def _add_parameter(model: Any, name: str, value: float, *, constant: bool) -> None:
    parameter = model.createParameter()
    parameter.setId(name)
    parameter.setValue(value)
    parameter.setConstant(constant)


def output_formulas(model: Any, outputs: str | Sequence[str] | Mapping[str, str] | None) -> dict[str, str]:
    if outputs is None:
        ruled = [rule.getVariable() for rule in model.getListOfRules() if rule.isRate()]
        moving = [part for part in model.getListOfSpecies() if not (part.getBoundaryCondition() or part.getConstant())]
        outputs = [*(part.getId() for part in moving), *ruled]
    names = [outputs] if isinstance(outputs, str) else outputs
    formulas = dict(names.items()) if isinstance(names, Mapping | pd.Series) else {name: name for name in names}
    if not formulas:
        raise InputError("The model has no outputs. Name species, parameters or reactions in `outputs`.")
    return formulas


def _parsed(libsbml: Any, model: Any, name: str, formula: str) -> Any:
    settings = libsbml.L3ParserSettings()
    settings.setModel(model)
    settings.setParseLog(libsbml.L3P_PARSE_LOG_AS_LN)
    tree = libsbml.parseL3FormulaWithSettings(str(formula).replace("**", "^"), settings)
    if tree is None:
        raise InputError(f"The output {quote(name)} is not a formula. {libsbml.getLastParseL3Error()}")
    lists = (
        model.getListOfSpecies(),
        model.getListOfParameters(),
        model.getListOfCompartments(),
        model.getListOfReactions(),
    )
    known = [part.getId() for parts in lists for part in parts if not part.getId().startswith("apportion_")]
    nodes = [tree]
    for node in nodes:
        nodes += [node.getChild(child) for child in range(node.getNumChildren())]
        if node.getType() == libsbml.AST_NAME and node.getName() not in known:
            raise InputError(
                f"The model has no {quote(node.getName())} to report. {suggestion(known, node.getName(), 'ids')}"
            )
    return tree


def add_outputs(libsbml: Any, model: Any, formulas: Mapping[str, str]) -> None:
    """A parameter with an assignment rule for each, so that the simulator works out the formulas."""
    for position, (name, formula) in enumerate(formulas.items()):
        _add_parameter(model, OUTPUT.format(position), 0.0, constant=False)
        rule = model.createAssignmentRule()
        rule.setVariable(OUTPUT.format(position))
        rule.setMath(_parsed(libsbml, model, name, formula))
