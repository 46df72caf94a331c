"""Putting the terms together into indices, and widening their intervals for all that is in doubt."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from apportion import intervals
from apportion.arrays import Bools, Floats, Ints
from apportion.intervals import Interval
from apportion.methods.variance.conditional_variance import GivenAnchors
from apportion.methods.variance.control_variate import SurrogateTerms, Term
from apportion.methods.variance.designs import Design, RosenblattDesign
from apportion.methods.variance.exact_conditionals import SINGLE_MEASURES
from apportion.methods.variance.integration import shares_of
from apportion.methods.variance.main_effects import MainEffects, first_full, first_independent
from apportion.methods.variance.problem import Problem
from apportion.methods.variance.runs import RunLog
from apportion.methods.variance.sampler_choice import SamplerChoice, fails
from apportion.methods.variance.surrogate_error import SurrogateError
from apportion.randomness import stream
from apportion.results import untrusted
from apportion.surrogates.screening import inputs_read

_RESOLUTION = 1e-6  # of the single-precision arithmetic
_EXACT = 1e-10  # a surrogate that misses less is only rounding
_TAIL_FACTOR = 3  # the variance of a squared normal deviate's part in a share
_CHECK_NOISE = 0.004  # of the variance; the check finds about this much bias in a sampler that has none
_HIDDEN = 2  # a clear bias may be this many times larger again than the part that the check's regressions learn
_ROUGH_MAP = 0.01, 0.05  # against an exact map, an approximate one moved total_full by up to this, and this share of it
_CHANCE_STRETCH = 0.15  # the skew of a few dozen normal segments often lengthens one side by this share
_PARTIAL_SUMS = 6

# Takes an array with the outputs last, and gives it as it is, or with their variance-weighted mean in their place.
_Pooling = Callable[[Floats], Floats]


class Costs(NamedTuple):
    """One design's sums: of the surrogate and the cross term or, for a double loop, of the model itself.

    Attributes:
        residual: the sums of c_r, if runs at redrawn rows measured it.
        stood_in: the share of those rows that gave no output.
    """

    design: Design
    term: Term
    residual: Floats | None = None
    stood_in: float = 0.0


@dataclass(frozen=True, eq=False)
class Estimation:
    log: RunLog
    assessment: SurrogateError
    choice: SamplerChoice

    @cached_property
    def indices(self) -> dict[str, Interval]:
        """Each measure, by player and live output. `unexplained` is NaN for an output with no noise."""
        return self._intervals(lambda values: values, self.assessment.noise.found)

    @cached_property
    def overall(self) -> dict[str, Interval]:
        """The same for one output: the variance-weighted summary of those that have no estimate withheld."""
        choice, error = self.choice, self.assessment
        wide = [
            untrusted.uninformative(*own[1:]).any(axis=0)
            for name, own in self.indices.items()
            if name in self._problem.settings.measures
        ]
        trusted = ~(np.any(wide, axis=0) | error.heavy | error.unrelated | (choice.misplaced is not None))
        spread = error.fit.spread * trusted
        weights = np.square(spread / spread.max()) if spread.any() else np.ones_like(spread)
        return self._intervals(
            lambda values: values @ (weights / weights.sum())[:, None], np.array([(error.noise.found & trusted).any()])
        )

    @property
    def surrogate_text(self) -> str:
        return (
            "Conditional variances were computed on a surrogate and corrected with outputs that it had not seen, so "
            "that its error widens the intervals."
        )

    @property
    def central(self) -> "Estimation":
        """Itself, less any doubt that only `allowing` adds."""
        return self

    def allowing(self, find: Callable[["Estimation"], Floats], *, shares: bool = True) -> Floats:
        """What `find` gives, as (3, ..., live outputs), with any doubt that the residuals cannot show it."""
        return find(self)

    def regrouped(self, problem: Problem, choice: SamplerChoice) -> "Estimation":
        """The same runs and surrogate, for other players. Runs at redrawn rows served only the old ones."""
        log, assessment = replace(self.log, redraw_runs=[]), replace(self.assessment, problem=problem)
        return replace(self, log=log, assessment=assessment, choice=choice)

    def convergence(self, outputs: Ints) -> tuple[str, dict[float, Interval]]:
        """The leading measure as it is from a growing share of the rows, with the surrogate and sampler held fixed."""
        measure, sums = self._costs[0].design.measures[0], self._costs[0].term.sums[:, :, 0].copy()
        if measure in self._main_effects:
            sums[:, :, self._regressed(measure)] = self._main_effects[measure].sums
        final = np.stack(self.indices[measure])[..., outputs]
        counts = np.unique(np.linspace(4, len(sums), _PARTIAL_SUMS).astype(int)).tolist()
        ratios = [intervals.ratio(sums[:count][..., outputs], np.arange(count)) for count in counts]
        path = {}
        for count, ratio in zip(counts, ratios, strict=True):
            shift = ratio.estimate - ratios[-1].estimate
            wider = np.maximum(ratio.half_width() - ratios[-1].half_width(), 0)
            path[count / len(sums)] = tidy("", Interval(*(final + shift + np.stack([0 * wider, -wider, wider]))))
        return measure, path

    @property
    def _problem(self) -> Problem:
        return self.assessment.problem

    # The sums.

    @cached_property
    def _costs(self) -> list[Costs]:
        problem, log = self._problem, self.log
        if problem.settings.estimator is None:
            return [self._surrogate_costs(design) for design in problem.designs]
        assert log.double_loop_sums is not None
        design = problem.settings.estimator.design(problem.players, 1)[0]
        sums = self._denoised(design, log.double_loop_sums / log.double_loop_units)
        return [Costs(design, Term(sums, 0 * sums[0, 0], 0 * sums[0, 0]))]

    def term(self, design: Design, rng: np.random.Generator) -> Term:
        """The sums of any design's costs, but for the residual's own."""
        problem, error, choice = self._problem, self.assessment, self.choice
        wanted, exact, doubt = design.covers, ~design.covers, error.lack_of_fit_bound
        if design in problem.designs:
            wanted = np.array([self._wanted(measure) for measure in design.measures])
            exact = np.array([self._exact(measure) for measure in design.measures])
            doubt = doubt + self._sampler_doubt(design)[1:].sum(axis=0)
        variance = np.square(doubt / 4) + error.heavy  # an interval spans four standard errors
        terms = SurrogateTerms(
            design, wanted, error.fit.surrogate, choice.whole, choice.folds, problem.precision, variance
        )
        weighed = (wanted & ~exact).any() and not isinstance(design, RosenblattDesign)
        if choice.importance is not None and problem.fitted is not None and weighed:
            main = terms.corrected(GivenAnchors(problem.fitted.data), choice.importance, rng)
        else:
            main = terms.main(problem.source.anchors(choice.whole, rng), rng)
        for k in np.flatnonzero(exact.any(axis=1)):
            main.sums[:, :, k, exact[k]] = self._exact_sums[:, :, SINGLE_MEASURES.index(design.measures[k])]
            main.optimism[k, exact[k]] = main.refit_variance[k, exact[k]] = 0
        if error.residual_variance.max() > _EXACT:
            main = main._replace(sums=main.sums + terms.cross(GivenAnchors(error.residuals), rng))
        return main

    def _surrogate_costs(self, design: Design) -> Costs:
        problem, error = self._problem, self.assessment
        main = self.term(design, stream(problem.settings.seed, "sweeps", design.measures[0]))
        rounds = [runs for runs in self.log.redraw_runs if runs.design == design.measures[0]]
        if not rounds:
            return Costs(design, main)
        # `weights` divides by the design's own number of orders, which a round of permutations does not share.
        residuals = [
            runs.sums(design, error.fit.residuals(runs.rows, runs.outputs), exact=not problem.learned)
            * design.orders
            / runs.rows.shape[1]
            for runs in rounds
        ]
        sizes = [runs.rows.size for runs in rounds]
        failed = np.average([np.isnan(runs.outputs).any(axis=-1).mean() for runs in rounds], weights=sizes)
        return Costs(design, main, np.average(residuals, axis=0, weights=sizes), float(failed))

    def _wanted(self, measure: str) -> Bools:
        """The players whose `measure` needs redraws. Redrawing alone an input that the surrogate ignores costs 0."""
        needed = self.read if measure in ("total_independent", "first_independent") else np.ones_like(self.read)
        # Runs at redrawn rows can find a main effect that is too fine for any regression.
        return needed & (~self._regressed(measure) | bool(self.log.redraw_runs))

    @cached_property
    def read(self) -> Bools:
        """The players that the surrogate depends on."""
        error = self.assessment
        read = np.bincount(self._problem.players.owners, inputs_read(error.fit.surrogate, error.held_out.rows)) > 0
        return read if read.any() else ~read

    def _regressed(self, measure: str) -> Bools:
        """The players whose `measure` comes from a regression: the first-order indices of single inputs of draws."""
        problem = self._problem
        single = (np.bincount(problem.players.owners) == 1) & (problem.learned and problem.settings.estimator is None)
        return single & {"first_full": True, "first_independent": self.read & ~self._exact(measure)}.get(measure, False)

    def _exact(self, measure: str) -> Bools:
        """The players whose `measure` comes from quadrature of the log density: single inputs that are read."""
        exact, owners = self.choice.exact, self._problem.players.owners
        if exact is None or measure not in SINGLE_MEASURES:
            return np.zeros(len(self._problem.players), bool)
        return (np.bincount(owners) == 1) & (np.bincount(owners, exact.resolved) > 0) & self.read

    @cached_property
    def _exact_sums(self) -> Floats:
        assert self.choice.exact is not None
        problem, surrogate = self._problem, self.assessment.fit.surrogate
        inputs = np.flatnonzero(self._exact(SINGLE_MEASURES[0])[problem.players.owners])
        return self.choice.exact.sums(surrogate, inputs, stream(problem.settings.seed, "exact"))

    @cached_property
    def _main_effects(self) -> dict[str, MainEffects]:
        finders: dict[str, Callable[..., MainEffects]] = {
            "first_full": first_full,
            "first_independent": partial(first_independent, whole=self.choice.whole, folds=self.choice.folds),
        }
        owners = self._problem.players.owners
        return {
            measure: finders[measure](*self.assessment.corrected, columns)
            for design in self._problem.designs
            for measure in design.measures
            if len(columns := np.flatnonzero(self._regressed(measure)[owners]))
        }

    def _denoised(self, design: Design, sums: Floats) -> Floats:
        """A stochastic model's noise is in every cost, and belongs to no input."""
        credits = {"shapley": 1 / len(design.players), "total_independent": 1, "total_full": 1}
        result = sums.copy()
        for place, measure in enumerate(design.measures):
            result[:, 0, place] -= credits.get(measure, 0) * self.assessment.noise.variance[:, None]
        return result

    # The intervals.

    def _intervals(self, pooled: _Pooling, noisy: Bools) -> dict[str, Interval]:
        found = {}
        for costs in self._costs:
            own = np.stack(self._with_residual(costs, pooled))
            shift, below, above = map(pooled, self._sampler_doubt(costs.design))
            for k, measure in enumerate(costs.design.measures):
                doubt = pooled(costs.term.optimism[k]) / 2
                if measure in self._main_effects:
                    here = self._regressed(measure)
                    own[:, k, here] = self._regression(measure, Interval(*own[:, k, here]), pooled)
                if measure == "total_full" and not self.choice.whole.exact_map:
                    doubt = doubt + _ROUGH_MAP[0] + _ROUGH_MAP[1] * own[0, k].clip(0)
                moved = own[:, k] + shift[k] + np.stack([0 * doubt, -below[k] - doubt, above[k] + doubt])
                found[measure] = tidy(measure, Interval(*moved))
        # A first-order index cannot exceed its total, and the two that need no Rosenblatt map are the surer.
        for name, partner, bound in (
            ("total_full", "first_full", np.maximum),
            ("first_independent", "total_independent", np.minimum),
        ):
            if name in found and partner in found:
                found[name] = Interval(*bound(found[name], found[partner]))
        noise = self.assessment.noise
        share = self._ratio(pooled(np.stack([noise.variance, self.assessment.variance], axis=1)))
        share = tidy("unexplained", share._replace(low=share.low - pooled(noise.slack)))
        return found | {"unexplained": Interval(*np.where(noisy, share, np.nan))}

    def _ratio(self, sums: Floats, extra_variance: Floats | float = 0.0) -> Interval:
        """The jackknife interval, longer on the side that the segments are skewed to, with `extra_variance` added."""
        clusters = self._problem.source.clusters
        share, low, high = intervals.jackknife(
            lambda own: own[:, 0] / own[:, 1], intervals.cluster_sums(sums, clusters)
        )
        extra = intervals.Ratio(share, 0 * share, int(clusters.max())).half_width(extra_variance)
        sides = np.stack([share - low, high - share])
        below, above = np.hypot(np.maximum(sides - _CHANCE_STRETCH * sides.min(axis=0), sides.min(axis=0)), extra)
        return Interval(share, share - below, share + above)

    def _regression(self, measure: str, redrawn: Interval, pooled: _Pooling) -> Floats:
        """A first-order index by regression, unless runs at redrawn rows found clearly more."""
        sums, variance, finer, _ = self._main_effects[measure]
        tails = _heavy_tails(shares_of(*sums.mean(axis=0)), self._tails[self._regressed(measure)])
        found = self._ratio(pooled(sums), pooled(variance + tails))
        return np.where(redrawn.low > found.high, redrawn, found._replace(high=found.high + pooled(finer)))

    @cached_property
    def _tails(self) -> Floats:
        """By player and output, the variance that the tail of its main effect leaves in doubt, squared."""
        tails = np.zeros((len(self._problem.players), len(self.assessment.heavy)))
        if "first_full" in self._main_effects:
            tails[self._regressed("first_full")] = self._main_effects["first_full"].tail
        return tails

    def _with_residual(self, costs: Costs, pooled: _Pooling) -> Interval:
        """Add c_r: as it was measured or, where that is narrower, as anything from none of the lack of fit to all."""
        error, design, sums = self.assessment, costs.design, costs.term.sums
        if self._problem.settings.estimator is not None:
            return self._ratio(pooled(sums))
        own = shares_of(*sums.mean(axis=0)).clip(0, 1)
        tails = _TAIL_FACTOR * own * (1 - own) * error.tail_allowance + _heavy_tails(own, self._tails)
        extra = pooled(costs.term.refit_variance + tails + np.square(error.unmet))
        total, slack = sums[:, 1] + error.residual_variance[:, None, None], pooled(error.noise.slack)
        none, whole = (
            self._ratio(pooled(np.stack([sums[:, 0] + part, total], axis=1)), extra)
            for part in (0, error.lack_of_fit[:, None, None])
        )
        # Unless it is measured, the best guess is that the residual is shared out as the rest is.
        guess = none.estimate + shares_of(*pooled(sums).mean(axis=0)).clip(0, 1) * (whole.estimate - none.estimate)
        bounded = Interval(guess, none.low, np.maximum(none.high, whole.high + slack))
        if costs.residual is None:
            return bounded
        measured = self._ratio(pooled(self._denoised(design, sums + costs.residual)), extra)
        doubt = 2 * costs.stood_in * pooled(error.lack_of_fit_bound)
        measured = Interval(measured.estimate, measured.low - doubt, measured.high + doubt + slack)
        narrower = measured.high - measured.low < bounded.high - bounded.low
        merged = Interval(*np.where(narrower, measured, bounded))
        return merged._replace(estimate=measured.estimate) if design.adds_up and narrower.mean() > 0.5 else merged

    def _sampler_doubt(self, design: Design) -> Floats:
        """The correction for the sampler's bias, and how far below and above that an index may lie.

        A cost's bias is never negative, and the check finds only a part of it.
        """
        bias = self.choice.map_bias if isinstance(design, RosenblattDesign) else self.choice.bias
        first, total, mean = map(with_hidden, bias[:3])
        # A map's error enters to first order. Where it fails its check, nothing smaller than that error is safe.
        mapped = 2 * mean + bias.variance_gap / 2 + fails(bias) * (np.sqrt(bias.largest) + bias.variance_gap / 2)
        # Few random subsets free just one of k inputs that are read, yet its bias is a kth of a Shapley effect.
        shapley = mean + np.outer(self.read, (total - bias.total).max(axis=0)) / self.read.sum()
        redrawn = ~self._regressed("first_full")[:, None]
        known: dict[str, tuple[Floats | float, Floats, Floats]] = {
            "first_full": (bias.first_order * redrawn, bias.first_order * redrawn, first * redrawn),
            "total_independent": (-bias.total, total, bias.total),
            "shapley": (0, shapley, shapley),
        }
        each = [known.get(measure, (0, mapped, mapped)) for measure in design.measures]
        learned = np.array([~self._exact(measure) for measure in design.measures])[..., None]
        return np.array([[part + 0 * first for part in own] for own in each]).swapaxes(0, 1) * learned


def _heavy_tails(shares: Floats, tails: Floats) -> Floats:
    """A share s gains 1 - s of what its own input's tail adds to the variance, and loses s of another's.

    No tail adds more than the part of the variance that it belongs to.
    """
    own, rest = np.square(shares), np.square(1 - shares)
    return rest * np.minimum(tails, own) + own * np.minimum(tails.max(axis=0) - tails, rest)


def with_hidden(bias: Floats) -> Floats:
    """How large a bias may be, of which the check found this much."""
    return bias + _HIDDEN * np.maximum(bias - _CHECK_NOISE, 0)


def tidy(measure: str, share: Interval) -> Interval:
    """Keep every share within 0 and 1, the Shapley effects' sum as it was, and each estimate inside its interval."""
    value = share.estimate.clip(0, 1)
    if measure == "shapley":
        # The nearest point with that sum. Rescaling would take all that many small effects gain from the large ones.
        excess = np.cumsum(-np.sort(-share.estimate, axis=0), axis=0) - share.estimate.sum(axis=0).clip(0, 1)
        value = (share.estimate - (excess / np.arange(1, len(value) + 1)[:, None]).max(axis=0)).clip(0, 1)
    low, high = np.fmin(np.nan_to_num(share.low, nan=0), value), np.fmax(np.nan_to_num(share.high, nan=1), value)
    return Interval(value, (low - _RESOLUTION).clip(0, 1), (high + _RESOLUTION).clip(0, 1))
