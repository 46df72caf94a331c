"""Indices of dependent normal inputs in each tool, run by its own interpreter: python dependent_jobs.py TOOL JOB...

A job is METHOD:INPUTS:RUNS:SEEDS, and the last line printed is the JSON that `peers.report` describes. Each adapter
also computes intervals where its tool can.
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
from problems import Chain

RESAMPLES = 100
FROM_GIVEN_RUNS = ("pawn", "optimal_transport")  # these get the linear output, and the others its exponential


def apportion(method, problem, runs, seed):
    import apportion as ap

    if method in FROM_GIVEN_RUNS:
        rows, values = given(problem, runs, seed)
        return getattr(ap, method)(rows, outputs=values, resamples=RESAMPLES, rng=seed).to_frame().estimate
    joint = ap.Gaussian({f"x{j}": 0 for j in range(problem.size)}, problem.cov)
    table = getattr(ap, method)(joint, problem.model(True), budget=runs, rng=seed, progress=False).to_frame()
    wanted = ["shapley"] if method == "shapley" else ["first_full", "total_independent"]
    return table.set_index("measure").estimate[wanted]


def salib(method, problem, runs, seed):
    from SALib.analyze import pawn

    rows, values = given(problem, runs, seed)
    return pawn.analyze({"num_vars": problem.size, "names": list(rows)}, rows.to_numpy(), values)["median"]


def jaxgsa(method, problem, runs, seed):
    import jaxgsa as jg

    normal = {"dist": "gaussian", "mean": 0.0, "variance": 1.0}
    joint = jg.Problem.from_dict({f"x{j}": normal for j in range(problem.size)}, correlation=problem.cov)
    options = {"n_bootstrap": RESAMPLES, "key": seed, "verbose": False}
    if method in FROM_GIVEN_RUNS:
        rows, values = given(problem, runs, seed)
        found = getattr(jg, method).analyze(joint, rows.to_numpy(), values, **options)
        return found.pawn if method == "pawn" else found.ot
    subsets, blocks = ("all", 2**problem.size) if method == "shapley" else ("singletons", 2 * problem.size + 1)
    design = jg.kucherenko.sample(joint, base_n=runs // blocks, subsets=subsets, seed=seed, verbose=False)
    assert len(design.samples) == runs
    found = jg.kucherenko.analyze(design, problem.model(True)(pd.DataFrame(design.samples)), **options)
    return found.shapley().Sh if method == "shapley" else np.append(found.S1, found.ST)


def given(problem, runs, seed):
    rows = problem.draws(runs, seed)
    return rows, problem.model(False)(rows)


def main(tool, jobs):
    warnings.simplefilter("ignore")
    run, report = globals()[tool.lower()], {}
    for job in jobs:
        method, *numbers = job.split(":")
        (size, runs, seeds), estimates, times = map(int, numbers), [], []
        for seed in range(1, seeds + 1):
            start = time.perf_counter()
            estimates.append(np.ravel(run(method, Chain(size), runs, seed)).tolist())
            times.append(time.perf_counter() - start)
        report[job] = {"estimates": estimates, "seconds": min(times)}
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
