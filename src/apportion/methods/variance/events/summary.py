"""The result of a study of events."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Ints
from apportion.draws.sample import mid_ranks
from apportion.methods.given_data.indices import delta_indices
from apportion.methods.variance.designs import FirstAndTotalDesign
from apportion.methods.variance.emulation_summary import on_the_runs, runs_table
from apportion.methods.variance.emulator_planning import EmulatorRuns, population
from apportion.methods.variance.events.boundary import Boundary
from apportion.methods.variance.events.estimation import EventEstimation, Probability
from apportion.methods.variance.events.levels import Event
from apportion.methods.variance.events.planning import EventPlanner
from apportion.methods.variance.sets import set_indices
from apportion.methods.variance.summary import inputs_text, standing_notes
from apportion.names import count_of
from apportion.results import prediction
from apportion.results.result import Result
from apportion.results.tabulate import set_rows, tabulate

_FEWEST_DRAWS = 8  # in the event; intervals from fewer cover too seldom
_RANDOM_SHARE = 0.25  # of chosen runs, at least, are spread over the whole distribution
_CURVE = ["mean", "low", "high"]


@dataclass(frozen=True, eq=False)
class _Answer:
    """What was found of one event. `boundary` is None if its output never varies."""

    runs: EmulatorRuns
    event: Event
    outputs: Floats
    boundary: Boundary | None

    @property
    def level(self) -> float:
        if self.boundary is not None:
            return self.boundary.level
        return float(self.outputs[0]) if self.event.quantile else self.event.value

    @property
    def words(self) -> str:
        quantile = f", its {100 * self.event.value:.8g}% quantile" * self.event.quantile
        return f"{self.event.side} {self.level:z.8g}{quantile}"

    @property
    def passed(self) -> int:
        """The runs in which it happened."""
        return int((self.event.sign * self.outputs > self.event.sign * self.level).sum())

    @property
    def seen(self) -> bool:
        """Whether the runs lie on both sides."""
        return self.boundary is not None and 0 < self.passed < len(self.outputs)

    @cached_property
    def chances(self) -> Probability:
        assert self.boundary is not None
        return Probability(self.boundary)

    @cached_property
    def estimation(self) -> EventEstimation | None:
        found = self.seen and self.chances.pool.values.any() and self.chances.draws >= _FEWEST_DRAWS
        return EventEstimation.of(self.chances) if found else None

    @cached_property
    def probability(self) -> Floats:
        found, rarer = np.zeros(3), -1 if self.passed else 1
        if self.boundary is not None:
            found, rarer = np.array(self.chances.interval), self.boundary.rarer
        if not self.seen:
            share = 1 if self.runs.log.points is not None else _RANDOM_SHARE
            tries = min(self.runs.problem.source.effective, share * len(self.outputs))
            found[1:] = 0, max(found[2], 1 - 0.025 ** (1 / tries))
        return _of_the_event(found, rarer)

    def measure(self, name: str) -> Floats:
        """(3, players), or (3,) for `unexplained`."""
        if self.estimation is None:
            return np.full((3,) if name == "unexplained" else (3, len(self.runs.problem.players)), np.nan)
        return self._delta() if name == "delta" else np.stack(self.estimation.indices[name])[..., 0]

    def _delta(self) -> Floats:
        """No row on the wrong side moves it by more than twice its weight."""
        boundary, joint = self.chances.boundary, self.runs.problem.joint
        pool, rng = self.chances.observed(self.chances.drawn), boundary.stream("delta")
        outcomes, labels = rng.random((len(pool), 1)) < pool.values[:, :1], joint.is_categorical
        found = np.stack(delta_indices(pool.rows, outcomes * 1.0, pool.weights, pool.segments, labels, rng))[..., 0]
        doubt = 2 * pool.weights @ np.abs(pool.values[:, 1:] - pool.values[:, :1]).mean(axis=1) / len(pool)
        return (found + doubt * np.array([[0], [-1], [1]])).clip(0, 1)

    @property
    def status(self) -> tuple[str, str]:
        """With its reason."""
        problem, rarer = self.runs.problem, 1 if self.probability[0] <= 0.5 else -1
        if self.estimation is not None:
            return "ok", ""
        if not self.seen:
            nearest = self.outputs[(self.event.sign * rarer * self.outputs).argmax()]
            return "undefined", (
                f"It is {self.words} in {'all' if self.passed else 'none'} of the {len(self.outputs):,} runs, so there "
                f"is nothing to explain. The nearest gave {nearest:z.6g}. Check the level and its units, or ask for a "
                f'quantile such as {self.event.side}="{50 + 45 * self.event.sign}%".'
            )
        if not problem.learned or self.chances.draws >= _FEWEST_DRAWS:
            return "withheld", f"The emulator cannot tell where it is {self.words}. {self._remedy}"
        return "withheld", (
            f"The draws in which it is {'not ' * (rarer < 0)}{self.words} are worth only {self.chances.draws:.1f} "
            "independent ones, too few to tell what drives that. Give more draws, state the distribution, or take a "
            "less extreme level."
        )

    @property
    def _remedy(self) -> str:
        if self.boundary is not None and self.boundary.coarse:
            return "The output takes few values. Give the continuous quantity that decides it, and its level."
        return "Raise the budget." if self.runs.problem.has_model else "Give the model, or more runs near the level."

    @property
    def doubt(self) -> str:
        """What most widens the intervals, and what would narrow them."""
        if self.estimation is not None and self.estimation.choice.rejected.any():
            return (
                "The distribution learned from the draws fails its check near the level. Group tightly linked inputs."
            )
        if self.estimation is not None and self.chances.draws < 4 * _FEWEST_DRAWS:
            return "Few draws pass the level. Give more draws, or state the distribution."
        return f"The emulator is too unsure of where the level is passed. {self._remedy}"

    def directions(self) -> Floats:
        """Rank-biserial correlations which, unlike Spearman's, do not shrink with the probability."""
        players, found = self.runs.problem.players, np.full(len(self.runs.problem.players), np.nan)
        for player, column in self._singles():
            pool = self.chances.pool
            rank = np.average(mid_ranks(pool.rows[:, column], pool.weights), weights=pool.weights * pool.values[:, 0])
            found[player] = self.chances.boundary.rarer * (2 * rank - 1) / (1 - self.chances.interval.estimate)
        return np.where(np.isin(players.names, list(self.runs.problem.joint.categories)), np.nan, found.clip(-1, 1))

    def _singles(self) -> Iterator[tuple[int, int]]:
        """The players of one input each, with its column, if there are indices."""
        owners = self.runs.problem.players.owners
        if self.estimation is not None:
            yield from ((owners[j], j) for j in np.flatnonzero(np.bincount(owners)[owners] == 1).tolist())

    def effects(self, lead: str) -> pd.DataFrame:
        """The event's probability along each leading input."""
        chances, problem = self.chances, self.runs.problem
        sizes, alone = self.measure(lead)[:1, problem.players.owners], dict(self._singles())
        names, pool = {column: problem.joint.names[column] for column in alone.values()}, chances.observed(chances.pool)
        table = prediction.effects(pool, [str(self.event.output)], names, sizes, problem.joint.categories)
        mean, _, high = table[_CURVE].to_numpy(float).T
        curves = (mean + np.outer([0, -1, 1], np.hypot(high - mean, mean * chances.relative_doubt))).clip(0, 1)
        return table.assign(**dict(zip(_CURVE, _of_the_event(curves, chances.boundary.rarer), strict=True)))


def _of_the_event(chances: Floats, rarer: int) -> Floats:
    """From the estimates and limits of the rarer outcome."""
    return chances if rarer > 0 else 1 - chances[[0, 2, 1]]


def summarise_events(planner: EventPlanner, sets: Mapping[str, Ints]) -> Result:
    problem, log, runs = planner.problem, planner.log, planner.runs
    answers = [_Answer(runs, own, runs.usable[1][:, k], planner.boundaries.get(k)) for k, own in planner.events.items()]
    names, players = [str(answer.event.output) for answer in answers], problem.players
    asked = [name for design in problem.designs for name in design.measures if name in problem.settings.measures]
    asked += ["delta"] * problem.wants_delta + ["unexplained"]
    measures = {name: np.stack([answer.measure(name) for answer in answers], axis=1) for name in asked}
    measures["probability"] = np.stack([answer.probability for answer in answers], axis=1)
    chances, (statuses, reasons) = measures["probability"][0], zip(*(own.status for own in answers), strict=True)
    curves = [own.effects(asked[0]) for own in answers if own.estimation is not None]
    details = ({"effects": pd.concat(curves, ignore_index=True)} if curves else {}) | (
        runs_table(runs) if log.runs else {}
    )
    estimation = next((own.estimation for own in answers if own.estimation is not None), None)
    return tabulate(
        measures,
        inputs=players.names,
        outputs=names,
        rows=population(problem),
        owners=players.owners,
        statuses=statuses,
        reasons=reasons,
        doubts=[answer.doubt for answer in answers],
        columns={
            "mean": chances,
            "sd": np.sqrt(chances * (1 - chances)),
            "event": [answer.words for answer in answers],
            "level": [answer.level for answer in answers],
        },
        directions=pd.DataFrame([answer.directions() for answer in answers], names, list(players.names)),
        details=details,
        sets=set_rows(_of_sets(answers, sets), sets, problem.joint.names, names) if sets else None,
        notes=[*_notes(runs, answers), *on_the_runs(runs), *standing_notes(problem, log)],
        method="" if estimation is None else _method_text(runs, estimation),
        sampler="" if estimation is None else estimation.choice.description,
        runs=log.runs,
        failed_runs=log.failed,
        seed=problem.settings.seed,
        threshold=problem.settings.threshold,
        files=problem.joint.files,
    )


def _of_sets(answers: list[_Answer], sets: Mapping[str, Ints]) -> dict[str, Floats]:
    blank = dict.fromkeys(FirstAndTotalDesign.measures, np.full((3, 1, len(sets)), np.nan))
    found = [blank if own.estimation is None else set_indices(own.estimation, sets) for own in answers]
    return {name: np.hstack([own[name] for own in found]) for name in blank}


def _notes(runs: EmulatorRuns, answers: list[_Answer]) -> Iterator[str]:
    problem, count = runs.problem, len(runs.usable[0])
    for own in answers:
        if own.boundary is not None and own.estimation is not None:
            wrong = int(((own.boundary.held_out > own.boundary.cut) != own.boundary.happens(own.outputs)).sum())
            yield (
                f"`{own.event.output}` was {own.words} in {own.passed:,} of {count_of(count, 'run')}. Predicting each "
                f"from the others, the emulator puts {wrong or 'none'} on the wrong side."
            )
    if count < problem.source.size:
        yield "A way of passing the level that is confined to a narrow spot, with no sign of it nearby, can be missed."
    if problem.log_density is not None:
        yield "The log density is not used for events. The intervals allow for the learned distribution's bias."


def _method_text(runs: EmulatorRuns, estimation: EventEstimation) -> str:
    problem, log = runs.problem, runs.log
    return (
        f"{inputs_text(estimation, log.description or 'the outputs at the draws')} They are those of the event's "
        "indicator. A Gaussian process was fitted to the continuous output"
        f"{', with runs added where it was least sure of the side of the level' * bool(log.runs)}. Redraws started "
        f"from {'the draws in and near' if problem.learned else 'an importance sample of'} the event. The 95% "
        "intervals hold the spread over functions drawn from the process's posterior, calibrated on leave-one-out "
        "predictions near the level, and the error of sampling"
        f"{', of the draws and of the learned distribution' * problem.learned}."
    )
