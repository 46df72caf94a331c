"""CAR-T cells and a tumour, in billions of cells and days, after Paixão and others (2022) and Wang (2026).

The equations agree with those papers' prose, but were not checked against their own statement. Infused cells (C_D)
engraft as effectors (C_T), which expand and become memory (C_M) or exhausted (C_E) cells. T is the tumour.

    T0, dose            the tumour and the infused cells on day 0
    beta, eta           loss and engraftment of infused cells
    r_min, p1, p2, p3   expansion: its baseline, its early excess, one over how long that lasts, and how sharply it ends
    A                   the tumour at which expansion is half its most
    xi, mu, delta       death of effector, memory and exhausted cells
    eps, lambda         effectors becoming memory and exhausted cells
    theta, alpha        the tumour recalling memory cells, and suppressing effectors
    gamma               killing of the tumour
"""

from typing import Any

import jax.numpy as jnp

import apportion as ap

KAPPA = ["r_min", "p1", "p2", "p3"]
PARAMETERS = ["T0", "dose", "beta", "eta", *KAPPA, "A", "xi", "eps", "lambda", "theta", "alpha", "mu", "delta", "gamma"]
LAST_DAY = 22


def kinetics(t: Any, y: Any, p: Any) -> dict[str, Any]:
    T, C_F = tumour(t, y, p), functional(t, y, p)
    kappa = p.r_min + p.p1 / (1 + (p.p2 * t) ** p.p3)
    growth = kappa * T / (p.A + T) - (p.xi + p.eps + p["lambda"]) - p.alpha * T
    recall = p.theta * T * y.C_M
    return {
        "C_D": -(p.beta + p.eta) * y.C_D,
        "C_T": p.eta * y.C_D + growth * y.C_T + recall,
        "C_M": p.eps * y.C_T - recall - p.mu * y.C_M,
        "C_E": p["lambda"] * y.C_T - p.delta * y.C_E,
        "log_T": p.r * (1 - p.b * T) - p.gamma * C_F / (p.vartheta * T + p.a + C_F),
    }


def tumour(t: Any, y: Any, p: Any) -> Any:
    return jnp.exp(y.log_T)


def functional(t: Any, y: Any, p: Any) -> Any:
    return y.C_D + y.C_T


def total(t: Any, y: Any, p: Any) -> Any:
    """What a blood count sees."""
    return y.C_D + y.C_T + y.C_M + y.C_E


model = ap.ode(
    kinetics,
    initial={"C_D": "dose", "C_T": 0, "C_M": 0, "C_E": 0, "log_T": lambda p: jnp.log(p.T0)},
    parameters=PARAMETERS,
    fixed={"r": 0.176, "b": 5e-4, "a": 1e-6, "vartheta": 0.305},
    span=(0, LAST_DAY),
    outputs={
        "peak_functional": ap.ode.peak(functional),
        "exhausted_fraction": ap.ode.final(lambda t, y, p: y.C_E / total(t, y, p)),
    },
)
