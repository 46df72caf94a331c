"""What every_job.py times. Given a size, a job prepares its inputs in the current folder and returns the call."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import HERE
from problems import Chain
from scipy import stats

import apportion as ap
from apportion.models import as_model

sys.path.append(str(HERE.parent / "tests"))
import reader_samples


class Job(NamedTuple):
    size: int
    unit: str
    prepare: Callable[[int], Callable[[], object]]


PROBLEM, NAMES = Chain(5), [f"x{j}" for j in range(5)]
MODEL, SKEWED = PROBLEM.model(exponential=True), dict.fromkeys(NAMES, stats.gamma(3))
NORMAL = ap.Gaussian(dict.fromkeys(NAMES, 0), PROBLEM.cov)
INDIVIDUAL, RATES = ap.Copula({"eta": stats.norm()}), ap.LogNormal(median={"k": 0.5}, cv=0.2)
PAIRS = [{"between": NAMES[j : j + 2], "family": "clayton", "tau": 0.4} for j in range(4)]
SIMULATOR = "import sys; print('y'); [print(row.split(',')[-1].strip()) for row in list(sys.stdin)[1:]]"
DECAY = """<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model id="decay">
<listOfParameters><parameter id="k" value="0.5"/><parameter id="A" value="10" constant="false"/></listOfParameters>
<listOfRules><rateRule variable="A"><math xmlns="http://www.w3.org/1998/Math/MathML">
<apply><times/><cn>-1</cn><ci>k</ci><ci>A</ci></apply></math></rateRule></listOfRules></model></sbml>"""
STUDY = """method = "shapley"
model = "model.py:model"
[inputs]
scale = "spearman"
corr = [["a", "b", 0.6]]
marginals = { a = { kind = "gamma", a = 3 }, b = { kind = "gamma", a = 5 }, c = { kind = "norm" } }
"""


def runs(size: int, study, inputs=NORMAL, **options) -> Job:
    return Job(size, "runs", lambda n: partial(study, inputs, MODEL, budget=n, rng=0, **options))


def given(study) -> Job:
    return Job(2_000, "draws", lambda n: partial(study, rows := PROBLEM.draws(n), outputs=MODEL(rows), rng=0))


def sampled(build) -> Job:
    return Job(10_000, "rows", lambda n: lambda: build().sample(n, rng=0))


def fitted(method, size: int = 1_000) -> Job:
    return Job(size, "draws", lambda n: partial(ap.fit, PROBLEM.draws(n), method, rng=0))


def called(size: int, build, inputs=RATES) -> Job:
    return Job(size, "runs", lambda n: partial(evaluate, build(), inputs.sample(n, rng=0)))


def evaluate(model, rows: pd.DataFrame) -> None:
    with as_model(model).running(False) as run:
        run(rows)


def written(name: str, text: str) -> str:
    Path(name).write_text(text)
    return name


def draws_file(count: int) -> str:
    return written("draws.csv", PROBLEM.draws(count).to_csv(index=False))


def exposure(x):
    return np.exp(x["x0"] / 4 + x["eta"] / 3)


@cache
def decay():
    options = {"initial": {"c": 10}, "parameters": ["k"], "span": (0, 4), "outputs": {"auc": ap.ode.integral("c")}}
    return ap.ode(lambda t, y, p: {"c": -p.k * y.c}, **options)


@cache
def result_with(outputs: int):
    weights = np.random.default_rng(0).random((5, outputs))
    return ap.shapley(NORMAL, lambda x: x.to_numpy() @ weights, budget=2_000, rng=0)


@cache
def joint_from(draws: int):
    return ap.fit(PROBLEM.draws(draws), "gaussian-copula", rng=0)


def saved(thing, path: str) -> str:
    thing.save(path)
    return path


def correlations(entries: int) -> np.ndarray:
    """A symmetric matrix that is not positive definite."""
    upper = np.triu(np.random.default_rng(0).uniform(-0.9, 0.9, [round(entries**0.5)] * 2), 1)
    return upper + upper.T + np.eye(len(upper))


def chain_of_pairs(entries: int) -> dict:
    return {(f"x{j}", f"x{j + 1}"): 0.5 for j in range(round(entries**0.5) - 1)}


def estimates(entries: int):
    size = round(entries**0.5)
    names, errors = [f"THETA{j + 1}" for j in range(size)], np.full(size, 0.1)
    written("run.cov", reader_samples.matrix("cov", names, errors, Chain(size).cov))
    return partial(ap.read_estimates, written("run.ext", reader_samples.ext(names, np.ones(size), errors)))


def listed(read, header: str, line: str) -> Job:
    return Job(40, "inputs", lambda n: partial(read, written("list.txt", header + "".join(map(line.format, range(n))))))


def calibration(count: int):
    times = np.linspace(0.1, 4, count)
    observed = pd.Series(10 * np.exp(-times / 2 + np.random.default_rng(0).normal(0, 0.1, count)), times)
    priors, options = {"k": stats.lognorm(0.7, scale=0.4)}, {"likelihood": "lognormal", "noise": 0.1, "rng": 0}
    return partial(ap.calibrate, priors, decay(), {"c": observed}, budget=200_000, **options)


def answered(budget: int) -> str:
    rows = ap.design(NORMAL, "plan", budget=budget, rng=0).runs
    return written("results.csv", rows[["run_id"]].assign(y=MODEL(rows[NAMES])).to_csv(index=False))


def shell(line: str):
    written("model.py", "import numpy as np\n\ndef model(x):\n    return np.exp(x.sum(axis=1) / 10)\n")
    return partial(subprocess.run, [sys.executable, "-m", "apportion", *line.split()], check=True, capture_output=True)


FUNCTIONS = {
    "analyze": Job(1_000, "draws", lambda n: partial(ap.analyze, PROBLEM.draws(n), MODEL, rng=0)),
    "analyze, from outputs": given(ap.analyze),
    "shapley": runs(2_000, ap.shapley),
    "shapley, Permutations": runs(10_000, ap.shapley, estimator=ap.Permutations()),
    "shapley, AllSubsets": runs(10_000, ap.shapley, estimator=ap.AllSubsets()),
    "sobol": runs(2_000, ap.sobol),
    "Study": Job(2_000, "runs", lambda n: lambda: ap.Study(NORMAL, budget=n, rng=0).run(MODEL)),
    **{study.__name__: given(study) for study in (ap.delta, ap.pawn, ap.optimal_transport)},
    **{study.__name__: runs(10_000, study) for study in (ap.two_stage_delta, ap.compare, ap.linearised, ap.prcc)},
    **{study.__name__: runs(5_000, study, NORMAL.independent()) for study in (ap.two_matrix, ap.efast)},
    **{study.__name__: runs(500, study, NORMAL.independent()) for study in (ap.pce, ap.morris, ap.dgsm)},
    "nested": Job(
        200, "populations", lambda n: partial(ap.nested, NORMAL, INDIVIDUAL, exposure, outer=n, inner=200, rng=0)
    ),
    "population_model": called(200, lambda: ap.population_model(INDIVIDUAL, exposure, statistics="p95"), NORMAL),
    "design": Job(2_000, "runs", lambda n: partial(ap.design, NORMAL, "plan", budget=n, rng=0)),
    "collect": Job(2_000, "runs", lambda n: partial(ap.collect, "plan", answered(n))),
    **{f"fit, {method}": fitted(method) for method in ("auto", "mixture", "gaussian-copula", "vine")},
    "fit, Autoregressive": fitted(ap.Autoregressive(most_steps=200), 300),
    "fit, Diffusion": fitted(ap.Diffusion(most_steps=200), 300),
    "load_joint": Job(10_000, "draws", lambda n: partial(ap.load_joint, saved(joint_from(n), "joint.npz"))),
    "Gaussian": sampled(lambda: ap.Gaussian(dict.fromkeys(NAMES, 0), PROBLEM.cov)),
    "LogNormal": sampled(lambda: ap.LogNormal(mean=dict.fromkeys(NAMES, 1), cv=0.3, corr=PROBLEM.cov)),
    "Copula": sampled(lambda: ap.Copula(SKEWED, PROBLEM.cov, scale="pearson")),
    "Vine": sampled(lambda: ap.Vine(SKEWED, PAIRS)),
    "Blocks": sampled(lambda: ap.Blocks(NORMAL, RATES)),
    "Driven": sampled(lambda: ap.Driven(NORMAL, lambda x: {"sum": x.x0 + x.x1, "product": x.x0 * x.x2})),
    "Categorical": sampled(lambda: ap.Copula({"x": ap.Categorical(["a", "b", "c"])})),
    "Empirical": sampled(lambda: ap.Copula({"x": ap.Empirical(np.arange(1_000.0))})),
    "lognormal": sampled(lambda: ap.Copula({"x": ap.lognormal(mean=1, cv=0.3)})),
    "loguniform": sampled(lambda: ap.Copula({"x": ap.loguniform(low=1, high=100)})),
    "pert": sampled(lambda: ap.Copula({"x": ap.pert(low=0, mode=1, high=3)})),
    "truncated": sampled(lambda: ap.Copula({"x": ap.truncated(stats.gamma(3), low=1, high=5)})),
    "nearest_correlation": Job(100, "entries", lambda n: partial(ap.nearest_correlation, correlations(n))),
    "complete_correlation": Job(100, "entries", lambda n: partial(ap.complete_correlation, chain_of_pairs(n))),
    "read_draws": Job(10_000, "draws", lambda n: partial(ap.read_draws, draws_file(n))),
    "Draws.diagnostics": Job(10_000, "draws", lambda n: partial(getattr, ap.read_draws(draws_file(n)), "diagnostics")),
    "as_draws": Job(10_000, "draws", lambda n: partial(ap.as_draws, PROBLEM.draws(n))),
    "read_estimates": Job(100, "entries", estimates),
    "read_salib": listed(ap.read_salib, "", "x{} 0 1\n"),
    "read_petab": listed(
        ap.read_petab,
        "parameterId\tparameterScale\tlowerBound\tupperBound\tnominalValue\testimate\n",
        "x{}\tlog10\t0.01\t100\t1\t1\n",
    ),
    "Model, row by row": called(2_000, lambda: ap.Model(lambda row: row["k"] ** 2, takes="row")),
    "command": called(10_000, lambda: ap.command([sys.executable, "-c", SIMULATOR])),
    "ode": called(10_000, decay),
    "sbml": called(200, lambda: ap.sbml(written("decay.xml", DECAY), times=[1, 4], outputs="A")),
    "calibrate": Job(5, "observations", calibration),
    "Result, printed": Job(3, "outputs", lambda n: partial(str, result_with(n))),
    "Result.save": Job(3, "outputs", lambda n: partial(result_with(n).save, "out")),
    "load": Job(3, "outputs", lambda n: partial(ap.load, saved(result_with(n), "out"))),
}
COMMANDS = {
    "analyze": Job(1_000, "draws", lambda n: shell(f"analyze {draws_file(n)} --model model.py:model --out out")),
    "run": Job(2_000, "runs", lambda n: shell(f"run {written('study.toml', STUDY)} --budget {n} --out out")),
    "inspect": Job(10_000, "draws", lambda n: shell(f"inspect {draws_file(n)}")),
    "design": Job(2_000, "runs", lambda n: shell(f"design {draws_file(1_000)} --budget {n} --out plan")),
    "collect": Job(2_000, "runs", lambda n: shell(f"collect plan {answered(n)} --out out")),
}
