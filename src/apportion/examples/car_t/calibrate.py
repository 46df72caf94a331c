"""Fit the CAR-T model to one patient. `python -m apportion.examples.car_t.calibrate` remakes the draws.

The counts are patient 12 of Data_CR.csv in the repository jlau2002/CAR-T-model, who is not the patient of Wang (2026).
Their least value, 0.2, is taken to be a detection floor. The priors are this project's choice. They are centred on an
earlier point fit to the same counts, so they are not independent of the data, and they alone decide what the counts
say little about: A, theta, alpha, r_min and mu.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import apportion as ap
from apportion.examples.car_t.model import model, total, tumour

CAR_T = pd.Series(
    {1: 0.2, 2: 0.2, 3: 0.2, 4: 0.2, 8: 13.333, 10: 920.26, 11: 1317, 11.5: 950.53, 12: 584.71, 13: 376.21}
    | {14: 167.95, 15: 117.46, 17: 73.667, 18: 46, 19: 27.667, 20: 58.667, 21: 34, 22: 22}
)
TUMOUR = pd.Series({0: 3084.6, 10: 39.1, 15: 4.3, 22: 0.2})
FLOOR = 0.2
CENTRES = {"T0": 3084.6, "dose": 0.0442, "beta": 2.35, "eta": 4.42e-4, "r_min": 0.0902, "p1": 3.12, "p2": 0.096}
CENTRES |= {"p3": 30.2, "A": 1.0, "xi": 1.08, "eps": 0.0129, "lambda": 0.169, "theta": 1.03e-4, "alpha": 1.03e-5}
CENTRES |= {"mu": 0.0229, "delta": 0.432, "gamma": 1.44}
# A standard deviation of 0.5 in the logarithm: within a factor of 2.7 of the centre, with probability 0.95.
PRIORS = {name: stats.lognorm(0.5, scale=centre) for name, centre in CENTRES.items()}
PRIORS |= {"sigma_car_t": stats.lognorm(0.5, scale=0.25), "sigma_tumour": stats.lognorm(0.5, scale=1.0)}


def calibrate() -> Any:
    counted = {"car_t": ap.ode.series(total, CAR_T.index), "tumour": ap.ode.series(tumour, TUMOUR.index)}
    return ap.calibrate(
        PRIORS,
        model.replace(outputs=counted),
        {"car_t": CAR_T, "tumour": TUMOUR},
        likelihood="lognormal",
        noise={"car_t": "sigma_car_t", "tumour": "sigma_tumour"},
        floor=FLOOR,
        rng=0,
    )


if __name__ == "__main__":
    print(fit := calibrate())
    fit.as_inputs()  # refuses chains that have not converged
    by_chain = {name: fit.samples[name].to_numpy(np.float32).reshape(fit.chains, -1) for name in PRIORS}
    # 4,000 of the 8,000, which is as many as Stan and PyMC return.
    np.savez(Path(__file__).with_name("draws.npz"), allow_pickle=False, **{k: v[:, ::2] for k, v in by_chain.items()})
