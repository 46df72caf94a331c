"""Finding an order of the inputs in which each needs few parents: hubs first, and leaves last."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from apportion.arrays import Floats
from apportion.joints.learned.directed.regression import Regression, Table, Term

_FIRST_LOOK = 32  # inputs
_DENSE = 12  # parents of the median input, past which a sparse structure is slow to find and slower to use
_THIN = 0.03  # of an input's spread, left by a straight line through the others
_LEAST_CURVATURE = 0.01  # nats per draw
_CURVED_SHARE = 0.15  # of the inputs; chance gives a curved term to fewer
_MOST_HUBS, _LEAST_CHILDREN = 4, 3
_TRIAL_FITS, _MOST_PASSED, _MOST_LOSING = 120, 32, 8  # bound a reordering to a second or two
_PLAIN_LINK, _BEYOND_DOUBT = 25, 6  # the chi-square that finds a parent by itself, and standard deviations
_NATS_TO_HALVE = 0.5  # the curvature that counts for as much as having half the neighbours
_SHARED_BY, _SHARED_AMONG = 6, 0.1  # a count and a share of the inputs; a term that both exceed is no accident


class Structure:
    """Each input's regression on some of those before it in `order`.

    Making one only regresses inputs on all the others. That says whether they are `curved`, differing from a Gaussian
    by more than chance could make them, whether they are too `dense` for a sparse structure, and whether a
    `thin` relation may need more parents than it allows.
    """

    def __init__(self, table: Table) -> None:
        self.table, size = table, len(table.columns)
        self.fits: dict[int, Regression] = {}
        self.order: list[int] = []
        self._leading: list[int] = []  # hubs that go first, and that every input is offered
        self._left, self._curvature = np.ones(size, bool), np.zeros(size)
        self._precision = np.linalg.inv((table.columns * table.shares) @ table.columns.T + 1e-12 * np.eye(size))
        self.thin = self._precision.diagonal().max() > _THIN**-2
        for j in np.unique(np.linspace(0, size - 1, _FIRST_LOOK).astype(int)).tolist():
            self._refit(j)
        parents = np.median([len(fit.parents) for fit in self.fits.values()])
        self.dense = size > _FIRST_LOOK and parents > _DENSE
        if self.dense:
            self.curved = bool(np.mean([bool(fit.curved_in) for fit in self.fits.values()]) > _CURVED_SHARE)
            return
        for j in sorted(set(range(size)) - set(self.fits)):
            self._refit(j)
        self._leading = self._faint_hubs() if size > _FIRST_LOOK and parents <= _MOST_HUBS else []
        self.curved = self._curvature.sum() > _LEAST_CURVATURE or bool(self._leading)
        if self._leading:
            children = Counter(j for fit in self.fits.values() for j in sorted(fit.parents))
            self._leading += [j for j, count in children.items() if count >= self._many and j not in self._leading]

    @property
    def hubs(self) -> list[int]:
        """The inputs that curve the regressions of several others, the busiest first."""
        children = Counter(j for fit in self.fits.values() for j in sorted(fit.curved_in))
        return [j for j, count in children.most_common() if count >= _LEAST_CHILDREN]

    @property
    def parents(self) -> set[int]:
        return {j for fit in self.fits.values() for j in fit.parents}

    @property
    def _many(self) -> float:
        return max(_SHARED_BY, _SHARED_AMONG * len(self.fits))

    def keep_only(self, order: list[int]) -> None:
        self.order = order
        self.fits = {j: self.table.select(j, np.array(order[:k], int), Regression()) for k, j in enumerate(order)}

    def _faint_hubs(self) -> list[int]:
        """Inputs that move the means or spreads of many others, each too little to be found as its parent.

        With hundreds of groups their mean and scale are so well known that this is all they do.
        """
        table, size = self.table, len(self.fits)
        scores = np.array([table.scores(j, self.fits[j]) for j in range(size)])
        signs, effective = np.vstack([scores, np.sqrt(np.abs(scores))]), np.tile(table.effective, 2)[:, None]
        signs -= (signs @ table.shares)[:, None]
        signs *= table.shares / np.sqrt(np.square(signs) @ table.shares + 1e-300)[:, None]
        links: Floats = signs @ table.columns.T
        correlations: Floats = (table.columns * table.shares) @ table.columns.T
        found: list[int] = []
        while len(found) < _MOST_HUBS:
            left = np.maximum(correlations.diagonal(), _THIN**2)
            excess = np.minimum(effective * links**2 / left, _PLAIN_LINK).sum(axis=0) - 2 * (size + _PLAIN_LINK)
            if excess[hub := int(excess.argmax())] < max(_BEYOND_DOUBT * 2 * np.sqrt(size), size / 2):
                break
            found.append(hub)
            slopes = correlations[hub] / left[hub]
            links, correlations = (part - np.outer(part[:, hub], slopes) for part in (links, correlations))
        return found

    def _select(self, j: int, allowed: Sequence[int], shared: Sequence[Term] = ()) -> Regression:
        offers = {*shared, *((hub,) for hub in self._leading)}
        return self.table.select(j, np.array(allowed, int), self.fits.get(j, Regression()), sorted(offers))

    def _refit(self, j: int) -> None:
        """Regress an input on all that are left, and note what its curves add to the likelihood of a Gaussian."""
        others, effective = np.setdiff1d(np.flatnonzero(self._left), j), self.table.effective[j]
        fit = self.fits[j] = self._select(j, others.tolist())
        straight = (np.log(max(self._precision[j, j], 1)) - 1 - (len(others) + 4) / effective) / 2
        self._curvature[j] = max(fit.likelihood - fit.size / effective - straight, 0) * bool(fit.curved_in)

    def eliminate(self) -> None:
        """Take away the likeliest leaf, again and again: an input with few neighbours and a curved regression."""
        left, size = self._left, len(self._left)
        linked = np.array([np.isin(np.arange(size), list(self.fits[j].parents)) for j in range(size)])
        children, stale = np.zeros(size), np.full(size, bool(self._leading))
        children[self._leading] = np.square(size)  # so that they stay to the last
        while left.any():
            neighbours = ((linked | linked.T) & left).sum(axis=1) + children
            leaf = int(np.where(left, neighbours / (1 + self._curvature / _NATS_TO_HALVE), np.inf).argmin())
            if stale[leaf]:
                self._refit(leaf)
                linked[leaf], stale[leaf] = np.isin(np.arange(size), list(self.fits[leaf].parents)), False
                continue
            self.order.insert(0, leaf)
            left[leaf] = False
            children[list(self.fits[leaf].curved_in)] += 1
            stale |= linked[:, leaf] | linked[leaf]
            own = self._precision[leaf]
            self._precision = self._precision - np.outer(own, own / max(own[leaf], 1))

    def reorder(self) -> None:
        """Move hubs to the front, and parents behind their children, wherever that raises the likelihood."""
        for hub in self.hubs[:_MOST_HUBS][::-1]:
            place = self.order.index(hub)
            if 0 < place <= _MOST_PASSED:
                order = [hub, *self.order[:place], *self.order[place + 1 :]]
                self._try(order, gaining=self.order[:place], losing=[hub])
        tried, budget = set[tuple[int, int]](), _TRIAL_FITS
        while budget > 0:
            # A regression in the wrong direction needs many terms, most of all for its spread.
            tangled = sorted(self.order, key=lambda j: -len(self.fits[j].mean_terms + 2 * self.fits[j].spread_terms))
            edges = (
                (p, c)
                for c in tangled
                for p in sorted(self.fits[c].curved_in)
                if (p, c) not in tried and p not in self._leading
            )
            if (edge := next(edges, None)) is None:
                return
            tried.update([edge, edge[::-1]])
            parent, (start, stop) = edge[0], map(self.order.index, edge)
            passed = self.order[start + 1 : stop + 1]
            losing = [j for j in passed[::-1] if parent in self.fits[j].parents]
            if len(losing) <= _MOST_LOSING:
                budget -= self._try([*self.order[:start], *passed, parent, *self.order[stop + 1 :]], [parent], losing)

    def _try(self, order: list[int], gaining: list[int], losing: list[int]) -> int:
        """Take `order`, in which some inputs gain or lose possible parents, if it is likelier. Counts the fits."""
        fits, gain = {}, 0.0
        for j in [*gaining, *losing]:
            fits[j] = self._select(j, order[: order.index(j)])
            gain += fits[j].score - self.fits[j].score
            if j in losing and gain <= 0:
                return len(fits)
        self.order = order
        self.fits |= fits
        return len(fits)

    def share_terms(self) -> None:
        """Offer each input the terms that many others use. Together, effects too faint to find one by one matter."""
        counts = Counter(t for fit in self.fits.values() for t in {*fit.mean_terms, *fit.spread_terms} if t)
        shared = [term for term, count in counts.items() if count >= self._many]
        for place, j in enumerate(self.order):
            self.fits[j] = self._select(j, self.order[:place], shared)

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
