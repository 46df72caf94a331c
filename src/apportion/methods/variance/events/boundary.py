"""Where an event happens, as an emulator of the continuous output has it, and how sure of that it can be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr

from apportion import intervals
from apportion.arrays import Bools, Floats, Ints
from apportion.draws.sample import Sample
from apportion.methods.variance.emulator_planning import EmulatorRuns, population
from apportion.methods.variance.events.levels import Event
from apportion.methods.variance.events.proposal import Proposal
from apportion.methods.variance.noise import from_neighbours
from apportion.randomness import stream
from apportion.results.tabulate import REPLICATE
from apportion.surrogates.emulator import MOST_RUNS
from apportion.surrogates.gaussian_process import GaussianProcess, fit_process
from apportion.surrogates.surrogate import Scaling

_PILOT_RUNS, _NEAREST_RUNS = 300, 700  # of more runs than an emulator can hold
_FAR_BEYOND, _WIDE_RUNS = 30, 100  # the first runs are spread over the whole distribution
_FEW_VALUES, _RUNS_PER_VALUE = 16, 4  # with more, the process takes ties at either end as a plateau
_UNTYING = 0.3  # SDs of noise for an output of few values, whose ties would make the likelihood unbounded
_SCORES = np.array([-2.0, 0.0, 2.0])
_NEAR_SHARE, _NEAR_RUNS = 0.3, (10, 500)  # the runs whose errors stand for those at the level
_FEW_NEAR, _LEAST_INFLATION = 50, 0.5  # only more runs than the first can show that it is too cautious
_WILDEST = 6  # SDs, so that one run beside a plateau does not set every interval
_CLEAR_NOISE, _SEGMENTS = 0.01, 16  # the first is of the variance
# Predicted heights, in SDs of the noise from the level, and the prior SD of each change in the log odds' slope.
_GRID, _HINGES, _BEND = np.linspace(-7, 7, 281), np.array([-2.5, -1.0]), 0.7
_POOL_ROWS, _QUANTILE_ROWS, _PAIRS = 2**16, 2**15, 32


class Heights(NamedTuple):
    """An output as the emulator sees it: standardised, rising towards the event, and compressed beyond any `knee`."""

    sign: int
    knee: float
    centre: float = 0.0
    spread: float = 1.0

    def __call__(self, outputs: Floats) -> Floats:
        return (self.sign * (np.arcsinh(outputs / self.knee) if self.knee else outputs) - self.centre) / self.spread

    def output(self, height: float) -> float:
        value = self.sign * (self.centre + self.spread * height)
        return float(self.knee * np.sinh(value) if self.knee else value)


class Chances(NamedTuple):
    """Takes rows to the chance of the rarer outcome, with a column for each emulator. `work` is a row's."""

    of: Callable[[Floats], Floats]
    work: float


@dataclass(frozen=True, eq=False)
class Boundary:
    """The `process` is of the `heights` of one `column` of the outputs, and has seen the `fitted` runs."""

    runs: EmulatorRuns
    event: Event
    column: int
    heights: Heights
    process: GaussianProcess
    fitted: Ints

    @classmethod
    def of(cls, runs: EmulatorRuns, column: int, event: Event, members: int) -> "Boundary":
        joint, rows, outputs = runs.problem.joint, runs.usable[0], runs.usable[1][:, column]
        heights = Heights(event.sign, _knee(outputs, event))
        scaling = Scaling.from_runs(heights(outputs)[:, None], np.ones(1, bool))
        heights = heights._replace(centre=scaling.centre[0], spread=scaling.spread[0])

        coarse, rng = _is_coarse(outputs), stream(runs.problem.settings.seed, "ties")
        targets = heights(outputs) + coarse * _UNTYING * rng.standard_normal(len(outputs))

        def fit(fitted: Ints) -> Boundary:
            process = fit_process(
                rows[fitted],
                targets[fitted, None],
                stream(runs.problem.settings.seed, "emulator"),
                variation=scaling.variation,
                population=population(runs.problem),
                categorical=joint.categorical_columns,
                noisy=runs.noisy[[column]] | coarse,
                members=members,
            )
            return cls(runs, event, column, heights, process, fitted)

        if len(rows) <= MOST_RUNS:
            return fit(np.arange(len(rows)))
        spaced = np.linspace(0, len(rows) - 1, _PILOT_RUNS).astype(int)
        pilot = fit(np.union1d(spaced, [outputs.argmin(), outputs.argmax()]))
        odds = pilot.log_doubt(rows) + pilot.stream("fitted").gumbel(size=len(rows))
        return fit(np.union1d(pilot.fitted, np.argsort(-odds)[:_NEAREST_RUNS]))

    def stream(self, *stage: str | int) -> np.random.Generator:
        return stream(self.runs.problem.settings.seed, "event", self.column, len(self.outputs), *stage)

    @property
    def outputs(self) -> Floats:
        return self.runs.usable[1][:, self.column]

    # The level.

    @cached_property
    def level(self) -> float:
        if not self.event.quantile:
            return self.event.value
        if np.isfinite(self.at_draws).all():
            return self._quantile(self._sample(0), self.event.sign * self.at_draws) * self.event.sign
        sample = self._sample(_QUANTILE_ROWS)
        heights = self.process(sample.rows)
        if self.noisy:
            sd = np.sqrt(self.process.blocks[0].best.noise_at(heights))
            heights = heights + sd * self.stream("quantile").standard_normal(heights.shape)
        known = self.heights(self.at_draws)
        # To the digits that are printed, so that the event that is named is the one that is analysed.
        level = self.heights.output(self._quantile(sample, np.where(np.isnan(known), heights[:, 0], known)))
        return round(level, 3 - int(np.floor(np.log10(min(abs(level), self.outputs.std()) or 1))))

    def _quantile(self, sample: Sample, heights: Floats) -> float:
        return float(np.quantile(heights, 1 - self.event.chance, weights=sample.weights, method="inverted_cdf"))

    def happens(self, outputs: Floats) -> Bools:
        return self.event.sign * outputs > self.event.sign * self.level

    @cached_property
    def cut(self) -> np.float32:
        """The height above which the event happens. Between two counts, it lies midway."""
        heights, inside = self.heights(self.outputs), self.happens(self.outputs)
        cut = np.float32(self.heights(np.array(self.level)))
        if inside.all() or not inside.any():
            return cut
        ends = heights[~inside].max(), heights[inside].min()
        if all((heights == end).sum() > 1 for end in ends):
            return np.float32(np.mean(ends))
        return min(cut, np.nextafter(np.float32(ends[1]), np.float32(-np.inf)))

    @cached_property
    def at_draws(self) -> Floats:
        """The output at each draw, or NaN where it has not been run; one NaN for a stated distribution."""
        if (fitted := self.runs.problem.fitted) is None:
            return np.full(1, np.nan)
        known = dict(zip(map(bytes, self.runs.usable[0]), self.outputs, strict=True))
        return np.array([known.get(bytes(row), np.nan) for row in np.ascontiguousarray(fitted.data.rows)])

    # Rows to average over.

    @cached_property
    def rarer(self) -> int:
        """1 if the event is rarer than not, and otherwise -1. The two have the same indices."""
        if self.event.quantile:
            return 1 if self.event.chance <= 0.5 else -1
        return 1 if (self.process(population(self.runs.problem)) > self.cut).mean() <= 0.5 else -1

    @cached_property
    def _proposal(self) -> Proposal:
        rng = self.stream("proposal")

        def margins(sample: Sample) -> Floats:
            mean, below, above = self._limits(self.process.predictive(sample.rows, _SCORES))
            scores = rng.standard_normal(len(sample))
            heights = mean + scores * np.where(scores < 0, below, above)
            return self.rarer * (heights - (self._quantile(sample, heights) if self.event.quantile else self.cut))

        return Proposal.wide(self.runs.problem.joint.sampler).towards(margins, rng)

    def _sample(self, count: int) -> Sample:
        fitted = self.runs.problem.fitted
        return self._proposal.sample(count, self.stream("rows", count)) if fitted is None else fitted.data

    def pool(self, share: float = 1.0) -> Sample:
        """The draws, or weighted rows of a stated distribution of which many lie in the rarer outcome."""
        return self._sample(int(share * _POOL_ROWS))

    # The emulator's error.

    @staticmethod
    def _limits(predictive: Floats) -> Floats:
        """The median, and the SD below and above it, from the members' values at the `_SCORES`."""
        low, middle, high = predictive.reshape(len(predictive), -1, len(_SCORES)).T
        centre, limits = middle.mean(axis=0), np.sort([low, high], axis=0)
        return np.array([centre, *(np.sqrt(np.square(own - centre).mean(axis=0)) / _SCORES[-1] for own in limits)])

    @cached_property
    def held_out(self) -> Floats:
        """Each run's height, as the others predict it."""
        predicted = self.process(self.runs.usable[0])[:, 0].astype(float)
        predicted[self.fitted] = self.process.left_out(np.zeros(1)).mean(axis=1)[:, 0]
        return predicted

    @cached_property
    def _near(self) -> Ints:
        """The runs that are predicted to lie nearest the level."""
        return np.argsort(np.abs(self.held_out - self.cut))[
            : int(np.clip(_NEAR_SHARE * len(self.outputs), *_NEAR_RUNS))
        ]

    @cached_property
    def inflation(self) -> float:
        """How many times larger the errors near the level are than the emulator expects."""
        near = self._near
        limits = self._limits(self.process.predictive(self.runs.usable[0][near], _SCORES))
        seen = np.isin(near, self.fitted)
        limits[:, seen] = self._limits(self.process.left_out(_SCORES))[:, np.searchsorted(self.fitted, near[seen])]
        errors = self.heights(self.outputs[near]) - self.held_out[near]
        sd = np.where(errors < 0, limits[1], limits[2]).clip(np.finfo(np.float32).eps)
        ratios = np.square(errors).sum() / np.square(sd).sum(), np.square(errors / sd).clip(max=_WILDEST**2).mean()
        return float(np.sqrt(max(*ratios, np.clip(_FEW_NEAR / len(near), _LEAST_INFLATION**2, 1))))

    @property
    def _model_error(self) -> float:
        """The jackknife's standard error near the level, of a model that rests on a sample of individuals."""
        own = [name.rpartition(REPLICATE)[0] == self.event.output for name in self.runs.log.output_names]
        without = self.heights(self.runs.usable[1][self._near][:, own])
        return float(np.sqrt((sum(own) - 1) * without.var(axis=1).mean())) if any(own) else 0.0

    def log_doubt(self, rows: Floats) -> Floats:
        """Of the chance that a run at each row would fall on the other side of the level than is predicted."""
        mean, below, above = self._limits(self.process.predictive(rows, _SCORES))
        sd = self.inflation * np.where(mean > self.cut, below, above)
        return log_ndtr(-(np.abs(mean - self.cut) + 1e-9) / (sd + 1e-12))

    @property
    def stochastic(self) -> bool:
        return bool(self.runs.noisy[self.column])

    @property
    def coarse(self) -> bool:
        """Whether the output shows little of how near the level a run came."""
        return _is_coarse(self.outputs)

    @cached_property
    def noisy(self) -> bool:
        """Whether the emulator can only give a chance. Where no row was run twice, it alone says so."""
        if self.stochastic or self.coarse:
            return True
        if not np.isnan(self.runs.noise[self.column]):
            return False
        heights = self.process(population(self.runs.problem))
        return bool(self.process.blocks[0].best.noise_at(heights).mean() > _CLEAR_NOISE * heights.var())

    @cached_property
    def roughness(self) -> float:
        """The share of the emulator's noise that may be a function too fine for it, as neighbouring runs tell."""
        if self.stochastic or self.runs.problem.has_model or not self.noisy:
            return float(not self.stochastic)
        errors = (self.heights(self.outputs) - self.held_out)[:, None]
        residuals = Sample.independent(self.runs.usable[0], _SEGMENTS).with_values(errors / errors.std())
        noise = from_neighbours(residuals, residuals.means(np.square(residuals.values)))
        certain = intervals.mean(noise.variance, residuals.clusters).interval().low - noise.slack
        return float(1 - np.sqrt(certain.clip(0, 1))[0])  # the indicator's unexplained share goes as the noise's SD

    # The chances.

    @cached_property
    def best(self) -> Chances:
        """By the emulator's mean."""
        curve = self._curves(1)
        return Chances(lambda rows: curve(self.process(rows)), self.process.work)

    @cached_property
    def drawn(self) -> Chances:
        """By the mean, and then by functions that the runs leave possible."""
        rng = self.stream("posterior")
        draws = self.process.draws(_PAIRS, rng)
        curves, waves = self._curves(1 + draws.count), rng.standard_normal((self.runs.usable[0].shape[1], draws.count))
        rough, offsets = rng.standard_normal(2**12, np.float32), self._model_error * rng.standard_normal(draws.count)
        waves *= 1e9 / population(self.runs.problem).std(axis=0).clip(1e-150)[:, None]

        def chances(rows: Floats) -> Floats:
            mean, values = self.process(rows), draws(rows)
            errors = values[..., 0] - mean
            if not self.noisy:  # what the emulator calls noise is then a very rough function of the inputs
                errors += np.sqrt(draws.noise(values)[..., 0]) * rough[((rows @ waves) % len(rough)).astype(int) - 1]
            return curves(np.concatenate([mean, mean + self.inflation * errors + offsets.astype(np.float32)], axis=-1))

        return Chances(chances, self.process.work + draws.work)

    def _curves(self, count: int) -> Callable[[Floats], Floats]:
        """From heights to chances: a step or, with noise, how often the runs passed the level at each predicted height.

        That is the curve of normal noise, bent to fit the runs. All curves but the first are of a Bayesian bootstrap.
        """
        if not self.noisy:
            return lambda heights: ((heights > self.cut) == (self.rarer > 0)).astype(np.float32)
        errors, rng = (self.heights(self.outputs) - self.held_out)[self._near], self.stream("curves")
        unit = self.rarer * max(float(np.sqrt(np.square(errors).mean())), 1e-7)
        scores, seen = (self.held_out - self.cut) / unit, self.happens(self.outputs) == (self.rarer > 0)
        curves = [_bent(scores, seen, rng.exponential(size=len(seen)) ** min(k, 1)) for k in range(count)]
        return lambda heights: np.stack(
            [np.interp((heights[..., k] - self.cut) / unit, _GRID, own) for k, own in enumerate(curves)],
            axis=-1,
            dtype=np.float32,
        )


def _is_coarse(outputs: Floats) -> bool:
    return len(np.unique(outputs)) <= min(_FEW_VALUES, len(outputs) / _RUNS_PER_VALUE)


def _knee(outputs: Floats, event: Event) -> float:
    """The level, if the output spans so many orders of magnitude beyond it that its largest values would hide it."""
    level = float(np.quantile(outputs, event.value)) if event.quantile else event.value
    usual = max(abs(level), float(np.quantile(np.abs(outputs[:_WIDE_RUNS]), 0.75)))
    one_sign = (outputs * np.sign(level) >= 0).all()
    return abs(level) if one_sign and np.abs(outputs[:_WIDE_RUNS]).max() > _FAR_BEYOND * usual else 0.0


def _bent(scores: Floats, seen: Bools, weights: Floats) -> Floats:
    """The chances on the `_GRID`: a logistic regression on hinges, whose prior mean is the normal distribution."""
    cells = np.interp(scores, _GRID, np.arange(len(_GRID))).round().astype(int)
    tried, passed = (np.bincount(cells, own, len(_GRID)) for own in (weights, weights * seen))
    normal = log_ndtr(_GRID) - log_ndtr(-_GRID)
    basis = _BEND * np.column_stack([np.ones(len(_GRID)), _GRID, np.minimum(_GRID[:, None] - _HINGES, 0)])

    def misfit(bends: Floats) -> tuple[float, Floats]:
        odds = normal + basis @ bends
        value = tried @ np.logaddexp(0, odds) - passed @ odds + bends @ bends / 2
        return value, (tried * expit(odds) - passed) @ basis + bends

    return expit(normal + basis @ minimize(misfit, np.zeros(basis.shape[1]), jac=True, method="L-BFGS-B").x)
