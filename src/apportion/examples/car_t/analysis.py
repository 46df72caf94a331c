"""Which calibrated parameters drive the peak of functional CAR-T cells, and their exhaustion. After Wang (2026).

draws.npz is the posterior that calibrate.py makes. Its two sigmas belong to the likelihood, so they are left out.
"""

from pathlib import Path

import pandas as pd

import apportion as ap
from apportion.examples.car_t.model import KAPPA, PARAMETERS, model

INTRODUCTION = """A model of CAR-T cells and a tumour, fitted to one patient's blood counts. Which
of its 17 parameters drive the peak of functional cells, and the share of cells
that are exhausted on day 22?"""


def shares(result: ap.Result) -> pd.DataFrame:
    """Shapley effects, by input and output. They are NaN for an output that is withheld."""
    return result.to_frame().query("measure == 'shapley'").pivot(index="input", columns="output", values="estimate")


def main(out: Path, seed: int = 0) -> None:
    print(INTRODUCTION)
    draws = ap.read_draws(Path(__file__).with_name("draws.npz"), select=PARAMETERS)
    posterior = ap.fit(draws, rng=seed)  # learned once, for two studies

    result = ap.shapley(posterior, model, rng=seed)
    result.save(out)
    print("", result, sep="\n")

    grouped = ap.shapley(posterior, model, groups={"kappa": KAPPA}, rng=seed)
    grouped.save(out / "kappa")
    kappa = {"summed": shares(result).loc[KAPPA].sum(skipna=False), "as one group": shares(grouped).loc["kappa"]}
    print(f"\nThe share of the expansion rate kappa ({', '.join(KAPPA)}):\n")
    print(pd.DataFrame(kappa).rename_axis(None).to_string(float_format="{:.1%}".format, na_rep="withheld"))
