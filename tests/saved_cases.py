"""What the archives in tests/saved hold. Run with a release installed, this writes that release's files:

python tests/saved_cases.py tests/saved/version_N

Files that a release wrote are never written again, so only add to these cases.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import apportion as ap

# Only sums and products, and a generator whose stream NumPy never changes, so that every machine has the same draws.
_u, _v, _w, _x = np.random.RandomState(1).random_sample((4, 300))
CURVED = pd.DataFrame({"a": 2 * _u - 1, "b": (2 * _u - 1) * (2 * _u - 1) + 0.2 * _v})
DRAWS = pd.DataFrame({"a": _u + _v + _w, "b": _u + _x}).head(150)
MIXED = ap.as_draws(
    pd.DataFrame(
        {
            "raw": 1e3 * (_u + _v + _w - 1.5),
            "log": np.exp(2 * stats.norm.ppf(_x)).round(6),
            "logit": (1 / (1 + np.exp(-2 * stats.norm.ppf(_u[::-1])))).round(6),
            "flat": _v[::-1] - 3,
            "meal": np.where(_w[::-1] > 0.5, "fed", "fasted"),
            "weight": 1 + _x[::-1],
            "chain": np.repeat([1, 2], 150),
        }
    ),
    weights="weight",
)
_z = stats.norm.ppf([_w, _x])
SCALES = CURVED.assign(log=np.exp(_z[0]).round(6), logit=stats.logistic.cdf(_z[0] + 0.1 * _z[1]).round(6))
UNIFORM = ap.Copula({"a": stats.uniform(0, 2), "b": stats.uniform(1, 2)})
GAUSSIAN = ap.Gaussian({"a": 1, "b": 2}, [[1, 0.6], [0.6, 2]])


def model(x):
    return x.a + x.a * x.b


def failing(x):
    return model(x).where(x.a < 2.2)


def by_meal(x):
    return x.a * x.dose + x.n + 2 * (x.meal == "fed") + x.b


def constraint(x):
    return x.a < 4


def log_density(x):
    return stats.multivariate_normal([1, 2], GAUSSIAN.cov).logpdf(x)


def counting(calls):
    def counted(x):
        calls.append(len(x))
        return x.a + x.a * x.b

    return counted


def calibration():
    observed = {"y": [1.1, 0.7, 1.3, 0.9]}
    return ap.calibrate({"a": stats.norm()}, lambda x: x.a + 0, observed, likelihood="normal", noise=1, rng=0)


def check():
    Path("check.toml").write_text(
        'method = "check"\n[inputs]\nkind = "gaussian"\nmean = {a = 0, b = 0}\ncov = [[1, 0.5], [0.5, 1]]'
    )
    subprocess.run([sys.executable, "-m", "apportion", "run", "check.toml", "--out", "check"], check=True)
    return ap.load("check")


RESULTS = {
    "analyze": lambda: ap.analyze(DRAWS, lambda x: {"y": model(x), "flat": 0 * x.a}, budget=200, rng=0),
    "two_stage_delta": partial(ap.two_stage_delta, GAUSSIAN, model, budget=1_200, resamples=200, rng=0),
    "two_matrix": partial(ap.two_matrix, UNIFORM, model, budget=400, second_order=True, rng=0),
    "morris": partial(ap.morris, UNIFORM, model, budget=100, rng=0),
    "nested": partial(
        ap.nested,
        ap.Gaussian({"a": 1}, [[1]]),
        ap.Gaussian({"b": 0}, [[1]]),
        model,
        outer=32,
        inner=20,
        percentiles=[50],
        targets=(0, 2),
        rng=0,
    ),
    "linearised": partial(ap.linearised, GAUSSIAN, model, budget=300, rng=0),
    "comparison": partial(ap.compare, GAUSSIAN, model, budget=800, rng=0),
    "check": check,
    "calibration": calibration,
}

TINY = {"width": 8, "depth": 1, "most_steps": 300}
JOINTS = {
    "auto": (MIXED, "auto"),
    "mixture": (SCALES, "mixture"),
    "gaussian-copula": (CURVED, "gaussian-copula"),
    "independent": (CURVED, "independent"),
    "vine": (DRAWS, "vine"),
    "autoregressive": (CURVED, ap.Autoregressive(**TINY)),
    "autoregressive-gaussian": (CURVED, ap.Autoregressive("gaussian", adapt=False, **TINY)),
    "diffusion": (CURVED, ap.Diffusion(**TINY)),
    "repaint": (CURVED, ap.Diffusion("repaint", steps=10, resampling=2, adapt=False, **TINY)),
}

EVERY_MARGINAL = ap.Blocks(
    ap.Copula({"a": stats.gamma(3), "b": stats.uniform(0, 4)}, 0.5, scale="spearman", df=5),
    {"dose": 0.5, "n": stats.binom(4, 0.5), "meal": ap.Categorical({"fed": 0.3, "fasted": 0.7})},
)
CODE = {"constraint": constraint, "log_density": log_density}

# The inputs, the model, the options, and whether the study is saved finished or with a round planned.
STUDIES = {
    "gaussian": (GAUSSIAN, model, {}, True),
    "lognormal": (ap.LogNormal(mean={"a": 1, "b": 2}, cv=0.3, corr=0.5), model, {}, False),
    "copula": (ap.Copula({"a": stats.norm(1), "b": stats.uniform(0, 4)}, 0.5, scale="kendall"), model, {}, False),
    "blocks": (EVERY_MARGINAL, by_meal, {"groups": {"food": ["meal", "n"]}}, False),
    "draws": (DRAWS, model, {"measures": ["shapley", "first_full", "total_full", "delta"]}, True),
    "draws-dropped": (DRAWS, failing, {"failures": "drop", "constraint": constraint}, True),
    "draws-log_density": (GAUSSIAN.sample(200, rng=0), model, {"log_density": log_density}, False),
    "permutations": (GAUSSIAN, model, {"estimator": ap.Permutations(inner=4), "budget": 1_000}, False),
    "all_subsets": (GAUSSIAN, model, {"estimator": ap.AllSubsets(), "budget": 1_000}, True),
}

# The first argument of `design`, and its options.
DESIGNS = {
    "stated": (UNIFORM, {"budget": 150, "shards": 2}),
    "draws": (DRAWS, {"budget": 150, "fewest_rounds": False}),
    "permutations": (UNIFORM, {"budget": 300, "measures": ["shapley"], "estimator": ap.Permutations(inner=2)}),
    "replayed-morris": (partial(ap.morris, UNIFORM, levels=6), {"budget": 60}),
    "replayed-prcc": (partial(ap.prcc, DRAWS), {"budget": 120}),
    "replayed-permutations": (partial(ap.shapley, UNIFORM, estimator=ap.Permutations(inner=2)), {"budget": 300}),
}

# The analysis, and the model's `version`.
STORES = {
    "version": (partial(ap.prcc, DRAWS, budget=120, rng=0), "1"),
    "code": (partial(ap.prcc, DRAWS, budget=120, rng=0), None),
    "rounds": (partial(ap.morris, UNIFORM, budget=60, rng=0), "1"),
    "variance": (partial(ap.sobol, UNIFORM, budget=150, rng=0), "1"),
}


def readings(joint):
    """Numbers that depend on every part of a fit."""
    rows, names = joint.draws.to_frame()[list(joint.names)].head(3), list(joint.names)
    tables = [joint.sample(3, rng=0), joint.redraw(rows, names[:1], rng=0)]
    # RePaint would train, and save, a second and larger network.
    if not joint.discrete and getattr(joint.method, "conditioning", None) != "repaint":
        tables.append(pd.DataFrame(joint.to_normal(rows, names[::-1])))
    return [value for table in tables for value in table.to_numpy(object).ravel().tolist()]


def simulated(runs):
    return runs[["run_id"]].assign(y=model(runs))


def method_of(first):
    return {"method": first} if callable(first) else {}


def finished(folder, standing, first):
    while standing.result is None:
        standing = ap.collect(folder, simulated(standing.runs), **method_of(first))
    return standing.result


def estimates(result):
    return json.loads(result.to_frame()[["input", "measure", "estimate", "low", "high"]].to_json(orient="records"))


def write_results(folder):
    for name, make in RESULTS.items():
        make().save("result")
        (folder / name).mkdir(parents=True)
        text = Path("result/result.json").read_text().replace(f"{Path.cwd()}{os.sep}", "")  # from a study file
        (folder / name / "result.json").write_text(text)


def write_joints(folder):
    for name, (draws, method) in JOINTS.items():
        joint = ap.fit(draws, method, rng=0)
        values = readings(joint)  # first, since a diffusion model trains its Rosenblatt map on demand
        joint.save(folder / f"{name}.npz")
        yield name, {"readings": values}


def write_studies(folder):
    for name, (inputs, f, options, finish) in STUDIES.items():
        study = ap.Study(inputs, **{"measures": ["shapley"], "budget": 160, "rng": 0} | options)
        if finish:
            study.run(f)
        rows = study.plan()
        study.save(folder / f"{name}.npz")
        state = {"runs": study.runs, "planned": None if rows is None else [len(rows), rows.a.sum()]}
        yield name, state | {"estimates": estimates(study.run(f))}


def write_designs(folder):
    for name, (first, options) in DESIGNS.items():
        standing = ap.design(first, name, rng=0, **options)
        if len(standing.runs) < 30:  # a round that only tests the model
            standing = ap.collect(name, simulated(standing.runs), **method_of(first))
        some = simulated(standing.runs).iloc[::2]
        some.iloc[0, 1] = np.nan
        standing = ap.collect(name, some, **method_of(first))
        shutil.copytree(name, folder / name)
        state = {"received": standing.received, "missing": len(standing.missing), "failed": len(standing.failed)}
        yield name, state | {"estimates": estimates(finished(name, standing, first))}


def write_stores(folder):
    for name, (analysis, version) in STORES.items():
        yield name, {"estimates": estimates(analysis(ap.Model(counting([]), store=folder / name, version=version)))}


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        out = Path(scratch) / "saved"
        write_results(out / "results")
        writers = {"joints": write_joints, "studies": write_studies, "designs": write_designs, "stores": write_stores}
        for kind, write in writers.items():
            lines = [f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in write(out / kind)]
            (out / kind / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        shutil.make_archive(str(archive), "zip", out)
