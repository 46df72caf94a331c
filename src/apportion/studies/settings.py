"""What a study was asked to do."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal

from apportion.errors import InputError, require_whole
from apportion.measures.classic import Estimator
from apportion.measures.designs import Design, Ends, Rosenblatt, Walks
from apportion.measures.players import Groups

Failures = Literal["stop", "drop"]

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
    surrogate: Literal["auto", "joint"]
    failures: Failures
    threshold: float
    fewest_rounds: bool
    seed: int

    def __post_init__(self) -> None:
        require_whole("budget", self.budget, least=0)
        if not self.measures or set(self.measures) - set(MEASURES):
            raise InputError(f"`measures` must be some of {', '.join(MEASURES)}; got {self.measures!r}.")
        if self.surrogate not in ("auto", "joint"):
            raise InputError(f'`surrogate` must be "auto" or "joint"; got {self.surrogate!r}.')
        if self.failures not in ("stop", "drop"):
            raise InputError(f'`failures` must be "stop" or "drop"; got {self.failures!r}.')
        if not isinstance(self.threshold, Real) or not 0 <= self.threshold <= 1:
            raise InputError(f"`threshold` is a share of the variance, from 0 to 1; got {self.threshold!r}.")
        if self.estimator is not None and not isinstance(self.estimator, Estimator):
            raise InputError(f"`estimator` must be `Permutations(...)` or `AllSubsets(...)`; got {self.estimator!r}.")
        if self.estimator is not None and set(self.measures) & set(Rosenblatt.measures):
            raise InputError("`estimator` gives Shapley effects only. Use it with `shapley`.")
