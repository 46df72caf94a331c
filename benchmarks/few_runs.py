"""The emulator beside scikit-learn's Gaussian process, from 30 to 1,000 runs; and the cost of a whole analysis."""

from collections.abc import Iterator

from few_runs_jobs import FUNCTIONS
from harness import Figure, fresh
from peers import report
from scipy.stats import gmean

SEEDS = {30: 3, 100: 2, 300: 1, 1_000: 1}  # by runs
SETUP = """
import time, numpy as np, apportion as ap
from scipy import stats
names = [f"x{j}" for j in range(SIZE)]
corr = 0.5 ** abs(np.subtract(*np.indices((SIZE, SIZE))))
joint = ap.Copula(dict.fromkeys(names, stats.uniform(1, 1)), corr=corr, scale="latent")
weights, times = 1 / np.arange(1, SIZE + 1), np.linspace(0.2, 2, OUTPUTS)
def model(x):
    return x[["x1"]].to_numpy() * np.sin(np.outer(x @ weights, times)) + np.sqrt(x[["x2"]].to_numpy())
start = time.process_time()
shares = JOB.to_frame().query("measure != 'delta'")
print(time.process_time() - start, (shares["high"] - shares["low"]).max() / 2)
"""
COSTS = {
    "100 runs of 10 inputs": (10, 1, "ap.analyze(joint, model, budget=100, rng=0)", 10),
    "1,000 given runs of 30 inputs and 100 outputs": (
        30,
        100,
        "ap.shapley(joint, runs=(x := joint.sample(1_000, rng=0)), outputs=model(x), rng=0)",
        120,
    ),
}


def costs() -> Iterator[Figure]:
    for name, (size, outputs, job, most) in COSTS.items():
        cost = fresh(["-c", f"SIZE, OUTPUTS = {size}, {outputs}{SETUP.replace('JOB', job)}"])
        seconds, widest = map(float, cost.printed.split())
        yield Figure(f"{name}: CPU seconds", seconds, at_most=most)
        yield Figure(f"{name}: widest half-width", widest)
        yield Figure(f"{name}: MB", cost.megabytes, at_most=2_000)


def errors() -> Iterator[Figure]:
    gains = []
    for name in FUNCTIONS:
        jobs = {f"{name}:{runs}:{seeds}": f"{name}, {runs:,} runs" for runs, seeds in SEEDS.items()}
        (ours, _), (theirs, _) = (
            report("few_runs_jobs.py", tool, list(jobs)) for tool in ("apportion", "scikit-learn")
        )
        for job, label in jobs.items():
            gains.append(theirs[job]["error"] / ours[job]["error"])
            yield Figure(f"{label}: error", ours[job]["error"])
            yield Figure(f"{label}: scikit-learn's error over ours", gains[-1])
            yield Figure(f"{label}: scikit-learn's time over ours", theirs[job]["seconds"] / ours[job]["seconds"])
    yield Figure("scikit-learn's error over ours, geometric mean", gmean(gains), at_least=3)


def figures() -> Iterator[Figure]:
    yield from costs()
    yield from errors()
