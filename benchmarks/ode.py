"""Time per solve against a loop over SciPy's `solve_ivp`, at equal accuracy, on the four examples.

For each SciPy method, the tolerance is the loosest that is as accurate as the example's model; the quickest method is
the baseline. `python benchmarks/ode.py gpu` times the models on a GPU instead.
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import HERE, Figure, seconds

sys.path.append(str(HERE.parent / "tests"))
from scipy_loops import case, solved

NON_STIFF, STIFF = (["LSODA", "RK45", "DOP853"], 50), (["LSODA", "BDF", "Radau"], 10)
EXAMPLES = {"wuhan_sir": NON_STIFF, "car_t": NON_STIFF, "deb_tgi": NON_STIFF, "pbpk": STIFF}
LOOPED = 16


def error(values, truth) -> float:
    """The root mean square over the rows of each row's worst relative error."""
    return float(np.sqrt(np.mean(np.abs(values / truth - 1).max(axis=1) ** 2)))


def scipy_seconds(example: str, rows, truth, allowed: float, method: str) -> float:
    for rtol in 10 ** -np.arange(3, 11, 0.5):
        if error(solved(example, rows, method, rtol), truth) <= allowed:
            break
    return seconds(partial(solved, example, rows, method, rtol), 3) / len(rows)


def figures(device: str = "cpu") -> Iterator[Figure]:
    for example, (methods, target) in EXAMPLES.items():
        model, rows = case(example, 32_768 if device == "cpu" else 262_144)
        model, few = model.replace(device=device), rows[:LOOPED]
        yield Figure(f"{example}: seconds to compile", seconds(partial(model, few)))
        truth = solved(example, few, rtol=1e-12)
        own_error, own = error(model(few).to_numpy(), truth), seconds(partial(model, rows), 3) / len(rows)
        loop, method = min((scipy_seconds(example, few, truth, own_error, method), method) for method in methods)
        yield Figure(f"{example}: relative error", own_error, at_most=1e-4)
        yield Figure(f"{example}: microseconds a solve", 1e6 * own)
        yield Figure(f"{example}: times faster than a loop over {method}", loop / own, at_least=target)


if __name__ == "__main__":
    for figure in figures(*sys.argv[1:]):
        print(figure, flush=True)
