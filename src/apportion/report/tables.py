"""Findings as labelled tables, with the numbers that cannot be trusted blanked out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from apportion.errors import InputError
from apportion.report.findings import NUMBERS, Findings
from apportion.report.glossary import VARIANCE_INDICES
from apportion.report.grid import Grid
from apportion.report.wording import inert, listing, spreadsheet_cell

if TYPE_CHECKING:
    import xarray as xr


def to_frame(findings: Findings, *, withheld: bool = False) -> pd.DataFrame:
    """One row for each output, input and measure, with its status. Only variance indices are ever withheld."""
    frame = findings.indices[["output", "input", "measure", *NUMBERS]].reset_index(drop=True)
    frame["status"] = frame["output"].map(findings.outputs.set_index("output")["status"])
    marked = findings.indices.get("withheld", frame["measure"].isin(VARIANCE_INDICES)).to_numpy(bool)
    unaffected = (frame["status"] == "withheld") & ~marked & frame["estimate"].notna()
    frame.loc[unaffected, "status"] = "ok"
    frame.loc[~frame["status"].isin(["ok", "withheld"] if withheld else ["ok"]), NUMBERS] = np.nan
    return frame


def to_grid(findings: Findings, *, withheld: bool = False) -> Grid:
    return Grid.of(to_frame(findings, withheld=withheld), list(findings.outputs["output"]))


def to_csv(table: pd.DataFrame) -> str:
    """Any table, without its index, safe to open in a spreadsheet."""
    safe = table.set_axis(range(table.shape[1]), axis=1)
    for place, column in safe.items():
        if not pd.api.types.is_numeric_dtype(column):
            safe[place] = column.map({cell: spreadsheet_cell(str(cell)) for cell in column.dropna().unique()})
    return safe.to_csv(index=False, header=[spreadsheet_cell(str(name)) for name in table.columns], lineterminator="\n")


def to_xarray(findings: Findings, *, withheld: bool = False) -> "xr.Dataset":
    import xarray as xr

    grid = to_grid(findings, withheld=withheld)
    dataset = xr.Dataset(
        {name: (("output", "input", "measure"), values) for name, values in zip(NUMBERS, grid.numbers, strict=True)},
        coords={"output": grid.outputs, "input": grid.inputs, "measure": grid.measures},
        attrs={
            "sampler": findings.sampler,
            "runs": findings.runs,
            "failed_runs": findings.failed_runs,
            # netCDF has neither booleans nor integers as long as a seed can be.
            "given_success": int(findings.given_success),
            "seed": str(findings.seed),
            "threshold": findings.threshold,
        },
    )
    for name in findings.outputs.columns.drop("output"):
        dataset[name] = ("output", findings.outputs[name].to_numpy(copy=True))
    if np.isfinite(grid.unexplained).any():
        for suffix, values in zip(("", "_low", "_high"), grid.unexplained, strict=True):
            dataset[f"unexplained{suffix}"] = ("output", values)
    return dataset


def influential(findings: Findings, output: str | None) -> list[str]:
    grid = to_grid(findings)
    rows = list(range(len(grid.outputs))) if output is None else locate([output], grid.outputs, "output")
    grid = grid.select([row for row in rows if findings.outputs["status"].iloc[row] == "ok"])
    if grid.measures and not set(grid.measures) & set(VARIANCE_INDICES):
        raise InputError(
            f"Only a variance index makes an input influential, and this result has {listing(grid.measures)}. "
            "Rank the inputs with `to_frame`, or use `analyze`."
        )
    if not grid.has_shares:
        # An empty list would read as "no input matters".
        first = findings.outputs.iloc[rows[0]]
        raise InputError(
            f"No input can be called influential, because {first['output']!r} is {first['status']}: "
            f"{inert(str(first['reason']))}"
        )
    return grid.names(grid.influential(findings.threshold))


def locate(wanted: Sequence[str], known: Sequence[str], kind: str) -> list[int]:
    """The position in `known` of each name that the user asked for."""
    positions = {name: position for position, name in enumerate(known)}
    choices = listing([repr(name) for name in known], 10)
    if len(wanted) == 0:
        raise InputError(f"Name at least one {kind}, from {choices}.")
    for name in wanted:
        if name not in positions:
            raise InputError(f"This result has no {kind} {name!r}. Choose from {choices}.")
    return [positions[name] for name in wanted]
