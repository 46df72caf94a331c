"""Reading an SBML document with libSBML, and rewriting it so that every input and output is a global parameter."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import libsbml
import pandas as pd

from apportion.errors import InputError
from apportion.names import quote, suggestion

MOST_BYTES = 100_000_000
_OWN = "apportion_"  # starts the ids that are added

# PEtab's functions that SBML's infix syntax lacks. Its own `log` takes the base first.
_FUNCTIONS = {
    "log": "lambda(x, base, ln(x) / ln(base))",
    "log2": "lambda(x, ln(x) / ln(2))",
    "sign": "lambda(x, piecewise(1, x > 0, -1, x < 0, 0))",
}


def read_document(path: Path) -> Any:
    """One flat model in Level 3, whose local parameters and changing stoichiometries are global parameters."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over the limit of {MOST_BYTES / 1e6:.0f} MB for SBML. Check the name.")
        document = libsbml.readSBMLFromString(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} as SBML in UTF-8: {error}. Check the name and the file.") from None
    # Published models often break rules that do not affect a simulation, so only an unreadable one is refused.
    broken = [problem for problem in _problems(document) if problem.isFatal() or problem.isXML()]
    if broken or document.getModel() is None:
        first = next(iter(broken or _problems(document)), None)
        cause = f"on line {first.getLine()}, {first.getShortMessage()}" if first else "it has no model"
        raise InputError(f"{path} is not valid SBML: {cause}. Export or download it again.")
    if document.isPackageEnabled("comp"):
        document.setLocationURI(f"file:{path.absolute()}")  # where the search for its other files starts
        options = {"flatten comp": True, "performValidation": False}
        _convert(document, options, f"The submodels of {path} cannot be joined")
    if construct := next(_unsupported(document), None):
        raise InputError(f"{path} has {construct}, which cannot be simulated here. Rewrite that part of the model.")
    if document.getLevel() < 3:
        _convert(document, {"setLevelAndVersion": True, "strict": False}, f"{path} cannot be brought up to Level 3")
    _convert(document, {"promoteLocalParameters": True}, f"The local parameters of {path} cannot be made global")
    _separate_changing_stoichiometries(document.getModel())
    return document


def _problems(document: Any) -> list[Any]:
    return [document.getError(number) for number in range(document.getNumErrors())]


def _convert(document: Any, options: Mapping[str, bool], failure: str) -> None:
    properties = libsbml.ConversionProperties(libsbml.SBMLNamespaces(3, 2))
    for name, value in options.items():
        properties.addOption(name, value)
    document.getErrorLog().clearLog()
    if document.convert(properties) != libsbml.LIBSBML_OPERATION_SUCCESS:
        causes = [problem.getMessage().strip().rpartition("\n")[2].strip() for problem in _problems(document)]
        raise InputError(" ".join([f"{failure}.", *causes[:2], "Check that it is whole and valid SBML."]))


def _unsupported(document: Any) -> Iterator[str]:
    """What the simulator would pass over in silence, or refuse in its own terms."""
    model, namespaces = document.getModel(), document.getNamespaces()
    for uri in map(namespaces.getURI, range(namespaces.getLength()) if document.getLevel() > 2 else ()):
        package = re.search(r"/(\w+)/version\d+$", uri)
        if package and package[1] != "distrib" and document.getPackageRequired(uri):  # libRoadRunner knows that one
            yield f"the SBML package {quote(package[1])}"
    for reaction in model.getListOfReactions():
        if reaction.getFast():
            yield f"a fast reaction, {quote(reaction.getId())}"
        if not (reaction.isSetKineticLaw() and reaction.getKineticLaw().isSetMath()):
            yield f"a reaction without a rate law, {quote(reaction.getId())}"
    for rule in model.getListOfRules():
        if rule.isAlgebraic():
            yield f"an algebraic rule, {quote(libsbml.formulaToL3String(rule.getMath()))}"
    for part in model.getListOfAllElements():
        for node in _nodes(part.getMath() if hasattr(part, "getMath") else None):
            if node.getType() == libsbml.AST_FUNCTION_DELAY:
                yield f"a delayed value, {quote(libsbml.formulaToL3String(node))}"


def _separate_changing_stoichiometries(model: Any) -> None:
    """libRoadRunner keeps a stoichiometry at its first value. As a factor in a rate, it follows the inputs."""
    events = [own for event in model.getListOfEvents() for own in event.getListOfEventAssignments()]
    changing = {part.getVariable() for part in (*model.getListOfRules(), *events)}
    assigned = changing | {assignment.getSymbol() for assignment in model.getListOfInitialAssignments()}
    for reaction in list(model.getListOfReactions()):
        for sign, side in (("-", reaction.getListOfReactants()), ("", reaction.getListOfProducts())):
            for place in reversed(range(len(side))):
                if (name := side[place].getId()) in assigned:
                    reference = side.remove(place)
                    _add_parameter(model, name, reference.getStoichiometry(), constant=name not in changing)
                    flux = model.createReaction()
                    flux.initDefaults()
                    flux.setId(f"{_OWN}flux_{name}")
                    flux.addProduct(model.getSpecies(reference.getSpecies()), 1.0)
                    flux.createKineticLaw().setMath(_parsed(model, f"{sign}{name} * {reaction.getId()}"))


def computed_ids(model: Any) -> tuple[str, ...]:
    rules = [rule.getVariable() for rule in model.getListOfRules() if rule.isAssignment()]
    return (*rules, *(assignment.getSymbol() for assignment in model.getListOfInitialAssignments()))


def _value(part: Any, attribute: str) -> float:
    return float(getattr(part, f"get{attribute}")() if getattr(part, f"isSet{attribute}")() else "nan")


def parameter_values(model: Any) -> dict[str, float]:
    return {part.getId(): _value(part, "Value") for part in model.getListOfParameters()}


def initial_values(model: Any) -> dict[str, float]:
    """As the file gives them, which for a species may be an amount or a concentration."""
    species = {
        part.getId(): part.getInitialAmount() if part.isSetInitialAmount() else _value(part, "InitialConcentration")
        for part in model.getListOfSpecies()
    }
    sized = [part for part in model.getListOfCompartments() if part.getSpatialDimensionsAsDouble() != 0]
    return species | {part.getId(): part.getSize() if part.isSetSize() else 1.0 for part in sized}


def add_start(model: Any, name: str, value: float) -> str:
    """A parameter for an initial value. An initial assignment means the same whatever else is varied."""
    formula = start = _add_parameter(model, f"{_OWN}start_{name}", value, constant=True)
    species = model.getSpecies(name)
    compartment = species and model.getCompartment(species.getCompartment())
    if compartment and compartment.getSpatialDimensionsAsDouble() != 0:
        if species.isSetInitialAmount() and not species.getHasOnlySubstanceUnits():
            formula += f" / {compartment.getId()}"
        elif species.isSetInitialConcentration() and species.getHasOnlySubstanceUnits():
            formula += f" * {compartment.getId()}"
    assignment = model.createInitialAssignment()
    assignment.setSymbol(name)
    assignment.setMath(_parsed(model, formula))
    return start


def add_switch(model: Any) -> str | None:
    """A parameter that must be 1 before any delayed event is queued, if the model has such events."""
    triggers = [event.getTrigger() for event in model.getListOfEvents() if event.isSetDelay() and event.isSetTrigger()]
    if not (triggers := [trigger for trigger in triggers if trigger.isSetMath()]):
        return None
    switch = _add_parameter(model, f"{_OWN}switch", 0.0, constant=True)
    for trigger in triggers:
        tree = _parsed(model, f"and({switch} > 0)")
        tree.addChild(trigger.getMath().deepCopy())
        trigger.setMath(tree)
    return switch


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


def add_outputs(model: Any, formulas: Mapping[str, str]) -> tuple[str, ...]:
    """A parameter with an assignment rule for each, so that the simulator works out the formulas."""
    lists = (model.getListOfSpecies(), model.getListOfParameters(), model.getListOfCompartments())
    known = [part.getId() for parts in (*lists, model.getListOfReactions()) for part in parts]
    known = [name for name in known if not name.startswith(_OWN)]
    ids = tuple(_add_parameter(model, f"{_OWN}output_{n}", 0.0, constant=False) for n in range(len(formulas)))
    for variable, (name, formula) in zip(ids, formulas.items(), strict=True):
        tree = _parsed(model, re.sub(r"(?i)\blog\s*\(", f"{_OWN}log(", str(formula).replace("**", "^")))
        if tree is None:
            raise InputError(f"The output {quote(name)} is not a formula. {libsbml.getLastParseL3Error()}")
        for node in _nodes(tree):
            if node.getType() == libsbml.AST_NAME and (unknown := node.getName()) not in known:
                raise InputError(f"The model has no {quote(unknown)} to report. {suggestion(known, unknown, 'ids')}")
            if node.getType() == libsbml.AST_FUNCTION:
                _define(model, node, name)
        rule = model.createAssignmentRule()
        rule.setVariable(variable)
        rule.setMath(tree)
    return ids


def _define(model: Any, call: Any, output: str) -> None:
    """Give the model the function of PEtab's that `call` names, unless it is one of the model's own."""
    name = call.getName().removeprefix(_OWN)
    if name == "log" and call.getNumChildren() == 1:
        call.addChild(libsbml.ASTNode(libsbml.AST_CONSTANT_E))
    if name in _FUNCTIONS and model.getFunctionDefinition(call.getName()) is None:
        definition = model.createFunctionDefinition()
        definition.setId(call.getName())
        definition.setMath(libsbml.parseL3Formula(_FUNCTIONS[name]))
    definition = model.getFunctionDefinition(call.getName())
    if definition is None or definition.getNumArguments() != call.getNumChildren():
        raise InputError(f"The output {quote(output)} calls {quote(name)}, but no such function takes those arguments.")


def _parsed(model: Any, formula: str) -> Any:
    settings = libsbml.L3ParserSettings()
    settings.setModel(model)
    settings.setParseUnits(False)  # or `2 A` would be the number 2, in units of A
    return libsbml.parseL3FormulaWithSettings(formula, settings)


def _nodes(tree: Any) -> Iterator[Any]:
    nodes = [] if tree is None else [tree]
    for node in nodes:
        nodes += [node.getChild(child) for child in range(node.getNumChildren())]
        yield node


def _add_parameter(model: Any, name: str, value: float, *, constant: bool) -> str:
    parameter = model.createParameter()
    parameter.setId(name)
    parameter.setValue(value)
    parameter.setConstant(constant)
    return name
