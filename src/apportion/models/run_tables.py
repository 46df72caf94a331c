"""The tables that a program outside Python is given, and those that it gives back."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Ints
from apportion.draws.roles import Roles
from apportion.draws.tables import LEAVE_OUT, ChooseColumns, Table, float_column
from apportion.errors import InputError
from apportion.names import Patterns, list_names, match_names, quote, require_unique
from apportion.readers.delimited import find_layout, read_columns
from apportion.readers.fields import is_word
from apportion.readers.formats import PLAIN, format_of
from apportion.readers.source import Source, open_source

RUN_ID = "run_id"

_RUN_ID = re.compile(r"run[ _.-]?id", re.IGNORECASE)
_REMARKS = re.compile(r"(remark|note|comment|message|warning)s?", re.IGNORECASE)
_AMOUNT = r"\W{0,3}\d[\d.,'\s]*\D{0,12}$"  # A number with a unit or a currency is a spoilt output, not a remark.
_ROW_NAMES = re.compile(r"Unnamed: \d+(\.\d+)?|\.\.\.1")
_NAME_THE_OUTPUTS = "If it is not an output, name the outputs with `outputs=` (`--outputs` on the command line)."


@dataclass(frozen=True, eq=False)
class RunResults:
    """One table of results.

    Attributes:
        ids: each row's run_id, if the table has that column.
        outputs: NaN where a run gave no number.
        echoed: the columns that repeat numeric inputs.
        locate: turns a row's position into words, such as "line 7 of results.csv".
    """

    source: str
    ids: Ints | None
    outputs: pd.DataFrame
    echoed: pd.DataFrame
    locate: Callable[[int], str]
    notes: tuple[str, ...]


def runs_csv(ids: Ints | pd.Index, rows: pd.DataFrame) -> bytes:
    """`run_id` and the inputs. Every number is written with the digits that read back to it exactly."""
    if taken := [name for name in rows.columns if _RUN_ID.fullmatch(name)]:
        raise InputError(f"An input is named {quote(taken[0])}, which is needed to label the runs. Rename it.")
    return rows.set_axis(pd.Index(ids, name=RUN_ID)).to_csv(lineterminator="\n").encode()


def read_results(
    given: Path | pd.DataFrame, inputs: pd.DataFrame, outputs: Patterns | None, *, finished: bool = False
) -> RunResults:
    """Read a table with a row per run.

    Args:
        inputs: some rows of the inputs, to tell which columns only repeat them.
        outputs: the columns that are outputs; by default, all but `run_id` and the inputs.
        finished: whether the program that wrote the file is known to have ended well.
    """
    choose = partial(_choose, inputs=inputs, outputs=outputs)
    try:
        table = _from_frame(given, choose) if isinstance(given, pd.DataFrame) else _from_file(given, choose, finished)
        remarks = [name for name in table.roles.inputs if outputs is None and _is_remarks(table.frame[name])]
        remarks *= any(name not in (*remarks, *inputs) and not _RUN_ID.fullmatch(name) for name in table.roles.inputs)
        columns = {name: float_column(table, name) for name in table.roles.inputs if name not in remarks}
    except InputError as error:
        message = str(error).replace(LEAVE_OUT, _NAME_THE_OUTPUTS).replace("no draws", "no results")
        raise InputError(message.replace("; a categorical input must be text throughout", ", or write NA")) from None
    ids = next((_whole(columns.pop(name), table) for name in list(columns) if _RUN_ID.fullmatch(name)), None)
    echoes = _echoes(list(columns), inputs)
    echoed = pd.DataFrame({echoes[name]: columns.pop(name) for name in echoes})
    values = pd.DataFrame({name: np.where(np.isfinite(column), column, np.nan) for name, column in columns.items()})
    left_out = [f"Left out the columns of text: {list_names(remarks)}."] if remarks else []
    return RunResults(table.source, ids, values, echoed, table.locate, (*table.notes, *table.roles.notes, *left_out))


def _is_remarks(column: pd.Series) -> bool:
    cells = column.dropna()
    if cells.empty:
        return bool(_REMARKS.fullmatch(str(column.name)))
    return (
        column.dtype.kind not in "biuf"
        and all(isinstance(cell, str) and is_word(cell) for cell in cells)
        and cells.str.match(_AMOUNT).mean() < 0.5
    )


def require_same_inputs(results: RunResults, at: Ints, planned: pd.DataFrame) -> None:
    """Refuse results that repeat the inputs, where rows `at` differ from `planned` by more than printing explains."""
    for name in results.echoed.columns:
        given, wanted = results.echoed[name].to_numpy()[at], planned[name].to_numpy(float)
        wrong = np.flatnonzero(np.abs(given - wanted) > 0.005 * np.abs(wanted) + 0.02 * wanted.std())
        if len(wrong):
            raise InputError(
                f"{quote(name)} is {given[wrong[0]]:.6g} on {results.locate(at[wrong[0]])}, but that run was planned "
                f"with {wanted[wrong[0]]:.6g}. If the rows were moved apart from their `run_id`, match them up again. "
                "If that column is an output, or is rounded, rename or remove it."
            )


def _choose(names: Sequence[str], source: str, *, inputs: pd.DataFrame, outputs: Patterns | None) -> Roles:
    require_unique(names, source)
    ids = [name for name in names if _RUN_ID.fullmatch(name)]
    if len(ids) > 1:
        raise InputError(f"In {source}, {list_names(ids)} each label the runs. Remove or rename all but one.")
    echoes = _echoes(names, inputs)
    others = [name for name in names if name not in ids and name not in echoes and not _ROW_NAMES.fullmatch(name)]
    if not others:
        raise InputError(f"There are no outputs in {source}: it has only {list_names(names)}. Add a column for each.")
    try:
        chosen = others if outputs is None else match_names(others, outputs)
    except InputError as error:
        raise InputError(f"An output is missing from {source}. {error}") from None
    unused = [name for name in others if name not in chosen]
    numeric = [name for name, own in echoes.items() if inputs[own].dtype.kind == "f"]
    notes = (f"Left out the columns that are not outputs: {list_names(unused)}.",) if unused else ()
    return Roles((*ids, *numeric, *chosen), None, (), None, notes)


def _echoes(names: Sequence[str], inputs: pd.DataFrame) -> dict[str, str]:
    """The input that each column repeats. R's `read.csv` turns `theta[1]` into `theta.1.`, and `_a` into `X_a`."""
    spellings: dict[str, str] = {}
    for own in inputs.columns:
        in_r = re.sub(r"[^\w.]", ".", own if re.match(r"[^\W\d_]|\.(?!\d)", own) else f"X{own}")
        spellings |= {in_r: own, f"'{own}": own}
    spellings |= {own: own for own in inputs.columns}
    return {name: spellings[name] for name in names if name in spellings}


def _from_frame(frame: pd.DataFrame, choose: ChooseColumns) -> Table:
    if _RUN_ID.fullmatch(str(frame.index.name)) and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    frame = frame.rename(columns=str)
    source = "the results"
    return Table(source, frame, choose(list(frame.columns), source), lambda row: f"row {row + 1} of {source}")


def _from_file(path: Path, choose: ChooseColumns, finished: bool) -> Table:
    source = open_source(path)
    reader = format_of(source)
    if reader is not PLAIN:
        return reader.read(source, choose)
    if finished:
        return _from_text(source, choose, whole=False)
    # A job that was killed leaves a last line without an end, perhaps inside a number. So do some editors.
    try:
        table = _from_text(source, choose, whole=False)
    except InputError:
        if source.unfinished is None or len(source.head) < 2:
            raise
    else:
        if not _ends_inside_a_number(source, table):
            return table
    table = _from_text(source, choose, whole=True)
    note = f"Left out {source.at(source.unfinished or 0)}, which looks cut short. If it is whole, end the line."
    return replace(table, notes=(*table.notes, note))


def _from_text(source: Source, choose: ChooseColumns, *, whole: bool) -> Table:
    layout = find_layout(source, whole=whole)
    if not layout.header and any("no column names" in note for note in layout.notes):
        raise InputError(f"{source} has no header. Start it with a line that names the columns, as in `run_id,y`.")
    roles = choose([name for name in layout.names if name], str(source))
    frame, _ = read_columns(source, layout, roles.numbers, (), whole=whole)
    return source.table(frame, roles, ())


def _ends_inside_a_number(source: Source, table: Table) -> bool:
    """Whether an unended last line's last value is shorter than the rest of its column, or lacks an exponent."""
    if source.unfinished is None or len(table.frame) < 2:
        return False
    lines = source.lines(int(table.frame.index[0]))
    *others, last = (re.split(r"[^-+.\w]", text.rstrip("\n"))[-1] for _, text in lines)
    numbers = [text for text in others if len(text) > len("NaN")]
    if len(numbers) < len(others) / 2:  # counts or flags, whose length says nothing
        return False
    exponents_are_usual = np.mean(["e" in text.lower() for text in numbers]) > 0.02
    lost_exponent = exponents_are_usual and not re.search(r"e[-+]?\d\d", last.lower())
    return lost_exponent or len(last) < min(map(len, numbers))


def _whole(ids: Floats, table: Table) -> Ints:
    wrong = np.flatnonzero(~np.isfinite(ids) | (ids != np.round(ids)) | (np.abs(ids) > 2**53))
    if len(wrong):
        raise InputError(f"There is no whole `run_id` on {table.locate(int(wrong[0]))}. Copy it from the runs' table.")
    return ids.astype(np.int64)
