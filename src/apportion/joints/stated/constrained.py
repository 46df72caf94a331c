"""A distribution, given that its rows meet a constraint."""

from dataclasses import replace
from functools import cached_property
from typing import final

import numpy as np

from apportion.arrays import Bools, Floats
from apportion.draws import Draws
from apportion.draws.draws import Categories
from apportion.errors import InputError
from apportion.joints.joint import Joint
from apportion.joints.rules import Constraint, satisfies
from apportion.joints.sampler import Sampler
from apportion.joints.stated.implied import Implied
from apportion.joints.stated.rejection import LEAST_SHARE, within
from apportion.joints.stated.simulated import own_draws
from apportion.randomness import stream

_TRIAL_ROWS, _MOST_TRIALS = 20_000, 10


@final
class Constrained(Implied):
    """What `joint.where(constraint)` gives.

    Attributes:
        base: the distribution without the constraint.
        share: how much of it the constraint keeps, from a sample.
    """

    def __init__(self, base: Joint, constraint: Constraint) -> None:
        self.base, self.constraint, self.names = base, constraint, base.names
        rng, verdicts = stream(0, "constraint"), np.zeros(0, bool)
        while verdicts.sum() < 1_000 and len(verdicts) < _MOST_TRIALS * _TRIAL_ROWS:
            verdicts = np.append(verdicts, satisfies(constraint, base.sample(_TRIAL_ROWS, rng)))
        self.share = float(verdicts.mean())
        if self.share < LEAST_SHARE:
            raise InputError(
                f"Only {verdicts.sum():,} of {len(verdicts):,} rows meet the constraint, and at least 1 in "
                f"{1 / LEAST_SHARE:,.0f} must. Check it against the distribution. For an exact relation, such as a "
                "fixed sum, build the inputs with Driven."
            )

    @cached_property
    def sampler(self) -> Sampler:
        return within(self.base.sampler, self.supports)

    @property
    def parts(self) -> tuple[Joint, ...]:
        return (self.base,)

    @property
    def has_rule(self) -> bool:
        return True

    @property
    def description(self) -> str:
        percent = float(f"{100 * self.share:.2g}")
        return f"{self.base.description}, within a constraint that keeps about {percent:g}% of it"

    @property
    def obstacle(self) -> str:
        return "a constraint"

    @property
    def discrete(self) -> tuple[str, ...]:
        return self.base.discrete

    @property
    def categories(self) -> Categories:
        return self.base.categories

    def supports(self, rows: Floats) -> Bools:
        inside = np.array(self.base.supports(rows))
        if inside.any():
            inside[inside] = satisfies(self.constraint, self.frame(rows[inside]))
        return inside

    def draws(self) -> Draws | None:
        if (draws := own_draws(self.base)) is None:
            return None
        kept = satisfies(self.constraint, draws.to_frame())
        note = f"The constraint removed {(~kept).sum():,} of the {len(kept):,} draws."
        return replace(draws.take(kept), notes=(*draws.notes, note))
