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


def petab(**cells):
    cells = {"parameterId": "k", "lowerBound": 0.1, "upperBound": 10, "estimate": 1} | cells
    kept = {name: str(cell) for name, cell in cells.items() if cell is not None}
    return {"parameters.tsv": "\t".join(kept) + "\n" + "\t".join(kept.values()) + "\n"}


def prior(kind, numbers, scale="log10"):
    return {"parameterScale": scale, "objectivePriorType": kind, "objectivePriorParameters": numbers}


@pytest.mark.parametrize(
    ("cells", "truth"),
    [
        ({"parameterScale": "log10"}, stats.loguniform(0.1, 10)),
        ({"parameterScale": "log", "initializationPriorType": "normal"}, stats.loguniform(0.1, 10)),
        ({"estimate": "true"}, stats.uniform(0.1, 9.9)),
        (prior("uniform", ""), stats.uniform(0.1, 9.9)),
        (prior("uniform", "2;50"), stats.uniform(2, 8)),
        (prior("parameterScaleUniform", "0;0.5"), stats.loguniform(1, 10**0.5)),
        (prior("normal", "1;2"), stats.norm(1, 2)),
        (prior("laplace", "1;2"), stats.laplace(1, 2)),
        (prior("logNormal", "1;2"), stats.lognorm(2, scale=np.e)),
        (prior("logLaplace", "1;0.5"), stats.loglaplace(2, scale=np.e)),
        (prior("parameterScaleNormal", "0.5;1"), stats.lognorm(np.log(10), scale=10**0.5)),
        (prior("parameterScaleNormal", "0.5;1", "lin"), stats.norm(0.5, 1)),
        ({"priorDistribution": "log-uniform", "priorParameters": "1;5"}, stats.loguniform(1, 5)),
        ({"priorDistribution": "log-normal", "priorParameters": "0;1"}, stats.lognorm(1)),
    ],
    ids=range(14),
)
def test_a_petab_parameter_follows_its_prior_within_its_bounds(write, cells, truth):
    low, high = truth.cdf([0.1, 10])
    expected = truth.ppf(low + (high - low) * np.array(LEVELS))
    assert read_inputs(write(petab(**cells))).marginals["k"].ppf(LEVELS) == pytest.approx(expected, rel=1e-4)


def test_fixed_petab_parameters_need_no_bounds(write):
    path = write(petab(lowerBound=None, upperBound=None, estimate=0, nominalValue=2.5))
    assert read_inputs(path).sample(1, rng=0)["k"].tolist() == [2.5]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (prior("normal", ""), "two numbers"),
        (prior("normal", "1;0"), "positive spread"),
        (prior("uniform", "20;30"), "within the bounds"),
        (prior("cauchy", "0;1"), "`cauchy` prior"),
        ({"estimate": 0}, "`nominalValue`"),
        ({"upperBound": "inf"}, "finite range"),
    ],
    ids=range(6),
)
def test_a_petab_row_that_states_no_distribution(write, cells, message):
    with pytest.raises(ap.InputError, match=f"`k` on line 2 .*{message}"):
        read_inputs(write(petab(**cells)))


@pytest.mark.parametrize(("extra", "options"), [(["other.txt"], {}), ([], {"burn_in": 5})])
def test_a_distribution_has_no_chains(write, extra, options):
    path = write({"problem.txt": SALIB, "other.txt": "a,b\n1,2\n"})
    with pytest.raises(ap.InputError, match="states a distribution"):
        read_inputs(path, *(path.with_name(name) for name in extra), **options)
