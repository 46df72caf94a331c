"""Tumour growth in a treated mouse, in days and grams: DDMoRe model 274 (Terranova and others, 2018).

The host has a structure V and a reserve e. The tumour has dividing cells U1 and dying cells U2 to U4. The drug is in
q1 and q2. De Carlo and others (2023) set the food intake to 1 / (1 + R_b). Its further fall with the tumour's size,
through IVu50, agrees with their prose but was not checked against their equations.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

import apportion as ap

FIXED = {"nu": 1.2242, "g": 12.2, "V_inf": 22.6, "xi": 0.184, "e0": 1.3, "omega": 0.75}  # the host
FIXED |= {"k10": 20.832, "k12": 0.144, "k21": 2.011, "V1": 813.1}  # paclitaxel: per day, and mL/kg
# The estimates published with model 274, which has neither of De Carlo's two limits on food.
PACLITAXEL = {"m_u": 0.0223, "mu_u": 13.3, "g_u": 11.7, "dV_max": 0.185, "Vu10": 0.0023, "W0": 21.2}
PACLITAXEL |= {"IC50": 0.461, "k1": 0.462, "k2": 6.53e-4, "R_b": 0.0, "IVu50": 1e300}
DOSE, DOSE_DAYS = 3e7, [8, 12, 16]  # ng/kg
LAST_DAY = 60
MAINTENANCE = FIXED["nu"] / (FIXED["g"] * FIXED["V_inf"] ** (1 / 3))


def budget(y: Any, p: Any) -> tuple[Any, Any, Any, Any]:
    """The tumour's share of the energy, V^(2/3), the host's net energy, and the rate at which it would shrink."""
    share = p.mu_u * y.U1 / (y.V + p.mu_u * y.U1)
    surface = y.V ** (2 / 3)
    net = (1 - share) * p.nu * y.e * surface - p.g * MAINTENANCE * y.V
    return share, surface, net, net / ((1 - share) * (y.e + p.omega * p.g))


def host_and_tumour(t: Any, y: Any, p: Any) -> dict[str, Any]:
    k, surface, net, shrinking = budget(y, p)
    c = y.q1 / p.V1
    food = p.IC50 / (p.IC50 + c) * p.IVu50 / (p.IVu50 + y.U1) / (1 + p.R_b)
    cost = p.g + (1 - k) * y.e
    host_growing = p.g * k * y.e * (p.nu * surface + MAINTENANCE * y.V) / cost
    host_shrinking = MAINTENANCE * p.g * p.mu_u * y.U1
    host_at_cap = k * (y.e * p.nu * surface + p.dV_max * (y.e + p.omega * p.g))
    growth = jnp.where(net >= 0, host_growing, jnp.where(shrinking >= -p.dV_max, host_shrinking, host_at_cap)) / p.g_u
    return {
        "q1": p.k21 * y.q2 - (p.k10 + p.k12) * y.q1,
        "q2": p.k12 * y.q1 - p.k21 * y.q2,
        "V": jnp.where(net >= 0, net / cost, jnp.maximum(shrinking, -p.dV_max)),
        "e": p.nu * surface / y.V * (food * (p.V_inf / (y.V + y.U1)) ** (2 / 3) - y.e),
        "U1": growth - (p.m_u + p.k2 * c) * y.U1,
        "U2": p.k2 * c * y.U1 - p.k1 * y.U2,
        "U3": p.k1 * (y.U2 - y.U3),
        "U4": p.k1 * (y.U3 - y.U4),
    }


def tumour_weight(t: Any, y: Any, p: Any) -> Any:
    return y.U1 + y.U2 + y.U3 + y.U4


def body_weight(t: Any, y: Any, p: Any) -> Any:
    return (1 + p.xi * y.e) * y.V


def first_structure(p: Any) -> Any:
    return p.W0 / (1 + p.xi * p.e0)


# T_dVmax is when the host first wastes at its greatest rate. A mouse that never does counts as LAST_DAY.
mouse = ap.ode(
    host_and_tumour,
    initial={"V": first_structure, "e": "e0", "U1": "Vu10", "U2": 0, "U3": 0, "U4": 0, "q1": 0, "q2": 0},
    parameters=[*PACLITAXEL, "dose"],
    fixed=FIXED,
    span=(0, LAST_DAY),
    doses=[ap.ode.dose("q1", "dose", at=DOSE_DAYS)],
    outputs={"T_dVmax": ap.ode.time_when(lambda t, y, p: budget(y, p)[3], below=lambda p: -p.dV_max, never=LAST_DAY)},
)


def delta_t(x: pd.DataFrame) -> dict[str, pd.Series]:
    """How many days sooner treatment brings the greatest wasting. Parameters that `x` lacks are paclitaxel's."""
    x = x.assign(**{name: value for name, value in PACLITAXEL.items() if name not in x})
    control, treated = (mouse(x.assign(dose=dose))["T_dVmax"] for dose in (0.0, DOSE))
    return {"DeltaT": control - treated}


def growth_metrics(x: pd.DataFrame) -> dict[str, pd.Series]:
    """The tumour's doubling time (days), and the concentration that holds it still (ng/mL)."""
    rate = MAINTENANCE * FIXED["g"] * x["mu_u"] / x["g_u"] - x["m_u"]
    return {"TVDT": np.log(2) / rate, "C_T": rate / x["k2"]}
