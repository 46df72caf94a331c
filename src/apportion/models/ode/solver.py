"""The compiled loop, in which every run of a block takes steps of its own size.

Blocks have one size, so that a model compiles once. A block pauses when few of its runs are left, and those are
gathered into new blocks.
"""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from threading import Lock
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from loky import cpu_count

from apportion.arrays import Floats, Ints
from apportion.errors import InputError, ModelError
from apportion.models.ode.batched import BatchedSystem
from apportion.models.ode.outputs import Interpolant, OutputTracker, Tracked
from apportion.models.ode.steppers import explicit, implicit
from apportion.models.ode.system import System
from apportion.models.tracebacks import describe

RUNNING, STIFF, DONE, FAILED = range(4)

_BLOCK_SIZES = {"cpu": 128, "gpu": 16_384}  # a CPU's block stays in its cache; a GPU's must fill the device
_STRAGGLERS = 1 / 4  # the share of a block still running at which it pauses
_MOST_NUMBERS = 2**24  # of runs in progress, and of one block's Jacobians

_FIRST_STEP, _LONGEST_STEP = 1e-5, 0.1  # as shares of the time span
# Such functions of the time can make a pulse, which no error estimate sees unless a stage of some step lands in it.
_ABRUPT = re.compile(r"\b(gt|lt|ge|le|floor|ceil|round|sign|rem|abs|max|min|exp|tanh|logistic|erf)\b")
_LONGEST_FORCED_STEP = 0.005
# The step size controller of Hairer, Norsett and Wanner, on the squared error of a method of order 5.
_SAFETY, _EXPONENT, _LEAST_GROWTH, _MOST_GROWTH = 0.85, -0.1, 0.2, 8
_STRETCH = 1.01  # a step may grow this much to reach a stop, and so leave no sliver
# A run turns to the implicit method after this many steps held back by stability, if that many more lie ahead.
_HELD_STEPS, _STEPS_AHEAD = 30, 1_000
_RESOLUTION = 4e-16  # of a time: two units in the last place


class Solver:
    """Each method is compiled when a run first needs it."""

    def __init__(self, system: System, device: str) -> None:
        if device not in _BLOCK_SIZES:
            raise InputError(f'`device` must be "cpu" or "gpu"; got {device!r}.')
        try:
            self._device = jax.devices(device)[0]
        except RuntimeError as error:
            raise InputError('JAX finds no GPU. Install its CUDA build, or leave out `device="gpu"`.') from error
        self._system, self._width, self._columns = system, _traced_width(system), len(system.columns)
        self._block = min(_BLOCK_SIZES[device], _MOST_NUMBERS // max(self._width, len(system.initial) ** 2))
        self._kernels: dict[int, Any] = {}
        self._compiling = Lock()

    def solve(self, p: Floats) -> Floats:
        """From (parameters, runs) to (columns, runs)."""
        outputs = np.empty((self._columns, p.shape[1]))
        size = _MOST_NUMBERS // self._width // self._block * self._block
        for start in range(0, p.shape[1], size):
            self._fill(outputs[:, start : start + size], p[:, start : start + size])
        return outputs

    def _fill(self, outputs: Floats, p: Floats) -> None:
        saved = np.zeros((p.shape[1], self._width))
        saved[:, 0] = STIFF if self._system.stiff else RUNNING

        def run(phase: int, stragglers: int, runs: Ints) -> None:
            picks = np.resize(runs, self._block)
            with jax.enable_x64(True):
                state, values = self._kernel(phase)(p.take(picks, axis=1), saved[picks].T, np.int32(stragglers))
            saved[runs], outputs[:, runs] = np.asarray(state).T[: len(runs)], np.asarray(values)[:, : len(runs)]

        for phase in (RUNNING, STIFF):
            while len(waiting := np.flatnonzero(saved[:, 0] == phase)):
                if len(waiting) <= self._block:
                    run(phase, 0, waiting)
                else:
                    blocks = np.split(waiting, range(self._block, len(waiting), self._block))
                    list(_threads().map(partial(run, phase, int(_STRAGGLERS * self._block)), blocks))

    def _kernel(self, phase: int) -> Any:
        with self._compiling, jax.default_device(self._device):
            if phase not in self._kernels:
                shapes = [np.zeros((rows, self._block)) for rows in (len(self._system.parameters), self._width)]
                lowered = jax.jit(partial(_advance, self._system, phase)).lower(*shapes, np.int32(0))
                self._kernels[phase] = lowered.compile()
            return self._kernels[phase]


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cpu_count(), "apportion-ode")


def _traced_width(system: System) -> int:
    """How many numbers a run in progress holds. This calls each of the user's functions, so mistakes show at once."""

    def trace(p: jax.Array) -> jax.Array:
        batch = BatchedSystem(system, p)
        state = _initial_state(batch)
        batch.rates(state.t, state.y, state.t)
        tracker = OutputTracker(batch)
        tracker.outputs(state.tracked, state.t, state.y)
        for output in system.of_kind("series"):
            batch.quantity(output.quantity, state.t, list(state.y))
        return _packed(state)

    try:
        with jax.enable_x64(True):
            return len(jax.eval_shape(trace, np.zeros((len(system.parameters), 1))))
    except InputError as error:
        raise InputError(str(error)) from error
    except jax.errors.JAXTypeError as error:
        raise ModelError(
            "The equations are compiled, so they cannot use `if`, `min`, `math` or NumPy on a state, a parameter "
            "or the time. Use `jax.numpy`, as in `jnp.exp(x)`, `jnp.minimum(a, b)` and `jnp.where(x > 0, a, b)`."
        ) from error
    except Exception as error:
        raise ModelError(
            f"The equations raised {describe(error)}. `rhs` and quantities are given (t, y, p); initial values, "
            "doses and levels are given p."
        ) from error


class SolverState(NamedTuple):
    status: Array
    steps: Array
    held: Array
    t: Array
    h: Array
    y: Array
    tracked: Tracked


def _initial_state(batch: BatchedSystem) -> SolverState:
    (start, end), zeros = batch.system.span, jnp.zeros(batch.count)
    y = batch.dosed(zeros + start, batch.initial())
    sound = jnp.isfinite(jnp.vstack([y, *batch.p])).all(axis=0)
    status = jnp.where(sound, zeros + (STIFF if batch.system.stiff else RUNNING), FAILED)
    return SolverState(
        status, zeros, zeros, zeros + start, zeros + _FIRST_STEP * (end - start), y, OutputTracker(batch).blank()
    )


def _packed(state: SolverState) -> Array:
    """One matrix, with the status as its first row, so that runs can be regrouped by picking columns."""
    return jnp.vstack(jax.tree.leaves(state))


def _advance(system: System, phase: int, p: Array, saved: Array, stragglers: Array) -> tuple[Array, Array]:
    """Step the runs in `phase` until at most `stragglers` are left in it. Gives their states and their outputs.

    A column of zeros in `saved` is a run that has not begun.
    """
    batch = BatchedSystem(system, p)
    tracker, fresh = OutputTracker(batch), _initial_state(batch)
    leaves, structure = jax.tree.flatten(fresh)
    parts = jnp.split(saved, np.cumsum([leaf.size // batch.count for leaf in leaves])[:-1])
    resumed = jax.tree.unflatten(
        structure, [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
    )
    state = jax.lax.while_loop(
        lambda state: (state.status == phase).sum() > stragglers,
        partial(_stepped, batch, tracker, batch.atol(), phase),
        jax.tree.map(partial(jnp.where, resumed.steps > 0), resumed, fresh),
    )
    outputs = tracker.outputs(state.tracked, state.t, state.y)
    return _packed(state), jnp.where((state.status == DONE) & jnp.isfinite(outputs), outputs, jnp.nan)


def _stepped(batch: BatchedSystem, tracker: OutputTracker, atol: Array, phase: int, now: SolverState) -> SolverState:
    system, t = batch.system, now.t
    start, end = system.span
    stop, active = batch.next_stop(t), now.status == phase
    arrives = t + _STRETCH * now.h >= stop
    h = jnp.where(arrives, stop - t, now.h)
    step = (implicit if phase == STIFF else explicit)(_rates_between(batch, t, stop), t, now.y, h)

    allowed = atol + system.rtol * jnp.maximum(jnp.abs(now.y), jnp.abs(step.y))
    squared_error = jnp.where(jnp.isfinite(step.y), (step.error / allowed) ** 2, jnp.inf).mean(axis=0)
    accepted = active & (squared_error <= 1)
    # Single precision is ample for a step's length, and its logarithm vectorises.
    ideal = _SAFETY * jnp.exp(_EXPONENT * jnp.log(squared_error.astype(jnp.float32)))
    growth = jnp.fmin(jnp.fmax(ideal, _LEAST_GROWTH), _MOST_GROWTH)
    wanted = jnp.minimum(jnp.where(accepted & arrives, now.h, h * growth), _longest_step(batch) * (end - start))

    later = jnp.where(accepted, jnp.where(arrives, stop, t + h), t)
    y = jnp.where(accepted, batch.dosed(jnp.where(arrives, stop, jnp.nan), step.y), now.y)
    tracked = tracker.updated(now.tracked, Interpolant(t, h, step.curve), accepted)
    steps, held, status = now.steps + active, now.held, now.status
    if system.stiff is None and phase == RUNNING:
        held += accepted & step.held_back
        stiff = (held > _HELD_STEPS) & (end - later > _STEPS_AHEAD * wanted) & accepted & step.held_back
        status = jnp.where(stiff | (2 * steps > system.max_steps), STIFF, status)
    stuck = wanted <= _RESOLUTION * jnp.abs(later) + 1e-60 * (end - start)
    status = jnp.where(stuck | (steps >= system.max_steps), FAILED, status)
    status = jnp.where((later == end) | tracker.complete(tracked), DONE, status)
    return SolverState(
        jnp.where(active, status, now.status), steps, held, later, jnp.where(active, wanted, now.h), y, tracked
    )


def _longest_step(batch: BatchedSystem) -> float:
    system = batch.system
    one_run = jnp.zeros(()), list(jnp.ones(batch.size)), jax.tree.map(lambda column: column[0], batch.p)
    traced = jax.make_jaxpr(lambda t, y, p: list(system.rates(t, y, p)))(*one_run).jaxpr
    timed, forced = [traced.invars[0]], False
    for equation in traced.eqns:
        if any(operand is value for operand in equation.invars for value in timed):
            timed += equation.outvars
            forced |= bool(_ABRUPT.search(f"{equation.primitive} {equation.params}"))
    return min(max(_LONGEST_FORCED_STEP, 10 / system.max_steps), _LONGEST_STEP) if forced else _LONGEST_STEP


def _rates_between(batch: BatchedSystem, start: Array, stop: Array) -> Callable[[Array, Array], Array]:
    """A step that touches a break sees only its own side of it, whether the user wrote `<` or `<=`."""
    if not batch.system.breaks:
        return lambda t, y: batch.rates(t, y, start)
    low, high = start + _RESOLUTION * jnp.abs(start) + 1e-300, stop - _RESOLUTION * jnp.abs(stop) - 1e-300
    return lambda t, y: batch.rates(t + jax.lax.stop_gradient(jnp.clip(t, low, high) - t), y, start)
