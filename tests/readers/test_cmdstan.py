import pytest

from apportion import InputError

HEADER = "lp__,stepsize__,divergent__,mu,a.1.2\n"
WARMUP = "-9,1,1,100,0\n-9,2,1,200,inf\n-9,3,1,300,0\n"
ADAPTED = "# Adaptation terminated\n# Step size = 0.5\n# 1.1, 0.9\n"
DRAWS = "-1,0.5,0,1.25,7\n-1,0.5,1,2.25,8\n-1,0.5,0,3.25,9e-10\n"
TIMING = "# \n#  Elapsed Time: 0.1 seconds (Warm-up)\n"
VALUES = [[1.25, 7], [2.25, 8], [3.25, 9e-10]]


def stan(body, **changes):
    settings = {"method": "sample (Default)", "num_samples": 3, "num_warmup": 3, "save_warmup": 0, "thin": 1} | changes
    return "# stan_version_major = 2\n" + "".join(f"#     {key} = {value}\n" for key, value in settings.items()) + body


FULL = stan(HEADER + WARMUP + ADAPTED + DRAWS + TIMING, save_warmup="true")
RUNS = {
    "no warm-up saved": stan(HEADER + ADAPTED + DRAWS + TIMING, save_warmup="false (Default)"),
    "warm-up saved": FULL,
    "saved as 1": stan(HEADER + WARMUP + DRAWS, save_warmup=1),
    "saved as true": stan(HEADER + WARMUP + DRAWS, save_warmup="true"),
    "thinned": stan(HEADER + WARMUP + DRAWS, save_warmup=1, num_warmup=9, num_samples=10, thin=4),
    "warm-up deleted by hand": stan(HEADER + ADAPTED + DRAWS, save_warmup=1),
    "comments moved up": stan(ADAPTED + HEADER + WARMUP + DRAWS, save_warmup=1),
    "fixed_param": stan("lp__,accept_stat__,mu,a.1.2\n0,0,1.25,7\n0,0,2.25,8\n0,0,3.25,9e-10\n", save_warmup=1),
    "variational": stan(HEADER + "# eta = 1\n0,0,0,2,5\n" + DRAWS, method="variational", output_samples=3),
    "pathfinder": stan(HEADER + DRAWS.replace(",", ", "), method="pathfinder"),
    "laplace": stan(HEADER + DRAWS, method="laplace", draws=3),
}


@pytest.mark.parametrize("run", RUNS)
def test_only_the_draws_are_read(read, run):
    draws = read(RUNS[run])
    assert draws.names == ("mu", "a[1,2]")
    assert draws.values.tolist() == VALUES
    assert not any("cut short" in note for note in draws.notes)


def test_each_file_is_a_chain_and_the_notes_say_what_went(read):
    draws = read(FULL, FULL.replace("1.25", "1.75"), select="a.1.2")
    assert (draws.names, draws.chains.tolist()) == (("a[1,2]",), [0, 0, 0, 1, 1, 1])
    notes = " ".join(draws.notes)
    assert notes.count("3 warm-up rows") == 1
    assert notes.count("1 of 3 transitions diverged") == 2
    assert "`lp__`, `stepsize__` and `divergent__`" in notes
    assert "not selected: `mu`" in notes


def test_a_file_cut_anywhere_gives_whole_draws_or_an_error(read):
    for length in range(len(FULL) - len(TIMING)):
        whole = FULL[:length].partition(ADAPTED)[2].count("\n")
        if whole:
            draws = read(FULL[:length])
            assert draws.values.tolist() == VALUES[:whole]
            assert any("cut short" in note for note in draws.notes)
        else:
            with pytest.raises(InputError):
                read(FULL[:length])


def test_without_its_comments_the_file_is_a_table_with_a_warning(read):
    assert any("warm-up is still among them" in note for note in read(HEADER + DRAWS).notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (stan("lp__,mu\n0,1.5\n", method="optimize"), "point estimate"),
        (stan(HEADER + WARMUP, save_warmup=1), "only warm-up"),
        (stan("lp__,mu,p_mu,g_mu\n0,1.5,1,1\n"), "diagnostic_file"),
        (stan(HEADER + DRAWS, thin=0), "whole numbers"),
        (FULL.replace("2.25", "nan"), "`mu` is missing on line 15"),
        (FULL + FULL, "header comes again"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
