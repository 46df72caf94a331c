"""The inputs of a study: files to read, or a stated distribution."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import apportion as ap
from apportion.cli.study_file.entry import Entry
from apportion.cli.study_file.marginals import marginals
from apportion.cli.study_file.matrices import matrix
from apportion.cli.study_file.signatures import Readers, arguments, call, parameters, read, require_keys
from apportion.draws import Draws
from apportion.joints import Joint
from apportion.joints.stated.blocks import as_block
from apportion.readers import read_inputs

_KINDS = {
    "gaussian": "Gaussian",
    "lognormal": "LogNormal",
    "copula": "Copula",
    "vine": "Vine",
    "dirichlet": "Dirichlet",
    "blocks": "Blocks",
    "driven": "Driven",
    "estimates": "read_estimates",
}


def distribution(entry: Entry) -> Draws | Joint:
    if isinstance(entry.value, str | list):
        entry = replace(entry, value={"files": entry.value})
    if not isinstance(entry.value, dict):
        raise entry.expected("a table, or the paths of files")
    keys = entry.table()
    told = {"files": "files", "marginals": "copula", "blocks": "blocks", "drivers": "driven", "counts": "dirichlet"}
    kind = entry.choice("kind", [*_KINDS, "files"], next((told[key] for key in told if key in keys), None))
    build: Callable[..., Any] = read_inputs if kind == "files" else getattr(ap, _KINDS[kind])
    allowed = parameters(build)
    require_keys(entry, allowed, ["kind", "where", "independent", *["complete"] * ("corr" in allowed)])
    given = arguments(entry, allowed, _READERS)
    if "complete" in keys:
        given["corr"] = _completed(keys["complete"], given)
    with entry.blamed():
        inputs = build(*given.pop("paths", ()), *given.pop("blocks", ()), **given)
        if "where" in keys:
            inputs = as_block(inputs).where(keys["where"].function())
        if "independent" in keys and read(keys["independent"], bool):
            inputs = as_block(inputs).independent()
    return inputs


def table(entry: Entry) -> Draws:
    if not isinstance(rows := distribution(entry), Draws):
        raise entry.expected("the path of a table")
    return rows


def distributions(entry: Entry) -> dict[str, Draws | Joint]:
    return {name: distribution(own) for name, own in entry.table().items()}


def individual(entry: Entry, population: Callable[[], Any]) -> Any:
    """What varies between individuals: a distribution, a function that gives one, or a list of these."""
    if isinstance(entry.value, list):
        return [individual(item, population) for item in entry.items()]
    if entry.value in ("population.individual", "population.residual"):
        if found := getattr(population(), entry.value.partition(".")[2], None):
            return found
        raise entry.mistake(f"\"{entry.value}\" needs a population that was read from NONMEM's or Monolix's estimates.")
    return entry.function() if isinstance(entry.value, str) and ".py:" in entry.value else distribution(entry)


def _completed(entry: Entry, given: dict[str, Any]) -> Any:
    """`entry` is true, false, or a table of the options of `complete_correlation`."""
    if not isinstance(entry.value, dict):
        if not read(entry, bool | dict[str, Any]):
            return given.get("corr")
        entry = replace(entry, value={})
    if "corr" not in given:
        raise entry.mistake("there is nothing to complete. Give the known correlations as `corr`.")
    names = next((list(given[key]) for key in ("marginals", "mean", "median") if key in given), None)
    fixed = {"corr": given["corr"], "names": names, "repair": given.get("repair", False)}
    completion = call(entry, ap.complete_correlation, {}, **fixed)
    pairs = [f"`{pair.first}` and `{pair.second}`, {pair.value:.3f}" for pair in completion.filled.itertuples()]
    if pairs:
        entry.document.notes.append(f"Filled in unknown correlations from paths of known ones: {'; '.join(pairs)}.")
    if completion.repair is not None:
        entry.document.notes.append(f"Repaired the completed correlations: {completion.repair.largest_move}.")
    return completion


_READERS: Readers = {
    "files": lambda entry: [own.path() for own in (entry.items() if isinstance(entry.value, list) else [entry])],
    "covariance": lambda entry: entry.value if entry.value == "diagonal" else entry.path(),
    "marginals": marginals,
    "mean": lambda entry: read(entry, dict[str, float]),
    "corr": matrix,
    "cov": matrix,
    "blocks": lambda entry: [distribution(item) for item in entry.items()],
    "drivers": distribution,
}
