import pytest

from apportion import InputError
from apportion.draws import list_names, match_names

NAMES = ["theta[1]", "theta[2]", "theta1", "theta_raw[1]", "a[1,2]", "a[2,1]", "OMEGA(1,1)", "k.1", "dose, mg"]


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ("theta[1]", ["theta[1]"]),
        ("theta", ["theta[1]", "theta[2]"]),
        ("theta*", NAMES[:4]),
        ("theta?", ["theta1"]),
        ("a[*,1]", ["a[2,1]"]),
        ("a[1, 2]", ["a[1,2]"]),
        ("a[1,2], OMEGA(1,1),theta1", ["theta1", "a[1,2]", "OMEGA(1,1)"]),
        (["a", "theta[2]", "a[1,2]"], ["theta[2]", "a[1,2]", "a[2,1]"]),
        ("a.1.2", ["a[1,2]"]),
        ("theta.*", ["theta[1]", "theta[2]"]),
        ("k.1", ["k.1"]),
        ("dose, mg", ["dose, mg"]),
    ],
)
def test_patterns(patterns, expected):
    assert match_names(NAMES, patterns) == expected


@pytest.mark.parametrize(
    ("patterns", "message"),
    [("a,Thetta", "`Thetta`. Close matches: `theta`"), ("theta[12]", "No column"), ([], "empty"), ([0], "by name")],
)
def test_a_pattern_that_finds_nothing_is_refused(patterns, message):
    with pytest.raises(InputError, match=message):
        match_names(NAMES, patterns)


def test_long_lists_are_abbreviated():
    assert list_names(list("abcde"), limit=2) == "`a`, `b` and 3 more"
