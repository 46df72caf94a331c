"""Proportional marginal effects (Herin, Il Idrissi, Chabridon and Iooss 2024).

They are Shapley effects in which an ordering of the inputs has a chance in proportion to 1 over the product of the
costs c(J) of its leading sets. An input that adds nothing to the others comes first, and so gets nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from apportion import intervals
from apportion.arrays import Bools, Floats, Ints
from apportion.intervals import Interval
from apportion.joints.sampler import Sampler
from apportion.methods.variance.conditional_variance import Chunk, conditional_variance, over_chunks
from apportion.methods.variance.designs import Design, Orderings, ratios
from apportion.methods.variance.indices import Estimation, with_hidden
from apportion.randomness import stream
from apportion.study.groups import Players

_MOST_EXACT, _MOST_COSTS = 10, 2**17  # players whose every subset is costed, and such costs over all the outputs
_LEAST_COST = 1e-12  # stands for 0, of which the effects are a limit
_ROUNDING = 1e-10  # no smaller cost can be told from 0
_ORDERS = 32
# A player moves about one place in a step, so each half of a chain can carry it to the far end and back.
_STEPS_PER_PLAYER, _MOST_STEPS = 6, 200
_CHAIN_WORK, _CHAIN_ANCHORS, _MOST_CHAINS = 4e9, (32, 256), 16  # nanoseconds, roughly; and in each segment


@dataclass(frozen=True, eq=False)
class _Sequences(Design):
    """Keeps the first few of the `read` players of each sequence. The others come last, and are always redrawn.

    `sequences` is (segments or 1, orders, read players).
    """

    sequences: Ints
    read: Bools
    cuts: Ints

    measures = ("proportional",)
    pools_orders = True

    @property
    def orders(self) -> int:
        return self.sequences.shape[1]

    @property
    def moves(self) -> int:
        return len(self.cuts)

    def orderings(self, segment_count: int, rng: np.random.Generator) -> Orderings:
        shape = (segment_count, self.orders)
        parts = (np.flatnonzero(self.read)[self.sequences], np.flatnonzero(~self.read), self.cuts)
        first, last, cuts = (np.broadcast_to(part, (*shape, part.shape[-1])) for part in parts)
        return Orderings(np.concatenate([first, last], axis=-1), cuts)

    def weights(self, orderings: Orderings) -> Floats:
        return ratios([self._increments(orderings)], [(orderings.cuts == 0)[..., None]]) / self.orders


@dataclass(frozen=True, eq=False)
class _Sampled(_Sequences):
    """Each sweep takes a few of the sequences."""

    adds_up = True

    @property
    def orders(self) -> int:
        return _ORDERS

    def orderings(self, segment_count: int, rng: np.random.Generator) -> Orderings:
        picks = self.sequences[:, rng.integers(self.sequences.shape[1], size=self.orders)]
        return _Sequences(self.players, picks, self.read, self.cuts).orderings(segment_count, rng)


@dataclass(frozen=True, eq=False)
class _Subsets(_Sequences):
    """Its `players` are the subsets of the read ones among the real players, `members`, numbered by their bits."""

    members: Players

    pools_orders = False  # the same anchors and noise for every subset make the costs' ratios steady

    @classmethod
    def of(cls, members: Players, read: Bools) -> "_Subsets":
        """The fewest sequences whose leading sets are all the subsets (de Bruijn's symmetric chains)."""
        size, chains = int(read.sum()), [(list[int](), list[int]())]
        for j in range(size):
            chains = [(base, [*steps, j]) for base, steps in chains] + [([*b, j], s[:-1]) for b, s in chains if s]
        sequences = [list(dict.fromkeys([*base, *steps, *range(size)])) for base, steps in chains]
        subsets = Players(tuple(map(str, range(2**size))), np.arange(2**size))
        return cls(subsets, np.array([sequences]), read, np.arange(size), members)

    def move(self, sampler: Sampler, anchors: Floats, orderings: Orderings, noise: Floats) -> Floats:
        return sampler.redraw(anchors, *self.members.expand(*orderings), noise)

    def weights(self, orderings: Orderings) -> Floats:
        freed = _freed((np.cumsum(self.read) - 1)[orderings.sequences[..., : self.moves]])
        visits = np.bincount(_freed(self.sequences).ravel()).astype(np.float32)
        own = (freed[..., None] == np.arange(len(visits))) / visits.clip(1)
        return ratios([own], [own[..., -1:]])


def _freed(sequences: Ints) -> Ints:
    """The subset that each cut redraws."""
    return np.cumsum(2 ** sequences[..., ::-1], axis=-1)[..., ::-1]


def _is_exact(estimation: Estimation) -> bool:
    size = int(estimation.read.sum())
    return size <= _MOST_EXACT and 2**size * len(estimation.assessment.heavy) <= _MOST_COSTS


def proportional_method(estimation: Estimation) -> str:
    how = "from the costs of every subset" if _is_exact(estimation) else "over orderings, from Markov chains,"
    return f"Proportional marginal effects (Herin and others 2024) were computed {how} of the inputs that are read."


def proportional_effects(estimation: Estimation) -> Floats:
    """(3, players, live outputs)."""
    error, read = estimation.assessment, estimation.read
    problem, size, outputs = error.problem, int(read.sum()), len(error.heavy)
    rng, found = stream(problem.settings.seed, "proportional"), np.zeros((3, len(read), outputs))
    if exact := _is_exact(estimation):
        costs = estimation.term(_Subsets.of(problem.players, read), rng).sums[:, 0, 0]
        sums = intervals.cluster_sums(costs, problem.source.clusters)
        found[:, read] = intervals.jackknife(lambda totals: np.array([_shares(own) for own in totals]), sums)
    for output in range(outputs * (not exact)):
        design = _Sampled(problem.players, _chains(estimation, read, output, rng), read, np.arange(size))
        sums = estimation.term(design, rng).sums[:, :, 0, :, output]
        found[..., output] = intervals.ratio(sums, problem.source.clusters).interval()
    return _widened(estimation, Interval(*found.clip(0, 1)))


def _shares(costs: Floats) -> Floats:
    """From (subsets, outputs) to (players, outputs). `inverse` is 1 / P(J), for the ratio potential P."""
    costs = np.maximum(costs / costs[-1], _LEAST_COST)
    subsets, inverse = np.arange(len(costs)), np.zeros_like(costs)
    bits, inverse[0] = 2 ** np.arange(len(costs).bit_length() - 1), 1
    for size in range(1, len(bits)):
        layer = subsets[np.bitwise_count(subsets) == size]
        inverse[layer] = inverse[layer[:, None] ^ bits].sum(axis=1) / costs[layer]  # larger sets are still 0
    return inverse[subsets[-1] ^ bits] / inverse[subsets[-1] ^ bits].sum(axis=0)


def _chains(estimation: Estimation, read: Bools, output: int, rng: np.random.Generator) -> Ints:
    """Sequences with the chances that the surrogate's costs give them: Markov chains in each segment.

    Swapping two neighbours changes the cost of one cut, so a step tries every other pair at once. The chains start from
    the chances that additive costs would give.
    """
    problem, surrogate, sampler = (
        estimation.assessment.problem,
        estimation.assessment.fit.surrogate,
        estimation.choice.whole,
    )
    size, segments = int(read.sum()), problem.source.segment_count
    steps, totals = min(_STEPS_PER_PLAYER * size, _MOST_STEPS), estimation.indices["total_independent"].estimate
    affordable = _CHAIN_WORK / (segments * steps * size / 2 * (sampler.work + surrogate.work) * len(totals.T) ** 0.5)
    count = 2 ** int(np.log2(np.clip(affordable, *_CHAIN_ANCHORS)))
    chains = int(np.clip(affordable / count, 1, _MOST_CHAINS))
    waits = rng.exponential(size=(segments, chains, size)) / (totals[read, output] + _LEAST_COST)
    start = _Sequences(problem.players, np.argsort(waits, axis=-1), read, np.arange(size))
    batch = problem.source.anchors(sampler, rng).batch(start, count, (1, sampler.noise_size), rng)

    def cost(chunk: Chunk) -> Floats:
        return conditional_variance(surrogate(chunk.anchors), surrogate(chunk.moved), exact=True)[..., output]

    def costs_of(design: _Sequences) -> Floats:
        found = np.empty((segments, chains, design.moves))
        for place, own in over_chunks(
            cost, design, [sampler], batch._replace(orderings=design.orderings(segments, rng))
        ):
            found[place] = own
        return np.maximum(found, _LEAST_COST)

    states, costs = [start.sequences], costs_of(start)
    for step in range(steps):
        cuts, now = np.arange(1 + step % 2, size, 2), states[-1].copy()
        swapped = now.copy()
        swapped[..., cuts - 1], swapped[..., cuts] = now[..., cuts], now[..., cuts - 1]
        trial = costs_of(replace(start, sequences=swapped, cuts=cuts)) if len(cuts) else costs[..., cuts]
        accepted = rng.random(trial.shape) * trial < costs[..., cuts]
        costs[..., cuts] = np.where(accepted, trial, costs[..., cuts])
        for places in (cuts - 1, cuts):
            now[..., places] = np.where(accepted, swapped[..., places], now[..., places])
        states.append(now)
    return np.concatenate(states[steps // 2 :], axis=1)


def _widened(estimation: Estimation, shares: Interval) -> Floats:
    """Widen for what the surrogate misses and the sampler gets wrong, and leave out the share of any noise.

    Inputs that stand in for each other divide a large share by the ratios of their small totals. So an error in a total
    is multiplied by the share over the total, and any other input may gain what one loses.
    """
    error, bias, found = estimation.assessment, estimation.choice.bias, estimation.indices
    totals = found["total_independent"].estimate + _LEAST_COST
    slack = (error.lack_of_fit_bound + with_hidden(bias.total) + _ROUNDING) / totals
    lost, gained = shares.low * slack / (1 + slack), shares.low * slack / (1 + shares.low * slack)
    doubt = with_hidden(bias.mean) + 2 * np.sqrt(shares.estimate * (1 - shares.estimate) * error.tail_allowance) + 1e-6
    gained = np.maximum(np.minimum(gained.max(axis=0), lost.sum(axis=0) - lost), error.lack_of_fit_bound)
    widened = np.stack([shares.estimate, shares.low - lost - doubt, shares.high + gained + doubt])
    explained = 1 - np.nan_to_num(found["unexplained"])[[0, 2, 1], None]
    return (widened * explained).clip(0, 1)
