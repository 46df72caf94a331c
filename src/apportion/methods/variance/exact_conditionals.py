"""Exact conditionals of single inputs, by quadrature of the user's density. They need no sampler."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.draws.sample import Sample
from apportion.joints.learned.em import Whitened
from apportion.joints.quadrature import POINTS, Tabulated
from apportion.joints.scales import NormalScores
from apportion.surrogates.surrogate import Surrogate

SINGLE_MEASURES = ("total_independent", "first_independent")

_CALLS = 1.5 * POINTS  # of the density, for one input at one draw
_TESTING_CALLS, _TESTED_DRAWS = 3e5, (64, 1_024)
_INTEGRATING_CALLS, _INTEGRATED_DRAWS = 1.5e6, (256, 4_096)
_PIECES = 12  # of the scale on which a grid is even, which follows skew and heavy tails
_NODES = np.linspace(-4, 4, 21)  # normal scores at which the surrogate is read
_FAR_OUT, _MOST_UNRESOLVED = 4.5, 0.02  # a normal score, and a share of the draws
_BLOCK_VALUES = 2**22
_BEYOND_DOUBT, _NEGLIGIBLE = 5, 0.1  # standard errors, and standard deviations


@dataclass(frozen=True, eq=False)
class ExactConditionals:
    """Of the inputs that are `resolved`. `misplaced` is one whose draws clearly do not follow them, if there is any."""

    log_density: Callable[[Floats], Floats]
    draws: Sample
    resolved: Bools
    misplaced: int | None = None

    @classmethod
    def tested(
        cls, log_density: Callable[[Floats], Floats], draws: Sample, rng: np.random.Generator
    ) -> "ExactConditionals":
        """Place real draws in their conditionals. A Jacobian left out, or another model's density, shows there."""
        varying = np.flatnonzero(draws.bounds[0] < draws.bounds[1])
        resolved, gaps = np.zeros(draws.rows.shape[1], bool), np.zeros(draws.rows.shape[1])
        untested, rows = cls(log_density, draws, resolved), draws.rows[draws.spaced(5 * len(varying) + 100)]
        # An input that is a sum of others has no conditional, though a density that leaves it out would give one.
        if Whitened(rows[:, varying], np.ones(len(rows))).rank < len(varying):
            return untested
        rows = np.vstack(list(untested._anchors(_TESTING_CALLS / len(varying), _TESTED_DRAWS, rng)))
        own = log_density(rows)
        for j in varying.tolist():
            table, scale = untested._conditionals(rows, j)
            scores, middles = table.scores(scale.forward(rows[:, j])), rows.copy()
            middles[:, j] = scale.inverse(table.quantiles(np.zeros(len(rows))))
            # A grid can step over a thin second mode, or cut a corner at a bound.
            overlooked = (np.abs(scores) > _FAR_OUT) & (own > log_density(middles) - _FAR_OUT**2 / 4)
            resolved[j] = (overlooked | table.too_coarse).mean() <= _MOST_UNRESOLVED
            sizes = (np.abs(scores).mean() - np.sqrt(2 / np.pi)) / np.sqrt(1 - 2 / np.pi)
            gaps[j] = resolved[j] * max(abs(scores.mean()), abs(sizes))
        allowed = max(_BEYOND_DOUBT / np.sqrt(min(len(rows), draws.effective)), _NEGLIGIBLE)
        return cls(log_density, draws, resolved, int(gaps.argmax()) if gaps.max() > allowed else None)

    def sums(self, surrogate: Surrogate, inputs: Ints, rng: np.random.Generator) -> Floats:
        """The surrogate's numerators and denominators: (segments, 2, `SINGLE_MEASURES`, inputs, outputs)."""
        anchors = self._anchors(_INTEGRATING_CALLS / len(inputs), _INTEGRATED_DRAWS, rng)
        values, mass = surrogate(self.draws.rows), np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
        variance = self.draws.means(np.square(values - np.average(values, axis=0, weights=self.draws.weights)))
        result = np.zeros((len(anchors), 2, len(SINGLE_MEASURES), len(inputs), values.shape[1]))
        result[:, 1] = variance[:, None, None]
        for place, j in enumerate(inputs.tolist()):
            table, scale = self._conditionals(anchors.reshape(-1, anchors.shape[-1]), j)
            quantiles = scale.inverse(table.quantiles(_NODES[:, None])).reshape(len(_NODES), *anchors.shape[:2])
            effects = np.empty((len(anchors), len(_NODES), values.shape[1]))
            for segment, rows in enumerate(anchors):
                moved = np.tile(rows, (len(_NODES), 1, 1))
                moved[..., j] = quantiles[:, segment]
                changes = surrogate(moved)
                changes = changes - np.tensordot(mass, changes, 1)
                result[segment, 0, 0, place] = mass @ np.square(changes).mean(axis=1)
                effects[segment] = changes.mean(axis=1)
            # The square of the mean effect, made linear in each segment, and less what their noise adds to it.
            mean, noise = effects.mean(axis=0), effects.var(axis=0, ddof=1) / len(effects)
            result[:, 0, 1, place] = mass @ (2 * effects * mean - mean**2 - noise)
        return result

    def _anchors(self, calls: float, limits: tuple[int, int], rng: np.random.Generator) -> Floats:
        """(segments, draws, inputs), as many as `calls` of the density allow for each input."""
        count = int(np.clip(calls / _CALLS, *limits)) // len(self.draws.clusters)
        return self.draws.rows[self.draws.pick(min(count, self.draws.per_segment), rng)]

    def _conditionals(self, rows: Floats, j: int) -> tuple[Tabulated, NormalScores]:
        """Of input `j` at each of `rows`, on the scale that comes with them, within the range of the draws."""
        scale = NormalScores.of(self.draws.rows[:, j], self.draws.weights, _PIECES)

        def on_grid(chosen: Ints, scores: Floats) -> Floats:
            grid, logs = scale.inverse(scores), np.empty_like(scores)
            for part in np.array_split(np.arange(len(chosen)), -(-scores.size * rows.shape[1] // _BLOCK_VALUES)):
                tried = np.tile(rows[chosen[part]], (POINTS, 1))
                tried[:, j] = grid[:, part].clip(*self.draws.bounds[:, j]).ravel()
                logs[:, part] = self.log_density(tried).reshape(POINTS, -1)
            return logs + np.log(np.gradient(grid, axis=0) + 1e-300)

        return Tabulated.of(on_grid, *(np.full(len(rows), end) for end in scale.scores[[0, -1]])), scale
