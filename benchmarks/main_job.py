"""`analyze` and given-data `shapley` on 10,000 draws of 10 inputs, against all-subset nearest neighbours."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Figure, fresh, seconds
from nearest_neighbours import shapley_effects
from problems import Chain

import apportion as ap

PROBLEM, DRAWS = Chain(10), 10_000
LIBRARY = f"""
import apportion as ap
from problems import Chain
ap.analyze(Chain(10).draws({DRAWS}), Chain(10).model(exponential=True), rng=0)
"""


def figures() -> Iterator[Figure]:
    for name, exponential in (("linear10", False), ("exp10", True)):
        errors, times = np.zeros((2, 2))
        for seed in range(3):
            x = PROBLEM.draws(DRAWS, seed)
            y, truth = PROBLEM.model(exponential)(x), PROBLEM.shapley(exponential)
            for place, method in enumerate((shapley_effects, _ours)):
                start = time.perf_counter()
                errors[place] += np.mean((method(x, y) - truth) ** 2) / 3
                times[place] += (time.perf_counter() - start) / 3
        yield Figure(f"{name}, given data: RMSE", np.sqrt(errors[1]))
        yield Figure(f"{name}, given data: RMSE over the baseline's", np.sqrt(errors[1] / errors[0]), at_most=1)
        yield Figure(f"{name}, given data: times faster than the baseline", times[0] / times[1], at_least=10)
    yield Figure("baseline, seconds", times[0])

    library = fresh(["-c", LIBRARY])
    yield Figure("analyze with start-up: times faster than the baseline", times[0] / library.seconds, at_least=10)
    yield Figure("analyze: megabytes", library.megabytes, at_most=1_000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        x.to_csv(folder / "draws.csv", index=False)
        (folder / "model.py").write_text(f"import numpy\nmodel = lambda x: numpy.exp(x @ {PROBLEM.slopes.tolist()})")
        command = ["-m", "apportion", "analyze", folder / "draws.csv", "--model", f"{folder / 'model.py'}:model"]
        took = seconds(lambda: fresh([*command, "--out", folder / "out"]))
    yield Figure("the command, with its figures and report: times faster than the baseline", times[0] / took)


def _ours(x, y):
    return ap.shapley(x, outputs=y, rng=0).to_frame().query("measure == 'shapley'").estimate.to_numpy()
