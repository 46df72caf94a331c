"""A study in rounds: it plans rows, is given their outputs, and then either finishes or plans more."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Seed
from apportion.draws import Draws
from apportion.errors import FailedRunsError, InputError, ModelError, as_budget
from apportion.joints import Fitted
from apportion.joints.rules import Constraint, LogDensity
from apportion.methods.variance.double_loop import Estimator
from apportion.methods.variance.double_loop_planning import DoubleLoopPlanner
from apportion.methods.variance.emulation import Emulation
from apportion.methods.variance.emulation_summary import summarise_emulation
from apportion.methods.variance.emulator_planning import GO_WITHOUT, EmulatorPlanner, EmulatorRuns, emulates, population
from apportion.methods.variance.events.levels import Levels, as_events
from apportion.methods.variance.events.planning import EventPlanner
from apportion.methods.variance.events.summary import summarise_events
from apportion.methods.variance.fixing import Fixable, fixable
from apportion.methods.variance.given_runs import read_given, require_enough
from apportion.methods.variance.handover import Handover
from apportion.methods.variance.importance import require_usable
from apportion.methods.variance.indices import Estimation
from apportion.methods.variance.planning import Planner
from apportion.methods.variance.problem import MEASURES, ROUND_SIZE, Problem, Settings, SurrogateKind
from apportion.methods.variance.runs import Batch, Points, Role, RunLog
from apportion.methods.variance.sampler_choice import SamplerChoice, choose_sampler
from apportion.methods.variance.saving import read, write
from apportion.methods.variance.sources import DrawSource
from apportion.methods.variance.summary import summarise
from apportion.methods.variance.surrogate_error import Fit, SurrogateError
from apportion.models import Model, ModelLike, as_model
from apportion.models.model import replicated
from apportion.models.outputs import Outputs, as_table
from apportion.models.same_model import code_digest, compare, rows_needed
from apportion.models.store import undecided
from apportion.names import Patterns
from apportion.randomness import as_seed, repeatable, stream
from apportion.results.result import Result
from apportion.results.tabulate import REPLICATE
from apportion.study import intake
from apportion.study.groups import Groups, as_groups
from apportion.study.loop import DROP_THEM, Loop, Request, Rounds, Steps
from apportion.study.model_check import reserve
from apportion.study.outputs import Failures, describe_failures
from apportion.surrogates.emulator import Emulator


def given_success(problem: Problem, log: RunLog) -> tuple[Problem, RunLog]:
    """The study whose draws are the rows that succeeded. Failure makes even independent inputs dependent."""
    known, joint, source, seed = log.known, problem.joint, problem.source, problem.settings.seed
    own = known[known.own]
    description = describe_failures(joint.frame(own.rows), log.output_names, own.values)
    good = own[np.flatnonzero(np.isfinite(own.values).all(axis=1))]
    if isinstance(joint, Fitted) and isinstance(source, DrawSource):
        good = good[np.argsort(source.order[good.positions])]
        rows = joint.data.sources[source.order[good.positions]]
        weights = source.weights(own.positions)[good.positions]
        draws = replace(joint.draws.take(rows), weights=weights if np.ptp(weights) else None)
    else:
        good = good[stream(seed, "success").permutation(len(good))]
        draws = Draws(joint.names, good.rows, np.zeros(len(good), int), categories=joint.categories)
    try:
        fitted = Fitted(draws, joint.method if isinstance(joint, Fitted) else "auto", seed)
    except InputError as error:
        raise FailedRunsError(
            f"{description} Too few are left to analyse. Repair the model, or raise the budget."
        ) from error
    narrowed = replace(problem, joint=fitted, log_density=None, spare_density=None)
    assert isinstance(narrowed.source, DrawSource)
    good = good[fitted.data.sources[narrowed.source.order]]
    points = narrowed.source.points(0, len(good)).completed(good.values)
    repeats = known[(known.roles == Role.REPEAT) & np.isin(known.positions, good.positions)]
    order = np.argsort(good.positions)
    repeats = replace(repeats, positions=order[np.searchsorted(good.positions[order], repeats.positions)])
    notes = [*log.notes, f"{description} They were dropped."]
    if problem.log_density is not None:
        notes.append("The log density was not used, since it does not know where the model fails.")
    return narrowed, replace(
        log, points=Points.joined(points, repeats), redraw_runs=[], given_success=True, notes=notes
    )


class Study:
    """The loop behind `analyze`, for models that run elsewhere and for budgets that grow.

    ```python
    study = Study(draws, budget=5_000, rng=0)
    while (rows := study.plan()) is not None:
        study.tell(simulate(rows))
    result = study.result()
    ```

    It takes the arguments of `analyze`, and `measures` to choose among the indices. With `fewest_rounds`, the first
    round takes as much of the budget as can be planned without any outputs; None does that unless the study rests
    on an emulator. Given `runs` and no `budget`, it plans none until it is extended.
    """

    _problem: Problem
    _log: RunLog
    _model: object = None  # the function that `run` was last given, with its code's digest
    checks = True  # whether it checks what kind of model it has

    def __init__(
        self,
        inputs: Any,
        *,
        runs: Any = None,
        outputs: Any = None,
        select: Patterns | None = None,
        measures: Sequence[str] = MEASURES,
        budget: int | None = None,
        above: Levels | None = None,
        below: Levels | None = None,
        groups: Groups | None = None,
        sets: Groups | None = None,
        fixing_loss: float | None = None,
        sampler: Any = "auto",
        estimator: Estimator | None = None,
        surrogate: SurrogateKind = "auto",
        constraint: Constraint | None = None,
        log_density: LogDensity | None = None,
        failures: Failures = "stop",
        threshold: float = 0.1,
        fewest_rounds: bool | None = False,
        round_size: int = ROUND_SIZE,
        rng: Seed = None,
    ) -> None:
        seed, (inputs, at_draws) = as_seed(rng), intake.split_named(inputs, outputs if runs is None else None, select)
        settings = Settings(
            measures=(measures,) if isinstance(measures, str) else tuple(measures),
            groups=as_groups(groups),
            budget=as_budget(budget, least=0),
            estimator=estimator,
            surrogate=surrogate,
            failures=failures,
            threshold=threshold,
            fewest_rounds=fewest_rounds is not False,
            round_size=round_size,
            seed=seed,
            events=as_events(above, below),
            sets=sets,
            fixing_loss=fixing_loss,
        )
        joint = intake.as_joint(inputs, sampler, constraint, seed)
        if log_density is not None:
            require_usable(log_density, joint, estimator)
        spare = intake.own_density(inputs)
        if spare is not None and (estimator is not None or joint.discrete):
            spare = None
        has_model = outputs is None if runs is None else budget is not None
        self._start(Problem(joint, settings, constraint, log_density, has_model, spare), RunLog(), None)
        if runs is not None:
            self._take_runs(runs, outputs)
        elif outputs is not None:
            self._take_given(intake.given_outputs(inputs, joint, at_draws))
        if has_model or runs is not None or settings.events:
            self._planner.require_budget()
        if fewest_rounds is None and emulates(self._problem, self._log):
            self._start(replace(self._problem, settings=replace(settings, fewest_rounds=False)), self._log, None)

    def _start(self, problem: Problem, log: RunLog, pending: list[Batch] | None) -> None:
        self._problem, self._log, self._pending = problem, log, pending
        settings = problem.settings
        self._loop = Loop("analyze", settings.seed, settings.budget, settings.failures)
        self._loop.runs, self._loop.failed, self._loop.outputs = log.runs, log.failed, log.output_names
        self._loop.noise, self._loop.check = log.noise, log.check
        self._fit: tuple[int, Fit | None] | None = None
        self._assessment: SurrogateError | None = None
        self._choice: SamplerChoice | None = None
        self._event_planner: EventPlanner | None = None  # kept until the next runs, for the sake of its emulators
        self._estimation: tuple[int, Estimation] | None = None

    @property
    def runs(self) -> int:
        """The rows that have been passed to the model."""
        return self._log.runs

    def plan(self) -> pd.DataFrame | None:
        """The rows to run next, indexed by run number, or None when the study is finished. It is safe to ask twice."""
        again = self._loop.repeats()
        self._log.noise, self._log.check = self._loop.noise, self._loop.check
        if again is not None:
            return again.rows.set_axis(pd.RangeIndex(self.runs, self.runs + len(again.rows)))
        while self._pending is None:
            with repeatable():
                self._pending = [self._reusing(batch) for batch in self._next_round()]
                if self._pending and not any(batch.wanted.any() for batch in self._pending):
                    self._record(self._pending)
        if not self._pending:
            return None
        rows = np.concatenate([batch.planned for batch in self._pending])
        return self._problem.joint.frame(rows).set_axis(pd.RangeIndex(self.runs, self.runs + len(rows)))

    def tell(self, outputs: Any) -> None:
        """Give the outputs of the planned rows, in any form that a model may return. NaN marks a failed run."""
        rows = self.plan()
        if rows is None:
            raise InputError("The study is finished and waits for no outputs. Call `result`, or `extend` its budget.")
        loop, log, table = self._loop, self._log, as_table(outputs, rows.index, self._problem.joint.names)
        if log.emulator_runs is not None and len(log.output_names) == table.shape[1] == 1:
            table = table.set_axis(list(log.output_names), axis=1)  # a given output need not have the model's name
        if loop.check is not None:
            loop.tell_repeats(table)
            log.runs = loop.runs
            return
        assert self._pending is not None
        own = self._own_rows()
        loop.remedy = GO_WITHOUT if emulates(self._problem, log) else DROP_THEM
        values = loop.tell(rows, table, own)
        ends = np.cumsum([len(batch.planned) for batch in self._pending])
        self._record(
            [batch.completed(part) for batch, part in zip(self._pending, np.split(values, ends[:-1]), strict=True)]
        )
        log.output_names, log.runs, log.failed, log.rounds = loop.outputs, loop.runs, loop.failed, log.rounds + 1
        log.failed_generated += int(np.isnan(values[~own]).any(axis=1).sum())
        loop.spare = self._planner.spare * self.checks
        loop.begin_check(rows, values)
        log.check = loop.check

    def run(self, model: ModelLike, *, progress: bool | None = None) -> Result:
        """Run `model` on every round that is left, and return the result. It must be the model of any earlier runs."""
        model = intake.for_inputs(as_model(model), self._problem.joint)
        if not self.runs or REPLICATE in self._log.output_names[-1]:
            model = replicated(model)
        known = model.f, code_digest(model.f)
        if self.runs and self.plan() is not None:
            self._require_same(model, progress, trusted=model.unchanged or known == self._model)
        self._model = known
        return Rounds(self.steps()).run(model, progress, self._loop)

    def _require_same(self, model: Model, progress: bool | None, trusted: bool) -> None:
        """Run some earlier rows again, at the budget's expense. `trusted` settles what that cannot."""
        log, budget = self._log, self._problem.settings.budget or np.inf
        points = log.known if log.emulator_runs is None or log.points else log.emulator_runs
        points = points[np.flatnonzero(np.isfinite(points.values).all(axis=1) & log.repeatable(points))]
        rows, old = self._problem.joint.frame(points.rows), Outputs(log.output_names, points.values)
        count = int(min(rows_needed(old, len(rows)), len(rows), max(2, (budget - self.runs) / 2)))
        with replace(model, store=None).running(progress) as run:
            verdict = compare(rows, old, lambda picks: run.run_again(rows.iloc[picks]), count, budget - self.runs)
        if verdict == "changed":
            raise ModelError(
                "This model does not give the outputs of the study's earlier runs, and two models cannot share a "
                "study. Go on with the earlier model, or start a new study."
            )
        if verdict == "unknown" and not trusted:
            raise undecided("If not, start a new study.")
        log.runs = self._loop.runs = log.runs + run.calls
        if self.runs + sum(len(batch.planned) for batch in self._pending or ()) > budget:
            self._pending = None

    def steps(self) -> Steps[Result]:
        """The rounds that are left, as the loop takes them from any method."""
        while (rows := self.plan()) is not None:
            self.tell((yield self._loop.repeats() or Request(rows, self._loop.errors(self._own_rows()))))
        return self.result()

    def result(self, *, sets: Groups | None = None, fixing_loss: float | None = None) -> Result:
        """The indices. Any `sets` or `fixing_loss` take the place of the study's own, and need no further runs."""
        own = self._problem.settings
        asked = replace(own, sets=sets or own.sets, fixing_loss=own.fixing_loss if fixing_loss is None else fixing_loss)
        with repeatable():
            problem = self._problem if sets is None and fixing_loss is None else replace(self._problem, settings=asked)
            if self.plan() is None and isinstance(planner := self._planner, EventPlanner):
                return summarise_events(planner, problem.sets)
            estimation = self._estimate()
            if emulates(problem, self._log):
                assert estimation is None or isinstance(estimation, Emulation)
                return summarise_emulation(EmulatorRuns(problem, self._log), estimation)
            return summarise(problem, self._log, estimation)

    def fixable(self, loss: float, outputs: Patterns | None = None) -> Fixable:
        """The largest set of inputs that can be fixed together at their medians, from the runs so far.

        Args:
            loss: the most that this may change each output by, in mean square, as a share of its variance.
            outputs: the names or patterns of those that count; by default, all.
        """
        replace(self._problem.settings, fixing_loss=loss)  # which checks it
        with repeatable():
            estimation = self._estimate()
            return fixable(self._log if estimation is None else estimation.log, estimation, loss, outputs)

    def _estimate(self) -> Estimation | None:
        if self.plan() is not None:
            raise InputError("The study needs more runs. Pass the outputs of `plan()` to `tell` until it returns None.")
        if self._estimation is None or self._estimation[0] != self._log.rounds:
            if emulates(self._problem, self._log):
                runs = EmulatorRuns(self._problem, self._log)
                if (emulator := runs.fit()) is None:
                    return None
                self._estimation = self._log.rounds, Emulation.of(runs, emulator)
            elif (error := self._assess()) is None:
                return None
            else:
                self._estimation = self._log.rounds, Handover.of(Estimation(self._log, error, self._choose()))
        return self._estimation[1]

    def emulator(self) -> Emulator:
        """A Gaussian process fitted to the runs so far, which predicts the outputs and its own error."""
        runs = EmulatorRuns(self._problem, self._log)
        require_enough(self._problem.joint, runs.usable[0], population(self._problem))
        EmulatorPlanner(self._problem, self._log).require_few_inputs()
        if (emulator := runs.fit()) is None:
            raise InputError("Every output is the same in every run, so there is nothing to emulate.")
        return emulator

    def extend(self, budget: int) -> None:
        """Raise the total budget. Every run so far is reused."""
        settings = replace(self._problem.settings, budget=as_budget(budget, least=0))
        if settings.budget is None or settings.budget < max(self.runs, self._problem.settings.budget or 0):
            raise InputError(
                f"`budget` is the new total, so it cannot be below the old one or the {self.runs:,} runs made."
            )
        has_model = self._problem.has_model or self._log.emulator_runs is not None
        self._start(replace(self._problem, settings=settings, has_model=has_model), self._log, self._pending or None)

    def on_failure(self, failures: Failures) -> None:
        """Change what `tell` does with failed runs, so that a round that it refused can be told again."""
        self._problem = replace(self._problem, settings=replace(self._problem.settings, failures=failures))
        self._loop.failures = failures

    def has_options_of(self, other: "Study") -> bool:
        """Whether the two were asked for alike, but for the budget and `failures`, which can both be changed later."""

        def options(problem: Problem) -> object:
            groups, sets = (
                {name: np.ravel(members).tolist() for name, members in (as_groups(own) or {}).items()}
                for own in (problem.settings.groups, problem.settings.sets)
            )
            settings = replace(problem.settings, budget=None, failures="stop", groups=groups, sets=sets)
            return settings, problem.joint.method if isinstance(problem.joint, Fitted) else "auto"

        return options(self._problem) == options(other._problem)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the study as it stands, with its inputs, its runs and any planned round, to one file."""
        write(Path(path), self._problem, self._log, self._pending)

    @classmethod
    def load(
        cls, path: str | PathLike[str], *, constraint: Constraint | None = None, log_density: LogDensity | None = None
    ) -> "Study":
        """Carry on from `save`. A constraint and a log density are code, so they must be given again."""
        study = cls.__new__(cls)
        study._start(*read(Path(path), constraint, log_density))
        return study

    def _next_round(self) -> list[Batch]:
        problem, log = self._problem, self._log
        if isinstance(planner := self._planner, EmulatorPlanner):
            return planner.next_round()
        if log.points is None:
            return planner.first_round()
        if np.isnan(log.known.values[log.known.own]).any():
            if problem.has_model and (remaining := planner.remaining_draws()):
                return remaining
            self._start(*given_success(problem, log), None)
        return self._planner.next_round() if problem.has_model else []

    def _reusing(self, batch: Batch) -> Batch:
        """A draw that an emulator's runs hold is not run again."""
        earlier = self._log.emulator_runs
        if earlier is None or not isinstance(batch, Points) or not (self._problem.learned and batch.own.any()):
            return batch
        return batch.reusing(earlier)

    def _record(self, batches: Sequence[Batch]) -> None:
        log = self._log
        with repeatable():
            for batch in batches:
                if isinstance(batch, Points) and (batch.roles == Role.CHOSEN).any():
                    log.emulator_runs = batch if log.emulator_runs is None else Points.joined(log.emulator_runs, batch)
                else:
                    self._held_out_planner.record(batch)
        self._pending = self._event_planner = None

    @property
    def _planner(self) -> Planner | EmulatorPlanner:
        if self._problem.settings.events:
            self._event_planner = self._event_planner or EventPlanner(self._problem, self._log)
            return self._event_planner
        emulated = emulates(self._problem, self._log)
        return EmulatorPlanner(self._problem, self._log) if emulated else self._held_out_planner

    @property
    def _held_out_planner(self) -> Planner:
        kind = Planner if self._problem.settings.estimator is None else DoubleLoopPlanner
        return kind(self._problem, self._log, self._assess, self._choose, reserve(self._loop.budget or 0) * self.checks)

    def _assess(self) -> SurrogateError | None:
        points = self._log.known
        size = int((points.roles != Role.REPEAT).sum())
        if self._fit is None or self._fit[0] != size:
            self._fit, self._choice = (size, Fit.of(self._problem, points, self._log.emulator_runs)), None
        if self._fit[1] is not None and (self._assessment is None or self._assessment.points is not points):
            self._assessment = SurrogateError(self._problem, points, self._fit[1], self._log.noise)
        return self._assessment

    def _choose(self) -> SamplerChoice:
        assessment = self._assess()
        assert assessment is not None
        self._choice = self._choice or choose_sampler(assessment)
        return self._choice

    def _own_rows(self) -> Bools:
        """Which planned rows come from the user's own distribution, where a failure is not the sampler's fault."""
        stated = not self._problem.learned
        return np.concatenate(
            [
                batch.roles[batch.wanted] != Role.GENERATED
                if isinstance(batch, Points)
                else np.full(batch.wanted.sum(), stated)
                for batch in self._pending or ()
            ]
        )

    def _take_runs(self, runs: Any, outputs: Any) -> None:
        problem, log, loop = self._problem, self._log, self._loop
        if not problem.has_model and (problem.settings.estimator is not None or problem.settings.surrogate == "joint"):
            raise InputError('`runs` alone need an emulator. Leave out `estimator` and surrogate="joint".')
        rows, table, log.notes = read_given(problem.joint, runs, outputs)
        loop.remedy = GO_WITHOUT
        values = loop.accept(problem.joint.frame(rows), table)
        if not problem.has_model:
            require_enough(problem.joint, rows[np.isfinite(values).all(axis=1)], population(problem))
        log.output_names, log.failed = loop.outputs, loop.failed
        log.emulator_runs = Points(rows, np.full(len(rows), Role.GIVEN), np.full(len(rows), -1), values)

    def _take_given(self, table: pd.DataFrame) -> None:
        problem = self._problem
        if problem.settings.budget is not None or problem.settings.estimator is not None:
            raise InputError("`budget` and `estimator` plan model runs, and `outputs` makes none. Leave them out.")
        assert isinstance(problem.joint, Fitted) and isinstance(problem.source, DrawSource)
        values = self._loop.accept(problem.joint.frame(problem.joint.data.rows), table)
        points = problem.source.points(0, len(problem.joint.data)).completed(values[problem.source.order])
        self._log.output_names, self._log.points = self._loop.outputs, points
