"""Spending runs on events: a wide first round, and then rounds where it is least sure which side a row is on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from apportion.arrays import Bools, Floats
from apportion.methods.variance.emulator_planning import EmulatorPlanner
from apportion.methods.variance.events.boundary import Boundary
from apportion.methods.variance.events.levels import RAREST, Event, of_outputs
from apportion.methods.variance.events.proposal import Proposal
from apportion.methods.variance.given_runs import fewest_runs
from apportion.methods.variance.runs import Batch, Points, Role, first_copies, matches
from apportion.randomness import stream
from apportion.results import untrusted
from apportion.surrogates.emulator import MOST_RUNS
from apportion.surrogates.gaussian_process import MEMBERS
from apportion.surrogates.sequential_design import PLANNING_MEMBERS, first_runs, next_runs

_FIRST_RUNS, _FIRST_PER_INPUT, _FIRST_SHARE = (100, 500), 10, 0.4  # the share is of a budget too small for those
_USUAL_BUDGET, _MOST_NOISY_RUNS = 1_000, 100_000  # runs that the emulator cannot hold still measure noise
_LEAST_ROUNDS = 3  # the second tests the emulator near the level, and the third tests it everywhere else
_EXPLORING = 0.2  # of each round, for any part of the event of which the emulator has no hint
_CANDIDATES_PER_RUN, _MOST_CANDIDATES, _POOL_SHARE = 3, 1_200, 1 / 4
_FARTHEST = RAREST / 10  # the least weight of a row that may be run
_SETTLED, _BELOW_THE_DRAWS = 0.002, 0.1  # of the event, on the wrong side; the second is over the root of its draws


@dataclass(frozen=True, eq=False)
class EventPlanner(EmulatorPlanner):
    @cached_property
    def events(self) -> dict[int, Event]:
        return of_outputs(self.problem.settings.events, self.log.output_names)

    @cached_property
    def boundaries(self) -> dict[int, Boundary]:
        """Of the outputs that vary."""
        runs, members = self.runs, PLANNING_MEMBERS if self._room > 0 else MEMBERS
        live = [k for k in self.events if not untrusted.constant(runs.usable[1][:, k])]
        return {k: Boundary.of(runs, k, self.events[k], members) for k in live}

    def require_budget(self) -> None:
        if self.problem.settings.budget is None:
            self.require_few_inputs()
        else:
            super().require_budget()

    def next_round(self) -> list[Batch]:
        problem, made = self.problem, len(self.runs.tried[0])
        if (count := self._round_size()) <= 0:
            return []
        rows = np.empty((0, len(problem.joint.names)))
        if len(self.runs.usable[0]) >= fewest_runs(len(problem.joint.names)):
            doubts = {own: doubt for own in self.boundaries.values() if (doubt := self._doubt(own, count)) is not None}
            if not doubts and len(self.boundaries) == len(self.events) and self.log.rounds >= _LEAST_ROUNDS:
                return []
            each = int((1 - _EXPLORING) * count / len(self.events))
            rows = np.vstack([rows, *(self._near(own, *doubt, each) for own, doubt in doubts.items())])
        wide, count = self._wide(made + _CANDIDATES_PER_RUN * count), count - len(rows)
        if not made and len(wide):
            categorical = problem.joint.categorical_columns
            wide = wide[first_runs(wide, rows, count, categorical)]
        rows = np.vstack([rows, wide[:count]])
        rows = rows[self._new(rows)]
        return [Points(rows, np.full(len(rows), Role.CHOSEN), np.full(len(rows), -1))] if len(rows) else []

    @property
    def _room(self) -> int:
        made, budget = len(self.runs.tried[0]), self.problem.settings.budget
        given = 0 if self.log.emulator_runs is None else int((self.log.emulator_runs.roles == Role.GIVEN).sum())
        most = _MOST_NOISY_RUNS if self._noisy else MOST_RUNS + given
        return min((budget or _USUAL_BUDGET) - self.log.runs, most - made) * self.problem.has_model

    @property
    def _noisy(self) -> bool:
        return bool(len(self.runs.usable[0]) and self.runs.noisy[list(self.events)].any())

    def _round_size(self) -> int:
        """The runs double, or grow by half while they are few. The last round takes any small remainder."""
        settings, size, made = self.problem.settings, len(self.problem.joint.names), len(self.runs.tried[0])
        if not made:
            usual = int(min(np.clip(_FIRST_PER_INPUT * size, *_FIRST_RUNS), _FIRST_SHARE * self._room))
            return min(max(usual, fewest_runs(size)), self._room)
        step = max(settings.round_size, made if made >= _FIRST_RUNS[0] else made // 2)
        return self._room if settings.fewest_rounds or self._room < 1.5 * step else step

    def _new(self, rows: Floats) -> Bools:
        """A row is run once, unless it is one of the few that a stochastic model's stated inputs can take."""
        if (self._noisy and not self.problem.learned) or not len(rows):
            return np.ones(len(rows), bool)
        return (first_copies(rows) == np.arange(len(rows))) & (matches(rows, self.runs.tried[0]) < 0)

    def _wide(self, count: int) -> Floats:
        """New rows from all over the distribution, with more than their share from its tails."""
        if self.problem.learned:
            rows = self.problem.source.points(0, count).rows
        else:
            rng = stream(self.problem.settings.seed, "wide", self.log.rounds)
            rows = rng.permutation(Proposal.wide(self.problem.joint.sampler).sample(count, rng).rows)
        return rows[self._new(rows)]

    def _doubt(self, boundary: Boundary, count: int) -> tuple[Floats, Floats] | None:
        """Rows, and the log of how much a run at each is wanted; or None if more runs would change little."""
        pool = boundary.pool(_POOL_SHARE * max(1, count / _MOST_CANDIDATES))
        doubt, weights = boundary.log_doubt(pool.rows), pool.weights / len(pool)
        chance = max(float(weights @ boundary.best.of(pool.rows)[:, 0]), RAREST, 1 / pool.effective)
        settled = max(_SETTLED, _BELOW_THE_DRAWS / np.sqrt(chance * pool.effective)) * chance
        if self.log.rounds != 1 and not boundary.noisy and weights @ np.exp(doubt) < settled:
            return None
        new = self._new(pool.rows) & (pool.weights > _FARTHEST)
        return pool.rows[new], (np.log(weights) + doubt / 2)[new]  # by the outcome's SD, as in Neyman allocation

    def _near(self, boundary: Boundary, rows: Floats, wanted: Floats, count: int) -> Floats:
        """Candidates are drawn by how much they are wanted. Of those, each run takes the most off the error left."""
        rows = rows[np.argsort(-wanted - boundary.stream("candidates").gumbel(size=len(rows)))]
        if boundary.noisy or not 0 < count < min(len(rows), _MOST_CANDIDATES):
            return rows[:count]
        rows, (tried, outputs) = rows[: min(_CANDIDATES_PER_RUN * count, _MOST_CANDIDATES)], self.runs.tried
        return rows[next_runs(boundary.process, rows, count, tried[np.isnan(outputs).any(axis=1)])]
