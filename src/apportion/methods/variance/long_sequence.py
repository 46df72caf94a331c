"""The costs of a smooth function of stated inputs, integrated along one long Sobol' sequence.

The segments are blocks of the sequence, so the estimate has the accuracy of the whole and their spread errs on the wide
side. A permutation and its reverse share their points, which cancels the noise of all that is additive.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from apportion.arrays import Floats
from apportion.joints.quasi_random import QuasiNormal
from apportion.joints.sampler import Sampler
from apportion.methods.variance.conditional_variance import Chunk, RedrawBatch, conditional_variance, sweep
from apportion.methods.variance.designs import Design, PermutationDesign

_POINTS_PER_PERMUTATION = 16  # fewer would not repay factorising an order
_FEWEST_PERMUTATIONS = 8  # in a segment
_MOST_AT_ONCE = 2**21  # values


def rows_per_point(design: Design) -> int:
    return 1 + design.moves * (2 if design.pools_orders else design.orders)


def doubling_sums(
    design: Design,
    sampler: Sampler,
    function: Callable[[Floats], Floats],
    segments: int,
    points: int,
    rng: np.random.Generator,
) -> Iterator[tuple[int, Floats]]:
    """How many points have been used, and the sums from them: first `points`, a power of 2, then twice as many."""
    sequence, width = QuasiNormal(2 * sampler.noise_size, 1, rng), function(sampler.centre[None]).shape[-1]
    most = 2 ** int(np.log2(max(_MOST_AT_ONCE / (width + 2 * sampler.noise_size), _FEWEST_PERMUTATIONS * segments)))
    done, total = 0, np.zeros((segments, 2, len(design.measures), len(design.players), width))

    def cost(chunk: Chunk) -> Floats:
        return conditional_variance(chunk.values, function(chunk.moved), exact=True)

    while True:
        count, sized = min(points - done, most), design
        if isinstance(design, PermutationDesign):
            orders = max(count // segments // _POINTS_PER_PERMUTATION, _FEWEST_PERMUTATIONS)
            sized = replace(design, rotations=1, permutations=orders)
        own = sized.orders // 2 if design.pools_orders else 1
        scores = sequence.take(count).reshape(segments, own, -1, 1, sampler.noise_size, 2)
        anchors = sampler.generate(scores[..., 0, :, 0])
        parts = (
            np.concatenate([part, part], axis=1)
            if design.pools_orders
            else np.broadcast_to(part, (segments, sized.orders, *part.shape[2:]))
            for part in (anchors, scores[..., 1], function(anchors))
        )
        batch = RedrawBatch(sized.orderings(segments, rng), *parts)
        starts = done + np.arange(segments) * count // segments
        np.add.at(total, starts * segments // points, count * sweep(sized, [sampler], batch, cost, width))
        if (done := done + count) == points:
            yield done, total / done
            total, points = np.vstack([total[::2] + total[1::2], 0 * total[::2]]), 2 * points
