"""Results with known indices, built without an estimator."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from apportion.report.findings import DETAILS
from apportion.results.result import Result

Indices = Mapping[str, Sequence[float] | float]

# Y = X1 + X2 + X3 with corr(X1, X2) = -0.9.
CANCELLING = {
    "shapley": [1 / 12, 1 / 12, 5 / 6],
    "first_full": [1 / 120, 1 / 120, 5 / 6],
    "total_independent": [19 / 120, 19 / 120, 5 / 6],
}
# Y = X1 with corr(X1, X2) = 0.9.
PROXY = {"shapley": [0.595, 0.405], "first_full": [1, 0.81], "total_independent": [0.19, 0]}
# Y = X1 + 2 X2 + 3 X3 with a fixed sum of inputs.
FIXED_SUM = {"shapley": [11 / 24, 1 / 12, 11 / 24], "first_full": [0.75, 0, 0.75], "total_independent": [0, 0, 0]}
FAILED_CHECK = "The learned distribution failed its check. Supply more draws."


def additive(*shares: float) -> dict[str, Sequence[float]]:
    """Independent inputs that do not interact."""
    return dict.fromkeys(["shapley", "first_full", "total_independent"], shares)


def build(
    outputs: Mapping[str, Indices],
    *,
    inputs: Sequence[str] | None = None,
    margin: float = 0.005,
    correlations: Mapping[tuple[int, int], float] | None = None,
    directions: Sequence[float] | None = None,
    untrusted: Mapping[str, tuple[str, str]] | None = None,
    **fields,
) -> Result:
    """A result whose intervals reach `margin` to either side. `untrusted` gives outputs a status and a reason."""
    size = np.size(next(iter(next(iter(outputs.values())).values())))
    inputs = list(inputs or [f"X{i + 1}" for i in range(size)])
    rows = [
        (output, name, measure, value, value - margin, value + margin)
        for output, measures in outputs.items()
        for measure, values in measures.items()
        for name, value in zip([""] if measure == "unexplained" else inputs, np.atleast_1d(values), strict=True)
    ]
    indices = pd.DataFrame(rows, columns=["output", "input", "measure", "estimate", "low", "high"])
    indices = indices.astype(dict.fromkeys(["estimate", "low", "high"], float))
    untrusted = untrusted or {}
    summary = pd.DataFrame(
        [(name, *untrusted.get(name, ("ok", "")), 1.0, 2.0, 0.001, np.nan) for name in outputs],
        columns=["output", "status", "reason", "mean", "sd", "sampler_error", "surrogate_error"],
    )
    trusted = indices[~indices["output"].isin(list(untrusted))].drop(columns="output")
    matrix = np.eye(size)
    for (i, j), value in (correlations or {}).items():
        matrix[i, j] = matrix[j, i] = value
    defaults = {
        "indices": indices,
        "overall": trusted.groupby(["input", "measure"], sort=False, as_index=False).mean(),
        "outputs": summary,
        "directions": pd.DataFrame([directions or [np.nan] * size] * len(outputs), list(outputs), inputs, dtype=float),
        "correlations": pd.DataFrame(matrix, inputs, inputs),
        "notes": ("Read 4,000 draws in 4 chains.",),
        "sampler": "a mixture of 12 Gaussians",
        "runs": 10_000,
        "failed_runs": 0,
        "given_success": False,
        "seed": 7,
        "threshold": 0.1,
        "versions": {"apportion": "0.1.0", "numpy": "2.4.6"},
    }
    return Result(**defaults | fields)


def handover(names: Sequence[str]) -> dict[str, Indices]:
    """A series along which the share of X1 falls from 0.9 to 0.1, that of X2 rises to match, and X3 has none."""
    shares = np.linspace(0.9, 0.1, len(names))
    return {name: additive(share, 1 - share, 0) for name, share in zip(names, shares, strict=True)}


def mixed() -> Result:
    """One output of each status."""
    return build(
        {"good": additive(0.8, 0.2, 0), "shaky": additive(0.123, 0.321, 0.556), "flat": additive(0.777, 0.223, 0)},
        untrusted={"shaky": ("withheld", FAILED_CHECK), "flat": ("undefined", "It is constant.")},
    )


def prose(result: Result) -> str:
    """The printed report without its line breaks."""
    return " ".join(str(result).split())


def with_details(result: Result) -> Result:
    """`result` with every table that `analyze` records: each output rises along a line in each input."""
    inputs, outputs = list(result.indices["input"].unique())[:6], list(result.outputs["output"])
    rng, p = np.random.default_rng(0), np.linspace(0.01, 0.99, 50)
    effects = [(o, i, x, 2 * x, 2 * x - 0.1, 2 * x + 0.1) for o in outputs for i in inputs[:4] for x in p[::3]]
    lead = result.indices[(result.indices["measure"] == "shapley") & result.indices["input"].isin(inputs)]
    convergence = pd.concat(
        lead.assign(runs=n, low=lead["estimate"] - n**-0.5, high=lead["estimate"] + n**-0.5) for n in (250, 500, 2_000)
    )
    rows = pd.DataFrame(rng.normal(size=(2_000, len(inputs))).cumsum(axis=1), columns=inputs)
    rows.insert(0, "source", np.repeat(["draws", "sampler"], 1_000), allow_duplicates=True)
    spreads = {"draws": 1, "sampler": 1.05, "swapped columns": 500}
    quantiles = [(o, s, q, k * np.log(q / (1 - q))) for o in outputs for s, k in spreads.items() for q in p]
    details = {
        "effects": pd.DataFrame(effects, columns=DETAILS["effects"]),
        "convergence": convergence.reset_index(drop=True),
        "fidelity_rows": rows,
        "fidelity_outputs": pd.DataFrame(quantiles, columns=DETAILS["fidelity_outputs"]),
    }
    return dataclasses.replace(result, details=details)


def two_stages() -> Result:
    """An input with each verdict."""
    verdicts = [("direct", "raises"), ("direct", "masks"), ("indirect only", ""), ("none", "")]
    details = {
        "noise": pd.DataFrame([("y", "delta", 0.02), ("y", "delta_independent", 0.015)], columns=DETAILS["noise"]),
        "verdicts": pd.DataFrame([("y", f"X{i + 1}", *v) for i, v in enumerate(verdicts)], columns=DETAILS["verdicts"]),
    }
    deltas = {"delta": [0.5, 0.1, 0.3, 0.004], "delta_independent": [0.3, 0.25, 0.002, 0.001]}
    return build({"y": deltas}, details=details)


def interacting() -> Result:
    """Ishigami's function, in which X3 acts only together with X1."""
    pairs = [
        ("y", a, b, s, s - 0.005, s + 0.005) for a, b, s in [("X1", "X2", 0), ("X1", "X3", 0.244), ("X2", "X3", 0)]
    ]
    details = {"pairs": pd.DataFrame(pairs, columns=DETAILS["pairs"])}
    return build({"y": {"first": [0.314, 0.442, 0], "total": [0.558, 0.442, 0.244]}}, details=details)
