"""Nested simulation: memory against the number of runs, and time against a plain NumPy loop."""

from collections.abc import Iterator

from harness import Figure, fresh

SIMULATION = """
import numpy as np
from scipy import stats
import apportion as ap

result = ap.nested(
    ap.Copula({{"mu": stats.norm(0, 0.2)}}),
    ap.Copula({{"z": stats.norm()}}),
    lambda x: np.exp(x["mu"] + 0.5 * x["z"]),
    outer={outer}, inner={inner}, targets=(None, 2), rng=0,
)
print(result.to_frame().estimate[0] / (np.exp(0.29) * np.expm1(0.04)) - 1)
"""
LOOP = """
import numpy as np

rng, sets = np.random.default_rng(0), []
for mu in rng.normal(0, 0.2, {outer}):
    y = np.exp(mu + 0.5 * rng.standard_normal({inner}))
    sets.append((y.mean(), y.var(), (y <= 2).mean(), *np.percentile(y, [1, 5, 10, 25, 50, 75, 90, 95, 99])))
"""


def figures() -> Iterator[Figure]:
    small, large = (fresh(["-c", SIMULATION.format(outer=outer, inner=5_000)]) for outer in (2_000, 20_000))
    yield Figure("10^8 runs: peak memory, MB", large.megabytes, at_most=500)
    yield Figure("10^8 runs: peak memory over that of 10^7", large.megabytes / small.megabytes, at_most=1.25)
    yield Figure("10^8 runs: relative error of variance_uncertainty", abs(float(large.printed)), at_most=0.05)
    yield Figure("10^8 runs: seconds", large.seconds)
    loop = fresh(["-c", LOOP.format(outer=20_000, inner=5_000)])
    yield Figure("10^8 runs: time over a NumPy loop with no intervals", large.seconds / loop.seconds)
