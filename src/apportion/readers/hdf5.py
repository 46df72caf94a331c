"""NetCDF files of ArviZ, PyMC and xarray, and emcee's backend. Both are HDF5, apart from NetCDF's classic form."""

from dataclasses import replace
from typing import Any

from apportion.draws.convert import as_table
from apportion.draws.table import ChooseColumns, Table, require_room
from apportion.errors import InputError
from apportion.names import count_of, list_names
from apportion.readers.binary import decoding
from apportion.readers.source import Source

_HDF5 = b"\x89HDF\r\n\x1a\n"


def recognises(source: Source) -> bool:
    return source.start.startswith((_HDF5, b"CDF\x01", b"CDF\x02"))


def read(source: Source, choose: ChooseColumns) -> Table:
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

    from apportion.draws.labelled import flatten_posterior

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
