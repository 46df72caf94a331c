"""Independent blocks of inputs, as one distribution."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, final

import numpy as np

from apportion.arrays import Bools, Floats
from apportion.draws import Draws, as_draws
from apportion.draws.draws import coded
from apportion.draws.sample import resample
from apportion.errors import InputError
from apportion.joints.joint import Fitted, Joint, Stated, own_draws, supported
from apportion.joints.sampler import Product
from apportion.joints.stated.copula import Copula
from apportion.joints.stated.marginals import Marginal
from apportion.names import require_unique
from apportion.randomness import stream


@final
class Blocks(Stated):
    """Sets of inputs that are independent of each other: `Blocks(physiology, drug, {"dose": 50})`.

    Each block is a joint distribution, a mapping of independent marginals, or draws.
    """

    def __init__(self, *blocks: Any) -> None:
        given = blocks[0] if len(blocks) == 1 and isinstance(blocks[0], list | tuple) else blocks
        if not given:
            raise InputError("Blocks needs at least one distribution.")
        self.blocks = self.parts = tuple(map(as_block, given))
        self.names = tuple(name for block in self.blocks for name in block.names)
        require_unique(self.names, "the blocks")
        self._places = tuple(self._columns(block.names) for block in self.blocks)

    @cached_property
    def sampler(self) -> Product:
        return Product(self._places, tuple(map(supported, self.blocks)))

    @property
    def description(self) -> str:
        parts = ["draws" if isinstance(block, Fitted) else block.description for block in self.blocks]
        return f"independent blocks ({'; '.join(dict.fromkeys(parts))})"

    @property
    def dependent(self) -> tuple[str, ...]:
        return tuple(name for block in self.blocks for name in block.dependent)

    @property
    def obstacle(self) -> str:
        found = ("draws" if isinstance(block, Fitted) else getattr(block, "obstacle", "") for block in self.blocks)
        return next(filter(None, found), "")

    def known_marginals(self, *, before_constraints: bool = False) -> dict[str, Marginal]:
        each = (block.known_marginals(before_constraints=before_constraints) for block in self.blocks)
        return {name: marginal for own in each for name, marginal in own.items()}

    def known_dependence(self, measure: str) -> Floats:
        values = np.eye(len(self.names))
        for block, places in zip(self.blocks, self._places, strict=True):
            values[np.ix_(places, places)] = block.known_dependence(measure)
        return values

    def supports(self, rows: Floats) -> Bools:
        inside = [block.supports(rows[..., places]) for block, places in zip(self.blocks, self._places, strict=True)]
        return np.all(inside, axis=0)

    def independent(self) -> "Blocks":
        return Blocks(*(block.independent() for block in self.blocks))

    def draws(self) -> Draws | None:
        """The least informative draws, with their chains and weights, and the other blocks' rows beside them."""
        held = [own_draws(block) for block in self.blocks]
        if all(own is None for own in held):
            return None
        base = min((own for own in held if own is not None), key=lambda own: own.diagnostics.ess)
        # Repeated rows stay repeated, so that none can leak from one fold into another.
        _, firsts, distinct = np.unique(base.values, axis=0, return_index=True, return_inverse=True)
        distinct, rng = np.argsort(np.argsort(firsts))[distinct.ravel()], stream(0, "blocks")

        def beside(block: Joint, own: Draws | None) -> Floats:
            if own is None:
                return coded(block.sample(len(firsts), rng), block.names, block.categories)[distinct]
            weights = np.ones(len(own)) if own.weights is None else own.weights
            picks = np.roll(np.sort(resample(weights, len(firsts), rng)), rng.integers(len(firsts)))
            return own.values[picks][distinct]

        columns = [base.values if own is base else beside(b, own) for b, own in zip(self.blocks, held, strict=True)]
        files = {name: digest for own in held if own is not None for name, digest in own.files.items()}
        return replace(base, names=self.names, values=np.hstack(columns), categories=self.categories, files=files)


def as_block(given: Any) -> Joint:
    if isinstance(given, Joint):
        return given
    if isinstance(given, Mapping) and not hasattr(given, "dims"):  # an xarray Dataset is a mapping too
        return Copula(given)
    return Fitted(as_draws(given), "auto", 0)
