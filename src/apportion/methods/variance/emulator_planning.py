"""Spending a budget too small to hold any runs out: a few rounds, each where the emulator is most in doubt."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from apportion.arrays import Bools, Floats
from apportion.draws.sample import resample
from apportion.errors import InputError
from apportion.methods.variance.given_runs import fewest_runs
from apportion.methods.variance.planning import fewest_points
from apportion.methods.variance.problem import Problem
from apportion.methods.variance.runs import Batch, Points, Role, RunLog, first_copies, matches
from apportion.randomness import stream
from apportion.results import untrusted
from apportion.study.model_check import STOCHASTIC
from apportion.surrogates.emulator import MOST_INPUTS, MOST_RUNS, Emulator
from apportion.surrogates.gaussian_process import MEMBERS
from apportion.surrogates.sequential_design import PLANNING_MEMBERS, first_runs, next_runs
from apportion.surrogates.surrogate import Scaling

GO_WITHOUT = 'Repair those runs or, to let the emulator stand in for them, pass failures="drop" (--drop-failed).'

_LATER_SHARE, _LATER_ROUNDS = 0.45, 3  # of the runs; the first round must show the function's rough shape
_CANDIDATES, _CANDIDATES_PER_RUN, _MOST_CANDIDATES = 600, 3, 2_400
_POPULATION = 2_048
_REPEATS_IN_ONE_ROUND = 2  # with no later round for the checks, nothing else would show that a model is stochastic
_REPEATED_SHARE = 0.25  # of a stochastic model's later rounds, which tells its noise from a rough function


def emulates(problem: Problem, log: RunLog) -> bool:
    """Whether the study rests on an emulator alone. It does until it can afford a first round with held-out runs."""
    settings, size = problem.settings, len(problem.joint.names)
    if settings.events:
        return True
    if log.points is not None or settings.estimator is not None or settings.surrogate == "joint":
        return False
    few = settings.budget is not None and settings.budget - log.runs < fewest_points(size) and size <= MOST_INPUTS
    return few or settings.surrogate == "gaussian-process" or (log.emulator_runs is not None and not problem.has_model)


def population(problem: Problem, count: int = _POPULATION, start: int = 0) -> Floats:
    """Equally likely rows of the user's own distribution. Each `start` gives others."""
    if problem.fitted is None:
        return problem.source.points(start * count, (start + 1) * count).rows
    data = problem.fitted.data
    return data.rows[resample(data.weights, count, stream(problem.settings.seed, "population", start))]


@dataclass(frozen=True, eq=False)
class EmulatorRuns:
    """Every run of a study, as an emulator learns from them."""

    problem: Problem
    log: RunLog

    @cached_property
    def tried(self) -> tuple[Floats, Floats]:
        """The rows and their outputs, in the order in which they were run."""
        parts = [(own.rows, own.values) for own in (self.log.emulator_runs, self.log.points) if own is not None]
        parts += [(own.rows[own.wanted], own.outputs[own.wanted]) for own in self.log.redraw_runs]
        if not parts:
            return np.empty((0, len(self.problem.joint.names))), np.empty((0, 0))
        return np.vstack([rows for rows, _ in parts]), np.vstack([values for _, values in parts])

    @cached_property
    def usable(self) -> tuple[Floats, Floats]:
        """Without those that failed. A run that is listed twice counts once."""
        rows, values = self.tried
        kept = np.sort(np.unique(np.hstack([rows, values]), axis=0, return_index=True)[1])
        kept = kept[np.isfinite(values[kept]).all(axis=1)]
        return rows[kept], values[kept]

    @cached_property
    def noise(self) -> Floats:
        """About what share of each output's variance is noise, or NaN if no row has been run twice."""
        rows, values = self.usable
        firsts = first_copies(rows)
        again, size = firsts != np.arange(len(rows)), np.abs(values).max(axis=0).clip(1e-300)
        gaps = np.square((values[again] - values[firsts[again]]) / size) / (values / size).var(axis=0).clip(1e-300)
        return np.fmax(self.log.noise, gaps.mean(axis=0) / 2 if again.any() else np.full(len(size), np.nan))

    @property
    def noisy(self) -> Bools:
        return self.noise > STOCHASTIC

    def fit(self, members: int = MEMBERS) -> Emulator | None:
        """None if every output is constant."""
        joint, values = self.problem.joint, self.usable[1]
        if not (live := ~untrusted.constant(values)).any():
            return None
        return Emulator.fit(
            (joint.names, self.log.output_names),
            joint.categories,
            self.usable,
            Scaling.from_runs(values, live),
            population(self.problem),
            stream(self.problem.settings.seed, "emulator"),
            noisy=self.noisy,
            members=members,
        )


@dataclass(frozen=True, eq=False)
class EmulatorPlanner:
    problem: Problem
    log: RunLog

    def require_few_inputs(self) -> None:
        if (size := len(self.problem.joint.names)) > MOST_INPUTS:
            raise InputError(f"An emulator takes at most {MOST_INPUTS} inputs, and there are {size}. Select fewer.")

    def require_budget(self) -> None:
        size, given = len(self.problem.joint.names), len(self.runs.usable[0])
        least, budget = fewest_runs(size) - given, self.problem.settings.budget
        self.require_few_inputs()
        if budget is None and self.problem.has_model:
            raise InputError('surrogate="gaussian-process" spends its whole budget, so it needs one.')
        if budget is not None and budget < least:
            raise InputError(
                f"A budget of {budget:,} model runs is too small for {size} inputs"
                f"{f' and {given} given runs' * bool(given)}. The least that would do is {least:,}."
            )

    @property
    def spare(self) -> int:
        """The runs that the checks on the model may spend."""
        return max(self._room - max(fewest_runs(len(self.problem.joint.names)) - len(self.runs.usable[0]), 0), 0)

    def next_round(self) -> list[Batch]:
        problem, runs = self.problem, self.runs
        if (count := self._round_size()) <= 0:
            return []
        fitted = len(runs.usable[0]) >= min(fewest_runs(len(problem.joint.names)), len(problem.joint.names) + 4)
        emulator = runs.fit(PLANNING_MEMBERS) if fitted else None
        repeats = self._repeats(int(_REPEATED_SHARE * count)) if fitted and runs.noisy.any() else runs.tried[0][:0]
        size = int(np.clip(_CANDIDATES_PER_RUN * count, _CANDIDATES, _MOST_CANDIDATES))
        pool, count = population(problem, size, 1 + self.log.rounds), count - len(repeats)
        pool = pool[(first_copies(pool) == np.arange(size)) & (matches(pool, runs.tried[0]) < 0)]
        if not len(pool):  # every possible row has been run
            rows = self._repeats(count + len(repeats)) if fitted and runs.noisy.any() else pool
        elif emulator is None:
            categorical = problem.joint.categorical_columns
            only = count == self._room and not len(runs.tried[0])
            twice = _REPEATS_IN_ONE_ROUND * (only and count >= fewest_runs(pool.shape[1]) + _REPEATS_IN_ONE_ROUND)
            rows = pool[first_runs(pool, runs.tried[0], count - twice, categorical)]
            rows = np.vstack([rows, rows[:twice]])
        else:
            failed = runs.tried[0][np.isnan(runs.tried[1]).any(axis=1)]
            rows = np.vstack([pool[next_runs(emulator.process, pool, count, failed)], repeats])
        return [Points(rows, np.full(len(rows), Role.CHOSEN), np.full(len(rows), -1))] if len(rows) else []

    @cached_property
    def runs(self) -> EmulatorRuns:
        return EmulatorRuns(self.problem, self.log)

    @property
    def _room(self) -> int:
        return min((self.problem.settings.budget or 0) - self.log.runs, MOST_RUNS - len(self.runs.tried[0]))

    def _round_size(self) -> int:
        """The later rounds are of equal size, and none is below `round_size`. No worker count enters into it."""
        settings, room, made = self.problem.settings, self._room, len(self.runs.tried[0])
        later = min(int(_LATER_SHARE * (room + made)), (settings.budget or 0))
        if settings.fewest_rounds or later < settings.round_size:
            return room
        each = later // min(_LATER_ROUNDS, later // settings.round_size)
        if room - later >= settings.round_size:
            return room - later
        return room // max(room // each, 1)

    def _repeats(self, count: int) -> Floats:
        """Of the study's own runs, since given ones are never made again."""
        runs = self.log.emulator_runs
        assert runs is not None
        own = runs.rows[(runs.roles == Role.CHOSEN) & np.isfinite(runs.values).all(axis=1)]
        order = stream(self.problem.settings.seed, "repeats", self.log.rounds).permutation(len(own))
        return own[np.resize(order, count * bool(len(own)))]
