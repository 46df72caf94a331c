import numpy as np
import pytest
from reader_samples import PETAB, SALIB
from scipy import stats

import apportion as ap
from apportion.readers import read_inputs

LEVELS = [0.01, 0.3, 0.5, 0.9]


@pytest.mark.parametrize(
    ("family", "numbers", "truth"),
    [
        ("unif", [-1, 3], stats.uniform(-1, 4)),
        ("logunif", [0.1, 10], stats.loguniform(0.1, 10)),
        ("norm", [5, 2], stats.norm(5, 2)),
        ("lognorm", [-1, 0.5], stats.lognorm(0.5, scale=np.exp(-1))),
        ("truncnorm", [0, 4, 1, 2], stats.truncnorm(-0.5, 1.5, 1, 2)),
        ("triang", [1, 3, 0.25], stats.triang(0.25, 1, 2)),
        ("triang", [3, 0.5], stats.triang(0.5, 0, 3)),
        ("weibull", [2, 3, 1], stats.weibull_min(2, 1, 3)),
    ],
)
def test_the_bounds_are_each_distributions_parameters(family, numbers, truth):
    joint = ap.read_salib({"num_vars": 1, "names": ["a"], "bounds": [numbers], "dists": [family]})
    assert joint.marginals["a"].ppf(LEVELS) == pytest.approx(truth.ppf(LEVELS), rel=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        SALIB,
        SALIB.replace(",", " "),
        SALIB.replace(",", ";").replace(".", ","),
        "# name, bounds\n" + SALIB,
        "name,lower,upper,group,dist\n" + SALIB,
        "Inputs of the model,,\n\n" + SALIB,
    ],
    ids=range(6),
)
def test_a_parameter_file(write, text):
    joint = read_inputs(write({"problem.txt": text}))
    assert joint.groups == {"rates": ["a", "b"], "c": ["c"]}
    assert [own.ppf(0.5) for own in joint.marginals.values()] == pytest.approx([1, 2.5, np.exp(0.125)])
    assert joint.dependent == ()


def test_groups_go_to_a_study():
    problem = ap.read_salib({"names": ["a", "b", "c"], "bounds": np.array([[0, 1]] * 3), "groups": ["g", "g", "NA"]})
    table = ap.shapley(problem, lambda x: x.sum(axis=1), groups=problem.groups, budget=500, rng=0).to_frame()
    shares = table.query("measure == 'shapley'").set_index("input")["estimate"]
    assert shares.to_dict() == pytest.approx({"g": 2 / 3, "c": 1 / 3}, abs=0.01)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ({"names": ["a"]}, "needs `names` and `bounds`"),
        ({"names": ["a", "b"], "bounds": [[0, 1]]}, "2 names, but `bounds` is for 1"),
        ({"names": ["a", "a"], "bounds": [[0, 1]] * 2}, "used before"),
        ({"names": ["a"], "bounds": [[-1, 10]], "dists": ["logunif"]}, "not logarithms"),
        ({"names": ["a"], "bounds": [[0, 1]], "dists": ["beta"]}, "no known distribution"),
        ("a 0 1\nb 2 1\n", "`b`, on line 2 of .* lower bound below"),
        ("a 0 1 norm\nb 0 1 norm\n", "column of groups"),
        ("a\t0\t100,000\nb\t0\t1\n", "decimals or thousands"),
    ],
)
def test_bad_problems(write, problem, message):
    with pytest.raises(ap.InputError, match=message):
        ap.read_salib(write({"problem.txt": problem}) if isinstance(problem, str) else problem)


def test_petab_bounds_are_linear_whatever_the_scale(write):
    joint = read_inputs(write({"parameters.tsv": PETAB}))
    assert [own.ppf(0.75) for own in joint.marginals.values()] == pytest.approx([10, 0.625, 7.5], rel=1e-5)


def test_a_petab_prior_is_not_passed_over(write):
    text = PETAB.replace("estimate\n", "estimate\tobjectivePriorType\n").replace("2.5\t1", "2.5\t1\tnormal")
    with pytest.raises(ap.InputError, match=r"`k` on line 2 .* prior"):
        read_inputs(write({"parameters.tsv": text}))


@pytest.mark.parametrize(("extra", "options"), [(["other.txt"], {}), ([], {"burn_in": 5})])
def test_a_distribution_has_no_chains(write, extra, options):
    path = write({"problem.txt": SALIB, "other.txt": "a,b\n1,2\n"})
    with pytest.raises(ap.InputError, match="states a distribution"):
        read_inputs(path, *(path.with_name(name) for name in extra), **options)
