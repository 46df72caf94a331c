"""What it is worth to choose with more knowledge, with intervals. Every array's last axis runs over the prices.

A value is the mean of what the choices made with that knowledge actually gain. An error in the expected gains changes
only choices that were close, so it moves the value by its square.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws.sample import Sample
from apportion.intervals import Interval, cluster_sums, jackknife
from apportion.methods.decisions.prospects import Prospects
from apportion.methods.decisions.smoothing import Expectation

_UNSEEN = 3  # so many rows may lie in a region that a sample has missed, at 95% confidence
# Each run also moves the other folds' surrogates, which the jackknife does not see. That can double the variance, and
# fades once the runs are many times this number.
_UNSTEADY = 200


@dataclass(frozen=True, eq=False)
class Decision:
    """`worth`, (options, prices, gains + 1), takes the gains and a last 1 to net benefits over the leader's."""

    prospects: Prospects
    worth: Floats

    @cached_property
    def _sums(self) -> Floats:
        return cluster_sums(self.prospects.sums.T, self.prospects.segments)

    @cached_property
    def _totals(self) -> Floats:
        """Each segment's part in the options' mean gains: (segments, options, prices)."""
        return np.moveaxis(self.worth @ self._sums.T, 2, 0)

    @cached_property
    def best(self) -> tuple[Ints, Ints]:
        """The index of the best option at each price."""
        return self._totals.sum(axis=0).argmax(axis=0), np.arange(self.worth.shape[1])

    def _mean(self, totals: Floats) -> Interval:
        """From each segment's part in it."""
        sums = np.column_stack([self._sums[:, -1], totals.reshape(len(totals), -1)])
        found = jackknife(lambda own: own[:, 1:] / own[:, :1], cluster_sums(sums, self.prospects.clusters))
        estimate, low, high = (part.reshape(totals.shape[1:]) for part in found)
        stretch = np.sqrt(1 + _UNSTEADY / (_UNSTEADY + self.prospects.effective[1]))
        return Interval(estimate, estimate - stretch * (estimate - low), estimate + stretch * (high - estimate))

    def levels(self, parts: Floats, runs: Sample) -> Interval:
        """The means of some quantities, (options, quantities), from one option's `runs` and the `parts` over it."""
        centre = np.average(runs.values, axis=0, weights=runs.weights)
        totals = np.zeros((len(self._sums), len(centre)))
        np.add.at(totals, runs.segments, (runs.values - centre) * (runs.weights / runs.weights.sum())[:, None])
        return Interval(*(centre + np.array(self._mean(totals[:, None] + np.moveaxis(parts @ self._sums.T, 2, 0)))))

    def increments(self) -> Interval:
        """Each option's mean net benefit, less that of the best: (options, prices)."""
        return self._mean(self._totals - self._totals[:, None, *self.best])

    def chances(self, chosen: tuple[Ints, Ints]) -> tuple[Interval, Interval]:
        """That each option is the best, with ties shared; and that some other beats the one `chosen`."""

        def counted(values: Floats) -> Floats:
            benefits = self.worth @ values
            wins = benefits == benefits.max(axis=0)
            return np.concatenate([wins / wins.sum(axis=0), ~wins[chosen][None]])

        found = self._mean(self.prospects.totals(counted))
        most = _UNSEEN / min(self.prospects.effective) * (len(self.worth) > 1)
        missed = np.where(self._unseen < most * self._spreads, self._unseen / (self._spreads + 1e-300), most)
        chances = np.array(found.widened(missed, missed)).clip(0, 1)
        return Interval(*chances[:, :-1]), Interval(*chances[:, -1])

    @cached_property
    def _perfect(self) -> Floats:
        return self.prospects.totals(lambda values: (self.worth @ values).max(axis=0))

    def perfect(self) -> Interval:
        """The EVPI."""
        return self._value(self._perfect, 0.0, 0.0)

    def partial(self, expected: Expectation) -> Interval:
        """The EVPPI or the EVSI.

        Choices that were fitted to these rows flatter themselves by about as much as they fall short of the best.
        """
        earned = np.array([self._earned(hoped, sums) for hoped, sums in expected.parts])
        optimism, far = (self._regret(expected, size) for size in (1, 2))
        return self._value(earned - self._sums[:, -1:] * optimism, optimism, far)

    def shortfall(self, predicted: Floats) -> Floats:
        """What choosing by these predictions of the gains, (rows, gains), loses against knowing them."""
        hoped, sums = np.vstack([predicted.T, np.ones(len(predicted))]), self.prospects.sums
        earned = sum(self._earned(hoped[:, own], sums[:, own]) for own in self.prospects.members)
        return np.maximum(self._perfect.sum(axis=0) - earned, 0)

    def _value(self, earned: Floats, below: Floats | float, above: Floats | float) -> Interval:
        """Over the best option now. That is itself uncertain, so each limit is the least over the options."""
        least = Interval(*(part.min(axis=0) for part in self._mean(earned[:, None] - self._totals)))
        return Interval(*np.maximum(least.widened(below, above + self._unseen), 0))

    def _earned(self, hoped: Floats, sums: Floats) -> Floats:
        """The sum of the actual gains, where each state takes the option that it hopes most from."""
        highest = self.worth[0] @ hoped
        choices = np.zeros(highest.shape, np.uint8)
        for option, worth in enumerate(self.worth[1:], 1):
            benefits = worth @ hoped
            np.putmask(choices, benefits > highest, option)
            np.maximum(highest, benefits, out=highest)
        return np.sum([np.vecdot((choices == k) @ sums.T, worth) for k, worth in enumerate(self.worth)], axis=0)

    def _regret(self, expected: Expectation, size: float) -> Floats:
        """What the choices would lose if the expectations were off by `size` times their sampling error."""
        hoped, regrets = expected.sampled, []
        for error in (*expected.errors, *-expected.errors):
            truth = (hoped + size * error) * expected.shares
            regrets.append(self._earned(truth, truth) - self._earned(hoped, truth))
        return np.maximum(np.mean(regrets, axis=0), 0)

    def _spread(self, values: Floats) -> Floats:
        """The largest standard deviation of any option's gain over the best, if these were the gains."""
        if not values.size:
            return np.zeros(self.worth.shape[1])
        slopes = (self.worth - self.worth[self.best])[..., :-1]
        return np.sqrt(np.vecdot(slopes @ np.atleast_2d(np.cov(values.T)), slopes).max(axis=0).clip(0))

    @cached_property
    def _spreads(self) -> Floats:
        return self._spread(self.prospects.values)

    @cached_property
    def _unseen(self) -> Floats:
        """What rare rows that the sample lacks might add to a value."""
        rows, runs = self.prospects.effective
        return _UNSEEN * (self._spreads / rows + self._spread(self.prospects.residuals) / runs)
