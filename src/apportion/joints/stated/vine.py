"""Any marginals, joined by a vine of pair copulas."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, final

import numpy as np
from scipy.special import ndtr, ndtri

from apportion.arrays import Floats
from apportion.errors import InputError
from apportion.joints.sampler import Sampler
from apportion.joints.scales import Scaled
from apportion.joints.stated.adapters import as_marginals
from apportion.joints.stated.conversion import Links
from apportion.joints.stated.copula import Copula
from apportion.joints.stated.simulated import Generator, OfMarginals
from apportion.joints.stated.tabulation import REACH


@final
class Vine(OfMarginals):
    """Inputs whose pairs each have a copula of their own, for dependence that is lopsided or stronger in one tail.

    ```python
    Vine(marginals, [
        {"between": ("a", "b"), "family": "clayton", "tau": 0.5},
        {"between": ("b", "c"), "family": "gumbel", "tau": 0.3},
        {"between": ("a", "c"), "given": "b", "family": "frank", "tau": -0.2},
    ])
    ```

    Args:
        marginals: as for `Copula`.
        pairs: for each pair, `between`, `family`, and Kendall's `tau` (with `df` for "student") or the family's own
            `parameters`; optionally a `rotation` in degrees, and the inputs that it is `given`. The rest of the vine
            is independent. Or a `Vinecop` or `Bicop` of pyvinecopulib, with variables in the order of `marginals`.

    Attributes:
        copula: the `Vinecop`.
    """

    def __init__(self, marginals: Mapping[str, Any], pairs: Any) -> None:
        from apportion.joints.stated.pair_copulas import as_vinecop  # slow to import

        self.marginals = as_marginals(marginals)
        self.names = tuple(self.marginals)
        self.copula = as_vinecop(pairs, self.names)
        links = Links(self.marginals, "latent", None)
        for name in self.dependent:
            if obstacle := links.obstacle(name):
                raise InputError(f"`{name}` {obstacle}, so it can be in no dependent pair.")

    @cached_property
    def sampler(self) -> Sampler:
        if not self.dependent:
            return self.independent().sampler
        size = len(self.names)
        scores = Generator(lambda noise: vine_scores(self.copula, noise), size, size)
        return Generator(Scaled(tuple(self.marginals.values()), scores).generate, size, size)

    @property
    def description(self) -> str:
        return f"the stated marginals in {vine_description(self.copula)}"

    @cached_property
    def dependent(self) -> tuple[str, ...]:
        linked = {j for edge in _linked(self.copula) for j in (*edge["conditioned"], *edge["conditioning"])}
        return tuple(name for j, name in enumerate(self.names, 1) if j in linked)

    @property
    def obstacle(self) -> str:
        return "a vine copula" if self.dependent else ""

    def independent(self) -> Copula:
        return Copula(self.marginals)


def vine_scores(copula: Any, noise: Floats) -> Floats:
    """The normal scores of rows of a `Vinecop`, from standard normal noise."""
    return ndtri(copula.inverse_rosenblatt(np.asfortranarray(ndtr(noise)))).clip(-REACH, REACH)


def vine_description(*copulas: Any) -> str:
    names = (edge["pair_copula"].family.name for copula in copulas for edge in _linked(copula))
    families = dict.fromkeys("nonparametric" if name == "tll" else name for name in names)
    return f"a vine copula ({', '.join(families) or 'independent'} pairs)"


def _linked(copula: Any) -> list[dict[str, Any]]:
    return [edge for tree in copula.get_trees() for edge in tree if edge["pair_copula"].family.name != "indep"]
