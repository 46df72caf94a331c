"""PAWN, optimal transport, Shapley effects and Sobol' indices of dependent normal inputs, beside SALib and jaxgsa.

Times leave out imports, and are the least of several runs, so jaxgsa's leave out compilation too.
"""

from collections.abc import Iterator

import numpy as np
from harness import Figure
from peers import compared, report
from problems import Chain, Floats
from scipy.special import ndtr, ndtri

SIZE, SEEDS, SLICES = 5, 6, 10
# The runs are what jaxgsa's designs take at a power of two. The large size is 8 or 10 times the small.
METHODS = {
    "pawn": ([2_000, 20_000], ["SALib", "jaxgsa"]),
    "optimal_transport": ([2_000, 20_000], ["jaxgsa"]),
    "shapley": ([base * 2**SIZE for base in (64, 512)], ["jaxgsa"]),
    "sobol": ([base * (2 * SIZE + 1) for base in (256, 2_048)], ["jaxgsa"]),
}


def truth(method: str, problem: Chain) -> Floats:
    slopes, cov = problem.slopes, problem.cov
    variance = slopes @ cov @ slopes
    links = cov @ slopes / np.sqrt(variance)
    if method == "shapley":
        return problem.shapley(exponential=True)
    if method == "sobol":
        alone, others = variance * links**2, variance - slopes**2 / np.diag(np.linalg.inv(cov))
        return np.append(np.expm1(alone), np.expm1(variance) - np.expm1(others)) / np.expm1(variance)
    if method == "optimal_transport":
        return (links**2 + (1 - np.sqrt(1 - links**2)) ** 2) / 2
    inputs, outputs = ndtri((np.arange(200 * SLICES) + 0.5) / (200 * SLICES)), np.linspace(-3, 3, 601)
    below = (ndtr((outputs - link * inputs[:, None]) / np.sqrt(1 - link**2)) for link in links)
    gaps = np.array([own.reshape(SLICES, 200, -1).mean(axis=1) - ndtr(outputs) for own in below])
    return np.median(np.abs(gaps).max(axis=2), axis=1)


def figures() -> Iterator[Figure]:
    jobs = {f"{name}:{SIZE}:{runs}:{SEEDS}": (name, runs) for name, (sizes, _) in METHODS.items() for runs in sizes}
    reports = {}
    for tool in ("apportion", "SALib", "jaxgsa"):
        own = [job for job, (name, _) in jobs.items() if tool in ("apportion", *METHODS[name][1])]
        if found := report("dependent_jobs.py", tool, own):
            reports[tool] = found[0]
    for job, (method, runs) in jobs.items():
        yield from compared(f"{method}, {runs:,} runs", job, reports, truth(method, Chain(SIZE)))
