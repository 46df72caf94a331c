"""The fixed facts of a study: its inputs, and what follows from them and the settings."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Literal

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.errors import InputError, as_whole, require_choice
from apportion.joints import Fitted, Joint
from apportion.joints.rules import Constraint, LogDensity, satisfies
from apportion.methods.variance.designs import Design, FirstAndTotalDesign, PermutationDesign, RosenblattDesign
from apportion.methods.variance.double_loop import Estimator
from apportion.methods.variance.events.levels import Event
from apportion.methods.variance.importance import evaluate
from apportion.methods.variance.sources import DrawSource, Source, StatedSource
from apportion.study.groups import Groups, Players, as_sets
from apportion.study.intake import as_threshold
from apportion.study.outputs import Failures

SurrogateKind = Literal["auto", "joint", "gaussian-process"]
ROUND_SIZE = 8  # the workers of a usual desktop

DESIGNS: tuple[type[Design], ...] = (PermutationDesign, FirstAndTotalDesign, RosenblattDesign)
SHAPLEY = ("shapley", "first_full", "total_independent")
SOBOL = ("first_full", "total_full", "first_independent", "total_independent")
MEASURES = ("shapley", *SOBOL, "delta")
PROPORTIONAL = ("proportional", *FirstAndTotalDesign.measures)
INTERACTIONS = ("nonadditive", "pair", *FirstAndTotalDesign.measures)
_FURTHER = ("proportional", "nonadditive", "pair")  # only on request; each rests on the totals, or is read beside them

_FINEST, _FINEST_WITH_A_BUDGET = 1e-3, 2.5e-4  # standard errors of a share; a budget says that more effort is welcome
_BELOW_THE_DRAWS = 0.2  # n draws leave a large share an error near 0.7 / sqrt(n), to which this adds 4%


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
    sets: Groups | None = None
    fixing_loss: float | None = None
    round_size: int = ROUND_SIZE
    events: tuple[Event, ...] = ()

    def __post_init__(self) -> None:
        if not self.measures or set(self.measures) - {*MEASURES, *_FURTHER}:
            raise InputError(f"`measures` must be some of {', '.join(MEASURES + _FURTHER)}; got {self.measures!r}.")
        if set(self.measures) & set(_FURTHER):
            object.__setattr__(self, "measures", tuple(dict.fromkeys(self.measures + FirstAndTotalDesign.measures)))
        require_choice("surrogate", self.surrogate, SurrogateKind)
        require_choice("failures", self.failures, Failures)
        as_threshold(self.threshold)
        if self.fixing_loss is not None and not (isinstance(self.fixing_loss, Real) and 0 < self.fixing_loss < 1):
            raise InputError(f"The loss is a share of the variance, such as 0.05; got {self.fixing_loss!r}.")
        as_whole("round_size", self.round_size, least=1)
        if self.estimator is not None and not isinstance(self.estimator, Estimator):
            raise InputError(f"`estimator` must be `Permutations(...)` or `AllSubsets(...)`; got {self.estimator!r}.")
        others = {"`estimator`": self.estimator, 'surrogate="joint"': self.surrogate == "joint"}
        others |= {"fixing inputs": self.fixing_loss} | {f"`{name}`": name in self.measures for name in _FURTHER}
        if self.events and (clash := next((name for name, given in others.items() if given), "")):
            raise InputError(f"`above` and `below` do not go with {clash}. Leave out one or the other.")
        if self.estimator is not None and set(self.measures) & {*RosenblattDesign.measures, *_FURTHER}:
            raise InputError("`estimator` gives Shapley effects only. Use it with `shapley`.")


@dataclass(frozen=True, eq=False)
class Problem:
    joint: Joint
    settings: Settings
    constraint: Constraint | None
    log_density: LogDensity | None
    has_model: bool
    spare_density: LogDensity | None = None  # a calibration's own, for outputs that reject every learned distribution
    rule_lost: bool = False  # the joint had a rule when it was saved, so no generated row can be vouched for
    other_error: float = 0.0  # a standard error that is added later, below which no integration need go

    def __post_init__(self) -> None:
        if not self.designs:
            raise InputError(f"{self.no_rosenblatt or 'For delta alone there is `delta`.'} Ask for other measures.")
        if {"nonadditive", "pair"} & set(self.settings.measures) and self.players.grouped:
            raise InputError("Interactions are between single inputs. Leave out `groups`, or use `sets`.")
        if clashes := [name for name in self.sets if name in self.players.names]:
            raise InputError(f"`{clashes[0]}` names both a set and a group. Rename one.")

    @cached_property
    def sets(self) -> dict[str, Ints]:
        return as_sets(self.joint.names, self.settings.sets)

    @cached_property
    def players(self) -> Players:
        return Players.of(self.joint.names, self.settings.groups)

    @cached_property
    def source(self) -> Source:
        seed = self.settings.seed
        return StatedSource(self.joint, seed) if self.fitted is None else DrawSource(self.fitted.data, seed)

    @property
    def fitted(self) -> Fitted | None:
        """The joint distribution, if it is learned from draws."""
        return self.joint if isinstance(self.joint, Fitted) else None

    @property
    def learned(self) -> bool:
        return self.fitted is not None

    @cached_property
    def no_rosenblatt(self) -> str:
        """Why the Rosenblatt indices are left out, if they were asked for and are."""
        if not set(self.settings.measures) & set(RosenblattDesign.measures):
            return ""
        left_out = "total_full and first_independent are left out: they need a Rosenblatt map, which"
        if self.players.grouped:
            return f"{left_out} groups do not have."
        if self.joint.discrete:
            return f"{left_out} an input with repeated values, such as `{self.joint.discrete[0]}`, does not have."
        return ""

    @property
    def wants_delta(self) -> bool:
        return "delta" in self.settings.measures and not self.players.grouped

    @cached_property
    def designs(self) -> tuple[Design, ...]:
        kinds = [kind for kind in DESIGNS if set(kind.measures) & set(self.settings.measures)]
        return tuple(kind(self.players) for kind in kinds if not (kind is RosenblattDesign and self.no_rosenblatt))

    @property
    def precision(self) -> float:
        """The standard error, from model runs or Monte Carlo, below which more effort is not worth it."""
        floor = _FINEST if self.settings.budget is None else _FINEST_WITH_A_BUDGET
        return max(floor, self.other_error, _BELOW_THE_DRAWS / np.sqrt(self.source.effective))

    def density(self, rows: Floats) -> Floats:
        log_density = self.log_density or self.spare_density
        assert log_density is not None
        return evaluate(log_density, self.joint, rows, self.admits(rows))

    def admits(self, rows: Floats) -> Bools:
        """Which generated rows the model may be given."""
        admitted = self.joint.supports(rows)
        if self.constraint is not None and admitted.any():
            admitted[admitted] = satisfies(self.constraint, self.joint.frame(rows[admitted]))
        return admitted
