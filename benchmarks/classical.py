"""The classical methods beside SALib, OpenTURNS, jaxgsa and SciPy, on the g-function.

Times leave out imports and the model, and are the least of several runs, so jaxgsa's leave out compilation too.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from classical_jobs import GFunction
from harness import Figure
from peers import compared, error, report
from scipy import stats

SIZE = 8
SEEDS = {1: 32, 16: 4}  # by scale; the small jobs are quick, and their errors vary most
# The runs are what the peers' designs take at a power of two. The large size is 16 times the small.
METHODS = {
    "two_matrix": (512 * (SIZE + 2), ["SALib", "openturns", "jaxgsa", "SciPy"]),
    "efast": (640 * SIZE, ["SALib", "openturns", "jaxgsa"]),
    "pce": (64, ["openturns", "jaxgsa"]),
    "morris": (32 * (SIZE + 1), ["SALib", "jaxgsa"]),
    "dgsm": (128 * (SIZE + 1), ["SALib"]),
    "prcc": (1_024, ["openturns"]),
}
run = partial(report, "classical_jobs.py")


def truth(method: str, size: int) -> np.ndarray:
    model = GFunction(size, method == "prcc")
    if method == "morris":
        values = model(np.array(list(product(range(4), repeat=size))) / 3).reshape([4] * size)
        return np.array([1.5 * np.abs(values.take([2, 3], j) - values.take([0, 1], j)).mean() for j in range(size)])
    if method == "prcc":
        x = stats.qmc.Sobol(size, rng=0).random(2**20)
        precision = np.linalg.inv(np.corrcoef(np.vstack([x.T, stats.rankdata(model(x))])))
        return -precision[-1, :-1] / np.sqrt(np.diag(precision)[:-1] * precision[-1, -1])
    squares = 1 + 1 / (3 * (1 + model.offsets) ** 2)
    others = squares.prod() / squares
    if method == "dgsm":
        return 16 / (1 + model.offsets) ** 2 * others
    return np.append(squares - 1, (squares - 1) * others) / (squares.prod() - 1)


def hundred_inputs() -> Iterator[Figure]:
    job, right = f"two_matrix:100:{8_192 * 102}:1", truth("two_matrix", 100)
    (ours, memory), (turns, _), (salib, its_memory) = (run(tool, [job]) for tool in ("apportion", "openturns", "SALib"))
    yield Figure("100 inputs: seconds", ours[job]["seconds"])
    yield Figure("100 inputs: time over OpenTURNS's", ours[job]["seconds"] / turns[job]["seconds"], at_most=0.5)
    yield Figure("100 inputs: memory over SALib's", memory / its_memory, at_most=0.5)
    yield Figure("100 inputs: error over SALib's", error(ours[job], right) / error(salib[job], right))


def figures() -> Iterator[Figure]:
    yield from hundred_inputs()
    jobs = {
        f"{name}:{SIZE}:{runs * scale}:{seeds}": name
        for name, (runs, _) in METHODS.items()
        for scale, seeds in SEEDS.items()
    }
    reports = {}
    for tool in ("apportion", *METHODS["two_matrix"][1]):
        if found := run(tool, [job for job, name in jobs.items() if tool in ("apportion", *METHODS[name][1])]):
            reports[tool] = found[0]
    truths = {method: truth(method, SIZE) for method in METHODS}
    for job, method in jobs.items():
        yield from compared(f"{method}, {int(job.split(':')[2]):,} runs", job, reports, truths[method])
