import numpy as np
import pytest

from apportion import Draws, InputError

FIELDS = {
    "names": ("a", "b"),
    "values": np.arange(12.0).reshape(6, 2),
    "chains": np.array([0, 0, 1, 1, 2, 2]),
    "weights": np.arange(1.0, 7.0),
}


@pytest.mark.parametrize("rows", [[0, 4, 5], np.array([True, False, False, False, True, True])])
def test_take_renumbers_chains_and_remembers_the_rows(rows):
    part = Draws(**FIELDS).take(rows)
    assert part.values[:, 0].tolist() == [0, 8, 10]
    assert part.chains.tolist() == [0, 1, 1]
    assert part.weights.tolist() == [1, 5, 6]
    assert part.chain_labels == ("1", "3")
    assert part.take([2]).source_rows.tolist() == [5]


@pytest.mark.parametrize(("rows", "message"), [([3, 1], "increasing"), ([], "at least one row")])
def test_take_refuses(rows, message):
    with pytest.raises(InputError, match=message):
        Draws(**FIELDS).take(rows)


def test_select_and_repr():
    draws = Draws(**FIELDS).select("b")
    assert draws.to_frame().to_dict("list") == {"b": [1, 3, 5, 7, 9, 11]}
    assert repr(draws) == "<Draws: 6 weighted draws in 3 chains of 1 input (`b`)>"


def test_changing_the_frame_leaves_the_draws_alone():
    draws = Draws(**FIELDS)
    frame = draws.to_frame()
    frame.iloc[0, 0] = 99
    assert draws.values[0, 0] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"names": ("a",)}, "shape"),
        ({"values": np.full((6, 2), np.nan)}, "finite"),
        ({"chains": np.array([0, 1, 0, 1, 0, 1])}, "together"),
        ({"weights": np.zeros(6)}, "positive"),
    ],
)
def test_broken_fields_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        Draws(**FIELDS | change)
