"""Exposure after one oral dose, in a one-compartment model with first-order absorption.

draws.csv is a posterior for one subject, from eight SIMULATED concentrations; it describes no real drug.

    ka      absorption rate (1/h)
    cl      apparent clearance (L/h)
    v       apparent volume (L)
    sigma   assay error on the log scale, which no prediction uses
"""

import numpy as np
import pandas as pd

DOSE = 100.0  # mg


def model(x: pd.DataFrame) -> dict[str, pd.Series]:
    """The predictions, for a table with one row per draw."""
    elimination = x["cl"] / x["v"]
    time_to_peak = np.log(x["ka"] / elimination) / (x["ka"] - elimination)
    return {
        "auc": DOSE / x["cl"],  # mg h/L
        "peak": DOSE / x["v"] * np.exp(-elimination * time_to_peak),  # mg/L
        "time_to_peak": time_to_peak,  # h
    }
