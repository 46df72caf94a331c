"""A fit's own variables go into the model, and the outputs' coordinates come out in every form of the result."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import apportion as ap

COUNTIES, DATES = ["COOK", "St. Louis, MO", "007"], pd.date_range("2020-02-27", periods=5)
DAYS = xr.DataArray(np.arange(5.0), {"date": DATES})
SCENARIOS = xr.DataArray([1.0, 3], {"scenario": ["open", "closed"]})


def forecast(fit):
    return fit["z"].sel(county="COOK", drop=True) * DAYS * SCENARIOS + fit["mu"]


@pytest.fixture(scope="module")
def fit():
    rng, draws = np.random.default_rng(0), ("chain", "draw")
    posterior = xr.Dataset(
        {
            "mu": (draws, rng.normal(size=(2, 500))),
            "z": ((*draws, "county"), rng.normal(size=(2, 500, 3))),
            "k": (draws, rng.integers(3, size=(2, 500))),
        },
        {"chain": [0, 1], "draw": range(500), "county": COUNTIES},
    )
    groups = {
        "posterior": posterior.assign(level=posterior["mu"] + posterior["z"]),
        "posterior_predictive": forecast(posterior).to_dataset(name="cases").isel(draw=slice(None, None, -1)),
        "prior_predictive": xr.Dataset({"cases": (draws, rng.normal(size=(2, 500)))}),
    }
    return xr.DataTree.from_dict(groups)


@pytest.fixture(scope="module")
def result(fit):
    model = ap.Model(lambda x: {"cases": forecast(x)}, takes="dataset")
    return ap.shapley(fit, model, select="mu,z", groups=["z"], budget=600, rng=0)


def assert_shares(result):
    found = result.to_xarray(variable="cases").sel(input="mu", measure="first_full")
    truth = 1 / (1 + (DAYS * SCENARIOS) ** 2)
    assert found["date"].to_index().equals(DATES) and set(found.dims) == {"date", "scenario"}
    assert (abs(found["estimate"] - truth) <= found["high"] - found["low"] + 0.01).all()
    assert (found["high"] - found["low"]).max() < 0.2


def test_the_model_gets_the_draws_own_variables(fit):
    seen = []
    ap.prcc(fit, ap.Model(lambda x: seen.append(x) or x["z"].isel(county=x["k"]), takes="dataset"), select="z,k")
    assert seen[0]["z"].dims == ("run", "county") and seen[0]["county"].to_numpy().tolist() == COUNTIES
    assert seen[0]["k"].dtype.kind == "i" and set(seen[0]) == {"z", "k"}


def test_a_table_gives_arrays_by_its_names():
    rng, seen = np.random.default_rng(0), []
    columns = {name: rng.normal(size=200) for name in ("b[2,1]", "b[1,1]", "b[10,1]", "s")}
    draws = pd.DataFrame(columns).assign(n=rng.integers(5, size=200))
    ap.prcc(draws, ap.Model(lambda x: seen.append(x) or x["s"], takes="dataset"))
    assert seen[0]["b"].shape[1:] == (3, 1) and seen[0]["n"].dtype.kind == "i"
    assert seen[0]["b"][0, :, 0].to_numpy().tolist() == draws.loc[0, ["b[1,1]", "b[2,1]", "b[10,1]"]].tolist()


def test_coordinates_survive_in_the_table_xarray_and_saved_files(result, tmp_path):
    assert_shares(result)
    table = result.to_frame()
    assert set(table["date"]) == set(DATES) and set(table["scenario"]) == {"open", "closed"}
    assert set(table["input"]) == {"mu", "z"}
    result.save(tmp_path)
    assert_shares(ap.load(tmp_path))
    assert pd.read_csv(tmp_path / "indices.csv")["date"].iloc[0] == "2020-02-27"


def test_a_series_is_drawn_by_its_name_along_its_dates(result):
    figure = result.plot("cases")
    spans = [np.array(axes.get_xlim()) - DATES[0].timestamp() / 86_400 for axes in figure.axes]
    assert sum(np.allclose(span, [-0.5, 4.5]) for span in spans) >= 2
    assert set(result.influential("cases")) == {"z", "mu"}


@pytest.mark.parametrize("given", ["cases", "posterior_predictive/cases", "array", "dataset"])
def test_outputs_from_any_group_follow_their_draws(fit, given):
    predicted = fit["posterior_predictive"].to_dataset()
    outputs = {"array": predicted["cases"], "dataset": predicted}.get(given, given)
    assert_shares(ap.shapley(fit, outputs=outputs, select=["mu", "z[COOK]"], rng=0))


def test_a_variable_of_the_posterior_keeps_its_labels_as_text(fit):
    table = ap.prcc(fit, outputs="level", select="mu").to_frame()
    assert table["county"].tolist() == COUNTIES


@pytest.mark.parametrize(
    "outputs",
    [["a"] * 100 + [1.0] * 100, np.ones((2, 3)), {"y": 1.0}, {}, np.r_[np.nan, np.ones(199)], [[1, 2], [1]] * 100],
)
def test_an_error_about_outputs_never_speaks_of_a_model(outputs):
    draws = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)))
    with pytest.raises(ap.InputError) as caught:
        ap.shapley(draws, outputs=outputs)
    assert "model" not in str(caught.value) and "takes=" not in str(caught.value)


def test_brackets_in_an_outputs_name_are_no_wildcard(fit):
    predicted = xr.Dataset({"y1": 2 * fit["posterior"]["mu"]})
    groups = xr.DataTree.from_dict({"posterior": fit["posterior"].to_dataset(), "posterior_predictive": predicted})
    with pytest.raises(ap.InputError, match=r"y\[1\]"):
        ap.prcc(groups, outputs="y[1]", select="mu")


def test_a_saved_study_gives_the_model_the_fits_own_dimensions(fit, tmp_path):
    posterior = fit["posterior"].to_dataset()[["z", "k"]]
    posterior["w"] = posterior["z"].isel(county=[0, 1]).rename(county="date").assign_coords(date=DATES[:2]) ** 3
    seen = []

    def model(x):
        seen.append(x)
        raise RuntimeError("One batch is enough.")

    study = ap.Study(posterior, budget=20, rng=0)
    study.save(tmp_path / "study.npz")
    for own in study, ap.Study.load(tmp_path / "study.npz"):
        with pytest.raises(ap.ModelError):
            own.run(ap.Model(model, takes="dataset"))
    xr.testing.assert_identical(seen[0], seen[-1])
    assert len(seen) >= 2 and seen[-1]["k"].dtype.kind == "i" and seen[-1]["date"].to_index().equals(DATES[:2])
