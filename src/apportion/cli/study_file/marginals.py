"""One input's distribution: a number, or a table such as { kind = "gamma", a = 2, scale = 3 }."""

from collections.abc import Callable
from typing import Any

from apportion.cli.study_file.entry import Entry
from apportion.cli.study_file.signatures import Parameter, arguments, call, require_keys
from apportion.errors import InputError
from apportion.joints.stated.families import Categorical, Empirical, as_marginal, lognormal, loguniform, pert, truncated
from apportion.names import list_names


def marginals(entry: Entry) -> dict[str, Any]:
    return {name: _marginal(own) for name, own in entry.table().items()}


def _marginal(entry: Entry) -> Any:
    from scipy import stats  # slow to import

    if type(entry.value) in (int, float):
        return entry.value
    if not isinstance(entry.value, dict):
        raise entry.expected('a fixed number, or a table such as { kind = "normal", mean = 0, sd = 1 }')
    own: dict[str, Callable[..., Any]] = {
        "normal": _normal,
        "uniform": _uniform,
        "categorical": Categorical,
        "empirical": Empirical,
    }
    own |= {family.__name__: family for family in (lognormal, loguniform, pert, truncated)}
    families = (stats.rv_continuous, stats.rv_discrete)
    scipys = {name: family for name, family in vars(stats).items() if isinstance(family, families)}
    listed = f"{list_names(list(own), len(own))}, or a distribution of scipy.stats such as `gamma`"
    kind = entry.choice("kind", scipys | own, others=listed)
    if kind in own:
        return call(entry, own[kind], {"distribution": _marginal}, ["kind"])

    family = scipys[kind]
    shapes = (family.shapes or "").replace(",", " ").split()
    optional = ["loc", "scale"] if isinstance(family, stats.rv_continuous) else ["loc"]
    allowed = {name: Parameter(name, float, name in shapes) for name in (*shapes, *optional)}
    require_keys(entry, allowed, ["kind"])
    frozen = family(**arguments(entry, allowed, {}))
    if entry.key.endswith(".distribution"):  # `truncated` reads only the part that it keeps
        return frozen
    with entry.blamed():
        return as_marginal(frozen, "It")


def _normal(*, mean: float, sd: float) -> Any:
    from scipy.stats import norm

    if not sd > 0:
        raise InputError("`sd` must be above 0. For a fixed input, give a number in place of the table.")
    return norm(mean, sd)


def _uniform(*, low: float, high: float) -> Any:
    from scipy.stats import uniform

    if not low < high:
        raise InputError("`low` must be below `high`.")
    return uniform(low, high - low)
