import pytest
from reader_samples import BAYES, BOOTSTRAP, CODA_CHAIN, CODA_INDEX, LONG, MCSIM, MONOLIX, PETAB, SALIB, SIR, STAN, ext

from apportion import InputError, read_draws

ROWS = [[1.5, 0.25], [2.5, 0.5], [3.5, 0.75]]
CODA_ROWS = [[1.5, -0.25], [2.5, -0.5], [3.5, -0.75]]


def test_coda_finds_the_files_that_are_not_named(write):
    second = CODA_CHAIN.replace("1.5", "4.5").replace("  ", "\t").replace("\n", "\r\n")
    index = write({"CODAindex.txt": CODA_INDEX, "CODAchain1.txt": CODA_CHAIN, "CODAchain2.txt": second})
    draws = read_draws(index)
    assert (draws.names, draws.chains.tolist()) == (("a", "b[1,2]"), [0, 0, 0, 1, 1, 1])
    assert draws.values.tolist() == [*CODA_ROWS, [4.5, -0.25], *CODA_ROWS[1:]]
    assert len(draws.files) == 3
    assert read_draws(index.with_name("CODAchain1.txt")).values.tolist() == CODA_ROWS


@pytest.mark.parametrize(
    ("index", "chain", "message"),
    [
        (CODA_INDEX, CODA_CHAIN[:-3], "no line end on line 6"),
        (CODA_INDEX, CODA_CHAIN + "104  1\n", "has 7 lines, but .* describes 6"),
        (CODA_INDEX + "c 9 12\n", CODA_CHAIN, "line number 7 .* line 3"),
        ("a 1 4\nb 5 6\n", CODA_CHAIN, "do not rise on line 4"),
        (CODA_INDEX, CODA_CHAIN.replace("103  -", "105  -"), "not saved at the same iterations"),
    ],
)
def test_coda_files_that_do_not_match(read, index, chain, message):
    with pytest.raises(InputError, match=message):
        read(index, chain)


def test_mcsim_drops_a_starting_point_that_stands_apart(read):
    draws = read(MCSIM)
    assert (draws.names, draws.values.tolist()) == (("k(1)", "k(1.1)"), ROWS)
    assert len(read(MCSIM.replace("\n0\t", "\n88\t"))) == 4


@pytest.mark.parametrize(("burn_in", "kept"), [(1, 2), (0.7, 1)])
def test_burn_in_is_a_count_or_a_share(read, burn_in, kept):
    assert read(MCSIM, burn_in=burn_in).values.tolist() == ROWS[-kept:]


@pytest.mark.parametrize("burn_in", [3, -1, 1.5, "half"])
def test_a_burn_in_that_cannot_be_had_is_refused(read, burn_in):
    with pytest.raises(InputError, match=r"burn.in"):
        read(MCSIM, burn_in=burn_in)


@pytest.mark.parametrize("text", [BOOTSTRAP, BOOTSTRAP.replace("\n0,", "\n0.0,"), BOOTSTRAP.upper()])
def test_a_bootstrap_keeps_the_good_resampled_fits(read, text):
    draws = read(text)
    assert (draws.names, draws.values.tolist()) == (("CL", "OMEGA(1,1)"), ROWS)


def test_psn_samples_that_were_never_fitted_are_all_kept(read):
    header = BOOTSTRAP.partition("\n")[0]
    rows = "".join(f"{model},1,1,0,0,NA,{cl},{omega},NA,NA,NA\n" for model, (cl, omega) in enumerate(ROWS, 1))
    assert read(f"{header}\n0,1,1,1,0,70.1,9.5,9.5,0.1,0.1,0.4\n{rows}").values.tolist() == ROWS
    with pytest.raises(InputError, match="3 fits whose minimisation failed"):
        read(f"{header}\n{rows.replace('0,NA', '0,70.1')}")


def test_a_theta_and_an_omega_may_share_their_label(read):
    draws = read(BOOTSTRAP.replace("OMEGA(1,1)", "CL"))
    assert (draws.names, draws.values.tolist()) == (("CL[1]", "CL[2]"), ROWS)


def test_a_psn_parameter_is_never_taken_for_a_weight(read):
    assert read(BOOTSTRAP.replace("OMEGA(1,1)", "W"), select="CL").weights is None


@pytest.mark.parametrize(
    "text",
    [
        "real_name,k1,k2\n0,1.5,0.25\n1,2.5,0.5\nbase,3.5,0.75\n",
        ",k1,k2\n0,1.5,0.25\n1,2.5,0.5\nBASE,3.5,0.75\n",
        "var_name,0,1,base\nk1,1.5,2.5,3.5\nk2,0.25,0.5,0.75\n",
    ],
    ids=["by realization", "pyEMU", "by variable"],
)
def test_a_pest_ensemble_has_a_realization_called_base(read, text):
    draws = read(text)
    assert (draws.names, draws.values.tolist()) == (("k1", "k2"), ROWS)


def test_sir_keeps_each_row_as_often_as_it_was_resampled(read):
    assert read(SIR).values.tolist() == [ROWS[0], ROWS[0], ROWS[1]]


def test_a_bayesian_nonmem_step_gives_its_positive_iterations(read):
    assert read(BAYES + ext(number=2), select="THETA1").values.tolist() == [[5], [10], [15]]


@pytest.mark.parametrize("start", ["sep=,\n", "Posterior of 5 May\n\n"])
def test_a_line_above_stans_settings_does_not_hide_the_warm_up(read, start):
    assert read(start + STAN).values.tolist() == ROWS


def test_the_long_form_is_widened(read):
    draws = read(LONG)
    assert draws.to_frame().to_dict("list") == {"theta[1]": [1.5, 2.5], "theta[2]": [0.25, 0.5], "mu": [7.5, 8.5]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LONG + "1,1,NA,mu,9\n", "second value of `mu` on line 8"),
        (LONG.removesuffix("1,1,NA,mu,7.5\n"), "`mu` is missing on the draw that starts on line 2"),
        (BOOTSTRAP + "6,2,1,1,0,1,1,1,1,1,1\n", "comes again on line 9"),
        (ext(), "`read_estimates`"),
        (MONOLIX, "`read_estimates`"),
        (SALIB, "`read_salib`"),
        (PETAB, "`read_petab`"),
        ('<?xml version="1.0"?>\n<sbml/>\n', "`sbml`"),
        ('{"a": [1, 2]}', "JSON"),
        ('a,b\n"1,234.5",2\n"2,345.5",3\n', "line 2 .* thousands separators"),
    ],
    ids=range(10),
)
def test_what_is_not_draws_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_labels_that_look_alike_are_one_category(read):
    draws = read("a,arm\n0.5,café noir\n0.6,cafe\u0301 noir\n0.7,café\u00a0noir\n0.8,tea\n")
    assert draws.categories == {"arm": ["café noir", "tea"]}


def test_a_part_of_a_file_without_parts_is_refused(read):
    with pytest.raises(InputError, match="no part 'prior'"):
        read(STAN, part="prior")
