"""A Gaussian process: a surrogate that knows its own error, and can draw the functions that the runs leave possible."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import log_ndtr, ndtri_exp, softmax

from apportion.arrays import Bools, Floats, Ints, evenly_spaced
from apportion.draws.sample import Sample, resample
from apportion.surrogates.features import leading_components
from apportion.surrogates.hyperparameters import Form, Mode, Runs, Scales, Warp, explore, find_modes
from apportion.surrogates.kernel import Inputs, inverse_of

MEMBERS = 12  # draws of the hyperparameters

_MOST_BLOCKS, _MOST_IN_A_BLOCK = 6, 128  # a larger one is cut up, so that its draws fit in memory
_MOST_TIED = 3  # runs at the edge of a warp; more, if they are no plateau, mark an output of few values
_SEARCHED_RUNS, _SEARCHED_PER_INPUT = (
    160,
    3,
)  # beyond them the hyperparameters are in little doubt, and costly to sample
_POLISHED_RUNS, _POLISHING_STEPS = 1_000, 25
_CHUNK_VALUES = 2**16  # so that a chunk's correlations stay in the processor's cache
_WORK_PER_RUN, _WORK_PER_INPUT, _WORK_OF_WAVES = 5, 25, 600  # about the nanoseconds that a row takes
_MOST_LOG_REACH = 3  # a prediction stays within a factor of 20 of the runs
# Runs lie on a plateau if they tie to within the first share of the SD, and few others come within the second.
_TIED, _NEAR, _MOSTLY_TIED, _LEAST_TIED = 1e-3, 3e-2, 0.6, 0.03
_LEAST_EXACT = 0.25  # of the runs; fewer would not show the function between the plateaus
_ENOUGH_EXACT = 5, 15  # the limits of that, in runs
_CENSORING_ROUNDS, _PARTICLES = 3, 64


class Process:
    """One draw of the hyperparameters, given the runs. Its latent values are the warped outputs, less their mean.

    Its variance is raised, for each output, until it matches the errors that leaving out each run shows.
    """

    def __init__(
        self, mode: Mode, runs: Runs, columns: Ints, limits: tuple[float, float], rng: np.random.Generator
    ) -> None:
        self.kernel, self.scales, self._limits = mode.kernel, mode.form.scales, limits
        side, edge, shift = (part[columns] for part in mode.form.warp)
        self.warp = Warp(side, edge, shift * self.kernel.offset)
        self.inputs, warped = self.scales(runs.rows), self.warp(runs.values[:, columns])
        self._mean = warped[runs.exact].mean(axis=0)
        self._top = warped.max(axis=0) + np.minimum(np.ptp(warped, axis=0), _MOST_LOG_REACH)
        matrix = self.kernel(self.inputs, self.inputs) + self.kernel.nugget * np.eye(len(warped))
        self.latent = warped - self._mean
        if not runs.exact.all():
            self.latent[~runs.exact, 0] = _beyond_the_plateau(matrix, self.latent[:, 0], runs.exact, rng)
        self._factor = cholesky(matrix, lower=True, check_finite=False)
        self._duals = cho_solve((self._factor, True), self.latent)
        doubts = 1 / np.diag(inverse_of(self._factor))[:, None]
        misses, likeliest = self._duals * doubts, (self._duals * self.latent).mean(axis=0)
        shown = np.square(misses).mean(axis=0) / doubts.mean(), (np.square(misses) / doubts).mean(axis=0)
        self.scale = np.sqrt(np.max([likeliest, *shown], axis=0))
        self.noise = np.minimum(likeliest * self.kernel.nugget, self.latent.var(axis=0))
        self.left_out = self.latent - misses, self.scale * np.sqrt(doubts)
        self.mean = self.kernel.combination(self.inputs, self._duals)

    def values(self, latent: Floats, *, averaged: bool = True) -> Floats:
        """The outputs, `averaged` over the noise unless `latent` includes it."""
        warped = np.minimum(latent + (self._mean + averaged * self.noise / 2), self._top)
        return (self.warp.edge + self.warp.side * (np.exp(warped) - self.warp.shift)).clip(*self._limits)

    def noise_at(self, values: Floats) -> Floats:
        """The variance of single runs about these mean outputs."""
        free = (values > self._limits[0]) & (values < self._limits[1])
        return np.square(self.warp.gaps(values) + self.warp.shift) * np.expm1(self.noise) * free

    def explained(self, inputs: Inputs) -> Floats:
        """(runs, rows). Its cross product is what the runs take off the kernel."""
        return solve_triangular(self._factor, self.kernel(inputs, self.inputs).T, lower=True, check_finite=False)

    def moments(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """The latent mean and SD of a new run."""
        variance = np.maximum(self.kernel.variance(inputs) - np.square(self.explained(inputs)).sum(axis=0), 0)
        return self.mean(inputs), self.scale * np.sqrt(variance + self.kernel.nugget)[:, None]

    def draws(self, pairs: int, rng: np.random.Generator) -> Callable[[Inputs], Floats]:
        """Antithetic pairs of draws from the prior, each updated by the runs (Wilson et al. 2020).

        The outputs share their errors, so each output's draws are right and their joint errors cautious.
        """
        prior, count = self.kernel.prior_draws(pairs, rng), len(self.latent)
        seen = prior(self.inputs) + np.sqrt(self.kernel.nugget) * rng.standard_normal((count, pairs))
        updates = self.kernel.combination(self.inputs, np.hstack([cho_solve((self._factor, True), seen), self._duals]))
        sizes = np.sqrt(count / rng.chisquare(count, (pairs, 1))) * self.scale  # the scale is itself estimated

        def values(inputs: Inputs) -> Floats:
            update, mean = np.split(updates(inputs), [pairs], axis=1)
            errors = (prior(inputs) - update)[:, :, None] * sizes
            return self.values(mean[:, None] + np.hstack([errors, -errors]))

        return values


def _beyond_the_plateau(matrix: Floats, latent: Floats, exact: Bools, rng: np.random.Generator) -> Floats:
    """One draw of the process at the censored runs, by sequential importance resampling of truncated normals."""
    order, count = np.argsort(~exact, kind="stable"), int(exact.sum())
    factor = cholesky(matrix[np.ix_(order, order)], lower=True)
    white = solve_triangular(factor[:count, :count], latent[exact], lower=True)
    means, root = factor[count:, :count] @ white, factor[count:, count:] * np.sqrt(np.square(white).mean())
    bounds, noise = latent[~exact], np.zeros((len(means), _PARTICLES))
    for k, side in enumerate(np.sign(bounds)):
        chances = log_ndtr(side * (means[k] + root[k, :k] @ noise[:k] - bounds[k]) / root[k, k])
        noise[k] = -side * ndtri_exp(chances + np.log(rng.random(_PARTICLES)))
        noise = noise[:, resample(softmax(chances), _PARTICLES, rng)]
    return means + root @ noise[:, 0]


class Block(NamedTuple):
    """Outputs that share their hyperparameters: the likeliest ones, and draws of them."""

    outputs: Ints
    best: Process
    members: Sequence[Process]


@dataclass(frozen=True, eq=False)
class PosteriorDraws:
    """Functions that the runs leave possible. Calling it takes (..., inputs) to (..., draws, outputs)."""

    process: "GaussianProcess"
    count: int
    functions: Sequence[Sequence[Callable[[Inputs], Floats]]]  # by block and member

    @property
    def work(self) -> int:
        each = self.process.work + _WORK_OF_WAVES * len(self.functions)
        return len(self.functions[0]) * each + _WORK_PER_RUN * self.count * len(self.process.errors)

    def __call__(self, rows: Floats) -> Floats:
        return self.process.by_block(
            rows,
            lambda k, block, inputs: np.hstack(
                [f(inputs(own)) for f, own in zip(self.functions[k], block.members, strict=True)]
            ),
            self.count,
        )

    def noise(self, values: Floats) -> Floats:
        """The variance of single runs about each of these `values` of the draws."""
        result = np.empty_like(values)
        for outputs, _, members in self.process.blocks:
            parts = np.split(values[..., outputs], len(members), axis=-2)
            result[..., outputs] = np.concatenate(
                [own.noise_at(part) for own, part in zip(members, parts, strict=True)], axis=-2
            )
        return result


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """A `Surrogate`. Its `errors` come from leaving out each of its `runs`, unless it was given held-out ones."""

    blocks: Sequence[Block]
    runs: Floats
    errors: Floats

    @property
    def work(self) -> int:
        each = _WORK_PER_RUN * len(self.runs) + _WORK_PER_INPUT * len(self.blocks[0].best.scales)
        return len(self.blocks) * each + len(self.errors) * len(self.runs) // 16

    def __call__(self, rows: Floats) -> Floats:
        """The posterior mean under the likeliest hyperparameters."""
        return self.by_block(rows, lambda _, block, inputs: block.best.values(block.best.mean(inputs(block.best))))

    def draws(self, pairs: int, rng: np.random.Generator) -> PosteriorDraws:
        """About `pairs` antithetic pairs, spread evenly over the draws of the hyperparameters."""
        members = len(self.blocks[0].members)
        each = -(-pairs // members)
        functions = [[own.draws(each, rng) for own in block.members] for block in self.blocks]
        return PosteriorDraws(self, 2 * each * members, functions)

    def split(self) -> Iterator[tuple[Ints, "GaussianProcess"]]:
        """Each block's outputs, with a process of those alone."""
        for block in self.blocks:
            alone = block._replace(outputs=np.arange(len(block.outputs)))
            yield block.outputs, GaussianProcess([alone], self.runs, self.errors[block.outputs])

    def learning_rate(self, rows: Floats) -> Floats:
        """For each output, the power of the runs by which the latest third of them cut its doubt at these rows."""
        rates, fewer = np.empty(len(self.errors)), max(1, 2 * len(self.runs) // 3)
        for outputs, best, _ in self.blocks:
            inputs = best.scales(rows)
            left = best.kernel.variance(inputs).mean() - np.square(best.explained(inputs)).mean(axis=1).cumsum()
            before, now = np.maximum(left[[fewer - 1, -1]], 1e-30)
            rates[outputs] = np.log(before / now) / 2 / np.log(max(len(self.runs), 2) / fewer)
        return rates

    def predictive(self, rows: Floats, scores: Floats) -> Floats:
        """A new run's outputs at these normal `scores`, under each member: (rows, members * scores, outputs)."""

        def values(_: int, block: Block, inputs: Callable[[Process], Inputs]) -> Floats:
            return np.hstack([_at_scores(own, *own.moments(inputs(own)), scores) for own in block.members])

        return self.by_block(rows, values, len(self.blocks[0].members) * len(scores))

    def left_out(self, scores: Floats) -> Floats:
        """`predictive` at each run, from the others."""
        parts = [np.hstack([_at_scores(own, *own.left_out, scores) for own in block.members]) for block in self.blocks]
        return np.concatenate(parts, axis=-1)[..., self._order]

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(np.concatenate([block.outputs for block in self.blocks]))

    def by_block(
        self, rows: Floats, function: Callable[[int, Block, Callable[[Process], Inputs]], Floats], *shape: int
    ) -> Floats:
        """What `function` gives for each block, as (..., *shape, outputs), a chunk of the rows at a time."""
        flat, step = rows.reshape(-1, rows.shape[-1]), max(64, _CHUNK_VALUES // max(len(self.runs), 64))
        result = np.empty((len(flat), *shape, len(self._order)), np.float32)
        for start in range(0, len(flat), step):
            inputs = _inputs_of(flat[start : start + step])
            for k, block in enumerate(self.blocks):
                result[start : start + step, ..., block.outputs] = function(k, block, inputs)
        return result.reshape(*rows.shape[:-1], *result.shape[1:])


def _inputs_of(rows: Floats) -> Callable[[Process], Inputs]:
    """Processes on the same scales share the work."""
    made: dict[Scales, Inputs] = {}
    return lambda own: made[own.scales] if own.scales in made else made.setdefault(own.scales, own.scales(rows))


def _at_scores(process: Process, mean: Floats, sd: Floats, scores: Floats) -> Floats:
    return process.values(mean[:, None] + scores[:, None] * sd[:, None], averaged=False)


def fit_process(
    rows: Floats,
    values: Floats,
    rng: np.random.Generator,
    *,
    variation: Floats,
    population: Floats,
    categorical: Sequence[int] = (),
    noisy: Bools | bool = False,
    members: int = MEMBERS,
) -> GaussianProcess:
    """Fit standardised `values`, all of which vary.

    Args:
        variation: each output's standard deviation over its mean, which says where its zero lies.
        population: rows of the inputs' distribution, which set their scales.
        categorical: the columns whose values are labels.
        noisy: the outputs that are known to be stochastic. Any other gets noise only if the runs call for it.
        members: how many draws of the hyperparameters to keep. With none, or with many runs, the likeliest stand alone.
    """
    choices = Scales.choices(np.vstack([population, rows]), categorical)
    searched = max(_SEARCHED_RUNS, _SEARCHED_PER_INPUT * len(choices[0][0]))
    blocks = []
    for outputs in _alike(values):
        own, zero = values[:, outputs], -1 / variation[outputs]
        exact, limits = _plateaus(own)
        warps = [(Warp.of(own, None), False)]
        if exact.all() and ((own - zero) * np.sign(own[0] - zero) > 1e-12).all():
            warps.append((Warp.of(own, zero), True))
        stochastic, runs = bool(np.broadcast_to(noisy, len(variation))[outputs].any()), Runs(rows, own, exact)
        tied = bool(((warps[0][0].gaps(own[exact]) == 0).sum(axis=0) > _MOST_TIED).any())
        forms = [
            Form(*scales, warp, logged, noisy=stochastic, straight=tied and not logged)
            for scales in choices
            for warp, logged in warps
        ]
        shaping = runs if exact.all() else _shaping(replace(forms[0], blend=0.5), runs, searched, rng)
        modes = find_modes(forms, _spaced(shaping, searched))
        drawn: list[Mode]
        if len(rows) > searched:
            many = _spaced(shaping, _POLISHED_RUNS)
            start = max((replace(mode, runs=many) for mode in modes), key=lambda mode: mode.height)
            best, drawn = start.climbed(_POLISHING_STEPS, replace(start, runs=modes[0].runs).spread), []
        else:
            best, drawn = explore(modes, members, rng) if members else (modes[0], [])
        for part in np.array_split(np.arange(len(outputs)), -(-len(outputs) // _MOST_IN_A_BLOCK)):
            first, *others = (Process(mode, runs, part, limits, rng) for mode in (best, *drawn))
            blocks.append(Block(outputs[part], first, others or [first]))
    process = GaussianProcess(blocks, rows, np.empty(0))
    return replace(process, errors=np.square(process.left_out(np.zeros(1)).mean(axis=1) - values).mean(axis=0))


def fit_gaussian_process(
    training: Sample, held_out: Sample, rng: np.random.Generator, *, variation: Floats, categorical: Sequence[int] = ()
) -> GaussianProcess:
    """A `Fitter`."""
    rows, values = training.rows, training.values
    process = fit_process(
        rows, values, rng, variation=variation, population=held_out.rows, categorical=categorical, members=0
    )
    return replace(process, errors=np.square(process(held_out.rows) - held_out.values).mean(axis=0))


def _spaced(runs: Runs, most: int) -> Runs:
    return runs.only(evenly_spaced(len(runs.rows), most))


def _alike(values: Floats) -> Iterator[Ints]:
    """Each output alone or, if they are many, in blocks that move together, as neighbouring days of a series do."""
    count = values.shape[1]
    if count <= _MOST_BLOCKS:
        yield from np.arange(count)[:, None]
        return
    # Ranks, so that a few large runs do not decide it.
    ranks = values.argsort(axis=0).argsort(axis=0) - (len(values) - 1) / 2
    labels = cut_tree(ward(leading_components(ranks.T, 3 * _MOST_BLOCKS)), _MOST_BLOCKS)[:, 0]
    yield from (np.flatnonzero(labels == label) for label in np.unique(labels))


def _plateaus(values: Floats) -> tuple[Bools, tuple[float, float]]:
    """Which runs lie on neither a floor nor a ceiling, and where those are.

    Below a threshold, many models give exactly nothing. A smooth process that is cut off there has the kink for free.
    """
    exact, limits = np.ones(len(values), bool), [-np.inf, np.inf]
    for side, end in enumerate([values.min(), values.max()] if values.shape[1] == 1 else []):
        tied, near = (np.abs(values[:, 0] - end) < share * values.std() for share in (_TIED, _NEAR))
        plateau = tied.sum() >= max(2, _LEAST_TIED * len(values), _MOSTLY_TIED * near.sum())
        if plateau and len(np.unique(values[exact & ~tied])) > np.clip(_LEAST_EXACT * len(values), *_ENOUGH_EXACT):
            exact, limits[side] = exact & ~tied, float(np.median(values[tied]))
    return exact, (limits[0], limits[1])


def _shaping(form: Form, runs: Runs, most: int, rng: np.random.Generator) -> Runs:
    """The runs that set the hyperparameters: the exact ones, and any on a plateau that those would clearly miss."""
    used = runs.exact.copy()
    for _ in range(_CENSORING_ROUNDS):
        mode = Mode.start(form, _spaced(runs.only(used), most)).climbed()
        uncensored = mode.runs._replace(exact=np.ones(len(mode.runs.rows), bool))
        process = Process(mode, uncensored, np.arange(1), (-np.inf, np.inf), rng)
        low, high = _at_scores(process, *process.moments(form.scales(runs.rows)), np.array([-1.0, 1.0]))[..., 0].T
        values, middle = runs.values[:, 0], np.median(runs.values[runs.exact])
        missed = ~used & np.where(values < middle, np.minimum(low, high) > values, np.maximum(low, high) < values)
        if not missed.any():
            break
        used |= missed
    return runs.only(used)
