"""Columns and rows mean what the programs that wrote them meant."""

import numpy as np
import pandas as pd
import pytest

from apportion import InputError, as_draws, read_draws


def normal(rows=200, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 2)), columns=["a", "b"])


@pytest.fixture(params=["frame", "file"])
def read(request, tmp_path):
    def from_file(frame, **options):
        frame.to_csv(tmp_path / "draws.csv", index=False)
        return read_draws(tmp_path / "draws.csv", **options)

    return as_draws if request.param == "frame" else from_file


OWN_COLUMNS = {
    "brms": "lprior lp__ prior_b prior_sigma",
    "ArviZ": "lp energy energy_error diverging step_size_bar perf_counter_diff reached_max_treedepth",
    "cobaya": "minuslogpost minuslogprior minuslogprior__0 chi2 chi2__planck.lowl",
    "BEAST 1": "joint prior likelihood CP1.treeLikelihood coalescent",
    "BEAST 2": "posterior likelihood prior treeLikelihood.t:dna YuleModel",
    "MrBayes": "LnL LnPr",
    "Turing": "logjoint loglikelihood logprior nom_step_size max_hamiltonian_energy_error",
    "BayesianTools": "LP LL LPr",
    "others": "log_prob lnlike neg_log_likelihood chi_squared",
}


@pytest.mark.parametrize("tool", OWN_COLUMNS)
def test_a_samplers_own_columns_are_no_inputs(tool):
    frame = normal()
    assert as_draws(frame.assign(**dict.fromkeys(OWN_COLUMNS[tool].split(), frame.a**2))).names == ("a", "b")


def test_only_the_posterior_of_an_arviz_table_is_read(read):
    groups = [("posterior", "a"), ("sample_stats", "lp"), ("log_likelihood", "y[0]", "Choate"), ("prior", "a")]
    assert read(pd.DataFrame({name: normal().a for name in map(str, groups)})).names == ("('posterior', 'a')",)


@pytest.mark.parametrize("name", ["energy", "likelihood", "logP", "logWT", "state", "step", "stage", "warmup", "LL"])
def test_parameters_with_such_names_are_kept(read, name):
    values = np.random.default_rng(1).integers(1, 6, 200)
    assert read(normal().assign(**{name: values})).names == ("a", "b", name)


@pytest.mark.parametrize("name", ["state", "Sample", "Gen", "draws", "PSA run", "Sim #", "Iteration No."])
@pytest.mark.parametrize("select", [None, "a,b"])
def test_a_counter_is_no_input_and_restores_the_order(read, name, select):
    frame = normal().assign(**{name: 500 * np.arange(200)})
    assert read(frame.sort_values("a"), select=select).to_frame().equals(normal())


@pytest.mark.parametrize("select", [None, "a,b"])
@pytest.mark.parametrize(
    "columns",
    [
        lambda w: {"weight": w, "minuslogpost": 1.5},
        lambda w: {"w": w / w.sum()},
        lambda w: {"importance_weight": w},
        lambda w: {"log_weight": np.log(w) + 150},
        lambda w: {"logwt": np.log(w) - 900, "logz": 1.5},
    ],
)
def test_weights_are_used_where_the_table_says_so(read, columns, select):
    weights = np.random.default_rng(1).exponential(size=200)
    draws = read(normal().assign(**columns(weights)), select=select)
    assert draws.names == ("a", "b")
    assert draws.weights / draws.weights.sum() == pytest.approx(weights / weights.sum())


@pytest.mark.parametrize(("name", "ratio"), [("lw", np.e), ("log10_ratio", 10), ("my ln p", np.e), ("slog", 1.5)])
def test_named_weights_are_logarithms_if_their_name_says_so(name, ratio):
    weights = as_draws({"a": [1, 2], name: [2, 3]}, weights=name).weights
    assert weights[1] / weights[0] == pytest.approx(ratio)


def test_a_column_that_could_be_weights_is_not_left_out_unasked(read):
    frame = normal().assign(weight=70 + 10 * normal(seed=1).a)
    assert read(frame).names == ("a", "b", "weight")
    assert read(frame, select="a", weights=False).weights is None
    assert read(frame.assign(weight=frame.a), select="a").weights is None
    for table, select in [(frame, "a,b"), (frame.assign(weight=np.exp(2 * frame.a)), None)]:
        with pytest.raises(InputError, match=r"weights or an input.*weights=False"):
            read(table, select=select)


@pytest.mark.parametrize("select", [None, "a,b"])
@pytest.mark.parametrize(
    "marks",
    [
        {"warmup": [1] * 30 + [0] * 70, "draw": [*range(30), *range(70)]},
        {"is_adapt": [True] * 30 + [False] * 70},
        {"phase": ["burn-in"] * 30 + ["sampling"] * 70},
        {"draw": range(-30, 70)},
    ],
)
def test_marked_warm_up_is_dropped(read, marks, select):
    frame = normal().assign(chain=np.repeat([1, 2], 100), **{name: np.tile(own, 2) for name, own in marks.items()})
    draws = read(frame, select=select)
    assert draws.source_rows.tolist() == [*range(30, 100), *range(130, 200)]
    assert draws.values == pytest.approx(normal().to_numpy()[draws.source_rows])


def test_a_flag_that_comes_and_goes_is_an_input(read):
    assert read(normal().assign(burn_in=normal(seed=1).a > 0)).names == ("a", "b", "burn_in")


def test_only_the_last_temperature_is_the_posterior(read):
    frame = normal().assign(IndexT=np.arange(200) % 3, **{f"LnPseudoPrior({k})": 0.5 for k in range(3)})
    assert read(frame).values == pytest.approx(normal().to_numpy()[2::3])
    with pytest.raises(InputError, match="only rows that were tempered"):
        read(frame[frame.IndexT < 2])


@pytest.mark.parametrize("select", [None, "a"])
@pytest.mark.parametrize("labels", [["Mean", "St. dev.", "2.5%", "Upper 95% CI"], None])
@pytest.mark.parametrize("above", [False, True])
def test_summary_rows_are_no_draws(read, labels, select, above):
    frame = normal()
    summaries = pd.DataFrame([frame.mean(), frame.std(), frame.quantile(0.025), frame.quantile(0.975)])
    if labels:
        frame.insert(0, "Simulation", range(1, 201))
        summaries.insert(0, "Simulation", labels)
    draws = read(
        pd.concat([summaries, frame] if above else [frame, summaries], ignore_index=True).round(5), select=select
    )
    assert draws.values[:, 0] == pytest.approx(normal().a.round(5))
    assert draws.source_rows[0] == 4 * above


@pytest.mark.parametrize("decimals", [0, 2, 12])
def test_no_draw_is_taken_for_a_summary(decimals):
    rng = np.random.default_rng(0)
    for width in (1, 3, 8) * 3:
        noise = rng.normal(size=(40, width))
        for values in (
            noise,
            noise[rng.integers(0, 6, 40)],
            np.exp(2 * noise),
            noise.cumsum(axis=0),
            noise[:, :1] + 0.01 * noise,
        ):
            assert len(as_draws(values.round(decimals))) == 40


@pytest.mark.parametrize("labels", [["min", "max"] * 100, [f"P{row}" for row in range(200)]])
def test_categories_and_names_are_no_summaries(read, labels):
    assert len(read(normal().assign(case=labels)[["case", "a", "b"]], select="a,b")) == 200


@pytest.mark.parametrize("key", ["sample", "patient", ".draw"])
@pytest.mark.parametrize("order", [["k", "site"], ["site", "k"]])
def test_a_long_table_is_known_by_its_shape(read, key, order):
    frame = normal(300).assign(
        k=np.arange(300) // 3 + 1, site=["n", "s", "w"] * 100, mu=np.repeat(normal(100).b, 3).array
    )
    draws = read(frame.sort_values(order).rename(columns={"k": key}), select="a,mu")
    assert draws.names == ("mu", "a[n]", "a[s]", "a[w]")
    assert draws.values[:, 1:].ravel() == pytest.approx(frame.a)


def test_a_categorical_input_or_a_grid_is_not_long(read):
    arms = np.random.default_rng(1).choice(["x", "y"], 200)
    assert len(read(normal().assign(sample=range(200), arm=arms))) == 200
    assert len(read(normal().assign(age=np.arange(200) // 4, dose=[1, 2, 5, 10] * 50))) == 200


def test_a_misspelt_index_does_not_hide_the_long_form(read):
    frame = normal(300).assign(sample=np.arange(300) // 3, site=["N", *["s", "w", "n"] * 100][:300])
    with pytest.raises(InputError, match=r"`a\[N\]` is missing"):
        read(frame)
