"""Any marginals, joined by a vine of pair copulas."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, final

from apportion.errors import InputError
from apportion.joints.joint import OfMarginals
from apportion.joints.rejection import Generator
from apportion.joints.sampler import Sampler
from apportion.joints.stated.conversion import Links
from apportion.joints.stated.copula import Copula
from apportion.joints.stated.pair_copulas import as_vinecop, linked_pairs, vine_description, vine_scores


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
        super().__init__(marginals)
        self.copula = as_vinecop(pairs, self.names)
        links = Links(self.marginals, "latent", None)
        for name in self.dependent:
            if obstacle := links.obstacle(name):
                raise InputError(f"`{name}` {obstacle}, so it can be in no dependent pair.")

    def _scores(self) -> Sampler:
        return Generator(lambda noise: vine_scores(self.copula, noise), len(self.names), len(self.names))

    @property
    def description(self) -> str:
        return f"the stated marginals in {vine_description(self.copula)}"

    @cached_property
    def dependent(self) -> tuple[str, ...]:
        linked = {j for edge in linked_pairs(self.copula) for j in (*edge["conditioned"], *edge["conditioning"])}
        return tuple(name for j, name in enumerate(self.names, 1) if j in linked)

    @property
    def obstacle(self) -> str:
        return "a vine copula" if self.dependent else ""

    def independent(self) -> Copula:
        return Copula(self.marginals)
