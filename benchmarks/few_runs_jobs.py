"""One tool's emulators of the test functions: python few_runs_jobs.py TOOL FUNCTION:RUNS:SEEDS ...

It runs in the tool's own environment. The first-order and total indices of each emulator's mean, and of the function
itself, come from one two-matrix design, so that their gap is the emulator's error and not the design's.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import stats

OAKLEY = np.loadtxt(Path(__file__).with_name("oakley_ohagan.csv"), delimiter=",")


def between(*ranges: tuple[float, float]) -> list:
    return [stats.uniform(low, high - low) for low, high in ranges]


def wing_weight(x: np.ndarray) -> np.ndarray:
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = x.T
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    return 0.036 * area**0.758 * fuel**0.0035 * pressure**0.006 * shape * (load * gross) ** 0.49 + area * paint


def ishigami(x: np.ndarray) -> np.ndarray:
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


def oakley(x: np.ndarray) -> np.ndarray:
    return x @ OAKLEY[0] + np.sin(x) @ OAKLEY[1] + np.cos(x) @ OAKLEY[2] + np.vecdot(x @ OAKLEY[3:], x)


def step(x: np.ndarray) -> np.ndarray:
    return (x[:, 0] + x[:, 1] / 2 > 0.8) + x[:, 2] / 2 + x[:, 3] ** 2 / 4


def epidemic(x: np.ndarray) -> np.ndarray:
    """Daily infections of an SEIR model, for 120 days."""
    reproduction, latent, infectious, seeded, immune = x.T
    susceptible, exposed, ill, days = 1 - immune, seeded, seeded, []
    for _ in range(120):
        days.append(susceptible * -np.expm1(-reproduction * ill / infectious))
        susceptible, exposed, ill = (
            susceptible - days[-1],
            exposed + days[-1] - exposed / latent,
            ill + exposed / latent - ill / infectious,
        )
    return np.transpose(days)


WING = (
    (150, 200),
    (220, 300),
    (6, 10),
    (-10, 10),
    (16, 45),
    (0.5, 1),
    (0.08, 0.18),
    (2.5, 6),
    (1700, 2500),
    (0.025, 0.08),
)
FUNCTIONS = {
    "wing weight": (wing_weight, between(*WING)),
    "Ishigami": (ishigami, between(*[(-np.pi, np.pi)] * 3)),
    "Oakley-O'Hagan": (oakley, [stats.norm()] * 15),
    "step": (step, between(*[(0, 1)] * 5)),
    "epidemic": (epidemic, between((2, 3), (3, 5), (4, 6), (1e-5, 1e-4), (0, 0.2))),
}


def values(marginals: list, uniform: np.ndarray) -> np.ndarray:
    return np.column_stack([own.ppf(column) for own, column in zip(marginals, uniform.T, strict=True)])


def indices(function, marginals: list) -> np.ndarray:
    """(first and total of each input, outputs)."""
    base, other = (
        values(marginals, half) for half in np.hsplit(stats.qmc.Sobol(2 * len(marginals), rng=0).random(512), 2)
    )
    rows = [base, other, *(np.where(own, other, base) for own in np.eye(len(marginals), dtype=bool))]
    a, b, *crossed = np.reshape(function(np.vstack(rows)), (len(rows), len(base), -1))
    steps = crossed - a
    return np.vstack([((b - b.mean(axis=0)) * steps).mean(axis=1), np.square(steps).mean(axis=1) / 2]) / a.var(axis=0)


def ours(function, marginals: list, runs: int, seed: int):
    import pandas as pd

    import apportion as ap

    names = [f"x{j}" for j in range(len(marginals))]
    study = ap.Study(
        ap.Copula(dict(zip(names, marginals, strict=True))), budget=runs, surrogate="gaussian-process", rng=seed
    )
    while (rows := study.plan()) is not None:
        study.tell(function(rows.to_numpy()))
    emulator = study.emulator()
    return lambda x: emulator(pd.DataFrame(x, columns=names)).to_numpy()


def scikit_learn(function, marginals: list, runs: int, seed: int):
    """A squared-exponential kernel with a length for each standardised input, and a nugget, on a Latin hypercube."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    warnings.simplefilter("ignore")  # an idle input's length reaches its bound
    x = values(marginals, stats.qmc.LatinHypercube(len(marginals), rng=seed).random(runs))
    # With the default bounds, the fit often collapses to noise about a constant.
    lengths = kernels.RBF([np.sqrt(len(marginals) / 3)] * len(marginals), (0.2, 1e3))
    kernel = kernels.ConstantKernel() * lengths + kernels.WhiteKernel(1e-2, (1e-8, 1))
    process = GaussianProcessRegressor(
        kernel, normalize_y=True, n_restarts_optimizer=2 * (runs <= 100), random_state=seed
    )
    return make_pipeline(StandardScaler(), process).fit(x, function(x)).predict


def measured(tool: str, job: str) -> dict[str, float]:
    """The worst error among an output's indices, as a mean over the outputs and seeds; and the CPU time of a fit."""
    name, runs, seeds = job.split(":")
    (function, marginals), errors, seconds = FUNCTIONS[name], [], []
    for seed in range(int(seeds)):
        start = time.process_time()
        emulator = (ours if tool == "apportion" else scikit_learn)(function, marginals, int(runs), seed)
        seconds.append(time.process_time() - start)
        errors.append(np.abs(indices(emulator, marginals) - indices(function, marginals)).max(axis=0).mean())
    return {"error": float(np.mean(errors)), "seconds": min(seconds)}


if __name__ == "__main__":
    print(json.dumps({job: measured(sys.argv[1], job) for job in sys.argv[2:]}))
