import numpy as np
import pytest
from truths import CANCELLING, gaussian, named, normal_draws, total

import apportion as ap

DRAWS = normal_draws(CANCELLING, 500)


def raising(x):
    raise ZeroDivisionError("no dose")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"budget": 9}, "too small for 3 inputs. The least that would do is 10"),
        ({"budget": -1}, "whole number"),
        ({"budget": 1500.5}, "whole number"),
        ({"groups": {"g": ["X1", "X9"]}}, "X9"),
        ({"groups": {"g": "X1", "h": "X1"}}, "in both"),
        ({"groups": {"g": "X*"}}, "at least two"),
        ({"groups": [["X1", "X2"]]}, "maps each group"),
        ({"sampler": "magic"}, "Choose from"),
        ({"failures": "ignore"}, '"stop" or "drop"'),
        ({"threshold": 7}, "from 0 to 1"),
        ({"rng": -1}, "seed"),
        ({"constraint": lambda x: x.X1 > 0}, "break the constraint"),
        ({"constraint": lambda x: 1}, "True or False"),
        ({"outputs": np.zeros(500)}, "not both"),
        ({"model": None}, "either a model"),
        ({"model": raising}, "ZeroDivisionError.*no dose"),
        ({"model": lambda x: np.ones(3)}, "row"),
        ({"model": lambda x: x.X1 * np.nan}, "no number"),
        ({"inputs": DRAWS.iloc[np.arange(500) % 20]}, "only 20 distinct draws"),
        ({"inputs": DRAWS[["X1"]]}, "at least two"),
        ({"inputs": named(np.zeros((5, 501)))}, "limit is 500"),
        ({"inputs": gaussian(CANCELLING), "sampler": "mixture"}, "is one already"),
        ({"inputs": gaussian(CANCELLING), "model": None, "outputs": [1, 2]}, "belong to draws"),
        ({"model": None, "outputs": np.zeros(499)}, "499"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ap.InputError, match=message):
        ap.analyze(**{"inputs": DRAWS, "model": total, "rng": 0} | arguments)


def test_the_least_budget_that_is_named_will_do():
    assert ap.analyze(DRAWS, total, budget=130, rng=0).outputs.status[0] == "ok"


def test_all_subsets_refuses_many_inputs():
    with pytest.raises(ap.InputError, match="at most 12"):
        ap.shapley(gaussian(np.eye(13)), total, estimator=ap.AllSubsets())
