"""How `analyze` grows with inputs, draws and outputs. Each size runs in a fresh process."""

import sys
from collections.abc import Iterator

import numpy as np
from harness import Figure, fresh
from problems import Chain

USUAL = {"inputs": 10, "draws": 10_000, "outputs": 1}
CHANGES = [
    *({"inputs": count} for count in (3, 30, 100)),
    *({"draws": count} for count in (1_000, 100_000, 1_000_000)),
    *({"outputs": count} for count in (10, 100, 1_000)),
    {"inputs": 100, "draws": 50_000},
]


def figures() -> Iterator[Figure]:
    usual = fresh([__file__, *map(str, USUAL.values())])
    yield Figure("10 inputs, 10,000 draws, 1 output: seconds", usual.seconds)
    for change in CHANGES:
        name = ", ".join(f"{count:,} {what}" for what, count in change.items())
        cost = fresh([__file__, *map(str, (USUAL | change).values())])
        growth = np.prod([max(1.0, count / USUAL[what]) for what, count in change.items()])
        yield Figure(f"{name}: time over the usual", cost.seconds / usual.seconds, at_most=1.5 * growth)
        yield Figure(f"{name}: megabytes", cost.megabytes, at_most=4_000)


def job(inputs: int, draws: int, outputs: int) -> None:
    import apportion as ap

    problem, times = Chain(inputs), np.linspace(1, 0, outputs, endpoint=False)
    level = problem.model(exponential=False)

    def curve(x):
        return np.exp(np.outer(level(x), times)) + np.outer(x["x0"], 1 - times)

    result = ap.analyze(problem.draws(draws), curve, rng=0)
    assert (result.outputs.status == "ok").all()


if __name__ == "__main__":
    job(*map(int, sys.argv[1:]))
