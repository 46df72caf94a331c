"""Intravenous mavoglurant in 16 flow-limited compartments, in hours, litres and mg.

The model is that of Wendling and others (2016), as metrumresearchgroup/BayesPBPK-tutorial states it.

    W        body weight (kg)
    CLint    the person's intrinsic clearance (L/h)
    Kb_*     tissue-to-blood partition coefficients of five organs
"""

from math import exp
from typing import Any

import apportion as ap

# Percent of body weight, density (kg/L), percent of cardiac output, and ln Kb where it is not estimated.
ORGANS = {
    "lung": (0.76, 1.051, 100, 0.8334),
    "heart": (0.47, 1.03, 4, 1.1205),
    "brain": (2, 1.036, 12, None),
    "muscle": (40, 1.041, 17, None),
    "adipose": (21.42, 0.916, 5, None),
    "skin": (3.71, 1.116, 5, -0.5238),
    "spleen": (0.26, 1.054, 3, 0.3224),
    "pancreas": (0.14, 1.045, 1, 0.3224),
    "stomach": (0.21, 1.05, 1, 0.3224),
    "gut": (1.44, 1.043, 14, 1.2026),
    "liver": (2.57, 1.04, 25.5, 1.7604),
    "bone": (14.29, 1.99, 5, None),
    "kidney": (0.44, 1.05, 19, 1.3171),
    "rest": (3.86, 1.04, 7.5, None),
    "arterial": (2.81, 1.04, 100, 0),
    "venous": (5.62, 1.04, 100, 0),
}
TO_LIVER = ["spleen", "pancreas", "stomach", "gut"]
TO_VEINS = ["heart", "brain", "muscle", "adipose", "skin", "liver", "bone", "kidney", "rest"]
HEPATIC_ARTERY = 0.065  # of cardiac output
BLOOD_TO_PLASMA = 0.61
UNBOUND_IN_BLOOD = 0.028 / BLOOD_TO_PLASMA
DOSE = 50.0  # mg, over ten minutes
HOURS = [1 / 6, 0.5, 1, 2, 4, 8, 12, 24, 36, 48]


def cardiac_output(weight: Any) -> Any:
    return 11.22 * weight**0.81


def leaving(organ: str, y: Any, p: Any) -> Any:
    """The concentration in the blood that leaves an organ."""
    percent, density, _, log_kb = ORGANS[organ]
    kb = p[f"Kb_{organ}"] if log_kb is None else exp(log_kb)
    return y[organ] / (p.W * percent / (100 * density) * kb)


def circulation(t: Any, y: Any, p: Any) -> dict[str, Any]:
    output = cardiac_output(p.W)
    flow = {organ: output * row[2] / 100 for organ, row in ORGANS.items()}
    x = {organ: leaving(organ, y, p) for organ in ORGANS}
    inflow = {organ: flow[organ] * x["arterial"] for organ in ORGANS} | {
        "lung": output * x["venous"],
        "arterial": output * x["lung"],
        "liver": HEPATIC_ARTERY * output * x["arterial"] + sum(flow[organ] * x[organ] for organ in TO_LIVER),
        "venous": sum(flow[organ] * x[organ] for organ in TO_VEINS),
    }
    rates = {organ: inflow[organ] - flow[organ] * x[organ] for organ in ORGANS}
    rates["liver"] -= UNBOUND_IN_BLOOD * p.CLint * x["liver"]
    return rates


def plasma(t: Any, y: Any, p: Any) -> Any:
    """In ng/mL."""
    return 1000 * leaving("venous", y, p) / BLOOD_TO_PLASMA


def auc(x: Any) -> Any:
    """The area under the plasma curve to infinity (ng h/mL), which has a closed form that no Kb enters."""
    liver_flow = cardiac_output(x["W"]) * ORGANS["liver"][2] / 100
    return 1000 * DOSE / BLOOD_TO_PLASMA * (1 / liver_flow + 1 / (UNBOUND_IN_BLOOD * x["CLint"]))


model = ap.ode(
    circulation,
    initial=dict.fromkeys(ORGANS, 0),
    parameters=["W", "CLint", "Kb_brain", "Kb_muscle", "Kb_adipose", "Kb_bone", "Kb_rest"],
    span=(0, 48),
    doses=[ap.ode.dose("venous", DOSE, duration=1 / 6)],
    outputs={"plasma": ap.ode.series(plasma, HOURS), "auc_48": ap.ode.integral(plasma)},
    stiff=True,
    rtol=1e-4,
)
