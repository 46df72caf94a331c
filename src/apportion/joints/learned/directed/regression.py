"""One input's regression on others: a polynomial mean and a polynomial log spread, with terms chosen stepwise."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from apportion.arrays import Bools, Floats, Ints

Term = tuple[int, ...]  # the inputs that a monomial multiplies, in rising order

_MEAN_DEGREE, _SPREAD_DEGREE = 4, 3
_MOST_TERMS, _MOST_PARENTS = 100, 24  # as many as a few thousand draws can fit
_OFFERED = 28  # new terms in each round of a selection
_MOST_ROUNDS = 5
# In units of chi-square. A term that many inputs share is likely to be real, and pays only Akaike's price.
_TERM_PRICE, _SHARED_PRICE = 7.0, 2.0
_MOST_LUCK = 12.0  # times the price; a real term that is still missing makes large residuals too
_PARENT_FAVOUR = 4  # how much more promising a term looks if it needs no new parent
_MOST_SPREAD_STEPS, _SETTLED = 8, 1e-4  # nats per draw
_MEAN_LOG_SIZE = -0.635  # of a standard normal value
THINNEST = 1e-7  # of an input's standard deviation; exact relations get this much spread
_NARROWEST_SHARE = 0.002  # of the draws: too few to vouch for a spread that falls still further


@dataclass(frozen=True, eq=False)
class Regression:
    """`likelihood` is the mean of its log, up to a constant, and `score` is that less the price of the terms."""

    mean_terms: tuple[Term, ...] = ((),)
    spread_terms: tuple[Term, ...] = ((),)
    means: Floats | None = None
    log_spreads: Floats | None = None
    limits: Floats | None = None
    likelihood: float = -np.inf
    score: float = -np.inf

    @property
    def size(self) -> int:
        return len(self.mean_terms) + len(self.spread_terms)

    @cached_property
    def parents(self) -> frozenset[int]:
        return frozenset(j for term in self.mean_terms + self.spread_terms for j in term)

    @cached_property
    def curved_in(self) -> frozenset[int]:
        """The parents that do more than shift the mean in proportion."""
        terms = [term for term in self.mean_terms if len(term) > 1] + list(self.spread_terms)
        return frozenset(j for term in terms for j in term)


@dataclass(frozen=True, eq=False)
class Table:
    """Standardised `columns`, (inputs, rows), with the rows' `shares` and each input's effective sample size."""

    columns: Floats
    shares: Floats
    effective: Floats

    def features(self, terms: Sequence[Term]) -> Floats:
        result = np.empty((len(terms), len(self.shares)))
        for row, term in zip(result, terms, strict=True):
            row[:] = self.columns[term[0]] if term else 1
            for j in term[1:]:
                row *= self.columns[j]
        return result

    def select(self, child: int, allowed: Ints, start: Regression, shared: Collection[Term] = ()) -> Regression:
        """The regression of `child` on those of `allowed` that are worth their price, searching from `start`."""
        open_to = set(allowed.tolist())
        mean, spread, offers = (
            tuple(term for term in terms if open_to.issuperset(term))
            for terms in (start.mean_terms, start.spread_terms, shared)
        )
        target = self.columns[child]
        log_spreads: Floats = np.zeros(len(self.shares))
        if len(spread) > 1:
            log_spreads = self._fitted(child, Regression(mean, spread), steps=1)[2]
        for _ in range(2):
            precision = self.shares * np.exp(-2 * log_spreads)
            mean, residuals = self._stepwise(child, target, precision, mean, spread, allowed, offers, _MEAN_DEGREE)
            # The square root of a size is nearly normal, so that a few large residuals do not choose the terms.
            sizes = np.sqrt(np.abs(residuals) * np.exp(-log_spreads))
            working = log_spreads + 2 * sizes / max(self.shares @ sizes, 1e-150)
            before = spread
            spread = self._stepwise(child, working, self.shares, spread, mean, allowed, offers, _SPREAD_DEGREE)[0]
            fit, _, log_spreads = self._fitted(child, Regression(mean, spread), steps=1 + (len(spread) > 1))
            if set(spread) == set(before):
                break
        return fit

    def refit(self, child: int, start: Regression, steps: int = 2) -> Regression:
        """The same terms, with coefficients for these rows."""
        return self._fitted(child, start, steps)[0]

    def scores(self, child: int, fit: Regression) -> Floats:
        """The residuals over their spreads."""
        _, residuals, log_spreads = self._fitted(child, fit, steps=1)
        return residuals * np.exp(-log_spreads)

    def _fitted(self, child: int, start: Regression, steps: int) -> tuple[Regression, Floats, Floats]:
        """Maximum likelihood by turns. Also gives the residuals and their log spreads."""
        target, of_mean, of_spread = self.columns[child], *map(self.features, (start.mean_terms, start.spread_terms))
        log_spreads = start.log_spreads
        fitted = np.zeros_like(target)
        if log_spreads is not None and start.limits is not None:
            fitted = (log_spreads @ of_spread).clip(*start.limits)
        for _ in range(steps):
            weighted = of_mean * (self.shares * np.exp(-2 * fitted))
            means = solved(weighted @ of_mean.T, weighted @ target)
            residuals = target - means @ of_mean
            log_spreads = _log_spreads(residuals**2 + THINNEST**2, of_spread, self.shares, log_spreads)
            fitted = log_spreads @ of_spread
            limits = spread_limits(fitted)
            fitted = fitted.clip(*limits)
        likelihood = -float(self.shares @ (fitted + (residuals**2 + THINNEST**2) * np.exp(-2 * fitted) / 2))
        price = _TERM_PRICE * start.size + self._parent_price * len(start.parents)
        score = float(likelihood - price / (2 * self.effective[child]))
        fit = Regression(start.mean_terms, start.spread_terms, means, log_spreads, limits, likelihood, score)
        return fit, residuals, fitted

    @property
    def _parent_price(self) -> float:
        """The more inputs there are, the more of them look like a parent by chance."""
        return 3 * float(np.log(len(self.columns)))

    @cached_property
    def _single(self) -> Floats:
        return self.columns.astype(np.float32)

    @cached_property
    def _squares(self) -> Floats:
        return np.square(self._single)

    def _stepwise(
        self,
        child: int,
        target: Floats,
        weights: Floats,
        terms: tuple[Term, ...],
        others: tuple[Term, ...],
        allowed: Ints,
        shared: tuple[Term, ...],
        degree: int,
    ) -> tuple[tuple[Term, ...], Floats]:
        """Weighted least squares on terms that are added and dropped, a round of promising ones at a time."""
        root, familiar = np.sqrt(weights / weights.sum()), _inputs([*others, *shared])
        features, target = self.features(terms) * root, target * root
        residuals = target - solved(features @ features.T, features @ target) @ features
        for _ in range(_MOST_ROUNDS):
            parents = _inputs([*terms, *others])
            among = allowed if len(parents) < _MOST_PARENTS else np.array(sorted(parents))
            offers = [*shared, *self._promising(residuals, root, terms, parents, among, degree)]
            offers = [term for term in dict.fromkeys(offers) if term not in terms and len(term) <= degree]
            every = (*terms, *offers)
            features = np.vstack([features, self.features(offers) * root, target])
            strangers = sorted(_inputs(every) - familiar)
            gram = features @ features.T
            # A term that rests on a few heavy rows or large residuals gains that much more by chance.
            expected = gram.diagonal()[:-1] * (residuals @ residuals) * (self.shares @ self.shares)
            luck = np.square(features[:-1]) @ np.square(residuals) / (expected + 1e-300)
            chosen, slopes = _swept(
                gram,
                len(terms),
                np.clip(luck, 1, _MOST_LUCK),
                np.array([_SHARED_PRICE if term in shared else _TERM_PRICE for term in every]),
                np.array([[j in term for j in strangers] for term in every], float),
                self._parent_price,
                self.effective[child],
            )
            features = features[:-1][chosen]
            residuals, added = target - slopes @ features, chosen[len(terms) :].any()
            terms = tuple(term for term, keep in zip(every, chosen, strict=True) if keep)
            if not added:
                break
        return terms, residuals / np.maximum(root, 1e-150)

    def _promising(
        self,
        residuals: Floats,
        root: Floats,
        terms: tuple[Term, ...],
        parents: set[int],
        allowed: Ints,
        degree: int,
    ) -> list[Term]:
        """The products of a term and an input that correlate most with the residuals. Parents are preferred."""
        if not len(allowed):
            return []
        stems = list(dict.fromkeys([*(t for t in terms if len(t) < degree), *((j,) for j in sorted(parents))]))
        features = (self.features(stems) * root).astype(np.float32)
        residuals = (residuals / np.maximum(np.linalg.norm(residuals), 1e-150)).astype(np.float32)
        scores = np.square((features * residuals) @ self._single.T) / (np.square(features) @ self._squares.T + 1e-30)
        scores[:, sorted(parents)] *= _PARENT_FAVOUR
        squares = np.square(self._squares @ (residuals * features[0]))[allowed]
        offers = {(j, j): None for j in allowed[np.argsort(-squares)[:2]].tolist()}
        offers |= {(j,): None for j in allowed[np.argsort(-scores[0, allowed])[: _OFFERED // 2]].tolist()}
        best = np.argsort(-scores[:, allowed], axis=None)[: 4 * _OFFERED]
        stem, place = np.divmod(best, len(allowed))
        products = (tuple(sorted((*stems[s], j))) for s, j in zip(stem.tolist(), allowed[place].tolist(), strict=True))
        return [*offers, *[term for term in dict.fromkeys(products) if term not in terms][:_OFFERED]]


def _inputs(terms: Iterable[Term]) -> set[int]:
    return {j for term in terms for j in term}


def solved(gram: Floats, moments: Floats) -> Floats:
    return np.linalg.solve(gram + np.diag(1e-13 * np.diag(gram) + 1e-300), moments)


def spread_limits(fitted: Floats) -> Floats:
    """The least and the greatest log spread to allow, from those fitted at the draws, along the last axis."""
    rank = int(_NARROWEST_SHARE * fitted.shape[-1])
    return np.stack([np.partition(fitted, rank)[..., rank], fitted.max(axis=-1)])


def _log_spreads(squares: Floats, features: Floats, shares: Floats, start: Floats | None) -> Floats:
    """The likeliest coefficients of the log spread, by steps between Newton's and Fisher's."""
    level = np.log(shares @ squares) / 2
    if len(features) == 1:
        return np.array([level])
    weighted = features * shares
    if start is None:
        start = solved(
            weighted @ features.T, weighted @ (np.log(squares + 1e-8 * np.exp(2 * level)) / 2 - _MEAN_LOG_SIZE)
        )
    for _ in range(_MOST_SPREAD_STEPS):
        ratios = squares * np.exp(-2 * (start @ features).clip(-40, 40))
        slope = weighted @ (ratios - 1)
        step = solved((weighted * (1 + ratios)) @ features.T, slope)
        start = start + step
        if step @ slope < _SETTLED:
            break
    return start


def _swept(
    gram: Floats, held: int, luck: Floats, prices: Floats, uses: Floats, parent_price: float, effective: float
) -> tuple[Bools, Floats]:
    """Stepwise selection by the sweep operator (Goodnight 1979). The target is last, and the constant first.

    The search starts from the first `held` terms. `uses` says which new parents each term would bring in.
    """
    lengths = np.sqrt(np.diag(gram)) + 1e-150
    swept, chosen = gram / np.outer(lengths, lengths), np.arange(len(prices)) < held
    inverse = np.linalg.inv(swept[:held, :held] + 1e-13 * np.eye(held))
    slopes = inverse @ swept[:held, held:]
    swept[held:, held:] -= swept[held:, :held] @ slopes
    swept[:held, :held], swept[:held, held:], swept[held:, :held] = -inverse, slopes, slopes.T
    signs, counts = np.where(chosen, -1.0, 1.0), uses[:held].sum(axis=0)
    for _ in range(3 * len(prices)):
        pivots, left = swept.diagonal()[:-1], max(swept[-1, -1], 0) + 1e-11
        usable = chosen | ((pivots > 1e-8) & (chosen.sum() < _MOST_TERMS))
        change = np.square(swept[-1, :-1]) / np.where(usable, pivots, np.inf)
        alone = np.where(chosen, uses @ (counts == 1), uses @ (counts == 0))
        costs = signs * luck * (prices + parent_price * alone)
        gains = -effective * np.log(np.maximum(1 - change / left, 1e-11)) - costs
        best = int(gains[1:].argmax()) + 1 if len(gains) > 1 else 0
        if not best or gains[best] <= 1e-6:
            break
        row, pivot = swept[best].copy(), swept[best, best]
        swept -= row[:, None] * (row / pivot)
        swept[best] = swept[:, best] = signs[best] * row / pivot
        swept[best, best] = -1 / pivot
        counts += signs[best] * uses[best]
        chosen[best], signs[best] = not chosen[best], -signs[best]
    return chosen, (swept[-1, :-1] * lengths[-1] / lengths[:-1])[chosen]
