"""Putting the terms together into indices with intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from apportion import intervals
from apportion.arrays import Bools, Floats, Ints
from apportion.methods.variance.conditional_variance import Pool
from apportion.methods.variance.control_variate import SurrogateTerms
from apportion.methods.variance.designs import Design, RosenblattDesign
from apportion.methods.variance.planning import redraw_sums
from apportion.methods.variance.runs import RunLog
from apportion.methods.variance.sampler_check import SamplerChoice, fails
from apportion.methods.variance.surrogate_error import SurrogateError
from apportion.randomness import stream

MOST_UNRESOLVED = 0.3
_RESOLUTION = 1e-6  # of the single-precision arithmetic
_EXACT = 1e-10  # a surrogate that misses less is only rounding


class Estimate(NamedTuple):
    """The last axis holds the live outputs, and then their variance-weighted summary."""

    value: Floats
    low: Floats
    high: Floats


class _Found(NamedTuple):
    design: Design
    estimate: Estimate
    sums: Floats


@dataclass(frozen=True, eq=False)
class Estimation:
    log: RunLog
    assessment: SurrogateError
    choice: SamplerChoice

    @cached_property
    def unresolved(self) -> Bools:
        """The outputs of which the surrogate misses so much, with no runs to share it out, that no ranking holds."""
        probed = bool(self.log.redraw_runs) or self.log.double_loop_sums is not None
        misfit = self.assessment.lack_of_fit.mean(axis=0) / self.assessment.variance.mean(axis=0)
        return (misfit > MOST_UNRESOLVED) & (not probed)

    @cached_property
    def trusted(self) -> Bools:
        return ~(self.assessment.heavy | self.choice.rejected | self.unresolved)

    @cached_property
    def _found(self) -> list[_Found]:
        return list(self._estimates())

    @cached_property
    def indices(self) -> dict[str, Estimate]:
        """Each measure, by player and output."""
        found = {}
        for design, estimate, _ in self._found:
            for measure, *parts in zip(design.measures, *estimate, strict=True):
                found[measure] = _tidy(measure, Estimate(*parts))
        return self._reconciled(found) if "total_full" in found else found

    def convergence(self, outputs: Ints) -> tuple[str, dict[float, Estimate]]:
        """The leading measure as it is from a growing share of the rows, with the surrogate and sampler held fixed."""
        design, _, sums = self._found[0]
        measure, sums = design.measures[0], sums[:, :, 0][..., outputs]
        final = Estimate(*(part[:, outputs] for part in self.indices[measure]))
        counts = np.unique(np.linspace(4, len(sums), 6).astype(int)).tolist()
        ratios = [intervals.ratio(sums[:count], np.arange(count)) for count in counts]
        path = {}
        for count, ratio in zip(counts, ratios, strict=True):
            shift = ratio.estimate - ratios[-1].estimate
            wider = np.maximum(ratio.half_width() - ratios[-1].half_width(), 0)
            path[count / len(sums)] = _tidy(
                "", Estimate(*(np.stack(final) + shift + np.stack([0 * wider, -wider, wider])))
            )
        return measure, path

    def _reconciled(self, found: dict[str, Estimate]) -> dict[str, Estimate]:
        """A first-order index cannot exceed its total, and the two that need no Rosenblatt map are the surer."""
        unmapped = fails(self.choice.map_bias) & ~self.choice.rejected
        blank = np.where(np.append(unmapped, unmapped.any()), np.nan, 0)
        for measure, partner, bound in (
            ("total_full", "first_full", np.maximum),
            ("first_independent", "total_independent", np.minimum),
        ):
            found[measure] = Estimate(*(bound(found[measure], found.get(partner, found[measure])) + blank))
        return found

    def unexplained(self) -> Estimate:
        """The share of a stochastic model's variance that remains when every input is known."""
        noise, variance = self.assessment.noise, self.assessment.variance
        share = _around(intervals.ratio(self._summed(np.stack([noise.variance, variance], axis=1)), self._clusters))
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
            estimate = _around(intervals.ratio(self._summed(sums), self._clusters))
            yield _Found(design, self._allowing(design, estimate, 0.0), sums)
            return
        terms = SurrogateTerms(self.assessment.fit.surrogate, choice.whole, choice.folds, problem.precision)
        for design in problem.designs:
            rng = stream(problem.settings.seed, "sweeps", design.measures[0])
            anchors = problem.source.anchors(choice.whole, rng)
            refit: Floats = np.zeros((len(design.measures), len(design.players), len(self.trusted)))
            if isinstance(design, RosenblattDesign) and isinstance(anchors, Pool):
                refit = terms.refit_variance(design, anchors, rng)
            if choice.importance is not None and not isinstance(design, RosenblattDesign):
                assert isinstance(anchors, Pool)
                main = terms.corrected(design, anchors, choice.importance, rng)
            else:
                main = terms.main(design, anchors, refit + np.square(self.assessment.lack_of_fit_bound / 4), rng)
            exact = self.assessment.residual_variance.max() < _EXACT
            base = main.sums + (0 if exact else terms.cross(design, self.assessment.residuals, rng))
            share = intervals.ratio(main.sums, self._clusters).estimate.clip(0, 1)
            unseen = 3 * np.nan_to_num(share * (1 - share)) * self.assessment.tail_allowance
            estimate = self._with_residual(design, base, self._summed(refit + unseen))
            yield _Found(design, self._allowing(design, estimate, self._summed(main.optimism)), base)

    def _with_residual(self, design: Design, base: Floats, refit: Floats) -> Estimate:
        """Add the residual's own costs: as probed or, where that is narrower, as anything from none to all of it."""
        misfit, total = (
            self.assessment.lack_of_fit[:, None, None],
            base[:, 1] + self.assessment.residual_variance[:, None, None],
        )
        low, high = (
            _around(intervals.ratio(self._summed(np.stack([base[:, 0] + part, total], axis=1)), self._clusters), refit)
            for part in (0, misfit)
        )
        slack = self._summed(self.assessment.noise.slack)
        # Without probes, the best guess is that the residual is shared out as the rest is.
        explained = self._summed(base).sum(axis=0)
        share = (explained[0] / np.maximum(explained[1], 1e-9)).clip(0, 1)
        bounded = Estimate(
            low.value + share * (high.value - low.value), low.low, np.maximum(low.high, high.high + slack)
        )
        probes = [probe for probe in self.log.redraw_runs if probe.design == design.measures[0]]
        if not probes:
            return bounded
        fit, problem = self.assessment.fit, self.assessment.problem
        all_sums = [redraw_sums(p, design, fit.residuals(p.rows, p.outputs), problem) for p in probes]
        # `weights` divides by the design's own number of orders, which a probe of walks does not share.
        scales = [design.orders / probe.rows.shape[1] for probe in probes]
        sizes = [probe.rows.size for probe in probes]
        residual = np.average([t * s for t, s in zip(all_sums, scales, strict=True)], axis=0, weights=sizes)
        probed = _around(intervals.ratio(self._summed(self._denoised(design, base + residual)), self._clusters), refit)
        stood_in = np.average([np.isnan(probe.outputs).any(axis=-1).mean() for probe in probes], weights=sizes)
        doubt = 2 * stood_in * self._summed(self.assessment.lack_of_fit_bound)
        probed = Estimate(probed.value, probed.low - doubt, probed.high + doubt + slack)
        narrower = probed.high - probed.low < bounded.high - bounded.low
        value = probed.value if design.measures == ("shapley",) and narrower.mean() > 0.5 else None
        merged = Estimate(*(np.where(narrower, a, b) for a, b in zip(probed, bounded, strict=True)))
        return merged if value is None else merged._replace(value=value)

    def _denoised(self, design: Design, sums: Floats) -> Floats:
        """A stochastic model's noise is in every cost, and belongs to no input."""
        credits = {"shapley": 1 / len(design.players), "total_independent": 1, "total_full": 1}
        result = sums.copy()
        for place, measure in enumerate(design.measures):
            result[:, 0, place] -= credits.get(measure, 0) * self.assessment.noise.variance[:, None]
        return result

    def _allowing(self, design: Design, estimate: Estimate, optimism: Floats | float) -> Estimate:
        """Correct for the sampler's measured bias, and widen for the part of it that the check may not see."""
        bias = self.choice.map_bias if isinstance(design, RosenblattDesign) else self.choice.bias
        keeping, freeing, typical, _, spread = map(self._summed, bias)
        shifts = {"first_full": keeping, "total_independent": -freeing}
        mapped = 2 * typical + spread / 2
        doubts = {"first_full": keeping, "total_independent": freeing, "shapley": typical}
        blank = np.zeros_like(keeping)
        shift = np.array([shifts.get(measure, blank) for measure in design.measures])
        doubt = np.array([doubts.get(measure, mapped) + blank for measure in design.measures]) + optimism / 2
        return Estimate(estimate.value + shift, estimate.low + shift - doubt, estimate.high + shift + doubt)


def _around(ratio: intervals.Ratio, extra_variance: Floats | float = 0.0) -> Estimate:
    half = ratio.half_width(extra_variance)
    return Estimate(ratio.estimate, ratio.estimate - half, ratio.estimate + half)


def _tidy(measure: str, estimate: Estimate) -> Estimate:
    """Keep every share within 0 and 1, the Shapley effects' sum as it was, and each estimate inside its interval."""
    value = estimate.value.clip(0, 1)
    if measure == "shapley":
        value *= estimate.value.sum(axis=0).clip(0, 1) / np.maximum(value.sum(axis=0), 1e-12)
    low, high = np.fmin(np.nan_to_num(estimate.low, nan=0), value), np.fmax(np.nan_to_num(estimate.high, nan=1), value)
    return Estimate(value, (low - _RESOLUTION).clip(0, 1), (high + _RESOLUTION).clip(0, 1))
