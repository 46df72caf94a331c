"""Regular vines: building one from the pair copulas that a user lists by name, drawing from it, and describing it."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyvinecopulib as pv
from scipy.special import ndtr, ndtri

from apportion.arrays import Floats
from apportion.errors import InputError
from apportion.joints.stated.marginals import REACH
from apportion.names import list_names

_KEYS = ("between", "given", "family", "tau", "df", "parameters", "rotation")
_FROM_TAU = ("gaussian", "student", "clayton", "gumbel", "frank", "joe")
_FAMILIES = {
    "independent": pv.BicopFamily.indep,
    **{name: getattr(pv.BicopFamily, name) for name in (*_FROM_TAU, "bb1", "bb6", "bb7", "bb8", "tawn")},
}


class _Edge(NamedTuple):
    """Inputs are numbered from 1, as in pyvinecopulib."""

    first: int
    second: int
    given: frozenset[int]
    copula: Any

    @property
    def members(self) -> frozenset[int]:
        return self.given | {self.first, self.second}


def as_vinecop(pairs: Any, names: Sequence[str]) -> Any:
    if isinstance(pairs, pv.Bicop):
        pairs = _assembled([_Edge(1, 2, frozenset(), pairs)], ["1", "2"])
    if isinstance(pairs, pv.Vinecop):
        if pairs.dim != len(names) or "d" in pairs.var_types:
            raise InputError(
                f"The copula must have {len(names)} variables, one for each marginal, all of type 'c'; "
                f"got {list(pairs.var_types)}."
            )
        return pv.Vinecop.from_json(pairs.to_json())  # a copy, since these can be refitted in place
    if not isinstance(pairs, list | tuple) or not all(isinstance(pair, Mapping) for pair in pairs):
        raise InputError(
            '`pairs` must be a list such as [{"between": ("a", "b"), "family": "clayton", "tau": 0.5}], '
            "or a Vinecop of pyvinecopulib."
        )
    return _assembled([_edge(pair, names) for pair in pairs], names)


def _edge(pair: Mapping[str, Any], names: Sequence[str]) -> _Edge:
    if unknown := [str(key) for key in pair if key not in _KEYS]:
        raise InputError(f"A pair has no key {list_names(unknown)}. Its keys are {list_names(_KEYS)}.")
    between, given = (np.atleast_1d(pair.get(key, ())).astype(str).tolist() for key in ("between", "given"))
    if len(between) != 2 or len({*between, *given}) != 2 + len(given) or not {*between, *given} <= set(names):
        raise InputError(
            f"A pair needs two inputs in `between`, and any others in `given`; got {between} and {given}. "
            f"The inputs are {list_names(names, 20)}."
        )
    first, second, *others = (names.index(name) + 1 for name in (*between, *given))
    return _Edge(first, second, frozenset(others), _copula(pair, f"The pair {list_names(between)}"))


def _copula(pair: Mapping[str, Any], subject: str) -> Any:
    name, tau, rotation = pair.get("family"), pair.get("tau"), pair.get("rotation", 0)
    if not isinstance(name, str) or name not in _FAMILIES:
        raise InputError(f"{subject} has the family {name!r}. Choose from: {', '.join(_FAMILIES)}.")
    by_tau = {"tau", "df"} if name == "student" else {"tau"}
    forms = [set()] if name == "independent" else [by_tau] * (name in _FROM_TAU) + [{"parameters"}]
    if {"tau", "df", "parameters"} & set(pair) not in forms:
        wanted = ", or ".join(list_names(sorted(form)) or "no parameters" for form in forms)
        raise InputError(f"{subject} is {name}, which takes {wanted}.")
    if "tau" in pair and not (isinstance(tau, Real) and abs(float(tau)) < 1):
        raise InputError(f"{subject} needs a `tau` between -1 and 1; got {tau!r}.")
    try:
        parameters = pair.get("parameters", ())
        if tau is not None:
            plain = pv.Bicop.from_family(_FAMILIES["gaussian" if name == "student" else name])
            parameters = [*plain.tau_to_parameters(tau).ravel(), *([pair["df"]] if "df" in pair else [])]
        column = np.array(parameters, float).reshape(-1, 1)
        if not np.isfinite(column).all() or not (len(column) or name == "independent"):
            raise ValueError("its parameters must be finite numbers")
        copula = pv.Bicop.from_family(_FAMILIES[name], rotation, column)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{subject} is no valid {name} copula: {' '.join(str(error).split())}.") from error
    if tau is not None and abs(copula.tau - tau) > 1e-4:
        raise InputError(
            f"{subject} cannot have tau = {tau:g} as a {name} copula rotated by {rotation}: it would be "
            f"{copula.tau:.3g}. A one-sided family needs a `rotation` of 90 or 270 for a negative tau, and 0 or 180 "
            "for a positive one; no family reaches -1 or 1."
        )
    return copula


def _assembled(listed: Sequence[_Edge], names: Sequence[str]) -> Any:
    size, depth = len(names), max((len(edge.given) + 1 for edge in listed), default=0)
    trees, nodes = [], [frozenset([j + 1]) for j in range(size)]
    for level in range(depth):
        trees.append(_tree([edge for edge in listed if len(edge.given) == level], nodes, names))
        nodes = [edge.members for edge in trees[-1]]
    structure = pv.RVineStructure.from_trees(size, [[(a, b, sorted(given)) for a, b, given, _ in t] for t in trees])
    matrix, by_pair = structure.matrix, {frozenset(edge[:2]): edge for tree in trees for edge in tree}

    def oriented(first: int, second: int) -> Any:
        edge = by_pair[frozenset((first, second))]
        return edge.copula if edge.first == first else edge.copula.flip()

    copulas = [[oriented(matrix[-1 - e, e], matrix[t, e]) for e in range(size - 1 - t)] for t in range(depth)]
    return pv.Vinecop.from_structure(structure, pair_copulas=copulas)


def _tree(listed: Sequence[_Edge], nodes: Sequence[frozenset[int]], names: Sequence[str]) -> list[_Edge]:
    """The `listed` edges, and independent ones that join what they leave apart. Nodes are the last tree's edges."""
    part = {node: place for place, node in enumerate(nodes)}

    def join(left: frozenset[int], right: frozenset[int]) -> bool:
        kept, lost = part[left], part[right]
        if kept != lost:
            part.update({node: kept for node, own in part.items() if own == lost})
        return kept != lost

    def named(members: Any) -> str:
        return list_names([names[j - 1] for j in sorted(members)])

    for edge in listed:
        ends = edge.given | {edge.first}, edge.given | {edge.second}
        subject = f"The pair {named(edge[:2])}{f' given {named(edge.given)}' * bool(edge.given)}"
        if missing := [end for end in ends if end not in part]:
            raise InputError(
                f"{subject} rests on a pair that spans {named(missing[0])}. "
                'List that one too, with the family "independent" if need be.'
            )
        if not join(*ends):
            raise InputError(
                f"{subject} is already linked through other pairs, and a vine has no loops. "
                "Remove it, or state it `given` the inputs that lie between them."
            )
    tree = list(listed)
    for left, right in combinations(nodes, 2):
        if len(left ^ right) == 2 and join(left, right):
            first, second = left ^ right
            tree.append(_Edge(first, second, left & right, pv.Bicop()))
    return tree


def vine_scores(copula: Any, noise: Floats) -> Floats:
    """The normal scores of rows of a `Vinecop`, from standard normal noise."""
    return ndtri(copula.inverse_rosenblatt(np.asfortranarray(ndtr(noise)))).clip(-REACH, REACH)


def vine_description(*copulas: Any) -> str:
    names = (edge["pair_copula"].family.name for copula in copulas for edge in linked_pairs(copula))
    families = dict.fromkeys("nonparametric" if name == "tll" else name for name in names)
    return f"a vine copula ({', '.join(families) or 'independent'} pairs)"


def linked_pairs(copula: Any) -> list[dict[str, Any]]:
    return [edge for tree in copula.get_trees() for edge in tree if edge["pair_copula"].family.name != "indep"]
