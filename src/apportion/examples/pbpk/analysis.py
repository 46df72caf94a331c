"""How much of the spread in exposure is uncertainty about the population, and how much is variation between people.

The posterior is a stand-in: lognormals matched to that of metrumresearchgroup/BayesPBPK-tutorial, with its log-scale
correlations above 0.1 in size. The weights are close to those of the study's 120 people.
"""

from math import exp, log
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import apportion as ap
from apportion.examples.pbpk.model import HOURS, auc, model

# The mean and the standard deviation of each logarithm. `omega` is the spread of ln CLint between people.
POSTERIOR = {"typical_CLint": (7.2349, 0.0813), "omega": (-1.0361, 0.1782), "Kb_brain": (1.5853, 0.1865)}
POSTERIOR |= {"Kb_muscle": (0.5559, 0.0981), "Kb_adipose": (2.3345, 0.0619), "Kb_bone": (0.0382, 0.2003)}
POSTERIOR |= {"Kb_rest": (0.5726, 0.1998)}
CORRELATIONS = {("Kb_muscle", "Kb_bone"): -0.23, ("Kb_muscle", "Kb_adipose"): 0.19, ("Kb_brain", "Kb_muscle"): -0.17}
CORRELATIONS |= {("Kb_brain", "Kb_bone"): -0.16, ("Kb_brain", "Kb_rest"): -0.13, ("Kb_bone", "Kb_rest"): -0.11}
WEIGHT = (log(82), 0.15)


def lognormals(logs: dict[str, tuple[float, float]], corr: Any = None) -> Any:
    marginals = {name: ap.lognormal(log_mean=mean, log_sd=sd) for name, (mean, sd) in logs.items()}
    return ap.Copula(marginals, corr, scale="latent")


def with_clearance(x: pd.DataFrame) -> pd.DataFrame:
    return x.assign(CLint=x["typical_CLint"] * np.exp(x["omega"] * x["z"]))


def plasma(x: pd.DataFrame) -> pd.DataFrame:
    return model(with_clearance(x)).filter(like="plasma")


def exposure(x: pd.DataFrame) -> Any:
    return {"auc": auc(x), "plasma_24h": model(x)["plasma[t=24]"]}


def plot_bands(population: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for level in (95, 50, 5):
        rows = population[population["statistic"] == f"p{level}"]
        axes.plot(HOURS, rows["estimate"], marker=".", label=f"{level}th percentile of people")
        axes.fill_between(HOURS, rows["low"], rows["high"], alpha=0.25)
    axes.set(yscale="log", xlabel="Hours", ylabel="Plasma concentration (ng/mL)")
    axes.legend(title="Bands: 95% uncertainty ranges", frameon=False)
    return figure


def main(out: Path, seed: int = 0) -> None:
    population = lognormals(POSTERIOR, CORRELATIONS)
    person = ap.Copula({"W": ap.lognormal(log_mean=WEIGHT[0], log_sd=WEIGHT[1]), "z": stats.norm()})

    split = ap.nested(population, person, lambda x: {"auc": auc(with_clearance(x))}, rng=seed)
    split.save(out)
    print("# Uncertainty and variability in the AUC (ng h/mL) of 50 mg of mavoglurant", split, sep="\n\n")

    bands = ap.nested(population, person, plasma, outer=500, inner=500, rng=seed)
    bands.save(out / "bands")
    plot_bands(bands.population).savefig(out / "bands" / "bands.png", dpi=130)
    print("\n# The same for the plasma concentration", bands, sep="\n\n")

    # Each run of this model solves the equations for 256 people, so the budget is kept small.
    statistics = ap.population_model(person, lambda x: exposure(with_clearance(x)), ["median", "p95"], inner=256)
    drivers = ap.shapley(population, statistics, budget=600, rng=seed)
    drivers.save(out / "drivers")
    print("\n# Which estimates make the population's median and 95th percentile uncertain?", drivers, sep="\n\n")

    # Weight already sets every organ's volume and flow. Assume that clearance, too, is in proportion to the liver's
    # mass, and keep its spread: the two logarithms then have this correlation.
    typical = {name: exp(mean) for name, (mean, _) in POSTERIOR.items()}
    clearance = (POSTERIOR["typical_CLint"][0], typical["omega"])
    physiology = lognormals({"W": WEIGHT, "CLint": clearance}, corr=WEIGHT[1] / typical["omega"])
    linked = ap.compare(physiology, lambda x: exposure(x.assign(**typical)), rng=seed)
    linked.save(out / "physiology")
    print("\n# If clearance grew with the liver (stated), and if not (independent)", linked, sep="\n\n")
