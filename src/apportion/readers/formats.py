"""Choosing each file's reader by its content."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from apportion.draws import Draws, Patterns
from apportion.draws.assemble import assemble, require_burn_in
from apportion.draws.roles import Roles, Weights, assign_roles, roles_by_name
from apportion.draws.rows import only_draws
from apportion.draws.tables import ChooseColumns, Table, float_column, holds_labels
from apportion.errors import InputError
from apportion.names import list_names, match_names, numbered_names, require_unique
from apportion.readers import (
    binary,
    cmdstan,
    coda,
    getdist,
    mcsim,
    monolix,
    nonmem,
    parameter_lists,
    pest,
    psn,
    workspaces,
)
from apportion.readers.binary import is_binary
from apportion.readers.delimited import read_table
from apportion.readers.source import PathName, Source, as_paths, open_sources

if TYPE_CHECKING:
    from apportion.joints import Joint


class Format(NamedTuple):
    """`has_parts` says whether a file may hold several tables, for `part=` to choose from."""

    recognises: Callable[[Source], bool]
    read: Callable[[Source, ChooseColumns], Table]
    has_parts: bool = False


# The first that recognises a file reads it. Any other file is a plain table.
FORMATS = (
    Format(workspaces.is_r, workspaces.read_r, has_parts=True),
    Format(workspaces.is_matlab, workspaces.read_matlab, has_parts=True),
    Format(binary.is_hdf5, binary.read_hdf5, has_parts=True),
    Format(binary.is_parquet, binary.read_parquet),
    Format(binary.is_numpy, binary.read_numpy, has_parts=True),
    Format(binary.is_workbook, binary.read_workbook, has_parts=True),
    Format(cmdstan.recognises, cmdstan.read),
    Format(nonmem.recognises, nonmem.read, has_parts=True),
    Format(getdist.recognises, getdist.read),
    Format(mcsim.recognises, mcsim.read),
    Format(psn.recognises, psn.read),
    Format(pest.recognises, pest.read),
    Format(monolix.recognises, monolix.read),
    Format(parameter_lists.recognises, parameter_lists.read),
)
PLAIN = Format(lambda source: True, read_table)


def read_draws(
    *paths: PathName | Iterable[PathName],
    select: Patterns | None = None,
    weights: Weights = None,
    burn_in: float = 0,
    part: str | int | None = None,
) -> Draws:
    """Read draws from files, whose format is told by their content. The `notes` say what was left out, and why.

    It reads plain and long-form tables, Parquet, Excel, NumPy, R and MATLAB files, and the output of CmdStan, ArviZ
    and PyMC (NetCDF), emcee, JAGS and BUGS (CODA), MCSim, getdist, cobaya, MontePython, PsN and NONMEM.

    Args:
        paths: The files, or a list of them. Each holds one chain, or several that a `chain` column tells apart.
        select: The columns to read, such as `"theta*"` or `["a", "b[1]"]`. The others may hold anything.
            By default, every column but the chain and draw labels and the sampler's own.
        weights: The column that holds the draws' weights, where its name does not say so. False for none.
        burn_in: How many draws to drop from the start of each chain or, if below 1, what share of them.
            Warm-up that the file marks is dropped first.
        part: The sheet, NetCDF group, emcee run, variable or NONMEM table to read, where a file has several.

    Raises:
        InputError: A file cannot be read without guessing. The message names the file, the line and the remedy.
    """
    require_burn_in(burn_in)
    patterns = select if isinstance(select, str) or not isinstance(select, Iterable) else list(select)
    choose = partial(assign_roles, select=patterns, weights=weights)
    sources = open_sources(as_paths(paths), part)
    if not any(map(is_binary, sources)) and (found := coda.gather(sources)):
        return assemble(coda.read(*found, choose), burn_in)
    return assemble([_read(source, choose) for source in sources], burn_in)


def format_of(source: Source) -> Format:
    return next((format for format in FORMATS if format.recognises(source)), PLAIN)


def _read(source: Source, choose: ChooseColumns) -> Table:
    reader = format_of(source)
    if source.part is not None and not reader.has_parts:
        raise InputError(f"{source} holds one table, so it has no part {source.part!r}. Leave out `part`.")
    with source.hashing() as files:
        table = reader.read(source, choose)
        return replace(table, files={**files(), **table.files})


def read_outputs(path: PathName, inputs: Collection[str], select: Patterns | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A file of outputs at the draws: its columns that are not among `inputs`, and those that label its rows."""
    table = only_draws(_read(open_sources(as_paths([path]))[0], partial(assign_roles, select=select, weights=False)))
    names = table.roles.inputs
    if list(names) == numbered_names(len(names)):  # It has no header.
        columns = {name.replace("x", "y") if len(names) > 1 else "y": float_column(table, name) for name in names}
    elif not (columns := {name: float_column(table, name) for name in names if name not in inputs}):
        raise InputError(f"There are no outputs in {table.source}: it has only the inputs {list_names(names)}.")
    outputs = pd.DataFrame(columns, index=table.source_index[table.source_rows])
    return outputs, table.frame.filter(table.roles.labels)


def read_runs(path: PathName, inputs: Sequence[str], outputs: Patterns | None) -> tuple[pd.DataFrame, list[str]]:
    """A table of runs, with these `inputs` and the `output_columns`, and notes. A failed run's outputs are NaN."""

    def choose(names: Sequence[str], source: str) -> Roles:
        require_unique(names, source)
        if missing := [name for name in inputs if name not in names]:
            raise InputError(f"The runs in {source} lack {list_names(missing)}: their columns are {list_names(names)}.")
        kept = (*inputs, *(output_columns(names, inputs, outputs, source) if outputs != () else ()))
        unused = [name for name in names if name not in kept]
        return Roles(kept, None, (), None, (f"Left out the runs' columns {list_names(unused)}.",) * bool(unused))

    table = only_draws(_read(open_sources(as_paths([path]))[0], choose))
    texts = [name for name in inputs if holds_labels(table.frame[name])]
    columns = {
        name: table.frame[name].to_numpy() if name in texts else float_column(table, name)
        for name in table.roles.inputs
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(table.frame) + 1)), [*table.notes, *table.roles.notes]


def output_columns(names: Sequence[str], inputs: Sequence[str], outputs: Patterns | None, source: str) -> list[str]:
    """Those of a table of runs that `outputs` names. By default, all but the inputs and the rows' labels."""
    others = [name for name in names if name not in inputs]
    if outputs is None:
        roles = roles_by_name(names)
        others = [name for name in others if roles.get(name) not in ("chain", "counter", "counter?", "row name")]
    if not others:
        raise InputError(f"There are no outputs in {source}, only {list_names(names)}. Add them, or give `outputs`.")
    return others if outputs is None else match_names(others, outputs)


def read_inputs(
    *paths: PathName | Iterable[PathName],
    select: Patterns | None = None,
    weights: Weights = None,
    burn_in: float = 0,
    part: str | int | None = None,
) -> "Draws | Joint":
    """What `read_draws`, `read_estimates`, `read_salib` or `read_petab` gives, chosen by the first file's content.

    The arguments are those of `read_draws`. A file of estimates may be followed by its covariance matrix.
    """
    files = [monolix.estimates_in(path) for path in as_paths(paths)]
    sources = open_sources(files, part)
    first = sources[0]
    if not is_binary(first) and coda.gather(sources) is None:
        if nonmem.recognises(first):  # In a shell's `run1.*`, the matrix comes before the estimates.
            first = next((source for source in sources if nonmem.is_ext(source)), first)
        estimates = monolix.recognises(first) or (nonmem.recognises(first) and not nonmem.holds_draws(sources))
        if estimates or parameter_lists.recognises(first):
            others = [source.path for source in sources if source is not first]
            if len(others) > int(estimates):
                allowed = "at most its covariance matrix" if estimates else "no other file"
                raise InputError(f"{first} states a distribution, not a chain of draws. Give it with {allowed}.")
            if weights or burn_in:
                raise InputError(f"{first} states a distribution, so it has no weights or burn-in. Leave them out.")
            # Imported here because distributions load SciPy, which reading draws does not need.
            from apportion.readers.estimates import read_estimates
            from apportion.readers.ranges import read_petab, read_salib

            if estimates:
                return read_estimates(first.path, covariance=others[0] if others else None, select=select, part=part)
            return (read_petab if parameter_lists.is_petab(first) else read_salib)(first.path, select=select)
    return read_draws(files, select=select, weights=weights, burn_in=burn_in, part=part)
