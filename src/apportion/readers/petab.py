"""The parameter table of a PEtab problem, in version 1 of the format."""

from typing import Any

from apportion.errors import InputError
from apportion.joints.stated.families import loguniform, uniform
from apportion.names import Patterns, count_of, list_names, match_names, quote, require_unique
from apportion.readers.fields import Fields, parse_number, read_fields, require_plain_marks
from apportion.readers.imported import ImportedCopula
from apportion.readers.source import PathName, Source, as_paths, open_source

_COLUMNS = ("parameterId", "parameterScale", "lowerBound", "upperBound", "nominalValue", "estimate")
_PRIORS = ("objectivePriorType", "objectivePriorParameters")


def read_petab(path: PathName, *, select: Patterns | None = None) -> ImportedCopula:
    """The ranges in a PEtab parameter table, as independent inputs.

    An estimated parameter is uniform between its bounds on its `parameterScale`, and the others are fixed at their
    nominal values. All are given to the model on the linear scale.

    Args:
        path: The parameter table.
        select: The parameters to keep. By default, all.
    """
    source = open_source(as_paths([path])[0])
    rows = read_fields(source)
    start = next((place for place, row in enumerate(rows) if _COLUMNS[0] in row.cells), 0)
    header, rows = rows[start].cells if rows else [], rows[start + 1 :]
    if lacking := list_names([name for name in _COLUMNS if name not in header]) or ("" if rows else "parameters"):
        raise InputError(f"{source} has no {lacking}. Give the parameter table of a problem in PEtab version 1.")
    names = [row.cell(header.index("parameterId")) for row in rows]
    require_unique(names, str(source))
    require_plain_marks(source, rows, [header.index(name) for name in ("lowerBound", "upperBound", "nominalValue")])
    wanted = set(names if select is None else match_names(names, select))
    marginals = {name: _marginal(source, header, row) for name, row in zip(names, rows, strict=True) if name in wanted}
    estimated = sum(not isinstance(marginal, float) for marginal in marginals.values())
    note = (
        f"Read {count_of(len(marginals), 'parameter')} from {source}. The {estimated:,} to be estimated are uniform "
        "between their bounds, each on its own scale. These ranges say nothing of what the data have shown."
    )
    return ImportedCopula(marginals, f"the ranges in {source}", [note], source.files)


def _marginal(source: Source, header: list[str], row: Fields) -> Any:
    name, scale = (row.cell(header.index(column)) for column in ("parameterId", "parameterScale"))
    estimate = parse_number(row.cell(header.index("estimate")))
    place = f"{quote(name)} on {source.at(row.line)}"
    if not name or len(row.cells) > len(header) or estimate not in (0, 1) or scale not in ("lin", "log", "log10"):
        raise InputError(f"{place} needs an id, a scale of lin, log or log10, and an `estimate` of 0 or 1.")
    if estimate == 0:
        return row.number(source, header.index("nominalValue"), "the nominal value")
    kind, numbers = (row.cell(header.index(column)) if column in header else "" for column in _PRIORS)
    if numbers or kind not in ("", "parameterScaleUniform"):
        raise InputError(
            f"{place} has a prior of its own, which is not read. "
            "Leave it out with `select=`, and state it with `Copula`."
        )
    low, high = row.numbers(source, map(header.index, ("lowerBound", "upperBound")), "a bound")
    if not low < high or (scale != "lin" and low <= 0):
        raise InputError(f"{place} needs rising bounds, which on a log scale are positive, not logarithms.")
    return uniform(low, high) if scale == "lin" else loguniform(low=low, high=high)
