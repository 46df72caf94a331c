"""The benchmark study of Wang 2026: six ways to `total_full` on three functions. Run: python benchmarks/paper_study.py

It prints its tables, and writes them with a figure to out/paper-study. docs/benchmark-study.md states the settings.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from harness import HERE
from matplotlib.figure import Figure
from neural_samplers import ishigami, vine_draws
from problems import Floats

import apportion as ap

OUT, DRAWS = HERE.parent / "out" / "paper-study", 10_000
COV = np.array([[1, 0, 0], [0, 1, 1], [0, 1, 4]])
OFFSETS = np.repeat([0, 99], [20, 80])
PARTS = 1 / (3 * (1 + OFFSETS) ** 2)


class Problem(NamedTuple):
    draws: Callable[[int, int], pd.DataFrame]
    model: Callable[[pd.DataFrame], Any]
    truth: Floats
    budgets: tuple[int, ...]


PROBLEMS = {
    "linear": Problem(
        lambda count, seed: pd.DataFrame(np.random.default_rng(seed).multivariate_normal([0, 0, 0], COV, count)),
        lambda x: x.sum(axis=1),
        COV.sum(axis=1) ** 2 / np.diag(COV) / COV.sum(),
        (600, 2_000, 10_000),
    ),
    # By quadrature of the exact density; good to about 0.003.
    "Ishigami": Problem(vine_draws, ishigami, np.array([0.671, 0.816, 0.660]), (600, 2_000, 10_000)),
    "g-function": Problem(
        lambda count, seed: pd.DataFrame(np.random.default_rng(seed).random((count, 100))),
        lambda x: ((np.abs(4 * x.to_numpy() - 2) + OFFSETS) / (1 + OFFSETS)).prod(axis=1),
        PARTS / (1 + PARTS) * (1 + PARTS).prod() / ((1 + PARTS).prod() - 1),
        (10_000, 100_000),
    ),
}
CLASSICAL = {
    "two-matrix": lambda *given, **options: ap.two_matrix(*given, surrogate=False, second_order=False, **options),
    "PCE": ap.pce,
}
SAMPLERS = {
    "Gaussian copula": "gaussian-copula",
    "autoregressive": ap.Autoregressive("gaussian", width=32, depth=2),
    "diffusion": ap.Diffusion(width=32, depth=2),
    "default": "auto",
}


def trials(problem: Problem, method: str, sampler: Any, draws: int, budgets: tuple[int, ...]) -> Iterator[dict]:
    """One fit, and an analysis at each budget. The error is the mean over the inputs whose true index exceeds 0.1."""
    start = time.perf_counter()
    joint = ap.fit(problem.draws(draws, 0), sampler, rng=0)
    training = time.perf_counter() - start
    for budget in budgets:
        in_model = []

        def model(x, in_model=in_model):
            start = time.perf_counter()
            outputs = problem.model(x)
            in_model.append(time.perf_counter() - start)
            return outputs

        start = time.perf_counter()
        if method in CLASSICAL:
            result = CLASSICAL[method](joint, model, budget=budget, rng=0)
        else:
            result = ap.Study(joint, measures="total_full", budget=budget, rng=0).run(model)
        elapsed = time.perf_counter() - start
        found = result.indices.query("measure in ('total', 'total_full')").estimate.to_numpy()
        yield {
            "method": method,
            "draws": draws,
            "budget": budget,
            "runs": result.runs,
            "error": np.abs(found - problem.truth)[problem.truth > 0.1].mean(),
            "status": result.outputs.status[0],
            "training s": training,
            "sampling s": elapsed - sum(in_model),
            "model s": sum(in_model),
        }


def by_runs() -> Iterator[dict]:
    for name, problem in PROBLEMS.items():
        for method, sampler in (dict.fromkeys(CLASSICAL, "independent") | SAMPLERS).items():
            yield from ({"problem": name} | row for row in trials(problem, method, sampler, DRAWS, problem.budgets))


def by_training() -> Iterator[dict]:
    samplers = {f"autoregressive, 2 x {width}": ap.Autoregressive(width=width, depth=2) for width in (8, 32, 128)}
    for method, sampler in (samplers | {"default": "auto"}).items():
        for draws in (500, 2_000, DRAWS):
            yield from trials(PROBLEMS["Ishigami"], method, sampler, draws, (2_000,))


def tabulated(name: str, rows: Iterator[dict]) -> pd.DataFrame:
    done = []
    for row in rows:
        print("  ".join(f"{k}: {v:.3g}" if isinstance(v, float) else f"{k}: {v}" for k, v in row.items()), flush=True)
        done.append(row)
    pd.DataFrame(done).to_csv(OUT / f"{name}.csv", index=False)
    return pd.DataFrame(done)


def draw(runs: pd.DataFrame, training: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 7), layout="constrained")
    panels = [(name, own, "budget", "Model runs allowed") for name, own in runs.groupby("problem", sort=False)]
    for axes, (title, table, across, label) in zip(
        figure.subplots(2, 2).flat, [*panels, ("Ishigami", training, "draws", "Training draws")], strict=True
    ):
        for method, own in table.groupby("method", sort=False):
            (line,) = axes.loglog(own[across], own.error, "o-", label=method)
            withheld = own[own.status != "ok"]
            axes.loglog(withheld[across], withheld.error, "o", color=line.get_color(), markerfacecolor="white")
        axes.set(title=title, xlabel=label, ylabel="Mean absolute error")
        axes.legend(fontsize=7)
    figure.supxlabel("Hollow points are estimates that apportion withholds.", fontsize=9)
    return figure


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    draw(tabulated("runs", by_runs()), tabulated("training", by_training())).savefig(OUT / "errors.png", dpi=90)
