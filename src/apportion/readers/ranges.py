"""Independent inputs from a list of parameters and their ranges: SALib's problems and PEtab's parameter tables."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, final

import numpy as np
import pandas as pd

from apportion.errors import InputError
from apportion.joints.stated.copula import Copula
from apportion.joints.stated.families import as_marginal, lognormal, loguniform, normal, truncated, uniform
from apportion.joints.stated.marginals import Marginal
from apportion.names import Patterns, count_of, list_names, match_names, quote, require_unique
from apportion.readers.fields import is_word, parse_number, read_fields, require_plain_marks
from apportion.readers.parameter_lists import below_header
from apportion.readers.source import PathName, Source, as_paths, open_source

_PETAB_NUMBERS = ("lowerbound", "upperbound", "nominalvalue")
_LOG_UNITS = {"lin": 0.0, "log": 1.0, "log10": float(np.log(10))}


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


def read_petab(path: PathName, *, select: Patterns | None = None) -> ImportedCopula:
    """The ranges and priors in a PEtab parameter table, as independent inputs.

    An estimated parameter follows its objective prior, within its bounds. Without one, it is uniform between them on
    its `parameterScale`. The others are fixed at their nominal values. The model is given all on the linear scale.

    Args:
        path: The parameter table.
        select: The parameters to keep. By default, all.
    """
    source = open_source(as_paths([path])[0])
    # The header tells the separator, since the rows have semicolons within their priors.
    line = next((text for _, text in source.head if "parameterid" in text.lower()), "")
    rows = read_fields(source, max("\t;,", key=line.count) if re.search("[\t;,]", line) else None)
    start = next((place for place, row in enumerate(rows) if "parameterid" in map(str.lower, row.cells)), 0)
    header, rows = [cell.lower() for cell in rows[start].cells] if rows else [], rows[start + 1 :]
    lacking = list_names([name for name in ("parameterId", "estimate") if name.lower() not in header])
    if lacking or not rows:
        raise InputError(f"{source} has no {lacking or 'parameters'}. Give the parameter table of a PEtab problem.")
    require_unique([name for name in header if name], str(source))
    require_plain_marks(source, rows, [place for place, name in enumerate(header) if name in _PETAB_NUMBERS])
    names = [row.cell(header.index("parameterid")) for row in rows]
    require_unique(names, str(source))
    wanted, marginals = set(names if select is None else match_names(names, select)), {}
    for name, row in zip(names, rows, strict=True):
        place = f"{quote(name)} on {source.at(row.line)}"
        if not name or len(row.cells) > len(header):
            raise InputError(f"The values on {source.at(row.line)} lack an id or do not fit the header. Correct them.")
        if name in wanted:
            marginals[name] = _petab_marginal(defaultdict(str, zip(header, row.cells, strict=False)), header, place)
    estimated = sum(not isinstance(marginal, float) for marginal in marginals.values())
    scale = "its own scale" if "parameterscale" in header else "the linear scale"
    note = (
        f"Read {count_of(len(marginals), 'parameter')} from {source}. Each of the {estimated:,} to be estimated "
        f"follows its prior, or else is uniform between its bounds on {scale}. Neither says what the data have shown."
    )
    return ImportedCopula(marginals, f"the ranges in {source}", [note], source.files)


def _petab_marginal(cells: Mapping[str, str], header: Sequence[str], place: str) -> Marginal | float:
    scale = cells["parameterscale"].lower() if "parameterscale" in header else "lin"  # Version 2 has no scales.
    low, high, nominal = (_number(cells[name]) for name in _PETAB_NUMBERS)
    if (estimate := parse_number(cells["estimate"])) not in (0, 1) or (estimate and scale not in _LOG_UNITS):
        raise InputError(f"{place} needs a scale of lin, log or log10, and an `estimate` of 0 or 1.")
    if estimate == 0:
        if not np.isfinite(nominal):
            raise InputError(f"{place} is not estimated, so it needs a finite number as its `nominalValue`.")
        return nominal
    if not low < high or (scale != "lin" and low <= 0):
        raise InputError(f"{place} needs two rising numbers as bounds: on a log scale positive, not logarithms.")

    kind = cells["objectivepriortype"] or cells["priordistribution"] or "parameterScaleUniform"
    given = cells["objectivepriorparameters"] or cells["priorparameters"]
    if (prior := re.fullmatch("(parameterscale|log|)-?(uniform|normal|laplace)", kind.lower())) is None:
        raise InputError(
            f"{place} has a {quote(kind)} prior, which is not read. Leave it out with `select=`, and state it with "
            "`Copula`."
        )
    unit = _LOG_UNITS[scale if prior[1] == "parameterscale" else prior[1] or "lin"]
    numbers = [_number(text) for text in given.split(";")] if given else []
    if (given or prior[2] != "uniform") and (len(numbers) != 2 or not np.isfinite(numbers).all()):
        raise InputError(f"{place} needs two numbers for its {quote(kind)} prior, as in `0;1`; got {given!r}.")
    try:
        return _prior(prior[2], numbers, unit, (low, high), on_scale=prior[1] == "parameterscale")
    except InputError as error:
        raise InputError(f"{place} cannot be used: {error}") from None


def _prior(family: str, numbers: list[float], unit: float, bounds: tuple[float, float], *, on_scale: bool) -> Marginal:
    """With a `unit`, the `family` is that of the natural logarithm over it."""
    low, high = bounds
    if family == "uniform":
        if numbers:
            least, most = np.exp(unit * np.clip(numbers, -300, 300)) if unit and on_scale else numbers
            low, high = max(low, least), min(high, most)
        if not -np.inf < low < high < np.inf:
            raise InputError("a uniform prior needs a finite range within the bounds. Correct one or the other.")
        return loguniform(low=low, high=high) if unit else uniform(low, high)
    from scipy.stats import laplace, loglaplace

    centre, spread = numbers
    if spread <= 0:
        raise InputError("its prior needs a positive spread. Correct its second number.")
    if not unit:
        whole = normal(centre, spread) if family == "normal" else laplace(centre, spread)
    elif family == "normal":
        whole = lognormal(log_mean=unit * centre, log_sd=unit * spread)
    else:
        whole = loglaplace(1 / (unit * spread), scale=np.exp(min(unit * centre, 700)))
    return truncated(whole, low=low, high=high) if np.isfinite(bounds).any() else as_marginal(whole, "Its prior")


def _number(cell: str) -> float:
    return np.nan if is_word(cell) or (number := parse_number(cell)) is None else number
