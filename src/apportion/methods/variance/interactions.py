"""What no sum of one-input functions explains, and how much of that a function of each pair recovers.

Both are least-squares fits under the inputs' own joint distribution, so they need no sampler. A fit leaves too little
on its own rows by as much as it leaves too much on others, so the mean of the two is used.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from apportion import intervals
from apportion.arrays import Bools, Floats, Ints
from apportion.draws.sample import FOLDS, Sample
from apportion.methods.variance.indices import Estimation
from apportion.methods.variance.surrogate_error import SurrogateError
from apportion.surrogates.features import leading_components, lookups, whitening

_ROWS = 24_576  # whole laps of a stated distribution's sequences
_PIECES, _PAIR_PIECES = (2, 4, 16, 64), (1, 4, 12)
_ROWS_PER_FEATURE, _MOST_FEATURES, _MOST_LEVELS = 8, 700, 50
_MOST_PAIRS, _MOST_SCREENED = 28, 40  # every pair of eight inputs is measured
_RIDGE = 1e-3  # of all the rows' weight, for a feature that one fold alone supports
_NEXT_GAIN = 0.5  # at a jump, each refinement leaves up to half of what it gained
_NOTHING, _WORTH_REFINING = 1e-6, 1e-3  # of the variance

METHOD = (
    "Interactions are what the best sum of piecewise linear functions of single inputs leaves, and what a function of "
    "each pair then recovers, by least squares with a cross-validated correction."
)


class _Fit(NamedTuple):
    """An orthonormal basis, and the residuals, (2, rows, outputs): on the fit's own rows, and cross-validated."""

    basis: Floats
    residuals: Floats


def find_interactions(estimation: Estimation, pairs: list[tuple[int, int]], *, brief: bool) -> Floats:
    """(3, 1 + pairs, live outputs), with `nonadditive` first. If `pairs` is empty, it is filled with the likeliest.

    A `brief` look, with a quarter of the rows and of the pairs, is enough for a sentence.
    """
    error, read, saving = estimation.assessment, estimation.read, 4 if brief else 1
    rows = _Rows(error, error.at_many_rows(_ROWS // saving))
    fits = list(rows.additive_fits(read))
    fit, (whole, allowance) = _best(fits, [-rows.squares(own.residuals) for own in fits], rows)
    left = -whole - error.noise.variance
    unsure = error.lack_of_fit_bound * (rows.stood_in**2 if error.problem.has_model else 1)
    nonadditive = rows.share(left, fit.basis.shape[1], left) + np.stack(
        [0 * unsure, -unsure - allowance, error.noise.slack]
    )
    nonadditive = nonadditive.clip(0, 1)
    pairs[:] = pairs or rows.likeliest_pairs(fit.residuals[0], read, _MOST_PAIRS // saving)
    shares = np.zeros((*nonadditive.shape, len(pairs)))
    shares[2] = nonadditive[2, :, None]
    for place, pair in enumerate(pairs if nonadditive[0].max() > _NOTHING else ()):
        tried, gains = zip(*rows.pair_fits(fit, pair), strict=True)
        own, (gain, allowance) = _best(list(tried), list(gains), rows)
        found = rows.share(gain, own.basis.shape[1], -whole)
        found[2] += allowance + rows.stood_in**2 * error.lack_of_fit_bound
        shares[..., place] = np.minimum(found.clip(0), nonadditive[[0, 0, 2]])
    return np.concatenate([nonadditive[..., None], shares], axis=-1).mT


def _best(fits: list[_Fit], gains: list[Floats], rows: "_Rows") -> tuple[_Fit, tuple[Floats, Floats]]:
    """The finest fit that any output is best served by. With each output's gain, and what finer fits could add."""
    errors = [np.average(np.square(fit.residuals[1]), axis=0, weights=rows.sample.weights) for fit in fits]
    picks, means = np.argmin(errors, axis=0), np.mean(gains, axis=1)
    gain = np.choose(picks, gains)
    last = _NEXT_GAIN * (means[-1] - means[-2]).clip(0) if len(fits) > 1 else 0
    return fits[picks.max()], (gain, means.max(axis=0) - gain.mean(axis=0) + last)


@dataclass(frozen=True, eq=False)
class _Rows:
    """Rows with the model's outputs where it was run, and the surrogate's elsewhere."""

    error: SurrogateError
    sample: Sample

    @cached_property
    def stood_in(self) -> float:
        return max(0.0, 1 - self.error.points.own.sum() / len(self.sample))

    @cached_property
    def centred(self) -> Floats:
        return self.sample.values - np.average(self.sample.values, axis=0, weights=self.sample.weights)

    def squares(self, residuals: Floats) -> Floats:
        """Their mean square in each segment, with what the surrogate misses put back where it stood in."""
        found, held = self.sample.means(np.square(residuals).mean(axis=0)), self.error.residuals
        if not self.stood_in:
            return found
        return found + self.stood_in * held.means(held.values * (2 * residuals[-1, held.sources] - held.values))

    def share(self, part: Floats, features: int, noise: Floats) -> Floats:
        """Of the variance. The spread between segments misses the noise of a fit that has nothing to find."""
        ratio = intervals.ratio(np.stack([part, self.squares(self.centred[None])], axis=1), self.sample.clusters)
        count = min(self.sample.effective, self.error.points.own.sum() if self.error.stochastic.any() else np.inf)
        unseen = 3 * np.abs(ratio.estimate * (1 - ratio.estimate)) * self.error.tail_allowance
        extra = 2 * features * np.square(noise.mean(axis=0) / min(count, len(self.sample))) + unseen
        return np.stack(ratio.interval(extra)) + np.array([[0], [-_NOTHING], [_NOTHING]])

    def additive_fits(self, read: Bools) -> Iterator[_Fit]:
        """From straight lines to curves as fine as the rows allow, which the inputs that are `read` get."""
        most, columns = min(_MOST_FEATURES, len(self.sample) // _ROWS_PER_FEATURE), range(len(read))
        yield (fit := self._fit(np.hstack([self._hats(j, 1) for j in columns]), self.centred))
        for pieces in _PIECES:
            # An input that the model ignores can still stand in for a product of others.
            spare = min(pieces, _PIECES[1]) if (_PIECES[1] + 3) * len(read) < most / 2 else 1
            if (pieces + 3) * read.sum() + spare * (~read).sum() > most:
                break
            features = [self._curves(j, pieces) if read[j] else self._hats(j, spare) for j in columns]
            yield (fit := self._fit(np.hstack(features), self.centred))
            if np.square(fit.residuals[1]).mean(axis=0).max() < _NOTHING:
                yield fit  # which leaves nothing for a finer one to gain
                return
        if tables := [lookup(self.sample.rows).T for lookup in lookups(self.sample.rows, fit.residuals[0])]:
            yield self._fit(np.hstack([fit.basis, *tables]), self.centred)

    def pair_fits(self, additive: _Fit, pair: tuple[int, int]) -> Iterator[tuple[_Fit, Floats]]:
        """Each with the variance that it recovers. A finer one is tried while the last showed anything."""
        left, weights = additive.residuals[0], self.sample.weights[:, None]
        for pieces in _PAIR_PIECES:
            first, second = (self._hats(j, pieces) for j in pair)
            if pieces > 1 and first.shape[1] * second.shape[1] * _ROWS_PER_FEATURE > len(left):
                return
            products = (first[:, :, None] * second[:, None]).reshape(len(left), -1)
            fit = self._fit(products - additive.basis @ (additive.basis.T @ (weights * products)) / weights.sum(), left)
            yield fit, (gain := self.squares(left[None]) - self.squares(fit.residuals))
            if pieces > 1 and gain.mean(axis=0).max() < _WORTH_REFINING:
                return

    def likeliest_pairs(self, left: Floats, read: Bools, most: int) -> list[tuple[int, int]]:
        """All of a few. Of many, those whose coarse products go most with what the additive fit has `left`."""
        columns = np.flatnonzero(read | (len(read) <= _MOST_SCREENED)).tolist()
        if len(pairs := list(combinations(columns, 2))) <= most:
            return pairs
        weights, curves = self.sample.weights[:, None], np.zeros((len(left), len(columns), 3), np.float32)
        for place, j in enumerate(columns):
            own = self._hats(j, 3)
            own = self._orthonormal(own - np.average(own, axis=0, weights=weights[:, 0]))[:, -3:]
            curves[:, place, : own.shape[1]] = own
        flat, scores = curves.reshape(len(left), -1), np.zeros((len(columns), len(columns)))
        for target in leading_components(left, FOLDS).T:
            links = flat.T @ (flat * (weights * target[:, None]).astype(np.float32))
            scores += np.square(links).reshape(len(columns), 3, -1, 3).sum(axis=(1, 3))
        return sorted(pairs[k] for k in np.argsort(-scores[np.triu_indices(len(columns), 1)])[:most])

    def _hats(self, column: int, pieces: int) -> Floats:
        """A basis of the piecewise linear functions of an input, or of all its functions if it is categorical."""
        joint, x = self.error.problem.joint, self.sample.rows[:, column]
        knots, most = np.unique(x), _MOST_LEVELS if joint.names[column] in joint.categories else pieces + 1
        if len(knots) > most:
            levels = (1 - np.cos(np.linspace(0, np.pi, pieces + 1))) / 2  # closer together in the tails
            knots = np.unique(np.quantile(x, levels))
        return (1 - np.abs(np.interp(x, knots, np.arange(len(knots)))[:, None] - np.arange(len(knots)))).clip(0)

    def _curves(self, column: int, pieces: int) -> Floats:
        """With a square and a logarithm, since along a thin ridge a curve must be nearly exact to be of any use."""
        x = self.sample.rows[:, column]
        smooth = np.column_stack([np.square((x - x.mean()) / (np.ptp(x) or 1)), np.log(x) if x.min() > 0 else 0 * x])
        return np.hstack([self._hats(column, pieces), smooth - smooth.mean(axis=0)])

    def _orthonormal(self, features: Floats) -> Floats:
        weights = self.sample.weights[:, None] / self.sample.weights.sum()
        gram = features.T @ (weights * features)
        # The extra entry sets the scale below which a direction is only rounding.
        return features @ whitening(np.pad(gram, (0, 1)) + np.diag([0] * len(gram) + [1]))[:, :-1].T

    def _fit(self, features: Floats, targets: Floats) -> _Fit:
        basis, weights = self._orthonormal(features), self.sample.weights[:, None] / self.sample.weights.sum()
        slopes = basis.T @ (weights * targets)
        residuals = np.stack([targets - basis @ slopes] * 2)
        for rows in self._folds:
            own, weighted = basis[rows], weights[rows] * basis[rows]
            others = (1 + _RIDGE) * np.eye(len(slopes)) - weighted.T @ own
            residuals[1, rows] += own @ np.linalg.solve(others, weighted.T @ residuals[0, rows])
        return _Fit(basis, residuals)

    @cached_property
    def _folds(self) -> list[Ints]:
        return [np.flatnonzero(self.sample.folds == fold) for fold in range(FOLDS)]
