"""EVPPI from a table of 10,000 rows by 20 inputs, beside the spline regressions of R's voi. Needs R with mgcv.

Each gives all single inputs and three sets, at 20 amounts of willingness to pay. As in voi, the incremental cost and
effect are each fitted once for a set, by a tensor product of cubic splines. Both are timed in seconds of CPU, without
start-up or reading; mgcv's time includes no intervals.
"""

import io
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import HERE, Figure

import apportion as ap

sys.path.insert(0, str(HERE.parent / "tests"))
from decision_cases import TREATMENTS, beside

TABLES, ROWS = 8, 10_000
PRICES = tuple(range(2_000, 42_000, 2_000))

# The arguments are the prices, and then each set, with commas between their members.
SPLINES = """
library(mgcv)
given <- strsplit(commandArgs(trailingOnly = TRUE), ",")
prices <- as.numeric(given[[1]])
runs <- read.csv(file("stdin"))
spent <- system.time(values <- sapply(given[-1], function(members) {
  term <- paste0("te(", toString(members), ", bs = 'cr'", if (length(members) > 3) ", k = 4", ")")
  smooth <- function(output) fitted(gam(reformulate(term, output), data = runs))
  gains <- outer(smooth("effect"), prices) - smooth("cost")
  colMeans(pmax(gains, 0)) - pmax(colMeans(gains), 0)
}))
cat(spent[["user.self"]] + spent[["sys.self"]], values)
"""


def splines(x: pd.DataFrame, y: pd.DataFrame) -> tuple[float, np.ndarray]:
    """The seconds, and the values: (inputs and sets, prices)."""
    runs = x.assign(cost=y.cost_new - y.cost_old, effect=y.effect_new - y.effect_old)
    lists = [map(str, PRICES), *([name] for name in x), *TREATMENTS.sets.values()]
    command = ["Rscript", "-e", SPLINES.strip().replace("{\n", "{").replace("\n", ";"), *map(",".join, lists)]
    printed = subprocess.run(command, input=runs.to_csv(), capture_output=True, text=True, check=True).stdout
    numbers = np.loadtxt(io.StringIO(printed))
    return numbers[0], numbers[1:].reshape(-1, len(PRICES))


def ours(x: pd.DataFrame, y: pd.DataFrame, seed: int) -> tuple[float, np.ndarray]:
    start = time.process_time()
    result = ap.value_of_information(x, outputs=y, willingness_to_pay=PRICES, sets=TREATMENTS.sets, rng=seed)
    seconds = time.process_time() - start
    return seconds, result.to_frame().query("measure == 'evppi'").estimate.to_numpy().reshape(len(PRICES), -1).T


def worst_from_runs(seed: int) -> float:
    """Given the distribution and the model, at the published price: the worst error of any value, over the EVPI."""
    truth, asked = TREATMENTS.truth((10_000,))[10_000], {"willingness_to_pay": 10_000, "sets": TREATMENTS.sets}
    result = ap.value_of_information(TREATMENTS.joint, TREATMENTS.model, budget=2_000, rng=seed, **asked)
    return float(beside(result, truth).eval("estimate - truth").abs().max() / truth["evpi", ""])


def figures() -> Iterator[Figure]:
    yield Figure("2,000 runs: worst error over the EVPI", np.mean(list(map(worst_from_runs, range(5)))), at_most=0.0075)
    if not shutil.which("Rscript"):
        yield Figure("R with mgcv is installed (in Debian, r-cran-mgcv)", 0, at_least=1)
        return
    truth = TREATMENTS.truth(PRICES)
    seconds, squares = np.zeros(2), np.zeros((2, len(truth) - 1))
    for seed in range(TABLES):
        y = TREATMENTS.model(x := TREATMENTS.draws(ROWS, seed))
        for k, (spent, values) in enumerate([ours(x, y, seed), splines(x, y)]):
            seconds[k] += spent / TABLES
            squares[k] += np.square((values - truth.loc["evppi"]) / truth.loc["evpi", ""]).mean(axis=1) / TABLES
    yield Figure("seconds", seconds[0])
    yield Figure("time over mgcv's", seconds[0] / seconds[1], at_most=0.5)
    for name, part in {"inputs": squares[:, :20], "sets": squares[:, 20:]}.items():
        errors = np.sqrt(part.mean(axis=1))
        yield Figure(f"{name}: RMSE over the EVPI", errors[0])
        yield Figure(f"{name}: RMSE over mgcv's", errors[0] / errors[1], at_most=1)
