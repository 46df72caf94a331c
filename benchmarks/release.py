"""Default `analyze` on five ordinary posteriors, beside version 0.1.0, which is taken from the repository's history."""

import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import multilevel
import numpy as np
import pandas as pd
from harness import HERE, Figure, fresh

RELEASE = "c9af0a4"
Problem = tuple[pd.DataFrame, Callable[[pd.DataFrame], pd.Series]]


def figures() -> Iterator[Figure]:
    totals, megabytes = np.zeros((2, 2)), 0.0
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "release.zip")
        subprocess.run(["git", "archive", "-o", archive, RELEASE, "src"], cwd=HERE.parent, check=True)
        with zipfile.ZipFile(archive) as files:
            files.extractall(folder)
        for name in PROBLEMS:
            old, new = (fresh([__file__, name, root / "src"]) for root in (Path(folder), HERE.parent))
            times = np.array([cost.printed.split() for cost in (old, new)], float)
            totals, megabytes = totals + times, max(megabytes, new.megabytes)
            yield Figure(f"{name}: processor seconds", times[1, 1])
            yield Figure(f"{name}: times less processor time than 0.1.0", times[0, 1] / times[1, 1])
    yield Figure("in all: times less processor time than 0.1.0", totals[0, 1] / totals[1, 1])
    yield Figure("in all: times faster than 0.1.0", totals[0, 0] / totals[1, 0], at_least=4)
    yield Figure("most megabytes", megabytes, at_most=1_000)


def eight_schools(count: int = 10_000) -> Problem:
    """Rubin's (1981) data, with mu ~ N(0, 5) and a half-Cauchy(5) scale. The effects are centred, so in a funnel."""
    data, errors = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    rng, grid = np.random.default_rng(0), np.linspace(0.005, 60, 6_000)[:, None]
    weights = 1 / (grid**2 + errors**2)
    precision, pull = weights.sum(axis=1) + 1 / 25, weights @ data
    logs = np.log(weights).sum(axis=1) - np.log(precision) - weights @ data**2 + pull**2 / precision
    mass = np.exp((logs - logs.max()) / 2) / (25 + grid[:, 0] ** 2)
    cells = rng.choice(len(grid), count, p=mass / mass.sum())
    tau = grid[cells] + rng.uniform(-0.005, 0.005, (count, 1))
    mu = rng.normal(pull[cells] / precision[cells], precision[cells] ** -0.5)[:, None]
    variance = 1 / (tau**-2 + errors**-2.0)
    theta = rng.normal(variance * (mu / tau**2 + data / errors**2), np.sqrt(variance))
    return pd.DataFrame(theta).add_prefix("theta").assign(mu=mu, tau=tau), lambda x: x.theta0 - x.theta2


def random_intercepts(groups: int) -> Problem:
    return multilevel.posterior(groups, multilevel.DRAWS, seed=0)[0], multilevel.first_group


def sloppy(free: int, pinned: int, width: float) -> Problem:
    """Each pinned rate is within `width` of a saturating function of four free ones. The output rests on those gaps."""
    rng = np.random.default_rng(0)
    partners = np.array([rng.permutation(free)[:4] for _ in range(pinned)]).T

    def fixed(rates: np.ndarray) -> np.ndarray:
        gain, loss, substrate, half = (rates[:, own] for own in partners)
        return (gain + loss) * substrate / (substrate + half + 1)

    def model(x: pd.DataFrame) -> pd.Series:
        gaps = np.log(x.to_numpy()[:, free:] / fixed(x.to_numpy())) / width
        return x.k0**0.15 * np.exp(0.15 * gaps.sum(axis=1) / np.sqrt(pinned))

    rates = rng.lognormal(0, 0.5, (multilevel.DRAWS, free))
    rates = np.c_[rates, fixed(rates) * rng.lognormal(0, width, (len(rates), pinned))]
    return pd.DataFrame(rates).add_prefix("k"), model


PROBLEMS = {
    "eight schools": eight_schools,
    "20 multilevel inputs": partial(random_intercepts, 18),
    "87 multilevel inputs": partial(random_intercepts, 85),
    "8 sloppy rates": partial(sloppy, 6, 2, 0.05),
    "16 sloppy rates": partial(sloppy, 11, 5, 0.08),
}


def job(name: str, source: str) -> None:
    sys.path.insert(0, source)
    from apportion import analyze

    draws, model = PROBLEMS[name]()
    start = np.array([time.perf_counter(), time.process_time()])
    analyze(draws, model, rng=0)
    print(*([time.perf_counter(), time.process_time()] - start))


if __name__ == "__main__":
    job(*sys.argv[1:])
