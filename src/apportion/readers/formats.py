"""Choosing each file's reader by its content."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Protocol

from apportion.draws import Draws, Patterns
from apportion.draws.assemble import assemble, require_burn_in
from apportion.draws.roles import assign_roles
from apportion.draws.table import ChooseColumns, Table
from apportion.errors import InputError
from apportion.readers import (
    arrays,
    cmdstan,
    coda,
    hdf5,
    mcsim,
    monolix,
    nonmem,
    parameter_lists,
    parquet,
    psn,
    table,
    workbook,
)
from apportion.readers.source import PathName, Source, as_paths, open_sources


class Format(Protocol):
    """What the module of a format provides."""

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source, choose: ChooseColumns) -> Table: ...


_BINARY: tuple[Format, ...] = (hdf5, parquet, arrays, workbook)
_WITH_PARTS: tuple[Format, ...] = (hdf5, arrays, workbook, nonmem)
# The first that recognises a file reads it. Plain tables come last, because they take anything.
FORMATS: tuple[Format, ...] = (*_BINARY, cmdstan, nonmem, mcsim, psn, monolix, parameter_lists, table)


def read_draws(
    *paths: PathName | Iterable[PathName],
    select: Patterns | None = None,
    weights: str | None = None,
    burn_in: float = 0,
    part: str | int | None = None,
) -> Draws:
    """Read draws from files, whose format is told by their content. The `notes` say what was left out, and why.

    It reads plain and long-form tables, Parquet, Excel and NumPy files, and the output of CmdStan, ArviZ and PyMC
    (NetCDF), emcee, JAGS and BUGS (CODA), MCSim, PsN's bootstrap and SIR, and NONMEM's Bayesian steps.

    Args:
        paths: The files, or a list of them. Each holds one chain, or several that a `chain` column tells apart.
        select: The columns to read, such as `"theta*"` or `["a", "b[1]"]`. The others may hold anything.
            By default, every column but the chain and draw labels and the sampler's own.
        weights: The name of a column that holds the draws' weights.
        burn_in: How many draws to drop from the start of each chain or, if below 1, what share of them.
            Warm-up that the file marks is dropped first.
        part: The sheet, NetCDF group, emcee run, .npz array or NONMEM table to read, where a file has several.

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


def is_binary(source: Source) -> bool:
    return any(format.recognises(source) for format in _BINARY)


def _read(source: Source, choose: ChooseColumns) -> Table:
    reader = next(format for format in FORMATS if format.recognises(source))
    if source.part is not None and reader not in _WITH_PARTS:
        raise InputError(f"{source} holds one table, so it has no part {source.part!r}. Leave out `part`.")
    with source.hashing() as files:
        return replace(reader.read(source, choose), files=files())
