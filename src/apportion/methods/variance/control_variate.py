"""The parts of each cost that need no further model runs.

With the model f split into a surrogate g and a residual r, c_f = c_g + 2 cov(g, r) + c_r. The first term needs only
the surrogate. The second needs r at held-out anchors, and those same runs serve every subset.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from apportion.arrays import Bools, Floats
from apportion.joints.sampler import Sampler
from apportion.methods.variance.conditional_variance import (
    Anchors,
    Chunk,
    Cost,
    GivenAnchors,
    RedrawBatch,
    conditional_variance,
    sweep,
)
from apportion.methods.variance.designs import Design, PermutationDesign, RosenblattDesign
from apportion.methods.variance.importance import PROPOSALS, Importance
from apportion.methods.variance.integration import Integration, shares_of
from apportion.surrogates.surrogate import Surrogate

# Work is counted, not timed, so that results repeat. A unit is roughly a nanosecond.
_PILOT_WORK, _LEAST_WORK, _MOST_WORK, _MOST_WORK_PER_INPUT = 1e8, 5e7, 1.5e9, 2e7
_ROWS_AT_ANY_COST = 6e5  # however slow the sampler, since fewer would leave a large share noisier than its draws do
_STATED_WORK_PER_INPUT = 1e8  # a stated distribution has no error of its own for the noise to hide behind
_CROSS_EFFORT = 0.2  # the residual is small beside the surrogate
_BEYOND_DOUBT = 3  # standard errors
_REFIT_ANCHORS, _REFIT_PLAYERS, _REFIT_SHARE = 1_500, 8, 0.005
_WEIGHED_MOVES, _MOST_WEIGHED_ROWS = 12_000, 1_500_000


class Term(NamedTuple):
    """Sums by segment, and two allowances for the learned distribution, by measure, player and output.

    Attributes:
        optimism: half of what the indices differ by between anchors that the sampler has and has not seen.
        refit_variance: from learning a Rosenblatt map.
    """

    sums: Floats
    optimism: Floats
    refit_variance: Floats


@dataclass(frozen=True, eq=False)
class SurrogateTerms:
    """Of one design.

    Attributes:
        wanted: the indices to estimate, by measure and player.
        folds: empty for a stated distribution.
        precision: the Monte Carlo standard error to aim for.
        doubt: the variance that the indices have from elsewhere. There is no gain in refining far below it.
    """

    design: Design
    wanted: Bools
    surrogate: Surrogate
    whole: Sampler
    folds: Sequence[Sampler]
    precision: float
    doubt: Floats

    def main(self, anchors: Anchors, rng: np.random.Generator, *, both: bool = True) -> Term:
        """c_g. One sweep of each pair uses the sampler that has seen the anchors, and the other one that has not.

        Their biases from the finite draws are equal and opposite, so the mean has neither. Without `both`, neither
        has seen them.
        """
        integration = self._integration(anchors, self._own_cost, rng, both=both, shares=True)
        refit = np.zeros_like(integration.indices)
        if self.folds and isinstance(self.design, RosenblattDesign):
            refit = self._refit_variance(self.design, integration.indices, anchors, rng)
        integration.refine(self._precision, self.doubt + refit, _LEAST_WORK, self._most_work)
        return Term(integration.sums, integration.gap(_BEYOND_DOUBT) * bool(self.folds), refit)

    def cross(self, residuals: GivenAnchors, rng: np.random.Generator) -> Floats:
        """2 cov(g, r)."""
        integration = self._integration(residuals, self._cross_cost, rng, both=True, shares=False)
        integration.refine(self._precision, self.doubt, _CROSS_EFFORT * _LEAST_WORK, _CROSS_EFFORT * self._most_work)
        return integration.sums

    def corrected(self, anchors: GivenAnchors, importance: Importance, rng: np.random.Generator) -> Term:
        """`main` without the sampler's bias, which is the squared error of its conditional mean.

        Weights measure that error from far fewer rows than the costs need, so the density is called far less often.
        """

        def bias(chunk: Chunk) -> Floats:
            plain, weighted = importance.means(chunk.sampler, chunk.moved, self.surrogate(chunk.moved))
            return (weighted - plain).prod(axis=-3).mean(axis=-3)

        def unbiased(chunk: Chunk) -> Floats:
            plain, weighted = importance.means(chunk.sampler, chunk.moved, self.surrogate(chunk.moved))
            own = self.surrogate(chunk.anchors)[..., None, None, :]
            return ((own - plain).prod(axis=-3) - (own - weighted).prod(axis=-3)).mean(axis=-3)

        design = self.design
        moves = min(_WEIGHED_MOVES * len(design.players) ** 0.5, _MOST_WEIGHED_ROWS / (2 * importance.proposals))
        moves /= anchors.segment_count * design.moves
        weighed: Design
        if isinstance(design, PermutationDesign):
            weighed, count = replace(design, rotations=1, permutations=max(1, int(moves / 2))), 1
        else:
            weighed, count = design, max(1, int(moves / design.orders))
        batch = anchors.batch(weighed, count, (2 * importance.proposals, self.whole.noise_size), rng, shared=False)
        # The first form has far less noise. The second does not shrink a large bias when the weights are uneven.
        cost = bias if importance.proposals == PROPOSALS[0] else unbiased
        correction = sweep(weighed, self.folds, batch, cost, self._outputs, threaded=False)
        main = self.main(anchors, rng, both=False)
        return main._replace(sums=main.sums - correction)

    def _refit_variance(
        self, design: RosenblattDesign, shares: Floats, anchors: Anchors, rng: np.random.Generator
    ) -> Floats:
        """The jackknife variance over the folds' maps. Only Rosenblatt indices feel the map to first order.

        It is measured for the largest indices. The rest get as much in proportion to their size.
        """
        sizes = shares.max(axis=-1)
        ranks = np.argsort(np.argsort(-sizes, axis=1), axis=1)
        measured = (
            self.wanted
            & (ranks < _REFIT_PLAYERS)
            & ((sizes > _REFIT_SHARE) | (len(design.players) <= _REFIT_PLAYERS) | (ranks == 0))
        )
        parts = replace(design, source=self.whole).focused(measured)
        work = len(self.folds) * sum(part.orders * self._anchor_work(part) for part in parts) / 2
        count = max(2, int(min(_REFIT_ANCHORS, self._most_work / 2 / max(work, 1)) / anchors.segment_count))

        def cost(chunk: Chunk) -> Floats:
            """From one redraw, since the folds share its noise."""
            return conditional_variance(self.surrogate(chunk.anchors), self.surrogate(chunk.moved), exact=True)

        sums = np.zeros((len(self.folds), anchors.segment_count, 2, *shares.shape))
        for part in parts:
            batch = anchors.batch(part, count, (1, self.whole.noise_size), rng)
            sums += [sweep(part, [fit], batch, cost, self._outputs) for fit in self.folds]
        numerator, denominator = sums.mean(axis=(0, 1))
        pulls = shares_of(sums[:, :, 0] - shares_of(numerator, denominator) * sums[:, :, 1], denominator)
        pulls -= pulls.mean(axis=0)
        # The anchors are few, so part of what the folds differ by is Monte Carlo noise.
        spread, noise = pulls.mean(axis=1).var(axis=0), pulls.var(axis=1, ddof=1).mean(axis=0) / anchors.segment_count
        variance = (len(self.folds) - 1) * np.maximum(spread - noise, spread / 4)
        rate = shares_of(variance.sum(axis=1), (shares * measured[..., None]).sum(axis=1) + _REFIT_SHARE)
        return np.where(measured[..., None], variance, rate[:, None] * shares)

    @property
    def _precision(self) -> float:
        """Shapley effects sum to 1, so the more there are, the finer the differences that matter."""
        finer = np.clip(len(self.design.players), 3, 10) / 3 if self.design.adds_up and self.folds else 1
        return self.precision / float(finer)

    @property
    def _most_work(self) -> float:
        per_input = _MOST_WORK_PER_INPUT if self.folds else _STATED_WORK_PER_INPUT
        return max(_MOST_WORK + per_input * self.whole.size, _ROWS_AT_ANY_COST * self.whole.work)

    @property
    def _outputs(self) -> int:
        return len(self.surrogate.errors)

    def _batch(self, anchors: Anchors, design: Design, count: int, rng: np.random.Generator) -> RedrawBatch:
        """From real draws, two independent pairs of antithetic redraws, which remove the noise's linear part."""
        if self.folds and isinstance(anchors, GivenAnchors):
            return anchors.batch(design, count, (2, self.whole.noise_size), rng, antithetic=True)
        return anchors.batch(design, count, (1, self.whole.noise_size), rng)

    def _own_cost(self, chunk: Chunk) -> Floats:
        values = self.surrogate(chunk.moved)
        if self.folds:
            values = (values[..., :2, :, :] + values[..., 2:, :, :]) / 2
        return conditional_variance(self.surrogate(chunk.anchors), values, exact=not self.folds)

    def _cross_cost(self, chunk: Chunk) -> Floats:
        changes = self.surrogate(chunk.anchors)[..., None, :] - self.surrogate(chunk.moved).mean(axis=-3)
        return np.einsum("...aq,...amq->...mq", chunk.values, changes) * (2 / chunk.anchors.shape[-2])

    def _anchor_work(self, design: Design) -> float:
        predicting = design.moves * (self.surrogate.work + 3 * self._outputs)
        return (4 if self.folds else 1) * (design.work(self.whole) + predicting)

    def _integration(
        self, anchors: Anchors, cost: Cost, rng: np.random.Generator, *, both: bool, shares: bool
    ) -> Integration:
        fits = ([self.whole] if both else self.folds, self.folds or [self.whole])

        def pair(design: Design, count: int) -> Floats:
            return np.array(
                [sweep(design, own, self._batch(anchors, design, count, rng), cost, self._outputs) for own in fits]
            )

        def work(design: Design) -> float:
            return 2 * anchors.segment_count * self._anchor_work(design)

        # Quasi-random points gain from long sweeps, so a stated distribution starts with a whole pass if it can.
        pilot = _PILOT_WORK if self.folds or not shares else self._most_work
        return Integration(self.design, self.wanted, pair, work, anchors.per_order(self.design), pilot, shares=shares)
