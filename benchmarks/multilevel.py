"""How `analyze` grows with the groups of a multilevel fit of 4,000 draws. Each size runs in a fresh process."""

import sys
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import Figure, fresh

SIZES = (20, 60, 180, 500)
DRAWS = 4_000


def figures() -> Iterator[Figure]:
    least = None
    for size in SIZES:
        cost = fresh([__file__, str(size)])
        work, error = map(float, cost.printed.split())
        least = least or work
        yield Figure(f"{size} inputs: processor seconds", work)
        yield Figure(f"{size} inputs: processor time over the least", work / least, at_most=1.5 * size / SIZES[0])
        yield Figure(f"{size} inputs: megabytes", cost.megabytes, at_most=4_000)
        yield Figure(f"{size} inputs: error in total_independent of the mean", error, at_most=0.04)


def posterior(groups: int, count: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Exact draws of non-centred random intercepts with flat priors, and the precision of each group's data."""
    rng = np.random.default_rng(0)
    precisions = np.r_[100, rng.integers(2, 25, groups - 1)]
    data = 0.25 * np.r_[2, rng.normal(size=groups - 1)] + rng.normal(size=groups) / np.sqrt(precisions)
    grid, rng = np.linspace(1e-3, 1, 4_000), np.random.default_rng(seed)

    def pooled(tau: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = 1 / (tau[:, None] ** 2 + 1 / precisions)
        return weights, weights @ data / weights.sum(axis=1)

    weights, mean = pooled(grid)
    logs = (np.log(weights) - weights * (data - mean[:, None]) ** 2).sum(axis=1) - np.log(weights.sum(axis=1))
    levels = np.exp((logs - logs.max()) / 2).cumsum()
    tau = np.interp(rng.random(count) * levels[-1], levels, grid)
    weights, mean = pooled(tau)
    mu = mean + rng.normal(size=count) / np.sqrt(weights.sum(axis=1))
    z = tau[:, None] * weights * (data - mu[:, None]) + rng.normal(size=weights.shape) * np.sqrt(weights / precisions)
    return pd.DataFrame(z).add_prefix("z").assign(mu=mu, tau=tau), precisions


def first_group(x: pd.DataFrame) -> pd.Series:
    return x.mu + x.tau * x.z0


def job(size: int) -> None:
    import apportion as ap

    draws, precisions = posterior(size - 2, DRAWS, seed=1)
    start = time.process_time()
    table = ap.analyze(draws, first_group, rng=0).to_frame().set_index(["measure", "input"])
    work = time.process_time() - start
    # Given the rest, the mean has the precision of all the data.
    exact = 1 / precisions.sum() / first_group(draws).var()
    print(work, abs(table.estimate["total_independent", "mu"] - exact))


if __name__ == "__main__":
    job(int(sys.argv[1]))
