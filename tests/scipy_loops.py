"""The four examples written afresh for SciPy, one run at a time: the truth in tests, and the baseline in benchmarks."""

from importlib.resources import files
from math import exp, log

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import apportion as ap


def wuhan_sir(p, method, rtol):
    beta, removal = p["beta"], p["rho"] + p["gamma"]

    def rhs(t, y):
        s, i = y.tolist()
        return -beta * s * i, (beta * s - removal) * i

    y = solve_ivp(rhs, (0, 365), [6e6, p["I0"]], method, t_eval=[21, 365], rtol=rtol, atol=rtol).y
    return [6e6 - y[0, 1], p["rho"] * y[1, 0]]


def car_t(p, method, rtol):
    names = "beta eta r_min p1 p2 p3 A xi eps lambda theta alpha mu delta gamma"
    beta, eta, r_min, p1, p2, p3, half, xi, eps, lam, theta, alpha, mu, delta, gamma = map(p.get, names.split())

    def rhs(t, y):
        d, e, m, x, log_size = y.tolist()
        size = exp(min(log_size, 700))
        kappa = r_min + p1 / (1 + (p2 * t) ** p3)
        return (
            -(beta + eta) * d,
            eta * d + kappa * size / (half + size) * e - (xi + eps + lam) * e + theta * size * m - alpha * size * e,
            eps * e - theta * size * m - mu * m,
            lam * e - delta * x,
            0.176 * (1 - 5e-4 * size) - gamma * (d + e) / (0.305 * size + 1e-6 + d + e),
        )

    def turning(t, y):
        return sum(rhs(t, y)[:2])

    turning.direction = -1
    start = np.array([p["dose"], 0, 0, 0, log(p["T0"])])
    run = solve_ivp(rhs, (0, 22), start, method, events=turning, rtol=rtol, atol=rtol / 1e6)
    tops = np.vstack([run.y_events[0].reshape(-1, 5), run.y.T[[0, -1]]])
    return [tops[:, :2].sum(axis=1).max(), run.y[3, -1] / run.y[:4, -1].sum()]


def deb_tgi(p, method, rtol):
    nu, g, v_inf, omega = 1.2242, 12.2, 22.6, 0.75
    m = nu / (g * v_inf ** (1 / 3))
    names = "m_u mu_u g_u dV_max IC50 k1 k2 R_b IVu50"
    m_u, mu_u, g_u, cap, ic50, k1, k2, r_b, ivu50 = map(p.get, names.split())

    def energy(v, e, u1):
        k = mu_u * u1 / (v + mu_u * u1)
        net = (1 - k) * nu * e * abs(v) ** (2 / 3) - g * m * v
        return k, net, net / ((1 - k) * (e + omega * g))

    def rhs(t, y):
        q1, q2, v, e, u1, u2, u3, u4 = y.tolist()
        c, (k, net, s), surface = q1 / 813.1, energy(v, e, u1), abs(v) ** (2 / 3)
        if net >= 0:
            dv, growth = net / (g + (1 - k) * e), g * k * e * (nu * surface + m * v) / (g_u * (g + (1 - k) * e))
        elif s >= -cap:
            dv, growth = s, m * g * mu_u * u1 / g_u
        else:
            dv, growth = -cap, k / g_u * (e * nu * surface + cap * (e + omega * g))
        rho = ic50 / (ic50 + c) / (1 + r_b) / (1 + u1 / ivu50)
        return (
            2.011 * q2 - (20.832 + 0.144) * q1,
            0.144 * q1 - 2.011 * q2,
            dv,
            nu * abs(v) ** (-1 / 3) * (rho * abs(v_inf / (v + u1)) ** (2 / 3) - e),
            growth - m_u * u1 - k2 * c * u1,
            k2 * c * u1 - k1 * u2,
            k1 * (u2 - u3),
            k1 * (u3 - u4),
        )

    def capped(t, y):
        return energy(*y[2:5].tolist())[2] + cap

    capped.terminal = True
    y = np.array([0, 0, p["W0"] / (1 + 0.184 * 1.3), 1.3, p["Vu10"], 0, 0, 0])
    for span in [(0, 8), (8, 12), (12, 16), (16, 60)]:
        run = solve_ivp(rhs, span, y, method, events=capped, rtol=rtol, atol=rtol / 1e3)
        if run.status == 1:
            return [run.t_events[0][0]]
        y = run.y[:, -1] + p["dose"] * np.eye(8)[0]
    return [60]


# Lung, heart, brain, muscle, adipose, skin, spleen, pancreas, stomach, gut, liver, bone, kidney, rest, arteries, veins.
_MASS = np.array([0.76, 0.47, 2, 40, 21.42, 3.71, 0.26, 0.14, 0.21, 1.44, 2.57, 14.29, 0.44, 3.86, 2.81, 5.62]) / 100
_DENSITY = (
    np.array([1051, 1030, 1036, 1041, 916, 1116, 1054, 1045, 1050, 1043, 1040, 1990, 1050, 1040, 1040, 1040]) / 1e3
)
_FLOW = np.array([100, 4, 12, 17, 5, 5, 3, 1, 1, 14, 25.5, 5, 19, 7.5, 100, 100]) / 100
_KB = np.exp([0.8334, 1.1205, 0, 0, 0, -0.5238, 0.3224, 0.3224, 0.3224, 1.2026, 1.7604, 0, 1.3171, 0, 0, 0])
HOURS = [1 / 6, 0.5, 1, 2, 4, 8, 12, 24, 36, 48]


def pbpk(p, method, rtol):
    """As one matrix, with its Jacobian given: the quickest way to write it for SciPy."""
    kb = _KB.copy()
    kb[[2, 3, 4, 11, 13]] = [p[f"Kb_{organ}"] for organ in ("brain", "muscle", "adipose", "bone", "rest")]
    flows = np.diag(np.append(-_FLOW, 0))
    flows[1:14, 14], flows[10, 14], flows[10, 6:10] = _FLOW[1:14], 0.065, _FLOW[6:10]
    draining = [1, 2, 3, 4, 5, 10, 11, 12, 13]
    flows[15, draining], flows[0, 15], flows[14, 0] = _FLOW[draining], 1, 1
    flows *= 11.22 * p["W"] ** 0.81
    flows[10, 10] -= 0.028 / 0.61 * p["CLint"]
    flows[16, 15] = 1000 / 0.61
    matrix = flows / np.append(p["W"] * _MASS / _DENSITY * kb, 1)
    options = {"rtol": rtol, "atol": rtol / 1e3} | (
        {} if method in ("RK45", "DOP853") else {"jac": lambda t, y: matrix}
    )
    infusion = 300 * np.eye(17)[15]
    start = solve_ivp(lambda t, y: matrix @ y + infusion, (0, 1 / 6), np.zeros(17), method, **options).y[:, -1]
    y = solve_ivp(lambda t, y: matrix @ y, (1 / 6, 48), start, method, t_eval=HOURS, **options).y
    return [*matrix[16] @ y, y[16, -1]]


def solved(example, rows, method="LSODA", rtol=1e-11):
    return np.array([globals()[example](row, method, rtol) for row in rows.to_dict("records")])


def case(example, count):
    """The example's own model, and rows like those that its analysis runs."""
    from importlib import import_module

    module, rng = import_module(f"apportion.examples.{example}.model"), np.random.default_rng(0)
    if example in ("wuhan_sir", "car_t"):
        draws = ap.read_draws(*files(f"apportion.examples.{example}").glob("draws.*")).to_frame()
        return module.model, draws.sample(count, replace=True, random_state=0).reset_index(drop=True)
    if example == "pbpk":
        model, centre = (
            module.model,
            dict(zip(module.model.system.parameters, [82, 1390, 4.9, 1.75, 10.3, 1, 1.8], strict=True)),
        )
    else:
        model, centre = module.mouse, module.PACLITAXEL | {"R_b": 0.02, "IVu50": 10, "dose": 3e7}
    rows = pd.DataFrame(
        list(centre.values()) * np.exp(0.1 * rng.standard_normal((count, len(centre)))), columns=list(centre)
    )
    return model, rows if example == "pbpk" else rows.assign(dose=3e7 * (np.arange(count) % 2))
