"""Which treatment to fund, how likely that is to be wrong, and which research would be worth its cost."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import apportion as ap
from apportion.examples.kidney.model import INPUTS, cohort

SETS = {
    "hazard ratios": "hr_*",
    "natural history": "*_to_*",
    "quality of life": ["utility_*", "disutility_*"],
    "costs of care": "cost_*",
}


def trial(x: pd.DataFrame, rng: np.random.Generator, patients: int) -> np.ndarray:
    """How many of the early `patients` in each of three arms progress within three years."""
    staying = 1 - (x.early_to_advanced + x.early_to_dialysis) / (1 - x.early_to_dead)
    ratios = np.column_stack([np.ones(len(x)), x.hr_tablet, x.hr_injection])
    return rng.binomial(patients, 1 - staying.to_numpy()[:, None] ** (3 * ratios))


def survey(x: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """The mean loss of utility that 200 patients report from injections, each with a standard deviation of 0.1."""
    return rng.normal(x.disutility_injection, 0.1 / np.sqrt(200))


def main(out: Path, seed: int = 0) -> None:
    trials = {f"trial, {patients:,} an arm": partial(trial, patients=patients) for patients in (200, 1_000)}
    result = ap.value_of_information(
        INPUTS,
        cohort,
        wtp_threshold=30_000,
        sets=SETS,
        studies=trials | {"survey of 200": survey},
        population=4_000,
        years=10,
        discount=0.035,
        budget=2_000,
        rng=seed,
    )
    result.save(out)
    print(result)
