"""One Runge-Kutta step of every run, explicit or linearly implicit, with its error and its interpolant."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Rates: TypeAlias = Callable[[Array, Array], Array]

# fmt: off
# Tsit5 (Tsitouras 2011). The interpolant has a row for each power of the fraction of the step, from the first.
_TSIT_A = [
    [0.161],
    [-0.008480655492356989, 0.335480655492357],
    [2.8971530571054935, -6.359448489975075, 4.3622954328695815],
    [5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525],
    [5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401, -0.028269050394068383],
    [0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081, 2.324710524099774],
]
_TSIT_TIMES = [0.161, 0.327, 0.9, 0.9800255409045097, 1, 1]
_TSIT_ERROR = [0.0017800110522257773, 0.0008164344596567463, -0.007880878010261994, 0.1447110071732629,
               -0.5823571654525552, 0.45808210592918686, -1 / 66]
_TSIT_DENSE = [
    [1],
    [-2.763706197274826, 0.1317, 3.930296236894751, -12.411077166933676, 37.50931341651104, -27.896526289197286, 1.5],
    [2.913255461821912, -0.2234, -5.941033872131505, 30.33818863028232, -88.1789048947664, 65.09189467479366, -4],
    [-1.0530884977290216, 0.1017, 2.490627285651253, -16.548102889244902, 47.379521962819275, -34.87065786149661, 2.5],
]
_HELD_BACK = 2  # the step times the largest eigenvalue; Tsit5 is stable only up to about 3.5

# Rodas5P (Steinebach 2023), in the transformed variables of Hairer and Wanner.
_GAMMA = 0.21193756319429014
_SIXTH = [-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256, 0.030198172008377946]
_A = [
    [],
    [3.0],
    [2.849394379747939, 0.45842242204463923],
    [-6.954028509809101, 2.489845061869568, -10.358996098473584],
    [2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641],
    _SIXTH,
    [*_SIXTH, 1.0],
    [*_SIXTH, 1.0, 1.0],
]
_C = [
    [],
    [-14.155112264123755],
    [-17.97296035885952, -2.859693295451294],
    [147.12150275711716, -1.41221402718213, 71.68940251302358],
    [165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306],
    [24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471],
    [30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783, -19.097331116725623,
     -28.087943162872662],
    [37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047, -40.06618937091002,
     -54.66780262877968, -9.48861652309627],
]
_TIMES = [0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1]
_DRIFTS = [_GAMMA, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069, 0, 0, 0]
_DENSE = np.array([
    [*_SIXTH, 1.0, 1.0, 1.0],
    [25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204, 0.524948541321073,
     1.1241088310450404, 0.4272876194431874, -0.17202221070155493],
    [-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796, 20.176138334709044,
     15.98066361424651, -6.789040303419874, -6.710236069923372],
    [11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643, -52.072871366152654,
     -59.78993625266729, -0.15582684282751913, 4.883087185713722],
])
# fmt: on
_DENSE[:, :] = (np.eye(4) + np.diag([1, 1, 1], 1) - np.diag([0, 2, 2, 2])) @ _DENSE  # as powers of the fraction


class Step(NamedTuple):
    """`curve` holds the coefficients of the states, as a quartic in the fraction of the step."""

    y: Array
    error: Array
    curve: list[Array]
    held_back: Array  # whether stability, and not accuracy, limits the step


def combine(weights: Any, terms: Sequence[Array]) -> Any:
    return sum(float(weight) * term for weight, term in zip(weights, terms, strict=False) if weight)


def polynomial(coefficients: Sequence[Array], x: Any) -> Array:
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def derivative(coefficients: Sequence[Array]) -> list[Array]:
    return [power * coefficient for power, coefficient in enumerate(coefficients) if power]


def explicit(f: Rates, t: Array, y: Array, h: Array) -> Step:
    """Tsit5, with its stages unrolled."""
    slopes, points = [f(t, y)], [y]
    for weights, fraction in zip(_TSIT_A, _TSIT_TIMES, strict=True):
        points.append(y + h * combine(weights, slopes))
        slopes.append(f(t + fraction * h, points[-1]))
    # The last two stages are at the same time, so their difference estimates the largest eigenvalue.
    pull, gap = (((pair[-1] - pair[-2]) ** 2).sum(axis=0) for pair in (slopes, points))
    curve = [y, *(h * combine(weights, slopes) for weights in _TSIT_DENSE)]
    return Step(points[-1], h * combine(_TSIT_ERROR, slopes), curve, h**2 * pull > _HELD_BACK**2 * gap)


def implicit(f: Rates, t: Array, y: Array, h: Array) -> Step:
    """Rodas5P, with an exact Jacobian."""
    identity = np.eye(len(y))[:, :, None]
    drift = _finite(jax.jvp(lambda t: f(t, y), (t,), (jnp.ones_like(t),))[1])
    columns = jax.vmap(lambda unit: jax.jvp(lambda y: f(t, y), (y,), (unit + jnp.zeros_like(y),))[1])(identity)
    inverse = _inverse(jnp.asarray(identity) / (_GAMMA * h) - _finite(columns))

    def solve(right: Array) -> Array:
        return (inverse * right[:, None]).sum(axis=0)

    stages: list[Array] = []
    for a, c, fraction, weight in zip(_A, _C, _TIMES, _DRIFTS, strict=True):
        stages.append(solve(f(t + fraction * h, y + combine(a, stages)) + combine(c, stages) / h + weight * h * drift))
    curve = [y, *(combine(weights, stages) for weights in _DENSE)]
    # A stiff state can be right at both ends of a long step and wrong between them, where outputs are read.
    defect = solve(polynomial(derivative(curve), 0.5) / h - f(t + h / 2, polynomial(curve, 0.5)))
    error = jnp.maximum(jnp.abs(stages[-1]), jnp.abs(defect))
    return Step(y + combine(_A[-1], stages) + stages[-1], error, curve, jnp.zeros(t.shape, bool))


def _finite(slopes: Array) -> Array:
    """A root or a Hill function has no slope at 0, which a state is about to leave."""
    return jnp.where(jnp.isfinite(slopes), slopes, 0)


def _inverse(matrices: Array) -> Array:
    """Gauss-Jordan across the runs, where LAPACK would take them one by one.

    It needs no pivoting: a bad pivot spoils the step, and a shorter step makes the diagonal dominant.
    """
    places = np.arange(len(matrices))

    def eliminate(k: Array, a: Array) -> Array:
        pivot = (places == k)[:, None]
        row = jnp.where(pivot, 1, a[k]) / a[k, k]
        return jnp.where(pivot[:, None], row, jnp.where(pivot, 0, a) - a[:, k, None] * row)

    return jax.lax.fori_loop(0, len(matrices), eliminate, matrices)
