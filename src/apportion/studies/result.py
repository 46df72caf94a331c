"""The frozen result that every study returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from apportion.files import write_atomically
from apportion.report import tables
from apportion.report.findings import Findings
from apportion.studies import result_format

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Findings):
    """Sensitivity indices with 95% intervals, and how they were obtained. Print it for a reading in plain words.

    An output is "withheld" when its estimates cannot be trusted, and "undefined" when it has no variance to share out.
    The methods show NaN for both. With `withheld=True` they show the withheld estimates.
    """

    def to_frame(self, withheld: bool = False) -> pd.DataFrame:
        """The table: output, input, measure, estimate, low, high, status."""
        return tables.to_frame(self, withheld=withheld)

    def to_xarray(self, withheld: bool = False) -> "xr.Dataset":
        """`estimate`, `low` and `high` by output, input and measure, with each output's status and summary."""
        return tables.to_xarray(self, withheld=withheld)

    def influential(self, output: str | None = None) -> list[str]:
        """The inputs with a variance index above `threshold`, the largest share first.

        Without `output`, those that are influential for any output with the status "ok".

        Raises:
            InputError: if there are no trusted estimates to judge by.
        """
        return tables.influential(self, output)

    def plot(
        self,
        outputs: str | Sequence[str] | None = None,
        *,
        measures: str | Sequence[str] | None = None,
        top: int = 12,
        withheld: bool = False,
    ) -> "Figure":
        """A Matplotlib figure, made without pyplot: a panel for each of a few outputs, or for each series of many.

        Args:
            outputs: the outputs to draw; all by default.
            measures: the measures to draw; all by default. A series shows only the first.
            top: the most inputs that a panel names. A series names at most six.
            withheld: whether to draw withheld estimates, marked as such.
        """
        from apportion.report import figures

        return figures.plot(
            self,
            outputs=[outputs] if isinstance(outputs, str) else outputs,
            measures=[measures] if isinstance(measures, str) else measures,
            top=top,
            withheld=withheld,
        )

    def save(self, folder: str | PathLike[str], withheld: bool = False) -> None:
        """Write result.json, indices.csv, indices.png and report.html, in that order, replacing earlier ones.

        result.json always holds everything, withheld estimates included, so that `load` gives this result back.
        """
        from apportion.report.folder import write_reports

        write_atomically(Path(folder) / result_format.FILE_NAME, result_format.encode(self))
        write_reports(self, Path(folder), withheld=withheld)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Result):
            return NotImplemented
        return result_format.to_document(self) == result_format.to_document(other)

    def __repr__(self) -> str:
        from apportion.report import text

        return text.render(self)

    def _repr_html_(self) -> str:
        from apportion.report import html

        return html.fragment(self)


def load(folder: str | PathLike[str]) -> Result:
    """Read back what `Result.save` wrote, given the folder or its result.json.

    Raises:
        InputError: if the file is missing, damaged, or of a newer format.
    """
    path = Path(folder)
    return Result(**result_format.read_fields(path if path.is_file() else path / result_format.FILE_NAME))
