"""Putting the terms together into indices with intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from apportion import intervals
from apportion.arrays import Bools, Floats, Ints
from apportion.intervals import Interval
from apportion.methods.variance.conditional_variance import GivenAnchors
from apportion.methods.variance.control_variate import SurrogateTerms
from apportion.methods.variance.designs import Design, RosenblattDesign
from apportion.methods.variance.runs import RunLog
from apportion.methods.variance.sampler_choice import SamplerChoice, fails
from apportion.methods.variance.surrogate_error import SurrogateError
from apportion.randomness import stream

MOST_UNRESOLVED = 0.3
_RESOLUTION = 1e-6  # of the single-precision arithmetic
_EXACT = 1e-10  # a surrogate that misses less is only rounding


class _Found(NamedTuple):
    design: Design
    estimate: Interval
    sums: Floats


@dataclass(frozen=True, eq=False)
class Estimation:
    """The last axis of an interval holds the live outputs, and then their variance-weighted summary."""

    log: RunLog
    assessment: SurrogateError
    choice: SamplerChoice

    @cached_property
    def unresolved(self) -> Bools:
        """The outputs of which the surrogate misses so much, with no runs to share it out, that no ranking holds."""
        measured = bool(self.log.redraw_runs) or self.log.double_loop_sums is not None
        misfit = self.assessment.lack_of_fit.mean(axis=0) / self.assessment.variance.mean(axis=0)
        return (misfit > MOST_UNRESOLVED) & (not measured)

    @cached_property
    def trusted(self) -> Bools:
        return ~(self.assessment.heavy | self.choice.rejected | self.unresolved)

    @cached_property
    def _found(self) -> list[_Found]:
        return list(self._estimates())

    @cached_property
    def indices(self) -> dict[str, Interval]:
        """Each measure, by player and output."""
        found = {}
        for design, estimate, _ in self._found:
            for measure, *parts in zip(design.measures, *estimate, strict=True):
                found[measure] = _tidy(measure, Interval(*parts))
        return self._reconciled(found) if "total_full" in found else found

    def convergence(self, outputs: Ints) -> tuple[str, dict[float, Interval]]:
        """The leading measure as it is from a growing share of the rows, with the surrogate and sampler held fixed."""
        design, _, sums = self._found[0]
        measure, sums = design.measures[0], sums[:, :, 0][..., outputs]
        final = Interval(*(part[:, outputs] for part in self.indices[measure]))
        counts = np.unique(np.linspace(4, len(sums), 6).astype(int)).tolist()
        ratios = [intervals.ratio(sums[:count], np.arange(count)) for count in counts]
        path = {}
        for count, ratio in zip(counts, ratios, strict=True):
            shift = ratio.estimate - ratios[-1].estimate
            wider = np.maximum(ratio.half_width() - ratios[-1].half_width(), 0)
            path[count / len(sums)] = _tidy(
                "", Interval(*(np.stack(final) + shift + np.stack([0 * wider, -wider, wider])))
            )
        return measure, path

    def _reconciled(self, found: dict[str, Interval]) -> dict[str, Interval]:
        """A first-order index cannot exceed its total, and the two that need no Rosenblatt map are the surer."""
        unmapped = fails(self.choice.map_bias) & ~self.choice.rejected
        blank = np.where(np.append(unmapped, unmapped.any()), np.nan, 0)
        for measure, partner, bound in (
            ("total_full", "first_full", np.maximum),
            ("first_independent", "total_independent", np.minimum),
        ):
            found[measure] = Interval(*(bound(found[measure], found.get(partner, found[measure])) + blank))
        return found

    def unexplained(self) -> Interval:
        """The share of a stochastic model's variance that remains when every input is known."""
        noise, variance = self.assessment.noise, self.assessment.variance
        share = intervals.ratio(self._summed(np.stack([noise.variance, variance], axis=1)), self._clusters).interval()
        return _tidy("unexplained", share._replace(low=share.low - self._summed(noise.slack)))

    @property
    def _clusters(self) -> Ints:
        return self.assessment.problem.source.clusters

    def _summed(self, per_output: Floats) -> Floats:
        """With the variance-weighted summary of the trusted outputs appended."""
        spread = self.assessment.fit.spread * self.trusted
        weights = np.square(spread / spread.max()) if spread.any() else np.ones_like(spread)
        return np.concatenate([per_output, per_output @ (weights / weights.sum())[:, None]], axis=-1)

    def _estimates(self) -> Iterator[_Found]:
        problem, choice = self.assessment.problem, self.choice
        if problem.settings.estimator is not None:
            assert self.log.double_loop_sums is not None
            design = problem.settings.estimator.design(problem.players, 1)[0]
            sums = self._denoised(design, self.log.double_loop_sums / self.log.double_loop_units)
            estimate = intervals.ratio(self._summed(sums), self._clusters).interval()
            yield _Found(design, self._allowing(design, estimate, 0.0), sums)
            return
        terms = SurrogateTerms(self.assessment.fit.surrogate, choice.whole, choice.folds, problem.precision)
        for design in problem.designs:
            rng = stream(problem.settings.seed, "sweeps", design.measures[0])
            anchors = problem.source.anchors(choice.whole, rng)
            refit: Floats = np.zeros((len(design.measures), len(design.players), len(self.trusted)))
            if isinstance(design, RosenblattDesign) and isinstance(anchors, GivenAnchors):
                refit = terms.refit_variance(design, anchors, rng)
            if choice.importance is not None and not isinstance(design, RosenblattDesign):
                assert isinstance(anchors, GivenAnchors)
                main = terms.corrected(design, anchors, choice.importance, rng)
            else:
                main = terms.main(design, anchors, refit + np.square(self.assessment.lack_of_fit_bound / 4), rng)
            exact = self.assessment.residual_variance.max() < _EXACT
            base = main.sums + (0 if exact else terms.cross(design, GivenAnchors(self.assessment.residuals), rng))
            share = intervals.ratio(main.sums, self._clusters).estimate.clip(0, 1)
            unseen = 3 * np.nan_to_num(share * (1 - share)) * self.assessment.tail_allowance
            estimate = self._with_residual(design, base, self._summed(refit + unseen))
            yield _Found(design, self._allowing(design, estimate, self._summed(main.optimism)), base)

    def _with_residual(self, design: Design, base: Floats, refit: Floats) -> Interval:
        """Add the residual's own costs: as run or, where that is narrower, as anything from none to all of it."""
        misfit, total = (
            self.assessment.lack_of_fit[:, None, None],
            base[:, 1] + self.assessment.residual_variance[:, None, None],
        )
        low, high = (
            intervals.ratio(self._summed(np.stack([base[:, 0] + part, total], axis=1)), self._clusters).interval(refit)
            for part in (0, misfit)
        )
        slack = self._summed(self.assessment.noise.slack)
        # Without runs at redrawn rows, the best guess is that the residual is shared out as the rest is.
        explained = self._summed(base).sum(axis=0)
        share = (explained[0] / np.maximum(explained[1], 1e-9)).clip(0, 1)
        bounded = Interval(
            low.estimate + share * (high.estimate - low.estimate), low.low, np.maximum(low.high, high.high + slack)
        )
        rounds = [runs for runs in self.log.redraw_runs if runs.design == design.measures[0]]
        if not rounds:
            return bounded
        fit, problem = self.assessment.fit, self.assessment.problem
        all_sums = [p.sums(design, fit.residuals(p.rows, p.outputs), exact=not problem.learned) for p in rounds]
        # `weights` divides by the design's own number of orders, which a round of permutations does not share.
        scales = [design.orders / runs.rows.shape[1] for runs in rounds]
        sizes = [runs.rows.size for runs in rounds]
        residual = np.average([t * s for t, s in zip(all_sums, scales, strict=True)], axis=0, weights=sizes)
        measured = intervals.ratio(self._summed(self._denoised(design, base + residual)), self._clusters).interval(
            refit
        )
        stood_in = np.average([np.isnan(runs.outputs).any(axis=-1).mean() for runs in rounds], weights=sizes)
        doubt = 2 * stood_in * self._summed(self.assessment.lack_of_fit_bound)
        measured = Interval(measured.estimate, measured.low - doubt, measured.high + doubt + slack)
        narrower = measured.high - measured.low < bounded.high - bounded.low
        value = measured.estimate if design.measures == ("shapley",) and narrower.mean() > 0.5 else None
        merged = Interval(*(np.where(narrower, a, b) for a, b in zip(measured, bounded, strict=True)))
        return merged if value is None else merged._replace(estimate=value)

    def _denoised(self, design: Design, sums: Floats) -> Floats:
        """A stochastic model's noise is in every cost, and belongs to no input."""
        credits = {"shapley": 1 / len(design.players), "total_independent": 1, "total_full": 1}
        result = sums.copy()
        for place, measure in enumerate(design.measures):
            result[:, 0, place] -= credits.get(measure, 0) * self.assessment.noise.variance[:, None]
        return result

    def _allowing(self, design: Design, estimate: Interval, optimism: Floats | float) -> Interval:
        """Correct for the sampler's measured bias, and widen for the part of it that the check may not see."""
        bias = self.choice.map_bias if isinstance(design, RosenblattDesign) else self.choice.bias
        keeping, freeing, typical, _, spread = map(self._summed, bias)
        shifts = {"first_full": keeping, "total_independent": -freeing}
        mapped = 2 * typical + spread / 2
        doubts = {"first_full": keeping, "total_independent": freeing, "shapley": typical}
        blank = np.zeros_like(keeping)
        shift = np.array([shifts.get(measure, blank) for measure in design.measures])
        doubt = np.array([doubts.get(measure, mapped) + blank for measure in design.measures]) + optimism / 2
        return Interval(estimate.estimate + shift, estimate.low + shift - doubt, estimate.high + shift + doubt)


def _tidy(measure: str, estimate: Interval) -> Interval:
    """Keep every share within 0 and 1, the Shapley effects' sum as it was, and each estimate inside its interval."""
    value = estimate.estimate.clip(0, 1)
    if measure == "shapley":
        value *= estimate.estimate.sum(axis=0).clip(0, 1) / np.maximum(value.sum(axis=0), 1e-12)
    low, high = np.fmin(np.nan_to_num(estimate.low, nan=0), value), np.fmax(np.nan_to_num(estimate.high, nan=1), value)
    return Interval(value, (low - _RESOLUTION).clip(0, 1), (high + _RESOLUTION).clip(0, 1))
