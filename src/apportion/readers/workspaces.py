"""What R and MATLAB save: .rds, .RData and .mat files. Their libraries parse them, and run nothing that they hold."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from apportion.draws.convert import as_table, mapping_frame
from apportion.draws.tables import ChooseColumns, Table
from apportion.errors import InputError
from apportion.readers.source import Source, decoding

_R_REMEDY = "In R, save `posterior::as_draws_df(fit)`, or a data frame or matrix with a row for each draw."
_MATLAB_REMEDY = "Save a matrix with a row for each draw or a vector for each input, or use `writetable`."


def is_r(source: Source) -> bool:
    """R compresses its files, so their first bytes say little."""
    return source.path.suffix.lower() in (".rds", ".rdata", ".rda")


def is_matlab(source: Source) -> bool:
    return source.start.startswith(b"MATLAB ") and source.start[126:128] in (b"IM", b"MI")


def read_r(source: Source, choose: ChooseColumns) -> Table:
    with decoding(source, "R data"), warnings.catch_warnings(action="ignore"):  # It warns of each class it lacks.
        import rdata

        plain: Any = dict.fromkeys(("tbl_df", "tbl", "draws_df", "data.table"), rdata.conversion.dataframe_constructor)
        classes = plain | {"draws_matrix": _with_chains} | dict(rdata.conversion.DEFAULT_CLASS_MAP)
        convert = rdata.conversion.SimpleConverter(classes, default_encoding="utf-8").convert
        node: Any = rdata.parser.parse_file(source.path).object
        variables: dict[str, Any] = {}
        while node.info.type.name == "LIST":  # A workspace is a chain of named objects. Only likely ones are converted.
            name, (value, node) = str(convert(node.tag)), node.value
            if value.info.type.name != "CLO" and not name.startswith("."):
                variables[name] = convert(value) if source.part in (None, name) else {}
        if node.info.type.name == "NILVALUE":
            found = _chosen(source, variables)
        else:
            found = convert(node) if source.part is None else _chosen(source, dict(convert(node)))
        return as_table(_r_frame(source, found), str(source), choose)


def _with_chains(matrix: Any, attributes: Mapping[str, Any]) -> pd.DataFrame:
    chains = int(np.ravel(attributes.get("nchains", 1))[0])
    return _matrix_frame(matrix).assign(chain=np.arange(len(matrix)) * chains // len(matrix) + 1)


def _matrix_frame(matrix: Any) -> pd.DataFrame:
    """Without row names. R's column names come as the last coordinate of an xarray."""
    is_named = hasattr(matrix, "dims") and matrix.ndim > 1 and matrix.dims[-1] in matrix.coords
    names = [str(name) for name in matrix[matrix.dims[-1]].values] if is_named else None
    return pd.DataFrame(matrix if np.ma.isMaskedArray(matrix) else np.asarray(matrix), columns=names)


def _r_frame(source: Source, found: Any) -> pd.DataFrame:
    if isinstance(found, pd.DataFrame):
        return found.reset_index(drop=True)
    if isinstance(found, Mapping) and found and all(map(_is_array, found.values())):
        return mapping_frame(found, str(source), first=1)
    if _is_array(found) and found.ndim < 3:
        return _matrix_frame(found)
    if hasattr(found, "dims") and found.ndim == 3:  # (iteration, chain, variable), in posterior, RStan and BUGS
        found = [found[:, chain] for chain in range(found.shape[1])]
    chains = list(found.values()) if isinstance(found, Mapping) else found
    if isinstance(chains, list) and chains and len({type(chain) for chain in chains}) == 1:
        frames = [_r_frame(source, chain).assign(chain=number) for number, chain in enumerate(chains, start=1)]
        return pd.concat(frames, ignore_index=True)
    raise InputError(f"{source} holds an R object that is not a table of draws. {_R_REMEDY}")


def read_matlab(source: Source, choose: ChooseColumns) -> Table:
    with decoding(source, "MATLAB data"), warnings.catch_warnings(action="ignore"):
        from pymatreader import read_mat

        variables = {name: value for name, value in read_mat(source.path).items() if not name.startswith("__")}
    found, notes = _chosen(source, variables), []
    if any(found is value for value in variables.values()) and isinstance(found, Mapping):  # A struct.
        variables = dict(found)
        found = _chosen(replace(source, part=None), variables, most_matrices=len(variables))
    if isinstance(found, Mapping) and all(map(_is_array, found.values())):
        return as_table(mapping_frame(found, str(source), first=1), str(source), choose)
    if not _is_array(found) or found.ndim > 2:
        raise InputError(f"{source} holds no matrix of draws that can be read. {_MATLAB_REMEDY}")
    frame = pd.DataFrame(found)
    if frame.shape[1] > len(frame):
        frame = frame.T
        notes.append("The matrix has more columns than rows, so its columns were taken as the draws.")
    cells = {name: own for name, own in variables.items() if _is_text(own) and np.size(own) == frame.shape[1]}
    if len(cells) == 1:
        frame.columns = [str(name).strip() for name in np.ravel(*cells.values())]
        notes.append(f"Took the names of the columns from `{next(iter(cells))}`.")
    table = as_table(frame, str(source), choose)
    return replace(table, notes=(*notes, *table.notes))


def _is_array(value: Any) -> bool:
    return hasattr(value, "ndim") and hasattr(value, "dtype") and value.ndim > 0 and value.dtype.kind in "biuf"


def _is_text(value: Any) -> bool:
    return isinstance(value, str | list | np.ndarray) and all(
        isinstance(part, str) for part in np.ravel(np.array(value, object))
    )


def _chosen(source: Source, variables: Mapping[str, Any], most_matrices: int = 1) -> Any:
    """The variable that `part` names, or the only one that could hold draws, or else all, if their rows match."""
    large = {
        str(name): value
        for name, value in variables.items()
        if (
            value.size > 1
            if _is_array(value)
            else isinstance(value, pd.DataFrame | Mapping | list) and not _is_text(value)
        )
    }
    if not large and source.part is None:
        raise InputError(f"{source} holds no variable with draws. Save a table or matrix with a row for each draw.")
    rows = {len(value) if _is_array(value) else None for value in large.values()}
    alike = len(large) > 1 and len(rows) == 1 and None not in rows
    if source.part is None and alike and sum(value.ndim > 1 for value in large.values()) <= most_matrices:
        return large
    return large[source.chosen(list(large), "variable")]
