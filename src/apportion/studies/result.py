"""The frozen result that every study returns."""

from dataclasses import dataclass
from os import PathLike

import pandas as pd

from apportion.report import tables
from apportion.report.findings import Findings


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Findings):
    """Sensitivity indices with 95% intervals, and how they were obtained."""

    def to_frame(self, withheld: bool = False) -> pd.DataFrame:
        """The table: output, input, measure, estimate, low, high, status."""
        return tables.to_frame(self, withheld=withheld)


def load(folder: str | PathLike[str]) -> Result:
    """Read back a result that `Result.save` wrote."""
    raise NotImplementedError
