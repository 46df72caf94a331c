"""Sharing runs out in blocks of one size, so that a model compiles once and slow runs are gathered together."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from threading import Lock
from typing import Any

import jax
import numpy as np
from loky import cpu_count

from apportion.arrays import Floats, Ints
from apportion.errors import InputError, ModelError
from apportion.models.ode.kernel import RUNNING, STIFF, advance, begun, packed
from apportion.models.ode.lanes import Lanes
from apportion.models.ode.readings import Readings
from apportion.models.ode.system import System
from apportion.models.tracebacks import describe

_LANES = {"cpu": 128, "gpu": 16_384}
_MOST_NUMBERS = 2**24  # of runs in progress, and of one block's Jacobians


class Solver:
    """Each method is compiled when a run first needs it."""

    def __init__(self, system: System, device: str) -> None:
        if device not in _LANES:
            raise InputError(f'`device` must be "cpu" or "gpu"; got {device!r}.')
        try:
            self._device = jax.devices(device)[0]
        except RuntimeError as error:
            raise InputError('JAX finds no GPU. Install its CUDA build, or leave out `device="gpu"`.') from error
        self._system, self._width, self._columns = system, _traced_width(system), len(system.columns)
        self._lanes = min(_LANES[device], _MOST_NUMBERS // max(self._width, len(system.initial) ** 2))
        self._kernels: dict[int, Any] = {}
        self._compiling = Lock()

    def solve(self, p: Floats) -> Floats:
        """From (parameters, runs) to (columns, runs)."""
        outputs = np.empty((self._columns, p.shape[1]))
        size = _MOST_NUMBERS // self._width // self._lanes * self._lanes
        for start in range(0, p.shape[1], size):
            self._fill(outputs[:, start : start + size], p[:, start : start + size])
        return outputs

    def _fill(self, outputs: Floats, p: Floats) -> None:
        saved = np.zeros((p.shape[1], self._width))
        saved[:, 0] = STIFF if self._system.stiff else RUNNING

        def run(phase: int, patience: int, runs: Ints) -> None:
            picks = np.resize(runs, self._lanes)
            with jax.enable_x64(True):
                progress, values = self._kernel(phase)(p.take(picks, axis=1), saved[picks].T, np.int32(patience))
            saved[runs], outputs[:, runs] = np.asarray(progress).T[: len(runs)], np.asarray(values)[:, : len(runs)]

        for phase in (RUNNING, STIFF):
            while len(waiting := np.flatnonzero(saved[:, 0] == phase)):
                if len(waiting) <= self._lanes:
                    run(phase, 0, waiting)
                else:
                    blocks = np.split(waiting, range(self._lanes, len(waiting), self._lanes))
                    list(_threads().map(partial(run, phase, self._lanes // 4), blocks))

    def _kernel(self, phase: int) -> Any:
        with self._compiling, jax.default_device(self._device):
            if phase not in self._kernels:
                shapes = [np.zeros((rows, self._lanes)) for rows in (len(self._system.parameters), self._width)]
                lowered = jax.jit(partial(advance, self._system, phase)).lower(*shapes, np.int32(0))
                self._kernels[phase] = lowered.compile()
            return self._kernels[phase]


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cpu_count(), "apportion-ode")


def _traced_width(system: System) -> int:
    """How many numbers a run in progress holds. This calls each of the user's functions, so mistakes show at once."""

    def trace(p: jax.Array) -> jax.Array:
        lanes = Lanes(system, p)
        progress = begun(lanes)
        lanes.rates(progress.t, progress.y, progress.t)
        readings = Readings(lanes)
        readings.outputs(progress.notes, progress.t, progress.y)
        for output in system.of_kind("series"):
            lanes.quantity(output.quantity, progress.t, list(progress.y))
        return packed(progress)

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
