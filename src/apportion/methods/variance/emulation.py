"""Indices that rest on an emulator, with its error in their intervals (after Le Gratiet, Cannamela and Iooss 2014).

The emulator's mean is analysed as any exact surrogate would be, which allows for the draws and the sampler. Then the
indices of functions drawn from its posterior are set beside the mean's, on one small design whose noise they share.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from apportion.arrays import Bools, Floats
from apportion.draws.sample import Sample
from apportion.intervals import Interval, ratio
from apportion.methods.variance.control_variate import Term
from apportion.methods.variance.designs import Design
from apportion.methods.variance.emulator_planning import EmulatorRuns, population
from apportion.methods.variance.given_runs import Gap, gaps
from apportion.methods.variance.indices import Costs, Estimation, tidy
from apportion.methods.variance.integration import shares_of
from apportion.methods.variance.long_sequence import doubling_sums, rows_per_point
from apportion.methods.variance.noise import Noise
from apportion.methods.variance.sampler_check import SamplerBias
from apportion.methods.variance.sampler_choice import SamplerChoice, choose_sampler
from apportion.methods.variance.sources import StatedSource
from apportion.methods.variance.surrogate_error import Fit, SurrogateError
from apportion.randomness import stream
from apportion.surrogates.emulator import Emulator
from apportion.surrogates.gaussian_process import GaussianProcess, PosteriorDraws
from apportion.surrogates.surrogate import Confined, Surrogate

_POINTS = 8_192  # at which the emulator stands in for the model
_PAIRS, _MOST_DRAWN_OUTPUTS = 48, 1_200  # of posterior draws; fewer for many outputs, down to a pair for each member
# The work, in about nanoseconds, and the fewest and most points for each design: of the mean, and of the draws.
_MEAN_WORK, _MEAN_POINTS, _DRAWN_WORK, _DRAWN_POINTS = 6e8, (8_192, 2**18), 3e8, (512, 2_048)
_FOR_PERMUTATIONS, _WORTH_DISTILLING = 3, 4_000  # times that work; and the work of a prediction
_SEGMENTS = len(StatedSource.clusters)
_BELOW_THE_EMULATOR = 0.15  # the integration's standard error, over the half-width that the emulator's error gives
_REACH = 2.3  # SDs of the draws for 95%; a posterior is too sure of itself where the kernel is wrong
_FREEDOM = 6  # ... and more so, by this many over the runs, where they are few
_ONE_MEMBER = 1.25  # ... and where many runs leave the hyperparameters at their likeliest
_INDEX_ERROR = 0.4  # the widest half-width is about this many times the emulator's root mean squared error
_CLEAR_NOISE = 0.01  # of the variance
_FEW_DRAWS, _FINEST = 8, 1e-3  # for measures that are too costly to find for every draw, and their standard error
_FLATTEST = 1e-3  # of the runs' SD

_Pooling = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class _Restandardised:
    """Over the inputs' distribution, since chosen runs lie wider."""

    surrogate: Surrogate
    mean: Floats
    sd: Floats

    @property
    def errors(self) -> Floats:
        return self.surrogate.errors / np.square(self.sd)

    @property
    def work(self) -> int:
        return self.surrogate.work

    def __call__(self, rows: Floats) -> Floats:
        return (self.surrogate(rows) - self.mean) / self.sd


@dataclass(frozen=True, eq=False)
class Exact(SurrogateError):
    """The `points` hold the emulator's own outputs, so there is no residual."""

    @cached_property
    def noise(self) -> Noise:
        return Noise.none(self.residual_variance)

    @cached_property
    def unrelated(self) -> Bools:
        return np.zeros(len(self.fit.spread), bool)

    @cached_property
    def lack_of_fit_bound(self) -> Floats:
        """Here it only says how fine an integration is worth making."""
        return _INDEX_ERROR * np.sqrt(self.fit.surrogate.errors.clip(max=1))


@dataclass(frozen=True, eq=False)
class _Known(Exact):
    @cached_property
    def lack_of_fit_bound(self) -> Floats:
        return np.zeros(len(self.fit.spread))

    def at_many_rows(self, count: int) -> Sample:
        return super().at_many_rows(min(count, len(self.points)))


@dataclass(frozen=True, eq=False)
class _MeanAndDraws:
    """The emulator's outputs, and then those of a few of its posterior draws."""

    draws: PosteriorDraws

    @property
    def errors(self) -> Floats:
        return np.tile(self.draws.process.errors, 1 + _FEW_DRAWS)

    @property
    def work(self) -> int:
        return self.draws.work

    def __call__(self, rows: Floats) -> Floats:
        some = self.draws(rows)[..., np.linspace(0, self.draws.count - 1, _FEW_DRAWS).astype(int), :]
        return np.concatenate([self.draws.process(rows), some.reshape(*rows.shape[:-1], -1)], axis=-1)


class Drawn(NamedTuple):
    """Posterior draws on the small design. The last two axes are the emulator's mean and then its draws, by output.

    Attributes:
        costs: for each design, the numerators and denominators of its indices.
        noise: the variance that the draws leave to no input.
        error: for each design, the Monte Carlo variance of the gap between the draws' indices and the mean's.
    """

    costs: list[Floats]
    noise: Floats
    error: list[Floats]


@dataclass(frozen=True, eq=False)
class Emulation(Estimation):
    """`log` holds the emulator's outputs at rows of the distribution, and `runs` the model's."""

    runs: EmulatorRuns
    emulator: Emulator

    @classmethod
    def of(cls, runs: EmulatorRuns, emulator: Emulator, choice: SamplerChoice | None = None) -> "Emulation":
        problem, scaling, rows = runs.problem, emulator.scaling, population(runs.problem)
        # With a budget, a study integrates more finely.
        problem = replace(problem, settings=replace(problem.settings, budget=len(emulator.rows)), has_model=True)
        points = problem.source.points(0, int(min(_POINTS, problem.source.size)))
        values = emulator.process(rows)
        mean, sd = values.mean(axis=0), np.maximum(values.std(axis=0), _FLATTEST)
        surrogate: Surrogate = _Restandardised(emulator.process, mean, sd)
        if problem.learned:
            surrogate = Confined.to(surrogate, np.vstack([points.rows, rows]))
        fit = Fit(scaling.live, scaling.centre + scaling.spread * mean, scaling.spread * sd, surrogate)
        points = points.completed(emulator.at(points.rows))
        log = replace(runs.log, points=points, redraw_runs=[], failed_generated=0, skipped=0)
        exact = Exact(problem, points, fit, log.noise)
        return cls(log, exact, choice or choose_sampler(exact), runs, emulator)

    @cached_property
    def indices(self) -> dict[str, Interval]:
        return self._intervals(lambda values: values, self.noisy)

    @cached_property
    def gaps(self) -> list[Gap]:
        return gaps(self._problem.joint, self.emulator.rows, self._population, chosen=self.runs.log.runs > 0)

    @cached_property
    def noise(self) -> Floats:
        """Each draw's share of noise: (draws, outputs)."""
        noise = self._drawn.noise[1:]
        return shares_of(noise, self._drawn.costs[0][1, 0, 0, 1:] + noise)

    @cached_property
    def noisy(self) -> Bools:
        """The outputs that have an `unexplained` share. Where no row was run twice, the emulator alone says so."""
        clear = np.quantile(self.noise, 0.1, axis=0) > _CLEAR_NOISE
        return self._stochastic | (clear & np.isnan(self.runs.noise[self.emulator.scaling.live]))

    @cached_property
    def emulator_doubt(self) -> dict[str, Floats]:
        """For each measure, the width that the emulator's error alone gives its intervals."""
        return {name: own[1] + own[2] for name, own in self._doubts(lambda values: values, self.noisy).items()}

    @property
    def reach(self) -> float:
        return reach(len(self.emulator.rows)) * (
            _ONE_MEMBER if len(self.emulator.process.blocks[0].members) == 1 else 1
        )

    @cached_property
    def central(self) -> Estimation:
        error = self.assessment
        return self._of_functions(error.fit.surrogate, 1, max(error.lack_of_fit_bound.min() / 4, _FINEST))

    def allowing(self, find: Callable[[Estimation], Floats], *, shares: bool = True) -> Floats:
        """Of the emulator's mean, widened by how far those of a few posterior draws lie from it.

        Noise is in the runs of the `log` alone, so `shares` of the variance are scaled for it here.
        """
        (estimate, low, high), drawn = find(self.central), find(self._side_by_side)[0]
        drawn = drawn.reshape(*drawn.shape[:-1], 1 + _FEW_DRAWS, -1)
        gaps = np.square(drawn[..., 1:, :] - drawn[..., :1, :]).mean(axis=-2)
        reach = self.reach * np.sqrt((1 + 2 / _FEW_DRAWS) * gaps)
        noise, least, most = np.nan_to_num(self.indices["unexplained"]) * shares
        _, low, high = Interval(estimate, low, high).widened(reach, reach)
        rough = np.median(self.noise, axis=0) * ~self._stochastic
        unseen = np.maximum(self._uncovered, rough)
        low, high = low.clip(0) * (1 - most) * (1 - unseen), high * (1 - least)
        return np.stack([estimate * (1 - noise), low, high + unseen * (1 - high).clip(0)])

    @cached_property
    def _side_by_side(self) -> Estimation:
        draws = self.emulator.process.draws(_FEW_DRAWS, stream(self._problem.settings.seed, "few draws"))
        mean = self.emulator.process(self._population).mean(axis=0)
        functions: Surrogate = _Restandardised(
            _MeanAndDraws(draws), *(np.tile(part, 1 + _FEW_DRAWS) for part in (mean, self._scales**-0.5))
        )
        if self._problem.learned:
            functions = Confined.to(functions, self._population)
        return self._of_functions(functions, 1 + _FEW_DRAWS, 1)  # one sweep will do, since they share its noise

    def _of_functions(self, functions: Surrogate, count: int, precision: float) -> Estimation:
        """In which `count` functions for each live output are the outputs, and are taken to be exact."""
        choice, points, outputs = self.choice, self.log.known, count * len(self.noisy)
        points = replace(points, outputs=functions(points.rows).astype(float))
        fit = Fit(np.ones(outputs, bool), np.zeros(outputs), np.ones(outputs), functions)
        noise = np.tile(np.nan_to_num(self.indices["unexplained"].estimate).clip(max=0.99), count)
        errors = stream(self._problem.settings.seed, "noise").standard_normal((len(points), 1))
        log = replace(self.log, points=replace(points, outputs=points.values + errors * np.sqrt(noise / (1 - noise))))
        bias = SamplerBias(*(np.tile(part, count) for part in choice.bias))
        exact = _Known(replace(self._problem, other_error=precision), points, fit, np.zeros(1))
        return Estimation(log, exact, replace(choice, bias=bias, map_bias=bias))

    def _draws(self, process: GaussianProcess) -> PosteriorDraws:
        pairs = min(_PAIRS, _MOST_DRAWN_OUTPUTS // min(len(self.emulator.outputs), _MOST_DRAWN_OUTPUTS // 12))
        return process.draws(pairs, stream(self._problem.settings.seed, "posterior draws"))

    @property
    def _stochastic(self) -> Bools:
        return self.runs.noisy[self.emulator.scaling.live]

    @cached_property
    def _population(self) -> Floats:
        return population(self.runs.problem)

    def _intervals(self, pooled: _Pooling, noisy: Bools) -> dict[str, Interval]:
        noisy = pooled(self.noisy.astype(float)) > 0
        found, unseen = super()._intervals(pooled, noisy), pooled(self._uncovered)
        for name, (shift, below, above) in self._doubts(pooled, noisy).items():
            estimate, low, high = found[name] if name != "unexplained" else np.zeros((3, 1))
            low, high = (
                estimate + shift - np.hypot(below, estimate - low),
                estimate + shift + np.hypot(above, high - estimate),
            )
            found[name] = tidy(name, Interval(estimate + shift, low * (1 - unseen), high + unseen * (1 - high)))
        return found | {"unexplained": Interval(*np.where(noisy, found["unexplained"], np.nan))}

    def _doubts(self, pooled: _Pooling, noisy: Bools) -> dict[str, Floats]:
        """For each measure, how far the draws' median lies from the mean's index, and the limits below and above it.

        What the emulator calls noise may be a function too rough for the runs, unless the model is known to be
        stochastic. It may then belong to any one input.
        """
        drawn, reach, weights = self._drawn, self.reach, self._scales
        noise, rough = pooled(drawn.noise * weights), pooled(drawn.noise * weights * ~self._stochastic)
        found: dict[str, Floats] = {}
        for design, costs, error in zip(self._problem.designs, drawn.costs, drawn.error, strict=True):
            numerators, denominators = pooled(costs * weights)
            shares, whole = shares_of(numerators, denominators), denominators + noise
            none, everything = shares_of(numerators, whole), shares_of(numerators + rough, whole)
            centre = np.median(np.where(noisy, none, shares)[..., 1:, :], axis=-2)
            below, above = (
                np.sqrt(reach**2 * _semivariance(side * (ends[..., 1:, :] - centre[..., None, :])) + 4 * pooled(error))
                for side, ends in ((-1, none), (1, everything))
            )
            if design.adds_up:  # medians do not
                total = np.median(np.where(noisy, none, shares)[..., 1:, :].sum(axis=1, keepdims=True), axis=-2)
                centre = centre * shares_of(total, centre.sum(axis=1, keepdims=True))
            found |= dict(
                zip(design.measures, np.stack([centre - shares[..., 0, :], below, above], axis=1), strict=True)
            )
        most, least = shares_of(noise, whole[0, 0])[1:], shares_of(noise - rough, whole[0, 0])[1:]
        centre = np.median(most, axis=0)
        spreads = [reach * np.sqrt(_semivariance(gaps)) for gaps in (centre - least, most - centre)]
        return found | {"unexplained": np.array([centre, *spreads])}

    @property
    def _scales(self) -> Floats:
        """From the emulator's variances to those that pooling weighs."""
        return np.square(self.emulator.scaling.spread / self.assessment.fit.spread)

    @cached_property
    def _uncovered(self) -> Floats:
        """The share of each output's variance that lies where no run does, or that of the rows there if it is more."""
        outside = np.max([np.zeros(len(self._population)), *(gap.doubt * gap.rows for gap in self.gaps)], axis=0)
        squares = np.square(self.assessment.fit.surrogate(self._population))
        return np.maximum(shares_of(outside @ squares, squares.sum(axis=0)), outside.mean())

    @cached_property
    def _drawn(self) -> Drawn:
        outputs, parts = zip(*((own, self._block(alone)) for own, alone in self.emulator.process.split()), strict=True)
        order = np.argsort(np.concatenate(outputs))

        def joined(arrays: tuple[Floats, ...]) -> Floats:
            return np.concatenate(arrays, axis=-1)[..., order]

        costs, noise, errors = zip(*parts, strict=True)
        return Drawn([*map(joined, zip(*costs, strict=True))], joined(noise), [*map(joined, zip(*errors, strict=True))])

    def _block(self, process: GaussianProcess) -> Drawn:
        problem, draws = self._problem, self._draws(process)
        shape = (1 + draws.count, len(process.errors))

        def functions(rows: Floats) -> Floats:
            return np.concatenate([process(rows)[..., None, :], draws(rows)], axis=-2)

        usual = functions(self._population[:: 1 if problem.learned else 4])
        # As in `Confined`: a redraw that strays off the draws' ridge should not swamp a variance.
        low, high = (usual.min(axis=0), usual.max(axis=0)) if problem.learned else (-np.inf, np.inf)

        def flattened(rows: Floats) -> Floats:
            return functions(rows).clip(low, high).reshape(*rows.shape[:-1], -1)

        costs, errors = [], []
        for design in problem.designs:
            points = self._affordable(
                design, draws.work * len(self.emulator.process.blocks), _DRAWN_WORK, _DRAWN_POINTS
            )
            sums = next(self._sums(design, flattened, points, "posterior sweeps"))[1]
            sums = sums.reshape(*sums.shape[:-1], *shape)
            whole = sums.mean(axis=0)
            pulls = shares_of(sums[:, 0] - shares_of(*whole) * sums[:, 1], whole[1])
            costs.append(whole)
            errors.append((pulls[..., 1:, :].mean(axis=-2) - pulls[..., 0, :]).var(axis=0, ddof=1) / len(sums))
        noise = draws.noise(usual[:, 1:]).mean(axis=0)
        return Drawn(costs, np.vstack([0 * noise[0], noise]), errors)

    def _surrogate_costs(self, design: Design) -> Costs:
        """A costly emulator is integrated on few points, with a regression on its own outputs as a control variate."""
        if (cheap := self._distilled) is None:
            return self._integrated(design, self.assessment)

        def both(rows: Floats) -> Floats:
            return np.concatenate([self.assessment.fit.surrogate(rows), cheap.fit.surrogate(rows)], axis=-1)

        points = self._affordable(design, self.assessment.fit.surrogate.work, _MEAN_WORK, _DRAWN_POINTS)
        gaps = np.subtract(*np.split(next(self._sums(design, both, points, "distilled"))[1], 2, axis=-1))
        term = self._integrated(design, cheap).term
        sums = term.sums + gaps.mean(axis=0)
        noise = (gaps[:, 0] - shares_of(*sums.mean(axis=0)) * gaps[:, 1]).var(axis=0, ddof=1) / len(gaps)
        return Costs(design, Term(sums, term.optimism, term.refit_variance + noise))

    @cached_property
    def _distilled(self) -> Exact | None:
        problem, points, own = self._problem, self.log.known, self.assessment.fit
        if own.surrogate.work < _WORTH_DISTILLING or (fit := Fit.of(problem, points)) is None or fit.by_process:
            return None
        if not np.array_equal(fit.live, own.live):
            return None
        values = points.values.copy()
        values[:, fit.live] = fit.centre + fit.spread * fit.surrogate(points.rows)
        return Exact(problem, replace(points, outputs=values), fit, self.log.noise)

    def _integrated(self, design: Design, exact: SurrogateError) -> Costs:
        """A stated distribution has no error of its own, and a good emulator very little, so integrate finely."""
        problem, surrogate = self._problem, exact.fit.surrogate
        if problem.learned:
            return Estimation(self.log, exact, self.choice)._surrogate_costs(design)
        # Random permutations add a noise that the sequence does not even out.
        work = _MEAN_WORK * (_FOR_PERMUTATIONS if design.pools_orders else 1)
        most = self._affordable(design, surrogate.work, work, _MEAN_POINTS)
        enough = np.maximum(problem.precision, _BELOW_THE_EMULATOR * self.assessment.lack_of_fit_bound)
        for points, sums in self._sums(design, surrogate, _DRAWN_POINTS[1], "sweeps"):
            if points >= most or (ratio(sums, problem.source.clusters).variance < np.square(enough)).all():
                break
        return Costs(design, Term(sums, 0 * sums[0, 0], 0 * sums[0, 0]))

    def _sums(
        self, design: Design, function: Callable[[Floats], Floats], points: int, stage: str
    ) -> Iterator[tuple[int, Floats]]:
        rng = stream(self._problem.settings.seed, stage, design.measures[0])
        return doubling_sums(design, self.choice.whole, function, _SEGMENTS, points, rng)

    def _affordable(self, design: Design, work: float, most: float, limits: tuple[int, int]) -> int:
        """Points of the sequence: a power of 2."""
        each = rows_per_point(design) * (work + design.work(self.choice.whole) / design.moves)
        return int(2 ** np.round(np.log2(np.clip(most / each, *limits))))


def reach(runs: int) -> float:
    """The standard deviations of the draws that make a 95% interval."""
    return _REACH * (1 + _FREEDOM / runs)


def _semivariance(deviations: Floats) -> Floats:
    """Twice the mean square of the positive ones, over the draws."""
    return 2 * np.square(np.maximum(deviations, 0)).mean(axis=-2)
