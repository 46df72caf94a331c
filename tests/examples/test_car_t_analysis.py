import pytest

import apportion as ap
from apportion.examples.car_t.analysis import main, shares
from apportion.examples.car_t.model import KAPPA

pytestmark = pytest.mark.slow
FOLDERS = [".", "kappa"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    main(out := tmp_path_factory.mktemp("car-t"))
    return {folder: ap.load(out / folder) for folder in FOLDERS}


@pytest.mark.parametrize("output", ["exhausted_fraction", "peak_functional"])
def test_nothing_is_withheld(results, output):
    for result in results.values():
        assert result.to_frame().set_index("output").status[output].eq("ok").all() and not result.failed_runs


@pytest.mark.parametrize("folder", FOLDERS)
def test_delta_and_eps_drive_exhaustion(results, folder):
    leading = shares(results[folder])["exhausted_fraction"].nlargest(2)
    assert leading.to_dict() == pytest.approx({"delta": 0.55, "eps": 0.3}, abs=0.06)


def test_kappa_matters_little_to_exhaustion(results):
    assert shares(results["."]).loc[KAPPA, "exhausted_fraction"].sum(skipna=False) < 0.1
    assert shares(results["kappa"]).loc["kappa", "exhausted_fraction"] < 0.1


def test_the_peak_from_these_draws_is_that_from_eight_times_as_many(results):
    from_32_000 = {"p3": 0.35, "p1": 0.11, "xi": 0.11, "lambda": 0.11, "delta": 0.09, "eps": 0.08}
    assert shares(results["."])["peak_functional"][list(from_32_000)].to_dict() == pytest.approx(from_32_000, abs=0.05)
