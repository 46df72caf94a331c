"""Monte Carlo integration of a design's costs, which spends its work on the indices that are least settled."""

from collections.abc import Callable

import numpy as np

from apportion.arrays import Bools, Floats
from apportion.methods.variance.designs import Design

_NOISE_SHARE = 0.15  # of an index's variance, which widens its interval by 7%
_WORST_FIRST = 10  # indices wait while another's Monte Carlo variance is this many times theirs
_NEARLY_A_PASS = 0.25  # a whole pass through the draws has no noise from picking them, so is better than a large part
_OVERHEAD = 5e6  # the work of a pair of sweeps, however small
_OUTPUTS_SETTLED = 0.9  # the share of the outputs on which an index must be settled


class Integration:
    """Sums by segment, from pairs of independent sweeps. The gap within the pairs measures the Monte Carlo error.

    Args:
        wanted: by measure and player. The other indices get a numerator of 0.
        pair: sweeps a design twice, with so many anchors for each order, and stacks the sums.
        work: of such a pair, for each anchor of an order.
        per_order: the anchors for each order of a whole pass.
        pilot: the work of the first pair, which is at most a pass.
        shares: whether the sums' ratios are the indices. If not, their numerators are a term of the indices'.
    """

    def __init__(
        self,
        design: Design,
        wanted: Bools,
        pair: Callable[[Design, int], Floats],
        work: Callable[[Design], float],
        per_order: int,
        pilot: float,
        *,
        shares: bool,
    ) -> None:
        self._design, self._wanted, self._pair, self._work = design, wanted, pair, work
        self._per_order, self._shares = per_order, shares
        self._totals, self._passes, self._spent = np.zeros(()), np.zeros(wanted.shape), 0.0
        self._add(wanted, min(1, pilot / self._pass_work(wanted)))

    def refine(self, precision: float, other_variance: Floats | float, least: float, most: float) -> None:
        """Until each index's Monte Carlo error is below `precision`, or small beside its error from all else.

        The work in all stays between `least` and about `most`.
        """
        while self._spent < most:
            error, overall = (_variance(part) for part in self._deviations())
            enough = np.maximum(precision**2, _NOISE_SHARE * (overall + other_variance))
            excess, error = (np.quantile(part, _OUTPUTS_SETTLED, axis=-1) for part in (error / enough, error))
            unsettled = self._wanted & (excess > 1)
            if unsettled.any():
                unsettled &= error * _WORST_FIRST >= error[unsettled].max()
                step = float(np.median((self._passes * np.maximum(excess - 1, 1))[unsettled]))
            elif self._spent < least:
                unsettled, step = self._wanted, least / self._pass_work(self._wanted)
            else:
                return
            affordable = max(most - self._spent, most / 4) / self._pass_work(unsettled)
            self._add(unsettled, min(1 if step > _NEARLY_A_PASS else step, affordable))

    @property
    def indices(self) -> Floats:
        """By measure, player and output."""
        return shares_of(*self._means.mean(axis=(0, 1))).clip(0, 1)

    @property
    def sums(self) -> Floats:
        """Every index is put over the denominator that had the most work, so that Shapley effects can sum to 1."""
        sums = self._means.mean(axis=0)
        measure, player = np.unravel_index(self._passes.argmax(), self._passes.shape)
        common = sums[:, 1, measure, player][:, None, None]
        numerators = sums[:, 0] + self._ratios * (common - sums[:, 1])
        if self._design.adds_up:
            error = _variance(self._deviations()[0]) + 1e-30
            numerators += (common - numerators.sum(axis=2, keepdims=True)) * error / error.sum(axis=1, keepdims=True)
        return np.stack(np.broadcast_arrays(numerators, common), axis=1)

    def gap(self, errors: float) -> Floats:
        """Half of what the two sweeps' indices differ by, beyond so many standard errors."""
        gaps = self._deviations()[0]
        return np.maximum(np.abs(gaps.mean(axis=0)) - errors * np.sqrt(_variance(gaps)), 0)

    @property
    def _means(self) -> Floats:
        return self._totals / np.maximum(self._passes, 1e-30)[..., None]

    @property
    def _ratios(self) -> Floats | float:
        return self.indices if self._shares else 0.0

    def _deviations(self) -> tuple[Floats, Floats]:
        """Each segment's pull on the indices: through half the pairs' gap, and through their mean.

        Outputs have unit variance, so these are in units of an index.
        """
        means = self._means
        first, second = means[:, :, 0] - self._ratios * means[:, :, 1]
        return (second - first) / 2, (second + first) / 2

    def _pass_work(self, wanted: Bools) -> float:
        return sum(self._work(part) * part.orders * self._per_order for part in self._design.focused(wanted))

    def _add(self, wanted: Bools, passes: float) -> None:
        for focused in self._design.focused(wanted):
            # A power of 2 keeps quasi-random points balanced.
            part, count = focused.sized(self._per_order / 2 ** np.ceil(-np.log2(passes)))
            done = part.orders * count / (focused.orders * self._per_order) * part.covers
            self._totals = self._totals + done[..., None] * self._pair(part, count)
            self._passes += done
            self._spent += _OVERHEAD + self._work(part) * part.orders * count


def _variance(by_segment: Floats) -> Floats:
    return by_segment.var(axis=0, ddof=1) / len(by_segment)


def shares_of(numerators: Floats, denominators: Floats) -> Floats:
    return numerators / np.maximum(denominators, 1e-12)
