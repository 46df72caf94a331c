"""Outputs, read from each step's interpolant while the solver runs, so that no trajectory is stored."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from apportion.models.ode.batched import BatchedSystem
from apportion.models.ode.steppers import combine, derivative, polynomial
from apportion.models.ode.system import Output

T = TypeVar("T")

_NODES = np.linspace(0, 1, 5)
_TO_QUARTIC = np.linalg.inv(np.vander(_NODES, increasing=True))  # from values at the nodes to coefficients
_HALVINGS = 36  # of a quarter of a step, which locates a time to 1e-11 of the step
_NEWTON_STEPS = 2  # a rough place will do, since bisection follows


class Interpolant(NamedTuple):
    """A step's stretch of the solution."""

    t: Array
    h: Array
    curve: list[Array]


class Bracket(NamedTuple):
    """The step that holds a peak or an event so far: how high it gets, and at about what fraction of the step."""

    height: Array
    fraction: Array
    step: Interpolant


class Tracked(NamedTuple):
    series: list[Array]
    brackets: list[Bracket]


class OutputTracker:
    """What is kept from each step, and how the outputs follow from it."""

    def __init__(self, batch: BatchedSystem) -> None:
        self._batch, self._system = batch, batch.system
        self._series = self._system.of_kind("series")
        self._sought = list(dict.fromkeys(map(_sought, self._system.of_kind("peak", "time_of_peak", "rise", "fall"))))

    def blank(self) -> Tracked:
        zeros, states = jnp.zeros(self._batch.count), jnp.zeros((self._batch.size, self._batch.count))
        return Tracked(
            [jnp.zeros((len(output.times), self._batch.count)) for output in self._series],
            [Bracket(zeros - jnp.inf, zeros, Interpolant(zeros, zeros, [states] * len(_NODES))) for _ in self._sought],
        )

    def updated(self, tracked: Tracked, step: Interpolant, accepted: Array) -> Tracked:
        return _if_any(accepted, partial(self._updated, step, accepted), tracked)

    def _updated(self, step: Interpolant, accepted: Array, tracked: Tracked) -> Tracked:
        series = []
        for output, values in zip(self._series, tracked.series, strict=True):
            # Later times are overwritten by later steps.
            times = np.array(output.times)[:, None]
            fractions = jnp.clip((times - step.t) * (1 / step.h), 0, 1)
            series.append(jnp.where(accepted & (times >= step.t), self._along(output, step, fractions), values))
        pairs = zip(self._sought, tracked.brackets, strict=True)
        return Tracked(series, [self._bracketed(output, best, step, accepted) for output, best in pairs])

    def complete(self, tracked: Tracked) -> Array:
        """Whether nothing that happens later could change an output."""
        if any(output.kind not in ("rise", "fall") for output in self._system.outputs.values()):
            return jnp.zeros(self._batch.count, bool)
        return jnp.stack([bracket.height >= 0 for bracket in tracked.brackets]).all(axis=0)

    def outputs(self, tracked: Tracked, t: Array, y: Array) -> Array:
        """Of shape (columns, runs)."""
        located = {output: self._located(output, seen) for output, seen in zip(self._sought, tracked[1], strict=True)}
        rows = []
        for output in self._system.outputs.values():
            if output.kind == "series":
                rows.append(tracked.series[self._series.index(output)])
            elif output.kind == "final":
                rows.append(self._batch.quantity(output.quantity, t, list(y)))
            elif output.kind == "integral":
                rows.append(y[len(self._system.initial) + self._system.of_kind("integral").index(output)])
            else:
                rows.append(located[_sought(output)][output.kind == "peak"])
        return jnp.vstack(rows)

    def _along(self, output: Output, step: Interpolant, fractions: Array) -> Array:
        """The quantity at fractions of a step. For an event, how far it is past its level."""
        states = [polynomial([part[k] for part in step.curve], fractions) for k in range(self._batch.size)]
        values = self._batch.quantity(output.quantity, step.t + step.h * fractions, states)
        if output.kind in ("rise", "fall"):
            return (values - self._batch.value(output.level)) * (1 if output.kind == "rise" else -1)
        return values

    def _bracketed(self, output: Output, best: Bracket, step: Interpolant, accepted: Array) -> Bracket:
        samples = self._along(output, step, jnp.asarray(_NODES[:, None]))
        # Between the samples, a quartic cannot rise above them by as much as their range.
        reach = 2 * samples.max(axis=0) - samples.min(axis=0)
        hopeful = accepted & ~(reach <= best.height if output.kind == "peak" else (reach < 0) | (best.height >= 0))

        def look(best: Bracket) -> Bracket:
            height, fraction = _maximum(list(samples))
            if output.kind == "peak":
                better = (height > best.height) | jnp.isnan(height)
            else:
                # A maximum between the samples is only a guess, so the quantity itself must confirm it.
                height = jnp.maximum(self._along(output, step, fraction), samples.max(axis=0))
                for node, sample in zip(_NODES[::-1], samples[::-1], strict=True):
                    fraction = jnp.where(sample >= 0, node, fraction)
                better = (best.height < 0) & ~(height < 0)
            better &= hopeful
            found = Bracket(height, fraction, step)
            return _if_any(better, partial(jax.tree.map, partial(jnp.where, better), found), best)

        return _if_any(hopeful, look, best)

    def _located(self, output: Output, seen: Bracket) -> tuple[Array, Array]:
        """The time and the value."""

        def along(fractions: Array) -> Array:
            return self._along(output, seen.step, fractions)

        def falling(fractions: Array) -> Array:
            return jax.jvp(along, (fractions,), (jnp.ones_like(fractions),))[1] <= 0

        before, after = jnp.maximum(seen.fraction - _NODES[1], 0), jnp.minimum(seen.fraction + _NODES[1], 1)
        if output.kind == "peak":
            fraction = _first(falling, before, after)
            fraction = jnp.where(along(fraction) > along(seen.fraction), fraction, seen.fraction)
            time = seen.step.t + seen.step.h * fraction
        else:
            fraction = _first(lambda fractions: along(fractions) >= 0, before, seen.fraction)
            time = jnp.where(seen.height >= 0, seen.step.t + seen.step.h * fraction, self._batch.value(output.never))
        undefined = jnp.isnan(seen.height)
        return jnp.where(undefined, jnp.nan, time), jnp.where(undefined, jnp.nan, along(fraction))


def _if_any(needed: Array, update: Callable[[T], T], value: T) -> T:
    """A branch skips work, and also stops XLA from recomputing the update's inputs within each of its results."""
    return jax.lax.cond(needed.any(), update, lambda value: value, value)


def _sought(output: Output) -> Output:
    """A peak and its time are one search."""
    return replace(output, kind="peak") if output.kind == "time_of_peak" else output


def _maximum(samples: list[Array]) -> tuple[Array, Array]:
    """The height and place of the top of the quartic through the samples, by Newton's method from the highest."""
    height, place = samples[0], jnp.zeros_like(samples[0])
    for node, sample in zip(_NODES[1:], samples[1:], strict=True):
        height, place = jnp.maximum(sample, height), jnp.where(sample > height, node, place)
    # Differences keep a constant quantity exactly constant.
    quartic = [samples[0], *(combine(row[1:], [s - samples[0] for s in samples[1:]]) for row in _TO_QUARTIC[1:])]
    slope, guess = derivative(quartic), place
    for _ in range(_NEWTON_STEPS):
        guess = jnp.clip(guess - polynomial(slope, guess) / polynomial(derivative(slope), guess), 0, 1)
    top = polynomial(quartic, guess)
    return jnp.where(top > height, top, height), jnp.where(top > height, guess, place)


def _first(holds: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Where a condition starts to hold, by bisection."""

    def halve(_: int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bracket[0] + bracket[1]) / 2
        past = holds(middle)
        return jnp.where(past, bracket[0], middle), jnp.where(past, middle, bracket[1])

    return jax.lax.fori_loop(0, _HALVINGS, halve, (low, high))[1]
