"""The equations for many runs at once. Runs lie along the last axis of every array, so that arithmetic vectorises."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from apportion.errors import InputError
from apportion.models.ode.system import Quantity, System, Value

_SMALLEST_SHARE = 1e-6  # of its starting size, down to which a state keeps its relative accuracy by default


class BatchedSystem:
    """A system at the parameters `p`, of shape (parameters, runs)."""

    def __init__(self, system: System, p: Array) -> None:
        self.system, self.p, self.count = system, list(p), p.shape[1]
        self.size = len(system.initial) + len(system.of_kind("integral"))
        # For each kind of dose: the state's position, the amount, the starts (doses, runs) and the duration.
        self._doses = [
            (
                list(system.initial).index(dose.state),
                self.value(dose.amount),
                np.array(dose.at)[:, None] + self.value(dose.lag),
                self.value(dose.duration),
            )
            for dose in system.doses
        ]

    def value(self, value: Value) -> Array:
        return jax.vmap(lambda p: _number(self.system.value(value, p)), axis_size=self.count)(self.p)

    def quantity(self, quantity: Quantity, t: Array, y: list[Array]) -> Array:
        """`t` and each state are (runs) or (times, runs)."""
        function: Callable[..., Array] = jax.vmap(lambda t, y, p: _number(self.system.quantity(quantity, t, y, p)))
        return (function if t.ndim == 1 else jax.vmap(function, (0, 0, None)))(t, y, self.p)

    def rates(self, t: Array, y: Array, since: Array) -> Array:
        """With the infusions that are running just after the time `since`."""
        rates = jax.vmap(lambda t, y, p: list(map(_number, self.system.rates(t, y, p))))(t, list(y), self.p)
        for state, amount, starts, duration in self._doses:
            running = ((starts <= since) & (since < starts + duration)).sum(axis=0)
            rates[state] += jnp.where(running > 0, running * amount / duration, 0)
        return jnp.stack(rates)

    def initial(self) -> Array:
        """Before any dose. NaN for a run whose doses make no sense."""
        y = jnp.stack([*map(self.value, self.system.initial.values())])
        for dose, (_, amount, _, duration) in zip(self.system.doses, self._doses, strict=True):
            y = jnp.where((duration >= 0) & (self.value(dose.lag) >= 0) & jnp.isfinite(amount), y, jnp.nan)
        return jnp.pad(y, ((0, self.size - len(y)), (0, 0)))

    def dosed(self, t: Array, y: Array) -> Array:
        """The states after the boluses at exactly `t`. An infusion too short for the clock to resolve is one."""
        for state, amount, starts, duration in self._doses:
            given = ((starts == t) & (starts + duration == t) & (t < self.system.span[1])).sum(axis=0) * amount
            y += (np.arange(self.size) == state)[:, None] * given
        return y

    def next_stop(self, t: Array) -> Array:
        """The first time after `t` at which the equations jump or end."""
        stops: list[Any] = [np.array([*self.system.breaks, self.system.span[1]])[:, None]]
        stops += [times for _, _, starts, duration in self._doses for times in (starts, starts + duration)]
        firsts = [jnp.where(times > t, times, self.system.span[1]).min(axis=0) for times in stops]
        return jnp.stack(firsts).min(axis=0)

    def atol(self) -> Array:
        """Each state's absolute tolerance. By default it follows the model's own units."""
        if self.system.atol is not None:
            return jnp.full((self.size, self.count), self.system.atol)
        start, end = self.system.span
        y, t = self.initial(), jnp.full(self.count, start)
        sizes = jnp.abs(jnp.concatenate([y, *(amount[None] for _, amount, _, _ in self._doses)]))
        smallest = jnp.where(sizes > 0, sizes, jnp.inf).min(axis=0)
        reach = jnp.abs(self.rates(t, self.dosed(t, y), t)) * (end - start)
        size = jnp.where(y != 0, jnp.abs(y), jnp.minimum(smallest, jnp.where(reach > 0, reach, jnp.inf)))
        size = jnp.where(size < jnp.inf, size, size.min(axis=0))
        return _SMALLEST_SHARE * self.system.rtol * jnp.where(size < jnp.inf, size, 1.0)


def _number(value: Any) -> Array:
    number = jnp.asarray(value, float)
    if number.shape:
        raise InputError(
            f"Rates, outputs and initial values must each be one number, and one has shape {number.shape}. "
            "Give each state a name of its own."
        )
    return number
