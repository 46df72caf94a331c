"""Delta from 100,000 rows of 5 inputs with 1,000 resamples, beside jaxgsa and SALib.

The peers would take minutes to an hour, so each is timed with few resamples and its cost per resample is scaled up.
SALib computes three variants of delta in each call, and all three are in its time.
"""

import json
from collections.abc import Iterator

import peers
from harness import Figure, fresh

RESAMPLES = 1_000

# Y = 100 x1 + 100 x2 + 10 x3. x4 only correlates with x1, and x5 is noise.
SCRIPT = """
import json, time
import numpy as np

covariance = np.eye(5)
covariance[0, 3] = covariance[3, 0] = 0.9
slopes, names = np.array([100.0, 100, 10, 0, 0]), ["x1", "x2", "x3", "x4", "x5"]
x = np.random.default_rng(0).multivariate_normal(np.zeros(5), covariance, 100_000)
y = x @ slopes
{define}
seconds = []
for resamples in {resamples}:
    start = time.perf_counter()
    found = np.asarray(delta(resamples))
    seconds.append(time.perf_counter() - start)

grid = np.linspace(-7, 7, 701)
r = (covariance @ slopes / np.sqrt(slopes @ covariance @ slopes))[:, None, None]
bell = lambda z: np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
given = bell((grid - r * grid[:, None]) / np.sqrt(1 - r * r)) / np.sqrt(1 - r * r)
truth = np.abs(given - bell(grid)).sum(axis=2) @ bell(grid) * 0.02**2 / 2
print(json.dumps([seconds, np.sqrt(np.mean((found - truth) ** 2))]))
"""
OURS = """
import pandas as pd
from apportion import delta as ours
rows = pd.DataFrame(x, columns=names)
delta = lambda resamples: ours(rows, outputs=y, resamples=resamples, rng=0).to_frame().estimate
"""
JAXGSA = """
import jaxgsa
problem = jaxgsa.Problem.from_dict(dict.fromkeys(names, (-10.0, 10.0)))
delta = lambda resamples: jaxgsa.borgonovo.analyze(problem, x, y, n_bootstrap=resamples, key=0, verbose=False).delta
"""
SALIB = """
import warnings
warnings.showwarning = lambda *_: None
from SALib.analyze.delta import analyze
problem = {"num_vars": 5, "names": names, "bounds": [[-10, 10]] * 5}
delta = lambda resamples: analyze(problem, x, y, num_resamples=resamples, seed=1, method="delta")["delta_raw"]
"""
# The script, the resamples of each call, and the least speed-up. Repeating a call leaves its compilation out.
PEERS = {"jaxgsa": (JAXGSA, [5, 5, 25, 25], 50), "SALib": (SALIB, [2, 8], 500)}


def figures() -> Iterator[Figure]:
    cost = fresh(["-c", SCRIPT.format(define=OURS, resamples=[RESAMPLES])])
    (ours,), our_error = json.loads(cost.printed)
    yield Figure("seconds, first call", ours)
    yield Figure("peak memory, MB", cost.megabytes, at_most=500)
    yield Figure("RMSE", our_error, at_most=0.003)
    for peer, (define, resamples, least) in PEERS.items():
        if (python := peers.python(peer)) is None:
            peers.not_measured(peer)
            continue
        cost = fresh(["-c", SCRIPT.format(define=define, resamples=resamples)], python)
        seconds, error = json.loads(cost.printed.splitlines()[-1])
        (few, short), (more, long) = dict(zip(resamples, seconds, strict=True)).items()
        scaled = long + (long - short) / (more - few) * (RESAMPLES - more)
        yield Figure(f"times faster than {peer}, scaled from {few} and {more} resamples", scaled / ours, at_least=least)
        yield Figure(f"{peer}: RMSE over ours", error / our_error, at_least=3)
        yield Figure(f"{peer}: peak memory, MB", cost.megabytes)
