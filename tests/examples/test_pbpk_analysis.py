import pytest

import apportion as ap
from apportion.examples.pbpk.analysis import main

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    main(folder := tmp_path_factory.mktemp("pbpk"))
    return folder


def test_nothing_is_withheld(out):
    for folder in (".", "bands", "drivers"):
        result = ap.load(out / folder)
        assert result.to_frame().status.eq("ok").all() and not result.failed_runs
    assert (out / "bands" / "bands.png").exists()


def test_the_auc_has_the_percentiles_of_a_separate_simulation(out):
    result = ap.load(out)
    found = result.population.set_index("statistic").loc[["p5", "p50", "p95"], ["estimate", "low", "high"]]
    expected = [1510, 1330, 1670, 2090, 1910, 2310, 3120, 2650, 4000]
    assert found.to_numpy().ravel().tolist() == pytest.approx(expected, rel=0.03)
    assert result.to_frame().set_index("measure").estimate["share_uncertainty"] == pytest.approx(0.05, abs=0.01)


def test_typical_clearance_drives_the_median_and_omega_the_tail(out):
    shares = ap.load(out / "drivers").to_xarray()["estimate"].sel(measure="shapley").to_pandas()
    assert shares.loc["median_auc", "typical_CLint"] > 0.97
    assert shares.loc["p95_auc"].idxmax() == "omega"
    assert shares.loc[["median_auc", "p95_auc"]].filter(like="Kb").max(axis=None) < 0.01  # no Kb is in the formula


def test_independence_narrows_the_auc(out):
    # A heavier person has more liver flow, which lowers the AUC as clearance does.
    ratios = ap.load(out / "physiology").to_frame().query("measure == 'sd_ratio'").set_index("output")
    assert ratios.high["auc"] < 0.97
