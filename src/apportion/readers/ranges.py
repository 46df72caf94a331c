"""Independent inputs from a list of parameters and their ranges: SALib's problems and PEtab's parameter tables."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, final

import numpy as np
import pandas as pd

from apportion.errors import InputError
from apportion.joints.stated.copula import Copula
from apportion.joints.stated.families import lognormal, loguniform, normal, truncated, uniform
from apportion.names import Patterns, count_of, list_names, match_names, quote, require_unique
from apportion.readers.fields import Fields, parse_number, read_fields, require_plain_marks
from apportion.readers.parameter_lists import below_header
from apportion.readers.source import PathName, Source, as_paths, open_source


class Imported:
    """What a distribution knows about the files that it came from.

    Attributes:
        notes: Sentences that say what was read, and what was assumed.
        files: The SHA-256 of each file, by its name.
        table: A row for each input, with its distribution in words and what the file gives for it.
    """

    table: pd.DataFrame


@final
class ImportedCopula(Imported, Copula):
    """Marginals from a file, with the latent correlations `corr` or independent.

    Attributes:
        groups: The file's groups of inputs, as a study's `groups=` takes them, or None if it has none.
    """

    def __init__(
        self,
        marginals: Mapping[str, Any],
        description: str,
        notes: Sequence[str],
        files: Mapping[str, str],
        corr: pd.DataFrame | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        # Printing to a few digits can leave a valid matrix just outside the valid ones.
        super().__init__(marginals, corr, scale="latent", repair=True)
        self._description, self.notes, self.files, self.groups = description, tuple(notes), files, groups
        self.table = pd.DataFrame(
            {"distribution": [marginal.description for marginal in self.marginals.values()]},
            pd.Index(self.names, name="input"),
        )
        if groups:
            self.table["group"] = pd.Series({name: group for group, names in groups.items() for name in names})

    @property
    def description(self) -> str:
        return self._description


class _Parameter(NamedTuple):
    name: str
    numbers: Sequence[Any]
    group: str
    family: str
    place: str


class _Family(NamedTuple):
    counts: tuple[int, ...]
    needs: str
    valid: Callable[..., bool]
    build: Callable[..., Any]


def _triangular(*numbers: float) -> Any:
    from scipy.stats import triang

    low, high, peak = (0.0, *numbers)[-3:]
    return triang(c=peak, loc=low, scale=high - low)


def _weibull(shape: float, scale: float, start: float = 0.0) -> Any:
    from scipy.stats import weibull_min

    return weibull_min(c=shape, loc=start, scale=scale)


_FAMILIES = {
    "unif": _Family((2,), "a lower bound below an upper bound", lambda low, high: low < high, uniform),
    "logunif": _Family(
        (2,),
        "positive bounds, not logarithms, with the lower first",
        lambda low, high: 0 < low < high,
        lambda low, high: loguniform(low=low, high=high),
    ),
    "norm": _Family((2,), "a mean and a positive standard deviation", lambda _, sd: sd > 0, normal),
    "lognorm": _Family(
        (2,),
        "the mean and the positive standard deviation of the natural logarithm",
        lambda _, sd: sd > 0,
        lambda mean, sd: lognormal(log_mean=mean, log_sd=sd),
    ),
    "truncnorm": _Family(
        (4,),
        "a lower bound, an upper bound, a mean and a positive standard deviation",
        lambda low, high, _, sd: low < high and sd > 0,
        lambda low, high, mean, sd: truncated(normal(mean, sd), low=low, high=high),
    ),
    "triang": _Family(
        (2, 3),
        "a start (0 if left out), an end above it, and the peak's position between them from 0 to 1",
        lambda *numbers: (0, *numbers)[-3] < numbers[-2] and 0 <= numbers[-1] <= 1,
        _triangular,
    ),
    "weibull": _Family(
        (2, 3), "a positive shape and scale, and perhaps a location", lambda *numbers: min(numbers[:2]) > 0, _weibull
    ),
}


def read_salib(problem: PathName | Mapping[str, Any], *, select: Patterns | None = None) -> ImportedCopula:
    """The independent inputs of a SALib parameter file, problem dictionary or `ProblemSpec`.

    As in SALib, the "bounds" are the distribution's parameters: for `lognorm`, the mean and the standard deviation of
    the natural logarithm. Pass the result's `groups` to a study as `groups=`. To add dependence, pass its `marginals`
    to `Copula`.

    Args:
        problem: A file with the columns name, lower bound, upper bound, and perhaps group and distribution; or a
            mapping with `names`, `bounds`, and perhaps `groups` and `dists`.
        select: The inputs to keep. By default, all.
    """
    if isinstance(problem, Mapping):
        origin, parameters, files = "the SALib problem", _from_mapping(problem), {}
    elif isinstance(problem, str | os.PathLike):
        source = open_source(as_paths([problem])[0])
        origin, parameters, files = str(source), _from_file(source), source.files
    else:
        raise InputError(f"`read_salib` takes a path or a problem dictionary, not a {type(problem).__name__}.")
    marginals: dict[str, Any] = {}
    for parameter in parameters:
        if not parameter.name or parameter.name in marginals:
            raise InputError(f"The name {parameter.place} is empty or was used before. Give each input its own.")
        marginals[parameter.name] = _salib_marginal(parameter)
    if not marginals:
        raise InputError(f"There are no parameters in {origin}. List each with its name and bounds.")
    if select is not None:
        marginals = {name: marginals[name] for name in match_names(list(marginals), select)}
    groups: dict[str, list[str]] = {}
    for name, _, group, _, _ in parameters:
        if name in marginals:
            groups.setdefault(name if group in ("", "NA", "None") else group, []).append(name)
    notes = [f"Read {count_of(len(marginals), 'independent input')} from {origin}."]
    if grouped := list(groups) != list(marginals):
        notes.append(
            f"They are in the groups {list_names(list(groups))}, which a study uses if given them as `groups`."
        )
    return ImportedCopula(
        marginals, f"the independent marginals of {origin}", notes, files, None, groups if grouped else None
    )


def _from_file(source: Source) -> list[_Parameter]:
    parameters, rows = [], below_header(read_fields(source))
    require_plain_marks(source, rows, (1, 2))
    for row in rows:
        if len(row.cells) > 5:
            raise InputError(
                f"Found {len(row.cells)} values on {source.at(row.line)}, but SALib's files have a name, two bounds, a "
                "group and a distribution. Use a problem dictionary for distributions with more parameters."
            )
        if len(row.cells) == 4 and row.cell(3) in _FAMILIES:
            raise InputError(
                f"On {source.at(row.line)}, {quote(row.cell(3))} is in the column of groups. If it is the "
                "distribution, put `NA` before it; otherwise rename the group."
            )
        bounds = row.numbers(source, (1, 2), f"a bound of {quote(row.cell(0))}")
        parameters.append(
            _Parameter(row.cell(0), bounds, row.cell(3), row.cell(4) or "unif", f"on {source.at(row.line)}")
        )
    return parameters


def _from_mapping(problem: Mapping[str, Any]) -> list[_Parameter]:
    if problem.get("names") is None or problem.get("bounds") is None:
        raise InputError(f"A SALib problem needs `names` and `bounds`, but has {list_names(list(map(str, problem)))}.")
    lists = {key: own for key in ("names", "bounds", "groups", "dists") if (own := problem.get(key)) is not None}
    for key, own in lists.items():
        if isinstance(own, str) or not hasattr(own, "__len__"):
            raise InputError(f"The problem's `{key}` must be a list with an entry for each input; got {own!r}.")
    count = len(lists["names"])
    for key, length in (
        {key: len(own) for key, own in lists.items()} | {"num_vars": problem.get("num_vars", count)}
    ).items():
        if length != count:
            raise InputError(
                f"The problem has {count_of(count, 'name')}, but `{key}` is for {length}. Make them agree."
            )
    columns = lists["names"], lists["bounds"], lists.get("groups", [""] * count), lists.get("dists", ["unif"] * count)
    return [
        _Parameter(str(name), bounds, str(group), str(family), f"at position {place} of the problem")
        for place, (name, bounds, group, family) in enumerate(zip(*columns, strict=True))
    ]


def _salib_marginal(parameter: _Parameter) -> Any:
    subject = f"{quote(parameter.name)}, {parameter.place},"
    if (family := _FAMILIES.get(parameter.family)) is None:
        raise InputError(
            f"{subject} has no known distribution, {quote(parameter.family)}. Use {list_names(list(_FAMILIES))}."
        )
    try:
        numbers = [float(number) for number in parameter.numbers]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) not in family.counts or not np.isfinite(numbers).all() or not family.valid(*numbers):
        raise InputError(f"{subject} is `{parameter.family}`, which needs {family.needs}; got {parameter.numbers!r}.")
    try:
        return family.build(*numbers)
    except InputError as error:
        raise InputError(f"{subject} cannot be used: {error}") from None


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
    marginals = {
        name: _petab_marginal(source, header, row) for name, row in zip(names, rows, strict=True) if name in wanted
    }
    estimated = sum(not isinstance(marginal, float) for marginal in marginals.values())
    note = (
        f"Read {count_of(len(marginals), 'parameter')} from {source}. The {estimated:,} to be estimated are uniform "
        "between their bounds, each on its own scale. These ranges say nothing of what the data have shown."
    )
    return ImportedCopula(marginals, f"the ranges in {source}", [note], source.files)


def _petab_marginal(source: Source, header: list[str], row: Fields) -> Any:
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
