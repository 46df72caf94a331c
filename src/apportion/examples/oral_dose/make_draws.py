"""Make draws.csv: simulate one subject's concentrations, then sample the posterior by random-walk Metropolis.

Run `python -m apportion.examples.oral_dose.make_draws` to rewrite the file beside this one.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.examples.oral_dose.model import DOSE

NAMES = ["ka", "cl", "v", "sigma"]
TRUTH = np.log([0.9, 5.0, 40.0, 0.15])
PRIOR_MEAN = np.log([1.0, 4.0, 35.0, 0.15])
PRIOR_SD = np.array([0.5, 0.5, 0.5, 0.25])
HOURS = np.array([0.25, 0.5, 1, 2, 4, 6, 8, 12])
CHAINS, DRAWS, THINNING = 4, 1_000, 10


def log_concentration(logs: Floats) -> Floats:
    """At each sampling time, for each row of log parameters."""
    ka, cl, v = np.exp(logs.T[:3, :, None])
    elimination = cl / v
    return np.log(DOSE / v * ka / (ka - elimination) * (np.exp(-elimination * HOURS) - np.exp(-ka * HOURS)))


def log_posterior(logs: Floats, observed: Floats) -> Floats:
    """Log-normal errors and log-normal priors, up to a constant."""
    residuals = (observed - log_concentration(logs)) / np.exp(logs[:, 3:])
    surprises = (logs - PRIOR_MEAN) / PRIOR_SD
    return -len(HOURS) * logs[:, 3] - 0.5 * (np.sum(residuals**2, axis=1) + np.sum(surprises**2, axis=1))


def metropolis(start: Floats, step: Floats, observed: Floats, rng: np.random.Generator) -> Floats:
    """Thinned draws, shaped (chain, draw, parameter), from proposals with covariance `step @ step.T`."""
    current, density = start.copy(), log_posterior(start, observed)
    kept = []
    for _ in range(DRAWS):
        for _ in range(THINNING):
            proposal = current + rng.standard_normal(current.shape) @ step.T
            proposed_density = log_posterior(proposal, observed)
            accepted = np.log(rng.random(CHAINS)) < proposed_density - density
            current[accepted], density[accepted] = proposal[accepted], proposed_density[accepted]
        kept.append(current.copy())
    return np.stack(kept, axis=1)


def make_draws() -> pd.DataFrame:
    """The table in draws.csv."""
    rng = np.random.default_rng(0)
    observed = log_concentration(TRUTH[None])[0] + np.exp(TRUTH[3]) * rng.standard_normal(len(HOURS))
    start = PRIOR_MEAN + PRIOR_SD * rng.standard_normal((CHAINS, len(NAMES)))
    warm_up = metropolis(start, 0.05 * np.eye(len(NAMES)), observed, rng)
    covariance = np.cov(warm_up[:, DRAWS // 2 :].reshape(-1, len(NAMES)), rowvar=False)
    logs = metropolis(warm_up[:, -1], np.linalg.cholesky(covariance), observed, rng)
    index = pd.MultiIndex.from_product([range(1, CHAINS + 1), range(1, DRAWS + 1)], names=["chain", "draw"])
    return pd.DataFrame(np.exp(logs).reshape(-1, len(NAMES)), index=index, columns=NAMES).reset_index()


if __name__ == "__main__":
    make_draws().to_csv(Path(__file__).with_name("draws.csv"), index=False, float_format="%.6g", lineterminator="\n")
