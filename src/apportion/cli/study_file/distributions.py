"""The inputs of a study: files to read, or a stated distribution."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import apportion as ap
from apportion.cli.study_file.arguments import (
    Entry,
    Parameter,
    Readers,
    arguments,
    call,
    parameters,
    read,
    require_keys,
)
from apportion.draws import Draws
from apportion.errors import InputError
from apportion.joints import Joint
from apportion.joints.stated.blocks import as_block
from apportion.joints.stated.families import Categorical, Empirical, as_marginal, lognormal, loguniform, pert, truncated
from apportion.names import list_names
from apportion.readers import read_inputs
from apportion.readers.fields import MISSING, Fields, read_fields
from apportion.readers.source import Source, open_source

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


def _marginals(entry: Entry) -> dict[str, Any]:
    return {name: _marginal(own) for name, own in entry.table().items()}


def _marginal(entry: Entry) -> Any:
    """A number, or a table such as { kind = "gamma", a = 2, scale = 3 }."""
    from scipy import stats  # slow to import

    if type(entry.value) in (int, float):
        return entry.value
    if not isinstance(entry.value, dict):
        raise entry.expected('a fixed number, or a table such as { kind = "normal", mean = 0, sd = 1 }')
    own: dict[str, Callable[..., Any]] = {
        "normal": _normal,
        "uniform": _uniform,
        "categorical": Categorical,
        "empirical": Empirical,
    }
    own |= {family.__name__: family for family in (lognormal, loguniform, pert, truncated)}
    families = (stats.rv_continuous, stats.rv_discrete)
    scipys = {name: family for name, family in vars(stats).items() if isinstance(family, families)}
    listed = f"{list_names(list(own), len(own))}, or a distribution of scipy.stats such as `gamma`"
    kind = entry.choice("kind", scipys | own, others=listed)
    if kind in own:
        return call(entry, own[kind], {"distribution": _marginal}, ["kind"])

    family = scipys[kind]
    shapes = (family.shapes or "").replace(",", " ").split()
    optional = ["loc", "scale"] if isinstance(family, stats.rv_continuous) else ["loc"]
    allowed = {name: Parameter(name, float, name in shapes) for name in (*shapes, *optional)}
    require_keys(entry, allowed, ["kind"])
    frozen = family(**arguments(entry, allowed, {}))
    if entry.key.endswith(".distribution"):  # `truncated` reads only the part that it keeps
        return frozen
    with entry.blamed():
        return as_marginal(frozen, "It")


def _normal(*, mean: float, sd: float) -> Any:
    from scipy.stats import norm

    if not sd > 0:
        raise InputError("`sd` must be above 0. For a fixed input, give a number in place of the table.")
    return norm(mean, sd)


def _uniform(*, low: float, high: float) -> Any:
    from scipy.stats import uniform

    if not low < high:
        raise InputError("`low` must be below `high`.")
    return uniform(low, high - low)


def _matrix(entry: Entry) -> Any:
    """Correlations or covariances: inline, or in a labelled table."""
    if not isinstance(entry.value, str):
        return entry.value
    with entry.blamed():
        return _read_matrix(entry.source())


def _read_matrix(path: Path) -> pd.DataFrame:
    """An empty cell takes the value across the diagonal, so one triangle is enough. If both are empty it is NaN."""
    source = open_source(path)
    header, *rows = read_fields(source)
    labels = [row.cell(0) for row in rows]
    names = header.cells[-len(rows) :]
    if not rows or len(header.cells) > len(rows) + 1 or sorted(names) != sorted(labels):
        raise InputError(f"{source} must name the same inputs along its first row and down its first column.")
    if long := [row for row in rows if len(row.cells) > len(names) + 1]:
        raise InputError(f"There are more values than names on {source.at(long[0].line)}. Correct the line.")
    values = [[_number(source, row, place) for place in range(1, len(names) + 1)] for row in rows]
    frame = pd.DataFrame(values, index=labels, columns=names)
    return frame.fillna(frame.T) if frame.index.is_unique else frame


def _number(source: Source, row: Fields, place: int) -> float:
    return np.nan if row.cell(place).lower() in MISSING else row.number(source, place, f"value {place}")


_READERS: Readers = {
    "files": lambda entry: [own.path() for own in (entry.items() if isinstance(entry.value, list) else [entry])],
    "covariance": lambda entry: entry.value if entry.value == "diagonal" else entry.path(),
    "marginals": _marginals,
    "mean": lambda entry: read(entry, dict[str, float]),
    "corr": _matrix,
    "cov": _matrix,
    "blocks": lambda entry: [distribution(item) for item in entry.items()],
    "drivers": distribution,
}
