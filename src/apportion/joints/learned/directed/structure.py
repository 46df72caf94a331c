"""Finding an order of the inputs in which each needs few parents: hubs first, and leaves last."""

from collections import Counter

import numpy as np

from apportion.arrays import Floats
from apportion.joints.learned.directed.regression import Regression, Table

_MOST_HUBS, _LEAST_CHILDREN = 4, 3
_MOST_REFITS = 32
_TRIAL_FITS = 120


class Structure:
    """Each input's regression on some of those before it in `order`."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.fits: dict[int, Regression] = {}
        self.order: list[int] = []
        self.curvature = self._eliminate()

    def _eliminate(self) -> float:
        """Take away the likeliest leaf, again and again: an input with few neighbours and a curved regression.

        Returns what the curves add to the likelihood of a Gaussian.
        """
        table, size = self.table, len(self.table.columns)
        left, linked = np.ones(size, bool), np.zeros((size, size), bool)
        precision = np.linalg.inv((table.columns * table.shares) @ table.columns.T + 1e-12 * np.eye(size))
        curvature, children, stale = np.zeros(size), np.zeros(size), np.zeros(size, bool)

        def refit(j: int) -> None:
            others = np.flatnonzero(left & (np.arange(size) != j))
            fit = self.fits[j] = table.select(j, others, self.fits.get(j, Regression()))
            linked[j], stale[j] = np.isin(np.arange(size), list(fit.parents)), False
            straight = (np.log(precision[j, j]) - 1 - (len(others) + 4) / table.effective[j]) / 2
            curvature[j] = max(fit.likelihood - fit.size / table.effective[j] - straight, 0) * bool(fit.curved_in)

        for j in range(size):
            refit(j)
        while left.any():
            neighbours = ((linked | linked.T) & left).sum(axis=1) + children
            leaf = int(np.where(left, neighbours / (1 + 2 * curvature), np.inf).argmin())
            if stale[leaf]:
                refit(leaf)
                continue
            self.order.insert(0, leaf)
            left[leaf] = False
            children[list(self.fits[leaf].curved_in)] += 1
            stale |= linked[:, leaf] | linked[leaf]
            precision = precision - np.outer(precision[leaf], precision[leaf]) / precision[leaf, leaf]
        return float(curvature.sum())

    def reorder(self) -> None:
        """Move hubs to the front, and parents behind their children, wherever that raises the likelihood."""
        children = Counter(j for fit in self.fits.values() for j in sorted(fit.curved_in))
        for hub, count in children.most_common(_MOST_HUBS)[::-1]:
            place = self.order.index(hub)
            if count >= _LEAST_CHILDREN and 0 < place <= _MOST_REFITS:
                order = [hub, *self.order[:place], *self.order[place + 1 :]]
                self._try(order, gaining=self.order[:place], losing=[hub])
        tried, budget = set[tuple[int, int]](), _TRIAL_FITS
        while budget > 0:
            # A regression in the wrong direction needs many terms, most of all for its spread.
            tangled = sorted(self.order, key=lambda j: -len(self.fits[j].mean_terms + 2 * self.fits[j].spread_terms))
            edges = ((p, c) for c in tangled for p in sorted(self.fits[c].curved_in) if (p, c) not in tried)
            if (edge := next(edges, None)) is None:
                return
            tried.update([edge, edge[::-1]])
            parent, (start, stop) = edge[0], map(self.order.index, edge)
            passed = self.order[start + 1 : stop + 1]
            losing = [j for j in passed[::-1] if parent in self.fits[j].parents]
            if len(losing) <= _MOST_REFITS // 4:
                budget -= self._try([*self.order[:start], *passed, parent, *self.order[stop + 1 :]], [parent], losing)

    def _try(self, order: list[int], gaining: list[int], losing: list[int]) -> int:
        """Take `order`, in which some inputs gain or lose possible parents, if it is likelier. Counts the fits."""
        fits, gain = {}, 0.0
        for j in [*gaining, *losing]:
            fits[j] = self.table.select(j, np.array(order[: order.index(j)], int), self.fits[j])
            gain += fits[j].score - self.fits[j].score
            if j in losing and gain <= 0:
                return len(fits)
        self.order = order
        self.fits |= fits
        return len(fits)

    def share_terms(self) -> None:
        """Offer each input the terms that many others use. Together, effects too faint to find one by one matter."""
        counts = Counter(t for fit in self.fits.values() for t in {*fit.mean_terms, *fit.spread_terms} if t)
        shared = sorted(term for term, count in counts.items() if count >= max(6, len(self.order) / 10))
        for place, j in enumerate(self.order):
            self.fits[j] = self.table.select(j, np.array(self.order[:place], int), self.fits[j], shared)

    def rescale(self, j: int, column: Floats, credit: float) -> bool:
        """Put `column` in place of input `j` if, with `credit` for the Jacobian, the likelihood rises."""
        columns = self.table.columns
        old, fits, gain = columns[j].copy(), {}, credit
        columns[j] = column
        for k in [j, *(k for k in self.order if j in self.fits[k].parents)]:
            fits[k] = self.table.refit(k, Regression(self.fits[k].mean_terms, self.fits[k].spread_terms))
            gain += fits[k].score - self.fits[k].score
            if gain <= 0:
                columns[j] = old
                return False
        self.fits |= fits
        self.table = Table(columns, self.table.shares, self.table.effective)
        return True
