"""Which calibrated parameters drive the size of the outbreak, and a one-week forecast. After Wang (2026).

draws.csv is the posterior that calibrate.py makes. Its `dispersion` belongs to the likelihood, so it is left out.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import apportion as ap
from apportion.examples.wuhan_sir.model import model

SOBOL = ["first_full", "total_full", "first_independent", "total_independent"]
INTRODUCTION = """An SIR model, fitted to the cases confirmed in Wuhan from 21 January to
4 February 2020. It knows nothing of the lockdown.

  beta   transmission rate     gamma  recovery rate
  rho    confirmation rate     I0     people infectious on 21 January

Which of them drive the total infected in a year, and the forecast of new cases
on day 21? The data tie them together, so they cannot be varied one at a time."""


def shares(result: ap.Result) -> "pd.Series[str]":
    """The Shapley effects with their intervals, as text."""
    rows = result.to_frame().query("measure == 'shapley'").set_index(["output", "input"]).rename_axis([None, None])
    return rows.apply("{estimate:.3f} [{low:.3f}, {high:.3f}]".format_map, axis=1)


def main(out: Path, seed: int = 0) -> None:
    print(INTRODUCTION)
    draws = ap.read_draws(Path(__file__).with_name("draws.csv"), select=["beta", "rho", "gamma", "I0"])

    result = ap.analyze(draws, model, rng=seed)
    result.save(out)
    print("", result, sep="\n")

    network = ap.fit(draws, "autoregressive", rng=seed)
    neural = ap.analyze(network, model, rng=seed)
    neural.save(out / "autoregressive")
    neural.plot(measures=SOBOL).savefig(out / "autoregressive" / "sobol.png")
    neural.plot(kind="fidelity").savefig(out / "autoregressive" / "fidelity.png")
    print("\nThe Shapley effects again, beside those from the paper's kind of sampler:\n")
    print(pd.DataFrame({"default": shares(result), "autoregressive network": shares(neural)}).to_string())

    # Methods for independent inputs swap columns between rows, which breaks the ties that the data made.
    swapped = draws.to_frame().assign(beta=lambda x: np.random.default_rng(seed).permutation(x["beta"]))
    alternatives = {"beta swapped": swapped, "autoregressive": network.sample(10_000, rng=seed)}
    swapping = ap.compare(draws, model, alternatives=alternatives, rng=seed)
    swapping.save(out / "swapping")
    ranges = swapping.to_frame().query("measure in ['p2.5', 'p97.5']")
    ranges = ranges.pivot_table("estimate", ["output", "scenario"], "measure", sort=False)
    ranges = ranges.rename(index={"stated": "posterior draws", "independent": "all swapped"})
    print("\nMethods for independent inputs swap columns between draws. That inflates the")
    print("outputs' 95% ranges, which the network's rows keep:\n")
    print(ranges.rename_axis([None, None]).rename_axis(None, axis="columns").to_string(float_format="{:,.0f}".format))
