"""An SIR model of COVID-19 in Wuhan, in days from 21 January 2020, after Roda and others (2020) and Wang (2026).

The equations and the population agree with those papers' prose, but were not checked against their own statement.

    beta    transmission rate, per infectious person and day
    rho     rate at which the infectious are confirmed, and so removed
    gamma   rate at which they recover unconfirmed
    I0      the number infectious on day 0
"""

from typing import Any

import apportion as ap

POPULATION = 6e6
FORECAST_DAY = 21  # 11 February, a week after the last count


def sir(t: Any, y: Any, p: Any) -> dict[str, Any]:
    infections = p.beta * y.S * y.I
    return {"S": -infections, "I": infections - (p.rho + p.gamma) * y.I}


def daily_cases(t: Any, y: Any, p: Any) -> Any:
    """The expected number of new confirmed cases a day."""
    return p.rho * y.I


model = ap.ode(
    sir,
    initial={"S": POPULATION, "I": "I0"},
    parameters=["beta", "rho", "gamma", "I0"],
    span=(0, 365),
    outputs={
        "total_infected": ap.ode.final(lambda t, y, p: POPULATION - y.S),
        "forecast": ap.ode.series(daily_cases, FORECAST_DAY),
    },
)
