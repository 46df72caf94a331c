"""Fit the SIR model to 15 daily counts. `python -m apportion.examples.wuhan_sir.calibrate` remakes draws.csv.

The counts are the official ones, as compiled in the repository canghailan/Wuhan-2019-nCoV. The priors of beta, rho and
I0 agree with the prose of Wang (2026), unchecked. Those of gamma and the dispersion are this project's choice.
"""

from pathlib import Path
from typing import Any

import pandas as pd
from scipy import stats

import apportion as ap
from apportion.examples.wuhan_sir.model import daily_cases, model

# New confirmed cases on days 0 to 14: 21 January to 4 February 2020.
CASES = pd.Series([105, 62, 70, 77, 46, 80, 892, 315, 356, 378, 576, 894, 1033, 1242, 1967])
PRIORS = {
    "beta": stats.uniform(1e-10, 1e-5 - 1e-10),
    "rho": stats.uniform(0.01, 0.99),
    "gamma": stats.lognorm(0.25, scale=0.1),  # recovery takes about 6 to 16 days
    "I0": stats.uniform(1, 8399),
    "dispersion": stats.lognorm(1.0, scale=5),
}


def calibrate() -> Any:
    daily = model.replace(outputs={"cases": ap.ode.series(daily_cases, CASES.index)})
    return ap.calibrate(PRIORS, daily, {"cases": CASES}, likelihood="negative_binomial", noise="dispersion", rng=0)


if __name__ == "__main__":
    print(fit := calibrate())
    fit.as_inputs()  # refuses chains that have not converged
    Path(__file__).with_name("draws.csv").write_text(fit.to_csv(), newline="")
