"""The four examples' equations against their check values, and against SciPy at tight tolerances."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy_loops import case, solved

import apportion as ap
from apportion.examples.car_t import model as car_t
from apportion.examples.car_t.calibrate import CENTRES
from apportion.examples.deb_tgi import model as deb_tgi
from apportion.examples.pbpk import model as pbpk
from apportion.examples.wuhan_sir import model as wuhan_sir

ode = ap.ode
PERSON = {
    "W": 80,
    "CLint": 1390,
    "Kb_brain": 4.9,
    "Kb_muscle": 1.75,
    "Kb_adipose": 10.3,
    "Kb_bone": 1.04,
    "Kb_rest": 1.8,
}


def run(model, values, **changes):
    return (model.replace(**changes) if changes else model)(pd.DataFrame([values])).iloc[0]


@pytest.mark.slow
@pytest.mark.parametrize("example", ["wuhan_sir", "car_t", "deb_tgi", "pbpk"])
def test_solutions_agree_with_scipy(example):
    model, rows = case(example, 24)
    truth = solved(example, rows)
    assert_allclose(model(rows), truth, rtol=1e-4)
    assert_allclose(model.replace(rtol=1e-10)(rows), truth, rtol=1e-7)


def test_wuhan_check_values():
    outputs = {"cases": ode.series(wuhan_sir.daily_cases, [0, 1, 2, 13, 14]), "top": ode.peak("I")}
    outputs |= {"day": ode.time_of_peak("I"), **wuhan_sir.model.system.outputs}
    y = run(wuhan_sir.model, {"beta": 9.906e-8, "rho": 0.24, "gamma": 0.1, "I0": 245}, outputs=outputs)
    assert y[:5].round().tolist() == [59, 76, 98, 1597, 2056]
    assert (y["total_infected"], y["top"]) == (approx(4.27e6, abs=5e3), approx(651_000, abs=500))
    assert y["day"] == approx(37.5, abs=0.05)


def test_car_t_check_values():
    outputs = {"total": ode.series(car_t.total, [8, 11, 14, 22]), "day": ode.time_of_peak(car_t.functional)}
    y = run(car_t.model, CENTRES, outputs=outputs | car_t.model.system.outputs)
    rounded = [round(value, digits) for value, digits in zip(y, [2, 1, 1, 2, 2, 1, 3], strict=True)]
    assert rounded == [23.63, 1220.6, 183.1, 28.04, 10.59, 1175.4, 0.142]


def test_deb_tgi_closed_forms():
    assert approx((0.035491, 0.432995), abs=5e-7) == (deb_tgi.MAINTENANCE, 12.2 * deb_tgi.MAINTENANCE)
    metrics = deb_tgi.growth_metrics(pd.DataFrame([deb_tgi.PACLITAXEL]))
    assert (metrics["TVDT"][0], metrics["C_T"][0]) == (approx(1.4751, abs=5e-5), approx(719.6, abs=0.05))


def test_deb_tgi_check_values():
    mice = pd.DataFrame([deb_tgi.PACLITAXEL] * 2).assign(dose=[0, deb_tgi.DOSE])
    assert_allclose(deb_tgi.mouse(mice)["T_dVmax"], [10.003, 8.841], atol=1e-3)
    assert deb_tgi.delta_t(mice[["k2"]])["DeltaT"][0] == approx(1.161, abs=1e-3)
    assert deb_tgi.mouse(mice.assign(mu_u=0.5, IC50=1e9))["T_dVmax"].tolist() == [deb_tgi.LAST_DAY] * 2


def test_deb_tgi_weights():
    days = [8, 17, 27]
    outputs = {"tumour": ode.series(deb_tgi.tumour_weight, days), "body": ode.series(deb_tgi.body_weight, days)}
    mice = pd.DataFrame([deb_tgi.PACLITAXEL] * 2).assign(dose=[0, deb_tgi.DOSE])
    control, treated = deb_tgi.mouse.replace(outputs=outputs)(mice).to_numpy().reshape(2, 2, 3)
    assert_allclose([*control[0, :2], *treated[0]], [0.2498, 4.2267, 0.2498, 0.7494, 3.9041], atol=1e-4)
    assert_allclose([*control[1, :2], *treated[1]], [22.189, 20.225, 22.189, 18.322, 18.049], atol=1e-3)


def test_pbpk_check_values():
    y = run(pbpk.model, PERSON)
    plasma = y[[f"plasma[t={hour:.10g}]" for hour in (1 / 6, 1, 4, 24, 48)]]
    assert_allclose(plasma, [2229.05, 345.230, 101.520, 12.0583, 2.62235], rtol=1e-5)
    assert pbpk.auc(PERSON) == approx(2108.074, abs=5e-4)


@pytest.mark.slow
def test_pbpk_area_to_infinity_is_the_closed_form_whatever_the_partition():
    model, rows = case("pbpk", 8)
    whole = model.replace(span=(0, 2_000), outputs={"auc": ode.integral(pbpk.plasma)})
    assert_allclose(whole(rows)["auc"], pbpk.auc(rows), rtol=1e-5)


def test_pbpk_population_percentiles():
    rng = np.random.default_rng(0)
    typical, omega = np.exp(rng.normal([7.2349, -1.0361], [0.0813, 0.1782], (1_000, 2))).T[:, :, None]
    z, size = rng.standard_normal((2, 1_000, 2_000))
    auc = pbpk.auc({"W": 82 * np.exp(0.15 * size), "CLint": typical * np.exp(omega * z)})
    found = np.percentile(np.percentile(auc, [5, 50, 95], axis=1), [50, 2.5, 97.5], axis=1)
    assert_allclose(found, [[1510, 2090, 3120], [1330, 1910, 2650], [1670, 2310, 4000]], rtol=0.03)
    assert auc.mean(axis=1).var() / auc.var() == approx(0.05, abs=0.012)
