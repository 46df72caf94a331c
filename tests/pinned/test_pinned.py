"""The seeded numbers of every method, so that no change moves them by accident.

These tests say that the numbers are the same as before, not that they are right. When a change is meant to move some,
pin those cases again, read the difference in `numbers/`, and say why in the commit:

    REPIN=1 python tasks.py test tests/pinned -k "morris or dgsm"
"""

import math
import os
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import apportion as ap

NUMBERS = Path(__file__).parent / "numbers"

# Another BLAS or processor moves the last digits. Another random stream moves the second or third.
TOLERANCE = 3e-5
# Training magnifies rounding, so these cases are held that closely only where it is the same as when they were pinned.
TRAINED = {"shapley-network": 0.06, "shapley-vine": 0.01}

COV = np.array([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]])
STATED = ap.Gaussian(dict.fromkeys("abc", 0), COV)
INDEPENDENT = ap.Copula({"a": stats.norm(), "b": stats.uniform(-2, 4), "c": ap.lognormal(median=1, cv=0.3)})
COPULA = ap.Copula(INDEPENDENT.marginals, {("a", "b"): 0.5}, scale="spearman", df=5)
VINE = ap.Vine(dict.fromkeys("abc", stats.norm()), [{"between": ("a", "b"), "family": "clayton", "tau": 0.4}])
INDIVIDUAL = ap.Gaussian({"eta": 0}, [[1]])
GROUPS = {"ab": ["a", "b"]}


def normal_rows(cov, memory=0.0):
    noise = np.random.RandomState(1).standard_normal((1_000, 3))  # NumPy never changes this generator's stream
    chain = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)
    return pd.DataFrame(chain @ np.linalg.cholesky(cov).T, columns=list("abc"))


DRAWS = normal_rows(COV)
UNLINKED = normal_rows(np.eye(3))[:200]
CHAINS = ap.as_draws(normal_rows(COV, memory=0.6).assign(chain=np.repeat([1, 2], 500)))
WEIGHTED = ap.as_draws(DRAWS.assign(weight=np.exp(0.4 * DRAWS.a)), weights="weight")
LABELLED = DRAWS.assign(meal=np.where(DRAWS.c > 0.3, "fed", "fasted")).drop(columns="c")


def model(x):
    """Near enough to a polynomial that no network is trained."""
    return x.a + 0.5 * x.b**2 + x.c * (1 + 0.5 * x.a) + 0.02 * np.sin(5 * x.c)


def wavy(x):
    return x.a + 0.5 * x.b**2 + np.sin(2 * x.c) * (1 + 0.5 * x.a)


def two_outputs(x):
    return {"y": model(x), "z": x.b * x.c}


def untrustworthy(x):
    return {"y": model(x), "constant": 0 * x.a + 1, "heavy": np.exp(4 * x.a)}


def failing(x):
    return model(x).where(x.a + x.c < 2)


def by_meal(x):
    return x.a + x.b * (x.meal == "fed")


def of_individual(x):
    return model(x) + x.eta * np.exp(0.2 * x.b)


def log_density(x):
    return stats.multivariate_normal(cov=COV).logpdf(x)


def seeded(method, inputs, f=model, budget=600, **options):
    return partial(method, inputs, f, budget=budget, rng=0, **options)


def unlinked(method, **options):
    return lambda: seeded(method, ap.fit(DRAWS, rng=0).independent(), **options)()


def given(method, inputs=DRAWS, **options):
    return partial(method, inputs, outputs=model(DRAWS), rng=0, **options)


def stochastic(method, inputs, **options):
    def run():
        noise = np.random.RandomState(2)
        return seeded(method, inputs, lambda x: model(x) + 0.5 * noise.standard_normal(len(x)), **options)()

    return run


def nested(population, individual=INDIVIDUAL, f=of_individual, **options):
    return partial(ap.nested, population, individual, f, outer=64, inner=40, percentiles=[25, 50], rng=0, **options)


def extended():
    study = ap.Study(DRAWS, budget=150, rng=0)
    study.run(model)
    study.extend(300)
    return study.run(model)


def in_fewest_rounds():
    return ap.Study(DRAWS, budget=600, fewest_rounds=True, rng=0).run(model)


def population_statistics():
    statistics = ap.population_model(INDIVIDUAL, of_individual, ["mean", "p90"], inner=64)
    return ap.shapley(DRAWS, statistics, budget=300, rng=0)


CASES = {
    "analyze-stated": seeded(ap.analyze, STATED, two_outputs, budget=300),
    "analyze-draws": seeded(ap.analyze, DRAWS, two_outputs, budget=1_500),
    "analyze-outputs": given(ap.analyze),
    "analyze-chains": seeded(ap.analyze, CHAINS),
    "analyze-weighted": seeded(ap.analyze, WEIGHTED),
    "analyze-groups": seeded(ap.analyze, STATED, groups=GROUPS),
    "analyze-stochastic": stochastic(ap.analyze, STATED),
    "analyze-dropped": seeded(ap.analyze, DRAWS, failing, failures="drop"),
    "analyze-withheld": seeded(ap.analyze, DRAWS, untrustworthy),
    "analyze-extended": extended,
    "analyze-fewest_rounds": in_fewest_rounds,
    "shapley-stated": seeded(ap.shapley, STATED),
    "shapley-draws": seeded(ap.shapley, DRAWS),
    "shapley-outputs": given(ap.shapley),
    "shapley-outputs-weighted": given(ap.shapley, WEIGHTED),
    "shapley-outputs-generated": given(ap.shapley, surrogate="joint"),
    "shapley-no_budget": seeded(ap.shapley, STATED, budget=None),
    "shapley-least_budget": seeded(ap.shapley, DRAWS, budget=130),
    "shapley-network": seeded(ap.shapley, STATED, wavy),
    "shapley-copula": seeded(ap.shapley, COPULA, budget=150),
    "shapley-vine": seeded(ap.shapley, VINE),
    "shapley-categories": seeded(ap.shapley, LABELLED, by_meal),
    "shapley-constraint": seeded(ap.shapley, DRAWS[DRAWS.a < 1.5], constraint=lambda x: x.a < 1.5),
    "shapley-dropped": seeded(ap.shapley, STATED, failing, failures="drop"),
    "shapley-log_density": seeded(ap.shapley, DRAWS, log_density=log_density),
    "shapley-gaussian_copula": seeded(ap.shapley, DRAWS, sampler="gaussian-copula"),
    "shapley-permutations": seeded(ap.shapley, STATED, budget=None, estimator=ap.Permutations(permutations=200)),
    "shapley-permutations-draws": seeded(ap.shapley, DRAWS, budget=2_000, estimator=ap.Permutations()),
    "shapley-all_subsets": seeded(ap.shapley, STATED, budget=None, estimator=ap.AllSubsets(outer=100)),
    "shapley-population_model": population_statistics,
    "sobol-stated": seeded(ap.sobol, STATED),
    "sobol-independent": seeded(ap.sobol, INDEPENDENT),
    "sobol-draws": seeded(ap.sobol, DRAWS),
    "sobol-outputs": given(ap.sobol),
    "delta-stated": seeded(ap.delta, STATED),
    "delta-draws": seeded(ap.delta, DRAWS),
    "delta-outputs": given(ap.delta),
    "delta-chains": seeded(ap.delta, CHAINS),
    "delta-weighted": seeded(ap.delta, WEIGHTED),
    "delta-dropped": seeded(ap.delta, STATED, failing, failures="drop"),
    "delta-kernel": seeded(ap.delta, STATED, estimator="kernel", resamples=50),
    "two_stage_delta-stated": seeded(ap.two_stage_delta, STATED, budget=1_200, resamples=200),
    "two_stage_delta-draws": seeded(ap.two_stage_delta, DRAWS, budget=1_000, resamples=200),
    "pawn-stated": seeded(ap.pawn, STATED),
    "pawn-draws": seeded(ap.pawn, DRAWS),
    "pawn-outputs": given(ap.pawn),
    "optimal_transport-stated": seeded(ap.optimal_transport, STATED),
    "optimal_transport-draws": seeded(ap.optimal_transport, DRAWS),
    "optimal_transport-outputs": given(ap.optimal_transport),
    "prcc-stated": seeded(ap.prcc, STATED),
    "prcc-draws": seeded(ap.prcc, DRAWS),
    "prcc-outputs": given(ap.prcc),
    "prcc-weighted": seeded(ap.prcc, WEIGHTED),
    "prcc-dropped": seeded(ap.prcc, STATED, failing, failures="drop"),
    "two_matrix-stated": seeded(ap.two_matrix, INDEPENDENT, two_outputs),
    "two_matrix-draws": unlinked(ap.two_matrix),
    "two_matrix-groups": seeded(ap.two_matrix, INDEPENDENT, groups=GROUPS),
    "two_matrix-plain": seeded(ap.two_matrix, INDEPENDENT, budget=None, base=128, surrogate=False, second_order=True),
    "two_matrix-stochastic": stochastic(ap.two_matrix, INDEPENDENT, budget=1_500),
    "efast-stated": seeded(ap.efast, INDEPENDENT, budget=4_000),
    "efast-draws": unlinked(ap.efast, budget=4_000),
    "pce-stated": seeded(ap.pce, INDEPENDENT, budget=200),
    "pce-draws": unlinked(ap.pce),
    "pce-outputs": partial(ap.pce, STATED.independent(), rows=UNLINKED, outputs=model(UNLINKED), rng=0),
    "dgsm-stated": seeded(ap.dgsm, INDEPENDENT),
    "dgsm-draws": unlinked(ap.dgsm),
    "morris-stated": seeded(ap.morris, INDEPENDENT, budget=200),
    "morris-draws": unlinked(ap.morris, budget=200),
    "morris-groups": seeded(ap.morris, INDEPENDENT, budget=200, groups=GROUPS),
    "linearised-stated": seeded(ap.linearised, COPULA),
    "linearised-draws": seeded(ap.linearised, CHAINS),
    "compare-stated": seeded(ap.compare, STATED, budget=1_500, alternatives={"vine": VINE}, percentiles=[90]),
    "compare-draws": seeded(ap.compare, CHAINS, budget=1_000),
    "compare-dropped": seeded(ap.compare, WEIGHTED, failing, budget=1_000, failures="drop"),
    "check-stated": partial(COPULA.check, DRAWS[:60], plausible=lambda x: x.a < 2, rng=0),
    "check-draws": lambda: ap.fit(DRAWS, rng=0).check(rng=0),
    "nested-stated": nested(STATED, targets=(0, 2), measurement=0.3),
    "nested-draws": nested(CHAINS),
    "nested-weighted": nested(WEIGHTED),
    "nested-function": nested(STATED, lambda p: ap.Gaussian({"eta": p["c"]}, [[1]])),
    "nested-dropped": nested(STATED, f=lambda x: of_individual(x).where(x.eta < 1.5), failures="drop"),
}

COLUMNS = ["output", "input", "measure", "estimate", "low", "high", "status"]
FURTHER_TABLES = ["population", "predictive", "terms", "slopes"]


def tables_of(result):
    if not hasattr(result, "runs"):
        return [result.marginals, result.pairs, result.observed, result.implausible]
    counts = pd.DataFrame({"runs": [result.runs], "failed_runs": [result.failed_runs]})
    if isinstance(result, ap.Result):
        return [counts, result.to_frame()[COLUMNS]]
    return [counts, result.to_frame(), *(getattr(result, name, None) for name in FURTHER_TABLES)]


def written(result):
    """The count of runs and the result's tables, as CSV. Sentences are left out, so that they can be reworded."""
    return "\n".join(
        table.drop(columns=["reason", "note"], errors="ignore").to_csv(
            index=False, float_format="%.7g", lineterminator="\n"
        )
        for table in tables_of(result)
        if table is not None and len(table)
    )


def rounding():
    """A checksum of how this machine rounds."""
    x = np.random.RandomState(0).standard_normal((128, 128)).astype(np.float32)
    return f"{zlib.crc32(np.linalg.inv(np.exp(np.tanh(x @ x / 10)).astype(float)).tobytes()):08x}"


def same_cell(old, new, tolerance):
    try:
        return math.isclose(float(old), float(new), rel_tol=tolerance, abs_tol=tolerance)
    except ValueError:
        return old == new


def same_line(old, new, tolerance):
    old, new = old.split(","), new.split(",")
    return len(old) == len(new) and all(same_cell(a, b, tolerance) for a, b in zip(old, new, strict=True))


def differences(pinned, now, tolerance=TOLERANCE):
    pinned, now = pinned.splitlines(), now.splitlines()
    moved = [
        f"pinned {old}\n   now {new}"
        for old, new in zip(pinned, now, strict=False)
        if not same_line(old, new, tolerance)
    ]
    return moved if len(pinned) == len(now) else [f"{len(pinned)} lines were pinned, and there are {len(now)}", *moved]


@pytest.mark.parametrize("case", CASES)
def test_numbers(case):
    path, now = NUMBERS / f"{case}.csv", written(CASES[case]())
    pinned, tolerance = path.read_text() if path.exists() else "", TOLERANCE
    if case in TRAINED:
        stamp = f"rounding,x{rounding()}\n"
        if not pinned.startswith(stamp) and not os.environ.get("REPIN"):
            stamp, tolerance = pinned[: len(stamp)], TRAINED[case]
        now = stamp + now
    moved = differences(pinned, now, tolerance)
    if moved and os.environ.get("REPIN"):
        path.write_text(now)
        pytest.skip("pinned again")
    assert not moved, "\n".join(moved[:10])


def test_another_seed_is_noticed():
    assert differences((NUMBERS / "shapley-draws.csv").read_text(), written(CASES["shapley-draws"](rng=1)))


def test_every_file_has_a_case():
    assert {path.stem for path in NUMBERS.iterdir()} == set(CASES)
