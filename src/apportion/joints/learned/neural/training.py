"""Training a network on every draw, together with one without each fold, until held-out draws say stop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from apportion.arrays import Floats
from apportion.draws.sample import resample
from apportion.joints.learned.neural.network import Trainable, Weights
from apportion.joints.learned.neural.settings import DivergedError

Loss = Callable[[Weights, jax.Array], jax.Array]

_BATCH, _STEPS = 256, 50  # one compiled call
_CALLS_PER_CHECK = 3  # scoring the held-out draws costs a good part of a call
_PATIENCE = 8  # checks without progress
_SEARCH = 9, 40  # calls in which to find anything to learn: one for each input, within these bounds
_COOLING = 0.4  # of the steps, over which the learning rate falls to nothing
_AVERAGING = 0.02  # the weights that are kept average about 50 steps, which smooths the batches' noise
_WORST_LOSS = 20.0  # one far-out draw should not decide when to stop
_DIVERGED = 0.5  # how far the training loss may rise above the untrained network's
_RETRIES, _RETREAT = 2, 8  # after divergence, with the rate divided by the second
_DECAY = 0.02  # weight decay draws a network back towards its Gaussian


class _State(NamedTuple):
    """The first axis of every array runs over the ensemble."""

    weights: Weights
    average: Weights
    optimiser: Any


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`members[m]` learns from `rows` with the weights `seen[m]`. The first sees them all."""

    members: Sequence[Trainable]
    rows: Floats
    seen: Floats

    def trained(self, rate: float, most_steps: int, rng: np.random.Generator) -> list[Trainable] | None:
        """The members after training, or None if they do no better on held-out draws than their Gaussians."""
        for retry in range(_RETRIES + 1):
            try:
                return self._attempt(rate / _RETREAT**retry, most_steps, rng)
            except FloatingPointError:
                continue
        raise DivergedError(
            f"The network's training diverged at each of {_RETRIES + 1} learning rates, from {rate:g} down to "
            f'{rate / _RETREAT**_RETRIES:g}, so it is not used. Lower `rate`, or use the sampler "mixture".'
        )

    def _attempt(self, rate: float, most_steps: int, rng: np.random.Generator) -> list[Trainable] | None:
        first = self.members[0]
        # The loss is a mean over the inputs, so a gain in one of them counts for less as they grow in number.
        loss, worthwhile = type(first).loss, first.worthwhile / np.clip(first.size, 3, 12)
        tests = self._examples(self.members[1:], self.seen[0] - self.seen[1:], rng)
        state = _started(jax.tree.map(lambda *parts: np.stack(parts), *(member.weights for member in self.members)))
        best, lowest, mark, waited, change = state.average, 0.0, 0.0, 0, 0.0
        calls, last = 0, max(2, most_steps // _STEPS)
        while calls < last:
            rates = rate * np.clip((last - calls - 0.5) / (_COOLING * last), 0, (calls + 1) / 2).clip(max=1)
            state, losses = _learn(loss, state, self._examples(self.members, self.seen, rng), np.float32(rates))
            calls += 1
            if not (np.asarray(losses) < _DIVERGED).all():
                raise FloatingPointError
            # A few draws are soon learned by heart, so the first calls are all checked.
            if calls % _CALLS_PER_CHECK and _CALLS_PER_CHECK < calls < last:
                continue
            previous, change = change, float(_test(loss, state.average, tests))
            if change < lowest:
                best, lowest = state.average, change
            mark, waited = (change, 0) if change < mark - worthwhile / 2 else (mark, waited + 1)
            if lowest > -worthwhile and change > previous - worthwhile / 4 and calls >= np.clip(first.size, *_SEARCH):
                break
            if waited == _PATIENCE:
                last = min(last, max(int(calls / (1 - _COOLING)), _SEARCH[1]))
        if lowest > -worthwhile:
            return None
        found = jax.device_get(best)
        return [
            replace(member, weights=tuple((matrix[m], bias[m]) for matrix, bias in found))
            for m, member in enumerate(self.members)
        ]

    def _examples(self, members: Sequence[Trainable], weights: Floats, rng: np.random.Generator) -> Floats:
        """(members, batch, width, steps). Members share what rows and noise they can, to differ only by their folds."""
        count, seed, tables = _BATCH * _STEPS, rng.integers(2**63), []
        shared = resample(self.seen[0], count, rng)
        for member, own in zip(members, weights, strict=True):
            picks, missing = shared.copy(), np.flatnonzero(own[shared] == 0)
            picks[missing] = resample(own, len(missing), rng) if len(missing) else []
            rows = self.rows.take(picks, axis=0).reshape(_BATCH, _STEPS, -1)
            tables.append(member.examples(rows, np.random.default_rng(seed)))
        return np.stack(tables)


def _optimiser() -> optax.GradientTransformation:
    return optax.chain(
        optax.clip_by_global_norm(1.0), optax.scale_by_adam(0.9, 0.99), optax.add_decayed_weights(_DECAY)
    )


@jax.jit
def _started(weights: Weights) -> _State:
    return _State(weights, weights, jax.vmap(_optimiser().init)(weights))


@partial(jax.jit, static_argnums=0)
def _learn(loss: Loss, state: _State, examples: jax.Array, rate: jax.Array) -> tuple[_State, jax.Array]:
    """The state after `_STEPS` steps, and each member's mean loss on the way. A step that overflows makes that NaN."""

    def step(state: _State, batch: jax.Array) -> tuple[_State, jax.Array]:
        value, slopes = jax.value_and_grad(lambda weights: loss(weights, batch).mean())(state.weights)
        steps, optimiser = _optimiser().update(slopes, state.optimiser, state.weights)
        weights = jax.tree.map(lambda value, change: value - rate * change, state.weights, steps)
        return _State(weights, optax.incremental_update(weights, state.average, _AVERAGING), optimiser), value

    state, losses = jax.lax.scan(jax.vmap(step), state, examples.transpose(3, 0, 2, 1))
    finite = jax.tree.reduce(jnp.logical_and, jax.tree.map(lambda part: jnp.isfinite(part).all(), state.average))
    return state, jnp.where(finite, losses.mean(axis=0), jnp.nan)


@partial(jax.jit, static_argnums=0)
def _test(loss: Loss, weights: Weights, examples: jax.Array) -> jax.Array:
    """The mean loss of every member but the first, which has no held-out rows."""
    folds = jax.tree.map(lambda part: part[1:], weights)
    losses = jax.lax.map(partial(jax.vmap(loss), folds), examples.transpose(3, 0, 2, 1))
    return losses.clip(-_WORST_LOSS, _WORST_LOSS).mean()
