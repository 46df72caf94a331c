"""Findings as labelled tables, with the numbers that cannot be trusted blanked out."""

import numpy as np
import pandas as pd

from apportion.report.findings import Findings

NUMBERS = ["estimate", "low", "high"]


def to_frame(findings: Findings, *, withheld: bool = False) -> pd.DataFrame:
    """One row for each output, input and measure, with the output's status."""
    frame = findings.indices[["output", "input", "measure", *NUMBERS]].reset_index(drop=True)
    frame["status"] = frame["output"].map(findings.outputs.set_index("output")["status"])
    frame.loc[~frame["status"].isin(["ok", "withheld"] if withheld else ["ok"]), NUMBERS] = np.nan
    return frame
