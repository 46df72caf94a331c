"""The indices as arrays and as labelled tables, with the numbers that cannot be trusted blanked out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats, Ints
from apportion.coordinates import coordinate_table, parse, typed
from apportion.errors import InputError
from apportion.intervals import Interval
from apportion.report.findings import DETAILS, NUMBERS, Findings
from apportion.report.glossary import MEASURES, OF_THE_OUTPUT, PROBABILITY, UNEXPLAINED, VARIANCE_INDICES
from apportion.wording import inert, listing, spreadsheet_cell

OWN = "[own]"
_FEW_ELEMENTS = 6  # so many inputs can each be named


@dataclass(frozen=True)
class Grid:
    """The indices of some outputs.

    Attributes:
        numbers: shape (3, outputs, inputs, measures), for the estimate and its two limits.
        unexplained: shape (3, outputs).
    """

    outputs: list[str]
    inputs: list[str]
    measures: list[str]
    numbers: Floats
    unexplained: Floats

    @classmethod
    def of(cls, table: pd.DataFrame, outputs: list[str]) -> Self:
        """From the rows of `outputs` in a table of output, input, measure, estimate, low and high."""
        row = pd.Index(outputs).get_indexer(pd.Index(table["output"]))
        values = table[NUMBERS].to_numpy(dtype=float).T
        of_input = ~table["measure"].isin(OF_THE_OUTPUT).to_numpy()
        inputs = list(table["input"][of_input].unique())
        present = set(table["measure"][of_input].unique())
        measures = [name for name in MEASURES if name in present]
        column = pd.Index(inputs).get_indexer(pd.Index(table["input"]))
        layer = pd.Index(measures).get_indexer(pd.Index(table["measure"]))

        numbers = np.full((3, len(outputs), len(inputs), len(measures)), np.nan)
        take = of_input & (row >= 0)
        numbers[:, row[take], column[take], layer[take]] = values[:, take]
        unexplained = np.full((3, len(outputs)), np.nan)
        take = (table["measure"] == UNEXPLAINED).to_numpy() & (row >= 0)
        unexplained[:, row[take]] = values[:, take]
        return cls(outputs, inputs, measures, numbers, unexplained)

    def select(self, rows: list[int] | Ints) -> Self:
        outputs = [self.outputs[row] for row in rows]
        return type(self)(outputs, self.inputs, self.measures, self.numbers[:, rows], self.unexplained[:, rows])

    def only(self, measures: list[str]) -> Self:
        layers = [self.measures.index(name) for name in measures]
        return replace(self, measures=measures, numbers=self.numbers[..., layers])

    def with_measure(self, name: str, numbers: Floats) -> Self:
        return replace(self, measures=[*self.measures, name], numbers=np.append(self.numbers, numbers[..., None], 3))

    def averaged(self) -> Self:
        """Over the outputs that have each number, with equal weights, so that their units do not matter."""

        def mean(numbers: Floats) -> Floats:
            counts = np.isfinite(numbers).sum(axis=1, keepdims=True)
            return np.nansum(numbers, axis=1, keepdims=True) / np.where(counts, counts, np.nan)

        return replace(self, outputs=[""], numbers=mean(self.numbers), unexplained=mean(self.unexplained))

    def with_own_elements(self) -> Self:
        """Where `y[i]` mostly depends on `z[i]` more than on the rest of `z`, those indices move to one `z[own]`."""
        arrays: dict[str, dict[str, int]] = defaultdict(dict)
        for i, (variable, labels) in enumerate(map(parse, self.inputs)):
            arrays[variable][",".join(labels.values())] = i
        places = [[",".join(own), *own] for own in (list(parse(name)[1].values()) for name in self.outputs)]
        grid, sizes = self, np.nan_to_num(self.sizes(self.lead))
        for variable, elements in (item for item in arrays.items() if len(item[1]) > _FEW_ELEMENTS):
            own = np.array([next((elements[key] for key in keys if key in elements), -1) for keys in places])
            rows, columns = np.flatnonzero(own >= 0), np.array(list(elements.values()))
            if len(set(own[columns[sizes[:, columns].argmax(axis=1)] == own])) > max(len(set(own)) / 2, _FEW_ELEMENTS):
                numbers = np.append(grid.numbers, np.full_like(grid.numbers[:, :, :1], np.nan), axis=2)
                numbers[:, rows, -1], numbers[:, rows, own[rows]] = numbers[:, rows, own[rows]], np.nan
                grid = replace(grid, inputs=[*grid.inputs, f"{variable}{OWN}"], numbers=numbers)
        return grid

    @property
    def shown(self) -> list[str]:
        """The measures that have any number."""
        found = np.isfinite(self.numbers[0]).any(axis=(0, 1))
        return [name for name, has_number in zip(self.measures, found, strict=True) if has_number]

    @property
    def complete(self) -> list[str]:
        """The measures that lack no number."""
        full = np.isfinite(self.numbers[0]).all(axis=(0, 1))
        return [name for name, is_full in zip(self.measures, full, strict=True) if is_full]

    @property
    def has_shares(self) -> bool:
        return any(name in VARIANCE_INDICES for name in self.shown)

    @property
    def lead(self) -> str:
        """The measure that ranks the inputs: the first shown, except that a first-order index defers to the total."""
        # With one output, a measure that has estimates withheld would rank those inputs last.
        shown = (self.complete if len(self.outputs) == 1 else []) or self.shown or self.measures or ["shapley"]
        return "total" if shown[0] == "first" and "total" in shown else shown[0]

    def sizes(self, measure: str) -> Floats:
        """The estimates by output and input, as they are ranked: without their signs, if those are directions."""
        estimate = self.measure(measure).estimate
        return np.abs(estimate) if MEASURES[measure].scale in ("signed", "units") else estimate

    def size_limits(self, measure: str) -> Floats:
        """The lower and upper limits of `sizes`."""
        _, low, high = self.measure(measure)
        return np.maximum([low, high], [-high, -low]) if MEASURES[measure].scale == "signed" else np.array([low, high])

    def tied(self, ranked: list[int]) -> list[int]:
        """For one output, the best of `ranked` whose interval on the lead overlaps those of lower ones, with those."""
        lead = self.measure(self.lead)
        for place, i in enumerate(ranked):
            if rivals := [j for j in ranked[place + 1 :] if lead.high[0, j] >= lead.low[0, i]]:
                return [i, *rivals]
        return []

    def measure(self, name: str) -> Interval:
        """One measure, by output and input. What is missing is NaN, and so supports no claim."""
        if name not in self.measures:
            return Interval(*np.full(self.numbers.shape[:3], np.nan))
        return Interval(*self.numbers[..., self.measures.index(name)])

    def peak(self) -> Interval:
        """For each input, the largest estimate and limits of any variance index of any output."""
        variance = self.numbers[..., [MEASURES[name].is_variance_index for name in self.measures]]
        return Interval(*np.fmax.reduce(variance, axis=(1, 3), initial=np.nan))

    def has_numbers(self) -> Bools:
        """For each output, whether there is anything to show."""
        return np.asarray(np.isfinite(self.numbers[0]).any(axis=(1, 2)))

    def ranking(self, threshold: float) -> list[int]:
        """The inputs, influential ones first, and otherwise by their largest value of the leading measure."""
        largest = np.fmax.reduce(self.sizes(self.lead), axis=0, initial=-np.inf)
        return np.lexsort((-largest, ~(self.peak().estimate > threshold))).tolist()

    def influential(self, threshold: float) -> list[int]:
        """The inputs with a variance index above `threshold` for some output, in the order of `ranking`."""
        return self.ranking(threshold)[: int((self.peak().estimate > threshold).sum())]

    def names(self, inputs: list[int]) -> list[str]:
        return [self.inputs[i] for i in inputs]


if TYPE_CHECKING:
    import xarray as xr


def to_frame(findings: Findings, *, withheld: bool = False) -> pd.DataFrame:
    """One row for each output, input and measure, with its status. Those of any sets of inputs come last."""
    tables = [findings.indices, *([findings.details["sets"]] if "sets" in findings.details else [])]
    return pd.concat([_with_status(table, findings, withheld) for table in tables], ignore_index=True)


def _with_status(indices: pd.DataFrame, findings: Findings, withheld: bool) -> pd.DataFrame:
    """Only variance indices are ever withheld."""
    frame = indices[["output", "input", "measure", *NUMBERS]].reset_index(drop=True)
    frame["status"] = frame["output"].map(findings.outputs.set_index("output")["status"])
    marked = indices.get("withheld", frame["measure"].isin(VARIANCE_INDICES)).to_numpy(bool)
    unaffected = (frame["status"] == "withheld") & ~marked & frame["estimate"].notna()
    frame.loc[unaffected | (frame["measure"] == PROBABILITY), "status"] = "ok"
    frame.loc[~frame["status"].isin(["ok", "withheld"] if withheld else ["ok"]), NUMBERS] = np.nan
    return frame.join(coordinate_table(list(findings.outputs["output"]), list(frame.columns)), on="output")


def to_grid(findings: Findings, *, withheld: bool = False) -> Grid:
    return Grid.of(_with_status(findings.indices, findings, withheld), list(findings.outputs["output"]))


def set_grid(findings: Findings, outputs: list[str], *, withheld: bool = False) -> Grid:
    """The sets that the user named, in place of the inputs."""
    table = findings.details.get("sets", pd.DataFrame(columns=DETAILS["sets"]))
    return Grid.of(_with_status(table[table["members"] != ""], findings, withheld), outputs)


def probabilities(findings: Findings, outputs: list[str]) -> Floats:
    """Of each output's event, with its limits: (3, outputs). NaN where the study is not of events."""
    table = findings.indices[findings.indices["measure"] == PROBABILITY]
    return table.set_index("output")[NUMBERS].reindex(outputs).to_numpy(dtype=float).T


def to_csv(table: pd.DataFrame) -> str:
    """Any table, without its index, safe to open in a spreadsheet."""
    safe = table.set_axis(range(table.shape[1]), axis=1)
    for place, column in safe.items():
        if column.dtype.kind != "M" and not pd.api.types.is_numeric_dtype(column):
            safe[place] = column.map({cell: spreadsheet_cell(str(cell)) for cell in column.dropna().unique()})
    return safe.to_csv(index=False, header=[spreadsheet_cell(str(name)) for name in table.columns], lineterminator="\n")


def to_xarray(findings: Findings, *, withheld: bool = False, variable: str | None = None) -> "xr.Dataset":
    import xarray as xr

    grid = Grid.of(to_frame(findings, withheld=withheld), list(findings.outputs["output"]))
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
    for name, numbers in ((UNEXPLAINED, grid.unexplained), (PROBABILITY, probabilities(findings, grid.outputs))):
        for suffix, values in zip(("", "_low", "_high"), numbers, strict=True) if np.isfinite(numbers).any() else ():
            dataset[f"{name}{suffix}"] = ("output", values)
    taken = [*map(str, dataset.variables)]
    if variable is None:
        return dataset.assign_coords(
            {str(k): ("output", v.to_numpy()) for k, v in coordinate_table(grid.outputs, taken).items()}
        )
    dataset = dataset.isel(output=locate([variable], grid.outputs, "output"))
    places = pd.DataFrame([parse(name)[1] for name in dataset["output"].to_numpy()])
    if places.empty:
        return dataset.isel(output=0)
    index = pd.MultiIndex.from_arrays(
        [typed(own) for _, own in places.items()], names=[f"output_{dim}" if dim in taken else dim for dim in places]
    )
    along = xr.Coordinates.from_pandas_multiindex(index, "output")
    return dataset.drop_vars("output").assign_coords(along).unstack("output").transpose(*index.names, ...)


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
    found = []
    for name in wanted:
        # A variable's name stands for all its elements.
        if not (
            own := [positions[name]]
            if name in positions
            else [at for at, full in enumerate(known) if parse(full)[0] == name]
        ):
            raise InputError(f"This result has no {kind} {name!r}. Choose from {choices}.")
        found += own
    return found
