"""The frozen result of a study that gives each input its indices."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import pandas as pd

from apportion.coordinates import parse
from apportion.errors import InputError
from apportion.names import match_names, quote, suggestion
from apportion.report import tables
from apportion.report.findings import DETAILS, NUMBERS, Findings
from apportion.report.glossary import MEASURES
from apportion.report.sections import Exhibit, Outline, Section
from apportion.results.outcome import Outcome
from apportion.surrogates.emulator import Emulator

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


FigureKind = Literal[
    "ranking", "indices", "heat_map", "direct", "pairs", "sets", "effects", "convergence", "fidelity", "held_out"
]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Findings, Outcome):
    """Sensitivity indices with 95% intervals, and how they were obtained. Print it for a reading in plain words.

    An output is "withheld" when its variance indices cannot be trusted, and "undefined" when it does not vary.
    The methods show NaN for both. With `withheld=True` they show the withheld estimates.

    Attributes:
        emulator: the one that the indices rest on, if they do. It is not saved, but its runs are, in
            `details["runs"]`, from which `emulate` fits it again.
    """

    emulator: Emulator | None = field(default=None, metadata={"saved": False})

    KIND: ClassVar[str] = "indices"
    TITLE: ClassVar[str] = "Which inputs drive the prediction?"
    COLUMNS: ClassVar[Mapping[str, Sequence[str]]] = {
        "indices": ["output", "input", "measure", *NUMBERS],
        "overall": ["input", "measure", *NUMBERS],
        "outputs": ["output", "status", "reason"],
    }

    def to_frame(self, withheld: bool = False) -> pd.DataFrame:
        """The table: output, input, measure, estimate, low, high, status, and any coordinates of the outputs."""
        return tables.to_frame(self, withheld=withheld)

    def to_xarray(self, withheld: bool = False, *, variable: str | None = None) -> "xr.Dataset":
        """`estimate`, `low` and `high` by output, input and measure, with each output's status and summary.

        With `variable`, only that variable's outputs, along its own dimensions.
        """
        return tables.to_xarray(self, withheld=withheld, variable=variable)

    def influential(self, output: str | None = None) -> list[str]:
        """The inputs with a variance index above `threshold`, the largest share first.

        Without `output`, those that are influential for any output with the status "ok".

        Raises:
            InputError: if there are no trusted estimates to judge by.
        """
        return tables.influential(self, output)

    def labelled(self, labels: Mapping[str, str] | None = None, *, units: Mapping[str, str] | None = None) -> Self:
        """This result, with other words in its text and figures. Tables and arguments keep the names.

        Args:
            labels: by the name of an input, an output, a whole variable such as `cases`, or an output's dimension.
            units: by the name of an input, an output or a variable, or by a pattern such as `conc_*`.
        """
        names = [*filter(None, self.indices["input"].unique()), *self.outputs["output"]]
        words = {word: None for variable, dims in map(parse, names) for word in (variable, *dims)} | dict.fromkeys(
            names
        )
        for kind, given in (("labels", labels := labels or {}), ("units", units := units or {})):
            if not isinstance(given, Mapping) or not all(isinstance(text, str) for text in (*given, *given.values())):
                raise InputError(f"`{kind}` gives a text for each name, as in {{{names[-1]!r}: '...'}}; got {given!r}.")
        if unknown := [name for name in labels if name not in words]:
            raise InputError(f"There is no {quote(unknown[0])} to label. {suggestion(names, unknown[0], 'names')}")
        matched = {name: unit for key, unit in units.items() for name in match_names(names, key)}
        return replace(self, labels={**self.labels, **labels}, units={**self.units, **matched})

    def plot(
        self,
        outputs: str | Sequence[str] | None = None,
        *,
        kind: FigureKind | None = None,
        measures: str | Sequence[str] | None = None,
        top: int = 12,
        withheld: bool = False,
    ) -> "Figure":
        """A Matplotlib figure, made without pyplot: a panel for each of a few outputs, or for each series of many.

        Args:
            outputs: the outputs to draw. By default all of them, or a few for a diagnostic.
            kind: by default the prediction with one "ranking" of its inputs, or with `measures` the "indices"; a
                "heat_map" of outputs by inputs; "direct" against indirect effects; the interactions of "pairs"; the
                indices of "sets"; the direction of the "effects"; the estimates' "convergence"; the sampler's
                "fidelity" to the draws; or an emulator's "held_out" predictions.
            measures: the measures to draw. A series gets a panel for each.
            top: the most inputs that a panel names. Curves are drawn for at most six.
            withheld: whether to draw withheld estimates, marked as such.

        Raises:
            InputError: if this result lacks the data for that kind of figure.
        """
        from apportion.report.figures import gallery, sheet

        outputs, measures = ([names] if isinstance(names, str) else names for names in (outputs, measures))
        return gallery.plot(sheet.Request(self.for_readers(), outputs, measures, top, withheld), kind)

    def sections(self) -> list[Section]:
        return list(self.outline().sections)

    def outline(self, withheld: bool = False) -> Outline:
        from apportion.report.outline import outline

        return outline(self.TITLE, self, withheld=withheld)

    def exhibits(self, withheld: bool = False) -> Iterator[Exhibit]:
        from apportion.report.figures import gallery, sheet

        yield from gallery.exhibits(sheet.Request(self.for_readers(), withheld=withheld))

    def _shown(self, withheld: bool) -> tuple[pd.DataFrame, Iterable[Exhibit]]:
        return self.to_frame(withheld), self.exhibits(withheld)

    def _fault(self) -> str | None:
        outputs, indices = self.outputs, self.indices
        if fault := super()._fault():
            return fault
        for name, table in self.details.items():
            if set(DETAILS.get(name, ())) - set(table.columns):
                return f"`{name}` lacks a column"
        if outputs.empty or outputs["output"].duplicated().any() or not indices["output"].isin(outputs["output"]).all():
            return "`indices` and `outputs` do not name the same outputs"
        if not outputs["status"].isin(["ok", "withheld", "undefined"]).all():
            return "an output has an unknown status"
        if not all(table["measure"].isin(list(MEASURES)).all() for table in (indices, self.overall)):
            return "it has a measure that this version of apportion does not know"
        if indices.duplicated(["output", "input", "measure"]).any():
            return "`indices` repeats a row"
        if not all(axis.is_unique for table in (self.directions, self.correlations) for axis in table.axes):
            return "`directions` or `correlations` repeats a name"
        return None
