"""Binary formats, each decoded by its own library: NumPy, NetCDF and HDF5, Parquet, and workbooks."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import StringIO
from math import prod
from typing import Any, TextIO
from zipfile import ZipFile

import numpy as np

from apportion.draws.convert import as_table, flatten_posterior
from apportion.draws.long_form import MOST_COLUMNS, long_columns
from apportion.draws.tables import ChooseColumns, Table, require_room
from apportion.errors import InputError
from apportion.names import count_of, list_names
from apportion.readers.delimited import read_table
from apportion.readers.source import Source, decoding
from apportion.readers.workspaces import is_matlab, is_r

_HDF5 = b"\x89HDF\r\n\x1a\n"
MOST_BYTES = 200_000_000  # A sheet is loaded whole, at some twenty times the size of its file.


def is_binary(source: Source) -> bool:
    return any(recognises(source) for recognises in (is_r, is_matlab, is_hdf5, is_parquet, is_numpy, is_workbook))


def is_numpy(source: Source) -> bool:
    if not source.start.startswith(b"PK\x03\x04"):
        return source.start.startswith(b"\x93NUMPY")
    with decoding(source, "an .npz archive or a workbook"), ZipFile(source.path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


def read_numpy(source: Source, choose: ChooseColumns) -> Table:
    """Arrays of Python objects are refused, because loading them would run code."""
    with decoding(source, "NumPy data"):
        if source.start.startswith(b"\x93NUMPY"):
            array = np.load(source.path, mmap_mode="r", allow_pickle=False)
            require_room(str(source), prod(array.shape[:-1]), prod(array.shape[-1:]))
            return as_table(np.array(array), str(source), choose)
        with source.path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            require_room(str(source), sum(member.file_size for member in archive.zip.infolist()) // 8, 1)
            if source.part is not None or archive.files == ["arr_0"]:
                return as_table(archive[source.chosen(archive.files, "array")], str(source), choose)
            return as_table(dict(archive), str(source), choose)


def is_hdf5(source: Source) -> bool:
    return source.start.startswith((_HDF5, b"CDF\x01", b"CDF\x02"))


def read_hdf5(source: Source, choose: ChooseColumns) -> Table:
    with decoding(source, "NetCDF or HDF5"):
        if source.start.startswith(_HDF5):
            import h5py

            with h5py.File(source.path, "r") as file:
                groups = {name: part for name, part in file.items() if isinstance(part, h5py.Group)}
                if runs := {name: part for name, part in groups.items() if "nwalkers" in part.attrs}:
                    return _read_emcee(source, runs, choose)
        return _read_netcdf(source, choose)


def _read_netcdf(source: Source, choose: ChooseColumns) -> Table:
    import xarray as xr

    # A variable whose unit is days is a number here, not a span of time.
    options: dict[str, Any] = {"decode_timedelta": False}
    if source.start.startswith(_HDF5):
        opened: Any = xr.open_datatree(source.path, engine="h5netcdf", phony_dims="access", **options)
    else:
        opened = xr.open_dataset(source.path, engine="scipy", mmap=False, **options)
    with opened:
        return flatten_posterior(opened, str(source), choose, str(source.part or "posterior"))


def _read_emcee(source: Source, runs: dict[str, Any], choose: ChooseColumns) -> Table:
    run = runs[source.chosen(list(runs), "run")]
    # The array is made at its full length before the run, and holds zeros past the last step taken.
    steps, (planned, walkers, parameters) = int(run.attrs["iteration"]), run["chain"].shape
    if not 0 < steps <= planned:
        raise InputError(f"{source} records {steps:,} finished steps of {planned:,}. Let emcee run, or save it again.")
    require_room(str(source), steps * walkers, parameters)
    table = as_table(run["chain"][:steps].transpose(1, 0, 2), str(source), choose)
    notes = [
        f"emcee saves no names, so its parameters are called {list_names(list(table.frame.columns[2:]))}, in order.",
        f"Took the {count_of(walkers, 'walker')} as chains. The diagnostics allow for their dependence.",
    ]
    if steps < planned:
        notes.append(f"The run stopped after {steps:,} of {planned:,} steps. The rest of the array was left out.")
    return replace(
        table,
        locate=lambda row: f"step {row % steps} of walker {row // steps} in {source}",
        notes=tuple(notes),
        ensemble=True,
        has_burn_in=True,
    )


def is_parquet(source: Source) -> bool:
    return source.start.startswith(b"PAR1\x15")  # The fifth byte tells it from a first column named PAR1.


def read_parquet(source: Source, choose: ChooseColumns) -> Table:
    with decoding(source, "Parquet", "parquet"):
        from pyarrow.parquet import ParquetFile

        with ParquetFile(source.path) as file:
            names = file.schema_arrow.names
            roles = None if long_columns(names) or len(names) <= MOST_COLUMNS else choose(names, str(source))
            wanted = [*roles.numbers, *roles.texts] if roles else names
            require_room(str(source), file.metadata.num_rows, len(wanted))
            frame = file.read(wanted).to_pandas(ignore_metadata=True)
    if roles is None:
        return as_table(frame, str(source), choose)
    return Table(str(source), frame, roles, lambda row: f"row {row} of {source}")


@dataclass(eq=False)
class _Sheet(Source):
    text: str = ""

    def __str__(self) -> str:
        return f"sheet `{self.part}` of {self.path}"

    def at(self, line: int) -> str:
        return f"row {line} of {self}"

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        yield StringIO(self.text)


def is_workbook(source: Source) -> bool:
    return source.start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def read_workbook(source: Source, choose: ChooseColumns) -> Table:
    """A sheet is read as the table it would give if saved as CSV at full precision."""
    if source.path.stat().st_size > MOST_BYTES:
        raise InputError(f"{source} is over the limit of {MOST_BYTES / 1e6:.0f} MB for a workbook. Save it as CSV.")
    with decoding(source, "a workbook", "excel"):
        from python_calamine import CalamineWorkbook

        with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names if source.part is None else [source.chosen(book.sheet_names, "sheet")]
            loaded = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
            sheets = {name: sheet.to_python(skip_empty_area=False) for name, sheet in loaded.items()}
    # A sheet of remarks is no rival to the one with the numbers.
    numeric = [name for name, rows in sheets.items() if any(type(cell) in (int, float) for row in rows for cell in row)]
    name = source.chosen(numeric or [name for name, rows in sheets.items() if rows] or names[:1], "sheet")
    text = StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_written, row) for row in sheets[name])
    return read_table(_Sheet(source.path, name, text.getvalue()), choose, separator="\t")


def _written(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return " ".join(str(cell).split())  # One line to a row keeps the rows' numbers.
