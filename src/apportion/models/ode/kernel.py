"""The compiled loop: every run of a block takes steps of its own size, and can be paused and taken up again."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from apportion.models.ode.lanes import Lanes
from apportion.models.ode.readings import Arc, Notes, Readings
from apportion.models.ode.steppers import explicit, implicit
from apportion.models.ode.system import System

RUNNING, STIFF, DONE, FAILED = range(4)

_FIRST_STEP, _LONGEST_STEP = 1e-5, 0.1  # as shares of the time span
# A run turns to the implicit method after this many steps held back by stability, if that many more lie ahead.
_HELD_STEPS, _STEPS_AHEAD = 30, 1_000


class Progress(NamedTuple):
    status: Array
    steps: Array
    held: Array
    t: Array
    h: Array
    y: Array
    notes: Notes


def begun(lanes: Lanes) -> Progress:
    (start, end), zeros = lanes.system.span, jnp.zeros(lanes.count)
    y = lanes.dosed(zeros + start, lanes.initial())
    sound = jnp.isfinite(jnp.vstack([y, *lanes.p])).all(axis=0)
    status = jnp.where(sound, zeros + (STIFF if lanes.system.stiff else RUNNING), FAILED)
    return Progress(
        status, zeros, zeros, zeros + start, zeros + _FIRST_STEP * (end - start), y, Readings(lanes).blank()
    )


def packed(progress: Progress) -> Array:
    """One matrix, with the status as its first row, so that runs can be regrouped by picking columns."""
    return jnp.vstack(jax.tree.leaves(progress))


def advance(system: System, phase: int, p: Array, saved: Array, patience: Array) -> tuple[Array, Array]:
    """Step the runs in `phase` until at most `patience` are left in it. Gives their progress and their outputs.

    A column of zeros in `saved` is a run that has not begun.
    """
    lanes = Lanes(system, p)
    readings, fresh = Readings(lanes), begun(lanes)
    leaves, structure = jax.tree.flatten(fresh)
    parts = jnp.split(saved, np.cumsum([leaf.size // lanes.count for leaf in leaves])[:-1])
    resumed = jax.tree.unflatten(
        structure, [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
    )
    progress = jax.lax.while_loop(
        lambda progress: (progress.status == phase).sum() > patience,
        partial(_stepped, lanes, readings, lanes.floor(), phase),
        jax.tree.map(partial(jnp.where, resumed.steps > 0), resumed, fresh),
    )
    outputs = readings.outputs(progress.notes, progress.t, progress.y)
    return packed(progress), jnp.where((progress.status == DONE) & jnp.isfinite(outputs), outputs, jnp.nan)


def _stepped(lanes: Lanes, readings: Readings, floor: Array, phase: int, now: Progress) -> Progress:
    system, t = lanes.system, now.t
    start, end = system.span
    stop, active = lanes.next_stop(t), now.status == phase
    arrives = t + 1.01 * now.h >= stop
    h = jnp.where(arrives, stop - t, now.h)
    step = (implicit if phase == STIFF else explicit)(_rates_between(lanes, t, stop), t, now.y, h)

    allowed = floor + system.rtol * jnp.maximum(jnp.abs(now.y), jnp.abs(step.y))
    misfit = jnp.where(jnp.isfinite(step.y), (step.error / allowed) ** 2, jnp.inf).mean(axis=0)
    accepted = active & (misfit <= 1)
    # Single precision is ample for a step's length, and its logarithm vectorises.
    growth = jnp.fmin(jnp.fmax(0.85 * jnp.exp(-0.1 * jnp.log(misfit.astype(jnp.float32))), 0.2), 8)
    wanted = jnp.minimum(jnp.where(accepted & arrives, now.h, h * growth), _LONGEST_STEP * (end - start))

    later = jnp.where(accepted, jnp.where(arrives, stop, t + h), t)
    y = jnp.where(accepted, lanes.dosed(jnp.where(arrives, stop, jnp.nan), step.y), now.y)
    notes = readings.noted(now.notes, Arc(t, h, step.curve), accepted)
    steps, held, status = now.steps + active, now.held, now.status
    if system.stiff is None and phase == RUNNING:
        held += accepted & step.held_back
        stiff = (held > _HELD_STEPS) & (end - later > _STEPS_AHEAD * wanted) & accepted & step.held_back
        status = jnp.where(stiff | (2 * steps > system.max_steps), STIFF, status)
    stuck = wanted <= 4e-16 * jnp.abs(later) + 1e-60 * (end - start)
    status = jnp.where(stuck | (steps >= system.max_steps), FAILED, status)
    status = jnp.where((later == end) | readings.complete(notes), DONE, status)
    return Progress(
        jnp.where(active, status, now.status), steps, held, later, jnp.where(active, wanted, now.h), y, notes
    )


def _rates_between(lanes: Lanes, start: Array, stop: Array) -> Callable[[Array, Array], Array]:
    """A step that touches a break sees only its own side of it, whether the user wrote `<` or `<=`."""
    if not lanes.system.breaks:
        return lambda t, y: lanes.rates(t, y, start)
    low, high = start + 4e-16 * jnp.abs(start) + 1e-300, stop - 4e-16 * jnp.abs(stop) - 1e-300
    return lambda t, y: lanes.rates(t + jax.lax.stop_gradient(jnp.clip(t, low, high) - t), y, start)
