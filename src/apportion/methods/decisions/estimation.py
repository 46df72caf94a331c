"""From the runs of a model to every measure of a decision."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws.sample import Sample
from apportion.intervals import Interval
from apportion.joints import Joint
from apportion.joints.sampler import Sampler
from apportion.methods.decisions.options import Options
from apportion.methods.decisions.prospects import Emulator, Gains, Prospects, generated, recombined
from apportion.methods.decisions.smoothing import expectation
from apportion.methods.decisions.studies import Study
from apportion.methods.decisions.values import Decision
from apportion.randomness import stream
from apportion.study.sampling import MOST_VALUES

_BASE_ROWS = 2**17  # a mean over so many quasi-random rows errs by about 0.15% of the EVPI
_USUAL_VARIATION, _MOST_RARITY = 2.0, 4  # the losses' sd over their mean, where a choice is wrong one time in three
_NEGLIGIBLE = 0.05  # a surrogate need not leave less than this share of the variance of the rows' own mean
_RECOMBINATIONS = 3  # rows for each draw; with fewer, their own noise undoes the gain
_LARGE_SET = 5  # in more inputs than this, the regression rests on the surrogate


@dataclass(frozen=True, eq=False)
class Estimation:
    """Each measure is made when it is first asked for.

    Attributes:
        runs: with the model's outputs.
        source: of further rows for a surrogate: all the draws, in the runs' segments; a sampler; or none.
        stochastic: whether the model has noise of its own, which nobody could learn; None if that is unknown.
    """

    joint: Joint
    options: Options
    runs: Sample
    source: Sample | Sampler | None
    stochastic: bool | None
    seed: int

    @cached_property
    def _gains(self) -> Gains:
        return Gains.of(self.options, self.runs)

    @cached_property
    def base(self) -> Sample | None:
        """Many rows of the inputs: the more, the fewer the runs that the EVPI rests on."""
        if not isinstance(self.source, Sampler):
            return self.source
        benefits = self.runs.values @ self.options.reading[:, 0]
        losses = benefits.max(axis=1) - benefits[:, self._gains.leader]
        rarity = np.clip((losses.std() / (losses.mean() or 1) / _USUAL_VARIATION) ** 2, 1, _MOST_RARITY)
        count = min(rarity * _BASE_ROWS, MOST_VALUES / max(self.source.noise_size, self.runs.values.shape[1]))
        if count <= len(self.runs) or not self._gains.spread.size:
            return None
        each = 2 ** int(np.log2(count / len(self.runs.clusters)))
        return generated(self.source, self._gains(self.runs), each, stream(self.seed, "base"))

    @cached_property
    def _emulator(self) -> Emulator:
        rows = self.runs if self.base is None else self.base
        tolerance = _NEGLIGIBLE * min(len(self.runs) / min(rows.effective, 10 * _BASE_ROWS), 1)
        return Emulator.of(self.joint, self._gains(self.runs), rows, tolerance, stream(self.seed, "surrogate"))

    def _on(self, base: Sample | None) -> Decision:
        runs = self._gains(self.runs)
        if base is None or not runs.values.size:
            prospects = Prospects.of(runs)
        else:
            prospects = Prospects.emulated(base, runs, self._emulator)
        return Decision(prospects, self.options.pricing @ self._gains.parts)

    @cached_property
    def decision(self) -> Decision:
        return self._on(self.base)

    @cached_property
    def recombined(self) -> Decision | None:
        """The same with the draws' independent blocks in new combinations, which averages out their chance links."""
        runs = self.runs
        each = 2 ** int(np.ceil(np.log2(_RECOMBINATIONS * runs.per_segment)))
        most = min(_BASE_ROWS, MOST_VALUES // runs.rows.shape[1])
        if self.base is not None or each * len(runs.clusters) > most or not self._gains.spread.size:
            return None
        base = recombined(self._gains(runs), each, stream(self.seed, "recombined"))
        return None if base is None else self._on(base)

    def of_options(self) -> dict[str, Interval]:
        """Each is (options, prices)."""
        pricing, prices = self.options.pricing, self.options.prices
        forms = {"net_benefit": pricing}
        if prices is not None:
            forms |= {"cost": np.array([[-1, prices.threshold]]), "effect": np.array([[0.0, 1.0]])}
        # The runs give one option's level, and the gains give the others'. The steadiest one's is the most precise.
        steadiest = (self.runs.values @ self.options.reading[:, 0]).std(axis=0).argmin()
        own, parts = self.runs.values @ self.options.reading[..., steadiest], self._gains.parts
        found = {
            name: self.decision.levels(form @ (parts - parts[steadiest]), self.runs.with_values(own @ form.T))
            for name, form in forms.items()
        }
        return found | {"incremental_net_benefit": self.decision.increments(), "acceptability": self._chances[0]}

    def of_decision(self) -> dict[str, Interval]:
        return {"chance_wrong": self._chances[1], "evpi": self._evpi}

    @cached_property
    def _chances(self) -> tuple[Interval, ...]:
        found = self.decision.chances(self.decision.best)
        if not self.stochastic:
            return found
        # The surrogate has none of the noise, and the runs have all of it: the truth lies between.
        prospects = self.decision.prospects
        smooth = replace(prospects, values=self._emulator(prospects.rows, prospects.segments))
        pairs = zip(replace(self.decision, prospects=smooth).chances(self.decision.best), found, strict=True)
        return tuple(Interval(a.estimate, np.minimum(a.low, b.low), np.maximum(a.high, b.high)) for a, b in pairs)

    @cached_property
    def _evpi(self) -> Interval:
        noisy = self.decision.perfect()
        if not self.stochastic:
            return noisy
        inputs = self._of_set(self.decision, np.arange(self.runs.rows.shape[1]))
        return Interval(*np.minimum(inputs._replace(high=noisy.high), noisy))

    def evppi(self, columns: Ints) -> Interval:
        if not np.ptp(self.decision.prospects.rows[:, columns], axis=0).any():
            return Interval(*np.zeros_like(self._evpi))
        return self._within_evpi(lambda decision: self._of_set(decision, columns))

    def evsi(self, study: Study) -> Interval:
        def value(decision: Decision) -> Interval:
            rng = stream(self.seed, "study", study.name)
            prospects = decision.prospects.repeated(study.size(decision.prospects.size))
            data, labelled = study.data(prospects.rows, rng)
            return replace(decision, prospects=prospects).partial(expectation(prospects, data, rng, labelled))

        return self._within_evpi(value)

    def _within_evpi(self, value: Callable[[Decision], Interval]) -> Interval:
        """The interval never assumes that inputs are independent. The estimate may, but keeps to its inner half."""
        estimate, low, high = value(self.decision)
        if self.recombined is not None:
            estimate = value(self.recombined).estimate.clip(estimate - (high - estimate) / 2, (estimate + high) / 2)
        return Interval(*np.minimum([estimate, np.minimum(low, estimate), high], self._evpi))

    def _of_set(self, decision: Decision, columns: Ints) -> Interval:
        prospects, rng = decision.prospects, stream(self.seed, "set", *columns.tolist())
        unordered = [k for k, j in enumerate(columns) if self.joint.names[j] in self.joint.categories]
        if len(columns) == 1 or not prospects.values.size:
            return decision.partial(expectation(prospects, prospects.rows[:, columns], rng, unordered))
        guesses = self._emulator.given(columns, prospects.rows, prospects.segments, rng)
        found = decision.partial(expectation(prospects, prospects.rows[:, columns], rng, unordered, guesses))
        return self._with_missed(found, len(columns))

    def _with_missed(self, found: Interval, size: int) -> Interval:
        """What the surrogate misses may lie within a set, where the regression is no likelier to find it.

        The set is allowed as large a share of that as it has of what the surrogate does find. Unless the inputs are
        known to fix the outputs, it may all be noise: the estimate then stays, and a small set is allowed less.
        """
        caught = self.decision.perfect().estimate - self._shortfall
        share = np.minimum(found.estimate, caught) / np.where(caught > 0, caught, np.inf)
        missed = share * self._shortfall
        if self.stochastic is False:
            return Interval(found.estimate + share * missed / 2, found.low, found.high + missed)
        return found._replace(high=found.high + missed * min((size - 1) / _LARGE_SET, 1))

    @cached_property
    def _shortfall(self) -> Floats:
        prospects = self.decision.prospects
        return self.decision.shortfall(self._emulator(prospects.rows, prospects.segments))

    @property
    def unexplained(self) -> float:
        """The share of the EVPI, over all prices, that choosing by the surrogate misses."""
        whole = self.decision.perfect().estimate.sum()
        return float(min(self._shortfall.sum() / whole, 1)) if whole > 0 else 0.0

    def of_learning(self, sets: Mapping[str, Ints], studies: Mapping[str, Study]) -> dict[str, dict[str, Interval]]:
        """By measure, and then by the name of the input, the set or the study."""
        singles = [self.evppi(np.array([j])) for j in range(len(self.joint.names))]
        evppi = dict(zip(self.joint.names, singles, strict=True))
        for name, columns in sets.items():
            found, members = self.evppi(columns), np.max([singles[j].estimate for j in columns], axis=0)
            evppi[name] = Interval(np.maximum(found.estimate, members), found.low, np.maximum(found.high, members))
        return {"evppi": evppi, "evsi": {name: self.evsi(study) for name, study in studies.items()}}
