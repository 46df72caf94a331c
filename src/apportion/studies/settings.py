"""What a study was asked to do."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal

from apportion.errors import InputError, require_choice
from apportion.measures.designs import Design, Ends, Rosenblatt, Walks
from apportion.measures.double_loop import Estimator
from apportion.measures.players import Groups

Failures = Literal["stop", "drop"]
SurrogateKind = Literal["auto", "joint"]

DESIGNS: tuple[type[Design], ...] = (Walks, Ends, Rosenblatt)
SHAPLEY = ("shapley", "first_full", "total_independent")
SOBOL = ("first_full", "total_full", "first_independent", "total_independent")
MEASURES = ("shapley", *SOBOL, "delta")


@dataclass(frozen=True, kw_only=True)
class Settings:
    measures: tuple[str, ...]
    groups: Groups | None
    budget: int | None
    estimator: Estimator | None
    surrogate: SurrogateKind
    failures: Failures
    threshold: float
    fewest_rounds: bool
    seed: int

    def __post_init__(self) -> None:
        if not self.measures or set(self.measures) - set(MEASURES):
            raise InputError(f"`measures` must be some of {', '.join(MEASURES)}; got {self.measures!r}.")
        require_choice("surrogate", self.surrogate, SurrogateKind)
        require_choice("failures", self.failures, Failures)
        if not isinstance(self.threshold, Real) or not 0 <= self.threshold <= 1:
            raise InputError(f"`threshold` is a share of the variance, from 0 to 1; got {self.threshold!r}.")
        if self.estimator is not None and not isinstance(self.estimator, Estimator):
            raise InputError(f"`estimator` must be `Permutations(...)` or `AllSubsets(...)`; got {self.estimator!r}.")
        if self.estimator is not None and set(self.measures) & set(Rosenblatt.measures):
            raise InputError("`estimator` gives Shapley effects only. Use it with `shapley`.")
