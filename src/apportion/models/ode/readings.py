"""Outputs, read from each step's interpolant while the solver runs, so that no trajectory is stored."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from apportion.models.ode.lanes import Lanes
from apportion.models.ode.steppers import NODES, TO_QUARTIC, combine, derivative, polynomial
from apportion.models.ode.system import Output

T = TypeVar("T")

_HALVINGS = 36


class Arc(NamedTuple):
    """A step's stretch of the solution."""

    t: Array
    h: Array
    curve: list[Array]


class Sighting(NamedTuple):
    """The step that holds a peak or an event so far: how high it gets, and at about what fraction of the step."""

    height: Array
    fraction: Array
    arc: Arc


class Notes(NamedTuple):
    series: list[Array]
    sightings: list[Sighting]


class Readings:
    """What is noted at each step, and how the outputs follow from the notes."""

    def __init__(self, lanes: Lanes) -> None:
        self._lanes, self._system = lanes, lanes.system
        self._series = self._system.of_kind("series")
        self._sought = list(dict.fromkeys(map(_sought, self._system.of_kind("peak", "time_of_peak", "rise", "fall"))))

    def blank(self) -> Notes:
        zeros, states = jnp.zeros(self._lanes.count), jnp.zeros((self._lanes.size, self._lanes.count))
        return Notes(
            [jnp.zeros((len(output.times), self._lanes.count)) for output in self._series],
            [Sighting(zeros - jnp.inf, zeros, Arc(zeros, zeros, [states] * len(NODES))) for _ in self._sought],
        )

    def noted(self, notes: Notes, arc: Arc, accepted: Array) -> Notes:
        return _if_any(accepted, partial(self._noted, arc, accepted), notes)

    def _noted(self, arc: Arc, accepted: Array, notes: Notes) -> Notes:
        series = []
        for output, values in zip(self._series, notes.series, strict=True):
            # Later times are overwritten by later steps.
            times = np.array(output.times)[:, None]
            fractions = jnp.clip((times - arc.t) * (1 / arc.h), 0, 1)
            series.append(jnp.where(accepted & (times >= arc.t), self._along(output, arc, fractions), values))
        pairs = zip(self._sought, notes.sightings, strict=True)
        return Notes(series, [self._sighted(output, best, arc, accepted) for output, best in pairs])

    def complete(self, notes: Notes) -> Array:
        """Whether nothing that happens later could change an output."""
        if any(output.kind not in ("rise", "fall") for output in self._system.outputs.values()):
            return jnp.zeros(self._lanes.count, bool)
        return jnp.stack([sighting.height >= 0 for sighting in notes.sightings]).all(axis=0)

    def outputs(self, notes: Notes, t: Array, y: Array) -> Array:
        """Of shape (columns, runs)."""
        located = {output: self._located(output, seen) for output, seen in zip(self._sought, notes[1], strict=True)}
        rows = []
        for output in self._system.outputs.values():
            if output.kind == "series":
                rows.append(notes.series[self._series.index(output)])
            elif output.kind == "final":
                rows.append(self._lanes.quantity(output.quantity, t, list(y)))
            elif output.kind == "integral":
                rows.append(y[len(self._system.initial) + self._system.of_kind("integral").index(output)])
            else:
                rows.append(located[_sought(output)][output.kind == "peak"])
        return jnp.vstack(rows)

    def _along(self, output: Output, arc: Arc, fractions: Array) -> Array:
        """The quantity at fractions of a step. For an event, how far it is past its level."""
        states = [polynomial([part[k] for part in arc.curve], fractions) for k in range(self._lanes.size)]
        values = self._lanes.quantity(output.quantity, arc.t + arc.h * fractions, states)
        if output.kind in ("rise", "fall"):
            return (values - self._lanes.value(output.level)) * (1 if output.kind == "rise" else -1)
        return values

    def _sighted(self, output: Output, best: Sighting, arc: Arc, accepted: Array) -> Sighting:
        samples = self._along(output, arc, jnp.asarray(NODES[:, None]))
        # Between the samples, a quartic cannot rise above them by as much as their range.
        reach = 2 * samples.max(axis=0) - samples.min(axis=0)
        hopeful = accepted & ~(reach <= best.height if output.kind == "peak" else (reach < 0) | (best.height >= 0))

        def look(best: Sighting) -> Sighting:
            height, fraction = _summit(list(samples))
            if output.kind == "peak":
                better = (height > best.height) | jnp.isnan(height)
            else:
                # A summit between the samples is only a guess, so the quantity itself must confirm it.
                height = jnp.maximum(self._along(output, arc, fraction), samples.max(axis=0))
                for node, sample in zip(NODES[::-1], samples[::-1], strict=True):
                    fraction = jnp.where(sample >= 0, node, fraction)
                better = (best.height < 0) & ~(height < 0)
            better &= hopeful
            found = Sighting(height, fraction, arc)
            return _if_any(better, partial(jax.tree.map, partial(jnp.where, better), found), best)

        return _if_any(hopeful, look, best)

    def _located(self, output: Output, seen: Sighting) -> tuple[Array, Array]:
        """The time and the value."""

        def along(fractions: Array) -> Array:
            return self._along(output, seen.arc, fractions)

        def falling(fractions: Array) -> Array:
            return jax.jvp(along, (fractions,), (jnp.ones_like(fractions),))[1] <= 0

        before, after = jnp.maximum(seen.fraction - NODES[1], 0), jnp.minimum(seen.fraction + NODES[1], 1)
        if output.kind == "peak":
            fraction = _first(falling, before, after)
            fraction = jnp.where(along(fraction) > along(seen.fraction), fraction, seen.fraction)
            time = seen.arc.t + seen.arc.h * fraction
        else:
            fraction = _first(lambda fractions: along(fractions) >= 0, before, seen.fraction)
            time = jnp.where(seen.height >= 0, seen.arc.t + seen.arc.h * fraction, self._lanes.value(output.never))
        undefined = jnp.isnan(seen.height)
        return jnp.where(undefined, jnp.nan, time), jnp.where(undefined, jnp.nan, along(fraction))


def _if_any(needed: Array, update: Callable[[T], T], value: T) -> T:
    """A branch skips work, and also stops XLA from recomputing the update's inputs within each of its results."""
    return jax.lax.cond(needed.any(), update, lambda value: value, value)


def _sought(output: Output) -> Output:
    """A peak and its time are one search."""
    return replace(output, kind="peak") if output.kind == "time_of_peak" else output


def _summit(samples: list[Array]) -> tuple[Array, Array]:
    """The height and place of the top of the quartic through the samples, by Newton's method from the highest."""
    height, place = samples[0], jnp.zeros_like(samples[0])
    for node, sample in zip(NODES[1:], samples[1:], strict=True):
        height, place = jnp.maximum(sample, height), jnp.where(sample > height, node, place)
    # Differences keep a constant quantity exactly constant.
    quartic = [samples[0], *(combine(row[1:], [s - samples[0] for s in samples[1:]]) for row in TO_QUARTIC[1:])]
    slope, guess = derivative(quartic), place
    for _ in range(2):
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
