"""NONMEM's .ext file of estimates and MCMC draws, and its .cov, .cor and .coi matrices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from apportion.draws.tables import ChooseColumns, Table
from apportion.errors import InputError
from apportion.names import count_of, list_names, quote, rejoin_brackets, require_unique
from apportion.readers.fields import Fields, read_fields
from apportion.readers.reported import AGREEMENT, Reported, Variability, split_covariance, square_matrix
from apportion.readers.source import Source, open_source

_HEADER = re.compile(r'\s*"?(ITERATION|NAME)"?([\s,])\s*"?(?:THETA\(?1|(?:OMEGA|SIGMA)\(1,1)')
_TITLE = re.compile(r"TABLE NO\.\s*(\d{1,9}):?\s*([^:]*)")
_ELEMENT = re.compile(r"(OMEGA|SIGMA)\((\d{1,3}),(\d{1,3})\)")
_ESTIMATES, _ERRORS = "-1000000000", "-1000000001"
_NOT_ESTIMATED = 1e10  # The standard error that NONMEM prints for a fixed parameter.
_MATRICES = (".cov", ".cor", ".coi")


@dataclass(frozen=True)
class _Step:
    """One table of a file: the output of one estimation step."""

    number: str
    method: str
    names: list[str]
    rows: list[Fields]

    @property
    def is_sir(self) -> bool:
        """Whether it holds the weighted samples of `$COVARIANCE SIRSAMPLE`, which follow an estimation step."""
        return self.names[-2:] == ["OBJ", "WEIGHT"]

    @property
    def has_draws(self) -> bool:
        return self.is_sir or self.names[-1:] == ["MCMCOBJ"]

    def __str__(self) -> str:
        return f"table {self.number}" + (f" ({self.method})" if self.method else "")


def recognises(source: Source) -> bool:
    return _header(source) is not None


def is_ext(source: Source) -> bool:
    return (header := _header(source)) is not None and header[1] == "ITERATION"


def holds_draws(sources: Sequence[Source]) -> bool:
    """Whether the step that would be read is Bayesian or SIR, and no matrix is given to ask for its estimates."""
    matrices = [source for source in sources if recognises(source) and not is_ext(source)]
    return not matrices and _chosen(sources[0], _steps(sources[0])).has_draws


def read(source: Source, choose: ChooseColumns) -> Table:
    """The iterations of a Bayesian step, or the samples of SIR. Its row 0 is the estimate, not a sample."""
    steps = _steps(source)
    with_draws = [step for step in steps if step.has_draws]
    if not (step := _chosen(source, steps if source.part else with_draws or steps)).has_draws:
        raise InputError(
            f"{source} is NONMEM's estimation output, and {step} holds estimates or their matrix, not draws. "
            "Read it with `read_estimates`."
        )
    roles = choose(step.names if step.is_sir else step.names[:-1], str(source))
    rows = [row for row in step.rows if _iteration(source, step, row) > 0]
    burn_in = sum(int(_ESTIMATES) < int(row.cells[0]) <= 0 for row in step.rows)
    positions = [step.names.index(name) + 1 for name in roles.numbers]
    values = [row.numbers(source, positions, "a parameter") for row in rows]
    frame = pd.DataFrame(values, index=[row.line for row in rows], columns=roles.numbers)
    dropped = "the row of the estimates" if step.is_sir else f"{count_of(burn_in, 'row')} of burn-in"
    notes = [*_step_notes(step, steps), f"Dropped {dropped}, and the rows of summaries."]
    return source.table(frame, roles, [*notes, *source.unfinished_notes()])


def read_reported(source: Source, covariance: Source | None) -> Reported:
    """The final estimates of one step, with the matrix that is given or lies beside them."""
    own_matrix = covariance is None
    if not is_ext(source):
        source, covariance = _estimates_beside(source), covariance or source
    elif covariance is None:
        covariance = next((open_source(path) for path in _beside(source.path, _MATRICES)), None)
    steps = _steps(source)
    step = _chosen(source, steps if source.part else [own for own in steps if not own.is_sir] or steps)
    values, errors = (_summary_row(source, step, code) for code in (_ESTIMATES, _ERRORS))
    others = " To use an earlier table, give its number as `part=`." if len(steps) > 1 else ""
    if values is None:
        raise InputError(f"{source} has no final estimates in {step}: the run was interrupted. Run it again.{others}")
    errors = values.iloc[:0] if errors is None else errors
    without = errors.index[~errors.between(0, _NOT_ESTIMATED, inclusive="neither")]
    errors = errors.drop(without)
    if own_matrix and errors.empty:
        raise InputError(
            f"{source} has estimates but no standard errors in {step}: the covariance step failed or was not run. "
            f"Run it, or use the results of a bootstrap or SIR.{others}"
        )
    notes, correlations = _step_notes(step, steps), None
    if covariance is not None:
        found, correlations = _read_matrix(covariance, step.number, exactly=own_matrix)
        # So that the matrix can be inverted, a parameter without a standard error may have a 1 in its row of zeros.
        alone = found.index[(correlations != 0).sum() == 1].intersection(without)
        if fillers := [name for name in alone if found[name] in (1, _NOT_ESTIMATED)]:
            found = found.drop(fillers)
            notes.append(
                f"Held {list_names(fillers)} fixed: {source} gives no standard error, and {covariance} only a filler."
            )
        _require_same_run(source, values, errors if own_matrix else None, covariance, found)
        errors = found
        notes.append(f"Took the uncertainty of the estimates from {covariance}.")
    if step.has_draws or steps[-1].is_sir:
        notes.append("This run has draws too. `read_draws` gives them, and they need no normal approximation.")

    between, residual = (_variability(source, kind, values, errors) for kind in ("OMEGA", "SIGMA"))
    used = {name for matrix in (between, residual) for name in matrix.parameters}
    kept = [name for name in values.index if name in used or not _ELEMENT.fullmatch(name)]
    if copies := [name for name in values.index if name not in kept and values[name]]:
        notes.append(f"Took {list_names(copies)} to repeat the block before, as `SAME` does, and left them out.")
    free = [name for name in kept if name in errors]
    return Reported(
        str(source),
        values[kept],
        errors[free],
        None if correlations is None else correlations.loc[free, free],
        between,
        residual,
        {},
        notes,
        source.files | (covariance.files if covariance else {}),
    )


def _header(source: Source) -> re.Match[str] | None:
    return next((found for _, text in source.head[:5] if (found := _HEADER.match(text))), None)


def _steps(source: Source) -> list[_Step]:
    if (header := _header(source)) is None:
        raise InputError(f"{source} has no line of names that starts with `ITERATION` or `NAME`, as NONMEM's files do.")
    separator = "," if header[2] == "," else " "
    steps: list[_Step] = []
    title = None
    for row in read_fields(source, separator):
        row = Fields(row.line, rejoin_brackets(row.cells, ",")) if separator == "," else row
        summary = row.cells[0].startswith(_ESTIMATES[:-1]) and steps and len(row.cells) == len(steps[-1].names) + 1
        if row.line == source.unfinished and not summary:  # It may be cut in its last number, which no summary needs.
            break
        if row.cells[0].startswith("TABLE"):
            title = _TITLE.match(" ".join(row.cells))
            steps.append(_Step(title[1] if title else str(len(steps) + 1), title[2].strip() if title else "", [], []))
        elif row.cells[0] == header[1]:
            if not steps or steps[-1].names:
                steps.append(_Step(str(len(steps) + 1), "", [], []))
            require_unique(row.cells, str(source))
            steps[-1].names.extend(row.cells[1:])
        elif steps:
            steps[-1].rows.append(row)
    return steps or [_Step("1", "", [], [])]


def _chosen(source: Source, steps: Sequence[_Step]) -> _Step:
    numbered = {step.number: step for step in steps}
    return steps[-1] if source.part is None else numbered[source.chosen(list(numbered), "table")]


def _step_notes(step: _Step, steps: Sequence[_Step]) -> list[str]:
    others = [f"{other}{', which holds draws' if other.has_draws else ''}" for other in steps if other is not step]
    return [f"Read NONMEM's {step}." + (f" `part=` chooses another: {'; '.join(others[:8])}." if others else "")]


def _iteration(source: Source, step: _Step, row: Fields) -> int:
    if len(row.cells) != len(step.names) + 1 or not re.fullmatch(r"-?[0-9]{1,10}", row.cells[0]):
        raise InputError(
            f"Expected an iteration and {count_of(len(step.names), 'value')} on {source.at(row.line)}. "
            "The file is damaged: copy it again."
        )
    return int(row.cells[0])


def _summary_row(source: Source, step: _Step, code: str) -> pd.Series | None:
    """One of the rows that follow the iterations, without the objective function at its end."""
    rows = [row for row in step.rows if _iteration(source, step, row) == int(code)]
    if len(rows) > 1:
        raise InputError(f"Row {code} comes again on {source.at(rows[1].line)}. Keep each step in its own table.")
    *names, objective = step.names[:-1] if step.is_sir else step.names or [""]
    if rows and not objective.endswith("OBJ"):
        raise InputError(f"The last column of {source} is {quote(objective)}, not the objective function.")
    return pd.Series(rows[0].numbers(source, range(1, len(names) + 1), "a value"), names) if rows else None


def _beside(path: Path, suffixes: Sequence[str]) -> list[Path]:
    spellings = [path.with_suffix(spelling) for suffix in suffixes for spelling in (suffix, suffix.upper())]
    return [other for other in spellings if other != path and other.is_file()]


def _estimates_beside(matrix: Source) -> Source:
    for path in _beside(matrix.path, [".ext"]):
        return open_source(path, matrix.part)
    size = len(_read_matrix(matrix, "", exactly=False)[0])
    raise InputError(
        f"{matrix} is a {size} x {size} matrix with no estimates, and there is no {matrix.path.with_suffix('.ext')}. "
        "Read the run's .ext file, with this one as `covariance=`."
    )


def _read_matrix(source: Source, number: str, *, exactly: bool) -> tuple[pd.Series, pd.DataFrame]:
    """The standard errors and correlations of the parameters that were not fixed, in that table or else the last."""
    tables = _steps(source)
    if not (steps := [step for step in tables if step.number == number] or ([] if exactly else tables)):
        raise InputError(f"{source} has no table {number}, so it comes from another run or step. Check both files.")
    matrix = square_matrix(source, steps[-1].rows, steps[-1].names)
    diagonal, kind = np.diag(matrix), source.path.suffix.lower()
    if kind == ".cor":  # Its diagonal holds the standard errors.
        return pd.Series(diagonal, matrix.index), matrix.mask(np.eye(len(matrix), dtype=bool), 1.0)
    if kind == ".coi":
        scales, unit = split_covariance(matrix)
        if len(unit) and np.linalg.eigvalsh(unit)[0] <= 0:
            raise InputError(f"The matrix in {source} cannot be inverted to a covariance. Use the .cov file.")
        matrix = pd.DataFrame(np.linalg.inv(unit) / np.outer(scales, scales), matrix.index, matrix.columns)
    return split_covariance(matrix)


def _require_same_run(
    source: Source, values: pd.Series, errors: pd.Series | None, matrix: Source, found: pd.Series
) -> None:
    if unknown := [name for name in found.index if name not in values]:
        raise InputError(f"{matrix} has {list_names(unknown)}, which {source} lacks. Give the files of one run.")
    if errors is not None:
        # Inverting six printed digits loses some of them.
        tolerance = 5 * AGREEMENT if matrix.path.suffix.lower() == ".coi" else AGREEMENT
        # A Bayesian step prints standard errors for the copies of a `SAME` block, which its matrix leaves at zero.
        copies = pd.concat([values[errors.index], errors], axis=1).duplicated() & ~errors.index.isin(found.index)
        errors, found = errors[~copies].align(found, fill_value=0.0)
        if (differs := ~np.isclose(found, errors, rtol=tolerance, atol=0)).any():
            name = str(errors.index[differs][0])
            raise InputError(
                f"The standard error of {quote(name)} is {errors[name]:.6g} in {source}, but {found[name]:.6g} by "
                f"{matrix}. Give the files of one run, or name that matrix as `covariance=` if you mean to use it."
            )


def _variability(source: Source, kind: str, values: pd.Series, errors: pd.Series) -> Variability:
    found = [match for match in map(_ELEMENT.fullmatch, values.index) if match and match[1] == kind]
    places = {(max(pair) - 1, min(pair) - 1): match[0] for match in found if (pair := (int(match[2]), int(match[3])))}
    size = max((row + 1 for row, _ in places), default=0)
    if len(places) != size * (size + 1) // 2 or any(column < 0 for _, column in places):
        raise InputError(f"{source} lacks some elements of {kind}. Use the file as NONMEM wrote it.")
    names = {pair: name for pair, name in places.items() if pair[0] == pair[1] or values[name] or name in errors}

    # Blocks end where no covariance reaches across. `SAME` shows only as a block that equals the one before it.
    starts = [start for start in range(size) if not any(column < start <= row for row, column in names)]
    before: dict[tuple[int, int], str] = {}
    for start, stop in zip(starts, [*starts[1:], size], strict=False):
        block = {(row - start, column - start): name for (row, column), name in names.items() if start <= row < stop}
        if block.keys() == before.keys() and all(_repeats(block[at], before[at], values, errors) for at in block):
            names |= {(row + start, column + start): name for (row, column), name in before.items()}
        else:
            before = block
    effects = tuple(f"{'ETA' if kind == 'OMEGA' else 'EPS'}{number}" for number in range(1, size + 1))
    pairs = {pair: name for pair, name in names.items() if pair[0] != pair[1]}
    return Variability(effects, tuple(names[row, row] for row in range(size)), pairs)


def _repeats(name: str, original: str, values: pd.Series, errors: pd.Series) -> bool:
    same_error = original in errors and np.isclose(errors.get(name, errors[original]), errors[original], atol=0)
    return bool(values[name] == values[original] and same_error)
