"""The bias that a learned distribution gives each output's costs.

If the conditionals are right, the change that a redraw makes to the output cannot be predicted from the kept inputs.
The mean square of the part that can be predicted is the bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.draws.sample import Sample, mid_ranks
from apportion.joints.sampler import Sampler, kept_inputs
from apportion.methods.variance.conditional_variance import Chunk, RedrawBatch, over_chunks
from apportion.methods.variance.designs import Orderings, Redraws, cyclic
from apportion.methods.variance.importance import Importance
from apportion.study.groups import Players
from apportion.surrogates.features import Coordinates, Hinges, InputTransform, whitening
from apportion.surrogates.network import train
from apportion.surrogates.screening import inputs_read
from apportion.surrogates.surrogate import Surrogate
from apportion.threads import in_threads

_MOST_ANCHORS = 12_000  # the check's noise is then far below any bias that matters
# With many subsets and outputs, or a log density to call, anchors are cut to these totals but never below these counts.
_MOST_VALUES, _FEWEST_ANCHORS = 4e7, 1_000
_WEIGHED_ROWS, _FEWEST_WEIGHED = 3e5, 500
_MOST_HELD, _MIDDLE_SUBSETS = 10, 12
_TAILS = np.array([0.001, 0.004, 0.016])  # shares of the anchors, on each side
_FURTHEST = 4  # standard deviations; features stop there, so that no few rows make a projection
_KNOTS = 23
_MOST_PRODUCTS = 260  # a projection on them has an error near 0.006 of a cost, from 4,000 draws
_CURVED_FEATURES = 1_500  # inputs times the subsets that get such a projection
# The networks are small and briefly trained: they only propose features, which other segments then judge.
_MOST_NETWORKS, _NETWORK_TARGETS, _WIDTHS, _RATE, _SPARSITY = 36, 4, (16, 12), 0.04, 0.05
_ROWS_PER_STEP, _STEPS = 16, (60, 300)
_BEYOND_DOUBT = 3  # standard errors; the largest of many subsets is taken
_NEGLIGIBLE_COST = 0.003  # a bias is part of the measured cost, so it is smaller still


class SamplerBias(NamedTuple):
    """Shares of each output's variance.

    Attributes:
        first_order: the bias of the cost when one player is kept: (players, outputs).
        total: the same when one player is redrawn.
        mean: the mean bias over subset sizes.
        largest: the largest bias that is beyond doubt.
        variance_gap: the largest gap, beyond doubt, between the sampler's own conditional variance and the draws'.
    """

    first_order: Floats
    total: Floats
    mean: Floats
    largest: Floats
    variance_gap: Floats

    @classmethod
    def none(cls, players: int, outputs: int) -> "SamplerBias":
        each, whole = np.zeros((players, outputs)), np.zeros(outputs)
        return cls(each, each, whole, whole, whole)


@dataclass(frozen=True, eq=False)
class _Subsets(Redraws):
    """Some players each kept alone, some each redrawn alone, and some subsets in between."""

    chosen: Orderings

    @classmethod
    def of(cls, players: Players, held: Ints, freed: Ints, rng: np.random.Generator) -> "_Subsets":
        size = len(players)
        sequences = [*cyclic(size)[held], *cyclic(size)[(freed + 1) % size]]
        cuts = [1] * len(held) + [size - 1] * len(freed)
        middle: dict[frozenset[int], Ints] = {}
        for cut in np.resize(rng.permutation(np.arange(2, size - 1)), 4 * _MIDDLE_SUBSETS * (size > 3)):
            if len(middle) < _MIDDLE_SUBSETS:
                sequence = rng.permutation(size)
                middle[frozenset(sequence[:cut])] = sequence
        return cls(
            players, Orderings(np.array([*sequences, *middle.values()]), np.array([*cuts, *map(len, middle)])[:, None])
        )

    @property
    def orders(self) -> int:
        return len(self.chosen.cuts)

    @property
    def moves(self) -> int:
        return 1

    def orderings(self, segment_count: int, rng: np.random.Generator) -> Orderings:
        return Orderings(*(np.tile(part, (segment_count, 1, 1)) for part in self.chosen))


def check(
    draws: Sample,
    players: Players,
    folds: Sequence[Sampler],
    surrogate: Surrogate,
    rng: np.random.Generator,
    importance: Importance | None = None,
) -> SamplerBias:
    """`folds[f]` has not seen the segments of `draws` that are f modulo their number."""
    columns_read = inputs_read(surrogate, draws.rows)
    read = np.bincount(players.owners, columns_read) > 0
    # Single inputs get `first_full` without a sampler, so a few of them are enough to judge it by.
    groups = np.bincount(players.owners) > 1
    held = np.lexsort((rng.random(len(players)), ~read, ~groups))[: max(groups.sum(), _MOST_HELD)]
    design = _Subsets.of(players, held, np.flatnonzero(read), rng)
    outputs, segments = len(surrogate.errors), len(draws.members)
    affordable = max(_MOST_VALUES / (design.orders * outputs), _FEWEST_ANCHORS)
    repeats = 2 if importance is None else 2 * importance.proposals
    if importance is not None:
        affordable = max(_WEIGHED_ROWS / (design.orders * repeats), _FEWEST_WEIGHED)
    count = min(draws.per_segment, int(min(_MOST_ANCHORS, affordable) / segments))
    rows = draws.rows[draws.pick(count, rng)]
    values = surrogate(rows)
    scale = np.maximum(values.std(axis=(0, 1)), 1e-6)
    shape = (segments, design.orders, count)
    noise = rng.standard_normal((segments, 1, count, repeats, folds[0].noise_size))
    batch = RedrawBatch(
        design.orderings(segments, rng),
        np.broadcast_to(rows[:, None], (*shape, rows.shape[-1])),
        np.broadcast_to(noise, (*shape, *noise.shape[-2:])),
        np.empty((*shape, 0)),
    )
    changes = np.empty((*shape, outputs), np.float32)
    costs, own_costs = np.empty((2, segments, design.orders, outputs))
    kept = kept_inputs(*players.expand(*design.chosen))[:, 0]
    tails, excess = _tails(rows, kept), np.empty((segments, design.orders, 2 * len(_TAILS), outputs))
    blind = np.square((values - values.mean(axis=(0, 1))) / scale)

    def predicted(chunk: Chunk) -> Floats:
        own = surrogate(chunk.moved)
        return own if importance is None else importance.means(chunk.sampler, chunk.moved, own)[1]

    for (chosen, part), redrawn in over_chunks(predicted, design, folds, batch, outputs, threaded=importance is None):
        first, second = np.moveaxis((values[chosen, None, :, None] - redrawn[..., 0, :]) / scale, -2, 0)
        changes[chosen, part] = (first + second) / 2
        costs[chosen, part] = (first * second).mean(axis=2)
        own_costs[chosen, part] = np.square(first - second).mean(axis=2) / 2
        excess[chosen, part] = tails[chosen, part] @ (first * second - blind[chosen, None]) / count
    bias, error = _predictable(rows, kept, columns_read, changes.swapaxes(0, 1), costs.mean(axis=0), rng)
    # Far out, a few draws cannot teach the sampler, and its errors follow no pattern that a regression could find.
    # Whatever it costs there beyond what knowing nothing would cost is bias all the same.
    stray = excess.mean(axis=0) - excess.std(axis=0) / np.sqrt(segments) / 2
    stray = stray.reshape(design.orders, 2, len(_TAILS), outputs).max(axis=2).clip(0).sum(axis=1)
    likely = np.maximum(bias - error / 2, 0) + stray
    sizes = design.chosen.cuts[:, 0]
    first_order, total = np.tile(likely[: len(held)].mean(axis=0), (len(players), 1)), np.zeros((len(players), outputs))
    first_order[held], total[read] = likely[: len(held)], likely[len(held) : len(held) + read.sum()]
    middle = [likely[sizes == size].mean(axis=0) for size in np.unique(sizes) if 1 < size < len(players) - 1]
    typical = np.mean([first_order.mean(axis=0), total.mean(axis=0), *middle], axis=0)
    gaps = (own_costs - costs) * (importance is None)  # weighted means have less spread than draws
    spread = np.abs(gaps.mean(axis=0)) - _BEYOND_DOUBT * gaps.std(axis=0, ddof=1) / np.sqrt(segments)
    worst = (bias - _BEYOND_DOUBT * error).max(axis=0)
    return SamplerBias(first_order, total, typical, worst.clip(0), spread.max(axis=0).clip(0))


def _tails(rows: Floats, kept: Bools) -> Bools:
    """Which anchors have a kept input in its low tail, then its high one: (segments, subsets, tails, anchors)."""
    flat = rows.reshape(-1, rows.shape[-1])
    ranks = np.array([mid_ranks(column, np.ones(len(flat))) for column in flat.T], np.float32)
    depths = np.array([[side[columns].min(axis=0, initial=1) for side in (ranks, 1 - ranks)] for columns in kept])
    within = depths[:, :, None] * kept.sum(axis=1)[:, None, None, None] < _TAILS[:, None]
    return np.moveaxis(within.reshape(len(kept), -1, *rows.shape[:2]), 2, 0)


def _predictable(
    rows: Floats, kept: Bools, read: Bools, changes: Floats, costs: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The mean square of the part of each subset's `changes` that its kept inputs predict, and its standard error."""
    segments, flat = len(rows), rows.reshape(-1, rows.shape[-1])
    transform = InputTransform.of(flat)
    coordinates = Coordinates.of(flat, transform, "both", whiten=False)
    sources = transform.sources[coordinates.matrix.argmax(axis=1)]
    standard = coordinates(flat).astype(float)
    correlations, usable = standard @ standard.T / len(flat), kept[:, sources]
    bias, error = np.zeros((2, *costs.shape))

    def projected(subset: int, features: Floats, part: slice = slice(None)) -> tuple[Floats, Floats]:
        return _projection(features.reshape(len(features), segments, -1)[:, part], changes[subset, part])

    def record(subset: int, found: Floats, doubt: Floats) -> None:
        stronger = found - doubt > bias[subset] - error[subset]
        bias[subset, stronger], error[subset, stronger] = found[stronger], doubt[stronger]

    def whitened(subset: int) -> Floats:
        own = usable[subset]
        return (whitening(correlations[np.ix_(own, own)]) @ standard[own]).clip(-_FURTHEST, _FURTHEST)

    relevant = np.flatnonzero((costs.max(axis=1) > _NEGLIGIBLE_COST) & usable.any(axis=1))
    for subset in relevant.tolist():
        features = whitened(subset)
        if kept[subset].sum() == 1:
            lone = flat[:, kept[subset]]
            scale = Coordinates.of(lone, InputTransform.of(lone), "transformed", whiten=False)
            features = Hinges.of(lone, scale, _KNOTS)(lone)
        record(subset, *projected(subset, features))
    several = relevant[kept[relevant].sum(axis=1) > 1]
    several = several[np.argsort(-costs[several].max(axis=1))[:_MOST_NETWORKS]]
    if len(several):
        # A transformed column replaces its raw one.
        last = np.flatnonzero(~np.isin(coordinates.matrix.argmax(axis=1), np.flatnonzero(transform.changes)))
        # Products are formed first with the inputs that the output reads, and then with those linked to many others.
        last = last[np.lexsort((-np.square(correlations[last]).sum(axis=1), ~read[sources[last]]))]

        def curved(subset: int) -> tuple[Floats, Floats]:
            return projected(subset, _quadratic(standard[last[usable[subset, last]]].clip(-_FURTHEST, _FURTHEST)))

        # With many inputs each of these is slow, and the subsets that keep the most are the likeliest to be biased.
        fullest = sorted(several.tolist(), key=lambda subset: -kept[subset].sum())[: _CURVED_FEATURES // len(last)]
        for subset, found in zip(fullest, in_threads(curved, fullest), strict=True):
            record(subset, *found)
        inputs = (standard[last].clip(-_FURTHEST, _FURTHEST) * usable[several][:, last, None]).astype(np.float32)
        for subset, hidden in zip(several.tolist(), _learned_features(inputs, changes[several], rng), strict=True):
            record(subset, *projected(subset, hidden, slice(1, None, 2)))
    return bias, error


def _quadratic(columns: Floats) -> Floats:
    """Each column, its square, and as many products as may be, with the first columns first.

    A scale that many effects inform is a sum of such terms, each too faint to learn. A projection need not learn them.
    """
    first, second = (own[: max(_MOST_PRODUCTS - len(columns), 0)] for own in np.triu_indices(len(columns), 1))
    return np.vstack([columns, np.square(columns), columns[first] * columns[second]])


def _learned_features(inputs: Floats, changes: Floats, rng: np.random.Generator) -> Floats:
    """For each subset, features that a small network finds to predict the changes in the even segments."""
    subsets, segments, count, outputs = changes.shape
    targets = changes[:, ::2].reshape(subsets, -1, outputs)
    targets = targets / np.maximum(targets.std(axis=1, keepdims=True), 0.05)
    if outputs > _NETWORK_TARGETS:
        sample = targets[:, :: -(-targets.shape[1] // 300)]
        targets = targets @ np.linalg.svd(sample, full_matrices=False)[2][:, :_NETWORK_TARGETS].mT
        targets /= np.maximum(targets[..., :1].std(axis=1, keepdims=True), 1e-6)
    training = inputs.reshape(subsets, -1, segments, count)[:, :, ::2].reshape(subsets, inputs.shape[1], -1)
    steps = int(np.clip(training.shape[2] / _ROWS_PER_STEP, *_STEPS))
    networks = train(training, targets.mT.clip(-6, 6), rng, widths=_WIDTHS, steps=steps, rate=_RATE, sparsity=_SPARSITY)
    return networks.hidden(inputs)


def _projection(features: Floats, changes: Floats) -> tuple[Floats, Floats]:
    """The squared length of the changes' projection on the features, from products of different segments alone.

    Leaving out each segment's product with itself removes the bias that noise would give.
    """
    _, segments, count = features.shape
    flat = np.vstack([features.reshape(len(features), -1), np.ones(segments * count)])
    sums = flat.reshape(-1, segments, count).swapaxes(0, 1) @ changes / count
    sums = whitening(flat @ flat.T / flat.shape[1]) @ sums
    products = np.einsum("bfq,bfq->bq", sums, sums.sum(axis=0) - sums)
    others = (products.sum(axis=0) - 2 * products) / ((segments - 1) * (segments - 2))
    return products.sum(axis=0) / (segments**2 - segments), np.sqrt((segments - 1) * others.var(axis=0))
