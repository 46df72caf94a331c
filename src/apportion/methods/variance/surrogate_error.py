"""What the runs at single rows show: the surrogate, what it misses, and which outputs have a variance to share."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from apportion import intervals
from apportion.arrays import Bools, Floats
from apportion.draws import Draws
from apportion.draws.sample import Sample
from apportion.errors import InputError
from apportion.joints import Fitted
from apportion.joints.sampler import Sampler
from apportion.methods.variance.noise import Noise, from_neighbours, from_pairs, shared_by_neighbours
from apportion.methods.variance.problem import Problem
from apportion.methods.variance.runs import Points, Role, matches
from apportion.randomness import stream
from apportion.results import untrusted
from apportion.study.model_check import STOCHASTIC
from apportion.surrogates.gaussian_process import GaussianProcess, fit_gaussian_process
from apportion.surrogates.regression import fit_generative, fit_regression
from apportion.surrogates.screening import screened
from apportion.surrogates.surrogate import Confined, Fitter, Scaling, Surrogate, choose_surrogate

_WILDEST = 1e3  # standard deviations; beyond it single precision would overflow in products
_LEAST_EXPLAINED = 0.05  # of the variance; above what chains that drift alike would explain of shuffled outputs
_USUAL_RATIO = 2  # training runs are missed by less than this many times what held-out runs are, but for rare events
_MOST_JOINT_OUTPUTS = 20
_MOST_FOR_A_PROCESS, _PROCESS_INPUTS = 1_000, 30  # with more runs a network is nearly as good, and far quicker
_TAIL_ROWS = 6  # of all the runs, so that about two are held out
_MOST_POPULATION_VALUES = 2e7
_LEAST_MASS = 1e-6  # in rows; less is rounding


@dataclass(frozen=True, eq=False)
class Fit(Scaling):
    """A surrogate and the scale that it works on. Only the `live` outputs, which vary, go any further."""

    surrogate: Surrogate
    by_process: bool = False  # whether a Gaussian process was the best for any output

    @classmethod
    def of(cls, problem: Problem, points: Points, earlier: Points | None = None, thinning: int = 1) -> "Fit | None":
        """None if every output is constant. An emulator's `earlier` runs join the training runs.

        With `thinning`, it learns from only one training run in so many.
        """
        own = points[points.own]
        if not (live := ~untrusted.constant(own.values)).any():
            return None
        scaling = Scaling.from_runs(own.values, live)
        centre, spread, variation = scaling.centre, scaling.spread, scaling.variation
        if earlier is not None:
            points = Points.joined(points, earlier[matches(earlier.rows, own.rows) < 0])
        usable = points[(points.roles != Role.REPEAT) & np.isfinite(points.values).all(axis=1)]
        values = scaling.standardised(usable.values).clip(-_WILDEST, _WILDEST)
        runs, tested = Sample.independent(usable.rows, 1).with_values(values), usable.roles == Role.HELD_OUT
        training, held_out = runs.only(np.flatnonzero(~tested)[::thinning]), runs.only(tested)
        # Below this error, neither the bound on c_r nor the noise of the cross term exceeds the precision.
        tolerance = min(problem.precision / 2, problem.precision**2 * len(held_out) / 2)
        rng = stream(problem.settings.seed, "surrogate")
        if problem.settings.surrogate == "joint":
            sampler = _learned_together(problem, training.rows, training.values)
            return cls(
                live, centre, spread, fit_generative(training, held_out, rng, variation=variation, sampler=sampler)
            )
        regression = partial(fit_regression, variation=variation, tolerance=tolerance)
        fitters: list[Fitter] = [*screened(regression, training), regression]
        most = problem.settings.budget if problem.has_model else 0
        if most is not None and max(most, len(runs)) <= _MOST_FOR_A_PROCESS and runs.rows.shape[1] <= _PROCESS_INPUTS:
            categorical = problem.joint.categorical_columns
            fitters.append(partial(fit_gaussian_process, variation=variation, categorical=categorical))
        chosen = choose_surrogate(fitters, training, held_out, tolerance, rng)
        surrogate: Surrogate = chosen
        if problem.fitted is not None:
            # A right redraw is as likely as a draw, so a far wilder output marks a stray row.
            evidence = problem.fitted.data
            others = evidence.rows[evidence.spaced(int(_MOST_POPULATION_VALUES / live.sum()))]
            surrogate = Confined.to(surrogate, np.vstack([own.rows, others]))
        return cls(live, centre, spread, surrogate, any(isinstance(own, GaussianProcess) for own in chosen.members))

    def residuals(self, rows: Floats, outputs: Floats) -> Floats:
        """Where the model gave no number, the surrogate stands in."""
        return np.nan_to_num(self.standardised(outputs) - self.surrogate(rows), nan=0.0).clip(-_WILDEST, _WILDEST)


def _learned_together(problem: Problem, rows: Floats, outputs: Floats) -> Sampler:
    if outputs.shape[1] > _MOST_JOINT_OUTPUTS:
        raise InputError(f'surrogate="joint" takes at most {_MOST_JOINT_OUTPUTS} outputs. Use the default surrogate.')
    table = np.hstack([rows, outputs])[stream(problem.settings.seed, "together").permutation(len(rows))]
    method = "auto" if problem.fitted is None else problem.fitted.method
    draws = Draws(tuple(map(str, range(table.shape[1]))), table, np.zeros(len(table), int))
    return Fitted(draws, method, problem.settings.seed).sampler


@dataclass(frozen=True, eq=False)
class SurrogateError:
    """What the held-out runs say of the residual r = f - g.

    Variances here are of the standardised live outputs, with one row for each segment.
    """

    problem: Problem
    points: Points
    fit: Fit
    checked_noise: Floats  # from the loop's check on the model

    @cached_property
    def held_out(self) -> Sample:
        """The held-out rows with the model's outputs."""
        points = self.points[self.points.roles == Role.HELD_OUT]
        return self.problem.source.sample(points, points.values)

    @cached_property
    def residuals(self) -> Sample:
        """The held-out rows with what the surrogate misses there."""
        return self.held_out.with_values((self._raw_residuals - self._offset).astype(np.float32))

    @cached_property
    def _raw_residuals(self) -> Floats:
        return self.fit.residuals(self.held_out.rows, self.held_out.values)

    @cached_property
    def _offset(self) -> Floats:
        return np.average(self._raw_residuals, axis=0, weights=self.held_out.weights)

    @cached_property
    def residual_variance(self) -> Floats:
        """The variance that the surrogate misses, noise included."""
        return self.residuals.means(np.square(self.residuals.values, dtype=float))

    @cached_property
    def _repeats(self) -> tuple[Points, Floats]:
        """The rows that were run twice, with their first outputs, and their second outputs."""
        repeats = self.points[(self.points.roles == Role.REPEAT) & np.isfinite(self.points.values).all(axis=1)]
        return self.points[self.points.own][repeats.positions], repeats.values

    @cached_property
    def stochastic(self) -> Bools:
        """The outputs that differed between two runs at the same row."""
        first, second = self._repeats
        gaps = self.fit.standardised(first.values) - self.fit.standardised(second)
        found = np.broadcast_to(self.checked_noise > STOCHASTIC, self.fit.live.shape)[self.fit.live]
        return found | (np.square(gaps).sum(axis=0) > 2 * STOCHASTIC * len(first))

    @cached_property
    def noise(self) -> Noise:
        """The variance that no input explains."""
        if not self.problem.has_model:
            return self._noise_of_given_outputs()
        source, (first, second) = self.problem.source, self._repeats
        if not self.stochastic.any() or len(np.unique(source.segments(first.positions))) < source.segment_count:
            return Noise.none(self.residual_variance)
        own, partners = (self.fit.residuals(first.rows, outputs) - self._offset for outputs in (first.values, second))
        return from_pairs(source.sample(first, own), partners, self.residual_variance, self.stochastic)

    def _noise_of_given_outputs(self) -> Noise:
        """What is unlearned is not noise. It shows among neighbours, and in an error that falls with more rows."""
        noise = from_neighbours(self.residuals, self.residual_variance)
        if not noise.found.any():
            return noise
        fit, points, held_out = self.fit, self.points, self.held_out
        runs = self.problem.source.sample(points, fit.residuals(points.rows, points.values) - self._offset)
        pattern = shared_by_neighbours(runs, fit.surrogate(runs.rows))
        fewer = Fit.of(self.problem, points, thinning=4)
        assert fewer is not None
        gain = held_out.means(fewer.residuals(held_out.rows, held_out.values) ** 2) - self.residual_variance
        return noise.doubting(pattern, intervals.mean(gain, held_out.clusters))

    @cached_property
    def unmet(self) -> Floats:
        """The variance of rare events that training runs met, and no held-out run did."""
        training = self.points[self.points.roles == Role.TRAINING]
        squares = np.square(self.fit.residuals(training.rows, training.values) - self._offset)
        missed = np.average(squares, axis=0, weights=self.problem.source.weights(training.positions))
        return np.maximum(missed - _USUAL_RATIO * self.residual_variance.mean(axis=0), 0)

    @cached_property
    def lack_of_fit(self) -> Floats:
        """The variance that the inputs explain and the surrogate does not."""
        return self.residual_variance - self.noise.variance

    @cached_property
    def lack_of_fit_bound(self) -> Floats:
        misfit = intervals.mean(self.lack_of_fit, self.problem.source.clusters)
        return np.maximum(misfit.estimate + misfit.half_width() + self.noise.slack, 0)

    @cached_property
    def population(self) -> Sample:
        """The user's own rows with their standardised outputs, the surrogate standing in for draws not run."""
        own, source = self.points[self.points.own], self.problem.source
        values = self.fit.standardised(own.values)
        most = min(source.size, _MOST_POPULATION_VALUES // values.shape[1])
        if not self.problem.learned or most <= len(own):
            return source.sample(own, values)
        rest = source.points(len(own), int(most))
        return source.sample(Points.joined(own, rest), np.vstack([values, self.fit.surrogate(rest.rows)]))

    def at_many_rows(self, count: int) -> Sample:
        """`count` rows of the `population`, which for a stated distribution is made up with the surrogate's outputs."""
        own, source, pool = self.points[self.points.own], self.problem.source, self.population
        count = min(count, int(_MOST_POPULATION_VALUES // pool.values.shape[1]))
        if self.problem.learned or count <= len(own):
            first = np.arange(min(count, len(pool)))
            return replace(pool.only(first), weights=source.weights(first))
        rest = source.points(len(own), count)
        return source.sample(Points.joined(own, rest), np.vstack([pool.values, self.fit.surrogate(rest.rows)]))

    @cached_property
    def mean(self) -> Floats:
        return np.average(self.population.values, axis=0, weights=self.population.weights)

    @cached_property
    def variance(self) -> Floats:
        """The outputs' variance in each segment, with what the surrogate misses put back where it stood in."""
        pool = self.population
        stood_in = 1 - self.points.own.sum() / len(pool.rows)
        return pool.means(np.square(pool.values - self.mean)) + stood_in * self.residual_variance

    @cached_property
    def corrected(self) -> tuple[Sample, Floats]:
        """The population with centred values that are unbiased for the outputs, and squares for their variance.

        Where draws were not run, the held-out residuals count for theirs too.
        """
        population, source, held = self.population, self.problem.source, self.held_out.sources
        runs, segments, count = int(self.points.own.sum()), population.segments, source.segment_count
        # A held-out row stands for others of its own stratum. Each segment's training stratum must be shared out too.
        others = (source.weights(np.arange(runs))[held] - population.weights[held]).clip(0)
        unrun = np.bincount(segments[runs:], population.weights[runs:], count)
        scale = unrun / np.bincount(segments[held], others, count).clip(_LEAST_MASS)
        extra = others * scale[segments[held]] / population.weights[held]
        values = population.values - self.mean
        squares, missed = np.square(values), extra[:, None] * self.residuals.values
        squares[held] += missed * (2 * values[held] - self.residuals.values)
        values[held] += missed
        return population.with_values(values), squares

    @cached_property
    def variance_shares(self) -> Floats:
        """The share of each output's variance that each row of the population makes."""
        parts = self.population.weights[:, None] * np.square(self.population.values - self.mean)
        return parts / parts.sum(axis=0)

    @cached_property
    def tail_allowance(self) -> Floats:
        """A variance, in shares, for the tails that held-out runs of a stated distribution have not reached.

        A surrogate flattens there, and the runs that would show it are too rare for their spread to tell. It is taken
        to miss as much there as everywhere else together. Draws need none of this, since their extremes are run.
        """
        tail = np.sort(self.variance_shares, axis=0)[-_TAIL_ROWS:].sum(axis=0)
        return tail * self.lack_of_fit.mean(axis=0).clip(0) * (not self.problem.learned)

    @cached_property
    def unrelated(self) -> Bools:
        """The given outputs that the inputs hardly explain at all, as happens when their rows are out of order."""
        held_out = self.held_out.with_values(self.fit.standardised(self.held_out.values))
        variance = held_out.means(np.square(held_out.values - held_out.means(held_out.values).mean(axis=0)))
        explained = 1 - self.residual_variance.mean(axis=0) / np.maximum(variance.mean(axis=0), 1e-12)
        return (explained < _LEAST_EXPLAINED) & (not self.problem.has_model)

    @cached_property
    def heavy(self) -> Bools:
        """The outputs whose variance rests on so few rows that no interval for a share of it can be trusted."""
        return intervals.too_heavy(self.variance_shares, self.population.weights)
