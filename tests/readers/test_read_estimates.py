import numpy as np
import pandas as pd
import pytest
from reader_samples import BAYES, CORRELATIONS, ERRORS, MONOLIX, NAMES, VALUES, ext, matrix, monolix_matrix
from scipy.special import logit

import apportion as ap
from apportion.readers import read_inputs

FREE = ERRORS > 0
ROWS = 100_000


def omega_names(size):
    return [f"OMEGA({row},{column})" for row in range(1, size + 1) for column in range(1, row + 1)]


@pytest.fixture
def run(write):
    return write({"run.ext": ext(), "run.cov": matrix()})


@pytest.fixture
def block(write):
    def read(values, errors, **options):
        names, errors = ["THETA1", *omega_names(int(np.sqrt(2 * len(values))))], np.array([0.1, *errors])
        covariance = matrix(names=names, errors=errors, correlations=np.eye(len(names)))
        return ap.read_estimates(write({"b.ext": ext(names, [1, *values], errors), "b.cov": covariance}), **options)

    return read


@pytest.mark.parametrize("kind", ["cov", "cor", "coi"])
def test_each_matrix_gives_the_reported_uncertainty(write, kind):
    estimates = ap.read_estimates(write({"run.ext": ext(), f"run.{kind}": matrix(kind)}))
    assert list(estimates.names) == list(np.array(NAMES)[FREE])
    assert estimates.table["estimate"].tolist() == VALUES[FREE].tolist()
    assert estimates.table["se"].to_numpy() == pytest.approx(ERRORS[FREE], rel=1e-4)
    assert estimates.correlations.to_numpy() == pytest.approx(CORRELATIONS[np.ix_(FREE, FREE)], abs=1e-4)


def test_rows_have_the_reported_moments_and_positive_variances(run):
    """A normal `OMEGA(1,1)` would be negative in 3.6% of the rows."""
    rows = ap.read_estimates(run).sample(ROWS, rng=0)
    assert (rows["OMEGA(1,1)"] > 0).all()
    assert (np.abs(rows.mean() - VALUES[FREE]) < 4 * ERRORS[FREE] / ROWS**0.5).all()
    assert rows.std().to_numpy() == pytest.approx(ERRORS[FREE], rel=0.02)
    assert rows.corr().to_numpy() == pytest.approx(CORRELATIONS[np.ix_(FREE, FREE)], abs=0.035)


def test_nested_keeps_uncertainty_apart_from_variability(run):
    estimates = ap.read_estimates(run)
    result = ap.nested(estimates, estimates.individual, lambda x: x["THETA1"] + x["ETA1"], outer=2_000, inner=20, rng=0)
    found = result.to_frame().set_index("measure")["estimate"]
    assert found["variance_uncertainty"] == pytest.approx(0.25**2, rel=0.12)
    assert found["variance_variability"] == pytest.approx(0.09, rel=0.05)


def test_individuals_need_the_populations_omegas_unless_they_were_left_out(run):
    with pytest.raises(ap.InputError, match=r"lack `OMEGA\(1,1\)`"):
        ap.read_estimates(run).individual({"IIV_CL": 0.2, "OMEGA(2,2)": 0.1})
    assert np.diag(ap.read_estimates(run, select="THETA*").individual({"THETA1": 4}).cov) == pytest.approx([0.09, 0.04])


def test_a_study_conditions_exactly(run):
    estimates = ap.read_estimates(run, select="THETA*")
    table = ap.sobol(estimates, lambda x: x["THETA1"], budget=1_000, rng=0).to_frame()
    assert table.query("measure == 'first_full'")["estimate"].tolist() == pytest.approx([1, 0.36], abs=0.01)
    row = estimates.sample(1, rng=0)
    assert estimates.redraw(row, ["THETA2"], rng=0)["THETA1"].equals(row["THETA1"])


@pytest.mark.parametrize("corner", [0.03, 0.0], ids=["full", "band"])
def test_every_omega_is_positive_definite(block, corner):
    values = [0.1, 0.06, 0.1, corner, 0.06, 0.1]
    estimates = block(values, [0.05 * bool(value) for value in values])
    rows = estimates.sample(300, rng=0)
    matrices = np.array([estimates.individual(row).cov for _, row in rows.iterrows()])
    assert np.linalg.eigvalsh(matrices).min() > 0
    assert matrices[:, 1, 0].tolist() == rows["OMEGA(2,1)"].tolist()
    assert matrices[:, 2, 0].any() == bool(corner)
    with pytest.raises(ap.InputError, match="valid matrix"):
        estimates.independent()


def test_a_well_estimated_block_has_the_reported_covariance(block):
    values, errors = [0.1, 0.06, 0.2, -0.03, 0.05, 0.1], np.array([2, 1, 3, 1, 2, 2]) / 1_000
    rows = block(values, errors).sample(ROWS, rng=0).iloc[:, 1:]
    assert rows.mean().tolist() == pytest.approx(values, abs=1e-4)
    assert (rows.cov() / np.outer(errors, errors)).to_numpy() == pytest.approx(np.eye(6), abs=0.02)


def wishart(size, subjects):
    """A nearly singular matrix, and the covariance that its estimate from that many subjects would have."""
    factor = np.random.default_rng(0).standard_normal((size, size + 1))
    omega, (i, j) = 0.1 * factor @ factor.T / size, np.tril_indices(size)
    return omega[i, j], (omega[i][:, i] * omega[j][:, j] + omega[i][:, j] * omega[j][:, i]) / subjects


NEAR_THE_EDGE = {
    "full": ([0.2, 0.15, 0.2, -0.05, 0.05, 0.2], np.diag([0.04, 0.035, 0.04, 0.025, 0.025, 0.04]) ** 2),
    "band": ([0.1, 0.06, 0.1, 0, 0.06, 0.1], np.diag([0.02, 0.02, 0.02, 1, 0.02, 0.02]) ** 2),
    "arrow": ([0.1, 0.06, 0.1, 0.06, 0, 0.1], np.diag([0.02, 0.02, 0.02, 0.02, 1, 0.02]) ** 2),
    "correlation of 0.95": ([0.1, 0.095, 0.1], 0.02**2 * np.eye(3)),
    "few subjects": wishart(4, subjects=12),
}


@pytest.mark.parametrize("case", NEAR_THE_EDGE)
def test_a_block_near_the_edge_keeps_its_estimates_and_errors(write, case):
    values, covariance = map(np.array, NEAR_THE_EDGE[case])
    names, spreads = omega_names(int(np.sqrt(2 * len(values)))), np.sqrt(np.diag(covariance))
    errors, correlations = spreads * (values != 0), covariance / np.outer(spreads, spreads)
    files = {"b.ext": ext(names, values, errors), "b.cov": matrix("cov", names, errors, correlations)}
    estimates = ap.read_estimates(write(files))
    rows, table = estimates.sample(ROWS, rng=0), estimates.table
    for centre, spread in (("estimate", "se"), ("mean", "sd")):
        assert (np.abs(rows.mean() - table[centre]) < 0.02 * table["se"]).all()
        assert rows.std().to_numpy() == pytest.approx(table[spread].to_numpy(), rel=0.02)
    matrices = np.zeros((ROWS, *2 * [int(np.sqrt(2 * len(values)))]))
    matrices[:, *np.tril_indices(matrices.shape[1])] = rows.reindex(columns=names, fill_value=0.0)
    assert np.linalg.eigvalsh(matrices).min() > 0


def test_errors_that_no_valid_matrix_can_have_are_reported_as_sampled(block):
    """A covariance is at most about 0.1 in size here, so it cannot have a standard deviation of 0.3."""
    estimates = block([0.1, 0.05, 0.1], [0.01, 0.3, 0.01])
    assert any("No valid matrices" in note and "`OMEGA(2,1)`" in note for note in estimates.notes)
    sampled = estimates.sample(ROWS, rng=0)["OMEGA(2,1)"].std()
    assert estimates.table.loc["OMEGA(2,1)", ["se", "sd"]].tolist() == pytest.approx([0.3, sampled], rel=0.02)


def test_a_redrawn_block_is_still_valid(block):
    rows = np.array([[1, 0.1, 0.09, 0.1], [1, 0.1, 0.11, 0.1]])
    assert block([0.1, 0.05, 0.1], [0.01] * 3).supports(rows).tolist() == [True, False]


@pytest.mark.parametrize("kind", ["cov", "cor", "coi"])
@pytest.mark.parametrize("named", [False, True])
def test_a_filler_in_the_matrix_is_not_a_variance(write, kind, named):
    names, unit = ["THETA1", "THETA2"], np.eye(2)
    files = {"a.ext": ext(names, [8, 0.3], [0.7, 0]), f"a.{kind}": matrix(kind, names, np.array([0.7, 1]), unit)}
    path = write(files)
    estimates = ap.read_estimates(path, covariance=path.with_suffix(f".{kind}") if named else None)
    assert estimates.table["sd"].tolist() == pytest.approx([0.7, 0], rel=1e-4)
    assert any("Held `THETA2` fixed" in note for note in estimates.notes)


def test_nonmems_own_sir_gives_weighted_draws_beside_the_estimates(write):
    samples = "".join(f" {row} {4 + row} 0.02 {row / 2}\n" for row in range(4)).replace("0.02", "0.02 512.3")
    sir = f"TABLE NO. 2: Importance Sampling\n ITERATION THETA1 OMEGA(1,1) OBJ WEIGHT\n{samples}"
    names, summary = ["THETA1", "OMEGA(1,1)"], " -1000000000 6 0.02 512 0\n -1000000001 0.9 0.01 0 0\n"
    covariance = matrix("cov", names, np.array([0.4, 0.01]), np.eye(2))
    covariance += matrix("cov", names, np.array([0.9, 0.01]), np.eye(2), number=2)
    path = write({"a.ext": ext(names, [5, 0.02], [0.4, 0.01]) + sir + summary, "a.cov": covariance})
    for estimates in (ap.read_estimates(path), read_inputs(path, path.with_suffix(".cov"))):
        assert estimates.table.loc["THETA1", ["estimate", "se"]].tolist() == pytest.approx([5, 0.4])
    assert ap.read_estimates(path, part=2).table["se"].iloc[0] == 0.9
    for draws in (ap.read_draws(path, select="THETA1"), read_inputs(path, select="THETA1")):
        assert draws.values.ravel().tolist() == [5, 6, 7]
        assert draws.weights / draws.weights[0] == pytest.approx([1, 2, 3])


@pytest.mark.parametrize("name", ["b", "a1_Cp", "b2_Cm", "aCONC", "b_y1"])
def test_monolix_residual_parameters_are_positive_under_any_suffix(write, name):
    text = f"parameter,value,se_sa,rse_sa\nalpha_pop,1,1,100\nbeta_Cl_age,1,1,100\n{name},1,1,100\n"
    rows = ap.read_estimates(write({"a.txt": text}), covariance="diagonal").sample(100, rng=0)
    assert (rows.min() > 0).tolist() == [False, False, True]


def test_a_block_is_selected_whole(block):
    assert block([0.1, 0.05, 0.1], [0.01] * 3, select="OMEGA(1,1)").names == tuple(omega_names(2))


def test_same_blocks_share_their_parameters(block):
    estimates = block([0.1, 0, 0.1], [0.02, 0, 0.02])
    assert estimates.names == ("THETA1", "OMEGA(1,1)")
    assert estimates.individual({"OMEGA(1,1)": 0.25}).cov.tolist() == [[0.25, 0], [0, 0.25]]


def test_a_same_block_may_have_standard_errors_but_no_rows_in_the_matrix(write):
    names = ["THETA1", *omega_names(2)]
    covariance = matrix(names=names, errors=np.array([0.1, 0.02, 0, 0]), correlations=np.eye(4))
    path = write({"b.ext": ext(names, [1, 0.1, 0, 0.1], [0.1, 0.02, 0, 0.02]), "b.cov": covariance})
    assert ap.read_estimates(path).individual({"OMEGA(1,1)": 0.25}).cov.tolist() == [[0.25, 0], [0, 0.25]]


def test_a_fixed_block_may_be_singular(block):
    assert (block([1, 1, 1], [0, 0, 0]).sample(5, rng=0).iloc[:, 1:] == 1).all(axis=None)


def test_a_parameter_can_be_kept_positive(write):
    errors = ERRORS * [12, 1, 1, 1, 1, 1]
    path = write({"run.ext": ext(errors=errors), "run.cov": matrix(errors=errors)})
    assert any("4.8% of the rows: `THETA1`" in note for note in ap.read_estimates(path).notes)
    rows = ap.read_estimates(path, positive="THETA1").sample(ROWS, rng=0)["THETA1"]
    assert rows.min() > 0
    assert [rows.mean(), rows.std()] == pytest.approx([5, 3], rel=0.02)
    with pytest.raises(ap.InputError, match="`THETA2` must be positive"):
        ap.read_estimates(path, positive="THETA2")


def test_missing_correlations_are_never_assumed(write):
    path = write({"run.ext": ext()})
    estimates = ap.read_estimates(path)
    assert estimates.table.loc["THETA1", "estimate"] == 5
    with pytest.raises(ap.InputError, match='covariance="diagonal"'):
        estimates.sample(1)
    assert ap.read_estimates(path, covariance="diagonal").dependent == ()


def test_the_last_step_is_read_unless_another_is_named(write):
    path = write({"run.ext": BAYES + ext(values=2 * VALUES, number=2), "run.cov": matrix() + matrix(number=2)})
    assert ap.read_estimates(path).table["estimate"].iloc[0] == 10
    assert ap.read_estimates(path, part=1).table["estimate"].iloc[0] == 5
    assert read_inputs(path.with_suffix(".cov"), path).table["estimate"].iloc[0] == 10
    assert len(read_inputs(path, part=1)) == 3


def test_a_summary_needs_no_line_end(write):
    text = ext().partition(" -1000000006")[0].rstrip()
    assert ap.read_estimates(write({"run.ext": text})).table["se"].tolist() == ERRORS[FREE].tolist()


def test_monolix_columns_in_any_order_and_case(write):
    table = ap.read_estimates(write({"a.txt": "SE_SA,Value,Parameter\n0.5,2,Cl_pop\n0.5,3,V_pop\n"})).table
    assert table.loc["Cl_pop", ["estimate", "se"]].tolist() == [2, 0.5]


def test_a_matrix_from_sir_replaces_the_runs_own(write):
    path = write({"run.ext": ext(errors=None), "sir.cov": matrix(errors=2 * ERRORS).partition("\n")[2]})
    assert ap.read_estimates(path, covariance=path.with_name("sir.cov")).table["se"].iloc[0] == 0.5


CONTRADICTORY = np.where(np.eye(6), 1, -0.5)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.ext": ext(values=None, errors=None)}, "interrupted"),
        ({"a.ext": ext(errors=None)}, "no standard errors"),
        ({"a.ext": ext(), "a.cov": matrix(errors=2 * ERRORS)}, "files of one run"),
        ({"a.ext": ext(), "a.cov": matrix()[:-20]}, "5 whole rows for 6 columns"),
        ({"a.ext": ext(), "a.cov": matrix(correlations=CONTRADICTORY)}, "contradict each other"),
        ({"a.ext": ext(values=[5, 1, 1, 0.09, 0.3, 0.04])}, "not positive definite"),
        ({"a.ext": ext().replace("5.00000E+00", "NaN")}, "line 4 of .*a.ext"),
        ({"a.cov": matrix()}, "no estimates"),
        ({"a.txt": "a,b\n1,2\n"}, "neither NONMEM's"),
        ({"a.txt": MONOLIX.replace("0.02,10", "nan,nan")}, "could not estimate .* `Cl_pop`"),
        ({"a.txt": "parameter,value\nka_pop,1.5\n"}, "no standard errors"),
        ({"a.txt": MONOLIX + "Total,4.1,,0.5,12\n"}, "is a summary"),
        ({"a.txt": monolix_matrix(False)}, "matrix without its estimates"),
    ],
    ids=range(13),
)
def test_runs_that_cannot_give_uncertainty(write, files, message):
    with pytest.raises(ap.InputError, match=message):
        ap.read_estimates(write(files))


@pytest.mark.parametrize("transformed", [False, True], ids=["older", "newer"])
def test_monolix_in_either_scale(write, transformed):
    files = {
        "populationParameters.txt": MONOLIX,
        "FisherInformation/covarianceEstimatesSA.txt": monolix_matrix(transformed),
    }
    estimates = read_inputs(write(files).parent)
    rows = estimates.sample(ROWS, rng=0)
    typical = (
        pd.DataFrame({"Cl": np.log(rows["Cl_pop"]), "F": logit(rows["F_pop"])}) if transformed else rows.iloc[:, 1:3]
    )
    assert typical.std().tolist() == pytest.approx([0.1, 0.5] if transformed else [0.02, 0.08], rel=0.01)
    assert typical.corr().iloc[0, 1] == pytest.approx(0.5, abs=0.01)
    assert rows.iloc[:, :3].median().tolist() == pytest.approx([1.5, 0.2, 0.8], rel=0.003)
    assert rows["corr_F_Cl"].abs().max() < 1
    assert rows["b"].min() > 0
    # The omegas are standard deviations.
    assert estimates.individual().names == ("eta_Cl", "eta_F")
    assert estimates.individual().cov == pytest.approx(np.array([[0.09, 0.105], [0.105, 0.25]]))
