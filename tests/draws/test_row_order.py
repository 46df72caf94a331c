"""Walkers, nested runs and warm-up, found from the order of the rows; and outputs, which follow that order."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import qmc

import apportion as ap
from apportion.study.intake import given_outputs


def chains(seed, shape=(4, 1_000, 3), memory=0.9, start=None):
    """Autoregressions of standard normals, which are stationary unless they have a `start`."""
    rng = np.random.default_rng(seed)
    first = rng.normal(size=(shape[0], 1, shape[2])) if start is None else np.full((shape[0], 1, shape[2]), start)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=shape), axis=1, zi=memory * first)[0]


def held(values, moves):
    """Each row repeats the last one for which `moves` is true."""
    return np.take_along_axis(values, np.maximum.accumulate(moves * np.arange(moves.shape[1]), axis=1)[..., None], 1)


@pytest.mark.parametrize(("walkers", "memory"), [(2, 0.8), (4, 0.3), (16, 0.95), (100, 0.9)])
def test_interleaved_walkers_are_worth_what_their_chains_are(walkers, memory):
    cube = chains(0, (walkers, 4_000 // walkers, 3), memory)
    draws = ap.as_draws(cube.swapaxes(0, 1).reshape(-1, 3))
    assert np.array_equal(draws.values, cube.reshape(-1, 3))
    assert draws.diagnostics.ess < 1.5 * 4_000 * (1 - memory) / (1 + memory)


@pytest.mark.parametrize("size", [1, 2, 8])
def test_other_patterns_are_no_walkers(size):
    designs = [engine(size, rng=0).random(1_024) for engine in (qmc.Sobol, qmc.Halton, qmc.LatinHypercube)]
    series = [chains(0, (1, 1_000, size), memory)[0] for memory in (-0.9, -0.3, 0, 0.99)]
    for values in (*designs, *series, np.indices((10, 10, 10)).reshape(3, -1).T):
        assert ap.as_draws(values).source_rows is None


def test_a_nested_run_is_not_taken_for_a_chain():
    # The prior is uniform on a disc of radius 10, whose area shrinks by 1/400 at each step. The likelihood is normal.
    rng = np.random.default_rng(0)
    area = np.exp(-rng.exponential(size=4_000).cumsum() / 400)
    points = 10 * np.sqrt(area) * np.exp(2j * np.pi * rng.random(4_000))
    draws = ap.as_draws({"a": points.real, "b": points.imag, "logwt": -50 * area - np.arange(4_000) / 400})
    assert not draws.warm_up.notes
    assert draws.diagnostics.ess > 1_000
    assert np.average(draws.values**2, weights=draws.weights, axis=0) == pytest.approx([1, 1], abs=0.15)


TRANSIENTS = {
    "four chains": lambda: chains(0, start=10),
    "one chain": lambda: chains(0, (1, 4_000, 3), start=10),
    "stacked with no label": lambda: chains(0, start=10).reshape(-1, 3),
    "far and slow": lambda: chains(0, (4, 3_000, 3), 0.95, start=1_000),
    "a starting point": lambda: np.vstack([[30, 30, 30], chains(0, (1, 1_000, 3), 0)[0]]),
}


@pytest.mark.parametrize("case", TRANSIENTS)
def test_a_transient_is_left_out(case):
    draws = ap.as_draws(TRANSIENTS[case]())
    assert 0 < draws.warm_up.rows.mean() < 0.1
    assert draws.values[~draws.warm_up.rows].std(axis=0) == pytest.approx([1, 1, 1], abs=0.12)
    assert "as warm-up" in draws.diagnostics.notes[0]


def test_a_start_off_a_ridge_near_zero_or_in_a_ball_is_a_transient():
    ridge = chains(0)
    ridge[..., 2] = ridge[..., 0] + 0.02 * chains(1, start=30)[..., 2]
    ball = chains(0, (32, 400, 3), start=0) * np.minimum(1e-3 * 1.3 ** np.arange(400), 1)[:, None]
    for cube in (ridge, np.exp(chains(0, start=-9)), ball):
        assert ap.as_draws(cube).warm_up.rows[:20].all()


@pytest.mark.parametrize("seed", range(10))
def test_stationary_chains_have_no_transient(seed):
    rng, plain = np.random.default_rng(seed), chains(seed)
    modes = 10 * held(rng.integers(0, 2, (4, 1_000, 1)), rng.random((4, 1_000)) < 0.02)
    sticky = held(plain, rng.random((4, 1_000)) < 0.05)
    funnel = plain * np.exp(1.5 * plain[..., :1])
    for cube in (plain, plain[0], plain + modes, sticky, funnel, np.exp(2 * plain), rng.standard_cauchy((4, 500, 8))):
        assert not ap.as_draws(cube).warm_up.notes


def test_a_long_stay_elsewhere_stops_the_analysis():
    values = chains(0, (1, 1_000, 3), 0)[0] + 9 * (np.arange(1_000) < 200)[:, None]
    with pytest.raises(ap.InputError, match=r"first 2\d\d draws are unlike the rest.*burn_in"):
        ap.prcc(values, outputs=values[:, 0])


def test_chains_that_each_keep_to_a_mode_are_refused():
    with pytest.raises(ap.InputError, match=r"worth only \d .* The chains disagree"):
        ap.fit(chains(0, memory=0) + np.array([0, 0, 6, 6])[:, None, None])


def total(x):
    return x["x1"] + x["x2"] * x["x3"]


def table():
    """Interleaved chains, with a transient."""
    frame = pd.DataFrame(
        chains(0, (4, 300, 3), 0.5, start=1e5).swapaxes(0, 1).reshape(-1, 3), columns=["x1", "x2", "x3"]
    )
    return frame.assign(chain=np.arange(1_200) % 4, draw=np.arange(1_200) // 4)


def assert_followed(inputs, outputs):
    joint = ap.joints.Fitted(ap.as_draws(inputs), "auto", 0)
    assert np.ravel(given_outputs(inputs, joint, outputs)) == pytest.approx(total(joint.frame(joint.data.rows)))
    assert np.abs(joint.data.rows).max() < 5


OUTPUTS = {
    "the table's column": lambda frame, draws: total(frame),
    "its array": lambda frame, draws: total(frame).to_numpy(),
    "its column, shuffled": lambda frame, draws: total(frame).sample(frac=1, random_state=0),
    "a mapping": lambda frame, draws: {"y": list(total(frame))},
    "at the draws": lambda frame, draws: total(draws.to_frame()),
    "their array": lambda frame, draws: total(draws.to_frame()).to_numpy(),
    "by source row": lambda frame, draws: total(frame).iloc[draws.source_rows],
    "with labels": lambda frame, draws: frame.assign(y=total)[["draw", "chain", "y"]].sort_values(
        "y", ignore_index=True
    ),
    "xarray": lambda frame, draws: total(frame.set_index(["draw", "chain"]).to_xarray()),
    "other draws": lambda frame, draws: ap.as_draws(frame.assign(y=total), select="y"),
}


@pytest.mark.parametrize("form", OUTPUTS)
@pytest.mark.parametrize("burn_in", [0, 3])
@pytest.mark.parametrize("shuffled", [False, True])
def test_outputs_follow_their_draws(form, burn_in, shuffled):
    frame = table().sample(frac=1, random_state=1) if shuffled else table()
    draws = ap.as_draws(frame, burn_in=burn_in)
    assert_followed(draws, OUTPUTS[form](frame, draws))


def test_outputs_follow_a_shuffled_extract():
    extract = table().set_index(["chain", "draw"]).to_xarray().stack(sample=("chain", "draw"))
    extract = extract.isel(sample=np.random.default_rng(0).permutation(1_200))
    for inputs in (extract, ap.as_draws(extract)):
        assert_followed(inputs, total(extract))
        assert_followed(inputs, total(extract).to_numpy())


@pytest.mark.parametrize("columns", [["y"], ["chain", "draw", "y"], ["x1", "y"]])
def test_outputs_may_have_a_file_of_their_own(tmp_path, columns):
    table().to_csv(tmp_path / "draws.csv", index=False)
    outputs = table().assign(y=total)[columns]
    (outputs.sort_values("y") if "draw" in columns else outputs).to_csv(tmp_path / "outputs.csv", index=False)
    assert_followed(ap.read_draws(tmp_path / "draws.csv", burn_in=2), tmp_path / "outputs.csv")


def test_outputs_whose_order_nothing_shows_are_refused():
    draws, noise = ap.as_draws(table()), np.random.default_rng(5).normal(size=1_200)
    with pytest.raises(ap.InputError, match="which order `outputs` has"):
        ap.prcc(draws, outputs=noise)
    with pytest.raises(ap.InputError, match="1,199 rows, and there are 1,200 draws"):
        ap.prcc(draws, outputs=noise[1:])
    with pytest.raises(ap.InputError, match="no row for 4 of the draws"):
        ap.prcc(draws, outputs=table().assign(y=noise, draw=lambda x: x.draw + 1)[["chain", "draw", "y"]])
    assert len(ap.prcc(draws, outputs=pd.Series(noise, index=draws.source_rows)).to_frame())
