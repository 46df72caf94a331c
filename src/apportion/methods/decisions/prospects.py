"""What each option would gain over the leading one, across the inputs' distribution.

A surrogate gives the gains on a large sample, and the real runs add what it misses, so its errors cost precision and
bring no bias. Each run is compared with a surrogate that never saw it (Chernozhukov and others 2018).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr

from apportion.arrays import Floats, Ints, effective_rows
from apportion.draws.sample import Sample, rank_correlations
from apportion.joints import Fitted, Joint
from apportion.joints.learned.independence import blocks_of
from apportion.joints.learned.mixtures import gaussian_copula
from apportion.joints.quasi_random import QuasiNormal, points
from apportion.joints.sampler import Sampler
from apportion.joints.scales import has_atoms
from apportion.joints.stated.families import Empirical
from apportion.methods.decisions.options import Options
from apportion.results.untrusted import ROUNDING
from apportion.surrogates.chaos_fitting import fit_chaos
from apportion.surrogates.gaussian_process import fit_gaussian_process
from apportion.surrogates.regression import fit_regression
from apportion.surrogates.surrogate import Confined, Fitter, Surrogate, choose_surrogate

_FOLDS = 4
_CHOOSING = 8  # one training run in so many is set aside to choose between surrogates
_POLYNOMIAL_ROWS, _MOST_TERMS, _MOST_TRAINING = 2_048, 200, 8_192
_MOST_PROCESS_RUNS = 400  # with more, a Gaussian process is slow to predict, and the others catch up
_FAIR_ERROR = 0.1  # a surrogate that errs by this many standard deviations may reach one range beyond its runs
_MOST_REACH = 100
_MOST_PAIRS = 2  # of mirrored redraws
_COPULA_ROWS = 5_000
_CHUNK = 512  # rows, each of which has a net benefit for every option at every price


@dataclass(frozen=True, eq=False)
class Gains:
    """The differences from the leading option, standardised: they are what a surrogate or a regression learns.

    Attributes:
        reading: (outputs, gains), before standardising.
        parts: (options, parts, gains + 1), which takes standardised gains, and a last 1, to each option's parts less
            the leader's.
    """

    leader: int
    reading: Floats
    centre: Floats
    spread: Floats
    parts: Floats

    @classmethod
    def of(cls, options: Options, runs: Sample) -> "Gains":
        outputs, parts, count = options.reading.shape
        leader = int(np.argmax(np.average(runs.values, axis=0, weights=runs.weights) @ options.reading[:, 0]))
        reading = (options.reading - options.reading[..., leader, None]).reshape(outputs, -1)
        values = runs.values @ reading
        noise = ROUNDING * np.abs(runs.values).max(axis=0) @ np.abs(reading)
        centre, varies = np.average(values, axis=0, weights=runs.weights), np.ptp(values, axis=0) > noise
        centre, spread = np.where(varies | (np.abs(centre) > noise), centre, 0), values[:, varies].std(axis=0)
        unit = np.eye(parts * count).reshape(parts, count, -1).swapaxes(0, 1)
        unit = np.concatenate([unit[..., varies] * spread, unit @ centre[:, None]], axis=2)
        return cls(leader, reading[:, varies], centre[varies], spread, unit)

    def __call__(self, runs: Sample) -> Sample:
        return runs.with_values((runs.values @ self.reading - self.centre) / self.spread)


@dataclass(frozen=True, eq=False)
class Emulator:
    """A surrogate for each fold of the segments, fitted to the runs outside it."""

    folds: tuple[Surrogate, ...]
    trust: Floats | float  # shrinks each gain's predictions, so that a poor surrogate does no worse than none
    imputer: Callable[[], Sampler]  # called only if a set needs it

    @classmethod
    def of(cls, joint: Joint, runs: Sample, rows: Sample, tolerance: float, rng: np.random.Generator) -> "Emulator":
        """`rows` show the inputs' distribution. Surrogates are tried until one leaves `tolerance` of the variance."""
        shown = rows.only(np.sort(rng.permutation(len(rows))[:_COPULA_ROWS]))
        known = joint.known_marginals()
        marginals = [
            known.get(name) or Empirical(column, interpolate=not has_atoms(column))
            for name, column in zip(joint.names, shown.rows.T, strict=True)
        ]
        fitters: list[Fitter] = [
            partial(fit_chaos, marginals=marginals, most=_MOST_TERMS, rows=_POLYNOMIAL_ROWS),
            partial(fit_regression, variation=np.zeros(runs.values.shape[1]), tolerance=tolerance),
        ]
        if len(runs) <= _MOST_PROCESS_RUNS:
            labelled = joint.categorical_columns
            centred = np.full(runs.values.shape[1], np.inf)  # a gain has no natural zero to take logarithms from
            fitters.insert(1, partial(fit_gaussian_process, variation=centred, categorical=labelled))
        folds = []
        for fold in range(_FOLDS):
            others = rng.permutation(np.flatnonzero(runs.segments % _FOLDS != fold))[:_MOST_TRAINING]
            choosing, training = map(runs.only, np.split(others, [len(others) // _CHOOSING]))
            chosen = choose_surrogate(fitters, training, choosing, tolerance, rng)
            values = runs.values[others]
            reach = np.ptp(values, axis=0) * (_FAIR_ERROR / np.sqrt(chosen.errors + 1e-30)).clip(max=_MOST_REACH)
            folds.append(Confined(chosen, values.min(axis=0) - reach, values.max(axis=0) + reach))
        exact = not isinstance(joint, Fitted) and not getattr(joint, "obstacle", "")
        whole = cls(tuple(folds), 1.0, lambda: joint.sampler if exact else next(gaussian_copula(shown, rng)).whole)
        predicted = whole(runs.rows, runs.segments)
        slopes = (predicted * runs.values).sum(axis=0) / np.square(predicted).sum(axis=0).clip(np.finfo(float).tiny)
        return replace(whole, trust=slopes.clip(0, 1))

    def __call__(self, rows: Floats, segments: Ints) -> Floats:
        return self._by_fold(lambda surrogate, own: surrogate(own), rows, segments)

    @cached_property
    def _sampler(self) -> Sampler:
        return self.imputer()

    def given(self, kept: Ints, rows: Floats, segments: Ints, rng: np.random.Generator) -> Floats:
        """A first guess at the gains given the inputs `kept`: their mean over a few redraws of the others.

        Every row has the same noise, so the guess is a function of those inputs alone. A regression corrects it, so
        the redraws need only be roughly right, and the fewer the inputs, the fewer need be made.
        """
        if len(kept) == rows.shape[1]:
            return self(rows, segments)
        sampler, order = self._sampler, np.append(kept, np.setdiff1d(np.arange(rows.shape[1]), kept))
        signs = rng.choice([-1.0, 1.0], (min((len(kept) - 1) // 2, _MOST_PAIRS), sampler.noise_size))
        signs = np.vstack([signs, -signs]) if len(signs) else np.zeros((1, sampler.noise_size))

        def guess(surrogate: Surrogate, own: Floats) -> Floats:
            anchors = np.tile(sampler.centre, (len(own), 1))
            anchors[:, kept] = own[:, kept]
            noise = np.broadcast_to(signs, (1, len(own), *signs.shape))
            moved = sampler.redraw(anchors[None], order[None], np.array([[len(kept)]]), noise)
            return surrogate(moved[0, :, :, 0]).mean(axis=1)

        return self._by_fold(guess, rows, segments)

    def _by_fold(self, predict: Callable[[Surrogate, Floats], Floats], rows: Floats, segments: Ints) -> Floats:
        result = np.empty((len(rows), len(self.folds[0].errors)))
        for segment in np.unique(segments):
            own = segments == segment
            result[own] = predict(self.folds[segment % _FOLDS], rows[own])
        return result * self.trust


@dataclass(frozen=True, eq=False)
class Prospects:
    """Rows that stand for the inputs' distribution, and then any runs that correct them.

    The mean of any function f of the gains is the sum of `weights` times f(`values`), less the same sum over the runs
    of f(`predicted`). The weights of the first `size` rows sum to 1, and so do those of the runs.

    Attributes:
        values: (rows, gains).
        predicted: (runs, gains).
        effective: how many independent rows the first rows, and the runs, are worth.
    """

    rows: Floats
    weights: Floats
    segments: Ints
    clusters: Ints
    values: Floats
    predicted: Floats
    effective: tuple[float, float]

    @classmethod
    def of(cls, runs: Sample) -> "Prospects":
        """The runs alone."""
        weights = runs.weights / runs.weights.sum()
        return cls(
            runs.rows, weights, runs.segments, runs.clusters, runs.values, runs.values[:0], (_worth(runs), np.inf)
        )

    @classmethod
    def emulated(cls, base: Sample, runs: Sample, emulator: Emulator) -> "Prospects":
        """`base` and `runs` have the same segments, so that a surrogate and its corrections are deleted together."""
        return cls(
            np.vstack([base.rows, runs.rows]),
            np.concatenate([own.weights / own.weights.sum() for own in (base, runs)]),
            np.concatenate([base.segments, runs.segments]),
            base.clusters,
            np.vstack([emulator(base.rows, base.segments), runs.values]),
            emulator(runs.rows, runs.segments),
            (_worth(base), _worth(runs)),
        )

    @property
    def size(self) -> int:
        return len(self.rows) - len(self.predicted)

    @cached_property
    def residuals(self) -> Floats:
        return self.values[self.size :] - self.predicted

    @property
    def missed(self) -> float:
        """The standard error that the runs leave in a gain's mean, in its standard deviations."""
        return float(np.sqrt(np.square(self.residuals).sum(axis=0).max(initial=0)) / max(len(self.residuals), 1))

    @cached_property
    def sums(self) -> Floats:
        """(gains + 1, rows): each row's part in the mean of the gains and, last, in the total weight."""
        gains = np.vstack([self.values[: self.size], self.residuals])
        return np.vstack([gains.T, np.arange(len(gains)) < self.size]) * self.weights

    @cached_property
    def members(self) -> list[Ints]:
        return [np.flatnonzero(self.segments == segment) for segment in range(len(self.clusters))]

    def totals(self, function: Callable[[Floats], Floats]) -> Floats:
        """Each segment's part in the mean of `function`, which takes (gains + 1, rows) and gives (..., rows)."""

        def summed(values: Floats, rows: Ints) -> Floats:
            return function(np.vstack([values.T, np.ones(len(rows))])) @ self.weights[rows]

        def part(rows: Ints) -> Floats:
            runs = rows[rows >= self.size]
            return summed(self.values[rows], rows) - summed(self.predicted[runs - self.size], runs)

        return np.array([sum(map(part, np.array_split(own, len(own) // _CHUNK + 1))) for own in self.members])

    def repeated(self, count: int) -> "Prospects":
        """With the first rows repeated or cut to at most `count`, and the runs repeated alike."""
        repeats = max(1, count // self.size)
        most = count // len(self.members) if count < self.size else None  # the start of a quasi-random block is even
        first = np.tile(np.concatenate([own[own < self.size][:most] for own in self.members]), repeats)
        runs = np.tile(np.arange(self.size, len(self.rows)), repeats)
        weights = np.concatenate([self.weights[own] / self.weights[own].sum() for own in (first, runs)])
        kept = np.append(first, runs)
        return replace(
            self,
            rows=self.rows[kept],
            weights=weights,
            segments=self.segments[kept],
            values=self.values[kept],
            predicted=self.predicted[runs - self.size],
            effective=(min(self.effective[0], count), self.effective[1]),
        )


def _worth(sample: Sample) -> float:
    return min(sample.effective, effective_rows(sample.weights))


def generated(sampler: Sampler, runs: Sample, each: int, rng: np.random.Generator) -> Sample:
    """`each` quasi-random rows for every segment of the `runs`, whose values are gains.

    Each segment has its own random shift: blocks of one sequence can share an error, which their spread would not show.
    A Sobol' sequence is most even in its first coordinates, so those go to the inputs that move the gains most.
    """
    rows, values = (own - np.median(own, axis=0) for own in (runs.rows, runs.values))
    trends = [rank_correlations(fold(rows), fold(values), runs.weights) for fold in (np.positive, np.abs)]
    strengths = np.pad(np.nansum(np.square(trends), axis=(0, 2)), (0, sampler.noise_size - sampler.size))
    noise = QuasiNormal(sampler.noise_size, len(runs.clusters), rng).take(each)
    places = np.argsort(np.argsort(-strengths))
    return Sample.independent(np.concatenate([sampler.generate(own[:, places]) for own in noise]), len(noise))


def recombined(draws: Sample, each: int, rng: np.random.Generator) -> Sample | None:
    """`each` rows for a segment, which pair its independent blocks of inputs anew; None if all are one block.

    The pairings are quasi-random, with each block's draws in the order of their linear effect on the first value.
    """
    if len(blocks := blocks_of(draws)) == 1:
        return None
    centred = draws.rows - draws.rows.mean(axis=0)
    centred /= np.abs(centred).max(axis=0).clip(np.finfo(float).tiny)
    effects = centred * np.linalg.lstsq(centred.T @ centred, centred.T @ draws.values[:, 0])[0]
    places = ndtr(points(each * len(draws.clusters), len(blocks), rng)).reshape(-1, each, len(blocks))
    rows = np.empty((len(places), each, draws.rows.shape[1]))
    for k, block in enumerate(blocks):
        ranked, values = np.argsort(effects[:, block].sum(axis=1)), draws.rows[:, block]
        for segment in range(len(places)):
            own = ranked[draws.segments[ranked] == segment]
            ends = np.cumsum(draws.weights[own])
            rows[segment][:, block] = values[own[np.searchsorted(ends[:-1], places[segment, :, k] * ends[-1])]]
    return replace(Sample.independent(np.concatenate(rows), len(rows)), clusters=draws.clusters)
