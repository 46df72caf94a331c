"""The parts of each cost that need no further model runs.

With the model f split into a surrogate g and a residual r, c_f = c_g + 2 cov(g, r) + c_r. The first term needs only
the surrogate. The second needs r at held-out anchors, and those same runs serve every subset.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from apportion.arrays import Floats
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
from apportion.methods.variance.designs import Design, FirstAndTotalDesign, PermutationDesign, RosenblattDesign
from apportion.methods.variance.importance import PROPOSALS, Importance
from apportion.surrogates.surrogate import Surrogate

# Work is counted, not timed, so that results repeat. A unit is roughly a nanosecond.
_LEAST_WORK, _MOST_WORK, _MOST_WORK_PER_INPUT = 5e7, 1.5e9, 1e8
_ROWS_AT_ANY_COST = 2e6
_NOISE_SHARE = 0.15  # of an index's variance
_REFIT_ANCHORS = 1_500
_WEIGHED_MOVES, _MOST_WEIGHED_ROWS = 12_000, 1_500_000


class Term(NamedTuple):
    """Sums by segment, and by how much their indices differ between anchors that the sampler has and has not seen."""

    sums: Floats
    optimism: Floats


@dataclass(frozen=True, eq=False)
class SurrogateTerms:
    """`folds` is empty for a stated distribution. `precision` is the Monte Carlo standard error to aim for."""

    surrogate: Surrogate
    whole: Sampler
    folds: Sequence[Sampler]
    precision: float

    def main(self, design: Design, anchors: Anchors, other_variance: Floats, rng: np.random.Generator) -> Term:
        """`other_variance` is what the indices have from elsewhere; there is no gain in refining far below it."""
        return self._converged(design, anchors, self._own_cost, other_variance, rng)

    def cross(self, design: Design, residuals: GivenAnchors, rng: np.random.Generator) -> Floats:
        return self._converged(design, residuals, self._cross_cost, None, rng).sums

    def corrected(
        self, design: Design, anchors: GivenAnchors, importance: Importance, rng: np.random.Generator
    ) -> Term:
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
        correction = sweep(weighed, self.folds, batch, cost, self._outputs)
        main = self._converged(design, anchors, self._own_cost, np.zeros(()), rng, both=False)
        return Term(main.sums - correction, main.optimism)

    def refit_variance(self, design: RosenblattDesign, anchors: GivenAnchors, rng: np.random.Generator) -> Floats:
        """The jackknife variance that comes from learning the map. Only Rosenblatt indices feel it to first order."""
        most = max(_MOST_WORK, _ROWS_AT_ANY_COST * self.whole.work / 2)
        affordable = most / (len(self.folds) * design.orders * self._anchor_work(design))
        count = max(2, int(min(_REFIT_ANCHORS, affordable) / anchors.segment_count))
        batch, common = self._batch(anchors, design, count, rng), replace(design, source=self.whole)
        all_sums = np.array([sweep(common, [fit], batch, self._own_cost, self._outputs) for fit in self.folds])
        numerator, denominator = all_sums.mean(axis=(0, 1))
        pulls = _shares(all_sums[:, :, 0] - _shares(numerator, denominator) * all_sums[:, :, 1], denominator)
        pulls -= pulls.mean(axis=0)
        # The anchors are few, so part of what the folds differ by is Monte Carlo noise.
        spread, noise = pulls.mean(axis=1).var(axis=0), pulls.var(axis=1, ddof=1).mean(axis=0) / anchors.segment_count
        return (len(self.folds) - 1) * np.maximum(spread - noise, spread / 4)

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
        drawing = self.whole.work * (4 if isinstance(design, RosenblattDesign) else 1)
        return (4 if self.folds else 1) * design.moves * (drawing + self.surrogate.work + 3 * self._outputs)

    def _converged(
        self,
        design: Design,
        anchors: Anchors,
        cost: Cost,
        other: Floats | None,
        rng: np.random.Generator,
        *,
        both: bool = True,
    ) -> Term:
        """Sweep in pairs until the Monte Carlo error is small enough, or the work runs out.

        One of each pair uses the sampler that has seen the anchors and the other one that has not. Their biases from
        the finite draws are equal and opposite, so the mean has neither. Without `both`, neither has seen them.
        """
        share = 0.2 if other is None else 1.0
        # Shapley effects sum to 1, so the more there are, the finer the differences that matter.
        finer = max(1, min(len(design.players), 10) / 3) if isinstance(design, PermutationDesign) and self.folds else 1
        precision = self.precision / finer
        # No other order helps to average out the noise of an end, and with few inputs its rows are cheap.
        rows = _ROWS_AT_ANY_COST * (max(1, 12 / self.whole.size) if isinstance(design, FirstAndTotalDesign) else 1)
        most = share * max(_MOST_WORK + _MOST_WORK_PER_INPUT * self.whole.size, rows * self.whole.work)
        pair_work = 2 * anchors.segment_count * design.orders * self._anchor_work(design)
        count = max(1, int(min(anchors.per_order(design), most / pair_work)))
        least_pairs, most_pairs = (max(1, int(work / (pair_work * count))) for work in (share * _LEAST_WORK, most))
        seen, unseen, pairs = np.zeros(()), np.zeros(()), 0
        while True:
            seen, unseen = (
                sums + sweep(design, fits, self._batch(anchors, design, count, rng), cost, self._outputs)
                for sums, fits in ((seen, [self.whole] if both else self.folds), (unseen, self.folds or [self.whole]))
            )
            pairs += 1
            sums, gap = (seen + unseen) / (2 * pairs), (unseen - seen) / (2 * pairs)
            # Outputs have unit variance, so the gap is in units of an index once the shared denominator is allowed for.
            index = 0 if other is None else _shares(*sums.mean(axis=0)).clip(0, 1)
            noise, deviation = (part[:, 0] - index * part[:, 1] for part in (gap, sums))
            error, overall = (part.var(axis=0, ddof=1) / len(part) for part in (noise, deviation))
            enough = np.maximum(precision**2, _NOISE_SHARE * (overall + (0 if other is None else other)))
            if pairs >= most_pairs or (
                pairs >= least_pairs and np.quantile(error / enough, 0.9, axis=1).mean(axis=1).max() < 1
            ):
                optimism = np.maximum(np.abs(noise.mean(axis=0)) - 3 * np.sqrt(error), 0)
                return Term(sums, optimism * bool(self.folds))


def _shares(numerators: Floats, denominators: Floats) -> Floats:
    return numerators / np.maximum(denominators, 1e-12)
