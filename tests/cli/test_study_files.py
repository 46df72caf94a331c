"""`apportion run`, and study files in `design`, `collect` and `inspect`."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import apportion as ap
from apportion.cli.study_file import StudyFile
from apportion.study.method import method_names

CODE = """
import apportion as ap
def f(x): return 2 * x['a'] + x['b']
def one_row(row): return 2 * row['a'] + row['b']
def below(x): return x['a'] < x['b']
def build(x): return {'volume': x['a'] * x['b'], 'flow': x['a']}
def person(population): return ap.Gaussian({'b': population['a']}, [[1]])
"""
MODEL = 'model = "code.py:f"\n'
MARGINALS = """
[inputs.marginals]
a = { kind = "normal", mean = 0, sd = 1 }
b = { kind = "norm" }
"""
NORMALS = {"a": stats.norm(), "b": stats.norm()}
THREE = 'kind = "lognormal"\nmean = { a = 1, b = 2, c = 3 }\ncv = 0.1\n'


@pytest.fixture
def write(folder):
    """Writes a study file in a folder of its own, so that paths are seen to start there."""
    (folder / "study").mkdir()
    (folder / "study/code.py").write_text(CODE)
    (folder / "study/draws.csv").write_bytes((folder / "draws.csv").read_bytes())

    def written(text, **files):
        for name, content in {"s.toml": text, **{f"{name}.csv": own for name, own in files.items()}}.items():
            (folder / "study" / name).write_text(content, encoding="utf-8")
        return Path("study/s.toml")

    return written


def carried_out(path):
    study = StudyFile(path, {})
    return study.carry_out(study.model(), **study.arguments())


def f(x):
    return 2 * x["a"] + x["b"]


def test_the_main_job_with_known_answers(cli, write):
    inputs = 'kind = "gaussian"\nmean = { a = 0, b = 0 }\ncov = [[1, -0.5], [-0.5, 1]]'
    path = write(f"budget = 1e4\n{MODEL}[inputs]\n{inputs}")
    status, out, err = cli(f"run {path} --budget 900 --out out")
    assert (status, err) == (0, "")
    assert "Shapley" in out
    result = ap.load("out")
    assert result.to_frame().query("measure == 'first_full'")["estimate"].tolist() == pytest.approx([0.75, 0], abs=0.01)
    assert (result.seed, result.runs <= 900) == (0, True)
    assert {Path(name).name for name in result.files} == {"s.toml", "code.py"}


@pytest.mark.parametrize(
    "method",
    [method for method in method_names() if method not in ("nested", "check", "analyze", "uncertain_correlations")],
)
def test_each_method_gives_the_numbers_of_its_function(write, method):
    budget = 8_000 if method == "compare" else 1_200
    result = carried_out(write(f'method = "{method}"\nseed = 3\nbudget = {budget}\n{MODEL}{MARGINALS}'))
    assert result == getattr(ap, method)(ap.Copula(NORMALS), f, budget=budget, rng=3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f'corr = 0.5\nscale = "kendall"\ndf = 4\n{MARGINALS}', lambda: ap.Copula(NORMALS, 0.5, scale="kendall", df=4)),
        (f'corr = 0.5\nscale = "latent"\nindependent = true\n{MARGINALS}', lambda: ap.Copula(NORMALS)),
        (f'where = "code.py:below"\n{MARGINALS}', lambda: ap.Copula(NORMALS).where(lambda x: x["a"] < x["b"])),
        (
            f'kind = "vine"\npairs = [{{ between = ["a", "b"], family = "clayton", tau = 0.5 }}]\n{MARGINALS}',
            lambda: ap.Vine(NORMALS, [{"between": ("a", "b"), "family": "clayton", "tau": 0.5}]),
        ),
        (
            'build = "code.py:build"\n' + MARGINALS.replace("inputs.", "inputs.drivers."),
            lambda: ap.Driven(NORMALS, lambda x: {"volume": x["a"] * x["b"], "flow": x["a"]}),
        ),
        (
            f"[[inputs.blocks]]\n{THREE}[[inputs.blocks]]\nmarginals = {{ dose = 50 }}",
            lambda: ap.Blocks(ap.LogNormal(mean={"a": 1, "b": 2, "c": 3}, cv=0.1), {"dose": 50}),
        ),
        (
            """[inputs.marginals]
            a = { kind = "gamma", a = 2, scale = 3 }
            b = { kind = "pert", low = 0, mode = 1, high = 5 }
            c = { kind = "truncated", low = 1, distribution = { kind = "poisson", mu = 3 } }
            d = { kind = "categorical", probabilities = { fed = 0.3, fasted = 0.7 } }
            e = { kind = "empirical", values = [1, 2, 7] }
            "θ[1]" = { kind = "uniform", low = 2, high = 5 }""",
            lambda: ap.Copula(
                {
                    "a": stats.gamma(2, scale=3),
                    "b": ap.pert(low=0, mode=1, high=5),
                    "c": ap.truncated(stats.poisson(3), low=1),
                    "d": ap.Categorical({"fed": 0.3, "fasted": 0.7}),
                    "e": ap.Empirical([1, 2, 7]),
                    "θ[1]": stats.uniform(2, 3),
                }
            ),
        ),
    ],
)
def test_each_kind_of_distribution(write, text, expected):
    found = StudyFile(write(f"[inputs]\n{text}"), {}).inputs()
    assert_frame_equal(found.sample(50, rng=0), expected().sample(50, rng=0))


@pytest.mark.parametrize(
    ("corr", "table"),
    [
        ("[[1, 0.5, 0], [0.5, 1, -0.2], [0, -0.2, 1]]", ""),
        ('[["a", "b", 0.5], ["c", "b", -0.2]]', ""),
        ("{ a.b = 0.5, b.c = -0.2 }", ""),
        ('"corr.csv"', ",c,b,a\nb,-0.2,1,0.5\na,0,0.5,1\nc,1,-0.2,0\n"),
        ('"corr.csv"', "\ufeffinput;a;b;c\na;1\nb;0,5;1\nc;0;-0,2;1\n"),
        ('"corr.csv"', '"a" "b" "c"\n"a" 1 0.5 0\n"b" 0.5 1 -0.2\n"c" 0 -0.2 1\n'),
    ],
)
def test_each_way_to_give_correlations(write, corr, table):
    found = StudyFile(write(f"[inputs]\n{THREE}corr = {corr}", corr=table), {}).inputs()
    np.testing.assert_array_equal(found.corr, [[1, 0.5, 0], [0.5, 1, -0.2], [0, -0.2, 1]])


def test_completion_and_repair_happen_only_on_request_and_are_reported(write):
    start, table = f'method = "check"\n[inputs]\n{THREE}', ",a,b,c\na,1,0.8,\nb,0.8,1,0.5\nc,NA,0.5,1\n"
    with pytest.raises(ap.InputError, match="`a` and `c` is missing"):
        carried_out(write(f'{start}corr = "corr.csv"', corr=table))
    completed = carried_out(write(f'{start}corr = "corr.csv"\ncomplete = {{ margin = 0 }}'))
    assert "`a` and `c`, 0.400" in completed.notes[0]

    invalid = f"{start}corr = {{ a.b = 0.9, a.c = 0.9, b.c = -0.9 }}\n"
    with pytest.raises(ap.InputError, match=r"`inputs`.*eigenvalue -0\.8.*`repair`"):
        carried_out(write(invalid))
    assert "repaired" in carried_out(write(f"{invalid}repair = true")).method


def test_a_check_against_observations_and_rules(cli, write, folder):
    top = 'method = "check"\nobserved = "few.csv"\nplausible = { ordered = "code.py:below" }\n'
    few = pd.read_csv("draws.csv")[:60].to_csv(index=False)
    path = write(f'{top}[inputs]\ncorr = -0.5\nscale = "spearman"{MARGINALS}', few=few)
    status, out, _ = cli(f"run {path} --out out")
    assert status == 0
    assert "contradict this dependence" in out
    assert pd.read_csv("out/indices.csv")["latent"].item() == pytest.approx(-0.5176, abs=1e-4)
    assert ap.load("out").implausible["share"].item() == pytest.approx(0.5, abs=0.01)
    assert (folder / "out/report.html").exists()


def test_a_check_of_independent_inputs(cli, write):
    path = write(f'method = "check"\n{MARGINALS}c = {{ kind = "categorical", probabilities = ["x", "y"] }}')
    assert "The inputs are independent" in cli(f"run {path} --out out").out


def test_draws_with_their_outputs(write):
    path = write('method = "pawn"\noutputs = "b"\ninputs = { files = "draws.csv", burn_in = 0.5 }')
    draws = pd.read_csv("draws.csv")[1_000:]
    expected = ap.pawn(draws[["a", "c"]], outputs=draws[["b"]], rng=0)
    assert_frame_equal(carried_out(path).to_frame(), expected.to_frame())


@pytest.mark.parametrize(
    ("individual", "uncertainty"),
    [('"code.py:person"', 9), ('{ kind = "gaussian", mean = { b = 0 }, cov = [[1]] }', 4)],
)
def test_nested(write, individual, uncertainty):
    population = 'population.marginals.a = { kind = "norm" }'
    text = f'method = "nested"\nouter = 400\ninner = 64\ntargets = [-inf, 0]\n{population}\nindividual = {individual}\n'
    table = carried_out(write(text + MODEL)).to_frame().set_index("measure")["estimate"]
    assert table[["variance_uncertainty", "variance_variability"]].tolist() == pytest.approx([uncertainty, 1], rel=0.2)


def test_alternatives_and_a_named_estimator(write):
    alternative = f'[inputs]\ncorr = -1\nscale = "latent"{MARGINALS}'.replace("inputs", "alternatives.opposed")
    table = carried_out(write(f'method = "compare"\n{MODEL}{MARGINALS}{alternative}')).to_frame()
    assert table.query("scenario == 'opposed' and measure == 'sd'")["estimate"].item() == pytest.approx(1, abs=0.03)
    text = f'method = "shapley"\nestimator = {{ kind = "all-subsets", outer = 200 }}\n{MODEL}{MARGINALS}'
    assert StudyFile(write(text), {}).arguments()["estimator"] == ap.AllSubsets(outer=200)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ('function = "code.py:one_row"\ntakes = "row"\nbatch_size = 7', [4, 8]),
        (f"command = {json.dumps(f'{shlex.quote(sys.executable)} -S sim.csv')}\ntimeout = 60", [1.5, 2.5]),
        ('model = "code.py:f"\nstatistics = "mean"\nindividual = { marginals = { c = 0 } }', [4, 8]),
    ],
)
def test_each_kind_of_model(write, model, expected):
    path = write(f"{MARGINALS}[model]\n{model}", sim="print('y\\n1.5\\n2.5')")
    with StudyFile(path, {}).model().running() as run:
        assert run(pd.DataFrame({"a": [1.0, 2.0], "b": [2.0, 4.0]})).iloc[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("method = ", ["s.toml is not TOML", "end of document"]),
        ('method = "shaply"', ["`method`", "perhaps `shapley`", "`morris`"]),
        (MODEL, ["`inputs` must be given"]),
        (MARGINALS, ["`model` must be given"]),
        (f"budgte = 5\n{MARGINALS}", ["no key `budgte` (perhaps `budget`)", "`threshold`"]),
        (f'method = "morris"\nsampler = "vine"\n{MARGINALS}', ["no key `sampler`", "`levels`"]),
        (f'budget = "many"\n{MARGINALS}', ["`budget`: expected a whole number; got 'many'"]),
        (f"seed = 1.5\n{MARGINALS}", ["`seed`: expected a whole number"]),
        (f"threshold = true\n{MARGINALS}", ["`threshold`: expected a number; got true"]),
        (f'failures = "skip"\n{MARGINALS}', ['`failures`: expected "stop" or "drop"']),
        (f"groups = {{ g = [1] }}\n{MARGINALS}", ["`groups.g[1]`: expected text"]),
        (f"[inputs]\n{THREE}budget = 5", ["`inputs`", "Move `budget` above"]),
        (f"[inputs]\ncorr = 0.5\n{MARGINALS}", ["`inputs`", "with `scale`"]),
        ("[inputs]\nmean = { a = 1 }", ["`kind` is missing", "`gaussian`"]),
        ('inputs = "absent.csv"', ["`inputs`", "absent.csv"]),
        ("inputs = 3", ["`inputs`: expected a table"]),
        (f'{MARGINALS}c = "lognormal 5, 0.4"', ["`inputs.marginals.c`: expected a fixed number"]),
        (f'{MARGINALS}c = {{ kind = "gama" }}', ["`inputs.marginals.c.kind`", "perhaps `gamma`"]),
        (f'{MARGINALS}c = {{ kind = "gamma", shape = 2 }}', ["no key `shape`", "`kind`, `a`, `loc` and `scale`"]),
        (f'{MARGINALS}c = {{ kind = "gamma", a = -2 }}', ["`inputs.marginals.c`"]),
        (f'{MARGINALS}c = {{ kind = "loguniform", low = -1, high = 10 }}', ["`inputs.marginals.c`", "0 < low"]),
        (f'[inputs]\n{THREE}corr = "draws.csv"', ["`inputs.corr`", "down its first column"]),
        (f'model = "code.py"\n{MARGINALS}', ["`model`", "model.py:predict"]),
        (f'model = "code.py:g"\n{MARGINALS}', ["`model`", "has no `g`"]),
        (f"{MARGINALS}[model]\nworkers = 2", ["`model`", "exactly one of"]),
        (f'{MARGINALS}[model]\nsbml = "m.xml"', ["`model`", "`times` must be given"]),
        (f'{MARGINALS}[model]\nfunction = "code.py:f"\nworkers = 0', ["`model`", "`workers` must be"]),
        (f'outputs = "a"\n{MARGINALS}', ["`outputs`", "is a distribution"]),
    ],
)
def test_a_mistake_names_its_key_and_what_is_allowed(cli, write, text, words):
    status, out, err = cli(f"run {write(text)} --out out")
    assert (status, out) == (2, "")
    assert [word for word in words if word not in err] == [], err


def test_any_value_in_any_place_is_read_or_refused(write):
    text = """method = "shapley"
    seed = 1
    budget = 500
    groups = { g = "a" }
    estimator = { kind = "permutations" }
    constraint = "code.py:below"
    model.function = "code.py:f"
    model.workers = 1
    inputs.kind = "copula"
    inputs.corr = 0.5
    inputs.scale = "latent"
    inputs.complete = false
    inputs.marginals.a.kind = "truncated"
    inputs.marginals.a.low = 0
    inputs.marginals.a.distribution = { kind = "norm" }
    inputs.marginals.b = { kind = "norm" }"""
    lines = text.splitlines()
    for place, line in enumerate(lines):
        for value in ("-1", "nan", "true", '""', "[]", '[[1], ["a"]]', "{}", "{ kind = [] }", "2020-01-01"):
            changed = [*lines[:place], f"{line.partition('=')[0]}= {value}", *lines[place + 1 :]]
            try:
                study = StudyFile(write("\n".join(changed)), {})
                study.arguments(), study.model()
            except ap.InputError as error:
                assert "s.toml" in str(error)


def test_inspect(cli, write):
    status, out, _ = cli(f"inspect {write(MARGINALS)}")
    assert status == 0
    assert "independent" in out


@pytest.mark.parametrize("method", ["shapley", "morris", "two_stage_delta"])
def test_any_method_through_design_and_collect(cli, write, method):
    path = write(f'method = "{method}"\n{MARGINALS}')
    assert cli(f"design {path} --budget 600 --seed 2 --out plan").status == 0
    if method != "shapley":
        assert "--study STUDY.toml" in cli("collect plan --out out").err
    for _ in range(5):
        runs = pd.read_csv("plan/runs.csv")
        runs[["run_id"]].assign(y=f(runs))[::-1].to_csv("results.csv", index=False)
        if (status := cli(f"collect plan results.csv --study {path} --out out").status) != 4:
            break
    assert status == 0
    options = {"fewest_rounds": True} if method == "shapley" else {}
    expected = getattr(ap, method)(ap.Copula(NORMALS), f, budget=600, rng=2, **options)
    assert_frame_equal(ap.load("out").to_frame(), expected.to_frame(), check_exact=True)


def test_a_study_file_that_changed_since_its_design(cli, write):
    path = write(f'method = "morris"\n{MARGINALS}')
    assert cli(f"design {path} --out plan").status == 0
    write(f'method = "morris"\n{MARGINALS.replace("sd = 1", "sd = 2")}')
    status, _, err = cli(f"collect plan --study {path} --out out")
    assert status == 2
    assert "no longer plans the runs" in err


def test_labels_come_from_the_file_and_the_options_and_a_wrong_name_costs_no_result(cli, write, folder):
    study = write(f'method = "prcc"\nbudget = 300\n{MODEL}{MARGINALS}[labels]\na = "Dose"\n[units]\ny = "kg"\n')
    status, out, err = cli(f"run {study} --label y=Yield --unit z[k=1]=mg --out out")
    assert status == 0
    assert "Yield has a mean of 0 kg" in out
    assert "Dose has the strongest PRCC" in " ".join(out.split())
    assert "the unit of `z[k=1]` is left out" in err
    assert ap.load(folder / "out").labels == {"a": "Dose", "y": "Yield"}
