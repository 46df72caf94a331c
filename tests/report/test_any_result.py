"""Whatever numbers a method finds, with whatever gaps, they can be read, drawn and saved."""

import re

import numpy as np
import pytest

from apportion.results.outcome import load
from apportion.results.tabulate import tabulate

METHODS = [
    "shapley first_full total_independent total_full first_independent delta",
    "shapley first_full total_independent",
    "first total",
    "delta delta_independent",
    "prcc",
    "dgsm_bound dgsm",
    "mu_star mu sigma",
]
# A series, scenarios, an array in no order, different quantities, and series side by side.
NAMES = ["y[{k}]", "y[arm=A{k}]", "y[A{k}A]", "y{k}_max", "y[arm=A{half},day={k}]"]


def random_result(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 9]), rng.choice([1, 2, 4, 15])
    measures = {}
    for name in METHODS[seed % len(METHODS)].split():
        estimate = rng.choice([0, 0.001, 1]) * rng.uniform(-0.05, 1, shape) * (rng.random(shape) < 0.7)
        estimate[rng.random(shape) < rng.choice([0, 0, 0.3, 1])] = np.nan
        margin = rng.choice([0, 0.002, 0.02, 0.5, np.inf, np.nan])
        measures[name] = estimate, estimate - margin, estimate + margin
    rows = rng.normal(size=(50, shape[1])).cumsum(axis=1)
    return tabulate(
        measures,
        inputs=[f"x{i}" for i in range(shape[1])],
        outputs=[NAMES[seed % len(NAMES)].format(k=k, half=k % 2) for k in range(shape[0])],
        rows=rows,
        values=rows @ rng.normal(size=shape[::-1]),
        statuses=rng.choice(["ok", "ok", "ok", "withheld", "undefined"], shape[0]).tolist(),
        reasons=["A reason."] * shape[0],
    )


def test_sentences_hold_no_missing_number():
    for seed in range(70):
        outline = random_result(seed).outline(withheld=seed % 2 == 1)
        for section in [outline.answer, *outline.sections]:
            assert not re.search(r"\b(nan|inf)\b", " ".join(section.sentences)), seed


@pytest.mark.parametrize("seed", [*range(7), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(7, 140))])
def test_saving_and_loading_gives_the_same_result(tmp_path, seed):
    result = random_result(seed)
    result.save(tmp_path, withheld=seed % 2 == 1)
    assert load(tmp_path) == result
    assert str(load(tmp_path)) == str(result)
