"""The probability of an event, and the indices of its indicator I.

With exact redraws, c(J) = E I(X) (1 - I(X')), where X' is X with J redrawn. Only anchors inside the event count, so a
rare event costs no more than a common one. The emulator's error is the spread over functions drawn from its posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import betaincinv, ndtri

from apportion import intervals
from apportion.arrays import Bools, Floats
from apportion.draws.sample import Sample, mid_ranks
from apportion.intervals import Interval
from apportion.methods.variance.conditional_variance import Chunk, GivenAnchors, sweep
from apportion.methods.variance.control_variate import Term
from apportion.methods.variance.designs import Design, PermutationDesign
from apportion.methods.variance.emulation import Exact, reach
from apportion.methods.variance.events.boundary import Boundary, Chances
from apportion.methods.variance.indices import Estimation, tidy
from apportion.methods.variance.integration import shares_of
from apportion.methods.variance.sampler_choice import choose_sampler
from apportion.methods.variance.surrogate_error import Fit

# For each design: about the nanoseconds to spend, and the fewest and the most anchors for each index.
_WORK, _ANCHORS, _DRAWN_SHARE = 2e9, (4_096, 131_072), 1 / 8
_ANCHORS_PER_DRAW = 30  # of those in the event; the Monte Carlo error is then well below the draws' own
_ANCHORS_PER_ORDER, _MOST_VALUES = 8, 2**22
_REPEATS = 8  # of a learned sampler's redraws; their pairs, which grow as the square, seldom both reach a rare event
_CHECKED_TAIL, _CHECKED_MULTIPLE = 0.1, 10  # the sampler is checked on a tail wide enough for its faults to show
_DRAWN_POOL, _POINTS = 1 / 4, 2_048


@dataclass(frozen=True, eq=False)
class Probability:
    """Of the rarer outcome."""

    boundary: Boundary

    @cached_property
    def pool(self) -> Sample:
        """With the emulator's chances as its values."""
        pool = self.boundary.pool()
        return pool.with_values(self.boundary.best.of(pool.rows))

    @cached_property
    def heights(self) -> Floats:
        """At the pool's rows, rising towards the rarer outcome."""
        return self.boundary.rarer * self.boundary.process(self.pool.rows)[:, 0]

    @cached_property
    def drawn(self) -> Sample:
        pool = self.boundary.pool(_DRAWN_POOL)
        return pool.with_values(self.boundary.drawn.of(pool.rows))

    def observed(self, pool: Sample) -> Sample:
        """With the model's own outcome at any draw where that is known."""
        known = self.boundary.at_draws[:, None]
        outcomes = self.boundary.happens(known) == (self.boundary.rarer > 0)
        return pool.with_values(np.where(np.isnan(known), pool.values, outcomes))

    @cached_property
    def interval(self) -> Interval:
        """A binomial interval for as many rows as these are worth, then the emulator's part."""
        pool = self.observed(self.pool)
        found = intervals.mean(pool.means(pool.values[:, 0]), pool.clusters)
        p, spread = float(found.estimate), float(found.half_width() / ndtri(0.975)) ** 2
        count = min(p * (1 - p) / spread if spread else np.inf, len(pool) if pool.effective < np.inf else np.inf)
        count = count if spread and count < np.inf else min(pool.effective, len(pool))
        low = betaincinv(p * count, (1 - p) * count + 1, 0.025) if p else 0.0
        high = betaincinv(p * count + 1, (1 - p) * count, 0.975)
        doubt = self._emulator_doubt
        skew = min(doubt / p, 1) if p else 1  # it errs by a factor, and so reaches farther above
        below, above = np.hypot([p - low, high - p], [doubt, doubt * (1 + skew)])
        return Interval(*np.clip([p, p - below, p + above], 0, 1))

    @cached_property
    def _emulator_doubt(self) -> float:
        drawn = self.observed(self.drawn)
        return float(self.doubt(drawn.means(drawn.values).mean(axis=0)))

    @property
    def relative_doubt(self) -> float:
        return self._emulator_doubt / float(self.interval.estimate)

    def doubt(self, drawn: Floats) -> Floats:
        """The half-width that the emulator's error gives. The last axis holds its mean, and then its draws."""
        gaps = drawn[..., 1:] - drawn[..., :1]
        return np.abs(gaps.mean(axis=-1)) + reach(len(self.boundary.outputs)) * gaps.std(axis=-1)

    @property
    def draws(self) -> float:
        """How many independent draws those in the event are worth."""
        weights = self.pool.weights * self.observed(self.pool).values[:, 0]
        kish = float(shares_of(np.square(weights.sum()), np.square(self.pool.weights) @ self.pool.values[:, 0]))
        return min(kish, float(weights.mean()) * self.pool.effective) if self.pool.effective < np.inf else np.inf


@dataclass(frozen=True, eq=False)
class _Ramp:
    """A `Surrogate` that rises from 0 to 1 between two heights."""

    boundary: Boundary
    ends: Floats
    errors = np.zeros(1)

    @property
    def work(self) -> int:
        return self.boundary.process.work

    def __call__(self, rows: Floats) -> Floats:
        return np.interp(self.boundary.rarer * self.boundary.process(rows), self.ends, [0, 1])


@dataclass(frozen=True, eq=False)
class EventEstimation(Estimation):
    """Its `assessment` is of a ramp up to the level, on which a learned sampler is chosen and checked."""

    probability: Probability

    @classmethod
    def of(cls, probability: Probability) -> "EventEstimation":
        boundary, pool, p = probability.boundary, probability.pool, float(probability.interval.estimate)
        problem, log = replace(boundary.runs.problem, log_density=None, spare_density=None), boundary.runs.log
        tail, top = np.clip(_CHECKED_MULTIPLE * p, _CHECKED_TAIL, 1), boundary.rarer * float(boundary.cut)
        foot = np.quantile(probability.heights, 1 - tail, weights=pool.weights, method="inverted_cdf")
        ramp = _Ramp(boundary, np.array([min(foot, top), top + 1e-6]))
        points = problem.source.points(0, _POINTS)
        points = points.completed(ramp(points.rows))
        exact = _Checked(problem, points, Fit(np.ones(1, bool), np.zeros(1), np.ones(1), ramp), np.zeros(1))
        return cls(replace(log, points=points, redraw_runs=[]), exact, choose_sampler(exact), probability)

    def _regressed(self, measure: str) -> Bools:
        return np.zeros(len(self._problem.players), bool)

    def term(self, design: Design, rng: np.random.Generator) -> Term:
        sums = self._sums(design, self.probability.pool, self.probability.boundary.best, 1, rng)
        # A spread of 0 between few draws or anchors does not show that the next one would agree.
        floor = np.square(0.5 / min(self.probability.draws, _ANCHORS[0]))
        return Term(sums, 0 * sums[0, 0], 0 * sums[0, 0] + floor)

    def _intervals(self, pooled: Callable[[Floats], Floats], noisy: Bools) -> dict[str, Interval]:
        found, chances = super()._intervals(pooled, noisy), self.probability
        boundary, left = chances.boundary, self._unexplained(chances.pool)
        drawn_left = self._unexplained(chances.drawn).estimate
        rough = left.estimate * boundary.roughness  # it may belong to any one input
        for design in self._problem.designs:
            rng = boundary.stream("posterior sweeps", design.measures[0])
            sums = self._sums(design, chances.drawn, boundary.drawn, _DRAWN_SHARE, rng).mean(axis=0)
            for measure, doubt in zip(design.measures, chances.doubt(shares_of(*sums) * (1 - drawn_left)), strict=True):
                share, low, high = np.stack(found[measure]) * (1 - left.estimate)
                doubt = np.hypot(doubt[:, None], found[measure].estimate * left.half_width())
                below, above = np.hypot(doubt, [share - low, high - share])
                found[measure] = tidy(measure, Interval(share, share - below, share + above + rough))
        half = np.hypot(left.half_width(), chances.doubt(drawn_left))
        unexplained = tidy("", Interval(left.estimate, left.estimate - half - rough, left.estimate + half))
        return found | {"unexplained": Interval(*np.where(boundary.noisy, unexplained, np.nan))}

    @staticmethod
    def _unexplained(pool: Sample) -> intervals.Ratio:
        means = pool.means(pool.values)
        parts = pool.means(pool.values * (1 - pool.values)), means * (1 - means.mean(axis=0)) + 1e-300
        return intervals.ratio(np.stack(parts, axis=1), pool.clusters)

    def _sums(self, design: Design, pool: Sample, chances: Chances, effort: float, rng: np.random.Generator) -> Floats:
        """Anchors are picked by their chances, and weighted back."""
        learned, samplers = self._problem.learned, self.choice.folds or [self.choice.whole]
        repeats, favour = _REPEATS if learned else 1, pool.values.mean(axis=1)
        if learned:  # as in `conditional_variance`, a product of two redraws, to which every anchor contributes
            ranks = mid_ranks(-self.probability.heights, pool.weights)
            favour = np.maximum(favour, np.minimum(self.probability.interval.estimate / ranks, 1))
        favour = favour.astype(float).clip(1e-300)
        back = pool.means(favour)[pool.segments] / favour
        anchors = GivenAnchors(replace(pool, weights=pool.weights * favour, values=np.c_[back, pool.values]))

        def cost(chunk: Chunk) -> Floats:
            weights, own = chunk.values[..., 0], chunk.values[..., None, 1:].astype(np.float32)
            changes = own[..., None, :] - chances.of(chunk.moved)
            total = changes.sum(axis=-3)
            products = (total**2 - np.square(changes).sum(axis=-3)) / (repeats**2 - repeats) if learned else total * own
            return np.einsum("soa,soamk->somk", weights / weights.shape[-1], products)

        segments, size = anchors.segment_count, samplers[0].noise_size
        work = repeats * (design.moves * chances.work + design.work(samplers[0]))
        wanted = _WORK * np.sqrt(effort) / (work * (1 if design.pools_orders else design.orders))
        wanted = min(wanted, _ANCHORS_PER_DRAW * self.probability.draws, _MOST_VALUES / (size * repeats))
        count = float(np.clip(wanted, effort * _ANCHORS[0] / np.sqrt(repeats), effort * _ANCHORS[1])) / segments
        design = design.sized(count / design.orders)[0]
        if isinstance(design, PermutationDesign):
            design = replace(design, permutations=max(1, int(count / (design.orders * _ANCHORS_PER_ORDER))))
            count /= design.orders
        batch = anchors.batch(design, int(np.ceil(count)), (repeats, size), rng)
        return sweep(design, samplers, batch, cost, pool.values.shape[1])


@dataclass(frozen=True, eq=False)
class _Checked(Exact):
    @cached_property
    def heavy(self) -> Bools:
        return np.zeros(1, bool)

    @cached_property
    def tail_allowance(self) -> Floats:
        return np.zeros(1)
