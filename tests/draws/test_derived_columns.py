import numpy as np
import pandas as pd
import pytest

from apportion import Gaussian
from apportion.cli.inspection import describe
from apportion.draws import as_draws
from apportion.draws.derived import find_derived

BASE = pd.DataFrame(np.random.default_rng(0).lognormal(sigma=0.4, size=(600, 4)), columns=list("abcd"))


@pytest.mark.parametrize(
    ("formula", "parents"),
    [("1 - a - 2 * c", "ac"), ("a / b", "ab"), ("exp(-3 * d)", "d"), ("a + b * c", "abc"), ("1.0 * (b > 1)", "b")],
)
def test_a_derived_column_is_found_with_its_parents_in_six_digits(formula, parents):
    frame = BASE.assign(y=BASE.eval(formula)).map(lambda number: float(f"{number:.6g}"))
    assert [(own.name, own.parents) for own in find_derived(as_draws(frame)).found] == [("y", tuple(parents))]


def test_a_thin_ridge_is_not_derived():
    assert find_derived(as_draws(BASE.assign(d=BASE["a"] + 0.005 * BASE["d"]))).found == []


def test_inspection_reports_what_was_read_and_derived():
    text = describe(as_draws(BASE.assign(**{"\x1b[2J$x_": BASE["a"] * BASE["b"], "lp__": 0.0})))
    assert "Set aside the sampler's own columns: `lp__`" in text
    assert "is a product of powers of `a` and `b`" in text
    assert f"{BASE['a'].mean():.7g}" in text
    assert "\x1b" not in text


def test_inspection_of_a_stated_distribution():
    assert "depend on each other: `a` and `b`" in describe(Gaussian({"a": 0, "b": 0}, [[1, 0.5], [0.5, 1]]))
