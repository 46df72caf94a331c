"""Choosing each file's reader by its content."""

import os
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol, TypeAlias

from apportion.draws import Draws, Patterns
from apportion.draws.assemble import assemble, require_burn_in
from apportion.draws.roles import assign_roles
from apportion.draws.table import ChooseColumns, Table
from apportion.errors import InputError
from apportion.readers import arrays, cmdstan, hdf5, mcsim, nonmem, parquet, psn, table, workbook
from apportion.readers.source import Source, open_sources

PathName: TypeAlias = str | os.PathLike[str]


class Format(Protocol):
    """What the module of a format provides."""

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source, choose: ChooseColumns) -> Table: ...


# The first that recognises a file reads it. Plain tables come last, because they take anything.
FORMATS: tuple[Format, ...] = (hdf5, parquet, arrays, workbook, cmdstan, nonmem, mcsim, psn, table)


def read_draws(
    *paths: PathName | Iterable[PathName],
    select: Patterns | None = None,
    weights: str | None = None,
    burn_in: float = 0,
) -> Draws:
    """Read draws from plain tables or CmdStan CSV files. The result's `notes` say what was left out, and why.

    Args:
        paths: The files, or a list of them. Each holds one chain, or several that a `chain` column tells apart.
        select: The columns to read, such as `"theta*"` or `["a", "b[1]"]`. The others may hold anything.
            By default, every column but the chain and draw labels and the sampler's own.
        weights: The name of a column that holds the draws' weights.

    Raises:
        InputError: A file cannot be read without guessing. The message names the file, the line and the remedy.
    """
    require_burn_in(burn_in)
    patterns = select if isinstance(select, str) or not isinstance(select, Iterable) else list(select)
    choose = partial(assign_roles, select=patterns, weights=weights)
    return assemble([_read(source, choose) for source in open_sources(_flatten(paths))], burn_in)


def _read(source: Source, choose: ChooseColumns) -> Table:
    found = next(format for format in FORMATS if format.recognises(source)).read(source, choose)
    return replace(found, files=source.files)


def _flatten(arguments: Iterable[object]) -> list[Path]:
    paths = []
    for argument in arguments:
        for path in argument if isinstance(argument, list | tuple | Set | Iterator) else [argument]:
            if not isinstance(path, str | os.PathLike):
                raise InputError(
                    f"`read_draws` takes the paths of files, not a {type(path).__name__}. "
                    "Draws that are already in memory go straight to `analyze`."
                )
            paths.append(Path(path))
    if not paths:
        raise InputError("No file of draws was given. If a pattern was meant to find some, it matched nothing.")
    return paths
