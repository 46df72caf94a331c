from pathlib import Path

import numpy as np
import pytest
from scipy import special

import apportion as ap
from apportion.examples.wuhan_sir import calibrate
from apportion.examples.wuhan_sir.analysis import main
from apportion.examples.wuhan_sir.model import daily_cases, model

pytestmark = pytest.mark.slow
NAMES = ["beta", "rho", "gamma", "I0"]
KEYS = ["output", "measure", "input"]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    main(folder := tmp_path_factory.mktemp("wuhan"))
    return folder


@pytest.fixture(scope="module")
def corrected():
    daily = model.replace(outputs={"cases": ap.ode.series(daily_cases, calibrate.CASES.index)}, span=(0, 14))
    cases, prior = calibrate.CASES.to_numpy(), calibrate.PRIORS["dispersion"]
    dispersions = np.geomspace(0.1, 40, 24)  # steps of 0.26 in ln k, whose posterior sd is about 0.35

    def log_density(x):
        """The posterior of the four parameters: the negative binomial's dispersion k is integrated out."""
        mean = daily(x).to_numpy().clip(1e-300)
        by_dispersion = [
            prior.logpdf(k)
            + np.log(k)
            + (special.gammaln(cases + k) - special.gammaln(k) + k * np.log(k)).sum()
            - np.log(mean + k) @ (cases + k)
            for k in dispersions
        ]
        priors = sum(calibrate.PRIORS[name].logpdf(x[name]) for name in NAMES)
        return priors + np.log(mean) @ cases + special.logsumexp(by_dispersion, axis=0)

    draws = ap.read_draws(Path(calibrate.__file__).with_name("draws.csv"), select=NAMES)
    return ap.shapley(draws, model, log_density=log_density, rng=1).to_frame().set_index(KEYS)


@pytest.mark.parametrize("folder", [".", "autoregressive"])
def test_rho_drives_the_total_and_beta_the_forecast(out, folder):
    assert all((out / folder / name).exists() for name in ("indices.csv", "indices.png", "report.html"))
    result = ap.load(out / folder)
    assert result.to_frame().status.eq("ok").all() and not result.failed_runs
    assert list(result.influential("total_infected")) == ["rho", "beta", "I0"]
    indices = result.to_xarray()["estimate"]
    assert (
        indices.loc["total_infected", "I0", "total_independent"] < 0.001
    )  # a few seed cases do not set the final size
    assert result.influential("forecast[t=21]")[0] == "beta"


@pytest.mark.parametrize("folder", [".", "autoregressive"])
def test_the_shapley_effects_are_precise(out, folder):
    table = ap.load(out / folder).to_frame().query("measure == 'shapley'")
    assert (table.high - table.low).max() < 0.1


def test_swapping_inflates_the_ranges_and_the_network_keeps_them(out):
    table = ap.load(out / "swapping").to_frame().query("measure == 'width_ratio'").set_index("scenario")
    assert table.loc[["independent", "beta swapped"], "low"].min() > 1.3
    assert table.loc["autoregressive", "estimate"].tolist() == pytest.approx([1, 1], abs=0.1)


@pytest.mark.parametrize("folder", [".", "autoregressive"])
def test_the_samplers_agree_with_the_log_density(out, corrected, folder):
    learned = ap.load(out / folder).to_frame().set_index(KEYS).loc[corrected.index]
    assert len(corrected) == 24 and corrected.status.eq("ok").all()
    assert (corrected.high - corrected.low).max() < 0.15  # or agreeing would mean little
    assert ((learned.low <= corrected.high + 1e-4) & (corrected.low <= learned.high + 1e-4)).all()
